//! Keeps a word that the guard takes for a keyword or a constant from naming a hashed value.
//!
//! Every name is printed in quotes. Should a server read some other word as a name, it must find no alias of the caller's.

use super::{Result, Walker};
use crate::guard::Refusal;
use crate::guard::text::bare_words;

/// No engine takes one of these for a name.
const RESERVED: [&str; 20] = [
    "and", "as", "case", "distinct", "else", "from", "group", "in", "is", "not", "null", "on", "or", "order", "select",
    "then", "to", "union", "when", "where",
];

impl Walker<'_> {
    pub(super) fn refuse_stray_words(&mut self, tree: &str) -> Result<()> {
        let is_stored = |name: &str| {
            self.hashed_types.keys().any(|it| it.rsplit('.').next().is_some_and(|it| it.eq_ignore_ascii_case(name)))
        };
        self.hashed_names.retain(|name, _| !is_stored(name) && !RESERVED.contains(&&**name));
        if self.hashed_names.is_empty() {
            return Ok(());
        }
        for place in bare_words(self.dialect, tree) {
            let name = tree[place.clone()].to_ascii_lowercase();
            let may_be_name = !(tree[place.end..].starts_with('(') || name.bytes().all(|it| it.is_ascii_digit()));
            if let Some(column) = self.hashed_names.get(&name).filter(|_| may_be_name) {
                return Err(Refusal::Confusable { name, column: column.to_string() });
            }
        }
        Ok(())
    }
}
