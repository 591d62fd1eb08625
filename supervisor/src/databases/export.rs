//! `save_as`: a whole result as a file in the workspace.

use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use heimdall_proto::sql::Format;
use serde_json::json;

use super::tools::Statement;
use super::{Database, Part, read, too_many_rows, unless_cancelled};
use crate::config::units::show_size;
use crate::files::{Last, blocking};
use crate::tenant::Tenant;
use crate::tools::{Call, Reply};

/// The result gathers in a file with no name, so that a failure, a crash included, leaves nothing behind.
pub(super) async fn save(
    tenant: &Tenant,
    database: &Database,
    statement: Statement,
    path: String,
    call: &Call,
) -> Result<Reply> {
    let format = match Path::new(&path).extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("csv") => Format::Csv,
        Some("jsonl") => Format::JsonLines,
        Some("xlsx") => Format::Xlsx,
        _ => bail!("`save_as` must end in .csv, .jsonl or .xlsx"),
    };
    let roots = crate::tools::files::roots(tenant).await?;
    let (location, old_size) = blocking(move || {
        let location = roots.resolve(&path, Last::Target)?;
        let old_size = location.replaceable_size()?;
        Ok((location, old_size))
    })
    .await?;

    let (limits, mut file, mut size) = (&tenant.config.limits, tempfile::tempfile_in(&tenant.folder)?, 0);
    let summary = unless_cancelled(call, async {
        let mut answers = read(tenant, &database.id, statement.sql, &statement.params, Some(format)).await?;
        loop {
            match answers.next().await? {
                Part::Bytes(bytes) => {
                    size += bytes.len() as u64;
                    let most = limits.file_size;
                    ensure!(
                        size <= most,
                        "nothing was saved: the file would pass `limits.file_size`, {}",
                        show_size(most)
                    );
                    file.write_all(&bytes)?;
                }
                Part::Done(summary) if summary.truncated => {
                    break Err(too_many_rows(summary.rows).context("nothing was saved"));
                }
                Part::Done(summary) => break Ok(summary),
                _ => bail!("the SQL worker sent a frame out of turn"),
            }
        }
    })
    .await?;

    let _turn = tenant.file_changes.lock().await;
    ensure!(
        tenant.disk.has_room_for(size.saturating_sub(old_size)).await,
        "nothing was saved: {size} more bytes would pass `limits.workspace_size`, {}; delete some files",
        show_size(limits.workspace_size)
    );
    file.rewind()?;
    let path = blocking(move || Ok(location.write_from(file).map(|()| location.shown)?)).await?;
    let rows = summary.rows;
    Ok(Reply::new(
        format!("Saved {rows} rows ({size} bytes) to {path}"),
        json!({"path": path, "row_count": rows, "bytes": size, "truncated": false}),
    ))
}
