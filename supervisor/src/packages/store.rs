//! A series of package sets, of which one is current. A set never changes, and the switch is one rename.
//!
//! ```text
//! sets/current -> ID    sets/ID    work/staging-ID    work/cache
//! ```
//!
//! Only `work` is ever writable by an installer. Several servers may share a store, so both of its locks are `flock`s.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use url::Url;

const CURRENT: &str = "sets/current";
const SETS: &str = "sets";
const CACHE: &str = "cache";
const LOCK_RETRY: Duration = Duration::from_millis(50);

pub struct Store {
    folder: PathBuf,
    /// The sets that this server has lent to jobs, each held by a shared lock that keeps it from being removed.
    lent: Mutex<HashMap<PathBuf, File>>,
    /// The addresses that installs have found out they need.
    learned: Mutex<Vec<Url>>,
}

/// The right to change a store.
pub(super) struct Turn {
    folder: PathBuf,
    _lock: File,
}

impl Store {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, lent: Mutex::default(), learned: Mutex::default() }
    }

    /// The current set, which will last as long as this server does.
    pub fn current(&self) -> Option<PathBuf> {
        let mut lent = self.lent.lock().unwrap_or_else(PoisonError::into_inner);
        // Another server may replace the set and remove it between the two steps.
        for _ in 0..3 {
            let set = current(&self.folder)?;
            if !lent.contains_key(&set) {
                let Some(held) = File::open(&set).ok().filter(|held| held.try_lock_shared().is_ok()) else { continue };
                lent.insert(set.clone(), held);
            }
            if set.is_dir() {
                return Some(set);
            }
        }
        None
    }

    /// The link to whichever set is current.
    pub(super) fn link(&self) -> PathBuf {
        self.folder.join(CURRENT)
    }

    /// The folder that holds [`Self::link`] and all that it will ever lead to.
    pub(super) fn sets(&self) -> io::Result<PathBuf> {
        let sets = self.folder.join(SETS);
        if sets.is_dir() { Ok(sets) } else { fs::create_dir_all(&sets).map(|()| sets) }
    }

    pub(super) fn learned(&self) -> MutexGuard<'_, Vec<Url>> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until no other install is under way.
    pub(super) async fn turn(&self) -> io::Result<Turn> {
        self.sets()?;
        let turn = Turn { folder: self.folder.clone(), _lock: File::open(&self.folder)? };
        loop {
            match turn._lock.try_lock() {
                Ok(()) => return fs::create_dir_all(turn.cache()).map(|()| turn),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl Turn {
    pub fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    pub fn cache(&self) -> PathBuf {
        self.work().join(CACHE)
    }

    pub fn current(&self) -> Option<PathBuf> {
        current(&self.folder).filter(|set| set.is_dir())
    }

    /// A new name each time, since an installer that was given up on may not be dead yet.
    pub fn stage(&self) -> io::Result<PathBuf> {
        let staging = self.work().join(format!("staging-{}", fresh_id()));
        fs::create_dir(&staging).map(|()| staging)
    }

    /// Makes `staging` the current set. Its installer must be dead.
    pub fn commit(&self, staging: &Path) -> io::Result<()> {
        // Jobs are lent parts of a set by name, and a link there would lend them its target.
        let is_link = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| entry.file_type()).is_ok_and(|kind| kind.is_symlink())
        };
        if !staging.symlink_metadata()?.is_dir() || fs::read_dir(staging)?.any(is_link) {
            return Err(io::Error::other("the installer left a symbolic link where a folder belongs"));
        }
        let (set, link) = (fresh_id(), self.folder.join("next"));
        fs::rename(staging, self.folder.join(SETS).join(&set))?;
        let _ = fs::remove_file(&link);
        symlink(set, &link)?;
        fs::rename(link, self.folder.join(CURRENT))
    }

    /// What failed installs have left, and the old sets that no server holds. Each stays locked until it is removed.
    pub fn litter(&self) -> Vec<(PathBuf, File)> {
        let entries = [self.work(), self.folder.join(SETS)].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let folders =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
        let kept = [Some(self.cache()), self.current()];
        let claim = |folder: PathBuf| {
            File::open(&folder).ok().filter(|held| held.try_lock().is_ok()).map(|held| (folder, held))
        };
        folders.filter(|folder| !kept.iter().flatten().any(|kept| kept == folder)).filter_map(claim).collect()
    }
}

fn current(store: &Path) -> Option<PathBuf> {
    Some(store.join(SETS).join(fs::read_link(store.join(CURRENT)).ok()?))
}

fn fresh_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
