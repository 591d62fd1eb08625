//! What the definition of one of SQLite's full-text tables says.

use sqlparser::dialect::SQLiteDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

/// `None` if it makes another kind of virtual table. Otherwise the values of its `content` options, which name the table
/// that holds its text. An option's name may be cut short.
pub(super) fn content_tables(definition: &str) -> Option<Vec<String>> {
    let mut tokens = Tokenizer::new(&SQLiteDialect {}, definition).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let using = tokens.iter().position(|token| matches!(token, Token::Word(word) if word.keyword == Keyword::USING))?;
    let module = text(tokens.get(using + 1)?).to_lowercase();
    let value = |option: &[Token]| match option {
        [_, _, Token::RParen | Token::Comma] => None,
        [name, Token::Eq, value] if module != "fts3" && "content".starts_with(&text(name).to_lowercase()) => {
            Some(text(value))
        }
        _ => None,
    };
    matches!(&*module, "fts3" | "fts4" | "fts5").then(|| tokens[using..].windows(3).filter_map(value).collect())
}

fn text(token: &Token) -> String {
    match token {
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string(),
    }
}
