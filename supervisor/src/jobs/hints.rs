//! Explains how a job ended, and the walls that it seems to have run into.

use std::path::Path;
use std::time::Duration;

use heimdall_proto::{Ending, Limit, Policy, Tier, python};
use nix::sys::signal::Signal;

use crate::config::units::show_size;

/// The facts of one finished job.
pub(super) struct Finished<'a> {
    pub policy: &'a Policy,
    pub ending: Ending,
    pub timeout: Duration,
    pub workspace_size: u64,
    pub disk_full: bool,
    /// Its stderr and uncaught error. Programs report a refusal only as text, so a hint can only go by that.
    pub complaints: [&'a str; 2],
}

/// What only the `landlock` tier lacks: words that a job's complaint would hold, and the hint.
const LANDLOCK_HINTS: [(&[&str], &str); 4] = [
    (
        &["/dev/shm", "SemLock", "shm_open", "sem_open"],
        "There is no /dev/shm in the `landlock` tier, so multiprocessing locks, queues and pools cannot work; \
         use threads or subprocesses.",
    ),
    (
        &["/dev/ptmx", "openpty", "out of pty devices", "pseudo-terminal", "pseudo terminal"],
        "There are no pseudo-terminals in the `landlock` tier; run the program with pipes.",
    ),
    (
        &["bind", "listen", "create_server", "HTTPServer", "TCPServer"],
        "A job cannot listen on a socket in the `landlock` tier; use a socket pair or a pipe.",
    ),
    (&["/home/user/project"], "There is no /home/user/project in the `landlock` tier; use $PROJECT."),
];

const NO_NETWORK: &[&str] =
    &["Network is unreachable", "Could not resolve host", "failure in name resolution", "Name or service not known"];

impl Finished<'_> {
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let write_refused = self.ending == Ending::Exited(128 + libc::SIGXFSZ)
            || self.mentions(&["File too large", "File size limit exceeded", "EFBIG"]);
        match self.ending {
            Ending::Exceeded(Limit::FileSize | Limit::WorkspaceSize) if self.disk_full => {}
            Ending::Exceeded(limit) => notes.push(self.limit(limit)),
            Ending::Stopped => notes.push("The job was stopped before it finished.".to_owned()),
            Ending::Signalled(number) => {
                let name =
                    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
                notes.push(format!("The job was killed by {name}."));
            }
            Ending::Exited(_) if write_refused && !self.disk_full => notes.push(self.limit(Limit::FileSize)),
            Ending::Exited(_) => {}
        }
        if self.disk_full {
            notes.push(self.limit(Limit::WorkspaceSize));
        }
        if self.ending != Ending::Exceeded(Limit::Processes)
            && !python::is_wasi(&self.policy.runtime.program)
            && self.mentions(&["fork: Resource temporarily", "can't start new thread", "Cannot fork"])
        {
            notes.push(self.limit(Limit::Processes));
        }
        if self.mentions(&["fallocate failed"]) {
            notes.push("A job cannot reserve disk space; use `truncate -s` or write the bytes.".to_owned());
        }
        if self.mentions(&["EINVAL fetching"]) {
            notes.push(
                "On this host Bun cannot send a file itself over plain HTTP. Pass `file.stream()` as the body, \
                 or `await file.bytes()` for a small one, or use `curl -T`."
                    .to_owned(),
            );
        }
        notes.extend(self.file_that_wasi_lacks());
        if self.policy.tier == Tier::Landlock {
            notes.extend(self.landlock_hints());
        }
        if self.mentions(NO_NETWORK) {
            notes.push("Jobs reach the network only by HTTP and HTTPS, through the proxy in $https_proxy, and look up no names \
                 themselves. Use a client that honours it, such as curl, requests or fetch.".to_owned());
        }
        notes
    }

    fn limit(&self, limit: Limit) -> String {
        let limits = &self.policy.limits;
        match limit {
            Limit::Time => format!(
                "The job timed out after {} ms and was stopped; files written so far are kept. Pass a larger `timeout` \
                 (up to limits.max_timeout), raise limits.timeout, or split the work.",
                self.timeout.as_millis()
            ),
            Limit::Memory => format!(
                "The job was stopped at its memory limit of {}, which includes shared memory and temporary files that \
                 are kept in memory. Work on less at a time, or raise limits.memory.",
                show_size(limits.memory)
            ),
            Limit::Processes => format!(
                "The job reached its limit of {} processes and threads. Run fewer at a time, or raise limits.processes.",
                limits.processes
            ),
            Limit::Sessions => {
                "The job was stopped for running too many processes in sessions of their own. Start them \
                 without `setsid`, `start_new_session` or `detached`."
                    .to_owned()
            }
            Limit::FileSize => {
                format!(
                    "A file reached the file size limit of {}. Split it, or raise limits.file_size.",
                    show_size(limits.file_size)
                )
            }
            Limit::HeldDisk => format!(
                "The job was stopped because the disk lost over {} while it ran, and it may have held that in deleted \
                 files. Close and unmap files that you delete, or raise limits.workspace_size. If another program took \
                 the space, run the job again.",
                show_size(self.workspace_size)
            ),
            Limit::WorkspaceSize => format!(
                "The workspace was over its size limit of {}, so writing to files failed. Deleting still works, and the \
                 call after that can write again; or raise limits.workspace_size.{}",
                show_size(self.workspace_size),
                self.policy
                    .granted_for_writing()
                    .next()
                    .map_or("", |_| " What granted folders have gained counts too.")
            ),
        }
    }

    /// WASI can be given only folders, so a file that was lent alone seems to be missing.
    fn file_that_wasi_lacks(&self) -> Option<String> {
        if !python::is_wasi(&self.policy.runtime.program) || !self.mentions(&["No such file", "not permitted"]) {
            return None;
        }
        let mut lent = self.policy.mounts.iter().map(|mount| mount.host.as_path());
        let file = lent.find(|lent| self.paths().any(|path| path == *lent) && lent.is_file())?;
        Some(format!(
            "Python on WebAssembly cannot open a file that was granted alone, such as {}. Ask for its folder, or copy \
             it into the workspace with another tool.",
            file.display()
        ))
    }

    fn landlock_hints(&self) -> Vec<String> {
        let mut hints = Vec::new();
        if let Some(workspace) = self.policy.workspace.as_deref().filter(|_| self.names_missing_workspace()) {
            let workspace = workspace.display();
            hints.push(format!(
                "There is no /workspace in the `landlock` tier; use a relative path or $WORKSPACE ({workspace})."
            ));
        }
        if self.paths().any(|path| path.parent() == Some("/tmp".as_ref()))
            && self.mentions(&["Permission denied", "EACCES"])
        {
            hints.push("The host's /tmp is out of reach in the `landlock` tier; use $TMPDIR.".to_owned());
        }
        if self.mentions(&["Permission denied", "EACCES", "out of pty devices", "No such file"]) {
            hints.extend(
                LANDLOCK_HINTS.iter().filter(|(words, _)| self.mentions(words)).map(|(_, hint)| (*hint).to_owned()),
            );
        }
        hints
    }

    /// Whether a path in a complaint starts with `/workspace`. The real path may end with the same word.
    fn names_missing_workspace(&self) -> bool {
        let is_missing = self.policy.workspace.as_deref().is_some_and(|real| !real.starts_with("/workspace"));
        is_missing && self.paths().any(|path| path.starts_with("/workspace"))
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        let is_separator = |c: char| c.is_whitespace() || "'\"`‘’:(".contains(c);
        self.complaints.iter().flat_map(move |text| text.split(is_separator)).map(Path::new)
    }

    fn mentions(&self, words: &[&str]) -> bool {
        self.complaints.iter().any(|text| words.iter().any(|word| text.contains(word)))
    }
}
