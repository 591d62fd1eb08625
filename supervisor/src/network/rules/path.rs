//! URL paths and the patterns that match them.

use std::fmt::{self, Write};
use std::str::FromStr;

use nom::branch::alt;
use nom::bytes::complete::{take, take_while_m_n};
use nom::character::complete::{char, none_of, one_of};
use nom::combinator::{all_consuming, iterator, map_res};
use nom::multi::many0_count;
use nom::sequence::preceded;
use nom::{AsChar, IResult, Parser};
use percent_encoding::percent_decode;

const LONGEST_PATTERN: usize = 1024;
/// How many layers of servers, each decoding once, a path is judged for.
const DECODINGS: usize = 3;

/// A path in the normal form of RFC 3986, section 6.2.2. This form is both judged and sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestPath(String);

impl RequestPath {
    pub fn new(raw: &str) -> Self {
        let escaped = normalise_escapes(raw);
        let mut kept = Vec::new();
        let mut segments = escaped.strip_prefix('/').unwrap_or(&escaped).split('/').peekable();
        while let Some(segment) = segments.next() {
            if segment == ".." {
                kept.pop();
            }
            match segment {
                "." | ".." if segments.peek().is_some() => {}
                "." | ".." => kept.push(""),
                _ => kept.push(segment),
            }
        }
        Self(format!("/{}", kept.join("/")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether some servers would still climb out of a folder, or cut the path short: `..%2F`, `..;/`, `%252e%252e`.
    pub fn is_ambiguous(&self) -> bool {
        let mut bytes = self.0.clone().into_bytes();
        for _ in 0..DECODINGS {
            bytes = percent_decode(&bytes).collect();
        }
        let climbs = |segment: &[u8]| segment.split(|byte| *byte == b';').next().map(<[u8]>::trim_ascii) == Some(b"..");
        bytes.contains(&0) || bytes.split(|byte| matches!(byte, b'/' | b'\\')).any(climbs)
    }
}

/// Decodes what never needs escaping, escapes what always does, and writes the rest in upper case.
fn normalise_escapes(raw: &str) -> String {
    fn byte(input: &[u8]) -> IResult<&[u8], (u8, bool)> {
        let digits = map_res(take_while_m_n(2, 2, AsChar::is_hex_digit), hex::decode);
        let escaped = preceded(char('%'), digits).map(|decoded| (decoded[0], true));
        alt((escaped, take(1_usize).map(|plain: &[u8]| (plain[0], false)))).parse(input)
    }
    let mut normal = String::with_capacity(raw.len());
    for (byte, was_escaped) in iterator(raw.as_bytes(), byte) {
        let unreserved = byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        if unreserved || !was_escaped && byte.is_ascii_graphic() && byte != b'%' {
            normal.push(byte.into());
        } else {
            let _ = write!(normal, "%{byte:02X}");
        }
    }
    normal
}

/// A path in which `*` stands for any characters, `/` included. The query is never part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern(String);

impl PathPattern {
    pub fn matches(&self, path: &RequestPath) -> bool {
        !path.is_ambiguous() && self.matches_text(path.as_str())
    }

    /// Whether every path that `other` matches is matched by this. Only a star here can match a star there.
    pub fn covers(&self, other: &Self) -> bool {
        self.matches_text(&other.0) && (self.0.contains(';') || !other.0.contains(';'))
    }

    pub fn matches_everything(&self) -> bool {
        matches!(self.0.as_str(), "*" | "/*")
    }

    fn matches_text(&self, path: &str) -> bool {
        // Servlet containers drop `;…` from each segment, so `/secret;.css` must not pass for a style sheet.
        let bare = || path.split('/').filter_map(|segment| segment.split(';').next()).collect::<Vec<_>>().join("/");
        glob_matches(&self.0, path) && (self.0.contains(';') || !path.contains(';') || glob_matches(&self.0, &bare()))
    }
}

/// Matches `text` against a pattern whose only special character is `*`, in linear time.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_PATTERN {
            return Err(format!("a path pattern may have at most {LONGEST_PATTERN} bytes"));
        }
        let parsed: IResult<&str, _> = all_consuming((one_of("/*"), many0_count(none_of("?#")))).parse(text);
        if parsed.is_err() {
            return Err(format!("the path pattern {text:?} must start with / or * and have no query, like /v1/*"));
        }
        let pattern = normalise_escapes(text);
        if pattern.split('/').any(|segment| segment == ".") || RequestPath(pattern.clone()).is_ambiguous() {
            return Err(format!("the path pattern {text:?} has a . or .. in it; write the path that it leads to"));
        }
        Ok(Self(pattern))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
