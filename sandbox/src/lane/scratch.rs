//! The folders that belong to one worker's jobs alone, and emptying them between jobs.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use heimdall_proto::{Policy, Tier};

use crate::walls::root;

pub(crate) struct Scratch {
    pub home: PathBuf,
    pub tmp: PathBuf,
    /// Links to the commands that are passed in from outside the system folders.
    pub bin: PathBuf,
    /// The runtime's own files.
    pub support: PathBuf,
    /// A file that no rule grants.
    pub canary: PathBuf,
    private: Vec<PathBuf>,
    /// Mount points in the private folders.
    fixtures: Vec<PathBuf>,
    /// In the `landlock` tier, the host folder that holds all of this, locked for as long as it is in use.
    on_host: Option<(PathBuf, File)>,
}

impl Scratch {
    pub fn create(policy: &Policy, support_files: &[(&str, &str)]) -> io::Result<Self> {
        let (base, private, on_host) = match policy.tier {
            Tier::Namespaces => (PathBuf::from("/run/heimdall"), root::PRIVATE.map(PathBuf::from).to_vec(), None),
            Tier::Landlock => {
                let base = tempfile::tempdir_in(fs::canonicalize(&policy.scratch)?)?.keep();
                let lock = File::open(&base)?;
                lock.lock()?;
                (base.clone(), vec![base.join("tmp"), base.join("home")], Some((base, lock)))
            }
        };
        let (bin, support, canary) = (base.join("bin"), base.join("support"), base.join("canary"));
        private.iter().chain([&bin, &support]).try_for_each(fs::create_dir_all)?;
        File::create(&canary)?;
        for (name, text) in support_files {
            let path = support.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&support))?;
            fs::write(path, text)?;
        }
        for program in policy.installations().flat_map(|installation| &installation.programs) {
            // The first to offer a name has it.
            if bin.join(&program.name).symlink_metadata().is_err() {
                symlink(&program.target, bin.join(&program.name))?;
            }
        }
        let fixtures = private.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()).collect();
        let (tmp, home) = (private[0].clone(), private[1].clone());
        Ok(Self { home, tmp, bin, support, canary, private, fixtures, on_host })
    }

    pub fn private(&self) -> impl Iterator<Item = &Path> {
        self.private.iter().map(PathBuf::as_path)
    }

    /// Leaves nothing of the last job for the next.
    pub fn empty(&self) -> io::Result<()> {
        for folder in self.private() {
            restore_access(folder)?;
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                match entry.path() {
                    path if self.fixtures.contains(&path) => {}
                    path if entry.file_type()?.is_dir() => remove_tree(&path)?,
                    path => fs::remove_file(path)?,
                }
            }
        }
        Ok(())
    }

    pub fn remove(&self) {
        if let Some((base, _)) = &self.on_host {
            let _ = remove_tree(base);
        }
    }
}

/// Removes the folders of workers that were killed before they could. Another server's are locked, and stay.
pub fn remove_abandoned_scratch(scratch: &Path) {
    // A folder is made a moment before it is locked.
    let is_settled =
        |folder: &File| Some(folder.metadata().ok()?.modified().ok()?.elapsed().ok()? > Duration::from_secs(60));
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        if File::open(entry.path()).is_ok_and(|folder| is_settled(&folder) == Some(true) && folder.try_lock().is_ok()) {
            let _ = remove_tree(&entry.path());
        }
    }
}

/// Undoes a job's `chmod` that would lock the folder's owner out.
pub(crate) fn restore_access(folder: &Path) -> io::Result<()> {
    let mode = fs::metadata(folder)?.permissions().mode();
    if mode & 0o700 == 0o700 { Ok(()) } else { fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)) }
}

fn remove_tree(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder).or_else(|_| {
        let mut locked = vec![folder.to_owned()];
        while let Some(folder) = locked.pop() {
            restore_access(&folder)?;
            let entries = fs::read_dir(folder)?.flatten();
            locked.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        fs::remove_dir_all(folder)
    })
}
