//! File operations that Landlock does not judge: modes, owners, times, attributes and watches, and on old kernels
//! truncation and moves.

use libc::*;
use nix::errno::Errno;
use rustix::fs::{self as files, AtFlags, CWD, Mode, RenameFlags, Timespec, Timestamps, XattrFlags};

use super::notification::{Answer, Notification};
use super::paths::{Handle, Roots};
use super::{errno, overlay};
use crate::walls::Gaps;

/// The calls that would reach outside files where there is no mount namespace.
#[rustfmt::skip]
pub(crate) const METADATA_CALLS: &[i64] = &[
    SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
    SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_getxattr, SYS_lgetxattr, SYS_listxattr,
    SYS_llistxattr, SYS_inotify_add_watch,
    #[cfg(target_arch = "x86_64")] SYS_chmod,
    #[cfg(target_arch = "x86_64")] SYS_chown,
    #[cfg(target_arch = "x86_64")] SYS_lchown,
    #[cfg(target_arch = "x86_64")] SYS_utime,
    #[cfg(target_arch = "x86_64")] SYS_utimes,
    #[cfg(target_arch = "x86_64")] SYS_futimesat,
];

pub(crate) const SETS_ATTRIBUTE: &[i64] = &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr];

/// The kernel's cap on an attribute's value, and on a list of names.
const XATTR_MAX: usize = 64 << 10;

/// How a call names its file.
#[derive(Clone, Copy)]
enum Named {
    /// By the descriptor in argument 0.
    Descriptor,
    /// By the path in argument 0, with these `AT_*` flags.
    Path(i32),
    /// By the folder in argument 0 and the path in argument 1, with these flags.
    At(i32),
}

const FOLLOWING: Named = Named::Path(0);
const LINK_ITSELF: Named = Named::Path(AT_SYMLINK_NOFOLLOW);

struct Request<'a> {
    call: &'a Notification,
    roots: &'a Roots,
    gaps: Gaps,
}

#[allow(non_upper_case_globals)]
pub(super) fn carry_out(call: &Notification, roots: &Roots, gaps: Gaps) -> Result<i64, Errno> {
    let request = Request { call, roots, gaps };
    let at_or_descriptor = |flags| if call.arguments[1] == 0 { Named::Descriptor } else { Named::At(flags) };
    match call.syscall {
        SYS_getxattr => return request.read_attributes(FOLLOWING, true),
        SYS_lgetxattr => return request.read_attributes(LINK_ITSELF, true),
        SYS_listxattr => return request.read_attributes(FOLLOWING, false),
        SYS_llistxattr => return request.read_attributes(LINK_ITSELF, false),
        SYS_inotify_add_watch => return request.watch(),
        SYS_fchmod => request.chmod(Named::Descriptor, 1),
        SYS_fchmodat => request.chmod(Named::At(0), 2),
        SYS_fchmodat2 => request.chmod(Named::At(call.int(3)), 2),
        SYS_fchown => request.chown(Named::Descriptor, 1),
        SYS_fchownat => request.chown(Named::At(call.int(4)), 2),
        SYS_utimensat => request.touch(at_or_descriptor(call.int(3)), 2, Some(1)),
        SYS_setxattr => request.set_attribute(FOLLOWING),
        SYS_lsetxattr => request.set_attribute(LINK_ITSELF),
        SYS_fsetxattr => request.set_attribute(Named::Descriptor),
        SYS_removexattr => request.remove_attribute(FOLLOWING),
        SYS_lremovexattr => request.remove_attribute(LINK_ITSELF),
        SYS_fremovexattr => request.remove_attribute(Named::Descriptor),
        SYS_truncate => request.truncate(),
        SYS_renameat => request.rename((call.int(0), 1), (call.int(2), 3), 0),
        SYS_renameat2 => request.rename((call.int(0), 1), (call.int(2), 3), call.int(4)),
        SYS_linkat => request.link((call.int(0), 1), (call.int(2), 3), call.int(4)),
        #[cfg(target_arch = "x86_64")]
        older => match older {
            SYS_chmod => request.chmod(FOLLOWING, 1),
            SYS_chown => request.chown(FOLLOWING, 1),
            SYS_lchown => request.chown(LINK_ITSELF, 1),
            SYS_utime => request.touch(FOLLOWING, 1, None),
            SYS_utimes => request.touch(FOLLOWING, 1, Some(1000)),
            SYS_futimesat => request.touch(at_or_descriptor(0), 2, Some(1000)),
            SYS_rename => request.rename((AT_FDCWD, 0), (AT_FDCWD, 1), 0),
            SYS_link => request.link((AT_FDCWD, 0), (AT_FDCWD, 1), 0),
            _ => Err(Errno::ENOSYS),
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => Err(Errno::ENOSYS),
    }
    .map(|()| 0)
}

/// Scripts touch their log file, which may be this one. That succeeds and changes nothing.
fn is_null_device(file: &Handle) -> bool {
    file.is_beneath(&["/dev/null".into()])
}

/// Answers the call that `touch` makes, where the mounts judge every other file.
pub(super) fn touch_within_mounts(call: &Notification) -> Answer {
    match Handle::of_descriptor(call, call.int(0)) {
        Ok(file) if is_null_device(&file) => Answer::Return(0),
        _ => Answer::Continue,
    }
}

/// Whether a call is a rename that involves no folder on an overlay, and so needs no help.
#[allow(non_upper_case_globals)]
pub(super) fn is_plain_rename(call: &Notification) -> bool {
    let places = match call.syscall {
        SYS_renameat | SYS_renameat2 => [(call.int(0), 1), (call.int(2), 3)],
        #[cfg(target_arch = "x86_64")]
        SYS_rename => [(AT_FDCWD, 0), (AT_FDCWD, 1)],
        _ => return false,
    };
    let exchanges = call.syscall == SYS_renameat2 && call.int(4) as u32 & RENAME_EXCHANGE != 0;
    !places.into_iter().take(1 + usize::from(exchanges)).any(|(folder, path)| {
        let place = call.path(path).and_then(|path| Handle::parent_of(call, folder, &path));
        place.is_ok_and(|(parent, name)| overlay::is_folder(parent.fd(), &name))
    })
}

impl Request<'_> {
    fn find(&self, named: Named) -> Result<Handle, Errno> {
        let call = self.call;
        match named {
            Named::Descriptor if call.int(0) < 0 => Err(Errno::EBADF),
            Named::Descriptor => Handle::of_descriptor(call, call.int(0)),
            Named::Path(flags) => Handle::resolve(call, AT_FDCWD, &call.path(0)?, flags),
            Named::At(flags) => Handle::resolve(call, call.int(0), &call.path(1)?, flags),
        }
    }

    /// The file, if the job may change it. Call this after reading the other arguments, since it confirms them too.
    fn writable(&self, named: Named) -> Result<Handle, Errno> {
        let file = self.find(named)?;
        if !file.is_beneath(&self.roots.writable) && !file.is_anonymous() {
            return Err(Errno::EPERM);
        }
        self.call.confirm().map(|()| file)
    }

    fn chmod(&self, named: Named, mode: usize) -> Result<(), Errno> {
        let file = self.writable(named)?;
        let mode = Mode::from_bits_truncate(self.call.int(mode) as u32);
        if self.gaps.root_files && mode.contains(Mode::SGID) && !file.path().is_dir() {
            return Err(Errno::EPERM);
        }
        files::chmod(file.path(), mode).map_err(errno)
    }

    fn chown(&self, named: Named, owner: usize) -> Result<(), Errno> {
        let file = self.writable(named)?;
        let id = |position| Some(self.call.int(position) as u32).filter(|id| *id != u32::MAX);
        std::os::unix::fs::chown(file.path(), id(owner), id(owner + 1)).map_err(errno)
    }

    /// Each time is seconds and then a fraction in units of `unit` nanoseconds, or seconds alone.
    fn touch(&self, named: Named, times: usize, unit: Option<i64>) -> Result<(), Errno> {
        let [last_access, last_modification] = if self.call.arguments[times] == 0 {
            [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2]
        } else {
            let bytes = self.call.bytes(times, if unit.is_some() { 32 } else { 16 })?;
            let words: Vec<i64> = bytes.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word)).collect();
            [0, 1].map(|which| match unit {
                Some(unit) => Timespec { tv_sec: words[2 * which], tv_nsec: words[2 * which + 1].saturating_mul(unit) },
                None => Timespec { tv_sec: words[which], tv_nsec: 0 },
            })
        };
        let file = match self.writable(named) {
            Err(Errno::EPERM) if is_null_device(&self.find(named)?) => return Ok(()),
            file => file?,
        };
        files::utimensat(CWD, file.path(), &Timestamps { last_access, last_modification }, AtFlags::empty())
            .map_err(errno)
    }

    fn set_attribute(&self, named: Named) -> Result<(), Errno> {
        let size = Some(self.call.arguments[3] as usize).filter(|size| *size <= XATTR_MAX).ok_or(Errno::E2BIG)?;
        let (name, value) = (self.call.path(1)?, self.call.bytes(2, size)?);
        let file = self.writable(named)?.within(&self.roots.writable, Errno::EOPNOTSUPP)?;
        files::setxattr(file.path(), name, &value, XattrFlags::from_bits_retain(self.call.int(4) as u32)).map_err(errno)
    }

    fn remove_attribute(&self, named: Named) -> Result<(), Errno> {
        let name = self.call.path(1)?;
        let file = self.writable(named)?;
        files::removexattr(file.path(), name).map_err(errno)
    }

    /// Reads one attribute, or else lists their names. An outside file seems to support none, which `ls` takes quietly.
    fn read_attributes(&self, named: Named, one: bool) -> Result<i64, Errno> {
        let file = self.find(named)?.within(&self.roots.readable, Errno::EOPNOTSUPP)?;
        let buffer = if one { 2 } else { 1 };
        // With no room, the caller only asks for the length. rustix would answer that with 0.
        let room = (self.call.arguments[buffer + 1] as usize).min(XATTR_MAX);
        let mut bytes = vec![0; if room == 0 { XATTR_MAX } else { room }];
        let length = match one {
            true => files::getxattr(file.path(), self.call.path(1)?, &mut bytes[..]),
            false => files::listxattr(file.path(), &mut bytes[..]),
        }
        .map_err(errno)?;
        self.call.write(buffer, &bytes[..length.min(room)])?;
        Ok(length as i64)
    }

    /// A watch on an outside folder would show the names in it.
    fn watch(&self) -> Result<i64, Errno> {
        let mask = self.call.int(2) as u32;
        let flags = if mask & IN_DONT_FOLLOW == 0 { 0 } else { AT_SYMLINK_NOFOLLOW };
        let file = Handle::resolve(self.call, AT_FDCWD, &self.call.path(1)?, flags)?
            .within(&self.roots.readable, Errno::EACCES)?;
        // ENOSPC means "out of watches", to which programs respond by polling.
        let watcher = self
            .call
            .take(self.call.int(0))
            .map_err(|errno| if errno == Errno::EBADF { errno } else { Errno::ENOSPC })?;
        let mask = files::inotify::WatchFlags::from_bits_retain(mask & !IN_DONT_FOLLOW);
        files::inotify::add_watch(watcher, file.path(), mask).map(i64::from).map_err(errno)
    }

    fn truncate(&self) -> Result<(), Errno> {
        let file =
            self.writable(FOLLOWING).map_err(|errno| if errno == Errno::EPERM { Errno::EACCES } else { errno })?;
        let length = self.call.arguments[1] as i64;
        // The worker has no file size limit of its own, so it applies the caller's. Shrinking is always allowed.
        let limit = crate::limits::tree::file_size_limit(self.call.thread).ok_or(Errno::ESRCH)?;
        if u64::try_from(length).is_ok_and(|length| length > limit)
            && length > nix::sys::stat::fstat(file.fd())?.st_size
        {
            return Err(Errno::EFBIG);
        }
        nix::unistd::truncate(&file.path(), length)
    }

    /// The writable folder that holds a name, given as a folder descriptor and the position of a path.
    fn place(&self, (folder, path): (i32, usize)) -> Result<(Handle, std::path::PathBuf), Errno> {
        let (parent, name) = Handle::parent_of(self.call, folder, &self.call.path(path)?)?;
        Ok((parent.within(&self.roots.writable, Errno::EACCES)?, name))
    }

    fn rename(&self, from: (i32, usize), to: (i32, usize), flags: i32) -> Result<(), Errno> {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        let ((old_parent, old), (new_parent, new)) = (self.place(from)?, self.place(to)?);
        self.roots.keep_apart(&old_parent, &new_parent)?;
        self.call.confirm()?;
        let places = [(old_parent.fd(), &old), (new_parent.fd(), &new)];
        let rename = || files::renameat_with(old_parent.fd(), &old, new_parent.fd(), &new, flags).map_err(errno);
        match rename() {
            Err(Errno::EXDEV) if overlay::on_one_file_system(old_parent.fd(), new_parent.fd()) => {
                let moving = places.into_iter().take(1 + usize::from(flags.contains(RenameFlags::EXCHANGE)));
                for (parent, name) in moving.filter(|(parent, name)| overlay::is_folder(parent, name)) {
                    overlay::rebuild(parent, name).map_err(|_| Errno::EXDEV)?;
                }
                rename()
            }
            other => other,
        }
    }

    fn link(&self, (folder, path): (i32, usize), to: (i32, usize), flags: i32) -> Result<(), Errno> {
        let follow = if flags & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
        let file = Handle::resolve(self.call, folder, &self.call.path(path)?, flags & !AT_SYMLINK_FOLLOW | follow)?;
        let (file, (parent, name)) = (file.within(&self.roots.writable, Errno::EXDEV)?, self.place(to)?);
        self.roots.keep_apart(&file, &parent)?;
        self.call.confirm()?;
        files::linkat(CWD, file.path(), parent.fd(), name, AtFlags::SYMLINK_FOLLOW).map_err(errno)
    }
}
