//! How a person's commands reach the running servers: a Unix socket each, in a folder that no job can see.
//!
//! A connection carries one line of JSON each way.

mod client;
mod desk;
mod server;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use client::tell_all;
pub use desk::{Desk, Directions};

use crate::permissions::approvals::Answer;

#[derive(Serialize, Deserialize)]
pub enum Command {
    ListPending,
    Answer {
        id: String,
        answer: Answer,
    },
    SignInLink,
    /// The env file, the lasting grants or the staged project have changed.
    Reload,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Pending(Vec<Waiting>),
    Done(String),
    Failed(String),
    /// There is nothing to say, or the request is another server's.
    Nothing,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    pub id: String,
    pub summary: String,
    pub reason: Option<String>,
}

fn folder_in(tenant_folder: &Path) -> PathBuf {
    tenant_folder.join("control")
}

/// A socket's address holds only 107 bytes, so it is named through its open folder.
fn short_path(folder: &File, name: impl AsRef<Path>) -> PathBuf {
    Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name)
}
