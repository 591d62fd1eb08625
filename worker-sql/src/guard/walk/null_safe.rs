//! MySQL and MariaDB index a fence for a join. If a column of that key is compared by both `=` and `<=>`, they forget that
//! the first leaves out NULL.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::ptr;

use sqlparser::ast::*;

use super::barrier::unnested;
use super::infix;

/// Keeps each `<=>` of a walked statement from being used as a key, unless it is plain that no other test has its columns.
pub(super) fn set_apart(statement: &mut Statement, has_subquery: bool) {
    let text = statement.to_string();
    if !text.contains(" <=> ") {
        return;
    }
    // An operand of another operator is no key, and brackets could change its meaning.
    let (mut tested, mut operands) = (HashSet::new(), HashSet::new());
    let _ = visit_expressions(statement, |expr| {
        operands.extend(infix::operands(expr).map(ptr::from_ref));
        if !is_null_safe(expr) {
            tested.extend(infix::operands(expr).flat_map(columns));
        }
        if let Expr::In { target: InTarget::List(items), .. } = expr {
            tested.extend(items.iter().flat_map(columns));
        }
        ControlFlow::<()>::Continue(())
    });
    // The guard writes some equalities as text.
    let is_tested = |sql: String| {
        tested.contains(&sql) || text.contains(&format!("{sql} = ")) || text.contains(&format!(" = {sql}"))
    };
    let is_unclear = has_subquery || text.contains(" USING");
    let _ = visit_expressions_mut(statement, |expr| {
        if is_null_safe(expr)
            && !operands.contains(&ptr::from_ref(expr))
            && infix::operands(expr).all(|side| !columns(side).is_empty())
            && (is_unclear || infix::operands(expr).flat_map(columns).any(is_tested))
        {
            let test = Expr::Nested(Box::new(std::mem::replace(expr, Expr::value(Value::Null))));
            *expr = Expr::Nested(Box::new(Expr::IsTrue(Box::new(test))));
        }
        ControlFlow::<()>::Continue(())
    });
}

fn is_null_safe(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryOp { op: BinaryOperator::Spaceship, .. })
}

/// The column that it is, or those of a row.
fn columns(expr: &Expr) -> Vec<String> {
    match unnested(expr) {
        Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) => vec![sql.clone()],
        Expr::Tuple(members) => members.iter().flat_map(columns).collect(),
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("row") => {
            super::values_of(call).flat_map(columns).collect()
        }
        _ => Vec::new(),
    }
}
