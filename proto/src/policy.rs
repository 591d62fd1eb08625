//! The one description of what a worker's jobs may see and use.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Everything that a worker needs to build its walls. A worker made under another policy is never reused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub tier: Tier,
    /// The runtime that this worker runs. Its folders are readable.
    pub runtime: Installation,
    /// Other runtimes that jobs may start as commands.
    pub companions: Vec<Installation>,
    /// What jobs see beyond the system folders and the installations.
    pub mounts: Vec<Mount>,
    /// Those of the mounts that a permission gives, which may be revoked, each with its inode. The kernel's rules
    /// follow inodes, so the policy must differ once an editor has replaced a file.
    pub granted: BTreeMap<PathBuf, u64>,
    /// Real paths of the folders in which jobs can make links, at once or through a commit. No such link leads to a mount
    /// outside its folder.
    pub changeable: Vec<PathBuf>,
    /// The host path of the mount that jobs start in. Without one they start in their private `HOME`.
    pub workspace: Option<PathBuf>,
    /// Added to the sandbox's own `PATH`, `HOME`, `TMPDIR`, `LANG`, `WORKSPACE` and `HEIMDALL_SOCKETS`.
    pub env: BTreeMap<String, String>,
    /// The only ways out. With none, jobs have no network.
    pub gateways: Vec<Gateway>,
    pub limits: Limits,
    /// A host folder in which the worker makes its jobs' private folders.
    pub scratch: PathBuf,
    /// A delegated cgroup v2 folder in which the worker makes its own.
    pub cgroup: Option<PathBuf>,
    /// Whether some of the mounts are overlays. The worker is then handed the namespaces that hold them, and joins.
    pub overlay: bool,
    /// The workspace is far over its limit, so jobs may only read and delete in the writable mounts.
    pub only_deletes: bool,
}

impl Policy {
    pub fn installations(&self) -> impl Iterator<Item = &Installation> {
        std::iter::once(&self.runtime).chain(&self.companions)
    }

    /// The granted files and folders that jobs can write to.
    pub fn granted_for_writing(&self) -> impl Iterator<Item = &Path> {
        let writable = self.mounts.iter().filter(|mount| mount.access == Access::Write);
        writable.map(|mount| mount.host.as_path()).filter(|host| self.granted.contains_key(*host))
    }

    /// Where jobs find a host path.
    pub fn inside(&self, host: &Path) -> PathBuf {
        let mount = self.mounts.iter().find(|mount| mount.host == host);
        mount.map_or(host, |mount| mount.seen_in(self.tier)).to_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Namespaces,
    Landlock,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        })
    }
}

/// A host file or folder that jobs can use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub host: PathBuf,
    /// Where it appears in the `namespaces` tier, if not at its host path.
    pub at: Option<PathBuf>,
    pub access: Access,
}

impl Mount {
    pub fn new(host: impl Into<PathBuf>, access: Access) -> Self {
        Self { host: host.into(), at: None, access }
    }

    #[must_use]
    pub fn at(self, inside: impl Into<PathBuf>) -> Self {
        Self { at: Some(inside.into()), ..self }
    }

    pub fn seen_in(&self, tier: Tier) -> &Path {
        match (tier, &self.at) {
            (Tier::Namespaces, Some(inside)) => inside,
            _ => &self.host,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Read-only: the system, a runtime, or a folder that the server fills.
    Installed,
    /// Read-only, and named by a person.
    Read,
    Write,
}

/// The folders of one overlay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// Never written to.
    pub lower: PathBuf,
    pub upper: PathBuf,
    pub work: PathBuf,
    /// The mount point, which stays empty on the host.
    pub merged: PathBuf,
}

/// An address that jobs can connect to. Each connection is handed to the supervisor (see [`crate::handoff`]).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gateway {
    /// This port of 127.0.0.1, as the job sees it. It is not the host's port.
    Tcp(u16),
    /// A socket of this name in the folder `$HEIMDALL_SOCKETS`.
    Unix(String),
}

/// Limits on a job as a whole. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: u64,
    /// Processes and threads.
    pub processes: u64,
    pub file_size: u64,
    /// The supervisor measures the folders. The worker applies this to deleted files that a job holds.
    pub workspace_size: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 2 << 30, processes: 256, file_size: 1 << 30, workspace_size: u64::MAX }
    }
}

/// Which runtime a worker should look for on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    /// The user's setting, such as an interpreter or an engine.
    pub setting: Option<String>,
    /// The server's environment, less every `PATH` entry that a job could write to.
    pub env: BTreeMap<String, String>,
    /// Folders that jobs can write to. Nothing in them may be run unconfined.
    pub untrusted: Vec<PathBuf>,
    /// Where a runtime may keep its compiled form. No job can write there. Without one, it is only found.
    pub cache: Option<PathBuf>,
}

/// A runtime as found on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    /// `bash`, `python`, `bun`, `quickjs` and so on.
    pub name: String,
    pub version: String,
    pub program: PathBuf,
    /// Files and folders that it needs beyond the system's.
    pub readable: Vec<PathBuf>,
    /// Folders to put first on the jobs' `PATH`.
    pub path: Vec<PathBuf>,
    /// Commands to link into the jobs' `PATH`. Their targets are readable.
    pub programs: Vec<Program>,
    /// Variables that it needs in every job that can start it.
    pub env: BTreeMap<String, String>,
    /// Notes from the worker to itself.
    pub details: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub target: PathBuf,
}
