//! JSON-RPC over a pair of byte streams, one message or batch to a line.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::lines::Lines;
use super::message::{self, Incoming};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub struct LineTransport {
    input: FramedRead<Input, Lines>,
    writer: Arc<Mutex<Writer>>,
    received: VecDeque<ClientJsonRpcMessage>,
    batches: Vec<Batch>,
    /// Until the server asks something, responses are dropped: rmcp ends the session over one before the handshake.
    has_asked: bool,
    /// Fires when the input ends or the output breaks.
    pub ended: CancellationToken,
}

/// Revision 2025-03-26 lets a client send an array of requests, which gets one array of responses.
#[derive(Default)]
struct Batch {
    awaited: HashSet<RequestId>,
    responses: Vec<Value>,
}

struct Writer {
    output: Output,
    unsent: Bytes,
}

impl Writer {
    /// Safe to cancel: the rest of a line that was begun goes out before the next.
    async fn write(&mut self, line: Bytes) -> io::Result<()> {
        self.output.write_all_buf(&mut self.unsent).await?;
        self.unsent = line;
        self.output.write_all_buf(&mut self.unsent).await?;
        self.unsent = Bytes::new();
        self.output.flush().await
    }
}

impl LineTransport {
    pub fn new(input: Input, output: Output) -> Self {
        Self {
            input: FramedRead::new(input, Lines::default()),
            writer: Arc::new(Mutex::new(Writer { output, unsent: Bytes::new() })),
            received: VecDeque::new(),
            batches: Vec::new(),
            has_asked: false,
            ended: CancellationToken::new(),
        }
    }

    fn write(&self, line: serde_json::Result<Vec<u8>>) -> impl Future<Output = io::Result<()>> + use<> {
        let (writer, ended) = (self.writer.clone(), self.ended.clone());
        async move { writer.lock().await.write(line?.into()).await.inspect_err(|_| ended.cancel()) }
    }

    fn accept(&mut self, incoming: Incoming, batch: Option<&mut Batch>) {
        match (incoming, batch) {
            (Incoming::Ignored, _) => {}
            (Incoming::Refused(response), Some(batch)) => batch.responses.push(response),
            (Incoming::Refused(response), None) => drop(tokio::spawn(self.write(to_line(&response)))),
            (Incoming::Batch(items), _) => {
                let mut batch = Batch::default();
                items.into_iter().for_each(|item| self.accept(item, Some(&mut batch)));
                self.batches.push(batch);
            }
            (Incoming::Message(message), batch) => {
                match &*message {
                    JsonRpcMessage::Request(request) => {
                        batch.into_iter().for_each(|batch| _ = batch.awaited.insert(request.id.clone()));
                    }
                    JsonRpcMessage::Notification(message) => {
                        if let ClientNotification::CancelledNotification(cancelled) = &message.notification
                            && let Some(id) = &cancelled.params.request_id
                        {
                            self.batches.iter_mut().chain(batch).for_each(|batch| _ = batch.awaited.remove(id));
                        }
                    }
                    _ if !self.has_asked => return,
                    _ => {}
                }
                self.received.push_back(*message);
            }
        }
    }

    /// The lines that answer every batch that waits for nothing more.
    fn finished_batches(&mut self) -> serde_json::Result<Vec<u8>> {
        let finished = self.batches.extract_if(.., |batch| batch.awaited.is_empty());
        let lines = finished.filter(|batch| !batch.responses.is_empty()).map(|batch| to_line(&batch.responses));
        Ok(lines.collect::<serde_json::Result<Vec<_>>>()?.concat())
    }
}

fn to_line(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    Ok(line)
}

impl Transport<RoleServer> for LineTransport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let id = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(_) => {
                self.has_asked = true;
                None
            }
            JsonRpcMessage::Notification(_) => None,
        };
        let batch = id.and_then(|id| self.batches.iter_mut().find_map(|it| it.awaited.remove(id).then_some(it)));
        let line = match batch {
            None => to_line(&message),
            Some(batch) => {
                batch.responses.extend(serde_json::to_value(&message));
                self.finished_batches()
            }
        };
        let writing = self.write(line);
        async move {
            let written = writing.await;
            // Freeing a large result takes a while, for which the client need not wait.
            drop(message);
            written
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while self.received.is_empty() {
            let Some(Ok(line)) = self.input.next().await else {
                self.ended.cancel();
                return None;
            };
            self.accept(message::parse(&line), None);
            if self.batches.iter().any(|batch| batch.awaited.is_empty()) {
                let lines = self.finished_batches();
                tokio::spawn(self.write(lines));
            }
        }
        self.received.pop_front()
    }

    async fn close(&mut self) -> io::Result<()> {
        // Refusals are written by tasks of their own, which must get their turn first.
        tokio::task::yield_now().await;
        self.write(Ok(Vec::new())).await
    }
}
