//! Whether a new worker can still be confined.

use std::time::{Duration, Instant};

use heimdall_proto::Tier;
use tokio::sync::Mutex;

use crate::tenant::Tenant;

/// Anyone can ask, so the result is reused for this long.
const FRESH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Canary(Mutex<Last>);

#[derive(Default)]
struct Last {
    began: Option<Instant>,
    tier: Option<Tier>,
}

impl Canary {
    /// The tier in which a worker has just gone through every step and the canary. `None` if it failed.
    pub async fn tier(&self, tenant: &Tenant) -> Option<Tier> {
        let mut last = self.0.lock().await;
        // Counted from the start, so that clients who hang up cannot make it start one worker after another.
        if let Some(rest) = last.began.and_then(|began| FRESH.checked_sub(began.elapsed())) {
            if last.tier.is_some() {
                return last.tier;
            }
            tokio::time::sleep(rest).await;
        }
        *last = Last { began: Some(Instant::now()), tier: None };
        let tried = tenant.run_canary().await;
        last.tier = tried.inspect_err(|error| tracing::error!("not ready: {error}")).ok();
        last.tier
    }
}
