//! Calls in a view that collect or number its rows as they come, which no sort outside the view can undo.
//!
//! Whether the rows come in a masked column's order is known only after the walk. A second one redacts those calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::*;

use super::Walker;
use super::row_order::{SORTED_BY_DEFAULT, is_sorted_whole};
use super::scope::{Relation, Scope, Source};
use super::window::Framing;
use crate::guard::text::mentions;
use crate::guard::{Column, Dialect, Table, functions};

/// How the names begin of the places where an engine may sort by a value.
const SORTS: [&str; 5] = ["ORDER BY", "GROUP BY", "PARTITION BY", "DISTINCT", "UNION,"];

/// What a walk redacts, since it shows the order of this masked column.
pub(in crate::guard) struct Redaction {
    pub column: Arc<str>,
    /// The calls by their numbers. `None` for all, also those of the views below, which have lost their index hints.
    pub calls: Option<BTreeSet<usize>>,
    /// Among these are the calls that show it only where their own keys tie.
    pub ties: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct ShownOrder {
    pub redaction: Option<Redaction>,
    count: usize,
    /// Those of the open queries, and whether each is an aggregate.
    open: Vec<(usize, bool)>,
    /// How many aggregates have sorted their rows by a masked column, which the others beside them may share.
    pub sorting_aggregates: usize,
    /// Whether the nearest query may give rows of totals.
    pub has_totals: bool,
    /// Whether some part may feed an earlier one.
    pub recurses: bool,
}

/// What held once a query's FROM was walked.
pub(super) struct Start {
    open: usize,
    sorting_aggregates: usize,
    pub is_sorted: bool,
}

impl Walker<'_> {
    /// Notes where a view uses a masked column.
    pub(super) fn note_masked_use(&mut self, column: &Arc<str>, place: &str) {
        self.findings.computes_on = Some(column.clone());
        if SORTS.iter().any(|sort| place.starts_with(sort)) {
            (self.findings.sorted_by, self.findings.follows) = (Some(column.clone()), Some(column.clone()));
        }
    }

    pub(super) fn note_shown_order(&mut self, is_aggregate: bool) {
        let shown = &mut self.shown_order;
        self.findings.shows_row_order = true;
        shown.count += 1;
        shown.open.push((shown.count, is_aggregate));
        let redaction =
            shown.redaction.as_ref().filter(|it| it.calls.as_ref().is_none_or(|it| it.contains(&shown.count)));
        if let Some(column) = redaction.map(|it| it.column.clone()) {
            self.derive_from(column);
        }
    }

    /// Notes a call that sorts its rows by these walked `keys`. Those that tie stay as an earlier sort left them.
    /// No sort that is still to come reaches the rows of one that `is_done`.
    pub(super) fn note_ties(&mut self, keys: &[String], is_aggregate: bool, is_done: bool, scope: &Scope) {
        if self.are_unique(keys, scope.from) {
            return;
        }
        let shown = &mut self.shown_order;
        shown.count += 1;
        if !is_done || self.findings.sorted_by.is_some() {
            shown.open.push((shown.count, is_aggregate));
        }
        let redaction = shown.redaction.as_ref().filter(|it| it.ties.contains(&shown.count));
        if let Some(column) = redaction.map(|it| it.column.clone()) {
            self.derive_from(column);
        }
    }

    /// Whether they hold the primary key of a query's one table. Rows of totals have none.
    pub(super) fn are_unique(&self, keys: &[String], from: &Relation) -> bool {
        let [source @ Source { table: Some(id), repeats_keys: false, .. }] = &from.sources[..] else { return false };
        let table = self.schema.table(*id);
        let Some(key) = table.indexes.iter().find(|it| it.primary && !it.columns.is_empty()) else { return false };
        let may_tie = |column: &Column| {
            self.may_repeat(column, table)
                || self.dialect == Dialect::MySql && !is_sorted_whole(&column.data_type, SORTED_BY_DEFAULT)
        };
        let is_among = |name: &String| {
            let mut columns = source.columns.iter().zip(&table.columns);
            columns
                .any(|(it, stored)| stored.name == *name && !may_tie(stored) && keys.iter().any(|key| *key == *it.sql))
        };
        !self.shown_order.has_totals && key.columns.iter().all(is_among)
    }

    /// Whether a column of the primary key can be equal in rows that it tells apart. On SQLite it may take NULL, and the key
    /// may have a finer collation.
    pub(super) fn may_repeat(&self, column: &Column, table: &Table) -> bool {
        let is_rowid = || table.indexes.iter().any(|it| it.primary && it.name == "rowid");
        column.nullable || self.dialect == Dialect::Sqlite && column.has_own_collation && !is_rowid()
    }

    /// Whether a view's GROUP BY, before it is walked, may give rows of totals.
    pub(super) fn has_totals(&self, group_by: &GroupByExpr) -> bool {
        self.in_view() && ["rollup", "cube", "grouping"].iter().any(|word| mentions(&group_by.to_string(), word))
    }

    /// Notes such a one once it is walked. A total collects across the groups, in their order.
    pub(super) fn note_totals(&mut self) {
        if self.findings.sorted_by.is_some() {
            self.shown_order.sorting_aggregates += 1;
        }
    }

    pub(super) fn start_calls(&self) -> Start {
        let ShownOrder { open, sorting_aggregates, .. } = &self.shown_order;
        Start {
            open: open.len(),
            sorting_aggregates: *sorting_aggregates,
            is_sorted: self.findings.sorted_by.is_some(),
        }
    }

    /// Once a view is walked: the calls in a FROM or a VALUES belong to no query's select list.
    pub(super) fn finish_all_calls(&mut self) {
        let ShownOrder { open, count, recurses, .. } = &self.shown_order;
        if self.findings.sorted_by.is_some() {
            self.findings
                .sorted_calls
                .extend(open.iter().map(|&(call, _)| call).chain((1..=*count).filter(|_| *recurses)));
        }
    }

    /// An aggregate has its rows before its own query's groups, windows and ORDER BY sort them.
    pub(super) fn finish_calls(&mut self, start: Start) {
        let reaches_aggregates = start.is_sorted || self.shown_order.sorting_aggregates > start.sorting_aggregates;
        for (call, is_aggregate) in self.shown_order.open.drain(start.open..) {
            if self.findings.sorted_by.is_some() && (reaches_aggregates || !is_aggregate) {
                self.findings.sorted_calls.insert(call);
            }
        }
    }
}

/// Whether a call collects or numbers its rows as they come.
pub(super) fn shows_row_order(
    name: &str,
    arguments: &FunctionArguments,
    within_group: &[OrderByExpr],
    window: &Framing,
) -> bool {
    match arguments {
        FunctionArguments::Subquery(query) => query.order_by.is_none(),
        FunctionArguments::List(list) if list.clauses.iter().any(is_sorted) => false,
        _ => within_group.is_empty() && !window.is_sorted && (window.has_frame || functions::follows_row_order(name)),
    }
}

/// The text of the keys by which an aggregate sorts.
pub(super) fn sort_keys(arguments: &FunctionArguments, within_group: &[OrderByExpr]) -> Vec<String> {
    let clauses = if let FunctionArguments::List(list) = arguments { &list.clauses[..] } else { &[] };
    let own =
        clauses.iter().flat_map(|it| if let FunctionArgumentClause::OrderBy(keys) = it { &keys[..] } else { &[] });
    own.chain(within_group).map(|key| key.expr.to_string()).collect()
}

/// Whether an aggregate sorts its rows, as it may for DISTINCT.
pub(super) fn sorts_arguments(arguments: &FunctionArguments, within_group: &[OrderByExpr]) -> bool {
    let sorts = |list: &FunctionArgumentList| {
        list.duplicate_treatment == Some(DuplicateTreatment::Distinct) || list.clauses.iter().any(is_sorted)
    };
    !within_group.is_empty() || matches!(arguments, FunctionArguments::List(list) if sorts(list))
}

fn is_sorted(clause: &FunctionArgumentClause) -> bool {
    matches!(clause, FunctionArgumentClause::OrderBy(_))
}
