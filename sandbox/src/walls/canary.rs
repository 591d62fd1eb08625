//! Proves from the inside that each wall stands, before any job runs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;

use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use super::Gaps;
use crate::lane::scratch::Scratch;

/// The canary file belongs to this user and no rule grants it, so only the walls can refuse it.
pub(crate) fn check(scratch: &Scratch, gaps: Gaps) -> io::Result<()> {
    let control = scratch.tmp.join("canary");
    fs::write(&control, "").and_then(|()| fs::remove_file(&control))?;

    let canary = &scratch.canary;
    refused("reading an outside file", File::open(canary), &[libc::EACCES])?;
    refused("writing an outside file", File::options().write(true).open(canary), &[libc::EACCES, libc::EROFS])?;
    let changed = fs::set_permissions(canary, fs::Permissions::from_mode(0o700));
    refused("changing an outside file's mode", changed, &[libc::EPERM, libc::EROFS])?;
    refused("making a namespace", unshare(CloneFlags::CLONE_NEWUSER).map_err(Into::into), &[libc::EPERM])?;
    if gaps.shared_host {
        let opened = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None);
        refused("opening a UDP socket", opened.map_err(Into::into), &[libc::EACCES, libc::EPERM])?;
    }

    let status = fs::read_to_string("/proc/self/status")?;
    match ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"].iter().find(|line| !status.contains(**line)) {
        Some(line) => Err(io::Error::other(format!("the process status lacks `{line}`"))),
        None => Ok(()),
    }
}

fn refused<T>(action: &str, result: io::Result<T>, expected: &[i32]) -> io::Result<()> {
    match result {
        Ok(_) => Err(io::Error::other(format!("{action} was allowed"))),
        Err(error) if error.raw_os_error().is_some_and(|errno| expected.contains(&errno)) => Ok(()),
        Err(error) => Err(io::Error::other(format!("{action} failed for another reason: {error}"))),
    }
}
