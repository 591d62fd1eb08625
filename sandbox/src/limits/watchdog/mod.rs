//! Watches the running job from a thread of its own, so that a slow reader of the output cannot delay a limit.
//! Between jobs it sleeps without a timer.

mod looks;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use heimdall_proto::{Ending, Limit, Limits, ToWorker};
use nix::sys::signal::{Signal, kill};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::{Pid, getsid};

use super::activity::Activity;
use super::cgroup::Cgroup;
use super::hidden::{Hidden, Marks};
use super::memory::{MemoryMeter, MemoryUse};
use super::{MOST_SESSIONS, tree};

const TICK: Duration = Duration::from_millis(10);
/// How long an interrupted job has to flush its output.
const GRACE: Duration = Duration::from_millis(250);
/// The same for a session, where being killed costs the state.
const SESSION_GRACE: Duration = Duration::from_secs(2);
/// A session that has run this recently may be what fills the workspace.
const RECENTLY: Duration = Duration::from_secs(1);

pub(crate) struct Duties {
    pub limits: Limits,
    /// The template has imported packages, so it is limited too.
    pub distrusts_template: bool,
    /// No cgroup limits all of it.
    pub counts_memory: bool,
    /// No broker caps them.
    pub counts_sessions: bool,
    pub interrupt: Option<Signal>,
}

pub(crate) struct Watchdog {
    duties: Duties,
    template: Pid,
    memory: MemoryMeter,
    hidden: Hidden,
    cgroup: Option<Arc<Cgroup>>,
    timer: TimerFd,
    overdue: TimerFd,
    /// When the look that is under way began, and its thread.
    looking: Mutex<Option<(Instant, Pid)>>,
    watched: Mutex<Option<Watched>>,
}

struct Watched {
    /// Tells one job from the next.
    leader: Pid,
    began: Instant,
    deadline: Option<Instant>,
    memory: MemoryUse,
    marks: Marks,
    activity: Activity,
    /// It is kept still until then, for the server to walk the workspace.
    held_until: Instant,
    disk_full: bool,
    /// Why the job is being ended. The first reason stands.
    verdict: Option<Ending>,
    /// Whether its processes have been told to die.
    killed: bool,
    phase: Phase,
}

enum Phase {
    Job,
    /// A call of a session, with the processes that were there before it.
    Call {
        signal: Signal,
        earlier: Vec<Pid>,
    },
    /// The call has been told to stop. Its session survives if it does so in time.
    Interrupted(Ending),
    BetweenCalls,
    /// Only a distrusted template and its spare are there.
    BetweenJobs {
        has_spare: bool,
    },
    /// They were told to stop at this time.
    Asleep(Instant),
}

impl Phase {
    fn is_between_jobs(&self) -> bool {
        matches!(self, Self::BetweenJobs { .. } | Self::Asleep(_))
    }

    fn interruption(&self) -> Option<Ending> {
        if let Self::Interrupted(why) = self { Some(*why) } else { None }
    }
}

impl Watchdog {
    pub fn start(
        duties: Duties,
        template: Pid,
        tmpfs: Option<std::path::PathBuf>,
        hidden: Hidden,
        cgroup: Option<Arc<Cgroup>>,
    ) -> io::Result<Arc<Self>> {
        // Without this list (CONFIG_PROC_CHILDREN) a job's processes could be neither counted nor killed.
        if !tree::children()?.contains(&template) {
            return Err(io::Error::other("/proc does not list this process's children"));
        }
        let timer = || TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC);
        let watchdog = Arc::new(Self {
            memory: MemoryMeter::new(duties.limits.memory, tmpfs),
            duties,
            template,
            hidden,
            cgroup,
            timer: timer()?,
            overdue: timer()?,
            looking: Mutex::default(),
            watched: Mutex::default(),
        });
        for (name, work) in [("watchdog", Self::keep_watch as fn(&Self)), ("brake", Self::mind_overdue_looks)] {
            let shared = Arc::clone(&watchdog);
            thread::Builder::new().name(name.to_owned()).spawn(move || work(&shared))?;
        }
        Ok(watchdog)
    }

    /// Watches a distrusted template from now until the next job. Once it has made its spare, both may be put to sleep.
    pub fn watch_template(&self, has_spare: bool) {
        if self.duties.distrusts_template {
            self.watch_in(Phase::BetweenJobs { has_spare }, self.template, None);
        }
    }

    /// Says that a child has stopped, gone on or ended.
    pub fn notice_child(&self) {
        if self.lock().as_ref().is_some_and(|watched| watched.phase.is_between_jobs()) {
            self.wake_within(TICK);
        }
    }

    pub fn watch(&self, leader: Pid, timeout: Option<Duration>) {
        self.watch_in(Phase::Job, leader, timeout);
    }

    pub fn watch_call(&self, leader: Pid, timeout: Option<Duration>, signal: Signal) {
        let earlier = self.processes().iter().map(|process| process.id).collect();
        self.watch_in(Phase::Call { signal, earlier }, leader, timeout);
    }

    /// Says how the call ended, unless the session must end with it. A ban on writing cannot be lifted, so it must then.
    pub fn end_call(&self, by_itself: Ending) -> Option<Ending> {
        let mut guard = self.lock();
        let watched = guard.as_mut().filter(|watched| watched.verdict.is_none() && !watched.disk_full)?;
        watched.deadline = None;
        Some(std::mem::replace(&mut watched.phase, Phase::BetweenCalls).interruption().unwrap_or(by_itself))
    }

    fn watch_in(&self, phase: Phase, leader: Pid, timeout: Option<Duration>) {
        let now = Instant::now();
        let deadline = timeout.and_then(|timeout| now.checked_add(timeout));
        // A session keeps what its earlier calls took.
        let mut guard = self.lock();
        let earlier = guard.take();
        if earlier.as_ref().is_some_and(|watched| watched.phase.is_between_jobs()) {
            let _ = kill(leader, Signal::SIGCONT);
        }
        let (memory, marks, activity) = match earlier.filter(|watched| watched.leader == leader) {
            Some(kept) => (kept.memory, kept.marks, kept.activity),
            None => (MemoryUse::new(now), Marks::default(), Activity::default()),
        };
        *guard = Some(Watched {
            leader,
            began: now,
            deadline,
            memory,
            marks,
            activity,
            held_until: now,
            disk_full: false,
            verdict: None,
            killed: false,
            phase,
        });
        self.wake_within(TICK.min(timeout.unwrap_or(TICK)));
    }

    /// The job's first process has been reaped, so its time is no longer running.
    pub fn leader_ended(&self) {
        if let Some(watched) = self.lock().as_mut().filter(|watched| watched.verdict.is_none()) {
            watched.deadline = None;
        }
    }

    pub fn stop(&self, why: Ending) {
        if let Some(watched) = self.lock().as_mut()
            && (why != Ending::Stopped || !self.interrupt_call(watched, why))
        {
            self.end(watched, why);
        }
    }

    /// For an order that comes between a session's calls, and that only a running session can have given cause for.
    pub fn stop_if_running(&self, why: Ending) {
        if let Some(watched) = self.lock().as_mut().filter(|watched| matches!(watched.phase, Phase::BetweenCalls)) {
            let mut activity = watched.activity.clone();
            activity.observe(&self.limited_processes());
            if activity.has_run_within(RECENTLY) {
                self.end(watched, why);
            }
        }
    }

    pub fn hold_still(&self) {
        if let Some(watched) = self.lock().as_mut() {
            watched.held_until = Instant::now() + ToWorker::HOLD;
            self.wake_within(TICK);
        }
    }

    /// Asks a session to abandon its call, and kills what the call started. Returns whether there was such a call.
    fn interrupt_call(&self, watched: &mut Watched, why: Ending) -> bool {
        let Phase::Call { signal, earlier } = &watched.phase else { return false };
        // Listed first, so that nothing which the session starts while it cleans up is killed.
        let started: Vec<_> = self.processes().into_iter().filter(|process| !earlier.contains(&process.id)).collect();
        let _ = kill(watched.leader, *signal);
        for process in started {
            let _ = kill(process.id, Signal::SIGKILL);
        }
        (watched.phase, watched.deadline) = (Phase::Interrupted(why), Some(Instant::now() + SESSION_GRACE));
        true
    }

    pub fn has_verdict(&self) -> bool {
        self.lock().as_ref().is_some_and(|watched| watched.verdict.is_some())
    }

    pub fn forbid_writes(&self) {
        if let Some(watched) = self.lock().as_mut() {
            watched.disk_full = true;
            self.processes().iter().for_each(|process| tree::forbid_writes(process.id));
        }
    }

    /// Stops watching, and says why the job was ended if it did not end by itself.
    pub fn release(&self) -> Option<Ending> {
        let verdict = self.lock().take().and_then(|watched| watched.phase.interruption().or(watched.verdict));
        let _ = self.timer.unset();
        if !self.duties.distrusts_template {
            self.hidden.mappings.forget();
        }
        let breached = self.cgroup.as_ref().and_then(|cgroup| cgroup.breached());
        verdict.or(breached.or(self.memory.is_tmpfs_full().then_some(Limit::Memory)).map(Ending::Exceeded))
    }

    /// What is left of the job, or the first of them if that is over the limit.
    pub fn processes(&self) -> Vec<tree::Process> {
        tree::descendants(|child| child != self.template, self.duties.limits.processes as usize)
    }

    /// The limit that so many would break.
    pub fn too_many(&self, processes: &[tree::Process]) -> Option<Limit> {
        let threads: u64 = processes.iter().map(|process| process.threads.len() as u64).sum();
        let sessions = || {
            let living = processes.iter().filter(|process| process.is_alive());
            living.filter_map(|process| getsid(Some(process.id)).ok()).collect::<HashSet<_>>().len()
        };
        let has_many_sessions = || processes.len() > MOST_SESSIONS && sessions() > MOST_SESSIONS;
        (threads > self.duties.limits.processes)
            .then_some(Limit::Processes)
            .or_else(|| (self.duties.counts_sessions && has_many_sessions()).then_some(Limit::Sessions))
    }

    /// Ends the job if its time is up. Returns how much is left. The job's loop calls this too, so that a slow count
    /// of memory cannot delay it.
    pub fn enforce_deadline(&self) -> Option<Duration> {
        let (mut guard, now) = (self.lock(), Instant::now());
        let watched = guard.as_mut()?;
        if watched.deadline.take_if(|deadline| now >= *deadline).is_some()
            && !self.interrupt_call(watched, Ending::Exceeded(Limit::Time))
        {
            match self.duties.interrupt.filter(|_| watched.verdict.is_none() && matches!(watched.phase, Phase::Job)) {
                Some(signal) => {
                    (watched.verdict, watched.deadline) = (Some(Ending::Exceeded(Limit::Time)), Some(now + GRACE));
                    let _ = kill(watched.leader, signal);
                }
                None => self.end(watched, Ending::Exceeded(Limit::Time)),
            }
        }
        watched.deadline.map(|deadline| deadline.saturating_duration_since(now))
    }

    fn end(&self, watched: &mut Watched, why: Ending) {
        watched.killed = true;
        watched.verdict.get_or_insert(why);
        tree::kill_once(|child| child != self.template || watched.phase.is_between_jobs());
    }

    /// Never puts a look off, or a session that is called often enough would escape them all.
    fn wake_within(&self, rest: Duration) {
        if !matches!(self.timer.get(), Ok(Some(Expiration::OneShot(left))) if Duration::from(left) <= rest) {
            set(&self.timer, rest);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Watched>> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn set(timer: &TimerFd, rest: Duration) {
    // A time of zero would switch the timer off.
    let _ = timer.set(Expiration::OneShot(rest.max(Duration::from_micros(1)).into()), TimerSetTimeFlags::empty());
}
