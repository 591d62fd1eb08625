//! The template: a child of the worker that puts up the remaining walls once, and then only forks spares.
//! It never runs a job's code. Each spare enters a Landlock domain of its own, from which it cannot reach back.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use heimdall_proto::{Policy, SetupFailure, Tier, handoff};
use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::setsid;

use super::environment::environment;
use super::scratch::Scratch;
use super::wipe;
use crate::step::{about, failure, step};
use crate::walls::{Gaps, canary, root, seccomp};
use crate::{Launch, Pipes, REPORT_FD, REQUEST_FD, Runtime, kernel, limits};

/// The status of a spare that could not start, as a shell reports a command that it cannot run.
const CANNOT_START: i32 = 126;
const SOCKET_FD: i32 = 3;

pub(super) struct Template<'a> {
    pub policy: &'a Policy,
    pub scratch: &'a Scratch,
    pub gaps: Gaps,
    pub start: &'a Path,
    pub ruleset: &'a OwnedFd,
    /// To the worker. The first message carries the broker's listener; then it follows [`Launch::ForkServer`].
    pub socket: OwnedFd,
    /// Becomes stderr. A failed step is written there as its name, a NUL and its cause.
    pub errors: OwnedFd,
}

impl Template<'_> {
    /// Takes over the forked child, which has one thread.
    pub fn run<R: Runtime>(self) -> ! {
        let _ = nix::unistd::dup2_stderr(&self.errors);
        // Unwinding would run the worker's own clean-up in this copy of it.
        if let Ok(Err(SetupFailure { step, cause })) = catch_unwind(AssertUnwindSafe(|| self.serve::<R>())) {
            let _ = io::stderr().write_all(format!("{step}\0{cause}").as_bytes());
        }
        kernel::exit_now(1)
    }

    fn serve<R: Runtime>(self) -> Result<Infallible, SetupFailure> {
        self.confine()?;
        step("descriptors", || {
            let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
            let kept = std::mem::ManuallyDrop::new([null()?, null()?, self.errors, self.socket]);
            // SAFETY: this process ends in exec or `exit_now`, and from here on uses only the descriptors it kept.
            unsafe { kernel::keep_only(&*kept) }
        })?;
        // SAFETY: `keep_only` has just put the socket there, and nothing else owns that number.
        let socket = unsafe { OwnedFd::from_raw_fd(SOCKET_FD) };
        let error = match R::launch(self.policy) {
            Launch::ForkServer(mut command) => about(&self.policy.runtime.program)(command.exec()),
            mut launch => loop {
                if let Err(error) = fork_spare(&socket, &mut launch) {
                    break error;
                }
            },
        };
        Err(failure("runtime", error))
    }

    fn confine(&self) -> Result<(), SetupFailure> {
        step("template", || {
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            setsid()?;
            // If the host runs short of memory, jobs go first. Some containers forbid this write.
            let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
            if self.policy.tier == Tier::Namespaces {
                root::seal()?;
            }
            let variables = environment(self.policy, self.scratch, self.start);
            // SAFETY: this process has one thread.
            unsafe {
                std::env::vars_os()
                    .filter(|(name, _)| name != crate::step::TEST_SETTINGS[0])
                    .for_each(|(name, _)| std::env::remove_var(name));
                variables.into_iter().for_each(|(name, value)| std::env::set_var(name, value));
            }
            kernel::reset_signals()
        })?;
        step("limits", || {
            limits::set_rlimits(&self.policy.limits, self.policy.tier, self.gaps.watched_memory.is_some())
        })?;
        step("capabilities", kernel::drop_capabilities)?;
        // The last job may have locked it, and lost its worker before that could be undone.
        let _ = wipe::unlock(rustix::fs::CWD, self.start);
        step("workspace", || std::env::set_current_dir(self.start).map_err(about(self.start)))?;
        step("landlock", || kernel::enforce_ruleset(self.ruleset))?;
        // Last, so that the filter need not allow any of the above.
        let listener = seccomp::install(self.gaps)?;
        let (soft, hard) = step("limits", || Ok(getrlimit(Resource::RLIMIT_NOFILE)?))?;
        step("broker", || handoff::send(&self.socket, 0, &listener.iter().map(AsFd::as_fd).collect::<Vec<_>>()))?;
        drop(listener);
        // What a job leaves in flight counts against every sender of this user, so the other half is kept for them.
        step("limits", || Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.min(hard / 2), hard / 2)?))?;
        step("canary", || canary::check(self.scratch, self.gaps))
    }
}

/// Answers one request for a spare, as [`Launch::ForkServer`] describes.
fn fork_spare(socket: &OwnedFd, launch: &mut Launch) -> io::Result<()> {
    let (_, descriptors) = handoff::receive(socket)?;
    let (from_child, to_template) = io::pipe()?;
    // SAFETY: the template has one thread, and so has its child.
    let Some(between) = (unsafe { kernel::fork() })? else {
        // SAFETY: as above.
        match unsafe { kernel::fork() } {
            Ok(None) => become_spare(descriptors, launch),
            Ok(Some(spare)) => {
                kernel::exit_now((&to_template).write_all(&spare.as_raw().to_ne_bytes()).is_err().into())
            }
            Err(_) => kernel::exit_now(1),
        }
    };
    drop((descriptors, to_template));
    nix::sys::wait::waitpid(between, None)?;
    let mut spare = [0; 4];
    io::Read::read_exact(&mut &from_child, &mut spare)?;
    handoff::send(socket, u32::from_ne_bytes(spare), &[])
}

fn become_spare(mut descriptors: Vec<OwnedFd>, launch: &mut Launch) -> ! {
    let mut start = || -> io::Result<i32> {
        setsid()?;
        let ruleset = descriptors.first_mut().ok_or(io::ErrorKind::InvalidInput)?;
        kernel::enforce_ruleset(&*ruleset)?;
        *ruleset = File::open("/dev/null")?.into();
        // SAFETY: this process ends in exec or `exit_now`, which drops nothing, and uses only the descriptors it kept.
        unsafe { kernel::keep_only(&descriptors) }?;
        match launch {
            Launch::Exec(command) | Launch::ForkServer(command) => {
                Err(about(Path::new(&command.get_program().to_owned()))(command.exec()))
            }
            Launch::Call(call) => {
                // SAFETY: `keep_only` has just put the pipes there, and nothing else owns those numbers.
                let [request, report] = [REQUEST_FD, REPORT_FD].map(|fd| unsafe { File::from_raw_fd(fd) });
                [&request, &report]
                    .into_iter()
                    .try_for_each(|pipe| fcntl(pipe, F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
                // Rust code expects an error from a closed pipe or a full file, as the standard start-up arranges.
                [Signal::SIGPIPE, Signal::SIGXFSZ].into_iter().try_for_each(kernel::ignore_signal)?;
                let status = call(Pipes { request, report });
                io::stdout().flush().map(|()| status)
            }
        }
    };
    kernel::exit_now(match catch_unwind(AssertUnwindSafe(&mut start)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            let _ = writeln!(io::stderr(), "heimdall: the job could not start: {error}");
            CANNOT_START
        }
        Err(_) => CANNOT_START,
    })
}
