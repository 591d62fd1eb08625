//! Lists folders, in time and memory that do not grow with the workspace.

use std::ffi::OsString;
use std::fmt::Write;
use std::io;

use cap_std::fs::{Dir, Metadata};

use super::{FileError, Location};

/// Names past this many in one folder are not even read.
const MOST_NAMES: usize = 100_000;
const DEEPEST_TREE: usize = 16;

pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    /// 0 for a folder.
    pub size: u64,
    pub link_target: Option<String>,
}

/// The entries of a folder, by name. Each is looked at only when it is taken.
pub struct Listing {
    folder: Dir,
    names: std::vec::IntoIter<OsString>,
    /// The folder has more names than [`Self::remaining`] counts.
    pub overflowed: bool,
}

impl Location {
    pub fn list(&self) -> Result<Listing, FileError> {
        self.attempt(|| Ok(Listing::new(self.root.open_dir(self.path())?)?))
    }

    /// Whether it is a folder, and its size.
    pub fn measure(&self) -> Option<(bool, u64)> {
        self.root.metadata(self.path()).ok().map(|metadata| (metadata.is_dir(), size(&metadata)))
    }
}

impl Listing {
    fn new(folder: Dir) -> io::Result<Self> {
        let mut entries = folder.entries()?.map(|entry| entry.map(|entry| entry.file_name()));
        let mut names = entries.by_ref().take(MOST_NAMES).collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(Self { overflowed: entries.next().is_some(), names: names.into_iter(), folder })
    }

    pub fn remaining(&self) -> usize {
        self.names.len()
    }

    fn next_with_name(&mut self) -> Option<(OsString, Entry)> {
        // A name that a job has just deleted is passed over.
        let (name, metadata) =
            self.names.find_map(|name| self.folder.symlink_metadata(&name).ok().map(|it| (name, it)))?;
        let target = metadata.is_symlink().then(|| self.folder.read_link_contents(&name).unwrap_or_default());
        let entry = Entry {
            name: name.to_string_lossy().into_owned(),
            is_folder: metadata.is_dir(),
            size: size(&metadata),
            link_target: target.map(|target| target.to_string_lossy().into_owned()),
        };
        Some((name, entry))
    }
}

impl Iterator for Listing {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        self.next_with_name().map(|(_, entry)| entry)
    }
}

fn size(metadata: &Metadata) -> u64 {
    if metadata.is_file() { metadata.len() } else { 0 }
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // A name may hold a newline, and must not pass for two entries.
        let plain = |text: &str| if text.contains(char::is_control) { format!("{text:?}") } else { text.to_owned() };
        match &self.link_target {
            Some(target) => write!(f, "{} -> {}", plain(&self.name), plain(target)),
            None if self.is_folder => write!(f, "{}/", plain(&self.name)),
            None => write!(f, "{} ({} bytes)", plain(&self.name), self.size),
        }
    }
}

/// An indented tree of about `most_bytes` at most. Links are not followed.
pub fn tree(top: &Location, most_bytes: usize) -> Result<String, FileError> {
    let (mut text, mut open) = (format!("{}/\n", top.shown), vec![top.list()?]);
    while let Some(listing) = open.last_mut() {
        let Some((name, entry)) = listing.next_with_name() else {
            if open.pop().is_some_and(|listing| listing.overflowed) {
                text.push_str("[This folder has more.]\n");
            }
            continue;
        };
        let below = entry.is_folder.then(|| listing.folder.open_dir(name).and_then(Listing::new));
        let before = text.len();
        let _ = write!(text, "{:indent$}{entry}", "", indent = 2 * open.len());
        match below {
            Some(Ok(below)) if open.len() < DEEPEST_TREE => open.push(below),
            Some(_) => text.push_str(" [not listed]"),
            None => {}
        }
        text.push('\n');
        if text.len() > most_bytes {
            text.truncate(before);
            text.push_str("[Cut at `limits.output`. list_files shows one folder at a time.]\n");
            break;
        }
    }
    Ok(text)
}
