//! The record of one call.

use std::net::SocketAddr;
use std::time::Instant;

use super::{AuditLog, Event};
use crate::files::FileError;
use crate::jobs::JobError;
use crate::tools::{InvalidArguments, Reply};

/// Written when it is dropped, so a call that the server's end cuts off is recorded too.
pub struct CallRecord<'a> {
    log: &'a AuditLog,
    tool: &'a str,
    client: Option<SocketAddr>,
    began: Instant,
    outcome: &'static str,
    cause: Option<&'static str>,
    exit_code: Option<i64>,
}

impl AuditLog {
    /// `tool` is one of Heimdall's own names, never the caller's text.
    pub fn begin_call<'a>(&'a self, tool: &'a str, client: Option<SocketAddr>) -> CallRecord<'a> {
        let began = Instant::now();
        CallRecord { log: self, tool, client, began, outcome: "interrupted", cause: None, exit_code: None }
    }
}

impl CallRecord<'_> {
    pub fn ended<T>(mut self, result: &anyhow::Result<T>, cancelled: bool) {
        match result {
            Ok(_) => self.outcome = "ok",
            Err(error) => self.gave_error(error, cancelled),
        }
    }

    pub fn refused(mut self, cause: &'static str) {
        (self.outcome, self.cause) = ("refused", Some(cause));
    }

    pub fn answered(mut self, reply: &Reply, cancelled: bool) {
        self.exit_code = reply.structured.as_ref().and_then(|facts| facts["exitCode"].as_i64());
        self.outcome = match (reply.is_error, self.exit_code) {
            (false, _) => "ok",
            _ if cancelled => "cancelled",
            (true, Some(_)) => "failed",
            (true, None) => "refused",
        };
    }

    pub fn gave_error(mut self, error: &anyhow::Error, cancelled: bool) {
        let causes = [
            (error.is::<InvalidArguments>(), "arguments"),
            (error.is::<FileError>(), "file"),
            (error.is::<heimdall_sql_client::Error>(), "database"),
            (error.is::<JobError>(), "sandbox"),
        ];
        self.cause = causes.into_iter().find_map(|(applies, cause)| (applies && !cancelled).then_some(cause));
        self.outcome = if cancelled { "cancelled" } else { "refused" };
    }
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        let Self { tool, client, outcome, cause, exit_code, .. } = *self;
        let ms = self.began.elapsed().as_micros() as f64 / 1000.0;
        tracing::debug!(tenant = self.log.tenant, tool, outcome, ms, "call");
        self.log.record(outcome, &Event::Call { tool, ms, exit_code, cause, client });
    }
}
