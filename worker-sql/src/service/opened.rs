//! Keeps an entry of the allow-list from passing to a hidden namesake when its table is dropped or renamed.

use heimdall_proto::sql::Baseline;

use crate::guard::Guard;

/// It names no table, and keeps the list from being empty, which would open them all.
const NOTHING: &str = "\0";

/// The allow-list without the entries that have passed on. Notes the table of each of the others.
pub fn kept_entries(baseline: &mut Baseline, guard: &Guard, allow_list: &[String]) -> Vec<String> {
    let (catalog, before) = (guard.catalog(), baseline.opened.clone());
    let place = |schema: &String| catalog.search_path.iter().position(|it| it == schema).unwrap_or(usize::MAX);
    let mut kept = allow_list.to_vec();
    for entry in kept.iter_mut() {
        let is_schema = entry.trim().ends_with(".*");
        let now = guard.opened_by(entry).map(|it| (it.schema, if is_schema { String::new() } else { it.name }));
        let may_open = match (baseline.opened.get(entry), &now) {
            (None, _) => true,
            (Some(_), None) => continue,
            // Among several that are off the search path it opened none.
            (Some(None), Some((schema, _))) => entry.contains('.') || place(schema) < usize::MAX,
            (Some(Some(old)), Some(new)) => {
                let is_there =
                    catalog.tables.iter().any(|table| table.schema == old.0 && (is_schema || table.name == old.1));
                is_there || !is_schema && place(&new.0) < place(&old.0)
            }
        };
        let has_namesakes = || guard.has_table_named(entry);
        match may_open {
            true if now.is_some() || has_namesakes() => drop(baseline.opened.insert(entry.clone(), now)),
            true => {}
            false => *entry = NOTHING.into(),
        }
    }
    baseline.version += u64::from(baseline.opened != before);
    kept
}
