//! What jobs may reach, decided without any I/O.

mod address;
mod host;
mod path;
mod rule;
mod set;
#[cfg(test)]
mod tests;

pub use address::is_internal;
pub use host::{HostPattern, Origin, Scheme, parse_host};
pub use path::{PathPattern, RequestPath, glob_matches};
pub use rule::{HttpRule, Need};
pub use set::{Allowance, JobId, RuleSet, Ticket};
