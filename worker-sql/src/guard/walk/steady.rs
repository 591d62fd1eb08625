//! Comparisons with values that are the same for every row, such as `now() - interval '1 day'`, go into a subquery too.

use sqlparser::ast::*;

use super::barrier::{Kind, unnested};
use super::fence::own_column;
use super::scope::Source;
use super::{Walker, descend};
use crate::guard::Dialect::{MySql, Postgres, Sqlite};
use crate::guard::text::is_parameter;

const CLOCKS: &str = "now current_date current_timestamp localtimestamp curdate utc_date utc_timestamp";
/// None gives a float or an `oid`, to which PostgreSQL would convert the column, and could fail.
const POSTGRES_FUNCTIONS: &str = "date_trunc make_date make_interval to_date to_timestamp lower upper";
const SQLITE_FUNCTIONS: &str = "date datetime julianday unixepoch";

impl Walker<'_> {
    /// SQL for a walked condition that is never true of NULLs, and whose failure does not depend on the rows.
    pub(super) fn steady_copy(&self, condition: &Expr, source: &Source) -> Option<String> {
        let mut values = Vec::new();
        if self.converts_strictly() || !self.compares_steadily(condition, source, &mut values) {
            return None;
        }
        // PostgreSQL runs a condition that uses no column once, before it reads a row. So a value fails there or nowhere.
        let trials = values.iter().filter(|_| self.dialect == Postgres).filter(|value| !is_settled(value));
        let trials: String = trials.map(|value| format!("pg_catalog.num_nulls({value}) >= 0 AND ")).collect();
        Some(format!("{trials}({condition})"))
    }

    fn compares_steadily<'e>(&self, condition: &'e Expr, source: &Source, values: &mut Vec<&'e Expr>) -> bool {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        let (column, others): (&Expr, Vec<&Expr>) = match unnested(condition) {
            Expr::BinaryOp { left, op: And | Or, right } => {
                return [left, right].into_iter().all(|side| descend(|| self.compares_steadily(side, source, values)));
            }
            Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => match own_column(left, source) {
                Some(_) => (left, vec![right]),
                None => (right, vec![left]),
            },
            Expr::AnyOp { left, compare_op: Eq, right, .. } => (left, vec![right]),
            Expr::Between { expr, negated: false, low, high } => (expr, vec![low, high]),
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => (expr, list.iter().collect()),
            _ => return false,
        };
        let kind = own_column(column, source).and_then(|column| self.kind(&column.field));
        values.extend(&others);
        kind.is_some_and(|kind| others.iter().all(|value| self.is_steady(value, kind)))
    }

    fn is_steady(&self, value: &Expr, column: Kind) -> bool {
        use BinaryOperator::{Divide, Minus, Multiply, Plus, StringConcat};
        let steady = |value: &Expr| descend(|| self.is_steady(value, column));
        let is_in = |list: &str, name: &str| list.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        match (unnested(value), self.dialect) {
            _ if self.is_bytes(value) => false,
            (Expr::Value(ValueWithSpan { value: Value::Placeholder(text), .. }), _) => {
                (is_parameter(text) && !self.is_typed_elsewhere(text)) || is_in(CLOCKS, text)
            }
            (Expr::Value(it), _) => {
                matches!(it.value, Value::Number(..) | Value::SingleQuotedString(_) | Value::Boolean(_) | Value::Null)
            }
            (Expr::TypedString(_), MySql) => true,
            (Expr::Function(Function { name, args, over: None, .. }), dialect) => {
                let name = name.to_string();
                let is_known = is_in(CLOCKS, &name)
                    || (dialect == Postgres && is_in(POSTGRES_FUNCTIONS, &name))
                    || (dialect == Sqlite && is_in(SQLITE_FUNCTIONS, &name));
                let is_steady =
                    |it: &FunctionArg| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if steady(it));
                is_known
                    && self.schema.function_schemas(&name.to_lowercase()).is_empty()
                    && match args {
                        FunctionArguments::List(list) => list.args.iter().all(is_steady),
                        other => *other == FunctionArguments::None,
                    }
            }
            // A date that is out of range is NULL there, but a number is an error.
            (Expr::BinaryOp { left, op: Plus | Minus, right }, MySql) => {
                matches!(&**right, Expr::Interval(interval) if steady(&interval.value))
                    && !matches!(unnested(left), Expr::Value(ValueWithSpan { value, .. }) if !is_in(CLOCKS, &value.to_string()))
                    && steady(left)
            }
            (Expr::BinaryOp { op: StringConcat, .. }, Sqlite) => false,
            // The result's conversion to a float could fail, and is no part of its trial.
            (Expr::BinaryOp { .. }, Postgres) if is_float(column) => false,
            (
                Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide | StringConcat, right },
                Postgres | Sqlite,
            ) => steady(left) && steady(right),
            (Expr::UnaryOp { op: UnaryOperator::Minus, expr }, Postgres | Sqlite) => steady(expr),
            (Expr::Interval(_), Postgres) => true,
            (Expr::Array(array), Postgres) => array.elem.iter().all(steady),
            (Expr::TypedString(typed), Postgres) => leaves_column_alone(&typed.data_type, column),
            (Expr::Cast { expr, data_type, .. }, Postgres) => leaves_column_alone(data_type, column) && steady(expr),
            _ => false,
        }
    }
}

/// PostgreSQL has a bare literal or parameter before it plans, and a second use could leave its type in doubt.
fn is_settled(value: &Expr) -> bool {
    matches!(unnested(value), Expr::Value(_))
}

/// Whether PostgreSQL compares the column with a value of this type by no conversion that could fail.
fn leaves_column_alone(data_type: &DataType, column: Kind) -> bool {
    let name = data_type.to_string().to_lowercase();
    match name.split(['(', '[', ' ']).next().unwrap_or_default() {
        "smallint" | "int" | "integer" | "bigint" | "int2" | "int4" | "int8" | "numeric" | "decimal" => true,
        "text" | "varchar" | "uuid" | "bool" | "boolean" | "date" | "time" | "timestamp" | "timestamptz"
        | "interval" => true,
        "real" | "double" | "float" | "float4" | "float8" => is_float(column),
        _ => column == Kind::Other("enum"),
    }
}

fn is_float(column: Kind) -> bool {
    matches!(column, Kind::Other("real" | "double precision"))
}
