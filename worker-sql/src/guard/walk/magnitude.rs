//! Proves from the types of its columns that a view's arithmetic cannot overflow, on PostgreSQL and MySQL.

use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};
use super::scope::Scope;
use super::{Walker, values_of};
use crate::guard::Dialect::{MySql, Postgres};

/// More than any table has.
const MOST_ROWS: f64 = 1e12;
/// MySQL's limit. PostgreSQL's is far higher.
const LARGEST_DECIMAL: f64 = 1e65;
const LARGEST_INTEGER: f64 = 9e18;

/// An operation has the greater sort of its operands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Signed,
    Unsigned,
    Decimal,
}

/// For a decimal the size counts all its digits, so it also bounds what dividing by it can give.
#[derive(Clone, Copy)]
struct Number {
    sort: Sort,
    size: f64,
}

impl Walker<'_> {
    /// Takes a walked expression.
    pub(super) fn is_bounded(&self, expr: &Expr, scope: &Scope) -> bool {
        matches!(self.dialect, Postgres | MySql) && self.number(expr, scope).is_some()
    }

    fn number(&self, expr: &Expr, scope: &Scope) -> Option<Number> {
        use BinaryOperator::{Divide, Minus, Multiply, Plus};
        let of = |expr: &Expr| super::descend(|| self.number(expr, scope));
        let widest = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.map(of).try_fold(Number { sort: Sort::Signed, size: 1.0 }, |all, one| {
                one.map(|one| Number { sort: all.sort.max(one.sort), size: all.size.max(one.size) })
            })
        };
        let decimal = |size: f64| (size < LARGEST_DECIMAL).then_some(Number { sort: Sort::Decimal, size });
        let integer = |size: f64| {
            (self.dialect == MySql && size < LARGEST_INTEGER).then_some(Number { sort: Sort::Signed, size })
        };
        // It may grow, change its sign, or get more digits. MySQL computes in eight bytes, whatever the operands have.
        let rounded = |number: Number, growth: f64| match number.sort {
            Sort::Decimal => decimal(number.size * growth),
            Sort::Signed => integer(number.size * growth),
            Sort::Unsigned => None,
        };
        match unnested(expr) {
            Expr::Value(value) => match &value.value {
                Value::Null => Some(Number { sort: Sort::Signed, size: 1.0 }),
                Value::Number(text, _) => {
                    let size = 10f64.powi(text.len().try_into().ok()?);
                    let is_plain = text.bytes().all(|it| it.is_ascii_digit() || it == b'.') && size < LARGEST_INTEGER;
                    is_plain
                        .then_some(Number { sort: if text.contains('.') { Sort::Decimal } else { Sort::Signed }, size })
                }
                _ => {
                    let (id, at) = bound_of(expr, scope)?.field.origin.filter(|_| !self.findings.mixes_columns)?;
                    stored_number(self.schema.table(id).columns.get(at)?.stored_type())
                }
            },
            Expr::Cast { expr, data_type: DataType::Numeric(ExactNumberInfo::None), .. } => decimal(of(expr)?.size),
            Expr::Cast { expr, data_type: DataType::Numeric(digits) | DataType::Decimal(digits), .. } => {
                let (all, scale) = match *digits {
                    ExactNumberInfo::PrecisionAndScale(all, scale) => {
                        (i32::try_from(all).ok()?, u16::try_from(scale).ok()?)
                    }
                    _ => return None,
                };
                // MySQL clips what does not fit.
                let fits = self.dialect == MySql || of(expr)?.size < 10f64.powi(all - i32::from(scale));
                decimal(10f64.powi(all)).filter(|_| fits)
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => rounded(of(expr)?, 1.0),
            // MySQL may make an integer of it, even an unsigned one.
            Expr::Ceil { expr, .. } | Expr::Floor { expr, .. } if self.dialect == Postgres => rounded(of(expr)?, 1.0),
            Expr::Case { conditions, else_result, .. } => {
                widest(&mut conditions.iter().map(|it| &it.result).chain(else_result.as_deref()))
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
                name if !self.schema.function_schemas(name).is_empty() => None,
                "count" => Some(Number { sort: Sort::Signed, size: MOST_ROWS }),
                "coalesce" | "ifnull" | "min" | "max" | "greatest" | "least" => widest(&mut values_of(call)),
                "month" | "day" | "dayofmonth" | "to_days" | "datediff" if self.dialect == MySql => integer(1e7),
                "ceiling" if self.dialect == MySql => None,
                "if" => widest(&mut values_of(call).skip(1)),
                "abs" | "ceiling" | "round" | "trunc" | "truncate" => {
                    let scale = values_of(call).nth(1).map_or(Some(0.0), constant)?;
                    rounded(of(values_of(call).next()?)?, 10f64.powf(scale))
                }
                "nullif" => of(values_of(call).next()?),
                // PostgreSQL adds integers of four bytes in eight, which takes over 2^32 rows to overflow.
                name @ ("sum" | "avg") => decimal(widest(&mut values_of(call))?.size * MOST_ROWS).map(|sum| {
                    let is_exact = self.dialect == MySql
                        || name == "avg"
                        || values_of(call).filter_map(of).all(|it| it.sort == Sort::Decimal);
                    if is_exact { sum } else { Number { sort: Sort::Signed, ..sum } }
                }),
                _ => None,
            },
            Expr::BinaryOp { left, op: op @ (Plus | Minus | Multiply | Divide), right } => {
                let (one, other) = (of(left)?, of(right)?);
                let size = if matches!(op, Plus | Minus) { one.size + other.size } else { one.size * other.size };
                match (one.sort.max(other.sort), self.dialect) {
                    (_, MySql) if *op == Divide => decimal(size),
                    _ if *op == Divide && !is_never_zero(right) => None,
                    (Sort::Decimal, _) => decimal(size),
                    (Sort::Signed, _) => integer(size),
                    (Sort::Unsigned, _) => None,
                }
            }
            _ => None,
        }
    }
}

fn stored_number(data_type: &str) -> Option<Number> {
    let mut words = data_type.split(['(', ',', ')', ' ']);
    let integer = |bits| {
        Some(match data_type.contains("unsigned") {
            true => Number { sort: Sort::Unsigned, size: 2f64.powi(bits) },
            false => Number { sort: Sort::Signed, size: 2f64.powi(bits - 1) },
        })
    };
    match words.next()? {
        _ if data_type.ends_with(']') || data_type.contains(",-") => None,
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" => integer(32),
        "bigint" => integer(64),
        "decimal" | "numeric" => Some(Number { sort: Sort::Decimal, size: 10f64.powi(words.next()?.parse().ok()?) }),
        _ => None,
    }
}

fn is_never_zero(divisor: &Expr) -> bool {
    match unnested(divisor) {
        Expr::Cast { expr, data_type: DataType::Numeric(ExactNumberInfo::None), .. } => is_never_zero(expr),
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("nullif") => {
            values_of(call).nth(1).and_then(constant) == Some(0.0)
        }
        other => constant(other).is_some_and(|number| number != 0.0),
    }
}

fn constant(expr: &Expr) -> Option<f64> {
    match unnested(expr) {
        Expr::Cast { expr, data_type: DataType::Numeric(ExactNumberInfo::None), .. } => constant(expr),
        Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) => text.parse().ok(),
        _ => None,
    }
}
