//! Frames over a Unix socket, blocking for workers and asynchronous for the supervisor.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use interprocess::os::unix::uds_local_socket as socket;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Decoder, FrameError, encode};

const READ_BYTES: usize = 64 << 10;

pub struct Channel {
    stream: socket::Stream,
    decoder: Decoder,
    chunk: Box<[u8]>,
    queued: Vec<u8>,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self { stream: socket.into(), decoder: Decoder::default(), chunk: vec![0; READ_BYTES].into(), queued: vec![] }
    }

    pub fn send(&mut self, frame: &impl Serialize) -> Result<(), FrameError> {
        self.queue(frame)?;
        self.flush()
    }

    /// Holds a frame back, so that several cost the reader one wake-up.
    pub fn queue(&mut self, frame: &impl Serialize) -> Result<(), FrameError> {
        encode(frame, &mut self.queued)
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued.len()
    }

    pub fn flush(&mut self) -> Result<(), FrameError> {
        let written = self.stream.write_all(&self.queued);
        self.queued.clear();
        self.queued.shrink_to(4 * READ_BYTES);
        Ok(written?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, FrameError> {
        loop {
            if let Some(frame) = self.buffered()? {
                return Ok(frame);
            }
            self.fill()?;
        }
    }

    /// A frame that has already arrived. With [`Self::fill`], this serves a caller that polls.
    pub fn buffered<T: DeserializeOwned>(&mut self) -> Result<Option<T>, FrameError> {
        self.decoder.pop()
    }

    /// Reads from the socket once.
    pub fn fill(&mut self) -> Result<(), FrameError> {
        match self.stream.read(&mut self.chunk) {
            Ok(0) => return Err(self.decoder.end_of_input()),
            Ok(count) => self.decoder.push(&self.chunk[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

pub struct AsyncChannel {
    stream: socket::tokio::Stream,
    decoder: Decoder,
}

impl AsyncChannel {
    /// Must be called inside a tokio runtime.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = std::os::unix::net::UnixStream::from(socket);
        socket.set_nonblocking(true)?;
        Ok(Self { stream: OwnedFd::from(socket).try_into()?, decoder: Decoder::default() })
    }

    /// Not safe to cancel: half a frame may have gone.
    pub async fn send(&mut self, frame: &impl Serialize) -> Result<(), FrameError> {
        let mut bytes = Vec::new();
        encode(frame, &mut bytes)?;
        Ok(self.stream.write_all(&bytes).await?)
    }

    /// Safe to cancel: nothing that was read is lost.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, FrameError> {
        loop {
            if let Some(frame) = self.decoder.pop()? {
                return Ok(frame);
            }
            if self.stream.read_buf(self.decoder.spare(READ_BYTES)).await? == 0 {
                return Err(self.decoder.end_of_input());
            }
        }
    }
}
