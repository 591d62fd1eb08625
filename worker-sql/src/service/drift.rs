//! Keeps masks on their data when the schema changes while the server runs.
//!
//! Every form in which a table was seen with a mask is remembered. A column that was masked stays so, by its name and
//! by the engine's id for it. Where the engine has no ids, whatever could be that column is redacted as well.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use heimdall_proto::sql::{Baseline, Mask, MaskRule, SeenColumn, SeenTable};

use super::lookalikes::{self, Renames};
use crate::guard::{self, Births, Column, Dialect, Guard, Table, TableKind, TableName};

/// Adds what `guard` masks to the baseline.
pub fn remember(baseline: &mut Baseline, guard: &Guard) {
    let tables = &guard.catalog().tables;
    let entry = |table: &Table| (table.schema.clone(), table.name.clone(), table.columns.len(), shape(table));
    let entries: Vec<_> = tables.iter().map(entry).collect();
    let forms = by_form(baseline);
    let masked = tables.iter().filter(|table| guard.own_masks(table).iter().any(Option::is_some));
    let mut new: Vec<_> = masked.map(|table| seen(guard, table)).collect();
    new.retain(|now| !forms.get(&(&*now.schema, &*now.name, now.shape)).is_some_and(|known| known.contains(&now)));
    let known_orders = baseline.ordered.len();
    let ordered = tables.iter().filter(|table| guard.is_stored_by_mask(table));
    baseline.ordered.extend(ordered.map(|table| (table.schema.clone(), table.name.clone(), id_of(table))));
    baseline.version += u64::from(baseline.ordered.len() > known_orders);
    let Births { tables, changes } = &guard.catalog().births;
    let births = tables.iter().map(|(table, it)| (table.schema.clone(), table.name.clone(), it.number, it.is_sure));
    let mut births: Vec<_> = births.collect();
    births.sort();
    if !new.is_empty() || entries != baseline.tables || births != baseline.births || *changes != baseline.changes {
        baseline.masked.extend(new);
        (baseline.births, baseline.changes) = (births, *changes);
        (baseline.tables, baseline.version) = (entries, baseline.version + 1);
    }
}

/// The masks that `guard`, which has only the configured rules, lacks.
pub fn followed_masks(baseline: &Baseline, guard: &Guard, dialect: Dialect) -> Vec<MaskRule> {
    let last = baseline.tables.iter().map(|(schema, name, width, shape)| ((schema, name), (*width, *shape)));
    let (last, forms): (HashMap<_, _>, _) = (last.collect(), by_form(baseline));
    let (renames, mut by_shape) = (Renames::since(baseline, dialect), HashMap::<_, Vec<_>>::new());
    for old in
        baseline.masked.iter().filter(|old| last.get(&(&old.schema, &old.name)).is_some_and(|it| it.1 == old.shape))
    {
        by_shape
            .entry(old.shape)
            .or_default()
            .push((TableName { schema: old.schema.clone(), name: old.name.clone() }, old));
    }
    let mut rules = Vec::new();
    for table in &guard.catalog().tables {
        let (last, form) = (last.get(&(&table.schema, &table.name)), (&*table.schema, &*table.name, shape(table)));
        let mut masks = vec![None; table.columns.len()];
        let mut add = |more: &mut dyn Iterator<Item = Option<Mask>>| {
            for (mask, more) in masks.iter_mut().zip(more) {
                *mask = stronger(*mask, more);
            }
        };
        if last.is_some_and(|last| last.1 == form.2) {
            // It was judged when it took this form, unless a masked table of that form has taken its name since.
            let (name, now) = (lookalikes::name(table), &guard.catalog().births);
            let moved =
                by_shape.get(&form.2).into_iter().flatten().filter(|(old, _)| renames.may_have_moved(old, &name, now));
            for old in forms.get(&form).into_iter().flatten().chain(moved.map(|(_, old)| old)) {
                add(&mut old.columns.iter().map(|column| column.mask));
            }
        } else if !baseline.masked.is_empty() {
            let history = match last {
                None => History::New,
                Some(&(width, old)) if table.columns.get(..width).map(shape_of) == Some(old) => History::Grown,
                Some(_) => History::Changed,
            };
            let now = seen(guard, table);
            for old in &baseline.masked {
                add(&mut inherited(old, &now, history, dialect).into_iter());
            }
        }
        for ((column, mask), own) in table.columns.iter().zip(masks).zip(guard.own_masks(table)) {
            let own = own.map(on_wire);
            rules.extend(mask.filter(|_| stronger(own, mask) != own).map(|mask| MaskRule {
                table: format!("{}.{}", table.schema, table.name),
                column: column.name.clone(),
                mask,
            }));
        }
    }
    rules
}

/// The tables whose rows stay in a masked order, although the index or the view that gave it is gone.
pub fn once_ordered(baseline: &Baseline, guard: &Guard, followed: &[MaskRule]) -> Vec<TableName> {
    let names: HashSet<_> = baseline.ordered.iter().map(|(schema, name, _)| (schema, name)).collect();
    let ids: HashSet<_> = baseline.ordered.iter().filter_map(|(.., id)| *id).collect();
    let was_ordered =
        |it: &&Table| names.contains(&(&it.schema, &it.name)) || id_of(it).is_some_and(|id| ids.contains(&id));
    // One that has masks and no rule may be such a table under a new name.
    let may_be_renamed = |it: &&Table| {
        !(names.is_empty() || followed.is_empty())
            && followed.iter().any(|rule| rule.table == format!("{}.{}", it.schema, it.name))
            && guard.own_masks(it).iter().all(Option::is_none)
    };
    let tables = guard.catalog().tables.iter().filter(|it| was_ordered(it) || may_be_renamed(it));
    tables.filter(|table| !guard.is_stored_by_mask(table)).map(lookalikes::name).collect()
}

fn id_of(table: &Table) -> Option<i64> {
    Some(table.columns.first()?.id?.0)
}

/// What a table's name stood for at the last look.
#[derive(Clone, Copy, PartialEq)]
enum History {
    New,
    /// Just the first of its columns.
    Grown,
    Changed,
}

struct Change<'a> {
    old: &'a SeenTable,
    now: &'a SeenTable,
    /// The names that both have, but not in the same order.
    moved: HashSet<&'a str>,
    /// Whether `now` has the name or the id of `old`, and is not just like it.
    is_it: bool,
    dialect: Dialect,
}

/// The masks that the columns of `now` get from `old`.
fn inherited(old: &SeenTable, now: &SeenTable, history: History, dialect: Dialect) -> Vec<Option<Mask>> {
    let ids = table_id(old).zip(table_id(now));
    let has_its_id = ids.is_some_and(|(old, now)| old == now);
    let is_it = has_its_id || (old.schema == now.schema && old.name == now.name);
    // Any other view has the masks that follow from its definition.
    if !is_it
        && ((history == History::Grown && ids.is_some()) || (now.definition.is_some() && old.definition.is_none()))
    {
        return Vec::new();
    }
    let shared = names_shared(now, old).count();
    let (then, width) = (old.columns.len(), now.columns.len());
    let has_its_types = width >= then && old.columns.iter().zip(&now.columns).all(|(a, b)| a.data_type == b.data_type);
    let is_like = match history {
        History::New => 2 * shared >= width || 2 * shared > then || (has_its_types && 2 * shared >= then),
        _ => shared == then,
    };
    let may_be_it = ids.is_none() && (is_like || (has_its_types && width == then && history != History::Grown));
    if !(is_it || is_like || may_be_it) {
        return Vec::new();
    }
    let is_redefined = old.definition.zip(now.definition).is_some_and(|(old, now)| old != now);
    let kept = names_shared(old, now).zip(names_shared(now, old));
    let moved = kept.filter(|(then, now)| then != now).map(|(name, _)| name).collect();
    let change = Change { old, now, moved, is_it, dialect };
    let in_doubt = |at: usize| match is_it || may_be_it {
        true if is_redefined => may_show_masked(old, now, &now.columns[at]),
        true => !has_its_id && masked(old).any(|secret| may_be(secret, at, &change)),
        false => false,
    };
    let mask = |(at, column): (usize, &SeenColumn)| {
        let same = masked(old).filter(|secret| secret.name == column.name || (has_its_id && secret.id == column.id));
        same.map(|secret| secret.mask).fold(None, stronger).or_else(|| in_doubt(at).then_some(Mask::Redact))
    };
    now.columns.iter().enumerate().map(mask).collect()
}

/// Whether renames, drops and additions could have made `secret` the column `at`.
fn may_be(secret: &SeenColumn, at: usize, change: &Change<'_>) -> bool {
    let &Change { old, now, ref moved, is_it, dialect } = change;
    let column = &now.columns[at];
    let has_moved = |name: &str| moved.contains(name);
    let namesake = now.columns.iter().position(|other| other.name == secret.name);
    let has_its_type = column.data_type == secret.data_type;
    if let Some(before) = find(old, &column.name) {
        let took_its_type = has_its_type && before.data_type != column.data_type;
        return took_its_type
            || (has_moved(&column.name) && namesake.is_none())
            || (has_moved(&secret.name) && (has_its_type || has_moved(&column.name)));
    }
    let is_alike = has_its_type || column.name.to_lowercase().contains(&secret.name.to_lowercase());
    match namesake {
        // New columns go at the end, except on MySQL.
        Some(place) if place < at => is_alike && (dialect == Dialect::MySql || has_moved(&secret.name)),
        _ => is_alike || is_it,
    }
}

/// In a view with a new definition, only a column that passes on some other stored one is sure to be clear.
fn may_show_masked(old: &SeenTable, now: &SeenTable, column: &SeenColumn) -> bool {
    let is_as_before = |column: &SeenColumn, other: &SeenTable| {
        column.origin.is_some() && find(other, &column.name).is_some_and(|other| other.origin == column.origin)
    };
    let is_other = |secret: &SeenColumn| is_as_before(secret, now) && secret.origin != column.origin;
    !(is_as_before(column, old) || (column.origin.is_some() && masked(old).all(is_other)))
}

fn seen(guard: &Guard, table: &Table) -> SeenTable {
    let mut origins = guard.origins(table).into_iter();
    let column = |(column, mask): (&Column, Option<guard::Mask>)| SeenColumn {
        name: column.name.clone(),
        data_type: column.data_type.clone(),
        id: column.id,
        origin: origins.next().flatten().map(hash),
        mask: mask.map(on_wire),
    };
    SeenTable {
        schema: table.schema.clone(),
        name: table.name.clone(),
        shape: shape(table),
        definition: definition(table),
        columns: table.columns.iter().zip(guard.own_masks(table)).map(column).collect(),
    }
}

fn by_form(baseline: &Baseline) -> HashMap<(&str, &str, u64), Vec<&SeenTable>> {
    let mut forms: HashMap<_, Vec<_>> = HashMap::new();
    for table in &baseline.masked {
        forms.entry((&*table.schema, &*table.name, table.shape)).or_default().push(table);
    }
    forms
}

pub fn shape(table: &Table) -> u64 {
    shape_of(&table.columns) ^ definition(table).unwrap_or_default()
}

fn shape_of(columns: &[Column]) -> u64 {
    hash(columns.iter().map(|column| (&column.name, &column.data_type, column.id)).collect::<Vec<_>>())
}

fn definition(table: &Table) -> Option<u64> {
    match &table.kind {
        TableKind::View { definition } if !table.is_materialized => Some(hash(definition)),
        _ => None,
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn table_id(table: &SeenTable) -> Option<i64> {
    Some(table.columns.first()?.id?.0)
}

fn find<'a>(table: &'a SeenTable, name: &str) -> Option<&'a SeenColumn> {
    table.columns.iter().find(|column| column.name == name)
}

fn names_shared<'a>(table: &'a SeenTable, other: &'a SeenTable) -> impl Iterator<Item = &'a str> {
    table.columns.iter().map(|column| &*column.name).filter(|name| find(other, name).is_some())
}

fn masked(table: &SeenTable) -> impl Iterator<Item = &SeenColumn> {
    table.columns.iter().filter(|column| column.mask.is_some())
}

fn stronger(one: Option<Mask>, other: Option<Mask>) -> Option<Mask> {
    if other == Some(Mask::Redact) { other } else { one.or(other) }
}

fn on_wire(mask: guard::Mask) -> Mask {
    if mask == guard::Mask::Hash { Mask::Hash } else { Mask::Redact }
}
