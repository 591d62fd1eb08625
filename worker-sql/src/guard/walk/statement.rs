//! The statement as a whole: its kind, EXPLAIN, the row limit, and the result handed to the driver.

use sqlparser::ast::*;

use super::query::Position;
use super::scope::Shape;
use super::{HashUse, Needs, Result, Subject, Taint, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::text::{Parsed, comma_separated, mentions, print, verbatim, without_semijoins};
use crate::guard::{GuardedQuery, Operation, OutputMask, PlanCheck, Refusal, StatementKind, TableKind, TableName};

impl Walker<'_> {
    /// Also returns what the statement needs, which its tables may not be prepared for.
    pub fn run(mut self, parsed: Parsed) -> Result<(GuardedQuery, Needs)> {
        let Parsed { mut statement, parameters, repeated } = parsed;
        self.repeated_parameters = repeated;
        let Subject::Statement { request, prepared } = self.subject else { return Err(Refusal::unsupported("a view")) };
        let mut prefix = String::new();
        if matches!(statement, Statement::Explain { .. }) {
            (prefix, statement) = self.explain(statement)?;
        }
        let shape = match &mut statement {
            Statement::Query(query) => self.query(query, None, Position::Top)?,
            other => self.write(other, Position::Top)?,
        };
        if !self.writes {
            self.require(Operation::Select)?;
            if request.write {
                return Err(Refusal::ReadInWrite);
            }
        }
        if self.writes {
            self.finish_write()?;
        }
        let kind = match (self.explains, self.writes) {
            (true, _) => self.check_plan().map(|()| StatementKind::Explain)?,
            (_, true) => StatementKind::Write {
                returns_rows: shape.open || !shape.fields.is_empty(),
                is_counted: match &statement {
                    Statement::Query(query) => matches!(
                        *query.body,
                        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)
                    ),
                    _ => true,
                },
            },
            _ => StatementKind::Query,
        };
        if let (Statement::Query(query), StatementKind::Query, Some(rows)) = (&mut statement, kind, request.row_limit)
            && matches!(self.dialect, Sqlite | Postgres | MySql)
        {
            limit_rows(query, rows, self.dialect);
        }
        if self.dialect == MySql && !self.fenced_sources.is_empty() {
            super::null_safe::set_apart(&mut statement, self.selects > 1 || self.writes);
        }
        let tree = self.bind_calls(&statement.to_string());
        self.refuse_stray_words(&tree)?;
        self.refuse_capture()?;
        let bans_semijoins = self.bans_semijoins()?;
        let hinted = if prepared.avoids_semijoins { &without_semijoins(&tree) } else { &tree };
        let mut printed = print(self.dialect, &format!("{prefix}{hinted}"), parameters, request.boolean_parameters)?;
        if self.dialect == SqlServer && self.writes {
            printed.sql.push(';'); // MERGE must end with one.
        }
        self.scramble_for_windows()?;
        let may_give_floats = self.may_give_floats(&shape, &tree)?;
        let masks = if self.explains { Vec::new() } else { output_masks(&shape, prepared) };
        let (schema, guard, writes, hash_use) = (self.schema, self.guard, self.writes, self.hash_use);
        let rewritten = self.keyed_for.is_some() || self.reorders;
        // A write converts what it has read to the types of its columns.
        let fences = self.reads_barrier && (self.findings.may_fail || writes || self.plan_needs_fences());
        let pads = self.needs_padding()?;
        let hash_use =
            hash_use.max(if pads && self.groups_by_hashed && !writes { HashUse::Grouped } else { HashUse::Shown });
        let will_be_steered = self.has_faulty_subqueries() && (fences || pads || hash_use > HashUse::Shown);
        let avoids_semijoins = self.findings.has_semijoins && (will_be_steered || self.is_steered());
        let is_misread = self.has_groups && self.selects > 1 || schema.catalog.is_mariadb && self.windows > 0;
        let bans_merging = self.dialect == MySql && is_misread && hash_use > HashUse::Shown;
        let (blanks_rows, groups_texts) = (self.blanks_rows, self.groups_texts);
        let bounds = std::mem::take(&mut self.bounds);
        let (reached, targets) = (self.follow_keys(), std::mem::take(&mut self.targets));
        let sorts_texts = self.dialect == MySql && self.sorts_target && schema.has_masks();
        // On SQLite a new constraint can make a write replace rows. On MySQL a column that it returns can become a FLOAT.
        let may_differ = self.dialect == Sqlite || self.dialect == MySql && !shape.fields.is_empty();
        let needs_pin = self.needs_pin || self.explains || writes && (guard.has_secrets() || may_differ);
        let (trial, roll_call) = (self.trial(), self.roll_call(&tree)?);
        // The columns of a user's function are taken from the catalog, whatever the rules.
        let matters = |name: &String| guard.has_secrets() || !schema.function_schemas(name).is_empty();
        let open_calls = std::mem::take(&mut self.open_calls).into_iter().filter(matters).collect();
        let fetches_hashed = self.fetches_hashed.is_some();
        let findings = self.finish()?;
        // It packs values at their lengths, and when it is full shows in the order of rows.
        let avoids_join_buffer =
            schema.catalog.is_mariadb && fetches_hashed && (findings.sources > 1 || findings.combines_rows);
        let bans_index_scans = findings.avoid_index_only_scans && findings.avoid_index_scans;
        // Before version 18 the setting only adds to a scan's cost, which a large estimate outweighs.
        let checks_scans = bans_index_scans && !schema.catalog.has_skip_scans;
        let protections = findings.tables.iter().filter_map(|&id| schema.protection(id));
        let protections = protections.filter(|_| schema.dialect == Postgres && !guard.is_cockroach);
        let indexes = Vec::from_iter(protections.flat_map(|it| it.filtered_indexes.clone()));
        // The planner uses its value, which changes between the check and the statement.
        const CLOCK: &str = "statement_timestamp";
        let has_clock = (checks_scans || !indexes.is_empty()) && mentions(&tree, CLOCK);
        forbid([(has_clock, "on this table, `statement_timestamp()` (`now()` works)")])?;
        let is_unsteady = |&id: &_| match &schema.table(id).kind {
            TableKind::View { definition } => definition.as_deref().is_some_and(|sql| mentions(sql, CLOCK)),
            _ => schema.table(id).policies.iter().any(|sql| mentions(sql, CLOCK)),
        };
        let may_change =
            !indexes.is_empty() && (findings.calls_user_functions || findings.tables.iter().any(is_unsteady));
        let plan = (checks_scans || !indexes.is_empty())
            .then(|| print(Postgres, &format!("EXPLAIN (COSTS OFF) {tree}"), parameters, 0));
        let settings = [
            (findings.avoid_index_only_scans, "SET LOCAL enable_indexonlyscan = off"),
            (bans_index_scans, "SET LOCAL enable_indexscan = off"),
            (bans_index_scans, "SET LOCAL enable_seqscan = on"),
            (bans_index_scans, "SET LOCAL enable_sort = on"),
            (findings.avoid_automatic_indexes, "PRAGMA automatic_index = off"),
            (bans_semijoins, "SET optimizer_switch = 'semijoin=off'"),
            (avoids_join_buffer, "SET join_cache_level = 0"),
            (sorts_texts, super::write_checks::SORT_LENGTH),
        ];
        // Constraints, triggers and functions quote the rows and tables that they meet.
        let may = |operation| guard.rules.operations.contains(&operation);
        let scrub_errors = ((writes || findings.calls_user_functions) && guard.has_secrets())
            || !may(Operation::Select) && (may(Operation::Update) || may(Operation::Delete))
            || rewritten
            || findings.computes_on.is_some()
            || findings.conceals.is_some();
        let has_own_text = scrub_errors || findings.has_index_hints || findings.masked.is_some();
        let quotes_text = matches!(schema.dialect, Sqlite | MySql | Oracle) && kind != StatementKind::Explain;
        let unnamed =
            (0..shape.fields.len()).filter(|&at| has_own_text && quotes_text && shape.fields[at].name.is_empty());
        let name = |&id| TableName { schema: schema.table(id).schema.clone(), name: schema.table(id).name.clone() };
        let below = findings.tables.iter().flat_map(|&id| schema.with_descendants(id));
        let below: std::collections::BTreeSet<_> = below.filter(|id| !findings.tables.contains(id)).collect();
        let mut beside_targets: std::collections::BTreeSet<_> =
            findings.tables.iter().filter(|id| writes && !targets.contains(id)).collect();
        for &id in findings.tables.iter().filter(|_| writes) {
            for child in schema.with_descendants(id).into_iter().filter(|&child| child != id) {
                beside_targets.remove(&child);
            }
        }
        let mut columns = findings.tables.iter().flat_map(|&id| &schema.table(id).columns);
        let query = GuardedQuery {
            beside_targets: beside_targets.into_iter().map(name).collect(),
            printed,
            plan: plan.transpose()?.map(|plan| PlanCheck {
                sql: plan.sql,
                bans_index_scans: checks_scans,
                indexes,
                may_change,
            }),
            trial,
            roll_call,
            needs_pin,
            open_calls,
            kind,
            parameters,
            settings: settings.into_iter().filter_map(|(needed, setting)| needed.then_some(setting)).collect(),
            targets: targets.iter().map(name).collect(),
            reached_by_keys: reached.iter().map(name).collect(),
            tables: findings.tables.union(&findings.named_under).chain(&below).map(name).collect(),
            deciding_views: schema.deciding_views.iter().map(name).collect(),
            watches_all_views: writes && guard.has_secrets(),
            descendants: if writes { 0 } else { below.len() },
            masks,
            scrub_errors,
            scrub_error_kinds: findings.ordered_by.is_some() || findings.fails_in_order,
            fetches_hashed,
            may_give_floats,
            has_scaled_floats: schema.dialect == MySql && columns.any(|it| it.data_type.starts_with("float(")),
            hides_warnings: findings.conceals.is_some()
                || findings.computes_on.is_some()
                || findings.ordered_by.is_some(),
            may_probe: findings.may_fail || findings.dives.has_conditions,
            unnamed: unnamed.collect(),
            bounds,
        };
        let hides_ranges = findings.dives.joins_target;
        Ok((
            query,
            Needs { hash_use, fences, pads, hides_ranges, blanks_rows, groups_texts, avoids_semijoins, bans_merging },
        ))
    }

    pub(super) fn require(&self, needed: Operation) -> Result<()> {
        let operations = &self.guard.rules.operations;
        if self.in_view() || operations.contains(&needed) {
            return Ok(());
        }
        let allowed: Vec<_> = operations.iter().map(Operation::to_string).collect();
        Err(Refusal::Operation { needed, allowed: allowed.join(", ") })
    }

    /// Splits an EXPLAIN into the engine's own words for it and the statement explained.
    fn explain(&mut self, explain: Statement) -> Result<(String, Statement)> {
        let Statement::Explain {
            describe_alias: _,
            analyze,
            verbose,
            query_plan,
            estimate,
            statement,
            format,
            options,
        } = explain
        else {
            return Err(Refusal::quoting(&explain));
        };
        self.explains = true;
        let words = |flags: &[(bool, &str)]| {
            flags.iter().filter(|flag| flag.0).map(|flag| format!("{} ", flag.1)).collect::<String>()
        };
        let plain = !(analyze || verbose || query_plan || format.is_some() || options.is_some());
        forbid([(estimate, "ESTIMATE")])?;
        let prefix = match (self.dialect, options) {
            (Postgres, Some(options)) => {
                for UtilityOption { name, arg } in &options {
                    let known = ["analyze", "verbose", "costs", "buffers", "timing", "summary", "format", "memory"];
                    let word = matches!(arg, None | Some(Expr::Identifier(_) | Expr::Value(_)));
                    forbid([(!word || !known.contains(&&*self.dialect.name(name)), "this option of EXPLAIN")])?;
                }
                format!("EXPLAIN ({}) ", comma_separated(&options))
            }
            (Sqlite | Postgres | MySql, None) => {
                let format = format.map(|format| format.to_string()).unwrap_or_default();
                let flags = [
                    (query_plan, "QUERY PLAN"),
                    (analyze, "ANALYZE"),
                    (verbose, "VERBOSE"),
                    (!format.is_empty(), &*format),
                ];
                format!("EXPLAIN {}", words(&flags))
            }
            (SqlServer, _) if plain => String::new(),
            (Oracle, _) if plain => "EXPLAIN PLAN FOR ".into(),
            _ => return Err(Refusal::unsupported("an option of EXPLAIN")),
        };
        Ok((prefix, *statement))
    }

    fn check_plan(&self) -> Result<()> {
        // A plan prints the views' definitions and the scrambling key, and counts the rows that pass each filter.
        if let Some(view) = self.findings.conceals {
            return Err(Refusal::HiddenPlan(self.schema.label(view)));
        }
        if let Some(&parent) = self.findings.tables.iter().find(|&&id| self.schema.has_hidden_descendant(id)) {
            return Err(Refusal::HiddenPlan(self.schema.label(parent)));
        }
        // Its estimates come from all rows, and its counts too.
        if self.findings.has_row_security {
            return Err(Refusal::RowSecurity { what: "a plan", advice: "run the query itself" });
        }
        // These engines put a function's body into the plan.
        let inlines = self.findings.calls_user_functions && !matches!(self.dialect, Sqlite | MySql);
        forbid([(inlines && self.guard.has_secrets(), "EXPLAIN of a query that calls a user's function")])?;
        // A skip scan's cost, and the number of its searches, tell how many values the skipped key has.
        let may_skip = self.schema.catalog.has_skip_scans && self.findings.avoid_index_scans;
        let skipped = self.findings.tables.iter().find_map(|&id| self.schema.protection(id)?.skipped_over.as_ref());
        // PostgreSQL tells in which child, and in how many blocks, it found the rows.
        let stored = self.findings.tables.iter().find_map(|&id| self.schema.protection(id)?.stored_by.as_ref());
        let told = skipped.filter(|_| may_skip).or(stored.filter(|_| self.dialect == Postgres));
        // No stand-in reaches into a view. MySQL would print the values of a row that a key names, and PostgreSQL their width.
        let used = self.findings.computes_on.as_ref().or(self.findings.fetched_by_view.as_ref());
        match used.or(self.keyed_for.as_ref()).or(told) {
            Some(column) => Err(Refusal::Revealing { what: "EXPLAIN", column: column.to_string() }),
            None => Ok(()),
        }
    }
}

fn output_masks(shape: &Shape, prepared: Needs) -> Vec<Option<OutputMask>> {
    let mask = |taint: &Taint| match taint {
        Taint::Hashed(_) => Some(OutputMask::Hash { scrambled: prepared.pads || prepared.hash_use > HashUse::Shown }),
        Taint::Redacted(_) => Some(OutputMask::Redact),
        Taint::Null | Taint::Clear | Taint::Indexed | Taint::PartlyRedacted(_) => None,
    };
    shape.fields.iter().map(|field| mask(&field.taint)).collect()
}

/// Tells the planner how few rows are wanted. The driver stops reading there in any case.
fn limit_rows(query: &mut Query, rows: u64, dialect: crate::guard::Dialect) {
    let rows = rows.min(i64::MAX.unsigned_abs());
    let mut last = &*query.body;
    while let SetExpr::SetOperation { right, .. } = last {
        last = right;
    }
    // A limit after a lone bracket could replace the one within it.
    let takes_limit = match last {
        SetExpr::Query(_) => dialect == MySql && matches!(*query.body, SetExpr::SetOperation { .. }),
        last => matches!(last, SetExpr::Select(_)),
    };
    let has_limit = matches!(
        query.limit_clause,
        Some(LimitClause::LimitOffset { limit: Some(_), .. } | LimitClause::OffsetCommaLimit { .. })
    );
    if query.fetch.is_some() || !(takes_limit || has_limit) {
        return;
    }
    let cap = verbatim(rows.to_string());
    match &mut query.limit_clause {
        None => {
            query.limit_clause = Some(LimitClause::LimitOffset { limit: Some(cap), offset: None, limit_by: Vec::new() })
        }
        Some(LimitClause::LimitOffset { limit: limit @ None, offset, .. }) => {
            // MariaDB takes no ROWS after a LIMIT.
            offset.iter_mut().for_each(|offset| offset.rows = OffsetRows::None);
            *limit = Some(cap);
        }
        Some(LimitClause::LimitOffset { limit: Some(limit), .. } | LimitClause::OffsetCommaLimit { limit, .. }) => {
            if limit.to_string().parse::<u64>().is_ok_and(|own| own > rows) {
                *limit = cap;
            }
        }
    }
}
