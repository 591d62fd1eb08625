//! Keeps masks on their data when it is renamed while the server runs.
//!
//! A rule whose column is gone is an error, so what remains is a rename followed by something new under the old name,
//! and a copy. Engines do not say what became of a column, so whatever could be the old one is masked as well.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use heimdall_proto::sql::{Baseline, Mask, MaskRule, MaskedTable};

use crate::guard::{self, Catalog, Guard, Table, TableKind};

pub fn baseline(guard: &Guard) -> Baseline {
    let tables = &guard.catalog().tables;
    let masked = stored(tables).filter_map(|table| {
        let masks = guard.column_masks(table).into_iter();
        let masks =
            masks.map(|mask| mask.map(|mask| if mask == guard::Mask::Hash { Mask::Hash } else { Mask::Redact }));
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.clone()).zip(masks).collect();
        let any = columns.iter().any(|(_, mask)| mask.is_some());
        any.then(|| MaskedTable { schema: table.schema.clone(), name: table.name.clone(), columns })
    });
    let names = stored(tables).map(|table| (table.schema.clone(), table.name.clone(), shape(table)));
    Baseline { tables: names.collect(), masked: masked.collect() }
}

pub fn followed_masks(baseline: &Baseline, catalog: &Catalog) -> Vec<MaskRule> {
    let shapes: HashMap<_, _> = baseline.tables.iter().map(|(schema, name, shape)| ((schema, name), *shape)).collect();
    let mut rules = Vec::new();
    for table in stored(&catalog.tables) {
        let old_shape = shapes.get(&(&table.schema, &table.name));
        if old_shape == Some(&shape(table)) {
            continue;
        }
        for old in &baseline.masked {
            let is_same = old.schema == table.schema && old.name == table.name;
            let shared = || table.columns.iter().filter(|column| had(old, &column.name)).count();
            // A new table made mostly of a masked one's columns, or an old name that now has all of them.
            let enough = if old_shape.is_none() { table.columns.len().div_ceil(2) } else { old.columns.len() };
            if is_same || shared() >= enough {
                let name = format!("{}.{}", table.schema, table.name);
                let suspects = suspects(old, table, is_same).into_iter();
                rules.extend(suspects.map(|(column, mask)| MaskRule {
                    table: name.clone(),
                    column: column.into(),
                    mask,
                }));
            }
        }
    }
    rules
}

/// The columns of `table` that may hold what was masked in `old`. In the same table, the old name has its rule already.
fn suspects<'a>(old: &MaskedTable, table: &'a Table, is_same: bool) -> Vec<(&'a str, Mask)> {
    let now: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let kept_now: Vec<&str> = now.iter().copied().filter(|name| had(old, name)).collect();
    let kept_then = old.columns.iter().filter(|(name, _)| now.contains(&name.as_str()));
    let mut suspects = Vec::new();
    for ((name, mask), &in_its_place) in kept_then.zip(&kept_now) {
        let Some(mask) = *mask else { continue };
        let Some(position) = now.iter().position(|other| other == name) else { continue };
        if !is_same {
            suspects.push((now[position], mask));
        }
        // New columns go at the end, so a new name ahead of this one may be the old column, renamed.
        suspects.extend(now[..position].iter().filter(|other| !had(old, other)).map(|other| (*other, Mask::Redact)));
        // So may an old name that is now in its place.
        if is_same && in_its_place != name {
            suspects.push((in_its_place, Mask::Redact));
        }
    }
    suspects
}

fn shape(table: &Table) -> u64 {
    let mut hasher = DefaultHasher::new();
    table.columns.iter().for_each(|column| column.name.hash(&mut hasher));
    hasher.finish()
}

fn position_in(table: &MaskedTable, column: &str) -> Option<usize> {
    table.columns.iter().position(|(name, _)| name == column)
}

fn had(table: &MaskedTable, column: &str) -> bool {
    position_in(table, column).is_some()
}

/// A view's masks follow from its definition, whatever it is called.
fn stored(tables: &[Table]) -> impl Iterator<Item = &Table> {
    tables.iter().filter(|table| !matches!(table.kind, TableKind::View { .. }))
}
