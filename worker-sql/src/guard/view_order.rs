//! Finds the keys of a view's ORDER BY among its columns.

use sqlparser::ast::{Expr, OrderBy, OrderByExpr, OrderByKind, Query, SelectItem, SetExpr};

pub(super) struct SortKey {
    pub column: usize,
    /// The text that follows the column, such as ` COLLATE NOCASE DESC`.
    pub options: String,
    pub is_collated: bool,
}

/// One for each key, with `None` where the query does not show it. Until it `is_walked`, a name may be an alias.
pub(super) fn shown_keys(query: &Query, is_walked: bool) -> Vec<Option<SortKey>> {
    let layers = || {
        std::iter::successors(Some(query), |query| match &*query.body {
            SetExpr::Query(inner) => Some(&**inner),
            _ => None,
        })
    };
    let Some((body, OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        layers().find_map(|query| Some((&query.body, query.order_by.as_ref()?)))
    else {
        return Vec::new();
    };
    // Places are known up to the first star.
    let items = body.as_select().into_iter().flat_map(|select| &select.projection).map_while(|item| match item {
        SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) => {
            Some(bare(expr).to_string()).filter(|text| !text.ends_with(".*"))
        }
        _ => None,
    });
    let items: Vec<_> = items.collect();
    let place = |key: &Expr| {
        let text = key.to_string();
        match text.parse::<usize>() {
            _ if !is_walked && matches!(key, Expr::Identifier(_)) => None,
            Ok(number) => number.checked_sub(1),
            Err(_) => items.iter().position(|item| *item == text),
        }
    };
    let shown = |OrderByExpr { expr, options, .. }: &OrderByExpr| match (place(bare(expr)), bare(expr)) {
        (Some(column), _) => Some(SortKey { column, options: options.to_string(), is_collated: false }),
        // The account may have no right to another schema's collation.
        (None, Expr::Collate { expr, collation }) if collation.0.len() == 1 => {
            let options = format!(" COLLATE {collation}{options}");
            Some(SortKey { column: place(bare(expr))?, options, is_collated: true })
        }
        _ => None,
    };
    keys.iter().map(shown).collect()
}

fn bare(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr { bare(inner) } else { expr }
}
