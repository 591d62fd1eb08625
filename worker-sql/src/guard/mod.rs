//! Decides whether a statement may run, and rewrites it so that no masked value can show. It does no I/O.
//!
//! What a driver owes the guard:
//! - Run [`GuardedQuery::sql`], never the caller's text, after [`GuardedQuery::trial`],
//!   [`GuardedQuery::settings`] and [`GuardedQuery::plan_to_check`].
//! - On MySQL, use utf8mb4 and an `sql_mode` that leaves quoting and grammar alone. Where there is an allow-list,
//!   have equalities estimated without index dives, and keep the primary key out of the other indexes' ranges.
//! - On SQLite, register the functions that are named here.
//! - On SQLite and MySQL, undo the settings, which outlast a transaction.
//! - Pass the parameters through [`GuardedQuery::check_lengths`].
//! - Stop reading at the row cap, and pass every cell through [`GuardedQuery::mask`].
//! - A [`Guard`] is only right for its catalog. Where there are masks, prove that the schema is unchanged
//!   before a row is shown, and that no function has been added under one of [`GuardedQuery::open_calls`].

mod catalog;
mod dialect;
mod formulas;
mod functions;
mod guarded;
mod refusal;
mod rules;
mod schema;
mod scramble;
#[cfg(test)]
mod tests;
mod text;
mod view_order;
mod views;
mod walk;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub use catalog::*;
pub use dialect::Dialect;
pub use guarded::{GuardedQuery, OutputMask, PlanCheck, REDACTED, StatementKind};
pub use refusal::Refusal;
pub use rules::{Mask, MaskRule, Operation, RuleError, Rules};
use schema::{Schema, TableId};
pub use scramble::{SCRAMBLE_FUNCTION, scramble, unscramble};
pub use text::MAX_SQL_BYTES;
use walk::{Needs, Walker};

/// SQLite: returns its first argument, and fails if that has more bytes than the second says.
pub const BOUNDED_FUNCTION: &str = "heimdall_bounded";

/// Built once for a catalog, in time linear in its size.
pub struct Guard {
    schema: Schema,
    rules: Rules,
    is_cockroach: bool,
    /// `None` for a view that cannot be read safely.
    views: Mutex<HashMap<TableId, Option<Arc<views::View>>>>,
    /// Whether each virtual column that a view names can fail.
    formulas: Mutex<HashMap<schema::ColumnId, bool>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// Whether the statement must be a write. Otherwise it must be a read.
    pub write: bool,
    /// The most rows that the driver will fetch. It becomes a LIMIT where the query's shape allows.
    pub row_limit: Option<u64>,
    /// Which of the first 64 parameters are known to be integers, booleans among those, and texts. The lowest bit is the first.
    pub integer_parameters: u64,
    pub boolean_parameters: u64,
    pub text_parameters: u64,
    /// The bytes in the longest parameter.
    pub longest_parameter: usize,
    /// Whether [`GuardedQuery::trial`] has failed. The statement then needs none.
    pub trial_failed: bool,
}

impl Guard {
    pub fn new(dialect: Dialect, catalog: Catalog, mut rules: Rules) -> Result<Self, RuleError> {
        if matches!(dialect, Dialect::Postgres | Dialect::Oracle) {
            rules.note_spellings(&catalog.functions);
        }
        let schema = Schema::new(dialect, catalog, &rules)?;
        let mut guard =
            Self { schema, rules, is_cockroach: false, views: Mutex::default(), formulas: Mutex::default() };
        guard.lower_view_rules()?;
        guard.protect_writes();
        Ok(guard)
    }

    /// CockroachDB speaks PostgreSQL's dialect, but lacks its planner settings and has other size limits.
    pub fn for_cockroach(mut self) -> Self {
        self.schema.size_limits = schema::limit_sizes(&self.schema, true);
        Self { is_cockroach: true, views: Mutex::default(), ..self }
    }

    pub fn check(&self, sql: &str, request: Request) -> Result<GuardedQuery, Refusal> {
        let is_ambiguous = self.schema.catalog.spelling.has_plain_backslash && sql.contains('\\');
        refusal::forbid([(is_ambiguous, "under `NO_BACKSLASH_ESCAPES`, a backslash other than in `params`")])?;
        walk::with_stack_for(sql, || {
            let pass = |needs| Walker::for_statement(self, request, needs).run(self.schema.parse(sql)?);
            // How the tables must be read depends on what the whole statement does.
            match pass(Needs::NONE)? {
                (query, Needs::NONE) => Ok(query),
                (_, needs) => Ok(pass(needs)?.0),
            }
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.schema.catalog
    }

    pub fn visible_tables(&self) -> impl Iterator<Item = &Table> {
        self.schema.visible_ids().map(|id| self.schema.table(id))
    }

    pub fn is_visible(&self, table: &TableName) -> bool {
        self.schema.id_of(table).is_some_and(|id| self.schema.is_visible(id))
    }

    /// The first table that an entry of the allow-list opens.
    pub fn opened_by(&self, entry: &str) -> Option<TableName> {
        let table = self.schema.table(*self.schema.allowed_by(entry).first()?);
        Some(TableName { schema: table.schema.clone(), name: table.name.clone() })
    }

    pub fn has_table_named(&self, entry: &str) -> bool {
        !self.schema.matching(entry).is_empty()
    }

    /// On PostgreSQL a column's type may be a hidden table.
    pub fn shown_type<'c>(&self, column: &'c Column) -> &'c str {
        let name = column.data_type.trim_end_matches("[]").rsplit('.').next().unwrap_or_default().trim_matches('"');
        let is_hidden = self.schema.dialect == Dialect::Postgres
            && !(functions::is_built_in_type(Dialect::Postgres, name) || self.schema.has_type(name))
            && self.schema.named(name).any(|id| !self.schema.is_visible(id));
        if is_hidden { "record" } else { &column.data_type }
    }

    /// The mask of each of the table's columns, through views, generated columns and inheritance.
    pub fn column_masks(&self, table: &Table) -> Vec<Option<Mask>> {
        let id = self.schema.find_in(&table.schema, &table.name);
        if !self.schema.has_masks() {
            return vec![None; table.columns.len()];
        }
        match id.map(|id| (id, self.view(id, 0))) {
            Some((id, Ok(view))) => walk::taints_of(self, id, view.as_deref()).iter().map(walk::Taint::mask).collect(),
            _ => vec![Some(Mask::Redact); table.columns.len()],
        }
    }

    /// The same, less those that a view which stores nothing has from its definition.
    pub fn own_masks(&self, table: &Table) -> Vec<Option<Mask>> {
        if table.is_materialized {
            return self.column_masks(table);
        }
        let id = self.schema.find_in(&table.schema, &table.name);
        let protection = id.and_then(|id| self.schema.protection(id));
        (0..table.columns.len()).map(|at| protection?.columns.get(at)?.mask).collect()
    }

    /// Whether the table's rows may be stored in the order of a masked column.
    pub fn is_stored_by_mask(&self, table: &Table) -> bool {
        let Some(id) = self.schema.find_in(&table.schema, &table.name) else { return false };
        let is_sorted =
            |view: Arc<views::View>| view.findings.computes_on.is_some() || view.findings.ordered_by.is_some();
        self.schema.protection(id).is_some_and(|it| it.stored_by.is_some())
            || table.is_materialized && self.view(id, 0).ok().is_none_or(|view| view.is_some_and(is_sorted))
    }

    /// For each column of a view, the schema, table and name of the stored one that it passes on.
    pub fn origins(&self, table: &Table) -> Vec<Option<[&str; 3]>> {
        let view = self.schema.find_in(&table.schema, &table.name).and_then(|id| self.view(id, 0).ok()?);
        let name = |(id, at): schema::ColumnId| {
            let table = self.schema.table(id);
            [&*table.schema, &*table.name, &*table.columns[at].name]
        };
        view.iter().flat_map(|view| &view.origins).map(|origin| origin.map(name)).collect()
    }

    /// What is odd about the rules without being unsafe.
    pub fn warnings(&self) -> Vec<String> {
        let unmatched = self.rules.allow_list.iter().filter(|entry| self.schema.allowed_by(entry).is_empty());
        let unmatched = unmatched.map(|entry| format!("the allow_list entry `{entry}` matches no table"));
        let opaque = self.schema.visible_ids().filter_map(|id| self.view(id, 0).err());
        let is_withheld = |&id: &TableId| self.schema.table(id).kind == TableKind::View { definition: None };
        let withheld = self.schema.visible_ids().filter(is_withheld).filter(|&id| self.schema.protection(id).is_some());
        let withheld = withheld.map(|id| {
            format!(
                "the account cannot read the definition of `{}`, so only the columns that its rules name are masked; \
                 give a rule to any other that is computed from those",
                self.schema.label(id)
            )
        });
        unmatched.chain(opaque.map(|refusal| refusal.to_string())).chain(withheld).collect()
    }

    fn has_secrets(&self) -> bool {
        self.schema.has_masks() || !self.rules.allow_list.is_empty()
    }
}
