//! The `packages` section.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug)]
pub struct Packages {
    pub install: bool,
    /// If not empty, the only names that may be asked for.
    pub allow: Vec<String>,
    /// Hosts that installers may reach beyond the registries and the download hosts that those name.
    pub hosts: Vec<Url>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PackagesSection {
    install: Option<bool>,
    allow: Vec<String>,
    hosts: Vec<String>,
}

impl PackagesSection {
    pub fn check(self) -> Result<Packages> {
        let url = |host: &String| {
            let url = if host.contains("://") { host.parse() } else { format!("https://{host}").parse::<Url>() };
            let usable = url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && !host.contains('*'));
            usable.ok_or_else(|| anyhow!("`packages.hosts`: `{host}` is not a host, such as files.example.com:8443"))
        };
        let hosts = self.hosts.iter().map(url).collect::<Result<_>>()?;
        Ok(Packages { install: self.install.unwrap_or(true), allow: self.allow, hosts })
    }
}
