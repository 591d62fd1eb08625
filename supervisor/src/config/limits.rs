//! The `limits` section, and the variables that override it.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;

use super::Context;
use super::units::{Size, Span, show_span};

/// Sizes are in bytes. No timeout is above `max_timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For a call that names no timeout.
    pub timeout: Duration,
    /// `timeout`, unless `JUST_BASH_MAX_DURATION_MS` is set.
    pub bash_timeout: Duration,
    /// `timeout`, unless `HEIMDALL_PYTHON_EXECUTION_TIMEOUT_MS` is set.
    pub python_timeout: Duration,
    pub max_timeout: Duration,
    pub memory: u64,
    pub processes: u64,
    pub file_size: u64,
    pub workspace_size: u64,
    pub output: usize,
    /// How many sessions may be open, and how long one lasts without a call.
    pub sessions: usize,
    pub session_idle: Duration,
}

impl Limits {
    /// The part that workers enforce.
    pub fn for_jobs(&self) -> heimdall_proto::Limits {
        heimdall_proto::Limits { memory: self.memory, processes: self.processes, file_size: self.file_size }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSection {
    timeout: Option<Span>,
    max_timeout: Option<Span>,
    memory: Option<Size>,
    processes: Option<NonZeroU32>,
    file_size: Option<Size>,
    workspace_size: Option<Size>,
    output: Option<Size>,
    sessions: Option<usize>,
    session_idle: Option<Span>,
}

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
const WORKSPACE_SIZE: u64 = 10 << 30;
const SESSIONS: usize = 8;
const SESSION_IDLE: Duration = Duration::from_secs(30 * 60);
const OUTPUT: u64 = 32 << 10;

impl LimitsSection {
    pub fn check(self, context: &Context) -> Result<Limits> {
        let timeout = match (self.timeout, self.max_timeout) {
            (Some(Span(timeout)), Some(Span(most))) => {
                let (shown, most_shown) = (show_span(timeout), show_span(most));
                ensure!(timeout <= most, "`limits.timeout` ({shown}) is above `limits.max_timeout` ({most_shown})");
                timeout
            }
            (Some(Span(timeout)), None) => timeout,
            (None, most) => most.map_or(TIMEOUT, |Span(most)| most.min(TIMEOUT)),
        };
        let timeout_from = |name| -> Result<Duration> {
            let milliseconds = context.count_variable(name, "milliseconds")?;
            Ok(milliseconds.map_or(timeout, Duration::from_millis).min(Span::LONGEST))
        };
        let size_from = |name: &str, setting: Option<Size>, default: u64| -> Result<u64> {
            let variable = context.setting(name).map(Size::try_from).transpose();
            let size = variable.map_err(|error| anyhow!(error)).with_context(|| name.to_owned())?.or(setting);
            Ok(size.map_or(default, |Size(bytes)| bytes))
        };
        let bash_timeout = timeout_from("JUST_BASH_MAX_DURATION_MS")?;
        let python_timeout = timeout_from("HEIMDALL_PYTHON_EXECUTION_TIMEOUT_MS")?;
        let max_timeout = self.max_timeout.map_or(MAX_TIMEOUT, |Span(most)| most);
        let defaults = heimdall_proto::Limits::default();
        Ok(Limits {
            timeout,
            bash_timeout,
            python_timeout,
            max_timeout: max_timeout.max(timeout).max(bash_timeout).max(python_timeout),
            memory: self.memory.map_or(defaults.memory, |Size(bytes)| bytes),
            processes: self.processes.map_or(defaults.processes, |count| count.get().into()),
            file_size: size_from("HEIMDALL_MAX_FILE_SIZE", self.file_size, defaults.file_size)?,
            workspace_size: size_from("HEIMDALL_MAX_WORKSPACE_SIZE", self.workspace_size, WORKSPACE_SIZE)?,
            output: size_from("JUST_BASH_MAX_OUTPUT_BYTES", self.output, OUTPUT)?.try_into()?,
            sessions: self.sessions.unwrap_or(SESSIONS),
            session_idle: self.session_idle.map_or(SESSION_IDLE, |Span(idle)| idle),
        })
    }
}
