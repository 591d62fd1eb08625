//! The tools of one tenant.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::{Call, Reply, Tool};
use crate::lenient::{excerpt, suggest};
use crate::tenant::Tenant;

/// One client caps the server's and the tool's names together at 60 characters.
const LONGEST_NAME: usize = 60 - "heimdall_".len();

pub struct Registry {
    pub tenant: Arc<Tenant>,
    tools: Vec<Tool>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTool(String);

impl Registry {
    pub fn new(tenant: Arc<Tenant>) -> Result<Self> {
        let mut tools = super::all(&tenant);
        let mut names = BTreeSet::new();
        for Tool { name, .. } in &tools {
            ensure!(names.insert(name.as_str()), "two tools would be named `{name}`; change the database's `id`");
            ensure!(
                name.len() <= LONGEST_NAME,
                "the tool name `{name}` is over the {LONGEST_NAME} characters that clients take; shorten the `id`"
            );
        }
        let disabled = &tenant.config.tools.disabled;
        for name in disabled {
            // A misspelt name would leave the tool on.
            let advice = || suggest(name, names.iter().copied());
            ensure!(names.contains(name.as_str()), "`tools.disabled`: there is no tool `{name}`; {}", advice());
        }
        tools.retain(|tool| tool.available && !disabled.contains(&tool.name));
        Ok(Self { tenant, tools })
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Each tool with its whole description.
    pub async fn describe(&self) -> Vec<(&Tool, String)> {
        let described = self.tools.iter().map(|tool| async move { (tool, tool.describe(&self.tenant).await) });
        futures::future::join_all(described).await
    }

    pub async fn call(&self, name: &str, arguments: Map<String, Value>, call: Call) -> Result<Reply, UnknownTool> {
        let tool = self.tools.iter().find(|tool| tool.name == name).ok_or_else(|| self.unknown(name))?;
        let reply = tool.call(self.tenant.clone(), arguments, call).await;
        let reply = reply.unwrap_or_else(|error| Reply::error(format!("{error:#}")));
        tracing::debug!(tool = name, failed = reply.is_error, "answered");
        self.tenant.permissions.changes.send_replace(());
        Ok(reply.conform())
    }

    fn unknown(&self, name: &str) -> UnknownTool {
        UnknownTool(if self.tenant.config.tools.disabled.iter().any(|disabled| disabled == name) {
            format!("the tool `{name}` is turned off by `tools.disabled`")
        } else {
            let advice = suggest(name, self.tools.iter().map(|tool| tool.name.as_str()));
            format!("there is no tool `{}`; {advice}", excerpt(name).escape_debug())
        })
    }
}
