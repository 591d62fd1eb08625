//! PostgreSQL's SQL/JSON options, which the parser lacks. Most are only keywords and constants, so each run of them travels
//! on the name of its function or column, and is printed back where it was.

use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::idioms::Tail;
use super::{RIDER, disguise, reveal};

const FUNCTIONS: &str = "JSON JSON_ARRAY JSON_ARRAYAGG JSON_EXISTS JSON_OBJECT JSON_QUERY JSON_SERIALIZE JSON_VALUE";
const BEHAVIOURS: &str = "EMPTY ARRAY, EMPTY OBJECT, NULL, ERROR, EMPTY, TRUE, FALSE, UNKNOWN";
const OPTIONS: &str = "WITH WRAPPER, WITHOUT WRAPPER, WITH ARRAY WRAPPER, WITHOUT ARRAY WRAPPER, WITH CONDITIONAL WRAPPER, \
                       WITH UNCONDITIONAL WRAPPER, WITH CONDITIONAL ARRAY WRAPPER, WITH UNCONDITIONAL ARRAY WRAPPER, KEEP QUOTES, \
                       OMIT QUOTES, KEEP QUOTES ON SCALAR STRING, OMIT QUOTES ON SCALAR STRING, WITH UNIQUE KEYS, \
                       WITHOUT UNIQUE KEYS, WITH UNIQUE KEYS RETURNING json, WITH UNIQUE KEYS RETURNING jsonb, FORMAT JSON";
/// The words of the types that a constant may be cast to.
const TYPE_WORDS: &str = "bigint bool boolean bpchar char character date decimal double int integer interval json jsonb numeric \
                          precision real smallint text time timestamp timestamptz uuid varchar varying with without zone";
const LONGEST_DEFAULT: usize = 32;

/// An open bracket.
enum Bracket {
    /// With the position of the function's name, and whether it has said `PASSING`.
    Call {
        name: usize,
        is_passing: bool,
    },
    Table,
    /// With where its current column begins, and whether that has said `FORMAT JSON` and `PATH`.
    Columns {
        start: usize,
        is_formatted: bool,
        has_path: bool,
    },
    Other,
}

impl Bracket {
    fn column_at(start: usize) -> Self {
        Self::Columns { start, is_formatted: false, has_path: false }
    }
}

pub(super) fn fold(tokens: &mut Vec<TokenWithSpan>) {
    let is_json = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if word.value.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("json")));
    if !tokens.iter().any(is_json) {
        return;
    }
    let (mut tail, mut open) = (Tail(&mut Vec::with_capacity(tokens.len())), Vec::new());
    for token in tokens.drain(..) {
        match (&token.token, open.last_mut()) {
            (Token::LParen, within) => {
                let in_table = matches!(within, Some(Bracket::Table | Bracket::Columns { .. }));
                open.push(bracket(&mut tail, in_table));
            }
            (Token::RParen | Token::Comma, Some(Bracket::Columns { start, is_formatted, has_path })) => {
                finish_column(&mut tail, *start, *is_formatted, *has_path);
                open.pop();
                open.extend((token.token == Token::Comma).then(|| Bracket::column_at(tail.0.len() + 1)));
            }
            (Token::RParen, _) => {
                if let Some(Bracket::Call { name, .. }) = open.pop() {
                    let options = take_options(&mut tail);
                    carry(&mut tail, name, &options);
                }
            }
            // The values stay in the tree, tied to their words by the operator that prints as nothing.
            (word, Some(Bracket::Call { is_passing, .. }))
                if is_among(word, "PASSING") && ["'", ")", "jsonpath"].iter().any(|end| tail.is(&[end])) =>
            {
                *is_passing = true;
                tail.0.extend([tie(), Token::Number("PASSING".into(), false), tie()].map(TokenWithSpan::wrap));
                continue;
            }
            (name @ Token::Word(_), Some(Bracket::Call { is_passing: true, .. })) if tail.is(&["AS"]) => {
                tail.replace(1, [tie(), Token::Number(format!("AS {name}"), false)]);
                continue;
            }
            (Token::Word(word), Some(Bracket::Columns { start, is_formatted, has_path }))
                if word.quote_style.is_none()
                    && word.value.eq_ignore_ascii_case("PATH")
                    && tail.0.len() > *start + 1 =>
            {
                (*has_path, *is_formatted) = (true, tail.is(&["FORMAT", "JSON"]));
                tail.0.truncate(tail.0.len() - 2 * usize::from(*is_formatted));
            }
            _ => {}
        }
        tail.0.push(token);
    }
    tokens.append(tail.0);
}

fn tie() -> Token {
    Token::CustomBinaryOperator(String::new())
}

/// What the bracket is that opens next.
fn bracket(tail: &mut Tail, in_table: bool) -> Bracket {
    if tail.is(&[".", ""]) {
        return Bracket::Other;
    }
    if in_table && tail.is(&["COLUMNS"]) {
        // Nothing can refer to the name of a path.
        if tail.is(&["'", "AS", "", "COLUMNS"]) {
            tail.replace(3, [Token::make_word("COLUMNS", None)]);
        }
        return Bracket::column_at(tail.0.len() + 1);
    }
    // It is lateral anyway.
    if tail.is(&["LATERAL", "JSON_TABLE"]) {
        tail.0.remove(tail.0.len() - 2);
    }
    match () {
        () if tail.is(&["JSON_TABLE"]) => Bracket::Table,
        () if tail.0.last().is_some_and(|it| is_among(&it.token, FUNCTIONS)) => {
            Bracket::Call { name: tail.0.len() - 1, is_passing: false }
        }
        () => Bracket::Other,
    }
}

fn finish_column(tail: &mut Tail, start: usize, is_formatted: bool, has_path: bool) {
    if tail.is(&["FOR", "ORDINALITY"])
        || tail.0.get(start).is_some_and(|it| it.token.to_string().eq_ignore_ascii_case("NESTED")) && tail.is(&[")"])
    {
        return;
    }
    let options = take_options(tail);
    let (format, options) = match options.strip_prefix("FORMAT JSON").filter(|_| !has_path) {
        Some(rest) => ("FORMAT JSON", rest),
        None => (if is_formatted { "FORMAT JSON" } else { "" }, &*options),
    };
    if let (false, Some(Token::Word(name))) = (has_path, tail.0.get(start).map(|it| &it.token)) {
        let name = if name.quote_style.is_some() { reveal(&name.value) } else { name.value.to_ascii_lowercase() };
        let path = format!("$.{}", serde_json::Value::from(name));
        tail.0.extend(
            [Token::make_word("PATH", None), Token::SingleQuotedString(disguise(&path))].map(TokenWithSpan::wrap),
        );
    }
    carry(tail, start, &format!("{format}{RIDER}{options}"));
}

/// Takes the options off the end.
fn take_options(tail: &mut Tail) -> String {
    let mut taken = Vec::new();
    while let Some(length) = last_option(tail) {
        taken.extend(tail.0.drain(tail.0.len() - length..).rev().map(|token| match token.token {
            Token::Word(word) => word.value.to_ascii_uppercase(),
            other => other.to_string(),
        }));
    }
    taken.reverse();
    taken.join(" ")
}

/// How many tokens it has.
fn last_option(tail: &Tail) -> Option<usize> {
    let event = ["EMPTY", "ERROR"].into_iter().find(|event| tail.is(&["ON", event]));
    let words = |phrase: &'static str| phrase.split(' ').chain(event.into_iter().flat_map(|event| ["ON", event]));
    let mut patterns =
        if event.is_some() { BEHAVIOURS } else { OPTIONS }.split(", ").map(|it| Vec::from_iter(words(it)));
    event
        .and_then(|_| last_default(tail))
        .or_else(|| patterns.find(|pattern| tail.is(pattern)).map(|pattern| pattern.len()))
}

/// The same for `DEFAULT constant ON …`.
fn last_default(tail: &Tail) -> Option<usize> {
    let before = &tail.0[..tail.0.len().checked_sub(2)?];
    let length = before.iter().rev().take(LONGEST_DEFAULT).position(|it| is_among(&it.token, "DEFAULT"))?;
    // One letter for each token.
    let shape = String::from_iter(before[before.len() - length..].iter().map(|it| match &it.token {
        Token::Number(digits, _) if digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') => '1',
        Token::SingleQuotedString(_) => 's',
        word if is_among(word, "TRUE FALSE NULL") => 's',
        word if is_among(word, TYPE_WORDS) => 't',
        Token::DoubleColon => ':',
        Token::LParen => '(',
        Token::RParen => ')',
        Token::Comma => ',',
        Token::Minus => '-',
        _ => '?',
    }));
    let is_type = |cast: &str| {
        let words = cast.replacen("t(1)", "t", 1).replacen("t(1,1)", "t", 1);
        !words.is_empty() && words.bytes().all(|letter| letter == b't')
    };
    let (value, casts) = shape.split_once(':').map_or((&*shape, None), |(value, casts)| (value, Some(casts)));
    // The server brackets a negative number with its own cast.
    let casts = if value == "(s" { casts?.strip_prefix("t):") } else { casts };
    let is_value = matches!(value, "1" | "-1" | "s" | "ts" | "(1)" | "(-1)") || value == "(s" && casts.is_some();
    (is_value && casts.is_none_or(|casts| casts.split(':').all(is_type))).then_some(length + 3)
}

fn is_among(token: &Token, words: &str) -> bool {
    matches!(token, Token::Word(Word { value, quote_style: None, .. }) if words.split(' ').any(|it| it.eq_ignore_ascii_case(value)))
}

fn carry(tail: &mut Tail, at: usize, rider: &str) {
    if let (false, Some(Token::Word(name))) = (rider.is_empty(), tail.0.get_mut(at).map(|it| &mut it.token)) {
        name.value += &format!("{RIDER}{rider}");
    }
}
