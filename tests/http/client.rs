//! A small HTTP/1.1 client, so that a test decides every byte that is sent.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{PATIENCE, Reply};

pub const NEWEST: &str = "2026-07-28";

#[derive(Clone)]
pub struct Request {
    pub line: String,
    pub headers: BTreeMap<&'static str, String>,
    pub body: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// One connection, with a token and perhaps a session.
pub struct Client {
    pub stream: BufReader<TcpStream>,
    token: String,
    /// The revision and the id. Without one, requests are of the newest revision.
    pub session: Option<(String, String)>,
    pub capabilities: Value,
    next_id: u64,
}

impl Request {
    pub fn new(method: &str, path: &str) -> Self {
        let headers = [("host", "localhost".to_owned())].into();
        Self { line: format!("{method} {path} HTTP/1.1"), headers, body: String::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.insert(name, value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.with("authorization", format!("Bearer {token}"))
    }

    pub fn text(&self) -> String {
        let mut headers = self.headers.clone();
        if !headers.contains_key("transfer-encoding") {
            headers.entry("content-length").or_insert(self.body.len().to_string());
        }
        let headers = String::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        format!("{}\r\n{headers}\r\n{}", self.line, self.body)
    }
}

impl Response {
    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let status = line(stream)?.split(' ').nth(1).and_then(|code| code.parse().ok()).unwrap();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = line(stream)?.split_once(": ") {
            headers.insert(name.to_ascii_lowercase(), value.to_owned());
        }
        let mut body = Vec::new();
        if headers.contains_key("transfer-encoding") {
            loop {
                let size = u64::from_str_radix(&line(stream)?, 16).unwrap();
                stream.take(size).read_to_end(&mut body)?;
                line(stream)?;
                if size == 0 {
                    break;
                }
            }
        } else if let Some(length) = headers.get("content-length") {
            stream.take(length.parse().unwrap()).read_to_end(&mut body)?;
        }
        Ok(Self { status, headers, body: String::from_utf8(body).unwrap() })
    }

    /// The one JSON message, or each of an event stream's.
    pub fn messages(&self) -> Vec<Value> {
        match self.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream") {
            true => {
                self.body.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect()
            }
            false => serde_json::from_str(&self.body).into_iter().collect(),
        }
    }

    #[track_caller]
    pub fn message(&self) -> Value {
        self.messages().pop().unwrap_or_else(|| panic!("no message in {self:?}"))
    }
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

impl Client {
    pub fn connect(port: u16, token: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self {
            stream: BufReader::new(stream),
            token: token.to_owned(),
            session: None,
            capabilities: json!({}),
            next_id: 0,
        }
    }

    /// The handshake of an older revision.
    #[track_caller]
    pub fn in_session(mut self, revision: &str) -> Self {
        let client = json!({"name": "tests", "version": "0"});
        let params = json!({"protocolVersion": revision, "capabilities": self.capabilities, "clientInfo": client});
        let response =
            self.exchange(&self.post(&json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})));
        assert_eq!(response.message()["result"]["protocolVersion"], revision);
        self.session = Some((revision.to_owned(), response.headers["mcp-session-id"].clone()));
        assert_eq!(self.notify("notifications/initialized", json!({})).status, 202);
        self
    }

    pub fn post(&self, message: &Value) -> Request {
        let mut request = Request::new("POST", "/mcp").bearer(&self.token).with("content-type", "application/json");
        request.body = message.to_string();
        if let Some((revision, id)) = &self.session {
            request = request.with("mcp-protocol-version", revision).with("mcp-session-id", id);
        }
        request.with("accept", "application/json, text/event-stream")
    }

    pub fn request(&mut self, method: &str, mut params: Value) -> Request {
        self.next_id += 1;
        if self.session.is_some() {
            return self.post(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}));
        }
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = NEWEST.into();
        params["_meta"]["io.modelcontextprotocol/clientInfo"] = json!({"name": "tests", "version": "0"});
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        let request = self.post(&json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}));
        let name = params["name"].as_str().or(params["uri"].as_str());
        let request = request.with("mcp-protocol-version", NEWEST).with("mcp-method", method);
        name.into_iter().fold(request, |request, name| request.with("mcp-name", name))
    }

    pub fn send(&mut self, request: &Request) {
        self.stream.get_mut().write_all(request.text().as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn exchange(&mut self, request: &Request) -> Response {
        self.send(request);
        Response::read(&mut self.stream).unwrap()
    }

    pub fn notify(&mut self, method: &str, params: Value) -> Response {
        self.exchange(&self.post(&json!({"jsonrpc": "2.0", "method": method, "params": params})))
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Response {
        let request = self.request(method, params);
        self.exchange(&request)
    }

    /// Starts a call, for [`Self::finish`].
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let request = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        self.send(&request);
        self.next_id
    }

    #[track_caller]
    pub fn finish(&mut self) -> Reply {
        let message = Response::read(&mut self.stream).unwrap().message();
        assert_eq!(message["id"], self.next_id, "{message}");
        Reply::from_response(message)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        self.begin(tool, arguments);
        self.finish()
    }

    #[track_caller]
    pub fn bash(&mut self, command: &str) -> Reply {
        self.call("execute_bash", json!({"command": command}))
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        let tools = self.ask("tools/list", json!({})).message()["result"]["tools"].take();
        tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the server has closed the connection, and returns what it sent first.
    pub fn closed(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.stream.read_to_end(&mut rest) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}
