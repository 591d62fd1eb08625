//! The parser and a server may group a chain of operators differently. That is harmless until the guard adds brackets.

use sqlparser::ast::*;

/// The operands of an operator that may bind more tightly than a comparison.
pub(super) fn operands(expr: &Expr) -> impl Iterator<Item = &Expr> {
    let operands = match expr {
        Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
        | Expr::UnaryOp { op: UnaryOperator::Not, .. } => [None; 3],
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::Like { expr: left, pattern: right, .. }
        | Expr::ILike { expr: left, pattern: right, .. }
        | Expr::SimilarTo { expr: left, pattern: right, .. }
        | Expr::RLike { expr: left, pattern: right, .. } => [Some(left), Some(right), None],
        Expr::Between { expr, low, high, .. } => [Some(expr), Some(low), Some(high)],
        Expr::In { expr, .. }
        | Expr::UnaryOp { expr, .. }
        | Expr::Collate { expr, .. }
        | Expr::AnyOp { left: expr, .. }
        | Expr::AllOp { left: expr, .. }
        | Expr::MemberOf(MemberOf { value: expr, .. }) => [Some(expr), None, None],
        _ => [None; 3],
    };
    operands.into_iter().flatten().map(|operand| &**operand)
}

pub(super) fn bracketed_operands(expr: &Expr) -> usize {
    operands(expr).filter(|it| matches!(it, Expr::Nested(_))).count()
}
