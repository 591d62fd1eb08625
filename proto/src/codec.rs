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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Ending, FromWorker, Installation, Outcome, Report, Stream, ToWorker};

    fn frames() -> impl Strategy<Value = FromWorker> {
        prop_oneof![
            vec(any::<u8>(), 0..300).prop_map(|bytes| FromWorker::Output(Stream::Stderr, bytes)),
            any::<(i32, Option<String>)>().prop_map(|(code, result)| FromWorker::Finished(Outcome {
                ending: Ending::Exited(code),
                report: Report { result, ..Report::default() },
            })),
            any::<(String, String)>().prop_map(|(name, value)| FromWorker::Located(Ok(Box::new(Installation {
                readable: vec![name.clone().into()],
                env: [(name, value)].into(),
                ..Installation::default()
            })))),
        ]
    }

    fn encoded(frames: &[FromWorker]) -> Vec<u8> {
        let mut bytes = Vec::new();
        frames.iter().for_each(|frame| encode(frame, &mut bytes).unwrap());
        bytes
    }

    proptest! {
        // PROPTEST_CASES raises the number of cases for a longer run.
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn frames_survive_any_splitting(frames in vec(frames(), 0..8), size in 1..400_usize) {
            let (mut decoder, mut decoded) = (Decoder::default(), Vec::<FromWorker>::new());
            for chunk in encoded(&frames).chunks(size) {
                decoder.push(chunk);
                decoded.extend(std::iter::from_fn(|| decoder.pop().unwrap()));
            }
            prop_assert_eq!(decoded, frames);
            prop_assert!(matches!(decoder.end_of_input(), FrameError::Closed));
        }

        #[test]
        fn a_cut_frame_is_never_delivered(frame in frames(), cut in any::<prop::sample::Index>()) {
            let (bytes, mut decoder) = (encoded(&[frame]), Decoder::default());
            decoder.push(&bytes[..1 + cut.index(bytes.len() - 1)]);
            prop_assert!(decoder.pop::<FromWorker>().unwrap().is_none());
            prop_assert!(matches!(decoder.end_of_input(), FrameError::Cut));
        }

        #[test]
        fn damage_gives_an_error_or_a_frame_that_encodes(
            frames in vec(frames(), 1..4),
            damage in vec(any::<(prop::sample::Index, u8)>(), 1..8),
        ) {
            let mut bytes = encoded(&frames);
            damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            let mut decoder = Decoder::default();
            decoder.push(&bytes);
            while let Ok(Some(frame)) = decoder.pop::<FromWorker>() {
                prop_assert!(encoded(&[frame]).len() <= bytes.len());
            }
            let _ = decoder.pop::<ToWorker>();
            prop_assert!(decoder.buffer.capacity() <= 2 * bytes.len() + 8);
        }
    }

    #[test]
    fn a_claimed_length_is_refused_before_it_is_allocated() {
        let pop = |bytes: &[u8]| {
            let mut decoder = Decoder::default();
            decoder.push(bytes);
            decoder.pop::<FromWorker>().unwrap_err()
        };
        assert!(matches!(pop(&(MAX_FRAME_BYTES as u32 + 1).to_le_bytes()), FrameError::TooLarge(_)));
        // An output of 2^60 bytes, in a frame of 11.
        assert!(matches!(pop(&[11, 0, 0, 0, 3, 0, 253, 0, 0, 0, 0, 0, 0, 0, 16]), FrameError::Malformed(_)));
    }
}
