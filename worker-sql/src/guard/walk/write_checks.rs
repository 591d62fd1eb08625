//! What a write's outcome could tell about masked values, and what else it could bring about.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::{BinaryOperator, Expr, OrderByExpr, SqliteOnConflict, Value};

use super::hidden_keys::{feeds, feeds_key};
use super::row_order::{conjuncts, is_sorted_whole};
use super::scope::{Relation, Source};
use super::{Result, Subject, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::{MAYBE_NULL, forbid};
use crate::guard::schema::{Effect, TableId};
use crate::guard::text::parameter_index;
use crate::guard::views::View;
use crate::guard::{ForeignKey, Operation, Refusal, Table, TableKind};

/// MySQL sorts by only so many bytes of a text's weights, of which a character can take 16.
pub(super) const SORT_LENGTH: &str = "SET max_sort_length = CAST(GREATEST(@@max_sort_length, 4096) AS UNSIGNED)";
const LONGEST_SORTED_TEXT: usize = 256;

impl Walker<'_> {
    /// Refuses a target of which it is not known what a write to it would meet.
    pub(super) fn check_target(&mut self, id: TableId, view: Option<&View>) -> Result<()> {
        let schema = self.schema;
        self.targets.insert(id);
        self.targets.extend(view.iter().flat_map(|view| &view.findings.tables));
        if !schema.has_masks() {
            return Ok(());
        }
        if schema.table(id).has_other_engine {
            // A failure keeps the rows that it had reached, and new rows take the places of deleted ones in turn.
            self.shows_order = Some("a change of several rows (pick one by its key) in a table that is not InnoDB");
        }
        let mut reached = vec![id];
        if let (Some(view), TableKind::View { .. }) = (view, &schema.table(id).kind) {
            reached.extend(&view.findings.tables);
            let is_tied = |&id: &TableId| schema.is_tied_to_mask(id) || schema.table(id).partly_known;
            if !view.understood || view.findings.masked.is_some() || reached.iter().any(is_tied) {
                return Err(Refusal::MaskedView(schema.label(id)));
            }
        }
        // So that a constraint which a partition has gained since is noticed.
        self.findings.tables.extend(reached.into_iter().flat_map(|id| schema.with_descendants(id)));
        Ok(())
    }

    pub(super) fn check_written(&self, source: &Source, at: usize, operation: Operation) -> Result<()> {
        let id = self.target_table(source)?;
        // That is how a full-text table takes commands, such as `delete-all`.
        let table = self.schema.table(id);
        let is_command = matches!(table.kind, TableKind::Virtual { .. }) && table.columns[at].hidden;
        forbid([(is_command, "writing a hidden column of a virtual table")])?;
        self.check_unique(source, at, operation)?;
        // MySQL writes through a COLLATE, and the checks of keys would not know where to.
        let is_untraced = self.dialect == MySql && source.columns[at].field.origin.is_none();
        forbid([(
            is_untraced && !self.guard.rules.allow_list.is_empty(),
            "writing a column that its view does not pass on unchanged",
        )])?;
        if table.partly_known {
            return Err(Refusal::UnknownConstraints(self.schema.label(id)));
        }
        let stamp =
            self.schema.secret((id, at)).filter(|_| table.columns[at].is_stamped && operation == Operation::Update);
        if let Some(secret) = stamp {
            let written = format!("{}.{}", table.name, table.columns[at].name);
            return Err(Refusal::RevealingWrite { written, column: secret.label.to_string() });
        }
        if operation == Operation::Update {
            self.check_cascades(&source.columns[at].field)?;
        }
        let effect = if operation == Operation::Insert { Effect::Insert } else { Effect::Update };
        self.check_told(effect((id, at)), table, &table.columns[at].name)
    }

    /// What any new row would tell. A counter would show the hash of every number in turn.
    pub(super) fn check_new_row(&self, target: &Source) -> Result<()> {
        let id = self.target_table(target)?;
        self.schema.refuse_telling(Effect::Row(id), Refusal::RevealingRow)?;
        let mut counters = self.schema.table(id).columns.iter().enumerate().filter(|(_, column)| column.is_counter);
        counters.try_for_each(|(at, _)| self.schema.refuse_telling(Effect::Count((id, at)), Refusal::HashedCounter))
    }

    pub(super) fn check_told(&self, effect: Effect, table: &Table, name: &str) -> Result<()> {
        let refusal = |column| Refusal::RevealingWrite { written: format!("{}.{name}", table.name), column };
        self.schema.refuse_telling(effect, refusal)
    }

    /// Notes what makes an update depend on the order of its rows. `value` is what the column is set to.
    pub(super) fn note_update(&mut self, source: &Source, at: usize, value: &Expr) -> Result<()> {
        if self.ordered_sources.iter().any(|other| Some(other) != source.qualifier.as_ref()) {
            // The first row that matches gives the value.
            self.shows_order = Some("a join in this write");
        }
        let id = self.target_table(source)?;
        if !self.is_never_null(value) {
            self.schema
                .refuse_telling(Effect::Null((id, at)), |column| Refusal::Revealing { what: MAYBE_NULL, column })?;
        }
        let table = self.schema.table(id);
        let is_key = table.indexes.iter().any(|index| index.unique && feeds(table, at, index));
        // MariaDB, and MySQL before 8.4, let a foreign key refer to any index.
        self.removes_keys |=
            is_key || (self.dialect == MySql && table.indexes.iter().any(|index| feeds(table, at, index)));
        // These check a key row by row, so `n = n + 1` works in one order only. SQLite can also let the first row win.
        let checks_each_row = match self.dialect {
            Sqlite => true,
            Postgres | MySql => !matches!(value, Expr::Value(_)),
            _ => false,
        };
        let refers = |key: &ForeignKey| {
            let mut changed = (0..table.columns.len()).filter(|&other| other == at || table.columns[other].is_stamped);
            self.schema.id_of(&key.target) == Some(id)
                && changed.any(|at| feeds_key(table, at, &key.target_columns, None))
        };
        let is_referred = || self.schema.catalog.tables.iter().flat_map(|table| &table.foreign_keys).any(refers);
        if self.dialect == MySql && self.findings.ordered_by.is_some() && is_referred() {
            // It follows foreign keys row by row.
            self.shows_order = Some("changing a referenced key in several rows");
        }
        if is_key && checks_each_row {
            self.shows_order = Some("setting a unique column in this way");
        }
        Ok(())
    }

    /// A constant, a parameter that is known to have a value, or the time.
    fn is_never_null(&self, value: &Expr) -> bool {
        match value {
            Expr::Value(value) => match &value.value {
                // Oracle takes an empty text for NULL.
                Value::SingleQuotedString(text) => !text.is_empty(),
                Value::Placeholder(text) => {
                    let Subject::Statement { request, .. } = self.subject else { return false };
                    let texts = if self.dialect == Oracle { 0 } else { request.text_parameters };
                    parameter_index(text)
                        .is_some_and(|at| at < 64 && (request.integer_parameters | texts) >> at & 1 == 1)
                }
                other => matches!(other, Value::Number(..) | Value::Boolean(_)),
            },
            Expr::TypedString(_) => true,
            Expr::Tuple(_) | Expr::Subquery(_) => false,
            _ => match &*value.to_string().to_lowercase() {
                "current_timestamp" | "current_date" => true,
                "now()" => self.dialect == Postgres,
                "datetime('now')" | "unixepoch()" => self.dialect == Sqlite,
                "getdate()" | "getutcdate()" | "sysdatetime()" => self.dialect == SqlServer,
                _ => false,
            },
        }
    }

    /// The SQL and the type of each column of the primary key, if a write has one source and that key is clear.
    fn clear_key<'r>(&self, from: &'r Relation) -> Option<Vec<(&'r str, String)>> {
        let [source] = &from.sources[..] else { return None };
        let table = self.schema.table(source.table?);
        let column = |name: &String| {
            let (bound, stored) = source.columns.iter().zip(&table.columns).find(|(_, stored)| stored.name == *name)?;
            bound.field.taint.mask().is_none().then(|| (&*bound.sql, stored.data_type.to_lowercase()))
        };
        let key = table.indexes.iter().find(|index| index.primary && !index.columns.is_empty())?;
        key.columns.iter().map(column).collect()
    }

    /// Whether the walked WHERE names a row by its key. A text could equal a number in several rows, and on PostgreSQL
    /// a key does not hold across a table's children.
    pub(super) fn picks_one_row(&self, filter: &Expr, from: &Relation) -> bool {
        let Some(key) = self.clear_key(from).filter(|_| self.dialect != Postgres) else { return false };
        let conditions = conjuncts(filter);
        let is_fixed = |column: &str| {
            conditions.iter().any(|condition| {
                matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq, .. } if left.to_string() == column)
            })
        };
        conditions.iter().all(|condition| self.is_plain(condition, &from.sources[0]))
            && key.iter().all(|(column, data_type)| data_type.contains("int") && is_fixed(column))
    }

    /// Whether the walked ORDER BY leaves no ties.
    pub(super) fn sorts_by_key(&self, order_by: &[OrderByExpr], from: &Relation) -> bool {
        let is_sorted = |column: &str| order_by.iter().any(|key| key.expr.to_string() == column);
        let leaves_no_ties =
            |(column, data_type): &(&str, String)| is_sorted(column) && is_sorted_whole(data_type, LONGEST_SORTED_TEXT);
        self.dialect == MySql && self.clear_key(from).is_some_and(|key| key.iter().all(leaves_no_ties))
    }

    pub(super) fn require_delete(&mut self, targets: &Relation) -> Result<()> {
        self.require(Operation::Delete)?;
        self.removes_keys = true;
        let mut tables = targets.sources.iter().filter_map(|source| source.table);
        tables.try_for_each(|id| self.schema.refuse_telling(Effect::Delete(id), Refusal::RevealingDelete))
    }

    /// Whether foreign keys could make a delete from these depend on a masked column's order. Returns that column.
    fn deletes_in_masked_order(&self, targets: &Relation) -> Option<&Arc<str>> {
        let mut tables = targets.sources.iter().filter_map(|source| source.table);
        self.findings.ordered_by.as_ref().filter(|_| tables.any(|id| self.schema.deletes_by_order(id)))
    }

    /// What a DELETE from one table has to be sorted by, after its own ORDER BY.
    pub(super) fn safe_order(&self, target: &Relation) -> Vec<OrderByExpr> {
        let Some(id) =
            self.deletes_in_masked_order(target).and(self.clear_key(target)).and_then(|_| target.sources[0].table)
        else {
            return Vec::new();
        };
        let key = self.schema.table(id).indexes.iter().filter(|index| index.primary).flat_map(|index| &index.columns);
        key.map(|name| self.dialect.ident(name).into()).collect()
    }

    /// Checks a walked DELETE.
    pub(super) fn require_safe_order(
        &self,
        targets: &Relation,
        order_by: &[OrderByExpr],
        all: &Relation,
    ) -> Result<()> {
        let column = self.deletes_in_masked_order(targets).filter(|_| !self.sorts_by_key(order_by, all));
        column.map_or(Ok(()), |column| Err(Refusal::OrderedDelete(column.to_string())))
    }

    /// SQLite replaces rows if the statement says so, and also if a constraint of the table does.
    pub(super) fn conflict_policy(&mut self, policy: &mut Option<SqliteOnConflict>, targets: &Relation) -> Result<()> {
        // A view's trigger writes the tables under it, with the statement's policy.
        let written = targets.sources.iter().filter_map(|source| source.table);
        let mut reached = written.flat_map(|id| self.schema.tables_under(id).chain([id]));
        let replaces = reached.any(|id| self.schema.table(id).replaces_on_conflict);
        match policy {
            Some(SqliteOnConflict::Replace) => return self.require_delete(targets).and(self.require_all_rows(targets)),
            None if replaces && self.require_delete(targets).is_err() => *policy = Some(SqliteOnConflict::Abort),
            _ => {}
        }
        Ok(())
    }

    /// A target cannot be reordered, so nothing may show which of its rows come first.
    pub(super) fn require_unordered(&self, what: &'static str) -> Result<()> {
        self.findings
            .ordered_by
            .as_ref()
            .map_or(Ok(()), |column| Err(Refusal::Revealing { what, column: column.to_string() }))
    }

    /// The tables that a removed key could lead to. Those that bear on a mask are pinned, and none may have gained a key.
    pub(super) fn follow_keys(&mut self) -> BTreeSet<TableId> {
        let (schema, removes_keys) = (self.schema, self.removes_keys && self.schema.has_masks());
        let reached: BTreeSet<_> =
            self.targets.iter().filter(|_| removes_keys).flat_map(|&id| schema.reached_by_keys(id)).collect();
        self.findings.tables.extend(reached.iter().filter(|&&id| schema.is_tied_to_mask(id)));
        reached
    }

    pub(super) fn finish_write(&self) -> Result<()> {
        self.shows_order.map_or(Ok(()), |what| self.require_unordered(what))
    }
}
