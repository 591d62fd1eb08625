//! The effects on one table that meet a masked value directly, in a constraint or in the reply.

use std::sync::Arc;

use super::effects::Effect::{self, Count, Delete, Insert, Null, Row, UnseenKey, Update};
use super::effects::{partition_columns, references, removals};
use super::full_text::content_tables;
use super::index_text::{IndexText, only_changes_case};
use super::mentioned;
use super::protection::{positions, reachable};
use super::secrets::IN_HIDDEN_TABLE;
use super::{ColumnId, Schema, TableId};
use crate::guard::Dialect::{MySql, Oracle, Postgres, SqlServer};
use crate::guard::{ForeignKey, Index, Mask, OnDelete, Table, TableKind};

struct Finder<'s> {
    schema: &'s Schema,
    id: TableId,
    table: &'s Table,
    found: Vec<(Effect, Arc<str>)>,
}

/// Each comes with the masked column that it meets.
pub(super) fn met(schema: &Schema, id: TableId) -> Vec<(Effect, Arc<str>)> {
    let table = schema.table(id);
    let mut finder = Finder { schema, id, table, found: Vec::new() };
    if schema.secrets.contains_key(&id) {
        finder.add_masks();
        table.indexes.iter().for_each(|index| finder.add_index(index));
        // An updated row has to pass the row policies too, and shows through a parent only if it passes the parent's.
        let policies = reachable(&schema.family.parents, id).into_iter().flat_map(|id| &schema.table(id).policies);
        for sql in table.checks.iter().chain(policies) {
            finder.add_check(&finder.columns_in(sql));
        }
        for sql in table.columns.iter().filter_map(|column| column.generated.as_ref()) {
            finder.add_computation(&finder.columns_in(sql));
        }
        finder.add_partition();
        finder.add_foreign_rules();
        finder.add_cascades();
        finder.add_rewrites();
    }
    finder.add_references();
    finder.add_indexed_view();
    finder.found
}

/// A foreign key that cannot be seen may lead from any column of its table to any index.
pub(super) fn met_by_unseen_keys(schema: &Schema, id: TableId) -> Vec<(Effect, Arc<str>)> {
    let table = schema.table(id);
    let mut finder = Finder { schema, id, table, found: Vec::new() };
    if table.partly_known {
        finder.found.extend(finder.masked(&finder.columns_in("")).map(|masked| (UnseenKey, masked)));
    }
    for index in &table.indexes {
        if let Some(masked) = finder.masked(&finder.named(&index.columns)) {
            finder.found.extend(removals(schema, id, index).into_iter().map(|effect| (effect, masked.clone())));
        }
    }
    finder.found
}

/// The masked column that decides which member of the table's family holds a row.
fn divided_by(schema: &Schema, id: TableId) -> Option<Arc<str>> {
    let mut above = reachable(&schema.family.parents, id).into_iter();
    let (id, column) = above.find_map(|id| Some((id, schema.protection(id)?.divided_by.clone()?)))?;
    Some(if schema.is_visible(id) { column } else { IN_HIDDEN_TABLE.into() })
}

impl Finder<'_> {
    fn columns_in(&self, sql: &str) -> Vec<usize> {
        mentioned(self.table, sql).collect()
    }

    fn named(&self, names: &[String]) -> Vec<usize> {
        names.iter().flat_map(|name| positions(self.table, name)).collect()
    }

    fn is_masked(&self, at: usize) -> bool {
        self.schema.secret((self.id, at)).is_some()
    }

    fn masked(&self, columns: &[usize]) -> Option<Arc<str>> {
        columns.iter().find_map(|&at| Some(self.schema.secret((self.id, at))?.label.clone()))
    }

    fn add(&mut self, effects: &[fn(ColumnId) -> Effect], columns: &[usize], masked: &Arc<str>) {
        for effect in effects {
            self.found.extend(columns.iter().map(|&at| (effect((self.id, at)), masked.clone())));
        }
    }

    /// Writing a guess and reading its hash would confirm the guess. MySQL tells whether a row changed.
    fn add_masks(&mut self) {
        for at in 0..self.table.columns.len() {
            match self.schema.secret((self.id, at)) {
                Some(secret) if secret.mask == Mask::Hash => self.add(&[Insert, Update, Count], &[at], &secret.label),
                // A stamp follows only a change of another column. Setting it is refused apart.
                Some(_) if self.table.columns[at].is_stamped => {}
                Some(secret) if self.schema.dialect == MySql => self.add(&[Update], &[at], &secret.label),
                _ => {}
            }
        }
    }

    /// Another server has constraints of its own, and so may a virtual table: an R-tree wants `min <= max`.
    fn add_foreign_rules(&mut self) {
        let all = self.columns_in("");
        let stored_by = self.schema.protection(self.id).and_then(|it| it.stored_by.clone());
        if let (TableKind::Virtual { .. }, Some(masked)) = (&self.table.kind, stored_by) {
            // Any of these may be its key, as its rowid is.
            let keys = all.iter().copied().filter(|&at| self.is_masked(at)).chain([all.len()]);
            self.add(&[Insert], &Vec::from_iter(keys), &masked);
        }
        match (&self.table.kind, self.masked(&all)) {
            (TableKind::Virtual { definition }, _) if content_tables(definition).is_none() => self.add_check(&all),
            (_, Some(masked)) if self.table.is_remote => self.add(&[Insert, Update, Null], &all, &masked),
            _ => {}
        }
    }

    /// Whether it holds after an update depends on the masked value. A new row has only what the caller gave it.
    fn add_check(&mut self, columns: &[usize]) {
        if let Some(masked) = self.masked(columns) {
            self.add(&[Update, Null], columns, &masked);
            if columns.iter().any(|&at| self.table.columns[at].ends_row) {
                self.add(&[Update, Null], &self.columns_in(""), &masked);
                self.found.push((Delete(self.id), masked));
            }
        }
    }

    /// With a chosen value in one column, whether an expression overflows or gives NULL tells about another.
    fn add_computation(&mut self, inputs: &[usize]) {
        if inputs.iter().any(|at| *at != inputs[0]) {
            self.add_check(inputs);
        }
    }

    fn index_columns(&self, index: &Index) -> Vec<usize> {
        let mut columns = self.named(&index.columns);
        columns.extend(index.expressions.iter().flat_map(|sql| mentioned(self.table, sql)));
        columns
    }

    fn add_index(&mut self, index: &Index) {
        let mut columns = self.index_columns(index);
        if self.schema.dialect == Postgres {
            // It adds an index entry only if the value has changed, which shows in plans and in the order of rows.
            for at in [&columns[..], &self.named(&index.included)].concat() {
                self.masked(&[at]).into_iter().for_each(|masked| self.add(&[Update, Null], &[at], &masked));
            }
        }
        let Some(masked) = self.masked(&columns) else { return };
        let text = index.expressions.as_deref().map(IndexText::new).unwrap_or_default();
        let filtered = if text.filter.is_empty() { Vec::new() } else { self.columns_in(&text.filter) };
        if text.filter_computes {
            self.add_computation(&filtered);
        }
        let (mut key, mut guesses) = (self.named(&index.columns), Vec::new());
        for expression in &text.expressions {
            let mut inputs = self.columns_in(expression);
            key.extend(&inputs);
            if let Some(masked) = self.masked(&inputs) {
                if !only_changes_case(expression) {
                    // It is computed for the first time, and may fail, when a row comes to pass the WHERE.
                    self.add(if text.holds_nulls_of.is_some() { &[Null] } else { &[Update, Null] }, &filtered, &masked);
                }
                // Any input can carry the guess, as in `name || coalesce(pin, '')`.
                guesses.extend(&inputs);
            }
            // It is computed, and can fail, only for the rows that pass the WHERE.
            inputs.extend(filtered.iter().filter(|&&at| self.is_masked(at)));
            self.add_computation(&inputs);
        }
        if !index.unique {
            return;
        }
        // Either end of a period is compared with the other ends of other rows.
        let period = self.named(&index.columns[index.columns.len().saturating_sub(2)..]);
        if index.has_period && self.masked(&period).is_some() {
            guesses.extend(period);
        }
        // A clear key that conflicts tells whether the other row passes the index's WHERE.
        let key_is_clear = self.masked(&key).is_none() && !filtered.is_empty();
        // Marking a row as deleted takes it out of the index, which cannot fail.
        for at in self.named(text.holds_nulls_of.as_slice()) {
            if !key_is_clear && !key.contains(&at) {
                columns.retain(|&other| other != at);
                self.add(&[Null], &[at], &masked);
            }
        }
        guesses.extend(columns.iter().filter(|&&at| key_is_clear || self.is_masked(at)));
        self.add(&[Insert], &guesses, &masked);
        self.add(&[Update], &columns, &masked);
        if index.nulls_collide || index.expressions.is_some() || matches!(self.schema.dialect, SqlServer | Oracle) {
            self.add(&[Null], &columns, &masked);
        }
    }

    /// A row has to fit some partition, and then to keep the constraints that this one has and its parent lacks.
    fn add_partition(&mut self) {
        let (schema, keys) = (self.schema, partition_columns(self.schema, self.id));
        self.add_check(&keys);
        let parents = schema.family.parents.get(&self.id).into_iter().flatten();
        let mut own = Vec::from_iter(parents.flat_map(|&parent| self.constrained_beyond(schema.table(parent))));
        if let Some(masked) = self.masked(&[&keys[..], &own].concat()) {
            self.add(&[Update, Null], &keys, &masked);
        }
        // Where a masked column places the rows, meeting one of those constraints tells where a row is.
        let Some(masked) = divided_by(schema, self.id) else { return };
        let is_shared = |index: &Index| !keys.is_empty() && self.masked(&self.index_columns(index)).is_some();
        let unique = self.table.indexes.iter().filter(|index| index.unique && !is_shared(index));
        let unique = Vec::from_iter(unique.flat_map(|index| self.index_columns(index)));
        if self.table.partition_key.is_none() {
            let children = schema.family.children.get(&self.id).into_iter().flatten();
            own.extend(children.flat_map(|&child| self.constrained_beyond(schema.table(child))));
        }
        self.add(&[Update, Null], &[&own[..], &unique].concat(), &masked);
        self.found.extend((!unique.is_empty()).then_some((Row(self.id), masked)));
    }

    /// Whether the table's parents and children all have this key too.
    fn is_shared(&self, key: &ForeignKey) -> bool {
        let (schema, family) = (self.schema, &self.schema.family);
        let mut relatives = [&family.parents, &family.children].into_iter().filter_map(|it| it.get(&self.id)).flatten();
        relatives.all(|&id| schema.table(id).foreign_keys.contains(key))
    }

    /// The columns of the constraints and indexes that a parent or a child lacks.
    fn constrained_beyond(&self, other: &Table) -> Vec<usize> {
        let (table, mut columns) = (self.table, Vec::new());
        for check in table.checks.iter().filter(|check| !other.checks.contains(check)) {
            columns.extend(self.columns_in(check));
        }
        // The head of its text names the index and its table.
        let keys = |text: &str| text.split_once(" USING ").map_or(text, |(_, keys)| keys).to_owned();
        let form = |index: &Index| (index.unique, index.columns.clone(), index.expressions.as_deref().map(keys));
        for index in table.indexes.iter().filter(|own| !other.indexes.iter().any(|it| form(it) == form(own))) {
            columns.extend(self.index_columns(index));
        }
        for key in table.foreign_keys.iter().filter(|key| !other.foreign_keys.contains(key)) {
            columns.extend(self.named(&key.columns));
        }
        for (at, own) in table.columns.iter().enumerate() {
            let mut same = other.columns.iter().filter(|column| column.name == own.name);
            if same.any(|it| it.nullable != own.nullable || it.generated != own.generated) {
                columns.push(at);
                columns.extend(own.generated.iter().flat_map(|sql| mentioned(table, sql)));
            }
        }
        columns
    }

    /// Writing the referring side tells whether a value exists on the other. Deleting or changing the other side tells
    /// whether its value is referred to, and by which rows.
    fn add_references(&mut self) {
        let schema = self.schema;
        for reference in references(schema, self.id) {
            let sides = || reference.columns.iter().chain(&reference.target_columns).map(|&id| schema.secret(id));
            // A key to one partition tells which rows that holds, and so does one that only some of them have.
            let masked = sides().flatten().next().map(|secret| secret.label.clone());
            let from_one = || divided_by(schema, self.id).filter(|_| !self.is_shared(reference.key));
            let Some(masked) = masked.or_else(|| divided_by(schema, reference.target)).or_else(from_one) else {
                continue;
            };
            let mut effects: Vec<_> = reference.columns.iter().flat_map(|&id| [Insert(id), Update(id)]).collect();
            effects.extend(reference.target_columns.iter().flat_map(|&id| [Update(id), Null(id)]));
            // Which rows have equal values is what hashes show anyway.
            if !sides().all(|secret| secret.is_some_and(|secret| secret.mask == Mask::Hash)) {
                effects.push(Delete(reference.target));
            }
            self.found.extend(effects.into_iter().map(|effect| (effect, masked.clone())));
        }
        // A row that moves into this partition is checked against its keys anew.
        let parents: Vec<_> = self.table.parents.iter().filter_map(|name| schema.id_of(name)).collect();
        for key in &self.table.foreign_keys {
            let Some(target) = schema.id_of(&key.target) else { continue };
            let mut referred = key.target_columns.iter().flat_map(|name| positions(schema.table(target), name));
            if parents.iter().any(|&parent| !schema.table(parent).foreign_keys.contains(key))
                && let Some(secret) = referred.find_map(|at| schema.secret((target, at)))
            {
                self.add(&[Update, Null], &partition_columns(schema, self.id), &secret.label);
            }
        }
    }

    /// MySQL: a key's action goes through the rows in the order of an index that begins with the key, and then of the
    /// primary key. An update can fail in several ways, and a delete if it sets off another key.
    fn add_cascades(&mut self) {
        let schema = self.schema;
        for key in self.table.foreign_keys.iter().filter(|_| schema.dialect == MySql) {
            let mut used = self.table.indexes.iter().filter(|it| it.clustered || it.columns.starts_with(&key.columns));
            let masked = used.find_map(|index| self.masked(&self.index_columns(index)));
            let Some((masked, target)) = masked.zip(schema.id_of(&key.target)) else { continue };
            let changed = self.named(&key.columns);
            let is_referred = schema.catalog.tables.iter().flat_map(|table| &table.foreign_keys).any(|other| {
                schema.id_of(&other.target) == Some(self.id)
                    && self.named(&other.target_columns).iter().any(|at| changed.contains(at))
            });
            let sets_null = !matches!(key.on_delete, OnDelete::Nothing | OnDelete::Cascade);
            if key.on_delete.may_cascade() && schema.deletes_by_order(self.id) || sets_null && is_referred {
                self.found.push((Delete(target), masked.clone()));
            }
            let followed = key.target_columns.iter().filter(|_| !key.restricts_updates);
            for at in followed.flat_map(|name| positions(schema.table(target), name)) {
                self.found.extend([Update, Null].map(|effect| (effect((target, at)), masked.clone())));
            }
        }
    }

    /// PostgreSQL: a key's action may go through any index with one of its columns, and stores the new rows in that order.
    fn add_rewrites(&mut self) {
        let schema = self.schema;
        let keys = || schema.catalog.tables.iter().flat_map(|table| &table.foreign_keys);
        for key in self.table.foreign_keys.iter().filter(|_| schema.dialect == Postgres) {
            let (own, indexes) = (self.named(&key.columns), self.table.indexes.iter().map(|it| self.index_columns(it)));
            let mut used = indexes.filter(|columns| columns.iter().any(|at| own.contains(at)));
            let Some((masked, target)) = used.find_map(|it| self.masked(&it)).zip(schema.id_of(&key.target)) else {
                continue;
            };
            let family = reachable(&schema.family.parents, self.id);
            let goes_on = |other: &ForeignKey| {
                other.on_delete != OnDelete::Nothing
                    && schema.id_of(&other.target).is_some_and(|id| family.contains(&id))
            };
            if key.on_delete >= OnDelete::SetNull || key.on_delete == OnDelete::Cascade && keys().any(goes_on) {
                self.found.push((Delete(target), masked.clone()));
            }
            for at in key.target_columns.iter().flat_map(|name| positions(schema.table(target), name)) {
                self.found.extend([Update, Null].map(|effect| (effect((target, at)), masked.clone())));
            }
        }
    }

    /// A view whose unique index the engine keeps is a constraint across tables.
    fn add_indexed_view(&mut self) {
        let schema = self.schema;
        let TableKind::View { definition } = &self.table.kind else { return };
        if !matches!(schema.dialect, SqlServer | Oracle) || !self.table.indexes.iter().any(|index| index.unique) {
            return;
        }
        let sql = definition.as_deref().unwrap_or_default();
        let Some(masked) = schema.first_secret(&schema.read_by(sql)) else { return };
        for id in schema.named_in(sql).into_iter().filter(|id| !sql.is_empty() || schema.secrets.contains_key(id)) {
            let effects = mentioned(schema.table(id), sql).flat_map(|at| [Insert, Update, Null].map(|it| it((id, at))));
            self.found.extend(effects.map(|effect| (effect, masked.clone())));
        }
    }
}
