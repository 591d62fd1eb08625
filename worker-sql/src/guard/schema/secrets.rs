//! The stored values that writes must not tell about: the masked columns, and those behind a view's own rule.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::mentions::{in_word, mentioned, without_strings};
use super::protection::spread;
use super::{ColumnId, Schema, TableId};
use crate::guard::text::mentions;
use crate::guard::{Guard, Mask, TableKind};

#[derive(Clone)]
pub(in crate::guard) struct Secret {
    pub mask: Mask,
    /// For messages, so it names no hidden table.
    pub label: Arc<str>,
}

/// One entry for each column of the tables that have any.
pub(super) type Secrets = HashMap<TableId, Vec<Option<Secret>>>;

pub(super) fn secrets(guard: &Guard) -> Secrets {
    let (schema, mut masked) = (&guard.schema, Vec::new());
    for (&id, protection) in &schema.protections {
        for (at, mask) in protection.columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.mask?))) {
            masked.push((id, at, mask));
            // What a listed table shows is no secret.
            let behind = behind(guard, (id, at)).into_iter().filter(|&(under, _)| !schema.is_visible(under));
            masked.extend(behind.map(|(under, at)| (under, at, mask)));
        }
    }
    let of_table = |(id, masks): (TableId, Vec<Option<Mask>>)| {
        let table = schema.table(id);
        let label = |name: &str| match schema.is_visible(id) {
            true => format!("{}.{name}", table.name).into(),
            false => "(in another table)".into(),
        };
        let columns = masks.into_iter().zip(&table.columns);
        (id, columns.map(|(mask, column)| mask.map(|mask| Secret { mask, label: label(&column.name) })).collect())
    };
    spread(schema, masked).into_iter().map(of_table).collect()
}

/// The columns that a view's column may take its value from.
pub(super) fn behind(guard: &Guard, (id, at): ColumnId) -> Vec<ColumnId> {
    let schema = &guard.schema;
    let TableKind::View { definition } = &schema.table(id).kind else { return Vec::new() };
    let tables = match guard.view(id, 0).ok().flatten().filter(|view| view.understood) {
        Some(view) => match view.origins.get(at) {
            Some(&Some(origin)) if !view.findings.mixes_columns => return vec![origin],
            _ => view.findings.tables.clone(),
        },
        None => schema.named_in(definition.as_deref().unwrap_or_default()),
    };
    tables.into_iter().flat_map(|id| (0..schema.table(id).columns.len()).map(move |at| (id, at))).collect()
}

impl Schema {
    pub(in crate::guard) fn secret(&self, (id, at): ColumnId) -> Option<&Secret> {
        self.secrets.get(&id)?.get(at)?.as_ref()
    }

    /// The tables that a text names, and those that the views among them do. An unknown text names all.
    pub(super) fn named_in(&self, sql: &str) -> BTreeSet<TableId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![sql]);
        while let Some(sql) = pending.pop() {
            let lower = sql.to_lowercase();
            let words = lower.split(|c| !in_word(c)).filter_map(|word| self.by_name.get(word)).flatten();
            let odd = self.oddly_named.iter().filter(|&&id| mentions(sql, &self.table(id).name));
            let unknown = 0..if sql.is_empty() { self.catalog.tables.len() } else { 0 };
            for id in words.chain(odd).copied().chain(unknown) {
                if found.insert(id)
                    && let TableKind::View { definition } = &self.table(id).kind
                {
                    pending.push(definition.as_deref().unwrap_or_default());
                }
            }
        }
        found
    }

    /// The columns that a query may read.
    pub(super) fn read_by(&self, sql: &str) -> Vec<ColumnId> {
        let tables = self.named_in(without_strings(sql).trim());
        let definitions = tables.iter().filter_map(|&id| match &self.table(id).kind {
            TableKind::View { definition } => Some(definition.as_deref().unwrap_or_default()),
            _ => None,
        });
        let columns = |sql| tables.iter().flat_map(move |&id| mentioned(self.table(id), sql).map(move |at| (id, at)));
        definitions.chain([sql]).flat_map(columns).collect()
    }

    pub(super) fn first_secret(&self, columns: &[ColumnId]) -> Option<Arc<str>> {
        columns.iter().find_map(|&column| Some(self.secret(column)?.label.clone()))
    }
}
