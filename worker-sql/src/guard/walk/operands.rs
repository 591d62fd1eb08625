//! Follows what each value of a view comes from, in stored columns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{Expr, visit_expressions};

use super::scope::{Field, Scope, Shape};
use super::{Subject, Walker};
use crate::guard::schema::{ColumnId, TableId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::guard) enum Operand {
    Stored(ColumnId),
    /// One that only chooses among values, in the condition of a `CASE`, an `IF` or a `FILTER`.
    Tested(ColumnId),
    /// A stored column that only decides which rows make the value, as a window's key or a counted column does.
    Picking(ColumnId),
    /// What varies without a stored column, such as a series or which rows meet in a formula, by its view and its number there.
    /// Number 0 stands for all those of unknown descent.
    Unstored(TableId, usize),
}

impl Operand {
    pub fn column(self) -> Option<ColumnId> {
        match self {
            Self::Stored(column) | Self::Tested(column) | Self::Picking(column) => Some(column),
            Self::Unstored(..) => None,
        }
    }
}

/// In a view: what a value comes from, if that is known. What it may take from several rows is there twice. A constant has none.
pub(in crate::guard) type Inputs = Option<Arc<[Operand]>>;

impl Walker<'_> {
    pub(super) fn inputs_of(&self, field: &Field) -> Vec<Operand> {
        field.inputs.as_deref().map_or_else(|| self.unknown_inputs(), <[_]>::to_vec)
    }

    /// A column that only the server knows may come from any argument of a table function.
    pub(super) fn unknown_inputs(&self) -> Vec<Operand> {
        self.arguments.iter().copied().chain(self.unstored(0)).collect()
    }

    fn unstored(&self, number: usize) -> Option<Operand> {
        let Subject::View { id, .. } = self.subject else { return None };
        Some(Operand::Unstored(id, number))
    }

    pub(super) fn new_unstored(&mut self) -> Option<Operand> {
        self.unstored_columns += 1;
        self.unstored(self.unstored_columns)
    }

    pub(super) fn note_operand(&mut self, field: &Field) {
        if self.in_view() {
            self.operands.extend(self.inputs_of(field));
        }
    }

    /// The operands from `first` on.
    pub(super) fn inputs_since(&self, first: usize) -> Inputs {
        self.operands.get(first..).filter(|_| self.in_view()).map(|operands| at_most_twice(operands).into())
    }

    /// Those of a walked item of a select list.
    pub(super) fn computed_inputs(&mut self, item: &Expr, first: usize, scope: &Scope) -> Inputs {
        let inputs = self.inputs_since(first)?;
        let copies = match inputs.iter().all(|it| matches!(it, Operand::Picking(_))) && !is_constant(item) {
            true => 1,
            false if self.schema.has_masks() && !self.is_within_row(item, scope) => 2,
            false => return Some(inputs),
        };
        Some(inputs.iter().copied().chain(std::iter::repeat_n(self.new_unstored()?, copies)).collect())
    }

    /// Those of every column of a table function or a VALUES, into which the operands from `first` on went.
    pub(super) fn generated_inputs(&mut self, first: usize) -> Inputs {
        Some(self.inputs_since(first)?.iter().copied().chain(self.new_unstored()).collect())
    }

    /// Those of a value that is made of all the fields.
    pub(super) fn combined_inputs<'f>(&mut self, fields: impl IntoIterator<Item = &'f Field>) -> Inputs {
        let first = self.operands.len();
        fields.into_iter().for_each(|field| self.note_operand(field));
        let inputs = self.generated_inputs(first);
        self.operands.truncate(first);
        inputs
    }

    /// Those of a column that has the value of one field or of the other.
    pub(super) fn merged_inputs(&mut self, one: &Field, other: &Field) -> Inputs {
        let (mut ours, theirs) = self.in_view().then(|| (self.inputs_of(one), self.inputs_of(other)))?;
        // A column that both have is not combined with itself.
        let mut unmatched = BTreeMap::<_, usize>::new();
        ours.iter().for_each(|operand| *unmatched.entry(*operand).or_default() += 1);
        for operand in theirs {
            match unmatched.get_mut(&operand) {
                Some(count @ 1..) => *count -= 1,
                _ => ours.push(operand),
            }
        }
        if ours.is_empty() {
            // Two constants make a column that varies.
            ours.extend(self.new_unstored());
        }
        Some(ours.into())
    }

    /// The operands from `first` on went into a value of unknown descent.
    pub(super) fn note_arguments(&mut self, first: usize) {
        self.arguments.extend(self.operands.iter().skip(first));
        self.arguments = at_most_twice(&self.arguments);
    }

    /// So did these fields, whose positions are not known.
    pub(super) fn note_unplaced(&mut self, fields: &[Field]) {
        self.arguments.extend(fields.iter().flat_map(|field| field.inputs.as_deref().unwrap_or_default()));
        self.arguments = at_most_twice(&self.arguments);
    }

    /// An aggregate or a window function combines the operands from `first` on with themselves in other rows.
    pub(super) fn note_other_rows(&mut self, first: usize) {
        self.operands.extend(distinct(self.operands.get(first..).unwrap_or_default()));
    }

    /// The operands from `first` on only pick rows.
    pub(super) fn note_picking(&mut self, first: usize) {
        self.mark(first, Operand::Picking);
    }

    /// They only choose among values.
    pub(super) fn note_tested(&mut self, first: usize) {
        self.mark(first, Operand::Tested);
    }

    fn mark(&mut self, first: usize, role: fn(ColumnId) -> Operand) {
        for operand in self.operands.iter_mut().skip(first) {
            if let Operand::Stored(column) = *operand {
                *operand = role(column);
            }
        }
    }

    pub(super) fn columns_since(&self, first: usize) -> BTreeSet<ColumnId> {
        self.operands.iter().skip(first).filter_map(|it| it.column()).collect()
    }

    /// Gives each column that a recursive CTE reads of itself an operand for what its later rounds will put there.
    pub(super) fn open_recursion(&mut self, anchor: &mut Shape) -> Vec<Operand> {
        let later = Vec::from_iter((0..anchor.fields.len()).map_while(|_| self.new_unstored()));
        for (field, operand) in anchor.fields.iter_mut().zip(&later) {
            field.inputs = Some(self.inputs_of(field).into_iter().chain([*operand]).collect());
        }
        later
    }

    /// Adds to each of those, wherever it is, what its column has turned out to come from.
    pub(super) fn close_recursion(&mut self, later: &[Operand], shape: &mut Shape) {
        let inputs = Vec::from_iter(shape.fields.iter().map(|field| self.inputs_of(field)));
        let complete = |operands: &[Operand]| {
            let (mut all, mut known, mut next) = (operands.to_vec(), BTreeSet::from_iter(operands.iter().copied()), 0);
            while let Some(operand) = all.get(next) {
                let more = later.binary_search(operand).ok().and_then(|at| inputs.get(at));
                all.extend(more.into_iter().flatten().filter(|it| known.insert(**it)));
                next += 1;
            }
            all
        };
        for (field, own) in shape.fields.iter_mut().zip(&inputs).take(later.len()) {
            field.inputs = Some(complete(own).into());
        }
        self.arguments = complete(&self.arguments);
    }
}

pub(super) fn is_of_one_row(inputs: &Inputs) -> bool {
    inputs.as_deref().is_some_and(|all| all.iter().all(|it| matches!(it, Operand::Stored(_) | Operand::Tested(_))))
}

/// For a walked expression without operands.
fn is_constant(expr: &Expr) -> bool {
    let varies = visit_expressions(expr, |part| match part {
        Expr::Function(_) | Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    varies.is_continue()
}

fn distinct(operands: &[Operand]) -> Vec<Operand> {
    operands.iter().copied().collect::<BTreeSet<_>>().into_iter().collect()
}

fn at_most_twice(operands: &[Operand]) -> Vec<Operand> {
    let mut sorted = operands.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(PartialEq::eq).flat_map(|copies| copies.iter().take(2)).copied().collect()
}
