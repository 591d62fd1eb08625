//! The one check on what jobs can reach. Landlock cannot hide a file inside a folder that it grants, so a folder
//! that holds something private is refused as a whole.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heimdall_proto::{Access, Policy};
use heimdall_sandbox::Exposed;

use super::Language;

/// The kernel's own file systems show other processes, devices and settings.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Something that jobs must not reach.
#[derive(Clone, Debug)]
pub struct Protected {
    /// Completes "it contains …", as in "the configuration file".
    pub what: String,
    pub path: PathBuf,
}

impl Protected {
    pub fn new(what: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { what: what.into(), path: path.into() }
    }
}

/// The error names the folder, what it would expose, and the way out.
pub fn check(policy: &Policy, protected: &[Protected]) -> Result<(), String> {
    let view = heimdall_sandbox::view(policy).map_err(|error| format!("jobs cannot be given {error}"))?;
    let programs = programs_that_run_unconfined(policy);
    for exposed in &view {
        let (folder, verb) =
            (exposed.source.display(), if exposed.access == Access::Write { "write to" } else { "read" });
        if exposed.access != Access::Installed
            && !exposed.source.starts_with("/dev/shm/")
            && KERNEL_FOLDERS.iter().any(|kernel| exposed.source.starts_with(kernel))
        {
            return Err(format!("jobs may not {verb} {folder}, which belongs to the kernel; name an ordinary folder"));
        }
        let programs = programs.iter().filter(|_| exposed.access == Access::Write);
        if let Some(Protected { what, path }) =
            protected.iter().chain(programs).find(|item| reaches(exposed, &item.path))
        {
            let path = path.display();
            return Err(format!(
                "jobs may not {verb} {folder}, because it contains {what} ({path}); move one of the two"
            ));
        }
        // The server lends jobs some of its own folders. A person may not name one, and an installer has no workspace.
        let named_by_a_person = exposed.access != Access::Installed && policy.workspace.is_some();
        let mut around =
            protected.iter().filter(|item| real(&item.path).is_dir() && exposed.source.starts_with(real(&item.path)));
        if let Some(Protected { what, path }) = around.next().filter(|_| named_by_a_person) {
            return Err(format!(
                "jobs may not {verb} {folder}, because it is inside {what} ({}); name another",
                path.display()
            ));
        }
    }
    Ok(())
}

/// A job that could rewrite one of these would have its code run outside the walls.
fn programs_that_run_unconfined(policy: &Policy) -> Vec<Protected> {
    let workers = Language::ALL.map(|language| Protected::new("Heimdall's own programs", language.worker_path()));
    let runtimes = policy.installations().flat_map(|installation| {
        let paths = installation.readable.iter().chain([&installation.program]).filter(|path| path.is_absolute());
        paths.map(|path| Protected::new(format!("the {} runtime", installation.name), path))
    });
    workers.into_iter().chain(runtimes).collect()
}

/// Compares files by identity, so that a second mount of the same folder is caught too.
fn reaches(exposed: &Exposed, protected: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let Some(folder) = identity(&exposed.source) else { return false };
    // Whoever can rewrite a link on the way to a file decides which file the server takes next time.
    let links = heimdall_sandbox::links_on_the_way(protected).into_iter().filter(|_| exposed.access == Access::Write);
    let mut places = links.filter_map(|link| link.parent().map(Path::to_owned)).chain([real(protected)]);
    places.any(|place| place.ancestors().any(|ancestor| identity(ancestor) == Some(folder)))
}

/// The path with its links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolved).map_or_else(|| path.to_owned(), |real| real.components().collect())
}
