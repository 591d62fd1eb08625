//! One call in progress.

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Call {
    /// Fires when the caller gives up. The handler is not dropped: it stops its work and returns.
    pub cancellation: CancellationToken,
    /// The caller is a person's terminal, so `limits.output` does not apply.
    pub whole_output: bool,
    /// Where [`Self::progress`] goes, if anyone listens.
    pub listener: Option<mpsc::Sender<String>>,
}

impl Call {
    /// Says what the call is doing. A long call sends the client signs of life without this too.
    pub fn progress(&self, message: impl Into<String>) {
        if let Some(listener) = &self.listener {
            // A listener that has fallen behind loses nothing that matters.
            let _ = listener.try_send(message.into());
        }
    }
}
