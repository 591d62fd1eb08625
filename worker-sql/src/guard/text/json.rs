//! PostgreSQL's SQL/JSON options, which the parser lacks. Most are only keywords and constants, so each run of them travels
//! on the name of its function or column, and is printed back where it was.

use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::constant::is_constant;
use super::idioms::Tail;
use super::{RIDER, disguise, reveal};

const FUNCTIONS: &str =
    "JSON JSON_ARRAY JSON_ARRAYAGG JSON_EXISTS JSON_OBJECT JSON_OBJECTAGG JSON_QUERY JSON_SERIALIZE JSON_VALUE";
const BEHAVIOURS: &str = "EMPTY ARRAY, EMPTY OBJECT, NULL, ERROR, EMPTY, TRUE, FALSE, UNKNOWN";
const OPTIONS: &str = "WITH WRAPPER, WITHOUT WRAPPER, WITH ARRAY WRAPPER, WITHOUT ARRAY WRAPPER, WITH CONDITIONAL WRAPPER, \
                       WITH UNCONDITIONAL WRAPPER, WITH CONDITIONAL ARRAY WRAPPER, WITH UNCONDITIONAL ARRAY WRAPPER, KEEP QUOTES, \
                       OMIT QUOTES, KEEP QUOTES ON SCALAR STRING, OMIT QUOTES ON SCALAR STRING, WITH UNIQUE KEYS, \
                       WITHOUT UNIQUE KEYS, FORMAT JSON";
const LONGEST_DEFAULT: usize = 32;

/// An open bracket.
enum Bracket {
    Call(Call),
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

struct Call {
    /// The position of the function's name.
    name: usize,
    part: Part,
    before_type: String,
}

enum Part {
    Values,
    Path,
    Passing,
    Returning,
}

impl Call {
    /// Words among the values stay in the tree with them, tied on by the operator that prints as nothing.
    fn push(&mut self, tail: &mut Tail, token: TokenWithSpan) {
        let (tie, phrase) =
            (|| Token::CustomBinaryOperator(String::new()), |text: &str| Token::Number(text.into(), false));
        let follows_value = |word| is_among(&token.token, word) && tail.may_have_operand_before(0);
        let has_path = tail.0.get(self.name).is_some_and(|it| is_among(&it.token, "JSON_EXISTS JSON_QUERY JSON_VALUE"));
        match (&self.part, &token.token) {
            (Part::Returning, _) => {}
            (_, word) if is_among(word, "RETURNING") => {
                (self.part, self.before_type) = (Part::Returning, take_options(tail))
            }
            (Part::Values, Token::Comma) if has_path => self.part = Part::Path,
            (Part::Path, _) if follows_value("PASSING") => {
                self.part = Part::Passing;
                return tail.0.extend([tie(), phrase("PASSING"), tie()].map(TokenWithSpan::wrap));
            }
            (Part::Passing, name @ Token::Word(_)) if tail.is(&["AS"]) => {
                return tail.replace(1, [tie(), phrase(&format!("AS {name}"))]);
            }
            (_, word) if is_among(word, "JSON") && tail.is(&["FORMAT"]) && tail.may_have_operand_before(1) => {
                return tail.replace(1, [tie(), phrase("FORMAT JSON")]);
            }
            _ => {}
        }
        tail.0.push(token);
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
                if let Some(Bracket::Call(call)) = open.pop() {
                    let options = take_options(&mut tail);
                    if !(call.before_type.is_empty() && options.is_empty()) {
                        carry(&mut tail, call.name, &call.before_type, &options);
                    }
                }
            }
            (_, Some(Bracket::Call(call))) => {
                call.push(&mut tail, token);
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
            Bracket::Call(Call { name: tail.0.len() - 1, part: Part::Values, before_type: String::new() })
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
    carry(tail, start, format, options);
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
    is_constant(&before[before.len() - length..]).then_some(length + 3)
}

fn is_among(token: &Token, words: &str) -> bool {
    matches!(token, Token::Word(Word { value, quote_style: None, .. }) if words.split(' ').any(|it| it.eq_ignore_ascii_case(value)))
}

/// The options that go before and after a call's RETURNING, or a column's PATH.
fn carry(tail: &mut Tail, at: usize, before: &str, after: &str) {
    if let Some(Token::Word(name)) = tail.0.get_mut(at).map(|it| &mut it.token) {
        name.value += &format!("{RIDER}{before}{RIDER}{after}");
    }
}
