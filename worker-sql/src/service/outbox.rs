//! A session's answers on their way to the supervisor.

use std::io;

use heimdall_proto::sql::Answer;
use heimdall_proto::{Channel, FrameError, MAX_FRAME_BYTES};

use crate::drivers::{DriverError, Result};

/// A short answer goes in one write. A long one goes in pieces, so that the supervisor works while we do.
pub const PIECE_BYTES: usize = 16 << 10;

pub struct Outbox {
    pub channel: Channel,
    /// Part of a result has been sent for this request, so it cannot be started again.
    pub started: bool,
}

impl Outbox {
    pub fn send(&mut self, answer: &Answer) -> Result<()> {
        self.started = true;
        let last = matches!(answer, Answer::Done(_) | Answer::Failed(_));
        let queued = self.channel.queue(answer);
        let sent = queued.and_then(|()| match last || self.channel.queued_bytes() >= PIECE_BYTES / 2 {
            true => self.channel.flush(),
            false => Ok(()),
        });
        sent.map_err(|error| match error {
            FrameError::TooLarge(_) => DriverError::Other(format!(
                "a row is larger than {} MiB; select fewer columns or parts of them",
                MAX_FRAME_BYTES >> 20
            )),
            _ => DriverError::Cancelled,
        })
    }
}

/// The bytes of an export.
impl io::Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(64 * PIECE_BYTES)];
        self.send(&Answer::Bytes(piece.to_vec())).map_err(io::Error::other)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
