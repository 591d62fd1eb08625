//! One session: its requests in turn, and the database connection that serves them.

use std::sync::Arc;

use heimdall_proto::Channel;
use heimdall_proto::sql::{Answer, Failure, Request, Setup, Summary, Task};
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use super::schema::Schema;
use super::{inspect, query};
use crate::drivers::{self, Driver, DriverError, Result};

pub struct Session {
    setup: Setup,
    schema: Arc<Schema>,
    cancel: CancellationToken,
    driver: Option<Box<dyn Driver>>,
}

/// Everything that one try at a request works with.
pub struct Attempt<'a> {
    pub setup: &'a Setup,
    pub schema: &'a Schema,
    pub driver: &'a mut dyn Driver,
    pub outbox: &'a mut Outbox,
    pub cancel: &'a CancellationToken,
    pub timeout: std::time::Duration,
    /// The answer is for the owner, who may know of hidden tables.
    pub is_verifying: bool,
    pub progress: Progress,
    /// A statement was left unfinished, so the connection cannot be used again.
    pub abandoned: bool,
}

/// How far a write has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    NothingWritten,
    Writing,
    Committing,
}

impl Session {
    pub fn new(setup: Setup, schema: Arc<Schema>, cancel: CancellationToken) -> Self {
        Self { setup, schema, cancel, driver: None }
    }

    pub fn serve(mut self, channel: Channel) {
        let mut outbox = Outbox { channel, started: false };
        let mut sent_version = self.setup.baseline.as_ref().map_or(0, |baseline| baseline.version);
        while let Ok(request) = outbox.channel.receive::<Request>() {
            outbox.started = false;
            let ending = self.answer(&request, &mut outbox).map_or_else(Answer::Failed, Answer::Done);
            // Each session sends each version, since the first to do so may have been cancelled.
            if let Some(baseline) = self.schema.baseline_after(sent_version) {
                sent_version = baseline.version;
                let _ = outbox.send(&Answer::Baseline(baseline));
            }
            if outbox.send(&ending).is_err() {
                return;
            }
        }
    }

    fn answer(&mut self, request: &Request, outbox: &mut Outbox) -> std::result::Result<Summary, Failure> {
        let was_connected = self.driver.is_some();
        let (mut result, mut progress) = self.attempt(request, outbox);
        // The server may have restarted since this connection was last used.
        let harmless = progress == Progress::NothingWritten && !outbox.started;
        if matches!(result, Err(DriverError::Lost(_))) && was_connected && harmless {
            (result, progress) = self.attempt(request, outbox);
        }
        result.map_err(|error| match (error, progress) {
            (DriverError::Lost(_) | DriverError::Cancelled, Progress::Committing) => Failure::Other(
                "no answer came to the commit, so the write may or may not have happened; it was not repeated. \
                 Check with a read before sending it again"
                    .into(),
            ),
            (DriverError::Cancelled, _) => Failure::Cancelled,
            (DriverError::Unreachable(cause), _) => Failure::Unreachable(cause),
            _ if self.cancel.is_cancelled() && progress != Progress::Committing => Failure::Cancelled,
            (DriverError::Lost(cause), Progress::Writing) => Failure::Other(format!(
                "the connection was lost before the write was committed ({cause}); it was not repeated"
            )),
            (DriverError::Lost(cause), _) => Failure::Other(format!("the connection was lost ({cause}); try again")),
            (error, _) => Failure::Other(error.to_string()),
        })
    }

    fn attempt(&mut self, request: &Request, outbox: &mut Outbox) -> (Result<Summary>, Progress) {
        let mut driver = match self.driver.take().map_or_else(|| drivers::connect(&self.setup, &self.cancel), Ok) {
            Ok(driver) => driver,
            Err(error) => return (Err(error), Progress::NothingWritten),
        };
        let mut attempt = Attempt {
            setup: &self.setup,
            schema: &self.schema,
            driver: &mut *driver,
            outbox,
            cancel: &self.cancel,
            timeout: request.timeout,
            is_verifying: matches!(request.task, Task::Verify { .. }),
            progress: Progress::NothingWritten,
            abandoned: false,
        };
        let result = drivers::without_panic(|| match &request.task {
            Task::Query(query) => query::run(&mut attempt, query),
            Task::Inspect { filter, detail_limit } => inspect::tables(&mut attempt, filter.as_deref(), *detail_limit),
            Task::Verify { reads } => inspect::verify(&mut attempt, reads),
        });
        let (progress, abandoned) = (attempt.progress, attempt.abandoned);
        match &result {
            Err(DriverError::Lost(_)) => {}
            Err(DriverError::Cancelled) => driver.abort(),
            _ if abandoned => driver.abort(),
            _ => self.driver = driver.rollback().is_ok().then_some(driver),
        }
        (result, progress)
    }
}
