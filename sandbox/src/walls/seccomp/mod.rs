//! Installs the seccomp filter.

mod allowed;
mod filter;
mod rules;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::OwnedFd;

use heimdall_proto::SetupFailure;
use nix::errno::Errno;
use seccompiler::sock_filter;

use super::Gaps;
use crate::kernel;
use crate::step::step;

/// Installs it on the calling thread. Returns the broker's listener, where the host allows one.
pub(crate) fn install(gaps: Gaps) -> Result<Option<OwnedFd>, SetupFailure> {
    let compile = |has_broker| filter::compile(gaps, has_broker).map_err(io::Error::other);
    step("seccomp", || match step("seccomp-listener", || listen(&compile(true)?)) {
        Ok(listener) => Ok(Some(listener)),
        // A chain of filters has at most one listener, and WSL2 or a container runtime may hold it.
        Err(_) => seccompiler::apply_filter(&compile(false)?).map(|()| None).map_err(io::Error::other),
    })
}

fn listen(program: &[sock_filter]) -> io::Result<OwnedFd> {
    // From Linux 5.19, a signal cannot restart a call that the broker has begun to carry out.
    Ok(match kernel::install_listening_filter(program, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => kernel::install_listening_filter(program, 0),
        installed => installed,
    }?)
}
