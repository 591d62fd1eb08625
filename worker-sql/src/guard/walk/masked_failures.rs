//! Finds what a view computes from a masked value that can fail.
//!
//! The result is redacted, but an engine that does not merge the view computes it all the same. Whether `price * qty`
//! overflows then gives the price to whoever may write `qty`, and a condition chooses the row that it is tried on.

use sqlparser::ast::BinaryOperator::{Divide, Minus, Multiply, Plus};
use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};
use super::fallible::{aggregates, is_query};
use super::magnitude::is_never_zero;
use super::operands::distinct;
use super::scope::{Scope, Source};
use super::total::has;
use super::{Operand, Result, Walker, values_of};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::schema::TableId;
use crate::guard::views::View;
use crate::guard::{Guard, Refusal, TableKind};

/// A part of a view that can fail.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) struct Computation {
    pub operands: Vec<Operand>,
    /// They are columns of one stored row.
    pub is_within_row: bool,
    pub is_masked: bool,
    /// Whether it fails may depend on which rows there are.
    pub fails_by_rows: bool,
    /// And on a masked value in it, or in a branch around it.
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
        let may_branch = self.open_conditions == 0 && branches(expr);
        for (at, part) in self.findings.computations.iter_mut().enumerate().filter(|_| is_masked) {
            let is_used = uses_computed && (has_query || part.operands.iter().any(|it| operands.contains(it)));
            let more = distinct(&Vec::from_iter(operands.iter().copied().filter(|it| !part.operands.contains(it))));
            if (at >= before.computations || is_used) && !(part.is_masked && more.is_empty()) {
                part.counts_rows |=
                    may_branch && (part.fails_by_rows && !more.is_empty() || part.fails_by_chance && has_query);
                // What a condition compares with a masked value cannot be written anyway.
                part.operands.extend(more.into_iter().filter(|_| self.open_conditions == 0));
                (part.is_masked, part.is_within_row) = (true, part.is_within_row && is_within_row);
            }
        }
        let own = failure.map(|fails_by_chance| {
            let may_lack_divisor = scope.from.sources.len() > 1 && matches!(expr, Expr::BinaryOp { op: Divide, .. });
            let takes_rows =
                has_query || has(expr, collects) || uses_computed && self.findings.collects || may_lack_divisor;
            let fails_by_rows = fails_by_chance && takes_rows && !self.suits_any_rows(expr);
            // Whether a subquery has two rows, or a count is zero, does not depend on the masked values beside it.
            let counts_rows = fails_by_rows
                && is_masked
                && !(is_query(expr) || count_below(expr).is_some_and(|it| is_clear(it, scope)));
            Computation { operands, is_within_row, is_masked, fails_by_rows, counts_rows, fails_by_chance }
        });
        self.findings.computations.extend(own);
    }

    fn suits_any_rows(&self, expr: &Expr) -> bool {
        match expr {
            // No number of rows that a caller can make overflows these.
            Expr::BinaryOp { op: Plus | Minus | Multiply, .. } => self.dialect == Postgres,
            Expr::Cast { expr, data_type: DataType::Integer(_) | DataType::Int(_), .. } => {
                matches!(unnested(expr), Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("count"))
            }
            Expr::BinaryOp { op: Divide, right, .. } if is_never_zero(right) => true,
            _ => self.has_full_groups && count_below(expr).is_some_and(|count| values_of(count).next().is_none()),
        }
    }

    fn is_within_row(&self, expr: &Expr, scope: &Scope) -> bool {
        let is_within = |source: &Source| {
            let is_beyond = |part: &Expr| match part {
                _ if is_query(part) || collects(part) => true,
                _ => bound_of(part, scope).is_some_and(|used| !source.columns.iter().any(|it| it.sql == used.sql)),
            };
            source.table.is_some_and(|id| self.schema.table(id).kind == TableKind::Table) && !has(expr, is_beyond)
        };
        scope.from.sources.iter().any(is_within)
    }
}

/// The plain `count` by which it divides.
fn count_below(expr: &Expr) -> Option<&Function> {
    let Expr::BinaryOp { op: Divide, right, .. } = expr else { return None };
    let divisor = if let Expr::Cast { expr, .. } = unnested(right) { expr } else { right };
    let Expr::Function(call @ Function { filter: None, over: None, .. }) = unnested(divisor) else { return None };
    (call.to_string().eq_ignore_ascii_case("count(*)")
        || call.name.to_string().eq_ignore_ascii_case("count") && values_of(call).count() == 1)
        .then_some(call)
}

fn is_clear(call: &Function, scope: &Scope) -> bool {
    values_of(call).all(|value| bound_of(value, scope).is_some_and(|it| it.field.taint.mask().is_none()))
}

fn collects(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_some() || aggregates(call))
}

fn branches(expr: &Expr) -> bool {
    match expr {
        Expr::Function(call) => {
            let name = call.name.to_string().to_lowercase();
            call.filter.is_some()
                || matches!(&*name, "coalesce" | "elt" | "if" | "ifnull" | "iif" | "isnull" | "nvl" | "nvl2")
        }
        _ => matches!(expr, Expr::Case { .. } | Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }),
    }
}
