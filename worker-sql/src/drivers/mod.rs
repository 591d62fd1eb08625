//! One connection to one engine. Drivers know nothing of rules or masks: they run what the guard printed.

mod catalog;
mod error;
mod mysql;
mod oracle;
mod postgres;
mod sqlite;
mod sqlserver;
mod waiter;

use std::path::PathBuf;
use std::time::Duration;

use heimdall_proto::sql::{Column, Engine, Kind, Param, Setup, Value};
use tokio_util::sync::CancellationToken;

pub use self::error::{DENIED, DriverError, is_about_encoding};
use crate::guard::{Births, Catalog, GuardedQuery, TableName};

pub type Result<T> = std::result::Result<T, DriverError>;

pub trait Driver {
    /// Opens a transaction. A read-only one may be held back, to travel with what follows.
    fn begin(&mut self, write: bool, timeout: Duration) -> Result<()>;

    /// Keeps the statement's tables from being altered until the transaction ends, where the engine can.
    fn pin(&mut self, statement: &Statement<'_>) -> Result<Pin>;

    /// Returns the number of rows affected. It may end a read-only transaction.
    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64>;

    fn commit(&mut self) -> Result<()>;

    /// Ends the transaction, if one is open.
    fn rollback(&mut self) -> Result<()>;

    /// Runs a query of our own.
    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>>;

    /// What the catalog's section `incoming_keys` or `functions` has for these names.
    fn look_up(&mut self, section: &str, names: &[TableName]) -> Result<Vec<Vec<String>>>;

    /// [`Catalog::births`], which `catalog` leaves empty, for every table or for those of these names.
    fn births(&mut self, _only: Option<&[TableName]>) -> Result<Births> {
        Ok(Births::default())
    }

    /// Everything, or only the tables that share a name with one of these.
    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog>;

    fn server(&mut self) -> Result<Server>;

    fn is_cockroach(&self) -> bool {
        false
    }

    /// Stops whatever was left running on the server, and closes the connection.
    fn abort(self: Box<Self>) {}
}

pub struct Statement<'a> {
    pub query: &'a GuardedQuery,
    /// In the order in which the engine binds them.
    pub params: Vec<&'a Param>,
}

pub struct Pin {
    /// While this stays the same, so do the tables' definitions.
    pub stamp: Option<String>,
    /// Otherwise the tables must be looked at again after the statement.
    pub held: bool,
}

pub struct Server {
    pub version: String,
    /// The account can do much more than reading and writing rows.
    pub privileged: bool,
}

/// Where a driver puts a result. An error stops the statement.
pub trait Sink {
    fn columns(&mut self, columns: Vec<Column>) -> Result<()>;
    fn row(&mut self, row: Vec<Value>) -> Result<()>;
}

/// Collects the rows of one of our own statements.
impl Sink for Vec<Vec<Value>> {
    fn columns(&mut self, _: Vec<Column>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, row: Vec<Value>) -> Result<()> {
        self.push(row);
        Ok(())
    }
}

pub fn connect(setup: &Setup, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    let login = &setup.login.0;
    let driver = without_panic(|| match setup.engine {
        Engine::Sqlite => sqlite::connect(setup, cancel),
        Engine::Postgres => postgres::connect(login, cancel),
        Engine::MySql => mysql::connect(setup, cancel),
        Engine::SqlServer => sqlserver::connect(login, cancel),
        Engine::Oracle => oracle::connect(setup, cancel),
    });
    driver.map_err(|error| error.while_connecting(login))
}

/// The engines' libraries panic on some malformed packets. The connection then counts as lost, and is not used again.
pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(DriverError::Lost("the driver could not make sense of what it was given".into())))
}

#[expect(deprecated, reason = "it is the provider that sqlx is built with")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn gateway(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HEIMDALL_SOCKETS").unwrap_or_default()).join(name)
}

/// The value for what a text protocol sent. What does not fit a number exactly stays text.
fn value_from_text(kind: Kind, bytes: &[u8]) -> Value {
    let Ok(text) = str::from_utf8(bytes) else { return Value::Binary(bytes.to_vec()) };
    let exact = match kind {
        Kind::Integer => text.parse().ok().map(Value::Integer),
        Kind::Float => text.parse().ok().filter(|value: &f64| value.is_finite()).map(Value::Float),
        Kind::Bool => Some(Value::Bool(text.starts_with('t'))),
        Kind::Binary => Some(Value::Binary(bytes.to_vec())),
        _ => None,
    };
    exact.unwrap_or_else(|| Value::Text(text.to_owned()))
}

/// The server's own limit. It is a backstop, so it comes after the caller's cancellation.
fn server_timeout_millis(timeout: Duration) -> u128 {
    (timeout.as_millis() + 1000).min(i32::MAX as u128)
}

fn literal(text: &str) -> String {
    quoted(text, '\'')
}

/// A float that a driver decoded. Going through its shortest text keeps an `f32` from growing digits.
fn float_value<T: std::fmt::Debug>(value: T) -> Value {
    value_from_text(Kind::Float, format!("{value:?}").as_bytes())
}

/// `text` between two `mark`s, any inside it doubled.
fn quoted(text: &str, mark: char) -> String {
    format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}")))
}
