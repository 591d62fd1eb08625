//! Carries a rule on a view's column down to the stored column that it shows, and so to every other use of that.

use std::collections::BTreeSet;

use super::protection::{positions, protect};
use super::{ColumnId, Mask, Schema};
use crate::guard::walk::{Inputs, Operand, taints_of};
use crate::guard::{Guard, RuleError, TableKind, TableName};

impl Guard {
    pub(in crate::guard) fn lower_view_rules(&mut self) -> Result<(), RuleError> {
        let (mut lowered, mut combinations, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
        for (&id, protection) in &self.schema.protections {
            if !matches!(self.schema.table(id).kind, TableKind::View { definition: Some(_) }) {
                continue;
            }
            let view = self.view(id, 0).ok().flatten();
            for (at, taint) in taints_of(self, id, view.as_deref()).iter().enumerate() {
                let Some(mask) = protection.columns[at].mask else { continue };
                let origin = view.as_ref().and_then(|view| *view.origins.get(at)?);
                let mut inputs = match view.as_ref().and_then(|view| view.inputs.get(at)) {
                    Some(inputs) => stored(inputs),
                    None => self.schema.named_under(id).into_iter().collect(),
                };
                // What is made of several columns may be a secret while each of them is not. One of the same name is.
                if view.is_none() || origin.is_none() && inputs.len() > 1 {
                    combinations.extend(view.is_some().then(|| inputs.clone()));
                    let name = &self.schema.table(id).columns[at].name;
                    inputs.retain(|&(under, at)| positions(self.schema.table(under), name).any(|it| it == at));
                }
                let mask = if origin.is_some() { mask } else { Mask::Redact };
                lowered.extend(inputs.into_iter().map(|(under, at)| (under, at, mask)));
                hashed.extend((taint.mask() == Some(Mask::Hash)).then_some((id, at)));
            }
        }
        if lowered.is_empty() && combinations.is_empty() {
            return Ok(());
        }
        // SQLite's rowid is no column. It is masked in a table that is stored by a masked value.
        let is_rowid = |&mut (id, at, _): &mut (_, usize, _)| at >= self.schema.table(id).columns.len();
        let name =
            |id| TableName { schema: self.schema.table(id).schema.clone(), name: self.schema.table(id).name.clone() };
        self.rules.once_ordered.extend(lowered.extract_if(.., is_rowid).map(|(id, ..)| name(id)));
        self.schema.protections = protect(&self.schema, &self.rules, lowered)?;
        self.schema.combinations = combinations;
        for (id, at) in hashed {
            self.schema.protections.entry(id).and_modify(|it| it.columns[at].stays_hashed = true);
        }
        (self.views, self.formulas) = Default::default();
        Ok(())
    }
}

impl Schema {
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
