//! One SELECT and its clauses.

use std::cell::LazyCell;

use sqlparser::ast::*;

use super::query::Position;
use super::scope::{Outer, Scope, Shape};
use super::{HashUse, Result, Walker};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer, Sqlite};
use crate::guard::refusal::forbid;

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
        let was_in_aggregate = std::mem::take(&mut self.in_aggregate);
        let merged_semijoins = self.findings.merged_semijoins;
        let from = self.from(tables, outer, super::table::Role::Read)?;
        let (scope, first_extreme) = (Scope::new(&from, outer), self.extremes.len());
        let (mut calls, keyless_windows) = (self.start_calls(), self.keyless_windows);
        let has_totals = self.has_totals(group_by);
        let has_keys = self.in_view()
            && matches!(&*group_by, GroupByExpr::Expressions(keys, _) if keys.iter().any(|key| !matches!(key, Expr::Tuple(_))));
        let had_full_groups = std::mem::replace(&mut self.has_full_groups, has_keys && !has_totals);
        let had_totals = std::mem::replace(&mut self.shown_order.has_totals, has_totals);
        let picks = selection.is_some() || having.is_some() || top.is_some() || !connect_by.is_empty();
        let picks_among_equals = matches!(distinct, Some(Distinct::On(_)));
        if picks || picks_among_equals || from.sources.len() > 1 {
            self.note_dropped(&from);
        }
        if let Some(Top { quantity: Some(TopQuantity::Expr(count)), .. }) = top {
            let first = self.operands.len();
            self.clear(count, &scope, "TOP")?;
            self.note_limit(first);
        }
        let groups = having.is_some() || !matches!(group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        self.subqueries = (dialect == Postgres && !self.in_view()).then(Default::default);
        let outer_windows = self.named_windows.len();
        named_window.iter_mut().try_for_each(|window| self.named_window(window, &scope))?;
        let saw_groups = self.sees_groups;
        self.sees_groups |= groups;
        let projection = self.project(items, &scope, position)?;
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
        let first = self.operands.len();
        let group_keys = self.keys(false, |walker| walker.group_by(group_by, &projection, &late))?;
        if has_totals {
            self.note_totals();
        }
        self.sees_groups |= groups;
        if let GroupByExpr::Expressions(keys, modifiers) = group_by {
            self.note_keys_of(&*keys, first, &projection.outputs, &from, modifiers.is_empty());
            self.note_merging_keys(keys, &projection.outputs, &scope);
        }
        // The select list is computed for the groups that HAVING drops, and the rows that DISTINCT ON does, too.
        if having.is_some() || picks_among_equals {
            self.note_computed_early();
        }
        having.iter_mut().try_for_each(|filter| self.condition(filter, &late, "HAVING"))?;
        let first = self.operands.len();
        match distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) => {
                self.note_distinct(&projection.outputs, &from);
                for output in &projection.outputs {
                    self.keys(false, |walker| {
                        walker.repeat(output.risks);
                        walker.use_identity(&output.field.taint, "DISTINCT", HashUse::Grouped)
                    })?;
                }
            }
            Some(Distinct::On(keys)) => {
                for key in keys.iter_mut() {
                    let taint = self.sort_key(key, &projection, &late)?;
                    self.use_identity(&taint, "DISTINCT ON", HashUse::Grouped)?;
                }
                self.note_keys(&*keys, first, &projection.outputs, &from);
            }
        }
        let first = self.operands.len();
        match distinct {
            Some(Distinct::On(keys)) if dialect == Postgres && !self.in_view() => {
                self.order_groups(order_by, keys, items, &projection, &late)?;
            }
            _ => self.keys(groups, |walker| walker.order_by(order_by, &projection, &late))?,
        }
        self.subqueries = None;
        self.note_keys(order_by.iter().map(|key| &key.expr), first, &projection.outputs, &from);
        if let GroupByExpr::Expressions(keys, _) = &*group_by {
            let later = having.iter().chain(order_by.iter().map(|key| &key.expr));
            self.note_bare_columns(first_extreme, items, keys, later, &from);
        }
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
        (self.shown_order.has_totals, self.has_full_groups) = (had_totals, had_full_groups);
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
