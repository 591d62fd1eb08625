//! Finds the views whose own condition can fail on some row. The caller's comparisons must stay out of those: they would
//! choose whether the engine gets to that row, and so read it.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::*;

use super::dives::stored;
use super::scope::{Field, Relation, Scope, Source};
use super::{Computation, Fails, Findings, Subject, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, Sqlite};
use crate::guard::schema::TableId;
use crate::guard::text::print;

impl Walker<'_> {
    /// Notes a walked part of a view that uses some column.
    pub(super) fn note_computation(&mut self, expr: &Expr, scope: &Scope) {
        if !self.is_total(expr, scope) {
            self.risks.fails += 1;
            self.findings.computation_may_fail = true;
            self.findings.condition_may_fail |= self.open_conditions > 0;
        }
    }

    /// Notes a walked part of a view that uses no column and calls a user's function. It stands for those within it, which
    /// were noted from `first` on, if it is a value that can be computed alone.
    pub(super) fn note_steady_call(&mut self, expr: &Expr, first: usize, scope: &Scope) {
        let sql = expr.to_string();
        if matches!(expr, Expr::Tuple(_) | Expr::Interval(_) | Expr::Nested(_)) || reads_rows(&sql) {
            self.note_computation(expr, scope);
        } else {
            self.findings.steady_calls.truncate(first);
            self.add_steady_call(&sql);
        }
    }

    /// The same for a walked function in a FROM.
    pub(super) fn note_steady_source(&mut self, factor: &TableFactor) {
        match factor.to_string() {
            sql if reads_rows(&sql) => self.findings.condition_may_fail = true,
            sql => self.add_steady_call(&format!("(SELECT count(*) FROM {sql})")),
        }
    }

    fn add_steady_call(&mut self, sql: &str) {
        match print(self.dialect, sql, 0, 0) {
            _ if self.dialect == Sqlite => {}
            Ok(printed) => self.findings.steady_calls.push(printed.sql),
            Err(_) => self.findings.condition_may_fail = true,
        }
    }

    /// Whether something in the view can fail on a row that it leaves out.
    pub(super) fn fails_on_hidden_rows(&self, view: &Findings) -> bool {
        let trial_failed = matches!(self.subject, Subject::Statement { request, .. } if request.trial_failed);
        view.condition_may_fail || trial_failed && !view.steady_calls.is_empty()
    }

    /// A query of the steady calls, if the statement counts on their not failing.
    pub(super) fn trial(&self) -> Option<String> {
        let calls = Vec::from_iter(BTreeSet::from_iter(self.findings.steady_calls.iter().map(String::as_str)));
        let from = if self.dialect == Oracle { " FROM SYS.DUAL" } else { "" };
        (!calls.is_empty()).then(|| format!("SELECT {}{from}", calls.join(", ")))
    }

    /// Notes a column that a view names. If it is computed as it is read, that may fail, and quote what it is computed from.
    pub(super) fn note_virtual(&mut self, field: &Field, is_tested: bool) {
        let Subject::View { depth, .. } = self.subject else { return };
        if stored(field).any(|column| self.guard.may_fail_to_compute(column, depth)) {
            self.risks.fails += 1;
            self.findings.computation_may_fail = true;
            // MySQL computes it before it tests the row, and the others may before a join.
            self.findings.condition_may_fail |=
                is_tested || self.findings.combines_rows || self.dialect == MySql && !self.schema.catalog.is_mariadb;
            self.note_fails(Fails::OnOrdinary);
            let row = Some(stored(field).collect());
            let computation = |masked: &Arc<str>| Computation { masked: masked.clone(), row, fails: Fails::OnOrdinary };
            self.findings.computations.extend(field.taint.masked_column().map(computation));
            self.findings.computes_on = field.taint.masked_column().cloned().or(self.findings.computes_on.take());
        }
    }

    /// Notes the FROM of a query that leaves out some of its rows. What a source computes, it may compute for those too.
    pub(super) fn note_dropped(&mut self, from: &Relation) {
        let Subject::View { depth, .. } = self.subject else { return };
        let computes_early = |source: &Source| match source.table.map(|id| (id, self.guard.view(id, depth))) {
            Some((id, Ok(Some(view)))) => {
                let is_merged = matches!(self.dialect, Postgres | MySql | Sqlite)
                    && from.sources.len() == 1
                    && self.guard.is_merged(id, &view);
                view.findings.computation_may_fail && !is_merged && !self.schema.table(id).is_materialized
            }
            Some((_, Ok(None))) => false,
            _ => true,
        };
        self.findings.condition_may_fail |=
            self.findings.computation_may_fail && from.sources.iter().any(computes_early);
    }

    /// Notes that what has been computed so far may be computed for rows that are then left out.
    pub(super) fn note_computed_early(&mut self) {
        self.findings.condition_may_fail |= self.findings.computation_may_fail;
        self.findings.condition_may_warn |= self.findings.computation_may_warn;
    }

    /// Notes a table in a view. Its row policies are conditions of the view's.
    pub(super) fn note_policies(&mut self, id: TableId) {
        let Subject::View { depth, .. } = self.subject else { return };
        if self.is_on_table() {
            return;
        }
        let (mut found, mut pending) = (BTreeSet::from([id]), vec![id]);
        while let Some(id) = pending.pop() {
            let table = self.schema.table(id);
            for policy in &table.policies {
                let (schema, name) = (self.dialect.quote(&table.schema), self.dialect.quote(&table.name));
                let sql = format!("SELECT 1 FROM {schema}.{name} WHERE {policy}");
                let walked = self.guard.walk_on_table(id, &sql, depth + 1, |walker| walker.finish().ok());
                self.findings.condition_may_fail |= walked.as_ref().is_none_or(|it| it.condition_may_fail);
                self.findings.steady_calls.extend(walked.iter().flat_map(|it| it.steady_calls.clone()));
                pending.extend(walked.into_iter().flat_map(|it| it.tables).filter(|&id| found.insert(id)));
            }
        }
    }
}

/// Such a text may name a table that the account cannot read, or a CTE.
fn reads_rows(sql: &str) -> bool {
    sql.contains("SELECT ") && sql.contains(" FROM ")
}
