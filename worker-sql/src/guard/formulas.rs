//! Tells whether a virtual column can fail as it is read. No write has tried it on the rows that are older than it.

use std::sync::PoisonError;

use sqlparser::ast::{BinaryOperator, DataType, Expr, SelectItem, Statement, UnaryOperator, Value};

use super::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use super::schema::ColumnId;
use super::text::{mentions, reveal};
use super::views::MAX_VIEW_DEPTH;
use super::walk::{values_of, with_stack_for};
use super::{Column, Guard, Table};

/// In a formula, they fail on the text `now`.
const SQLITE_DATES: [&str; 4] = ["date", "datetime", "julianday", "strftime"];

impl Guard {
    pub(super) fn may_fail_to_compute(&self, (id, at): ColumnId, depth: usize) -> bool {
        let (dialect, table) = (self.schema.dialect, self.schema.table(id));
        let column = table.columns.get(at).filter(|it| it.is_virtual || matches!(dialect, SqlServer | Oracle));
        let Some((column, formula)) = column.and_then(|it| Some((it, it.generated.as_ref()?))) else { return false };
        // MySQL has computed it for each row of an index.
        if dialect == MySql && table.indexes.iter().any(|index| index.columns.contains(&column.name)) {
            return false;
        }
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
                || !self.fits_its_type(table, column, &sql)
                || self
                    .walk_on_table(id, &sql, depth + 1, |walker| walker.finish().ok())
                    .is_none_or(|found| found.computation_may_fail);
            formulas().insert((id, at), may_fail);
            may_fail
        })
    }

    /// Whether the conversion to the column's type, which a formula does not show, cannot fail. `query` selects the formula.
    fn fits_its_type(&self, table: &Table, column: &Column, query: &str) -> bool {
        let takes_anything = match self.schema.dialect {
            SqlServer => true,
            Postgres => matches!(&*column.data_type, "boolean" | "text" | "character varying"),
            _ => column.takes_any_type,
        };
        let fits = || {
            let Statement::Query(query) = self.schema.parse(query).ok()?.statement else { return None };
            let SelectItem::UnnamedExpr(formula) = query.body.as_select()?.projection.first()? else { return None };
            Some(self.fits(formula, table, column))
        };
        takes_anything || with_stack_for(query, fits).unwrap_or_default()
    }

    fn fits(&self, value: &Expr, table: &Table, column: &Column) -> bool {
        use BinaryOperator::{And, Eq, Gt, GtEq, Is, IsNot, Lt, LtEq, NotEq, Or, Spaceship};
        let (dialect, fits) = (self.schema.dialect, |part: &Expr| self.fits(part, table, column));
        // MySQL refuses to store a zero date.
        let takes_any_date = column.data_type == "date" && (dialect != MySql || self.schema.catalog.is_mariadb);
        match value {
            Expr::Nested(inner) | Expr::Prefixed { value: inner, .. } => fits(inner),
            Expr::Trim { expr, .. } => column.character_set.is_some() && fits(expr),
            Expr::Case { conditions, else_result, .. } => {
                conditions.iter().map(|it| &it.result).chain(else_result.as_deref()).all(fits)
            }
            Expr::BinaryOp { op: And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. }
            | Expr::UnaryOp { op: UnaryOperator::Not, .. }
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Between { .. }
            | Expr::In { .. }
            | Expr::Like { .. } => integer_bytes(column).is_some() || column.data_type.starts_with("bit"),
            Expr::Cast { data_type: DataType::Date, .. } => takes_any_date,
            Expr::Value(constant) => match &constant.value {
                Value::Null => true,
                Value::Number(digits, _)
                    if (digits == "0" || digits == "1" && has_units(column))
                        && ["dec", "num", "double", "float", "real"]
                            .iter()
                            .any(|it| column.data_type.to_lowercase().starts_with(it)) =>
                {
                    true
                }
                Value::Number(digits, _) => digits.parse::<i8>().is_ok() && integer_bytes(column).is_some(),
                Value::Boolean(_) => integer_bytes(column).is_some(),
                Value::SingleQuotedString(text) => {
                    reveal(text).is_ascii() && characters(column) >= Some(reveal(text).len())
                }
                _ => false,
            },
            Expr::Identifier(name) => {
                let name = dialect.name(name);
                table.columns.iter().any(|it| dialect.same_name(&it.name, &name) && is_within(it, column))
            }
            Expr::Function(call) => match &*call.name.to_string().to_lowercase() {
                "coalesce" | "ifnull" | "nullif" => values_of(call).all(fits),
                "lcase" | "lower" | "ltrim" | "rtrim" | "ucase" | "upper" => {
                    column.character_set.is_some() && values_of(call).all(fits)
                }
                "date" => dialect == MySql && takes_any_date,
                "month" => integer_bytes(column).is_some(),
                "year" => integer_bytes(column) >= Some(2),
                "char_length" | "length" | "octet_length" => integer_bytes(column) >= Some(4),
                _ => false,
            },
            _ => false,
        }
    }
}

/// Whether each value of one column is one of the other too.
fn is_within(narrow: &Column, wide: &Column) -> bool {
    let [is_unsigned, stays_unsigned] = [narrow, wide].map(|column| column.data_type.contains("unsigned"));
    let is_smaller = |size: fn(&Column) -> Option<usize>| size(narrow).is_some_and(|own| size(wide) >= Some(own));
    narrow.character_set == wide.character_set
        && (narrow.data_type.eq_ignore_ascii_case(&wide.data_type)
            || is_smaller(characters)
            || characters(narrow) <= Some(16_383)
                && characters(narrow).is_some()
                && matches!(&*wide.data_type, "text" | "mediumtext" | "longtext")
            || is_unsigned == stays_unsigned && is_smaller(integer_bytes))
}

/// A `decimal(2,2)` holds no 1.
fn has_units(column: &Column) -> bool {
    let sizes = column.data_type.split(['(', ')']).nth(1).and_then(|sizes| sizes.split_once(','));
    sizes.is_none_or(|(precision, scale)| {
        precision.parse::<u16>().ok().zip(scale.parse::<u16>().ok()).is_some_and(|(all, after)| after < all)
    })
}

fn integer_bytes(column: &Column) -> Option<usize> {
    match &*column.data_type.split(['(', ' ']).next()?.to_lowercase() {
        "tinyint" => Some(1),
        "smallint" => Some(2),
        "mediumint" => Some(3),
        "int" | "integer" => Some(4),
        "bigint" => Some(8),
        _ => None,
    }
}

/// The most that a text with a declared length holds.
fn characters(column: &Column) -> Option<usize> {
    let (name, length) = column.data_type.split_once('(').unwrap_or((&column.data_type, ""));
    match &*name.to_lowercase() {
        "char" | "varchar" | "character varying" => length.strip_suffix(')')?.parse().ok(),
        _ => None,
    }
}
