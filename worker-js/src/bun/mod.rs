//! The `bun` engine: each spare is a Bun that has started and is waiting for its program.

mod lines;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use heimdall_sandbox::{Launch, Pipes, REPORT_FD, REQUEST_FD, support_folder};
use nix::libc;
use nix::unistd::{ForkResult, fork};

use crate::prepare::{self, Engine, Plan};

const RUNNER: &str = "runner.ts";

pub const SUPPORT_FILES: &[(&str, &str)] = &[
    (RUNNER, include_str!("../../runtime/runner.ts")),
    ("bun-databases.ts", include_str!("../../runtime/bun-databases.ts")),
    ("databases.ts", include_str!("../../runtime/databases.ts")),
    ("failure.ts", include_str!("../../runtime/failure.ts")),
];

/// Keeps a `bunfig.toml` or `.env` in the current folder from taking effect, and Bun from fetching packages itself.
pub const IGNORE_LOCAL_SETTINGS: [&str; 3] = ["--config=/dev/null", "--env-file=/dev/null", "--no-install"];

pub fn launch(bun: PathBuf) -> Launch {
    Launch::Call(Box::new(move |pipes| {
        let Err(error) = become_bun(&bun, pipes);
        eprintln!("Bun could not be started: {error}");
        1
    }))
}

/// Bun takes over this process, so that its status is the job's. A child prepares the request and passes it on.
fn become_bun(bun: &Path, mut pipes: Pipes) -> io::Result<std::convert::Infallible> {
    let (plan_reader, mut plan_writer) = io::pipe()?;
    // SAFETY: a spare is single-threaded, so the child inherits no held lock.
    if let ForkResult::Child = unsafe { fork() }? {
        drop(plan_reader);
        let mut plan = prepare::from_request(&mut pipes, Engine::Bun);
        if let Plan::Run(program) = &mut plan {
            program.snippets.iter_mut().chain([&mut program.main]).for_each(lines::pin);
        }
        let sent = serde_json::to_vec(&plan).map_err(io::Error::from).and_then(|plan| plan_writer.write_all(&plan));
        // Bun reads to the end, and should not wait for this process to be torn down.
        drop(plan_writer);
        std::process::exit(sent.is_err().into());
    }
    drop(plan_writer);
    keep_as(&File::from(OwnedFd::from(plan_reader)), REQUEST_FD)?;
    keep_as(&pipes.report, REPORT_FD)?;
    // Bun remembers the listing of the folder that it starts in, so that must not be the workspace.
    let support = support_folder();
    Err(Command::new(bun).args(IGNORE_LOCAL_SETTINGS).arg(support.join(RUNNER)).current_dir(support).exec())
}

/// Makes `file` the descriptor `number` of the next program.
fn keep_as(file: &File, number: i32) -> io::Result<()> {
    // SAFETY: neither call touches memory, and nothing here uses what `number` was before.
    let failed = unsafe { libc::dup2(file.as_raw_fd(), number) < 0 || libc::fcntl(number, libc::F_SETFD, 0) < 0 };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
