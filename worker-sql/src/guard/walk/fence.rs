//! What goes into the subqueries that reorder or fence tables: the conditions that cannot fail, and the columns in use.
//!
//! Inside, a condition uses indexes, and runs before a view's columns are computed. No other condition may run there:
//! which row makes it fail first would show the order, or a row that the view leaves out.

use sqlparser::ast::*;

use super::Walker;
use super::barrier::{Kind, unnested};
use super::row_order::{conjuncts, is_misparsed};
use super::scope::{Bound, Scope, Source};
use crate::guard::Dialect::{MySql, Oracle, Postgres, Sqlite};
use crate::guard::text::verbatim;

/// Engines fail on a long pattern only when they match a row against it.
const LONGEST_PATTERN: usize = 200;
/// Each is compared with every column.
const MOST_LOOSE_NAMES: usize = 64;

/// In the order in which AND takes the least and OR the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    False,
    Unknown,
    True,
}

/// A table in a FROM, with the walked ONs that each of its rows has to pass.
struct Place<'a> {
    text: &'a mut String,
    /// An outer join may put NULLs in its place.
    is_optional: bool,
    conditions: Vec<&'a Expr>,
}

impl Walker<'_> {
    /// Copies conditions from a walked WHERE, and from the joins, into the subqueries.
    pub(super) fn filter_inside(&self, tables: &mut [TableWithJoins], scope: &Scope, filter: Option<&Expr>) {
        let sources = &scope.from.sources;
        if sources.iter().all(|source| source.filter_at.is_none()) {
            return;
        }
        let parts = |filter| if is_misparsed(self.dialect, filter) { Vec::new() } else { conjuncts(filter) };
        let mut places = Vec::new();
        for table in tables {
            let start = if self.dialect == Sqlite { 0 } else { places.len() };
            find_places(table, start, &mut places, &parts);
        }
        let filter = filter.map(parts).unwrap_or_default();
        for source in sources {
            let (Some(at), Some(place)) = (source.filter_at, place_of(source, &mut places)) else { continue };
            // Oracle marks its outer joins in the WHERE.
            let is_optional = place.is_optional || (self.dialect == Oracle && sources.len() > 1);
            let can_go = |condition: &&&Expr| match self.on_nulls(condition, source, scope) {
                Some(truth) => truth != Truth::True || !is_optional,
                None => !source.hides_rows && self.is_plain(condition, source),
            };
            let copy = |condition: &&Expr| {
                let sql = if can_go(&condition) { enclosed(condition) } else { self.steady_copy(condition, source)? };
                Some(if source.hides_rows { self.without_dives(sql, condition, source, scope) } else { sql })
            };
            let copies: Vec<_> = filter.iter().chain(&place.conditions).filter_map(copy).collect();
            if !copies.is_empty() {
                place.text.insert_str(at, &format!(" WHERE {}", copies.join(" AND ")));
            }
        }
    }

    /// What a condition gives for a row of NULLs. `None` unless it cannot fail, and tests only the source's clear columns.
    fn on_nulls(&self, condition: &Expr, source: &Source, scope: &Scope) -> Option<Truth> {
        let kind = |expr: &Expr| self.kind(&own_column(expr, source)?.field);
        let of = |expr: &Expr| super::descend(|| self.on_nulls(expr, source, scope));
        let is_local =
            |expr: &Expr| kind(expr).is_some() && !source.merges_unlike || self.column_kind(expr, scope).is_none();
        let compares = |column: &Expr, others: &[&Expr]| {
            kind(column).is_some() && others.iter().all(|it| is_local(it)) && self.compares_safely(condition, scope)
        };
        let truth = |holds| if holds { Truth::True } else { Truth::False };
        let is_safe = match condition {
            Expr::Nested(inner) => return of(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => return Some(of(left)?.min(of(right)?)),
            Expr::BinaryOp { left, op: BinaryOperator::Or, right } => return Some(of(left)?.max(of(right)?)),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                return of(expr).map(|it| if it == Truth::Unknown { it } else { truth(it == Truth::False) });
            }
            Expr::IsNull(column) => return kind(column).map(|_| Truth::True),
            Expr::IsNotNull(column) => return kind(column).map(|_| Truth::False),
            Expr::IsTrue(it) | Expr::IsFalse(it) => return kind(it).and(of(it)).map(|_| Truth::False),
            Expr::IsNotTrue(it) | Expr::IsNotFalse(it) => return kind(it).and(of(it)).map(|_| Truth::True),
            Expr::BinaryOp { left, right, .. } => compares(left, &[right]) || compares(right, &[left]),
            Expr::Between { expr, low, high, .. } => compares(expr, &[low, high]),
            Expr::In { expr, target: InTarget::List(list), .. } => !list.is_empty() && compares(expr, &[]),
            Expr::Like { any: false, expr, pattern, escape_char: None, .. }
            | Expr::ILike { any: false, expr, pattern, escape_char: None, .. } => self.can_match(expr, pattern, source),
            column => matches!(kind(column), Some(Kind::Integer | Kind::Other("boolean" | "any"))),
        };
        is_safe.then_some(Truth::Unknown)
    }

    /// A column of the source against constants. It is false for NULL, so it holds through outer joins too.
    pub(super) fn is_plain(&self, condition: &Expr, source: &Source) -> bool {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
        let (column, constants): (_, Vec<&Expr>) = match condition {
            Expr::BinaryOp { left, op: Eq | Lt | LtEq | Gt | GtEq, right } => (left, vec![right]),
            Expr::Between { expr, negated: false, low, high } => (expr, vec![low, high]),
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => (expr, list.iter().collect()),
            _ => return false,
        };
        let is_constant = |expr: &&Expr| matches!(expr, Expr::Value(value) if super::expr::literal(&value.value).is_ok() && !self.is_typed_elsewhere(&value.value.to_string()));
        let Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) = &**column else { return false };
        constants.iter().all(is_constant) && source.columns.iter().any(|column| *column.sql == **sql)
    }

    /// PostgreSQL fails on a pattern that ends in its escape, and under some collations.
    fn can_match(&self, column: &Expr, pattern: &Expr, source: &Source) -> bool {
        let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(pattern), .. }) = pattern else {
            return false;
        };
        let (pattern, field) = (crate::guard::text::reveal(pattern), own_column(column, source).map(|it| &it.field));
        let Some((field, (id, at))) = field.and_then(|field| Some((field, field.origin?))) else { return false };
        let has_plain_collation = !(self.schema.table(id).columns[at].has_own_collation || self.findings.mixes_columns);
        matches!(self.kind(field), Some(Kind::Text | Kind::Other("any")))
            && (matches!(self.dialect, Sqlite | MySql) || (self.dialect == Postgres && has_plain_collation))
            && !source.merges_unlike
            && pattern.len() <= LONGEST_PATTERN
            && !pattern.ends_with('\\')
    }

    /// MariaDB indexes no long column of a subquery, and would try every pair of rows.
    pub(super) fn join_by_digests(&self, condition: &mut Expr, scope: &Scope) {
        // An outer query's groups have no digests.
        let is_in_reach = |sql: &str| {
            !self.sees_groups || scope.from.sources.iter().flat_map(|it| &it.columns).any(|it| *it.sql == *sql)
        };
        let digest = |expr: &Expr| match unnested(expr) {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) => {
                self.digests.get(sql).filter(|_| is_in_reach(sql))
            }
            _ => None,
        };
        let mut pending = vec![condition];
        while let Some(condition) = pending.pop() {
            match condition {
                Expr::Nested(inner) => pending.push(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&mut **left, &mut **right]),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                    if let Some((ours, theirs)) = digest(left).zip(digest(right)) {
                        (**left, **right) = (verbatim(ours), verbatim(theirs));
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn note_use(&mut self, column: &Bound) {
        self.note_fetch(&column.field);
        // Even a bare one, in the select list of an EXISTS, may be computed before the view's own condition.
        self.findings.may_fail |= self.computed_columns.contains(&column.sql);
        if !self.fenced_sources.is_empty() {
            self.used_columns.insert(column.sql.clone());
        }
    }

    /// These engines may compute every column of such a subquery, and one that nothing uses could fail.
    pub(super) fn drop_unused_columns(&self, tables: &mut [TableWithJoins], sources: &[Source]) {
        if !matches!(self.dialect, MySql | Sqlite)
            || self.fenced_sources.is_empty()
            || self.loose_names.len() > MOST_LOOSE_NAMES
        {
            return;
        }
        let mut places = Vec::new();
        tables.iter_mut().for_each(|table| find_places(table, 0, &mut places, &|_| Vec::new()));
        for source in sources.iter().filter(|source| source.is_wrapped) {
            let Some(place) = place_of(source, &mut places) else { continue };
            let is_used = |column: &Bound| {
                self.used_columns.contains(&column.sql)
                    || self.loose_names.iter().any(|name| self.dialect.may_confuse(name, &column.field.name))
            };
            if !self.fenced_sources.iter().any(|fenced| Some(fenced) == source.qualifier.as_ref()) {
                continue;
            }
            let (mut text, mut rest) = (String::new(), place.text.as_str());
            for column in source.columns.iter().filter(|column| column.field.taint.mask().is_none() && !is_used(column))
            {
                let alias = format!(" AS {}", self.dialect.quote(&column.field.name));
                if let Some((before, after)) = rest.split_once(&format!("{}{alias}", column.sql)) {
                    text.extend([before, "NULL", &alias]);
                    rest = after;
                }
            }
            *place.text = text + rest;
        }
    }
}

/// Adds the tables of a join. Those from `start` on are to its left.
fn find_places<'a>(
    table: &'a mut TableWithJoins,
    start: usize,
    places: &mut Vec<Place<'a>>,
    parts: &dyn Fn(&'a Expr) -> Vec<&'a Expr>,
) {
    use JoinOperator::*;
    let add = |factor: &'a mut TableFactor, places: &mut Vec<Place<'a>>| match factor {
        TableFactor::Table { name, args: None, .. } => {
            if let [ObjectNamePart::Identifier(text)] = &mut name.0[..] {
                places.push(Place { text: &mut text.value, is_optional: false, conditions: Vec::new() });
            }
        }
        TableFactor::NestedJoin { table_with_joins, .. } => find_places(table_with_joins, places.len(), places, parts),
        _ => {}
    };
    add(&mut table.relation, places);
    for sqlparser::ast::Join { relation, join_operator, .. } in &mut table.joins {
        let middle = places.len();
        add(relation, places);
        let (left, right, both, neither) = (start..middle, middle..places.len(), start..places.len(), 0..0);
        let (optional, filtered, constraint) = match &*join_operator {
            Join(on) | Inner(on) | CrossJoin(on) | StraightJoin(on) => (neither, both, Some(on)),
            Left(on) | LeftOuter(on) => (right.clone(), right, Some(on)),
            Right(on) | RightOuter(on) => (left.clone(), left, Some(on)),
            _ => (both, neither, None),
        };
        if let Some(JoinConstraint::On(on)) = constraint {
            let conditions = parts(on);
            // Only the nearest tables, so that the work stays linear.
            places[filtered].iter_mut().rev().take(64).for_each(|place| place.conditions.extend(&conditions));
        }
        places[optional].iter_mut().for_each(|place| place.is_optional = true);
    }
}

fn place_of<'p, 'a>(source: &Source, places: &'p mut [Place<'a>]) -> Option<&'p mut Place<'a>> {
    let qualifier = source.qualifier.as_ref().filter(|_| source.is_wrapped)?;
    // An index hint can end in the same name as the alias after the subquery.
    places.iter_mut().find(|place| {
        place.text.strip_suffix(qualifier).is_some_and(|rest| rest.ends_with(") AS ") || rest.ends_with(") "))
    })
}

pub(super) fn own_column<'s>(expr: &Expr, source: &'s Source) -> Option<&'s Bound> {
    let Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) = unnested(expr) else { return None };
    sql.starts_with(source.qualifier.as_ref()?).then_some(())?;
    source.columns.iter().find(|column| *column.sql == **sql && column.field.taint.mask().is_none())
}

pub(super) fn enclosed(condition: &Expr) -> String {
    match condition {
        Expr::BinaryOp { op: BinaryOperator::Or, .. } => format!("({condition})"),
        _ => condition.to_string(),
    }
}
