//! Follows masks through a view by walking its definition. Each view is walked once, when first used.

use std::sync::{Arc, PoisonError};

use sqlparser::ast::{Query, SetExpr, Statement};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use super::schema::{ColumnId, TableId};
use super::text::mentions;
use super::view_order::{SortKey, shown_keys};
use super::walk::{Field, Findings, Inputs, Redaction, Shape, Taint, Walker, with_stack_for};
use super::{Column, Guard, Refusal, Table, TableKind};

pub(super) const MAX_VIEW_DEPTH: usize = 32;

/// System tables and functions through which a definition could reach any table's values.
const BACK_DOORS: &[&str] = &[
    "pg_stats",
    "pg_stats_ext",
    "pg_stats_ext_exprs",
    "pg_statistic",
    "column_statistics",
    "column_stats",
    "pg_statistic_ext_data",
    "sqlite_stat4",
    "sqlite_dbpage",
    "dbstat",
    "query_to_xml",
    "table_to_xml",
    "schema_to_xml",
    "database_to_xml",
    "cursor_to_xml",
    "query_to_xml_and_xmlschema",
    "table_to_xml_and_xmlschema",
    "schema_to_xml_and_xmlschema",
    "database_to_xml_and_xmlschema",
    "ts_stat",
    "ts_rewrite",
    "openquery",
    "openrowset",
    "dbms_xmlgen",
];

const SHADOWS: &[&str] =
    &["content", "data", "idx", "docsize", "segments", "segdir", "stat", "node", "parent", "rowid"];

#[derive(Default)]
pub(super) struct View {
    /// One for each column, or none if they are all clear.
    pub taints: Vec<Taint>,
    /// The same where the guard's index hints and settings do not apply, if that can differ.
    pub unhinted: Vec<Taint>,
    /// For each column, the stored one that it passes on.
    pub origins: Vec<Option<ColumnId>>,
    pub inputs: Vec<Inputs>,
    /// The columns that hold the primary key of its one table, if it shows them all.
    pub key: Vec<usize>,
    /// The columns that its ORDER BY begins with.
    pub order: Vec<SortKey>,
    pub findings: Findings,
    /// The definition as the guard prints it, where reading the view by name could scan a revealing index or move a mask.
    pub inlined: Option<String>,
    /// Whether `findings` lists every table under the view.
    pub understood: bool,
}

impl View {
    /// Whether it picks the rows of one table by comparing their columns, and does no more.
    pub fn is_plain_filter(&self) -> bool {
        let under = &self.findings;
        under.tables.len() == 1 && under.conceals.is_none() && !(under.may_fail || under.combines_rows)
    }
}

impl Guard {
    /// `None` for a table. `depth` counts the views being walked, which also ends a cycle.
    pub(super) fn view(&self, id: TableId, depth: usize) -> Result<Option<Arc<View>>, Refusal> {
        if self.schema.table(id).kind == TableKind::Table {
            return Ok(None);
        }
        let views = || self.views.lock().unwrap_or_else(PoisonError::into_inner);
        let known = views().get(&id).cloned();
        let view = known.unwrap_or_else(|| {
            let view = if depth < MAX_VIEW_DEPTH { self.study(id, depth + 1).map(Arc::new) } else { None };
            views().insert(id, view.clone());
            view
        });
        view.map(Some).ok_or_else(|| Refusal::OpaqueView(self.schema.label(id)))
    }

    fn study(&self, id: TableId, depth: usize) -> Option<View> {
        // It describes no view that could write, and no broken one.
        if self.schema.catalog.is_mariadb && self.schema.table(id).columns.is_empty() {
            return None;
        }
        let unrelated = match &self.schema.table(id).kind {
            TableKind::View { definition: Some(sql) } => {
                match self.walk_view(id, sql, depth) {
                    Some(view) => return Some(view),
                    // Their catalogs leave out other databases, where a view could lead back to a masked table.
                    None if matches!(self.schema.dialect, MySql | SqlServer | Oracle) => !self.schema.has_masks(),
                    // Its other columns may be computed from the one that has a rule.
                    None => self.schema.protection(id).is_none() && self.cannot_reach_masks(id, sql, depth),
                }
            }
            TableKind::Virtual { .. } if self.has_secrets() && self.schema.has_lost_source(id) => false,
            TableKind::Virtual { definition } => self.cannot_reach_masks(id, definition, depth),
            _ => (0..self.schema.catalog.tables.len())
                .all(|other| other == id || self.schema.protection(other).is_none()),
        };
        unrelated.then(View::default)
    }

    /// Walks it again where some of its calls turn out to show a masked column's order.
    fn walk_view(&self, id: TableId, sql: &str, depth: usize) -> Option<View> {
        let walk = |redaction| with_stack_for(sql, || self.walk_definition(id, sql, depth, redaction));
        let view = walk(None)?;
        let (found, ties) = (&view.findings, view.findings.sorted_calls.clone());
        let redacted = |column, calls| walk(Some(Redaction { column, calls, ties: ties.clone() }));
        if !found.shows_row_order && ties.is_empty() {
            return Some(view);
        }
        if let Some(column) = &found.read_by {
            return redacted(column.clone(), None);
        }
        let unhinted = match found.masked.clone().filter(|_| found.has_index_hints || found.avoid_index_only_scans) {
            Some(column) => redacted(column, None)?.taints,
            None => Vec::new(),
        };
        let view = match found.sorted_by.clone().filter(|_| !found.sorted_calls.is_empty()) {
            Some(column) => redacted(column, Some(found.sorted_calls.clone()))?,
            None => view,
        };
        Some(View { unhinted, ..view })
    }

    fn walk_definition(&self, id: TableId, sql: &str, depth: usize, redaction: Option<Redaction>) -> Option<View> {
        let (dialect, table) = (self.schema.dialect, self.schema.table(id));
        let text = self.query_of(sql)?;
        let Statement::Query(mut query) = self.schema.parse(text).ok()?.statement else { return None };
        let mut walker = Walker::for_view(self, id, depth).redacting(redaction);
        while dialect == MySql
            && query.order_by.is_none()
            && query.limit_clause.is_none()
            && query.fetch.is_none()
            && let SetExpr::Query(inner) = &*query.body
            && (query.with.is_none() || inner.with.is_none())
        {
            *query = Query { with: query.with.clone().or(inner.with.clone()), ..(**inner).clone() };
        }
        // The walk resolves names and stars, but can rewrite two copies of an expression differently.
        let as_written = shown_keys(&query, false);
        let Shape { fields, open: false } = walker.definition(&mut query).ok()? else {
            return None;
        };
        if fields.len() != table.columns.len() {
            return None;
        }
        // Without a list, its columns have the names of the query's. One in another place shows a misreading.
        let is_elsewhere = |(at, field): (usize, &Field)| {
            // A repeated name gets a number.
            let stem = |name: &str| name.split(':').next().unwrap_or_default().to_owned();
            let is_named = |column: &Column| dialect.same_name(&stem(&column.name), &stem(&field.name));
            !is_named(&table.columns[at]) && table.columns.iter().any(is_named)
        };
        let has_list = sql.find(text).is_some_and(|start| sql[..start].contains('('));
        if dialect == Sqlite && !has_list && fields.iter().enumerate().any(is_elsewhere) {
            return None;
        }
        let mut findings = walker.finish().ok()?;
        let uses_mask =
            findings.steered_by.is_some() || !(findings.row_tests.is_empty() && findings.computations.is_empty());
        if findings.reads_last_write && uses_mask {
            return None;
        }
        let is_indexed = findings.avoid_index_scans || fields.iter().any(|field| field.taint == Taint::Indexed);
        // No setting of the guard's applied when it was filled.
        let was_scanned = table.is_materialized && findings.avoid_index_only_scans && is_indexed;
        // MariaDB drops the ORDER BY of a subquery that has no LIMIT. With one, no condition gets in.
        let loses_order = self.schema.catalog.is_mariadb
            && query.order_by.is_some()
            && query.limit_clause.is_none()
            && query.fetch.is_none();
        let keys = as_written.len();
        let order: Vec<_> =
            shown_keys(&query, true).into_iter().zip(as_written).map_while(|(one, other)| one.or(other)).collect();
        let can_sort_outside = order.len() == keys && !findings.shows_row_order;
        findings.unrepeatable |=
            dialect == MySql && (table.has_own_texts || differs_as_subquery(sql) || loses_order && can_sort_outside);
        if was_scanned || findings.has_index_hints && findings.unrepeatable {
            findings.has_index_hints = false;
            (findings.ordered_by, findings.read_by) = (findings.masked.clone(), findings.masked.clone());
        }
        // SQLite keeps a definition as it was typed, and could read a name or a star otherwise than the walk did.
        let inlined = (findings.has_index_hints || dialect == Sqlite && findings.masked.is_some()).then(|| {
            let query = if loses_order { format!("{query} LIMIT {}", i64::MAX) } else { query.to_string() };
            if fields.iter().zip(&table.columns).all(|(field, column)| *field.name == column.name) {
                return query;
            }
            let names: Vec<_> = table.columns.iter().map(|column| dialect.quote(&column.name)).collect();
            format!("WITH heimdall_view ({}) AS ({query}) SELECT * FROM heimdall_view", names.join(", "))
        });
        let origins: Vec<_> = fields.iter().map(|field| field.origin).collect();
        Some(View {
            key: self.key_among(&origins).filter(|_| !findings.combines_rows).unwrap_or_default(),
            origins,
            unhinted: Vec::new(),
            order,
            inputs: fields.iter().map(|field| field.inputs.clone()).collect(),
            taints: fields.into_iter().map(|field| field.taint).collect(),
            findings,
            inlined,
            understood: true,
        })
    }

    /// Walks a PostgreSQL row policy as a view of its table.
    pub(super) fn walk_policy(&self, id: TableId, policy: &str) -> Option<Findings> {
        let (dialect, table) = (self.schema.dialect, self.schema.table(id));
        let sql =
            format!("SELECT 1 FROM {}.{} WHERE {policy}", dialect.quote(&table.schema), dialect.quote(&table.name));
        (dialect == Postgres).then(|| self.walk_on_table(id, &sql, 1, |walker| walker.finish().ok()))?
    }

    /// Walks a query as if it were a view that the table has. `None` if it reads a view.
    pub(super) fn walk_on_table(
        &self,
        id: TableId,
        sql: &str,
        depth: usize,
        finish: impl FnOnce(Walker) -> Option<Findings>,
    ) -> Option<Findings> {
        with_stack_for(sql, || {
            let Statement::Query(mut query) = self.schema.parse(sql).ok()?.statement else { return None };
            let mut walker = Walker::for_view(self, id, depth);
            walker.definition(&mut query).ok()?;
            finish(walker)
        })
    }

    fn key_among(&self, origins: &[Option<ColumnId>]) -> Option<Vec<usize>> {
        let &(id, _) = origins.iter().flatten().next()?;
        let table = self.schema.table(id);
        // A key holds across partitions, but not across a table's other children.
        if table.partition_key.is_none() && self.schema.with_descendants(id).len() > 1 {
            return None;
        }
        let shown = |name: &String| {
            let at = table.columns.iter().position(|column| column.name == *name && !column.nullable)?;
            origins.iter().position(|origin| *origin == Some((id, at)))
        };
        table.indexes.iter().find(|index| index.primary)?.columns.iter().map(shown).collect()
    }

    /// What follows the `AS` of a `CREATE VIEW`, without the options at its end.
    fn query_of<'a>(&self, definition: &'a str) -> Option<&'a str> {
        let tokens = Tokenizer::new(self.schema.dialect.grammar(), definition).tokenize_with_location().ok()?;
        let mut words = tokens.iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some((word.keyword, token.span.end)),
            _ => None,
        });
        let mut query = definition;
        if words.next()?.0 == Keyword::CREATE {
            let (_, end) = words.find(|(keyword, _)| *keyword == Keyword::AS)?;
            let lines_before = definition.split_inclusive('\n').take(usize::try_from(end.line).ok()? - 1);
            let line = &definition[lines_before.map(str::len).sum()..];
            query = &line[line.char_indices().nth(usize::try_from(end.column).ok()? - 1)?.0..];
        }
        let query = query.trim_end().trim_end_matches(';').trim_end();
        let without = |option: &str| {
            let (before, tail) = query.split_at_checked(query.len().checked_sub(option.len())?)?;
            tail.eq_ignore_ascii_case(option).then_some(before)
        };
        Some(["WITH CHECK OPTION", "WITH READ ONLY"].into_iter().find_map(without).unwrap_or(query))
    }

    /// For a definition that cannot be walked: it is harmless if it names nothing that leads to a mask.
    fn cannot_reach_masks(&self, id: TableId, sql: &str, depth: usize) -> bool {
        if !self.schema.has_masks() {
            return true;
        }
        let catalog = &self.schema.catalog;
        let leads_to_mask = |other: TableId| {
            self.schema.protection(other).is_some()
                || self.view(other, depth).map_or(true, |view| view.is_some_and(|view| view.findings.masked.is_some()))
        };
        // A virtual table keeps its data in tables such as `name_content`, which the catalog leaves out.
        let names = |table: &Table| {
            mentions(sql, &table.name)
                || matches!(table.kind, TableKind::Virtual { .. })
                    && SHADOWS.iter().any(|shadow| mentions(sql, &format!("{}_{shadow}", table.name)))
        };
        let mut tables = (0..catalog.tables.len()).filter(|&other| other != id && names(&catalog.tables[other]));
        let mut functions =
            catalog.functions.iter().filter(|function| !self.rules.allows_function(&function.schema, &function.name));
        !tables.any(leads_to_mask)
            && !functions.any(|function| mentions(sql, &function.name))
            && !BACK_DOORS.iter().any(|name| mentions(sql, name))
    }
}

/// MySQL's catalog writes `?` for a character past U+FFFF, and recodes a text such as `_latin1'é'`.
/// And some options are only for a whole statement.
fn differs_as_subquery(sql: &str) -> bool {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut before_texts = sql.split('\'').filter_map(|before| before.trim_end().rsplit(|c| !in_word(c)).next());
    sql.contains('?')
        || !sql.is_ascii() && before_texts.any(|word| word.starts_with('_') && word != "_utf8mb4")
        || ["sql_calc_found_rows", "sql_no_cache", "sql_cache", "sql_buffer_result"].iter().any(|it| mentions(sql, it))
}
