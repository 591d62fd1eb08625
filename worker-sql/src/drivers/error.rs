//! Why a driver stopped, and how much of that may be said.

use std::io;

use heimdall_proto::sql::Login;

#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    /// The server refused a statement. The connection is still good.
    #[error("{message}")]
    Server {
        code: String,
        /// What kind of error it is, in our own words, for when the message could reveal something.
        kind: &'static str,
        message: String,
    },
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Lost(String),
    /// The sink wants no more rows.
    #[error("the row limit was reached")]
    Enough,
    #[error("the statement was cancelled")]
    Cancelled,
    /// In our own words, and safe to show.
    #[error("{0}")]
    Other(String),
}

impl From<io::Error> for DriverError {
    fn from(error: io::Error) -> Self {
        Self::Lost(error.to_string())
    }
}

impl DriverError {
    /// Servers and TLS libraries quote parts of the DSN back.
    pub(super) fn while_connecting(self, login: &Login) -> Self {
        if matches!(self, Self::Cancelled) {
            return Self::Unreachable("it did not answer within its read_timeout".into());
        }
        let mut message = self.to_string();
        for (part, stand_in) in
            [(&login.user, "the user"), (&login.database, "the database"), (&login.host, "the host")]
        {
            for mark in ['"', '\''] {
                message = message.replace(&format!("{mark}{part}{mark}"), &format!("<{stand_in}>"));
            }
        }
        // A short password may be an ordinary word, and blanking that out of a stock message would give it away.
        if login.password.len() >= 12 {
            message = message.replace(&login.password, "<the password>");
        }
        Self::Unreachable(message)
    }
}

pub(super) const CONSTRAINT: &str = "a constraint was violated";
pub(super) const DUPLICATE: &str = "a unique key would be duplicated";
pub(super) const FOREIGN_KEY: &str = "a foreign key would be violated";
pub(super) const NOT_NULL: &str = "a required column would be NULL";
pub(super) const BAD_VALUE: &str = "a value is invalid or out of range for its type";
const BAD_TEXT: &str = "a text is not valid in its encoding, or has no form in another";
pub(super) const DIVISION: &str = "division by zero";
pub(super) const CONFLICT: &str = "it conflicted with another transaction; try again";
pub const DENIED: &str = "the database account lacks a privilege";
pub(super) const INVALID: &str = "the statement is not valid: check its syntax, names and types";
pub(super) const UNTYPED: &str = "the type of a parameter is not known; cast it, as in `$1::text`";
pub(super) const UNGROUPED: &str = "a column must be grouped or aggregated";
pub(super) const READ_ONLY: &str = "it would write in a read-only transaction";
pub(super) const UNKNOWN: &str = "the statement failed";

/// The codes with which PostgreSQL and MySQL quote the bytes of any text that they cannot send in UTF-8.
pub fn is_about_encoding(code: &str) -> bool {
    ["22021", "22P05", "error 1300", "error 1366", "error 1977", "error 3854"].contains(&code)
}

/// The meaning of a standard SQLSTATE, or of its class.
pub(super) fn kind_of_state(state: &str) -> &'static str {
    const KINDS: &[(&str, &str)] = &[
        ("0A", "the database does not support this"),
        ("21", "a subquery or row has the wrong number of rows or columns"),
        ("22012", DIVISION),
        ("22021", BAD_TEXT),
        ("22P05", BAD_TEXT),
        ("22", BAD_VALUE),
        ("23502", NOT_NULL),
        ("23503", FOREIGN_KEY),
        ("23505", DUPLICATE),
        ("23", CONSTRAINT),
        ("25006", READ_ONLY),
        ("40", CONFLICT),
        ("42501", DENIED),
        ("42702", "a column name is ambiguous"),
        ("42703", "a column does not exist"),
        ("42P08", UNTYPED),
        ("42P18", UNTYPED),
        ("42S22", "a column does not exist"),
        ("42803", UNGROUPED),
        ("42883", "no function or operator takes these types; add a cast"),
        ("42", INVALID),
        ("53", "the server ran out of resources"),
        ("54", "the statement is past one of the server's limits"),
        ("57014", "the server stopped the statement"),
    ];
    KINDS.iter().find(|(prefix, _)| state.starts_with(prefix)).map_or(UNKNOWN, |(_, kind)| kind)
}
