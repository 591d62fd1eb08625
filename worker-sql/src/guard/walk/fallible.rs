//! Whether one part of a view can fail on a masked value, and whether that takes values which were chosen to that end.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::BinaryOperator::{Divide, Minus, Modulo, Multiply, MyIntegerDivide, Plus};
use sqlparser::ast::*;

use super::barrier::{Kind, bound_of, unnested};
use super::row_order::{conjuncts, is_misparsed};
use super::scope::Scope;
use super::total::{has, is_constant};
use super::{Fails, Walker, values_of};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::functions;
use crate::guard::text::reveal;

const NEVER_FAIL: &str = "array_length cardinality crc32 datediff first_value greatest hex if iif instr lag last_value lead least left \
                          locate reverse right row sha sha1 sha2 strpos substring_index timestampdiff total";
/// Their results are small whatever goes in.
const COUNTS: &str = "count dense_rank rank row_number";
/// These fail only by their later arguments, or on a result that is too large.
const FAIL_BY_OPTIONS: &str =
    "lpad regexp_replace repeat replace round rpad split_part substr substring translate trunc";

impl Walker<'_> {
    /// Its own parts aside.
    pub(super) fn failure_of(&self, expr: &Expr, uses_column: bool, scope: &Scope) -> Fails {
        if !uses_column && self.is_plain_constant(expr) || self.is_bounded(expr, scope) {
            return Fails::Never;
        }
        match self.fails_by_chance(expr, scope) {
            Some(true) if uses_column || is_query(expr) => Fails::OnOrdinary,
            Some(_) => Fails::OnChosen,
            // Its sources, its limit or its recursion may fail.
            None if is_query(expr) => Fails::OnChosen,
            None => Fails::Never,
        }
    }

    /// For a part without columns.
    fn is_plain_constant(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Cast { expr, .. } => {
                self.dialect == Postgres && matches!(unnested(expr), Expr::Value(_) | Expr::Array(_))
            }
            Expr::Function(call) => {
                let name = call.name.to_string().to_lowercase();
                call.args == FunctionArguments::None
                    || !is_query(expr)
                        && values_of(call).next().is_none()
                        && functions::is_built_in(self.dialect, &name)
            }
            Expr::BinaryOp { op, .. } => matches!(op, Plus | Minus),
            _ => matches!(
                expr,
                Expr::TypedString(_)
                    | Expr::Interval(_)
                    | Expr::UnaryOp { .. }
                    | Expr::Array(_)
                    | Expr::Prefixed { .. }
            ),
        }
    }

    /// `None` if it cannot fail at all.
    fn fails_by_chance(&self, expr: &Expr, scope: &Scope) -> Option<bool> {
        let is_among = |list: &str, name: &str| list.split(' ').any(|it| it == name);
        match expr {
            // A date can be later than any timestamp.
            Expr::Cast { expr: date, data_type: DataType::Timestamp(..), .. }
                if self.dialect == Postgres && self.uses_type(date, scope, |it| it == "date") =>
            {
                Some(false)
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase().replace('"', "") {
                // The owner's are trusted with the stored values.
                name if !functions::is_built_in(self.dialect, name) => Some(false),
                // `ARRAY(SELECT …)` takes any number of rows, though only arrays of one length.
                _ if let FunctionArguments::Subquery(query) = &call.args => Some(match self.last_origin {
                    Some((id, at)) => {
                        self.schema.table(id).columns.get(at).is_some_and(|it| it.stored_type().ends_with(']'))
                    }
                    None => !gives_constant(query),
                }),
                "array_agg" if values_of(call).any(|value| bound_of(value, scope).is_none()) => Some(true),
                // A key must not be NULL.
                name if name.contains("object_agg") || name.contains("objectagg") => Some(true),
                "avg" | "round" if self.dialect == Sqlite => None,
                "format"
                    if self.dialect == Postgres
                        && values_of(call).next().is_some_and(|it| is_plain_pattern(it, scope)) =>
                {
                    None
                }
                "sum" | "avg" => Some(false),
                name if self.is_total(expr, scope) || is_among(NEVER_FAIL, name) => None,
                "json_object" | "json_build_object" | "jsonb_build_object"
                    if self.dialect != Sqlite && values_of(call).step_by(2).all(|key| is_constant(key, scope)) =>
                {
                    None
                }
                name if is_among(FAIL_BY_OPTIONS, name) => {
                    Some(!values_of(call).skip(1).all(|option| is_constant(option, scope)))
                }
                // Arrays of two lengths make no array.
                name => Some(!functions::may_aggregate(name) || self.uses_type(expr, scope, |it| it.ends_with(']'))),
            },
            _ if self.is_total(expr, scope) => None,
            Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo | MyIntegerDivide, .. } => {
                let is_unsigned = |name: &str| name.contains("unsigned") || name == "year" || name.contains("year(");
                Some(
                    self.dialect != MySql
                        || self.uses_type(expr, scope, is_unsigned)
                        || is_unsigned(&expr.to_string().to_lowercase()),
                )
            }
            Expr::Substring { substring_from, substring_for, .. } => {
                let are_constant = substring_from.iter().chain(substring_for).all(|it| is_constant(it, scope));
                (self.dialect == Postgres && !are_constant).then_some(true)
            }
            Expr::Subquery(query) => (!(self.was_look_up
                && query.body.as_select().is_some()
                && query.limit_clause.is_none()
                && query.fetch.is_none()
                || gives_one_row(query)))
            .then_some(true),
            Expr::Cast { data_type: DataType::CharacterVarying(_), .. } | Expr::Ceil { .. } | Expr::Floor { .. } => {
                None
            }
            _ => Some(true),
        }
    }

    /// Whether a view's walked WHERE sets the primary key of its one table equal to columns of an outer query.
    pub(super) fn is_look_up(&self, filter: &Expr, scope: &Scope) -> bool {
        let is_own =
            |it: &Expr| bound_of(it, scope).is_some_and(|it| scope.from.columns.iter().any(|own| own.sql == it.sql));
        let key = |condition: &Expr| {
            let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else { return None };
            let (key, value) = if is_own(left) { (left, right) } else { (right, left) };
            let kind = self.column_kind(key, scope).filter(|kind| *kind != Kind::Text)?;
            (!is_own(value) && self.column_kind(value, scope) == Some(kind)).then(|| key.to_string())
        };
        !is_misparsed(self.dialect, filter)
            && self.are_unique(&Vec::from_iter(conjuncts(filter).into_iter().filter_map(key)), scope.from)
    }
}

/// Whether a write could choose an operand of this part: another column, or the result of an aggregate. No proof that a part
/// never fails is trusted then, since the caller may try the most extreme values, and a union may convert the result.
pub(super) fn takes_chosen(expr: &Expr, stored_columns: usize) -> bool {
    let collects = |part: &Expr| matches!(part, Expr::Function(call) if call.over.is_some() || aggregates(call));
    let only_shows = match expr {
        Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
            name if call.filter.is_none() && COUNTS.split(' ').any(|it| it == name) => return false,
            name => collects(expr) || matches!(name, "coalesce" | "ifnull" | "round"),
        },
        Expr::Nested(_) => return false,
        _ => false,
    };
    let (mut columns, mut totals) = (BTreeSet::new(), 0);
    let _ = visit_expressions(expr, |part| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) = part {
            columns.insert(sql.clone());
        }
        totals += usize::from(collects(part));
        ControlFlow::<()>::Continue(())
    });
    columns.len().max(stored_columns) > 1 || totals > usize::from(only_shows)
}

fn is_plain_pattern(pattern: &Expr, scope: &Scope) -> bool {
    is_constant(pattern, scope) && !reveal(&pattern.to_string()).replace("%s", "").contains('%')
}

pub(super) fn is_query(expr: &Expr) -> bool {
    match expr {
        Expr::Function(call) => matches!(call.args, FunctionArguments::Subquery(_)),
        _ => matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { target: InTarget::Subquery(_), .. }),
    }
}

pub(super) fn aggregates(call: &Function) -> bool {
    call.over.is_none()
        && (!call.within_group.is_empty() || functions::may_aggregate(&call.name.to_string().to_lowercase()))
}

fn gives_one_row(query: &Query) -> bool {
    let is_total = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. } => {
            has(item, |part| matches!(part, Expr::Function(call) if aggregates(call))) && !has(item, is_query)
        }
        _ => false,
    };
    let has_one_group = |select: &Select| {
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
            && select.projection.iter().any(is_total)
    };
    query.limit_clause.as_ref().is_some_and(|limit| limit.to_string().trim() == "LIMIT 1")
        || query.body.as_select().is_some_and(has_one_group)
}

fn gives_constant(query: &Query) -> bool {
    let Some(SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. }) =
        query.body.as_select().and_then(|it| it.projection.first())
    else {
        return false;
    };
    matches!(item, Expr::Value(ValueWithSpan { value: Value::Number(..), .. }))
}
