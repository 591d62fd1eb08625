//! Runs TypeScript and JavaScript, on the host's Bun or on the built-in QuickJS.

mod bun;
mod js_exec;
mod locate;
mod prepare;
mod quickjs;

use std::path::Path;
use std::process::ExitCode;

use heimdall_proto::{Installation, Job, Policy, Report, Wanted};
use heimdall_sandbox::{Launch, Runtime};

pub fn main() -> ExitCode {
    let called_as = std::env::args_os().next().unwrap_or_default();
    if Path::new(&called_as).ends_with(js_exec::COMMAND) {
        js_exec::main()
    } else {
        heimdall_sandbox::main::<JavaScript>()
    }
}

struct JavaScript;

impl Runtime for JavaScript {
    const PROGRAM: &'static str = "heimdall-worker-js";

    fn locate(wanted: &Wanted) -> Result<Installation, String> {
        locate::engine(wanted)
    }

    fn launch(policy: &Policy) -> Launch {
        match policy.runtime.name.as_str() {
            locate::BUN => bun::launch(policy.runtime.program.clone()),
            _ => quickjs::launch(),
        }
    }

    fn request(job: Job) -> Result<Vec<u8>, String> {
        let mut request = Vec::new();
        heimdall_proto::encode(&job, &mut request).map_err(|error| error.to_string())?;
        Ok(request)
    }

    fn report(written: &[u8]) -> Report {
        prepare::Verdict::read(written)
    }

    fn support_files() -> &'static [(&'static str, &'static str)] {
        bun::SUPPORT_FILES
    }
}
