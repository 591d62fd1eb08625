//! Forms that an engine has and the parser's grammar for it lacks. Each is a fixed phrase, which is carried
//! through the tree inside a token that the parser does know.

use sqlparser::ast::{CteAsMaterialized, DateTimeField, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::limits::is_set_operator;
use super::{RIDER, disguise};
use crate::guard::Dialect::{self, MySql, Oracle, Postgres, SqlServer, Sqlite};

/// MySQL's compound units, each with a unit that MySQL lacks to stand in for it.
const UNITS: [(&str, Keyword, DateTimeField); 11] = [
    ("YEAR_MONTH", Keyword::CENTURY, DateTimeField::Century),
    ("DAY_HOUR", Keyword::DECADE, DateTimeField::Decade),
    ("DAY_MINUTE", Keyword::DOW, DateTimeField::Dow),
    ("DAY_SECOND", Keyword::DOY, DateTimeField::Doy),
    ("DAY_MICROSECOND", Keyword::EPOCH, DateTimeField::Epoch),
    ("HOUR_MINUTE", Keyword::ISODOW, DateTimeField::Isodow),
    ("HOUR_SECOND", Keyword::ISOYEAR, DateTimeField::Isoyear),
    ("HOUR_MICROSECOND", Keyword::JULIAN, DateTimeField::Julian),
    ("MINUTE_SECOND", Keyword::MILLENNIUM, DateTimeField::Millennium),
    ("MINUTE_MICROSECOND", Keyword::TIMEZONE_HOUR, DateTimeField::TimezoneHour),
    ("SECOND_MICROSECOND", Keyword::TIMEZONE_MINUTE, DateTimeField::TimezoneMinute),
];

/// Operators that travel as custom ones. The empty one ties a prefix, which travels as a number, to its operand.
pub(in crate::guard) const CARRIED_OPERATORS: [&str; 4] = ["NOT GLOB", "NOT MATCH", "SOUNDS LIKE", ""];

/// The star of `(value).*` travels as a field of this name, without quotes.
pub(in crate::guard) const ALL_FIELDS: &str = "*";

/// How far back the start of a window or of a CTE's column list is looked for.
const LONGEST_BRACKET: usize = 2_000;

/// Called after each token is added, so every phrase is matched by its end. `next` is the token to come.
pub(super) fn adapt(dialect: Dialect, tokens: &mut Vec<TokenWithSpan>, next: Option<&Token>) {
    let mut tail = Tail(tokens);
    let call_follows = next == Some(&Token::LParen);
    let word = |text: &str| Token::make_word(text, None);
    let operator = |text: &str| Token::CustomBinaryOperator(text.into());
    let phrase = |text: &str| Token::Number(text.into(), false);
    match dialect {
        _ if tail.is(&["TABLE"]) && matches!(next, Some(Token::Word(_))) && tail.query_may_start() => {
            tail.replace(1, [word("SELECT"), Token::Mul, word("FROM")]);
        }
        // The parser would take it for a part of Hive's INSERT.
        _ if tail.is(&["INTO", "DIRECTORY"]) || tail.is(&["INTO", "LOCAL"]) => {
            if let Some(Token::Word(name)) = tail.0.last_mut().map(|it| &mut it.token) {
                name.keyword = Keyword::NoKeyword;
            }
        }
        Oracle if tail.is(&["EXPLAIN", "PLAN", "FOR"]) => tail.replace(2, []),
        SqlServer if tail.is(&["GROUPING", "SETS"]) => tail.replace(2, [word("GROUPING SETS")]),
        SqlServer if tail.is(&[",", "(", ")"]) || tail.is(&["(", "(", ")"]) => tail.replace(2, [phrase("()")]),
        // Printed as `IS NULL`, these would give their NULL to the operator that follows.
        Sqlite if binds_tightly(next) && (tail.is(&["ISNULL"]) || tail.is(&["NOTNULL"])) => {
            let test = phrase(if tail.is(&["ISNULL"]) { "ISNULL" } else { "NOTNULL" });
            tail.replace(1, [operator(""), test]);
        }
        Sqlite
            if binds_tightly(next)
                && tail.is(&["NOT", "NULL"])
                && !tail.is(&["IS", "", ""])
                && tail.may_have_operand_before(2) =>
        {
            tail.replace(2, [operator(""), phrase("NOTNULL")]);
        }
        // The parser takes no condition after CROSS JOIN here. No caller's GLOBAL is a keyword.
        Sqlite if tail.is(&["NATURAL", "CROSS", "JOIN"]) => {
            tail.replace(3, [word("GLOBAL"), word("NATURAL"), word("JOIN")]);
        }
        Sqlite if tail.is(&["CROSS", "JOIN"]) => tail.replace(2, [word("GLOBAL"), word("JOIN")]),
        Sqlite | Postgres if tail.is(&["ISNULL"]) && !call_follows && !tail.is(&["AS", ""]) && !tail.is(&[".", ""]) => {
            tail.replace(1, [word("IS"), word("NULL")]);
        }
        Sqlite if tail.is(&["NOT", "GLOB"]) && !call_follows => tail.replace(2, [operator("NOT GLOB")]),
        Sqlite if tail.is(&["NOT", "MATCH"]) && !call_follows => tail.replace(2, [operator("NOT MATCH")]),
        Sqlite if call_follows && tail.is(&["AS", "MATERIALIZED"]) => tail.mark_cte(1, "MATERIALIZED"),
        Sqlite if call_follows && tail.is(&["AS", "NOT", "MATERIALIZED"]) => tail.mark_cte(2, "NOT"),
        // The parser would take the next word for its value.
        Postgres if tail.is(&["INTERVAL"]) && !tail.is(&["::", ""]) && !tail.is(&["AS", ""]) && ends_operand(next) => {
            tail.replace(1, [Token::make_word("interval", Some('"'))]);
        }
        Postgres if tail.is(&["BETWEEN", "SYMMETRIC"]) => tail.replace(1, [phrase("SYMMETRIC"), operator("")]),
        Postgres if tail.is(&["AT", "LOCAL"]) && tail.may_have_operand_before(2) => {
            tail.replace(2, [operator(""), phrase("AT LOCAL")])
        }
        Postgres if tail.is(&["BETWEEN", "ASYMMETRIC"]) => tail.replace(1, []),
        Postgres if tail.is(&[",", "VARIADIC"]) || tail.is(&["(", "VARIADIC"]) => {
            tail.replace(1, [phrase("VARIADIC"), operator("")])
        }
        // The parser takes only a SELECT or a WITH for a subquery here.
        Postgres if call_follows && tail.is(&["(", "VALUES"]) && tail.is_quantified() => {
            let unused = [word("WITH"), Token::make_word(&disguise("no name"), Some('"')), word("AS"), Token::LParen];
            tail.replace(1, unused);
            tail.0.extend([word("SELECT"), phrase("1"), Token::RParen, word("VALUES")].map(TokenWithSpan::wrap));
        }
        Postgres if tail.is(&[")", ".", "*"]) => tail.replace(1, [word(ALL_FIELDS)]),
        // The printer would drop the precision.
        Postgres if tail.is(&["INTERVAL", "(", "1", ")", "'"]) => {
            let [name, open, digits, close, text] = &tail.last(5)[..] else { return };
            tail.replace(5, [text, &Token::DoubleColon, name, open, digits, close].map(Token::clone));
        }
        MySql | SqlServer | Oracle
            if ["LEADING", "TRAILING", "BOTH"].iter().any(|side| tail.is(&["(", side, "FROM"])) =>
        {
            tail.replace(1, [Token::SingleQuotedString(disguise(" ")), word("FROM")]);
        }
        // The parser would make a cast of all that follows, comparisons too.
        MySql if tail.is(&["BINARY"]) && tail.is_prefix(next) => tail.replace(1, [phrase("BINARY"), operator("")]),
        Postgres
            if tail.is(&["'", "::", "INTERVAL", "PRECEDING"]) || tail.is(&["'", "::", "INTERVAL", "FOLLOWING"]) =>
        {
            let [text, .., side] = &tail.last(4)[..] else { return };
            tail.replace(4, [word("INTERVAL"), text.clone(), side.clone()]);
        }
        // The parser would make it an interval.
        Postgres if tail.is(&["PRECEDING"]) || tail.is(&["FOLLOWING"]) => {
            let starts = ["ROWS", "RANGE", "GROUPS", "BETWEEN", "AND"];
            let forms: [&[&str]; 2] = [&["'", ""], &["'", "::", "a", ""]];
            if let Some(form) =
                forms.into_iter().find(|form| starts.iter().any(|start| tail.is(&[&[*start], *form].concat())))
            {
                let end = tail.0.len();
                tail.0.insert(end - 1, TokenWithSpan::wrap(Token::RParen));
                tail.0.insert(end - form.len(), TokenWithSpan::wrap(Token::LParen));
            }
        }
        MySql if tail.is(&["SIGNED", "INT"]) || tail.is(&["UNSIGNED", "INT"]) => tail.replace(1, [word("INTEGER")]),
        MySql if tail.is(&["SOUNDS", "LIKE"]) => tail.replace(2, [operator("SOUNDS LIKE")]),
        MySql if tail.is(&["MOD"]) && (!call_follows || tail.has_operand_before(1)) && !tail.is(&[".", ""]) => {
            tail.replace(1, [Token::Mod])
        }
        MySql if tail.is(&["!"]) => tail.replace(1, [phrase("!"), operator("")]),
        MySql if ends_type(next) && tail.fold_character_set() => {}
        MySql => tail.substitute_unit(),
        Sqlite | Postgres | Oracle if next == Some(&Token::RParen) => tail.mark_window(),
        _ => {}
    }
}

pub(in crate::guard) fn restore_unit(dialect: Dialect, field: &mut DateTimeField) {
    if let (MySql, Some((name, ..))) = (dialect, UNITS.iter().find(|(.., stand_in)| stand_in == field)) {
        *field = DateTimeField::Custom(Ident::new(*name));
    }
}

/// Takes a phrase off the name that carried it.
pub(in crate::guard) fn take_rider(name: &mut Ident) -> Option<String> {
    let at = name.value.find(RIDER)?;
    Some(name.value.split_off(at)[RIDER.len_utf8()..].into())
}

/// The same for SQL/JSON: what goes before and after a call's RETURNING, or a column's PATH.
pub(in crate::guard) fn take_options(name: &mut Ident) -> Option<(String, String)> {
    take_rider(name)?.split_once(RIDER).map(|(format, options)| (format.into(), options.into()))
}

pub(in crate::guard) fn take_materialization(name: &mut Ident) -> Option<CteAsMaterialized> {
    take_rider(name)
        .map(|rider| if rider == "NOT" { CteAsMaterialized::NotMaterialized } else { CteAsMaterialized::Materialized })
}

fn ends_type(next: Option<&Token>) -> bool {
    matches!(next, Some(Token::RParen | Token::Word(Word { keyword: Keyword::PATH | Keyword::EXISTS, .. })))
}

/// Whether it can follow a column, and neither a type nor the start of a constant.
fn ends_operand(next: Option<&Token>) -> bool {
    use Keyword::*;
    let words = [
        AND, AS, ASC, BETWEEN, DESC, ELSE, END, FROM, GROUP, HAVING, ILIKE, IN, IS, LIKE, LIMIT, NOT, OR, ORDER, THEN,
        WHEN, WHERE,
    ];
    binds_tightly(next) || matches!(next, Some(Token::Word(word)) if words.contains(&word.keyword))
}

fn binds_tightly(next: Option<&Token>) -> bool {
    use Token::{Ampersand, Div, Gt, GtEq, Lt, LtEq, Minus, Mod, Mul, Pipe, Plus, ShiftLeft, ShiftRight, StringConcat};
    matches!(
        next,
        Some(
            Plus | Minus
                | Token::Arrow
                | Token::LongArrow
                | Mul
                | Div
                | Mod
                | StringConcat
                | Ampersand
                | Pipe
                | ShiftLeft
                | ShiftRight
                | Lt
                | LtEq
                | Gt
                | GtEq
        )
    )
}

pub(super) struct Tail<'t>(pub &'t mut Vec<TokenWithSpan>);

impl Tail<'_> {
    /// Whether the tokens end in this pattern of bare words and punctuation. `'` is a string, `1` a number,
    /// `a` a bare word, and an empty text any token.
    pub fn is(&self, pattern: &[&str]) -> bool {
        let matches = |(wanted, token): (&&str, &TokenWithSpan)| match (&token.token, *wanted) {
            (_, "") | (Token::SingleQuotedString(_), "'") | (Token::Number(..), "1") | (Token::DoubleColon, "::") => {
                true
            }
            (Token::ExclamationMark, "!") | (Token::Mul, "*") => true,
            (Token::LParen, "(") | (Token::RParen, ")") | (Token::Comma, ",") | (Token::Period, ".") => true,
            (Token::Word(Word { value, quote_style: None, .. }), wanted) => {
                wanted == "a" || value.eq_ignore_ascii_case(wanted)
            }
            _ => false,
        };
        self.0.len() >= pattern.len() && pattern.iter().rev().zip(self.0.iter().rev()).all(matches)
    }

    fn last(&self, count: usize) -> Vec<Token> {
        self.0[self.0.len() - count..].iter().map(|token| token.token.clone()).collect()
    }

    pub fn replace<const N: usize>(&mut self, count: usize, tokens: [Token; N]) {
        let start = self.0.len() - count;
        let span = self.0[start].span;
        self.0.splice(start.., tokens.map(|token| TokenWithSpan { token, span }));
    }

    fn query_may_start(&self) -> bool {
        use Keyword::{ALL, ANALYZE, DISTINCT, EXPLAIN, VERBOSE};
        match self.0.iter().rev().nth(1).map(|token| &token.token) {
            None | Some(Token::LParen | Token::RParen) => true,
            Some(Token::Word(word)) => {
                is_set_operator(word.keyword) || matches!(word.keyword, ALL | DISTINCT | EXPLAIN | ANALYZE | VERBOSE)
            }
            _ => false,
        }
    }

    /// Whether ANY, SOME or a comparison's ALL stands before the last two tokens.
    fn is_quantified(&self) -> bool {
        let after_set_operator = ["UNION", "INTERSECT", "EXCEPT"].iter().any(|word| self.is(&[word, "", "", ""]));
        !after_set_operator && ["ANY", "SOME", "ALL"].iter().any(|word| self.is(&[word, "", ""]))
    }

    /// Whether an operand surely ends before the last `count` tokens.
    fn has_operand_before(&self, count: usize) -> bool {
        match self.0.iter().rev().nth(count).map(|token| &token.token) {
            Some(Token::Word(word)) => matches!(word.keyword, Keyword::NoKeyword | Keyword::ID | Keyword::VALUE),
            Some(Token::RParen | Token::Number(..) | Token::SingleQuotedString(_)) => true,
            _ => false,
        }
    }

    /// The same, where a keyword may be a column's name.
    pub fn may_have_operand_before(&self, count: usize) -> bool {
        use Keyword::{ALL, DISTINCT, RETURNING, SELECT};
        match self.0.iter().rev().nth(count).map(|token| &token.token) {
            Some(Token::Word(word)) => !matches!(word.keyword, ALL | DISTINCT | RETURNING | SELECT),
            token => {
                matches!(token, Some(Token::RBracket | Token::Placeholder(_) | Token::HexStringLiteral(_)))
                    || self.has_operand_before(count)
            }
        }
    }

    /// Whether the last word is MySQL's operator BINARY, and not the type or character set of that name.
    fn is_prefix(&self, next: Option<&Token>) -> bool {
        let follows_name = ["AS", "USING", "COLLATE", "CHARSET", "SET", "RETURNING", "."];
        if matches!(next, None | Some(Token::RParen | Token::Comma))
            || follows_name.iter().any(|word| self.is(&[word, ""]))
        {
            return false;
        }
        let call = self.opening(self.0.len()).and_then(|at| self.0.get(at.checked_sub(1)?));
        match call.map(|token| &token.token) {
            Some(Token::Word(Word { keyword: Keyword::CONVERT, .. })) => !self.is(&[",", ""]),
            Some(Token::Word(Word { keyword: Keyword::COLUMNS, .. })) => false,
            _ => true,
        }
    }

    /// The bracket that is open just before `end`.
    fn opening(&self, end: usize) -> Option<usize> {
        let mut depth = 1;
        (0..end).rev().take(LONGEST_BRACKET).find(|&at| {
            depth += i32::from(self.0[at].token == Token::RParen) - i32::from(self.0[at].token == Token::LParen);
            depth == 0
        })
    }

    /// `c (a, b) AS MATERIALIZED`: the CTE's name carries the last words.
    fn mark_cte(&mut self, words: usize, rider: &str) {
        let Some(before) = self.0.len().checked_sub(words + 2) else { return };
        let name = if self.0[before].token == Token::RParen {
            self.opening(before).and_then(|at| at.checked_sub(1))
        } else {
            Some(before)
        };
        if let Some(Token::Word(name)) = name.map(|at| &mut self.0[at].token) {
            name.value += &format!("{RIDER}{rider}");
            self.replace(words, []);
        }
    }

    /// `(w ROWS … EXCLUDE TIES)`: the name of the window that it extends, if need be an empty one, carries the end.
    fn mark_window(&mut self) {
        use Keyword::{GROUPS, ORDER, PARTITION, RANGE, ROWS};
        let endings: [&[&str]; 4] =
            [&["EXCLUDE", "CURRENT", "ROW"], &["EXCLUDE", "GROUP"], &["EXCLUDE", "TIES"], &["EXCLUDE", "NO", "OTHERS"]];
        let Some(ending) = endings.into_iter().find(|ending| self.is(ending)) else { return };
        let Some(first) = self.opening(self.0.len()).map(|at| at + 1) else { return };
        let rider = format!("{RIDER}{}", ending.join(" "));
        self.replace(ending.len(), []);
        match self.0.get_mut(first).map(|token| &mut token.token) {
            Some(Token::Word(name)) if ![PARTITION, ORDER, ROWS, RANGE, GROUPS].contains(&name.keyword) => {
                name.value += &rider
            }
            _ => self.0.insert(first, TokenWithSpan::wrap(Token::make_word(&rider, None))),
        }
    }

    /// `CHAR(9) CHARACTER SET x` becomes the name of a type.
    fn fold_character_set(&mut self) -> bool {
        let types: [&[&str]; 2] = [&["a"], &["a", "(", "1", ")"]];
        let sets: [&[&str]; 3] =
            [&["CHARSET", "a"], &["CHARACTER", "SET", "a"], &["CHARACTER", "SET", "a", "COLLATE", "a"]];
        let Some(set) = sets.into_iter().find(|set| self.is(set)) else { return false };
        let Some(form) = types.into_iter().map(|name| [name, set].concat()).find(|form| self.is(form)) else {
            return false;
        };
        let words: Vec<_> = self.last(form.len()).iter().map(Token::to_string).collect();
        if !["char", "varchar", "text", "mediumtext", "longtext"].contains(&&*words[0].to_lowercase()) {
            return false;
        }
        self.replace(form.len(), [Token::make_word(&words.join(" "), None)]);
        true
    }

    fn substitute_unit(&mut self) {
        let Some(Token::Word(word @ Word { quote_style: None, .. })) = self.0.last_mut().map(|token| &mut token.token)
        else {
            return;
        };
        for (name, stand_in, _) in &UNITS {
            if word.value.eq_ignore_ascii_case(name) {
                word.keyword = *stand_in;
                return;
            } else if word.keyword == *stand_in {
                word.keyword = Keyword::NoKeyword;
            }
        }
    }
}
