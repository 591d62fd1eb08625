//! Asks the kernel about the sockets of this network namespace. See `sock_diag(7)`.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The size of `nlmsghdr`.
const HEADER: usize = 16;

/// Gives `each` the message about each socket that `request` selects. It fails on a kernel that keeps no such list.
pub(crate) fn list(request: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), Errno> {
    let link = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)?;
    let (length, flags) = ((HEADER + request.len()) as u32, (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16);
    let header =
        [&length.to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    send(link.as_raw_fd(), &[&header, request].concat(), MsgFlags::empty())?;

    // The kernel puts no more than this in one datagram.
    let mut buffer = vec![0; 32 << 10];
    loop {
        let received = recv(link.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
        let mut rest = &buffer[..received];
        while let Some(length) = field(rest, 0).map(u32::from_ne_bytes) {
            let message;
            (message, rest) = rest.split_at_checked((length as usize).next_multiple_of(4)).ok_or(Errno::EIO)?;
            let body = message.get(HEADER..).ok_or(Errno::EIO)?;
            match field(message, 4).map(u16::from_ne_bytes) {
                Some(SOCK_DIAG_BY_FAMILY) => each(body),
                // The end of the list, or an error. Either begins with a negated errno.
                _ => match field(body, 0).map_or(0, i32::from_ne_bytes) {
                    0 => return Ok(()),
                    negated => return Err(Errno::from_raw(-negated)),
                },
            }
        }
    }
}

/// The first words of the attribute of this kind.
pub(crate) fn attribute<const N: usize>(mut attributes: &[u8], kind: u16) -> Option<[u32; N]> {
    while u16::from_ne_bytes(field(attributes, 2)?) != kind {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        attributes = attributes.get(length.max(1).next_multiple_of(4)..)?;
    }
    Some(attributes.get(4..)?.as_chunks().0.first_chunk::<N>()?.map(u32::from_ne_bytes))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
