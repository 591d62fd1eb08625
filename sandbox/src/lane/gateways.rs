//! Hands the connections that jobs make to their gateways over to the supervisor.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use heimdall_proto::{Gateway, handoff};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, accept4, socket};

use crate::limits::sockets::cap_buffers;

/// Where jobs find the Unix gateways. In the `landlock` tier no such folder exists: the broker knows the name.
pub(crate) const SOCKETS: &str = "/run/heimdall/sockets";

pub(crate) struct Gateways {
    list: Vec<Gateway>,
    supervisor: OwnedFd,
}

impl Gateways {
    pub fn new(list: Vec<Gateway>, supervisor: OwnedFd) -> Arc<Self> {
        Arc::new(Self { list, supervisor })
    }

    pub fn index_of(&self, wanted: &Gateway) -> Option<usize> {
        self.list.iter().position(|gateway| gateway == wanted)
    }

    pub fn hand_over(&self, index: usize, connection: OwnedFd) -> io::Result<()> {
        self.send(index, &[connection.as_fd()])
    }

    /// Adds a socket of the jobs' own network, since a job that sends everything to a proxy must still reach its
    /// own servers.
    fn hand_over_own(&self, index: usize, connection: &OwnedFd) -> io::Result<()> {
        let loopback = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        self.send(index, &[connection.as_fd(), loopback.as_fd()])
    }

    fn send(&self, index: usize, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
        const PATIENCE_MS: u16 = 5000;
        match handoff::send(&self.supervisor, index as u32, sockets) {
            // A burst of connections has got ahead of the supervisor.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                poll(&mut [PollFd::new(self.supervisor.as_fd(), PollFlags::POLLOUT)], PATIENCE_MS)?;
                handoff::send(&self.supervisor, index as u32, sockets)
            }
            sent => sent,
        }
    }

    /// Listens on each gateway, inside the jobs' own namespaces.
    pub fn listen(&self) -> io::Result<Vec<OwnedFd>> {
        fs::create_dir_all(SOCKETS)?;
        let listen = |gateway: &Gateway| match gateway {
            Gateway::Tcp(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).map(OwnedFd::from),
            Gateway::Unix(name) => UnixListener::bind(Path::new(SOCKETS).join(name)).map(OwnedFd::from),
        };
        // The server's end of each connection inherits this. What waits there counts as the job's memory.
        self.list.iter().map(|gateway| listen(gateway).and_then(|it| Ok(cap_buffers(&it).map(|()| it)?))).collect()
    }

    pub fn accept_from(self: &Arc<Self>, listeners: Vec<OwnedFd>) -> io::Result<()> {
        for (index, listener) in listeners.into_iter().enumerate() {
            let gateways = Arc::clone(self);
            thread::Builder::new().name("gateway".to_owned()).spawn(move || {
                loop {
                    // Either fails only under a flood. The connection is closed, and the pause lets the flood drain.
                    if !accept4(&listener, SockFlag::SOCK_CLOEXEC)
                        .is_ok_and(|connection| gateways.hand_over_own(index, &connection).is_ok())
                    {
                        thread::sleep(Duration::from_millis(10));
                    }
                }
            })?;
        }
        Ok(())
    }
}
