//! Tells a job's own Unix listeners from the host's: `sock_diag(7)` lists only those of the job's network namespace.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socketpair};
use nix::sys::stat::makedev;
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::Pid;
use rustix::fs::{AtFlags, StatxFlags, statx};

use super::errno;
use super::paths::Handle;
use crate::limits::tree;
use crate::sock_diag;

const TCP_CLOSE: u32 = 7;
const TCP_LISTEN: u32 = 10;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
/// The size of `unix_diag_msg`.
const FIXED_PART: usize = 16;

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
    // `unix_diag_req`. What is left out is zero.
    let mut request = [0; 24];
    request[0] = libc::AF_UNIX as u8;
    request[4..8].copy_from_slice(&(1_u32 << TCP_LISTEN | 1 << TCP_CLOSE).to_ne_bytes());
    request[12..16].copy_from_slice(&UDIAG_SHOW_VFS.to_ne_bytes());
    let mut files = Vec::new();
    sock_diag::list(&request, |message| {
        let file = message.get(FIXED_PART..).and_then(|rest| sock_diag::attribute(rest, UNIX_DIAG_VFS));
        // Within the kernel, a minor number has 20 bits.
        files.extend(file.map(|[inode, device]| (makedev((device >> 20).into(), (device & 0xf_ffff).into()), inode)));
    })?;
    Ok(files)
}
