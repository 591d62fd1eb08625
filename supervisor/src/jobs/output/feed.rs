//! The output of a background job that nobody has read yet.

use std::sync::{Mutex, MutexGuard, PoisonError};

use heimdall_proto::{Report, Stream};

use super::{Capture, Captured, Sink, Spills};

#[derive(Default)]
pub struct Feed(Mutex<Option<Unread>>);

struct Unread {
    capture: Capture,
    limit: usize,
    spills: Spills,
    /// For each stream, the start of a character whose end has not come. A read must not split it.
    partial: [Vec<u8>; 2],
}

impl Feed {
    pub(in crate::jobs) fn open(&self, limit: usize, spills: Spills) {
        let capture = Capture::new(limit, spills.clone());
        *self.lock() = Some(Unread { capture, limit, spills, partial: Default::default() });
    }

    /// What has come since the last read.
    pub fn read(&self) -> Option<Captured> {
        let mut unread = self.lock();
        let Unread { capture, limit, spills, .. } = unread.as_mut()?;
        Some(std::mem::replace(capture, Capture::new(*limit, spills.clone())).finish(Report::default()))
    }

    /// All that is left, for the job's last reply.
    pub(in crate::jobs) fn close(&self) -> Option<Capture> {
        let Unread { mut capture, partial: [stdout, stderr], .. } = self.lock().take()?;
        capture.write(Stream::Stdout, &stdout);
        capture.write(Stream::Stderr, &stderr);
        Some(capture)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Unread>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sink for &Feed {
    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        if let Some(Unread { capture, partial, .. }) = self.lock().as_mut() {
            let pending = &mut partial[stream as usize];
            pending.extend(bytes);
            let last_bytes = &pending[pending.len().saturating_sub(3)..];
            let whole = pending.len() - last_bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            capture.write(stream, &pending[..whole]);
            pending.drain(..whole);
        }
    }
}
