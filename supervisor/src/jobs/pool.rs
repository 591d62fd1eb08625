//! Workers that are waiting for a job.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use heimdall_proto::Policy;
use tokio::sync::RwLock;
use tokio::time::Instant;

use super::Worker;

/// One worker always stays. The others, which a burst of calls brought, leave after this long without a job.
const EXTRAS_STAY: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    /// Held while a worker is being started ahead of need.
    growing: Arc<RwLock<()>>,
}

#[derive(Default)]
struct State {
    /// In the order that they came back, with the time.
    idle: Vec<(Worker, Instant)>,
    /// Whether a task is waiting to send extras away.
    trimming: bool,
}

pub(super) enum Taken {
    Ready(Worker),
    /// It is still making its next spare, and `alone` if no other worker could have taken turns with it.
    Preparing {
        worker: Worker,
        alone: bool,
    },
    Nothing,
}

impl Pool {
    /// Takes a worker that was made under this policy, and drops all that were not.
    pub(super) fn take(&self, policy: &Policy) -> Taken {
        let mut state = self.lock();
        state.idle.retain_mut(|(worker, _)| worker.policy() == policy && worker.is_ready().is_ok());
        // The most recently used, so that the others can age.
        match state.idle.iter_mut().rposition(|(worker, _)| matches!(worker.is_ready(), Ok(true))) {
            Some(position) => Taken::Ready(state.idle.remove(position).0),
            None if state.idle.is_empty() => Taken::Nothing,
            None => Taken::Preparing { worker: state.idle.remove(0).0, alone: state.idle.is_empty() },
        }
    }

    pub(super) fn put(self: &Arc<Self>, worker: Worker) {
        let mut state = self.lock();
        state.idle.push((worker, Instant::now()));
        if state.idle.len() > 1 && !std::mem::replace(&mut state.trimming, true) {
            tokio::spawn(trim(Arc::downgrade(self)));
        }
    }

    /// Adds a worker in the background, unless one is already on its way.
    pub(super) fn grow(self: &Arc<Self>, start: impl Future<Output = Option<Worker>> + Send + 'static) {
        if let Ok(growing) = Arc::clone(&self.growing).try_write_owned() {
            let pool = Arc::clone(self);
            tokio::spawn(async move {
                start.await.into_iter().for_each(|worker| pool.put(worker));
                drop(growing);
            });
        }
    }

    /// Waits for a worker that is on its way. Returns whether there was one.
    pub(super) async fn wait_for_growth(&self) -> bool {
        let growing = self.growing.try_read().is_err();
        if growing {
            drop(self.growing.read().await);
        }
        growing
    }

    pub fn clear(&self) {
        self.lock().idle.clear();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn trim(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(EXTRAS_STAY / 2).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.lock();
        let aged = state.idle.iter().take_while(|(_, since)| since.elapsed() >= EXTRAS_STAY).count();
        let leaving = aged.min(state.idle.len().saturating_sub(1));
        state.idle.drain(..leaving);
        if state.idle.len() <= 1 {
            state.trimming = false;
            return;
        }
    }
}
