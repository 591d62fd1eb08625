//! The `permissions`, `secrets` and `ui` sections, and the variables that add to them.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context as _, Error, Result, ensure};
use serde::Deserialize;

use super::Context;
use crate::network::Secret;
use crate::network::rules::{HostPattern, HttpRule};
use crate::permissions::{Permission, Rule};
use crate::variables::check_variable;

const DEFAULT_UI_PORT: u16 = 9999;

#[derive(Clone)]
pub struct Access {
    /// In force from the start.
    pub granted: Vec<Permission>,
    /// The model may take these, or any part of one, without asking.
    pub grantable: Vec<Permission>,
    pub secrets: Vec<Secret>,
    /// Where the env file is, if not in the tenant's folder.
    pub env_file: Option<PathBuf>,
    /// 0 is any free port.
    pub ui_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PermissionsSection {
    granted: Vec<Permission>,
    grantable: Vec<Permission>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretEntry {
    name: String,
    value: String,
    hosts: Vec<HostPattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UiSection {
    port: Option<u16>,
}

impl Access {
    pub(super) fn check(
        permissions: PermissionsSection,
        entries: Vec<SecretEntry>,
        ui: UiSection,
        context: &Context,
    ) -> Result<Self> {
        let port = context.setting("BUN_RUNNER_HTTP_PORT").map(|port| port.trim().parse()).transpose();
        let port = port.ok().context("BUN_RUNNER_HTTP_PORT must be a port number, from 0 to 65535")?;
        let ui = UiSection { port: port.or(ui.port).or(Some(DEFAULT_UI_PORT)) };
        let mut access = Self::of_tenant(permissions, entries, ui)?;
        let prefixes = context.setting("JUST_BASH_NETWORK_ALLOW").unwrap_or_default();
        for prefix in prefixes.split(',').map(str::trim).filter(|prefix| !prefix.is_empty()) {
            let rules = HttpRule::for_url_prefix(prefix).map_err(Error::msg).context("JUST_BASH_NETWORK_ALLOW")?;
            access.granted.extend(rules.into_iter().map(|rule| Permission::from(Rule::Http(rule))));
        }
        access.env_file = context.path_variable("BUN_RUNNER_DATA_DIR")?.map(|folder| folder.join(".bun-runner-env"));
        Ok(access)
    }

    /// From these sections alone: the environment adds nothing.
    pub(super) fn of_tenant(
        PermissionsSection { granted, grantable }: PermissionsSection,
        entries: Vec<SecretEntry>,
        ui: UiSection,
    ) -> Result<Self> {
        let mut secrets: Vec<Secret> = Vec::new();
        for (index, SecretEntry { name, value, hosts }) in entries.into_iter().enumerate() {
            ensure!(secrets.iter().all(|known| known.name != name), "`secrets` names {name} twice; keep one");
            let secret = check_variable(&name, &value).and_then(|()| Secret::new(&name, &value, hosts));
            secrets.push(secret.map_err(Error::msg).with_context(|| format!("`secrets[{index}]`"))?);
        }
        Ok(Self { granted, grantable, secrets, env_file: None, ui_port: ui.port.unwrap_or(0) })
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("granted", &self.granted).finish_non_exhaustive()
    }
}
