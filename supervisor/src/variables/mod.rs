//! The variables and secrets that every job of a tenant gets.

mod env_file;
mod syntax;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use env_file::{EnvFile, parse_hosts};
pub use syntax::is_name;

use self::env_file::Contents;
use crate::network::{Secret, is_proxy_variable};
use crate::private_file::Version;

/// The kernel refuses to start a program with a longer variable (`MAX_ARG_STRLEN`).
const LONGEST_VARIABLE: usize = (128 << 10) - 2;

/// Set for every job by the sandbox.
const SANDBOX_OWN: [&str; 6] = ["HOME", "PATH", "PROJECT", "PWD", "TMPDIR", "WORKSPACE"];

/// What follows `BUN_` in Bun's own settings. A final `_` makes it a prefix.
const BUN_OWN: [&str; 19] = [
    "AUTH_TOKEN",
    "BE_BUN",
    "CONFIG_",
    "CRASH_REPORT_URL",
    "DEBUG_",
    "DISABLE_",
    "ENABLE_CRASH_REPORTING",
    "FEATURE_FLAG_",
    "GARBAGE_COLLECTOR_LEVEL",
    "INSPECT",
    "INSPECT_",
    "INSTALL",
    "INSTALL_",
    "JSC_",
    "OPTIONS",
    "RUNNER_",
    "RUNTIME_",
    "TMPDIR",
    "VERSION",
];

#[derive(Clone, PartialEq)]
pub enum Value {
    Plain(String),
    Secret(Arc<Secret>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Environment,
    File,
    Configuration,
}

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub value: Value,
    pub source: Source,
}

/// The three sources, merged. The configuration's secrets win over the env file, which wins over the environment.
pub struct Variables {
    fixed: BTreeMap<String, Variable>,
    file: EnvFile,
    version: Version,
    contents: Contents,
}

impl Variables {
    /// `environment` is the part of the server's environment that this tenant's jobs may be given.
    pub fn new<'a>(
        environment: impl Iterator<Item = (&'a String, &'a String)>,
        secrets: Vec<Secret>,
        file: EnvFile,
    ) -> Self {
        // `HEIMDALL_ENV_X` sorts after `BUN_X`, and so wins.
        let offered = environment.filter_map(|(name, value)| Some((offered_as(name)?, value)));
        let plain = offered.filter(|(name, value)| check_variable(name, value).is_ok()).map(|(name, value)| {
            (name.to_owned(), Variable { value: Value::Plain(value.clone()), source: Source::Environment })
        });
        let secret = |secret: Secret| {
            (secret.name.clone(), Variable { value: Value::Secret(secret.into()), source: Source::Configuration })
        };
        let fixed = plain.chain(secrets.into_iter().map(secret)).collect();
        Self { fixed, file, version: Version::Unknown, contents: Contents::default() }
    }

    /// Reads the env file again if it has changed, and says whether that made a difference.
    pub fn refresh(&mut self) -> bool {
        if !self.file.0.changed_since(&mut self.version) {
            return false;
        }
        let old = std::mem::replace(&mut self.contents, self.file.read());
        for problem in self.contents.problems.iter().filter(|problem| !old.problems.contains(problem)) {
            tracing::warn!("{problem}");
        }
        old != self.contents
    }

    pub fn all(&self) -> BTreeMap<String, Variable> {
        let mut all = self.fixed.clone();
        for (name, value) in &self.contents.values {
            if all.get(name).is_none_or(|known| known.source != Source::Configuration) {
                all.insert(name.clone(), Variable { value: value.clone(), source: Source::File });
            }
        }
        all
    }

    pub fn problems(&self) -> &[String] {
        &self.contents.problems
    }
}

impl Value {
    pub fn seen_by_jobs(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Secret(secret) => &secret.placeholder,
        }
    }

    pub fn secret(&self) -> Option<&Arc<Secret>> {
        match self {
            Self::Plain(_) => None,
            Self::Secret(secret) => Some(secret),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Environment => "server environment",
            Self::File => "env file",
            Self::Configuration => "configuration",
        })
    }
}

/// The name under which jobs get this variable of the server's.
fn offered_as(name: &str) -> Option<&str> {
    let is_bun_setting =
        |rest: &str| BUN_OWN.iter().any(|own| if own.ends_with('_') { rest.starts_with(own) } else { rest == *own });
    name.strip_prefix("HEIMDALL_ENV_").or_else(|| name.strip_prefix("BUN_").filter(|rest| !is_bun_setting(rest)))
}

/// Whether Heimdall sets this variable itself, so that nothing else may.
pub fn is_reserved(name: &str) -> bool {
    SANDBOX_OWN.contains(&name) || name.starts_with("HEIMDALL_") || is_proxy_variable(name)
}

pub fn check_variable(name: &str, value: &str) -> Result<(), String> {
    if !is_name(name) {
        Err("a name has only letters, digits and _, and does not start with a digit".to_owned())
    } else if is_reserved(name) {
        Err(format!("Heimdall sets {name} itself; choose another name"))
    } else if value.contains('\0') || name.len() + value.len() > LONGEST_VARIABLE {
        Err(format!("the value of {name} must be under 128 KiB, with no NUL character"))
    } else {
        Ok(())
    }
}
