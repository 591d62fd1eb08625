//! Files that jobs can touch, handled by the supervisor, which is not confined.
//!
//! A job may swap any name for a link or a FIFO at any moment. So every operation goes through a directory handle,
//! beneath which the kernel resolves the path, and judges what it has opened rather than what it saw before.
//! Everything here blocks.

mod edit;
mod error;
mod list;
mod location;
#[cfg(test)]
mod properties;
mod read;
mod roots;
mod write;

pub use edit::replace;
pub use error::{FileError, Problem};
pub use list::{Entry, Listing, tree};
pub use location::Location;
pub use read::{OpenFile, Page};
pub use roots::{Last, Root, Roots};

/// Runs file work off the thread that serves the client.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
