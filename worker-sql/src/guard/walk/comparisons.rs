//! Notes which stored columns a view compares with each other. Whoever may write one of them can test the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};

use super::Walker;
use super::barrier::unnested;
use super::scope::{Bound, Field, Output, Relation, Source};
use crate::guard::schema::ColumnId;
use crate::guard::text::verbatim;

/// In a view: the stored columns that a value comes from, if they are known. One that it may take from several
/// rows is there twice.
pub(in crate::guard) type Inputs = Option<Arc<[ColumnId]>>;

impl Walker<'_> {
    /// A value of unknown descent, such as a table function's, may come from any argument of those.
    fn inputs_of(&self, field: &Field) -> Vec<ColumnId> {
        field.inputs.as_deref().map_or_else(|| at_most_twice(&self.arguments), <[_]>::to_vec)
    }

    pub(super) fn note_operand(&mut self, field: &Field) {
        if self.in_view() {
            let inputs = self.inputs_of(field);
            self.unstored_uses += usize::from(inputs.is_empty());
            self.operands.extend(inputs);
        }
    }

    /// Notes a walked expression, whose operands begin at `first`.
    pub(super) fn note_operands(&mut self, expr: &Expr, first: usize, has_unstored: bool) {
        self.last_operands = first;
        let only_connects = matches!(
            expr,
            Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
                | Expr::UnaryOp { op: UnaryOperator::Not, .. }
                | Expr::Nested(_)
                | Expr::Tuple(_)
                | Expr::Exists { .. }
                | Expr::IsTrue(_)
                | Expr::IsFalse(_)
        );
        if self.open_conditions == 0 || only_connects {
            return;
        }
        if self.operands.len() > first + 1 {
            self.findings.comparisons.insert(self.operands[first..].to_vec());
        }
        if has_unstored {
            self.findings.beside_unstored.extend(self.operands.iter().skip(first));
        }
    }

    /// The operands from `first` on went into a table function or a VALUES.
    pub(super) fn note_arguments(&mut self, first: usize) {
        self.arguments.extend(self.operands.iter().skip(first));
    }

    /// They decide how many rows a function gives.
    pub(super) fn note_row_source(&mut self, first: usize) {
        self.note_arguments(first);
        self.findings.comparisons.extend(self.operands.get(first..).filter(|it| it.len() > 1).map(<[_]>::to_vec));
    }

    /// They went into a LIMIT or an OFFSET, which compares them with how many rows any such function gave.
    pub(super) fn note_limit(&mut self, first: usize) {
        if self.operands.len() > first {
            self.limits_by_column = true;
            self.note_arguments(first);
            self.findings.comparisons.insert(distinct(&self.arguments));
        }
    }

    /// Whether a masked column may meet another through a number of rows, which is no comparison.
    pub fn may_compare_by_rows(&self) -> bool {
        self.limits_by_column || self.arguments.iter().any(|&column| self.schema.secret(column).is_some())
    }

    /// An aggregate or a window function combines the operands from `first` on with themselves in other rows. That tells
    /// something once its result is compared with anything.
    pub(super) fn note_other_rows(&mut self, first: usize) {
        self.operands.extend(distinct(self.operands.get(first..).unwrap_or_default()));
    }

    /// The operands from `first` on are compared with themselves in other rows.
    pub(super) fn note_self_comparison(&mut self, first: usize) {
        if let Some(operands @ [_, ..]) = self.operands.get(first..) {
            self.findings.comparisons.insert(distinct(operands).repeat(2));
        }
    }

    /// A set operation also compares the rows of one side with each other.
    pub(super) fn note_deduplicated(&mut self, field: &Field) {
        if self.in_view() {
            self.findings.comparisons.insert(distinct(&self.inputs_of(field)).repeat(2));
        }
    }

    /// Those of the expression that was walked last.
    pub(super) fn last_inputs(&self) -> Inputs {
        self.operands
            .get(self.last_operands..)
            .filter(|_| self.in_view())
            .map(|operands| at_most_twice(operands).into())
    }

    /// Notes two columns that USING sets equal, where one may come from no stored column.
    pub(super) fn note_using(&mut self, one: &Field, other: &Field) {
        let sides = [self.inputs_of(one), self.inputs_of(other)];
        if self.in_view() && sides.iter().any(Vec::is_empty) {
            self.findings.beside_unstored.extend(sides.concat());
        }
    }

    /// The inputs of a column that USING or a set operation makes of two.
    pub(super) fn merged_inputs(&mut self, one: &Field, other: &Field, compares: bool) -> Inputs {
        let both = self.in_view().then(|| [self.inputs_of(one), self.inputs_of(other)].concat())?;
        self.findings.comparisons.extend(compares.then(|| both.clone()));
        // It has one side's value or the other's, so a column that both have is not combined with itself.
        let (mut ours, theirs) = (self.inputs_of(one), self.inputs_of(other));

        let count = |among: &[ColumnId], column| among.iter().filter(|it| **it == column).count();
        for &column in &theirs {
            ours.extend((count(&ours, column) < count(&theirs, column)).then_some(column));
        }
        Some(ours.into())
    }

    /// Grouping, sorting and DISTINCT compare each key with itself in other rows. The `keys` have been walked, and their
    /// operands begin at `first`.
    pub(super) fn note_keys<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Expr>,
        first: usize,
        outputs: &[Output],
        from: &Relation,
    ) {
        self.note_keys_of(keys, first, outputs, from, false);
    }

    /// Keys that only `group` are also settled by a primary key that comes later, if the select list shows it.
    pub(super) fn note_keys_of<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Expr>,
        first: usize,
        outputs: &[Output],
        from: &Relation,
        group: bool,
    ) {
        if !self.in_view() {
            return;
        }
        let columns = || from.sources.iter().flat_map(|source| &source.columns).chain(&from.columns);
        let resolve = |key: &Expr| {
            let text = match unnested(key) {
                Expr::Collate { expr, collation: _ } => expr.to_string(),
                key => key.to_string(),
            };
            let at = text.parse::<usize>().ok().and_then(|number| outputs.get(number.wrapping_sub(1)));
            if let Some(output) = at {
                return (output.column.as_deref().map_or(text, String::from), self.inputs_of(&output.field));
            }
            let used = columns().filter(|column| text.contains(&*column.sql));
            let inputs = used.flat_map(|column| self.inputs_of(&column.field)).collect();
            (text, inputs)
        };
        // Under another collation, two values of a primary key can be equal.
        let resolve = |key: &Expr| match (resolve(key), unnested(key)) {
            ((_, inputs), Expr::Collate { .. }) => (key.to_string(), inputs),
            (resolved, _) => resolved,
        };
        let keys: Vec<(String, Vec<_>)> = keys.into_iter().map(resolve).collect();
        // A subquery or an alias brings operands of which it is not known to which key they belong.
        let operands = distinct(self.operands.get(first..).unwrap_or_default());
        if operands.iter().any(|operand| !keys.iter().any(|(_, inputs)| inputs.contains(operand))) {
            self.note_self_comparison(first);
        }
        let is_shown = |text: &str| outputs.iter().any(|output| output.column.as_deref() == Some(text));
        let shown: Vec<_> = keys.iter().filter(|(text, _)| group && is_shown(text)).cloned().collect();
        for (at, (text, inputs)) in keys.iter().enumerate() {
            let settles = |keys| from.sources.iter().any(|source| self.is_settled_by(keys, text, source));
            let found = match (settles(&keys[..at]), settles(&shown)) {
                (true, _) => continue,
                (false, true) => &mut self.findings.order_comparisons,
                (false, false) => &mut self.findings.comparisons,
            };
            found.insert(distinct(inputs).repeat(2));
        }
    }

    /// After a table's primary key, a column of that table is only ever compared within one row.
    /// Not so where the key takes NULL, as it can on SQLite, in any number of rows.
    fn is_settled_by(&self, earlier: &[(String, Vec<ColumnId>)], key: &str, source: &Source) -> bool {
        let Some(table) = source.table.map(|id| self.schema.table(id)) else { return false };
        let is_earlier = |column: &Bound| earlier.iter().any(|(text, _)| **text == *column.sql);
        let is_fixed = |name: &String| {
            source.columns.iter().zip(&table.columns).any(|(it, of)| of.name == *name && !of.nullable && is_earlier(it))
        };
        let primary = table.indexes.iter().find(|index| index.primary && !index.columns.is_empty());
        (table.children == 0 || table.partition_key.is_some())
            && source.columns.iter().any(|column| *column.sql == *key)
            && primary.is_some_and(|index| index.columns.iter().all(is_fixed))
    }

    /// Likewise where the keys are the whole select list.
    pub(super) fn note_distinct(&mut self, outputs: &[Output], from: &Relation) {
        let positions: Vec<_> =
            (1..=outputs.len()).filter(|_| self.in_view()).map(|at| verbatim(at.to_string())).collect();
        self.note_keys_of(&positions, self.operands.len(), outputs, from, true);
    }
}

fn distinct(columns: &[ColumnId]) -> Vec<ColumnId> {
    columns.iter().copied().collect::<BTreeSet<_>>().into_iter().collect()
}

fn at_most_twice(columns: &[ColumnId]) -> Vec<ColumnId> {
    let mut sorted = columns.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(PartialEq::eq).flat_map(|copies| copies.iter().take(2)).copied().collect()
}
