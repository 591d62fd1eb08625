//! A small file that only its owner can read, which several servers and a person's editor may all change.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MOST_BYTES: u64 = 1 << 20;
/// File times advance in ticks, so a file this fresh may change again with no change of its times.
const SETTLING_TIME: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct PrivateFile(PathBuf);

/// Tells whether a file has changed, for the price of one `stat`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Version {
    #[default]
    Unknown,
    Absent,
    Settled {
        inode: u64,
        length: u64,
        changed: (i64, i64),
    },
}

impl PrivateFile {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether the file needs reading again. Brings `known` up to date.
    pub fn changed_since(&self, known: &mut Version) -> bool {
        let current = fs::metadata(&self.0).map_or(Version::Absent, |file| {
            let age = file.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
            match age.is_some_and(|age| age < SETTLING_TIME) {
                true => Version::Unknown,
                false => Version::Settled {
                    inode: file.ino(),
                    length: file.len(),
                    changed: (file.ctime(), file.ctime_nsec()),
                },
            }
        });
        std::mem::replace(known, current) != current || current == Version::Unknown
    }

    /// A missing file is empty. One that others could read is made private.
    pub fn read(&self) -> io::Result<String> {
        let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MOST_BYTES {
            return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
        }
        if metadata.mode() & 0o077 != 0
            && let Err(error) = file.set_permissions(Permissions::from_mode(0o600))
        {
            tracing::warn!("other users can read {}, and its mode could not be changed: {error}", self.0.display());
        }
        let mut text = String::new();
        file.take(MOST_BYTES).read_to_string(&mut text).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => io::Error::other("it must be saved as UTF-8"),
            _ => error,
        })?;
        Ok(text)
    }

    /// Replaces the contents in one step, while other writers wait.
    pub fn edit(&self, change: impl FnOnce(&str) -> io::Result<String>) -> io::Result<()> {
        // A link is followed, not replaced: the file may live among a person's dotfiles.
        let path = self.0.canonicalize().unwrap_or_else(|_| self.0.clone());
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock = File::open(folder)?;
        lock.lock()?;
        let text = change(&self.read()?)?;
        if text.len() as u64 > MOST_BYTES {
            return Err(io::Error::other("the file would be larger than 1 MiB"));
        }
        let mut replacement = tempfile::NamedTempFile::new_in(folder)?;
        replacement.write_all(text.as_bytes())?;
        replacement.as_file().sync_all()?;
        replacement.persist(&path)?;
        Ok(())
    }
}
