//! Works out what the mask rules mean for each table: its columns, and the order of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::full_text::content_tables;
use super::index_text::{IndexText, only_changes_case};
use super::{Schema, TableId, mentioned};
use crate::guard::dialect::same_ignoring_case;
use crate::guard::{Index, Mask, RuleError, Rules, Table, TableKind};

#[derive(Default)]
pub(in crate::guard) struct Protection {
    /// One for each of the table's columns.
    pub columns: Vec<ColumnProtection>,
    /// Indexes that hold rows in the order of a masked column, and one such column.
    pub revealing_indexes: Vec<String>,
    pub indexed_by: Option<Arc<str>>,
    /// Whether one of them can be picked for a query that uses none of its columns. A constant can match a key that folds
    /// to one, and `= ANY('{}')` implies every WHERE.
    pub has_unexplained_index: bool,
    /// Those whose WHERE uses a masked column. Whether a scan meets a row would tell whether it holds.
    pub filtered_indexes: Vec<String>,
    /// A masked key that is not the last of its index, so that a scan for a later one counts its values.
    pub skipped_over: Option<Arc<str>>,
    /// The masked column by which the rows themselves are stored.
    pub stored_by: Option<Arc<str>>,
    /// The masked column that decides which partition a row is in.
    pub partitioned_by: Option<Arc<str>>,
    /// One that decides in which of its own partitions or children a row is.
    pub divided_by: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub(in crate::guard) struct ColumnProtection {
    pub mask: Option<Mask>,
    /// `table.column`, for messages.
    pub label: Arc<str>,
    /// It is a clear key of a revealing index, so using it may make the planner pick that index.
    pub leads_to_index: bool,
    /// Its view's own rule hashes it, whatever that rule has made of the column behind it.
    pub stays_hashed: bool,
}

type Masks = HashMap<TableId, Vec<Option<Mask>>>;

/// `pending` are masks beside those of the rules.
pub(super) fn protect(
    schema: &Schema,
    rules: &Rules,
    mut pending: Vec<(TableId, usize, Mask)>,
) -> Result<HashMap<TableId, Protection>, RuleError> {
    if rules.masks.is_empty() {
        return Ok(HashMap::new());
    }
    for rule in rules.masks.iter().chain(&rules.followed) {
        let before = pending.len();
        for id in schema.matching(&rule.table) {
            pending.extend(positions(schema.table(id), rule.column.trim()).map(|column| (id, column, rule.mask)));
        }
        if pending.len() == before {
            return Err(RuleError { table: rule.table.clone(), column: rule.column.clone() });
        }
    }
    // Such a table may be stored by any column, which its rowid may repeat. A full-text one is stored by its `docid`.
    let is_key = |&&(id, at, _): &&(TableId, usize, Mask)| match &schema.table(id).kind {
        TableKind::Virtual { definition } => {
            content_tables(definition).is_none() || schema.table(id).columns[at].name == "docid"
        }
        _ => false,
    };
    let virtual_keys = Vec::from_iter(pending.iter().filter(is_key).copied());
    let mut masks = spread(schema, pending);
    let once_ordered = Vec::from_iter(rules.once_ordered.iter().filter_map(|name| schema.id_of(name)));
    // A parent gives its children's rows, in the order of a column that it may lack.
    for id in Vec::from_iter(masks.keys().chain(&once_ordered).flat_map(|&id| reachable(&schema.family.parents, id))) {
        masks.entry(id).or_insert_with(|| vec![None; schema.table(id).columns.len()]);
    }
    let mut protections: HashMap<_, _> = masks.keys().map(|&id| (id, describe(schema, &masks, id))).collect();
    for (id, at, _) in virtual_keys {
        protections.entry(id).and_modify(|it| it.stored_by = Some(it.columns[at].label.clone()));
    }
    for id in once_ordered.into_iter().flat_map(|id| reachable(&schema.family.parents, id)) {
        let label = format!("under {}", schema.table(id).name).into();
        protections.entry(id).and_modify(|it| it.stored_by = it.stored_by.take().or(Some(label)));
    }
    Ok(protections)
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
            // It may be computed through a column that the account cannot see.
            let uses_column = |sql| table.partly_known || mentioned(table, sql).any(|input| input == column);
            let generated = other.formula().is_some_and(uses_column);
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
        ..ColumnProtection::default()
    });
    let mut protection = Protection { columns: columns.collect(), ..Protection::default() };
    for child in reachable(&family.children, id) {
        let member = schema.table(child);
        // The masked one among some of a member's columns. One that the table lacks may be of a hidden child.
        let masked = |columns: Vec<usize>| {
            let at = columns.into_iter().find(|&at| masks.get(&child).is_some_and(|masks| masks[at].is_some()))?;
            let own = positions(table, &member.columns[at].name).next();
            Some(
                own.map_or_else(
                    || format!("under {}", table.name),
                    |at| format!("{}.{}", table.name, table.columns[at].name),
                )
                .into(),
            )
        };
        for index in &member.indexes {
            if let Some(masked) = masked(keys(member, index)) {
                protection.add_index(table, index, masked);
            }
            let filter = index.expressions.as_deref().map(|sql| IndexText::new(sql).filter).filter(|it| !it.is_empty());
            if filter.is_some_and(|sql| masked(mentioned(member, &sql).collect()).is_some()) {
                protection.filtered_indexes.push(index.name.clone());
            }
        }
        // Partitioning by inheritance: a child holds the rows that pass a CHECK of its own.
        let own_checks = member.checks.iter().filter(|check| !table.checks.contains(check));
        let placed_by = own_checks.chain(member.partition_key.iter().filter(|key| !key.is_empty()));
        // An index that the account cannot see may be on any column.
        let unseen = (0..member.columns.len()).filter(|_| member.partly_known);
        if let Some(column) = masked(placed_by.flat_map(|sql| mentioned(member, sql)).chain(unseen).collect()) {
            protection.divided_by = Some(column.clone()).filter(|_| family.children.contains_key(&id));
            protection.stored_by = Some(column);
        }
    }
    let ancestors = reachable(&family.parents, id).into_iter().filter(|&ancestor| ancestor != id);
    protection.partitioned_by = ancestors.map(|id| schema.table(id)).find_map(|ancestor| {
        let own_checks =
            table.checks.iter().filter(|check| !ancestor.checks.contains(check) && ancestor.partition_key.is_none());
        let placed_by = own_checks.chain(ancestor.partition_key.iter().filter(|key| !key.is_empty()));
        let inherited = placed_by.flat_map(|sql| mentioned(ancestor, sql)).map(|at| &ancestor.columns[at].name);
        protection.first_masked(&Vec::from_iter(inherited.flat_map(|name| positions(table, name))))
    });
    protection
}

/// The columns of the table that an index uses.
fn keys(table: &Table, index: &Index) -> Vec<usize> {
    let plain = index.columns.iter().flat_map(|name| positions(table, name));
    plain.chain(index.expressions.iter().flat_map(|sql| mentioned(table, sql))).collect()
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

    fn add_index(&mut self, table: &Table, index: &Index, masked: Arc<str>) {
        let columns = keys(table, index);
        if index.clustered {
            self.stored_by = Some(masked.clone());
        }
        if !index.invisible {
            self.revealing_indexes.push(index.name.clone());
            self.indexed_by = Some(masked.clone());
            let text = index.expressions.as_deref().map(IndexText::new).unwrap_or_default();
            self.has_unexplained_index |= !text.filter.is_empty()
                || text.keys.iter().any(|key| mentioned(table, key).next().is_none())
                || !text.expressions.iter().all(|key| only_changes_case(key.trim_end_matches(|c| c != ')')));
            let earlier = columns.len().saturating_sub(usize::from(index.expressions.is_none()));
            let unplaced = Some(masked).filter(|_| columns.len() < index.columns.len());
            self.skipped_over = self.first_masked(&columns[..earlier]).or(unplaced).or(self.skipped_over.take());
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
