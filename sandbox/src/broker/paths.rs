//! Turns a job's path into a handle, and says where that handle lies. The job cannot change what a handle means.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, readlink};
use nix::sys::stat::Mode;

use super::notification::Notification;
use crate::kernel::path_of;

/// The folders that a job can use, as the worker sees them.
pub(crate) struct Roots {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

pub(super) struct Handle(OwnedFd);

impl Handle {
    /// What the caller's descriptor refers to, or its current folder for `AT_FDCWD`.
    pub fn of_descriptor(call: &Notification, fd: i32) -> Result<Self, Errno> {
        let link = match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread),
            _ => format!("/proc/{}/fd/{fd}", call.thread),
        };
        let opened = open(link.as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        opened.map(Self).map_err(|errno| if errno == Errno::ENOENT { Errno::EBADF } else { errno })
    }

    /// Resolves as the `*at` calls do, honouring `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub fn resolve(call: &Notification, folder: i32, path: &Path, flags: i32) -> Result<Self, Errno> {
        if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
            return Err(Errno::EINVAL);
        }
        let mut how = OFlag::O_PATH | OFlag::O_CLOEXEC;
        how.set(OFlag::O_NOFOLLOW, flags & libc::AT_SYMLINK_NOFOLLOW != 0);
        if path.as_os_str().is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            Self::of_descriptor(call, folder)
        } else if path.is_absolute() {
            open(&as_the_caller_means(call, path), how, Mode::empty()).map(Self)
        } else {
            openat(Self::of_descriptor(call, folder)?.0, path, how, Mode::empty()).map(Self)
        }
    }

    /// The folder that holds a path's last name, and that name with any trailing slash.
    pub fn parent_of(call: &Notification, folder: i32, path: &Path) -> Result<(Self, PathBuf), Errno> {
        let bytes = path.as_os_str().as_bytes();
        let name_end = bytes.iter().rposition(|byte| *byte != b'/').ok_or(Errno::ENOENT)?;
        let (parent, name) =
            bytes.split_at(bytes[..name_end].iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1));
        let parent = Self::resolve(call, folder, Path::new(OsStr::from_bytes(parent)), libc::AT_EMPTY_PATH)?;
        Ok((parent, OsStr::from_bytes(name).into()))
    }

    pub fn is_beneath(&self, roots: &[PathBuf]) -> bool {
        readlink(&self.path()).is_ok_and(|place| roots.iter().any(|root| Path::new(&place).starts_with(root)))
    }

    /// Passes the handle on only if it lies beneath one of `roots`.
    pub fn within(self, roots: &[PathBuf], otherwise: Errno) -> Result<Self, Errno> {
        if self.is_beneath(roots) { Ok(self) } else { Err(otherwise) }
    }

    /// Leads to the handle's own file for as long as the handle lives.
    pub fn path(&self) -> PathBuf {
        path_of(&self.0)
    }

    pub fn fd(&self) -> &OwnedFd {
        &self.0
    }
}

/// `/proc/self` would be the worker's. Whatever this misses is still checked by where it leads.
fn as_the_caller_means(call: &Notification, path: &Path) -> PathBuf {
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "/fd")]
        .iter()
        .find_map(|(prefix, folder)| {
            Some(Path::new(&format!("/proc/{}{folder}", call.thread)).join(path.strip_prefix(prefix).ok()?))
        })
        .unwrap_or_else(|| path.to_owned())
}
