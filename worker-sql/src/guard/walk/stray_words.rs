//! Keeps a word that is meant as a keyword or a constant from being read as a name of the caller's.

use std::collections::BTreeSet;

use super::{Result, Walker};
use crate::guard::refusal::forbid;
use crate::guard::text::bare_words;
use crate::guard::{Dialect, Refusal};

/// No engine takes one of these for a name.
const RESERVED: [&str; 20] = [
    "and", "as", "case", "distinct", "else", "from", "group", "in", "is", "not", "null", "on", "or", "order", "select",
    "then", "to", "union", "when", "where",
];

impl Walker<'_> {
    /// In a view, SQLite takes `true` or `"text"` for a constant only if no query around the view has such a column.
    pub(super) fn refuse_capture(&self) -> Result<()> {
        if !(self.dialect == Dialect::Sqlite && self.has_inner_query && self.guard.has_secrets()) {
            return Ok(());
        }
        forbid([(self.names_truth && self.findings.reads_view, "a column named `true` or `false` beside a view")])?;
        self.findings.unfollowed.map_or(Ok(()), |id| Err(Refusal::CapturedView(self.schema.label(id))))
    }

    /// Every name is printed in quotes. Should a server read some other word as a name, it must find no hashed value's alias.
    pub(super) fn refuse_stray_words(&mut self, tree: &str) -> Result<()> {
        let is_stored = |name: &str| {
            self.hashed_types.keys().any(|it| it.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case(name)))
        };
        self.hashed_names.retain(|name, _| !is_stored(name) && !RESERVED.contains(&&**name));
        if self.hashed_names.is_empty() {
            return Ok(());
        }
        let places = bare_words(self.dialect, tree).into_iter().filter(|place| !tree[place.end..].starts_with('('));
        let words = BTreeSet::from_iter(places.map(|place| tree[place].to_ascii_lowercase()));
        self.count_lookups(words.len().saturating_mul(self.hashed_names.len()))?;
        // The others are numbers, or in another script.
        for (name, column) in
            self.hashed_names.iter().filter(|(name, _)| name.contains(|c: char| c.is_ascii_alphabetic()))
        {
            if words.iter().any(|word| self.dialect.may_confuse(word, name)) {
                return Err(Refusal::Confusable { name: name.clone(), column: column.to_string() });
            }
        }
        Ok(())
    }
}
