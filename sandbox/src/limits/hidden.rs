//! Bounds what a running job can keep out of the meters' sight, such as deleted files.
//!
//! That is no more than the host lost while it ran, which is cheap to read. Other programs take memory and disk too, so
//! when the loss is well past a limit, the job is held still and searched.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use heimdall_proto::{Limit, Limits};
use rustix::fs::{Mode, OFlags, fstat, fstatvfs, open};

use super::activity::{bytes_touched, bytes_written};
use super::mappings::SharedMappings;

use super::nameless::{Nameless, living_thread};
use super::pause::{Pause, Sight};
use super::tree::{Process, field, read_text};
use crate::kernel;

/// More than a neighbouring job can take before it is stopped at the same limit.
const LIMITS_BEFORE_A_SEARCH: u64 = 2;
/// From this loss on, a job that runs is searched although its own counts clear it.
const LIMITS_BEFORE_ANY_SEARCH: u64 = 4;
/// An honest job may have a descriptor on its way through a socket, so one search proves nothing.
const SEARCHES_TO_CONVICT: u8 = 5;

const UNKNOWN: u64 = u64::MAX;

pub(crate) struct Hidden {
    limits: Limits,
    pub(super) mappings: Arc<SharedMappings>,
    /// A handle on each file system that jobs can write to, by device.
    disks: BTreeMap<u64, OwnedFd>,
    /// How a path in each writable folder begins in `maps`.
    prefixes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Store {
    PrivateMemory,
    SharedMemory,
    Disk,
}

/// What is remembered about one job, for each store. It begins at the first look, so a short job pays nothing.
#[derive(Clone, Default)]
pub(super) struct Marks(Vec<Mark>);

#[derive(Clone, Default)]
struct Mark {
    /// The least that has been in use since the job was last found to hide nothing.
    least: Option<u64>,
    /// What the job had written when the gain passed the limit.
    written: Option<u64>,
    /// Whether it has run since.
    has_run: bool,
    failed_searches: u8,
    /// The gain when the job was told to hold still.
    at_pause: Option<u64>,
}

pub(super) struct Gain {
    store: Store,
    pub bytes: u64,
    /// What the job may have of this store.
    most: u64,
}

impl Mark {
    /// Whether the gain is large, and the job has done enough lately to have made it.
    fn suspects(&mut self, gain: &Gain, processes: &[Process], has_just_run: bool) -> bool {
        self.has_run |= has_just_run;
        if gain.bytes <= gain.most {
            (self.written, self.has_run) = (None, false);
        }
        if gain.bytes <= gain.most || self.written.is_some() && !gain.calls_for_a_search() {
            return false;
        }
        let written = if gain.is_shared_memory() { bytes_touched(processes) } else { bytes_written(processes) };
        let before = *self.written.get_or_insert(written.unwrap_or(0));
        let has_written = written.is_none_or(|written| written.saturating_sub(before) > gain.most / 2);
        gain.calls_for_a_search() && has_written || self.has_run && gain.bytes / LIMITS_BEFORE_ANY_SEARCH > gain.most
    }

    /// Whether the job has taken the limit again while it should have been stopping. No stop cuts a long write short.
    fn has_overrun(&mut self, gain: &Gain, pause: &Pause) -> bool {
        let [in_memory, on_disks] = pause.overrun();
        let its_own = if gain.is_shared_memory() { in_memory } else { on_disks };
        its_own.min(gain.bytes.saturating_sub(*self.at_pause.get_or_insert(gain.bytes))) > gain.most
    }

    /// Returns whether that was one failure too many.
    fn record_search(&mut self, has_failed: bool) -> bool {
        self.failed_searches = if has_failed { self.failed_searches.saturating_add(1) } else { 0 };
        self.failed_searches >= SEARCHES_TO_CONVICT
    }
}

impl Gain {
    pub fn limit(&self) -> Limit {
        if self.store == Store::Disk { Limit::HeldDisk } else { Limit::Memory }
    }

    pub fn is_shared_memory(&self) -> bool {
        self.store == Store::SharedMemory
    }

    pub fn is_known(&self) -> bool {
        self.bytes != UNKNOWN
    }

    pub fn calls_for_a_search(&self) -> bool {
        self.bytes / LIMITS_BEFORE_A_SEARCH > self.most
    }
}

impl Hidden {
    pub fn new<'a>(
        limits: Limits,
        mappings: Arc<SharedMappings>,
        writable: impl Iterator<Item = &'a Path>,
    ) -> io::Result<Self> {
        let (mut disks, mut prefixes) = (BTreeMap::new(), Vec::new());
        for folder in writable {
            let handle = open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            disks.insert(fstat(&handle)?.st_dev, handle);
            prefixes.push(folder.join("").to_string_lossy().replace('\n', "\\012"));
        }
        Ok(Self { limits, mappings, disks, prefixes })
    }

    pub fn memory_limit(&self) -> u64 {
        self.limits.memory
    }

    /// `is_over_memory` counts the job's memory anew.
    pub(super) fn breach(
        &self,
        marks: &mut Marks,
        has_just_run: bool,
        pause: &mut Pause,
        processes: &[Process],
        is_over_memory: impl FnOnce() -> bool,
    ) -> Option<Limit> {
        let gains = self.gains(marks);
        let mut in_doubt = Vec::new();
        for (gain, mark) in gains.iter().zip(&mut marks.0) {
            match gain.store {
                // Private pages all show in a process's status, unless no thread lasts long enough to be asked.
                Store::PrivateMemory
                    if mark.record_search(gain.bytes > gain.most && processes.iter().any(is_elusive)) =>
                {
                    return Some(Limit::Memory);
                }
                Store::SharedMemory | Store::Disk if mark.suspects(gain, processes, has_just_run) => {
                    in_doubt.push((gain, mark))
                }
                _ => mark.at_pause = None,
            }
        }
        if in_doubt.is_empty() {
            return None;
        }
        let threads = processes.iter().filter_map(living_thread).map(|(thread, _)| thread);
        let sight = pause.look(processes, || (is_over_memory(), Nameless::of(threads)));
        in_doubt.into_iter().find_map(|(gain, mark)| match &sight {
            Sight::NotYet => mark.has_overrun(gain, pause).then(|| gain.limit()),
            Sight::Restless => (gain.bytes / (LIMITS_BEFORE_A_SEARCH + 1) > gain.most).then(|| gain.limit()),
            Sight::Still((true, _)) => Some(Limit::Memory),
            Sight::Still((_, held)) => {
                let may_hold = self.may_hold(held, gain);
                mark.at_pause = None;
                if !may_hold {
                    mark.least = mark.least.map(|least| least + gain.bytes);
                }
                mark.record_search(may_hold).then(|| gain.limit())
            }
        })
    }

    /// Reads each store, and says what it has gained since its mark.
    pub(super) fn gains(&self, marks: &mut Marks) -> Vec<Gain> {
        let host = read_text("/proc/meminfo").unwrap_or_default();
        let bytes = |name| field(&host, name).map(|kilobytes| kilobytes << 10);
        let parts: Option<u64> = ["AnonPages", "PageTables", "SwapTotal"].map(bytes).into_iter().sum();
        let private = parts.zip(bytes("SwapFree")).map(|(parts, free)| parts.saturating_sub(free));
        let disks = self.disks.values().map(|handle| {
            let used =
                fstatvfs(handle).map(|disk| disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize));
            (Store::Disk, used.ok())
        });
        marks.0.resize(2 + self.disks.len(), Mark::default());
        let stores = [(Store::PrivateMemory, private), (Store::SharedMemory, Some(kernel::host_shared_memory()))]
            .into_iter()
            .chain(disks);
        let gain = |((store, used), mark): ((Store, Option<u64>), &mut Mark)| {
            let most = if store == Store::Disk { self.limits.workspace_size } else { self.limits.memory };
            mark.least = mark.least.into_iter().chain(used).min();
            // A service manager may hide `/proc/meminfo`, and then anything may have been taken.
            let unknown = if store == Store::PrivateMemory { UNKNOWN } else { 0 };
            let bytes = used.zip(mark.least).map_or(unknown, |(used, least)| used - least);
            Gain { store, bytes, most }
        };
        stores.zip(&mut marks.0).map(gain).collect()
    }

    /// Whether the gain could be in something of the job's. A file that is only mapped does not show its size.
    fn may_hold(&self, held: &Nameless, gain: &Gain) -> bool {
        held.is_incomplete
            || if gain.is_shared_memory() {
                let (anonymous, others): (Vec<_>, Vec<_>) =
                    held.only_mapped().filter(|file| file.is_shared_memory()).partition(|file| file.is_anonymous());
                !others.is_empty() || self.mappings.most_in(anonymous.len()) > gain.most
            } else {
                held.open_bytes(|device| self.disks.contains_key(&device)) > gain.most
                    || held.only_mapped().any(|file| self.prefixes.iter().any(|prefix| file.name.starts_with(prefix)))
            }
    }
}

fn is_elusive(process: &Process) -> bool {
    living_thread(process).is_none() && process.threads.iter().skip(1).any(|thread| !thread.exists())
}
