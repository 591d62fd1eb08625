//! What the page's forms do.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::control::{Command, tell_all};
use crate::permissions::Permission;
use crate::permissions::approvals::{Answer, Outcome};
use crate::project::Staging;
use crate::tenant::Tenant;
use crate::variables::parse_hosts;

#[derive(Deserialize)]
pub struct Submission {
    pub token: String,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Answer {
        id: String,
        answer: Answer,
    },
    Revoke {
        permission: String,
    },
    SetVariable {
        name: String,
        value: String,
        hosts: String,
    },
    DeleteVariable {
        name: String,
    },
    /// `path` is in hex. Without one, these two take everything.
    Commit {
        path: Option<String>,
        review: String,
    },
    Discard {
        path: Option<String>,
    },
    Undo,
}

impl Action {
    /// Either way, the result is a sentence for the person.
    pub fn perform(self, tenant: &Tenant) -> Result<String, String> {
        let permissions = &tenant.permissions;
        let done = match self {
            Self::Answer { id, answer } => {
                return match permissions.approvals.answer(&id, answer).ok_or("that request was answered already")? {
                    Outcome::Allowed(_) => Ok("Approved.".to_owned()),
                    Outcome::Denied => Ok("Denied.".to_owned()),
                    Outcome::Failed(why) => Err(why),
                };
            }
            Self::Revoke { permission } => {
                let Permission { rule, .. } = serde_json::from_str(&permission).map_err(|error| error.to_string())?;
                permissions.revoke(|granted| *granted == rule)?;
                format!("Revoked: {rule}")
            }
            Self::SetVariable { name, value, hosts } => {
                let (name, hosts) = (name.trim(), parse_hosts(&hosts)?);
                permissions.env_file.set(name, Some(value.as_str()).filter(|value| !value.is_empty()), Some(&hosts))?;
                format!("Saved {name}.")
            }
            Self::Commit { path, review } => in_project(tenant, path, |staging, path| match path {
                Some(path) => staging.commit_file(path, &review),
                None => staging.commit(&[], Some(&review)),
            })?,
            Self::Discard { path } => in_project(tenant, path, |staging, path| staging.reset(path.as_slice()))?,
            Self::Undo => in_project(tenant, None, |staging, _| staging.undo())?,
            Self::DeleteVariable { name } => {
                permissions.env_file.remove(&name)?;
                format!("Deleted {name}.")
            }
        };
        tell_all(&tenant.folder, &Command::Reload);
        Ok(done)
    }
}

fn in_project(
    tenant: &Tenant,
    path: Option<String>,
    work: impl FnOnce(&mut Staging, Option<PathBuf>) -> anyhow::Result<String>,
) -> Result<String, String> {
    let done = tenant.project().and_then(|project| {
        let path =
            path.map(|path| project.site.relative(OsStr::from_bytes(&hex::decode(path)?).as_ref())).transpose()?;
        project.with_staging(|staging| work(staging, path))
    });
    done.map_err(|error| format!("{error:#}"))
}
