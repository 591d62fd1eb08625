//! What an ecosystem tells the install path about its package manager.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use heimdall_proto::Installation;
use url::Url;

use crate::network::ParentProxy;

/// A package from a registry, and never a path, a URL or a flag.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    /// As the ecosystem compares names.
    pub name: String,
    /// With any version, as the client takes it.
    pub text: String,
}

/// A package manager as the user has set it up. Its scripts are bash, and run in the installer's job.
pub trait Client: Send + Sync {
    /// The error says what is accepted.
    fn parse(&self, text: &str) -> Result<Requirement, String>;

    fn setup(&self) -> &Setup;

    /// Carries what the next set needs from the current one into the empty `staging`. This runs unconfined.
    fn seed(&self, current: &Path, staging: &Path) -> io::Result<()>;

    /// Leaves in `folders.staging` the whole of the next set. It must run none of the packages' code.
    fn install_script(&self, wanted: &[Requirement], folders: &Folders) -> String;

    /// Asks the client's built-in registry for anything. It is run with the tunnel shut, to learn that address.
    /// `None` if the user's settings name the registry.
    fn probe_script(&self) -> Option<String>;

    /// Prints, or tries to fetch, the URLs from which the registry says that these are downloaded. Every such host is
    /// then allowed, so it must not follow dependencies. It is run once a host has been refused.
    fn downloads_script(&self, wanted: &[Requirement]) -> String;
}

/// All that the installer's job gets beyond its folders.
#[derive(Default)]
pub struct Setup {
    /// The programs that the scripts run.
    pub programs: Vec<Installation>,
    /// Credentials go here and never in a file, which a hostile package might have the client copy.
    pub env: BTreeMap<String, String>,
    /// Host files and folders, such as certificates. Those that do not exist are left out.
    pub readable: Vec<PathBuf>,
    /// The registries that the user's settings name.
    pub registries: Vec<Url>,
    /// A proxy from the client's own settings. Otherwise the server's is used.
    pub parent: Option<ParentProxy>,
    /// Texts to take out of whatever the client prints.
    pub secrets: Vec<String>,
}

/// The installer's writable folders. They are on one file system, so files can be linked between them.
pub struct Folders {
    pub staging: PathBuf,
    /// It lasts from one install to the next.
    pub cache: PathBuf,
}

/// One command of a script, with every word quoted.
pub fn command<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> String {
    let quoted = |word: W| format!("'{}'", word.as_ref().replace('\'', r"'\''"));
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}
