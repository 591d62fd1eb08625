//! Parses one statement, after bringing its tokens into the few forms that the guard prints.

use std::collections::HashSet;

use sqlparser::ast::Statement;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::limits::{self, MAX_NESTING, MAX_PARAMETERS, MAX_SQL_BYTES, TOO_DEEP};
use super::{PARAMETER, disguise, grouping, idioms, is_reserved, joins, json, keywords, traversal, values, writes};
use crate::guard::dialect::closing_quote;
use crate::guard::refusal::{excerpt, forbid};
use crate::guard::{Dialect, Refusal, Spelling};

/// PostgreSQL cuts longer names without an error.
const POSTGRES_NAME_BYTES: usize = 63;

pub(in crate::guard) struct Parsed {
    pub statement: Statement,
    pub parameters: usize,
    /// The indexes of those that are used more than once.
    pub repeated: HashSet<usize>,
}

pub(in crate::guard) fn parse(dialect: Dialect, spelling: &Spelling, sql: &str) -> Result<Parsed, Refusal> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Refusal::TooLarge { what: "bytes", limit: MAX_SQL_BYTES });
    }
    if let Some(c) = sql.chars().find(|&c| c == '\0' || is_reserved(c)) {
        return Err(Refusal::unsupported(format!("the character U+{:04X}", c as u32)));
    }
    let sql = sql.trim_start_matches('\u{feff}');
    if dialect == Dialect::MySql {
        refuse_executable_comments(sql)?;
    }
    // MySQL's `--` starts a comment before a space, or at the end.
    let tokens = tokenize(dialect, &format!("{sql}\n"))?;
    let has_escapes = || tokens.iter().any(|it| matches!(it.token, Token::EscapedStringLiteral(_)));
    // Its meaning has changed with the versions.
    forbid([(sql.contains(r"\v") && has_escapes() && sql.replace(r"\\", "").contains(r"\v"), r"the escape `\v`")])?;
    let mut reader = Reader { dialect, spelling, tokens: Vec::new(), anonymous: 0, numbered: 0 };
    reader.read(tokens)?;
    let repeated = repeated_parameters(&reader.tokens);
    writes::adapt(dialect, &mut reader.tokens)?;
    limits::check_shape(&reader.tokens)?;
    match dialect {
        Dialect::MySql => joins::mark_cross_joins(&mut reader.tokens),
        Dialect::Postgres => {
            grouping::bracket_keys(&mut reader.tokens);
            json::fold(&mut reader.tokens);
            traversal::fold(&mut reader.tokens);
        }
        _ => {}
    }
    let statements = reader.tokens.split(|token| token.token == Token::SemiColon);
    let count = statements.filter(|tokens| !tokens.is_empty()).count();
    if count != 1 {
        return Err(Refusal::StatementCount(count));
    }
    reader.tokens.retain(|token| token.token != Token::SemiColon);
    refuse_other_statements(&reader.tokens)?;
    let mut parser =
        Parser::new(dialect.grammar()).with_recursion_limit(3 * MAX_NESTING).with_tokens_with_locations(reader.tokens);
    let statement = parser.parse_statement().and_then(|statement| match parser.peek_token_ref().token {
        Token::EOF => Ok(statement),
        _ => parser.expected_ref("the end of the statement", parser.peek_token_ref()),
    });
    match statement {
        Ok(statement) => {
            values::check_all(&statement)?;
            Ok(Parsed { statement, parameters: reader.anonymous.max(reader.numbered), repeated })
        }
        Err(ParserError::RecursionLimitExceeded) => Err(TOO_DEEP),
        Err(ParserError::ParserError(why) | ParserError::TokenizerError(why)) => {
            Err(Refusal::Syntax(excerpt(&why, 200)))
        }
    }
}

fn tokenize(dialect: Dialect, sql: &str) -> Result<Vec<TokenWithSpan>, Refusal> {
    let tokens = Tokenizer::new(dialect.grammar(), sql).with_unescape(false).tokenize_with_location();
    tokens.map_err(|error| Refusal::Syntax(excerpt(&error.to_string(), 200)))
}

/// The tokenizer unwraps MySQL's `/*! */` without a trace, so it is shown MariaDB's form, which it keeps.
fn refuse_executable_comments(sql: &str) -> Result<(), Refusal> {
    if !sql.contains("/*!") && !sql.contains("/*M!") {
        return Ok(());
    }
    let executable = tokenize(Dialect::MySql, &sql.replace("/*!", "/*M!"))?.iter().any(
        |token| matches!(&token.token, Token::Whitespace(Whitespace::MultiLineComment(text)) if text.starts_with("M!")),
    );
    if executable { Err(Refusal::unsupported("an executable comment (`/*! … */`)")) } else { Ok(()) }
}

/// Names a forbidden statement by its first word, which is clearer than a parser's complaint about the rest.
fn refuse_other_statements(tokens: &[TokenWithSpan]) -> Result<(), Refusal> {
    use Keyword::*;
    match tokens.first().map(|token| &token.token) {
        Some(Token::Word(word)) => match word.keyword {
            SELECT | WITH | VALUES | EXPLAIN | DESCRIBE | DESC | INSERT | REPLACE | UPDATE | DELETE | MERGE => Ok(()),
            _ => Err(Refusal::Statement(format!("`{}`", excerpt(&word.value.to_uppercase(), 30)))),
        },
        _ => Ok(()),
    }
}

fn repeated_parameters(tokens: &[TokenWithSpan]) -> HashSet<usize> {
    let uses = tokens.iter().filter_map(|token| match &token.token {
        Token::Placeholder(text) => super::parameter_index(text),
        _ => None,
    });
    let mut seen = HashSet::new();
    uses.filter(|&at| !seen.insert(at)).collect()
}

fn before_minus(operator: &str) -> Option<Token> {
    let comparisons = [Token::Gt, Token::GtEq, Token::Lt, Token::LtEq, Token::Neq, Token::Eq];
    let start = operator.strip_suffix('-')?;
    comparisons.into_iter().find(|token| token.to_string() == start)
}

struct Reader<'s> {
    dialect: Dialect,
    spelling: &'s Spelling,
    /// Without white space and comments.
    tokens: Vec<TokenWithSpan>,
    /// How many `?` there were, and the highest number of a numbered placeholder.
    anonymous: usize,
    numbered: usize,
}

impl Reader<'_> {
    fn read(&mut self, tokens: Vec<TokenWithSpan>) -> Result<(), Refusal> {
        let mut tokens = tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).peekable();
        while let Some(TokenWithSpan { token, span }) = tokens.next() {
            let touching =
                tokens.peek().filter(|next| next.span.start == span.end).and_then(|next| match &next.token {
                    Token::Word(Word { value, quote_style: None, .. }) => Some(value.clone()),
                    _ => None,
                });
            let token = match (token, tokens.peek().map(|next| &next.token)) {
                // The parser would take the word for an alias, where a server reads one number or one name.
                (number @ (Token::Number(..) | Token::HexStringLiteral(_)), _) if touching.is_some() => {
                    let word = touching.unwrap_or_default();
                    tokens.next();
                    self.joined_number(&number, &word)?
                }
                // The parser would take the last of these for an alias too.
                (Token::SingleQuotedString(_) | Token::DoubleQuotedString(_), _) if self.ends_in_marked_text() => {
                    return Err(Refusal::unsupported("a second text after one with a character set"));
                }
                (Token::Word(word), Some(Token::Word(next)))
                    if word.value.eq_ignore_ascii_case("nchar") && next.keyword == Keyword::VARYING =>
                {
                    return Err(Refusal::unsupported("`nchar varying` (`varchar` works)"));
                }
                // PostgreSQL's `N'a'` is padded like a `char`.
                (Token::NationalStringLiteral(raw), _) if self.dialect == Dialect::Postgres => {
                    let text = Token::SingleQuotedString(disguise(&self.unescape(&raw, '\'')));
                    self.tokens.extend([text, Token::DoubleColon].map(|token| TokenWithSpan { token, span }));
                    Token::make_word("bpchar", None)
                }
                (Token::Colon, Some(Token::Number(digits, false))) if self.dialect == Dialect::Oracle => {
                    let placeholder = self.placeholder(&format!(":{digits}"))?;
                    tokens.next();
                    placeholder
                }
                // Only SQL Server takes a bare `0x` for a value. To MySQL it is a name.
                (Token::HexStringLiteral(_), _)
                    if span.end.column.saturating_sub(span.start.column) == 2 && self.dialect != Dialect::SqlServer =>
                {
                    forbid([(self.dialect != Dialect::MySql, "`0x` without digits")])?;
                    Token::make_word("0x", Some(self.dialect.name_quote()))
                }
                // `0x1F` and `X'1F'` make the same token, and mean different things. Only their lengths differ.
                (Token::HexStringLiteral(digits), _) if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                    match span.end.column.saturating_sub(span.start.column) == digits.len() as u64 + 2 {
                        true => Token::Number(format!("0x{digits}"), false),
                        false => Token::HexStringLiteral(digits),
                    }
                }
                (Token::Word(word), next) if keywords::is_only_a_name(self.dialect, word.keyword, next) => {
                    Token::Word(Word { keyword: Keyword::NoKeyword, ..word })
                }
                // PostgreSQL reads `x>-1` as `x > -1`.
                (Token::CustomBinaryOperator(text), _) if before_minus(&text).is_some() => {
                    self.tokens.extend(before_minus(&text).map(|token| TokenWithSpan { token, span }));
                    Token::Minus
                }
                (token, _) => self.normalize(token)?,
            };
            self.tokens.push(TokenWithSpan { token, span });
            idioms::adapt(self.dialect, &mut self.tokens, tokens.peek().map(|next| &next.token));
        }
        Ok(())
    }

    /// Whether the tokens end in MySQL's `N'a'` or `_utf8mb4'a'`.
    fn ends_in_marked_text(&self) -> bool {
        let mut last = self.tokens.iter().rev().map(|it| &it.token);
        self.dialect == Dialect::MySql
            && match (last.next(), last.next()) {
                (Some(Token::SingleQuotedString(_)), Some(Token::Word(word))) => word.value.starts_with('_'),
                (last, _) => matches!(last, Some(Token::NationalStringLiteral(_))),
            }
    }

    /// Of a number with a word right after it, only SQLite's `0X1F` is known.
    fn joined_number(&self, number: &Token, word: &str) -> Result<Token, Refusal> {
        let digits = word.strip_prefix('X').filter(|it| !it.is_empty() && it.bytes().all(|it| it.is_ascii_hexdigit()));
        match (self.dialect, number, digits) {
            (Dialect::Sqlite, Token::Number(zero, false), Some(digits)) if zero == "0" => {
                Ok(Token::Number(format!("0x{digits}"), false))
            }
            _ => Err(Refusal::Syntax(format!(
                "`{}` touches the number before it; put a space between them, or quote the whole name",
                excerpt(word, 30)
            ))),
        }
    }

    fn normalize(&mut self, token: Token) -> Result<Token, Refusal> {
        let string = |text: &str| Token::SingleQuotedString(disguise(text));
        Ok(match token {
            Token::Word(word) => self.word(word)?,
            Token::SingleQuotedString(raw) => string(&self.unescape(&raw, '\'')),
            Token::DoubleQuotedString(raw) if self.spelling.quotes_names => {
                self.word(Word { value: raw, quote_style: Some('"'), keyword: Keyword::NoKeyword })?
            }
            Token::DoubleQuotedString(raw) => string(&self.unescape(&raw, '"')),
            Token::NationalStringLiteral(raw) => Token::NationalStringLiteral(disguise(&self.unescape(&raw, '\''))),
            Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) if !text.contains('\0') => {
                string(&text)
            }
            Token::DollarQuotedString(text) if self.dialect == Dialect::Postgres => string(&text.value),
            Token::QuoteDelimitedStringLiteral(text) => string(&text.value),
            Token::NationalQuoteDelimitedStringLiteral(text) => Token::NationalStringLiteral(disguise(&text.value)),
            Token::SingleQuotedByteStringLiteral(bits) if bits.bytes().all(|bit| matches!(bit, b'0' | b'1')) => {
                Token::SingleQuotedByteStringLiteral(bits)
            }
            Token::Placeholder(text) => self.placeholder(&text)?,
            Token::Question if self.dialect != Dialect::Postgres => self.placeholder("?")?,
            Token::AtSign | Token::AtAt if self.dialect != Dialect::Postgres => {
                return Err(Refusal::unsupported(VARIABLE));
            }
            Token::Number(_, true)
            | Token::Char(_)
            | Token::Backslash
            | Token::LBrace
            | Token::CopyData { .. }
            | Token::HexStringLiteral(_)
            | Token::DollarQuotedString(_)
            | Token::EscapedStringLiteral(_)
            | Token::UnicodeStringLiteral(_)
            | Token::SingleQuotedByteStringLiteral(_)
            | Token::DoubleQuotedByteStringLiteral(_) => return Err(Refusal::quoting(&token)),
            other => other,
        })
    }

    fn word(&mut self, word: Word) -> Result<Token, Refusal> {
        let quoted = |name: &str| {
            let is_cut = self.dialect == Dialect::Postgres && !self.spelling.long_names.contains(name);
            let name = if is_cut { &name[..name.floor_char_boundary(POSTGRES_NAME_BYTES)] } else { name };
            Token::make_word(&disguise(name), Some(self.dialect.name_quote()))
        };
        if let Some(open) = word.quote_style {
            let close = closing_quote(open).to_string();
            return Ok(quoted(&word.value.replace(&close.repeat(2), &close)));
        }
        let text = &word.value;
        let numbered = |prefix: &&str| text.strip_prefix(*prefix).is_some_and(|rest| rest.parse::<usize>().is_ok());
        if ["$", "@p", "@P"].iter().any(numbered) {
            return self.placeholder(text);
        }
        if text.contains('@') || text.starts_with(['#', '$']) {
            return Err(Refusal::unsupported(VARIABLE));
        }
        // Servers disagree with the tokenizer about where such a word ends. In quotes it means the same.
        let unusual = !text.is_ascii() || text.contains('#') || text.starts_with(|c: char| c.is_ascii_digit());
        Ok(match self.dialect {
            Dialect::MySql
                if text
                    .strip_prefix("0b")
                    .is_some_and(|bits| !bits.is_empty() && bits.trim_matches(['0', '1']).is_empty()) =>
            {
                Token::Number(word.value, false)
            }
            Dialect::Oracle if unusual => quoted(&text.to_uppercase()),
            Dialect::Postgres if unusual || text.len() > POSTGRES_NAME_BYTES => quoted(&text.to_ascii_lowercase()),
            _ if unusual => quoted(text),
            _ => Token::Word(word),
        })
    }

    fn placeholder(&mut self, text: &str) -> Result<Token, Refusal> {
        let number = match text.trim_start_matches(['?', '$', ':', '@', 'p', 'P']).parse::<usize>() {
            _ if text == "?" => {
                self.anonymous += 1;
                self.anonymous
            }
            Ok(number @ 1..) => {
                self.numbered = self.numbered.max(number);
                number
            }
            _ => {
                return Err(Refusal::Syntax(format!("write the placeholder `{}` as `$1`, `$2`, …", excerpt(text, 30))));
            }
        };
        if number > MAX_PARAMETERS {
            return Err(Refusal::TooLarge { what: "parameters", limit: MAX_PARAMETERS });
        }
        if self.anonymous > 0 && self.numbered > 0 {
            return Err(Refusal::Syntax("it mixes `?` with numbered placeholders; use one kind".into()));
        }
        Ok(Token::Placeholder(format!("{PARAMETER}{number}")))
    }

    /// The tokenizer's own unescaping differs from MySQL's on `\a` and `\f`.
    fn unescape(&self, raw: &str, quote: char) -> String {
        let (mut text, mut chars) = (String::with_capacity(raw.len()), raw.chars());
        while let Some(c) = chars.next() {
            if c == quote {
                text.extend(chars.next());
            } else if c == '\\' && self.dialect == Dialect::MySql {
                match chars.next() {
                    Some('0') => text.push('\0'),
                    Some('b') => text.push('\u{8}'),
                    Some('n') => text.push('\n'),
                    Some('r') => text.push('\r'),
                    Some('t') => text.push('\t'),
                    Some('Z') => text.push('\u{1a}'),
                    Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
                    other => text.extend(other),
                }
            } else {
                text.push(c);
            }
        }
        text
    }
}

const VARIABLE: &str = "a variable, temporary table or database link (`@`, `#`, `$`)";
