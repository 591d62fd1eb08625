//! Finds the unquoted words and calls in a printed tree, those that the guard wrote itself included.

use std::ops::Range;

use crate::guard::Dialect;
use crate::guard::dialect::closing_quote;

/// Where each unquoted word lies that a bracket follows and no dot precedes.
pub(in crate::guard) fn bare_calls(dialect: Dialect, tree: &str) -> Vec<Range<usize>> {
    let mut words = bare_words(dialect, tree);
    words.retain(|word| tree[word.end..].starts_with('('));
    words
}

/// Where each unquoted word lies that no dot precedes. Disguised text holds no quotes.
pub(in crate::guard) fn bare_words(dialect: Dialect, tree: &str) -> Vec<Range<usize>> {
    let (mut words, mut start, mut closing) = (Vec::new(), 0, None);
    for (at, c) in tree.char_indices().chain([(tree.len(), ' ')]) {
        match closing {
            Some(quote) => closing = Some(quote).filter(|&quote| quote != c),
            None if c.is_ascii_alphanumeric() || matches!(c, '_' | '$') => continue,
            None if c == '\'' || c == dialect.name_quote() => closing = Some(closing_quote(c)),
            None if start < at && !tree[..start].ends_with('.') => words.push(start..at),
            None => {}
        }
        start = at + c.len_utf8();
    }
    words
}

/// Whether the bracket that `text` begins with holds a comma of its own.
pub(in crate::guard) fn has_several_arguments(text: &str) -> bool {
    let depths = text.chars().scan(0, |depth, c| {
        *depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        (*depth > 0).then_some((*depth, c))
    });
    depths.into_iter().any(|found| found == (1, ','))
}
