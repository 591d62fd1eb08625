//! How each engine spells and compares names.

use sqlparser::ast::Ident;
use sqlparser::dialect as grammar;

use super::text::{disguise, reveal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    /// PostgreSQL and CockroachDB.
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    SqlServer,
    Oracle,
}

impl Dialect {
    pub(super) fn grammar(self) -> &'static dyn grammar::Dialect {
        match self {
            Self::Sqlite => &grammar::SQLiteDialect {},
            Self::Postgres => &grammar::PostgreSqlDialect {},
            Self::MySql => &grammar::MySqlDialect {},
            Self::SqlServer => &grammar::MsSqlDialect {},
            Self::Oracle => &grammar::OracleDialect {},
        }
    }

    /// SQLite gets backticks, because it reads an unknown name in double quotes as a string.
    pub(super) fn name_quote(self) -> char {
        match self {
            Self::Sqlite | Self::MySql => '`',
            Self::SqlServer => '[',
            Self::Postgres | Self::Oracle => '"',
        }
    }

    /// The name that the engine takes an identifier to mean.
    pub(super) fn name(self, ident: &Ident) -> String {
        match (self, ident.quote_style) {
            (_, Some(_)) => reveal(&ident.value),
            (Self::Postgres, None) => ident.value.to_ascii_lowercase(),
            (Self::Oracle, None) => ident.value.to_uppercase(),
            (_, None) => ident.value.clone(),
        }
    }

    pub(super) fn same_name(self, a: &str, b: &str) -> bool {
        match self {
            Self::Postgres | Self::Oracle => a == b,
            Self::Sqlite => a.eq_ignore_ascii_case(b),
            Self::MySql | Self::SqlServer => same_ignoring_case(a, b),
        }
    }

    /// Whether some server of this kind could take the two for one name. MySQL and SQL Server compare
    /// names by a collation, which may ignore accents, width and trailing spaces.
    pub(super) fn may_confuse(self, a: &str, b: &str) -> bool {
        if !matches!(self, Self::MySql | Self::SqlServer) {
            return self.same_name(a, b);
        }
        let (a, b) = (a.trim_end(), b.trim_end());
        let is_ideographic = |name: &str| name.chars().all(|c| c.is_ascii() || ('\u{4e00}'..='\u{9fff}').contains(&c));
        match (a.is_ascii(), b.is_ascii()) {
            (true, true) => a.eq_ignore_ascii_case(b),
            (true, false) => may_fold_to(b, a),
            (false, true) => may_fold_to(a, b),
            (false, false) => same_ignoring_case(a, b) || !(is_ideographic(a) && is_ideographic(b)),
        }
    }

    /// The same for a column that the server may have renamed: one with no name, or with one that it trims or cuts.
    pub(super) fn may_reach(self, name: &str, column: &str) -> bool {
        /// No server cuts a name of so many characters, in any encoding.
        const KEPT: usize = 15;
        let renames = !matches!(self, Self::Sqlite | Self::Postgres);
        let is_odd = |it: &str| renames && (it.is_empty() || it.trim() != it || it.contains(char::is_control));
        let may_be_cut =
            |it: &str| self != Self::Sqlite && (it.len() > 63 || !it.is_ascii() && it.chars().count() > KEPT);
        let start = |it: &str| it.chars().take(KEPT).collect::<String>();
        self.may_confuse(name, column)
            || is_odd(name)
            || is_odd(column)
            || (may_be_cut(name) || may_be_cut(column)) && self.may_confuse(&start(name), &start(column))
    }

    pub(super) fn ident(self, name: &str) -> Ident {
        Ident::with_quote(self.name_quote(), disguise(name))
    }

    pub(super) fn quote(self, name: &str) -> String {
        let open = self.name_quote();
        format!("{open}{}{}", disguise(name), closing_quote(open))
    }
}

pub(super) fn closing_quote(open: char) -> char {
    if open == '[' { ']' } else { open }
}

pub(super) fn same_ignoring_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && !b.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// Whether `name` could be `ascii` with some letters accented, widened or joined.
fn may_fold_to(name: &str, ascii: &str) -> bool {
    let is_other_script = |c: char| matches!(c, 'α'..='ω' | 'А'..='я' | '\u{4e00}'..='\u{9fa5}');
    let mut letters = ascii.chars();
    !name.chars().any(is_other_script)
        && name.chars().filter(char::is_ascii).all(|c| letters.any(|letter| letter.eq_ignore_ascii_case(&c)))
}
