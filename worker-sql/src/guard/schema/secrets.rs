//! The stored values that writes must not tell about: the masked columns, and those behind one that is not followed.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::full_text::content_tables;
use super::mentions::{in_word, mentioned, renames, without_strings};
use super::protection::spread;
use super::{ColumnId, Schema, TableId};
use crate::guard::text::mentions;
use crate::guard::{Guard, Mask, TableKind};

pub(super) const IN_HIDDEN_TABLE: &str = "(in another table)";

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
            let is_followed = guard.view(id, 0).ok().flatten().is_some_and(|view| view.understood);
            let behind = if is_followed { Vec::new() } else { schema.named_under(id) };
            // What a listed table shows is no secret.
            let behind = behind.into_iter().filter(|&(under, _)| !schema.is_visible(under));
            masked.extend(behind.map(|(under, at)| (under, at, mask)));
        }
    }
    let of_table = |(id, masks): (TableId, Vec<Option<Mask>>)| {
        let table = schema.table(id);
        let label = |name: &str| match schema.is_visible(id) {
            true => format!("{}.{name}", table.name).into(),
            false => IN_HIDDEN_TABLE.into(),
        };
        let columns = masks.into_iter().zip(&table.columns);
        (id, columns.map(|(mask, column)| mask.map(|mask| Secret { mask, label: label(&column.name) })).collect())
    };
    spread(schema, masked).into_iter().map(of_table).collect()
}

impl Schema {
    pub(in crate::guard) fn secret(&self, (id, at): ColumnId) -> Option<&Secret> {
        self.secrets.get(&id)?.get(at)?.as_ref()
    }

    pub(super) fn has_unmasked_secret(&self, id: TableId) -> bool {
        let is_masked = |at: usize| self.protection(id).is_some_and(|it| it.columns[at].mask.is_some());
        self.secrets.get(&id).is_some_and(|all| all.iter().enumerate().any(|(at, it)| it.is_some() && !is_masked(at)))
    }

    fn columns_of(&self, id: TableId) -> impl Iterator<Item = ColumnId> {
        (0..self.table(id).columns.len()).map(move |at| (id, at))
    }

    /// What names the tables that a view or a virtual table reads. It is empty if it is withheld.
    pub(super) fn definition(&self, id: TableId) -> Option<Cow<'_, str>> {
        match &self.table(id).kind {
            TableKind::Table => None,
            TableKind::View { definition } => Some(definition.as_deref().unwrap_or_default().into()),
            TableKind::Virtual { definition } => match content_tables(definition) {
                Some(names) => Some(names.join(" ")).filter(|names| !names.is_empty()).map(Cow::from),
                None => Some(definition.into()),
            },
        }
    }

    /// For a view or a virtual table that is not followed: the tables that it names, at any depth.
    pub(in crate::guard) fn tables_under(&self, id: TableId) -> impl Iterator<Item = TableId> {
        self.definition(id).into_iter().flat_map(|sql| self.named_in(&sql)).filter(move |&table| table != id)
    }

    /// Whether a full-text index, or a list of its words, was made from a table or a column that is gone. It keeps the text.
    pub(in crate::guard) fn has_lost_source(&self, id: TableId) -> bool {
        let table = self.table(id);
        let TableKind::Virtual { definition } = &table.kind else { return false };
        let has_columns = |source: TableId| {
            let has = |name: &str| self.table(source).columns.iter().any(|it| it.name.eq_ignore_ascii_case(name));
            table.columns.iter().all(|column| column.hidden || has(&column.name))
        };
        match content_tables(definition) {
            Some(names) => names.iter().any(|name| !name.is_empty() && !self.find(name).is_some_and(has_columns)),
            None => {
                ["fts5vocab", "fts4aux"].iter().any(|module| mentions(definition, module))
                    && !self.tables_under(id).any(|under| matches!(self.table(under).kind, TableKind::Virtual { .. }))
            }
        }
    }

    /// All the columns of those.
    pub(in crate::guard) fn named_under(&self, id: TableId) -> Vec<ColumnId> {
        self.tables_under(id).flat_map(|table| self.columns_of(table)).collect()
    }

    /// The tables that a text names, and those that the views among them do. An unknown text names all.
    pub(super) fn named_in(&self, sql: &str) -> BTreeSet<TableId> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![Cow::from(sql)]);
        while let Some(sql) = pending.pop() {
            let lower = sql.to_lowercase();
            let words = lower.split(|c| !in_word(c)).filter_map(|word| self.by_name.get(word)).flatten();
            let odd = self.oddly_named.iter().filter(|&&id| mentions(&sql, &self.table(id).name));
            let unknown = 0..if sql.is_empty() { self.catalog.tables.len() } else { 0 };
            for id in words.chain(odd).copied().chain(unknown) {
                if found.insert(id) {
                    pending.extend(self.definition(id));
                }
            }
        }
        found
    }

    /// The tables that a query may read.
    pub(super) fn named_by(&self, sql: &str) -> BTreeSet<TableId> {
        self.named_in(without_strings(sql).trim())
    }

    /// The columns that it may.
    pub(super) fn read_by(&self, sql: &str) -> Vec<ColumnId> {
        let tables = self.named_by(sql);
        let definitions = tables.iter().filter_map(|&id| match &self.table(id).kind {
            TableKind::View { definition } => Some(definition.as_deref().unwrap_or_default()),
            _ => None,
        });
        let used = move |id, sql| mentioned(self.table(id), if renames(self.table(id), sql) { "" } else { sql });
        let columns = |sql| tables.iter().flat_map(move |&id| used(id, sql).map(move |at| (id, at)));
        definitions.chain([sql]).flat_map(columns).collect()
    }

    pub(super) fn first_secret(&self, columns: &[ColumnId]) -> Option<Arc<str>> {
        columns.iter().find_map(|&column| Some(self.secret(column)?.label.clone()))
    }
}
