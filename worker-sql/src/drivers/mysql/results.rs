//! Reads the results of a batch.
//!
//! sqlx 0.9 takes a row whose first value has 16 MiB or more for the end of its result. The rows that are left would be lost,
//! and then come as the next statement's, under that one's masks. So a caller's statement is followed by a mark that it
//! cannot know, and nothing counts unless that comes right after its one result and its warnings.

use futures::TryStreamExt;
use heimdall_proto::sql::{Column, Kind, Value};
use sqlx::mysql::{MySql, MySqlArguments, MySqlColumn, MySqlConnection, MySqlRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Column as _, Either, Executor, Row as _, Type, TypeInfo};

use super::binary;
use crate::drivers::{DriverError, Result, Sink, value_from_text};

/// The warnings with which a server cuts a result and goes on.
const CUTS: [(&str, &str); 3] = [
    ("1260", "a GROUP_CONCAT or JSON_ARRAYAGG was cut at `group_concat_max_len`; collect fewer values"),
    ("1301", "a value was dropped for being longer than `max_allowed_packet`"),
    ("1931", "a recursion was cut at `max_recursive_iterations`; recurse less, or have that raised in the DSN"),
];

/// Where a statement's own limit cannot be lowered, so many rows past the cap are read to get to its warnings.
const MOST_SKIPPED: usize = 10_000;

/// What a batch of statements came to.
#[derive(Default)]
pub struct Outcome {
    pub affected: u64,
    pub had_rows: bool,
    /// The result had a `FLOAT`, so it was dropped: see [`Mark::dropping_floats`].
    pub is_dropped: bool,
}

pub struct Mark {
    text: String,
    /// How many results come before the warnings.
    place: usize,
    heeds_warnings: bool,
    is_rounded: Option<fn(&MySqlColumn) -> bool>,
}

impl Mark {
    /// Adds one to the batch, whose statements must hold no semicolon. It may have none.
    pub fn end(batch: &mut String, heeds_warnings: bool) -> Self {
        let text = format!("{:032x}", rand::random::<u128>());
        if !batch.is_empty() {
            *batch += "\n;";
        }
        let place = batch.matches(';').count();
        *batch += &format!("SHOW WARNINGS;SELECT '{text}'");
        Self { text, place, heeds_warnings, is_rounded: None }
    }

    /// For a statement that can be run again by the binary protocol.
    pub fn dropping_floats(self, is_rounded: Option<fn(&MySqlColumn) -> bool>) -> Self {
        Self { is_rounded, ..self }
    }
}

/// The connection must not be used again after an error that is not the server's.
pub async fn read(
    connection: &mut MySqlConnection,
    batch: String,
    mut mark: Option<Mark>,
    sink: &mut dyn Sink,
) -> Result<Outcome> {
    let mut results = sqlx::raw_sql(AssertSqlSafe(batch)).fetch_many(connection);
    let (mut reader, mut ended, mut cut) = (Reader::new(sink, false), 0, None);
    while let Some(result) = results.try_next().await.map_err(without_bytes)? {
        if let Some(Mark { text, .. }) = mark.take_if(|mark| mark.place + 1 == ended) {
            match result.right().is_some_and(|row| row.try_get_unchecked(0).is_ok_and(|it: &str| it == text)) {
                true => continue,
                false => return Err(misread()),
            }
        }
        match result {
            Either::Left(done) => {
                reader.end(done.rows_affected());
                ended += 1;
            }
            Either::Right(warning) if mark.as_ref().is_some_and(|mark| mark.place == ended) => {
                let code: &str = warning.try_get_unchecked(1).map_err(without_bytes)?;
                cut = cut.or(CUTS.iter().find(|it| it.0 == code && mark.as_ref().is_some_and(|it| it.heeds_warnings)));
            }
            Either::Right(row) => {
                let is_rounded = mark.as_ref().and_then(|mark| mark.is_rounded).filter(|_| !reader.outcome.had_rows);
                reader.outcome.is_dropped |= is_rounded.is_some_and(|test| row.columns().iter().any(test));
                if !reader.outcome.is_dropped {
                    reader.row(&row)?;
                }
            }
        }
    }
    match (mark, cut) {
        (Some(_), _) => Err(misread()),
        (_, Some(&(code, kind))) => {
            Err(DriverError::Server { code: format!("warning {code}"), kind, message: kind.into() })
        }
        (None, None) => Ok(reader.outcome),
    }
}

/// The same for one statement by the binary protocol, in which no row looks like the end. Its warnings are left to read.
pub async fn read_binary(
    connection: &mut MySqlConnection,
    query: Query<'_, MySql, MySqlArguments>,
    sink: &mut dyn Sink,
) -> Result<Outcome> {
    let (mut results, mut reader) = (connection.fetch_many(query), Reader::new(sink, true));
    while let Some(result) = results.try_next().await.map_err(without_bytes)? {
        match result {
            Either::Left(done) => reader.end(done.rows_affected()),
            Either::Right(row) => reader.row(&row)?,
        }
    }
    Ok(reader.outcome)
}

/// Passes rows on to a sink.
struct Reader<'a> {
    sink: &'a mut dyn Sink,
    is_binary: bool,
    /// Those of the open result's columns, each with its digits after the seconds.
    kinds: Vec<(Kind, usize)>,
    skipped: usize,
    outcome: Outcome,
}

impl<'a> Reader<'a> {
    fn new(sink: &'a mut dyn Sink, is_binary: bool) -> Self {
        Self { sink, is_binary, kinds: Vec::new(), skipped: 0, outcome: Outcome::default() }
    }

    fn end(&mut self, affected: u64) {
        self.outcome.affected = self.outcome.affected.saturating_add(affected);
        self.kinds.clear();
    }

    fn row(&mut self, row: &MySqlRow) -> Result<()> {
        if self.kinds.is_empty() {
            let columns: Vec<Column> = row.columns().iter().map(column).collect();
            let digits = |sent, kind| if self.is_binary { binary::fraction_digits(sent, kind) } else { 0 };
            self.kinds.extend(columns.iter().zip(row.columns()).map(|(it, sent)| (it.kind, digits(sent, it.kind))));
            self.outcome.had_rows = true;
            self.sink.columns(columns)?;
        }
        let value = |(index, &(kind, digits)): (usize, &(Kind, usize))| {
            if self.is_binary {
                return binary::value(row, index, kind, digits).ok_or_else(misread);
            }
            let bytes: Option<&[u8]> = row.try_get_unchecked(index)?;
            Ok(bytes.map_or(Value::Null, |bytes| value_from_text(kind, bytes)))
        };
        match self.sink.row(self.kinds.iter().enumerate().map(value).collect::<Result<_>>()?) {
            Err(DriverError::Enough) if self.skipped < MOST_SKIPPED => self.skipped += 1,
            taken => taken?,
        }
        Ok(())
    }
}

/// A complaint about a packet may quote a masked value's bytes.
fn without_bytes(error: sqlx::Error) -> DriverError {
    match error {
        sqlx::Error::Database(_) | sqlx::Error::Io(_) => error.into(),
        _ => misread(),
    }
}

fn misread() -> DriverError {
    DriverError::Other(
        "the result could not be read, as happens if a row's first value has 16 MiB or more; select a short column first".into(),
    )
}

pub fn column(column: &MySqlColumn) -> Column {
    let type_info = column.type_info();
    let kind = match type_info.name().trim_end_matches(" UNSIGNED") {
        "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => Kind::Integer,
        "FLOAT" | "DOUBLE" => Kind::Float,
        "DECIMAL" => Kind::Decimal,
        "DATE" => Kind::Date,
        "TIME" => Kind::Time,
        "DATETIME" | "TIMESTAMP" => Kind::Timestamp,
        "JSON" => Kind::Json,
        "NULL" | "ENUM" | "SET" => Kind::Text,
        // Only the collation tells bytes from text: text with a `_bin` collation is flagged as binary too.
        _ if <str as Type<MySql>>::compatible(type_info) => Kind::Text,
        _ => Kind::Binary,
    };
    Column { name: column.name().to_owned(), kind }
}
