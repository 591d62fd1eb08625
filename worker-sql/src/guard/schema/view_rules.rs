//! Carries a rule on a view's column down to the hidden column that it shows, and so to every other use of that.

use super::protection::protect;
use super::{ColumnId, Mask};
use crate::guard::walk::{Operand, taints_of};
use crate::guard::{Guard, RuleError};

impl Guard {
    pub(in crate::guard) fn lower_view_rules(&mut self) -> Result<(), RuleError> {
        let (mut lowered, mut hashed) = (Vec::new(), Vec::new());
        for (&id, protection) in &self.schema.protections {
            let Ok(Some(view)) = self.view(id, 0) else { continue };
            for (at, taint) in taints_of(self, id, Some(&view)).iter().enumerate() {
                let Some(mask) = protection.columns[at].mask else { continue };
                let origin = view.origins.get(at).copied().flatten();
                let inputs = view.inputs.get(at).into_iter().flatten().flat_map(|it| it.iter());
                let inputs = Vec::from_iter(inputs.filter_map(stored));
                // What is made of several columns may be a secret while each of them is not.
                let is_its_own = origin.is_some() || inputs.iter().all(|it| *it == inputs[0]);
                let hidden = inputs.iter().filter(|(under, _)| is_its_own && !self.schema.is_visible(*under));
                let mask = if origin.is_some() { mask } else { Mask::Redact };
                lowered.extend(hidden.map(|&(under, at)| (under, at, mask)));
                hashed.extend((taint.mask() == Some(Mask::Hash)).then_some((id, at)));
            }
        }
        if lowered.is_empty() {
            return Ok(());
        }
        self.schema.protections = protect(&self.schema, &self.rules, lowered)?;
        for (id, at) in hashed {
            self.schema.protections.entry(id).and_modify(|it| it.columns[at].stays_hashed = true);
        }
        (self.views, self.formulas) = Default::default();
        Ok(())
    }
}

fn stored(operand: &Operand) -> Option<ColumnId> {
    if let Operand::Stored(column) = operand { Some(*column) } else { None }
}
