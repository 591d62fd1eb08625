//! Reads a part of a file, in memory that does not grow with the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use cap_std::fs::{OpenOptions, OpenOptionsExt};
use tokio_util::sync::CancellationToken;

use super::location::require_regular;
use super::{FileError, Location, Problem};

/// A regular file.
pub struct OpenFile {
    file: File,
    pub size: u64,
}

/// Whole lines, unless the first is too long by itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    pub bytes: Vec<u8>,
    /// Where in the file they start.
    pub start: u64,
    /// Lines that were begun.
    pub lines: u64,
    /// The line before the page, which is the file's last if the page is empty.
    pub skipped: u64,
    pub ends_mid_line: bool,
}

impl Location {
    pub fn open(&self) -> Result<OpenFile, FileError> {
        self.attempt(|| {
            // Without `O_NONBLOCK`, opening a FIFO would wait for a writer.
            let mut options = OpenOptions::new();
            let file =
                self.root.open_with(self.path(), options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY))?;
            let metadata = file.metadata()?;
            require_regular(metadata.file_type())?;
            if self.must_be_folder {
                return Err(Problem::NotFolder);
            }
            Ok(OpenFile { file: file.into_std(), size: metadata.len() })
        })
    }
}

impl OpenFile {
    /// At most `length` bytes from `start`.
    pub fn bytes(&mut self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let start = start.min(self.size);
        self.file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::with_capacity(length.min(self.size - start) as usize);
        (&self.file).take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Up to `most_lines` after the first `skip`, within `most_bytes`.
    pub fn page(
        &mut self,
        skip: u64,
        most_lines: u64,
        most_bytes: usize,
        stop: &CancellationToken,
    ) -> io::Result<Page> {
        let (start, skipped) = self.skip_lines(skip, stop)?;
        let mut bytes = self.bytes(start, most_bytes as u64 + 1)?;
        let fitting = &bytes[..bytes.len().min(most_bytes)];
        let mut line_ends = memchr::memchr_iter(b'\n', fitting).map(|at| at + 1);
        let (end, ends_mid_line) = match line_ends.nth(most_lines.saturating_sub(1).try_into().unwrap_or(usize::MAX)) {
            Some(end) => (end, false),
            None if bytes.len() <= most_bytes => (bytes.len(), false),
            None => match memchr::memrchr(b'\n', fitting) {
                Some(at) => (at + 1, false),
                None => (start_of_character(&bytes, most_bytes), true),
            },
        };
        bytes.truncate(end);
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').count() as u64;
        Ok(Page { bytes, start, lines, skipped, ends_mid_line })
    }

    /// The position after `wanted` lines, and how many there were.
    fn skip_lines(&mut self, wanted: u64, stop: &CancellationToken) -> io::Result<(u64, u64)> {
        self.file.rewind()?;
        // A job may be appending, so the size at opening is the end.
        let mut reader =
            BufReader::with_capacity(if wanted == 0 { 0 } else { 256 << 10 }, (&self.file).take(self.size));
        let (mut position, mut skipped, mut mid_line) = (0, 0, false);
        while skipped < wanted {
            if stop.is_cancelled() {
                return Err(io::Error::other("the call was cancelled"));
            }
            let chunk = reader.fill_buf()?;
            if chunk.is_empty() {
                return Ok((position, skipped + u64::from(mid_line)));
            }
            let last_end = memchr::memchr_iter(b'\n', chunk).find(|_| {
                skipped += 1;
                skipped == wanted
            });
            let used = last_end.map_or(chunk.len(), |at| at + 1);
            mid_line = chunk[used - 1] != b'\n';
            reader.consume(used);
            position += used as u64;
        }
        Ok((position, skipped))
    }
}

fn start_of_character(bytes: &[u8], at: usize) -> usize {
    let is_continuation = |index: &usize| bytes[*index] & 0b1100_0000 == 0b1000_0000;
    (at.saturating_sub(3).max(1)..=at).rev().find(|index| !is_continuation(index)).unwrap_or(at)
}
