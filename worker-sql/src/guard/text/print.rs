//! Turns the printed tree into the text that runs: escapes quoted text, and writes the placeholders.

use std::fmt::Write;
use std::ops::Range;

use super::{BAN_END, BAN_INDEX, BAN_START, PARAMETER, disguise, is_reserved, reveal, reveal_char};
use crate::guard::dialect::closing_quote;
use crate::guard::{Dialect, Refusal};

#[derive(Debug, Default)]
pub(in crate::guard) struct Printed {
    pub sql: String,
    pub bindings: Vec<usize>,
    pub index_bans: Vec<IndexBan>,
}

/// A clause that can be left out as long as the plan uses none of `indexes`.
#[derive(Debug)]
pub(in crate::guard) struct IndexBan {
    pub place: Range<usize>,
    pub indexes: Vec<String>,
}

/// Marks `clause` so that [`print`] records it as an [`IndexBan`].
pub(in crate::guard) fn index_ban(clause: &str, indexes: &[String]) -> String {
    let names: String = indexes.iter().map(|index| format!("{}{BAN_INDEX}", disguise(index))).collect();
    format!("{BAN_START}{names}{BAN_START}{clause}{BAN_END}")
}

/// MySQL: marks each `SELECT` so that [`print`] gives it a hint against semijoins.
pub(in crate::guard) fn without_semijoins(tree: &str) -> String {
    let (mut marked, mut done) = (String::new(), 0);
    for word in super::bare_words(Dialect::MySql, tree).into_iter().filter(|word| &tree[word.clone()] == "SELECT") {
        marked += &tree[done..word.end];
        marked.push(super::RIDER);
        done = word.end;
    }
    marked + &tree[done..]
}

/// `booleans` has a bit for each parameter that is one.
pub(in crate::guard) fn print(
    dialect: Dialect,
    tree: &str,
    parameters: usize,
    booleans: u64,
) -> Result<Printed, Refusal> {
    let mut printed = Printed { sql: String::with_capacity(tree.len()), ..Printed::default() };
    let by_occurrence = matches!(dialect, Dialect::MySql | Dialect::Oracle);
    if !by_occurrence {
        printed.bindings.extend(0..parameters);
    }
    let unprintable = || Refusal::Syntax("it has a form that cannot be passed on safely; write it more plainly".into());
    let mut rest = tree;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let sql = &mut printed.sql;
        match c {
            _ if c == '\'' || c == dialect.name_quote() => {
                let (text, after) = rest.split_once(closing_quote(c)).ok_or_else(unprintable)?;
                // Two quoted texts side by side would read as one, with a quote in it.
                if after.starts_with(closing_quote(c)) {
                    return Err(unprintable());
                }
                if text.contains([super::RIDER, PARAMETER, BAN_START]) {
                    return Err(unprintable());
                }
                write_quoted(dialect, c, text, sql);
                rest = after;
            }
            PARAMETER => {
                let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
                let number: usize = digits.parse().map_err(|_| unprintable())?;
                if by_occurrence {
                    printed.bindings.push(number.saturating_sub(1));
                }
                let _ = match dialect {
                    Dialect::Sqlite => write!(sql, "?{number}"),
                    Dialect::Postgres => write!(sql, "${number}"),
                    // It is bound as an integer, which JSON tells from a boolean.
                    Dialect::MySql if (1..=64).contains(&number) && booleans >> (number - 1) & 1 == 1 => {
                        write!(sql, "(? <> 0)")
                    }
                    Dialect::MySql => write!(sql, "?"),
                    Dialect::SqlServer => write!(sql, "@P{number}"),
                    Dialect::Oracle => write!(sql, ":{}", printed.bindings.len()),
                };
                rest = after;
            }
            BAN_START => {
                let (names, after) = rest.split_once(BAN_START).ok_or_else(unprintable)?;
                let indexes = names.split_terminator(BAN_INDEX).map(reveal).collect();
                printed.index_bans.push(IndexBan { place: sql.len()..sql.len(), indexes });
                rest = after;
            }
            // SEARCH and CYCLE travel where another engine has a FROM after a CTE.
            super::RIDER if sql.ends_with(") FROM ") => sql.truncate(sql.len() - "FROM ".len()),
            super::RIDER if dialect == Dialect::MySql && sql.ends_with("SELECT") => {
                sql.push_str(" /*+ NO_SEMIJOIN() */")
            }
            BAN_END => printed.index_bans.last_mut().ok_or_else(unprintable)?.place.end = sql.len(),
            // Whatever could start a comment, another statement or another kind of quoting.
            ';' | '\\' | '"' | '`' => return Err(unprintable()),
            '-' if rest.starts_with('-') => return Err(unprintable()),
            '/' if rest.starts_with('*') => return Err(unprintable()),
            '#' | '[' | '@' if dialect != Dialect::Postgres => return Err(unprintable()),
            '$' if !sql.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_') => return Err(unprintable()),
            _ if !c.is_ascii() || is_reserved(c) => return Err(unprintable()),
            _ => sql.push(c),
        }
    }
    Ok(printed)
}

/// Quotes are always doubled, so the text ends in the same place whatever the server makes of backslashes.
fn write_quoted(dialect: Dialect, open: char, text: &str, sql: &mut String) {
    let close = closing_quote(open);
    let escapes = open == '\''
        && match dialect {
            Dialect::MySql => true,
            Dialect::Postgres => text.chars().any(|c| reveal_char(c) == '\\'),
            _ => false,
        };
    if escapes && dialect == Dialect::Postgres {
        sql.push('E');
    }
    sql.push(open);
    for c in text.chars().map(reveal_char) {
        match c {
            '\0' if escapes => sql.push_str("\\0"),
            _ if c == close || (c == '\\' && escapes) => sql.extend([c, c]),
            _ => sql.push(c),
        }
    }
    sql.push(close);
}
