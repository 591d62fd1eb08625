//! Holds a job still while it is searched.
//!
//! A running job can move a descriptor from under the search, or keep a file alive in a call that blocks after the
//! descriptor is closed. Stopping it ends both: the call is interrupted, and lets go of the file. But a stop also cuts
//! a blocked write short, and a parent can see it. So a process that sleeps harmlessly is left alone.

use std::path::Path;
use std::time::{Duration, Instant};

use libc::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::activity::{Activity, bytes_written};
use super::memory::BYTES_PER_MILLISECOND_AND_CORE;
use super::tree::{self, Process, read_text};

/// After this long a sleeper that wakes is stopped too.
const GENTLE_FOR: Duration = Duration::from_millis(50);
/// After this long every process is stopped.
const PATIENCE: Duration = Duration::from_secs(1);
/// A stop waits for the end of a call that reads or writes a disk, but none is believed to take this long.
const LONGEST_CALL: Duration = Duration::from_secs(30);

/// These block without holding a file that has anything in it.
#[rustfmt::skip]
const HARMLESS_WAITS: &[i64] = &[
    SYS_wait4, SYS_waitid, SYS_nanosleep, SYS_clock_nanosleep, SYS_futex, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_epoll_pwait, SYS_epoll_pwait2, #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] SYS_pause,
];

#[derive(Default)]
pub(super) struct Pause {
    /// Parents first.
    members: Vec<Member>,
    activity: Activity,
    began: Option<Instant>,
    was_at_rest: bool,
    tries: u32,
    /// How many of them told every process to stop.
    firm_tries: u32,
    wants_another_try: bool,
    /// Something ran after all had been told to stop.
    pub is_defied: bool,
}

struct Member {
    id: Pid,
    /// Tells it from a later process with the same id.
    started: u64,
    /// False for one that the job had stopped itself, which must stay so.
    was_awake: bool,
    is_told: bool,
    has_stopped: bool,
    /// At the first try after it was told, or at which one of its threads had stopped.
    when_told: Option<Work>,
    since_told: Work,
}

/// What a process has done. It can hide what it wrote.
#[derive(Clone, Copy)]
struct Work {
    time: Duration,
    written: Option<u64>,
}

pub(super) enum Sight<T> {
    Still(T),
    NotYet,
    Restless,
}

impl Pause {
    /// What `look` saw, if nothing has run since before `processes` were listed. That takes at least two tries.
    pub fn look<T>(&mut self, processes: &[Process], look: impl FnOnce() -> T) -> Sight<T> {
        let seen = self.was_at_rest.then(look);
        self.hold(processes);
        let seen = seen.filter(|_| self.was_at_rest && !self.activity.has_just_run);
        self.wants_another_try = seen.is_none();
        seen.map_or(if self.is_defied { Sight::Restless } else { Sight::NotYet }, Sight::Still)
    }

    /// Stops what is not at rest, and asks for another try.
    pub fn hold(&mut self, processes: &[Process]) {
        // First, so that whatever runs after it was found at rest shows the next time.
        self.activity.observe(processes);
        (self.was_at_rest, self.wants_another_try, self.tries) = (true, true, self.tries.saturating_add(1));
        let age = self.began.get_or_insert_with(Instant::now).elapsed();
        // A few tries, for the children of forks that were under way.
        let has_had_time = self.firm_tries > 5;
        self.firm_tries = self.firm_tries.saturating_add((age > PATIENCE).into());

        for process in processes {
            let time = self.activity.processor_time(process.id);
            let is_at_rest = process.threads.iter().all(|thread| is_at_rest(thread));
            let (has_run, is_stopped) = (self.activity.runners.contains(&process.id), process.is_stopped());
            self.was_at_rest &= is_at_rest;
            let Some(member) = self.member(process) else {
                self.is_defied |= has_had_time && has_run;
                continue;
            };
            member.was_awake |= !is_stopped;
            if let Some(time) = time.filter(|_| (member.is_told || is_stopped) && has_run) {
                let now = Work { time, written: bytes_written(std::slice::from_ref(process)) };
                let then = *member.when_told.get_or_insert(now);
                let written = now.written.zip(then.written).map(|(now, then)| now.saturating_sub(then));
                member.since_told = Work { time: time.saturating_sub(then.time), written };
            }
            let is_on_its_way = member.is_told
                && !member.has_stopped
                && age < LONGEST_CALL
                && (is_stopped || has_stop_pending(process.id));
            member.has_stopped |= is_stopped && is_at_rest && !has_run && !process.is_busy();
            if !is_stopped && (!is_at_rest || has_run && age > GENTLE_FOR || age > PATIENCE) {
                member.is_told |= kill(process.id, Signal::SIGSTOP).is_ok();
            }
            self.is_defied |= has_had_time && has_run && !is_on_its_way;
        }
    }

    fn member(&mut self, process: &Process) -> Option<&mut Member> {
        let (id, started) = (process.id, process.start_time()?);
        let is_it = |member: &Member| (member.id, member.started) == (id, started);
        if !self.members.iter().any(is_it) {
            self.members.push(Member {
                id,
                started,
                was_awake: false,
                is_told: false,
                has_stopped: false,
                when_told: None,
                since_told: Work { time: Duration::ZERO, written: Some(0) },
            });
        }
        self.members.iter_mut().find(|member| is_it(member))
    }

    /// The most that the job can have put into memory, and into disks, after it was told to stop.
    pub fn overrun(&self) -> [u64; 2] {
        let by_time = |member: &Member| {
            (member.since_told.time.as_millis() as u64).saturating_mul(BYTES_PER_MILLISECOND_AND_CORE)
        };
        let written = |member: &Member| member.since_told.written.unwrap_or_else(|| by_time(member));
        [self.members.iter().map(by_time).sum(), self.members.iter().map(written).sum()]
    }

    pub fn has_stopped_any(&self) -> bool {
        self.members.iter().any(|member| member.is_told)
    }

    /// How long to wait before the next try, if one is wanted.
    pub fn take_wait(&mut self) -> Option<Duration> {
        std::mem::take(&mut self.wants_another_try).then(|| Duration::from_millis(self.tries.min(10).into()))
    }

    /// Lets the job go on. Children go first, so that no parent finds one stopped.
    pub fn release(&self) {
        self.wake(|member| member.is_told);
    }

    /// A parent such as `script` stops itself when it learns that its child was stopped.
    pub fn release_again(&self) {
        self.wake(|member| member.was_awake && tree::state(format!("/proc/{}", member.id).as_ref()) == Some(b'T'));
    }

    fn wake(&self, chosen: impl Fn(&Member) -> bool) {
        for member in self.members.iter().rev().filter(|member| chosen(member)) {
            if tree::start_time(member.id) == Some(member.started) {
                let _ = kill(member.id, Signal::SIGCONT);
            }
        }
    }
}

/// `SIGCONT` would have discarded it.
fn has_stop_pending(id: Pid) -> bool {
    let status = read_text(format!("/proc/{id}/status")).unwrap_or_default();
    let pending = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("ShdPnd:")?.trim(), 16).ok());
    // It may have stopped just now.
    pending.is_none_or(|pending| pending >> (SIGSTOP - 1) & 1 == 1) || status.contains("\nState:\tT")
}

/// An uninterruptible wait counts too: the parent of a stopped `vfork` child never leaves it.
fn is_at_rest(thread: &Path) -> bool {
    let read = |file| read_text(thread.join(file)).unwrap_or_default();
    let waits_harmlessly = || {
        let call = read("syscall").split(' ').next().and_then(|number| number.parse().ok());
        let is_on_a_pipe = || ["pipe_read", "pipe_write"].iter().any(|place| read("wchan").ends_with(place));
        call.is_some_and(|call| {
            HARMLESS_WAITS.contains(&call) || [SYS_read, SYS_write].contains(&call) && is_on_a_pipe()
        })
    };
    tree::state(thread).is_some_and(|state| matches!(state, b'T' | b'Z' | b'D') || state == b'S' && waits_harmlessly())
}
