//! The link to one running SQL service: its sessions, and its way to the database.

mod answers;
mod relay;
mod sqlite_files;

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heimdall_proto::sql::{Baseline, Request, SESSIONS, Setup, Task};
use heimdall_proto::{AsyncChannel, Gateway};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

pub use self::answers::{Answers, Part, Table};
use crate::{Address, Database};

/// Statements at once, each on a connection of its own.
const MOST_SESSIONS: usize = 8;
/// Cancelling takes a second connection, and a cancelled session takes a moment to end.
const MOST_RELAYS: usize = 4 * MOST_SESSIONS;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to `{id}`: {cause}. Nothing was run; `heimdall --verify` checks every database")]
    Unreachable { id: String, cause: String },
    #[error(
        "the statement was stopped at this database's read_timeout of {}; narrow it, or have the limit raised",
        humantime::format_duration(*.0)
    )]
    TimedOut(Duration),
    #[error(
        "no answer came within this database's read_timeout, so the write may or may not have happened; \
         check with a read before sending it again"
    )]
    Unanswered,
    #[error(
        "the worker for `{0}` ended without an answer, perhaps at its memory limit; a write was not repeated, and may or may not have happened"
    )]
    WorkerGone(String),
    #[error("{0}")]
    Failed(String),
}

pub struct Link {
    database: Arc<Database>,
    setup: Setup,
    baseline: Mutex<Option<Baseline>>,
    /// The SQLite file that was there at the start.
    inode: Option<(u64, u64)>,
    places: Arc<Semaphore>,
    idle: Mutex<Vec<Session>>,
    /// The service's unused session. Without the sender, the service is gone.
    offers: Mutex<Option<mpsc::Sender<OwnedFd>>>,
    offered: tokio::sync::Mutex<mpsc::Receiver<OwnedFd>>,
    relays: Mutex<JoinSet<()>>,
    /// Why the database could not be reached. The service sees only a closed socket.
    outage: Arc<Mutex<Option<String>>>,
    last_used: Mutex<Instant>,
}

struct Session {
    channel: AsyncChannel,
    /// The same socket, to shut down.
    socket: UnixStream,
}

impl Link {
    /// `baseline` is that of this database's last link.
    pub fn new(database: Arc<Database>, baseline: Option<Baseline>) -> Result<Arc<Self>, Error> {
        let unreachable = |cause| Error::Unreachable { id: database.id.clone(), cause };
        let missing =
            |error| unreachable(format!("its SQLite file cannot be opened ({error}), and none is ever created"));
        let inode = database.sqlite_file().map(inode).transpose().map_err(missing)?;
        let setup = database.setup(baseline.clone()).map_err(unreachable)?;
        let (offers, offered) = mpsc::channel(1);
        Ok(Arc::new(Self {
            database,
            setup,
            baseline: Mutex::new(baseline),
            inode,
            places: Arc::new(Semaphore::new(MOST_SESSIONS)),
            idle: Mutex::default(),
            offers: Mutex::new(Some(offers)),
            offered: offered.into(),
            relays: Mutex::default(),
            outage: Arc::default(),
            last_used: Mutex::new(Instant::now()),
        }))
    }

    /// Takes a connection that the service made to one of its gateways. Must be called inside a tokio runtime.
    pub fn accept(&self, gateway: &Gateway, connection: OwnedFd) {
        if matches!(gateway, Gateway::Unix(name) if name == SESSIONS) {
            let _ = lock(&self.offers).as_ref().map(|offers| offers.try_send(connection));
            return;
        }
        let mut relays = lock(&self.relays);
        while relays.try_join_next().is_some() {}
        if relays.len() >= MOST_RELAYS {
            return;
        }
        match self.database.dsn.0.address.clone() {
            Address::File { path, read_only } => {
                let writable = self.database.rules.allow_writes() && !read_only;
                relays.spawn(sqlite_files::serve(connection, path, writable, Arc::clone(&self.outage)))
            }
            address => relays.spawn(relay::relay(connection, address, Arc::clone(&self.outage))),
        };
    }

    /// Sends a task. Dropping the answers before their end cancels it.
    pub async fn ask(self: &Arc<Self>, task: Task) -> Result<Answers, Error> {
        let (timeout, is_write) = (self.database.read_timeout, matches!(&task, Task::Query(query) if query.write));
        let gone = || Error::WorkerGone(self.database.id.clone());
        let busy =
            |_| Error::Failed(format!("{MOST_SESSIONS} statements are running on this database already; try again"));
        let place =
            timeout_at(Instant::now() + timeout, Arc::clone(&self.places).acquire_owned()).await.map_err(busy)?;
        let place = place.map_err(|_| gone())?;
        // The newest is the most likely to be connected.
        let idle = lock(&self.idle).pop();
        let mut session = match idle {
            Some(session) => session,
            // A cancelled call must not close the socket before its setup is sent: that tells the service to end.
            None => tokio::spawn(Arc::clone(self).open_session()).await.ok().flatten().ok_or_else(gone)?,
        };
        session.channel.send(&Request { task, timeout }).await.map_err(|error| match error {
            heimdall_proto::FrameError::TooLarge(_) => {
                Error::Failed(format!("the statement and its params are too large: {error}"))
            }
            _ => gone(),
        })?;
        Ok(Answers::new(Arc::clone(self), session, place, is_write))
    }

    async fn open_session(self: Arc<Self>) -> Option<Session> {
        const START_TIMEOUT: Duration = Duration::from_secs(30);
        let offered = timeout_at(Instant::now() + START_TIMEOUT, async { self.offered.lock().await.recv().await });
        let socket = offered.await.ok()??;
        let mut session = Session { socket: socket.try_clone().ok()?.into(), channel: AsyncChannel::new(socket).ok()? };
        session.channel.send(&self.setup).await.ok()?;
        Some(session)
    }

    /// Says that the service has ended.
    pub fn close(&self) {
        lock(&self.offers).take();
        lock(&self.idle).clear();
        lock(&self.relays).abort_all();
    }

    /// Starts its idle time anew. False once the service has ended, or its SQLite file has been replaced.
    pub fn claim(&self) -> bool {
        *lock(&self.last_used) = Instant::now();
        lock(&self.offers).is_some() && self.database.sqlite_file().and_then(|file| inode(file).ok()) == self.inode
    }

    /// When the last request ended, unless one is running.
    pub fn idle_since(&self) -> Option<Instant> {
        (self.places.available_permits() == MOST_SESSIONS).then(|| *lock(&self.last_used))
    }

    pub fn baseline(&self) -> Option<Baseline> {
        lock(&self.baseline).clone()
    }
}

fn inode(file: &Path) -> std::io::Result<(u64, u64)> {
    std::fs::metadata(file).map(|metadata| (metadata.dev(), metadata.ino()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
