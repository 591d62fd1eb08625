//! Which function a name calls, and whether that one is allowed.

use sqlparser::ast::*;

use super::scope::parts;
use super::{Result, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres};
use crate::guard::text::reveal;
use crate::guard::{Refusal, functions};

/// PostgreSQL's grammar has these itself, so they can be neither overloaded nor given a schema.
const SYNTAX: &[&str] = &["all", "any", "array", "coalesce", "greatest", "grouping", "least", "nullif", "row", "some"];

impl Walker<'_> {
    /// Checks that the function is allowed, and makes sure that the server will call that one.
    /// Returns the name, in lower case, of a built-in function.
    pub(super) fn function_name(&mut self, name: &mut ObjectName) -> Result<Option<String>> {
        let idents = parts(name)?;
        let mut names: Vec<_> = idents.iter().map(|ident| self.dialect.name(ident)).collect();
        let last = names.pop().unwrap_or_default();
        let (qualifier, lower) = (names.join("."), last.to_lowercase());
        let namesakes = self.schema.function_schemas(&lower);
        let is_syntax = self.dialect == Postgres && SYNTAX.contains(&&*lower);
        let is_overloadable = self.dialect == Postgres
            && !(self.in_view() || is_syntax)
            && qualifier.is_empty()
            && functions::is_built_in(Postgres, &last);
        if is_overloadable {
            return self.overloaded(name, lower);
        }
        let listed = namesakes.iter().find(|schema| {
            (qualifier.is_empty() || self.dialect.same_name(schema, &qualifier))
                && self.guard.rules.allows_function(schema, &last)
        });
        if let Some(schema) = listed {
            if qualifier.is_empty() && !self.guard.rules.allows_function("", &last) {
                *name = vec![self.dialect.ident(schema), self.dialect.ident(&last)].into();
            }
            self.findings.calls_user_functions = true;
            return Ok(None);
        }
        // In quotes, MySQL looks a name up among the stored functions.
        let spelled_plainly = match self.dialect {
            Postgres => last == lower && matches!(&*qualifier, "" | "pg_catalog"),
            _ => qualifier.is_empty() && idents.iter().all(|ident| ident.quote_style.is_none()),
        };
        let shadowed = !namesakes.is_empty()
            && (matches!(self.dialect, MySql | Oracle)
                || (self.dialect == Postgres && self.in_view() && qualifier.is_empty() && !is_syntax)
                || (is_syntax && (idents.len() > 1 || idents[0].quote_style.is_some())));
        if spelled_plainly && !shadowed && functions::is_built_in(self.dialect, &lower) {
            self.measures_rows |= lower == "pg_column_size" && !self.in_view();
            if self.dialect == Postgres && !namesakes.is_empty() && !is_syntax {
                *name = vec![Ident::new("pg_catalog"), self.dialect.ident(&lower)].into();
            }
            return Ok(Some(lower));
        }
        // An entry without a schema does not cover `x.name(…)`, where `x` could be a column with such a method.
        let by_name_alone = self.guard.rules.allows_function("", &last);
        if self.guard.rules.allows_function(&qualifier, &last) && by_name_alone == qualifier.is_empty() {
            self.findings.calls_user_functions = true;
            return Ok(None);
        }
        if !self.in_view() {
            return Err(Refusal::Function(reveal(&name.to_string())));
        }
        // MySQL writes these into a definition that has WITH ROLLUP, and does not read them back.
        if self.dialect == MySql
            && namesakes.is_empty()
            && matches!(&*lower, "rollup_group_item" | "rollup_sum_switcher")
        {
            self.findings.unrepeatable = true;
            return Ok(None);
        }
        // The function could read a masked table by itself.
        self.findings.calls_user_functions = true;
        if self.schema.has_masks() {
            let label: std::sync::Arc<str> = format!("the result of {last}()").into();
            self.findings.masked = Some(label.clone());
            self.derive_from(label);
        }
        Ok(None)
    }

    /// PostgreSQL chooses among a built-in function and its namesakes on the search path by the types of the arguments.
    /// That is left to it only if all are allowed. Returns the same as [`Self::function_name`].
    fn overloaded(&mut self, name: &mut ObjectName, plain: String) -> Result<Option<String>> {
        let (namesakes, catalog) = (self.schema.function_schemas(&plain), &self.schema.catalog);
        let rivals = Vec::from_iter(namesakes.iter().filter(|schema| catalog.search_path.contains(schema)));
        let are_allowed = rivals.iter().all(|schema| self.guard.rules.allows_function(schema, &plain));
        let has_citext = catalog.citext_functions.contains(&plain);
        self.measures_rows |= plain == "pg_column_size";
        if are_allowed && !rivals.is_empty() {
            self.findings.calls_user_functions = true;
            return Ok(None);
        }
        if !(namesakes.is_empty() || are_allowed && has_citext) {
            // The built-in one would take a `citext` for a text, and mind its case.
            let mut columns = self.findings.tables.iter().flat_map(|&id| &self.schema.table(id).columns);
            if has_citext && columns.any(|column| column.stored_type().contains("citext")) {
                return Err(Refusal::Function(plain));
            }
            *name = vec![Ident::new("pg_catalog"), self.dialect.ident(&plain)].into();
        }
        Ok(Some(plain))
    }
}
