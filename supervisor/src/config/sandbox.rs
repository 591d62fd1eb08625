//! The `sandbox` section.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use heimdall_proto::Tier;
use serde::Deserialize;

use super::Context;

#[derive(Clone, Debug)]
pub struct Sandbox {
    /// `None` is `auto`: the strongest tier that works on this host.
    pub tier: Option<Tier>,
    /// More host files and folders that jobs can read. They exist. Their links stay, for the sandbox to check.
    pub readable: Vec<PathBuf>,
    /// A cgroup v2 folder that was delegated to the server.
    pub cgroup: Option<PathBuf>,
    /// Whether the project may be staged on an overlay, and not only in a copy.
    pub overlay: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSection {
    tier: Option<TierSetting>,
    readable: Vec<PathBuf>,
    cgroup: Option<PathBuf>,
    overlay: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum TierSetting {
    Auto,
    Namespaces,
    Landlock,
}

impl SandboxSection {
    pub fn check(self, context: &Context) -> Result<Sandbox> {
        let existing = |path: &Path| -> Result<PathBuf> {
            let path = context.path(path)?;
            path.metadata().with_context(|| format!("cannot open {}", path.display()))?;
            Ok(path)
        };
        let readable = self.readable.iter().map(|path| existing(path)).collect::<Result<_>>();
        Ok(Sandbox {
            tier: match self.tier {
                None | Some(TierSetting::Auto) => None,
                Some(TierSetting::Namespaces) => Some(Tier::Namespaces),
                Some(TierSetting::Landlock) => Some(Tier::Landlock),
            },
            overlay: self.overlay.unwrap_or(true),
            readable: readable.context("`sandbox.readable`")?,
            cgroup: self.cgroup.as_deref().map(existing).transpose().context("`sandbox.cgroup`")?,
        })
    }
}
