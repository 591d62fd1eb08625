//! Bounds what a job's sockets hold. No table shows it for every socket, so each one's buffers are kept small instead.

use std::os::fd::OwnedFd;
use std::{fs, io};

use nix::sys::socket::{setsockopt, sockopt};

/// Linux's default for a local socket's buffer, which jobs cannot raise. It is plenty for TCP over loopback.
const BUFFER_BYTES: usize = 208 << 10;
/// A local socket admits one more message while its buffer is not full, and a TCP socket has two buffers.
pub(super) const SOCKET_BYTES: u64 = 2 * BUFFER_BYTES as u64;

/// Keeps the TCP buffers of this network namespace from growing. It needs the namespace's own `/proc`.
pub(crate) fn cap_buffers_of_namespace() -> io::Result<()> {
    fs::write("/proc/sys/net/ipv4/tcp_rmem", format!("4096 131072 {BUFFER_BYTES}"))?;
    fs::write("/proc/sys/net/ipv4/tcp_wmem", format!("4096 16384 {BUFFER_BYTES}"))
}

/// The same for one socket. The kernel doubles what is asked for.
pub(crate) fn cap_buffers(socket: &OwnedFd) -> nix::Result<()> {
    setsockopt(socket, sockopt::RcvBuf, &(BUFFER_BYTES / 2))?;
    setsockopt(socket, sockopt::SndBuf, &(BUFFER_BYTES / 2))
}

/// The most that the sockets of this network namespace hold, those with no descriptor included.
pub(super) fn most_in_namespace() -> u64 {
    let [protocols, totals] =
        ["protocols", "sockstat"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let rows = protocols.lines().filter(|row| row.starts_with("UNIX") || row.starts_with("NETLINK"));
    let local: u64 = rows.filter_map(|row| row.split_ascii_whitespace().nth(2)?.parse::<u64>().ok()).sum();
    let total = |row: &str, name: &str| {
        let words = totals.lines().find(|line| line.starts_with(row))?.split(' ');
        words.skip_while(|word| *word != name).nth(1)?.parse::<u64>().ok()
    };
    let internet = total("sockets:", "used").unwrap_or(0).saturating_sub(local);
    // These figures are the whole host's. They spare a job that has many idle connections.
    let pages = total("TCP:", "mem").zip(total("UDP:", "mem")).map_or(u64::MAX, |(tcp, udp)| tcp + udp);
    local * SOCKET_BYTES + (internet * SOCKET_BYTES).min(pages.saturating_mul(rustix::param::page_size() as u64))
}
