//! `heimdall tools`

use std::process::ExitCode;

use anyhow::Result;

use super::{Global, print};

pub fn run(global: &Global) -> Result<ExitCode> {
    print(&crate::tools::reference(&*global.tenant()?))?;
    Ok(ExitCode::SUCCESS)
}
