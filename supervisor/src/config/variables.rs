//! `${NAME}` and `${NAME:-fallback}` in the file's values. `$${` is a literal `${`.
//!
//! This runs on parsed values, so what a variable holds is never read as YAML, nor expanded again.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_while1};
use nom::combinator::{all_consuming, not, opt, value};
use nom::multi::many0;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};
use serde_json::Value;

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Expands every string in `document`, and returns the names that were referred to.
pub fn expand(document: &mut Value, lookup: Lookup<'_>) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    let mut pending = vec![(String::new(), document)];
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::String(text) => {
                *text = expand_text(text, lookup, &mut names)
                    .with_context(|| format!("`{}`", key.trim_start_matches('.')))?;
            }
            Value::Array(items) => {
                pending.extend(items.iter_mut().enumerate().map(|(index, item)| (format!("{key}[{index}]"), item)));
            }
            Value::Object(entries) => {
                pending.extend(entries.iter_mut().map(|(name, item)| (format!("{key}.{name}"), item)));
            }
            _ => {}
        }
    }
    Ok(names)
}

fn expand_text(text: &str, lookup: Lookup<'_>, names: &mut BTreeSet<String>) -> Result<String> {
    let (_, pieces) = all_consuming(many0(piece)).parse(text).map_err(|_| {
        anyhow!("`${{` must start `${{NAME}}` or `${{NAME:-fallback}}`; write `$${{` for a literal one")
    })?;
    let mut expanded = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => expanded.push_str(text),
            Piece::Variable { name, fallback } => {
                let found = lookup(name).filter(|found| !found.is_empty() || fallback.is_none());
                expanded.push_str(found.as_deref().or(fallback).with_context(|| {
                    format!("the variable {name} is not set; set it in the client's `env` entry for this server")
                })?);
                names.insert(name.to_owned());
            }
        }
    }
    Ok(expanded)
}

#[derive(Clone)]
enum Piece<'a> {
    Text(&'a str),
    Variable { name: &'a str, fallback: Option<&'a str> },
}

fn piece(input: &str) -> IResult<&str, Piece<'_>> {
    let name = take_while1(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let fallback = opt(preceded(tag(":-"), take_till(|c| c == '}')));
    alt((
        value(Piece::Text("${"), tag("$${")),
        delimited(tag("${"), (name, fallback), tag("}")).map(|(name, fallback)| Piece::Variable { name, fallback }),
        terminated(tag("$"), not(tag("{"))).map(Piece::Text),
        is_not("$").map(Piece::Text),
    ))
    .parse(input)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    fn lookup(name: &str) -> Option<String> {
        [("A", "x: ${B}"), ("EMPTY", "")].iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
    }

    #[test]
    fn expands_once_and_records_the_names() {
        let mut document = json!(["<${A}>", "pa$$word$", "$A", "$${A}", "${EMPTY}", "${EMPTY:-e}", "${UNSET:-u}"]);
        let names = super::expand(&mut document, &lookup).unwrap();
        assert_eq!(document, json!(["<x: ${B}>", "pa$$word$", "$A", "${A}", "", "e", "u"]));
        assert_eq!(Vec::from_iter(names), ["A", "EMPTY", "UNSET"]);
    }
}
