//! Finds the views in which a masked value steers what shows. Whoever may write their tables could test that value.
//!
//! Every use of one counts, unless it is settled here as one that no write can turn into a question.

use std::sync::Arc;

use sqlparser::ast::*;

use super::barrier::{bound_of, unnested};
use super::fallible::{aggregates, is_query};
use super::operands::is_of_one_row;
use super::scope::{Bound, Output, Relation, Scope, Source};
use super::total::has;
use super::{Fails, Result, Walker};
use crate::guard::{TableKind, functions};

/// What was open before a part was walked.
#[must_use]
pub(super) struct Earlier {
    unsettled: Option<Arc<str>>,
    follows: Option<Arc<str>>,
}

impl Walker<'_> {
    pub(super) fn start_part(&mut self) -> Earlier {
        Earlier { unsettled: self.unsettled.take(), follows: self.findings.follows.take() }
    }

    /// The part's uses of masked values count, unless it `is_settled`.
    pub(super) fn finish_part(&mut self, earlier: Earlier, is_settled: bool) {
        self.unsettled = earlier.unsettled.or(self.unsettled.take().filter(|_| !is_settled));
        self.findings.follows = earlier.follows.or(self.findings.follows.take());
    }

    /// The uses since the part began count, even if a part around it is settled.
    pub(super) fn finish_steering_part(&mut self, earlier: Earlier, steers: bool) {
        if steers {
            self.findings.steered_by = self.findings.steered_by.take().or(self.unsettled.clone());
        }
        self.finish_part(earlier, false);
    }

    /// Once a view is walked. Where it picks rows by their order, a masked one steers too.
    pub(super) fn finish_steering(&mut self) {
        let (found, picks) =
            (&mut self.findings, self.has_limit || self.loose_names.iter().any(|it| it.eq_ignore_ascii_case("rownum")));
        found.follows = found.follows.take().or(found.read_by.clone().filter(|_| picks || self.windows > 0));
        // A window or an aggregate that comes after the sort may round or overflow by it.
        let adds_in_order = self.windows > usize::from(!self.has_groups)
            || self.windows + self.shown_order.sorting_aggregates > 0 && found.fails > Fails::Never;
        let shows_order = picks || self.selects > 1 || adds_in_order;
        let sorted = found.follows.clone().filter(|_| shows_order);
        found.steered_by = found.steered_by.take().or(self.unsettled.take()).or(sorted);
    }

    /// Walks a condition, or a side of its AND, OR or NOT. A test of one stored row gives one answer whatever other rows hold.
    pub(super) fn test(&mut self, test: &mut Expr, scope: &Scope, place: &'static str) -> Result<()> {
        let (earlier, first) = (self.start_part(), self.operands.len());
        let taint = self.value(test, scope)?;
        let within = self.unsettled.clone();
        self.use_clear(&taint, place)?;
        if !matches!(unnested(test), Expr::Value(_) | Expr::Subquery(_)) {
            // Its parts have answered for themselves.
            self.unsettled = within;
        }
        let is_settled = self.unsettled.is_some() && self.is_within_row(test, scope);
        if is_settled {
            self.findings.row_tests.insert(self.columns_since(first));
        }
        self.finish_part(earlier, is_settled);
        Ok(())
    }

    /// Whether a walked expression uses only the columns of one stored row, or one column that is made of those.
    pub(super) fn is_within_row(&self, expr: &Expr, scope: &Scope) -> bool {
        let may_group = self.sees_groups || self.open_conditions == 0 && !self.lists_column;
        let may_be_aggregate = |call: &Function| {
            may_group && !functions::is_built_in(self.dialect, &call.name.to_string().to_lowercase().replace('"', ""))
        };
        let is_among = |columns: &[Bound]| {
            !has(expr, |part| match part {
                Expr::Function(call) if call.over.is_some() || aggregates(call) || may_be_aggregate(call) => true,
                Expr::Value(ValueWithSpan { value: Value::Placeholder(sql), .. }) => {
                    !columns.iter().any(|it| *it.sql == **sql)
                }
                Expr::Subquery(query) => !query.body.as_select().is_some_and(|select| select.from.is_empty()),
                _ => is_query(part) || matches!(part, Expr::MatchAgainst { .. } | Expr::Prior(_)),
            })
        };
        let is_within = |source: &Source| match source.table.map(|id| &self.schema.table(id).kind) {
            Some(TableKind::Table) => is_among(&source.columns),
            _ => source.columns.chunks(1).any(|it| is_of_one_row(&it[0].field.inputs) && is_among(it)),
        };
        is_among(&[]) || scope.levels().flat_map(|level| &level.from.sources).any(is_within)
    }

    /// Finishes walked keys that group. A column is compared only within its row if its table's primary key is a key too.
    /// If that comes later the groups may still be made in the column's order, which a sort by the shown key undoes.
    pub(super) fn finish_groups(
        &mut self,
        earlier: Earlier,
        keys: &[Expr],
        outputs: &[Output],
        in_any_order: bool,
        scope: &Scope,
    ) {
        if !self.in_view() {
            return self.finish_part(earlier, false);
        }
        let keys = Vec::from_iter(keys.iter().map(|key| Key::of(key, outputs, scope)));
        let columns = |keys: &'_ [Key]| Vec::from_iter(keys.iter().filter_map(|key| key.column.clone()));
        let mut shown = columns(&keys);
        shown.retain(|sql| in_any_order && outputs.iter().any(|output| output.passes_on.as_ref() == Some(sql)));
        let mut masked = keys.iter().enumerate().filter(|(_, key)| key.may_be_masked);
        let follows_key = |(at, key): (usize, &Key)| self.is_fixed_by(&columns(&keys[..at]), key, scope.from);
        let is_settled = masked.clone().all(|it| follows_key(it) || self.is_fixed_by(&shown, it.1, scope.from));
        if masked.all(follows_key) {
            self.findings.follows = None;
        }
        self.finish_part(earlier, is_settled);
    }

    /// Finishes a walked ORDER BY. A statement reads the view in another order, so it steers nothing yet.
    pub(super) fn finish_order(&mut self, earlier: Earlier, keys: &[OrderByExpr], picks_rows: bool) {
        let is_settled = !picks_rows && self.unsettled.is_some() && !keys.iter().any(|key| has(&key.expr, is_query));
        if picks_rows {
            self.unsettled = self.unsettled.take().or(self.findings.follows.clone());
        }
        self.finish_part(earlier, is_settled);
    }

    /// Whether the key is a column of a table whose primary key is among `columns`.
    fn is_fixed_by(&self, columns: &[Arc<str>], key: &Key, from: &Relation) -> bool {
        let fixes = |source: &Source| {
            let Some(table) = source.table.map(|id| self.schema.table(id)) else { return false };
            let is_fixed = |name: &String| {
                let mut all = source.columns.iter().zip(&table.columns);
                all.any(|(it, stored)| {
                    stored.name == *name && columns.contains(&it.sql) && !self.may_repeat(stored, table)
                })
            };
            let primary = table.indexes.iter().find(|index| index.primary && !index.columns.is_empty());
            (table.children == 0 || table.partition_key.is_some())
                && source.columns.iter().any(|column| Some(&column.sql) == key.column.as_ref())
                && primary.is_some_and(|index| index.columns.iter().all(is_fixed))
        };
        from.sources.iter().any(fixes)
    }
}

struct Key {
    /// The column that it is.
    column: Option<Arc<str>>,
    may_be_masked: bool,
}

impl Key {
    fn of(key: &Expr, outputs: &[Output], scope: &Scope) -> Self {
        let position = unnested(key).to_string().parse::<usize>().ok();
        if let Some(output) = position.and_then(|number| outputs.get(number.checked_sub(1)?)) {
            return Self { column: output.passes_on.clone(), may_be_masked: output.field.taint.mask().is_some() };
        }
        let may_be_masked = has(key, |part| match part {
            Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => {
                bound_of(part, scope).is_none_or(|it| it.field.taint.mask().is_some())
            }
            _ => is_query(part) || matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
        });
        // A number in one of these may be a position too.
        let may_hold_position =
            !matches!(unnested(key), Expr::Function(_) | Expr::BinaryOp { .. } | Expr::Case { .. } | Expr::Cast { .. })
                && has(key, |part| part.to_string().parse::<usize>().is_ok());
        Self {
            column: bound_of(key, scope).map(|it| it.sql.clone()),
            may_be_masked: may_be_masked || may_hold_position,
        }
    }
}
