//! Why a statement was not run, in words that say what would work.

use super::Operation;

pub(super) const MAYBE_NULL: &str = "a value that may be NULL here";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("found {0} statements; send exactly one per call")]
    StatementCount(usize),
    #[error("the statement is too large: the limit is {limit} {what}; split it, or pass long values as params")]
    TooLarge { what: &'static str, limit: usize },
    #[error("the statement could not be parsed: {0}")]
    Syntax(String),
    #[error("{0} is not allowed; only SELECT, EXPLAIN of a SELECT, and the configured writes can run")]
    Statement(String),
    #[error("{0} is not allowed; write the statement without it")]
    Unsupported(String),
    #[error("this statement needs {needed}, which is not among the allowed operations ({allowed})")]
    Operation { needed: Operation, allowed: String },
    #[error("this statement writes, and this tool only reads; use the database's task tool")]
    WriteInRead,
    #[error("this statement only reads; use the database's read tool")]
    ReadInWrite,
    #[error("{0} without WHERE affects every row; if that is meant, add `WHERE 1 = 1`")]
    EveryRow(Operation),
    #[error("table `{name}` is not available; readable tables: {available}")]
    Table { name: String, available: String },
    #[error("`{0}` is not a table or an alias in reach here; add it to the FROM, or use the alias that it has there")]
    Source(String),
    #[error("there is no column `{name}`{hint}")]
    Column { name: String, hint: String },
    #[error("`{0}` is ambiguous; give each table its own alias, and write the column as alias.column")]
    Ambiguous(String),
    #[error(
        "the columns of {0} are not known here; list them after its alias, as in `AS t(a, b)`, each once, and select them by name"
    )]
    UnknownColumns(String),
    #[error("function `{0}` is not allowed; if it is safe, the operator can add it to `allowed_functions`")]
    Function(String),
    #[error("type `{0}` is not available; cast to a built-in type, an enum or a domain")]
    Type(String),
    #[error("`{column}` is redacted, so it cannot be used in {place}; it can only be selected as it is")]
    Redacted { column: String, place: &'static str },
    #[error(
        "`{column}` is hashed, so it cannot be used in {place}; it can be selected, grouped, counted, \
         and compared for equality with another hashed column"
    )]
    Hashed { column: String, place: &'static str },
    #[error("writing `{written}` could reveal the masked column `{column}`; leave it out of the statement")]
    RevealingWrite { written: String, column: String },
    #[error(
        "this write could reveal the masked column `{column}` through the view `{view}`, which uses it together with other rows; \
         the tables under that view take writes only if it is off the `allow_list`"
    )]
    SteeredView { column: String, view: String },
    #[error(
        "this write could reveal the masked column `{0}` through a row policy, which uses it together with other rows; \
         the tables of that policy can only be read"
    )]
    SteeredPolicy(String),
    #[error(
        "a new row would get a known number in the hashed column `{0}`, and so show that number's hash; \
         the table takes inserts only if its rule redacts that column"
    )]
    HashedCounter(String),
    #[error(
        "writing through `{0}`, a view that may have or refer to masked columns, is not allowed; write to its table"
    )]
    MaskedView(String),
    #[error(
        "`{0}` cannot be written, since the account may not see its constraints, which could reveal masked columns; \
         the operator can grant SELECT on the whole table"
    )]
    UnknownConstraints(String),
    #[error(
        "a long value in `{written}` could reveal the length of the masked column `{column}`; \
         set it to a constant or a parameter of at most {bytes} bytes"
    )]
    RevealingSize { written: String, bytes: usize, column: String },
    #[error(
        "a part of this write could fail on rows that `{0}` leaves out; read the rows first, \
         and then pick them by comparing whole numbers with integer columns, texts with text columns, \
         or literal numbers and ISO dates with columns of their sort"
    )]
    HiddenRows(String),
    #[error("an upsert or REPLACE could change rows that `{0}` leaves out; use UPDATE, and INSERT if no row matched")]
    HiddenConflict(String),
    #[error("{what} could reveal rows that a row policy leaves out; {advice}")]
    RowSecurity { what: &'static str, advice: &'static str },
    #[error(
        "writing `{written}` could collide with a row that `{view}` leaves out, and so reveal it; \
         leave the column to its default, or ask the operator to list the table"
    )]
    HiddenKey { written: String, view: String },
    #[error(
        "the foreign key on `{written}` could reveal rows that `{view}` leaves out; \
         take the value from that view, with `INSERT … SELECT` or `SET {written} = (SELECT …)`; \
         a key of several columns needs all of them from an `INSERT … SELECT` without a join"
    )]
    HiddenReference { written: String, view: String },
    #[error(
        "the condition of `{0}` could fail on a row that it leaves out, so it cannot be updated or deleted from; \
         if it calls a function, the account must be able to call that by its name, in a read"
    )]
    FailingView(String),
    #[error(
        "a conversion in `{0}` could fail on a row that it leaves out; update it, or delete from it, with no join, \
         ORDER BY or LIMIT, and only if it shows the primary key of its one table"
    )]
    ConvertingView(String),
    #[error(
        "in a write, a conversion in `{0}` could fail on a masked value; read the view first, and write with constants"
    )]
    StrictView(String),
    #[error(
        "MySQL can misread a view that has a subquery under an outer join, and this statement leaves no way to prevent \
         that; read the view in a query of its own, or have it rewritten with a join"
    )]
    MisreadView,
    #[error(
        "foreign keys make this delete depend on the order of its rows, which could reveal the masked column `{0}`; \
         delete from that table alone and without RETURNING, which needs a primary key that is neither masked nor a long text"
    )]
    OrderedDelete(String),
    #[error(
        "this write joins a view that leaves out rows, and the join cannot use an index without revealing them; \
         read the keys first, and write the view alone, as in `WHERE id IN (1, 2)`"
    )]
    JoinedView,
    #[error("MATCH cannot reach its index here, since the table is read through a subquery that protects it; use LIKE")]
    FencedSearch,
    #[error(
        "this write can build very long values, which could reveal the length of the hashed column `{0}`; \
         leave that column out, and read it in a query of its own"
    )]
    RevealingBulk(String),
    #[error("rows of this table cannot be deleted, since a foreign key would reveal the masked column `{0}`")]
    RevealingDelete(String),
    #[error("this table takes no new rows, since they could reveal the masked column `{0}`")]
    RevealingRow(String),
    #[error("{what} could reveal the masked column `{column}`; write the statement without it")]
    Revealing { what: &'static str, column: String },
    #[error("`{name}` could also mean the masked column `{column}`; use another alias, or repeat the expression")]
    Confusable { name: String, column: String },
    #[error(
        "`{0}` cannot be read, because what it shows cannot be followed through its definition; query its tables instead"
    )]
    OpaqueView(String),
    #[error(
        "the definition of `{0}` cannot be followed, so a statement on it can have subqueries only in its FROM; use a join"
    )]
    CapturedView(String),
    #[error(
        "the plan of `{0}` could show hidden tables that it is built on, or its row policies; run the query without EXPLAIN"
    )]
    HiddenPlan(String),
}

impl Refusal {
    /// Whether a newer catalog could change the answer.
    pub fn may_be_stale(&self) -> bool {
        matches!(self, Self::Table { .. } | Self::Column { .. } | Self::Type(_) | Self::Ambiguous(_))
            || matches!(self, Self::RevealingWrite { .. } | Self::RevealingDelete(_) | Self::RevealingSize { .. })
            || matches!(self, Self::SteeredView { .. } | Self::SteeredPolicy(_))
            || matches!(self, Self::UnknownConstraints(_) | Self::HiddenKey { .. } | Self::HiddenReference { .. })
            || matches!(self, Self::RowSecurity { .. } | Self::FailingView(_) | Self::ConvertingView(_))
            || matches!(self, Self::HashedCounter(_) | Self::RevealingRow(_) | Self::StrictView(_) | Self::MisreadView)
            || matches!(self, Self::HiddenPlan(_) | Self::OpaqueView(_) | Self::HiddenConflict(_) | Self::HiddenRows(_))
            || matches!(self, Self::CapturedView(_))
            || matches!(self, Self::MaskedView(_) | Self::JoinedView | Self::Revealing { what: MAYBE_NULL, .. })
    }

    pub(super) fn unsupported(what: impl Into<String>) -> Self {
        Self::Unsupported(what.into())
    }

    /// Refuses a piece of the statement by quoting its start.
    pub(super) fn quoting(node: &impl std::fmt::Display) -> Self {
        Self::Unsupported(format!("`{}`", excerpt(&node.to_string(), 60)))
    }
}

pub(super) fn excerpt(printed: &str, length: usize) -> String {
    let text = super::text::reveal(printed);
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Fails with the first feature that is present.
pub(super) fn forbid<const N: usize>(features: [(bool, &'static str); N]) -> Result<(), Refusal> {
    features.into_iter().find(|(present, _)| *present).map_or(Ok(()), |(_, what)| Err(Refusal::unsupported(what)))
}
