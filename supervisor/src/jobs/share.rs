//! How the tenants of one server share it: a bounded queue each, and an even part of the running jobs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// The places for running jobs.
pub struct Capacity {
    places: usize,
    load: Mutex<Load>,
    freed: Notify,
}

#[derive(Default)]
struct Load {
    running: usize,
    /// How many tenants have a job that runs or waits.
    tenants: usize,
}

/// One tenant's part.
pub struct Share {
    capacity: Arc<Capacity>,
    most_calls: usize,
    usage: watch::Sender<Usage>,
    /// Its jobs ask for a place one at a time, in the order that they came.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// In progress, whether they run or wait.
    pub calls: usize,
    pub running: usize,
    /// Those that run, and those that wait for another tenant's to end.
    jobs: usize,
    /// A moving average of the time from a call's arrival to its answer.
    recent_wait: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "busy: this tenant has {calls} calls in progress, which is http.limits.calls. Nothing was run; retry in {} s, \
     with fewer calls at once", retry_after.as_secs()
)]
pub struct Busy {
    calls: usize,
    pub retry_after: Duration,
}

/// Held for the length of a call.
pub struct Admitted<'a> {
    share: &'a Share,
    began: Instant,
}

/// Held while a job waits and runs.
pub struct Place<'a> {
    share: &'a Share,
    taken: bool,
}

impl Capacity {
    pub fn new(places: usize) -> Arc<Self> {
        Arc::new(Self { places, load: Mutex::default(), freed: Notify::new() })
    }

    fn lock(&self) -> MutexGuard<'_, Load> {
        self.load.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    pub fn new(capacity: Arc<Capacity>, most_calls: usize) -> Self {
        Self { capacity, most_calls, usage: watch::Sender::default(), turn: Default::default() }
    }

    pub fn usage(&self) -> Usage {
        *self.usage.borrow()
    }

    pub fn admit(&self) -> Result<Admitted<'_>, Busy> {
        let Usage { calls, recent_wait, .. } = self.usage();
        if calls >= self.most_calls {
            return Err(Busy { calls, retry_after: Duration::from_secs((recent_wait.as_secs() + 1).min(60)) });
        }
        self.usage.send_modify(|usage| usage.calls += 1);
        Ok(Admitted { share: self, began: Instant::now() })
    }

    /// Waits until a job may start. Safe to cancel.
    pub async fn place(&self) -> Place<'_> {
        self.usage.send_modify(|usage| {
            self.capacity.lock().tenants += usize::from(usage.jobs == 0);
            usage.jobs += 1;
        });
        let mut place = Place { share: self, taken: false };
        let _turn = self.turn.lock().await;
        loop {
            let freed = self.capacity.freed.notified();
            place.taken = self.usage.send_if_modified(|usage| self.try_to_start(usage));
            if place.taken {
                return place;
            }
            freed.await;
        }
    }

    /// A tenant's first job never waits, since the others' may run for minutes.
    fn try_to_start(&self, usage: &mut Usage) -> bool {
        let (mut load, places) = (self.capacity.lock(), self.capacity.places);
        let may = usage.running == 0 || load.running < places && usage.running < places.div_ceil(load.tenants);
        load.running += usize::from(may);
        usage.running += usize::from(may);
        may
    }

    /// Resolves when no call is in progress and no job runs.
    pub async fn quiet(&self) {
        let _ = self.usage.subscribe().wait_for(Usage::is_quiet).await;
    }

    /// Calls `rest` each time that the tenant has been used and then left alone for `idle`.
    pub async fn whenever_idle<F: Future<Output = ()>>(&self, idle: Duration, rest: impl Fn() -> F) {
        let mut usage = self.usage.subscribe();
        while usage.changed().await.is_ok() {
            // Looking now and then costs a busy tenant less than a timer for each call.
            loop {
                let was_quiet = usage.borrow_and_update().is_quiet();
                tokio::time::sleep(idle / 2).await;
                if was_quiet && !usage.has_changed().unwrap_or(false) {
                    break;
                }
            }
            rest().await;
        }
    }
}

impl Usage {
    fn is_quiet(&self) -> bool {
        self.calls == 0 && self.jobs == 0
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.share.usage.send_modify(|usage| {
            usage.calls -= 1;
            usage.recent_wait = (usage.recent_wait * 7 + self.began.elapsed()) / 8;
        });
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Share { capacity, usage, .. } = self.share;
        usage.send_modify(|usage| {
            let mut load = capacity.lock();
            usage.jobs -= 1;
            usage.running -= usize::from(self.taken);
            load.running -= usize::from(self.taken);
            load.tenants -= usize::from(usage.jobs == 0);
        });
        capacity.freed.notify_waiters();
    }
}
