//! Sockets: gateways where the network is the host's, and checked connections where a mount may hold a socket.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::thread;

use heimdall_proto::Gateway;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{
    AddressFamily, Backlog, Shutdown, SockFlag, SockType, SockaddrIn, SockaddrLike, SockaddrStorage, UnixAddr, accept4,
    bind, connect, getpeername, getsockname, getsockopt, listen, shutdown, socket, socketpair, sockopt,
};
use nix::sys::stat::fstat;

use super::notification::{Answer, Notification};
use super::paths::Handle;
use super::{errno, listeners, waiting};
use crate::kernel;
use crate::lane::gateways::{Gateways, SOCKETS};
use crate::limits::sockets::cap_buffers;

/// How many sockets may wait for their `connect`. Past that, the oldest can no longer connect.
const MOST_UNCONNECTED: usize = 256;

const MOST_CONNECTING: usize = 128;

/// Lowers a cap on sockets where the host allows few descriptors, so that the watchdog is left some.
fn within_means(most: usize, descriptors_each: u64) -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    most.min((limit / 2 / descriptors_each) as usize)
}

pub(super) struct Sockets {
    gateways: Arc<Gateways>,
    /// The broker's copies of the sockets that it gave out, by inode.
    unconnected: VecDeque<(u64, OwnedFd)>,
    /// The latest to have been connected. Some clients find out by connecting again.
    connected: VecDeque<u64>,
}

impl Sockets {
    pub fn new(gateways: Arc<Gateways>) -> Self {
        Self { gateways, unconnected: VecDeque::new(), connected: VecDeque::new() }
    }

    /// Makes a TCP or Unix stream socket and keeps a copy, so that connecting needs no access to the job's own.
    pub fn open(&mut self, call: &Notification) -> Result<Answer, Errno> {
        let flags = SockFlag::from_bits_truncate(call.int(1));
        let family = match (call.int(0), call.int(1) & !flags.bits(), call.int(2)) {
            (libc::AF_INET, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => AddressFamily::Inet,
            (libc::AF_UNIX, libc::SOCK_STREAM, 0) => AddressFamily::Unix,
            _ => return Err(Errno::EACCES),
        };
        let made = socket(family, SockType::Stream, flags | SockFlag::SOCK_CLOEXEC, None)?;
        cap_buffers(&made)?;
        let number = call.give(&made, flags.contains(SockFlag::SOCK_CLOEXEC))?;
        if self.unconnected.len() >= within_means(MOST_UNCONNECTED, 1) {
            self.unconnected.pop_front();
        }
        self.unconnected.push_back((fstat(&made)?.st_ino, made));
        Ok(Answer::Return(number.into()))
    }

    /// The job's address only picks a gateway. The socket is connected to a listener made for this one connection.
    pub fn connect_to_gateway(&mut self, call: &Notification) -> Result<Answer, Errno> {
        let inode = fstat(Handle::of_descriptor(call, call.int(0))?.fd())?.st_ino;
        if self.connected.contains(&inode) {
            return Err(Errno::EISCONN);
        }
        let position = self.unconnected.iter().position(|(known, _)| *known == inode);
        let (_, theirs) = position.and_then(|position| self.unconnected.remove(position)).ok_or(Errno::EACCES)?;
        let wanted = gateway_at(&address(call)?).ok_or(Errno::EACCES)?;
        let index = self.gateways.index_of(&wanted).ok_or(Errno::EACCES)?;
        call.confirm()?;
        let ours = match wanted {
            Gateway::Tcp(_) => {
                let any_port = SockaddrIn::from(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));
                join(&theirs, &any_port, |ours| {
                    Ok(getpeername::<SockaddrIn>(ours.as_raw_fd())? == getsockname(theirs.as_raw_fd())?)
                })
            }
            Gateway::Unix(_) => join(&theirs, &UnixAddr::new_unnamed(), |ours| {
                Ok(getsockopt(ours, sockopt::PeerCredentials)?.pid() == nix::unistd::getpid().as_raw())
            }),
        }?;
        self.gateways.hand_over(index, ours).map_err(|_| Errno::ECONNREFUSED)?;
        self.connected.push_front(inode);
        self.connected.truncate(MOST_UNCONNECTED);
        Ok(Answer::Return(0))
    }
}

/// Connects `theirs` and returns the other end. Another local program could connect first, hence `is_theirs`.
fn join(
    theirs: &OwnedFd,
    any: &dyn SockaddrLike,
    is_theirs: impl Fn(&OwnedFd) -> Result<bool, Errno>,
) -> Result<OwnedFd, Errno> {
    const PATIENCE_MS: u16 = 1000;
    let family = any.family().ok_or(Errno::EAFNOSUPPORT)?;
    let listener = socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)?;
    // The end that is accepted inherits this.
    cap_buffers(&listener)?;
    bind(listener.as_raw_fd(), any)?;
    listen(&listener, Backlog::new(8)?)?;
    let address = getsockname::<SockaddrStorage>(listener.as_raw_fd())?;
    // The job shares the socket's options, and can make a connect wait for minutes. Shutting it down ends that.
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || connect(theirs.as_raw_fd(), &address)).map_err(errno)?;
        if poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], PATIENCE_MS) != Ok(1) {
            let _ = shutdown(theirs.as_raw_fd(), Shutdown::Both);
            return Err(Errno::ETIMEDOUT);
        }
        Ok(())
    })?;
    let ours = accept4(&listener, SockFlag::SOCK_CLOEXEC)?;
    if is_theirs(&ours)? { Ok(ours) } else { Err(Errno::ECONNREFUSED) }
}

/// Gives out a sequenced-packet pair for a datagram pair: it keeps message boundaries, but cannot be given an address.
pub(super) fn pair(call: &Notification) -> Result<Answer, Errno> {
    let flags = SockFlag::from_bits_truncate(call.int(1));
    let (left, right) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags | SockFlag::SOCK_CLOEXEC)?;
    let close_on_exec = flags.contains(SockFlag::SOCK_CLOEXEC);
    let numbers = [call.give(left, close_on_exec)?, call.give(right, close_on_exec)?];
    call.write(3, numbers.map(i32::to_ne_bytes).as_flattened())?;
    Ok(Answer::Return(0))
}

/// Connects as asked, unless the address is a socket file on which only a program outside could be listening.
pub(super) fn connect_within_namespace(call: &Notification) -> Result<Answer, Errno> {
    // Each holds descriptors, and the worker needs some left with which to watch the job.
    static WAITING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
    let slot = Arc::clone(&WAITING);
    if Arc::strong_count(&slot) > within_means(MOST_CONNECTING, 4) {
        return Err(Errno::EAGAIN);
    }
    let (socket, address) = (call.take(call.int(0))?, address(call)?);
    let file = socket_file(&address).map(|path| Handle::resolve(call, libc::AT_FDCWD, path, 0)).transpose()?;
    if let Some(file) = file.as_ref().filter(|file| !file.is_beneath(&[SOCKETS.into()])) {
        listeners::check_own(file, call.thread)?;
    }
    call.confirm()?;
    // On a thread, since a connection can wait on a listener that in turn waits on the broker.
    let call = call.clone();
    let finish = move || {
        let connected = waiting::connect_while_wanted(&call, &socket, || match &file {
            Some(file) => UnixAddr::new(&file.path()).and_then(|pinned| connect(socket.as_raw_fd(), &pinned)),
            None => kernel::connect_raw(&socket, &address),
        });
        drop((socket, slot));
        call.answer(connected);
    };
    thread::Builder::new().spawn(finish).map(|_| Answer::Later).map_err(errno)
}

fn address(call: &Notification) -> Result<Vec<u8>, Errno> {
    let length = usize::try_from(call.int(2)).ok().filter(|length| *length <= size_of::<libc::sockaddr_storage>());
    call.bytes(1, length.ok_or(Errno::EINVAL)?)
}

/// The rest of an address, if it is of this family.
fn of_family(address: &[u8], family: i32) -> Option<&[u8]> {
    address.strip_prefix(&(family as libc::sa_family_t).to_ne_bytes())
}

/// The path in a Unix address, unless it is abstract or unnamed.
fn socket_file(address: &[u8]) -> Option<&Path> {
    let path = of_family(address, libc::AF_UNIX)?.split(|byte| *byte == 0).next()?;
    (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
}

fn gateway_at(address: &[u8]) -> Option<Gateway> {
    if let Some([high, low, 127, 0, 0, 1, ..]) = of_family(address, libc::AF_INET) {
        return Some(Gateway::Tcp(u16::from_be_bytes([*high, *low])));
    }
    Some(Gateway::Unix(socket_file(address)?.strip_prefix(SOCKETS).ok()?.to_str()?.to_owned()))
}
