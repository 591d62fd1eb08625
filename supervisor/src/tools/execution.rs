//! What the tools that run code have in common.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use heimdall_proto::{Ending, Tier};
use serde_json::Value;

use super::{Kind, Param, Reply};
use crate::jobs::{Completed, WORKSPACE_INSIDE};
use crate::tenant::Tenant;

pub fn timeout_param() -> Param {
    Param::optional("timeout", Kind::Integer, "Milliseconds")
}

pub fn session_param(kept: &str) -> Param {
    Param::optional("session", Kind::String, format!("Any name. Calls with the same one share {kept}"))
}

/// The time limit of a call. Some clients fill an optional number with 0.
pub fn time_limit(tenant: &Tenant, asked: Option<u64>, default: Duration) -> Result<Duration> {
    let Some(asked) = asked.filter(|asked| *asked > 0) else { return Ok(default) };
    let most = tenant.config.limits.max_timeout;
    ensure!(
        Duration::from_millis(asked) <= most,
        "`timeout` is {asked} ms, over the limit of {} ms; ask for less, or raise limits.max_timeout",
        most.as_millis()
    );
    Ok(Duration::from_millis(asked))
}

/// The sentence of a description that says where code runs on this host.
pub async fn where_code_runs(tenant: Arc<Tenant>) -> String {
    match tenant.tier().await {
        Ok(Tier::Namespaces) => format!("Starts in the workspace, {WORKSPACE_INSIDE}."),
        Ok(Tier::Landlock) => {
            format!(
                "Starts in the workspace, {}; use relative paths, and $TMPDIR for /tmp.",
                tenant.workspace.display()
            )
        }
        Err(_) => "It cannot run on this host; call it for the reason.".to_owned(),
    }
}

/// As [`where_code_runs`], and how this language reads a database if there is one.
pub async fn surroundings(tenant: Arc<Tenant>, how_to_query: &str) -> String {
    let has_database = tenant.databases.iter().next().is_some();
    let place = where_code_runs(tenant).await;
    if has_database { format!("{place} To read a database in bulk: {how_to_query}.") } else { place }
}

/// The reply to a finished job. `structured` holds the tool's own fields; `exitCode` and any `notes` are added.
pub fn job_reply(done: &Completed, mut structured: Value) -> Reply {
    let status = match done.ending {
        Ending::Exited(0) => None,
        ending => Some(format!("[exit code {}]", ending.exit_code())),
    };
    let labelled = |label: &str, text: &str| (!text.is_empty()).then(|| format!("[{label}]\n{text}"));
    let parts = [
        Some(done.stdout.clone()).filter(|stdout| !stdout.is_empty()),
        labelled("stderr", &done.stderr),
        done.report.result.as_deref().and_then(|result| labelled("result", result)),
        done.report
            .error
            .as_deref()
            .filter(|error| !done.stderr.contains(error))
            .and_then(|error| labelled("error", error)),
        status,
    ];
    let mut text = String::new();
    for part in parts.iter().flatten().chain(&done.notes) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(part);
    }
    if let Some(fields) = structured.as_object_mut() {
        fields.insert("exitCode".to_owned(), done.ending.exit_code().into());
        if let Some(permission) = &done.permission_required {
            fields.insert("permissionRequired".to_owned(), serde_json::json!(permission));
        }
        if !done.notes.is_empty() {
            fields.insert("notes".to_owned(), done.notes.clone().into());
        }
    }
    Reply::new(if text.is_empty() { "(no output)".to_owned() } else { text }, structured).failed_if(!done.succeeded())
}
