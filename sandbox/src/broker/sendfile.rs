//! `sendfile` by copying, where no cgroup counts the job's memory.
//!
//! The kernel's own pins whole cached pages in a pipe or socket for each byte sent, and no meter can see them. Callers
//! are meant to fall back on `EINVAL`. Bun's uploads do not, so sending to a socket that does not block still works.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt};

use nix::errno::Errno;
use nix::fcntl::{F_GETFL, OFlag, fcntl};
use nix::sys::socket::{MsgFlags, send};

use super::errno;
use super::notification::{Answer, Notification};

/// A call may send less than it was asked to.
const CHUNK_BYTES: u64 = 128 << 10;

pub(super) fn copy_to_socket(call: &Notification) -> Result<Answer, Errno> {
    let take = |position| match call.take(call.int(position)) {
        Ok(copy) => Ok(File::from(copy)),
        Err(error) => Err(if error == Errno::EBADF { error } else { Errno::EINVAL }),
    };
    let kind = |file: &File| file.metadata().map(|about| about.file_type()).map_err(errno);
    let socket = take(0)?;
    if !kind(&socket)?.is_socket() || !OFlag::from_bits_retain(fcntl(&socket, F_GETFL)?).contains(OFlag::O_NONBLOCK) {
        return Err(Errno::EINVAL);
    }
    let mut file = take(1)?;
    if !kind(&file)?.is_file() || is_computed(&file)? {
        return Err(Errno::EINVAL);
    }
    let has_offset = call.arguments[2] != 0;
    let start = match has_offset {
        true => u64::from_ne_bytes(call.bytes(2, size_of::<u64>())?.try_into().map_err(|_| Errno::EFAULT)?),
        false => file.stream_position().map_err(errno)?,
    };
    let mut chunk = vec![0; call.arguments[3].min(CHUNK_BYTES) as usize];
    let read = file.read_at(&mut chunk, start).map_err(errno)?;
    call.confirm()?;
    let sent = match read {
        0 => 0,
        _ => send(socket.as_raw_fd(), &chunk[..read], MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL)? as u64,
    };
    if has_offset {
        call.write(2, &(start + sent).to_ne_bytes())?;
    } else {
        file.seek(SeekFrom::Start(start + sent)).map_err(errno)?;
    }
    Ok(Answer::Return(sent as i64))
}

/// What a file of `/proc` shows depends on who reads it, and the broker may see more than the job.
fn is_computed(file: &File) -> Result<bool, Errno> {
    Ok(rustix::fs::fstatfs(file).map_err(errno)?.f_type == rustix::fs::PROC_SUPER_MAGIC)
}
