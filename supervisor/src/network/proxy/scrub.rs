//! Replaces text in a body as it streams past, in bounded memory.

use std::io::{self, Write};
use std::mem::take;

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use memchr::memmem::Finder;

use super::connection::Body;

/// Deflate expands at most about a thousandfold, so this much input gives at most 4 MiB.
const COMPRESSED_STEP: usize = 4 << 10;

pub enum Decoder {
    Identity,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    pub fn named(encoding: &str) -> Option<Self> {
        match encoding {
            "" => Some(Self::Identity),
            "gzip" | "x-gzip" => Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            "deflate" => Some(Self::Deflate(ZlibDecoder::new(Vec::new()).into())),
            _ => None,
        }
    }

    /// Decodes the front of `input`.
    fn step(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        let mut feed = |decoder: &mut dyn Write| {
            decoder.write_all(&input.split_to(input.len().min(COMPRESSED_STEP))).and_then(|()| decoder.flush())
        };
        match self {
            Self::Identity => Ok(take(input)),
            Self::Gzip(decoder) => feed(decoder).map(|()| take(decoder.get_mut()).into()),
            Self::Deflate(decoder) => feed(decoder).map(|()| take(decoder.get_mut()).into()),
        }
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Identity => Ok(Vec::new()),
            Self::Gzip(decoder) => decoder.finish(),
            Self::Deflate(decoder) => decoder.finish(),
        }
    }
}

/// Applies each replacement in turn. What is replaced has no control character, so whole lines are never held back
/// and event streams stay prompt.
pub struct Replacer(Vec<Stage>);

struct Stage {
    from: Finder<'static>,
    to: Vec<u8>,
    held: Vec<u8>,
}

impl Replacer {
    pub fn new(replacements: &[(String, String)]) -> Self {
        let stage = |(from, to): &(String, String)| Stage {
            from: Finder::new(from).into_owned(),
            to: to.clone().into_bytes(),
            held: Vec::new(),
        };
        Self(replacements.iter().map(stage).collect())
    }

    /// Takes the last, or only, piece of a text.
    pub fn whole(&mut self, input: &[u8]) -> Vec<u8> {
        self.push(input, true)
    }

    fn push(&mut self, input: &[u8], last: bool) -> Vec<u8> {
        self.0.iter_mut().fold(input.to_vec(), |text, stage| stage.push(text, last))
    }
}

impl Stage {
    fn push(&mut self, mut text: Vec<u8>, last: bool) -> Vec<u8> {
        text.splice(..0, take(&mut self.held));
        let (mut output, mut done) = (Vec::new(), 0);
        let from = self.from.needle();
        for start in self.from.find_iter(&text) {
            output.extend_from_slice(&text[done..start]);
            output.extend_from_slice(&self.to);
            done = start + from.len();
        }
        if !last {
            // Holding back only what could begin a match would let a job that can have its guesses echoed read a
            // secret off the boundaries of the chunks, a character at a time.
            let earliest = text.len().saturating_sub(from.len()).max(done);
            let line_start = text[earliest..].iter().rposition(u8::is_ascii_control).map_or(0, |end| end + 1);
            self.held = text.split_off(earliest + line_start);
        }
        text.splice(..done, output);
        text
    }
}

/// The decoded body with the replacements made. Trailers are dropped.
pub fn scrubbed(body: Incoming, decoder: Decoder, replacer: Replacer) -> Body {
    let start = Some((body, Bytes::new(), decoder, replacer));
    let frames = futures::stream::try_unfold(start, |state| async move {
        let Some((mut body, mut input, mut decoder, mut replacer)) = state else { return Ok(None) };
        while input.is_empty() {
            let Some(frame) = body.frame().await else {
                return Ok(Some((Frame::data(replacer.whole(&decoder.finish()?).into()), None)));
            };
            input = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let output = replacer.push(&decoder.step(&mut input)?, false);
        Ok(Some((Frame::data(output.into()), Some((body, input, decoder, replacer)))))
    });
    StreamBody::new(frames).boxed_unsync()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::Replacer;

    #[test]
    fn a_right_guess_is_cut_into_the_same_pieces_as_a_wrong_one() {
        let passed = |guess: &str| Replacer::new(&[("secret".into(), "?".into())]).push(guess.as_bytes(), false);
        assert_eq!(passed("my guess is sec"), passed("my guess is xyz"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn where_the_pieces_break_makes_no_difference(
            pieces in prop::collection::vec(prop::collection::vec(prop::sample::select(&b"aaabbb\n"[..]), 0..6), 0..12)
        ) {
            let mut replacer = Replacer::new(&[("abab".into(), "<1>".into()), ("aab".into(), "<2>".into())]);
            let mut streamed: Vec<u8> = pieces.iter().flat_map(|piece| replacer.push(piece, false)).collect();
            streamed.extend(replacer.whole(b""));
            let expected = String::from_utf8(pieces.concat()).unwrap().replace("abab", "<1>").replace("aab", "<2>");
            prop_assert_eq!(String::from_utf8(streamed).unwrap(), expected);
        }
    }
}
