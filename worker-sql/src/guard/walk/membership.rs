//! `IN`, `ANY` and `ALL` with a subquery.

use sqlparser::ast::*;

use super::scope::Scope;
use super::{Result, Taint, Walker};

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
}

pub(super) fn unbracketed(mut expr: &mut Expr) -> &mut Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
