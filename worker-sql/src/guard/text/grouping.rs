//! `ROLLUP ((a + 1)::text)`, where the parser would take the key's first bracket for a list of keys.

use sqlparser::keywords::Keyword::{CUBE, ROLLUP, SETS};
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// Puts a second bracket around each such key.
pub(super) fn bracket_keys(tokens: &mut Vec<TokenWithSpan>) {
    // Of each open bracket: where it is, and whether its present key is getting a bracket.
    let (mut open, mut added) = (Vec::<(usize, bool)>::new(), Vec::new());
    let token = |at: usize| tokens.get(at).map(|it| &it.token);
    let lists_keys = |at: usize| matches!(token(at.wrapping_sub(1)), Some(Token::Word(word)) if matches!(word.keyword, CUBE | ROLLUP | SETS));
    let ends_key = |at| matches!(token(at), Some(Token::Comma | Token::RParen | Token::RBracket));
    for at in 0..tokens.len() {
        if ends_key(at) && open.last_mut().is_some_and(|(_, is_bracketed)| std::mem::take(is_bracketed)) {
            added.push((at, Token::RParen));
        }
        match token(at) {
            Some(Token::LParen | Token::LBracket) => open.push((at, false)),
            Some(Token::RParen | Token::RBracket) => {
                if let (Some((start, _)), Some((list, is_bracketed))) = (open.pop(), open.last_mut())
                    && lists_keys(*list)
                    && (start == *list + 1 || token(start - 1) == Some(&Token::Comma))
                    && !ends_key(at + 1)
                {
                    *is_bracketed = true;
                    added.push((start, Token::LParen));
                }
            }
            _ => {}
        }
    }
    if added.is_empty() {
        return;
    }
    added.sort_by_key(|(at, _)| *at);
    let mut added = added.into_iter().peekable();
    for (at, own) in std::mem::take(tokens).into_iter().enumerate() {
        tokens
            .extend(added.next_if(|(place, _)| *place == at).map(|(_, token)| TokenWithSpan { token, span: own.span }));
        tokens.push(own);
    }
}
