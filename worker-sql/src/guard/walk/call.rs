//! Function calls and their arguments.

use sqlparser::ast::*;

use super::expr::{STAR_IN_BRACKETS, spreads};
use super::scope::{Scope, parts};
use super::shown_order::{shows_row_order, sort_keys, sorts_arguments};
use super::{HashUse, Result, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::text::{idioms, mentions, reveal, verbatim};
use crate::guard::{Refusal, functions};

const FUNCTION: &str = "a function";
/// It gives a `regtype`. PostgreSQL would turn a number beside that into the name of any table.
pub(super) const TYPE_OF: &str = "pg_typeof";

/// SQLite's take their first argument for the number of a cursor, on any table of the statement.
const FULL_TEXT: &[&str] = &["bm25", "highlight", "matchinfo", "offsets", "snippet"];

/// A write to any table can choose what these give.
const LAST_WRITE: &[&str] = &[
    "changes",
    "currval",
    "found_rows",
    "ident_current",
    "last_insert_id",
    "last_insert_rowid",
    "lastval",
    "row_count",
    "scope_identity",
    "total_changes",
];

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
        self.findings.reads_last_write |= self.in_view() && LAST_WRITE.iter().any(|it| mentions(&name.to_string(), it));
        let built_in = self.function_name(name)?.unwrap_or_default();
        if built_in == "extractvalue" && !self.in_view() {
            forbid([(!has_plain_path(args), "`extractvalue` with any path but a constant text without `$`")])?;
        }
        self.user_calls += usize::from(built_in.is_empty());
        if built_in.is_empty() || functions::tells_calls_apart(&built_in) {
            self.shows_order = Some("a clock, a seeded random number or a user's function in this write");
        }
        self.findings.keeps_unused |= match self.dialect {
            Postgres => functions::is_volatile(&built_in),
            _ => functions::may_aggregate(&built_in),
        };
        self.findings.may_fail |= built_in != "count" || filter.is_some() || over.is_some();
        self.windows += usize::from(over.is_some());
        self.has_limit |= self.in_view() && name.to_string().to_lowercase().contains("rownum");
        self.weigh_call(&built_in, args);
        let was_in_aggregate = self.in_aggregate;
        // In a view, `count(*)` differs from row to row as a column does.
        let takes_rows = over.is_some() || !within_group.is_empty() || functions::may_aggregate(&built_in);
        self.column_uses += usize::from(self.in_view() && takes_rows);
        self.in_aggregate |= over.is_none() && (self.aggregates(&built_in, args) || !within_group.is_empty());
        let group_columns =
            if self.in_aggregate || over.is_none() && takes_rows { self.take_group_columns() } else { Vec::new() };
        let (mut shown, first) = (None, self.operands.len());
        let (computes_on, earlier) = (self.findings.computes_on.take(), self.start_part());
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
                        self.findings.keeps_unused = true;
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
                    ("if" | "iif", args) => {
                        for pair in args.chunks_mut(2) {
                            let (test, first) = (pair.len() - 1, self.operands.len());
                            self.arguments(&mut pair[..test], scope)?;
                            self.note_tested(first);
                            self.arguments(&mut pair[test..], scope)?;
                        }
                    }
                    (_, args) => self.arguments(args, scope)?,
                }
                let picking = if built_in.starts_with("count") { first } else { self.operands.len() };
                clauses.iter_mut().try_for_each(|clause| self.argument_clause(clause, scope))?;
                self.note_picking(picking);
            }
        }
        if self.dialect == Sqlite && FULL_TEXT.contains(&&*built_in) {
            (self.names_cursor, self.findings.names_cursor) = (!self.in_view(), true);
        }
        let returns_set = self.dialect == Postgres && functions::returns_set(&built_in);
        // SQLite takes a column that is in no aggregate from the row that has the extreme.
        let picks_row =
            self.dialect == Sqlite && matches!(&*built_in, "min" | "max") && self.aggregates(&built_in, args);
        if returns_set {
            // It is a join.
            (self.findings.drops_rows, self.findings.combines_rows, self.returns_sets) = (true, true, true);
            self.note_arguments(first);
        }
        self.sort_keys(within_group, scope)?;
        if self.findings.computes_on.is_some() && sorts_arguments(args, within_group) {
            self.findings.sorted_by = self.findings.computes_on.clone();
            self.shown_order.sorting_aggregates += 1;
        }
        self.findings.computes_on = self.findings.computes_on.take().or(computes_on);
        // A function that is not built in may be an owner's aggregate.
        if (takes_rows || built_in.is_empty()) && !built_in.starts_with("count") {
            self.note_other_rows(first);
        }
        let tested = self.operands.len();
        self.all_clear(filter.as_deref_mut(), scope, "FILTER")?;
        self.note_tested(tested);
        self.finish_steering_part(earlier, returns_set || picks_row);
        self.in_aggregate = was_in_aggregate;
        if over.is_none() && takes_rows {
            self.restore_in_aggregate(args);
        }
        self.group_columns.extend(group_columns);
        let window = over.as_mut().map(|window| self.over(window, scope)).transpose()?.unwrap_or_default();
        let is_aggregate = over.is_none() && matches!(args, FunctionArguments::List(_));
        let collects = matches!(args, FunctionArguments::Subquery(_));
        self.findings.collects |= collects || takes_rows;
        if self.in_view() && shows_row_order(&built_in, args, within_group, &window) {
            self.note_shown_order(is_aggregate);
        } else if self.in_view() && self.open_conditions == 0 && functions::tells_calls_apart(&built_in) {
            self.note_shown_order(false);
        } else if self.in_view() && built_in == "rand" && args.to_string() != "()" {
            // It picks rows by their places, and no column can be redacted for that.
            let derivations = self.derivations.0;
            self.note_shown_order(false);
            forbid([(self.derivations.0 > derivations, "a seeded condition")])?;
        } else if self.in_view() && (collects || window.counts_rows || functions::follows_row_order(&built_in)) {
            self.note_ties(&[sort_keys(args, within_group), window.keys].concat(), is_aggregate, collects, scope);
        }
        Ok(shown)
    }

    /// Whether a call that has no window is an aggregate. SQLite's `min` and `max` of several values are not.
    pub(super) fn aggregates(&self, name: &str, arguments: &FunctionArguments) -> bool {
        match (self.dialect, name) {
            (Sqlite, "min" | "max") => matches!(arguments, FunctionArguments::List(list) if list.args.len() == 1),
            (Sqlite, _) => functions::may_aggregate(name),
            _ => functions::is_aggregate(name),
        }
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
            JsonReturningClause(returning) => self.data_type(&mut returning.data_type),
            Where(_) | Having(_) => Err(Refusal::quoting(clause)),
        }
    }
}

/// MySQL's XPath reads the session's variables as `$@name`.
fn has_plain_path(arguments: &FunctionArguments) -> bool {
    let FunctionArguments::List(list) = arguments else { return false };
    matches!(
        &list.args[..],
        [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(path), .. })))]
            if !reveal(path).contains('$')
    )
}
