//! Finds what a job holds that has no name, and so shows in no folder.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use nix::time::{ClockId, clock_gettime};

use super::tree::{Process, field, read_text};

/// A job with more descriptors and mappings than can be looked at in this much processor time is taken to be hiding something.
const LONGEST_SEARCH: Duration = Duration::from_millis(200);
/// Added for each process.
pub(super) const SEARCH_OF_ONE: Duration = Duration::from_millis(4);

/// A shell's table of descriptors has this many places, so only a larger one suggests many sockets.
const USUAL_DESCRIPTORS: u64 = 256;
/// How anonymous shared memory and memfds are named in a process's mappings.
const SHARED_MEMORY: [&str; 3] = ["/dev/zero", "/memfd:", "[anon_shmem:"];

/// Each is known by its device and inode.
#[derive(Default)]
pub(super) struct Nameless {
    /// Memfds and deleted files that are open, with the bytes that they take.
    open: HashMap<(u64, u64), u64>,
    mapped: HashMap<(u64, u64), Mapping>,
    sockets: HashSet<u64>,
    pub pipes: HashSet<u64>,
    /// Descriptors that wait in a socket, or lie in a large table that could not be read. Any may be a socket.
    unknown_descriptors: u64,
    /// The job keeps some of it out of sight.
    pub is_incomplete: bool,
}

pub(super) struct Mapping {
    /// As the kernel shows it, such as a deleted file's last path.
    pub name: String,
    is_writable: bool,
}

impl Mapping {
    pub fn is_shared_memory(&self) -> bool {
        SHARED_MEMORY.iter().any(|name| self.name.starts_with(name))
    }

    /// Whether it surely never had a descriptor. A job can give a name of the last kind to a memfd too, and a
    /// mapping of `/dev/zero` itself has this name but is never writable.
    pub fn is_anonymous(&self) -> bool {
        self.is_writable && self.name == "/dev/zero (deleted)"
    }
}

impl Nameless {
    /// Takes one living thread of each process.
    pub fn of<'a>(threads: impl Iterator<Item = &'a Path>) -> Self {
        let (mut found, mut until) = (Self::default(), time_spent() + LONGEST_SEARCH);
        for thread in threads {
            until += SEARCH_OF_ONE;
            let is_hidden = match found.search(thread, until) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => is_alive(thread),
                result => result.is_err_and(|error| error.kind() == io::ErrorKind::TimedOut),
            };
            if is_hidden {
                found.is_incomplete = true;
                found.unknown_descriptors += unusual_descriptors(&read_text(thread.join("status")).unwrap_or_default());
            }
        }
        found
    }

    fn search(&mut self, thread: &Path, until: Duration) -> io::Result<()> {
        for fd in fs::read_dir(thread.join("fd"))?.flatten() {
            match fs::metadata(fd.path()) {
                _ if time_spent() > until => return Err(io::ErrorKind::TimedOut.into()),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Ok(file) if file.file_type().is_socket() && self.sockets.insert(file.ino()) => {
                    let waiting = descriptors_in(thread, &fd.file_name());
                    self.unknown_descriptors += waiting;
                    self.is_incomplete |= waiting > 0;
                }
                Ok(file) => self.note(&file),
                Err(_) => {}
            }
        }
        // A process holds its program even if it has unmapped it.
        fs::metadata(thread.join("exe")).iter().for_each(|file| self.note(file));
        for line in read_text(thread.join("maps"))?.lines() {
            let Some((object, name)) = nameless_mapping(line) else { continue };
            let mapping =
                self.mapped.entry(object).or_insert_with(|| Mapping { name: name.to_owned(), is_writable: false });
            mapping.is_writable |= line.split(' ').nth(1).is_some_and(|rights| rights.contains('w'));
        }
        Ok(())
    }

    fn note(&mut self, file: &fs::Metadata) {
        if file.file_type().is_fifo() {
            self.pipes.insert(file.ino());
        } else if file.is_file() && file.nlink() == 0 {
            self.open.insert((file.dev(), file.ino()), file.blocks() * 512);
        }
    }

    pub fn most_sockets(&self) -> u64 {
        self.sockets.len() as u64 + self.unknown_descriptors
    }

    /// The bytes of those that are open, on the chosen devices.
    pub fn open_bytes(&self, chosen: impl Fn(u64) -> bool) -> u64 {
        self.open.iter().filter(|((device, _), _)| chosen(*device)).map(|(_, bytes)| bytes).sum()
    }

    /// A process's part of the pages that it has mapped of shared memory which has no descriptor.
    pub fn only_mapped_bytes(&self, thread: &Path) -> io::Result<u64> {
        let (mut counts, mut total) = (false, 0);
        for line in read_text(thread.join("smaps"))?.lines() {
            // Each mapping begins with its address, and each of its figures with a capital.
            if line.starts_with(|first: char| first.is_ascii_uppercase()) {
                total += field(line, "Pss").filter(|_| counts).unwrap_or(0) << 10;
            } else {
                let object = nameless_mapping(line).map(|(object, _)| object).filter(|it| !self.open.contains_key(it));
                counts = object.and_then(|object| self.mapped.get(&object)).is_some_and(Mapping::is_shared_memory);
            }
        }
        Ok(total)
    }

    /// Those that have no descriptor, and so no size that could be asked for.
    pub fn only_mapped(&self) -> impl Iterator<Item = &Mapping> {
        self.mapped.iter().filter(|(object, _)| !self.open.contains_key(*object)).map(|(_, mapping)| mapping)
    }
}

/// A thread that still has the process's memory, and its status. The first may have exited before the others.
pub(super) fn living_thread(process: &Process) -> Option<(&Path, String)> {
    process.threads.iter().find_map(|thread| {
        let status = read_text(thread.join("status")).ok().filter(|status| field(status, "RssAnon").is_some())?;
        Some((thread.as_path(), status))
    })
}

/// By a process's status.
pub(super) fn unusual_descriptors(status: &str) -> u64 {
    field(status, "FDSize").unwrap_or(0).saturating_sub(USUAL_DESCRIPTORS)
}

/// How many are waiting in a Unix socket.
fn descriptors_in(thread: &Path, fd: &OsStr) -> u64 {
    read_text(thread.join("fdinfo").join(fd)).ok().and_then(|info| field(&info, "scm_fds")).unwrap_or(0)
}

fn time_spent() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}

fn is_alive(thread: &Path) -> bool {
    read_text(thread.join("status")).is_ok_and(|status| field(&status, "RssAnon").is_some())
}

/// For a line of `maps` that shows something nameless: the object, and what it is shown as.
fn nameless_mapping(line: &str) -> Option<((u64, u64), &str)> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut columns = line.splitn(6, ' ').skip(3);
    let ((major, minor), inode) = (columns.next()?.split_once(':')?, columns.next()?.parse().ok()?);
    let name = columns.next()?.trim_start();
    // A System V segment is counted elsewhere. It shows its id as its inode, and a job can make that equal another's.
    let nameless = name.ends_with(" (deleted)") && !name.starts_with("/SYSV") || name.starts_with("[anon_shmem:");
    let device = nix::sys::stat::makedev(hex(major)?, hex(minor)?);
    nameless.then_some(((device, inode), name))
}
