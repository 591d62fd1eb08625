//! What a job has done, by the kernel's counts: when it ran, and how much it wrote.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use super::tree::{Process, field, read_text};

#[derive(Clone, Default)]
pub(super) struct Activity {
    processor_times: HashMap<Pid, Option<Duration>>,
    /// Those that ran between the last two observations.
    pub runners: Vec<Pid>,
    /// Whether any did, or one has gone.
    pub has_just_run: bool,
    last_run: Option<Instant>,
}

impl Activity {
    /// A process that came and went unseen was forked by one that is seen to have run.
    pub fn observe(&mut self, processes: &[Process]) {
        let time = |id| clock_getcpuclockid(id).and_then(clock_gettime).ok().map(Duration::from);
        let now: HashMap<_, _> = processes.iter().map(|process| (process.id, time(process.id))).collect();
        self.runners = now.keys().copied().filter(|id| now.get(id) != self.processor_times.get(id)).collect();
        self.has_just_run = now != self.processor_times;
        self.last_run = self.has_just_run.then(Instant::now).or(self.last_run);
        self.processor_times = now;
    }

    pub fn processor_time(&self, id: Pid) -> Option<Duration> {
        *self.processor_times.get(&id)?
    }

    pub fn has_run_within(&self, span: Duration) -> bool {
        self.has_just_run || self.last_run.is_some_and(|at| at.elapsed() < span)
    }
}

/// The bytes that the job has written to disks, or `None` if it does not show. Children that it did not wait for are
/// missing here and below.
pub(super) fn bytes_written(processes: &[Process]) -> Option<u64> {
    sum(processes, |read| field(&read("io")?, "write_bytes"))
}

/// The most that its writes and page faults can have put into shared memory.
pub(super) fn bytes_touched(processes: &[Process]) -> Option<u64> {
    sum(processes, |read| {
        let (io, stat) = (read("io")?, read("stat")?);
        // Its own and its children's, minor and major. A write can touch a page more than its length fills.
        let faults = stat.rsplit(')').next()?.split_ascii_whitespace().skip(7).take(4);
        let pages = faults.filter_map(|count| count.parse::<u64>().ok()).sum::<u64>() + field(&io, "syscw")?;
        Some(pages.saturating_mul(rustix::param::page_size() as u64).saturating_add(field(&io, "wchar")?))
    })
}

fn sum(processes: &[Process], count: impl Fn(&dyn Fn(&str) -> Option<String>) -> Option<u64>) -> Option<u64> {
    processes.iter().try_fold(0, |sum: u64, process| {
        let counted = count(&|file| read_text(format!("/proc/{}/{file}", process.id)).ok());
        Some(sum.saturating_add(counted.or_else(|| (!process.is_alive()).then_some(0))?))
    })
}
