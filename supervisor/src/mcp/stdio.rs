//! Serves one client on stdin and stdout, for as long as that client is there.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rmcp::service::ServerInitializeError;
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe;

use super::Handler;
use super::transport::{Input, LineTransport, Output};
use crate::tools::Registry;

/// How long calls in flight may go on after the input has ended. Clients wait two seconds before they send a signal.
const GRACE: Duration = Duration::from_millis(1500);

pub async fn serve_stdio(registry: Registry) -> Result<()> {
    // Tokio's own stdin and stdout cost two thread switches a message, so they serve only files and terminals.
    let (stdin, stdout) = (NonBlocking::new(io::stdin().as_fd())?, NonBlocking::new(io::stdout().as_fd())?);
    let input: Input = match &stdin {
        Some(stream) => Box::new(pipe::Receiver::from_file_unchecked(stream.file.try_clone()?)?),
        None => Box::new(tokio::io::stdin()),
    };
    let output: Output = match &stdout {
        Some(stream) => Box::new(pipe::Sender::from_file_unchecked(stream.file.try_clone()?)?),
        None => Box::new(tokio::io::stdout()),
    };
    let transport = LineTransport::new(input, output);
    let ended = transport.ended.clone();
    let session = async {
        match rmcp::serve_server(Handler { registry: Arc::new(registry) }, transport).await {
            Ok(service) => _ = service.waiting().await?,
            Err(ServerInitializeError::ConnectionClosed(_)) => tokio::task::yield_now().await,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    };
    let given_up = async {
        ended.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = session => result,
        () = given_up => Ok(()),
        Ok(()) = parent_death() => Ok(()),
    }
}

/// A pipe or socket, non-blocking until this is dropped: the flag is shared with whoever else holds it.
struct NonBlocking {
    file: File,
    flags: OFlag,
}

impl NonBlocking {
    fn new(stream: BorrowedFd<'_>) -> io::Result<Option<Self>> {
        let file = File::from(stream.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if !kind.is_fifo() && !kind.is_socket() {
            return Ok(None);
        }
        let flags = OFlag::from_bits_retain(fcntl(&file, FcntlArg::F_GETFL)?);
        fcntl(&file, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        Ok(Some(Self { file, flags }))
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        let _ = fcntl(&self.file, FcntlArg::F_SETFL(self.flags));
    }
}

/// The input never ends if the client's other children inherited the pipe. `PR_SET_PDEATHSIG` will not do instead,
/// since it fires when the *thread* that started us ends.
async fn parent_death() -> io::Result<()> {
    let parent = nix::unistd::getppid();
    // SAFETY: `pidfd_open` takes two integers and touches no memory.
    let descriptor = nix::errno::Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, parent.as_raw(), 0) })?;
    // SAFETY: the kernel has just returned this descriptor, and nothing else owns it. The `OwnedFd` keeps it open.
    let process = unsafe { AsyncFd::register(OwnedFd::from_raw_fd(descriptor as i32)) }?;
    if nix::unistd::getppid() == parent {
        drop(process.readable().await?);
    }
    Ok(())
}
