//! Works out what the mask rules mean for each table: its columns, and the order of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Schema, TableId, mentioned};
use crate::guard::dialect::same_ignoring_case;
use crate::guard::{Index, Mask, MaskRule, RuleError, Table, TableKind};

#[derive(Default)]
pub(in crate::guard) struct Protection {
    /// One for each of the table's columns.
    pub columns: Vec<ColumnProtection>,
    /// Indexes that hold rows in the order of a masked column, and one such column.
    pub revealing_indexes: Vec<String>,
    pub indexed_by: Option<Arc<str>>,
    /// Whether one of them has an expression or a WHERE, so that the planner's reasons to pick it are unknown.
    pub has_computed_index: bool,
    /// A masked key that is not the last of its index, so that a scan for a later one counts its values.
    pub skipped_over: Option<Arc<str>>,
    /// The masked column by which the rows themselves are stored.
    pub stored_by: Option<Arc<str>>,
    /// The masked column that decides which partition a row is in.
    pub partitioned_by: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub(in crate::guard) struct ColumnProtection {
    pub mask: Option<Mask>,
    /// `table.column`, for messages.
    pub label: Arc<str>,
    /// It is a clear key of a revealing index, so using it may make the planner pick that index.
    pub leads_to_index: bool,
}

type Masks = HashMap<TableId, Vec<Option<Mask>>>;

pub(super) fn protect(schema: &Schema, rules: &[MaskRule]) -> Result<HashMap<TableId, Protection>, RuleError> {
    if rules.is_empty() {
        return Ok(HashMap::new());
    }
    let mut pending = Vec::new();
    for rule in rules {
        let before = pending.len();
        for id in schema.matching(&rule.table) {
            pending.extend(positions(schema.table(id), rule.column.trim()).map(|column| (id, column, rule.mask)));
        }
        if pending.len() == before {
            return Err(RuleError { table: rule.table.clone(), column: rule.column.clone() });
        }
    }
    let masks = spread(schema, pending);
    Ok(masks.keys().map(|&id| (id, describe(schema, &masks, id))).collect())
}

pub(super) fn positions(table: &Table, name: &str) -> impl Iterator<Item = usize> {
    (0..table.columns.len()).filter(move |&at| same_ignoring_case(&table.columns[at].name, name))
}

/// Inheritance and partitioning: a parent's rows are its children's.
#[derive(Default)]
pub(super) struct Family {
    pub parents: HashMap<TableId, Vec<TableId>>,
    pub children: HashMap<TableId, Vec<TableId>>,
}

impl Family {
    pub fn new(schema: &Schema) -> Self {
        let mut family = Self::default();
        for (child, table) in schema.catalog.tables.iter().enumerate() {
            for parent in table.parents.iter().filter_map(|name| schema.id_of(name)) {
                family.parents.entry(child).or_default().push(parent);
                family.children.entry(parent).or_default().push(child);
            }
        }
        family
    }
}

/// `start` and everything that `links` lead to from it.
pub(super) fn reachable(links: &HashMap<TableId, Vec<TableId>>, start: TableId) -> Vec<TableId> {
    let (mut found, mut pending) = (std::collections::BTreeSet::new(), vec![start]);
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(links.get(&id).into_iter().flatten());
        }
    }
    found.into_iter().collect()
}

/// Carries each mask to the same column of parents and children, and to what is computed from it.
pub(super) fn spread(schema: &Schema, mut pending: Vec<(TableId, usize, Mask)>) -> Masks {
    let (family, mut masks) = (&schema.family, Masks::new());
    while let Some((id, column, mask)) = pending.pop() {
        let table = schema.table(id);
        let slot = &mut masks.entry(id).or_insert_with(|| vec![None; table.columns.len()])[column];
        if *slot >= Some(mask) {
            continue;
        }
        *slot = Some(mask);
        let name = &table.columns[column].name;
        for &relative in [&family.parents, &family.children].into_iter().filter_map(|links| links.get(&id)).flatten() {
            pending.extend(positions(schema.table(relative), name).map(|at| (relative, at, mask)));
        }
        for (at, other) in table.columns.iter().enumerate().filter(|&(at, _)| at != column) {
            let generated = other.formula().is_some_and(|sql| mentioned(table, sql).any(|input| input == column));
            // The hidden columns of a full-text table search and rank by all the others.
            if generated || (other.hidden && matches!(table.kind, TableKind::Virtual { .. })) {
                pending.push((id, at, Mask::Redact));
            }
        }
    }
    masks
}

fn describe(schema: &Schema, masks: &Masks, id: TableId) -> Protection {
    let (table, family) = (schema.table(id), &schema.family);
    let columns = table.columns.iter().zip(&masks[&id]).map(|(column, &mask)| ColumnProtection {
        mask,
        label: format!("{}.{}", table.name, column.name).into(),
        leads_to_index: false,
    });
    let mut protection = Protection { columns: columns.collect(), ..Protection::default() };
    for member in reachable(&family.children, id).into_iter().map(|id| schema.table(id)) {
        for index in &member.indexes {
            protection.add_index(table, index);
        }
        // Partitioning by inheritance: a child holds the rows that pass a CHECK of its own.
        let own_checks = member.checks.iter().filter(|check| !table.checks.contains(check));
        let checked: Vec<_> = own_checks.flat_map(|check| mentioned(table, check)).collect();
        if let Some(column) = protection.partition_column(table, member).or(protection.first_masked(&checked)) {
            protection.stored_by = Some(column);
        }
    }
    protection.partitioned_by = reachable(&family.parents, id)
        .into_iter()
        .filter(|&ancestor| ancestor != id)
        .find_map(|ancestor| protection.partition_column(table, schema.table(ancestor)));
    protection
}

impl Protection {
    pub fn any_masked(&self) -> Option<Arc<str>> {
        self.columns.iter().find(|column| column.mask.is_some()).map(|column| column.label.clone())
    }

    fn first_masked(&self, columns: &[usize]) -> Option<Arc<str>> {
        columns
            .iter()
            .map(|&at| &self.columns[at])
            .find(|column| column.mask.is_some())
            .map(|column| column.label.clone())
    }

    fn partition_column(&self, table: &Table, partitioned: &Table) -> Option<Arc<str>> {
        let key = partitioned.partition_key.as_ref().filter(|key| !key.is_empty())?;
        self.first_masked(&mentioned(table, key).collect::<Vec<_>>())
    }

    fn add_index(&mut self, table: &Table, index: &Index) {
        let mut columns: Vec<_> = index.columns.iter().flat_map(|name| positions(table, name)).collect();
        columns.extend(index.expressions.iter().flat_map(|sql| mentioned(table, sql)));
        let Some(masked) = self.first_masked(&columns) else { return };
        if index.clustered {
            self.stored_by = Some(masked.clone());
        }
        if !index.invisible {
            self.revealing_indexes.push(index.name.clone());
            self.indexed_by = Some(masked.clone());
            self.has_computed_index |= index.expressions.is_some();
            let earlier = if index.expressions.is_some() { columns.len() } else { columns.len() - 1 };
            self.skipped_over = self.first_masked(&columns[..earlier]).or(self.skipped_over.take());
            // The planner puts a virtual column's expression in its place.
            for (at, column) in table.columns.iter().enumerate().filter(|(_, column)| column.is_virtual) {
                let mut inputs = column.formula().into_iter().flat_map(|sql| mentioned(table, sql));
                self.columns[at].leads_to_index |= inputs.any(|input| columns.contains(&input));
            }
            for &at in &columns {
                self.columns[at].leads_to_index = true;
            }
        }
    }
}
