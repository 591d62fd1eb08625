//! Pools of Python workers whose templates have imported large libraries. Each goes when it has not been used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Pool;

const STAYS: Duration = Duration::from_secs(600);

/// By what their templates import, with the time of their last use.
#[derive(Default)]
pub(super) struct HeavyPools(Mutex<HashMap<String, (Arc<Pool>, Instant)>>);

impl HeavyPools {
    pub fn get(self: &Arc<Self>, preload: &str) -> Arc<Pool> {
        let mut pools = self.lock();
        let (pool, used) = pools.entry(preload.to_owned()).or_insert_with(|| {
            tokio::spawn(expire(Arc::downgrade(self), preload.to_owned()));
            (Arc::default(), Instant::now())
        });
        *used = Instant::now();
        Arc::clone(pool)
    }

    pub fn discard_workers(&self) {
        self.lock().values().for_each(|(pool, _)| pool.clear());
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Arc<Pool>, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn expire(pools: Weak<HeavyPools>, preload: String) {
    let mut due = Instant::now() + STAYS;
    loop {
        sleep_until(due).await;
        let Some(pools) = pools.upgrade() else { return };
        let mut pools = pools.lock();
        due = pools.get(&preload).map_or(due, |(_, used)| *used + STAYS);
        if due <= Instant::now() {
            pools.remove(&preload);
            return;
        }
    }
}
