//! What the configuration allows and hides.

use std::fmt;
use std::str::FromStr;

/// The salt is not here: values are hashed after they leave the server.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub operations: Vec<Operation>,
    /// `name`, `schema.name` or `schema.*`. An empty list allows every table of the catalog.
    pub allow_list: Vec<String>,
    pub masks: Vec<MaskRule>,
    /// Masks that stay after a change of the schema. They may be guesses, so one on a view does not reach its tables.
    pub followed: Vec<MaskRule>,
    /// Tables whose rows were stored in a masked column's order, of which the catalog no longer tells.
    pub once_ordered: Vec<super::TableName>,
    /// Functions allowed besides the built-in list: `name` or `schema.name`.
    pub functions: Vec<String>,
    /// The guard fills this in: those of `functions` whose case counts.
    pub exact_functions: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct MaskRule {
    /// `name`, which means every table so named, or `schema.name`.
    pub table: String,
    pub column: String,
    pub mask: Mask,
}

/// Where two masks meet, the greater one holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mask {
    Hash,
    Redact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Select,
    Insert,
    Update,
    Delete,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the masking rule for `{table}.{column}` matches no column, so nothing is served; correct the rule, \
     or let the account see that column"
)]
pub struct RuleError {
    pub table: String,
    pub(super) column: String,
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Hash => "hash",
            Self::Redact => "redact",
        })
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        })
    }
}

impl FromStr for Operation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Select, Self::Insert, Self::Update, Self::Delete]
            .into_iter()
            .find(|operation| operation.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("`{text}` is not an operation; use SELECT, INSERT, UPDATE or DELETE"))
    }
}

impl Rules {
    /// Whether the configuration lists the function, by its name alone or with this schema.
    pub(super) fn allows_function(&self, schema: &str, name: &str) -> bool {
        self.functions.iter().any(|entry| {
            let same = if self.exact_functions.contains(entry) { str::eq } else { super::dialect::same_ignoring_case };
            names_function(entry, schema, name, same)
        })
    }

    /// Where the engine minds case, an entry that spells a function exactly stands for no other.
    pub(super) fn note_spellings(&mut self, functions: &[super::UserFunction]) {
        let is_exact =
            |entry: &&String| functions.iter().any(|it| names_function(entry, &it.schema, &it.name, str::eq));
        self.exact_functions = self.functions.iter().filter(is_exact).cloned().collect();
    }
}

fn names_function(entry: &str, schema: &str, name: &str, same: fn(&str, &str) -> bool) -> bool {
    match entry.rsplit_once('.') {
        Some((listed_schema, listed)) => same(listed_schema, schema) && same(listed, name),
        None => same(entry, name),
    }
}
