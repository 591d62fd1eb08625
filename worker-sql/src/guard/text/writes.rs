//! Forms of writes that the parser lacks, rewritten into ones that it has.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::RIDER;
use crate::guard::{Dialect, Refusal};

/// The rider of a conflict target whose keys travel as a row in its WHERE, followed by its own condition.
pub(in crate::guard) const CONFLICT_KEYS: &str = "KEYS";

pub(super) fn adapt(dialect: Dialect, tokens: &mut Vec<TokenWithSpan>) -> Result<(), Refusal> {
    spell_out_inserted_table(tokens);
    end_select_list(dialect, tokens);
    match dialect {
        Dialect::MySql => {
            drop_modifiers(tokens)?;
            join_updated_tables(tokens);
            drop_deleted_stars(tokens);
        }
        Dialect::Postgres | Dialect::Sqlite => carry_conflict_keys(tokens),
        _ => {}
    }
    Ok(())
}

fn is(token: &TokenWithSpan, keyword: Keyword) -> bool {
    matches!(&token.token, Token::Word(word) if word.keyword == keyword)
}

fn keyword(text: &str) -> TokenWithSpan {
    TokenWithSpan::wrap(Token::make_keyword(text))
}

/// The first wanted token from `start` on that is in no bracket opened there.
fn find(tokens: &[TokenWithSpan], start: usize, wanted: impl Fn(&TokenWithSpan) -> bool) -> Option<usize> {
    let mut depth = 0;
    (start..tokens.len()).find(|&at| {
        let found = depth == 0 && wanted(&tokens[at]);
        depth += i32::from(tokens[at].token == Token::LParen) - i32::from(tokens[at].token == Token::RParen);
        found
    })
}

/// Where the statement's own keyword is, if it is this one.
fn statement(tokens: &[TokenWithSpan], wanted: Keyword) -> Option<usize> {
    use Keyword::{DELETE, INSERT, REPLACE, SELECT, UPDATE};
    let at = find(tokens, 0, |token| [SELECT, INSERT, REPLACE, UPDATE, DELETE].iter().any(|&word| is(token, word)))?;
    is(&tokens[at], wanted).then_some(at)
}

/// The parser takes the ON of `INSERT … SELECT 1 ON CONFLICT` for an alias, unless a clause comes between.
fn end_select_list(dialect: Dialect, tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::{CONFLICT, DUPLICATE, FROM, GROUP, HAVING, LIMIT, ON, ORDER, SELECT, WHERE};
    let starts_upsert =
        |at: &usize| is(&tokens[*at - 1], ON) && (is(&tokens[*at], CONFLICT) || is(&tokens[*at], DUPLICATE));
    let Some(on) = (1..tokens.len()).find(starts_upsert).map(|at| at - 1) else { return };
    let mut depth = 0;
    let clause = tokens[..on].iter().rev().find(|token| {
        depth += i32::from(token.token == Token::RParen) - i32::from(token.token == Token::LParen);
        let words = [SELECT, FROM, WHERE, GROUP, HAVING, ORDER, LIMIT, Keyword::VALUES, Keyword::INSERT];
        depth == 0 && words.iter().any(|&word| is(token, word))
    });
    if clause.is_some_and(|token| is(token, SELECT)) {
        let words = if dialect == Dialect::MySql { ["FROM", "DUAL"] } else { ["WHERE", "TRUE"] };
        tokens.splice(on..on, words.map(keyword));
    }
}

/// `INSERT INTO t TABLE s` becomes `INSERT INTO t SELECT * FROM s`.
fn spell_out_inserted_table(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::{DEFAULT, INSERT, INTO, SELECT, SET, TABLE, VALUE, VALUES};
    let Some(start) = statement(tokens, INSERT) else { return };
    let starts_rows = |token: &_| [TABLE, SELECT, VALUES, VALUE, SET, DEFAULT].iter().any(|&word| is(token, word));
    let Some(at) = find(tokens, start + 2, starts_rows) else { return };
    if is(&tokens[at], TABLE) && tokens[at - 1].token != Token::Period && !is(&tokens[at - 1], INTO) {
        tokens.splice(at..=at, [keyword("SELECT"), TokenWithSpan::wrap(Token::Mul), keyword("FROM")]);
    }
}

/// The parser would take these words for tables. `LOW_PRIORITY` only says when to run.
fn drop_modifiers(tokens: &mut Vec<TokenWithSpan>) -> Result<(), Refusal> {
    let Some(start) = statement(tokens, Keyword::UPDATE).or(statement(tokens, Keyword::DELETE)) else { return Ok(()) };
    if tokens.get(start + 1).is_some_and(|token| is(token, Keyword::LOW_PRIORITY)) {
        tokens.remove(start + 1);
    }
    match tokens.get(start + 1) {
        Some(token) if is(token, Keyword::IGNORE) => Err(Refusal::unsupported("IGNORE in UPDATE or DELETE")),
        _ => Ok(()),
    }
}

/// `UPDATE a, b SET` becomes `UPDATE a CROSS JOIN b SET`. A comma binds less tightly, so a join gets brackets.
fn join_updated_tables(tokens: &mut Vec<TokenWithSpan>) {
    let Some(start) = statement(tokens, Keyword::UPDATE).map(|at| at + 1) else { return };
    let Some(end) = find(tokens, start, |token| is(token, Keyword::SET)) else { return };
    let comma = |from| find(&tokens[..end], from, |token| token.token == Token::Comma);
    let Some(first) = comma(start) else { return };
    let (mut joined, mut at) = (Vec::new(), first);
    while at < end {
        let next = comma(at + 1).unwrap_or(end);
        let item = &tokens[at + 1..next];
        let is_join = find(item, 0, |token| is(token, Keyword::JOIN) || is(token, Keyword::STRAIGHT_JOIN)).is_some();
        joined.extend([keyword("CROSS"), keyword("JOIN")]);
        joined.extend(is_join.then(|| TokenWithSpan::wrap(Token::LParen)));
        joined.extend_from_slice(item);
        joined.extend(is_join.then(|| TokenWithSpan::wrap(Token::RParen)));
        at = next;
    }
    tokens.splice(first..end, joined);
}

/// `DELETE a.* FROM` means `DELETE a FROM`.
fn drop_deleted_stars(tokens: &mut Vec<TokenWithSpan>) {
    let Some(start) = statement(tokens, Keyword::DELETE) else { return };
    let Some(end) = find(tokens, start, |token| is(token, Keyword::FROM)) else { return };
    let mut kept: Vec<TokenWithSpan> = Vec::new();
    for token in &tokens[start..end] {
        if token.token != Token::Mul || kept.pop_if(|last| last.token == Token::Period).is_none() {
            kept.push(token.clone());
        }
    }
    tokens.splice(start..end, kept);
}

/// `ON CONFLICT (lower(a), b) WHERE c` becomes `ON CONFLICT (rider) WHERE (lower(a), b, c)`. No WHERE gives a NULL.
fn carry_conflict_keys(tokens: &mut Vec<TokenWithSpan>) {
    let starts = |three: &[TokenWithSpan]| {
        is(&three[0], Keyword::ON) && is(&three[1], Keyword::CONFLICT) && three[2].token == Token::LParen
    };
    let Some(start) = tokens.windows(3).position(starts).map(|at| at + 3) else { return };
    let Some(close) = find(tokens, start, |token| token.token == Token::RParen) else { return };
    let Some(end) = find(tokens, close + 1, |token| is(token, Keyword::DO)) else { return };
    let keys = &tokens[start..close];
    if keys.split(|token| token.token == Token::Comma).all(|key| key.len() <= 1) {
        return;
    }
    let condition = match &tokens[close + 1..end] {
        [] => &[keyword("NULL")][..],
        [first, condition @ ..] if is(first, Keyword::WHERE) => condition,
        _ => return,
    };
    if find(condition, 0, |token| token.token == Token::Comma).is_some() {
        return;
    }
    let rider = Token::make_word(&format!("{RIDER}{CONFLICT_KEYS}"), None);
    let [rider, open, comma, shut] = [rider, Token::LParen, Token::Comma, Token::RParen].map(TokenWithSpan::wrap);
    let carried = [&[rider, shut.clone(), keyword("WHERE"), open], keys, &[comma], condition, &[shut]].concat();
    tokens.splice(start..end, carried);
}
