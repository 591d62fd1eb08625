//! Which writes would tell something about a masked value.
//!
//! A write brings about others: in partitions and children, in generated columns, through defaults, and through the
//! actions of foreign keys. It tells something if any of those meets a constraint that involves a masked column. So the
//! constraints give the first effects, and one closure goes from each effect back to all its causes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::mentioned;
use super::protection::{positions, reachable};
use super::{ColumnId, Schema, TableId, constraints};
use crate::guard::{ForeignKey, Index, OnDelete};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::guard) enum Effect {
    Insert(ColumnId),
    Update(ColumnId),
    /// An update to NULL, which meets fewer constraints than other values do, and some that they do not.
    Null(ColumnId),
    /// An insert that gives the column the next number, where that would show its hash.
    Count(ColumnId),
    /// Any insert, whatever columns it names.
    Row(TableId),
    Delete(TableId),
    /// The check or the action of a foreign key that the account cannot see. It could join any two tables.
    UnseenKey,
}
use Effect::{Count, Delete, Insert, Null, Row, UnseenKey, Update};

/// What an effect tells about.
#[derive(Clone)]
pub(in crate::guard) struct Told {
    pub masked: Arc<str>,
    /// What bars every write to the table, if something does.
    pub through: Option<Reader>,
}

#[derive(Clone)]
pub(in crate::guard) enum Reader {
    View(Arc<str>),
    Policy,
}

#[derive(Default)]
pub(super) struct Telling {
    pub effects: HashMap<Effect, Told>,
    /// The tables of those effects, and those that hold a masked value.
    pub tables: HashSet<TableId>,
    /// For each table, its children and the tables that refer to it.
    pub dependents: HashMap<TableId, Vec<TableId>>,
}

/// What can bring about each effect.
#[derive(Default)]
struct Causes(HashMap<Effect, Vec<Effect>>);

/// `through_views` are more first effects.
pub(super) fn telling(schema: &Schema, mut through_views: Vec<(Effect, Told)>) -> Telling {
    let mut telling = Telling { tables: schema.secrets.keys().copied().collect(), ..Telling::default() };
    telling.dependents = schema.family.children.clone();
    // Leaving out a column is no cure where the whole table is barred.
    through_views.sort_by_key(|(_, told)| told.through.is_none());
    let directly = |(effect, masked)| (effect, Told { masked, through: None });
    let (mut pending, mut causes) = (VecDeque::from(through_views), Causes::default());
    let has_unseen_keys = schema.catalog.tables.iter().any(|table| table.partly_known);
    for id in 0..schema.catalog.tables.len() {
        if has_unseen_keys {
            pending.extend(constraints::met_by_unseen_keys(schema, id).into_iter().map(directly));
            causes.add_unseen_actions(schema, id);
        }
        pending.extend(constraints::met(schema, id).into_iter().map(directly));
        causes.add_columns(schema, id);
        causes.add_parents(schema, id);
        for reference in references(schema, id) {
            causes.add_actions(&reference);
            telling.dependents.entry(reference.target).or_default().push(id);
        }
    }
    while let Some((effect, told)) = pending.pop_front() {
        if telling.effects.contains_key(&effect) {
            continue;
        }
        pending.extend(causes.0.remove(&effect).into_iter().flatten().map(|cause| (cause, told.clone())));
        if let Insert((id, _)) | Update((id, _)) | Null((id, _)) | Row(id) | Delete(id) = effect {
            telling.tables.insert(id);
        }
        telling.effects.insert(effect, told);
    }
    telling
}

impl Causes {
    fn add(&mut self, cause: Effect, effect: Effect) {
        self.0.entry(effect).or_default().push(cause);
    }

    fn add_columns(&mut self, schema: &Schema, id: TableId) {
        let table = schema.table(id);
        for (at, column) in table.columns.iter().enumerate() {
            for input in column.formula().into_iter().flat_map(|sql| mentioned(table, sql)) {
                self.add(Insert((id, input)), Insert((id, at)));
                self.add(Count((id, input)), Count((id, at)));
            }
            for other in (0..table.columns.len()).filter(|_| column.is_stamped) {
                self.add(Update((id, other)), Update((id, at)));
                self.add(Null((id, other)), Update((id, at)));
            }
            for input in column.generated.iter().flat_map(|sql| mentioned(table, sql)) {
                for cause in [Update((id, input)), Null((id, input))] {
                    self.add(cause, Update((id, at)));
                    self.add(cause, Null((id, at)));
                }
            }
        }
    }

    /// A write to a parent reaches its children, and a partition has to keep its parent's constraints.
    fn add_parents(&mut self, schema: &Schema, id: TableId) {
        let table = schema.table(id);
        for &parent in schema.family.parents.get(&id).into_iter().flatten() {
            let mut pairs = vec![(Delete(parent), Delete(id))];
            for (at, column) in table.columns.iter().enumerate() {
                for same in positions(schema.table(parent), &column.name) {
                    pairs
                        .extend([Insert, Update, Null, Count].map(|effect| (effect((parent, same)), effect((id, at)))));
                }
            }
            let is_partition = schema.table(parent).partition_key.is_some();
            pairs.extend(is_partition.then_some((Row(parent), Row(id))));
            for (above, below) in pairs {
                self.add(above, below);
                if is_partition {
                    self.add(below, above);
                }
            }
        }
        // A row that moves to another partition is deleted from its own.
        for at in partition_columns(schema, id) {
            self.add(Update((id, at)), Delete(id));
            self.add(Null((id, at)), Delete(id));
        }
    }

    fn add_unseen_actions(&mut self, schema: &Schema, id: TableId) {
        let table = schema.table(id);
        for cause in table.indexes.iter().flat_map(|index| removals(schema, id, index)) {
            self.add(cause, UnseenKey);
        }
        if table.partly_known {
            self.add(Delete(id), UnseenKey);
            let changes = (0..table.columns.len()).flat_map(|at| [Update((id, at)), Null((id, at))]);
            changes.chain([Delete(id)]).for_each(|effect| self.add(UnseenKey, effect));
        }
    }

    /// Every key is taken to say `ON UPDATE CASCADE` or `SET NULL`.
    fn add_actions(&mut self, reference: &Reference) {
        let Reference { table, columns, target, target_columns, key: ForeignKey { on_delete, .. } } = reference;
        for &column in columns {
            for &key in target_columns {
                for cause in [Update(key), Null(key)] {
                    self.add(cause, Update(column));
                    self.add(cause, Null(column));
                }
            }
            if *on_delete >= OnDelete::SetNull {
                self.add(Delete(*target), Null(column));
            }
            if *on_delete >= OnDelete::SetDefault {
                self.add(Delete(*target), Update(column));
            }
        }
        if matches!(on_delete, OnDelete::Cascade | OnDelete::Unknown) {
            self.add(Delete(*target), Delete(*table));
        }
    }
}

/// What takes a key out of an index that a foreign key may refer to.
pub(super) fn removals(schema: &Schema, id: TableId, index: &Index) -> Vec<Effect> {
    let columns = index.columns.iter().flat_map(|name| positions(schema.table(id), name));
    columns.flat_map(|at| [Update((id, at)), Null((id, at))]).chain([Delete(id)]).collect()
}

/// The columns that decide in which partition a row of the table lies, at its own level and those above.
pub(super) fn partition_columns(schema: &Schema, id: TableId) -> Vec<usize> {
    let keys =
        reachable(&schema.family.parents, id).into_iter().filter_map(|id| schema.table(id).partition_key.as_ref());
    // MySQL's `KEY ()` takes every row.
    keys.filter(|key| !key.is_empty()).flat_map(|key| mentioned(schema.table(id), key)).collect()
}

pub(super) struct Reference<'s> {
    pub key: &'s ForeignKey,
    pub table: TableId,
    pub columns: Vec<ColumnId>,
    pub target: TableId,
    pub target_columns: Vec<ColumnId>,
}

pub(super) fn references(schema: &Schema, id: TableId) -> impl Iterator<Item = Reference<'_>> {
    let named = move |id, names: &[String]| -> Vec<ColumnId> {
        names.iter().flat_map(|name| positions(schema.table(id), name)).map(|at| (id, at)).collect()
    };
    schema.table(id).foreign_keys.iter().filter_map(move |key| {
        let target = schema.id_of(&key.target)?;
        let (columns, target_columns) = (named(id, &key.columns), named(target, &key.target_columns));
        Some(Reference { table: id, columns, target, target_columns, key })
    })
}
