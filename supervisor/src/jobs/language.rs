//! The kinds of worker, and where their binaries are.

use std::path::PathBuf;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Bash,
    Python,
    Js,
    Sql,
}

/// Read once: after an upgrade in place, the kernel reports this binary's path as deleted.
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned())).unwrap_or_default());

impl Language {
    pub const ALL: [Self; 4] = [Self::Bash, Self::Python, Self::Js, Self::Sql];
    /// Those that run a caller's code. Each can start the others as commands.
    pub const CODE: [Self; 3] = [Self::Bash, Self::Python, Self::Js];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Python => "python",
            Self::Js => "js",
            Self::Sql => "sql",
        }
    }

    pub fn worker_name(self) -> String {
        format!("heimdall-worker-{}", self.name())
    }

    /// Workers are only ever taken from beside the server, never from `PATH`.
    pub fn worker_path(self) -> PathBuf {
        FOLDER.join(self.worker_name())
    }
}
