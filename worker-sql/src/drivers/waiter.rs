//! Runs an asynchronous driver on its session's thread.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::{DriverError, Result};

const ABORT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Waiter {
    runtime: Runtime,
    cancel: CancellationToken,
}

impl Waiter {
    pub fn new(cancel: &CancellationToken) -> Result<Self> {
        Ok(Self { runtime: Builder::new_current_thread().enable_all().build()?, cancel: cancel.clone() })
    }

    /// Waits for `work`, unless the session is cancelled first.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(self.cancel.run_until_cancelled(work)).unwrap_or(Err(DriverError::Cancelled))
    }

    /// Gives `work` some time, cancelled or not. If it fails, the server's own timeout remains.
    pub fn clean_up(&self, work: impl Future<Output = Result<()>>) {
        let _ = self.runtime.block_on(async { tokio::time::timeout(ABORT_TIMEOUT, work).await });
    }
}
