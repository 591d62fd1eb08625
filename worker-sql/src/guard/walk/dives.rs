//! Keeps the plans of MySQL and MariaDB from depending on where a caller's constants fall among hidden rows.
//!
//! They choose a plan by counting the index entries in each range ("index dives"), those of hidden rows too, and the choice
//! shows in the order of the answer. The driver has equalities estimated from averages instead. Any other comparison that
//! could reach a hidden table is put in a form from which the planner makes no range.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::Walker;
use super::barrier::unnested;
use super::hidden_keys::feeds;
use super::row_order::{conjuncts, is_misparsed};
use super::scope::{Field, Scope};
use crate::guard::Dialect::MySql;
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::text::verbatim;
use crate::guard::views::View;

/// What is known of the stored columns in a statement or a view, and in the views under it.
#[derive(Default)]
pub(in crate::guard) struct Dives {
    /// Those in a condition that the planner may count, and those set equal to another, which shares their ranges.
    ranged: BTreeSet<ColumnId>,
    equated: BTreeSet<ColumnId>,
    /// Those for which even an equality is counted, since an index combines it with a view's own range.
    counted: BTreeSet<ColumnId>,
    /// The tables under the views that leave out rows, and whether the statement has a range on one.
    hiding: BTreeSet<TableId>,
    ranges_over_hidden: bool,
}

impl Dives {
    /// Whether a range would reach hidden rows, if the views were merged into the statement.
    pub(super) fn need_fences(&self) -> bool {
        self.ranges_over_hidden || !self.ranged.is_disjoint(&self.equated)
    }
}

impl Walker<'_> {
    fn dives(&self) -> bool {
        self.dialect == MySql && !self.guard.rules.allow_list.is_empty()
    }

    pub(super) fn note_view_ranges(&mut self, view: &View, hides_rows: bool) {
        if !self.dives() {
            return;
        }
        let (schema, under, ours) = (self.schema, &view.findings, &mut self.findings.dives);
        ours.ranged.extend(&under.dives.ranged);
        ours.equated.extend(&under.dives.equated);
        if !hides_rows {
            return;
        }
        ours.hiding.extend(&under.tables);
        // Then a range holds only rows that the view shows. An index may have just the start of a text.
        let is_whole = |&(id, at): &ColumnId| {
            !["char", "text", "binary", "blob"].iter().any(|it| schema.table(id).columns[at].data_type.contains(it))
        };
        if view.is_plain_filter() && under.condition_columns.len() == 1 && under.condition_columns.iter().all(is_whole)
        {
            return;
        }
        let with_equals = |mut columns: BTreeSet<ColumnId>| {
            if !columns.is_disjoint(&under.dives.equated) {
                columns.extend(&under.dives.equated);
            }
            columns
        };
        let mut counted = BTreeSet::new();
        for (id, ranged) in with_equals(under.dives.ranged.clone()) {
            let table = schema.table(id);
            for index in &table.indexes {
                // Every index ends in the key by which the rows are stored.
                let holds =
                    |at| table.indexes.iter().any(|it| (it.clustered || it.name == index.name) && feeds(table, at, it));
                if holds(ranged) {
                    counted.extend((0..table.columns.len()).filter(|&at| at != ranged && holds(at)).map(|at| (id, at)));
                }
            }
        }
        let counted = with_equals(counted);
        // A column of a union has several behind it.
        let is_counted =
            |inputs: &super::Inputs| inputs.as_deref().unwrap_or_default().iter().any(|it| counted.contains(it));
        ours.counted.extend(view.origins.iter().zip(&view.inputs).filter_map(|(it, of)| it.filter(|_| is_counted(of))));
    }

    /// Notes the ranges of a walked condition. A written view has no fence, so beside one they are hidden where they stand.
    pub(super) fn note_ranges(&mut self, condition: &mut Expr, scope: &Scope) {
        if !self.dives() {
            return;
        }
        let is_whole = is_misparsed(self.dialect, condition);
        let parts = if is_whole { vec![&*condition] } else { conjuncts(condition) };
        let verdicts: Vec<_> = parts.iter().map(|part| !is_whole && self.is_estimated(part, scope)).collect();
        for (part, &is_estimated) in parts.iter().zip(&verdicts) {
            let _ = visit_expressions(*part, |expr| {
                match expr {
                    Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                        if let Some((left, right)) = field_of(left, scope).zip(field_of(right, scope)) {
                            self.findings.dives.equated.extend(stored(left).chain(stored(right)));
                        }
                    }
                    Expr::In { expr, target: InTarget::Subquery(_), .. } => {
                        self.findings.dives.equated.extend(field_of(expr, scope).into_iter().flat_map(stored));
                    }
                    Expr::Value(_) if !is_estimated => {
                        field_of(expr, scope).into_iter().for_each(|it| self.note_range(it))
                    }
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            });
        }
        if verdicts.contains(&false) && scope.from.sources.iter().any(|source| source.unfenced) {
            let shown = |(part, is_estimated): (&Expr, bool)| match is_estimated {
                true => Expr::Nested(Box::new(part.clone())),
                false => verbatim(opaque(part)),
            };
            let both =
                |left, right| Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) };
            if let Some(hidden) = parts.into_iter().zip(verdicts).map(shown).reduce(both) {
                *condition = hidden;
            }
        }
    }

    /// Notes the column that a subquery gives to an `IN`.
    pub(super) fn note_member(&mut self, field: &Field) {
        if self.dives() {
            self.findings.dives.equated.extend(stored(field));
        }
    }

    /// Notes two columns that USING sets equal, and returns whether the planner may see that beside a written view.
    pub(super) fn note_equal(&mut self, left: &Field, right: &Field) -> bool {
        if !self.dives() {
            return true;
        }
        self.findings.dives.equated.extend(stored(left).chain(stored(right)));
        let can_equate = self.can_equate(left, right);
        if !can_equate {
            [left, right].into_iter().for_each(|field| self.note_range(field));
        }
        can_equate
    }

    fn note_range(&mut self, field: &Field) {
        let dives = &mut self.findings.dives;
        dives.ranged.extend(stored(field));
        dives.ranges_over_hidden |= stored(field).any(|(id, _)| dives.hiding.contains(&id));
    }

    /// The text of one of the conditions that AND joins, for the inside of a fence.
    pub(super) fn without_dives(&self, sql: String, condition: &Expr, scope: &Scope) -> String {
        if !self.dives() || self.is_estimated(condition, scope) { sql } else { opaque(&sql) }
    }

    /// Whether the planner counts no index entries for one of the conditions that AND joins.
    fn is_estimated(&self, condition: &Expr, scope: &Scope) -> bool {
        // A row that is named by its key is read before anything is planned.
        let names_row = |column: &Expr, value: &Expr| {
            let is_key = |(id, at): ColumnId| {
                let table = self.schema.table(id);
                let is_alone = |index: &crate::guard::Index| index.columns == [&*table.columns[at].name];
                table.indexes.iter().any(|it| it.unique && !it.invisible && it.expressions.is_none() && is_alone(it))
            };
            field_of(value, scope).is_none() && field_of(column, scope).and_then(|it| it.origin).is_some_and(is_key)
        };
        matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if names_row(left, right) || names_row(right, left))
            || self.has_only_equalities(condition, scope)
    }

    fn has_only_equalities(&self, condition: &Expr, scope: &Scope) -> bool {
        let is_free = |field: &Field| !stored(field).any(|column| self.findings.dives.counted.contains(&column));
        match unnested(condition) {
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
                [left, right].into_iter().all(|side| super::descend(|| self.has_only_equalities(side, scope)))
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                match (field_of(left, scope), field_of(right, scope)) {
                    (Some(left), Some(right)) => self.can_equate(left, right),
                    (left, right) => left.or(right).is_some_and(is_free),
                }
            }
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => {
                field_of(expr, scope).is_some_and(is_free) && list.iter().all(|item| field_of(item, scope).is_none())
            }
            // A subquery's conditions have been noted by themselves.
            Expr::Exists { .. } => !scope.from.sources.iter().any(|source| source.unfenced),
            Expr::In { target: InTarget::Subquery(_), negated: false, .. } => self.in_view(),
            // NULLs are counted only in a unique index.
            Expr::IsNull(operand) if self.in_view() => field_of(operand, scope).is_some_and(|field| {
                let table = |id| self.schema.table(id);
                !stored(field).any(|(id, at)| table(id).indexes.iter().any(|it| it.unique && feeds(table(id), at, it)))
            }),
            _ => false,
        }
    }

    /// Each column takes on the other's constants and ranges.
    fn can_equate(&self, left: &Field, right: &Field) -> bool {
        let dives = &self.findings.dives;
        self.in_view()
            || !stored(left).chain(stored(right)).any(|it| dives.counted.contains(&it) || dives.ranged.contains(&it))
    }
}

/// True where the condition is, but no range to the planner.
pub(super) fn opaque(condition: &impl std::fmt::Display) -> String {
    format!("CASE WHEN {condition} THEN 1 END = 1")
}

fn field_of<'s>(expr: &Expr, scope: &'s Scope) -> Option<&'s Field> {
    super::barrier::bound_of(expr, scope).map(|column| &column.field)
}

fn stored(field: &Field) -> impl Iterator<Item = ColumnId> {
    field.origin.into_iter().chain(field.inputs.as_deref().unwrap_or_default().iter().copied())
}
