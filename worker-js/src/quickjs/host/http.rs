//! HTTP for `fetch`. Every request goes whole to the job's proxy, which resolves names and speaks TLS.
//!
//! Requests make progress only while the event loop waits, so there is no thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_ENCODING, HeaderValue};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rquickjs::function::Func;
use rquickjs::{Ctx, Exception, Object, Result};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::AbortHandle;
use url::Url;

use super::{Bytes, with_bytes};

/// Further requests queue, well inside the proxy's limit on connections.
const MOST_AT_ONCE: usize = 64;

type Body = Full<hyper::body::Bytes>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

thread_local! {
    static CLIENT: RefCell<Option<Client>> = const { RefCell::new(None) };
}

struct Client {
    runtime: tokio::runtime::Runtime,
    pool: Arc<Pool>,
    events: mpsc::UnboundedReceiver<(u32, Event)>,
    running: HashMap<u32, AbortHandle>,
}

struct Pool {
    proxy: String,
    idle: Mutex<Vec<SendRequest<Body>>>,
    slots: Semaphore,
    events: mpsc::UnboundedSender<(u32, Event)>,
}

enum Event {
    Head(Response<()>),
    Body(Vec<u8>),
    Failed(String),
}

pub fn install(host: &Object<'_>) -> Result<()> {
    host.set("sendRequest", Func::from(send))?;
    host.set("cancelRequest", Func::from(cancel))?;
    host.set("awaitResponse", Func::from(next_event))
}

fn send<'js>(ctx: Ctx<'js>, id: u32, line: Vec<String>, headers: Vec<Vec<String>>, body: Bytes<'js>) -> Result<()> {
    let start = |client: &mut Option<Client>| -> std::result::Result<(), Failure> {
        let [method, url] = &line[..] else { return Err("a request needs a method and a URL".into()) };
        let mut request = Request::builder().method(method.as_str()).uri(url);
        for header in &headers {
            let [name, value] = &header[..] else { continue };
            // Header values are strings of bytes, one to a character.
            request = request.header(name, value.chars().map(|c| c as u8).collect::<Vec<_>>());
        }
        let request = request.body(with_bytes(&body, <[u8]>::to_vec).into())?;
        let client = match client {
            Some(client) => client,
            None => client.insert(Client::new()?),
        };
        let pool = client.pool.clone();
        let task = client.runtime.spawn(async move {
            let ending = pool.exchange(id, request).await.unwrap_or_else(|error| Event::Failed(error.to_string()));
            let _ = pool.events.send((id, ending));
        });
        client.running.insert(id, task.abort_handle());
        Ok(())
    };
    CLIENT.with_borrow_mut(start).map_err(|error| Exception::throw_type(&ctx, &format!("fetch failed: {error}")))
}

fn cancel(id: u32) {
    CLIENT.with_borrow_mut(|client| client.as_mut()?.running.remove(&id)).inspect(AbortHandle::abort);
}

/// The next thing to happen to any request, if it happens in time.
fn next_event(ctx: Ctx<'_>, milliseconds: f64) -> Result<Option<Object<'_>>> {
    let patience = Duration::try_from_secs_f64(milliseconds.max(0.0) / 1e3).unwrap_or(Duration::MAX);
    let next = CLIENT.with_borrow_mut(|client| {
        let Client { runtime, events, running, .. } = client.as_mut()?;
        let (id, event) = runtime.block_on(async { tokio::time::timeout(patience, events.recv()).await }).ok()??;
        if !matches!(event, Event::Head(_)) {
            running.remove(&id);
        }
        Some((id, event))
    });
    let Some((id, event)) = next else { return Ok(None) };
    let object = Object::new(ctx.clone())?;
    object.set("id", id)?;
    let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    match event {
        Event::Failed(error) => object.set("error", error)?,
        Event::Body(bytes) => object.set("body", Bytes::new_copy(ctx, bytes)?)?,
        Event::Head(head) => {
            let usual = head.status().canonical_reason().unwrap_or_default().as_bytes();
            let headers = head.headers().iter().map(|(name, value)| vec![name.to_string(), text(value.as_bytes())]);
            object.set("status", head.status().as_u16())?;
            object.set("statusText", text(head.extensions().get().map_or(usual, ReasonPhrase::as_bytes)))?;
            object.set("headers", headers.collect::<Vec<_>>())?;
        }
    }
    Ok(Some(object))
}

impl Client {
    fn new() -> std::result::Result<Self, Failure> {
        let proxy = std::env::var("http_proxy").ok().and_then(|url| Url::parse(&url).ok());
        let proxy = proxy.ok_or("this job has no network")?.authority().to_owned();
        let (sender, events) = mpsc::unbounded_channel();
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            pool: Pool { proxy, idle: Mutex::default(), slots: Semaphore::new(MOST_AT_ONCE), events: sender }.into(),
            events,
            running: HashMap::new(),
        })
    }
}

impl Pool {
    async fn exchange(&self, id: u32, request: Request<Body>) -> std::result::Result<Event, Failure> {
        let _slot = self.slots.acquire().await?;
        let mut connection = self.connection().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let encoding = head.headers.get(CONTENT_ENCODING).cloned();
        let _ = self.events.send((id, Event::Head(Response::from_parts(head, ()))));
        let body = body.collect().await?.to_bytes();
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
        let mut decoded = Vec::new();
        match encoding.as_ref().map(HeaderValue::as_bytes).filter(|_| !body.is_empty()) {
            None | Some(b"identity") => return Ok(Event::Body(body.into())),
            Some(b"gzip" | b"x-gzip") => MultiGzDecoder::new(&body[..]).read_to_end(&mut decoded)?,
            Some(b"deflate") => ZlibDecoder::new(&body[..]).read_to_end(&mut decoded)?,
            Some(_) => {
                return Err("the built-in engine decodes only gzip and deflate; leave out Accept-Encoding".into());
            }
        };
        Ok(Event::Body(decoded))
    }

    async fn connection(&self) -> std::result::Result<SendRequest<Body>, Failure> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        while let Some(mut connection) = idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let stream = TcpStream::connect(self.proxy.parse::<std::net::SocketAddr>()?).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}
