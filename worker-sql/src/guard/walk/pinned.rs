//! Finds the views for which MySQL and MariaDB may read a row while they plan, whatever the caller asks: one that a unique
//! key names, as in `WHERE teams.id = 7`, or the only row of a table or subquery. They try the caller's conditions on that
//! row before the rest of the view can leave it out.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::Walker;
use super::barrier::unnested;
use super::dives::{field_of, stored};
use super::scope::{Field, Scope};
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::views::View;
use crate::guard::{Index, TableKind, functions};

impl Walker<'_> {
    /// Takes one of the walked conditions that AND joins. Any but a join may give its columns a constant.
    pub(super) fn note_fixed(&mut self, condition: &Expr, scope: &Scope) {
        let is_stored = |expr: &Expr| field_of(expr, scope).is_some_and(|field| field.origin.is_some());
        match unnested(condition) {
            _ if !self.in_view() => {}
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_stored(left) && is_stored(right) => {}
            // A subquery's conditions have been noted by themselves.
            Expr::Exists { .. } => {}
            Expr::In { expr, target: InTarget::Subquery(_), .. } if is_stored(expr) => {}
            _ => {
                let _ = visit_expressions(condition, |expr| {
                    self.findings.dives.fixed.extend(field_of(expr, scope).into_iter().flat_map(stored));
                    ControlFlow::<()>::Continue(())
                });
            }
        }
    }

    /// Takes a column that USING or IN sets equal to another. One that is computed may be a constant.
    pub(super) fn note_partner(&mut self, field: &Field) {
        self.findings.dives.equates_computed |= field.origin.is_none();
    }

    /// `fixed` has the columns that the view may set equal to a constant.
    pub(super) fn may_pin_row(&self, id: TableId, view: &View, fixed: &BTreeSet<ColumnId>) -> bool {
        let under = &view.findings;
        let pins = |&id: &TableId| {
            let table = self.schema.table(id);
            let is_fixed = |name: &String| {
                let at = table.columns.iter().position(|column| column.name == *name);
                at.is_none_or(|at| fixed.contains(&(id, at)) || table.columns[at].generated.is_some())
            };
            let names_row = |index: &Index| index.unique && index.columns.iter().all(is_fixed);
            match &table.kind {
                TableKind::View { definition } => definition.as_deref().is_none_or(may_have_one_row),
                _ => table.has_other_engine || table.indexes.iter().any(names_row),
            }
        };
        !view.understood || under.dives.equates_computed || under.tables.iter().chain([&id]).any(pins)
    }
}

/// Whether the planner may know that a definition, or a subquery in it, has one row at most.
fn may_have_one_row(definition: &str) -> bool {
    let lower = definition.to_lowercase();
    // The server has put names in backticks.
    let words = || lower.split(|c: char| !c.is_alphanumeric() && !"_`".contains(c));
    let count = |word| words().filter(|it| *it == word).count();
    let is_grouped = count("select") == 1 && count("group") == 1;
    count("limit") > 0 || count("fetch") > 0 || (!is_grouped && words().any(functions::may_aggregate))
}
