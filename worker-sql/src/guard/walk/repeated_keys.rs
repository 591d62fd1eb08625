//! Keys that an engine matches with an item of the select list because they are written alike.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::ControlFlow;

use sqlparser::ast::*;

/// PostgreSQL compares the names of a subquery's sources too, and the walk gives each copy its own.
pub(super) fn number_repeated_subqueries(keys: Vec<&mut Expr>, items: &[SelectItem]) {
    let positions =
        LazyCell::new(|| before_stars(items).map(Expr::to_string).zip(1_usize..).collect::<HashMap<_, _>>());
    let stop_at_subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { target: InTarget::Subquery(_), .. } => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    for key in keys {
        if visit_expressions(&*key, stop_at_subquery).is_break()
            && let Some(position) = positions.get(&key.to_string())
        {
            *key = Expr::value(Value::Number(position.to_string(), false));
        }
    }
}

/// After a set operation SQLite takes `b.name` or `lower(name)` for the item that is written the same way.
/// The walk rewrites the items, so such keys become positions first.
pub(super) fn number_repeated_items(keys: &mut [OrderByExpr], body: &SetExpr) {
    let (mut positions, mut pending) = (HashMap::new(), vec![body]);
    while let Some(branch) = pending.pop() {
        match branch {
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, &**left]),
            SetExpr::Select(select) => {
                for (position, expr) in (1_usize..).zip(before_stars(&select.projection)) {
                    positions.entry(spelling(expr)).or_insert(position);
                }
            }
            _ => {}
        }
    }
    for key in keys {
        let key = match &mut key.expr {
            Expr::Collate { expr, collation: _ } => &mut **expr,
            key => key,
        };
        if let (false, Some(position)) =
            (matches!(key, Expr::Identifier(_) | Expr::Value(_)), positions.get(&spelling(key)))
        {
            *key = Expr::value(Value::Number(position.to_string(), false));
        }
    }
}

fn spelling(expr: &Expr) -> String {
    match expr {
        Expr::CompoundIdentifier(idents) => {
            idents.iter().map(|ident| ident.value.to_ascii_lowercase()).collect::<Vec<_>>().join(".")
        }
        other => other.to_string(),
    }
}

/// The items whose positions are known.
fn before_stars(items: &[SelectItem]) -> impl Iterator<Item = &Expr> {
    items.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(Expr::CompoundFieldAccess { access_chain, .. })
            if access_chain.last().is_some_and(super::select::is_all_fields) =>
        {
            None
        }
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    })
}
