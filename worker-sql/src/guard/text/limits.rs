//! Limits that keep the work and the stack small, checked before a tree is built.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::guard::Refusal;

pub const MAX_SQL_BYTES: usize = 1024 * 1024;
pub(super) const MAX_PARAMETERS: usize = 32_766;
pub(super) const MAX_NESTING: usize = 64;
/// `a + b + …` parses without recursion, but makes a tree as deep as the chain is long.
const MAX_CHAIN: usize = 8_000;
/// Joins whose conditions come last are nested, with no bracket to count.
const MAX_JOINS: usize = 256;
const MAX_SET_OPERATIONS: usize = 1_000;

pub(super) const TOO_DEEP: Refusal = Refusal::TooLarge { what: "levels of nesting", limit: MAX_NESTING };

pub(super) fn check_shape(tokens: &[TokenWithSpan]) -> Result<(), Refusal> {
    /// The tokens since the last comma at one level of brackets, and the longest chain nested among them.
    #[derive(Default)]
    struct Level {
        chain: usize,
        nested: usize,
        longest: usize,
        /// Those of the enclosing levels count too.
        joins: usize,
    }
    let (mut level, mut enclosing, mut set_operations) = (Level::default(), Vec::new(), 0);
    let (mut cases, mut negations) = (0_usize, 0);
    let keyword = |at: usize| match tokens.get(at).map(|it| &it.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    let outer_joins = |enclosing: &[Level]| enclosing.last().map_or(0, |it| it.joins);
    for (at, token) in tokens.iter().enumerate() {
        match &token.token {
            Token::Period => {}
            Token::Word(word) if word.keyword == Keyword::CASE => cases += 1,
            Token::Word(word) if word.keyword == Keyword::END => {
                cases = cases.saturating_sub(1);
                level.chain += 1;
            }
            Token::LParen | Token::LBracket => {
                let inner = Level { joins: level.joins, ..Level::default() };
                enclosing.push(std::mem::replace(&mut level, inner));
            }
            Token::RParen | Token::RBracket => {
                let inner = std::mem::replace(&mut level, enclosing.pop().unwrap_or_default());
                level.nested = level.nested.max(inner.longest);
                level.chain += 1;
            }
            Token::Comma => (level.chain, level.nested, level.joins) = (0, 0, outer_joins(&enclosing)),
            Token::Word(word) if is_set_operator(word.keyword) => {
                set_operations += 1;
                // Unless a SELECT follows, the parser may take it for a name, and go on with the same expression or join.
                let is_quantified = matches!(keyword(at + 1), Keyword::ALL | Keyword::DISTINCT);
                match keyword(at + 1 + usize::from(is_quantified)) {
                    Keyword::SELECT => (level.chain, level.nested, level.joins) = (0, 0, outer_joins(&enclosing)),
                    _ => level.chain += 1,
                }
            }
            Token::Word(word) if matches!(word.keyword, Keyword::JOIN | Keyword::STRAIGHT_JOIN) => {
                (level.chain, level.joins) = (level.chain + 1, level.joins + 1);
            }
            _ => level.chain += 1,
        }
        level.longest = level.longest.max(level.chain + level.nested);
        negations =
            if matches!(&token.token, Token::Word(word) if word.keyword == Keyword::NOT) { negations + 1 } else { 0 };
        if enclosing.len() + cases + negations > MAX_NESTING {
            return Err(TOO_DEEP);
        } else if level.longest > MAX_CHAIN {
            return Err(Refusal::TooLarge { what: "words and symbols in one expression", limit: MAX_CHAIN });
        } else if level.joins > MAX_JOINS {
            return Err(Refusal::TooLarge { what: "joins in one FROM", limit: MAX_JOINS });
        } else if set_operations > MAX_SET_OPERATIONS {
            return Err(Refusal::TooLarge { what: "set operations", limit: MAX_SET_OPERATIONS });
        }
    }
    Ok(())
}

pub(super) fn is_set_operator(keyword: Keyword) -> bool {
    matches!(keyword, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS)
}
