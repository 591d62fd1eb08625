//! `background: true`, and the `job` tool that follows such a call.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Call, Effect, Kind, Reply, Tool};
use crate::jobs::{Feed, MOST_RUNNING};
use crate::lenient::excerpt;
use crate::tenant::Tenant;

/// The other places stay free for ordinary calls.
const MOST_IN_BACKGROUND: usize = MOST_RUNNING / 2;
const MOST_REMEMBERED: usize = 64;

/// A tenant's background jobs, by number.
#[derive(Default)]
pub struct Background(Mutex<BTreeMap<u64, Arc<Started>>>);

#[derive(Default)]
struct Started {
    feed: Arc<Feed>,
    stop: CancellationToken,
    ended: CancellationToken,
    last_reply: Mutex<Option<Reply>>,
}

#[derive(Deserialize)]
struct Arguments {
    id: String,
    wait: Option<u64>,
    #[serde(default)]
    stop: bool,
}

pub(super) fn tool() -> Tool {
    let description = "Read a background job's new output, and its result once it has ended.";
    Tool::new("job", Effect::Idempotent, description, follow)
        .required("id", Kind::String, "From the `background` call")
        .optional("wait", Kind::Integer, "Milliseconds to wait for it to end")
        .optional("stop", Kind::Boolean, "End it")
}

/// Starts a call that goes on after this returns. One that is refused at once is refused here.
pub(super) async fn start(
    tenant: &Tenant,
    handler: impl FnOnce(Call) -> BoxFuture<'static, Result<Reply>>,
) -> Result<Reply> {
    let (number, job) = tenant.background.add()?;
    let mut running = handler(Call { cancellation: job.stop.clone(), feed: Some(job.feed.clone()), ..Call::default() });
    if let Poll::Ready(reply) = futures::poll!(&mut running) {
        tenant.background.lock().remove(&number);
        return reply;
    }
    tokio::spawn(async move {
        let _ended = job.ended.drop_guard_ref();
        let reply = running.await.unwrap_or_else(|error| Reply::error(format!("{error:#}")));
        *job.last_reply.lock().unwrap_or_else(PoisonError::into_inner) = Some(reply);
    });
    let id = id_of(number);
    Ok(Reply::new(format!("Started {id}. Read its output with the `job` tool."), json!({"job": id, "running": true})))
}

fn id_of(number: u64) -> String {
    format!("job-{number}")
}

impl Background {
    fn add(&self) -> Result<(u64, Arc<Started>)> {
        let mut jobs = self.lock();
        let running: Vec<_> =
            jobs.iter().filter(|(_, job)| !job.ended.is_cancelled()).map(|(n, _)| id_of(*n)).collect();
        ensure!(
            running.len() < MOST_IN_BACKGROUND,
            "at most {MOST_IN_BACKGROUND} jobs run in the background; use `job` to wait for or stop one of {}",
            running.join(", ")
        );
        let number = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
        if jobs.len() >= MOST_REMEMBERED {
            jobs.extract_if(.., |_, job| job.ended.is_cancelled()).next();
        }
        Ok((number, Arc::clone(jobs.entry(number).or_default())))
    }

    fn find(&self, id: &str) -> Result<Arc<Started>> {
        let jobs = self.lock();
        jobs.iter().find(|(number, _)| id_of(**number) == id).map(|(_, job)| Arc::clone(job)).with_context(|| {
            let newest = jobs.last_key_value().map(|(number, _)| format!("the newest is {}", id_of(*number)));
            let advice = newest.unwrap_or("start one with `background: true`".to_owned());
            format!("there is no job `{}` in this run of the server; {advice}", excerpt(id))
        })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Started>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn follow(tenant: Arc<Tenant>, Arguments { id, wait, stop }: Arguments, call: Call) -> Result<Reply> {
    let job = tenant.background.find(&id)?;
    if stop {
        job.stop.cancel();
    }
    let longest = tenant.config.limits.max_timeout;
    let patience = if stop { longest } else { Duration::from_millis(wait.unwrap_or(0)).min(longest) };
    if !patience.is_zero() {
        let _ = tokio::time::timeout(patience, call.cancellation.run_until_cancelled(job.ended.cancelled())).await;
    }
    // Nobody would see this reply, so it must not use up any output.
    ensure!(!call.cancellation.is_cancelled(), "the call was cancelled");
    if !job.ended.is_cancelled() {
        let (stdout, stderr) = job.feed.read().map(|new| (new.stdout, new.stderr)).unwrap_or_default();
        let labelled = if stderr.is_empty() { String::new() } else { format!("[stderr]\n{stderr}") };
        let parts = [stdout.as_str(), &labelled, &format!("[{id} is still running]")];
        return Ok(Reply::new(lines(parts), json!({"job": id, "running": true, "stdout": stdout, "stderr": stderr})));
    }
    // Stopping a job that was asked to stop is a success.
    let reply = job.take_last_reply(&id);
    Ok(if stop { reply.failed_if(false) } else { reply })
}

impl Started {
    /// The result can be read again, but the output only once.
    fn take_last_reply(&self, id: &str) -> Reply {
        let mut kept = self.last_reply.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reply = kept.take().unwrap_or_else(|| Reply::error("the job failed inside the server"));
        let mut facts = reply.structured.take().unwrap_or(json!({}));
        if let Some(output) = facts.get("output").cloned() {
            facts["stdout"] = output;
        }
        (facts["job"], facts["running"]) = (id.into(), false.into());

        let mut later = facts.clone();
        for stream in ["stdout", "stderr", "output"] {
            later.get_mut(stream).into_iter().for_each(|text| *text = Value::from(""));
        }
        *kept = Some(Reply::new(later.to_string(), later).failed_if(reply.is_error));
        Reply { text: lines([reply.text.as_str(), &format!("[{id} has ended]")]), structured: Some(facts), ..reply }
    }
}

fn lines<const N: usize>(parts: [&str; N]) -> String {
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    parts.map(|part| part.strip_suffix('\n').unwrap_or(part)).collect::<Vec<_>>().join("\n")
}
