//! The `audit` section.

use serde::Deserialize;

use super::units::Size;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// For all the files of one log together.
    pub max_size: Size,
}

impl Default for Audit {
    fn default() -> Self {
        Self { max_size: Size(64 << 20) }
    }
}
