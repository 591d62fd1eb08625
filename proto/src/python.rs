//! The keys of [`crate::Installation::details`] that the supervisor and the Python worker both use.

/// The folders in which the interpreter finds its own packages, joined by `:`.
pub const SEARCH_PATH: &str = "search_path";
/// The modules that a template imports before it forks, joined by `,`.
pub const PRELOAD: &str = "preload";
