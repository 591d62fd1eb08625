//! `IN`, `ANY` and `ALL` with a subquery.

use sqlparser::ast::*;

use super::scope::Scope;
use super::{Result, Taint, Walker};
use crate::guard::Dialect::MySql;
use crate::guard::TableKind;

impl Walker<'_> {
    /// Walks a test of whether a value or a row equals one from a subquery, and says whether hashed values take part.
    pub(super) fn membership(&mut self, left: &mut Expr, query: &mut Query, scope: &Scope) -> Result<bool> {
        let (mut hashed, made) = (false, self.made_sources());
        if let Some(members) = self.row_members(left, scope)? {
            let shape = self.subquery_shape(query, scope)?;
            let theirs = |at: usize| shape.fields.get(at).map_or(&Taint::Clear, |field| &field.taint);
            // The server refuses rows of two lengths.
            for at in 0..members.len().max(shape.fields.len()) {
                hashed |= self.use_equality(members.get(at).unwrap_or(&Taint::Clear), theirs(at))?;
            }
        } else {
            let (left, right) = (self.value(left, scope)?, self.subquery_value(query, scope)?);
            hashed = self.use_equality(&left, &right)?;
        }
        self.keep_filter(query, made);
        Ok(hashed)
    }

    /// Walks a statement's `(a, b)` whose members are only compared for equality. `None` for anything else.
    pub(super) fn row_members(&mut self, row: &mut Expr, scope: &Scope) -> Result<Option<Vec<Taint>>> {
        if self.in_view() || !matches!(row, Expr::Tuple(_)) {
            return Ok(None);
        }
        self.weigh(row);
        self.note_failure(row, scope);
        let Expr::Tuple(members) = row else { return Ok(None) };
        members.iter_mut().map(|member| self.value(member, scope)).collect::<Result<_>>().map(Some)
    }

    /// How many sources so far the server may have to store before it reads them.
    pub(super) fn made_sources(&self) -> usize {
        self.qualifiers.len().saturating_sub(self.plain_sources)
    }

    pub(super) fn has_faulty_subqueries(&self) -> bool {
        self.dialect == MySql && !self.schema.catalog.is_mariadb && self.guard.has_secrets()
    }

    /// MySQL's semijoins lose or repeat rows beside a fence, an index hint, or a condition with `RAND()`. They are turned
    /// off by hints, since a setting would also reach views, triggers and functions, which [`Self::keep_filter`] does not.
    pub(super) fn avoids_semijoins(&self, tree: &str) -> bool {
        let has_fence = !self.fenced_sources.is_empty() || self.writes && self.findings.conceals.is_some();
        self.has_faulty_subqueries()
            && (has_fence || self.keyed_for.is_some() || self.reorders || self.findings.has_index_hints)
            && (tree.contains("(SELECT") || tree.contains("(WITH"))
    }

    /// A view's own semijoin can go wrong under an outer join. Only the setting reaches that, so it is used where it is harmless.
    pub(super) fn bans_semijoins(&self) -> bool {
        let found = &self.findings;
        let some_view_has = |text: &str| {
            let has = |&id| matches!(&self.schema.table(id).kind, TableKind::View { definition: Some(sql) } if sql.contains(text));
            found.tables.iter().any(has)
        };
        !(self.writes || found.calls_user_functions || found.needs_semijoins || found.unfollowed.is_some())
            && some_view_has(" left join ")
            && some_view_has("(select ")
    }

    /// Unless it makes a semijoin, MySQL turns such a subquery over a lone materialized table into an index lookup, and
    /// loses its WHERE on the way. With a second table of a single row it plans as usual. `made` is from before the walk.
    pub(super) fn keep_filter(&mut self, mut query: &mut Query, made: usize) {
        if !self.has_faulty_subqueries() || self.made_sources() == made {
            return;
        }
        // A view that is read by its name does not get that table.
        self.findings.needs_semijoins |= self.in_view();
        loop {
            match &mut *query.body {
                SetExpr::Query(inner) => query = inner,
                // No table may follow DUAL.
                SetExpr::Select(select) if select.from.iter().any(|table| !is_dual(table)) => {
                    let name = self.unique_name("heimdall_row");
                    let relation = super::table::written(format!("(SELECT 1 AS {name}) AS {name}"));
                    return select.from.push(TableWithJoins { relation, joins: Vec::new() });
                }
                _ => return,
            }
        }
    }
}

fn is_dual(table: &TableWithJoins) -> bool {
    matches!(&table.relation, TableFactor::Table { name, .. } if name.to_string() == "DUAL")
}

pub(super) fn unbracketed(mut expr: &mut Expr) -> &mut Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
