//! A permission to read some of the server's own environment variables.

use std::collections::BTreeSet;
use std::fmt;

use crate::network::rules::glob_matches;
use crate::variables::is_name;

const MOST_PATTERNS: usize = 32;
const LONGEST_PATTERN: usize = 128;

/// Names in which `*` stands for any characters.
#[derive(Clone, Debug, PartialEq)]
pub struct EnvRule(BTreeSet<String>);

impl EnvRule {
    pub fn new(patterns: Vec<String>) -> Result<Self, String> {
        let valid = |pattern: &String| pattern.len() <= LONGEST_PATTERN && is_name(&pattern.replace('*', "_"));
        if patterns.is_empty() || patterns.len() > MOST_PATTERNS || !patterns.iter().all(valid) {
            return Err(format!("an env permission needs 1 to {MOST_PATTERNS} `variables`, like [API_KEY, \"APP_*\"]"));
        }
        Ok(Self(patterns.into_iter().collect()))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.patterns().any(|pattern| glob_matches(pattern, name))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.patterns().all(|pattern| self.matches(pattern))
    }
}

impl fmt::Display for EnvRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Read the server's variables {}", Vec::from_iter(self.patterns()).join(", "))
    }
}
