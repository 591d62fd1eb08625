//! `inspect_<id>`, `read_<id>` and `task_<id>`.

use std::sync::Arc;

use anyhow::Result;
use heimdall_proto::sql::{Engine, Operation, Query, Task};
use heimdall_sql_client::params_from_json;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::reply::fitted;
use super::{Database, ask, export, unless_cancelled};
use crate::tenant::Tenant;
use crate::tools::{Call, Effect, Kind, Reply, Tool};

/// With more tables than this, their columns would crowd out the model's work.
const MOST_DETAILED_TABLES: usize = 50;

#[derive(Deserialize)]
struct Inspect {
    filter: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Statement {
    pub sql: String,
    #[serde(default)]
    pub params: Vec<Value>,
    pub save_as: Option<String>,
}

pub fn all(tenant: &Tenant) -> impl Iterator<Item = Tool> {
    tenant.databases.iter().flat_map(of)
}

pub fn of(database: &Arc<Database>) -> [Tool; 3] {
    [inspect_tool(database), read_tool(database), task_tool(database)]
}

fn inspect_tool(database: &Arc<Database>) -> Tool {
    let (id, engine) = (database.id.clone(), database.engine);
    let description = format!(
        "List the tables of the {engine} database `{id}` with their columns, types, keys and masks. \
         Above {MOST_DETAILED_TABLES} tables it gives names only."
    );
    let name = format!("inspect_{id}");
    let handler = move |tenant: Arc<Tenant>, Inspect { filter }, call: Call| {
        let (id, task) = (id.clone(), Task::Inspect { filter, detail_limit: Some(MOST_DETAILED_TABLES) });
        async move {
            let schema =
                unless_cancelled(&call, async { Ok(ask(&tenant, &id, task).await?.document().await?) }).await?;
            fitted(&tenant, &call, schema, "tables", "table_count").await
        }
    };
    let tool = Tool::new(name, Effect::ReadOnly, description, handler);
    tool.optional("filter", Kind::String, "Part of a table's name; * matches anything.")
}

fn read_tool(database: &Arc<Database>) -> Tool {
    let Database { id, engine, max_rows, .. } = &**database;
    let masks = match database.rules.masks.is_empty() {
        true => "",
        false => {
            " Masked columns can be selected but not filtered, sorted or computed on; hashed ones can also be grouped, counted and joined to each other."
        }
    };
    let description = format!(
        "Run one SELECT or EXPLAIN on the {engine} database `{id}`. Returns up to {max_rows} rows; if truncated, aggregate or use save_as.{masks}"
    );
    // `save_as` can replace a file, as `write_file` does.
    statement_tool(format!("read_{id}"), Effect::Idempotent, description, database, false)
        .optional(
            "save_as",
            Kind::String,
            "Save the whole result to this .csv, .jsonl or .xlsx file in the workspace instead.",
        )
        .only_if(database.rules.operations.contains(&Operation::Select))
}

fn task_tool(database: &Arc<Database>) -> Tool {
    let Database { id, engine, rules, .. } = &**database;
    let writes = rules.operations.iter().filter(|operation| **operation != Operation::Select);
    let verbs = writes.map(|operation| format!("{operation:?}").to_uppercase()).collect::<Vec<_>>().join(" or ");
    let description = format!("Run one {verbs} on the {engine} database `{id}`, and commit it.");
    statement_tool(format!("task_{id}"), Effect::Destructive, description, database, true).only_if(rules.allow_writes())
}

fn statement_tool(name: String, effect: Effect, description: String, database: &Arc<Database>, write: bool) -> Tool {
    let placeholders = if database.engine == Engine::Postgres { "$1, $2" } else { "? or $1, $2" };
    let database = Arc::clone(database);
    let handler = move |tenant, statement, call| run(tenant, Arc::clone(&database), statement, write, call);
    Tool::new(name, effect, description, handler).required("sql", Kind::String, "").optional(
        "params",
        Kind::list_of(Kind::String),
        format!("Values to bind to {placeholders}. A JSON number, boolean or null is bound as one."),
    )
}

async fn run(
    tenant: Arc<Tenant>,
    database: Arc<Database>,
    mut statement: Statement,
    write: bool,
    call: Call,
) -> Result<Reply> {
    if let Some(path) = statement.save_as.take() {
        return export::save(&tenant, &database, statement, path, &call).await;
    }
    let result = unless_cancelled(&call, result(&tenant, &database, statement.sql, &statement.params, write)).await?;
    fitted(&tenant, &call, result, "rows", "row_count").await
}

/// Up to `max_rows` rows.
pub(super) async fn result(
    tenant: &Tenant,
    database: &Database,
    sql: String,
    params: &[Value],
    write: bool,
) -> Result<Map<String, Value>> {
    let query = Query { sql, params: params_from_json(params)?, write, max_rows: database.max_rows, export: None };
    Ok(ask(tenant, &database.id, Task::Query(query)).await?.table().await?.into_json(write))
}
