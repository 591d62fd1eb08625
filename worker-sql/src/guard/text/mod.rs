//! From the caller's text to a tree, and from the checked tree to the text that runs.
//!
//! In between, quoted text is disguised: its punctuation is moved to private code points. So nothing
//! depends on how the parser's printer escapes, and no quoted text can come out as SQL.

mod calls;
mod constant;
mod grouping;
pub(super) mod idioms;
mod joins;
mod json;
mod keywords;
mod limits;
mod parse;
mod print;
mod traversal;
mod values;
pub(super) mod writes;

pub(super) use calls::{bare_calls, bare_words, has_several_arguments};
pub use limits::MAX_SQL_BYTES;
pub(super) use parse::{Parsed, parse};
pub(super) use print::{Printed, index_ban, print, without_semijoins};
use sqlparser::ast::{Expr, Value};
pub(super) use traversal::Traversal;
pub(super) use values::check_value;

/// An ASCII character in disguise is this plus its code.
const DISGUISE: u32 = 0xF_0000;
/// Starts a placeholder; the number of its parameter follows.
const PARAMETER: char = '\u{F0080}';
/// Surround a clause that keeps SQLite from a table's indexes, and end the name of each index to avoid.
const BAN_START: char = '\u{F0081}';
const BAN_INDEX: char = '\u{F0082}';
const BAN_END: char = '\u{F0083}';
/// Within a name, starts a phrase that rides along with it.
const RIDER: char = '\u{F0084}';

fn is_reserved(c: char) -> bool {
    (DISGUISE..=RIDER as u32).contains(&(c as u32))
}

pub(super) fn disguise(text: &str) -> String {
    let hide = |c: char| match c {
        '_' => c,
        _ if c.is_ascii() && !c.is_ascii_alphanumeric() => char::from_u32(DISGUISE + c as u32).unwrap_or(c),
        _ if is_reserved(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(hide).collect()
}

fn reveal_char(c: char) -> char {
    match (c as u32).checked_sub(DISGUISE) {
        Some(code @ 0..0x80) => char::from(code as u8),
        _ if c == PARAMETER => '?',
        _ if c == RIDER => ' ',
        _ => c,
    }
}

pub(super) fn reveal(text: &str) -> String {
    text.chars().map(reveal_char).collect()
}

/// SQL that the guard wrote itself, as a leaf of the tree.
pub(super) fn verbatim(sql: impl Into<String>) -> Expr {
    Expr::value(Value::Placeholder(sql.into()))
}

pub(super) fn is_parameter(placeholder: &str) -> bool {
    placeholder.starts_with(PARAMETER)
}

/// Which of the caller's `params` a placeholder stands for, if it is nothing else.
pub(super) fn parameter_index(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix(PARAMETER)?.parse::<usize>().ok()?.checked_sub(1)
}

/// Whether `name` occurs in SQL text as a whole word, in any case. It may say yes for a word in a string.
pub(super) fn mentions(sql: &str, name: &str) -> bool {
    // A name with a quote in it is spelled differently once it is quoted.
    let name = name.split(['"', '`', ']', '\'']).next().unwrap_or(name).to_lowercase();
    let sql = sql.to_lowercase();
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(in_word) && !sql[at + name.len()..].starts_with(in_word))
}

pub(super) fn comma_separated(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
