//! Walks a statement's tree, refusing what it does not know, and following masked values to the output.
//!
//! The walk also rewrites the tree, so that the server cannot read a name differently than the guard did:
//! tables get their schema, each source and CTE gets a name that is unique in the statement, and each
//! column is written with its source. Nodes are taken apart field by field, so that a field added by a
//! newer parser is a compile error, not a way in.

mod barrier;
mod bulk;
mod call;
mod column;
mod combined_keys;
mod constant;
mod dives;
mod expr;
mod fallible;
mod fence;
mod findings;
mod flat;
mod function_name;
mod grouping;
mod hashed_types;
mod having;
mod heading;
mod hidden_keys;
mod infix;
mod insert;
mod join;
mod magnitude;
mod masked_failures;
mod membership;
mod merging;
mod null_safe;
mod operands;
mod ordering;
mod pinned;
mod projection;
mod query;
mod repeated_keys;
mod roll_call;
mod row_order;
mod scope;
mod select;
mod semijoins;
mod shown_order;
mod statement;
mod steady;
mod steering;
mod stray_words;
mod strict_mode;
mod table;
mod table_function;
mod taint;
mod targets;
mod total;
mod types;
mod view_condition;
mod view_keys;
mod window;
mod write;
mod write_checks;
mod written_size;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

pub(super) use findings::Findings;
pub(super) use masked_failures::{Computation, Fails};
pub(super) use operands::{Inputs, Operand};
pub(super) use scope::{Field, Shape};
pub(super) use shown_order::Redaction;
pub(super) use strict_mode::values_of;
pub(super) use table::taints_of;
pub(super) use taint::{HashUse, Taint};

use super::guarded::Bound;
use super::schema::{ColumnId, Protection, Schema, TableId};
use super::{Dialect, Guard, Refusal, Request, TableKind};

type Result<T> = std::result::Result<T, Refusal>;

/// Bounds the columns that a statement's sources and stars add up to, which can double with each CTE.
const MAX_COLUMNS: usize = 200_000;
/// Bounds the text that they and its fences come to, which can double with each nested call.
const MAX_COPIED_BYTES: usize = 32 << 20;
const MAX_LOOKUPS: usize = 20_000_000;
const STACK_RESERVE: usize = 512 << 10;

pub(super) struct Walker<'g> {
    guard: &'g Guard,
    schema: &'g Schema,
    dialect: Dialect,
    subject: Subject,
    findings: Findings,
    ctes: Vec<query::Cte>,
    /// How many queries enclose this point.
    level: usize,
    /// The names given to sources so far, in lower case, and how many names were made up.
    qualifiers: HashSet<String>,
    invented: usize,
    /// Those of the CTEs.
    cte_names: HashSet<String>,
    /// The tables and views that the statement itself names.
    named_tables: BTreeSet<TableId>,
    /// How many of the sources are read straight from one table.
    plain_sources: usize,
    /// Names left for the server to resolve, and every name under which it could find a masked value.
    loose_names: BTreeSet<String>,
    masked_names: BTreeMap<Arc<str>, Arc<str>>,
    /// Those of hashed values, in lower case.
    hashed_names: HashMap<String, Arc<str>>,
    /// Whether some query can see the columns of another, and whether a column is named `true` or `false`.
    has_inner_query: bool,
    names_truth: bool,
    /// The names under which a function that the catalog lacks would be called.
    open_calls: BTreeSet<String>,
    /// In a view: how many calls so far were of functions that are not built in.
    user_calls: usize,
    /// What the statement was found to do with hashed columns.
    hash_use: HashUse,
    /// In a view: how many times a masked value went into a computation, and the last such column.
    derivations: (usize, Option<Arc<str>>),
    /// In a view: how many of those were of a value, as opposed to an order or a function that is not allowed.
    masked_uses: usize,
    /// In a view: a masked column that the open part has used in a way which is not settled.
    unsettled: Option<Arc<str>>,
    /// Whether the nearest select list has a bare column, beside which nothing aggregates without a GROUP BY.
    lists_column: bool,
    /// How many SELECTs and window calls there are so far, and whether there is a LIMIT or a GROUP BY.
    selects: usize,
    windows: usize,
    has_groups: bool,
    has_limit: bool,
    /// In a view: how the open part can fail.
    fails: Fails,
    /// In a view: whether the last SELECT names one row by its key.
    was_look_up: bool,
    /// In a view: the masked column that a named window depends on.
    window_input: Option<Arc<str>>,
    /// MariaDB: how many windows so far have no keys, nor another to take them from.
    keyless_windows: usize,
    columns: usize,
    lookups: usize,
    copied_bytes: usize,
    /// The masked column for which the text holds the scrambling key.
    keyed_for: Option<Arc<str>>,
    /// Whether a table is read through a subquery that sorts it, and whether SQLite's MATCH is used.
    reorders: bool,
    searches: bool,
    /// Whether the statement itself calls one of SQLite's full-text functions.
    names_cursor: bool,
    shown_order: shown_order::ShownOrder,
    /// Whether a select list calls a function that gives several rows, or none.
    returns_sets: bool,
    /// Whether the server has to fetch a masked value, if only to pass it on.
    fetches_masked: bool,
    /// A hashed column that it has to fetch, and whether one is in a select list.
    fetches_hashed: Option<Arc<str>>,
    shows_hashed: bool,
    /// The types behind each hashed column's label, and whether some column takes values of two.
    hashed_types: HashMap<Arc<str>, BTreeSet<&'g str>>,
    mixes_hashed_types: bool,
    /// Whether one would have to become a key of a GROUP BY, if its table were read through a subquery.
    groups_by_hashed: bool,
    /// What the statement was found to need of these.
    blanks_rows: u64,
    groups_texts: bool,
    bulk: bulk::Bulk,
    /// Whether a write's target has a hashed column, and whether the write has an ORDER BY.
    writes_hashed_table: bool,
    sorts_target: bool,
    /// How many columns have been named so far, and how many conditions enclose this point.
    column_uses: usize,
    open_conditions: usize,
    risks: view_keys::Risks,
    /// The stored column that the last column or subquery passes on.
    last_origin: Option<ColumnId>,
    /// The name of the last subquery's first column.
    last_heading: Option<Arc<str>>,
    /// In a view: the operands so far, less those of finished conditions.
    operands: Vec<Operand>,
    unstored_columns: usize,
    /// In a view: the operands of its table functions, and the windows that its open queries name.
    arguments: Vec<Operand>,
    named_windows: Vec<window::NamedWindow>,
    /// The tables and views that are written, and those under the views.
    targets: BTreeSet<TableId>,
    /// Whether the statement itself has a join.
    joins: bool,
    /// The sources that are read through a subquery which the engine does not merge.
    fenced_sources: Vec<String>,
    /// The columns that were used since the first of them.
    used_columns: HashSet<Arc<str>>,
    /// The columns that are computed as they are read, of the views that leave out hidden rows.
    computed_columns: HashSet<Arc<str>>,
    /// Whether a USING has become an ON, after which the server no longer sees the merged columns as the guard does.
    spells_out_joins: bool,
    /// In a write: the sources that the server may go through in a masked column's order, and a part of the
    /// statement whose effect depends on the order.
    ordered_sources: Vec<String>,
    shows_order: Option<&'static str>,
    /// While the FROM of a write is walked: how it names its targets.
    named_targets: Option<targets::Named>,
    /// Whether an ON DUPLICATE KEY UPDATE is to come, and the sources of the SELECT that was finished last before it.
    upserts: bool,
    last_from: Option<scope::Relation>,
    /// Whether the write removes a key that another table could refer to.
    removes_keys: bool,
    /// Whether a view is read that leaves out rows of a hidden table.
    reads_barrier: bool,
    /// PostgreSQL: the parameters that are used more than once, so that another use may decide their type.
    repeated_parameters: HashSet<usize>,
    /// Whether this point sees the groups of some query, in place of its rows.
    sees_groups: bool,
    /// Whether `pg_column_size` is called.
    measures_rows: bool,
    /// Whether this point is in an aggregate of the nearest query, and how often each column was used in one.
    in_aggregate: bool,
    aggregated: HashMap<Arc<str>, usize>,
    group_columns: Vec<having::GroupColumn>,
    /// PostgreSQL: the column that gives each merged one its value.
    merged_from: HashMap<Arc<str>, Arc<str>>,
    /// MariaDB: the short column by which a hashed one is joined.
    digests: HashMap<String, String>,
    /// PostgreSQL: only while a SELECT with groups or DISTINCT is walked, outside its FROM, its WHERE and its subqueries.
    subqueries: Option<repeated_keys::Subqueries>,
    bounds: Vec<Bound>,
    explains: bool,
    /// See [`GuardedQuery::needs_pin`](super::GuardedQuery::needs_pin).
    needs_pin: bool,
    writes: bool,
}

/// How a statement's tables have to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Needs {
    hash_use: HashUse,
    /// Whether the views that leave out hidden rows are kept apart from the rest of the statement.
    fences: bool,
    /// Whether hashed values are padded, so that their lengths do not show.
    pads: bool,
    /// MySQL: whether no range of the statement may use an index, since a join could carry it to a written view.
    hides_ranges: bool,
    /// PostgreSQL: the tables of which a row is used whole, so that it must not hold its redacted values. See [`bit_of`].
    blanks_rows: u64,
    /// PostgreSQL: whether a column of a type without equality is to be grouped by its text.
    groups_texts: bool,
    /// MySQL: whether its subqueries must not become semijoins.
    avoids_semijoins: bool,
    /// MySQL: whether it would be misread over a subquery that is merged. That takes groups and a subquery, or on MariaDB a window.
    bans_merging: bool,
}

impl Needs {
    pub const NONE: Self = Self {
        hash_use: HashUse::Shown,
        fences: false,
        pads: false,
        hides_ranges: false,
        blanks_rows: 0,
        groups_texts: false,
        avoids_semijoins: false,
        bans_merging: false,
    };
}

#[derive(Clone, Copy)]
enum Subject {
    /// A caller's statement, with what its tables are prepared for.
    Statement { request: Request, prepared: Needs },
    /// A view's definition. Its owner may use anything, so nothing is refused, but what it computes
    /// from a masked column is redacted.
    View { id: TableId, depth: usize },
}

impl<'g> Walker<'g> {
    pub fn for_statement(guard: &'g Guard, request: Request, prepared: Needs) -> Self {
        Self::new(guard, Subject::Statement { request, prepared })
    }

    pub fn for_view(guard: &'g Guard, id: TableId, depth: usize) -> Self {
        Self::new(guard, Subject::View { id, depth })
    }

    fn new(guard: &'g Guard, subject: Subject) -> Self {
        Self {
            guard,
            schema: &guard.schema,
            dialect: guard.schema.dialect,
            subject,
            findings: Findings::default(),
            ctes: Vec::new(),
            level: 0,
            qualifiers: HashSet::new(),
            invented: 0,
            cte_names: HashSet::new(),
            named_tables: BTreeSet::new(),
            plain_sources: 0,
            loose_names: BTreeSet::new(),
            masked_names: BTreeMap::new(),
            hashed_names: HashMap::new(),
            has_inner_query: false,
            names_truth: false,
            open_calls: BTreeSet::new(),
            user_calls: 0,
            hash_use: HashUse::Shown,
            derivations: (0, None),
            masked_uses: 0,
            unsettled: None,
            selects: 0,
            windows: 0,
            has_groups: false,
            has_limit: false,
            lists_column: false,
            fails: Fails::Never,
            was_look_up: false,
            window_input: None,
            keyless_windows: 0,
            columns: 0,
            lookups: 0,
            copied_bytes: 0,
            keyed_for: None,
            reorders: false,
            searches: false,
            names_cursor: false,
            shown_order: Default::default(),
            returns_sets: false,
            fetches_masked: false,
            fetches_hashed: None,
            shows_hashed: false,
            hashed_types: HashMap::new(),
            mixes_hashed_types: false,
            groups_by_hashed: false,
            blanks_rows: 0,
            groups_texts: false,
            bulk: bulk::Bulk::default(),
            writes_hashed_table: false,
            sorts_target: false,
            column_uses: 0,
            open_conditions: 0,
            risks: view_keys::Risks::default(),
            last_origin: None,
            last_heading: None,
            operands: Vec::new(),
            unstored_columns: 0,
            arguments: Vec::new(),
            named_windows: Vec::new(),
            targets: BTreeSet::new(),
            joins: false,
            fenced_sources: Vec::new(),
            used_columns: HashSet::new(),
            computed_columns: HashSet::new(),
            spells_out_joins: false,
            ordered_sources: Vec::new(),
            shows_order: None,
            named_targets: None,
            upserts: false,
            last_from: None,
            removes_keys: false,
            reads_barrier: false,
            repeated_parameters: HashSet::new(),
            sees_groups: false,
            measures_rows: false,
            in_aggregate: false,
            aggregated: HashMap::new(),
            group_columns: Vec::new(),
            merged_from: HashMap::new(),
            digests: HashMap::new(),
            subqueries: None,
            bounds: Vec::new(),
            explains: false,
            needs_pin: false,
            writes: false,
        }
    }

    /// Refuses if a name that was left to the server could lead it to a masked value.
    pub fn finish(mut self) -> Result<Findings> {
        // SQLite takes these for columns if there are such columns.
        let keywords: &[&str] = if self.dialect == Dialect::Sqlite { &["true", "false"] } else { &[] };
        self.count_lookups(self.loose_names.len().saturating_mul(self.masked_names.len()))?;
        for name in self.loose_names.iter().map(String::as_str).chain(keywords.iter().copied()) {
            if let Some((_, column)) = self.masked_names.iter().find(|(masked, _)| self.dialect.may_reach(name, masked))
            {
                return Err(Refusal::Confusable { name: name.into(), column: column.to_string() });
            }
        }
        // Whether a value is stored compressed tells how long the rest of its row is.
        if self.measures_rows && self.findings.masked.is_some() {
            return Err(Refusal::unsupported("`pg_column_size` beside masked columns (`octet_length` works)"));
        }
        // A full-text query can name any column of its table.
        for &id in self.findings.tables.iter().filter(|_| self.searches) {
            if let (TableKind::Virtual { .. }, Some(column)) =
                (&self.schema.table(id).kind, self.schema.protection(id).and_then(Protection::any_masked))
            {
                return Err(Refusal::Revealing {
                    what: "MATCH",
                    column: if self.schema.is_visible(id) { column.to_string() } else { "under this view".into() },
                });
            }
        }
        let is_virtual = |id: &&TableId| matches!(self.schema.table(**id).kind, TableKind::Virtual { .. });
        let searched = Vec::from_iter(self.findings.tables.union(&self.findings.named_under).filter(is_virtual));
        let is_secret = |&&id: &&TableId| self.schema.protection(id).is_some() || !self.schema.is_visible(id);
        // A view's own call may be on a secret table, but a caller's constant could turn it to another.
        let can_turn = self.names_cursor || !self.in_view() && self.findings.names_cursor && searched.len() > 1;
        if can_turn && searched.iter().any(is_secret) {
            return Err(Refusal::unsupported("a full-text function beside a masked or hidden full-text table"));
        }
        // The index that SQLite builds for a join is sorted by every column that the query fetches.
        // Where hashed columns are joined, it is built from their scrambled values.
        self.findings.avoid_automatic_indexes |= self.dialect == Dialect::Sqlite
            && self.qualifiers.len() > 1
            && (self.findings.fetches_whole_row || self.fetches_masked && self.prepared() != HashUse::Joined);
        if self.in_view() && self.fetches_masked {
            self.findings.fetched_by_view = self.findings.masked.clone();
        }
        self.finish_all_calls();
        self.finish_steering();
        self.findings.keeps_unused |= self.returns_sets || !self.arguments.is_empty();
        self.findings.sources = self.qualifiers.len();
        Ok(self.findings)
    }

    pub fn redacting(mut self, redaction: Option<Redaction>) -> Self {
        self.shown_order.redaction = redaction;
        self
    }

    fn in_view(&self) -> bool {
        matches!(self.subject, Subject::View { .. })
    }

    /// Whether a table's policy or formula is walked, as if it were a view.
    fn is_on_table(&self) -> bool {
        matches!(self.subject, Subject::View { id, .. } if self.schema.table(id).kind == TableKind::Table)
    }

    fn prepared(&self) -> HashUse {
        self.needs().hash_use
    }

    fn needs(&self) -> Needs {
        match self.subject {
            Subject::Statement { prepared, .. } => prepared,
            Subject::View { .. } => Needs::NONE,
        }
    }

    fn pads(&self) -> bool {
        self.needs().pads
    }

    fn count_columns(&mut self, more: usize) -> Result<()> {
        self.columns += more;
        match self.columns > MAX_COLUMNS {
            true => Err(Refusal::TooLarge { what: "columns in all its parts", limit: MAX_COLUMNS }),
            false => Ok(()),
        }
    }

    fn count_bytes(&mut self, more: usize) -> Result<()> {
        self.copied_bytes = self.copied_bytes.saturating_add(more);
        match self.copied_bytes > MAX_COPIED_BYTES {
            true => Err(Refusal::TooLarge {
                what: "bytes once its names and fences are spelled out",
                limit: MAX_COPIED_BYTES,
            }),
            false => Ok(()),
        }
    }

    fn count_lookups(&mut self, more: usize) -> Result<()> {
        self.lookups = self.lookups.saturating_add(more);
        match self.lookups > MAX_LOOKUPS {
            true => Err(Refusal::TooLarge { what: "names times the columns that each could mean", limit: MAX_LOOKUPS }),
            false => Ok(()),
        }
    }

    /// On PostgreSQL a source's name is also that of its whole row, for which no keyword must be mistaken.
    fn source_name(&mut self, wanted: &str, is_masked: bool) -> String {
        let is_keyword = || sqlparser::keywords::ALL_KEYWORDS.binary_search(&&*wanted.to_ascii_uppercase()).is_ok();
        match self.dialect == Dialect::Postgres && is_masked && is_keyword() {
            true => self.unique_name(&format!("{wanted}_row")),
            false => self.unique_name(wanted),
        }
    }

    /// A name that no other source of the statement has, by any server's way of comparing names.
    fn unique_name(&mut self, wanted: &str) -> String {
        let plain = (1..=30).contains(&wanted.len()) && wanted.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let wanted_lower = wanted.to_ascii_lowercase();
        let reserved = matches!(&*wanted_lower, "excluded" | "inserted" | "deleted" | "old" | "new")
            || column::is_system_column(&wanted_lower);
        if plain && !reserved && self.qualifiers.insert(wanted_lower) {
            return wanted.into();
        }
        loop {
            self.invented += 1;
            let name = format!("{}_{}", if plain { &wanted[..wanted.len().min(20)] } else { "t" }, self.invented);
            if self.qualifiers.insert(name.to_ascii_lowercase()) {
                return name;
            }
        }
    }
}

/// Gives a long statement enough stack for the recursion inside the parser, its printer and its `Drop`.
pub(super) fn with_stack_for<T>(sql: &str, work: impl FnOnce() -> T) -> T {
    // The parser grows the stack as it goes, but unoptimized, one level takes more than it keeps in hand.
    recursive::set_minimum_stack_size(STACK_RESERVE);
    // It does not grow it for nested joins.
    let joins = sql.as_bytes().windows(4).filter(|it| it.eq_ignore_ascii_case(b"join")).count();
    let needed = (sql.len() * 2048 + joins * (64 << 10)).clamp(STACK_RESERVE, 32 << 20);
    stacker::maybe_grow(needed, 2 * needed, work)
}

/// Tables share the bits of a set that may safely hold too many.
fn bit_of(id: TableId) -> u64 {
    1 << (id % 64)
}

fn descend<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_RESERVE, 2 << 20, work)
}
