//! The tenant's private authority, and the file through which its jobs trust it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use heimdall_proto::{Access, Mount, Policy};
use tempfile::TempDir;

use crate::network::Authority;

const BUNDLE: &str = "ca-bundle.pem";
const BUNDLE_INSIDE: &str = "/run/heimdall/ca-bundle.pem";

/// Programs read the bundle before they connect, and sessions keep what they have read, so it is made for the first
/// policy rather than the first request. A server does that in the background, as it starts.
pub struct Trust {
    /// Holds a folder for each running server, since each has an authority of its own.
    folder: PathBuf,
    made: OnceLock<Option<Made>>,
}

struct Made {
    authority: Arc<Authority>,
    folder: TempDir,
    /// Tells other servers that the folder is in use.
    _lock: File,
}

impl Trust {
    pub fn new(tenant_folder: &Path) -> Self {
        Self { folder: tenant_folder.join("trust"), made: OnceLock::new() }
    }

    /// Makes the authority now, and removes what killed servers have left.
    pub fn prepare(&self) {
        self.made();
        heimdall_sandbox::remove_abandoned_scratch(&self.folder);
    }

    pub fn authority(&self) -> Option<Arc<Authority>> {
        self.made().map(|made| made.authority.clone())
    }

    pub fn extend(&self, policy: &mut Policy) {
        if let Some(made) = self.made() {
            let mount = Mount::new(made.folder.path().join(BUNDLE), Access::Installed).at(BUNDLE_INSIDE);
            policy.env.extend(Authority::trust_variables(mount.seen_in(policy.tier)));
            policy.mounts.push(mount);
        }
    }

    fn made(&self) -> Option<&Made> {
        let make = || -> anyhow::Result<Made> {
            fs::create_dir_all(&self.folder)?;
            let (authority, folder) = (Authority::generate()?, tempfile::tempdir_in(&self.folder)?);
            let lock = File::open(folder.path())?;
            lock.lock()?;
            fs::write(folder.path().join(BUNDLE), authority.bundle())?;
            Ok(Made { authority: authority.into(), folder, _lock: lock })
        };
        let failed = |error: &anyhow::Error| tracing::warn!("jobs can use HTTPS only to whole hosts: {error}");
        self.made.get_or_init(|| make().inspect_err(failed).ok()).as_ref()
    }
}
