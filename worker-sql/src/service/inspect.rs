//! What may be told about a database: its visible tables, and whether its rules fit it.

use heimdall_proto::sql::{Answer, Summary};
use serde_json::{Value, json};

use super::schema;
use super::session::Attempt;
use crate::drivers::Result;
use crate::guard::{Guard, Request, Table, TableKind};

pub fn tables(attempt: &mut Attempt<'_>, filter: Option<&str>, detail_limit: Option<usize>) -> Result<Summary> {
    let snapshot = schema::reload(attempt)?;
    let (guard, filter) = (&snapshot.guard, filter.unwrap_or_default().trim().to_lowercase());
    let visible = || guard.visible_tables().map(|table| (shown_name(guard, &table.schema, &table.name), table));
    let found: Vec<_> =
        visible().filter(|(_, table)| matches(&format!("{}.{}", table.schema, table.name), &filter)).collect();
    let detailed = |(name, table): &(String, &Table)| describe(guard, name, table);
    let exact = found.iter().find(|(name, _)| name.to_lowercase() == filter);
    let count = found.len();
    let document = match (detail_limit.filter(|limit| count > *limit), exact) {
        (None, _) if count == 0 && !filter.is_empty() => {
            json!({ "tables": [], "hint": format!("none of the {} tables matches; leave `filter` out to list them", visible().count()) })
        }
        (None, _) => json!({ "tables": found.iter().map(detailed).collect::<Vec<_>>() }),
        (Some(_), Some(exact)) => {
            json!({ "tables": [detailed(exact)], "hint": format!("{count} names contain this one; add * to list them") })
        }
        (Some(limit), None) => json!({
            "hint": format!("{count} tables, so only their names; pass a `filter` that matches at most {limit} to see columns"),
            "tables": found.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        }),
    };
    send(attempt, &document)
}

pub fn verify(attempt: &mut Attempt<'_>, reads: &[(String, String)]) -> Result<Summary> {
    let snapshot = schema::reload(attempt)?;
    let (guard, server) = (&snapshot.guard, attempt.driver.server()?);
    let mut warnings = guard.warnings();
    if server.privileged {
        warnings
            .push("the account is a superuser; one with only the rights that it needs would be a second wall".into());
    }
    let refused = |(name, sql): &(String, String)| {
        guard.check(sql, Request::default()).err().map(|refusal| format!("the resource `{name}` is refused: {refusal}"))
    };
    let errors: Vec<_> = reads.iter().filter_map(refused).collect();
    let tables = guard.visible_tables().count();
    send(attempt, &json!({ "server": server.version, "tables": tables, "warnings": warnings, "errors": errors }))
}

fn send(attempt: &mut Attempt<'_>, document: &Value) -> Result<Summary> {
    attempt.outbox.send(&Answer::Document(document.to_string())).map(|()| Summary::default())
}

/// Any part of the table's name, in any case, or of `schema.name` if it has a dot. `*` and `%` stand for anything.
fn matches(qualified: &str, filter: &str) -> bool {
    let qualified = qualified.to_lowercase();
    let name = qualified.split_once('.').filter(|_| !filter.contains('.')).map_or(&*qualified, |(_, name)| name);
    filter.split(['*', '%']).try_fold(name, |rest, part| rest.split_once(part).map(|(_, after)| after)).is_some()
}

fn shown_name(guard: &Guard, schema: &str, name: &str) -> String {
    let is_default = guard.catalog().search_path.first().is_some_and(|first| first == schema);
    if is_default { name.to_owned() } else { format!("{schema}.{name}") }
}

fn describe(guard: &Guard, name: &str, table: &Table) -> Value {
    let columns = table.columns.iter().zip(guard.column_masks(table)).map(|(column, mask)| {
        let mut described =
            json!({ "name": column.name, "type": guard.shown_type(column), "nullable": column.nullable });
        if let Some(mask) = mask {
            described["mask"] = mask.to_string().into();
        }
        described
    });
    let kind = if matches!(table.kind, TableKind::View { .. }) { "view" } else { "table" };
    let mut described = json!({ "name": name, "kind": kind, "columns": columns.collect::<Vec<_>>() });

    let keys =
        || table.indexes.iter().filter(|index| index.unique && index.expressions.is_none() && !index.is_unfinished);
    let primary = keys().filter(|index| index.primary).flat_map(|index| &index.columns).map(|column| json!(column));
    let unique = keys().filter(|index| !index.primary).map(|index| json!(index.columns));
    let foreign = table.foreign_keys.iter().filter(|key| guard.is_visible(&key.target)).map(|key| {
        let target = shown_name(guard, &key.target.schema, &key.target.name);
        json!({ "columns": key.columns, "table": target, "references": key.target_columns })
    });
    let lists: [(_, Vec<_>); 3] =
        [("primary_key", primary.collect()), ("unique", unique.collect()), ("foreign_keys", foreign.collect())];
    for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        described[key] = list.into();
    }
    described
}
