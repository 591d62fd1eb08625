//! Exact memory and process limits from cgroup v2, where a subtree has been delegated to the server.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use heimdall_proto::{Limit, Limits};
use nix::unistd::Pid;

use super::PROCESS_SLACK;
use super::tree::field;
use crate::kernel::path_of;
use crate::step::about;

/// A cgroup that hands controllers to its children cannot hold processes itself, so the server moves into this child.
const SERVER: &str = "supervisor";
const JOBS: &str = "jobs-";

/// Prepares the named cgroup, or else the server's own if systemd marked it as delegated. No other is ever touched.
pub fn claim_cgroup(named: Option<&Path>) -> io::Result<Option<PathBuf>> {
    match named {
        Some(folder) => claim(folder).map(|()| Some(folder.to_owned())).map_err(about(folder)),
        None => Ok(own_delegated().filter(|folder| claim(folder).is_ok())),
    }
}

fn own_delegated() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup").join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let folder = if own.ends_with(SERVER) { own.parent()? } else { &own };
    let marked = ["user.delegate", "trusted.delegate"].into_iter().any(|name| {
        let mut value = [0];
        rustix::fs::getxattr(folder, name, &mut value[..]).is_ok() && value == *b"1"
    });
    // With another process in it, it was delegated to that one: a container manager, say, that started the server.
    let alone = fs::read_to_string(own.join("cgroup.procs")).ok()?.trim() == std::process::id().to_string();
    (marked && alone).then(|| folder.to_owned())
}

fn claim(folder: &Path) -> io::Result<()> {
    let controllers = fs::read_to_string(folder.join("cgroup.controllers"))?;
    if let Some(missing) =
        ["memory", "pids"].iter().find(|name| !controllers.split_whitespace().any(|has| has == **name))
    {
        return Err(io::Error::other(format!("the `{missing}` controller is not delegated to it")));
    }
    let own = std::process::id().to_string();
    if fs::read_to_string(folder.join("cgroup.procs"))?.lines().any(|member| member == own) {
        fs::create_dir_all(folder.join(SERVER))?;
        fs::write(folder.join(SERVER).join("cgroup.procs"), own)?;
    }
    remove_abandoned_cgroups(folder);
    fs::write(folder.join("cgroup.subtree_control"), "+memory +pids")
}

/// Removes the cgroups of workers that were killed before they could. A living worker's is locked, and stays.
pub fn remove_abandoned_cgroups(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(JOBS.as_bytes())) {
        if let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

/// Starts again if the folder is taken for an abandoned one before it is locked.
fn make_locked(parent: &Path) -> io::Result<(PathBuf, File)> {
    loop {
        let private = fs::Permissions::from_mode(0o700);
        let made = tempfile::Builder::new().prefix(JOBS).permissions(private).tempdir_in(parent)?.keep();
        let lock = File::open(&made).and_then(|folder| folder.lock().map(|()| folder));
        if made.try_exists()? {
            return Ok((made, lock?));
        }
    }
}

/// One worker's cgroup. It is reached through a handle, since the worker later leaves the host's file system.
pub(crate) struct Cgroup {
    parent: File,
    name: PathBuf,
    _lock: File,
    /// The kernel's counts of kills for memory and of refused forks, when last read.
    seen: [AtomicU64; 2],
}

impl Cgroup {
    pub fn create(parent: &Path, limits: &Limits) -> io::Result<Self> {
        let (made, _lock) = make_locked(parent)?;
        let name = made.file_name().unwrap_or_default().into();
        let cgroup = Self { parent: File::open(parent)?, name, _lock, seen: Default::default() };
        fs::write(cgroup.file("memory.max"), limits.memory.to_string())?;
        fs::write(cgroup.file("pids.max"), limits.processes.saturating_add(PROCESS_SLACK).min(1 << 22).to_string())?;
        Ok(cgroup)
    }

    /// Fails where the kernel does not account for swap. Only the watchdog then sees all of a job's memory.
    pub fn forbid_swap(&self) -> io::Result<()> {
        fs::write(self.file("memory.swap.max"), "0")
    }

    pub fn admit(&self, process: Pid) -> io::Result<()> {
        fs::write(self.file("cgroup.procs"), process.to_string())
    }

    /// A limit that the kernel has enforced since the last call.
    pub fn breached(&self) -> Option<Limit> {
        let counters = [("memory.events", "oom_kill", Limit::Memory), ("pids.events", "max", Limit::Processes)];
        let mut breached = None;
        for ((file, name, limit), seen) in counters.into_iter().zip(&self.seen) {
            let count = fs::read_to_string(self.file(file)).ok().and_then(|events| field(&events, name)).unwrap_or(0);
            breached = breached.or((seen.fetch_max(count, Ordering::Relaxed) < count).then_some(limit));
        }
        breached
    }

    /// Only works once its processes are gone.
    pub fn remove(&self) {
        let _ = fs::remove_dir(path_of(&self.parent).join(&self.name));
    }

    fn file(&self, name: &str) -> PathBuf {
        path_of(&self.parent).join(&self.name).join(name)
    }
}
