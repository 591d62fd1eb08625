//! Bounds what a job's sockets hold. Live TCP connections can be measured, and every other socket's buffers are small.

use std::os::fd::OwnedFd;
use std::{fs, io};

use nix::sys::socket::{setsockopt, sockopt};

use super::tree::{field, read_text};
use crate::sock_diag;

/// Linux's default for a socket's buffer, which jobs cannot raise.
const BUFFER_BYTES: u64 = 208 << 10;
/// A local socket admits one more message while its buffer is not full, and any other has two buffers.
pub(super) const SOCKET_BYTES: u64 = 2 * BUFFER_BYTES;
/// Linux's default for how far TCP's send buffer grows. Scripts count on sending a MiB or so before they read.
const TCP_SEND_BYTES: u64 = 4 << 20;
/// About what the kernel takes for an empty TCP socket.
const EMPTY_BYTES: u64 = 4 << 10;

/// A connection that has ended is in no list but keeps what it received, so that must fit in [`SOCKET_BYTES`].
/// This needs the network namespace's own `/proc`.
pub(crate) fn cap_buffers_of_namespace() -> io::Result<()> {
    fs::write("/proc/sys/net/ipv4/tcp_rmem", format!("4096 131072 {SOCKET_BYTES}"))?;
    fs::write("/proc/sys/net/ipv4/tcp_wmem", format!("4096 16384 {TCP_SEND_BYTES}"))
}

/// Keeps one socket's buffers at the default size. The kernel doubles what is asked for.
pub(crate) fn cap_buffers(socket: &OwnedFd) -> nix::Result<()> {
    setsockopt(socket, sockopt::RcvBuf, &(BUFFER_BYTES as usize / 2))?;
    setsockopt(socket, sockopt::SndBuf, &(BUFFER_BYTES as usize / 2))
}

/// How many this network namespace has, those with no descriptor included.
#[derive(Clone, Copy)]
pub(super) struct Sockets {
    all: u64,
    /// Those that are connected or listening.
    tcp: u64,
    /// Those of them that use IPv6.
    tcp6: u64,
}

impl Sockets {
    pub fn of_namespace() -> Self {
        let [four, six] =
            ["/proc/net/sockstat", "/proc/net/sockstat6"].map(|table| read_text(table).unwrap_or_default());
        let count = |table, row| field(table, row).unwrap_or(0);
        let tcp6 = count(&six, "TCP6: inuse");
        Self { all: count(&four, "sockets: used"), tcp: count(&four, "TCP: inuse") + tcp6, tcp6 }
    }

    pub fn most_bytes(self) -> u64 {
        self.all * SOCKET_BYTES + self.tcp * TCP_SEND_BYTES
    }

    /// Slower, since the kernel goes through all of the host's connections.
    pub fn measured_bytes(self) -> u64 {
        let (mut measured, mut bytes) = (0, 0);
        let mut add = |of_one| (measured, bytes) = (measured + 1, bytes + of_one + EMPTY_BYTES);
        // The kernel may lack IPv6.
        if measure_tcp(libc::AF_INET, &mut add).is_err()
            || measure_tcp(libc::AF_INET6, &mut add).is_err() && self.tcp6 > 0
        {
            return self.most_bytes();
        }
        // Counted anew, since many may have gone meanwhile.
        bytes + self.all.min(Self::of_namespace().all).saturating_sub(measured) * SOCKET_BYTES
    }
}

fn measure_tcp(family: i32, mut each: impl FnMut(u64)) -> nix::Result<()> {
    const INET_DIAG_SKMEMINFO: u16 = 7;
    /// Established, and each state from `SYN_SENT` to `CLOSING`, but for `SYN_RECV`, `TIME_WAIT` and `CLOSE`.
    const STATES: u32 = 0b1111_0011_0110;
    /// The size of `inet_diag_msg`.
    const FIXED_PART: usize = 72;
    // `inet_diag_req_v2`. What is left out is zero.
    let mut request = [0; 56];
    request[..3].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_SKMEMINFO - 1)]);
    request[4..8].copy_from_slice(&STATES.to_ne_bytes());
    sock_diag::list(&request, |message| {
        let memory = message.get(FIXED_PART..).and_then(|rest| sock_diag::attribute(rest, INET_DIAG_SKMEMINFO));
        if let Some([received, _, _, _, _, to_send, options, backlog]) = memory {
            each([received, to_send, options, backlog].map(u64::from).iter().sum());
        }
    })
}
