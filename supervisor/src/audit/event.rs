//! What a record can say. No field holds an argument, a job's output, a URL's path or an error's text, so none can hold
//! a secret, a parameter or a row.

use std::net::SocketAddr;

use serde::Serialize;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    /// A call of a tool, or the reading of a resource.
    Call {
        tool: &'a str,
        ms: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        exit_code: Option<i64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        client: Option<SocketAddr>,
    },
    /// The end of a job that outlived its call.
    Job {
        language: &'static str,
        exit_code: i32,
    },
    /// A request or a connection that a job made.
    Network {
        #[serde(skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<&'static str>,
    },
    /// Something that was put to a person, or their answer.
    Approval {
        id: &'a str,
        what: String,
    },
    /// A permission that came into force or was revoked.
    Grant {
        what: String,
        source: String,
    },
    /// Staged changes were applied to the real project.
    Commit {
        review: String,
        files: usize,
    },
    Reset {
        files: usize,
    },
    Undo {
        of: &'static str,
    },
    /// An HTTP request that was turned away before it became a call.
    Request {
        status: u16,
        cause: &'static str,
        client: SocketAddr,
    },
    Server {
        version: &'static str,
    },
}

impl Event<'_> {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Call { .. } => "call",
            Self::Job { .. } => "job",
            Self::Network { .. } => "network",
            Self::Approval { .. } => "approval",
            Self::Grant { .. } => "grant",
            Self::Commit { .. } => "commit",
            Self::Reset { .. } => "reset",
            Self::Undo { .. } => "undo",
            Self::Request { .. } => "request",
            Self::Server { .. } => "server",
        }
    }
}
