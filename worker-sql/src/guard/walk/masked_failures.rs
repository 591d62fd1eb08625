//! Finds what a view computes from a masked value that can fail.
//!
//! The result is redacted, but an engine that does not merge the view computes it all the same. Whether `price * qty`
//! overflows then gives the price to whoever may write `qty`, and a condition chooses the row that it is tried on.

use sqlparser::ast::*;

use super::barrier::bound_of;
use super::scope::{Scope, Source};
use super::total::{has, is_constant};
use super::{Operand, Walker, values_of};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::schema::TableId;
use crate::guard::views::View;
use crate::guard::{Guard, TableKind, functions};

const NEVER_FAIL: &str = "age array_agg crc32 datediff first_value greatest hex if iif instr lag last_value lead least left \
                          locate reverse right sha sha1 sha2 strpos substring_index timestampdiff total";
/// These fail only by their later arguments, or on a result that is too large.
const FAIL_BY_OPTIONS: &str =
    "lpad regexp_replace repeat replace round rpad split_part substr substring translate trunc";

/// A part of a view that can fail.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) struct Computation {
    pub operands: Vec<Operand>,
    /// They are columns of one stored row.
    pub is_within_row: bool,
    pub is_masked: bool,
    /// It can fail on values that nobody chose to that end.
    pub fails_by_chance: bool,
}

impl Guard {
    /// Those that the server may compute for a caller who uses none of the view's redacted columns.
    pub(in crate::guard) fn failing_computations<'v>(
        &self,
        id: TableId,
        view: &'v View,
    ) -> impl Iterator<Item = &'v Computation> {
        let under = &view.findings;
        let drops_unused = || match self.schema.dialect {
            _ if under.keeps_unused || under.condition_may_fail || under.has_order || under.calls_user_functions => {
                false
            }
            Postgres => !self.is_cockroach,
            MySql | Sqlite => self.is_merged(id, view),
            _ => false,
        };
        let applies = !(under.computations.is_empty() || self.schema.table(id).is_materialized || drops_unused());
        under.computations.iter().filter(move |_| applies)
    }
}

impl Walker<'_> {
    /// Whether a caller's condition could pick the row on which the view fails by a masked value.
    pub(super) fn fails_by_mask(&self, id: TableId, view: &View) -> bool {
        self.guard.failing_computations(id, view).any(|it| it.is_masked && it.fails_by_chance)
    }

    /// Notes a walked part of a view, whose operands begin at `first`.
    pub(super) fn note_masked_failure(&mut self, expr: &Expr, first: usize, is_masked: bool, scope: &Scope) {
        let Some(fails_by_chance) = self.schema.has_masks().then(|| self.failure_of(expr, scope)).flatten() else {
            return;
        };
        let operands = self.operands.get(first..).unwrap_or_default().to_vec();
        let is_within_row = self.is_within_row(expr, scope);
        self.findings.computations.insert(Computation { operands, is_within_row, is_masked, fails_by_chance });
    }

    /// `None` if it cannot fail. Otherwise whether it can by chance.
    fn failure_of(&self, expr: &Expr, scope: &Scope) -> Option<bool> {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, MyIntegerDivide, Plus};
        let is_among = |list: &str, name: &str| list.split(' ').any(|it| it == name);
        match expr {
            _ if self.is_bounded(expr, scope) => None,
            Expr::Function(call) => match &*call.name.to_string().to_lowercase().replace('"', "") {
                // The owner's are trusted with the stored values.
                name if !functions::is_built_in(self.dialect, name) => Some(false),
                "avg" if self.dialect == Sqlite => None,
                // They add integers in a wider type, and a float that is near its limit takes no notice of the others.
                "sum" | "avg" if matches!(self.dialect, Postgres | MySql) => {
                    let is_exact =
                        |name: &str| ["decimal", "numeric", "money", "interval"].iter().any(|it| name.contains(it));
                    (self.uses_type(expr, scope, is_exact) || has(expr, |it| matches!(it, Expr::Cast { .. })))
                        .then_some(false)
                }
                "sum" | "avg" => Some(false),
                name if self.is_total(expr, scope) || is_among(NEVER_FAIL, name) => None,
                name if is_among(FAIL_BY_OPTIONS, name) => {
                    Some(!values_of(call).skip(1).all(|option| is_constant(option, scope)))
                }
                name => Some(!functions::may_aggregate(name)),
            },
            _ if self.is_total(expr, scope) => None,
            Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo | MyIntegerDivide, .. } => {
                let is_unsigned = |name: &str| name.contains("unsigned");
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
            Expr::Subquery(query) => (!gives_one_row(query)).then_some(true),
            Expr::Cast { data_type: DataType::CharacterVarying(_), .. } | Expr::Ceil { .. } | Expr::Floor { .. } => {
                None
            }
            _ => Some(true),
        }
    }

    fn is_within_row(&self, expr: &Expr, scope: &Scope) -> bool {
        let is_within = |source: &Source| {
            let is_beyond = |part: &Expr| match part {
                Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { target: InTarget::Subquery(_), .. } => true,
                Expr::Function(call) => call.over.is_some() || aggregates(call),
                _ => bound_of(part, scope).is_some_and(|used| !source.columns.iter().any(|it| it.sql == used.sql)),
            };
            source.table.is_some_and(|id| self.schema.table(id).kind == TableKind::Table) && !has(expr, is_beyond)
        };
        scope.from.sources.iter().any(is_within)
    }
}

fn aggregates(call: &Function) -> bool {
    call.over.is_none() && functions::may_aggregate(&call.name.to_string().to_lowercase())
}

fn gives_one_row(query: &Query) -> bool {
    let is_total = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. } => {
            has(item, |part| matches!(part, Expr::Function(call) if aggregates(call)))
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
