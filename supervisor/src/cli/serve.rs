//! `heimdall` with no command: the MCP server on stdio.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;

use super::Global;
use crate::control::Desk;
use crate::mcp;
use crate::tools::Registry;

const GREETING: &str = "\
Heimdall is waiting for an MCP client on stdin. Press Ctrl-C to stop it.
  Connect a client:  heimdall client-config claude-desktop   (or claude-code, cursor, vscode, codex, opencode)
  Run a job now:     heimdall run bash 'echo hello'
  Check this host:   heimdall doctor";

pub async fn run(global: &Global) -> Result<ExitCode> {
    let registry = Registry::new(global.tenant()?)?;
    if io::stdin().is_terminal() {
        eprintln!("{GREETING}");
    }
    registry.tenant.warm_up();
    let _desk = Desk::open(&registry.tenant).await;
    mcp::serve_stdio(registry).await?;
    Ok(ExitCode::SUCCESS)
}
