//! The audit log: a line of JSON for each call, refusal, network decision, grant and commit.
//!
//! Each tenant has its own, so one that is busy cannot push out another's records.

mod call;
mod event;
mod file;
mod tally;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use serde::Serialize;

pub use self::event::Event;
use self::file::RotatingFile;
pub use self::tally::{BUCKETS, Tally};
use crate::config::Config;

pub struct AuditLog {
    /// `None` for what happens before a tenant is known.
    tenant: Option<String>,
    pid: u32,
    state: Mutex<State>,
}

struct State {
    file: RotatingFile,
    tally: Tally,
    failing: bool,
}

#[derive(Serialize)]
struct Record<'a> {
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    pid: u32,
    #[serde(flatten)]
    event: &'a Event<'a>,
    outcome: &'static str,
}

impl AuditLog {
    /// Nothing is opened until the first record.
    pub fn new(config: &Config, tenant: Option<&str>, folder: &Path) -> Arc<Self> {
        let file = RotatingFile::new(folder.to_owned(), config.audit.max_size.0);
        let state = State { file, tally: Tally::default(), failing: false }.into();
        Arc::new(Self { tenant: tenant.map(str::to_owned), pid: std::process::id(), state })
    }

    /// The kernel has the record when this returns, so it survives a crash of the server.
    pub fn record(&self, outcome: &'static str, event: &Event<'_>) {
        let time = humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
        let record = Record { time, tenant: self.tenant.as_deref(), pid: self.pid, event, outcome };
        let mut line = Vec::with_capacity(256);
        let encoded = serde_json::to_writer(&mut line, &record).map_err(Into::into);
        line.push(b'\n');

        let mut state = self.lock();
        state.tally.count(outcome, event);
        let written = encoded.and_then(|()| state.file.append(&line));
        if let Err(error) = &written {
            state.tally.lost += 1;
            if !state.failing {
                tracing::error!("audit records are being lost: cannot write {}: {error}", state.file.path(0).display());
            }
        }
        state.failing = written.is_err();
    }

    pub fn tally(&self) -> Tally {
        self.lock().tally.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
