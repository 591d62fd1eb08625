//! Keeps the plans of MySQL and MariaDB from depending on where a caller's constants fall among hidden rows.
//!
//! They choose a plan by counting the index entries in each range ("index dives"), those of hidden rows too, and by reading
//! each row that a unique key names. The choice shows in the order of the answer. So, for a view that leaves out rows:
//!
//! 1. Only equalities reach it, which the driver has estimated from averages. The rest is put in a form that is no range.
//! 2. Only a simple view, one that filters one InnoDB table, meets a bare `=` or a join: if the planner reads a hidden
//!    row of that, it finds it to be hidden. Any other is fenced, and gets its equalities in a form that names no row.
//!    The rest cannot be evaluated while planning. Nor can the equalities, if the view itself may name a row.
//! 3. A written view has no fence. Only a simple one can be joined, and then rule 1 holds for the whole statement.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::*;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::barrier::unnested;
use super::hidden_keys::feeds;
use super::row_order::{conjuncts, is_misparsed};
use super::scope::{Field, Scope, Source};
use super::{Result, Subject, Walker};
use crate::guard::Dialect::MySql;
use crate::guard::schema::{ColumnId, TableId};
use crate::guard::text::verbatim;
use crate::guard::views::View;
use crate::guard::{Guard, Refusal, TableKind};

/// With one of these words in a view, something other than its WHERE may leave rows out.
const NOT_A_FILTER: [Keyword; 6] =
    [Keyword::GROUP, Keyword::HAVING, Keyword::DISTINCT, Keyword::OVER, Keyword::LIMIT, Keyword::OFFSET];

/// The planner may leave a condition with one of these until it runs the statement.
const NOT_PLANNED: &str = "sysdate rand random_bytes uuid uuid_short sys_guid rownum sleep against \
                           random random_normal clock_timestamp timeofday gen_random_uuid uuidv4 uuidv7 array_sample array_shuffle";

/// What is known of the stored columns in a statement or a view, and in the views under it.
#[derive(Default)]
pub(in crate::guard) struct Dives {
    /// Those in a condition that the planner may count, and those set equal to another, which shares their ranges.
    ranged: BTreeSet<ColumnId>,
    equated: BTreeSet<ColumnId>,
    /// Those that a view's own range reaches.
    bounded: BTreeSet<ColumnId>,
    /// Those for which even an equality is counted: an index combines it with a view's own range, or has no averages.
    counted: BTreeSet<ColumnId>,
    /// The tables under the views that leave out rows, and whether the statement has a range on one.
    hiding: BTreeSet<TableId>,
    ranges_over_hidden: bool,
    /// Those views that are not simple.
    intricate: BTreeSet<TableId>,
    /// Those of them that may name a row themselves.
    pinned: BTreeSet<TableId>,
    /// The columns that a view may set equal to a constant, and whether it sets any equal to a computed one.
    pub(super) fixed: BTreeSet<ColumnId>,
    pub(super) equates_computed: bool,
    /// Whether the statement has a condition, and whether it joins a written view that leaves out rows.
    pub has_conditions: bool,
    pub joins_target: bool,
}

impl Guard {
    /// Whether the engine is sure to make the view a part of the query that reads it.
    pub(super) fn is_merged(&self, id: TableId, view: &View) -> bool {
        let mut tables = view.findings.tables.iter().chain([&id]).map(|&id| self.schema.table(id));
        self.is_simple(id, view) && !view.findings.has_order && !tables.any(|table| table.is_unmerged)
    }

    /// Whether the view, and each under it, only filters one InnoDB table.
    pub(super) fn is_simple(&self, id: TableId, view: &View) -> bool {
        let under = &view.findings;
        let only_filters = |sql: &str| {
            let tokens = Tokenizer::new(self.schema.dialect.grammar(), sql).tokenize().unwrap_or_default();
            let count =
                |keyword| tokens.iter().filter(|it| matches!(it, Token::Word(it) if it.keyword == keyword)).count();
            let is_late = |it: &Token| matches!(it, Token::Word(it) if it.quote_style.is_none() && NOT_PLANNED.split(' ').any(|word| word.eq_ignore_ascii_case(&it.value)));
            count(Keyword::SELECT) == 1
                && !tokens.iter().any(is_late)
                && NOT_A_FILTER.into_iter().all(|keyword| count(keyword) == 0)
        };
        let tables = || under.tables.iter().chain([&id]).map(|&id| self.schema.table(id));
        view.understood
            && !(under.combines_rows || under.calls_user_functions)
            && tables().filter(|table| table.kind == TableKind::Table).count() == 1
            && tables().all(|table| match &table.kind {
                TableKind::View { definition } => definition.as_deref().is_some_and(only_filters),
                _ => !table.has_other_engine,
            })
    }
}

impl Walker<'_> {
    fn dives(&self) -> bool {
        self.dialect == MySql && !self.guard.rules.allow_list.is_empty()
    }

    /// Whether the plan could depend on hidden rows, if the views were merged into the statement.
    pub(super) fn plan_needs_fences(&self) -> bool {
        let dives = &self.findings.dives;
        dives.ranges_over_hidden
            || !dives.ranged.is_disjoint(&dives.equated)
            || (dives.has_conditions && self.findings.mixes_columns)
            || ((dives.has_conditions || self.joins) && !dives.intricate.is_empty())
    }

    fn is_intricate(&self, source: &Source) -> bool {
        source.table.is_some_and(|id| self.findings.dives.intricate.contains(&id))
    }

    fn is_pinned(&self, source: &Source) -> bool {
        source.table.is_some_and(|id| self.findings.dives.pinned.contains(&id))
    }

    pub(super) fn note_view_ranges(&mut self, id: TableId, view: &View, hides_rows: bool) {
        if !self.dives() {
            return;
        }
        let is_simple = hides_rows && self.guard.is_simple(id, view);
        let (schema, under) = (self.schema, &view.findings);
        let with_equals = |mut columns: BTreeSet<ColumnId>| {
            if !columns.is_disjoint(&under.dives.equated) {
                columns.extend(&under.dives.equated);
            }
            columns
        };
        let is_pinned = hides_rows && !is_simple && self.may_pin_row(id, view, &with_equals(under.dives.fixed.clone()));
        let (bounded, ours) = (with_equals(under.dives.ranged.clone()), &mut self.findings.dives);
        ours.pinned.extend(is_pinned.then_some(id));
        ours.fixed.extend(&under.dives.fixed);
        ours.equates_computed |= under.dives.equates_computed;
        ours.ranged.extend(&under.dives.ranged);
        ours.equated.extend(&under.dives.equated);
        ours.bounded.extend(&bounded);
        if !hides_rows {
            return;
        }
        ours.hiding.extend(&under.tables);
        ours.intricate.extend((!is_simple).then_some(id));
        // Then a range holds only rows that the view shows. An index may have just the start of a text.
        let is_whole = |&(id, at): &ColumnId| {
            !["char", "text", "binary", "blob"].iter().any(|it| schema.table(id).columns[at].data_type.contains(it))
        };
        let has_one_column = under.condition_columns.len() == 1 && under.condition_columns.iter().all(is_whole);
        if is_simple && view.is_plain_filter() && has_one_column {
            return;
        }
        let columns = |id: TableId| (0..schema.table(id).columns.len()).map(move |at| (id, at));
        let mut counted: BTreeSet<_> =
            under.tables.iter().copied().filter(|&id| schema.table(id).has_other_engine).flat_map(columns).collect();
        for (id, ranged) in bounded {
            let table = schema.table(id);
            for index in table.indexes.iter().filter(|index| feeds(table, ranged, index)) {
                counted.extend(columns(id).filter(|&(_, at)| at != ranged && feeds(table, at, index)));
            }
        }
        let counted = with_equals(counted);
        // A column of a union has several behind it.
        let is_counted = |inputs: &super::Inputs| {
            inputs.as_deref().unwrap_or_default().iter().filter_map(|it| it.column()).any(|it| counted.contains(&it))
        };
        ours.counted.extend(view.origins.iter().zip(&view.inputs).filter_map(|(it, of)| it.filter(|_| is_counted(of))));
    }

    /// Whether ranges are hidden where they stand, since they could reach a written view.
    fn hides_ranges(&self, scope: &Scope) -> bool {
        self.is_joined_write() || scope.from.sources.iter().any(|source| source.unfenced)
    }

    fn is_joined_write(&self) -> bool {
        matches!(self.subject, Subject::Statement { prepared, .. } if prepared.hides_ranges)
    }

    /// Notes the ranges of a walked condition, and hides them if they could reach a written view.
    pub(super) fn note_ranges(&mut self, condition: &mut Expr, scope: &Scope) -> Result<()> {
        if !self.dives() {
            return Ok(());
        }
        let targets = || scope.from.sources.iter().filter(|source| source.unfenced);
        let is_intricate = targets().any(|source| self.is_intricate(source));
        let is_pinned = targets().any(|source| self.is_pinned(source));
        let joins_target = targets().next().is_some() && scope.from.sources.len() > 1;
        if is_intricate && joins_target {
            return Err(Refusal::JoinedView);
        }
        self.findings.dives.joins_target |= joins_target;
        self.findings.dives.has_conditions = true;
        let is_whole = is_misparsed(self.dialect, condition);
        let parts = if is_whole { vec![&*condition] } else { conjuncts(condition) };
        let verdicts: Vec<_> =
            parts.iter().map(|part| !(is_whole || is_pinned) && self.is_estimated(part, scope, is_intricate)).collect();
        for (part, &is_estimated) in parts.iter().zip(&verdicts) {
            self.note_fixed(part, scope);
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
        if !self.hides_ranges(scope) {
            return Ok(());
        }
        let joins = parts.iter().zip(&verdicts).filter(|(part, _)| is_join(part, scope));
        self.require_indexed_join(&joins.map(|(_, &is_estimated)| is_estimated).collect::<Vec<_>>())?;
        let shown = |(part, is_estimated): (&Expr, bool)| match is_estimated {
            true if is_intricate => naming_no_row(part, scope),
            true => Expr::Nested(Box::new(part.clone())),
            false if is_intricate => verbatim(unplanned(part)),
            false => verbatim(opaque(part)),
        };
        let both =
            |left, right| Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) };
        if (is_intricate || verdicts.contains(&false))
            && let Some(hidden) = parts.into_iter().zip(verdicts).map(shown).reduce(both)
        {
            *condition = hidden;
        }
        Ok(())
    }

    /// Takes whether the planner sees each equality of a join. With none of them it would try every pair of rows.
    pub(super) fn require_indexed_join(&self, seen: &[bool]) -> Result<()> {
        match self.is_joined_write() && !seen.is_empty() && !seen.contains(&true) {
            true => Err(Refusal::JoinedView),
            false => Ok(()),
        }
    }

    /// Notes the column that a subquery gives to an `IN`.
    pub(super) fn note_member(&mut self, field: &Field) {
        if self.dives() {
            self.findings.dives.equated.extend(stored(field));
            self.note_partner(field);
        }
    }

    /// Notes two columns that USING sets equal, and returns whether the planner may see that.
    pub(super) fn note_equal(&mut self, left: &Field, right: &Field) -> bool {
        if !self.dives() {
            return true;
        }
        self.findings.dives.has_conditions = true;
        self.findings.dives.equated.extend(stored(left).chain(stored(right)));
        [left, right].into_iter().for_each(|field| self.note_partner(field));
        let can_equate = self.can_equate(left, right);
        if !can_equate {
            [left, right].into_iter().for_each(|field| self.note_range(field));
        }
        can_equate || !self.is_joined_write()
    }

    fn note_range(&mut self, field: &Field) {
        let dives = &mut self.findings.dives;
        dives.ranged.extend(stored(field));
        dives.ranges_over_hidden |= stored(field).any(|(id, _)| dives.hiding.contains(&id));
    }

    /// The text of one of the conditions that AND joins, for the inside of the source's fence.
    pub(super) fn without_dives(&self, sql: String, condition: &Expr, source: &Source, scope: &Scope) -> String {
        let is_intricate = self.is_intricate(source);
        let is_seen = !self.dives() || (!self.is_pinned(source) && self.is_estimated(condition, scope, is_intricate));
        match (is_seen, is_intricate) {
            (true, true) => naming_no_row(condition, scope).to_string(),
            (true, false) => sql,
            (false, true) => unplanned(&sql),
            (false, false) => opaque(&sql),
        }
    }

    /// Whether the planner counts no index entries for one of the conditions that AND joins.
    fn is_estimated(&self, condition: &Expr, scope: &Scope, is_intricate: bool) -> bool {
        // A row that is named by its key is read before anything is planned.
        let names_row = |column: &Expr, value: &Expr| {
            let is_key = |(id, at): ColumnId| {
                let table = self.schema.table(id);
                let is_alone = |index: &crate::guard::Index| index.columns == [&*table.columns[at].name];
                table.indexes.iter().any(|it| it.unique && !it.invisible && it.expressions.is_none() && is_alone(it))
            };
            field_of(value, scope).is_none() && field_of(column, scope).and_then(|it| it.origin).is_some_and(is_key)
        };
        let is_look_up = matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if names_row(left, right) || names_row(right, left));
        (is_look_up && !is_intricate) || self.has_only_equalities(condition, scope, is_intricate)
    }

    fn has_only_equalities(&self, condition: &Expr, scope: &Scope, is_intricate: bool) -> bool {
        let is_free = |field: &Field| !stored(field).any(|column| self.findings.dives.counted.contains(&column));
        match unnested(condition) {
            Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => [left, right]
                .into_iter()
                .all(|side| super::descend(|| self.has_only_equalities(side, scope, is_intricate))),
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                match (field_of(left, scope), field_of(right, scope)) {
                    (Some(left), Some(right)) => !is_intricate && self.can_equate(left, right),
                    (left, right) => left.or(right).is_some_and(is_free),
                }
            }
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => {
                field_of(expr, scope).is_some_and(is_free) && list.iter().all(|item| field_of(item, scope).is_none())
            }
            // A subquery's conditions have been noted by themselves.
            Expr::Exists { .. } => !self.hides_ranges(scope),
            Expr::In { target: InTarget::Subquery(_), negated: false, .. } => self.in_view(),
            // NULLs are counted only in a unique index.
            Expr::IsNull(operand) if self.in_view() => field_of(operand, scope).is_some_and(|field| {
                let table = |id| self.schema.table(id);
                !stored(field).any(|(id, at)| table(id).indexes.iter().any(|it| it.unique && feeds(table(id), at, it)))
            }),
            _ => false,
        }
    }

    /// Each column takes on the other's constants, and the range that a view gives it.
    fn can_equate(&self, left: &Field, right: &Field) -> bool {
        let dives = &self.findings.dives;
        self.in_view()
            || !stored(left).chain(stored(right)).any(|it| dives.counted.contains(&it) || dives.bounded.contains(&it))
    }
}

/// True where the condition is, but no range to the planner.
pub(super) fn opaque(condition: &impl std::fmt::Display) -> String {
    format!("CASE WHEN {condition} THEN 1 END = 1")
}

/// Likewise, and never evaluated while planning, even for a row that the planner has read.
fn unplanned(condition: &impl std::fmt::Display) -> String {
    opaque(&format_args!("RAND() >= 0 AND ({condition})"))
}

/// True where the equalities are, and with the same indexes, but the planner reads no row for them. A NULL in a list with
/// the constants would do that too, but changes how MySQL compares dates and times.
fn naming_no_row(condition: &Expr, scope: &Scope) -> Expr {
    let first_column = visit_expressions(condition, |expr| match field_of(expr, scope) {
        Some(_) => ControlFlow::Break(expr.clone()),
        None => ControlFlow::Continue(()),
    });
    let ControlFlow::Break(column) = first_column else { return verbatim(unplanned(condition)) };
    let target = InTarget::List(vec![Expr::value(Value::Null); 2]);
    let never = Expr::In { expr: Box::new(column), target, negated: false, global: false };
    let left = Box::new(Expr::Nested(Box::new(condition.clone())));
    Expr::Nested(Box::new(Expr::BinaryOp { left, op: BinaryOperator::Or, right: Box::new(never) }))
}

/// Whether it sets columns of two sources equal.
fn is_join(condition: &Expr, scope: &Scope) -> bool {
    let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else { return false };
    let has_both = |source| [left, right].iter().all(|side| super::fence::own_column(side, source).is_some());
    [left, right].iter().all(|side| field_of(side, scope).is_some()) && !scope.from.sources.iter().any(has_both)
}

/// As its source has it: a column that USING has merged may have the origin of the other side.
pub(super) fn field_of<'s>(expr: &Expr, scope: &'s Scope) -> Option<&'s Field> {
    let column = super::barrier::bound_of(expr, scope)?;
    let mut own = scope.from.sources.iter().filter(|_| scope.from.merged).flat_map(|source| &source.columns);
    Some(&own.find(|it| it.sql == column.sql).unwrap_or(column).field)
}

pub(super) fn stored(field: &Field) -> impl Iterator<Item = ColumnId> {
    field.origin.into_iter().chain(field.inputs.as_deref().unwrap_or_default().iter().filter_map(|it| it.column()))
}
