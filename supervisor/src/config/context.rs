//! What settings are read against: the file's folder, the home folder and the environment.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use etcetera::BaseStrategy;

pub struct Context {
    /// The folder that relative paths in the file start from.
    pub folder: PathBuf,
    pub(super) file: Option<PathBuf>,
    pub(super) holds_secrets: bool,
    pub(super) variables: BTreeSet<String>,
}

impl Context {
    pub(super) fn new(file: Option<&Path>) -> Result<Self> {
        let named = file.map(std::path::absolute).transpose()?;
        let folder = named.as_deref().and_then(Path::parent).unwrap_or(Path::new("/")).to_owned();
        Ok(Self { folder, file: named, holds_secrets: false, variables: BTreeSet::new() })
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        env::var(name).ok()
    }

    /// A variable that overrides a setting. An empty one, as clients' forms leave them, counts as not set.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.variable(name).filter(|value| !value.trim().is_empty())
    }

    /// A variable that holds a positive whole number of `unit`.
    pub fn count_variable(&self, name: &str, unit: &str) -> Result<Option<u64>> {
        let Some(text) = self.setting(name) else { return Ok(None) };
        let count = text.trim().parse().ok().filter(|count| *count > 0);
        count.map(Some).ok_or_else(|| anyhow!("{name} is `{text}`; it must be a positive whole number of {unit}"))
    }

    /// A path from the file, made absolute.
    pub fn path(&self, path: &Path) -> Result<PathBuf> {
        Ok(std::path::absolute(self.folder.join(expand_home(path)?))?)
    }

    /// A path from a variable. A relative one starts from the current folder.
    pub fn path_variable(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some(path) = env::var_os(name).filter(|path| !path.is_empty()) else { return Ok(None) };
        let path = expand_home(Path::new(&path)).and_then(|path| Ok(std::path::absolute(path)?));
        path.map(Some).with_context(|| name.to_owned())
    }

    /// A bare command stays as it is, to be looked for on `PATH`. Anything with a slash is a path.
    pub fn program(&self, program: String) -> Result<String> {
        ensure!(!program.trim().is_empty(), "it is empty; give a command or a path, or leave the key out");
        Ok(if program.contains('/') { self.path(Path::new(&program))?.to_string_lossy().into_owned() } else { program })
    }

    pub(super) fn data_dir(&self) -> Result<PathBuf> {
        if let Some(folder) = self.path_variable("HEIMDALL_DATA_DIR")? {
            return Ok(folder);
        }
        let folders = etcetera::choose_base_strategy().ok();
        let folder = folders.map(|folders| folders.data_dir()).filter(|folder| folder.is_absolute());
        Ok(folder.context("this user has no home folder; set HEIMDALL_DATA_DIR")?.join("heimdall"))
    }
}

fn expand_home(path: &Path) -> Result<PathBuf> {
    ensure!(!path.as_os_str().is_empty(), "the path is empty");
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    Ok(env::home_dir().context("this user has no home folder for `~` to stand for")?.join(rest))
}
