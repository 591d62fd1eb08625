//! One piece of code to run, and what came of it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most code that one job may carry.
pub const MAX_CODE_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub code: String,
    /// Where it starts, as the job sees it.
    pub cwd: Option<PathBuf>,
    /// `None` is for our own long-lived code, such as the SQL service.
    pub timeout: Option<Duration>,
    pub mode: Mode,
    /// Python modules that must exist. If any does not, they are listed in [`Report::missing`] and nothing is run.
    pub needs: Vec<String>,
    /// The spare stays for the next job, which must also be in the session.
    pub in_session: bool,
}

/// What to do with a job's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Run,
    /// If it imports packages that are not there, list them in [`Report::missing`] and run nothing.
    RunIfImportsExist,
    /// Run nothing. Report its type errors and missing packages.
    Typecheck,
    /// Run nothing. Report what is wrong with it as the snippet of this name.
    CheckSnippet(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Exceeded(Limit),
    /// The supervisor asked for it.
    Stopped,
}

impl Ending {
    /// The status that a shell would show.
    pub fn exit_code(self) -> i32 {
        const SIGKILL: i32 = 9;
        const SIGXFSZ: i32 = 25;
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => signal.saturating_add(128),
            Self::Exceeded(Limit::Time) => 124,
            Self::Exceeded(Limit::FileSize) => 128 + SIGXFSZ,
            Self::Exceeded(_) | Self::Stopped => 128 + SIGKILL,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Memory,
    Processes,
    FileSize,
    WorkspaceSize,
    /// The workspace size, by deleted files that the job may be holding.
    HeldDisk,
    /// Sessions in the sense of `setsid`, where no broker refuses more.
    Sessions,
}

/// What a runtime says about a job beyond its output. The job can forge all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The value of the last expression.
    pub result: Option<String>,
    /// An uncaught error, with its trace.
    pub error: Option<String>,
    /// Packages that the code imports and that are not installed, by the names that it imports.
    pub missing: Vec<String>,
    pub pictures: Vec<Picture>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    /// Where the full-size picture was saved, within the workspace.
    pub path: Option<String>,
    /// A PNG or JPEG that is small enough for clients. Empty once a reply has no more room.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Time => "time",
            Self::Memory => "memory",
            Self::Processes => "process",
            Self::FileSize => "file size",
            Self::WorkspaceSize | Self::HeldDisk => "workspace size",
            Self::Sessions => "session",
        })
    }
}
