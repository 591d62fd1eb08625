//! `write_file`, `edit_file` and `delete_file`. A tenant's changes take turns, so parallel edits of a file all land.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use serde::Deserialize;
use serde_json::json;

use super::{ENCODINGS, Encoding, path_param, roots_for};
use crate::config::units::show_size;
use crate::files::{self, Last, Location, blocking};
use crate::tenant::Tenant;
use crate::tools::{Call, Effect, Kind, Reply, Tool};

/// An edit holds the file in memory.
const MOST_EDITED_BYTES: u64 = 64 << 20;

pub fn write_file() -> Tool {
    let description = "Create or replace a workspace file, atomically. Missing folders are made.";
    Tool::new("write_file", Effect::Idempotent, description, write)
        .param(path_param())
        .required("content", Kind::String, "")
        .optional("encoding", ENCODINGS, "base64 for binary content")
}

pub fn edit_file() -> Tool {
    let description = "Replace exact text in a workspace file. `old` must match one place, unless `all` is set. \
        CRLF line ends are matched and kept.";
    Tool::new("edit_file", Effect::Destructive, description, edit)
        .param(path_param())
        .required("old", Kind::String, "")
        .required("new", Kind::String, "")
        .optional("all", Kind::Boolean, "Replace every match")
}

pub fn delete_file() -> Tool {
    Tool::new("delete_file", Effect::Idempotent, "Delete a workspace file or empty folder.", delete).param(path_param())
}

#[derive(Deserialize)]
struct Write {
    path: String,
    content: String,
    #[serde(default)]
    encoding: Encoding,
}

async fn write(tenant: Arc<Tenant>, Write { path, content, encoding }: Write, call: Call) -> Result<Reply> {
    let _turn = tenant.file_changes.lock().await;
    let roots = roots_for(&tenant, &path, &call).await?;
    let (location, old_size, bytes) = blocking(move || {
        let location = roots.resolve(&path, Last::Target)?;
        let old_size = location.replaceable_size()?;
        Ok((location, old_size, if encoding == Encoding::Base64 { decode_base64(content)? } else { content.into() }))
    })
    .await?;
    let size = bytes.len();
    let path = store(&tenant, location, old_size, bytes).await?;
    Ok(Reply::new(format!("Wrote {size} bytes to {path}"), json!({"success": true, "path": path, "error": null})))
}

/// Takes it as `base64` prints it too: in lines, and with or without padding.
fn decode_base64(text: String) -> Result<Vec<u8>> {
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let mut text = text.into_bytes();
    text.retain(|byte| !byte.is_ascii_whitespace());
    let decoded = GeneralPurpose::new(&alphabet::STANDARD, config).decode(text);
    decoded.map_err(|error| anyhow!("`content` is not base64; leave `encoding` out to write it as text. {error}"))
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

async fn edit(tenant: Arc<Tenant>, Edit { path, old, new, all }: Edit, call: Call) -> Result<Reply> {
    let _turn = tenant.file_changes.lock().await;
    let roots = roots_for(&tenant, &path, &call).await?;
    let (location, old_size, (bytes, count)) = blocking(move || {
        let location = roots.resolve(&path, Last::Target)?;
        let (mut file, most) = (location.open()?, MOST_EDITED_BYTES);
        let unchanged = || format!("`{}` was not changed", location.shown);
        let too_large = || anyhow!("edit_file takes files of up to {}; use `sed -i` in a job", show_size(most));
        let bytes = (file.size <= most).then(|| file.bytes(0, most + 1)).transpose()?;
        let bytes = bytes.filter(|bytes| bytes.len() as u64 <= most).ok_or_else(too_large).with_context(unchanged)?;
        let edited = files::replace(&bytes, &old, &new, all, 2 * most as usize).with_context(unchanged)?;
        Ok((location, file.size, edited))
    })
    .await?;
    let path = store(&tenant, location, old_size, bytes).await?;
    let text = format!("Replaced {count} {} in {path}", if count == 1 { "place" } else { "places" });
    Ok(Reply::new(text, json!({"success": true, "path": path, "replacements": count})))
}

/// Writes within the limits that bind jobs too, and returns the path to show.
async fn store(tenant: &Tenant, location: Location, old_size: u64, bytes: Vec<u8>) -> Result<String> {
    let (limits, size) = (&tenant.config.limits, bytes.len() as u64);
    ensure!(
        size <= limits.file_size,
        "`{}` was not written: {size} bytes is over the file size limit of {}; split the file, or raise \
         `limits.file_size`",
        location.shown,
        show_size(limits.file_size)
    );
    ensure!(
        size <= old_size || tenant.disk.has_room_for(size - old_size).await,
        "`{}` was not written: the workspace would pass its limit of {}; delete files, or raise \
         `limits.workspace_size`",
        location.shown,
        show_size(limits.workspace_size)
    );
    let written = blocking(move || Ok(location.write(&bytes).map(|()| location.shown)?)).await;
    tenant.record_project_changes().await;
    written
}

#[derive(Deserialize)]
struct Delete {
    path: String,
}

async fn delete(tenant: Arc<Tenant>, Delete { path }: Delete, call: Call) -> Result<Reply> {
    let _turn = tenant.file_changes.lock().await;
    let roots = roots_for(&tenant, &path, &call).await?;
    let path = blocking(move || {
        let location = roots.resolve(&path, Last::Link)?;
        location.delete()?;
        Ok(location.shown)
    })
    .await?;
    tenant.record_project_changes().await;
    Ok(Reply::new(format!("Deleted {path}"), json!({"success": true, "path": path, "error": null})))
}
