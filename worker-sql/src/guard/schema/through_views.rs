//! The writes that could put a question about a masked value to a listed view or a row policy.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::effects::Effect::{self, Count, Delete, Insert, Null, Row, Update};
use super::effects::{Reader, Told};
use super::mentions::without_strings;
use super::protection::positions;
use super::secrets::IN_HIDDEN_TABLE;
use super::{ColumnId, Schema, TableId};
use crate::guard::text::mentions;
use crate::guard::views::View;
use crate::guard::walk::{Computation, Findings, Operand};
use crate::guard::{Guard, Mask};

struct Finder<'g> {
    guard: &'g Guard,
    schema: &'g Schema,
    /// The names of the masked columns that a message may give.
    labels: HashSet<Arc<str>>,
    frozen: HashSet<TableId>,
    found: Vec<(Effect, Told)>,
}

pub(super) fn met(guard: &Guard) -> Vec<(Effect, Told)> {
    let schema = &guard.schema;
    let labels = schema.secrets.values().flatten().flatten().map(|secret| secret.label.clone()).collect();
    let mut finder = Finder { guard, schema, labels, frozen: HashSet::new(), found: Vec::new() };
    let mut read = BTreeSet::from_iter(schema.visible_ids());
    for id in schema.visible_ids() {
        let Ok(Some(view)) = guard.view(id, 0) else { continue };
        let (tables, reader) = (finder.tables_of(id, &view), Reader::View(schema.label(id).into()));
        finder.add_findings(&view.findings, &tables, &reader);
        finder.add_computations(guard.failing_computations(id, &view), &tables, &reader);
        for &under in tables.iter().chain([&id]) {
            finder.add_hashes(under, &reader);
        }
        read.extend(tables);
    }
    let mut pending = Vec::from_iter(read.iter().copied());
    while let Some(id) = pending.pop() {
        // A policy's WITH CHECK is among the checks. A condition without a subquery bears only on its own row.
        let conditions = schema.table(id).policies.iter().chain(&schema.table(id).checks);
        for policy in conditions.filter(|sql| mentions(&without_strings(sql), "select")) {
            let tables = finder.add_policy(id, policy);
            pending.extend(tables.into_iter().filter(|&id| read.insert(id)));
        }
    }
    finder.found
}

impl Finder<'_> {
    /// All that a view may read.
    fn tables_of(&self, id: TableId, view: &View) -> BTreeSet<TableId> {
        let is_unfollowed = |&id: &TableId| self.guard.view(id, 0).ok().flatten().is_some_and(|it| !it.understood);
        let mut tables = view.findings.tables.clone();
        // One whose definition is withheld is a table to the guard.
        let is_named = |&id: &TableId| self.schema.definition(id).is_some_and(|sql| !sql.is_empty());
        for unfollowed in view.findings.tables.iter().copied().chain([id]).filter(is_unfollowed).filter(is_named) {
            tables.extend(self.schema.tables_under(unfollowed));
        }
        tables
    }

    fn add_computations<'c>(
        &mut self,
        all: impl IntoIterator<Item = &'c Computation>,
        tables: &BTreeSet<TableId>,
        reader: &Reader,
    ) {
        for computation in all {
            match &computation.row {
                Some(columns) => self.bar_row(columns, &computation.masked),
                None => self.freeze(tables, &computation.masked, reader),
            }
        }
    }

    fn add_findings(&mut self, findings: &Findings, tables: &BTreeSet<TableId>, reader: &Reader) {
        if let Some(masked) = &findings.steered_by {
            self.freeze(tables, masked, reader);
        }
        for columns in &findings.row_tests {
            let masked = self.schema.first_secret(&Vec::from_iter(columns.iter().copied()));
            self.bar_row(columns, &masked.unwrap_or(IN_HIDDEN_TABLE.into()));
        }
        // The walk does not follow a secret that has no mask of its own.
        if tables.iter().any(|&id| self.schema.has_unmasked_secret(id)) {
            self.freeze(tables, &IN_HIDDEN_TABLE.into(), reader);
        }
    }

    /// What goes into a view's hashed column would confirm a guess.
    fn add_hashes(&mut self, id: TableId, reader: &Reader) {
        let schema = self.schema;
        let (Ok(Some(view)), Some(protection)) = (self.guard.view(id, 0), schema.protection(id)) else { return };
        for at in (0..protection.columns.len()).filter(|&at| protection.columns[at].mask == Some(Mask::Hash)) {
            let Some(masked) = schema.secret((id, at)).map(|secret| &secret.label) else { continue };
            let operands = view.inputs.get(at).and_then(Option::as_deref);
            // A rowid, a window or an aggregate can number the rows as a counter does.
            let is_numbered = |operand: &Operand| match operand {
                Operand::Stored((table, at)) | Operand::Tested((table, at)) => {
                    *at >= schema.table(*table).columns.len()
                }
                Operand::Picking(_) | Operand::Unstored(..) => true,
            };
            let may_collect = view.findings.collects && view.origins.get(at).is_some_and(Option::is_none);
            if operands.is_some_and(|operands| may_collect || operands.iter().any(is_numbered)) {
                self.freeze(&self.tables_of(id, &view), masked, reader);
            }
            let inputs = match operands {
                Some(operands) => operands.iter().filter_map(|it| it.column()).collect(),
                None => schema.named_under(id),
            };
            inputs.into_iter().for_each(|column| self.bar(&[Insert, Update, Count], column, masked));
        }
    }

    /// Returns the tables that it reads.
    fn add_policy(&mut self, id: TableId, policy: &str) -> BTreeSet<TableId> {
        let mut tables = self.schema.named_by(policy);
        tables.insert(id);
        if !tables.iter().any(|id| self.schema.secrets.contains_key(id)) {
            return tables;
        }
        match self.guard.walk_policy(id, policy) {
            Some(findings) => {
                self.add_findings(&findings, &findings.tables, &Reader::Policy);
                self.add_computations(&findings.computations, &findings.tables, &Reader::Policy);
            }
            None => {
                let own = super::mentioned(self.schema.table(id), policy).map(|at| (id, at));
                let masked = self.schema.first_secret(&Vec::from_iter(own.chain(self.schema.read_by(policy))));
                masked.iter().for_each(|masked| self.freeze(&tables, masked, &Reader::Policy));
            }
        }
        tables
    }

    /// With a chosen value in one of these columns, the answer would tell about another. A new row has no other's values.
    fn bar_row(&mut self, columns: &BTreeSet<ColumnId>, masked: &Arc<str>) {
        for &column in columns.iter().filter(|_| columns.len() > 1) {
            self.bar(&[Update, Null], column, masked);
        }
    }

    /// Whatever reads a table also reads its children's rows.
    fn bar(&mut self, effects: &[fn(ColumnId) -> Effect], (id, at): ColumnId, masked: &Arc<str>) {
        let (schema, told) = (self.schema, Told { masked: self.label(masked), through: None });
        let mut columns = vec![(id, at)];
        if let Some(column) = schema.table(id).columns.get(at) {
            for child in schema.with_descendants(id).into_iter().filter(|&child| child != id) {
                columns.extend(positions(schema.table(child), &column.name).map(|at| (child, at)));
            }
        }
        for effect in effects {
            self.found.extend(columns.iter().map(|&column| (effect(column), told.clone())));
        }
    }

    /// Bars every write to these tables.
    fn freeze(&mut self, tables: &BTreeSet<TableId>, masked: &Arc<str>, reader: &Reader) {
        let (schema, told) = (self.schema, Told { masked: self.label(masked), through: Some(reader.clone()) });
        for id in tables.iter().flat_map(|&id| schema.with_descendants(id)).filter(|&id| self.frozen.insert(id)) {
            let columns = (0..=schema.table(id).columns.len()).map(|at| (id, at));
            let effects = columns.flat_map(|column| [Update(column), Null(column)]).chain([Row(id), Delete(id)]);
            self.found.extend(effects.map(|effect| (effect, told.clone())));
        }
    }

    fn label(&self, masked: &Arc<str>) -> Arc<str> {
        self.labels.get(masked).cloned().unwrap_or_else(|| IN_HIDDEN_TABLE.into())
    }
}
