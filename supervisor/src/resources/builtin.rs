//! The resources that every tenant has.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Contents, NotFound, Resource};
use crate::config::units::show_size;
use crate::files::{self, FileError, Last, Problem, blocking};
use crate::jobs::Language;
use crate::tenant::Tenant;
use crate::tools::files::{MOST_IMAGE_BYTES, image_type, roots};
use crate::tools::{Call, sandbox};

pub fn resources(tenant: &Tenant) -> Vec<Resource> {
    let resources = [
        Resource::new("workspace://files", "files", "The workspace as a tree", Some("text/plain"), tree),
        Resource::new("workspace://file/{path}", "file", "One workspace file; the path may be nested", None, file),
        Resource::new(
            "heimdall://info",
            "info",
            "The sandbox, its runtimes and limits",
            Some("application/json"),
            info,
        ),
    ];
    // Each would be a way around `tools.disabled` for the tool that it repeats.
    let enabled = |tool: &str| !tenant.config.tools.disabled.iter().any(|disabled| disabled == tool);
    let tools = ["list_files", "read_file", "sandbox_status"];
    resources.into_iter().zip(tools).filter_map(|(resource, tool)| enabled(tool).then_some(resource)).collect()
}

async fn tree(tenant: Arc<Tenant>, _: String, _: Call) -> Result<Contents> {
    let (roots, most_bytes) = (roots(&tenant).await?, tenant.config.limits.output);
    let text = blocking(move || Ok(files::tree(&roots.resolve("", Last::Target)?, most_bytes)?)).await?;
    Ok(Contents::Text { mime_type: "text/plain", text })
}

/// A resource has no pages and cannot say that it was cut, so it is whole or refused.
async fn file(tenant: Arc<Tenant>, path: String, _: Call) -> Result<Contents> {
    let (roots, most) = (roots(&tenant).await?, MOST_IMAGE_BYTES.max(tenant.config.limits.output as u64));
    blocking(move || {
        let mut file = match roots.resolve(&path, Last::Target).and_then(|location| location.open()) {
            Err(error @ FileError { problem: Problem::Missing, .. }) => return Err(NotFound(error.to_string()).into()),
            opened => opened?,
        };
        ensure!(file.size <= most, "`{path}` is over the {} of a resource; read_file gives pages", show_size(most));
        let bytes = file.bytes(0, file.size)?;
        let mime_type = image_type(&bytes).unwrap_or("application/octet-stream");
        Ok(match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Contents::Text { mime_type: "text/plain", text },
            Ok(text) => Contents::Binary { mime_type, bytes: text.into() },
            Err(invalid) => Contents::Binary { mime_type, bytes: invalid.into_bytes() },
        })
    })
    .await
}

async fn info(tenant: Arc<Tenant>, _: String, call: Call) -> Result<Contents> {
    let runtimes = futures::future::join_all(Language::CODE.map(|language| tenant.installation(language))).await;
    let runtimes = runtimes.iter().flatten().map(|runtime| (runtime.name.as_str(), runtime.version.as_str()));
    let mut info =
        json!({"name": "heimdall", "version": crate::VERSION, "runtimes": serde_json::Value::from_iter(runtimes)});
    match sandbox::status(tenant.clone(), IgnoredAny, call).await {
        Ok(status) => info["sandbox"] = status.structured.into(),
        Err(error) => info["error"] = format!("{error:#}").into(),
    }
    Ok(Contents::Text { mime_type: "application/json", text: format!("{info:#}") })
}
