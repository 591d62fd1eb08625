//! Reads the results of a batch.
//!
//! sqlx 0.9 takes a row whose first value has 16 MiB or more for the end of its result. The rows that are left would be lost,
//! and then come as the next statement's, under that one's masks. So a caller's statement is followed by a mark that it
//! cannot know, and nothing counts unless that comes right after its one result and its warnings.

use futures::TryStreamExt;
use heimdall_proto::sql::{Column, Kind, Value};
use sqlx::mysql::{MySql, MySqlColumn, MySqlConnection};
use sqlx::{AssertSqlSafe, Column as _, Either, Row as _, Type, TypeInfo};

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
}

pub struct Mark {
    text: String,
    /// How many results come before the warnings.
    place: usize,
    heeds_warnings: bool,
}

impl Mark {
    /// Adds one to the batch, whose statements must hold no semicolon.
    pub fn end(batch: &mut String, heeds_warnings: bool) -> Self {
        let text = format!("{:032x}", rand::random::<u128>());
        let place = batch.matches(';').count() + 1;
        *batch += &format!("\n;SHOW WARNINGS;SELECT '{text}'");
        Self { text, place, heeds_warnings }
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
    let (mut outcome, mut kinds, mut ended, mut cut) = (Outcome::default(), Vec::new(), 0, None);
    let mut skipped = 0;
    while let Some(result) = results.try_next().await.map_err(without_bytes)? {
        if let Some(Mark { text, .. }) = mark.take_if(|mark| mark.place + 1 == ended) {
            match result.right().is_some_and(|row| row.try_get_unchecked(0).is_ok_and(|it: &str| it == text)) {
                true => continue,
                false => return Err(misread()),
            }
        }
        let row = match result {
            Either::Left(done) => {
                (outcome.affected, ended) = (outcome.affected.saturating_add(done.rows_affected()), ended + 1);
                kinds.clear();
                continue;
            }
            Either::Right(warning) if mark.as_ref().is_some_and(|mark| mark.place == ended) => {
                let code: &str = warning.try_get_unchecked(1).map_err(without_bytes)?;
                cut = cut.or(CUTS.iter().find(|it| it.0 == code && mark.as_ref().is_some_and(|it| it.heeds_warnings)));
                continue;
            }
            Either::Right(row) => row,
        };
        if kinds.is_empty() {
            let columns: Vec<Column> = row.columns().iter().map(column).collect();
            kinds.extend(columns.iter().map(|column| column.kind));
            outcome.had_rows = true;
            sink.columns(columns)?;
        }
        let value = |(index, kind): (usize, &Kind)| {
            let bytes: Option<&[u8]> = row.try_get_unchecked(index)?;
            Ok(bytes.map_or(Value::Null, |bytes| value_from_text(*kind, bytes)))
        };
        match sink.row(kinds.iter().enumerate().map(value).collect::<Result<_>>()?) {
            Err(DriverError::Enough) if skipped < MOST_SKIPPED => skipped += 1,
            taken => taken?,
        }
    }
    match (mark, cut) {
        (Some(_), _) => Err(misread()),
        (_, Some(&(code, kind))) => {
            Err(DriverError::Server { code: format!("warning {code}"), kind, message: kind.into() })
        }
        (None, None) => Ok(outcome),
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
