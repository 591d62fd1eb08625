//! A running server and its client. Threads can share one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{PATIENCE, Reply, Setup, wait_until};

/// Derefs to its [`Setup`], for `workspace()`, `workspace_file()`, `root()` and the rest.
pub struct Server {
    child: Mutex<Child>,
    stdin: Mutex<Option<ChildStdin>>,
    inbox: Arc<(Mutex<Inbox>, Condvar)>,
    stderr: tempfile::NamedTempFile,
    next_id: AtomicU64,
    setup: Setup,
}

#[derive(Default)]
struct Inbox {
    messages: Vec<Value>,
    /// Why no more will come.
    closed: Option<String>,
}

/// The id of a request that has been sent.
#[derive(Clone, Copy, Debug)]
pub struct Pending(pub u64);

impl Server {
    /// A server with no configuration.
    #[track_caller]
    pub fn start() -> Self {
        Setup::new().start()
    }

    /// Starts `command`, which is [`Setup::command`] or a wrapper around it. There is no handshake yet.
    pub fn spawn(setup: Setup, mut command: Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let (stdin, stdout) = (child.stdin.take(), child.stdout.take().unwrap());
        let inbox = Arc::new((Mutex::new(Inbox::default()), Condvar::new()));
        let shared = inbox.clone();
        std::thread::spawn(move || {
            let mut closed = "the server closed its stdout".to_owned();
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                match serde_json::from_str::<Value>(&line) {
                    Ok(message) if message["jsonrpc"] == "2.0" || message[0]["jsonrpc"] == "2.0" => {
                        shared.0.lock().unwrap().messages.push(message);
                    }
                    _ => {
                        closed = format!("the server wrote a line that is not JSON-RPC: {line}");
                        break;
                    }
                }
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().closed = Some(closed);
            shared.1.notify_all();
        });
        Self { child: child.into(), stdin: stdin.into(), inbox, stderr, next_id: 1.into(), setup }
    }

    /// The handshake. Returns the server's result.
    #[track_caller]
    pub fn initialize(&self, revision: &str, capabilities: Value) -> Value {
        let client = json!({"name": "tests", "version": "0"});
        let params = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": client});
        let result = self.result("initialize", params);
        self.notify("notifications/initialized", json!({}));
        result
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.wait(self.send(tool, arguments))
    }

    #[track_caller]
    pub fn bash(&self, command: &str) -> Reply {
        self.call("execute_bash", json!({"command": command}))
    }

    #[track_caller]
    pub fn python(&self, code: &str) -> Reply {
        self.call("execute_python", json!({"code": code}))
    }

    /// `namespaces` or `landlock`.
    #[track_caller]
    pub fn tier(&self) -> String {
        self.call("sandbox_status", json!({})).ok().str("tier").to_owned()
    }

    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        self.result("tools/list", json!({}))["tools"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Starts a call, for [`Self::wait`] or [`Self::cancel`].
    pub fn send(&self, tool: &str, arguments: Value) -> Pending {
        self.send_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn wait(&self, pending: Pending) -> Reply {
        Reply::from_response(self.response(pending))
    }

    pub fn cancel(&self, pending: Pending) {
        self.notify("notifications/cancelled", json!({"requestId": pending.0}));
    }

    /// The whole response, with its `result` or `error`.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.response(self.send_request(method, params))
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn result(&self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response["result"].is_object(), "{method} failed: {response}");
        response["result"].take()
    }

    pub fn send_request(&self, method: &str, params: Value) -> Pending {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.send_line(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string());
        Pending(id)
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends these bytes and a newline. If the server has gone, the wait that follows says why.
    pub fn send_line(&self, line: impl AsRef<[u8]>) {
        let mut stdin = self.stdin.lock().unwrap();
        let _ = stdin.as_mut().expect("stdin is open").write_all(&[line.as_ref(), b"\n"].concat());
    }

    #[track_caller]
    pub fn response(&self, pending: Pending) -> Value {
        self.receive(|message| message["id"] == pending.0 && message["method"].is_null())
    }

    /// Waits for a message of any kind, and takes it.
    #[track_caller]
    pub fn receive(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let waiting = |inbox: &mut Inbox| inbox.closed.is_none() && !inbox.messages.iter().any(&wanted);
        let (mut inbox, _) = self.inbox.1.wait_timeout_while(self.inbox.0.lock().unwrap(), PATIENCE, waiting).unwrap();
        if let Some(index) = inbox.messages.iter().position(&wanted) {
            return inbox.messages.remove(index);
        }
        let why = inbox.closed.clone().unwrap_or("no answer came".to_owned());
        drop(inbox);
        panic!("{why}; its stderr:\n{}", self.stderr());
    }

    /// The messages that have arrived and that nothing has taken.
    pub fn unread(&self) -> Vec<Value> {
        self.inbox.0.lock().unwrap().messages.clone()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.stderr.path()).unwrap()).into_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn close_stdin(&self) {
        self.stdin.lock().unwrap().take();
    }

    /// Does nothing once the server has ended, when its id may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        let status = || self.child.lock().unwrap().try_wait().unwrap();
        wait_until("the server ends", || status().is_some());
        status().unwrap()
    }
}

impl std::ops::Deref for Server {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's stderr:\n{}", self.stderr());
            self.signal(Signal::SIGKILL);
        }
        self.close_stdin();
        self.signal(Signal::SIGTERM);
        self.wait_for_exit();
    }
}
