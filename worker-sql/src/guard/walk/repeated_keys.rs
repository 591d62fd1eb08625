//! Expressions that an engine matches with each other because they are written alike.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sqlparser::ast::*;

use super::query::Position;
use super::scope::{Scope, Shape};
use super::{Result, Walker};

/// The walked subqueries of one SELECT's expressions, by their text before the walk and whether they follow EXISTS.
pub(super) type Subqueries = HashMap<(String, bool), Query>;

impl Walker<'_> {
    /// Walks a subquery in an expression. PostgreSQL compares the names of its sources too, and the walk gives each copy
    /// its own. So a later copy is checked, and then replaced by the first, which has the same scope.
    pub(super) fn repeatable_query(&mut self, query: &mut Query, scope: &Scope, position: Position) -> Result<Shape> {
        let Some(mut walked) = self.subqueries.take() else { return self.query(query, Some(scope), position) };
        let text = (query.to_string(), position == Position::Exists);
        let shape = self.query(query, Some(scope), position)?;
        match walked.entry(text) {
            Entry::Occupied(first) => query.clone_from(first.get()),
            Entry::Vacant(place) => drop(place.insert(query.clone())),
        }
        self.subqueries = Some(walked);
        Ok(shape)
    }
}

/// After a set operation SQLite takes `b.name` or `lower(name)` for the item that is written the same way.
/// The walk rewrites the items, so such keys become positions first.
pub(super) fn number_repeated_items(keys: &mut [OrderByExpr], body: &SetExpr) {
    let (mut positions, mut pending) = (HashMap::new(), vec![body]);
    let mut aliases = None;
    while let Some(branch) = pending.pop() {
        match branch {
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, &**left]),
            SetExpr::Select(select) => {
                for (position, expr) in (1_usize..).zip(before_stars(&select.projection)) {
                    positions.entry(spelling(expr)).or_insert(position);
                }
                aliases.get_or_insert_with(|| first_aliases(&select.projection));
            }
            _ => {}
        }
    }
    for key in keys {
        let key = match &mut key.expr {
            Expr::Collate { expr, collation: _ } => &mut **expr,
            key => key,
        };
        let position = match &*key {
            Expr::Value(_) => None,
            Expr::Identifier(_) => aliases.as_ref().and_then(|aliases| aliases.get(&spelling(key))),
            Expr::CompoundIdentifier(idents) => {
                positions.get(&spelling(key)).or_else(|| positions.get(&idents.last()?.value.to_ascii_lowercase()))
            }
            other => positions.get(&spelling(other)),
        };
        if let Some(position) = position {
            *key = Expr::value(Value::Number(position.to_string(), false));
        }
    }
}

fn first_aliases(items: &[SelectItem]) -> HashMap<String, usize> {
    let mut aliases = HashMap::new();
    for (position, item) in (1..=before_stars(items).count()).zip(items) {
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            aliases.entry(alias.value.to_ascii_lowercase()).or_insert(position);
        }
    }
    aliases
}

fn spelling(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(ident) => ident.value.to_ascii_lowercase(),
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
            if access_chain.last().is_some_and(super::projection::is_all_fields) =>
        {
            None
        }
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    })
}
