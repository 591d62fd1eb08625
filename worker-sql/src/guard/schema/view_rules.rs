//! Carries a rule on a view's column down to the stored column that it shows, and so to every other use of that.

use std::collections::BTreeSet;

use super::protection::{positions, protect};
use super::{ColumnId, Mask, Schema, TableId};
use crate::guard::walk::{Inputs, Operand, taints_of};
use crate::guard::{Guard, RuleError, TableKind, TableName};

impl Guard {
    pub(in crate::guard) fn lower_view_rules(&mut self) -> Result<(), RuleError> {
        let schema = &self.schema;
        let mut pending = Vec::new();
        for rule in &self.rules.masks {
            for id in schema.matching(&rule.table).into_iter().filter(|&id| schema.has_definition(id)) {
                pending.extend(positions(schema.table(id), rule.column.trim()).map(|at| (id, at, rule.mask)));
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        let (mut masked, mut combinations, mut deciding) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        while let Some((id, at, mask)) = pending.pop() {
            if masked.insert((id, at, mask)) && schema.has_definition(id) {
                let (sources, combination) = self.sources_of((id, at));
                pending.extend(sources.into_iter().map(|(id, at)| (id, at, mask)));
                combinations.extend(combination);
                deciding.extend(self.tables_below(id).into_iter().chain([id]));
            }
        }
        let mut hashed = Vec::new();
        for (&id, protection) in schema.protections.iter().filter(|(id, _)| schema.has_definition(**id)) {
            let taints = taints_of(self, id, self.view(id, 0).ok().flatten().as_deref());
            let is_hashed =
                |&at: &usize| protection.columns[at].mask.is_some() && taints[at].mask() == Some(Mask::Hash);
            hashed.extend((0..taints.len()).filter(is_hashed).map(|at| (id, at)));
        }
        // SQLite's rowid is no column. It is masked in a table that is stored by a masked value.
        let (columns, rowids): (Vec<_>, _) =
            masked.into_iter().partition(|&(id, at, _)| at < schema.table(id).columns.len());
        let name = |id| TableName { schema: schema.table(id).schema.clone(), name: schema.table(id).name.clone() };
        self.rules.once_ordered.extend(rowids.into_iter().map(|(id, ..)| name(id)));
        self.schema.protections = protect(&self.schema, &self.rules, columns)?;
        (self.schema.combinations, self.schema.deciding_views) = (combinations, deciding);
        for (id, at) in hashed {
            self.schema.protections.entry(id).and_modify(|it| it.columns[at].stays_hashed = true);
        }
        (self.views, self.formulas) = Default::default();
        Ok(())
    }

    /// The columns that get the mask of a view's, and its inputs if it combines several.
    fn sources_of(&self, (id, at): ColumnId) -> (BTreeSet<ColumnId>, Option<BTreeSet<ColumnId>>) {
        let inputs_of = |(id, at): ColumnId| Some(stored(self.view(id, 0).ok()??.inputs.get(at)?));
        let view = self.view(id, 0).ok().flatten();
        let passes_on = view.as_ref().is_some_and(|view| view.origins.get(at).is_some_and(Option::is_some));
        let giving =
            view.zip(inputs_of((id, at))).and_then(|(view, inputs)| view.findings.giving(&inputs)).unwrap_or_default();
        match inputs_of((id, at)) {
            Some(inputs) if passes_on || inputs.len() < 2 => (inputs, None),
            // What is made of several columns may be a secret while each of them is not. One of the same name is.
            inputs => {
                let name = &self.schema.table(id).columns[at].name;
                let named = |under| positions(self.schema.table(under), name).map(move |at| (under, at));
                let is_input = |column: &ColumnId| {
                    inputs.as_ref().is_none_or(|all| {
                        all.contains(column) || inputs_of(*column).is_some_and(|it| it.is_subset(all))
                    })
                };
                (self.tables_below(id).into_iter().flat_map(named).filter(is_input).chain(giving).collect(), inputs)
            }
        }
    }

    fn tables_below(&self, id: TableId) -> Vec<TableId> {
        match self.view(id, 0).ok().flatten() {
            Some(view) => view.findings.tables.union(&view.findings.named_under).copied().collect(),
            None => self.schema.tables_under(id).collect(),
        }
    }
}

impl Schema {
    fn has_definition(&self, id: TableId) -> bool {
        matches!(self.table(id).kind, TableKind::View { definition: Some(_) })
    }

    pub(in crate::guard) fn has_combinations(&self) -> bool {
        !self.combinations.is_empty()
    }

    /// Whether a view's column is computed from all that one with a rule is.
    pub(in crate::guard) fn repeats_combination(&self, inputs: &Inputs) -> bool {
        self.combinations.iter().any(|columns| columns.is_subset(&stored(inputs)))
    }
}

fn stored(inputs: &Inputs) -> BTreeSet<ColumnId> {
    let stored = |operand: &Operand| if let Operand::Stored(column) = operand { Some(*column) } else { None };
    inputs.as_deref().unwrap_or_default().iter().filter_map(stored).collect()
}
