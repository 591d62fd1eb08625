//! What a job's sockets hold in their queues.

use std::fs;

/// A local socket admits one more message while its buffer is not full, so it holds up to twice the default size of
/// 208 KiB, which jobs cannot raise.
pub(super) const LOCAL_BYTES: u64 = 416 << 10;
/// About as far as the kernel lets a TCP socket's two buffers grow.
pub(super) const MOST_INTERNET_BYTES: u64 = 16 << 20;

/// How many the network namespace has, those with no descriptor included.

pub(super) struct Sockets {
    pub local: u64,
    pub internet: u64,
}

impl Sockets {
    pub fn of_namespace() -> Self {
        let table = fs::read_to_string("/proc/net/protocols").unwrap_or_default();
        let count = |kinds: [&str; 2]| {
            let rows = table.lines().filter(|row| kinds.iter().any(|kind| row.starts_with(kind)));
            rows.filter_map(|row| row.split_ascii_whitespace().nth(2)?.parse::<u64>().ok()).sum()
        };
        Self { local: count(["UNIX", "NETLINK"]), internet: count(["TCP", "UDP"]) }
    }
}

/// The bytes that wait in the TCP and UDP sockets with the chosen inodes. The kernel takes a while to list them.
pub(super) fn queued_bytes(chosen: impl Fn(u64) -> bool) -> u64 {
    let queued = |row: &str| {
        let mut columns = row.split_ascii_whitespace();
        let (sending, received) = columns.nth(4)?.split_once(':')?;
        let bytes = u64::from_str_radix(sending, 16).ok()? + u64::from_str_radix(received, 16).ok()?;
        chosen(columns.nth(4)?.parse().ok()?).then_some(bytes)
    };
    let table = |name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    ["tcp", "tcp6", "udp", "udp6"].map(|name| table(name).lines().filter_map(queued).sum::<u64>()).into_iter().sum()
}
