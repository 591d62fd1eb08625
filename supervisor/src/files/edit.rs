//! Replaces text in a file's bytes, and leaves every other byte as it was.

use std::borrow::Cow;

use memchr::memmem;

use crate::config::units::show_size;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("`old` is empty; give the text to replace, or use write_file")]
    NothingSought,
    #[error("`old` matches 0 places; it must equal the file's text exactly, indentation included")]
    NoMatch,
    #[error("`old` matches {0} places; add neighbouring text to single one out, or set `all` to replace each")]
    Ambiguous(usize),
    #[error("the result would be over {}; make this change in a job", show_size(*.0 as u64))]
    TooLarge(usize),
}

/// The edited bytes, and the number of replacements.
///
/// Models write LF whatever the file has. So unless `old` spells out a CR, its LF also matches CRLF, and `new` gets
/// the line ends of the text that it replaces.
pub fn replace(file: &[u8], old: &str, new: &str, all: bool, most: usize) -> Result<(Vec<u8>, usize), EditError> {
    if old.is_empty() {
        return Err(EditError::NothingSought);
    }
    let view = if old.contains('\r') { View::literal(file) } else { View::with_lf(file) };
    let finder = memmem::Finder::new(old);
    let first = finder.find(&view.text).ok_or(EditError::NoMatch)?;
    if !all && finder.find(&view.text[first + 1..]).is_some() {
        // Two that overlap are counted as one by the iterator.
        return Err(EditError::Ambiguous(finder.find_iter(&view.text).count().max(2)));
    }
    let mostly_crlf = 2 * view.dropped.len() > memchr::memchr_iter(b'\n', file).count();
    let new_with_crlf = new.replace("\r\n", "\n").replace('\n', "\r\n");
    let (mut edited, mut copied, mut count) = (Vec::with_capacity(file.len()), 0, 0);
    for at in finder.find_iter(&view.text) {
        let (start, end) = (view.in_file(at), view.in_file(at + old.len()));
        let crlf = if old.contains('\n') { end - start > old.len() } else { mostly_crlf };
        edited.extend_from_slice(&file[copied..start]);
        edited.extend_from_slice(if crlf { &new_with_crlf } else { new }.as_bytes());
        (copied, count) = (end, count + 1);
        if edited.len() > most {
            return Err(EditError::TooLarge(most));
        }
    }
    edited.extend_from_slice(&file[copied..]);
    Ok((edited, count))
}

/// The file as it is searched.
struct View<'a> {
    text: Cow<'a, [u8]>,
    /// The position in `text` of each LF that lost its CR.
    dropped: Vec<usize>,
}

impl<'a> View<'a> {
    fn literal(file: &'a [u8]) -> Self {
        Self { text: file.into(), dropped: Vec::new() }
    }

    fn with_lf(file: &'a [u8]) -> Self {
        let (mut text, mut dropped, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in memmem::find_iter(file, b"\r\n") {
            text.extend_from_slice(&file[copied..at]);
            dropped.push(text.len());
            copied = at + 1;
        }
        if dropped.is_empty() {
            return Self::literal(file);
        }
        text.extend_from_slice(&file[copied..]);
        Self { text: text.into(), dropped }
    }

    /// A position never falls between a CR and its LF.
    fn in_file(&self, position: usize) -> usize {
        position + self.dropped.partition_point(|dropped| *dropped < position)
    }
}
