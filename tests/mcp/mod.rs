//! The protocol, as real clients use and misuse it.

mod calls;
mod lifetime;
mod listing;
mod malformed;
mod revisions;

use serde_json::json;

use crate::support::{Pending, Server, descendants, wait_until};

/// Starts a job that does not end, and returns it with its `sleep` process.
fn start_endless_job(server: &Server) -> (Pending, u32) {
    let pending = server.send("execute_bash", json!({"command": "sleep 500; touch finished", "timeout": 600_000}));
    (pending, sleeper_of(server.pid()))
}

fn sleeper_of(ancestor: u32) -> u32 {
    let is_sleep = |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n");
    let find = || descendants(ancestor).into_iter().find(is_sleep);
    wait_until("the job runs", || find().is_some());
    find().unwrap()
}
