//! The answer to one request, as it arrives. The service is confined because it may be subverted, so what it sends is
//! bounded in time and size, and a frame out of turn ends its session.

use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use heimdall_proto::MAX_FRAME_BYTES;
use heimdall_proto::sql::{Answer, Column, Failure, Summary, Value, row_size};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::{Error, Link, Session, lock};

/// How long a cancelled statement is given to stop, and to say whether it was too late.
const GRACE: Duration = Duration::from_secs(3);

/// Waking an idle processor takes as long as a short statement does, and an answer through the relay needs three wake-ups.
const AWAKE: Duration = Duration::from_micros(1000);

/// Keeps the runtime polling, but gives way to any other thread. Never returns.
async fn stay_awake(until: Instant) -> std::convert::Infallible {
    while Instant::now() < until {
        std::thread::yield_now();
        tokio::task::yield_now().await;
    }
    std::future::pending().await
}

pub struct Answers {
    link: Arc<Link>,
    /// Until the last part.
    session: Option<Session>,
    asked_at: Instant,
    deadline: Instant,
    timed_out: bool,
    is_write: bool,
    width: Option<usize>,
    _place: OwnedSemaphorePermit,
}

#[derive(Debug)]
pub enum Part {
    /// First, in a result with rows.
    Columns(Vec<Column>),
    /// Each has one value for each column.
    Rows(Vec<Vec<Value>>),
    /// A piece of an export.
    Bytes(Vec<u8>),
    Document(String),
    /// Last. Until it comes, the statement may still fail.
    Done(Summary),
}

/// A whole result.
#[derive(Debug, Default)]
pub struct Table {
    pub columns: Option<Vec<Column>>,
    pub rows: Vec<Vec<Value>>,
    pub summary: Summary,
}

impl Answers {
    pub(super) fn new(link: Arc<Link>, session: Session, place: OwnedSemaphorePermit, is_write: bool) -> Self {
        let asked_at = Instant::now();
        let deadline = asked_at + link.database.read_timeout;
        Self {
            link,
            session: Some(session),
            asked_at,
            deadline,
            timed_out: false,
            is_write,
            width: None,
            _place: place,
        }
    }

    pub async fn next(&mut self) -> Result<Part, Error> {
        loop {
            let Some(session) = &mut self.session else { return Err(self.gone()) };
            // A timeout alone would never fire while frames keep coming.
            let received = match Instant::now() < self.deadline {
                true => tokio::select! {
                    biased;
                    received = timeout_at(self.deadline, session.channel.receive()) => received.ok(),
                    never = stay_awake(self.asked_at + AWAKE) => match never {},
                },
                false => None,
            };
            let answer = match received {
                Some(answer) => answer.map_err(|_| self.gone())?,
                None if self.timed_out && self.is_write => return Err(Error::Unanswered),
                None if self.timed_out => return Err(self.failure(Failure::Cancelled)),
                None => {
                    let _ = session.socket.shutdown(Shutdown::Write);
                    (self.timed_out, self.deadline) = (true, Instant::now() + GRACE);
                    continue;
                }
            };
            return match answer {
                Answer::Baseline(baseline) => {
                    let mut known = lock(&self.link.baseline);
                    *known = known.take().filter(|known| known.version > baseline.version).or(Some(baseline));
                    continue;
                }
                Answer::Columns(columns) if self.width.replace(columns.len()).is_none() => Ok(Part::Columns(columns)),
                Answer::Rows(rows) if rows.iter().all(|row| Some(row.len()) == self.width) => Ok(Part::Rows(rows)),
                Answer::Bytes(bytes) => Ok(Part::Bytes(bytes)),
                Answer::Document(json) => Ok(Part::Document(json)),
                Answer::Done(summary) => {
                    self.release();
                    Ok(Part::Done(summary))
                }
                Answer::Failed(failure) => {
                    self.release();
                    Err(self.failure(failure))
                }
                Answer::Columns(_) | Answer::Rows(_) => {
                    self.session = None;
                    Err(self.gone())
                }
            };
        }
    }

    pub async fn table(mut self) -> Result<Table, Error> {
        let (mut table, mut bytes) = (Table::default(), 0);
        loop {
            match self.next().await? {
                Part::Columns(columns) => table.columns = Some(columns),
                Part::Rows(rows) => {
                    bytes += rows.iter().map(|row| row_size(row)).sum::<usize>();
                    if bytes > MAX_FRAME_BYTES {
                        let limit = MAX_FRAME_BYTES >> 20;
                        return Err(Error::Failed(format!(
                            "the result is over {limit} MiB; select less, or use `save_as`"
                        )));
                    }
                    table.rows.extend(rows);
                }
                Part::Done(summary) => return Ok(Table { summary, ..table }),
                Part::Bytes(_) | Part::Document(_) => return Err(self.gone()),
            }
        }
    }

    pub async fn document(mut self) -> Result<serde_json::Map<String, serde_json::Value>, Error> {
        let Part::Document(json) = self.next().await? else { return Err(self.gone()) };
        let Part::Done(_) = self.next().await? else { return Err(self.gone()) };
        serde_json::from_str(&json).map_err(|_| self.gone())
    }

    fn release(&mut self) {
        lock(&self.link.idle).extend(self.session.take().filter(|_| !self.timed_out));
    }

    fn gone(&self) -> Error {
        Error::WorkerGone(self.link.database.id.clone())
    }

    fn failure(&self, failure: Failure) -> Error {
        let (database, outage) = (&self.link.database, lock(&self.link.outage).clone());
        let unreachable = |cause| Error::Unreachable { id: database.id.clone(), cause };
        match (failure, outage) {
            (Failure::Unreachable(cause), outage) => unreachable(outage.unwrap_or(cause)),
            (Failure::Cancelled, _) => Error::TimedOut(database.read_timeout),
            (Failure::Other(message), _) => Error::Failed(message),
        }
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        *lock(&self.link.last_used) = Instant::now();
    }
}

impl Table {
    /// `columns`, `rows` and `truncated`; for a write, `affected`, and the others only if it returned rows.
    pub fn into_json(self, write: bool) -> serde_json::Map<String, serde_json::Value> {
        let mut json = serde_json::Map::new();
        if write {
            json.insert("affected".into(), self.summary.affected.into());
        }
        if !write || self.columns.is_some() {
            let cell = |value| match value {
                Value::Text(text) => text.into(),
                other => serde_json::to_value(other.as_json()).unwrap_or_default(),
            };
            let rows = self.rows.into_iter().map(|row| row.into_iter().map(cell).collect::<serde_json::Value>());
            json.insert("columns".into(), self.columns.into_iter().flatten().map(|column| column.name).collect());
            json.insert("rows".into(), rows.collect());
            json.insert("truncated".into(), self.summary.truncated.into());
        }
        json
    }
}
