//! Toolchains under the home folder. A person names one in `sandbox.readable`; jobs get its programs and package
//! caches, and none of the settings or credentials that lie beside them.

mod cargo;
mod hints;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heimdall_proto::{Access, Installation, Mount, Policy};
use tokio::sync::OnceCell;

pub use self::hints::hint;
use crate::jobs::exposure::Protected;

/// Where package managers keep their tokens, from the home folder.
const CREDENTIALS: [&str; 5] = [".cargo/credentials.toml", ".cargo/credentials", ".npmrc", ".pypirc", ".netrc"];

pub struct Toolchains {
    readable: Vec<PathBuf>,
    /// Jobs' own `CARGO_HOME`. They can write to it, and it outlasts them.
    pub cargo_home: PathBuf,
    found: OnceCell<Lent>,
}

/// What `sandbox.readable` comes to.
#[derive(Default)]
struct Lent {
    mounts: Vec<Mount>,
    path: Vec<PathBuf>,
    env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Cargo,
    Rustup,
    Nvm,
    Pyenv,
}

impl Toolchains {
    pub fn new(readable: &[PathBuf], tenant_folder: &Path) -> Arc<Self> {
        let cargo_home = tenant_folder.join("cargo");
        Arc::new(Self { readable: readable.to_owned(), cargo_home, found: OnceCell::new() })
    }

    pub async fn lend(self: &Arc<Self>, policy: &mut Policy) {
        if self.readable.is_empty() {
            return;
        }
        let own = self.clone();
        let find = async || tokio::task::spawn_blocking(move || own.find()).await.unwrap_or_default();
        let Lent { mounts, path, env } = self.found.get_or_init(find).await;
        policy.mounts.extend(mounts.iter().cloned());
        // Last, so that `python3` and `bun` stay the ones that the other tools run.
        let (name, path, env) = ("toolchains".to_owned(), path.clone(), env.clone());
        policy.companions.push(Installation { name, path, env, ..Installation::default() });
    }

    fn find(&self) -> Lent {
        let mut lent = Lent::default();
        for folder in &self.readable {
            match Manager::of(folder) {
                Some(manager) => self.add(&mut lent, manager, folder),
                None => lent.mounts.push(Mount::new(folder, Access::Read)),
            }
        }
        // What the person's own PATH picks among these comes first.
        let is_lent = |folder: &PathBuf| lent.mounts.iter().any(|mount| folder.starts_with(&mount.host));
        let chosen =
            Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).filter(is_lent));
        // rustup's own commands honour a project's choice of toolchain, so they come before any one toolchain's.
        lent.path.sort_by_key(|folder| folder.iter().any(|part| part == "toolchains"));
        lent.path.retain(|folder| folder.is_dir() && !chosen.contains(folder));
        lent.path.splice(0..0, chosen);
        lent
    }

    fn add(&self, lent: &mut Lent, manager: Manager, folder: &Path) {
        let parts = manager.parts().iter().map(|part| folder.join(part)).filter(|part| part.exists());
        lent.mounts.extend(parts.map(|part| Mount::new(part, Access::Read)));
        let mut set = |name: &str, path: &Path| lent.env.insert(name.to_owned(), path.to_string_lossy().into_owned());
        match manager {
            Manager::Cargo => {
                match cargo::furnish(&self.cargo_home, folder) {
                    Ok(()) => {
                        set("CARGO_HOME", &self.cargo_home);
                        lent.mounts.push(Mount::new(&self.cargo_home, Access::Write));
                    }
                    Err(error) => tracing::warn!("jobs do not get cargo's package cache: {error}"),
                }
                lent.path.push(folder.join("bin"));
            }
            Manager::Rustup => {
                set("RUSTUP_HOME", folder);
                let settings = fs::read_to_string(folder.join("settings.toml")).unwrap_or_default();
                let default =
                    settings.lines().find_map(|line| line.strip_prefix("default_toolchain")?.split('"').nth(1));
                lent.path.extend(newest(&folder.join("toolchains"), default.unwrap_or_default()));
            }
            Manager::Nvm => {
                let default = fs::read_to_string(folder.join("alias/default")).unwrap_or_default();
                lent.path.extend(newest(
                    &folder.join("versions/node"),
                    &format!("v{}", default.trim().trim_start_matches('v')),
                ));
            }
            Manager::Pyenv => {
                set("PYENV_ROOT", folder);
                lent.path.extend(["shims", "bin"].map(|part| folder.join(part)));
            }
        }
    }
}

impl Manager {
    fn of(folder: &Path) -> Option<Self> {
        let has = |part: &str| folder.join(part).exists();
        let is_cargo =
            folder.ends_with(".cargo") || has("bin/cargo") && has("bin/rustup") && !has("lib") || has("registry/index");
        [
            (Self::Cargo, is_cargo),
            (Self::Rustup, has("toolchains") && has("settings.toml")),
            (Self::Nvm, has("versions/node")),
            (Self::Pyenv, has("shims") && has("versions") && (has("libexec/pyenv") || folder.ends_with(".pyenv"))),
        ]
        .into_iter()
        .find_map(|(manager, fits)| fits.then_some(manager))
    }

    fn parts(self) -> &'static [&'static str] {
        match self {
            Self::Cargo => &["bin", "registry"],
            Self::Rustup => &["toolchains", "settings.toml", "update-hashes"],
            Self::Nvm => &["versions"],
            Self::Pyenv => &["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"],
        }
    }
}

/// The `bin` of the highest version whose name starts with `wanted`, or else of the highest of all.
fn newest(versions: &Path, wanted: &str) -> Option<PathBuf> {
    let names = fs::read_dir(versions).ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let rank = |name: &String| {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u64>().ok());
        (name.starts_with(wanted), Vec::from_iter(numbers))
    };
    names.max_by_key(rank).map(|name| versions.join(name).join("bin"))
}

/// The package managers' credentials, so that a folder around them is refused by name.
pub fn protected() -> impl Iterator<Item = Protected> {
    let in_home = std::env::home_dir().into_iter().flat_map(|home| CREDENTIALS.map(|file| home.join(file)));
    let elsewhere = std::env::var_os("CARGO_HOME").map(|cargo| Path::new(&cargo).join("credentials.toml"));
    in_home
        .chain(elsewhere)
        .filter(|file| file.is_file())
        .map(|file| Protected::new("a package manager's credentials", file))
}
