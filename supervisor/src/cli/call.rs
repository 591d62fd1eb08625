//! `heimdall call TOOL JSON`

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::{Global, argument_or_stdin, print};
use crate::mcp;
use crate::tools::{Call, Registry};

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name, such as read_file.
    tool: String,
    /// Its arguments, as a JSON object. `-` reads them from stdin.
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// Print the whole MCP result, with its structured content and images, in place of the text.
    #[arg(long)]
    json: bool,
}

pub async fn run(global: &Global, args: Args) -> Result<ExitCode> {
    let arguments = serde_json::from_str(&argument_or_stdin(args.arguments).await?)
        .context(r#"the arguments must be a JSON object, such as '{"path": "notes.txt"}'"#)?;
    let reply = Registry::new(global.tenant()?)?.call(&args.tool, arguments, Call::default()).await?;
    let status = if reply.is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    print(&if args.json { serde_json::to_string(&mcp::to_result(reply))? } else { reply.text })?;
    Ok(status)
}
