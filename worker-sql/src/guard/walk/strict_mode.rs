//! MySQL only warns if a text is no number or date. In a write, strict mode makes that an error, also in a view's condition.

use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};

use super::scope::{Field, Scope};
use super::{Findings, Operand, Subject, Walker};
use crate::guard::Dialect::MySql;
use crate::guard::text::mentions;

const TEXT_TYPES: [&str; 5] = ["char", "text", "blob", "binary", "json"];
const CLOCKS: [&str; 6] = ["now", "curdate", "curtime", "current_timestamp", "sysdate", "utc_timestamp"];

impl Walker<'_> {
    /// Whether a view's own condition can fail in this statement.
    pub(super) fn may_fail_within(&self, view: &Findings) -> bool {
        let writes = matches!(self.subject, Subject::Statement { request, .. } if request.write);
        view.condition_may_fail || writes && view.condition_may_warn
    }

    /// Notes a walked part of a view that uses some column.
    pub(super) fn note_conversion(&mut self, expr: &Expr, scope: &Scope) {
        if self.dialect == MySql && self.converts_text(expr, scope) {
            self.findings.computation_may_warn = true;
            self.findings.condition_may_warn |= self.open_conditions > 0;
        }
    }

    /// Notes a whole condition of a view.
    pub(super) fn note_truth(&mut self, condition: &Expr, scope: &Scope) {
        self.findings.condition_may_warn |=
            self.dialect == MySql && self.in_view() && self.may_be_text(condition, scope);
    }

    /// Notes two columns that USING sets equal.
    pub(super) fn note_mixed(&mut self, one: &Field, other: &Field) {
        self.findings.condition_may_warn |=
            self.dialect == MySql && self.in_view() && self.holds_text(one) != self.holds_text(other);
    }

    fn converts_text(&self, expr: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or, Spaceship};
        let is_text = |it: &Expr| self.may_be_text(it, scope);
        let mixes = |operands: &[&Expr]| {
            operands.iter().any(|it| is_text(it)) && operands.iter().any(|it| self.may_be_other(it, scope))
        };
        match expr {
            Expr::BinaryOp { left, op: And | Or, right } => is_text(left) || is_text(right),
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship, right } => mixes(&[left, right]),
            Expr::Between { expr, low, high, .. } => mixes(&[expr, low, high]),
            Expr::In { expr, target: InTarget::List(list), .. } => mixes(&Vec::from_iter(list.iter().chain([&**expr]))),

            Expr::In { expr, .. } | Expr::AnyOp { left: expr, .. } | Expr::AllOp { left: expr, .. } => {
                self.subquery_gave_text != is_text(expr)
                    && !matches!(unnested(expr), Expr::Tuple(_))
                    && has_column(expr, scope)
            }
            Expr::Case { operand, conditions, .. } => match operand {
                Some(operand) => mixes(&Vec::from_iter(conditions.iter().map(|it| &it.condition).chain([&**operand]))),
                None => conditions.iter().any(|it| is_text(&it.condition)),
            },
            Expr::UnaryOp { expr, .. }
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr) => is_text(expr),
            Expr::Cast { expr, data_type, .. } => {
                is_text(expr) && (is_limited(data_type) || !is_text_type(&data_type.to_string()))
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
                "avg" | "date" | "month" | "sum" | "year" => values_of(call).any(is_text),
                "nullif" => mixes(&Vec::from_iter(values_of(call))),
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether a walked expression may give a text that comes from a row.
    fn may_be_text(&self, expr: &Expr, scope: &Scope) -> bool {
        let is_text = |it: &Expr| super::descend(|| self.may_be_text(it, scope));
        match unnested(expr) {
            Expr::Function(call) => {
                let counts = "avg char_length count date isnull length month octet_length sum year";
                !counts.split(' ').any(|name| name.eq_ignore_ascii_case(&call.name.to_string()))
                    && values_of(call).any(is_text)
            }
            Expr::Cast { data_type, .. } => is_text_type(&data_type.to_string()) && has_column(expr, scope),
            Expr::Collate { expr, .. } | Expr::Trim { expr, .. } => is_text(expr),
            Expr::Case { conditions, else_result, .. } => {
                conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).any(is_text)
            }
            // Of two subqueries in one comparison, the last speaks for both.
            Expr::Subquery(_) => self.subquery_gave_text,
            column => bound_of(column, scope).is_some_and(|column| self.holds_text(&column.field)),
        }
    }

    /// Whether it may be a number or a date.
    fn may_be_other(&self, expr: &Expr, scope: &Scope) -> bool {
        match unnested(expr) {
            Expr::Value(ValueWithSpan { value: Value::Number(..) | Value::Boolean(_), .. }) => true,
            Expr::UnaryOp { .. } | Expr::TypedString(_) => true,
            Expr::Subquery(_) => !self.may_be_text(expr, scope),
            Expr::Cast { data_type, .. } => !is_text_type(&data_type.to_string()),
            other if has_column(other, scope) => !self.may_be_text(other, scope),
            other => {
                let text = other.to_string();
                !text.starts_with('\'') && CLOCKS.iter().any(|clock| mentions(&text, clock))
                    || matches!(other, Expr::BinaryOp { .. })
            }
        }
    }

    pub(super) fn holds_text(&self, field: &Field) -> bool {
        let inputs = field.inputs.as_deref().unwrap_or_default().iter();
        let mut columns = inputs.filter(|it| matches!(it, Operand::Stored(_))).filter_map(|it| it.column());
        columns.any(|(id, at)| self.schema.table(id).columns.get(at).is_some_and(|it| is_text_type(&it.data_type)))
    }
}

fn is_text_type(data_type: &str) -> bool {
    let name = data_type.split('(').next().unwrap_or_default().to_lowercase();
    TEXT_TYPES.iter().any(|part| name.contains(part))
}

/// A longer text is cut, with a warning.
fn is_limited(data_type: &DataType) -> bool {
    let name = data_type.to_string().to_lowercase();
    name.contains('(') || name == "json"
}

fn values_of(call: &Function) -> impl Iterator<Item = &Expr> {
    let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
    arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}

fn has_column(expr: &Expr, scope: &Scope) -> bool {
    let is_column =
        |part: &Expr| if bound_of(part, scope).is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    visit_expressions(expr, is_column).is_break()
}
