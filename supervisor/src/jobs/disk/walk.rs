//! Adds up the disk space that folders take.

use std::collections::HashSet;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

/// An empty file still takes an inode and a directory entry.
pub(super) const LEAST_PER_ENTRY: u64 = 512;

/// The disk space beneath some folders. Links are not followed, and a file with several names counts once.
pub(super) fn disk_usage(folders: &[PathBuf]) -> u64 {
    let mut linked = HashSet::new();
    folders.iter().map(|folder| measure(folder, &mut linked)).fold(0, u64::saturating_add)
}

fn measure(folder: &Path, linked: &mut HashSet<(u64, u64)>) -> u64 {
    let mut total: u64 = 0;
    for entry in walkdir::WalkDir::new(folder).same_file_system(true) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(file) if file.is_dir() || file.nlink() == 1 || linked.insert((file.dev(), file.ino())) => {
                total = total.saturating_add((file.blocks() * 512).max(LEAST_PER_ENTRY));
            }
            Ok(_) => {}
            // A job must not hide its files by locking their folder.
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied) => {
                let locked = error.path().into_iter().flat_map(Path::ancestors).take(2);
                if let Some(opened) = locked.into_iter().find(|path| path.starts_with(folder) && unlock(path)) {
                    total = total.saturating_add(measure(opened, linked));
                }
            }
            Err(_) => {}
        }
    }
    total
}

/// Gives a folder's owner back the right to list it. Returns whether that changed anything.
fn unlock(path: &Path) -> bool {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let Ok(folder) = openat2(AT_FDCWD, path, how) else { return false };
    let pinned = format!("/proc/self/fd/{}", folder.as_raw_fd());
    fs::metadata(&pinned).is_ok_and(|folder| {
        folder.mode() & 0o500 != 0o500
            && fs::set_permissions(&pinned, fs::Permissions::from_mode(folder.mode() | 0o500)).is_ok()
    })
}
