//! Bounds what a job's sockets hold. No table shows it for every socket, so each one's buffers are capped instead.

use std::os::fd::OwnedFd;
use std::{fs, io};

use nix::sys::socket::{setsockopt, sockopt};

/// Linux's default for a socket's buffer, which jobs cannot raise.
const BUFFER_BYTES: u64 = 208 << 10;
/// A local socket admits one more message while its buffer is not full, and any other has two buffers.
pub(super) const SOCKET_BYTES: u64 = 2 * BUFFER_BYTES;

/// How far TCP's buffers grow within a network namespace. Scripts count on sending a MiB or so before they read.
fn tcp_buffer_bytes(memory_limit: u64) -> u64 {
    (memory_limit / 1024).clamp(BUFFER_BYTES, 4 << 20)
}

/// It needs the namespace's own `/proc`.
pub(crate) fn cap_buffers_of_namespace(memory_limit: u64) -> io::Result<()> {
    let most = tcp_buffer_bytes(memory_limit);
    fs::write("/proc/sys/net/ipv4/tcp_rmem", format!("4096 131072 {most}"))?;
    fs::write("/proc/sys/net/ipv4/tcp_wmem", format!("4096 16384 {most}"))
}

/// Keeps one socket's buffers at the default size. The kernel doubles what is asked for.
pub(crate) fn cap_buffers(socket: &OwnedFd) -> nix::Result<()> {
    setsockopt(socket, sockopt::RcvBuf, &(BUFFER_BYTES as usize / 2))?;
    setsockopt(socket, sockopt::SndBuf, &(BUFFER_BYTES as usize / 2))
}

/// The most that the sockets of this network namespace hold, those with no descriptor included.
pub(super) fn most_in_namespace(memory_limit: u64) -> u64 {
    let [protocols, totals] =
        ["protocols", "sockstat"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let listed = |kind: &str| -> u64 {
        let rows = protocols.lines().filter(|row| row.starts_with(kind));
        rows.filter_map(|row| row.split_ascii_whitespace().nth(2)?.parse::<u64>().ok()).sum()
    };
    let total = |row: &str, name: &str| {
        let words = totals.lines().find(|line| line.starts_with(row))?.split(' ');
        words.skip_while(|word| *word != name).nth(1)?.parse::<u64>().ok()
    };
    // A TCP socket whose connection has ended keeps its data, but is no longer listed as one.
    let all = total("sockets:", "used").unwrap_or(0);
    let by_buffers = all.saturating_sub(listed("UNIX") + listed("NETLINK")) * 2 * tcp_buffer_bytes(memory_limit);
    // This figure is the whole host's. It spares a job that has many idle connections.
    let of_host = total("TCP:", "mem").map_or(u64::MAX, |pages| pages * rustix::param::page_size() as u64);
    all.saturating_sub(listed("TCP")) * SOCKET_BYTES + by_buffers.min(of_host)
}
