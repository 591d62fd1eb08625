//! Everything of the host's that a job can see. Mounts, Landlock rules and the supervisor's checks all read this list.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use heimdall_proto::{Access, Mount, Policy, Tier};
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use crate::step::about;

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/sys/devices/system/cpu",
    "/var/cache/fontconfig",
    // Of /etc, only what programs need in order to start, to name things and to check certificates.
    "/etc/alternatives",
    "/etc/apache2/mime.types",
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies",
    "/etc/debian_version",
    "/etc/fonts",
    "/etc/httpd/mime.types",
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/localtime",
    "/etc/magic",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/perl",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/terminfo",
    "/etc/timezone",
    "/var/lib/ca-certificates",
];

/// Folders of /etc that carry a version in their name.
const VERSIONED: &[&str] = &["python3", "java-", "ImageMagick-"];

/// The `namespaces` tier writes its own of these.
const IDENTITY: &[&str] = &["/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf"];

#[derive(Debug)]
pub struct Exposed {
    /// The host path, with no symbolic link in it.
    pub source: PathBuf,
    pub access: Access,
    /// Where the job finds it.
    pub(crate) at: PathBuf,
    /// The links that lead to it from the name that it was given by.
    pub(crate) links: Vec<Link>,
}

#[derive(Debug)]
pub(crate) struct Link {
    pub at: PathBuf,
    pub target: PathBuf,
}

impl Exposed {
    /// Opens the very path that was checked: a link that has appeared on the way since is an error.
    pub(crate) fn open(&self) -> io::Result<OwnedFd> {
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        openat2(AT_FDCWD, &self.source, how).map_err(about(&self.source))
    }
}

/// Lists what jobs see under a policy, parents first. `/proc`, the devices and their private folders come on top.
pub fn view(policy: &Policy) -> io::Result<Vec<Exposed>> {
    let mut view: Vec<Exposed> = system_paths(policy.tier)
        .filter_map(|path| expose(&Mount::new(path, Access::Installed), policy.tier).ok())
        .collect();
    for installation in policy.installations() {
        let programs = installation.programs.iter().map(|program| &program.target);
        for path in installation.readable.iter().chain(programs).chain([&installation.program]) {
            // What a runtime names but lacks, such as Python's zip of its library, is simply not there.
            view.extend(expose(&Mount::new(path, Access::Installed), policy.tier).ok());
        }
    }
    for mount in &policy.mounts {
        view.push(expose(mount, policy.tier).map_err(about(&mount.host))?);
    }
    refuse_steerable(&view)?;
    refuse_redirected(&view, &policy.changeable)?;
    view.sort_by(|left, right| left.at.cmp(&right.at));
    Ok(view)
}

fn system_paths(tier: Tier) -> impl Iterator<Item = PathBuf> {
    let identity = if tier == Tier::Landlock { IDENTITY } else { &[] };
    let versioned = fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        VERSIONED.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    SYSTEM.iter().chain(identity).map(PathBuf::from).chain(versioned.map(|entry| entry.path()))
}

fn expose(mount: &Mount, tier: Tier) -> io::Result<Exposed> {
    let (source, links) = follow(&mount.host)?;
    let at = match (tier, &mount.at) {
        (Tier::Namespaces, Some(inside)) => inside.clone(),
        _ => source.clone(),
    };
    Ok(Exposed { source, access: mount.access, at, links })
}

/// A job that can rewrite a link on the way to a mount would choose what the next job sees.
fn refuse_steerable(view: &[Exposed]) -> io::Result<()> {
    for writable in view.iter().filter(|exposed| exposed.access == Access::Write) {
        let mut links = view.iter().flat_map(|exposed| &exposed.links);
        if let Some(link) = links.find(|link| link.at.starts_with(&writable.source)) {
            return Err(io::Error::other(format!(
                "{} is a symbolic link inside {}, which jobs can change; name its target instead",
                link.at.display(),
                writable.source.display()
            )));
        }
    }
    Ok(())
}

/// A link that a job could have made may lead only to what jobs can read anyway, as a venv's `python` does.
fn refuse_redirected(view: &[Exposed], changeable: &[PathBuf]) -> io::Result<()> {
    let way_out = |exposed: &Exposed| {
        let mut left = changeable.iter().filter(|folder| !exposed.source.starts_with(folder));
        left.find_map(|folder| {
            Some((exposed.links.iter().find(|link| link.at.starts_with(folder))?.at.clone(), folder))
        })
    };
    for exposed in view {
        let Some((link, folder)) = way_out(exposed) else { continue };
        let holds_it = |other: &Exposed| exposed.source.starts_with(&other.source) && way_out(other).is_none();
        if exposed.access != Access::Installed || !view.iter().any(holds_it) {
            return Err(io::Error::other(format!(
                "{}, which leads out of {}, which jobs can change; name its target instead",
                link.display(),
                folder.display()
            )));
        }
    }
    Ok(())
}

/// Resolves an absolute path as the kernel does, and also returns the links that it went through.
pub(crate) fn follow(path: &Path) -> io::Result<(PathBuf, Vec<Link>)> {
    walk(path, |_| {})
}

fn walk(path: &Path, mut searching: impl FnMut(&Path)) -> io::Result<(PathBuf, Vec<Link>)> {
    const MOST_LINKS: usize = 40;
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    if !path.is_absolute() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path must be absolute"));
    }
    let (mut resolved, mut links, mut rest) = (PathBuf::new(), Vec::new(), parts(path));
    while let Some(part) = rest.pop() {
        match Path::new(&part).components().next() {
            Some(Component::ParentDir) => drop(resolved.pop()),
            Some(Component::RootDir) => resolved = part.into(),
            Some(Component::Normal(name)) => {
                searching(&resolved);
                let at = resolved.join(name);
                match fs::read_link(&at) {
                    Ok(_) if links.len() == MOST_LINKS => return Err(io::Error::from_raw_os_error(libc::ELOOP)),
                    Ok(target) => {
                        rest.extend(parts(&target));
                        links.push(Link { at, target });
                    }
                    Err(error) if error.raw_os_error() == Some(libc::EINVAL) => resolved = at,
                    Err(error) => return Err(error),
                }
            }
            _ => {}
        }
    }
    Ok((resolved, links))
}

/// The folders in which a name is looked up on the way to a path, as far as it exists. Whoever can write to one of
/// them decides where the path leads.
pub fn folders_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let _ = walk(path, |folder| folders.push(folder.to_owned()));
    folders
}
