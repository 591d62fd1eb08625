//! An unprivileged overlay refuses to rename a folder that its lower layer has. Rebuilding it in the upper layer first
//! makes the rename work, as it would in a plain copy.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self as files, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};

/// Each level holds two descriptors. Past this the rename fails as across file systems, and `mv` copies.
const DEEPEST: usize = 200;

/// Whether `name` is a folder on an overlay.
pub(super) fn is_folder(parent: &OwnedFd, name: &Path) -> bool {
    files::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Directory)
        && files::fstatfs(parent).is_ok_and(|system| system.f_type == libc::OVERLAYFS_SUPER_MAGIC)
}

pub(super) fn on_one_file_system(left: &OwnedFd, right: &OwnedFd) -> bool {
    matches!((files::fstat(left), files::fstat(right)), (Ok(left), Ok(right)) if left.st_dev == right.st_dev)
}

/// Replaces a folder by one that has the same entries, mode and times, and that can be renamed.
pub(super) fn rebuild(parent: &OwnedFd, name: &Path) -> Result<()> {
    // With a trailing slash, a link would be followed.
    let name = CString::new(name.file_name().ok_or(Errno::BUSY)?.as_bytes()).map_err(|_| Errno::INVAL)?;
    let unique =
        format!(".heimdall-moving-{}", nix::time::ClockId::CLOCK_REALTIME.now().map_or(0, |now| now.tv_nsec()));
    let (parent, temporary) = (parent.as_fd(), CString::new(unique).map_err(|_| Errno::INVAL)?);
    files::mkdirat(parent, &temporary, Mode::RWXU)?;
    let moved = move_entries((parent, &name), (parent, &temporary), 0)
        .and_then(|()| files::renameat(parent, &temporary, parent, &name));
    if moved.is_err() && move_entries((parent, &temporary), (parent, &name), 0).is_ok() {
        let _ = files::unlinkat(parent, &temporary, AtFlags::REMOVEDIR);
    }
    moved
}

/// Empties one folder into another, which takes on its mode and times.
fn move_entries(from: (BorrowedFd<'_>, &CStr), to: (BorrowedFd<'_>, &CStr), depth: usize) -> Result<()> {
    if depth > DEEPEST {
        return Err(Errno::XDEV);
    }
    let open = |(parent, name)| {
        files::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
    };
    let (source, target) = (open(from)?, open(to)?);
    let before = files::fstat(&source)?;
    let mode = Mode::from_raw_mode(before.st_mode);
    [&source, &target].into_iter().try_for_each(|folder| files::fchmod(folder, mode | Mode::RWXU))?;
    let names = files::Dir::read_from(&source)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    let moved = names.iter().filter(|name| ![c".", c".."].contains(&name.as_c_str())).try_for_each(|name| {
        match files::renameat(&source, name, &target, name) {
            // A folder of the lower layer, or one that may not be written to, or one that is being put back.
            Err(Errno::XDEV | Errno::ACCESS | Errno::NOTEMPTY) => {
                files::mkdirat(&target, name, Mode::RWXU)
                    .or_else(|e| if e == Errno::EXIST { Ok(()) } else { Err(e) })?;
                move_entries((source.as_fd(), name), (target.as_fd(), name), depth + 1)?;
                files::unlinkat(&source, name, AtFlags::REMOVEDIR)
            }
            other => other,
        }
    });
    [&source, &target].into_iter().try_for_each(|folder| files::fchmod(folder, mode))?;
    let last_access = Timespec { tv_sec: before.st_atime, tv_nsec: before.st_atime_nsec as _ };
    let last_modification = Timespec { tv_sec: before.st_mtime, tv_nsec: before.st_mtime_nsec as _ };
    moved.and_then(|()| files::futimens(&target, &Timestamps { last_access, last_modification }))
}
