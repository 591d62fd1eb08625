//! Sizes and spans of time as people write them. Neither can be zero.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

/// Bytes, written as `1048576`, `10MB` or `2GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The kernel's interfaces take signed sizes, and callers add margins.
        const LARGEST: u64 = 1 << 60;
        match text.trim().parse() {
            Ok(ByteSize(bytes @ 1..=LARGEST)) => Ok(Self(bytes)),
            _ => Err(format!("`{text}` is not a positive size; write it like 500MB or 2GiB")),
        }
    }
}

/// Time, written as `500ms`, `30s` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    /// Keeps every deadline within what a clock can hold.
    pub const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(text.trim()) {
            Ok(span) if span > Self::LONGEST => Err(format!("`{text}` is longer than a year")),
            Ok(span) if !span.is_zero() => Ok(Self(span)),
            _ => Err(format!("`{text}` is not a positive time with a unit; write it like 500ms, 30s or 10m")),
        }
    }
}

/// Such as `2 GiB` or `1.5 MiB`.
pub fn show_size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// Such as `30s` or `1m 30s`.
pub fn show_span(span: Duration) -> String {
    humantime::format_duration(span).to_string()
}
