//! What the page's forms do.

use serde::Deserialize;

use crate::control::{Command, tell_all};
use crate::permissions::Permission;
use crate::permissions::approvals::{Answer, Outcome};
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
    Answer { id: String, answer: Answer },
    Revoke { permission: String },
    SetVariable { name: String, value: String, hosts: String },
    DeleteVariable { name: String },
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
            Self::DeleteVariable { name } => {
                permissions.env_file.remove(&name)?;
                format!("Deleted {name}.")
            }
        };
        tell_all(&tenant.folder, &Command::Reload);
        Ok(done)
    }
}
