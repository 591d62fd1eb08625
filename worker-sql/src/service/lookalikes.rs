//! Notices a masked table taking the name of another with the same columns, where the engine has no ids for tables.

use std::collections::HashMap;

use heimdall_proto::sql::Baseline;

use super::drift::shape;
use crate::drivers::{Driver, Result};
use crate::guard::{Catalog, Dialect, Guard, Mask, Table, TableName};

/// The tables that have the columns of a masked one, but not its masks.
#[derive(Default)]
pub struct Lookalikes {
    shapes: HashMap<TableName, u64>,
    masked: HashMap<u64, Vec<TableName>>,
}

impl Lookalikes {
    pub fn new(guard: &Guard) -> Self {
        let (catalog, mut found) = (guard.catalog(), Self::default());
        let mut groups: HashMap<_, Vec<(_, Vec<Option<Mask>>)>> = HashMap::new();
        for table in catalog.tables.iter().filter(|table| catalog.births.contains_key(&name(table))) {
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

    /// Whether those among `tables`, and the masked ones that they look like, were made when the catalog says.
    /// For any other table the database is not asked.
    pub fn are_unchanged(&self, driver: &mut dyn Driver, tables: &[TableName], catalog: &Catalog) -> Result<bool> {
        let (mut watched, mut shapes): (Vec<_>, Vec<_>) =
            tables.iter().filter_map(|name| Some((name.clone(), self.shapes.get(name)?))).unzip();
        if watched.is_empty() {
            return Ok(true);
        }
        shapes.sort();
        shapes.dedup();
        watched.extend(shapes.into_iter().filter_map(|shape| self.masked.get(shape)).flatten().cloned());
        let now = driver.births(Some(&watched))?;
        Ok(watched.iter().all(|name| now.get(name) == catalog.births.get(name)))
    }
}

/// When the table under each name was made, at the last look and now.
pub struct Births<'a> {
    then: HashMap<TableName, i64>,
    catalog: &'a Catalog,
    dialect: Dialect,
}

impl<'a> Births<'a> {
    pub fn new(baseline: &Baseline, catalog: &'a Catalog, dialect: Dialect) -> Self {
        let then = baseline.births.iter().cloned().map(|(schema, name, birth)| (TableName { schema, name }, birth));
        Self { then: then.collect(), catalog, dialect }
    }

    /// Whether the table that had the name `from` may now have the name `to`. Both names then stand for other tables
    /// than before, which tells a rename from a rebuild of either.
    pub fn may_have_moved(&self, from: &TableName, to: &TableName) -> bool {
        let now = &self.catalog.births;
        let (Some(from_then), Some(to_then), Some(to_now)) = (self.then.get(from), self.then.get(to), now.get(to))
        else {
            return false;
        };
        // MySQL counts whole seconds and keeps them through a rename, so two tables can look like one.
        let is_replaced = to_now != to_then || (!self.catalog.is_mariadb && to_now == from_then);
        let Some(from_now) = now.get(from) else { return is_replaced };
        // A VACUUM only closes the gaps between the numbers.
        let is_vacuum = self.dialect == Dialect::Sqlite
            && from_now <= from_then
            && to_now <= to_then
            && from_now.cmp(to_now) == from_then.cmp(to_then);
        is_replaced && from_now != from_then && !is_vacuum
    }
}

pub fn name(table: &Table) -> TableName {
    TableName { schema: table.schema.clone(), name: table.name.clone() }
}
