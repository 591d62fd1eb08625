//! The parser reserves the keywords of every engine that it knows. On the others they are ordinary names.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::Token;

use crate::guard::Dialect::{self, Oracle, Postgres, SqlServer, Sqlite};

/// The walk puts every name in quotes, so no server can take one of these for a keyword after all.
pub(super) fn is_only_a_name(dialect: Dialect, keyword: Keyword, next: Option<&Token>) -> bool {
    match keyword {
        ANTI | ASOF | CLUSTER | DISTRIBUTE | GLOBAL | MATCH_CONDITION | OPEN | PREWHERE | SEMI | SETTINGS | SORT
        | VIEW => true,
        OUTPUT | TOP => dialect != SqlServer,
        CONNECT | MINUS | SAMPLE | START => dialect != Oracle,
        PIVOT | UNPIVOT => !matches!(dialect, SqlServer | Oracle),
        INTERVAL => matches!(dialect, Sqlite | SqlServer),
        BOTH | LEADING | TRAILING => dialect == Sqlite,
        TRIM => next != Some(&Token::LParen),
        CUBE | ROLLUP => dialect == Postgres && next != Some(&Token::LParen),
        _ => false,
    }
}
