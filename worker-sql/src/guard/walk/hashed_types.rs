//! Where a hashed column's type would change its hash, or show through it.

use std::cell::LazyCell;
use std::sync::Arc;

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::{Field, HashUse, Result, Shape, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres};
use crate::guard::refusal::forbid;
use crate::guard::text::mentions;
use crate::guard::{Column, Refusal, Table};

impl<'g> Walker<'g> {
    pub(super) fn note_hashed_types(&mut self, table: &'g Table, taints: &[Taint]) {
        for (column, taint) in table.columns.iter().zip(taints) {
            if let Taint::Hashed(label) = taint {
                self.hashed_types.entry(label.clone()).or_default().insert(&column.data_type);
            }
        }
    }

    fn types_of(&self, label: &Arc<str>) -> impl Iterator<Item = &'g str> {
        self.hashed_types.get(label).into_iter().flatten().copied()
    }

    /// One column takes the values of both.
    pub(super) fn note_mixed(&mut self, one: &Taint, other: &Taint) {
        if let (Taint::Hashed(one), Taint::Hashed(other)) = (one, other) {
            let types = std::collections::BTreeSet::from_iter(self.types_of(one).chain(self.types_of(other)));
            self.mixes_hashed_types |= types.len() > 1;
        }
    }

    /// These engines cut a later round's values to the width of the first, or fail on them.
    pub(super) fn require_one_width(&self, recursion: &Shape) -> Result<()> {
        let may_cut = self.mixes_hashed_types && matches!(self.dialect, MySql | Oracle) && !self.in_view();
        match recursion.fields.iter().map(|field| &field.taint).find(|taint| matches!(taint, Taint::Hashed(_))) {
            Some(Taint::Hashed(column)) if may_cut => Err(Refusal::Revealing {
                what: "a recursion over hashed columns of different types",
                column: column.to_string(),
            }),
            _ => Ok(()),
        }
    }

    /// In a scalar subquery, or stacked with NULL, MySQL turns bits into a number and drops the zeros of `ZEROFILL`.
    pub(super) fn keep_text(&mut self, taint: &Taint) -> Result<()> {
        let Taint::Hashed(label) = taint else { return Ok(()) };
        let changes = self.types_of(label).any(|it| it.starts_with("bit") || it.ends_with("zerofill"));
        if changes && self.dialect == MySql && !self.in_view() {
            self.use_identity(taint, "a subquery", HashUse::Grouped)?;
        }
        Ok(())
    }

    /// A result with a `FLOAT` is fetched with all its digits. A hash is of the server's text, so hashed floats come as that.
    pub(super) fn may_give_floats(&mut self, shape: &Shape, tree: &str) -> Result<bool> {
        if self.dialect != MySql || self.explains {
            return Ok(false);
        }
        let is_float = |column: &Column| column.data_type.starts_with("float") && !column.data_type.contains('(');
        let may_compute = LazyCell::new(|| {
            self.findings.calls_user_functions
                || self.findings.tables.iter().flat_map(|&id| &self.schema.table(id).columns).any(is_float)
                || ["float", "float4", "real"].iter().any(|name| mentions(tree, name))
        });
        let may_be = |field: &Field| match field.origin.filter(|_| !self.findings.mixes_columns) {
            _ if matches!(field.taint, Taint::Hashed(_) | Taint::Redacted(_)) => false,
            Some((id, at)) => self.schema.table(id).columns.get(at).is_some_and(is_float),
            None => *may_compute,
        };
        let may = shape.open || shape.fields.iter().any(may_be);
        for field in shape.fields.iter().filter(|_| may) {
            let Taint::Hashed(label) = &field.taint else { continue };
            if self.types_of(label).any(|it| it.starts_with("float") || it.starts_with("double")) {
                forbid([(self.writes, "in RETURNING, a hashed float beside a value that may be a FLOAT")])?;
                self.use_identity(&field.taint, "a result", HashUse::Grouped)?;
            }
        }
        Ok(may)
    }

    /// `IS NULL` also holds for MySQL's zero date, and PostgreSQL applies it to each field of a composite value.
    pub(super) fn test_whole_value(&self, test: &mut Expr) {
        let null = || Box::new(Expr::value(Value::Null));
        let is_null =
            |left: &Expr| Expr::BinaryOp { left: Box::new(left.clone()), op: BinaryOperator::Spaceship, right: null() };
        *test = match (self.dialect, &*test) {
            _ if self.in_view() => return,
            (MySql, Expr::IsNull(it)) => is_null(it),
            // Under a NOT, the server would turn it into the other.
            (MySql, Expr::IsNotNull(it)) => {
                Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(Expr::Nested(Box::new(is_null(it)))) }
            }
            (Postgres, Expr::IsNull(it)) => Expr::IsNotDistinctFrom(it.clone(), null()),
            (Postgres, Expr::IsNotNull(it)) => Expr::IsDistinctFrom(it.clone(), null()),
            _ => return,
        };
    }
}
