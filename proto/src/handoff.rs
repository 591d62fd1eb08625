//! Passes open descriptors, with a small number that says what they are, over a sequenced-packet socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::socket::{self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType};

/// The kernel's own cap on one message (`SCM_MAX_FD`). With room for all, none is left open and unowned.
const MOST_DESCRIPTORS: usize = 253;

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?)
}

/// Never blocks: a peer that does not read gets `WouldBlock`.
pub fn send(socket: impl AsFd, tag: u32, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let raw: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (tag, rights) = (tag.to_ne_bytes(), [ControlMessage::ScmRights(&raw)]);
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    socket::sendmsg::<()>(socket.as_fd().as_raw_fd(), &[IoSlice::new(&tag)], &rights, flags, None)?;
    Ok(())
}

pub fn receive(socket: impl AsFd) -> io::Result<(u32, Vec<OwnedFd>)> {
    let mut tag = [0; 4];
    let mut space = nix::cmsg_space!([RawFd; MOST_DESCRIPTORS]);
    let mut parts = [IoSliceMut::new(&mut tag)];
    let message =
        socket::recvmsg::<()>(socket.as_fd().as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let mut descriptors = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = control {
            // SAFETY: the kernel has just installed these descriptors for this process, and nothing else knows them.
            descriptors.extend(raw.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    match message.bytes {
        4 => Ok((u32::from_ne_bytes(tag), descriptors)),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
