//! The conversation with a worker.
//!
//! The worker opens with [`Hello`]. It then answers one `Locate` or `Mount` and exits, or one `Start` and runs jobs in turn:
//! `Ready`, `Run`, any number of `Output`, `Finished`, and `Ready` again.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Installation, Job, Layers, Limit, Outcome, Policy, Stream, Tier, Wanted};

/// The first frame. Its layout never changes, so that a worker of any version can be refused by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub program: String,
    pub version: String,
}

impl Hello {
    pub fn new(program: &str) -> Self {
        Self { program: program.to_owned(), version: format!("{}+{}", env!("CARGO_PKG_VERSION"), env!("FRAME_LAYOUT")) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToWorker {
    Locate(Wanted),
    Mount(Vec<Layers>),
    Start(Box<Policy>),
    Run {
        job: Job,
        /// As if `DiskFull` had come before the job's first instruction.
        disk_full: bool,
    },
    /// Ends the running job, blaming a limit if one is given. Ignored between jobs, since it may cross a `Finished`.
    /// Between a session's calls, one that blames a limit ends the session if that is running.
    Stop(Option<Limit>),
    /// From now on the running job may delete files but not write to them. Also ignored between jobs.
    DiskFull,
    /// Keeps the job or session from running for [`Self::HOLD`]. It is repeated for as long as a walk needs that.
    HoldStill,
}

impl ToWorker {
    pub const HOLD: std::time::Duration = std::time::Duration::from_millis(100);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromWorker {
    /// The runtime, or how to get it.
    Located(Result<Box<Installation>, String>),
    /// The overlays' descriptors are waiting on the socket for connections.
    Mounted,
    /// The worker cannot go on.
    Failed(SetupFailure),
    /// A confined spare is waiting.
    Ready(Confinement),
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Every process of the job is dead.
    Finished(Outcome),
    /// In place of `Finished`: a call has ended and its session lives on.
    Paused(Outcome),
}

/// What was enforced, as opposed to what was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    pub tier: Tier,
    pub landlock_abi: u8,
    /// Whether the worker answers system calls on the job's behalf. Where it cannot, they are denied.
    pub broker: bool,
    pub cgroup: bool,
    /// The cgroup limits swap too, so the watchdog counts no memory.
    pub has_exact_memory: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetupFailure {
    pub step: String,
    pub cause: String,
}

impl fmt::Display for SetupFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the step `{}` failed: {}", self.step, self.cause)
    }
}

impl std::error::Error for SetupFailure {}
