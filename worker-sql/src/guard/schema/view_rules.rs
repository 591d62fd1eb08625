//! Carries a rule on a view's column down to the stored column that it shows, and so to every other use of that.

use std::collections::BTreeSet;

use super::protection::{positions, protect};
use super::{ColumnId, Mask, Schema, TableId};
use crate::guard::walk::{Operand, taints_of};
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
        let (mut masked, mut deciding) = (BTreeSet::new(), BTreeSet::new());
        while let Some((id, at, mask)) = pending.pop() {
            if masked.insert((id, at, mask)) && schema.has_definition(id) {
                pending.extend(self.sources_of((id, at)).into_iter().map(|(id, at)| (id, at, mask)));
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
        self.schema.deciding_views = deciding;
        for (id, at) in hashed {
            self.schema.protections.entry(id).and_modify(|it| it.columns[at].stays_hashed = true);
        }
        (self.views, self.formulas) = Default::default();
        Ok(())
    }

    /// The columns that get the mask of a view's: those that give its value, or else those that choose it.
    fn sources_of(&self, (id, at): ColumnId) -> Vec<ColumnId> {
        let (schema, view) = (&self.schema, self.view(id, 0).ok().flatten());
        let name = &schema.table(id).columns[at].name;
        let Some((view, inputs)) = view.as_ref().and_then(|view| Some((view, view.inputs.get(at)?.as_deref()?))) else {
            let named = |under| positions(schema.table(under), name).map(move |at| (under, at));
            return self.tables_below(id).into_iter().flat_map(named).collect();
        };
        // What the view also shows without a rule is not what this one is meant to hide, if anything else can be.
        let is_clear = |&at: &usize| schema.protection(id).is_none_or(|it| it.columns[at].mask.is_none());
        let shown = Vec::from_iter((0..view.origins.len()).filter(is_clear).filter_map(|at| view.origins[at]));
        let (mut giving, mut tested) = (Vec::new(), Vec::new());
        for operand in inputs {
            match *operand {
                Operand::Stored(column) => giving.push(column),
                Operand::Tested(column) => tested.push(column),
                Operand::Picking(_) | Operand::Unstored(..) => {}
            }
        }
        let is_namesake = |(id, at): ColumnId| positions(schema.table(id), name).any(|it| it == at);
        let unshown = |columns: &[ColumnId]| {
            Vec::from_iter(columns.iter().copied().filter(|&column| !shown.contains(&column) || is_namesake(column)))
        };
        [unshown(&giving), unshown(&tested), giving, tested].into_iter().find(|it| !it.is_empty()).unwrap_or_default()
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
}
