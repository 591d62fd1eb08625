//! How far the opening of a project has come.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_util::sync::CancellationToken;

/// Any call waits for a look at this many entries. Past that, only those that use the project do.
const FEW: usize = 5000;

#[derive(Default)]
pub struct Progress {
    looked_at: AtomicUsize,
    copied: AtomicUsize,
    to_copy: AtomicUsize,
    /// Fires once the work turns out to be long.
    pub long: CancellationToken,
}

impl Progress {
    pub fn looked_at(&self, entries: usize) {
        if self.looked_at.fetch_add(entries, Ordering::Relaxed) + entries > FEW {
            self.long.cancel();
        }
    }

    pub fn will_copy(&self, entries: usize) {
        self.to_copy.fetch_add(entries, Ordering::Relaxed);
    }

    /// A large file counts for as many small ones as would take the same time.
    pub fn copying(&self, bytes: u64) {
        self.copied.fetch_add(1, Ordering::Relaxed);
        self.looked_at((bytes >> 14) as usize);
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match [&self.copied, &self.to_copy].map(|count| count.load(Ordering::Relaxed)) {
            [copied, all] if copied < all => write!(f, "copying the project: {copied} of {all} entries"),
            _ => f.write_str("checking the project for changes"),
        }
    }
}
