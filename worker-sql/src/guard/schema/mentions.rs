//! Which columns the text of a definition uses. Where the text is in doubt, every word of it counts.

use crate::guard::Table;
use crate::guard::text::mentions;

/// The columns that a definition uses: all of them if it cannot be seen, or takes a whole row as in `f(t.*)`.
pub(in crate::guard) fn mentioned(table: &Table, sql: &str) -> impl Iterator<Item = usize> {
    let code = without_strings(sql);
    let all = sql.trim().is_empty() || code.contains(".*") || code.contains(". *");
    // SQLite has three more names for an `INTEGER PRIMARY KEY`.
    let key = table.indexes.iter().find(|index| index.primary && index.name == "rowid");
    let key = key.filter(|_| ["rowid", "oid", "_rowid_"].iter().any(|name| mentions(&code, name)));
    // MySQL's catalog escapes these in a name too.
    let has_escapes = sql.contains('\\');
    let may_be_escaped = move |name: &str| has_escapes && name.contains(['\\', '\'', '\n', '\r', '\x1a']);
    let is_named = move |name: &String| {
        mentions(&code, name) || may_be_escaped(name) || key.is_some_and(|key| key.columns.contains(name))
    };
    (0..table.columns.len()).filter(move |&at| all || is_named(&table.columns[at].name))
}

/// Whether PostgreSQL's text of a query may rename the table's columns, as in `t x(a, b)` or `(t JOIN u ON …) x(a, b)`.
pub(super) fn renames(table: &Table, sql: &str) -> bool {
    sql.match_indices('(').any(|(at, _)| {
        let before = match sql[..at].strip_suffix('"') {
            Some(quoted) => quoted.rsplit_once(" \"").map(|(before, _)| before),
            None => {
                sql[..at].trim_end_matches(|c| in_word(c) || c == '$').strip_suffix(' ').filter(|it| it.len() + 1 < at)
            }
        };
        before.is_some_and(|it| it.ends_with([')', '"']) || it.ends_with(&table.name))
    })
}

/// The part of a definition that can name something.
pub(super) fn without_strings(sql: &str) -> String {
    // MySQL's catalog escapes some definitions as if they stood in a string.
    let is_escaped = sql.split_once('\'').is_some_and(|(before, _)| before.ends_with('\\'));
    let text = if is_escaped { sql.replace(r"\'", "'").replace(r"\\", r"\") } else { sql.into() };
    // Engines differ on what a backslash means in a string, so each reading that works out counts.
    let readings: Vec<_> = [false, true].into_iter().filter_map(|escapes| code(&text, escapes)).collect();
    if readings.is_empty() || text.contains("--") || text.contains("/*") { text } else { readings.join(" ") }
}

pub(super) fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The text without its strings, the types of its casts, and the head of a `CREATE INDEX`.
fn code(sql: &str, escapes: bool) -> Option<String> {
    let starts = |head: &&str| sql.get(..head.len()).is_some_and(|start| start.eq_ignore_ascii_case(head));
    let mut in_head = ["CREATE INDEX ", "CREATE UNIQUE INDEX "].iter().any(starts);
    let (mut code, mut rest) = (String::new(), sql);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match first {
            '\\' => return None,
            // Oracle's `q'[…]'`.
            '\'' if code.ends_with(['q', 'Q']) => return None,
            '\'' => {
                let (text, after) = rest.split_at(string_length(rest, escapes)?);
                rest = &after[1..];
                // SQLite takes a string for a name after a dot.
                code += &format!(" {} ", if code.trim_end().ends_with('.') { text } else { "" });
            }
            '"' | '`' | '[' if first != '[' || !code.trim_end().ends_with("ARRAY") => {
                let name;
                (name, rest) = rest.split_once(if first == '[' { ']' } else { first })?;
                // It may be a subscript, and its string may go on.
                if first == '[' && name.contains('\'') {
                    return None;
                }
                code += &format!("{first}{name}{first}");
            }
            ':' if rest.starts_with(':') => {
                rest = rest[1..].trim_start().trim_start_matches(in_word);
                let tails = [" varying", " precision", " with time zone", " without time zone"];
                rest = tails.iter().find_map(|tail| rest.strip_prefix(tail)).unwrap_or(rest);
                code.push(' ');
            }
            '(' if in_head => (code, in_head) = (String::new(), false),
            _ => code.push(first),
        }
    }
    Some(code)
}

fn string_length(text: &str, escapes: bool) -> Option<usize> {
    let mut is_escaped = false;
    text.bytes().position(|byte| {
        let ends = byte == b'\'' && !is_escaped;
        is_escaped = escapes && byte == b'\\' && !is_escaped;
        ends
    })
}
