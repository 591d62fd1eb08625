//! After a set operation, SQLite takes a key of ORDER BY for the first item that it matches, branch by branch.
//! The walk rewrites the items, so such keys become positions first.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::Result;
use crate::guard::Refusal;

const MOST_MATCHES: usize = 20_000;

/// All names are in lower case.
#[derive(Default)]
struct Branch {
    aliases: HashMap<String, usize>,
    items: HashMap<String, usize>,
    sources: HashSet<String>,
    has_star: bool,
}

pub(super) fn number_keys(keys: &mut [OrderByExpr], body: &SetExpr) -> Result<()> {
    let (mut branches, mut pending) = (Vec::new(), vec![body]);
    while let Some(branch) = pending.pop() {
        match branch {
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, &**left]),
            SetExpr::Select(select) => branches.push(Branch::of(select)),
            _ => branches.push(Branch::default()),
        }
    }
    if keys.len().saturating_mul(branches.len()) > MOST_MATCHES {
        return Err(Refusal::TooLarge { what: "sort keys times branches of a set operation", limit: MOST_MATCHES });
    }
    for key in keys {
        let key = match &mut key.expr {
            Expr::Collate { expr, collation: _ } => &mut **expr,
            key => key,
        };
        if let Some(position) = position(key, &branches)? {
            *key = Expr::value(Value::Number(position.to_string(), false));
        }
    }
    Ok(())
}

/// `None` leaves the key to be looked for among the names of the result.
fn position(key: &Expr, branches: &[Branch]) -> Result<Option<usize>> {
    let text = spelling(key);
    let qualified = match key {
        Expr::Value(_) => return Ok(None),
        Expr::Identifier(_) => return Ok(branches.first().and_then(|first| first.aliases.get(&text).copied())),
        Expr::CompoundIdentifier(idents) => idents.last_chunk().map(|parts: &[_; 2]| parts.each_ref().map(lower)),
        _ => None,
    };
    for (number, branch) in branches.iter().enumerate() {
        let column = qualified.as_ref().filter(|[source, _]| branch.sources.contains(source)).map(|[_, name]| name);
        let found = branch.items.get(&text).or_else(|| branch.items.get(column?));
        let found = found.or_else(|| branch.items.get(&branch.plain(key)?)).copied();
        match (found, column.filter(|_| branch.has_star)) {
            (Some(position), _) => return Ok(Some(position)),
            (None, Some(_)) if number == 0 => return Ok(None),
            (None, Some(_)) => return Err(Refusal::quoting(key)),
            (None, None) => {}
        }
    }
    Ok(None)
}

impl Branch {
    fn of(select: &Select) -> Self {
        let mut branch = Self::default();
        // Positions are known up to the first star.
        for (position, item) in (1..).zip(&select.projection) {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else {
                branch.has_star = true;
                break;
            };
            branch.items.entry(spelling(expr)).or_insert(position);
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                branch.aliases.entry(lower(alias)).or_insert(position);
            }
        }
        let mut pending = Vec::from_iter(&select.from);
        while let Some(table) = pending.pop() {
            for factor in table.joins.iter().map(|join| &join.relation).chain([&table.relation]) {
                match factor {
                    TableFactor::Table { alias: Some(alias), .. }
                    | TableFactor::Derived { alias: Some(alias), .. }
                    | TableFactor::NestedJoin { alias: Some(alias), .. } => branch.sources.extend([lower(&alias.name)]),
                    TableFactor::Table { name, .. } => {
                        branch.sources.extend(name.0.last().and_then(ObjectNamePart::as_ident).map(lower))
                    }
                    TableFactor::NestedJoin { table_with_joins, .. } => pending.push(table_with_joins),
                    _ => {}
                }
            }
        }
        for (position, item) in (1..).zip(&select.projection) {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { break };
            if let Some(text) = branch.plain(expr) {
                branch.items.entry(text).or_insert(position);
            }
        }
        branch
    }

    /// A computation's text with its names in lower case, and without the branch's one source. Strings keep their case.
    fn plain(&self, expr: &Expr) -> Option<String> {
        if matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            return None;
        }
        let mut expr = expr.clone();
        let _ = visit_expressions_mut(&mut expr, |part| {
            if let Expr::CompoundIdentifier(idents) = part
                && let [.., source, name] = &idents[..]
                && self.sources.len() == 1
                && self.sources.contains(&lower(source))
            {
                *part = Expr::Identifier(name.clone());
            }
            ControlFlow::<()>::Continue(())
        });
        let text = expr.to_string();
        let parts = text.split('\'').zip([true, false].into_iter().cycle());
        Some(
            Vec::from_iter(parts.map(|(it, is_code)| if is_code { it.to_ascii_lowercase() } else { it.into() }))
                .join("'"),
        )
    }
}

fn lower(ident: &Ident) -> String {
    ident.value.to_ascii_lowercase()
}

fn spelling(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(ident) => lower(ident),
        Expr::CompoundIdentifier(idents) => Vec::from_iter(idents.iter().map(lower)).join("."),
        other => other.to_string(),
    }
}
