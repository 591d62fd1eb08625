//! MCP, on rmcp. Nothing outside this folder knows the protocol.

mod form;
mod handler;
mod lines;
mod message;
mod progress;
mod stdio;
mod streamable;
mod transport;

pub use handler::{Handler, to_result};
pub use stdio::serve_stdio;
pub use streamable::{Client, Streamable};
