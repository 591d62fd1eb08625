//! What the supervisor does for a job while it runs.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::connections::Accepted;
use super::{Connections, Worker};
use crate::databases::from_code;
use crate::network::GATEWAY;
use crate::permissions::Pass;
use crate::tenant::Tenant;

/// Queries of one job that may wait their turn. Each holds a descriptor, so further ones are hung up on.
const MOST_WAITING: usize = 256;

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
        let (mut queries, mut waiting) = (FuturesUnordered::new(), VecDeque::new());
        while let Some(connections) = &connections {
            tokio::select! {
                accepted = connections.accept() => match accepted {
                    Some(Accepted { gateway, socket, loopback }) if gateway == GATEWAY => pass.serve(socket, loopback),
                    Some(Accepted { socket, .. }) if waiting.len() < MOST_WAITING => waiting.push_back(socket),
                    Some(_) => {}
                    None => break,
                },
                Some(()) = queries.next() => {}
            }
            while queries.len() < from_code::MOST_QUERIES
                && let Some(socket) = waiting.pop_front()
            {
                queries.push(from_code::serve(self, socket));
            }
        }
        std::future::pending().await
    }
}
