//! The SQL service: the confined job that holds the login, guards each statement and masks each result.

mod drift;
mod export;
mod inspect;
mod lookalikes;
mod opened;
mod outbox;
mod output;
mod query;
mod schema;
mod session;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::{io, thread};

use heimdall_proto::Channel;
use heimdall_proto::sql::{SESSIONS, Setup};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio_util::sync::CancellationToken;

use self::schema::Schema;
use self::session::Session;
use crate::drivers::{crypto, gateway};

/// The guard recurses as deep as a statement may nest.
const SESSION_STACK_BYTES: usize = 32 << 20;

/// Keeps one unused session connected, and gives each a thread once it is used. Ends when the supervisor hangs up.
pub fn serve() -> io::Result<()> {
    let _ = crypto().install_default();
    let schema = Arc::new(Schema::default());
    loop {
        let socket = UnixStream::connect(gateway(SESSIONS))?;
        let mut channel = Channel::new(socket.try_clone()?.into());
        let Ok(setup) = channel.receive::<Setup>() else { return Ok(()) };
        let (schema, cancel) = (Arc::clone(&schema), CancellationToken::new());
        let (trigger, ending) = (cancel.clone().drop_guard(), Ending(socket.try_clone()?));
        thread::Builder::new().spawn(move || {
            wait_for_hang_up(&socket);
            drop(trigger);
        })?;
        thread::Builder::new().stack_size(SESSION_STACK_BYTES).spawn(move || {
            let _ending = ending;
            Session::new(setup, schema, cancel).serve(channel);
        })?;
    }
}

/// Ends a session for the supervisor and for its watching thread, also if a driver panics.
struct Ending(UnixStream);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

/// Data does not wake this.
fn wait_for_hang_up(socket: &UnixStream) {
    let mut watched = [PollFd::new(socket.as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP))];
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
}
