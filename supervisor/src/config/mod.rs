//! The settings: one YAML file and the environment, read once into a [`Config`] that is known to be valid.
//!
//! A section has a `…Section` type for what the file may say, and a function that checks it against a [`Context`].

mod access;
mod context;
mod databases;
mod js;
mod limits;
mod packages;
mod sandbox;
mod secrecy;
mod server;
pub mod units;
mod variables;
mod yaml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use heimdall_sql_client::{Database, DatabaseSettings, Defaults};
use serde::Deserialize;

pub use access::Access;
pub use context::Context;
pub use js::Js;
pub use limits::Limits;
pub use packages::Packages;
pub use sandbox::Sandbox;
pub use server::{LogLevel, Server};

use crate::lenient;

#[derive(Debug)]
pub struct Config {
    /// The file that was read, by the absolute path that it was named with.
    pub file: Option<PathBuf>,
    /// Whether a password, token or salt is written in the file itself.
    pub holds_secrets: bool,
    /// The variables that the file refers to as `${NAME}`. No job may be given one of these.
    pub variables: BTreeSet<String>,
    /// Absolute, and perhaps not yet made. So is `workspace`.
    pub data_dir: PathBuf,
    pub workspace: PathBuf,
    pub project: Option<PathBuf>,
    pub server: Server,
    pub limits: Limits,
    pub databases: Vec<Arc<Database>>,
    pub sandbox: Sandbox,
    pub packages: Packages,
    pub python: Python,
    pub js: Js,
    pub tools: Tools,
    pub access: Access,
}

/// What the file may say.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    version: Option<String>,
    server: Server,
    workspace: Option<PathBuf>,
    project: Option<PathBuf>,
    limits: limits::LimitsSection,
    defaults: Defaults,
    databases: Vec<DatabaseSettings>,
    sandbox: sandbox::SandboxSection,
    packages: packages::PackagesSection,
    python: Python,
    js: js::JsSection,
    tools: Tools,
    permissions: access::PermissionsSection,
    secrets: Vec<access::SecretEntry>,
    ui: access::UiSection,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Python {
    /// A command to look for on `PATH`, or an absolute path.
    pub interpreter: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    pub disabled: Vec<String>,
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Self::check(File::default(), &Context::new(None)?) };
        let load = || {
            let mut context = Context::new(Some(path))?;
            let mut document = yaml::read(path)?;
            context.holds_secrets = secrecy::holds_secrets(&document);
            databases::defer_expansion(&mut document);
            context.variables = variables::expand(&mut document, &|name| context.variable(name))?;
            Self::check(lenient::from_value(document)?, &context)
        };
        load().with_context(|| format!("cannot use the configuration {}", path.display()))
    }

    pub fn tenant_folder(&self, name: &str) -> PathBuf {
        self.data_dir.join("tenants").join(name)
    }

    fn check(file: File, context: &Context) -> Result<Self> {
        if let Some(version) = &file.version {
            ensure!(version == "1" || version == "1.0", "`version` is {version}, but this Heimdall reads \"1.0\"");
        }
        let data_dir = context.data_dir()?;
        let workspace = match (context.path_variable("HEIMDALL_WORKSPACE")?, file.workspace) {
            (Some(path), _) => path,
            (None, Some(path)) => context.path(&path).context("`workspace`")?,
            (None, None) => data_dir.join("workspace"),
        };
        let project = file.project.map(|path| context.path(&path)).transpose().context("`project`")?;
        let interpreter = file.python.interpreter.map(|program| context.program(program)).transpose();
        let (databases, dsn_variables) = databases::check(&file.databases, &file.defaults, context)?;
        Ok(Self {
            file: context.file.clone(),
            holds_secrets: context.holds_secrets,
            project: context.path_variable("JUST_BASH_PROJECT_ROOT")?.or(project),
            variables: &context.variables | &dsn_variables,
            databases,
            server: file.server,
            limits: file.limits.check(context)?,
            sandbox: file.sandbox.check(context)?,
            python: Python { interpreter: interpreter.context("`python.interpreter`")? },
            js: file.js.check(context)?,
            packages: file.packages.check()?,
            tools: file.tools,
            access: Access::check(file.permissions, file.secrets, file.ui, context)?,
            data_dir,
            workspace,
        })
    }
}
