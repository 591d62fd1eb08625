//! The file tools and the resources.

mod changes;
mod paths;
mod reading;
mod resources;

use serde_json::json;

use crate::support::{Reply, Server};

/// One red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

#[track_caller]
fn read(server: &Server, path: &str) -> Reply {
    server.call("read_file", json!({"path": path}))
}

#[track_caller]
fn write(server: &Server, path: &str, content: &str) -> Reply {
    server.call("write_file", json!({"path": path, "content": content}))
}
