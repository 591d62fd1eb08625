//! The `server` section.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub log_level: LogLevel,
    /// Not used on stdio.
    pub port: u16,
}

impl Default for Server {
    fn default() -> Self {
        Self { log_level: LogLevel::Info, port: 3000 }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    #[serde(alias = "warning")]
    Warn,
    Error,
}
