//! Takes apart the text of an index that has expressions or a WHERE.

use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

#[derive(Default)]
pub(super) struct IndexText {
    pub keys: Vec<String>,
    /// Those that are more than a column.
    pub expressions: Vec<String>,
    /// All that comes between the table's name and the WHERE.
    pub held: String,
    /// Empty if the index holds every row.
    pub filter: String,
    /// Whether the WHERE does more than compare, and so can fail.
    pub filter_computes: bool,
    /// The column, if the WHERE is just `column IS NULL`.
    pub holds_nulls_of: Option<String>,
}

impl IndexText {
    /// `sql` is a whole `CREATE INDEX`, a bare `WHERE …`, or the expressions alone.
    pub fn new(sql: &str) -> Self {
        let mut tokens = Tokenizer::new(&GenericDialect {}, sql).with_unescape(false).tokenize().unwrap_or_default();
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        if !matches!(tokens.first().map(keyword), Some(Keyword::CREATE | Keyword::WHERE)) {
            let filter = if crate::guard::text::mentions(sql, "where") { sql } else { "" };
            return Self { expressions: vec![sql.into()], held: sql.into(), filter: filter.into(), ..Self::default() };
        }
        let mut halves = tokens.splitn(2, |token| keyword(token) == Keyword::WHERE);
        let (head, filter) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let keys = head.splitn(2, |token| *token == Token::LParen).nth(1).unwrap_or_default();
        let (held, mut depth) = (text(keys), 0);
        let inside = keys.iter().take_while(|token| {
            depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
            depth >= 0
        });
        let (keys, mut depth) = (&keys[..inside.count()], 0);
        let keys = Vec::from_iter(keys.split(|token| {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            depth == 0 && *token == Token::Comma
        }));
        let bare: Vec<_> = filter.iter().filter(|token| !matches!(token, Token::LParen | Token::RParen)).collect();
        Self {
            keys: keys.iter().filter(|key| !key.is_empty()).map(|key| text(key)).collect(),
            expressions: keys.into_iter().filter(|key| computes(key)).map(text).collect(),
            held,
            filter: text(filter),
            filter_computes: computes(filter),
            holds_nulls_of: match bare[..] {
                [Token::Word(column), is, null] if (keyword(is), keyword(null)) == (Keyword::IS, Keyword::NULL) => {
                    Some(column.value.clone())
                }
                _ => None,
            },
        }
    }
}

/// Whether a key is just `lower(column)` or `upper(column)`, which cannot fail. PostgreSQL adds a cast to text.
pub(super) fn only_changes_case(expression: &str) -> bool {
    let bare = expression.to_lowercase().replace(":: text", "").replace(['(', ')'], " ");
    matches!(bare.split_whitespace().collect::<Vec<_>>()[..], ["lower" | "upper", _])
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn text(tokens: &[Token]) -> String {
    tokens.iter().map(|token| format!("{token} ")).collect()
}

/// Whether there is more than names, constants and comparisons.
fn computes(tokens: &[Token]) -> bool {
    use Keyword::{ALL, AND, ANY, IN, NOT, OR, TEXT};
    use Token::*;
    tokens.iter().enumerate().any(|(at, token)| match (token, tokens.get(at + 1)) {
        (Word(word), Some(LParen)) => !matches!(word.keyword, ALL | AND | ANY | IN | NOT | OR),
        // A pattern from a column can be malformed.
        (Word(word), Some(Word(_))) if ["like", "glob", "regexp", "escape"].contains(&&*word.value.to_lowercase()) => {
            true
        }
        (Word(_) | RParen, Some(DoubleColon)) => tokens.get(at + 2).map(keyword) != Some(TEXT),
        (Word(_) | Number(..) | SingleQuotedString(_) | NationalStringLiteral(_), _) => false,
        (LParen | RParen | LBracket | RBracket | Comma | Period | DoubleColon, _) => false,
        (Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq, _) => false,
        _ => true,
    })
}
