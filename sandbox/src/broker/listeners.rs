//! Tells a job's own Unix listeners from the host's: `sock_diag(7)` lists only those of the job's network namespace.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, UnixAddr, connect, recv, send, socket, socketpair,
};
use nix::sys::stat::makedev;
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::Pid;
use rustix::fs::{AtFlags, StatxFlags, statx};

use super::errno;
use super::paths::Handle;
use crate::limits::tree;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_CLOSE: u32 = 7;
const TCP_LISTEN: u32 = 10;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
/// The size of `nlmsghdr`, and also of `unix_diag_msg`.
const HEADER: usize = 16;

/// A file is bound only once, so what holds for this handle now still holds when it is connected to.
pub(super) fn check_own(file: &Handle, caller: Pid) -> Result<(), Errno> {
    if is_own(file, caller) == Ok(true) {
        return Ok(());
    }
    // Programs clear away a file on which nothing is bound. The probe is connected already, so no listener hears of it.
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let (probe, _peer) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, flags)?;
    let is_stale = connect(probe.as_raw_fd(), &UnixAddr::new(&file.path())?) == Err(Errno::ECONNREFUSED);
    Err(if is_stale { Errno::ECONNREFUSED } else { Errno::EACCES })
}

/// Whether the kernel keeps the list by which a job's own socket files are known.
pub fn lists_unix_sockets() -> bool {
    bound_files().is_ok()
}

fn is_own(file: &Handle, caller: Pid) -> Result<bool, Errno> {
    if fstatvfs(file.fd())?.flags().contains(FsFlags::ST_RDONLY) {
        return Ok(false);
    }
    let about = statx(file.fd(), c"", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::MNT_ID).map_err(errno)?;
    let shown = makedev(about.stx_dev_major.into(), about.stx_dev_minor.into());
    // The list has the low half of the inode's number, and the file system's device. Btrfs and overlays show another.
    Ok(bound_files()?.into_iter().any(|(device, inode)| {
        inode == about.stx_ino as u32 && (device == shown || Some(device) == device_of(about.stx_mnt_id, caller))
    }))
}

fn device_of(mount: u64, caller: Pid) -> Option<u64> {
    ["self".to_owned(), caller.to_string()].into_iter().find_map(|process| {
        let table = tree::read_text(format!("/proc/{process}/mountinfo")).ok()?;
        let line = table.lines().find_map(|line| line.strip_prefix(&format!("{mount} ")))?;
        let (major, minor) = line.split(' ').nth(1)?.split_once(':')?;
        Some(makedev(major.parse().ok()?, minor.parse().ok()?))
    })
}

/// The device and inode of each file on which a socket of this network namespace listens, or is about to.
fn bound_files() -> Result<Vec<(u64, u32)>, Errno> {
    let link = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)?;
    // `nlmsghdr`, and then `unix_diag_req`. What is left out is zero.
    let mut request = [0; 40];
    request[..4].copy_from_slice(&40_u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16] = libc::AF_UNIX as u8;
    request[20..24].copy_from_slice(&(1_u32 << TCP_LISTEN | 1 << TCP_CLOSE).to_ne_bytes());
    request[28..32].copy_from_slice(&UDIAG_SHOW_VFS.to_ne_bytes());
    send(link.as_raw_fd(), &request, MsgFlags::empty())?;

    // The kernel puts no more than this in one datagram.
    let (mut files, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let received = recv(link.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
        let mut rest = &buffer[..received];
        while let Some(length) = field(rest, 0).map(u32::from_ne_bytes) {
            let message;
            (message, rest) = rest.split_at_checked((length as usize).next_multiple_of(4)).ok_or(Errno::EIO)?;
            match field(message, 4).map(u16::from_ne_bytes) {
                Some(SOCK_DIAG_BY_FAMILY) => files.extend(message.get(2 * HEADER..).and_then(file_in)),
                Some(kind) if i32::from(kind) == libc::NLMSG_DONE => return Ok(files),
                _ => return Err(Errno::ENOENT),
            }
        }
    }
}

fn file_in(mut attributes: &[u8]) -> Option<(u64, u32)> {
    while u16::from_ne_bytes(field(attributes, 2)?) != UNIX_DIAG_VFS {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        attributes = attributes.get(length.max(1).next_multiple_of(4)..)?;
    }
    let (inode, device) = (u32::from_ne_bytes(field(attributes, 4)?), u32::from_ne_bytes(field(attributes, 8)?));
    // Within the kernel, a minor number has 20 bits.
    Some((makedev((device >> 20).into(), (device & 0xf_ffff).into()), inode))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
