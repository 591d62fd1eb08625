//! When the oldest job that is still running began, across all servers on a project.
//!
//! A job locks one byte of an empty file, at the offset of its start time. The kernel forgets it if the server dies.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};

use super::entry::{Time, now};

#[derive(Clone)]
pub struct Running(pub PathBuf);

impl Running {
    /// The job counts as running until the file is dropped.
    pub fn begin(&self) -> io::Result<File> {
        let file = self.open()?;
        fcntl(&file, FcntlArg::F_OFD_SETLK(&range(libc::F_RDLCK, now(), 1)))?;
        Ok(file)
    }

    pub fn oldest(&self) -> io::Result<Option<Time>> {
        let (file, mut oldest) = (self.open()?, None);
        loop {
            // The kernel names any one lock in the range. A length of 0 has no end.
            let mut found = range(libc::F_WRLCK, 0, oldest.unwrap_or(0));
            fcntl(&file, FcntlArg::F_OFD_GETLK(&mut found))?;
            if i32::from(found.l_type) == libc::F_UNLCK || found.l_start == 0 {
                return Ok(oldest);
            }
            oldest = Some(found.l_start);
        }
    }

    fn open(&self) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(&self.0)
    }
}

fn range(kind: i32, start: i64, length: i64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start, l_len: length, l_pid: 0 }
}
