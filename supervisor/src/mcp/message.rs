//! Turns a line into JSON-RPC messages, or into the error that answers it.
//!
//! rmcp's own reader leaves a malformed request unanswered, or answers it without its id, so the client waits for ever.

use std::borrow::Cow;

use memchr::memmem;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, RequestId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::lines::{Line, MAX_MESSAGE_BYTES};
use crate::config::units::show_size;
use crate::lenient::excerpt;

pub enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// The response to send in place of handling it.
    Refused(Value),
    Batch(Vec<Incoming>),
    Ignored,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

pub fn parse(line: &Line) -> Incoming {
    let bytes = match line {
        Line::Whole(bytes) => bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii(),
        Line::TooLong { head, tail } => {
            let limit = show_size(MAX_MESSAGE_BYTES as u64);
            let message = format!("the message is over the limit of {limit}; send the data in smaller parts");
            return refuse(id_at_either_end(head, tail), ErrorData::invalid_request(message, None));
        }
    };
    match bytes.first() {
        None => Incoming::Ignored,
        Some(b'[') => match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
            Ok(items) if items.is_empty() => refuse(None, ErrorData::invalid_request("the batch is empty", None)),
            Ok(items) => Incoming::Batch(items.iter().map(|item| parse_one(item.get().as_bytes())).collect()),
            Err(error) => unreadable(bytes, &error),
        },
        Some(_) => parse_one(bytes),
    }
}

fn parse_one(bytes: &[u8]) -> Incoming {
    let envelope: Envelope = match serde_json::from_slice(bytes) {
        Ok(envelope) => envelope,
        Err(error) => return unreadable(bytes, &error),
    };
    let is_response = envelope.result.is_some() || envelope.error.is_some();
    let (Some(id), Some(method)) = (envelope.id, envelope.method.as_deref()) else {
        return match serde_json::from_slice(bytes) {
            Ok(message) => Incoming::Message(message),
            // Neither a notification nor a response is ever answered.
            Err(_) if is_response || envelope.method.is_some() => Incoming::Ignored,
            Err(_) => {
                let id = envelope.id.and_then(|id| leading_id(id.get().as_bytes()));
                refuse(id, ErrorData::invalid_request("a request needs a `method`", None))
            }
        };
    };
    let Ok(id) = serde_json::from_str::<RequestId>(id.get()) else {
        return refuse(None, ErrorData::invalid_request("`id` must be a string or an integer", None));
    };
    if envelope.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
        return refuse(Some(id), ErrorData::invalid_request("`jsonrpc` must be \"2.0\"", None));
    }
    // Going by the method gives the precise error, and spares a call a trial of every other kind of request.
    let request = match method {
        "tools/call" => serde_json::from_slice(bytes).map(ClientRequest::CallToolRequest),
        "resources/read" => serde_json::from_slice(bytes).map(ClientRequest::ReadResourceRequest),
        "initialize" => serde_json::from_slice(bytes).map(ClientRequest::InitializeRequest),
        _ => serde_json::from_slice(bytes),
    };
    match request {
        Ok(request) => Incoming::Message(Box::new(ClientJsonRpcMessage::request(request, id))),
        Err(error) => {
            let message = format!("invalid `params` for {}: {}", excerpt(method), excerpt(&error.to_string()));
            refuse(Some(id), ErrorData::invalid_params(message, None))
        }
    }
}

fn unreadable(bytes: &[u8], error: &serde_json::Error) -> Incoming {
    let cause = excerpt(&error.to_string());
    let error = match error.is_data() {
        true => ErrorData::invalid_request(format!("this is not a JSON-RPC request: {cause}"), None),
        false => ErrorData::parse_error(format!("each line must be one JSON value, in UTF-8: {cause}"), None),
    };
    refuse(id_at_either_end(bytes, bytes), error)
}

fn refuse(id: Option<RequestId>, error: ErrorData) -> Incoming {
    Incoming::Refused(json!({"jsonrpc": "2.0", "id": id, "error": error}))
}

/// The id of a message that cannot be parsed, if it lies before the first nested object or after the last.
fn id_at_either_end(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    let before = head.strip_prefix(b"{")?.split(|byte| *byte == b'{').next()?;
    let after = tail.trim_ascii_end().strip_suffix(b"}").and_then(|tail| tail.rsplit(|byte| *byte == b'}').next());
    std::iter::once(before).chain(after).find_map(|members| {
        let key = b"\"id\"";
        let value = members[memmem::find(members, key)? + key.len()..].trim_ascii_start().strip_prefix(b":")?;
        leading_id(value)
    })
}

fn leading_id(json: &[u8]) -> Option<RequestId> {
    serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
}
