//! Function calls, and the types that a statement names.

use sqlparser::ast::*;

use super::expr::{STAR_IN_BRACKETS, spreads};
use super::row_order::shows_row_order;
use super::scope::{Scope, parts};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::text::{idioms, reveal, verbatim};
use crate::guard::{Refusal, functions};

const FUNCTION: &str = "a function";
/// It gives a `regtype`. PostgreSQL would turn a number beside that into the name of any table.
pub(super) const TYPE_OF: &str = "pg_typeof";

/// PostgreSQL's grammar has these itself, so they can be neither overloaded nor given a schema.
const SYNTAX: &[&str] = &["all", "any", "array", "coalesce", "greatest", "grouping", "least", "nullif", "row", "some"];

/// SQLite's take their first argument for the number of a cursor, on any table of the statement.
const FULL_TEXT: &[&str] = &["bm25", "highlight", "matchinfo", "offsets", "snippet"];

/// These show a row as it is, so its redacted parts can pass through them.
const ROW_FORMATTERS: &[&str] = &["json_agg", "jsonb_agg", "row_to_json", "to_json", "to_jsonb"];

impl Walker<'_> {
    pub(super) fn call(&mut self, expr: &mut Expr, scope: &Scope) -> Result<Taint> {
        let Expr::Function(function) = expr else { return Err(Refusal::quoting(expr)) };
        if function.args == FunctionArguments::None {
            let name = parts(&function.name)?;
            let is_keyword = |word: &Ident| functions::is_value_keyword(self.dialect, &word.value.to_ascii_lowercase());
            if matches!(&name[..], [word] if is_keyword(word) || (self.in_view() && self.dialect == Postgres)) {
                return Ok(Taint::Clear);
            }
            if self.dialect == Postgres {
                return Err(Refusal::Function(reveal(&function.name.to_string())));
            }
            // The parser takes `localtime` for a function even where it is a column's name.
            *expr = Expr::CompoundIdentifier(name);
            return self.value(expr, scope);
        }
        if let Some(sql) = self.inserted_value(function, scope)? {
            *expr = verbatim(sql);
            return Ok(Taint::Clear);
        }
        let options = match function.name.0.last_mut() {
            Some(ObjectNamePart::Identifier(name)) => idioms::take_options(name),
            _ => None,
        };
        let mut shown = None;
        let taint = self.derived(|walker| {
            shown = walker.function(function, scope)?;
            Ok(())
        })?;
        if let (Some((before, after)), FunctionArguments::List(list)) = (options, &mut function.args) {
            let returning =
                list.clauses.pop_if(|clause| matches!(clause, FunctionArgumentClause::JsonReturningClause(_)));
            let returning = returning.map(|clause| clause.to_string()).unwrap_or_default();
            let all =
                FunctionArg::Unnamed(FunctionArgExpr::Expr(verbatim(format!("{list} {before} {returning} {after}"))));
            *list = FunctionArgumentList { duplicate_treatment: None, args: vec![all], clauses: Vec::new() };
        }
        let name = function.name.0.last().and_then(ObjectNamePart::as_ident);
        if self.dialect == Postgres && name.is_some_and(|name| self.dialect.name(name) == TYPE_OF) {
            *expr = verbatim(format!("CAST({function} AS text)"));
        }
        Ok(shown.unwrap_or(taint))
    }

    /// Returns the argument's taint if the function only formats it.
    fn function(&mut self, function: &mut Function, scope: &Scope) -> Result<Option<Taint>> {
        let Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment: _, over } =
            function;
        forbid([
            (*uses_odbc_syntax, "ODBC syntax"),
            (*parameters != FunctionArguments::None, "a second argument list"),
        ])?;
        let built_in = self.function_name(name)?.unwrap_or_default();
        if built_in.is_empty() || functions::tells_calls_apart(&built_in) {
            self.shows_order = Some("a clock, a seeded random number or a user's function in this write");
        }
        self.findings.may_fail |= built_in != "count" || filter.is_some() || over.is_some();
        self.weigh_call(&built_in, args);
        let was_in_aggregate = self.in_aggregate;
        // In a view, `count(*)` differs from row to row as a column does.
        self.column_uses += usize::from(self.in_view() && (over.is_some() || functions::may_aggregate(&built_in)));
        self.in_aggregate |= over.is_none() && self.aggregates(&built_in, args);
        let (mut shown, first) = (None, self.operands.len());
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => {
                let taint = self.subquery_value(query, scope)?;
                // An array shows how many rows there were.
                self.operands.extend(&self.arguments);
                self.use_clear(&taint, FUNCTION)?;
            }
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                let distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
                match (&*built_in, &mut args[..]) {
                    ("count" | "count_big", [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]) => {}
                    // It only tells a row from none, as after an outer join. A plan would give the row's width.
                    ("count", [FunctionArg::Unnamed(argument @ FunctionArgExpr::QualifiedWildcard(_))])
                        if self.dialect == Postgres && !distinct && !self.explains =>
                    {
                        if let FunctionArgExpr::QualifiedWildcard(name) = argument {
                            let present = self.presence(self.named_source(&parts(name)?, scope)?);
                            *argument = FunctionArgExpr::Expr(verbatim(present.ok_or_else(|| Refusal::quoting(name))?));
                        }
                    }
                    ("count", [FunctionArg::Unnamed(FunctionArgExpr::Expr(row @ Expr::Tuple(_)))])
                        if distinct && self.dialect == Postgres && !self.in_view() =>
                    {
                        for taint in self.row_members(row, scope)?.unwrap_or_default() {
                            self.use_identity(&taint, "a count", HashUse::Grouped)?;
                        }
                    }
                    ("count" | "grouping", args @ [_, _, ..])
                        if built_in == "grouping" || distinct && self.dialect == MySql =>
                    {
                        for argument in args {
                            let FunctionArg::Unnamed(argument) = argument else {
                                return Err(Refusal::quoting(argument));
                            };
                            let taint = self.argument(argument, scope)?;
                            self.use_identity(&taint, "a count", HashUse::Grouped)?;
                        }
                    }
                    ("count" | "count_big" | "grouping" | "grouping_id", [FunctionArg::Unnamed(argument)]) => {
                        let taint = self.argument(argument, scope)?;
                        self.use_identity(&taint, "a count", if distinct { HashUse::Grouped } else { HashUse::Shown })?;
                    }
                    (name, [FunctionArg::Unnamed(argument)]) if ROW_FORMATTERS.contains(&name) && !distinct => {
                        match self.argument(argument, scope)? {
                            taint @ Taint::PartlyRedacted(_) => shown = Some(taint),
                            taint => self.use_clear(&taint, FUNCTION)?,
                        }
                    }
                    (name, [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(unit))), rest @ ..])
                        if unit.quote_style.is_none()
                            && functions::is_unit_argument(self.dialect, name, &unit.value.to_ascii_lowercase()) =>
                    {
                        self.arguments(rest, scope)?;
                    }
                    ("row", args)
                        if args
                            .iter()
                            .any(|it| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if spreads(it))) =>
                    {
                        return Err(Refusal::unsupported(STAR_IN_BRACKETS));
                    }
                    (_, args) => self.arguments(args, scope)?,
                }
                clauses.iter_mut().try_for_each(|clause| self.argument_clause(clause, scope))?;
                if distinct {
                    self.note_self_comparison(first);
                }
                // Two operands may be compared with each other first.
                if built_in.starts_with("count") && self.operands.len() == first + 1 {
                    self.note_picking(first);
                }
            }
        }
        if self.dialect == Sqlite && FULL_TEXT.contains(&&*built_in) {
            (self.names_cursor, self.findings.names_cursor) = (!self.in_view(), true);
        }
        if self.dialect == Postgres && functions::returns_set(&built_in) {
            // It is a join.
            (self.findings.drops_rows, self.findings.combines_rows, self.returns_sets) = (true, true, true);
            self.note_row_source(first);
        }
        self.sort_keys(within_group, scope)?;
        if over.is_none() {
            self.note_extreme(&built_in, args, first);
        }
        // A function that is not built in may be an owner's aggregate.
        if (over.is_some() || built_in.is_empty() || functions::may_aggregate(&built_in))
            && !built_in.starts_with("count")
        {
            self.note_other_rows(first);
        }
        self.all_clear(filter.as_deref_mut(), scope, "FILTER")?;
        self.in_aggregate = was_in_aggregate;
        let window = over.as_mut().map(|window| self.over(window, scope)).transpose()?.unwrap_or_default();
        if self.in_view() && shows_row_order(&built_in, args, within_group, window) {
            self.note_shown_order();
        }
        Ok(shown)
    }

    pub(super) fn arguments(&mut self, arguments: &mut [FunctionArg], scope: &Scope) -> Result<()> {
        use FunctionArgOperator::{Assignment, Colon, RightArrow, Value};
        for argument in arguments {
            // Before `VALUE` or `:` stands a JSON key, which is an expression. Before `=>` stands a mere name.
            if let FunctionArg::Named { name, arg, operator: operator @ (Value | Colon) } = argument {
                let arg = std::mem::replace(arg, FunctionArgExpr::Wildcard);
                *argument =
                    FunctionArg::ExprNamed { name: Expr::Identifier(name.clone()), arg, operator: operator.clone() };
            }
            let value = match argument {
                FunctionArg::Unnamed(arg) => arg,
                FunctionArg::ExprNamed { name, arg, operator: Value | Colon } => {
                    self.clear(name, scope, FUNCTION)?;
                    arg
                }
                FunctionArg::Named { name: _, arg, operator: RightArrow | Assignment }
                | FunctionArg::ExprNamed { name: Expr::Identifier(_), arg, operator: RightArrow | Assignment }
                    if matches!(self.dialect, Postgres | Oracle) =>
                {
                    arg
                }
                other => return Err(Refusal::quoting(other)),
            };
            let taint = self.argument(value, scope)?;
            self.use_clear(&taint, FUNCTION)?;
        }
        Ok(())
    }

    fn argument(&mut self, argument: &mut FunctionArgExpr, scope: &Scope) -> Result<Taint> {
        match argument {
            FunctionArgExpr::Expr(expr) => self.value(expr, scope),
            FunctionArgExpr::QualifiedWildcard(name) => {
                let source = self.named_source(&parts(name)?, scope)?;
                let row = self.whole_row(source)?;
                // `ROW(t.*)` spreads the columns, so a clear row keeps that form.
                *argument = FunctionArgExpr::Expr(match (&source.qualifier, row.field.taint.masked_column()) {
                    (Some(qualifier), None) => verbatim(format!("{qualifier}.*")),
                    _ => verbatim(&*row.sql),
                });
                Ok(row.field.taint)
            }
            _ => Err(Refusal::unsupported("`*` as an argument of anything but COUNT")),
        }
    }

    fn argument_clause(&mut self, clause: &mut FunctionArgumentClause, scope: &Scope) -> Result<()> {
        use FunctionArgumentClause::*;
        match clause {
            IgnoreOrRespectNulls(_) | JsonNullClause(_) | OnOverflow(ListAggOnOverflow::Error) => Ok(()),
            OnOverflow(ListAggOnOverflow::Truncate { filler, with_count: _ }) => {
                self.all_clear(filler.as_deref_mut(), scope, FUNCTION)
            }
            Separator(value) => super::expr::literal(&value.value).map(drop),
            OrderBy(keys) => self.sort_keys(keys, scope),
            Limit(count) => self.clear(count, scope, "LIMIT"),
            JsonReturningClause(returning) => self.data_type(&returning.data_type),
            Where(_) | Having(_) => Err(Refusal::quoting(clause)),
        }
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

    /// On PostgreSQL every table is also a type, and the `reg*` types look hidden objects up by name.
    pub(super) fn data_type(&self, data_type: &DataType) -> Result<()> {
        use DataType as T;
        let is_built_in = |name: &str| functions::is_built_in_type(self.dialect, name);
        let is_own = |name: &str| self.schema.has_type(name) && self.schema.named(name).next().is_none();
        let allowed = match data_type {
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
                        is_built_in(only) && (is_word || self.schema.named(only).next().is_none()) || is_own(only)
                    }
                    (Postgres, [schema, name]) if schema == "pg_catalog" => is_built_in(name),
                    (Postgres, [_, name]) => is_own(name),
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
                is_built_in(word) || is_alias || is_own(word)
            }
        };
        if allowed { Ok(()) } else { Err(Refusal::Type(reveal(&data_type.to_string()))) }
    }
}
