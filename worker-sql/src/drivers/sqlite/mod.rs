//! SQLite, in this process.

mod authorizer;
mod definition;
mod files;
mod journals;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use heimdall_proto::sql::{Column, Kind, Param, Setup, Value};
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthContext, Authorization};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, ffi};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use self::authorizer::Permit;
use super::catalog::{self, Row};
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement, error, literal, quoted, value_from_text};
use crate::guard::{BOUNDED_FUNCTION, Births, Catalog, SCRAMBLE_FUNCTION, StatementKind, TableName, scramble};

/// It also bounds a sort in memory. At the default of 2 MiB, an ordinary GROUP BY spills to disk.
const CACHE_KIB: i32 = 32 << 10;
const STEPS_BETWEEN_CANCEL_CHECKS: i32 = 10_000;

struct Sqlite {
    connection: Connection,
    /// Set while a caller's statement is compiled. Our own need no permit.
    permit: Arc<Mutex<Option<Permit>>>,
    cancel: CancellationToken,
    /// Those of the last statement. Each change makes SQLite compile its cached statements again.
    settings: Vec<&'static str>,
    /// The versions of the schema and of the data at the last look, and the digest of the schema.
    seen: Option<([String; 2], String)>,
    /// Whether there are hidden tables, and yet some reads are not pinned.
    looks_first: bool,
}

pub fn connect(setup: &Setup, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    let writable = setup.rules.allow_writes();
    files::install(writable)?;
    let access = if writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let mut connection = Connection::open_with_flags(files::PATH, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection
        .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, setup.login.0.option("foreign_keys") != Some("off"))?;

    let watched = cancel.clone();
    connection.busy_handler(Some(move |attempts: i32| {
        std::thread::sleep(Duration::from_millis(attempts.clamp(1, 50) as u64));
        !watched.is_cancelled()
    }))?;
    let watched = cancel.clone();
    connection.progress_handler(STEPS_BETWEEN_CANCEL_CHECKS, Some(move || watched.is_cancelled()))?;

    heimdall_sqlite_functions::add_to(&connection)?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function(SCRAMBLE_FUNCTION, -1, flags, |context| {
        let text = (!context.is_empty()).then(|| value(context.get_raw(0)));
        Ok(text.as_ref().and_then(Value::text).map(|text| scramble(&text, context.len() > 1)))
    })?;
    connection.create_scalar_function(BOUNDED_FUNCTION, 2, flags, |context| {
        let (value, most) = (context.get_raw(0), context.get::<i64>(1)?);
        if value.as_bytes().is_ok_and(|bytes| bytes.len() as i64 > most) {
            return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_TOOBIG), None));
        }
        Ok(context.get_arg(0))
    })?;
    let permit = Arc::new(Mutex::new(None::<Permit>));
    let current = Arc::clone(&permit);
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        let permit = current.lock().unwrap_or_else(PoisonError::into_inner);
        permit.as_ref().map_or(Authorization::Allow, |permit| permit.decide(&context))
    }))?;
    // This is the first read of the file, so it is what notices that it is no database.
    connection.pragma_query(None, "schema_version", |_| Ok(()))?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    let (has_list, has_masks) = (!setup.rules.allow_list.is_empty(), !setup.rules.masks.is_empty());
    let looks_first = has_list && !has_masks;
    let mut driver =
        Sqlite { connection, permit, cancel: cancel.clone(), settings: Vec::new(), seen: None, looks_first };
    // It has read the schema by now, and keeps it.
    if has_list || has_masks {
        driver.digest()?;
    }
    Ok(Box::new(driver))
}

impl Sqlite {
    fn apply(&mut self, settings: &[&'static str]) -> Result<()> {
        if self.settings != settings {
            self.connection.execute_batch(&[&["PRAGMA automatic_index = on"], settings].concat().join(";"))?;
            self.settings = settings.into();
        }
        Ok(())
    }

    /// The plan depends on the parameters' values, so they are bound as they will be.
    fn plan(&self, sql: &str, statement: &Statement<'_>) -> Result<String> {
        let explained = sql.strip_prefix("EXPLAIN QUERY PLAN ").or(sql.strip_prefix("EXPLAIN ")).unwrap_or(sql);
        let mut prepared = self.connection.prepare(&format!("EXPLAIN QUERY PLAN {explained}"))?;
        bind(&mut prepared, statement)?;
        let steps = prepared
            .raw_query()
            .mapped(|step| step.get::<_, String>("detail"))
            .collect::<rusqlite::Result<Vec<_>>>()?;
        Ok(steps.join("\n"))
    }

    /// That of the schema. A file that was copied over this one can have another under the same version, and SQLite would
    /// read its pages as the old tables.
    fn digest(&mut self) -> Result<String> {
        let mut version = |of| self.rows(of).map(|rows| Row::first_of(rows).text(0));
        let versions = [version("PRAGMA schema_version")?, version("PRAGMA data_version")?];
        if let Some((_, digest)) = self.seen.as_ref().filter(|(seen, _)| *seen == versions) {
            return Ok(digest.clone());
        }
        let mut hasher = Sha256::new();
        for row in self.rows("SELECT rootpage || ' ' || sql || char(0) FROM sqlite_schema")? {
            hasher.update(Row(row).text(0));
        }
        let digest = hex::encode(hasher.finalize());
        if self.seen.as_ref().is_some_and(|(seen, known)| seen[0] == versions[0] && *known != digest) {
            return Err(DriverError::Lost("the file was overwritten".into()));
        }
        self.seen = Some((versions, digest.clone()));
        Ok(digest)
    }

    fn unless_cancelled<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| if self.cancel.is_cancelled() { DriverError::Cancelled } else { error })
    }

    fn set_permit(&self, permit: Option<Permit>) {
        *self.permit.lock().unwrap_or_else(PoisonError::into_inner) = permit;
    }

    /// A view of a table that is gone, or a virtual table of an unknown module, fails any query for its columns.
    fn unreadable_tables(&mut self) -> Result<String> {
        let mut names = vec!["''".to_owned()];
        for row in self.rows("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND rootpage = 0")? {
            let name = Row(row).text(0);
            if self.connection.prepare(&format!("SELECT * FROM main.{}", quoted(&name, '"'))).is_err() {
                names.push(literal(&name));
            }
        }
        Ok(names.join(", "))
    }
}

impl Driver for Sqlite {
    fn begin(&mut self, write: bool, _: Duration) -> Result<()> {
        if self.looks_first && !write {
            self.digest()?;
        }
        // A lone read is a transaction already.
        if write { self.rows("BEGIN IMMEDIATE").map(drop) } else { Ok(()) }
    }

    fn pin(&mut self, _: &Statement<'_>) -> Result<Pin> {
        if self.connection.is_autocommit() {
            self.rows("BEGIN")?;
        }
        // Reading a table, unlike the pragma, also makes this connection drop a schema that is out of date.
        self.rows("SELECT 1 FROM sqlite_schema LIMIT 1")?;
        Ok(Pin { stamp: Some(self.digest()?), held: true })
    }

    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64> {
        let write = matches!(statement.query.kind(), StatementKind::Write { .. });
        let tables = statement.query.tables().iter().map(|table| table.name.clone()).collect();
        self.apply(statement.query.settings())?;
        let sql = statement.query.sql_with_safe_indexes(|sql| self.plan(sql, statement))?;
        self.set_permit(Some(Permit { tables, write }));
        let prepared = self.connection.prepare(&sql);
        self.set_permit(None);
        let mut prepared = self.unless_cancelled(prepared.map_err(Into::into))?;
        if !write && !prepared.readonly() {
            return Err(DriverError::Other("SQLite says that this statement writes, so it was not run".into()));
        }
        bind(&mut prepared, statement)?;
        self.unless_cancelled(stream(&mut prepared, sink))?;
        Ok(if write { self.connection.changes() } else { 0 })
    }

    fn commit(&mut self) -> Result<()> {
        self.rows("COMMIT").map(drop)
    }

    fn rollback(&mut self) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.rows("ROLLBACK").map(drop) }
    }

    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog> {
        let unreadable = format!("({})", self.unreadable_tables()?);
        let fetch = |sql: &str| match sql.rsplit_once("(UNREADABLE)") {
            Some((before, after)) => self.rows(&format!("{before}{unreadable}{after}")),
            None => self.rows(sql),
        };
        let mut catalog = catalog::load(include_str!("catalog.sql"), only, literal, fetch)?;
        catalog.tables.iter_mut().for_each(definition::narrow);
        Ok(catalog)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.unless_cancelled(stream(&mut *self.connection.prepare_cached(sql)?, &mut rows))?;
        Ok(rows)
    }

    fn look_up(&mut self, section: &str, targets: &[TableName]) -> Result<Vec<Vec<String>>> {
        catalog::look_up(include_str!("catalog.sql"), section, targets, literal, |sql| self.rows(sql))
    }

    fn births(&mut self, only: Option<&[TableName]>) -> Result<Births> {
        let tables = catalog::births(include_str!("catalog.sql"), only, literal, |sql| self.rows(sql))?;
        let version = Row::first_of(self.rows("PRAGMA schema_version")?).text(0).parse().ok();
        Ok(Births { tables, changes: version.map(|count| (count, 0)) })
    }

    fn server(&mut self) -> Result<Server> {
        Ok(Server { version: format!("SQLite {}", rusqlite::version()), privileged: false })
    }
}

fn bind(prepared: &mut rusqlite::Statement<'_>, statement: &Statement<'_>) -> Result<()> {
    for (index, param) in statement.params.iter().enumerate() {
        prepared.raw_bind_parameter(index + 1, ToSqlOutput::Borrowed(bound(param)))?;
    }
    Ok(())
}

fn stream(statement: &mut rusqlite::Statement<'_>, sink: &mut dyn Sink) -> Result<()> {
    let mut rows = statement.raw_query();
    let Some(first) = rows.next()? else {
        drop(rows);
        return sink.columns(columns(statement, &[]));
    };
    let width = first.as_ref().column_count();
    let values = |row: &rusqlite::Row<'_>| (0..width).map(|index| Ok(value(row.get_ref(index)?))).collect();
    let sample: Result<Vec<Value>> = values(first);
    let sample = sample?;
    sink.columns(columns(first.as_ref(), &sample))?;
    sink.row(sample)?;
    while let Some(row) = rows.next()? {
        sink.row(values(row)?)?;
    }
    Ok(())
}

/// A column's kind follows its declared type or, for an expression, its first value.
fn columns(statement: &rusqlite::Statement<'_>, sample: &[Value]) -> Vec<Column> {
    const KINDS: &[(&str, Kind)] = &[
        ("BOOL", Kind::Bool),
        ("INT", Kind::Integer),
        ("CHAR", Kind::Text),
        ("TEXT", Kind::Text),
        ("DATETIME", Kind::Timestamp),
        ("TIMESTAMP", Kind::Timestamp),
        ("DATE", Kind::Date),
        ("TIME", Kind::Time),
        ("JSON", Kind::Json),
        ("BLOB", Kind::Binary),
        ("REAL", Kind::Float),
        ("FLOA", Kind::Float),
        ("DOUB", Kind::Float),
        ("DEC", Kind::Float),
        ("NUM", Kind::Float),
    ];
    let describe = |(index, column): (usize, rusqlite::Column<'_>)| {
        let declared = column.decl_type().unwrap_or_default().to_ascii_uppercase();
        let kind = match (KINDS.iter().find(|(part, _)| declared.contains(part)), sample.get(index)) {
            (Some((_, kind)), _) => *kind,
            (None, Some(Value::Integer(_))) => Kind::Integer,
            (None, Some(Value::Float(_))) => Kind::Float,
            (None, Some(Value::Binary(_))) => Kind::Binary,
            (None, _) => Kind::Text,
        };
        Column { name: column.name().to_owned(), kind }
    };
    statement.columns().enumerate().map(describe).collect()
}

fn value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(value) => Value::Integer(value),
        ValueRef::Real(value) if value.is_finite() => Value::Float(value),
        ValueRef::Real(value) => Value::Text(if value > 0.0 { "Inf" } else { "-Inf" }.into()),
        ValueRef::Text(bytes) => value_from_text(Kind::Text, bytes),
        ValueRef::Blob(bytes) => Value::Binary(bytes.to_vec()),
    }
}

fn bound(param: &Param) -> ValueRef<'_> {
    match param {
        Param::Null => ValueRef::Null,
        Param::Bool(value) => ValueRef::Integer((*value).into()),
        Param::Integer(value) => ValueRef::Integer(*value),
        Param::Float(value) => ValueRef::Real(*value),
        Param::Text(text) | Param::Json(text) => ValueRef::Text(text.as_bytes()),
    }
}

impl From<rusqlite::Error> for DriverError {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqliteFailure(failure, message) => {
                (failure.extended_code, message.unwrap_or_else(|| failure.to_string()))
            }
            // Its own text would quote the statement as the guard rewrote it.
            rusqlite::Error::SqlInputError { error, msg, .. } => (error.extended_code, msg),
            other => (ffi::SQLITE_ERROR, other.to_string()),
        };
        let kind = match (code, code & 0xff) {
            (ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY, _) => error::DUPLICATE,
            (ffi::SQLITE_CONSTRAINT_FOREIGNKEY, _) => error::FOREIGN_KEY,
            (ffi::SQLITE_CONSTRAINT_NOTNULL, _) => error::NOT_NULL,
            (_, ffi::SQLITE_CONSTRAINT) => error::CONSTRAINT,
            (_, ffi::SQLITE_BUSY | ffi::SQLITE_LOCKED) => error::CONFLICT,
            (_, ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG) => error::BAD_VALUE,
            (_, ffi::SQLITE_AUTH) => error::DENIED,
            (_, ffi::SQLITE_READONLY) => "the file cannot be written",
            (_, ffi::SQLITE_ERROR) => error::INVALID,
            _ => error::UNKNOWN,
        };
        Self::Server { code: format!("SQLite error {code}"), kind, message: message.replace(files::PATH, "the file") }
    }
}
