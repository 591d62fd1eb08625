//! Tells whether a virtual column can fail as it is read. No write has tried it on the rows that are older than it.

use std::sync::PoisonError;

use sqlparser::ast::{BinaryOperator, Expr, SelectItem, Statement, UnaryOperator};

use super::Dialect::{MySql, Oracle, SqlServer, Sqlite};
use super::schema::ColumnId;
use super::text::{mentions, parse};
use super::views::MAX_VIEW_DEPTH;
use super::walk::with_stack_for;
use super::{Column, Guard, Table};

/// In a formula, they fail on the text `now`.
const SQLITE_DATES: [&str; 4] = ["date", "datetime", "julianday", "strftime"];

impl Guard {
    pub(super) fn may_fail_to_compute(&self, (id, at): ColumnId, depth: usize) -> bool {
        let (dialect, table) = (self.schema.dialect, self.schema.table(id));
        let column = table.columns.get(at).filter(|it| it.is_virtual || matches!(dialect, SqlServer | Oracle));
        let Some((column, formula)) = column.and_then(|it| Some((it, it.generated.as_ref()?))) else { return false };
        let formulas = || self.formulas.lock().unwrap_or_else(PoisonError::into_inner);
        let known = formulas().get(&(id, at)).copied();
        known.unwrap_or_else(|| {
            // MySQL's catalog escapes a formula as if it stood in a string.
            let is_escaped = dialect == MySql && !self.schema.catalog.is_mariadb;
            let formula = if is_escaped { formula.replace(r"\'", "'") } else { formula.clone() };
            let sql =
                format!("SELECT ({formula}) FROM {}.{}", dialect.quote(&table.schema), dialect.quote(&table.name));
            let may_fail = depth >= MAX_VIEW_DEPTH
                || is_escaped && formula.contains('\\')
                || dialect == Sqlite && SQLITE_DATES.iter().any(|name| mentions(&formula, name))
                || !self.fits_its_type(table, column, &formula, &sql)
                || self
                    .walk_on_table(id, &sql, depth + 1, |walker| walker.finish().ok())
                    .is_none_or(|found| found.computation_may_fail || found.computation_may_warn);
            formulas().insert((id, at), may_fail);
            may_fail
        })
    }

    /// Whether the conversion to the column's type, which a formula does not show, cannot fail. `query` selects the formula.
    fn fits_its_type(&self, table: &Table, column: &Column, formula: &str, query: &str) -> bool {
        let data_type = column.data_type.to_lowercase();
        let takes_anything = match self.schema.dialect {
            SqlServer => true,
            Sqlite => matches!(&*data_type, "" | "any"),
            _ => matches!(&*data_type, "boolean" | "text" | "character varying") && self.schema.dialect != MySql,
        };
        let takes_truth =
            ["bool", "int", "tinyint", "smallint", "bigint"].iter().any(|name| data_type.starts_with(name));
        let is_alike = |word: &str| {
            matches!(&*word.to_lowercase(), "" | "coalesce" | "ifnull" | "nullif" | "0" | "1")
                || table.columns.iter().any(|it| it.name == word && it.data_type == column.data_type)
        };
        takes_anything
            || formula.split([' ', '(', ')', ',', '`', '"']).all(is_alike)
            || takes_truth && with_stack_for(query, || self.selects_a_test(query).unwrap_or_default())
    }

    fn selects_a_test(&self, query: &str) -> Option<bool> {
        use BinaryOperator::{And, Eq, Gt, GtEq, Is, IsNot, Lt, LtEq, NotEq, Or, Spaceship};
        let Statement::Query(query) = parse(self.schema.dialect, query).ok()?.statement else { return None };
        let SelectItem::UnnamedExpr(item) = query.body.as_select()?.projection.first()? else { return None };
        let mut item = item;
        while let Expr::Nested(inner) = item {
            item = inner;
        }
        Some(matches!(
            item,
            Expr::BinaryOp { op: And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. }
                | Expr::UnaryOp { op: UnaryOperator::Not, .. }
                | Expr::IsNull(_)
                | Expr::IsNotNull(_)
                | Expr::Between { .. }
                | Expr::In { .. }
                | Expr::Like { .. }
        ))
    }
}
