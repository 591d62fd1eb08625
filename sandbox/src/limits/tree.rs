//! Finds and ends the processes beneath this one. It is their subreaper, so none can leave the tree.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};
use rustix::process::{Resource, Rlimit, prlimit};

pub(crate) struct Process {
    pub id: Pid,
    /// Each thread's folder in `/proc`.
    pub threads: Vec<PathBuf>,
    /// When it was listed, since the boot.
    listed: Duration,
}

impl Process {
    /// Whether a thread is computing or waiting for the disk, as opposed to waiting for something to happen.
    pub fn is_busy(&self) -> bool {
        self.states().any(|state| matches!(state, b'R' | b'D'))
    }

    /// Whether a signal has stopped it. Each thread that has not stopped yet does so on leaving the kernel.
    pub fn is_stopped(&self) -> bool {
        self.states().any(|state| state == b'T')
    }

    fn states(&self) -> impl Iterator<Item = u8> {
        self.threads.iter().filter_map(|thread| state(thread))
    }

    /// As [`start_time`], unless its id has gone to another process since it was listed.
    pub fn start_time(&self) -> Option<u64> {
        let listed = self.listed.as_millis() as u64 * rustix::param::clock_ticks_per_second() / 1000;
        start_time(self.id).filter(|started| *started <= listed)
    }

    pub fn is_alive(&self) -> bool {
        self.states().any(|state| state != b'Z')
    }
}

/// A thread's letter in `proc_pid_stat(5)`.
pub(crate) fn state(thread: &std::path::Path) -> Option<u8> {
    fs::read(thread.join("stat")).ok()?.rsplit(|byte| *byte == b')').next()?.get(1).copied()
}

/// In clock ticks since the boot.
pub(crate) fn start_time(id: Pid) -> Option<u64> {
    read_text(format!("/proc/{id}/stat")).ok()?.rsplit(')').next()?.split_ascii_whitespace().nth(19)?.parse().ok()
}

fn children_of(thread: &std::path::Path) -> std::io::Result<Vec<Pid>> {
    let listed = read_text(thread.join("children"))?;
    Ok(listed.split_ascii_whitespace().filter_map(|id| id.parse().ok()).map(Pid::from_raw).collect())
}

/// The children of the main thread, to which the kernel also hands orphans.
pub(crate) fn children() -> std::io::Result<Vec<Pid>> {
    children_of(format!("/proc/self/task/{}", getpid()).as_ref())
}

/// The chosen children and all beneath them, parents first. Stops once it has seen more than `most` threads.
pub(crate) fn descendants(chosen: impl Fn(Pid) -> bool, most: usize) -> Vec<Process> {
    let mut found = Vec::new();
    walk(chosen, most, |_| {}, |process| found.push(process));
    found
}

fn walk(chosen: impl Fn(Pid) -> bool, most: usize, mut first: impl FnMut(Pid), mut then: impl FnMut(Process)) {
    let mut waiting: Vec<Pid> = children().unwrap_or_default().into_iter().filter(|child| chosen(*child)).collect();
    let mut count = 0;
    while let Some(id) = waiting.pop().filter(|_| count <= most) {
        first(id);
        let listed = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        let threads: Vec<PathBuf> = listed.map(|thread| thread.path()).collect();
        waiting.extend(threads.iter().flat_map(|thread| children_of(thread).unwrap_or_default()));
        count += threads.len();
        let listed = clock_gettime(ClockId::CLOCK_BOOTTIME).map(Duration::from).unwrap_or_default();
        then(Process { id, threads, listed });
    }
}

/// Signals the chosen children and all beneath them once. Ids are handed out in a cycle, so one that was just read
/// is not someone else's yet.
pub(crate) fn kill_once(chosen: impl Fn(Pid) -> bool) {
    // A spare is in its template's group until it has started.
    let spared = children().unwrap_or_default().into_iter().filter(|child| !chosen(*child));
    // Each group is struck once, since the kernel goes through all of its members.
    let mut passed: HashSet<Pid> = spared.chain([getpgrp()]).collect();
    let strike = |id| {
        // No fork can slip past the kill of a group, and a job's groups hold only its own processes.
        if let Some(group) = getpgid(Some(id)).ok().filter(|group| group.as_raw() > 1 && passed.insert(*group)) {
            let _ = killpg(group, Signal::SIGKILL);
        }
        let _ = kill(id, Signal::SIGKILL);
    };
    walk(chosen, usize::MAX, strike, drop);
}

/// Returns when the chosen children and all beneath them are dead and reaped.
pub(crate) fn kill_all(chosen: impl Fn(Pid) -> bool) {
    loop {
        let left: Vec<Pid> = children().unwrap_or_default().into_iter().filter(|child| chosen(*child)).collect();
        if left.is_empty() {
            return;
        }
        kill_once(&chosen);
        for child in left {
            // A list that is read while it changes can skip an entry, so none is waited for unsignalled.
            let _ = kill(child, Signal::SIGKILL);
            while waitpid(child, Some(WaitPidFlag::__WALL)) == Err(Errno::EINTR) {}
        }
    }
}

/// Reaps those of the chosen children that have ended, which would otherwise count as processes.
pub(crate) fn reap(chosen: impl Fn(Pid) -> bool) {
    for child in children().unwrap_or_default().into_iter().filter(|child| chosen(*child)) {
        let _ = waitpid(child, Some(WaitPidFlag::WNOHANG));
    }
}

/// The value of a `Name: number` line of a `/proc` file.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix([':', ' ']))?;
    line.split_ascii_whitespace().next()?.parse().ok()
}

/// A `/proc` file as text. A job chooses its own name and its files' names, which need not be UTF-8.
pub(crate) fn read_text(path: impl AsRef<std::path::Path>) -> std::io::Result<String> {
    // These files give their size as 0, so `fs::read` would take them in seven pieces.
    let mut bytes = Vec::with_capacity(4096);
    fs::File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A thread's process, and that process's parent.
pub(crate) fn ancestry(thread: Pid) -> Option<(Pid, Pid)> {
    let status = read_text(format!("/proc/{thread}/status")).ok()?;
    let id = |name| Some(Pid::from_raw(field(&status, name)?.try_into().ok()?));
    Some((id("Tgid")?, id("PPid")?))
}

pub(crate) fn file_size_limit(thread: Pid) -> Option<u64> {
    field(&read_text(format!("/proc/{thread}/limits")).ok()?, "Max file size")
}

/// From now on each write to a file fails. Pipes, and deleting, still work.
pub(crate) fn forbid_writes(process: Pid) {
    if let Some(process) = rustix::process::Pid::from_raw(process.as_raw()) {
        let _ = prlimit(Some(process), Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) });
    }
}
