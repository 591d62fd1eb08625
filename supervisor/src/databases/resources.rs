//! `<id>://schema`, and the reads that the configuration publishes as `<id>://<name>`.

use std::sync::Arc;

use heimdall_proto::sql::Task;

use super::{Database, ask, reply, tools, unless_cancelled};
use crate::resources::{Contents, Resource};
use crate::tenant::Tenant;
use crate::tools::Call;

const JSON: &str = "application/json";

pub fn all(tenant: &Tenant) -> impl Iterator<Item = Resource> {
    tenant.databases.iter().flat_map(|database| {
        let schema = resource(database, "schema", &format!("The tables of the database `{}`.", database.id), None);
        let reads =
            database.resources.iter().map(|read| resource(database, &read.name, &read.description, Some(&read.sql)));
        std::iter::once(schema).chain(reads)
    })
}

/// Without `sql`, it is the schema.
fn resource(database: &Arc<Database>, name: &str, description: &str, sql: Option<&str>) -> Resource {
    let (uri, name) = (format!("{}://{name}", database.id), format!("{} {name}", database.id));
    let (database, sql) = (Arc::clone(database), sql.map(str::to_owned));
    Resource::new(uri, name, description, Some(JSON), move |tenant: Arc<Tenant>, _, call: Call| {
        let (database, sql) = (Arc::clone(&database), sql.clone());
        async move {
            let document = unless_cancelled(&call, async {
                let Some(sql) = sql else {
                    let task = Task::Inspect { filter: None, detail_limit: None };
                    return Ok(ask(&tenant, &database.id, task).await?.document().await?);
                };
                tools::result(&tenant, &database, sql, &[], false).await
            });
            Ok(Contents::Text { mime_type: JSON, text: reply::lines(&document.await?) })
        }
    })
}
