//! `install_packages`

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Call, Effect, Kind, Reply, Tool};
use crate::packages::{Installed, MOST_PACKAGES};
use crate::tenant::Tenant;

const DESCRIPTION: &str = "Install packages from the registry for all later calls.";

#[derive(Deserialize)]
struct Arguments {
    packages: Vec<String>,
    #[serde(default)]
    ecosystem: Ecosystem,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Ecosystem {
    #[default]
    Python,
    Npm,
}

pub(super) fn tool() -> Tool {
    Tool::new("install_packages", Effect::Idempotent, DESCRIPTION, install)
        .required("packages", Kind::list_of(Kind::String), "Names, with optional versions")
        .optional("ecosystem", Kind::Choice(&["python", "npm"]), "Default: python")
        .open_world(true)
}

async fn install(tenant: Arc<Tenant>, Arguments { packages, ecosystem }: Arguments, call: Call) -> Result<Reply> {
    ensure!((1..=MOST_PACKAGES).contains(&packages.len()), "`packages` must name 1 to {MOST_PACKAGES} packages");
    let results = match ecosystem {
        Ecosystem::Npm => tenant.install_npm(&packages, &call).await,
        Ecosystem::Python => tenant.install_python(&packages, &call).await,
    };
    let line = |Installed { package, error, .. }: &Installed| match error {
        None => format!("{package}: installed"),
        Some(error) => format!("{package}: {error}"),
    };
    let success = results.iter().all(|result| result.success);
    let text = results.iter().map(line).collect::<Vec<_>>().join("\n");
    Ok(Reply::new(text, json!({"success": success, "results": results})).failed_if(!success))
}
