//! A statement that has passed the guard, and what must be done with its result.

use super::text::Printed;
use super::{Refusal, TableName};

pub const REDACTED: &str = "[REDACTED]";

/// Only [`Guard::check`](super::Guard::check) makes one.
#[derive(Debug)]
pub struct GuardedQuery {
    pub(super) printed: Printed,
    pub(super) kind: StatementKind,
    pub(super) parameters: usize,
    pub(super) settings: Vec<&'static str>,
    pub(super) tables: Vec<TableName>,
    pub(super) targets: Vec<TableName>,
    pub(super) beside_targets: Vec<TableName>,
    pub(super) reached_by_keys: Vec<TableName>,
    pub(super) deciding_views: Vec<TableName>,
    pub(super) watches_all_views: bool,
    /// How many of `tables`, at the end, are read only through a parent.
    pub(super) descendants: usize,
    pub(super) plan: Option<PlanCheck>,
    pub(super) trial: Option<String>,
    pub(super) roll_call: Option<String>,
    pub(super) open_calls: Vec<String>,
    pub(super) masks: Vec<Option<OutputMask>>,
    pub(super) scrub_errors: bool,
    pub(super) scrub_error_kinds: bool,
    pub(super) fetches_hashed: bool,
    pub(super) hides_warnings: bool,
    pub(super) may_give_floats: bool,
    pub(super) has_scaled_floats: bool,
    pub(super) may_probe: bool,
    pub(super) needs_pin: bool,
    pub(super) unnamed: Vec<usize>,
    pub(super) bounds: Vec<Bound>,
}

/// PostgreSQL: what a statement's plan must not have, after its settings.
#[derive(Debug)]
pub struct PlanCheck {
    /// The EXPLAIN.
    pub sql: String,
    pub bans_index_scans: bool,
    /// No scan of any kind may use these.
    pub indexes: Vec<String>,
    /// A function could lead the statement to one of them and its check to another, so it must use no index.
    pub may_change: bool,
}

/// The most bytes that a parameter may have.
#[derive(Debug)]
pub(super) struct Bound {
    pub parameter: usize,
    pub bytes: usize,
    pub refusal: Refusal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Query,
    /// The text is the whole EXPLAIN. On SQL Server it is the bare query, to be run under SHOWPLAN.
    Explain,
    Write {
        returns_rows: bool,
        /// False for a SELECT whose CTEs write.
        is_counted: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMask {
    /// Show [`REDACTED`], for NULL too.
    Redact,
    /// Hash the salt and the value's text, after [`unscramble`](super::unscramble) if need be. NULL stays NULL.
    Hash { scrambled: bool },
}

impl GuardedQuery {
    /// The text to run, with placeholders in the engine's own form.
    pub fn sql(&self) -> &str {
        &self.printed.sql
    }

    /// SQLite cannot be told to avoid one index, so [`sql`](Self::sql) keeps it from all the indexes of a
    /// table that has a revealing one. This gives them back wherever the planner would not pick that one.
    /// `plan` returns the text of EXPLAIN QUERY PLAN for a statement, with the parameters bound.
    pub fn sql_with_safe_indexes<E>(&self, mut plan: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let mut lifted: Vec<_> = self.printed.index_bans.iter().collect();
        while !lifted.is_empty() {
            let mut sql = self.printed.sql.clone();
            for ban in lifted.iter().rev() {
                sql.replace_range(ban.place.clone(), "");
            }
            let (plan, before) = (plan(&sql)?, lifted.len());
            lifted.retain(|ban| !ban.indexes.iter().any(|index| plan.contains(&format!("INDEX {index}"))));
            if lifted.len() == before {
                return Ok(sql);
            }
        }
        Ok(self.printed.sql.clone())
    }

    /// The tables and views that it writes.
    pub fn targets(&self) -> &[TableName] {
        &self.targets
    }

    /// The tables from which it may remove a key. A foreign key to them that the catalog lacks makes the guard stale.
    pub fn reached_by_keys(&self) -> &[TableName] {
        &self.reached_by_keys
    }

    /// The views that it does not read, and whose change could make it tell something. An empty list means all
    /// views and row policies, new ones too.
    /// After a catalog that `is_fresh`, a new view might as well have come after the write.
    pub fn watched_views(&self, is_fresh: bool) -> Option<&[TableName]> {
        match self.watches_all_views && !is_fresh {
            true => Some(&[]),
            false => Some(&self.deciding_views[..]).filter(|views| !views.is_empty()),
        }
    }

    pub fn kind(&self) -> StatementKind {
        self.kind
    }

    /// How many `params` the caller must give.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// `length` gives the bytes in the text of one of the caller's `params`.
    pub fn check_lengths(&self, length: impl Fn(usize) -> usize) -> Result<(), Refusal> {
        let broken = self.bounds.iter().find(|bound| length(bound.parameter) > bound.bytes);
        broken.map_or(Ok(()), |bound| Err(bound.refusal.clone()))
    }

    /// What to bind, in order, as indexes into the caller's `params`. MySQL and Oracle bind by occurrence.
    pub fn bindings(&self) -> &[usize] {
        &self.printed.bindings
    }

    /// Statements to run first, in the same transaction.
    pub fn settings(&self) -> &[&'static str] {
        &self.settings
    }

    /// Every table and view that the statement depends on. Through views that includes hidden ones, and all that a view may read
    /// which the guard cannot follow.
    pub fn tables(&self) -> &[TableName] {
        &self.tables
    }

    pub fn plan_to_check(&self) -> Option<&PlanCheck> {
        self.plan.as_ref()
    }

    /// A query to run first, whose result must not be shown. If it fails, the statement has to be checked again with
    /// [`Request::trial_failed`](super::Request::trial_failed): its conditions would choose whether a view gets to that failure.
    pub fn trial(&self) -> Option<&str> {
        self.trial.as_deref()
    }

    /// PostgreSQL: a query to parse first, in the same transaction, and never to run. It fails if a column is gone.
    pub fn roll_call(&self) -> Option<&str> {
        self.roll_call.as_deref()
    }

    /// The names under which it would call a function that the catalog lacks, or has with other columns.
    pub fn open_calls(&self) -> &[String] {
        &self.open_calls
    }

    /// Those of a write that a lock on its targets leaves out. A table stands for its partitions and children too.
    pub fn beside_targets(&self) -> &[TableName] {
        &self.beside_targets
    }

    /// Those that are named, and the partitions and children that are read only through them.
    pub fn tables_and_descendants(&self) -> (&[TableName], &[TableName]) {
        self.tables.split_at(self.tables.len() - self.descendants)
    }

    pub fn mask(&self, column: usize) -> Option<OutputMask> {
        self.masks.get(column).copied().flatten()
    }

    /// Where some column is masked, the number of columns that the result must have.
    pub fn width(&self) -> Option<usize> {
        self.masks.iter().any(Option::is_some).then_some(self.masks.len())
    }

    /// Where there is an allow-list: whether the statement could tell of hidden rows, had a view or an index changed. It
    /// could if it does more than count and compare, or on MySQL if it has any condition.
    pub fn may_probe(&self) -> bool {
        self.may_probe
    }

    /// Whatever the rules: whether the text would mean something else, or be refused, had its tables changed.
    pub fn needs_pin(&self) -> bool {
        self.needs_pin
    }

    /// The columns whose headings must not be shown, since the server would make them from the guard's own text.
    pub fn unnamed(&self) -> &[usize] {
        &self.unnamed
    }

    /// Whether the server's message could quote a masked value or name a hidden table.
    pub fn scrub_errors(&self) -> bool {
        self.scrub_errors
    }

    /// Whether the server's warnings, or their number, could depend on hidden rows or masked values.
    pub fn hides_warnings(&self) -> bool {
        self.hides_warnings
    }

    /// MySQL: whether the result may have a `FLOAT` without a fixed scale. No hashed value then comes as a float.
    pub fn may_give_floats(&self) -> bool {
        self.may_give_floats
    }

    /// MySQL: whether its tables have a `FLOAT(M,D)`, whose text loses nothing.
    pub fn has_scaled_floats(&self) -> bool {
        self.has_scaled_floats
    }

    /// Whether the server has to carry a hashed value.
    pub fn fetches_hashed(&self) -> bool {
        self.fetches_hashed
    }

    /// Whether even the kind of error must be withheld: a write meets its rows in the order of a masked
    /// column, so which of two errors comes first would show that order.
    pub fn scrub_error_kinds(&self) -> bool {
        self.scrub_error_kinds
    }
}
