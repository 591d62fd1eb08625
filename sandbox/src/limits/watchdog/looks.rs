//! The watchdog's two threads: one looks at the job, and the other minds it while a look is overdue.

use std::sync::{MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use heimdall_proto::{Ending, Limit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, gettid};

use super::{Phase, TICK, Watchdog, Watched, set};
use crate::limits::brake::Brake;
use crate::limits::pause::Pause;
use crate::limits::tree::{self, Process};

/// With many processes a look takes longer, and the watchdog must not take the job's CPU.
const LONGEST_TICK: Duration = Duration::from_millis(50);
/// Between a session's calls, while none of its processes is running.
const RESTING_TICK: Duration = Duration::from_millis(500);
const LOOKS_AFTER_A_PAUSE: u32 = 10;
const OVERDUE: Duration = Duration::from_millis(20);

impl Watchdog {
    pub(super) fn keep_watch(&self) {
        // The last pause that stopped anything, and for how many more looks its effects are undone.
        let mut earlier: Option<(Pause, u32)> = None;
        while self.timer.wait().is_ok() {
            earlier = earlier.and_then(|(pause, looks)| {
                pause.release_again();
                Some((pause, looks.checked_sub(1)?))
            });
            let mut pause = Pause::default();
            self.look(&mut pause);
            // Every limit is still enforced while the job comes to rest.
            while let Some(wait) = pause.take_wait() {
                thread::sleep(wait);
                self.look(&mut pause);
            }
            if pause.has_stopped_any() {
                pause.release();
                earlier = Some((pause, LOOKS_AFTER_A_PAUSE));
            }
        }
    }

    pub(super) fn mind_overdue_looks(&self) {
        while self.overdue.wait().is_ok() {
            let Some(look) = *self.looking() else { continue };
            let mut minded: Option<(Pid, Brake)> = None;
            while *self.looking() == Some(look) {
                let job = self.lock().as_ref().map(|watched| watched.leader);
                minded = minded.filter(|(leader, _)| job == Some(*leader));
                if let Some(leader) = job {
                    let (_, brake) = minded.get_or_insert_with(|| (leader, Brake::new(look.1)));
                    let processes = self.limited_processes();
                    let breached = self
                        .too_many(&processes)
                        .or_else(|| self.breach_of_cgroup(leader))
                        .or_else(|| brake.breach(&self.hidden, &processes));
                    if let Some(watched) = self.lock().as_mut().filter(|watched| watched.leader == leader) {
                        self.enforce(watched, breached, &processes);
                    }
                }
                thread::sleep(TICK);
            }
        }
    }

    fn look(&self, pause: &mut Pause) {
        let Some((leader, mut memory, mut marks, mut activity)) = self
            .lock()
            .as_ref()
            .map(|watched| (watched.leader, watched.memory, watched.marks.clone(), watched.activity.clone()))
        else {
            return;
        };
        // Without the lock: the job may end, and the next begin, while this looks.
        let began = Instant::now();
        *self.looking() = Some((began, gettid()));
        set(&self.overdue, OVERDUE);
        let processes = self.limited_processes();
        activity.observe(&processes);

        let counts_memory = self.duties.counts_memory;
        let breached = self
            .too_many(&processes)
            .or_else(|| self.breach_of_cgroup(leader))
            .or_else(|| {
                self.hidden.breach(&mut marks, activity.has_just_run, pause, &processes, || {
                    counts_memory && self.memory.is_exceeded_now(&mut memory, &processes)
                })
            })
            .or_else(|| (counts_memory && self.memory.is_exceeded(&mut memory, &processes)).then_some(Limit::Memory));
        let _ = self.overdue.unset();
        *self.looking() = None;
        let left = self.enforce_deadline();

        let mut guard = self.lock();
        let Some(watched) = guard.as_mut().filter(|watched| watched.leader == leader) else { return };
        (watched.memory, watched.marks, watched.activity) = (memory, marks, activity);
        self.enforce(watched, breached, &processes);
        if Instant::now() < watched.held_until && !watched.killed {
            pause.hold(&processes);
            if pause.is_defied {
                self.end(watched, Ending::Exceeded(Limit::HeldDisk));
            }
        }
        if self.has_put_to_sleep(watched, &processes) {
            return;
        }
        // A session between calls, or a service of our own that waits for requests.
        let waits =
            watched.deadline.is_none() && watched.began.elapsed() > RESTING_TICK && !watched.phase.is_between_jobs();
        let rests = (waits || matches!(watched.phase, Phase::BetweenCalls))
            && !pause.has_stopped_any()
            && !processes.iter().any(Process::is_busy);
        let rest = if rests { RESTING_TICK } else { (began.elapsed() * 20).clamp(TICK, LONGEST_TICK) };
        self.wake_within(rest.min(left.unwrap_or(rest)));
    }

    /// Stops a template and its spare once they have had time to settle, and ends them if they run after that. The
    /// worker hears when a child goes on. Returns whether that leaves nothing to watch.
    fn has_put_to_sleep(&self, watched: &mut Watched, processes: &[Process]) -> bool {
        match watched.phase {
            Phase::BetweenJobs { has_spare: true } if watched.began.elapsed() > RESTING_TICK => {
                watched.phase = Phase::Asleep(Instant::now());
            }
            Phase::Asleep(since) if since.elapsed() > RESTING_TICK && watched.activity.has_just_run => {
                self.end(watched, Ending::Stopped);
            }
            Phase::Asleep(_) => {}
            _ => return false,
        }
        let children = tree::children().unwrap_or_default();
        let awake = processes.iter().filter(|process| process.is_alive());
        let awake: Vec<_> = awake.filter(|process| !(children.contains(&process.id) && process.is_stopped())).collect();
        for process in &awake {
            let _ = kill(process.id, if children.contains(&process.id) { Signal::SIGSTOP } else { Signal::SIGKILL });
        }
        awake.is_empty() && !watched.activity.has_just_run
    }

    fn enforce(&self, watched: &mut Watched, breached: Option<Limit>, processes: &[Process]) {
        if watched.disk_full {
            // Again at each look, for any that were being forked the last time. Later jobs come from the template.
            processes
                .iter()
                .filter(|process| process.id != self.template)
                .for_each(|process| tree::forbid_writes(process.id));
        }
        // Again at each look, since a list of children that is read while it changes can skip one.
        if let Some(why) = breached.map(Ending::Exceeded).or(watched.verdict.filter(|_| watched.killed)) {
            self.end(watched, why);
        }
    }

    pub(super) fn limited_processes(&self) -> Vec<Process> {
        tree::descendants(
            |child| child != self.template || self.duties.distrusts_template,
            self.duties.limits.processes as usize,
        )
    }

    /// Each is reported once, so it becomes the verdict before the job can be released.
    fn breach_of_cgroup(&self, leader: Pid) -> Option<Limit> {
        let (cgroup, mut guard) = (self.cgroup.as_ref()?, self.lock());
        let watched = guard.as_mut().filter(|watched| watched.leader == leader)?;
        cgroup.breached().inspect(|limit| watched.verdict = watched.verdict.or(Some(Ending::Exceeded(*limit))))
    }

    fn looking(&self) -> MutexGuard<'_, Option<(Instant, Pid)>> {
        self.looking.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
