//! Finds what a view computes from a masked value that can fail.
//!
//! The result is redacted, but an engine that does not merge the view computes it all the same. Whether `price * qty`
//! overflows then gives the price to whoever may write `qty`, and a condition chooses the row that it is tried on.

use sqlparser::ast::*;

use super::barrier::bound_of;
use super::operands::distinct;
use super::scope::{Scope, Source};
use super::total::{has, is_constant};
use super::{Operand, Result, Walker, values_of};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::schema::TableId;
use crate::guard::text::reveal;
use crate::guard::views::View;
use crate::guard::{Guard, Refusal, TableKind, functions};

const NEVER_FAIL: &str = "crc32 datediff first_value greatest hex if iif instr lag last_value lead least left \
                          locate reverse right row sha sha1 sha2 strpos substring_index timestampdiff total";
/// These fail only by their later arguments, or on a result that is too large.
const FAIL_BY_OPTIONS: &str =
    "lpad regexp_replace repeat replace round rpad split_part substr substring translate trunc";

/// A part of a view that can fail.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) struct Computation {
    pub operands: Vec<Operand>,
    /// They are columns of one stored row.
    pub is_within_row: bool,
    pub is_masked: bool,
    pub is_subquery: bool,
    /// A masked value decides whether its subquery runs, which fails if it has two rows.
    pub counts_rows: bool,
    /// It can fail on values that nobody chose to that end.
    pub fails_by_chance: bool,
}

/// The walker's counts before a part was walked.
#[derive(Clone, Copy)]
pub(super) struct Before {
    operands: usize,
    computations: usize,
    masked_uses: usize,
    computed_uses: usize,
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

    /// In a write, MySQL's strict mode makes an error of any value that does not convert, so far more can fail.
    pub(super) fn refuse_strict_failure(&self, id: TableId, view: &View) -> Result<()> {
        let under = &view.findings;
        let applies = self.dialect == MySql && self.converts_strictly() && under.computes_on.is_some();
        match applies && (under.condition_may_warn || under.computation_may_warn && !self.guard.is_merged(id, view)) {
            true => Err(Refusal::StrictView(self.schema.label(id))),
            false => Ok(()),
        }
    }

    pub(super) fn before_part(&self) -> Before {
        let Self { masked_uses, computed_uses, .. } = *self;
        Before {
            operands: self.operands.len(),
            computations: self.findings.computations.len(),
            masked_uses,
            computed_uses,
        }
    }

    /// Notes a walked part of a view.
    pub(super) fn note_masked_failure(&mut self, expr: &Expr, before: Before, scope: &Scope) {
        if !self.schema.has_masks() {
            return;
        }
        let is_masked = self.masked_uses > before.masked_uses;
        let failure = self.failure_of(expr, scope);
        if failure.is_none() && (!is_masked || self.findings.computations.is_empty()) {
            return;
        }
        let operands = self.operands.get(before.operands..).unwrap_or_default().to_vec();
        let is_within_row = self.is_within_row(expr, scope);
        // A masked value may decide whether a part of this one is computed at all, as in a CASE. So may it for a column.
        let (uses_computed, has_query) = (self.computed_uses > before.computed_uses, has(expr, is_query));
        let may_branch = self.open_conditions == 0
            && matches!(
                expr,
                Expr::Case { .. }
                    | Expr::Function(_)
                    | Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
            );
        for (at, part) in self.findings.computations.iter_mut().enumerate().filter(|_| is_masked) {
            let is_used = uses_computed && (has_query || part.operands.iter().any(|it| operands.contains(it)));
            let more = distinct(&Vec::from_iter(operands.iter().copied().filter(|it| !part.operands.contains(it))));
            if (at >= before.computations || is_used) && !(part.is_masked && more.is_empty()) {
                part.counts_rows |= part.is_subquery && may_branch && !more.is_empty();
                // What a condition compares with a masked value cannot be written anyway.
                part.operands.extend(more.into_iter().filter(|_| self.open_conditions == 0));
                (part.is_masked, part.is_within_row) = (true, part.is_within_row && is_within_row);
            }
        }
        let own =
            Computation { operands, is_within_row, is_masked, is_subquery: is_query(expr), ..Computation::default() };
        let own = failure.map(|fails_by_chance| Computation { fails_by_chance, ..own });
        self.findings.computations.extend(own);
    }

    /// `None` if it cannot fail. Otherwise whether it can by chance.
    fn failure_of(&self, expr: &Expr, scope: &Scope) -> Option<bool> {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, MyIntegerDivide, Plus};
        let is_among = |list: &str, name: &str| list.split(' ').any(|it| it == name);
        match expr {
            _ if self.is_bounded(expr, scope) => None,
            // A date can be later than any timestamp.
            Expr::Cast { expr: date, data_type: DataType::Timestamp(..), .. }
                if self.dialect == Postgres && self.uses_type(date, scope, |it| it == "date") =>
            {
                Some(false)
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase().replace('"', "") {
                // The owner's are trusted with the stored values.
                name if !functions::is_built_in(self.dialect, name) => Some(false),
                "avg" | "round" if self.dialect == Sqlite => None,
                "format"
                    if self.dialect == Postgres
                        && values_of(call).next().is_some_and(|it| is_plain_pattern(it, scope)) =>
                {
                    None
                }
                // They add integers in a wider type, and a float that is near its limit takes no notice of the others.
                "sum" | "avg" if matches!(self.dialect, Postgres | MySql) => {
                    let is_exact =
                        |name: &str| ["decimal", "numeric", "money", "interval"].iter().any(|it| name.contains(it));
                    (self.uses_type(expr, scope, is_exact) || has(expr, |it| matches!(it, Expr::Cast { .. })))
                        .then_some(false)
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
                _ if is_query(part) => true,
                Expr::Function(call) => call.over.is_some() || aggregates(call),
                _ => bound_of(part, scope).is_some_and(|used| !source.columns.iter().any(|it| it.sql == used.sql)),
            };
            source.table.is_some_and(|id| self.schema.table(id).kind == TableKind::Table) && !has(expr, is_beyond)
        };
        scope.from.sources.iter().any(is_within)
    }
}

fn is_plain_pattern(pattern: &Expr, scope: &Scope) -> bool {
    is_constant(pattern, scope) && !reveal(&pattern.to_string()).replace("%s", "").contains('%')
}

fn is_query(expr: &Expr) -> bool {
    match expr {
        Expr::Function(call) => matches!(call.args, FunctionArguments::Subquery(_)),
        _ => matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { target: InTarget::Subquery(_), .. }),
    }
}

fn aggregates(call: &Function) -> bool {
    call.over.is_none() && functions::may_aggregate(&call.name.to_string().to_lowercase())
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
