//! Where a job's output goes, and how it is cut to fit a reply.

mod capture;
mod feed;
mod spill;

use std::io::Write;

use heimdall_proto::Stream;

pub use self::capture::{Capture, Captured};
pub use self::feed::Feed;
pub use self::spill::{OUTPUTS_INSIDE, Spills};

pub trait Sink {
    fn write(&mut self, stream: Stream, bytes: &[u8]);
}

/// Copies output, byte for byte, to this process's own.
pub struct Passthrough;

impl Sink for Passthrough {
    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let written = match stream {
            Stream::Stdout => std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()),
            Stream::Stderr => std::io::stderr().write_all(bytes),
        };
        if written.is_err() {
            // As any command does when its reader leaves. The worker then kills the job.
            std::process::exit(128 + libc::SIGPIPE);
        }
    }
}
