//! The last few jobs, kept in memory for the page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use crate::jobs::{Completed, Language};
use crate::permissions::Pass;

const MOST_JOBS: usize = 20;
const MOST_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct History(Mutex<VecDeque<Arc<PastJob>>>);

pub struct PastJob {
    pub language: &'static str,
    pub code: String,
    pub stdout: String,
    pub stderr: String,
    pub notes: String,
    pub exit_code: i32,
    pub started: SystemTime,
    pub took: Duration,
}

impl PastJob {
    /// `code` is an [`excerpt`] already. The values of the job's variables are left out.
    pub fn new(language: Language, code: &str, started: SystemTime, done: &Completed, pass: &Pass) -> Self {
        let with = |text: &str, more: &Option<String>| {
            let more = more.as_deref().filter(|more| !text.contains(more)).unwrap_or_default();
            excerpt(&pass.without_values(text)) + &excerpt(&pass.without_values(more))
        };
        Self {
            language: language.name(),
            code: with(code, &None),
            stdout: with(&done.stdout, &done.report.result),
            stderr: with(&done.stderr, &done.report.error),
            notes: with(&done.notes.join("\n"), &None),
            exit_code: done.ending.exit_code(),
            started,
            took: started.elapsed().unwrap_or_default(),
        }
    }
}

impl History {
    pub fn record(&self, job: PastJob) {
        let mut jobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.truncate(MOST_JOBS - 1);
        jobs.push_front(job.into());
    }

    /// Newest first.
    pub fn jobs(&self) -> Vec<Arc<PastJob>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

/// As much of a job's code or output as is worth keeping.
pub fn excerpt(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MOST_BYTES)) {
        (all, "") => all.to_owned(),
        (front, _) => format!("{front}\n… (cut here)"),
    }
}
