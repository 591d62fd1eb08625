//! The catalog with the rules applied, indexed so that a query costs the same however many tables there are.

mod constraints;
mod effects;
mod full_text;
mod index_text;
mod mentions;
mod protection;
mod secrets;
mod sizes;
mod through_views;
mod view_rules;

use std::collections::{BTreeSet, HashMap, HashSet};

pub(super) use effects::Effect;
use effects::Reader;
pub(super) use mentions::mentioned;
pub(super) use protection::Protection;
use protection::{ColumnProtection, Family, reachable};
pub(super) use sizes::{SizeLimit, limit_sizes};

use super::dialect::same_ignoring_case;
use super::text::{Parsed, parse};
use super::{Catalog, Dialect, Guard, Mask, OnDelete, Operation, Refusal, RuleError, Rules, Table, TableName};

/// A position in `Catalog::tables`.
pub(super) type TableId = usize;

/// A table, and a position among its columns.
pub(super) type ColumnId = (TableId, usize);

const TABLES_IN_HINT: usize = 20;

pub(super) struct Schema {
    pub dialect: Dialect,
    pub catalog: Catalog,
    by_name: HashMap<String, Vec<TableId>>,
    /// The tables whose names are not one word.
    oddly_named: Vec<TableId>,
    visible: Vec<bool>,
    family: Family,
    /// Only the tables that have a masked column, and their parents.
    protections: HashMap<TableId, Protection>,
    /// The views with a rule, and all that is under them. Their definitions decide which stored columns are masked.
    pub deciding_views: BTreeSet<TableId>,
    secrets: secrets::Secrets,
    telling: effects::Telling,
    pub has_hashes: bool,
    pub size_limits: HashMap<ColumnId, SizeLimit>,
    /// The schemas of each user function, by its name in lower case.
    functions: HashMap<String, Vec<String>>,
    /// The schemas of each type that may be cast to.
    types: HashMap<String, Vec<String>>,
    composite_fields: HashSet<String>,
}

impl Guard {
    /// Works out what may be written. It comes last, since it follows the masks through views.
    pub(super) fn protect_writes(&mut self) {
        if !self.schema.has_masks() || self.rules.operations.iter().all(|operation| *operation == Operation::Select) {
            return;
        }
        self.schema.secrets = secrets::secrets(self);
        self.schema.telling = effects::telling(&self.schema, through_views::met(self));
        self.schema.size_limits = limit_sizes(&self.schema, false);
    }
}

impl Schema {
    pub fn new(dialect: Dialect, catalog: Catalog, rules: &Rules) -> Result<Self, RuleError> {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (id, table) in catalog.tables.iter().enumerate() {
            by_name.entry(table.name.to_lowercase()).or_default().push(id);
        }
        let mut functions: HashMap<_, Vec<_>> = HashMap::new();
        for function in &catalog.functions {
            functions.entry(function.name.to_lowercase()).or_default().push(function.schema.clone());
        }
        let mut schema = Self {
            dialect,
            by_name,
            oddly_named: (0..catalog.tables.len())
                .filter(|&id| !catalog.tables[id].name.to_lowercase().chars().all(mentions::in_word))
                .collect(),
            functions,
            visible: vec![rules.allow_list.is_empty(); catalog.tables.len()],
            family: Family::default(),
            protections: HashMap::new(),
            deciding_views: BTreeSet::new(),
            secrets: HashMap::new(),
            telling: effects::Telling::default(),
            has_hashes: rules.masks.iter().any(|rule| rule.mask == Mask::Hash),
            size_limits: HashMap::new(),
            types: catalog.types.iter().fold(HashMap::new(), |mut types, it| {
                types.entry(it.name.clone()).or_default().push(it.schema.clone());
                types
            }),
            composite_fields: catalog
                .composite_fields
                .iter()
                .filter(|(_, function)| function.as_ref().is_none_or(|it| rules.allows_function(&it.schema, &it.name)))
                .map(|(name, _)| name.clone())
                .collect(),
            catalog,
        };
        for entry in &rules.allow_list {
            for id in schema.allowed_by(entry) {
                schema.visible[id] = true;
            }
        }
        schema.family = Family::new(&schema);
        schema.protections = protection::protect(&schema, rules, Vec::new())?;
        Ok(schema)
    }

    pub fn parse(&self, sql: &str) -> Result<Parsed, Refusal> {
        parse(self.dialect, &self.catalog.spelling, sql)
    }

    pub fn table(&self, id: TableId) -> &Table {
        &self.catalog.tables[id]
    }

    pub fn is_visible(&self, id: TableId) -> bool {
        self.visible[id]
    }

    pub fn visible_ids(&self) -> impl Iterator<Item = TableId> {
        (0..self.visible.len()).filter(|&id| self.visible[id])
    }

    /// Whether a partition or child of the table, at any depth, is off the allow-list.
    pub fn has_hidden_descendant(&self, id: TableId) -> bool {
        self.with_descendants(id).into_iter().any(|other| other != id && !self.visible[other])
    }

    /// The table, and its partitions and children at any depth.
    pub fn with_descendants(&self, id: TableId) -> Vec<TableId> {
        reachable(&self.family.children, id)
    }

    /// Whether a row policy of the table could bring a masked value or another table into a plan or an error.
    pub fn has_telling_policy(&self, id: TableId) -> bool {
        let calls_or_reads = |policy: &str| {
            let policy = policy.to_lowercase();
            let mut words = policy.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| word == "select" || self.functions.contains_key(word))
        };
        self.table(id).policies.iter().any(|policy| policy.is_empty() || calls_or_reads(policy))
            || self.policy_columns(id).any(|column| column.mask.is_some())
    }

    /// What the table's row policies use, if a mask bears on it.
    pub fn policy_columns(&self, id: TableId) -> impl Iterator<Item = &ColumnProtection> {
        let table = self.table(id);
        let used = table.policies.iter().flat_map(|policy| mentioned(table, policy));
        used.filter_map(move |at| self.protection(id)?.columns.get(at))
    }

    /// MySQL follows foreign keys row by row. So the outcome of a delete from the table can depend on the order of its rows,
    /// unless deleting one changes nothing else, and none refers to another.
    pub fn deletes_by_order(&self, id: TableId) -> bool {
        let has_key = |(from, table): (TableId, &Table)| {
            let mut keys = table.foreign_keys.iter().filter(|key| from == id || key.on_delete != OnDelete::Nothing);
            keys.any(|key| self.id_of(&key.target) == Some(id))
        };
        self.dialect == Dialect::MySql && self.catalog.tables.iter().enumerate().any(has_key)
    }

    /// Refuses an effect that would tell something. `refusal` gets the masked column, unless the whole table is barred.
    pub fn refuse_telling(&self, effect: Effect, refusal: impl FnOnce(String) -> Refusal) -> Result<(), Refusal> {
        let Some(told) = self.telling.effects.get(&effect) else { return Ok(()) };
        let column = told.masked.to_string();
        Err(match &told.through {
            Some(Reader::View(view)) => Refusal::SteeredView { column, view: view.to_string() },
            Some(Reader::Policy) => Refusal::SteeredPolicy(column),
            None => refusal(column),
        })
    }

    /// Whether the table holds a masked value, or some write to it would tell about one.
    pub fn is_tied_to_mask(&self, id: TableId) -> bool {
        self.telling.tables.contains(&id)
    }

    /// The tables that the actions of foreign keys could lead to from this one, and itself.
    pub fn reached_by_keys(&self, id: TableId) -> Vec<TableId> {
        reachable(&self.telling.dependents, id)
    }

    pub fn has_masks(&self) -> bool {
        !self.protections.is_empty()
    }

    pub fn protection(&self, id: TableId) -> Option<&Protection> {
        self.protections.get(&id)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = TableId> + use<'_> {
        self.by_name.get(&name.to_lowercase()).into_iter().flatten().copied()
    }

    /// The exact spelling wins. Whichever table is found, the statement names it in full.
    pub fn find_in(&self, schema: &str, name: &str) -> Option<TableId> {
        let find = |same: &dyn Fn(&str, &str) -> bool| {
            self.named(name).find(|&id| same(&self.table(id).schema, schema) && same(&self.table(id).name, name))
        };
        find(&|a, b| a == b).or_else(|| find(&|a, b| self.dialect.same_name(a, b)))
    }

    pub fn find(&self, name: &str) -> Option<TableId> {
        self.catalog.search_path.iter().find_map(|schema| self.find_in(schema, name))
    }

    pub fn id_of(&self, name: &TableName) -> Option<TableId> {
        self.find_in(&name.schema, &name.name)
    }

    /// The tables that `name` or `schema.name` in the configuration could mean, in any case.
    pub fn matching(&self, entry: &str) -> Vec<TableId> {
        let entry = entry.trim().replace(['"', '`'], "");
        let mut ids: Vec<_> = self.named(&entry).collect();
        if let Some((schema, name)) = entry.split_once('.') {
            let in_schema = |id: &TableId| same_ignoring_case(&self.table(*id).schema, schema);
            match name {
                "*" => ids.extend((0..self.visible.len()).filter(in_schema)),
                _ => ids.extend(self.named(name).filter(in_schema)),
            }
        }
        ids
    }

    /// An entry opens one table, never its namesakes in other schemas or in another case.
    pub fn allowed_by(&self, entry: &str) -> Vec<TableId> {
        let mut ids = self.matching(entry);
        if let Some((schema, _)) = entry.trim().replace(['"', '`'], "").split_once('.')
            && self.named(entry.trim()).next().is_none()
        {
            let is_exact = self.catalog.tables.iter().any(|table| table.schema == schema);
            let first = ids.iter().map(|&id| &self.table(id).schema).min().map_or(schema, String::as_str);
            ids.retain(|&id| self.table(id).schema == if is_exact { schema } else { first });
        }
        if entry.trim().ends_with(".*") || ids.len() == 1 {
            return ids;
        }
        let name = entry.trim().rsplit('.').next().unwrap_or(entry).trim_matches(['"', '`']);
        let ranked = ids.into_iter().filter_map(|id| {
            let table = self.table(id);
            let place = self.catalog.search_path.iter().position(|schema| *schema == table.schema);
            Some((if entry.contains('.') { 0 } else { place? }, table.name != name, id))
        });
        ranked.min().map(|(.., id)| id).into_iter().collect()
    }

    /// The name by which a query can reach the table.
    pub fn label(&self, id: TableId) -> String {
        let Table { schema, name, .. } = self.table(id);
        if self.find(name) == Some(id) { name.clone() } else { format!("{schema}.{name}") }
    }

    /// The visible tables that are spelled most like `wanted`.
    pub fn suggestions(&self, wanted: &str) -> String {
        let mut ids: Vec<_> = self.visible_ids().collect();
        let more = ids.len().saturating_sub(TABLES_IN_HINT);
        if more > 0 {
            let wanted = wanted.to_lowercase();
            ids.sort_by_cached_key(|&id| strsim::levenshtein(&wanted, &self.table(id).name.to_lowercase()));
        }
        let mut labels: Vec<_> = ids.into_iter().take(TABLES_IN_HINT).map(|id| self.label(id)).collect();
        labels.sort();
        match more {
            0 if labels.is_empty() => "none".into(),
            0 => labels.join(", "),
            _ => format!("{}, and {more} more", labels.join(", ")),
        }
    }

    pub fn function_schemas(&self, lower_case_name: &str) -> &[String] {
        self.functions.get(lower_case_name).map_or(&[], Vec::as_slice)
    }

    pub fn has_type(&self, name: &str) -> bool {
        self.types.contains_key(name)
    }

    pub fn type_schemas(&self, name: &str) -> &[String] {
        self.types.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether PostgreSQL is sure to read `value.name` as a field, and not as a call of a function.
    pub fn is_plain_field(&self, name: &str) -> bool {
        let built_in = matches!(name, "key" | "value" | "ordinality" | "f1" | "f2" | "f3");
        self.composite_fields.contains(name) || (built_in && !self.functions.contains_key(name))
    }
}
