//! A place beneath a root.

use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, FileType, FileTypeExt};

use super::{FileError, Problem, Root};

pub struct Location {
    /// The path as jobs see it.
    pub shown: String,
    pub(super) root: Dir,
    /// Plain names only. It is empty for the root itself.
    pub(super) relative: PathBuf,
    pub(super) writable: bool,
    /// It was written with a final slash.
    pub(super) must_be_folder: bool,
}

impl Location {
    pub(super) fn new(root: &Root, dir: Dir, relative: PathBuf, must_be_folder: bool) -> Self {
        let shown: PathBuf = root.shown.components().chain(relative.components()).collect();
        Self { shown: shown.display().to_string(), root: dir, relative, writable: root.writable, must_be_folder }
    }

    pub fn exists(&self) -> bool {
        self.root.symlink_metadata(self.path()).is_ok_and(|found| found.is_dir() || !self.must_be_folder)
    }

    pub(super) fn path(&self) -> &Path {
        if self.relative.as_os_str().is_empty() { Path::new(".") } else { &self.relative }
    }

    /// Runs one operation, and names this place in its error.
    pub(super) fn attempt<T>(&self, operation: impl FnOnce() -> Result<T, Problem>) -> Result<T, FileError> {
        operation().map_err(|problem| FileError { path: self.shown.clone(), problem })
    }
}

pub(super) fn require_regular(kind: FileType) -> Result<(), Problem> {
    match kind {
        _ if kind.is_file() => Ok(()),
        _ if kind.is_dir() => Err(Problem::Folder),
        _ if kind.is_symlink() => Err(Problem::Changed),
        _ if kind.is_fifo() => Err(Problem::Special("a FIFO")),
        _ if kind.is_socket() => Err(Problem::Special("a socket")),
        _ => Err(Problem::Special("a device")),
    }
}
