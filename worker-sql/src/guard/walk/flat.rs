//! PostgreSQL: tells the values that hold no rows, of which `unnest` gives one column.

use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};
use super::scope::Scope;
use super::{Walker, descend};
use crate::guard::Dialect::Postgres;
use crate::guard::functions;
use crate::guard::schema::ColumnId;
use crate::guard::text::reveal;

/// Their results are texts, or arrays of what their arguments are or hold.
const KEEPS_FLAT: &str = "array_append array_cat array_prepend array_remove array_replace coalesce lower nullif upper";
const SPLITS_TEXT: &str = "regexp_match regexp_split_to_array string_to_array";

impl Walker<'_> {
    /// Whether a walked expression is sure to be a value of a built-in type or an enum, or an array of those. The column of
    /// its subquery is known only if it `is_last` that was walked.
    pub(super) fn holds_no_rows(&self, expr: &Expr, scope: &Scope, is_last: bool) -> bool {
        let is_flat = |part: &Expr| descend(|| self.holds_no_rows(part, scope, false));
        match unnested(expr) {
            Expr::Cast { data_type, .. } | Expr::TypedString(TypedString { data_type, .. }) => {
                let text = data_type.to_string();
                self.is_flat_type(&if text.starts_with('"') { text } else { text.to_lowercase() })
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                access_chain.iter().all(|it| matches!(it, AccessExpr::Subscript(_))) && is_flat(root)
            }
            Expr::Array(array) => array.elem.iter().all(is_flat),
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr } => is_flat(expr),
            Expr::BinaryOp { left, op, right } => {
                "|| + - * /".split(' ').any(|it| it == op.to_string()) && is_flat(left) && is_flat(right)
            }
            Expr::Function(Function { name, args, .. }) => {
                let name = name.to_string().to_lowercase();
                let is_among = |names: &str| {
                    names.split(' ').any(|it| it == name) && self.schema.function_schemas(&name).is_empty()
                };
                let is_flat =
                    |it: &FunctionArg| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if is_flat(it));
                match args {
                    FunctionArguments::List(list) => {
                        is_among(SPLITS_TEXT) || is_among(KEEPS_FLAT) && list.args.iter().all(is_flat)
                    }
                    FunctionArguments::Subquery(_) => {
                        is_last && is_among("array") && self.is_flat_column(self.last_origin)
                    }
                    FunctionArguments::None => false,
                }
            }
            Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => {
                self.is_flat_column(bound_of(expr, scope).and_then(|column| column.field.origin))
            }
            other => matches!(other, Expr::Value(_)),
        }
    }

    fn is_flat_column(&self, column: Option<ColumnId>) -> bool {
        column.is_some_and(|(id, at)| self.is_flat_type(self.schema.table(id).columns[at].stored_type()))
    }

    fn is_flat_type(&self, data_type: &str) -> bool {
        let name = data_type.split(['(', '[', ' ']).next().unwrap_or_default();
        let is_built_in =
            functions::is_sortable(Postgres, name) || matches!(name, "varchar" | "json" | "jsonb" | "inet");
        let is_users = self.schema.has_type(name) || self.schema.named(name).next().is_some();
        // The walk gives a user's type its schema.
        let own_name =
            reveal(data_type.trim_end_matches("[]").rsplit('.').next().unwrap_or_default().trim_matches('"'));
        is_built_in && !is_users || self.schema.catalog.enums.contains(&own_name)
    }
}
