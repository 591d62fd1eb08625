//! What the supervisor does for a job while it runs.

use std::sync::Arc;

use futures::FutureExt;

use super::connections::Accepted;
use super::{Connections, Worker};
use crate::network::GATEWAY;
use crate::permissions::Pass;
use crate::tenant::Tenant;

impl Tenant {
    /// Serves the connections of the job that `worker` is about to run, for as long as the future is polled.
    /// It resolves if the job must be stopped, with a note that says why.
    pub fn attend<'a>(&'a self, worker: &mut Worker, pass: &'a Pass) -> impl Future<Output = String> + use<'a> {
        let connections = worker.connections();
        // What the last job left unanswered must not be served under this one's permissions.
        while connections.as_ref().and_then(|left| left.accept().now_or_never()).flatten().is_some() {}
        async move {
            tokio::select! {
                biased;
                note = pass.withdrawn() => note,
                never = self.serve_gateways(connections, pass) => match never {},
            }
        }
    }

    async fn serve_gateways(&self, connections: Option<Arc<Connections>>, pass: &Pass) -> std::convert::Infallible {
        while let Some(connections) = &connections
            && let Some(Accepted { gateway, socket, loopback }) = connections.accept().await
        {
            if gateway == GATEWAY {
                pass.serve(socket, loopback);
            }
        }
        std::future::pending().await
    }
}
