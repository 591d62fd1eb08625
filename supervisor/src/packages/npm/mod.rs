//! npm packages, and the TypeScript compiler, which is one.

mod client;
mod requirement;
mod settings;
mod well_known;

use heimdall_proto::library::{COMPILER_VARIABLE, PACKAGES_VARIABLE};
use heimdall_proto::{Access, Mount, Policy};

use self::client::Npm;
use super::{Installed, Packages, Store};
use crate::jobs::Language;
use crate::tenant::Tenant;
use crate::tools::Call;

/// Version 7 is a native program, so it serves both engines.
const COMPILER: [&str; 2] = ["typescript@7", "@types/bun"];

const NEEDS_BUN: &str = "npm packages need Bun, and the engine in force is the built-in quickjs. Install Bun \
    (`npm install -g bun`), put it on the server's PATH and leave `js.engine` at `auto`";

/// Only `node_modules` is lent: the lock file beside it may hold a registry's private address.
pub(super) fn lend(packages: &Packages, language: Language, policy: &mut Policy) {
    let mut lend = |store: &Store, variable: &str| {
        let Some(modules) = store.current().map(|set| set.join("node_modules")) else { return };
        policy.env.insert(variable.to_owned(), modules.to_string_lossy().into_owned());
        policy.mounts.push(Mount::new(modules, Access::Installed));
    };
    if matches!(language, Language::Js | Language::Bash) {
        lend(&packages.npm, PACKAGES_VARIABLE);
    }
    if language == Language::Js {
        lend(&packages.typescript, COMPILER_VARIABLE);
    }
}

impl Tenant {
    pub async fn install_npm(&self, asked: &[String], call: &Call) -> Vec<Installed> {
        let client = match self.installation(Language::Js).await {
            Ok(engine) if engine.name == client::BUN => Npm::find(&engine, self.untrusted_folders()),
            Ok(_) => Err(NEEDS_BUN.to_owned()),
            Err(error) => Err(error.to_string()),
        };
        self.install(&self.packages.npm, client, asked, call).await
    }

    /// Installs those of a job's missing imports that are well known. A misspelt name is never fetched.
    pub async fn install_npm_imports(&self, missing: &[String], call: &Call) -> Vec<Installed> {
        let known = well_known::names().filter(|known| missing.iter().any(|name| name == known));
        let known: Vec<String> = known.map(str::to_owned).collect();
        if known.is_empty() { vec![] } else { self.install_npm(&known, call).await }
    }

    /// Makes sure that the TypeScript compiler is there.
    pub async fn install_compiler(&self, call: &Call) -> Result<(), String> {
        let store = &self.packages.typescript;
        let has = |set: std::path::PathBuf| {
            ["typescript", "@types/bun"].iter().all(|name| set.join("node_modules").join(name).is_dir())
        };
        if store.current().is_some_and(has) {
            return Ok(());
        }
        let engine = self.installation(Language::Js).await.map_err(|error| error.to_string())?;
        let client = Npm::find(&engine, self.untrusted_folders());
        let results = self.install(store, client, &COMPILER.map(str::to_owned), call).await;
        results.into_iter().find_map(|result| result.error).map_or(Ok(()), Err)
    }
}
