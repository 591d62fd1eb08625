//! Progress notifications, which keep a client from giving up on a long call.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::service::RequestContext;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Client;
use crate::tools::{Call, replace_nul};

const HEARTBEAT: Duration = Duration::from_secs(2);

/// Runs `work` as this request's call, and reports on it if the client asked for that.
pub async fn with_progress<F: Future>(context: &RequestContext<RoleServer>, work: impl FnOnce(Call) -> F) -> F::Output {
    let head = context.extensions.get::<hyper::http::request::Parts>();
    let client = head.and_then(|head| head.extensions.get()).map(|Client(address)| *address);
    let mut call = Call { cancellation: context.ct.clone(), client, ..Call::default() };
    let Some(token) = context.meta.get_progress_token() else { return work(call).await };
    let (listener, messages) = mpsc::channel(16);
    call.listener = Some(listener);
    tokio::select! {
        biased;
        output = work(call) => output,
        never = report(context, token, messages) => match never {},
    }
}

async fn report(
    context: &RequestContext<RoleServer>,
    token: ProgressToken,
    mut messages: mpsc::Receiver<String>,
) -> std::convert::Infallible {
    let (started, mut sent) = (Instant::now(), 0.0);
    loop {
        let mut message = tokio::select! {
            Some(message) = messages.recv() => message,
            () = sleep(HEARTBEAT) => format!("running for {} s", started.elapsed().as_secs()),
        };
        replace_nul(&mut message);
        sent += 1.0;
        let notification = ProgressNotificationParam::new(token.clone(), sent).with_message(message);
        // It fails only when the call was cancelled or the client has gone, and the call learns of both itself.
        let _ = context.peer.notify_progress(notification).await;
    }
}
