//! Notes which stored columns a view compares with each other. Whoever may write one of them can test the others.

use std::ops::Range;

use sqlparser::ast::{BinaryOperator, Expr, Function, FunctionArguments, UnaryOperator};

use super::Walker;
use super::barrier::unnested;
use super::operands::{Operand, distinct};
use super::scope::{Bound, Field, Output, Relation, Source};
use crate::guard::text::verbatim;

/// Where the operands of each member of a walked row lie. Any other value is a row of one.
pub(super) type Members = Vec<Range<usize>>;

impl Walker<'_> {
    /// Notes a walked expression, whose operands begin at `first`, and whose parts at `first_part`.
    pub(super) fn note_operands(&mut self, expr: &Expr, first: usize, first_part: usize) {
        let parts = self.parts.split_off(first_part);
        let only_connects = matches!(
            expr,
            Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
                | Expr::UnaryOp { op: UnaryOperator::Not, .. }
                | Expr::Nested(_)
                | Expr::Exists { .. }
                | Expr::IsTrue(_)
                | Expr::IsFalse(_)
        );
        let all = first..self.operands.len();
        let members = match (expr, &parts[..]) {
            (Expr::Nested(_) | Expr::Subquery(_), [only]) => only.clone(),
            (_, [_, _, ..]) if row_width(expr) == Some(parts.len()) => parts.iter().map(span).collect(),
            _ => vec![all.clone()],
        };
        if self.open_conditions > 0 && !only_connects && members.len() == 1 {
            let width = parts.first().map_or(0, Vec::len);
            let of = |at: usize| {
                parts.iter().filter_map(|part| self.operands.get(part.get(at)?.clone())).flatten().copied().collect()
            };
            let met: Vec<Vec<_>> = match pairs_members(expr) && width > 1 && parts.iter().all(|it| it.len() == width) {
                true => (0..width).map(of).collect(),
                false => vec![self.operands[all].to_vec()],
            };
            self.findings.comparisons.extend(met.into_iter().filter(|operands| operands.len() > 1));
        }
        self.parts.push(members);
    }

    /// Notes the columns of a subquery as a part of the expression that is being walked.
    pub(super) fn note_subquery(&mut self, fields: &[Field], is_open: bool) {
        let (first, mut members) = (self.operands.len(), Members::new());
        for field in fields {
            let start = self.operands.len();
            self.note_operand(field);
            members.push(start..self.operands.len());
        }
        if is_open {
            self.operands.extend(self.unknown_inputs());
            members = vec![first..self.operands.len(); 1];
        }
        self.parts.push(members);
    }

    /// The operands from `first` on decide how many rows a function gives.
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
        self.limits_by_column
            || self.arguments.iter().any(|it| it.column().is_some_and(|column| self.schema.secret(column).is_some()))
    }

    /// The operands from `first` on are compared with themselves in other rows.
    pub(super) fn note_self_comparison(&mut self, first: usize) {
        if let Some(operands @ [_, ..]) = self.operands.get(first..) {
            self.findings.comparisons.insert(distinct(operands).repeat(2));
        }
    }

    /// A set operation also compares the rows of one side with each other.
    pub(super) fn note_deduplicated(&mut self, field: &Field) {
        self.note_merged(field.origin);
        if self.in_view() {
            self.findings.comparisons.insert(distinct(&self.inputs_of(field)).repeat(2));
        }
    }

    /// USING or a set operation compares two columns.
    pub(super) fn note_compared(&mut self, one: &Field, other: &Field) {
        if self.in_view() {
            self.findings.comparisons.insert([self.inputs_of(one), self.inputs_of(other)].concat());
        }
    }

    /// Notes a walked sort key, whose operands begin at `first`. A subquery uses more columns than it gives.
    pub(super) fn note_sort_key(&mut self, key: &Expr, first: usize) {
        let text = self.in_view().then(|| unnested(key).to_string()).filter(|text| !text.contains("SELECT "));
        if let Some(text) = text {
            self.sort_operands.entry(text).or_default().extend(self.operands.iter().skip(first));
        }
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
            let by_text = || used.flat_map(|column| self.inputs_of(&column.field)).collect();
            let inputs = self.sort_operands.get(&text).map_or_else(by_text, |operands| distinct(operands));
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
    fn is_settled_by(&self, earlier: &[(String, Vec<Operand>)], key: &str, source: &Source) -> bool {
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
        outputs.iter().for_each(|output| self.note_merged(output.field.origin));
    }
}

fn span(members: &Members) -> Range<usize> {
    members.first().zip(members.last()).map_or(0..0, |(first, last)| first.start..last.end)
}

fn row_width(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Tuple(members) => Some(members.len()),
        Expr::Function(Function { name, args: FunctionArguments::List(list), over: None, .. }) => {
            name.to_string().eq_ignore_ascii_case("row").then_some(list.args.len())
        }
        _ => None,
    }
}

/// Whether it compares rows member by member. `OVERLAPS` does not.
fn pairs_members(expr: &Expr) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Is, IsNot, Lt, LtEq, NotEq, Spaceship};
    matches!(
        expr,
        Expr::BinaryOp { op: Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | Is | IsNot, .. }
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::Between { .. }
            | Expr::In { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. }
    )
}
