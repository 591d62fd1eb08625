//! Confinement, written once for every worker, and the loop that runs jobs behind it.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("Heimdall runs on Linux, on x86-64 or aarch64. Elsewhere, use WSL2 or a Linux virtual machine.");

mod broker;
mod kernel;
mod lane;
mod launch;
mod limits;
mod overlay;
mod program;
mod runtime;
mod sock_diag;
pub mod standalone;
mod step;
mod view;
mod walls;

use std::process::ExitCode;

pub use broker::lists_unix_sockets;
pub use lane::scratch::remove_abandoned_scratch;
pub use lane::wipe::remove as wipe;
pub use launch::{Launched, adopt_strays, keep_descriptor_limit_for_jobs, kill_strays, launch_worker};
pub use limits::cgroup::{claim_cgroup, remove_abandoned_cgroups};
pub use overlay::Overlays;
pub use program::{cache_in, find_program, installed_at, is_trusted, wanted};
pub use runtime::{END_OF_CALL, Launch, Pipes, REPORT_FD, REQUEST_FD, Runtime, support_folder};
pub use view::{Exposed, folders_on_the_way, view};
pub use walls::namespaces::JOB_ID;

/// A worker's whole `main`: it serves the process that launched it, or else runs one job from the command line.
pub fn main<R: Runtime>() -> ExitCode {
    serve_if_launched::<R>().unwrap_or_else(standalone::main::<R>)
}

/// The first half of [`main`], for a worker with a command line of its own. It must run before any thread starts.
pub fn serve_if_launched<R: Runtime>() -> Option<ExitCode> {
    std::env::args_os().nth(1).is_some_and(|flag| flag == launch::SERVE_FLAG).then(lane::serve::<R>)
}
