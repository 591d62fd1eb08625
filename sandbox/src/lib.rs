//! Confinement, written once for every worker, and the loop that runs jobs behind it.

mod runtime;

pub use runtime::{Launch, Pipes, REPORT_FD, REQUEST_FD, Runtime, support_folder};
