//! `save_snippet`, `get_snippet`, `list_snippets` and `delete_snippet`

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use heimdall_proto::library::snippet_file;
use heimdall_proto::{Job, Mode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::javascript::CHECK_TIME_LIMIT;
use super::{Call, Effect, Kind, Reply, Tool};
use crate::jobs::Language;
use crate::snippets::{MOST_SNIPPET_BYTES, description};
use crate::tenant::Tenant;

const SAVE: &str = "Save a TypeScript module for run_code. It needs a /** @description … */ comment.";

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Save {
    name: String,
    code: String,
}

pub(super) fn tools() -> [Tool; 4] {
    let named = |tool: Tool| tool.required("name", Kind::String, "");
    [
        named(Tool::new("save_snippet", Effect::Idempotent, SAVE, save)).required("code", Kind::String, ""),
        named(Tool::new("get_snippet", Effect::ReadOnly, "Show a snippet's code.", get)),
        Tool::new("list_snippets", Effect::ReadOnly, "List the saved snippets.", list),
        named(Tool::new("delete_snippet", Effect::Idempotent, "Delete a snippet.", delete)),
    ]
}

async fn save(tenant: Arc<Tenant>, Save { name, code }: Save, call: Call) -> Result<Reply> {
    snippet_file(&name).map_err(anyhow::Error::msg)?;
    ensure!(code.len() <= MOST_SNIPPET_BYTES, "the snippet is over the limit of 1 MiB; put data in a workspace file");
    let description = description(&code)
        .context("the snippet was not saved: it needs a JSDoc comment such as /** @description Parses dates */")?;
    let mode = Mode::CheckSnippet(name.clone());
    let job = Job { code: code.clone(), timeout: Some(CHECK_TIME_LIMIT), mode, ..Job::default() };
    let checked = tenant.run(Language::Js, job, &call).await?;
    if !checked.succeeded() {
        bail!("the snippet was not saved: {}", checked.report.error.unwrap_or_else(|| checked.notes.join(" ")));
    }
    let saved = name.clone();
    tokio::task::spawn_blocking(move || tenant.snippets.save(&saved, &code)).await??;
    let mut text = format!("Saved `{name}`. Use it with: // @use-snippet: {name}");
    let mut facts = json!({"success": true, "name": name, "description": description});
    if let Some(warning) = checked.report.result {
        text += &format!("\nWarning: {warning}");
        facts["warning"] = warning.into();
    }
    Ok(Reply::new(text, facts))
}

async fn get(tenant: Arc<Tenant>, Named { name }: Named, _: Call) -> Result<Reply> {
    let mut snippet = tenant.snippets.get(&name)?;
    let (whole, limit) = (snippet.code.len(), tenant.config.limits.output);
    if whole > limit {
        snippet.code.truncate(snippet.code.floor_char_boundary(limit));
        snippet.code += &format!(
            "\n[cut at `limits.output`, of {whole} bytes; run_code can read `${{process.env.HEIMDALL_SNIPPETS}}/{name}.ts`]"
        );
    }
    Ok(Reply::new(snippet.code.clone(), serde_json::to_value(snippet)?))
}

async fn list(tenant: Arc<Tenant>, _: IgnoredAny, _: Call) -> Result<Reply> {
    let mut room = tenant.config.limits.output;
    let all = tokio::task::spawn_blocking(move || tenant.snippets.list()).await??;
    let (mut lines, mut entries) = (vec![], vec![]);
    for snippet in &all {
        let line = format!("{}: {}", snippet.name, snippet.description);
        let Some(left) = room.checked_sub(line.len() + 1) else {
            lines.push(format!("[{} more did not fit `limits.output`]", all.len() - entries.len()));
            break;
        };
        room = left;
        lines.push(line);
        entries.push(json!({"name": snippet.name, "description": snippet.description}));
    }
    let text = if all.is_empty() { "There are no snippets.".to_owned() } else { lines.join("\n") };
    Ok(Reply::new(text, json!({"snippets": entries, "count": all.len()})))
}

async fn delete(tenant: Arc<Tenant>, Named { name }: Named, _: Call) -> Result<Reply> {
    tenant.snippets.delete(&name)?;
    Ok(Reply::new(format!("Deleted `{name}`."), json!({"success": true})))
}
