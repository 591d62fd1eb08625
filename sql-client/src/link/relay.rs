//! Carries the service's connections to the one address in its DSN. The service never holds a socket of the host's,
//! which it could point elsewhere.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::{TcpStream, UnixStream};

use super::lock;
use crate::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub async fn relay(connection: OwnedFd, address: Address, outage: Arc<Mutex<Option<String>>>) {
    // A TCP gateway's connection reads and writes the same way.
    let inside = std::os::unix::net::UnixStream::from(connection);
    let Ok(mut inside) = inside.set_nonblocking(true).and_then(|()| UnixStream::from_std(inside)) else { return };
    let outside = tokio::time::timeout(CONNECT_TIMEOUT, connect(&address)).await;
    let outside = outside.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    *lock(&outage) = outside.as_ref().err().map(ToString::to_string);
    if let Ok(mut outside) = outside {
        let _ = copy_bidirectional_with_sizes(&mut inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES).await;
    }
}

async fn connect(address: &Address) -> io::Result<Box<dyn Stream>> {
    match address {
        Address::Tcp(host, port) => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
        Address::Unix(path) | Address::File { path, .. } => Ok(Box::new(UnixStream::connect(path).await?)),
    }
}
