//! Bounds what a job takes while one of the watchdog's looks is overdue.
//!
//! A look reads the job's mappings, so the job can make it slow, or block it by holding its own memory's lock. Nothing
//! here needs that lock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use heimdall_proto::Limit;
use nix::unistd::Pid;

use super::hidden::{Gain, Hidden, Marks};
use super::memory::resident_bytes;
use super::nameless::{SEARCH_OF_ONE, living_thread};
use super::tree::{Process, field, read_text};

/// After this long, the job answers for what the host has lost.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Brake {
    began: Instant,
    /// The thread that looks, and how long it had waited for a processor by then.
    looker: Pid,
    starved: Duration,
    marks: Marks,
    /// Each process's private and shared memory when it was first seen. No fork shares the private pages that it adds.
    first_seen: HashMap<Pid, [u64; 2]>,
}

impl Brake {
    pub fn new(looker: Pid) -> Self {
        Self {
            began: Instant::now(),
            looker,
            starved: time_starved(looker),
            marks: Marks::default(),
            first_seen: HashMap::new(),
        }
    }

    pub fn breach(&mut self, hidden: &Hidden, processes: &[Process]) -> Option<Limit> {
        let gains = hidden.gains(&mut self.marks);
        let (mut private, mut shared) = (0, 0);
        for (id, (_, status)) in processes.iter().filter_map(|process| Some((process.id, living_thread(process)?))) {
            let now = [resident_bytes(&status), field(&status, "RssShmem").unwrap_or(0) << 10];
            let first = self.first_seen.entry(id).or_insert(now);
            (private, shared) = (private + now[0].saturating_sub(first[0]), shared + now[1].saturating_sub(first[1]));
        }
        // Several processes may have mapped the same pages.
        let shared = shared.min(gains.iter().find(|gain| gain.is_shared_memory()).map_or(0, |gain| gain.bytes));
        let excused = time_starved(self.looker).saturating_sub(self.starved) + SEARCH_OF_ONE * processes.len() as u32;
        let is_late = self.began.elapsed() > PATIENCE + excused;
        (private + shared > hidden.memory_limit()).then_some(Limit::Memory).or_else(|| {
            gains.iter().find(|gain| is_late && gain.is_known() && gain.calls_for_a_search()).map(Gain::limit)
        })
    }
}

/// How long one of the worker's threads has waited for a processor. On a busy host that is no fault of the job's.
fn time_starved(thread: Pid) -> Duration {
    let figures = read_text(format!("/proc/self/task/{thread}/schedstat")).unwrap_or_default();
    Duration::from_nanos(figures.split(' ').nth(1).and_then(|waited| waited.parse().ok()).unwrap_or(0))
}
