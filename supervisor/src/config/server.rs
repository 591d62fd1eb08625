//! The `server` section.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    /// For `serve --http`, when its address names no port.
    pub port: u16,
}

impl Default for Server {
    fn default() -> Self {
        Self { log_level: LogLevel::Info, log_format: LogFormat::Text, port: 3000 }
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

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
