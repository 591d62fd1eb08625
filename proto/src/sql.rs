//! The conversation with the SQL service, a long-lived job that connects to the [`SESSIONS`] gateway.
//!
//! Each connection is a session with a database connection of its own. It is sent one [`Setup`] and then one
//! [`Request`] at a time, each answered by frames that end with `Done` or `Failed`. Shutting the session down for
//! writing cancels its request.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

/// The Unix gateway for sessions. The service keeps one unused session connected.
pub const SESSIONS: &str = "sessions";
/// The Unix gateway to the database: relayed to its server, or answering each [`FileRequest`] for SQLite.
pub const DATABASE: &str = "database";
/// The TCP gateway that stands in for [`DATABASE`] on Oracle, whose driver speaks only TCP.
pub const DATABASE_PORT: u16 = 15210;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
    SqlServer,
    Oracle,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::SqlServer => "SQL Server",
            Self::Oracle => "Oracle",
        })
    }
}

/// A value that no log or trace shows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub engine: Engine,
    pub login: Secret<Login>,
    pub rules: Rules,
    pub salt: Secret<String>,
    /// What an earlier service of this server sent as [`Answer::Baseline`].
    pub baseline: Option<Baseline>,
}

/// A parsed DSN, less the address, which only the relay needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// The name that the server's certificate must have.
    pub host: String,
    pub user: String,
    pub password: String,
    pub database: String,
    pub tls: TlsMode,
    /// PEM. Without authorities, the system's are trusted.
    pub authorities: Option<Vec<u8>>,
    pub certificate: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    /// Settings for the engine's driver.
    pub options: Vec<(String, String)>,
    /// Settings for the server's session.
    pub variables: Vec<(String, String)>,
}

impl Login {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// As libpq's `sslmode`, onto which the other engines' settings are mapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TlsMode {
    #[default]
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub operations: Vec<Operation>,
    pub allow_list: Vec<String>,
    pub masks: Vec<MaskRule>,
    pub functions: Vec<String>,
}

impl Rules {
    pub fn allow_writes(&self) -> bool {
        self.operations.iter().any(|operation| *operation != Operation::Select)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Select,
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskRule {
    pub table: String,
    pub column: String,
    pub mask: Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mask {
    Redact,
    Hash,
}

/// What was seen of the schema. It outlives the service, so that a mask can follow a renamed column or table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// How often it has changed.
    pub version: u64,
    /// The schema, name, number of columns and shape of every table, as last seen.
    pub tables: Vec<(String, String, usize, u64)>,
    /// The schema, name and birth of each table whose engine tells that, and whether a rename would show, as last seen.
    pub births: Vec<(String, String, i64, bool)>,
    /// How many statements that can rename a table the engine had counted by then, and since which second.
    pub changes: Option<(i64, i64)>,
    /// Every form in which a table had a mask.
    pub masked: Vec<SeenTable>,
    /// The schema, name and id of each table whose rows were ever stored in a masked column's order.
    pub ordered: std::collections::BTreeSet<(String, String, Option<i64>)>,
    /// The schema and name of the table that each entry of the allow-list last opened, or for `schema.*` the schema alone.
    /// `None` if it could mean several.
    pub opened: std::collections::BTreeMap<String, Option<(String, String)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenTable {
    pub schema: String,
    pub name: String,
    /// A hash of its columns and definition.
    pub shape: u64,
    /// A view's, hashed.
    pub definition: Option<u64>,
    pub columns: Vec<SeenColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenColumn {
    pub name: String,
    pub data_type: String,
    /// The engine's numbers for the table and the column.
    pub id: Option<(i64, i64)>,
    /// In a view: a hash of the name of the stored column that it passes on.
    pub origin: Option<u64>,
    pub mask: Option<Mask>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub task: Task,
    /// The caller cancels at this point. The database is told a little more, in case the caller dies.
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Answered by `Columns` and `Rows`, or by `Bytes` for an export.
    Query(Query),
    /// Answered by `Document`. With more than `detail_limit` tables it has only their names.
    Inspect { filter: Option<String>, detail_limit: Option<usize> },
    /// Answered by `Document`. The reads, by name, are checked but not run.
    Verify { reads: Vec<(String, String)> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub sql: String,
    pub params: Vec<Param>,
    pub write: bool,
    pub max_rows: u64,
    pub export: Option<Format>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Param {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    /// An array or an object.
    Json(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Csv,
    JsonLines,
    Xlsx,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Baseline(Baseline),
    Columns(Vec<Column>),
    Rows(Vec<Vec<Value>>),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// JSON.
    Document(String),
    Done(Summary),
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    /// There were more than `max_rows`.
    pub truncated: bool,
    /// `None` for a read, and for a SELECT whose CTEs write: the server does not count their rows.
    pub affected: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    /// No connection could be made, so nothing ran.
    Unreachable(String),
    /// The request was cancelled before it took effect.
    Cancelled,
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// What a column's values mean. On SQLite it is only a hint: any value may be in any column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Integer,
    Float,
    Decimal,
    Date,
    Time,
    Timestamp,
    Bool,
    Binary,
    Json,
    Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    /// Finite. The others are `Text`.
    Float(f64),
    /// Text, or the database's own text for a value that has no exact form here.
    Text(String),
    Binary(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Value {
    /// The exact value as text, unless it is NULL.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(value) => value.to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => format!("{value:?}").into(),
            Self::Text(text) => text.into(),
            Self::Binary(bytes) => format!("0x{}", hex::encode(bytes)).into(),
        })
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        8 + match self {
            Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// The value as replies show it: a JSON value where JavaScript would read it exactly, and otherwise text.
    pub fn as_json(&self) -> impl Serialize {
        AsJson(self)
    }
}

struct AsJson<'a>(&'a Value);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.0 {
            Value::Bool(value) => serializer.serialize_bool(value),
            Value::Integer(value) if value.unsigned_abs() <= 1 << 53 => serializer.serialize_i64(value),
            Value::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            _ => self.0.text().serialize(serializer),
        }
    }
}

/// What SQLite appends to a database's path to name each of its files.
pub const SQLITE_SUFFIXES: [&str; 4] = ["", "-journal", "-wal", "-shm"];

/// The service has no path to a SQLite file. It sends this as a [`crate::handoff`] tag, and gets back an errno, or
/// zero and a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileRequest {
    /// One of [`SQLITE_SUFFIXES`].
    pub suffix: &'static str,
    pub action: FileAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileAction {
    /// A descriptor that is only good for `fstat`.
    Look,
    Read,
    Write,
    Create,
    Remove,
}

impl FileRequest {
    fn all() -> impl Iterator<Item = Self> {
        use FileAction::{Create, Look, Read, Remove, Write};
        let with = |suffix| [Look, Read, Write, Create, Remove].map(|action| Self { suffix, action });
        SQLITE_SUFFIXES.into_iter().flat_map(with)
    }

    pub fn tag(self) -> u32 {
        Self::all().zip(0..).find(|(request, _)| *request == self).map_or(u32::MAX, |(_, tag)| tag)
    }

    pub fn from_tag(tag: u32) -> Option<Self> {
        Self::all().nth(tag as usize)
    }
}

/// What a row counts for towards the most that a result may hold.
pub fn row_size(row: &[Value]) -> usize {
    1 + row.iter().map(Value::size).sum::<usize>()
}
