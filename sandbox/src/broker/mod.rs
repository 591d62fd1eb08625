//! Answers, on a job's behalf, the system calls that no kernel rule can judge.
//!
//! The broker has the job's user id and no capabilities. It copies the arguments once, checks the copy and acts on
//! it, so a job gains nothing by changing its memory or swapping a path meanwhile.

mod files;
mod listeners;
mod notification;
mod overlay;
mod paths;
mod processes;
mod sendfile;
mod sockets;
mod waiting;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::{io, thread};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

pub(crate) use self::files::{METADATA_CALLS, SETS_ATTRIBUTE};
pub use self::listeners::lists_unix_sockets;
use self::notification::{Answer, Notification};
pub(crate) use self::paths::Roots;
use self::sockets::Sockets;
use crate::lane::gateways::Gateways;
use crate::limits::mappings::SharedMappings;
use crate::walls::Gaps;

pub(crate) struct Broker {
    roots: Roots,
    template: Pid,
    sockets: Sockets,
    sessions: processes::Sessions,
    mappings: Arc<SharedMappings>,
    gaps: Gaps,
    can_read: bool,
}

impl Broker {
    pub fn new(
        roots: Roots,
        template: Pid,
        gateways: Arc<Gateways>,
        mappings: Arc<SharedMappings>,
        gaps: Gaps,
    ) -> Self {
        let can_read = can_read(template, gaps);
        Self {
            roots,
            template,
            sockets: Sockets::new(gateways),
            sessions: Default::default(),
            mappings,
            gaps,
            can_read,
        }
    }

    /// If this thread ends, the listener closes and the kernel fails every brokered call.
    /// It must be the first that the worker starts.
    pub fn start(mut self, listener: OwnedFd) -> io::Result<()> {
        waiting::prepare()?;
        notification::prefer_direct_wake_ups(&listener);
        let listener = Arc::new(listener);
        let serve = move || {
            loop {
                match Notification::receive(&listener) {
                    Ok(call) => call.answer(self.judge(&call)),
                    // The caller was killed or interrupted before its call was read.
                    Err(Errno::ENOENT | Errno::EINTR) if has_callers(&listener) => {}
                    Err(_) => return,
                }
            }
        };
        thread::Builder::new().name("broker".to_owned()).spawn(serve).map(drop)
    }

    fn judge(&mut self, call: &Notification) -> Result<Answer, Errno> {
        match call.syscall {
            libc::SYS_socket if self.gaps.shared_host => self.sockets.open(call),
            libc::SYS_connect if self.gaps.shared_host => self.sockets.connect_to_gateway(call),
            // A job gets a Unix socket only where its connections can be checked.
            libc::SYS_socket => self.can_read.then_some(Answer::Continue).ok_or(Errno::EPERM),
            libc::SYS_connect if self.can_read => sockets::connect_within_namespace(call),
            libc::SYS_connect => Ok(Answer::Continue),
            libc::SYS_socketpair => sockets::pair(call),
            libc::SYS_setsid => self.sessions.admit(call, self.template),
            libc::SYS_mmap => {
                self.mappings.note(call.arguments[1]);
                Ok(Answer::Continue)
            }
            libc::SYS_sendfile if self.can_read => sendfile::copy_to_socket(call),
            libc::SYS_sendfile => Err(Errno::EINVAL),
            syscall if !self.can_read && SETS_ATTRIBUTE.contains(&syscall) => Err(Errno::EOPNOTSUPP),
            libc::SYS_close_range => processes::unshare_descriptors(call),
            libc::SYS_utimensat if !self.gaps.metadata => Ok(files::touch_within_mounts(call)),
            _ if !self.gaps.reparenting && files::is_plain_rename(call) => Ok(Answer::Continue),
            _ => match processes::target(call) {
                Some(target) => processes::judge(call, target, self.template),
                None => files::carry_out(call, &self.roots, self.gaps).map(Answer::Return),
            },
        }
    }
}

/// Whether the broker can get at a caller's arguments. Yama's `ptrace_scope` of 2 or 3 forbids it, and so may a
/// container's own filter.
pub(crate) fn can_read(process: Pid, gaps: Gaps) -> bool {
    let is_refused = |errno| matches!(errno, Some(Errno::EPERM | Errno::ENOSYS));
    let nowhere = [RemoteIoVec { base: 0, len: 1 }];
    !(is_refused(process_vm_readv(process, &mut [io::IoSliceMut::new(&mut [0])], &nowhere).err())
        || gaps.mounted_sockets && is_refused(notification::copy_descriptor(process, 0).err()))
}

fn has_callers(listener: &OwnedFd) -> bool {
    let mut polled = [PollFd::new(listener.as_fd(), PollFlags::empty())];
    poll(&mut polled, PollTimeout::ZERO).is_ok()
        && polled[0].revents().is_some_and(|events| !events.contains(PollFlags::POLLHUP))
}

fn errno(error: impl Into<io::Error>) -> Errno {
    error.into().raw_os_error().map_or(Errno::EIO, Errno::from_raw)
}
