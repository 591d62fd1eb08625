//! Tells the columns that give a view's value from those that only choose it, as in `CASE WHEN shown THEN ssn END`.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::barrier::bound_of;
use super::dives::stored;
use super::fallible::is_query;
use super::scope::Scope;
use super::total::has;
use super::{Findings, Walker, values_of};
use crate::guard::schema::ColumnId;

type Columns = BTreeSet<ColumnId>;

/// A `CASE`, an `IF` or an aggregate with a `FILTER`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) struct Choice {
    inputs: Columns,
    giving: Columns,
}

impl Findings {
    /// Those of a value's inputs that give it, if it may hold a choice. Any choice among them counts, even another column's.
    pub fn giving(&self, inputs: &Columns) -> Option<Columns> {
        let choices = Vec::from_iter(self.choices.iter().filter(|choice| choice.inputs.is_subset(inputs)));
        let only_chooses = |column: &ColumnId| {
            choices.iter().any(|it| it.inputs.contains(column)) && !choices.iter().any(|it| it.giving.contains(column))
        };
        let giving = Columns::from_iter(inputs.iter().copied().filter(|column| !only_chooses(column)));
        (giving.len() < inputs.len()).then_some(giving)
    }
}

impl Walker<'_> {
    /// Takes a walked expression, with its operands from `first` on.
    pub(super) fn note_choice(&mut self, expr: &Expr, first: usize, scope: &Scope) {
        let (tests, values): (Vec<_>, Vec<_>) = match expr {
            Expr::Case { operand, conditions, else_result, .. } => (
                conditions.iter().map(|it| &it.condition).chain(operand.as_deref()).collect(),
                conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).collect(),
            ),
            Expr::Function(call) if matches!(&*call.name.to_string().to_lowercase(), "if" | "iif") => {
                (values_of(call).take(1).collect(), values_of(call).skip(1).collect())
            }
            Expr::Function(call @ Function { filter: Some(test), .. }) => (vec![test], values_of(call).collect()),
            _ => return,
        };
        let inputs = Columns::from_iter(self.operands.iter().skip(first).filter_map(|it| it.column()));
        // A subquery's columns are not in this scope.
        let in_values = match values.iter().any(|value| has(value, is_query)) {
            true => &inputs - &columns_in(&tests, scope),
            false => columns_in(&values, scope),
        };
        if !in_values.is_empty() {
            let giving = self.findings.giving(&in_values).unwrap_or(in_values);
            self.findings.choices.insert(Choice { inputs, giving });
        }
    }
}

fn columns_in(exprs: &[&Expr], scope: &Scope) -> Columns {
    let mut columns = Columns::new();
    for expr in exprs {
        let _ = visit_expressions(*expr, |part| {
            columns.extend(bound_of(part, scope).into_iter().flat_map(|it| stored(&it.field)));
            ControlFlow::<()>::Continue(())
        });
    }
    columns
}
