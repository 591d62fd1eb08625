//! PostgreSQL: recognises a constant by its tokens, for a place where the parser takes no expression.

use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

/// What it may be cast to. Any other name could be a hidden table's.
const TYPES: &str = "bigint, bool, boolean, bpchar, char, character, character varying, date, decimal, double precision, int, \
                     integer, interval, json, jsonb, numeric, real, smallint, text, time, time with time zone, time without time zone, timestamp, \
                     timestamp with time zone, timestamp without time zone, timestamptz, uuid, varchar";

/// Whether they are a number, a text or a truth value, with any casts.
pub(super) fn is_constant(tokens: &[TokenWithSpan]) -> bool {
    let shape = Vec::from_iter(tokens.iter().map(|it| match &it.token {
        Token::Number(digits, _) if digits.bytes().all(|byte| byte.is_ascii_digit() || b"._eE+-".contains(&byte)) => {
            "1".into()
        }
        Token::SingleQuotedString(_) => "'".into(),
        Token::Word(Word { value, quote_style: None, .. }) => value.to_ascii_lowercase(),
        Token::DoubleColon | Token::LParen | Token::RParen | Token::Comma | Token::Minus => it.token.to_string(),
        _ => "?".into(),
    }))
    .join(" ");
    let is_type = |name: &str| {
        let name = name.replacen(" ( 1 )", "", 1).replacen(" ( 1 , 1 )", "", 1);
        TYPES.split(", ").any(|known| known == name)
    };
    let is_cast = |text: &str, is_value: &dyn Fn(&str) -> bool| {
        let mut parts = text.split(" :: ");
        parts.next().is_some_and(is_value) && parts.all(is_type)
    };
    let is_literal = |value: &str| {
        matches!(value, "1" | "- 1" | "'" | "true" | "false" | "null") || value.strip_suffix(" '").is_some_and(is_type)
    };
    // The server brackets a number that it casts.
    match shape.strip_prefix("( ").and_then(|rest| rest.split_once(" )")) {
        Some((inner, casts)) => is_cast(inner, &is_literal) && is_cast(casts, &str::is_empty),
        None => is_cast(&shape, &is_literal),
    }
}
