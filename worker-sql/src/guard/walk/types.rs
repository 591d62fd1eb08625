//! The types that a statement names, and those that could name a table.

use sqlparser::ast::*;

use super::scope::parts;
use super::{Result, Walker};
use crate::guard::Dialect::Postgres;
use crate::guard::text::reveal;
use crate::guard::{Column, Refusal, functions};

impl Walker<'_> {
    /// Beside such a column PostgreSQL would turn any number into the name of a table. So it is read as text.
    pub(super) fn type_for_names(&self, column: &Column) -> Option<&'static str> {
        let is_needed = column.holds_names && !(self.in_view() || self.guard.rules.allow_list.is_empty());
        is_needed.then(|| if column.stored_type().ends_with("[]") { "text[]" } else { "text" })
    }

    /// On PostgreSQL every table is also a type, and the `reg*` types look hidden objects up by name.
    pub(super) fn data_type(&self, data_type: &mut DataType) -> Result<()> {
        use DataType as T;
        let is_built_in = |name: &str| functions::is_built_in_type(self.dialect, name);
        let mut own = None;
        // It gets its schema, so that no table or other type can come before it.
        let mut is_own = |schema: Option<&String>, name: &str| {
            let mut schemas = schema.map_or(&self.schema.catalog.search_path[..], std::slice::from_ref).iter();
            let found = schemas.find(|it| self.schema.type_schemas(name).contains(it));
            own = found.map(|schema| ObjectName::from(vec![Postgres.ident(schema), Postgres.ident(name)]));
            own.is_some()
        };
        let allowed = match &mut *data_type {
            _ if self.in_view() => true,
            T::Array(ArrayElemTypeDef::SquareBracket(inner, _) | ArrayElemTypeDef::Qualified(inner, _))
            | T::Collate(inner, _) => {
                return self.data_type(inner);
            }
            T::Custom(name, modifiers) => {
                let names: Vec<_> = parts(name)?.iter().map(|ident| self.dialect.name(ident)).collect();
                let plain = |text: String| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b' ' || b == b'-');
                let known = match (self.dialect, &names[..]) {
                    (Postgres, [only]) => {
                        // In quotes, a word of the grammar is a name like any other.
                        let is_word =
                            name.0.iter().all(|part| part.as_ident().is_some_and(|it| it.quote_style.is_none()));
                        is_built_in(only) && (is_word || self.schema.named(only).next().is_none()) || is_own(None, only)
                    }
                    (Postgres, [schema, name]) if schema == "pg_catalog" => is_built_in(name),
                    (Postgres, [schema, name]) => is_own(Some(schema), name),
                    (_, [name]) => is_built_in(&name.to_lowercase()),
                    _ => false,
                };
                known && modifiers.iter().all(|modifier| plain(modifier.to_string()))
            }
            T::Regclass
            | T::Array(_)
            | T::Table(_)
            | T::NamedTable { .. }
            | T::Map(..)
            | T::Tuple(_)
            | T::Nested(_) => false,
            T::Object(_) | T::Enum(..) | T::Struct(..) | T::Union(_) | T::Nullable(_) | T::LowCardinality(_) => false,
            _ if self.dialect != Postgres => true,
            other => {
                let name = other.to_string().to_lowercase();
                let word = name.split([' ', '(']).next().unwrap_or_default();
                let is_alias =
                    name == "double precision" || self.guard.is_cockroach && matches!(word, "string" | "bytes");
                is_built_in(word)
                    || is_alias
                    || word == name.split('(').next().unwrap_or_default() && is_own(None, word)
            }
        };
        if !allowed {
            return Err(Refusal::Type(reveal(&data_type.to_string())));
        }
        match (own, data_type) {
            (Some(own), T::Custom(name, _)) => *name = own,
            (Some(own), other) => {
                let text = other.to_string();
                let modifiers = text.find('(').map_or("", |at| &text[at..]);
                *other = T::Custom(Ident::new(format!("{own}{modifiers}")).into(), Vec::new());
            }
            (None, _) => {}
        }
        Ok(())
    }
}
