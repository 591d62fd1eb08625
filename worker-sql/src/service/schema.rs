//! The guard that all sessions share, and the checks that it still fits the database.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heimdall_proto::sql::{self as wire, Baseline, Engine};

use super::lookalikes::Lookalikes;
use super::session::Attempt;
use super::{drift, opened};
use crate::drivers::{Driver, DriverError, Result};
use crate::guard::{
    Catalog, Dialect, Guard, GuardedQuery, Mask, MaskRule, Operation, Refusal, Request, Rules, Table, TableName,
};

const MOST_STAMPS: usize = 1024;
const MOST_KEPT_STATEMENTS: usize = 256;
const LONGEST_KEPT_STATEMENT: usize = 8 << 10;
/// For a rule whose table may be hidden.
const UNNAMED_RULE: &str = "a masking rule matches no column, so nothing is served; `heimdall --verify` names it";

#[derive(Default)]
pub struct Schema {
    current: Mutex<Option<Arc<Snapshot>>>,
    baseline: Mutex<Baseline>,
    /// Held while a catalog is compared with the baseline and added to it.
    judging: Mutex<()>,
}

pub struct Snapshot {
    pub guard: Guard,
    lookalikes: Lookalikes,
    /// For each list of tables, the stamp under which they were last seen to be as the guard has them.
    stamps: Mutex<HashMap<Vec<TableName>, String>>,
    /// Statements that the guard has passed. Code runs the same one many times, with other parameters.
    passed: Mutex<HashMap<(String, Request), Arc<GuardedQuery>>>,
}

impl Schema {
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        lock(&self.current).clone()
    }

    pub fn baseline_after(&self, version: u64) -> Option<Baseline> {
        Some(lock(&self.baseline)).filter(|baseline| baseline.version > version).map(|baseline| baseline.clone())
    }
}

/// Reads the catalog anew. If that fails, no session has a guard until it succeeds.
pub fn reload(attempt: &mut Attempt<'_>) -> Result<Arc<Snapshot>> {
    let (setup, schema) = (attempt.setup, attempt.schema);
    *lock(&schema.current) = None;
    attempt.driver.rollback()?;
    attempt.driver.begin(false, attempt.timeout)?;
    let catalog = attempt.driver.catalog(None).and_then(|catalog| match setup.rules.masks.is_empty() {
        true => Ok(catalog),
        false => Ok(Catalog { births: attempt.driver.births(None)?, ..catalog }),
    });
    let catalog = catalog.map_err(|error| match error {
        // Its message may name any table.
        DriverError::Server { code, kind, .. } => {
            DriverError::Other(format!("cannot read the schema: {kind} ({code})"))
        }
        other => other,
    })?;
    attempt.driver.rollback()?;

    let (is_cockroach, is_verifying) = (attempt.driver.is_cockroach(), attempt.is_verifying);
    let build = |catalog, rules| {
        let guard = Guard::new(dialect(setup.engine), catalog, rules).map_err(|error| {
            let (listed, is_it) = (&setup.rules.allow_list, |entry: &String| entry.eq_ignore_ascii_case(&error.table));
            let may_name = is_verifying || listed.is_empty() || listed.iter().any(is_it);
            DriverError::Other(if may_name { error.to_string() } else { UNNAMED_RULE.into() })
        })?;
        Result::Ok(if is_cockroach { guard.for_cockroach() } else { guard })
    };
    let mut guard = build(catalog, rules(&setup.rules))?;
    let mut lookalikes = Lookalikes::default();
    let has_masks = !setup.rules.masks.is_empty();
    if has_masks || !setup.rules.allow_list.is_empty() {
        let _judging = lock(&schema.judging);
        let inherited = setup.baseline.as_ref();
        let known = schema.baseline_after(inherited.map_or(0, |baseline| baseline.version));
        let mut baseline = known.or_else(|| inherited.cloned()).unwrap_or_default();
        let allow_list = opened::kept_entries(&mut baseline, &guard, &setup.rules.allow_list);
        let followed = if has_masks { drift::followed_masks(&baseline, &guard, dialect(setup.engine)) } else { vec![] };
        let once_ordered = drift::once_ordered(&baseline, &guard, &followed);
        if !(followed.is_empty() && once_ordered.is_empty()) || allow_list != setup.rules.allow_list {
            let followed = followed.into_iter().map(mask_rule).collect();
            guard =
                build(guard.catalog().clone(), Rules { allow_list, followed, once_ordered, ..rules(&setup.rules) })?;
        }
        if has_masks {
            drift::remember(&mut baseline, &guard);
            lookalikes = Lookalikes::new(&guard, dialect(setup.engine));
        }
        *lock(&schema.baseline) = baseline;
    }
    let snapshot = Arc::new(Snapshot { guard, lookalikes, stamps: Mutex::default(), passed: Mutex::default() });
    *lock(&schema.current) = Some(Arc::clone(&snapshot));
    Ok(snapshot)
}

impl Snapshot {
    pub fn check(&self, sql: &str, request: Request) -> std::result::Result<Arc<GuardedQuery>, Refusal> {
        let key = (sql.to_owned(), request);
        if let Some(guarded) = lock(&self.passed).get(&key) {
            return Ok(Arc::clone(guarded));
        }
        let guarded = Arc::new(self.guard.check(sql, request)?);
        if sql.len().max(guarded.sql().len()) <= LONGEST_KEPT_STATEMENT {
            keep(&self.passed, MOST_KEPT_STATEMENTS, key, Arc::clone(&guarded));
        }
        Ok(guarded)
    }

    /// Whether the guard knows the views that bear on the statement as they are now. None is locked or planned for that.
    pub fn knows_views(&self, driver: &mut dyn Driver, query: &GuardedQuery, is_fresh: bool) -> Result<bool> {
        let (Some(views), known) = (query.watched_views(is_fresh), &self.guard.catalog().view_stamps) else {
            return Ok(true);
        };
        let found = HashSet::from_iter(driver.look_up("view_stamps", views)?);
        let is_watched =
            |stamp: &&Vec<String>| views.is_empty() || views.iter().any(|it| Some(&it.name) == stamp.get(1));
        Ok(found.is_subset(known) && known.iter().filter(is_watched).all(|stamp| found.contains(stamp)))
    }

    /// Whether the guard knows every foreign key that the statement could set off.
    pub fn knows_keys(&self, driver: &mut dyn Driver, query: &GuardedQuery) -> Result<bool> {
        let (targets, known) = (query.reached_by_keys(), &self.guard.catalog().incoming_keys);
        Ok(targets.is_empty() || driver.look_up("incoming_keys", targets)?.iter().all(|key| known.contains(key)))
    }

    /// Whether the guard knows every function that the statement could call.
    pub fn knows_functions(&self, driver: &mut dyn Driver, query: &GuardedQuery) -> Result<bool> {
        let spellings = query.open_calls().iter().flat_map(|name| [name.clone(), name.to_uppercase()]);
        let names = Vec::from_iter(spellings.map(|name| TableName { name, ..TableName::default() }));
        let is_known = |found: &Vec<String>| {
            let mut known = self.guard.catalog().functions.iter();
            known.any(|it| {
                [&it.schema, &it.name, &it.returns, &it.parameters].into_iter().zip(found).all(|(a, b)| a == b)
            })
        };
        let found = if names.is_empty() { Vec::new() } else { driver.look_up("functions", &names)? };
        let is_asked = |found: &&String| query.open_calls().iter().any(|name| name.eq_ignore_ascii_case(found));
        // MySQL takes no heed of accents in the name of a function.
        if let Some(name) = found.iter().filter_map(|row| row.get(1)).find(|name| !is_asked(name)) {
            return Err(DriverError::Other(format!(
                "the server could take a call in this statement for the user's function `{name}`; use another function"
            )));
        }
        Ok(found.iter().all(is_known))
    }

    /// Whether these tables, and their namesakes on the search path, are as the guard has them. A known stamp saves looking.
    pub fn fits(&self, driver: &mut dyn Driver, tables: &[TableName], stamp: Option<String>) -> Result<bool> {
        if !self.lookalikes.are_unchanged(driver, tables)? {
            return Ok(false);
        }
        if stamp.is_some() && lock(&self.stamps).get(tables) == stamp.as_ref() {
            return Ok(true);
        }
        let (now, then) = (driver.catalog(Some(tables))?, self.guard.catalog());
        let fits = now.search_path == then.search_path && named(&now, tables) == named(then, tables);
        if let Some(stamp) = stamp.filter(|_| fits) {
            keep(&self.stamps, MOST_STAMPS, tables.to_vec(), stamp);
        }
        Ok(fits)
    }
}

fn named<'a>(catalog: &'a Catalog, names: &[TableName]) -> BTreeMap<(&'a str, &'a str), &'a Table> {
    let places: HashSet<_> = names.iter().map(|it| (&it.schema, &it.name)).collect();
    let names: HashSet<_> = names.iter().map(|it| &it.name).collect();
    let tables = catalog.tables.iter().filter(|it| {
        names.contains(&it.name)
            && (places.contains(&(&it.schema, &it.name)) || catalog.search_path.contains(&it.schema))
    });
    tables.map(|table| ((table.schema.as_str(), table.name.as_str()), table)).collect()
}

fn keep<K: Eq + Hash, V>(cache: &Mutex<HashMap<K, V>>, most: usize, key: K, value: V) {
    let mut cache = lock(cache);
    if cache.len() == most {
        cache.clear();
    }
    cache.insert(key, value);
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn dialect(engine: Engine) -> Dialect {
    match engine {
        Engine::Sqlite => Dialect::Sqlite,
        Engine::Postgres => Dialect::Postgres,
        Engine::MySql => Dialect::MySql,
        Engine::SqlServer => Dialect::SqlServer,
        Engine::Oracle => Dialect::Oracle,
    }
}

fn rules(rules: &wire::Rules) -> Rules {
    let operation = |operation: &wire::Operation| match operation {
        wire::Operation::Select => Operation::Select,
        wire::Operation::Insert => Operation::Insert,
        wire::Operation::Update => Operation::Update,
        wire::Operation::Delete => Operation::Delete,
    };
    Rules {
        operations: rules.operations.iter().map(operation).collect(),
        allow_list: rules.allow_list.clone(),
        masks: rules.masks.iter().cloned().map(mask_rule).collect(),
        functions: rules.functions.clone(),
        ..Rules::default()
    }
}

fn mask_rule(wire::MaskRule { table, column, mask }: wire::MaskRule) -> MaskRule {
    MaskRule { table, column, mask: if mask == wire::Mask::Hash { Mask::Hash } else { Mask::Redact } }
}
