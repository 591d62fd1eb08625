//! `list_files`

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::roots_for;
use crate::files::{Last, Roots, blocking};
use crate::tenant::Tenant;
use crate::tools::{Call, Effect, Kind, Reply, Tool};

pub fn tool() -> Tool {
    Tool::new("list_files", Effect::ReadOnly, "List one workspace folder, with sizes in bytes.", handle).optional(
        "path",
        Kind::String,
        "Default: the top of the workspace",
    )
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    path: String,
}

async fn handle(tenant: Arc<Tenant>, Arguments { path }: Arguments, call: Call) -> Result<Reply> {
    let (roots, most_bytes) = (roots_for(&tenant, &path, &call).await?, tenant.config.limits.output);
    blocking(move || list(&roots, &path, most_bytes)).await
}

fn list(roots: &Roots, path: &str, most_bytes: usize) -> Result<Reply> {
    let location = roots.resolve(path, Last::Target)?;
    let (mut listing, path) = (location.list()?, &location.shown);
    let (mut lines, mut files, mut used, mut left_out) = (String::new(), Vec::new(), 0, 0);
    while let Some(mut entry) = listing.next() {
        if entry.link_target.is_some() {
            let target = roots.resolve(&format!("{path}/{}", entry.name), Last::Target).ok();
            (entry.is_folder, entry.size) = target.and_then(|target| target.measure()).unwrap_or_default();
        }
        let mut facts = json!({"name": entry.name, "isDirectory": entry.is_folder, "size": entry.size});
        if let Some(target) = &entry.link_target {
            facts["link"] = target.as_str().into();
        }
        // The JSON is the longer of the two forms.
        used += facts.to_string().len() + 1;
        if used > most_bytes {
            left_out = listing.remaining() + 1;
            break;
        }
        write!(lines, "\n{entry}")?;
        files.push(facts);
    }
    let (shown, truncated) = (files.len(), left_out > 0 || listing.overflowed);
    let summary = match shown + left_out {
        total if truncated => {
            let over = if listing.overflowed { "over " } else { "" };
            format!("{shown} of {over}{total} entries, cut at `limits.output`; `find` in a job can pick from the rest")
        }
        0 => "empty".to_owned(),
        1 => "1 entry".to_owned(),
        total => format!("{total} entries"),
    };
    let mut facts = json!({"success": true, "path": path, "truncated": truncated});
    if truncated {
        facts["note"] = summary.as_str().into();
    }
    facts["files"] = files.into();
    Ok(Reply::new(format!("[{path}: {summary}]{lines}"), facts))
}
