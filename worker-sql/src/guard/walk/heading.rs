//! The names that engines give to the items of a select list that have no alias.

use sqlparser::ast::*;

use super::Walker;
use super::query::Position;
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::text::{idioms, reveal};

impl Walker<'_> {
    /// The name that the engine would give to an expression. Empty leaves the naming to the server.
    pub(super) fn heading(&mut self, expr: &Expr, position: Position) -> String {
        let longest = match (self.dialect, position) {
            (SqlServer, _) => return String::new(),
            (Postgres, _) => {
                let name = self.postgres_heading(expr);
                return if name.is_empty() && position != Position::Top { "?column?".into() } else { name };
            }
            (Sqlite | MySql, _)
                if position != Position::Top
                    && let Some(column) = self.naming_column(expr) =>
            {
                return self.dialect.name(column);
            }
            (Sqlite, _) | (MySql, Position::Top) => 255,
            (MySql, _) => 64,
            (Oracle, _) => 30,
        };
        let text = match expr {
            Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) if self.dialect == MySql => {
                reveal(text)
            }
            _ => reveal(&expr.to_string()),
        };
        let text = text.trim();
        let fits = |c: char| {
            self.dialect == Sqlite || (!c.is_control() && c <= '\u{ffff}' && (c, self.dialect) != ('"', Oracle))
        };
        match !text.is_empty() && text.chars().all(fits) {
            true if text.len() <= longest => text.into(),
            true if position == Position::Top => text[..text.floor_char_boundary(longest)].trim_end().into(),
            _ => self.unique_name("expression"),
        }
    }

    /// SQLite looks through COLLATE for the name of a subquery's column, and MySQL through a plus sign.
    fn naming_column<'e>(&self, mut expr: &'e Expr) -> Option<&'e Ident> {
        loop {
            match (expr, self.dialect) {
                (Expr::Nested(inner), _)
                | (Expr::Collate { expr: inner, .. }, Sqlite)
                | (Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner }, MySql) => expr = inner,
                (Expr::Identifier(ident), _) => return Some(ident),
                (Expr::CompoundIdentifier(idents), _) => return idents.last(),
                _ => return None,
            }
        }
    }

    pub(super) fn postgres_heading(&self, expr: &Expr) -> String {
        let last = |name: &ObjectName| {
            let mut ident = name.0.last()?.as_ident()?.clone();
            idioms::take_rider(&mut ident);
            Some(self.dialect.name(&ident))
        };
        let type_name = |mut data_type: &DataType| {
            while let DataType::Array(
                ArrayElemTypeDef::SquareBracket(inner, _) | ArrayElemTypeDef::Qualified(inner, _),
            ) = data_type
            {
                data_type = inner;
            }
            match data_type {
                DataType::Custom(name, _) => last(name).unwrap_or_default(),
                other => internal_name(other),
            }
        };
        // The outermost cast or CASE names the item only if nothing within it does.
        let (mut expr, mut fallback) = (expr, None);
        loop {
            let name = match expr {
                Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => {
                    expr = inner;
                    continue;
                }
                Expr::Cast { expr: inner, data_type, .. } => {
                    (expr, fallback) = (inner, fallback.or_else(|| Some(type_name(data_type))));
                    continue;
                }
                Expr::Case { else_result: Some(inner), .. } => {
                    (expr, fallback) = (inner, fallback.or_else(|| Some("case".into())));
                    continue;
                }
                Expr::CompoundFieldAccess { root, access_chain } => {
                    let field = access_chain.iter().rev().find_map(|access| match access {
                        AccessExpr::Dot(field) => Some(field),
                        AccessExpr::Subscript(_) => None,
                    });
                    expr = field.unwrap_or(root);
                    continue;
                }
                Expr::Subquery(query) => match query.body.as_select().and_then(|select| select.projection.first()) {
                    Some(SelectItem::UnnamedExpr(inner)) => {
                        (expr, fallback) = (inner, None);
                        continue;
                    }
                    Some(SelectItem::ExprWithAlias { alias, .. }) => return self.dialect.name(alias),
                    _ => "",
                },
                Expr::Identifier(ident) => return self.dialect.name(ident),
                Expr::CompoundIdentifier(idents) => {
                    return idents.last().map(|ident| self.dialect.name(ident)).unwrap_or_default();
                }
                Expr::Function(function) => return last(&function.name).unwrap_or_default(),
                Expr::BinaryOp { right, .. } if matches!(&**right, Expr::Value(ValueWithSpan { value: Value::Number(text, _), .. }) if text == "AT LOCAL") => {
                    "timezone"
                }
                Expr::Array(_) => "array",
                Expr::AtTimeZone { .. } => "timezone",
                Expr::Ceil { .. } => "ceil",
                Expr::Exists { negated: false, .. } => "exists",
                Expr::Extract { .. } => "extract",
                Expr::Floor { .. } => "floor",
                Expr::Overlay { .. } => "overlay",
                Expr::Position { .. } => "position",
                Expr::Substring { shorthand: true, .. } => "substr",
                Expr::Substring { .. } => "substring",
                Expr::Trim { trim_where: Some(TrimWhereField::Leading), .. } => "ltrim",
                Expr::Trim { trim_where: Some(TrimWhereField::Trailing), .. } => "rtrim",
                Expr::Trim { .. } => "btrim",
                Expr::Tuple(_) => "row",
                Expr::Case { .. } => return fallback.unwrap_or_else(|| "case".into()),
                Expr::Interval(_) => return fallback.unwrap_or_else(|| "interval".into()),
                Expr::TypedString(typed) => return fallback.unwrap_or_else(|| type_name(&typed.data_type)),
                _ => return fallback.unwrap_or_default(),
            };
            return name.into();
        }
    }
}

/// PostgreSQL's own name for a type that the standard spells otherwise.
fn internal_name(data_type: &DataType) -> String {
    let spelled = data_type.to_string().to_lowercase();
    let first = spelled.split([' ', '(']).next().unwrap_or_default();
    let (varies, has_zone) = (spelled.contains(" varying"), spelled.contains(" with "));
    let name = match first {
        "smallint" => "int2",
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "real" => "float4",
        "float" if matches!(data_type, DataType::Float(ExactNumberInfo::Precision(..=24))) => "float4",
        "double" | "float" => "float8",
        "dec" | "decimal" => "numeric",
        "boolean" => "bool",
        "char" | "character" if varies => "varchar",
        "char" | "character" => "bpchar",
        "bit" if varies => "varbit",
        "time" if has_zone => "timetz",
        "timestamp" if has_zone => "timestamptz",
        other => other,
    };
    name.into()
}
