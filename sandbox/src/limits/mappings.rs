//! Bounds the size of a job's anonymous shared memory.
//!
//! One mapped page keeps all of such an object, and `/proc` does not show its size. But it never grows past the length
//! that was first mapped, and the broker hears of every large one.

use std::sync::atomic::{AtomicU64, Ordering};

/// This many mappings that the broker does not hear of fit in the limit.
const SMALL_MAPPINGS: u64 = 64;

pub(crate) struct SharedMappings {
    /// The longest that can be made unheard.
    unheard: u64,
    longest: AtomicU64,
}

/// The broker hears of those that are longer than this.
pub(crate) fn longest_unheard(memory_limit: u64) -> u64 {
    memory_limit / SMALL_MAPPINGS
}

impl SharedMappings {
    pub fn new(memory_limit: u64, has_broker: bool) -> Self {
        Self { unheard: if has_broker { longest_unheard(memory_limit) } else { u64::MAX }, longest: 0.into() }
    }

    pub fn note(&self, length: u64) {
        self.longest.fetch_max(length, Ordering::SeqCst);
    }

    /// For when no process that made one is left.
    pub(super) fn forget(&self) {
        self.longest.store(0, Ordering::SeqCst);
    }

    /// The most that this many objects can hold.
    pub(super) fn most_in(&self, objects: usize) -> u64 {
        self.longest.load(Ordering::SeqCst).max(self.unheard).saturating_mul(objects as u64)
    }
}
