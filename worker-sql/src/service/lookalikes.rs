//! Notices a masked table taking the name of another with the same columns, where the engine has no ids for tables.
//!
//! The other table stays clear only while something proves that this has not happened.

use std::collections::HashMap;

use heimdall_proto::sql::Baseline;

use super::drift::shape;
use crate::drivers::{Driver, Result};
use crate::guard::{Birth, Births, Dialect, Guard, Mask, Table, TableName};

/// The second since which MySQL counts comes from two readings of its clock.
const CLOCK_SLACK: u64 = 2;

/// The tables that have the columns of a masked one, but not its masks.
#[derive(Default)]
pub struct Lookalikes {
    shapes: HashMap<TableName, u64>,
    masked: HashMap<u64, Vec<TableName>>,
    renames: Renames,
}

impl Lookalikes {
    pub fn new(guard: &Guard, dialect: Dialect) -> Self {
        let catalog = guard.catalog();
        let mut found = Self { renames: Renames::new(catalog.births.clone(), dialect), ..Self::default() };
        let mut groups: HashMap<_, Vec<(_, Vec<Option<Mask>>)>> = HashMap::new();
        for table in catalog.tables.iter().filter(|table| catalog.births.tables.contains_key(&name(table))) {
            groups.entry(shape(table)).or_default().push((name(table), guard.own_masks(table)));
        }
        for (shape, group) in groups {
            let strongest = |at: usize| group.iter().filter_map(|(_, masks)| masks[at]).max();
            let strongest: Vec<_> = (0..group[0].1.len()).map(strongest).collect();
            for (name, masks) in group {
                found.shapes.extend((masks != strongest).then(|| (name.clone(), shape)));
                if masks.iter().any(Option::is_some) {
                    found.masked.entry(shape).or_default().push(name);
                }
            }
        }
        found
    }

    /// Whether those among `tables`, and the masked ones that they look like, need not be judged again.
    /// For any other table the database is not asked.
    pub fn are_unchanged(&self, driver: &mut dyn Driver, tables: &[TableName]) -> Result<bool> {
        let (mut watched, mut shapes): (Vec<_>, Vec<_>) =
            tables.iter().filter_map(|name| Some((name.clone(), self.shapes.get(name)?))).unzip();
        if watched.is_empty() {
            return Ok(true);
        }
        shapes.sort();
        shapes.dedup();
        watched.extend(shapes.into_iter().filter_map(|shape| self.masked.get(shape)).flatten().cloned());
        let (then, now) = (&self.renames.then, driver.births(Some(&watched))?);
        let is_in_doubt = |name: &TableName| {
            let mut masked = self.shapes.get(name).and_then(|shape| self.masked.get(shape)).into_iter().flatten();
            masked.any(|other| other != name && self.renames.may_have_moved(other, name, &now))
        };
        // SQLite's changes would add up to a doubt. MySQL's are the whole server's, and may never rest.
        let adds_up = self.renames.is_sqlite && now.changes != then.changes;
        let are_same = watched.iter().all(|name| now.tables.get(name) == then.tables.get(name));
        Ok(are_same && !adds_up && !tables.iter().any(is_in_doubt))
    }
}

/// Judges what may have happened to the tables' names since a look at them.
#[derive(Default)]
pub struct Renames {
    then: Births,
    /// How many tables had each number.
    bearers: HashMap<i64, usize>,
    is_sqlite: bool,
}

impl Renames {
    fn new(then: Births, dialect: Dialect) -> Self {
        let mut bearers = HashMap::new();
        then.tables.values().for_each(|birth| *bearers.entry(birth.number).or_default() += 1);
        Self { then, bearers, is_sqlite: dialect == Dialect::Sqlite }
    }

    pub fn since(baseline: &Baseline, dialect: Dialect) -> Self {
        let entry = |(schema, name, number, is_sure)| (TableName { schema, name }, Birth { number, is_sure });
        let tables = baseline.births.iter().cloned().map(entry).collect();
        Self::new(Births { tables, changes: baseline.changes }, dialect)
    }

    /// Whether the table that had the name `from` may now have the name `to`.
    pub fn may_have_moved(&self, from: &TableName, to: &TableName, now: &Births) -> bool {
        let (Some(source), Some(replaced)) = (self.then.tables.get(from), self.then.tables.get(to)) else {
            return false;
        };
        let Some(suspect) = now.tables.get(to) else { return true };
        let (changes, successor) = (changes_between(&self.then, now), now.tables.get(from));
        if self.is_sqlite {
            // It takes a statement to free the name, one to rename the table, and one to fill the name that it left.
            let needed = 2 + i64::from(successor.is_some());
            // A table keeps its number but for a VACUUM or a rebuild, either of which takes at least one more.
            let is_too_few = |count| count < needed + i64::from(suspect.number != source.number);
            return !(suspect.is_sure || changes.is_some_and(is_too_few));
        }
        // A statement is counted as it starts, so the count alone could miss one that was waiting at the last look.
        let is_quiet = changes == Some(0);
        // Otherwise a number must tell the table from any that could replace it, whether a rename keeps or renews that.
        let to_stayed =
            suspect.number == replaced.number && (is_quiet || (replaced.is_sure && replaced.number != source.number));
        let from_stayed = successor.is_some_and(|it| it.number == source.number)
            && (is_quiet || (source.is_sure && self.bearers.get(&source.number) == Some(&1)));
        !(to_stayed || from_stayed)
    }
}

/// `None` if the engine does not count, or has begun anew.
fn changes_between(then: &Births, now: &Births) -> Option<i64> {
    let ((before, since), (after, start)) = then.changes.zip(now.changes)?;
    after.checked_sub(before).filter(|count| *count >= 0 && since.abs_diff(start) <= CLOCK_SLACK)
}

pub fn name(table: &Table) -> TableName {
    TableName { schema: table.schema.clone(), name: table.name.clone() }
}
