//! The worker that runs the host's real bash.

mod shell;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    heimdall_sandbox::main::<shell::Bash>()
}
