//! Which function a name calls, and whether that one is allowed.

use sqlparser::ast::*;

use super::scope::parts;
use super::{Result, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::text::{bare_calls, has_several_arguments, reveal};
use crate::guard::{Refusal, functions};

/// PostgreSQL's grammar has these itself, so they can be neither overloaded nor given a schema.
const SYNTAX: &[&str] = &["all", "any", "array", "coalesce", "greatest", "grouping", "least", "nullif", "row", "some"];

/// So it has these, unless they are quoted.
const KEYWORDS: &[&str] = &["extract", "position", "substring", "trim", "xmlconcat"];
/// Whether it has these depends on the version or on the arguments.
const SOMETIMES_KEYWORDS: &str = "json json_array json_arrayagg json_exists json_object json_objectagg json_query \
                                  json_scalar json_serialize json_value merge_action normalize overlay";

impl Walker<'_> {
    /// Keeps a function that is added later from standing in for a built-in one. On PostgreSQL a call gets its schema.
    /// Where it cannot, its name is noted, to be looked up when the statement runs.
    pub(super) fn bind_calls(&mut self, tree: &str) -> String {
        let (mut bound, mut copied) = (String::with_capacity(tree.len()), 0);
        for place in bare_calls(self.dialect, tree) {
            let name = tree[place.clone()].to_ascii_lowercase();
            let is_open = match self.dialect {
                _ if !functions::is_built_in(self.dialect, &name) => false,
                Sqlite => false,
                // Only a table function of a user's goes without its schema.
                SqlServer => matches!(&*name, "generate_series" | "string_split"),
                MySql | Oracle => !functions::is_in_every_version(self.dialect, &name),
                Postgres if [SYNTAX, KEYWORDS].concat().contains(&&*name) => false,
                Postgres if functions::is_value_keyword(Postgres, &name) => false,
                // In a FROM, the bare name then stands for one built-in call on each.
                Postgres if name == "unnest" && has_several_arguments(&tree[place.end..]) => true,
                Postgres if self.must_stay_bare(&name) => true,
                Postgres => {
                    if self.guard.has_secrets() || !self.schema.function_schemas(&name).is_empty() {
                        bound.extend([&tree[copied..place.start], "pg_catalog."]);
                        copied = place.start;
                    }
                    false
                }
            };
            self.open_calls.extend(is_open.then_some(name));
        }
        bound + &tree[copied..]
    }

    /// PostgreSQL: whether a schema would change what the call of a built-in name means, or keep it from an allowed namesake.
    pub(super) fn must_stay_bare(&self, name: &str) -> bool {
        let (catalog, rules) = (&self.schema.catalog, &self.guard.rules);
        let mut rivals = self.schema.function_schemas(name).iter().filter(|it| catalog.search_path.contains(it));
        let has_allowed = catalog.citext_functions.iter().any(|it| it == name)
            || catalog.search_path.iter().any(|schema| rules.allows_function(schema, name));
        SOMETIMES_KEYWORDS.split(' ').any(|it| it == name)
            || (has_allowed || self.guard.is_cockroach) && rivals.all(|schema| rules.allows_function(schema, name))
    }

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
            self.open_calls.extend(idents[0].quote_style.map(|_| lower.clone()));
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
            self.open_calls.extend(idents[0].quote_style.filter(|_| is_syntax).map(|_| lower.clone()));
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
