//! Splits the client's stream into lines, in bounded memory.

use std::io;

use bytes::{Buf, BytesMut};
use tokio_util::codec::Decoder;

pub const MAX_MESSAGE_BYTES: usize = 128 << 20;
const USUAL_BYTES: usize = 64 << 10;
const END_BYTES: usize = 512;

pub enum Line {
    Whole(BytesMut),
    /// Only its two ends were kept. Clients put the request's id at one of them.
    TooLong {
        head: Vec<u8>,
        tail: Vec<u8>,
    },
}

#[derive(Default)]
pub struct Lines {
    searched: usize,
    /// The head of the overlong line that is being skipped.
    skipping: Option<Vec<u8>>,
}

impl Lines {
    fn take(&mut self, buffer: &mut BytesMut, length: usize) -> Line {
        self.searched = 0;
        let line = buffer.split_to(length);
        if length > USUAL_BYTES {
            // What remains would keep the large allocation alive.
            *buffer = BytesMut::from(&buffer[..]);
        }
        match self.skipping.take().or_else(|| (length > MAX_MESSAGE_BYTES).then(|| line[..END_BYTES].to_vec())) {
            Some(head) => Line::TooLong { head, tail: line[length.saturating_sub(END_BYTES)..].to_vec() },
            None => Line::Whole(line),
        }
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        if let Some(at) = memchr::memchr(b'\n', &buffer[self.searched..]) {
            return Ok(Some(self.take(buffer, self.searched + at + 1)));
        }
        if self.skipping.is_some() || buffer.len() > MAX_MESSAGE_BYTES {
            self.skipping.get_or_insert_with(|| buffer[..END_BYTES].to_vec());
            buffer.advance(buffer.len().saturating_sub(END_BYTES));
            *buffer = BytesMut::from(&buffer[..]);
        }
        self.searched = buffer.len();
        buffer.reserve(USUAL_BYTES);
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.decode(buffer)?.or_else(|| (!buffer.is_empty()).then(|| self.take(buffer, buffer.len()))))
    }
}
