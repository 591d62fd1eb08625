pub mod network;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
