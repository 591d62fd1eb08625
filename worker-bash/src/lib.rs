//! The worker that runs the host's real bash.

mod shell;
mod tools;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    tools::run_if_named().unwrap_or_else(heimdall_sandbox::main::<shell::Bash>)
}
