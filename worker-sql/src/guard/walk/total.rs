//! The forms in a view that cannot fail, whatever a row holds.

use std::ops::ControlFlow::{Break, Continue};

use sqlparser::ast::*;

use super::barrier::{Kind, bound_of, unnested};
use super::dives::stored;
use super::scope::Scope;
use super::{Walker, values_of};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::schema::ColumnId;

/// These take any value of their type.
const TOTAL: &str = "count min max sum avg coalesce nullif ifnull nvl lower upper length octet_length char_length trim btrim ltrim rtrim \
                     lcase ucase isnull any all some date datetime strftime julianday year month unnest \
                     concat concat_ws md5 initcap row_number rank dense_rank bool_and bool_or";
/// A value that does not fit one of these is only a warning in a read.
const MYSQL_TOTAL_CASTS: &str = "binary char date decimal double signed time unsigned year";
const MYSQL_DATE_PARTS: &str = "date_format dayname dayofmonth dayofweek hour monthname quarter week weekday yearweek";

impl Walker<'_> {
    pub(super) fn uses_type(&self, expr: &Expr, scope: &Scope, is_type: fn(&str) -> bool) -> bool {
        let has_type =
            |(id, at): ColumnId| self.schema.table(id).columns.get(at).is_some_and(|it| is_type(it.stored_type()));
        has(expr, |part| bound_of(part, scope).is_some_and(|it| stored(&it.field).any(has_type)))
    }

    /// Whether it has a result for all operands.
    pub(super) fn is_total(&self, expr: &Expr, scope: &Scope) -> bool {
        use BinaryOperator::*;
        let is_typed = |operand| self.column_kind(operand, scope).is_some_and(|kind| kind != Kind::Text);
        let uses = |is_type: fn(&str) -> bool| self.uses_type(expr, scope, is_type);
        // These two convert a text row by row.
        let compares = || match expr {
            _ if !matches!(self.dialect, SqlServer | Oracle) => true,
            Expr::BinaryOp { left, right, .. } if is_typed(left) && matches!(**right, Expr::Function(_)) => true,
            _ => self.compares_safely(expr, scope),
        };
        match expr {
            Expr::BinaryOp { op: And | Or, .. } | Expr::UnaryOp { op: UnaryOperator::Not, .. } => true,
            Expr::BinaryOp { op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. } => compares(),
            Expr::AnyOp { compare_op, right, .. } | Expr::AllOp { compare_op, right, .. } => match compare_op {
                Eq | NotEq | Lt | LtEq | Gt | GtEq => compares(),
                PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => is_constant(right, scope),
                _ => false,
            },
            Expr::Between { .. } | Expr::In { .. } => compares(),
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => compares(),
            Expr::BinaryOp { .. } if super::strict_mode::negated(expr).is_some() => true,
            // A `json` is parsed anew, and may hold what no text can.
            Expr::BinaryOp { op: Arrow | LongArrow, .. } => self.dialect == Postgres && !uses(|it| it == "json"),
            Expr::BinaryOp { op: StringConcat, .. } => !uses(|it| it.ends_with(']')),
            Expr::Trim { .. } => !uses(|it| it.contains("binary") || it.contains("blob")) || self.dialect != MySql,
            Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo, .. } => self.dialect == Sqlite,
            Expr::Like { escape_char: Some(escape), .. } if !is_constant(escape, scope) => false,
            Expr::BinaryOp { op: PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch, right: it, .. }
            | Expr::Like { pattern: it, .. }
            | Expr::ILike { pattern: it, .. } => {
                matches!(unnested(it), Expr::Prefixed { .. })
                    || it.to_string().starts_with('\'') && is_constant(it, scope)
            }
            Expr::BinaryOp { op, .. } => matches!(op, AtArrow | ArrowAt),
            Expr::Cast { expr, data_type: DataType::Date | DataType::Numeric(ExactNumberInfo::None), .. }
                if is_typed(expr) =>
            {
                true
            }
            Expr::Cast { expr, data_type: DataType::Date, .. } if self.dialect == Postgres => {
                matches!(unnested(expr), Expr::Function(call) if call.name.to_string() == "date_trunc")
            }
            Expr::Cast { expr, data_type: DataType::Timestamp(..), .. } if self.dialect == Postgres => {
                self.column_kind(unnested(expr), scope) == Some(Kind::Other("date"))
            }
            Expr::Extract { .. } => matches!(self.dialect, Postgres | MySql),
            Expr::Cast { data_type, .. } if self.dialect == MySql => {
                let name = data_type.to_string().to_lowercase();
                MYSQL_TOTAL_CASTS.split(' ').any(|total| name.starts_with(total))
            }
            Expr::Cast { data_type, .. } => self.dialect == Sqlite || *data_type == DataType::Text,
            Expr::Function(function) => {
                let name = function.name.to_string().to_lowercase();
                let are_constant_but =
                    |free| values_of(function).enumerate().all(|(at, it)| at == free || is_constant(it, scope));
                match &*name {
                    name if !self.schema.function_schemas(name).is_empty() => false,
                    // The second is an encoding.
                    "length" => values_of(function).count() == 1,
                    // It adds in the column's own type, which overflows.
                    "sum" | "avg" if self.dialect == SqlServer => false,
                    "date_trunc" | "date_part" => are_constant_but(1),
                    "to_char" => self.dialect == Postgres && are_constant_but(0),
                    name if self.dialect == MySql && MYSQL_DATE_PARTS.split(' ').any(|part| part == name) => true,
                    name => TOTAL.split(' ').any(|total| total == name),
                }
            }
            // It fails if it has two rows.
            Expr::Subquery(query) => {
                let counts = |select: &Select| {
                    matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
                        && select.projection.iter().all(|item| {
                            let item = item.to_string().to_lowercase();
                            ["count(", "min(", "max("].iter().any(|name| item.starts_with(name))
                                && !item.contains(" over ")
                        })
                };
                self.dialect == Sqlite || query.body.as_select().is_some_and(counts)
            }
            Expr::Nested(_) | Expr::Value(_) | Expr::Tuple(_) | Expr::Exists { .. } | Expr::Case { .. } => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsTrue(_) | Expr::IsNotTrue(_) => true,
            Expr::IsFalse(_) | Expr::IsNotFalse(_) | Expr::Collate { .. } => true,
            _ => false,
        }
    }
}

pub(super) fn is_constant(expr: &Expr, scope: &Scope) -> bool {
    !has(expr, |part| matches!(part, Expr::Subquery(_) | Expr::Function(_)) || bound_of(part, scope).is_some())
}

pub(super) fn has(expr: &Expr, is_such: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(expr, |part| if is_such(part) { Break(()) } else { Continue(()) }).is_break()
}
