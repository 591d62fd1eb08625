//! One SELECT and its clauses.

use std::cell::LazyCell;

use sqlparser::ast::*;

use super::query::Position;
use super::scope::{Outer, Scope, Shape};
use super::{HashUse, Result, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;
use crate::guard::text::verbatim;

impl Walker<'_> {
    pub(super) fn select(
        &mut self,
        select: &mut Select,
        order_by: &mut [OrderByExpr],
        outer: Outer,
        position: Position,
    ) -> Result<Shape> {
        let Select {
            select_token: _,
            optimizer_hints: _, // They are comments, and never reach the parser.
            distinct,
            select_modifiers: _,
            top,
            top_before_distinct: _,
            projection: items,
            exclude,
            into,
            from: tables,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        let dialect = self.dialect;
        forbid([
            (into.is_some(), "SELECT INTO"),
            (top.is_some() && dialect != SqlServer, "TOP"),
            (!connect_by.is_empty() && dialect != Oracle, "CONNECT BY"),
            (qualify.is_some(), "QUALIFY"),
            (exclude.is_some() || prewhere.is_some() || !lateral_views.is_empty(), "another engine's clause"),
            (!(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty()), "another engine's clause"),
            (value_table_mode.is_some() || *flavor != SelectFlavor::Standard, "another engine's form of SELECT"),
        ])?;
        (self.selects, self.has_limit) = (self.selects + 1, self.has_limit || top.is_some());
        let was_in_aggregate = std::mem::take(&mut self.in_aggregate);
        let merged_semijoins = self.findings.merged_semijoins;
        let from = self.from(tables, outer, super::table::Role::Read)?;
        let scope = Scope::new(&from, outer);
        let (mut calls, keyless_windows) = (self.start_calls(), self.keyless_windows);
        let has_totals = self.has_totals(group_by);
        let had_totals = std::mem::replace(&mut self.shown_order.has_totals, has_totals);
        let picks = selection.is_some() || having.is_some() || top.is_some() || !connect_by.is_empty();
        let picks_among_equals = matches!(distinct, Some(Distinct::On(_)));
        if picks || picks_among_equals || from.sources.len() > 1 {
            self.note_dropped(&from);
        }
        if let Some(Top { quantity: Some(TopQuantity::Expr(count)), .. }) = top {
            let first = self.operands.len();
            self.clear(count, &scope, "TOP")?;
            self.note_arguments(first);
        }
        let groups = having.is_some() || !matches!(group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        self.subqueries = (dialect == Postgres && !self.in_view()).then(Default::default);
        let outer_windows = self.named_windows.len();
        named_window.iter_mut().try_for_each(|window| self.named_window(window, &scope))?;
        let saw_groups = self.sees_groups;
        self.sees_groups |= groups;
        self.has_groups |= groups;
        let listed_column = std::mem::replace(&mut self.lists_column, items.iter().any(is_column));
        let projection = self.project(items, &scope, position)?;
        self.lists_column = listed_column;
        self.note_search_column(&from, items);
        self.sees_groups = saw_groups;
        let with_aliases = |visible: bool| Scope { aliases: if visible { &projection.outputs } else { &[] }, ..scope };

        self.findings.drops_rows |= picks || picks_among_equals;
        self.findings.may_fail |=
            having.is_some() || !connect_by.is_empty() || (top.is_some() && position != Position::Top);
        // A WHERE is matched with nothing, and may be copied into a fence.
        let subqueries = self.subqueries.take();
        if let Some(filter) = selection {
            let sources = self.qualifiers.len();
            self.condition(filter, &with_aliases(dialect == Sqlite), "WHERE")?;
            // A subquery there may become the first table of a join.
            calls.is_sorted |= self.qualifiers.len() > sources && self.findings.sorted_by.is_some();
        }
        if connect_by.is_empty() {
            self.filter_inside(tables, &scope, selection.as_ref());
        }
        for clause in connect_by {
            match clause {
                ConnectByKind::ConnectBy { relationships, .. } => {
                    relationships.iter_mut().try_for_each(|it| self.condition(it, &scope, "CONNECT BY"))?
                }
                ConnectByKind::StartWith { condition, .. } => self.condition(condition, &scope, "START WITH")?,
            }
        }
        self.subqueries = subqueries;
        let late = with_aliases(matches!(dialect, Sqlite | MySql));
        if dialect == Postgres {
            self.count_positions(items, group_by, distinct, order_by)?;
        }
        let earlier = self.start_part();
        let group_keys = self.keys(false, |walker| walker.group_by(group_by, &projection, &late))?;
        if has_totals {
            self.note_totals();
        }
        self.sees_groups |= groups;
        match group_by {
            GroupByExpr::Expressions(keys, _) => {
                // A total is over the first keys alone.
                self.finish_groups(earlier, keys, &projection.outputs, !has_totals, &scope);
                self.note_merging_keys(keys, &projection.outputs, &scope);
            }
            GroupByExpr::All(_) => self.finish_part(earlier, false),
        }
        // The select list is computed for the groups that HAVING drops, and the rows that DISTINCT ON does, too.
        if having.is_some() || picks_among_equals {
            self.note_computed_early();
        }
        if let Some(filter) = having {
            self.open_having(group_by, &from);
            self.condition(filter, &late, "HAVING")?;
            self.take_group_columns();
        }
        match distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) => {
                let earlier = self.start_part();
                for output in &projection.outputs {
                    self.note_merged(output.field.origin);
                    self.keys(false, |walker| {
                        walker.repeat(output.risks);
                        walker.use_identity(&output.field.taint, "DISTINCT", HashUse::Grouped)
                    })?;
                }
                let count = if self.in_view() { projection.outputs.len() } else { 0 };
                let positions = Vec::from_iter((1..=count).map(|at| verbatim(at.to_string())));
                self.finish_groups(earlier, &positions, &projection.outputs, true, &scope);
            }
            Some(Distinct::On(keys)) => {
                for key in keys.iter_mut() {
                    let taint = self.sort_key(key, &projection, &late)?;
                    self.use_identity(&taint, "DISTINCT ON", HashUse::Grouped)?;
                }
            }
        }
        let earlier = self.start_part();
        match distinct {
            Some(Distinct::On(keys)) if dialect == Postgres && !self.in_view() => {
                self.order_groups(order_by, keys, items, &projection, &late)?;
            }
            _ => self.keys(groups, |walker| walker.order_by(order_by, &projection, &late))?,
        }
        self.subqueries = None;
        self.finish_order(earlier, order_by, picks_among_equals);
        if let (Postgres, GroupByExpr::Expressions(keys, _)) = (dialect, group_by) {
            let text = LazyCell::new(|| {
                let others = having.iter().chain(order_by.iter().map(|key| &key.expr)).map(Expr::to_string);
                let others = others.chain(named_window.iter().map(ToString::to_string));
                let others = others.chain(distinct.iter().map(ToString::to_string));
                items.iter().map(SelectItem::to_string).chain(others).collect::<String>()
            });
            self.group_dependents(keys, &group_keys, &from, items, |sql| text.matches(sql).count());
        }
        (self.in_aggregate, self.sees_groups) = (was_in_aggregate, saw_groups);
        self.named_windows.truncate(outer_windows);
        self.note_keyless_windows(keyless_windows, &projection.outputs);
        self.finish_calls(calls);
        self.was_look_up = self.in_view()
            && !(groups || self.returns_sets)
            && selection.as_ref().is_some_and(|it| self.is_look_up(it, &scope));
        // Such a query is never merged into a join.
        if groups || distinct.is_some() {
            self.findings.merged_semijoins = merged_semijoins;
        }
        self.shown_order.has_totals = had_totals;
        // The select list is computed for the rows that an empty set drops, too.
        self.findings.condition_may_fail |= self.returns_sets && self.findings.computation_may_fail;
        if self.upserts {
            self.last_from = Some(from);
        } else {
            self.drop_unused_columns(tables, &from.sources);
        }
        Ok(projection.into())
    }
}

fn is_column(item: &SelectItem) -> bool {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        }
        _ => true,
    }
}
