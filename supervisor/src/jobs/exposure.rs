//! The one check on what jobs can reach. Landlock cannot hide a file inside a folder that it grants, so a folder
//! that holds something private is refused as a whole.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heimdall_proto::{Access, Policy};
use heimdall_sandbox::Exposed;

use super::Language;
use crate::config::Config;
use crate::tenant::DEFAULT_TENANT;
use crate::variables::EnvFile;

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

/// Everything that no job may reach.
pub fn protected(config: &Config) -> Vec<Protected> {
    let mut protected = vec![Protected::new("the server's private state", config.data_dir.join("tenants"))];
    protected.extend(config.file.iter().map(|file| Protected::new("the configuration file", file)));
    protected.extend(crate::databases::protected(&config.databases));
    protected.extend(crate::project::toolchains::protected());
    // Also in its usual place, where it may be a link to somewhere else.
    protected.push(Protected::new("the env file", EnvFile::of(config, &config.tenant_folder(DEFAULT_TENANT)).path()));
    protected
}

/// The error names the folder, what it would expose, and the way out.
pub fn check(policy: &Policy, protected: &[Protected], lent: &[PathBuf]) -> Result<(), String> {
    let view = heimdall_sandbox::view(policy).map_err(|error| format!("jobs cannot be given {error}"))?;
    let programs = programs_that_run_unconfined(policy);
    view.iter().try_for_each(|Exposed { source, access, .. }| {
        refuse_containing(source, *access, protected)?;
        refuse_containing(source, *access, if *access == Access::Write { &programs } else { &[] })?;
        // The server lends jobs some of its own folders. A person may not name one, and an installer has no workspace.
        let named_by_a_person = *access != Access::Installed && policy.workspace.is_some() && !lent.contains(source);
        refuse_inside(source, *access, if named_by_a_person { protected } else { &[] })
    })
}

/// The same check for one path that a person or the model has named. Its links must be resolved.
pub fn check_named(source: &Path, access: Access, protected: &[Protected]) -> Result<(), String> {
    refuse_containing(source, access, protected).and_then(|()| refuse_inside(source, access, protected))
}

fn refuse_containing(source: &Path, access: Access, protected: &[Protected]) -> Result<(), String> {
    if access != Access::Installed
        && !source.starts_with("/dev/shm/")
        && KERNEL_FOLDERS.iter().any(|kernel| source.starts_with(kernel))
    {
        return Err(format!("{}, which belongs to the kernel; name an ordinary folder", may_not(source, access)));
    }
    let Some(Protected { what, path }) = protected.iter().find(|item| reaches(source, access, &item.path)) else {
        return Ok(());
    };
    Err(match source.is_dir() {
        true => {
            format!("{}, because it contains {what} ({}); move one of the two", may_not(source, access), path.display())
        }
        false => format!("{}, because it is {what}", may_not(source, access)),
    })
}

fn refuse_inside(source: &Path, access: Access, protected: &[Protected]) -> Result<(), String> {
    let around = protected.iter().find(|item| real(&item.path).is_dir() && source.starts_with(real(&item.path)));
    around.map_or(Ok(()), |Protected { what, path }| {
        Err(format!("{}, because it is inside {what} ({}); name another", may_not(source, access), path.display()))
    })
}

fn may_not(source: &Path, access: Access) -> String {
    format!("jobs may not {} {}", if access == Access::Write { "write to" } else { "read" }, source.display())
}

pub fn own_programs() -> Vec<Protected> {
    let programs = Language::ALL.map(Language::worker_path).into_iter().chain(std::env::current_exe());
    programs.map(|program| Protected::new("Heimdall's own programs", program)).collect()
}

/// A job that could rewrite one of these would have its code run outside the walls.
fn programs_that_run_unconfined(policy: &Policy) -> Vec<Protected> {
    let runtimes = policy.installations().flat_map(|installation| {
        let paths = installation.readable.iter().chain([&installation.program]).filter(|path| path.is_absolute());
        paths.map(|path| Protected::new(format!("the {} runtime", installation.name), path))
    });
    own_programs().into_iter().chain(runtimes).collect()
}

/// Compares files by identity, so that a second mount of the same folder is caught too.
fn reaches(source: &Path, access: Access, protected: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let Some(folder) = identity(source) else { return false };
    // Whoever can rewrite a link on the way to a file decides which file the server takes next time.
    let links = heimdall_sandbox::links_on_the_way(protected).into_iter().filter(|_| access == Access::Write);
    let mut places = links.filter_map(|link| link.parent().map(Path::to_owned)).chain([real(protected)]);
    places.any(|place| place.ancestors().any(|ancestor| identity(ancestor) == Some(folder)))
}

/// The path with its links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolved).map_or_else(|| path.to_owned(), |real| real.components().collect())
}
