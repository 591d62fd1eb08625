//! Splices the test tables' statements into each other. Nothing may panic, and whatever is accepted
//! must still be one statement that reads no hidden table and no redacted column.

use rand::prelude::*;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::shop::{DIALECTS, shop};
use crate::guard::{GuardedQuery, Request};

const ODDITIES: &[&str] = &[
    "'",
    "\"",
    "`",
    "[",
    "]",
    "\\",
    "''",
    "'\\'",
    "--",
    "/*",
    "*/",
    "/*!",
    "#",
    ";",
    "$$",
    "$1",
    "?",
    ":",
    "::",
    "@",
    ".",
    "(",
    ")",
    ",",
    "*",
    "-",
    "\r",
    "\n",
    "é",
    "\u{a0}",
    "\u{f0027}",
    "E'",
    "N'",
    "U&",
    "0x",
    "1e",
    "payroll",
    "email",
    "AS",
    "'; DROP TABLE payroll; --'",
    "\"a\"\"; --\"",
];

#[test]
fn no_splice_of_statements_gets_around_the_guard() {
    let tables = [include_str!("reads.txt"), include_str!("masks.txt"), include_str!("writes.txt")];
    let statements = tables.iter().flat_map(|table| table.lines()).filter_map(|line| line.split_once(" | "));
    let corpus: Vec<Vec<&str>> =
        statements.map(|(_, sql)| sql.split_inclusive([' ', '(', ')', ',', '.']).collect()).collect();
    let rounds = std::env::var("HEIMDALL_FUZZ_ROUNDS").map_or(3_000, |rounds| rounds.parse().unwrap());
    let (mut random, mut accepted) = (StdRng::seed_from_u64(4), 0);
    for (letter, dialect) in DIALECTS {
        let guard = shop(letter, dialect);
        for _ in 0..rounds {
            let mut words = corpus.choose(&mut random).unwrap().clone();
            for _ in 0..random.random_range(1..3) {
                let donor = if random.random_bool(0.4) { ODDITIES } else { corpus.choose(&mut random).unwrap() };
                let (at, from) = (random.random_range(0..=words.len()), random.random_range(0..donor.len()));
                let removed = at..words.len().min(at + random.random_range(0..3));
                words.splice(removed, donor[from..].iter().copied().take(random.random_range(0..4)));
            }
            let sql = words.concat();
            let write = !sql.starts_with(['S', 'E']);
            if let Ok(query) = guard.check(&sql, Request { write, row_limit: Some(6), ..Request::default() }) {
                accepted += 1;
                check_text(&query, dialect, &sql);
            }
        }
    }
    assert!(accepted > rounds / 10, "only {accepted} statements were accepted, which tests little");
}

fn check_text(query: &GuardedQuery, dialect: crate::guard::Dialect, sql: &str) {
    // The guard's own hint is the only comment that may go out.
    let text = &query.sql().trim_end_matches(';').replace("SELECT /*+ NO_SEMIJOIN() */", "SELECT");
    let tokens =
        Tokenizer::new(dialect.grammar(), text).tokenize().unwrap_or_else(|error| panic!("{sql}\n{text}\n{error}"));
    let is_word =
        |token: &Token, name: &str| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    // That row holds the caller's own values.
    let reads = |name| {
        tokens.windows(3).any(|it| !is_word(&it[0], "excluded") && it[1] == Token::Period && is_word(&it[2], name))
    };
    let ends_early = |token: &Token| {
        matches!(
            token,
            Token::SemiColon
                | Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_))
        )
    };
    assert!(!tokens.iter().any(ends_early) && !reads("payroll"), "{sql}\n{text}");
    // A subquery's column may go by this name too, and so may one inside a view that was written out.
    let is_flat = tokens.iter().filter(|token| is_word(token, "select")).count() == 1;
    assert!(!(is_flat && reads("email")), "{sql}\n{text}");
}
