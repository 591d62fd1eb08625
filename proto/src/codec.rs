//! A frame is a little-endian `u32` length and that many bytes of bincode.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest frame, and the most that decoding one may allocate for its strings.
pub const MAX_FRAME_BYTES: usize = 64 << 20;
const HEADER_BYTES: usize = 4;

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_FRAME_BYTES>()
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the connection was closed")]
    Closed,
    #[error("the connection was closed in the middle of a frame")]
    Cut,
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    #[error("a frame was malformed: {0}")]
    Malformed(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Appends one frame to `buffer`, or leaves it as it was.
pub fn encode(frame: &impl Serialize, buffer: &mut Vec<u8>) -> Result<(), FrameError> {
    let start = buffer.len();
    buffer.extend([0; HEADER_BYTES]);
    let length = match bincode::serde::encode_into_std_write(frame, buffer, config()) {
        Ok(length) if length <= MAX_FRAME_BYTES => Ok(length as u32),
        Ok(length) => Err(FrameError::TooLarge(length)),
        Err(error) => Err(FrameError::Malformed(error.to_string())),
    };
    let length = length.inspect_err(|_| buffer.truncate(start))?;
    buffer[start..start + HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Turns received bytes into frames. Its memory follows what has arrived, never what a header claims.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).extend_from_slice(bytes);
    }

    /// The next frame, if all of it has arrived.
    pub fn pop<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        let Some((header, rest)) = self.buffer[self.consumed..].split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*header) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(FrameError::TooLarge(length));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let (frame, used) = bincode::serde::borrow_decode_from_slice(body, config())
            .map_err(|error| FrameError::Malformed(error.to_string()))?;
        if used != length {
            return Err(FrameError::Malformed(format!("{} bytes were left over", length - used)));
        }
        self.consumed += HEADER_BYTES + length;
        Ok(Some(frame))
    }

    /// The buffer to append to, with room for `bytes` more.
    pub(crate) fn spare(&mut self, bytes: usize) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(4 * bytes);
        }
        self.buffer.reserve(bytes);
        &mut self.buffer
    }

    /// What the end of the input means at this point.
    pub fn end_of_input(&self) -> FrameError {
        if self.consumed == self.buffer.len() { FrameError::Closed } else { FrameError::Cut }
    }
}
