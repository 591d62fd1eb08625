//! A tenant's databases. Each has a worker of its own, which starts on first use and exits when idle.

mod export;
pub mod from_code;
mod reply;
pub mod resources;
mod service;
pub mod tools;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use heimdall_proto::sql::{Format, Query, Task};
use heimdall_sql_client::params_from_json;
pub use heimdall_sql_client::{Answers, Database, Part};

use self::service::Service;
use crate::jobs::exposure::Protected;
use crate::lenient::{excerpt, suggest};
use crate::tenant::Tenant;
use crate::tools::Call;

pub struct Databases(Vec<Service>);

impl Databases {
    pub fn new<'a>(databases: impl Iterator<Item = &'a Arc<Database>>) -> Self {
        Self(databases.cloned().map(Service::new).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Database>> {
        self.0.iter().map(|service| &service.database)
    }

    fn service(&self, id: &str) -> Result<&Service> {
        self.0.iter().find(|service| service.database.id == id).with_context(|| {
            format!(
                "there is no database `{}`; {}",
                excerpt(id),
                suggest(id, self.iter().map(|database| &*database.id))
            )
        })
    }
}

/// The files with which a job could get around a database's rules.
pub fn protected(databases: &[Arc<Database>]) -> impl Iterator<Item = Protected> {
    databases.iter().flat_map(|database| {
        // Recent rows are in the files beside the database.
        let beside = |ending| {
            Some((
                "SQLite file",
                PathBuf::from([database.sqlite_file()?.as_os_str(), OsStr::new(ending)].join(OsStr::new(""))),
            ))
        };
        let key = database.key_file().map(|key| ("TLS key", key.to_owned()));
        let files = ["", "-wal", "-shm", "-journal"].into_iter().filter_map(beside).chain(key);
        files.map(|(what, path)| Protected::new(format!("the {what} of `{}`", database.id), path))
    })
}

/// Sends a task to a database's worker. Dropping the answers cancels it.
pub async fn ask(tenant: &Tenant, id: &str, task: Task) -> Result<Answers> {
    Ok(tenant.databases.service(id)?.link(tenant).await?.ask(task).await?)
}

/// Streams a guarded, masked read of up to `max_export_rows`: as `Columns` and `Rows`, or with a format as `Bytes`.
/// If there are more, its `Done` says `truncated`, and [`too_many_rows`] is the error to give.
pub async fn read(
    tenant: &Tenant,
    id: &str,
    sql: String,
    params: &[serde_json::Value],
    export: Option<Format>,
) -> Result<Answers> {
    let max_rows = tenant.databases.service(id)?.database.max_export_rows;
    let params = params_from_json(params)?;
    ask(tenant, id, Task::Query(Query { sql, params, write: false, max_rows, export })).await
}

/// `rows` is that of the truncated read's summary.
pub fn too_many_rows(rows: u64) -> anyhow::Error {
    anyhow!("the result has more than the {rows} rows of max_export_rows; filter or aggregate it, or read it in ranges")
}

async fn unless_cancelled<T>(call: &Call, work: impl Future<Output = Result<T>>) -> Result<T> {
    call.cancellation.run_until_cancelled(work).await.context("the call was cancelled")?
}
