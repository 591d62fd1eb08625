//! Keeps the order of rows from showing the order of a masked column.
//!
//! `SELECT id FROM users` may scan an index on `ssn`, and so list people by their `ssn`. Where the engine
//! can be kept from such an index, it is. Otherwise the table is read through a subquery that sorts it.

use std::sync::Arc;

use sqlparser::ast::*;

use super::grouping::is_groupable;
use super::scope::{Field, Shape, Source};
use super::table::{Request, Role, taints_of};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::schema::{ColumnId, Protection, TableId};
use crate::guard::scramble::{padded, scrambled, spelling_keys};
use crate::guard::text::index_ban;
use crate::guard::views::View;
use crate::guard::{Column, Dialect, Index, Refusal, Table, functions};

/// The commonest types whose values look alike whenever they are equal. SQLite's hold anything.
const EXACT_TYPES: [&str; 8] = ["int", "integer", "bigint", "smallint", "tinyint", "date", "datetime", "timestamp"];
/// The characters whose weights fit MySQL's default `max_sort_length`.
pub(super) const SORTED_BY_DEFAULT: usize = 64;

impl Walker<'_> {
    /// Returns the masked column that the rows may still be in the order of.
    pub(super) fn avoid_indexes(
        &mut self,
        id: TableId,
        protection: &Protection,
        request: &mut Request,
        role: Role,
    ) -> Result<Option<Arc<str>>> {
        let revealing = |what, column: &Arc<str>| Err(Refusal::Revealing { what, column: column.to_string() });
        if let Some(column) = &protection.partitioned_by {
            return revealing("reading one partition", column);
        }
        if let Some(column) = &protection.stored_by {
            for name in ["rowid", "oid", "_rowid_", "_rowid"] {
                self.expose(name, &Taint::Redacted(column.clone()));
            }
            return Ok(Some(column.clone()));
        }
        let Some(column) = &protection.indexed_by else { return Ok(None) };
        let indexes = &protection.revealing_indexes;
        if request.indexes.iter().any(|named| indexes.iter().any(|index| self.dialect.may_confuse(named, index))) {
            return revealing("this index hint", column);
        }
        // MySQL's `_rowid` is also a unique integer column of a table with no primary key.
        self.expose("_rowid", &Taint::Redacted(column.clone()));
        match self.dialect {
            Postgres if !self.guard.is_cockroach => {
                // Bitmap scans remain, which use any index and return rows in the table's order.
                self.findings.avoid_index_only_scans = true;
                self.findings.avoid_index_scans |= protection.has_unexplained_index;
            }
            Sqlite | MySql if role == Role::BareTarget => return Ok(Some(column.clone())),
            Sqlite if !request.indexes.is_empty() => {}
            Sqlite => {
                // NOT INDEXED has no effect on a WITHOUT ROWID table, whose rows are kept in an index.
                let key = rowless_key(self.schema.table(id));
                let clause =
                    key.map_or(" NOT INDEXED".into(), |key| format!(" INDEXED BY {}", self.dialect.quote(&key.name)));
                request.after += &index_ban(&clause, indexes);
                self.findings.has_index_hints = true;
            }
            MySql => {
                let names: Vec<_> = indexes.iter().map(|index| self.dialect.quote(index)).collect();
                request.after += &format!(" IGNORE INDEX ({})", names.join(", "));
                self.findings.has_index_hints = true;
            }
            Postgres | SqlServer | Oracle => return Ok(Some(column.clone())),
        }
        Ok(None)
    }

    /// SQLite notes the columns that a query uses in 64 bits. The last stands for all the rest, and a generated column sets them all.
    pub(super) fn note_fetch(&mut self, field: &Field) {
        if let (Sqlite, Some((id, at))) = (self.dialect, field.origin)
            && (at >= 63 || self.schema.table(id).columns[at].generated.is_some())
        {
            self.findings.fetches_whole_row |= self.schema.protection(id).is_some();
        }
    }

    /// The same holds for a subquery, and the guard's own pass hashed columns on.
    pub(super) fn note_width(&mut self, shape: &Shape) {
        let mut rest = shape.fields.iter().skip(63);
        self.findings.fetches_whole_row |=
            self.dialect == Sqlite && rest.any(|it| matches!(it.taint, Taint::Hashed(_)));
    }

    /// Of a view that it does not flatten, it takes every column. One in a subquery with a limit is never joined itself.
    pub(super) fn note_view_fetch(&mut self, view: &View, is_limited: bool) {
        let has_masked = view.findings.fetched_by_view.is_some() || view.findings.computes_on.is_some();
        self.findings.fetches_whole_row |= self.dialect == Sqlite && has_masked && !is_limited;
    }

    /// PostgreSQL computes the columns of a UNION ALL as it scans, and yet uses every index through it.
    pub(super) fn pads_in_place(&self) -> bool {
        self.dialect == Postgres && !self.guard.is_cockroach
    }

    /// PostgreSQL: a column whose type has no equality leaves its table's subquery as text, so that it can be a key of a group.
    pub(super) fn is_passed_as_text(&self, id: TableId, column: &Column, taint: &Taint) -> bool {
        let has_key = || self.schema.table(id).indexes.iter().any(|index| index.primary);
        self.needs().groups_texts
            && taint.mask().is_none()
            && !is_groupable(column)
            && has_key()
            && self.schema.protection(id).and_then(Protection::any_masked).is_some()
    }

    /// Whether the server may have to compute a column of a table or a view in order to read it.
    pub(super) fn is_computed(&self, column: ColumnId, view: Option<&View>) -> bool {
        let stored = match view {
            Some(view) => view.origins.get(column.1).copied().flatten().filter(|_| !view.findings.mixes_columns),
            None => Some(column),
        };
        stored.is_none_or(|(id, at)| self.schema.table(id).columns[at].generated.is_some())
    }

    /// A subquery over the table that scrambles its hashed columns, or reorders its rows, or is just a fence.
    /// Tells `source` where in its text a WHERE can go, unless the engine gets conditions in by itself.
    pub(super) fn wrap(
        &mut self,
        id: TableId,
        view: Option<&View>,
        source: &mut Source,
        from: &str,
        reorders: bool,
        is_barrier: bool,
    ) -> String {
        let (taints, qualifier) = (taints_of(self.guard, id, view), source.qualifier.clone().unwrap_or_default());
        let (dialect, table) = (self.dialect, self.schema.table(id));
        let (mut items, mut clear_keys, mut masked_keys) = (Vec::new(), Vec::new(), Vec::new());
        let (mut unique_keys, mut inexact, mut has_unsorted) = (Vec::new(), Vec::new(), false);
        let mut redacted_keys = Vec::new();
        let pads = self.pads() && taints.iter().any(|taint| matches!(taint, Taint::Hashed(_)));
        let primary = table.indexes.iter().find(|index| index.primary).map_or(&[][..], |index| &index.columns);
        let has_digests = self.prepared() == HashUse::Joined && self.schema.catalog.is_mariadb;
        for (at, (column, taint)) in table.columns.iter().zip(&taints).enumerate() {
            let name = dialect.quote(&column.name);
            let sql = format!("{qualifier}.{name}");
            let holds_bytes = dialect == MySql
                && ["enum(", "set("].iter().any(|it| column.data_type.starts_with(it))
                && column.character_set.as_deref().is_none_or(|it| it == "binary");
            let data_type = if holds_bytes { "blob" } else { column.stored_type() };
            let stand_in = || scrambled(dialect, &sql, data_type);
            items.push(match taint {
                Taint::Hashed(_) if pads => {
                    format!("{} AS {name}", padded(dialect, &sql, data_type, self.prepared() > HashUse::Shown))
                }
                Taint::Hashed(_) if self.prepared() > HashUse::Shown => format!("{} AS {name}", stand_in()),
                Taint::Redacted(_) => format!("0 AS {name}"),
                _ if let Some(text) = self.type_for_names(column) => format!("CAST({sql} AS {text}) AS {name}"),
                _ if self.is_passed_as_text(id, column, taint) => {
                    format!("CAST({sql} AS text) AS {name}")
                }
                // Through a bare column, the planner tries the caller's operators on the table's statistics.
                _ if is_barrier && self.pads_in_place() => {
                    format!("CASE WHEN pg_catalog.now() IS NULL THEN {sql} ELSE {sql} END AS {name}")
                }
                _ => format!("{sql} AS {name}"),
            });
            if has_digests && matches!(taint, Taint::Hashed(_)) {
                let digest = format!("heimdall_digest_{at}");
                items.push(format!("SHA2({}, 256) AS {digest}", stand_in()));
                self.expose(&digest, taint);
                self.digests.insert(sql.clone(), format!("{qualifier}.{digest}"));
            }
            let is_sortable = functions::is_sortable(dialect, &column.data_type);
            if taint.mask().is_none() && !is_exact(dialect, column) && (is_sortable || dialect == Postgres) {
                inexact.push((sql.clone(), data_type));
            }
            match taint {
                Taint::Hashed(_) => masked_keys.push(stand_in()),
                // Computing it could fail, and on which rows would tell about the masked values.
                Taint::Redacted(_) if is_sortable && !self.is_computed((id, at), view) => {
                    redacted_keys.push(stand_in())
                }
                Taint::Redacted(_) => {}
                _ if primary.contains(&column.name) => unique_keys.push(sql),
                // MySQL would carry a whole document through the sort.
                _ if dialect == MySql && column.data_type == "json" => {}
                _ if dialect == MySql && !is_sorted_whole(&column.data_type, SORTED_BY_DEFAULT) => {}
                _ if is_sortable => clear_keys.push(sql),
                _ => has_unsorted |= dialect != Postgres,
            }
        }
        let rowids = source.columns.iter().skip(table.columns.len());
        items.extend(rowids.map(|rowid| format!("{} AS {}", rowid.sql, dialect.quote(&rowid.field.name))));
        // By a clear primary key; or else by all that shows, so that rows which tie look the same.
        let by_key = !primary.is_empty() && unique_keys.len() == primary.len() && !source.repeats_keys;
        // Rows that differ only in what cannot be sorted would stay in a masked order. This shows only which are equal.
        masked_keys.extend(redacted_keys.into_iter().filter(|_| has_unsorted));
        let exact_keys = spelling_keys(dialect, &inexact, self.guard.is_cockroach);
        let mut keys = if by_key { unique_keys } else { [unique_keys, clear_keys, exact_keys, masked_keys].concat() };
        // MySQL sorts by only the start of a long text.
        for column in
            table.columns.iter().filter(|it| dialect == MySql && !is_sorted_whole(&it.data_type, SORTED_BY_DEFAULT))
        {
            let sql = format!("{qualifier}.{}", dialect.quote(&column.name));
            keys.extend(keys.contains(&sql).then(|| format!("SHA2({sql}, 256)")));
        }
        if self.prepared() > HashUse::Shown || (!by_key && (reorders || is_barrier)) {
            self.keyed_for = taints.iter().find_map(Taint::masked_column).cloned().or(self.keyed_for.take());
        }
        self.reorders |= reorders;
        let keys = after_own_order(view, &taints, keys, |at| {
            format!("{qualifier}.{}", dialect.quote(&table.columns[at].name))
        });
        let order = if reorders && !keys.is_empty() { format!(" ORDER BY {}", keys.join(", ")) } else { String::new() };
        // A limit keeps the engine from merging the subquery away, and lets it index the result for a join.
        let fenced = reorders
            || is_barrier
            || self.needs().bans_merging
            || (pads && !self.pads_in_place())
            || (self.prepared() == HashUse::Joined && matches!(dialect, Sqlite | MySql));
        let (top, limit) = match dialect {
            _ if !fenced => ("", ""),
            SqlServer => ("TOP (9223372036854775807) ", ""),
            Oracle => ("", " OFFSET 0 ROWS"),
            Sqlite => ("", " LIMIT 9223372036854775807 OFFSET 0"),
            Postgres | MySql => ("", " LIMIT 9223372036854775807"),
        };
        let head = format!("(SELECT {top}{} FROM {from}", items.join(", "));
        if pads && !fenced {
            return format!("{head} UNION ALL {} WHERE false)", &head[1..]);
        }
        source.filter_at = fenced.then_some(head.len());
        if (is_barrier || pads) && self.guard.is_cockroach {
            // It drops a limit that it can prove to be idle.
            let start = "(WITH fence AS MATERIALIZED ";
            source.filter_at = Some(start.len() + head.len());
            return format!("{start}{head}{order}{limit}) SELECT * FROM fence)");
        }
        format!("{head}{order}{limit})")
    }
}

pub(super) fn is_exact(dialect: Dialect, column: &Column) -> bool {
    let name = column.data_type.split(['(', ' ']).next().unwrap_or_default();
    let is_plain_text = dialect == Postgres
        && !column.has_own_collation
        && (name == "text" || column.data_type.starts_with("character varying"));
    dialect != Sqlite && (EXACT_TYPES.contains(&name) || is_plain_text)
}

/// Puts a view's own ORDER BY before the `keys`, for as long as that is on clear columns.
fn after_own_order(
    view: Option<&View>,
    taints: &[Taint],
    mut keys: Vec<String>,
    sql: impl Fn(usize) -> String,
) -> Vec<String> {
    let own = view
        .iter()
        .flat_map(|view| &view.order)
        .take_while(|key| taints.get(key.column).is_some_and(|taint| taint.mask().is_none()));
    let mut first = Vec::new();
    for own in own {
        // SQL Server takes no key twice. What ties under another collation must still be told apart.
        keys.retain(|key| own.is_collated || *key != sql(own.column));
        first.push(format!("{}{}", sql(own.column), own.options));
    }
    [first, keys].concat()
}

/// MySQL: whether a sort that looks at so many characters sees all of a value of this type.
pub(super) fn is_sorted_whole(data_type: &str, characters: usize) -> bool {
    let name = data_type.split('(').next().unwrap_or_default();
    let length = data_type.split(['(', ')']).nth(1).and_then(|length| length.parse::<usize>().ok());
    !["char", "text", "binary", "blob"].iter().any(|it| name.contains(it)) || length.is_some_and(|it| it <= characters)
}

/// SQLite: the index that holds the rows of a WITHOUT ROWID table.
pub(super) fn rowless_key(table: &Table) -> Option<&Index> {
    table.indexes.iter().find(|index| index.clustered && index.name.starts_with("sqlite_autoindex_"))
}

/// On MySQL these bind more loosely than AND, which the parser does not know.
pub(super) fn is_misparsed(dialect: Dialect, filter: &Expr) -> bool {
    dialect == MySql && [" || ", " XOR "].iter().any(|operator| filter.to_string().contains(operator))
}

/// The conditions that AND joins.
pub(super) fn conjuncts(filter: &Expr) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![filter]);
    while let Some(condition) = pending.pop() {
        match condition {
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&**right, &**left]),
            Expr::Nested(inner) => pending.push(inner),
            _ => found.push(condition),
        }
    }
    found
}
