//! Limits on a job as a whole.

mod activity;
mod brake;
pub(crate) mod cgroup;
pub(crate) mod hidden;
pub(crate) mod mappings;
mod memory;
mod nameless;
mod pause;
pub(crate) mod sockets;
pub(crate) mod tree;
pub(crate) mod watchdog;

use std::io;

use heimdall_proto::{Limits, Tier};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The kernel's caps count the worker's own threads too, and stand just above the watchdog's so that it names the limit.
const PROCESS_SLACK: u64 = 32;

/// What each process could lock by default before Linux 5.16, and what programs that lock their keys expect.
const LOCKED_BYTES: u64 = 64 << 10;

/// The scheduler can give each session as much of the processors as the watchdog gets (see `sched(7)` on autogroups).
pub(crate) const MOST_SESSIONS: usize = 32;

/// Where the scheduler does not group processes by session, this keeps a crowd of them from starving the watchdog.
const NICENESS: i32 = 10;

/// Sets the limits that the kernel enforces on each process. Jobs inherit them and cannot raise them.
pub(crate) fn set_rlimits(limits: &Limits, tier: Tier, is_memory_watched: bool) -> io::Result<()> {
    let processes = match tier {
        Tier::Namespaces if crate::kernel::is_at_least([5, 14]) => limits.processes.saturating_add(PROCESS_SLACK),
        // Otherwise all of the user's processes count, so this only keeps the host usable.
        _ => u64::from(nix::sys::sysinfo::sysinfo()?.process_count())
            .saturating_add(limits.processes.saturating_mul(16).max(4096)),
    };
    for (resource, most) in [
        (Resource::RLIMIT_FSIZE, limits.file_size),
        (Resource::RLIMIT_NPROC, processes),
        // To the kernel, 1 also means that no core is piped to a handler on the host.
        (Resource::RLIMIT_CORE, 1),
        // The server's user may be allowed priorities with which a job would starve the watchdog.
        (Resource::RLIMIT_RTPRIO, 0),
        (Resource::RLIMIT_NICE, 0),
        // Locked pages of a file cannot be reclaimed, and no meter counts them.
        (Resource::RLIMIT_MEMLOCK, if is_memory_watched { LOCKED_BYTES } else { u64::MAX }),
    ] {
        let most = most.min(getrlimit(resource)?.1);
        setrlimit(resource, most, most)?;
    }
    Ok(rustix::process::nice(NICENESS).map(drop)?)
}
