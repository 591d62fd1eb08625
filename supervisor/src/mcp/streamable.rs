//! Streamable HTTP for one tenant. A request that reaches it has been authenticated, and its body has been read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use hyper::{HeaderMap, Request, Response};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{
    SessionId, SessionManager, StreamableHttpServerConfig, StreamableHttpService,
};
use tokio_util::sync::CancellationToken;

use super::Handler;
use crate::tools::Registry;

/// Few clients end their sessions. Past this many, the one that was used longest ago goes.
const MOST_SESSIONS: usize = 256;
/// Few clients start a new session by themselves either, so one lasts through a long pause.
const SESSION_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// In a request's extensions: where it came from.
#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

/// It has sessions of its own, so another tenant's session id means nothing here.
pub struct Streamable {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    last_used: Mutex<HashMap<SessionId, Instant>>,
}

impl Streamable {
    /// `closing` ends the sessions and their streams.
    pub fn new(registry: Arc<Registry>, closing: CancellationToken) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE);
        // Keeping answers for replay would cost memory in proportion to the traffic.
        sessions.session_config.sse_retry = None;
        sessions.session_config.completed_cache_ttl = Duration::ZERO;
        let sessions = Arc::new(sessions);
        // The host, the origin and the size have been checked before the token, or with it.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_json_response(true)
            .with_sse_retry(None)
            .with_cancellation_token(closing);
        let handler = Handler { registry };
        let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions.clone(), config);
        Self { service, sessions, last_used: Mutex::default() }
    }

    pub async fn answer(&self, request: Request<Full<Bytes>>) -> Response<BoxBody<Bytes, Infallible>> {
        let named = session_in(request.headers()).inspect(|id| {
            let mut last_used = self.last_used.lock().unwrap_or_else(PoisonError::into_inner);
            last_used.get_mut(*id).into_iter().for_each(|used| *used = Instant::now());
        });
        let is_new = named.is_none();
        let response = self.service.handle(request).await;
        if is_new
            && let Some(opened) = session_in(response.headers())
            && let Some(stalest) = self.make_room(opened).await
        {
            let _ = self.sessions.close_session(&stalest).await;
        }
        response
    }

    /// Notes a new session, and returns the one that must go for it.
    async fn make_room(&self, opened: &str) -> Option<SessionId> {
        let open = self.sessions.sessions.read().await;
        let mut last_used = self.last_used.lock().unwrap_or_else(PoisonError::into_inner);
        last_used.retain(|id, _| open.contains_key(id));
        last_used.insert(opened.into(), Instant::now());
        if open.len() <= MOST_SESSIONS {
            return None;
        }
        // One whose client hung up before the handshake's answer was never noted, and goes first.
        let stalest = open.keys().min_by_key(|id| last_used.get(*id))?.clone();
        last_used.remove(&stalest);
        Some(stalest)
    }
}

fn session_in(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id")?.to_str().ok()
}
