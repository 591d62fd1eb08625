//! Measures a job's memory without a cgroup: a cheap upper bound at every tick, and a true count when that matters.
//!
//! Counted: private pages, page tables and swap; shared mappings; memfds and other files that are open but have no
//! name; the private tmpfs; System V objects; room for what sockets queue. Address space that was only reserved is not.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::nameless::{Nameless, living_thread, unusual_descriptors};
use super::sockets::{SOCKET_BYTES, Sockets};
use super::tree::{Process, field, read_text};
use crate::kernel;

/// Faster than processes fault pages in, so a job cannot cross its headroom between two counts.
pub(super) const BYTES_PER_MILLISECOND_AND_CORE: u64 = 4 << 20;
/// The host's shared memory is only a hint, since others free theirs too.
const COUNT_AT_LEAST_EVERY: Duration = Duration::from_secs(1);

/// The lines of a process's status that add up to its private memory. Reserved huge pages are in no other.
const RESIDENT: &[&str] = &["RssAnon", "VmSwap", "VmPTE", "HugetlbPages"];
/// What the kernel takes for a semaphore, or for the head of a queued message.
const SYSTEM_V_ITEM_BYTES: u64 = 64;
/// The pages that a pipe gets once its user's allowance of 64 MiB is spent.
const PAGES_OF_A_PIPE: u64 = 2;

pub(super) struct MemoryMeter {
    limit: u64,
    /// A folder on the jobs' own tmpfs, in the `namespaces` tier.
    tmpfs: Option<PathBuf>,
    cores: u64,
}

/// What the meter remembers about one job.
#[derive(Clone, Copy)]
pub(super) struct MemoryUse {
    /// The least shared memory that the host has had since the job began. The rise says when a count is due.
    least_shared: u64,
    counted: Instant,
    safe_until: Instant,
}

impl MemoryUse {
    pub fn new(now: Instant) -> Self {
        Self { least_shared: kernel::host_shared_memory(), counted: now, safe_until: now }
    }
}

impl MemoryMeter {
    pub fn new(limit: u64, tmpfs: Option<PathBuf>) -> Self {
        Self { limit, tmpfs, cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64) }
    }

    pub fn is_exceeded(&self, usage: &mut MemoryUse, processes: &[Process]) -> bool {
        self.count(usage, processes, false)
    }

    /// The same, however recently it was counted.
    pub fn is_exceeded_now(&self, usage: &mut MemoryUse, processes: &[Process]) -> bool {
        self.count(usage, processes, true)
    }

    fn count(&self, usage: &mut MemoryUse, processes: &[Process], is_forced: bool) -> bool {
        let (now, host_shared) = (Instant::now(), kernel::host_shared_memory());
        usage.least_shared = usage.least_shared.min(host_shared);
        let shared_growth = host_shared - usage.least_shared;
        let living: Vec<(&Path, String)> = processes.iter().filter_map(living_thread).collect();
        let resident: u64 = living.iter().map(|(_, status)| resident_bytes(status)).sum();
        let of_namespace = self.tmpfs.is_some().then(Sockets::of_namespace);
        let most_in_sockets = match of_namespace {
            Some(sockets) => sockets.most_bytes(),
            None => living.iter().map(|(_, status)| unusual_descriptors(status) * SOCKET_BYTES).sum(),
        };
        let mapped: u64 = living.iter().map(|(_, status)| bytes(status, &["RssShmem"])).sum();
        let could_be = resident + shared_growth.max(mapped) + most_in_sockets > self.limit;
        if !(is_forced || could_be && now >= usage.safe_until || now >= usage.counted + COUNT_AT_LEAST_EVERY) {
            return false;
        }
        let held = Nameless::of(living.iter().map(|(thread, _)| *thread));
        let shared = self.shared(&held);
        let in_pipes = held.pipes.len() as u64 * PAGES_OF_A_PIPE * rustix::param::page_size() as u64;
        let in_kernel = match of_namespace {
            Some(sockets) => {
                let others = in_pipes + semaphore_and_message_bytes();
                let could_matter = resident + shared + mapped + others + most_in_sockets > self.limit;
                others + if could_matter { sockets.measured_bytes() } else { most_in_sockets }
            }
            None => in_pipes + held.most_sockets() * SOCKET_BYTES,
        };
        let has_only_mapped = held.only_mapped().any(|mapping| mapping.is_shared_memory());
        let only_mapped = |(thread, status): &(&Path, String)| match bytes(status, &["RssShmem"]) {
            _ if !has_only_mapped && !held.is_incomplete => 0,
            0 => 0,
            // A process that has gone has none.
            all => held
                .only_mapped_bytes(thread)
                .unwrap_or_else(|error| if error.kind() == std::io::ErrorKind::PermissionDenied { all } else { 0 }),
        };
        // The slow count only matters if the quick one, which counts forks twice, is too much.
        let count = || match resident + shared + mapped + in_kernel {
            quick if quick <= self.limit => quick,
            _ => private(&living) + shared + living.iter().map(only_mapped).sum::<u64>() + in_kernel,
        };
        // Twice where there are several, because a fork or an exit during the count shifts the shares.
        let total = match count() {
            total if total > self.limit && living.len() > 1 => count(),
            total => total,
        };
        let headroom = self.limit.saturating_sub(total) / (BYTES_PER_MILLISECOND_AND_CORE * self.cores);
        (usage.counted, usage.safe_until) = (now, now + Duration::from_millis(headroom).min(COUNT_AT_LEAST_EVERY));
        total > self.limit
    }

    /// The kernel stops the tmpfs at the limit, so a job that fills it may end before any tick.
    pub fn is_tmpfs_full(&self) -> bool {
        self.tmpfs_bytes() >= self.limit
    }

    fn tmpfs_bytes(&self) -> u64 {
        let system = self.tmpfs.as_deref().and_then(|folder| nix::sys::statvfs::statvfs(folder).ok());
        system.map_or(0, |system| (system.blocks() - system.blocks_free()) * system.fragment_size())
    }

    /// What has a size that can be asked for. An object that is only mapped counts by its mapped pages.
    fn shared(&self, held: &Nameless) -> u64 {
        let own_tmpfs = self.tmpfs.as_deref().and_then(|folder| fs::metadata(folder).ok()).map(|folder| folder.dev());

        let segments = if self.tmpfs.is_some() { system_v_sum("shm", &["rss", "swap"]) } else { 0 };
        held.open_bytes(|device| Some(device) != own_tmpfs) + self.tmpfs_bytes() + segments
    }
}

/// Private pages, with those that forks share divided among them.
fn private(living: &[(&Path, String)]) -> u64 {
    let share = |(thread, status): &(&Path, String)| match read_text(thread.join("smaps_rollup")) {
        Ok(rollup) => bytes(&rollup, &["Pss_Anon", "SwapPss"]) + bytes(status, &["VmPTE", "HugetlbPages"]),
        // The thread has gone. So has the memory, unless the process has others.
        Err(_) if field(status, "Threads") > Some(1) => resident_bytes(status),
        Err(_) => resident_bytes(&read_text(thread.join("status")).unwrap_or_default()),
    };
    // Asked before the pages are read, so that a child that has run exec meanwhile is never counted as its parent.
    let has_own_memory = |(_, status): &&(&Path, String)| {
        !field(status, "Pid").zip(field(status, "PPid")).is_some_and(|(own, parent)| kernel::share_memory(own, parent))
    };
    living.iter().filter(has_own_memory).map(share).sum()
}

/// A process's private memory by its status, in which forks share nothing.
pub(super) fn resident_bytes(status: &str) -> u64 {
    bytes(status, RESIDENT)
}

fn bytes(text: &str, kilobyte_fields: &[&str]) -> u64 {
    kilobyte_fields.iter().filter_map(|name| field(text, name)).sum::<u64>() << 10
}

fn semaphore_and_message_bytes() -> u64 {
    let items = system_v_sum("sem", &["nsems"]) + system_v_sum("msg", &["qnum"]);
    items * SYSTEM_V_ITEM_BYTES + system_v_sum("msg", &["cbytes"])
}

/// Adds up some columns of one of the IPC namespace's tables.
fn system_v_sum(kind: &str, columns: &[&str]) -> u64 {
    let table = fs::read_to_string(format!("/proc/sysvipc/{kind}")).unwrap_or_default();
    let mut rows = table.lines().map(str::split_ascii_whitespace);
    let Some(headings) = rows.next() else { return 0 };
    let cells = rows.flat_map(|row| headings.clone().zip(row)).filter(|(heading, _)| columns.contains(heading));
    cells.filter_map(|(_, cell)| cell.parse::<u64>().ok()).sum()
}
