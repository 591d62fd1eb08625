//! Pipelines of statements in PostgreSQL's extended protocol.
//!
//! A caller's statement is unnamed, so poolers can pass it on; the server takes only one per message, so none can be
//! stacked; and parameters and results are text, so every type is exact without our knowing it.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use heimdall_proto::sql::{Column, Kind, Value};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{startup, values};
use crate::drivers::{DriverError, Result, Sink, error};

const READ_BYTES: usize = 64 << 10;
const MOST_KEPT: usize = 64;

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Wire {
    stream: Box<dyn Stream>,
    received: BytesMut,
    pub queued: BytesMut,
    /// The hash of the server's certificate, on a TLS connection.
    pub end_point: Option<Vec<u8>>,
    pub cancel_key: (i32, i32),
    pub in_transaction: bool,
    /// Something was sent whose answer has not ended.
    pub busy: bool,
    /// Our own statements that the server has prepared, each under its position. `None` behind a pooler, where the next
    /// transaction may get another server process.
    pub kept: Option<Vec<String>>,
}

/// What the described statement of a pipeline came to.
#[derive(Default)]
pub struct Outcome {
    pub affected: u64,
    pub parameter_types: Vec<Oid>,
}

impl Wire {
    pub fn new(stream: impl Stream + 'static, end_point: Option<Vec<u8>>) -> Self {
        let (received, queued) = (BytesMut::new(), BytesMut::new());
        Self {
            stream: Box::new(stream),
            received,
            queued,
            end_point,
            cancel_key: (0, 0),
            in_transaction: false,
            busy: false,
            kept: None,
        }
    }

    /// Queues a statement of our own whose result is of no interest.
    pub fn queue_command(&mut self, sql: &str) -> Result<()> {
        let name = self.queue_own_parse(sql)?;
        self.queue_bind(&name, &[])?;
        Ok(frontend::execute("", 0, &mut self.queued)?)
    }

    /// As [`Self::queue_query`], for a statement of our own that is likely to come again.
    pub fn queue_own_query(&mut self, sql: &str) -> Result<()> {
        let name = self.queue_own_parse(sql)?;
        self.queue_described(&name, &[])
    }

    /// Queues the statement whose result [`Self::exchange`] gives.
    pub fn queue_query(&mut self, sql: &str, types: &[Oid], values: &[Option<String>]) -> Result<()> {
        self.queue_parse(sql, types)?;
        self.queue_described("", values)
    }

    fn queue_described(&mut self, name: &str, values: &[Option<String>]) -> Result<()> {
        self.queue_bind(name, values)?;
        frontend::describe(b'P', "", &mut self.queued)?;
        // A row limit here would rule out parallel plans.
        Ok(frontend::execute("", 0, &mut self.queued)?)
    }

    pub fn queue_parse(&mut self, sql: &str, types: &[Oid]) -> Result<()> {
        let queued = frontend::parse("", sql, types.iter().copied(), &mut self.queued);
        queued.map_err(|_| DriverError::Other("PostgreSQL cannot take a NUL character in a statement".into()))
    }

    /// Returns the statement's name.
    fn queue_own_parse(&mut self, sql: &str) -> Result<String> {
        let name = |position: usize| format!("heimdall_{position}");
        if let Some(kept) = &mut self.kept {
            if let Some(position) = kept.iter().position(|known| known == sql) {
                return Ok(name(position));
            }
            if kept.len() < MOST_KEPT {
                let name = name(kept.len());
                // The name may be that of a statement which was forgotten.
                frontend::close(b'S', &name, &mut self.queued)?;
                frontend::parse(&name, sql, [], &mut self.queued)?;
                kept.push(sql.to_owned());
                return Ok(name);
            }
        }
        self.queue_parse(sql, &[]).map(|()| String::new())
    }

    /// Drops what was queued and not sent.
    pub fn discard(&mut self) {
        if !self.queued.is_empty() {
            self.queued.clear();
            self.forget_kept();
        }
    }

    /// For when the server may have missed one of them.
    fn forget_kept(&mut self) {
        self.kept.iter_mut().for_each(Vec::clear);
    }

    pub fn queue_describe_parameters(&mut self) -> Result<()> {
        Ok(frontend::describe(b'S', "", &mut self.queued)?)
    }

    fn queue_bind(&mut self, name: &str, values: &[Option<String>]) -> Result<()> {
        let write = |value: &Option<String>, buffer: &mut BytesMut| {
            buffer.extend_from_slice(value.as_deref().unwrap_or_default().as_bytes());
            Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
        };
        let queued = frontend::bind("", name, [], values, write, [], &mut self.queued);
        queued.map_err(|_| DriverError::Other("there are too many parameters for PostgreSQL".into()))
    }

    /// Sends what is queued, and reads every answer. After an error the server skips the rest.
    pub async fn exchange(&mut self, sink: &mut dyn Sink) -> Result<Outcome> {
        frontend::sync(&mut self.queued);
        self.busy = true;
        self.flush().await?;
        let (mut outcome, mut failure, mut kinds) = (Outcome::default(), None, None::<Vec<Kind>>);
        loop {
            match self.receive().await? {
                Message::ParameterDescription(types) => outcome.parameter_types = types.parameters().collect()?,
                Message::RowDescription(description) => {
                    let column = |name: &str, oid| Column { name: name.to_owned(), kind: values::kind(oid) };
                    let columns: Vec<Column> =
                        description.fields().map(|field| Ok(column(field.name(), field.type_oid()))).collect()?;
                    kinds = Some(columns.iter().map(|column| column.kind).collect());
                    sink.columns(columns)?;
                }
                Message::NoData => kinds = Some(Vec::new()),
                Message::DataRow(row) => {
                    if let Some(kinds) = &kinds {
                        sink.row(decode(&row, kinds)?)?;
                    }
                }
                Message::CommandComplete(done) if kinds.take().is_some() => {
                    outcome.affected = done.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
                }
                Message::ErrorResponse(error) => {
                    self.forget_kept();
                    failure = Some(server_error(&error));
                }
                Message::ReadyForQuery(ready) => {
                    (self.busy, self.in_transaction) = (false, ready.status() != b'I');
                    return failure.map_or(Ok(outcome), Err);
                }
                _ => {}
            }
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.stream.write_all_buf(&mut self.queued).await?;
        Ok(self.stream.flush().await?)
    }

    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            match Message::parse(&mut self.received)? {
                Some(Message::ParameterStatus(setting)) => startup::check_setting(setting.name()?, setting.value()?)?,
                Some(Message::NoticeResponse(_)) => {}
                Some(message) => return Ok(message),
                None => {
                    self.received.reserve(READ_BYTES);
                    if self.stream.read_buf(&mut self.received).await? == 0 {
                        return Err(DriverError::Lost("the server closed the connection".into()));
                    }
                }
            }
        }
    }
}

fn decode(row: &DataRowBody, kinds: &[Kind]) -> io::Result<Vec<Value>> {
    let (mut values, mut ranges) = (Vec::with_capacity(kinds.len()), row.ranges());
    for kind in kinds {
        let range = ranges.next()?.ok_or(io::ErrorKind::InvalidData)?;
        values.push(range.map_or(Value::Null, |range| values::decode(*kind, &row.buffer()[range])));
    }
    Ok(values)
}

/// Leaves out the error's DETAIL and context, which print whole rows.
pub fn server_error(error: &ErrorResponseBody) -> DriverError {
    let field = |tag| {
        let found = error.fields().find(|field| Ok(field.type_() == tag)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    let code = field(b'C').unwrap_or_default();
    let kind = error::kind_of_state(&code);
    let hint = field(b'H').or_else(|| (kind == error::UNTYPED).then(|| kind.into()));
    let hint = hint.map(|hint| format!(". Hint: {hint}")).unwrap_or_default();
    let message = field(b'M').unwrap_or_default() + &hint;
    DriverError::Server { kind, code, message }
}
