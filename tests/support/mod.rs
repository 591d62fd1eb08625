//! Starts the real `heimdall` as a desktop client would: in `/`, with next to no environment.
//!
//! ```text
//! let server = Setup::new().config("limits: { timeout: 2s }").env("NAME", "value").start();
//! let reply = server.call("execute_bash", json!({"command": "echo hi"}));
//! assert_eq!(reply.ok()["stdout"], "hi\n");
//! ```

mod reply;
mod server;
mod setup;

use std::path::Path;
use std::time::{Duration, Instant};

pub use reply::Reply;
pub use server::{Pending, Server};
pub use setup::{Finished, Setup, binary};

/// Only there to turn a hang into a failure. No test depends on speed.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Says that a test cannot run here; the caller then returns. CI installs what the tests need, so there it fails.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "a test may not be skipped in CI: {reason}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Past the test runner's capture, which would hide it.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("skipped {test}: {reason}\n").as_bytes());
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Writes a file, and makes the folders above it.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Whether a process exists and is not a zombie.
pub fn is_running(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// The children of a process, their children, and so on.
pub fn descendants(pid: u32) -> Vec<u32> {
    let parent_of = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, parent))
    };
    let parents: Vec<(u32, u32)> = std::fs::read_dir("/proc").unwrap().flatten().filter_map(parent_of).collect();
    let (mut found, mut pending) = (Vec::new(), vec![pid]);
    while let Some(next) = pending.pop() {
        let children = parents.iter().filter(|(_, parent)| *parent == next).map(|(child, _)| *child);
        pending.extend(children.clone());
        found.extend(children);
    }
    found
}
