//! A value that jobs use without seeing it.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::rules::{HostPattern, Origin};

/// Has no `Debug`, so that its value cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Secret {
    pub name: String,
    pub hosts: Vec<HostPattern>,
    /// What jobs see. It lasts as long as the server and says nothing about the value.
    pub placeholder: String,
    pub(super) value: String,
}

impl Secret {
    pub fn new(name: &str, value: &str, hosts: Vec<HostPattern>) -> Result<Self, String> {
        static SALT: LazyLock<[u8; 16]> = LazyLock::new(rand::random);
        if hosts.is_empty() {
            return Err(format!("the secret {name} needs at least one host to be sent to"));
        }
        // Servers trim header values, and would send back a form that is not recognised.
        let value = value.trim();
        if value.is_empty() || value.contains(char::is_control) {
            return Err(format!("the secret {name} goes into HTTP headers, so it must be one line and not empty"));
        }
        let tag = Sha256::new().chain_update(*SALT).chain_update(name).finalize();
        let placeholder = format!("heimdall-secret-{}", hex::encode(&tag[..16]));
        Ok(Self { name: name.to_owned(), hosts, placeholder, value: value.to_owned() })
    }

    pub fn is_for(&self, origin: &Origin) -> bool {
        self.hosts.iter().any(|host| host.matches(origin))
    }

    pub fn host_list(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(HostPattern::to_string)).join(", ")
    }

    /// Whether `text` gives the value away. A short value is in many texts by chance.
    pub fn is_in(&self, text: &str) -> bool {
        text.trim() == self.value || self.value.len() >= 8 && text.contains(&self.value)
    }
}
