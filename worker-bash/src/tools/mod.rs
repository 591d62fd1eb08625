//! Commands that this binary serves as when it is started under their name, inside a job.

pub mod db;
mod jq;
mod sqlite;

use std::path::Path;
use std::process::ExitCode;

/// Commands for which the host's own program is preferred.
pub const STAND_INS: [&str; 3] = ["jq", "yq", "sqlite3"];

/// Runs the command that this process was started as, if it is one of ours.
pub fn run_if_named() -> Option<ExitCode> {
    let started_as = std::env::args_os().next()?;
    let command: fn() -> u8 = match Path::new(&started_as).file_name()?.to_str()? {
        db::NAME => db::main,
        "jq" => jq::jq,
        "yq" => jq::yq,
        "sqlite3" => sqlite::main,
        _ => return None,
    };
    // SAFETY: no handler is installed. Like any filter, these end quietly when their reader has gone.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    Some(ExitCode::from(command()))
}

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
