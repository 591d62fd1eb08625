//! MySQL and MariaDB index a fence for a join. If a column of that key is compared by both `=` and `<=>`, they forget that
//! the first leaves out NULL.

use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::barrier::unnested;

/// Keeps each `<=>` of a walked statement from being used as a key, unless it is plain that no `=` has its columns.
pub(super) fn set_apart(statement: &mut Statement, has_subquery: bool) {
    let text = statement.to_string();
    let is_equated = |sql: &String| text.contains(&format!("{sql} = ")) || text.contains(&format!(" = {sql}"));
    let is_unclear = has_subquery || [" USING", ") = ", " = ("].iter().any(|it| text.contains(it));
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right } = expr
            && let (Some(left), Some(right)) = (column(left), column(right))
            && (is_unclear || is_equated(&left) || is_equated(&right))
        {
            let test = Expr::Nested(Box::new(std::mem::replace(expr, Expr::value(Value::Null))));
            *expr = Expr::Nested(Box::new(Expr::IsTrue(Box::new(test))));
        }
        ControlFlow::<()>::Continue(())
    });
}

fn column(expr: &Expr) -> Option<String> {
    match unnested(expr) {
        Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) => Some(sql.clone()),
        _ => None,
    }
}
