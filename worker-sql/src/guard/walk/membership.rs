//! `IN`, `ANY` and `ALL` with a subquery.

use sqlparser::ast::*;

use super::Walker;
use crate::guard::Dialect::MySql;

impl Walker<'_> {
    /// MySQL turns such a subquery over a lone materialized table into an index lookup, and loses its WHERE on the way.
    /// A fence is such a table. With a second one of a single row it plans as usual, and can still make a semijoin.
    pub(super) fn keep_filter(&mut self, mut query: &mut Query) {
        if self.dialect != MySql || self.schema.catalog.is_mariadb || self.fenced_sources.is_empty() {
            return;
        }
        loop {
            match &mut *query.body {
                SetExpr::Query(inner) => query = inner,
                SetExpr::Select(select) if !select.from.is_empty() => {
                    let name = self.unique_name("heimdall_row");
                    let relation = super::table::written(format!("(SELECT 1 AS {name}) AS {name}"));
                    return select.from.push(TableWithJoins { relation, joins: Vec::new() });
                }
                _ => return,
            }
        }
    }
}

pub(super) fn unbracketed(mut expr: &mut Expr) -> &mut Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
