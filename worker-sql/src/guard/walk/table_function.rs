//! Functions in a FROM. Their arguments see the sources to their left.

use sqlparser::ast::*;

use super::call::TYPE_OF;
use super::expr::literal;
use super::scope::{Bound, Field, Scope, Shape, Source};
use super::{Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::text::{idioms, reveal};
use crate::guard::{Refusal, UserFunction, functions};

/// PostgreSQL's functions whose result has the type of an argument, or of its elements.
const MAY_GIVE_ROWS: &[&str] = &["coalesce", "greatest", "least", "lower", "nullif", "unnest", "upper"];

/// What is known of a function's columns before its alias is applied.
enum Columns {
    Named(Vec<String>),
    Counted(usize),
    /// Also where its values may be rows, which spread.
    Unknown,
    /// It is not built in.
    OfUser,
}

impl Walker<'_> {
    pub(super) fn table_function(&mut self, factor: &mut TableFactor, scope: &Scope) -> Result<Source> {
        (self.findings.has_order, self.findings.condition_may_warn) = (true, true);
        let (mut described, uses_before) = (None, self.column_uses);

        let taint = self.derived(|walker| {
            described = Some(walker.describe(factor, scope)?);
            Ok(())
        })?;
        let is_users = matches!(described, Some((_, Columns::OfUser, _)));
        // It can spread one value over many columns.
        self.bulk.is_unbounded = true;
        self.findings.condition_may_fail |= self.column_uses > uses_before;
        let Some((name, columns, ordinality)) = described else { return Err(Refusal::quoting(factor)) };
        let (TableFactor::Table { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::JsonTable { alias, .. }
        | TableFactor::OpenJsonTable { alias, .. }) = factor
        else {
            return Err(Refusal::quoting(factor));
        };
        let own_name = alias.as_ref().map_or_else(|| name.clone(), |alias| self.dialect.name(&alias.name));
        let listed = alias.as_ref().map_or(&[][..], |alias| &alias.columns);
        let typed = listed.iter().any(|column| column.data_type.is_some());
        let is_listed_whole = !typed && matches!(columns, Columns::Unknown);
        let is_plain = is_users && self.gives_one_value(&name);
        let names = match if is_plain { Columns::Counted(1) } else { columns } {
            _ if typed => Some(vec![String::new(); listed.len()]),
            Columns::Named(names) => Some(names),
            // A lone value is named after the alias.
            Columns::Counted(1) => Some(vec![own_name.clone()]),
            Columns::Counted(count) if listed.len() >= count => Some(vec![String::new(); count]),
            // The server lists every column in a view's definition.
            Columns::Unknown if self.in_view() && self.dialect == Postgres && !listed.is_empty() => {
                Some(vec![String::new(); listed.len()])
            }
            Columns::Counted(_) | Columns::Unknown | Columns::OfUser => None,
        };
        let mut shape = Shape { open: names.is_none(), fields: Vec::new() };
        if let Some(mut names) = names {
            names.extend((ordinality && !is_listed_whole).then(|| "ordinality".into()));
            names.resize(names.len().max(listed.len()), String::new());
            shape.fields = names.iter().map(|name| Field::new(name, taint.clone())).collect();
        } else if taint != Taint::Clear {
            return Err(Refusal::UnknownColumns(format!("`{own_name}`")));
        }
        // The names must be real, or `t.name` would call a function. The alias may also be about to change.
        if self.dialect == Postgres && !typed && !shape.open {
            let alias = alias.get_or_insert_with(|| TableAlias {
                explicit: true,
                name: self.dialect.ident(&name),
                columns: Vec::new(),
                at: None,
            });
            let unlisted = shape.fields.iter().skip(alias.columns.len());
            alias.columns.extend(
                unlisted.map(|field| TableAliasColumnDef { name: self.dialect.ident(&field.name), data_type: None }),
            );
        }
        let mut source = self.aliased(shape, alias, &name)?;

        // The alias of `unnest(…) AS x` or `json_array_elements(…) AS x` is also the name of its value.
        let is_value = if source.open {
            name == "unnest" && source.columns.is_empty()
        } else {
            !is_users && name.contains("_array_elements")
        };
        if let (true, Some(qualifier)) = (is_value && self.dialect == Postgres, &source.qualifier) {
            // Beside a number, the value is a column that the server names after the alias.
            let sql = match ordinality && source.open {
                true => self.loose(&reveal(qualifier.trim_matches('"'))).sql,
                false => format!("COALESCE({qualifier}.*)").into(),
            };
            source.columns.push(Bound { field: Field::new(&own_name, taint), sql, hidden: true });
        }
        if self.in_view() && is_users && self.column_uses == uses_before {
            self.note_steady_source(factor);
        }
        if let (Sqlite, "generate_series") = (self.dialect, &*name.to_lowercase()) {
            *factor = super::table::written(self.series(factor)?);
        } else if is_users {
            self.fence_own(factor, &mut source, &name, ordinality)?;
        }
        Ok(source)
    }

    fn allowed_namesakes(&self, name: &str) -> Vec<&UserFunction> {
        let is_it = |it: &&UserFunction| it.name == name && self.guard.rules.allows_function(&it.schema, name);
        self.schema.catalog.functions.iter().filter(is_it).collect()
    }

    /// PostgreSQL: whether a user's function has one column, which the server names after the alias.
    fn gives_one_value(&self, name: &str) -> bool {
        let namesakes = self.allowed_namesakes(name);
        self.dialect == Postgres
            && !(self.in_view() || namesakes.is_empty())
            && namesakes.iter().all(|it| it.returns.is_empty() && it.parameters.is_empty())
    }

    /// Fences a user's function, and notes what its alias could stand for.
    fn fence_own(&mut self, factor: &mut TableFactor, source: &mut Source, name: &str, ordinality: bool) -> Result<()> {
        let (namesakes, spaced) = (self.allowed_namesakes(name), format!(" {} ", source.name));
        let may_be_value = namesakes.iter().any(|it| it.returns != "row");
        // An OUT parameter without a name gets one such as `column1`.
        source.may_have_own_name = namesakes.is_empty()
            || may_be_value && ordinality
            || source.name.starts_with("column")
            || namesakes.iter().any(|it| it.returns == "any" || format!(" {} ", it.parameters).contains(&spaced));
        source.wraps_value = self.fence_function(factor, source)? && !ordinality && may_be_value;
        if self.dialect == Postgres {
            self.open_calls.insert(name.into());
        }
        Ok(())
    }

    /// SQLite's `generate_series` belongs to its shell, so it is written out as a query.
    fn series(&mut self, factor: &TableFactor) -> Result<String> {
        let TableFactor::Table { args: Some(TableFunctionArgs { args, .. }), alias: Some(alias), .. } = factor else {
            return Err(Refusal::quoting(factor));
        };
        let args: Vec<_> = args.iter().map(|argument| format!("CAST({argument} AS INTEGER)")).collect();
        let (start, stop, step) = match &args[..] {
            [start] => (start, "4294967295", "1"),
            [start, stop] => (start, &**stop, "1"),
            [start, stop, step] => (start, &**stop, &**step),
            _ => return Err(Refusal::Syntax("`generate_series` takes a start, a stop and a step".into())),
        };
        let (given, series) = (self.unique_name("given"), self.unique_name("series"));
        let reaches = |value: &str| format!("iif(step < 0, {value} >= stop, {value} <= stop) AND step NOTNULL");
        Ok(format!(
            "(WITH RECURSIVE {given} (value, stop, step) AS (SELECT {start}, {stop}, {step}), {series} AS (\
             SELECT value, stop, step + (step = 0) AS step FROM {given} WHERE {} UNION ALL \
             SELECT value + step, stop, step FROM {series} WHERE {}) SELECT value FROM {series}) {alias}",
            reaches("value"),
            reaches("value + step"),
        ))
    }

    /// Walks the arguments. Returns the function's name, its columns, and whether it numbers its rows.
    fn describe(&mut self, factor: &mut TableFactor, scope: &Scope) -> Result<(String, Columns, bool)> {
        let dialect = self.dialect;
        match factor {
            TableFactor::Table {
                name,
                alias: _,
                args: Some(TableFunctionArgs { args, settings: None }),
                with_hints,
                version: None,
                with_ordinality,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: None,
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => {
                self.describe_call(name, args, *with_ordinality, scope)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias: _ } if dialect == Postgres => {
                self.describe_call(name, args, *with_ordinality, scope)
            }
            TableFactor::UNNEST {
                alias: _,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            } if dialect == Postgres => {
                self.all_clear(array_exprs.iter_mut(), scope, "a function")?;
                let columns = if array_exprs.iter().all(|it| self.holds_no_rows(it, scope, array_exprs.len() == 1)) {
                    Columns::Counted(array_exprs.len())
                } else {
                    Columns::Unknown
                };
                Ok(("unnest".into(), columns, *with_ordinality))
            }
            TableFactor::JsonTable { json_expr, json_path, columns, alias: _ }
                if matches!(dialect, MySql | Oracle | Postgres) =>
            {
                self.clear(json_expr, scope, "JSON_TABLE")?;
                literal(&json_path.value)?;
                let mut names = Vec::new();
                self.json_columns(columns, &mut names)?;
                Ok(("json_table".into(), Columns::Named(names), false))
            }
            TableFactor::OpenJsonTable { json_expr, json_path, columns, alias: _ } if dialect == SqlServer => {
                self.clear(json_expr, scope, "OPENJSON")?;
                json_path.iter().try_for_each(|path| literal(&path.value).map(drop))?;
                columns.iter_mut().try_for_each(|column| self.data_type(&mut column.r#type))?;
                let names = match columns.is_empty() {
                    true => ["key", "value", "type"].map(String::from).into(),
                    false => columns.iter().map(|column| dialect.name(&column.name)).collect(),
                };
                Ok(("openjson".into(), Columns::Named(names), false))
            }
            other => Err(Refusal::quoting(other)),
        }
    }

    fn describe_call(
        &mut self,
        name: &mut ObjectName,
        args: &mut [FunctionArg],
        ordinality: bool,
        scope: &Scope,
    ) -> Result<(String, Columns, bool)> {
        let own_name =
            name.0.last().and_then(ObjectNamePart::as_ident).map(|ident| self.dialect.name(ident)).unwrap_or_default();
        // SQLite calls a virtual table like a function, and SQL Server once took `t (hint)` for a table.
        if self.dialect != Postgres && self.schema.named(&own_name).next().is_some() {
            return Err(Refusal::Function(reveal(&name.to_string())));
        }
        let built_in = self.function_name(name)?;
        // Before its arguments, so that the refusal is the same whether or not a hidden table has that name.
        let gives_rows =
            |it: &str| it == "string_split" || functions::table_function_columns(self.dialect, it).is_some();
        if self.dialect != Postgres && !built_in.as_deref().is_none_or(gives_rows) {
            return Err(Refusal::Function(reveal(&name.to_string())));
        }
        self.arguments(args, scope)?;
        let is_flat = |it: &FunctionArg| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if self.holds_no_rows(it, scope, args.len() == 1));
        let columns =
            match built_in.as_deref().map(|name| (name, functions::table_function_columns(self.dialect, name))) {
                Some((_, Some(names))) => Columns::Named(names.iter().map(|&name| name.into()).collect()),
                Some((name, _)) if name.contains("_array_elements") => Columns::Named(vec!["value".into()]),
                Some((TYPE_OF, _)) => return Err(Refusal::unsupported("`pg_typeof` in a FROM")),
                Some(("unnest", _)) if args.iter().all(is_flat) => Columns::Counted(args.len()),
                Some((name, _)) if self.dialect == Postgres && MAY_GIVE_ROWS.contains(&name) => Columns::Unknown,
                Some((name, _)) if self.dialect == Postgres && !name.contains("record") => Columns::Counted(1),
                Some(("string_split", _)) => Columns::Named(
                    ["value", "ordinal"].iter().take(args.len().max(2) - 1).map(|&name| name.into()).collect(),
                ),
                Some(_) => Columns::Unknown,
                None => Columns::OfUser,
            };
        Ok((own_name, columns, ordinality))
    }

    fn json_columns(&mut self, columns: &mut [JsonTableColumn], names: &mut Vec<String>) -> Result<()> {
        // PostgreSQL puts the nested ones last.
        let is_last =
            |column: &&mut JsonTableColumn| self.dialect == Postgres && matches!(column, JsonTableColumn::Nested(_));
        let (last, first): (Vec<_>, Vec<_>) = columns.iter_mut().partition(is_last);
        for column in first.into_iter().chain(last) {
            match column {
                JsonTableColumn::ForOrdinality(name) => names.push(self.dialect.name(name)),
                JsonTableColumn::Nested(JsonTableNestedColumn { path, columns }) => {
                    literal(&path.value)?;
                    self.json_columns(columns, names)?;
                }
                JsonTableColumn::Named(JsonTableNamedColumn {
                    name,
                    r#type,
                    path,
                    exists: _,
                    on_empty: _,
                    on_error: _,
                }) => {
                    literal(&path.value)?;
                    self.data_type(r#type)?;
                    if let Some((format, options)) = idioms::take_options(name) {
                        *r#type = DataType::Custom(Ident::new(format!("{type} {format}")).into(), Vec::new());
                        path.value = Value::Placeholder(format!("{path} {options}"));
                    }
                    names.push(self.dialect.name(name));
                }
            }
        }
        Ok(())
    }
}
