//! Finds what a view computes from a masked value that can fail.
//!
//! The result is redacted, but an engine that does not merge the view computes it all the same. Whether `price * qty`
//! overflows then gives the price to whoever may write `qty`, and a condition chooses the row that it is tried on.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::Expr;

use super::fallible::takes_chosen;
use super::operands::is_of_one_row;
use super::scope::{Field, Scope};
use super::steering::Earlier;
use super::{Result, Walker};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::views::View;
use crate::guard::{Guard, Refusal};

/// On which values a part can fail.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) enum Fails {
    #[default]
    Never,
    OnChosen,
    OnOrdinary,
}

/// A part of a view that uses a masked value, and has a part that can fail. The value may decide whether that is computed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) struct Computation {
    pub masked: Arc<str>,
    /// Its inputs, if they are of one stored row.
    pub row: Option<BTreeSet<ColumnId>>,
    pub fails: Fails,
}

/// The walker's state before a part was walked.
pub(super) struct Before {
    operands: usize,
    masked_uses: usize,
    fails: Fails,
    earlier: Earlier,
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
        // A user's function may also give rows, and those are stored.
        let is_stored = self.schema.table(id).is_materialized && !under.calls_user_functions;
        let applies = !(under.computations.is_empty() || is_stored || drops_unused());
        under.computations.iter().filter(move |_| applies)
    }
}

impl Walker<'_> {
    /// Whether a caller's condition could pick the row on which the view fails by a masked value.
    pub(super) fn fails_by_mask(&self, id: TableId, view: &View) -> bool {
        !self.schema.table(id).is_materialized
            && self.guard.failing_computations(id, view).any(|it| it.fails == Fails::OnOrdinary)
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

    pub(super) fn before_part(&mut self) -> Before {
        Before {
            operands: self.operands.len(),
            masked_uses: self.masked_uses,
            fails: std::mem::take(&mut self.fails),
            earlier: self.start_part(),
        }
    }

    pub(super) fn note_fails(&mut self, fails: Fails) {
        self.fails = self.fails.max(fails);
        self.findings.fails = self.findings.fails.max(fails);
    }

    /// A set operation converts a column to the type of its other side. That can fail on a sum which a write has chosen.
    pub(super) fn note_converted(&mut self, field: &Field) {
        if let Some(masked) = field.taint.masked_column().filter(|_| self.in_view() && !is_of_one_row(&field.inputs)) {
            self.findings.computations.insert(Computation {
                masked: masked.clone(),
                row: None,
                fails: Fails::OnChosen,
            });
        }
    }

    /// Notes a walked part of a view.
    pub(super) fn note_masked_failure(&mut self, expr: &Expr, before: Before, uses_column: bool, scope: &Scope) {
        if self.schema.has_masks() {
            self.note_fails(self.failure_of(expr, uses_column, scope));
        }
        let is_masked = self.masked_uses > before.masked_uses;
        let is_open = self.open_conditions == 0 || self.unsettled.is_some();
        if is_masked
            && is_open
            && self.fails == Fails::Never
            && takes_chosen(expr, self.columns_since(before.operands).len())
        {
            self.note_fails(Fails::OnChosen);
        }
        let masked = self.unsettled.as_ref().or(self.derivations.1.as_ref());
        if let Some(masked) = masked.filter(|_| is_masked && self.fails > Fails::Never).cloned() {
            let row = match is_open {
                // It knows only how the tests within it came out.
                false => Some(BTreeSet::new()),
                true => self.is_within_row(expr, scope).then(|| self.columns_since(before.operands)),
            };
            self.findings.computations.insert(Computation { masked, row, fails: self.fails });
        }
        self.finish_part(before.earlier, false);
        self.fails = self.fails.max(before.fails);
    }
}
