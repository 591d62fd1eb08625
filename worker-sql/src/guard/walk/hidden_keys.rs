//! Keeps a write from testing for the keys of the rows that a view leaves out: a unique index rejects a key that such a row
//! has, and a foreign key accepts it.

use sqlparser::ast::{Expr, Value, Values};

use super::scope::{Field, Shape, Source};
use super::{Result, Taint, Walker};
use crate::guard::dialect::same_ignoring_case;
use crate::guard::schema::{ColumnId, TableId, mentioned};
use crate::guard::views::View;
use crate::guard::{Dialect, ForeignKey, Index, Operation, Refusal, Table};

/// What is known of a written value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Given {
    Null,
    /// It passes this stored column on.
    Read(ColumnId),
    Other,
}

pub(super) fn is_null(value: &Expr) -> bool {
    matches!(value, Expr::Value(constant) if constant.value == Value::Null)
}

/// Whether the column's value goes into the index, be it through an expression or a generated column.
pub(super) fn feeds(table: &Table, at: usize, index: &Index) -> bool {
    feeds_key(table, at, &index.columns, index.expressions.as_deref())
}

pub(super) fn feeds_key(table: &Table, at: usize, columns: &[String], expressions: Option<&str>) -> bool {
    let (mut fed, mut pending) = (std::collections::BTreeSet::new(), vec![at]);
    while let Some(at) = pending.pop() {
        if fed.insert(at) {
            let uses = |sql: &str| mentioned(table, sql).any(|input| input == at);
            // A foreign key may spell it in another case.
            if columns.iter().any(|name| same_ignoring_case(name, &table.columns[at].name))
                || expressions.is_some_and(uses)
            {
                return true;
            }
            pending.extend((0..table.columns.len()).filter(|&other| table.columns[other].formula().is_some_and(uses)));
        }
    }
    false
}

impl Walker<'_> {
    /// Refuses a column of a written view that could collide with a row which the view leaves out.
    pub(super) fn check_unique(&self, source: &Source, at: usize, operation: Operation) -> Result<()> {
        let id = self.target_table(source)?;
        let Some(view) = self.guard.view(id, 0)?.filter(|_| source.unfenced) else { return Ok(()) };
        let collides = |(base, column): ColumnId| {
            // Rows that agree on all that the view's condition uses are shown together.
            let stays_shown = |index: &Index| {
                let is_kept = |&(of, used): &ColumnId| {
                    let kept = &self.schema.table(of).columns[used];
                    of == base && used != column && kept.generated.is_none() && index.columns.contains(&kept.name)
                };
                let used = &view.findings.condition_columns;
                operation == Operation::Update
                    && view.is_plain_filter()
                    && !index.is_coarse
                    && self.schema.table(base).policies.is_empty()
                    && used.iter().all(is_kept)
            };
            let name = &self.schema.table(base).columns[column].name;
            let mut tables = self.schema.with_descendants(base).into_iter().map(|id| self.schema.table(id));
            // A row that moves brings all its keys to another partition.
            let mut keys = tables.clone().filter_map(|table| table.partition_key.as_ref());
            let moves = operation == Operation::Update
                && self.dialect == Dialect::Postgres
                && keys.any(|key| mentioned(self.schema.table(base), key).any(|at| at == column));
            tables.any(|table| {
                let Some(at) = table.columns.iter().position(|column| column.name == *name) else { return false };
                table
                    .indexes
                    .iter()
                    .any(|index| index.unique && (moves || feeds(table, at, index)) && !stays_shown(index))
            })
        };
        let column = &source.columns[at].field;
        // MySQL also writes through a column that the view gives another collation.
        match !view.understood || behind(&view, at).any(collides) {
            true => Err(Refusal::HiddenKey { written: column.name.to_string(), view: self.schema.label(id) }),
            false => Ok(()),
        }
    }

    fn is_unique(&self, (id, at): ColumnId) -> bool {
        let table = self.schema.table(id);
        table.indexes.iter().any(|index| index.unique && feeds(table, at, index))
    }

    /// Checks the new rows of `shape`, whose values go to the columns at `places`. They may be spelled out in `values`.
    pub(super) fn check_inserted(
        &self,
        target: &Source,
        places: &[usize],
        shape: &Shape,
        values: Option<&Values>,
    ) -> Result<()> {
        // PostgreSQL lets the last be left out. SQL Server passes over an identity column, wherever it stands.
        let is_aligned = !shape.open && (shape.fields.len() == places.len() || self.dialect == Dialect::Postgres);
        let is_null = |place: usize| {
            values.is_some_and(|values| values.rows.iter().all(|row| row.content.get(place).is_some_and(is_null)))
        };
        let given = |(place, &at): (usize, &usize)| match shape.fields.get(place) {
            _ if !is_aligned => Some((at, Given::Other)),
            Some(field) if field.taint == Taint::Null || is_null(place) => Some((at, Given::Null)),
            field => Some((at, field?.origin.map_or(Given::Other, Given::Read))),
        };
        self.check_references(target, &places.iter().enumerate().filter_map(given).collect::<Vec<_>>())
    }

    /// Refuses values that a foreign key would look for among the rows that a listed view leaves out, unless they were
    /// read from that key. `row` holds the columns that get their values together.
    pub(super) fn check_references(&self, source: &Source, row: &[(usize, Given)]) -> Result<()> {
        let stored =
            |at: usize| source.columns[at].field.origin.map(|(id, at)| (id, &self.schema.table(id).columns[at]));
        let bases: std::collections::BTreeSet<_> = row.iter().filter_map(|&(at, _)| Some(stored(at)?.0)).collect();
        for (base, id) in
            bases.into_iter().flat_map(|base| self.schema.with_descendants(base).into_iter().map(move |id| (base, id)))
        {
            let table = self.schema.table(id);
            // A generated column takes only DEFAULT.
            let name = |at| stored(at).filter(|(of, it)| *of == base && it.generated.is_none()).map(|(_, it)| &it.name);
            let given =
                |wanted: &String| row.iter().find(|&&(at, _)| name(at) == Some(wanted)).map(|&(_, given)| given);
            for key in &table.foreign_keys {
                let Some(target) = self.schema.id_of(&key.target).filter(|&id| !self.schema.is_visible(id)) else {
                    continue;
                };
                // PostgreSQL copies a key for each partition of its target, and the original decides.
                let is_original = |other: &ForeignKey| {
                    let above = self.schema.id_of(&other.target).filter(|&above| above != target);
                    other.columns == key.columns
                        && above.is_some_and(|above| {
                            self.schema.table(above).partition_key.is_some()
                                && self.schema.with_descendants(above).contains(&target)
                        })
                };
                if table.foreign_keys.iter().any(is_original) {
                    continue;
                }
                let is_fed = |&&(at, given): &&(usize, Given)| {
                    let own = table.columns.iter().position(|column| Some(&column.name) == name(at));
                    given != Given::Null && own.is_some_and(|own| feeds_key(table, own, &key.columns, None))
                };
                let values: Vec<_> = key.columns.iter().map(given).collect();
                // `OR REPLACE` and `IGNORE` put another value where a NULL is not allowed.
                let stays_null = |name: &String| {
                    given(name) == Some(Given::Null) && table.columns.iter().any(|it| it.name == *name && it.nullable)
                };
                if let Some(&(at, _)) = row.iter().find(is_fed)
                    && !key.columns.iter().any(stays_null)
                    && !self.is_read_from(key, target, &values)
                    && let Some(view) = self.partial_view_of(key, target)
                {
                    let (written, view) = (source.columns[at].field.name.to_string(), self.schema.label(view));
                    return Err(Refusal::HiddenReference { written, view });
                }
            }
        }
        Ok(())
    }

    /// The same for the columns to which an update of a key may cascade.
    pub(super) fn check_cascades(&self, written: &Field) -> Result<()> {
        let schema = self.schema;
        let (mut seen, mut pending) = (std::collections::HashSet::new(), Vec::from_iter(written.origin));
        while let Some(changed) = pending.pop().filter(|_| !self.guard.rules.allow_list.is_empty()) {
            let own = schema.table(changed.0);
            let is_fed =
                |at: &usize| own.columns[*at].generated.iter().any(|sql| mentioned(own, sql).any(|it| it == changed.1));
            pending
                .extend((0..own.columns.len()).filter(is_fed).map(|at| (changed.0, at)).filter(|it| seen.insert(*it)));
            for (id, table) in schema.catalog.tables.iter().enumerate() {
                let target = |key: &ForeignKey| schema.id_of(&key.target);
                let follows = |key: &&ForeignKey| {
                    !key.restricts_updates
                        && target(key)
                            .is_some_and(|it| self.referred(key, it).iter().any(|&it| self.is_same(it, changed)))
                };
                for key in table.foreign_keys.iter().filter(follows) {
                    let columns = (0..table.columns.len()).filter(|&at| key.columns.contains(&table.columns[at].name));
                    for at in columns.filter(|&at| seen.insert((id, at))) {
                        pending.push((id, at));
                        let others = table
                            .foreign_keys
                            .iter()
                            .filter(|it| !follows(it) && feeds_key(table, at, &it.columns, None));
                        let mut hidden =
                            others.filter_map(|it| Some((it, target(it).filter(|&id| !schema.is_visible(id))?)));
                        if let Some(view) = hidden.find_map(|(other, id)| self.partial_view_of(other, id)) {
                            return Err(Refusal::HiddenKey {
                                written: written.name.to_string(),
                                view: schema.label(view),
                            });
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the values are those of one row's key. A join could put together the parts of two.
    fn is_read_from(&self, key: &ForeignKey, target: TableId, values: &[Option<Given>]) -> bool {
        let wanted = self.referred(key, target);
        // A key holds across partitions. A parent's rows, or a child's, may be the caller's own guesses.
        let holders = self.schema.with_descendants(target);
        let is_whole = holders.len() == 1 || self.schema.table(target).partition_key.is_some();
        let is_read = |(&column, value): (&ColumnId, &Option<Given>)| matches!(*value, Some(Given::Read(it)) if is_whole && holders.contains(&it.0) && self.is_same(it, column));
        !self.findings.mixes_columns
            && (values.len() == 1 || !self.joins)
            && wanted.len() == values.len()
            && wanted.iter().zip(values).all(is_read)
    }

    /// A listed view that shows the keys of some of a hidden table's rows, unless another shows this key of them all.
    fn partial_view_of(&self, key: &ForeignKey, table: TableId) -> Option<TableId> {
        let (mut partial, wanted) = (None, self.referred(key, table));
        let is_key = |column: ColumnId| {
            self.is_unique(column) && self.share_rows(column.0, table)
                || wanted.iter().any(|&it| self.is_same(it, column))
        };
        for id in self.schema.visible_ids() {
            let Ok(Some(view)) = self.guard.view(id, 0) else { continue };
            let hides_rows = view.findings.drops_rows || view.findings.calls_user_functions;
            if !hides_rows && wanted.iter().all(|column| view.origins.contains(&Some(*column))) {
                return None;
            }
            let is_unfollowed = !view.understood || view.findings.unfollowed.is_some();
            if hides_rows && (0..view.origins.len()).any(|at| behind(&view, at).any(is_key))
                || is_unfollowed && self.schema.tables_under(id).any(|under| self.share_rows(under, table))
            {
                partial = Some(id);
            }
        }
        partial
    }

    /// Whether they are one table, or one is a partition or a child of the other.
    fn share_rows(&self, one: TableId, other: TableId) -> bool {
        let holds = |above, below| self.schema.with_descendants(above).contains(&below);
        holds(one, other) || holds(other, one)
    }

    fn is_same(&self, one: ColumnId, other: ColumnId) -> bool {
        let name = |(id, at): ColumnId| self.schema.table(id).columns.get(at).map(|column| &column.name);
        name(one) == name(other) && self.share_rows(one.0, other.0)
    }

    fn referred(&self, key: &ForeignKey, target: TableId) -> Vec<ColumnId> {
        let table = self.schema.table(target);
        let primary = table.indexes.iter().find(|index| index.primary && key.target_columns.is_empty());
        let place = |name: &String| table.columns.iter().position(|column| self.dialect.same_name(&column.name, name));
        let names = primary.map_or(&key.target_columns, |index| &index.columns);
        names.iter().map(|name| (target, place(name).unwrap_or(usize::MAX))).collect()
    }
}

/// The stored columns that go into a column of a view.
fn behind(view: &View, at: usize) -> impl Iterator<Item = ColumnId> {
    let inputs = view.inputs.get(at).and_then(Option::as_deref).unwrap_or_default();
    view.origins.get(at).copied().flatten().into_iter().chain(inputs.iter().filter_map(|it| it.column()))
}
