//! SQL Server. It has no read-only transaction, so a read runs in one that is always rolled back.

mod values;

use std::time::Duration;

use futures::TryStreamExt;
use heimdall_proto::sql::{Column, DATABASE, Login, Param, TlsMode, Value};
use tiberius::error::Error;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, Query, QueryItem, QueryStream};
use tokio::net::UnixStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use tokio_util::sync::CancellationToken;

use super::catalog::{self, Row};
use super::waiter::Waiter;
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement, error, gateway, literal};
use crate::guard::{Catalog, StatementKind, TableName};

struct SqlServer {
    client: Client<Compat<UnixStream>>,
    waiter: Waiter,
}

pub fn connect(login: &Login, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    let waiter = Waiter::new(cancel)?;
    let client = waiter.wait(async {
        let socket = UnixStream::connect(gateway(DATABASE)).await?;
        Ok(Client::connect(config(login), socket.compat_write()).await?)
    })?;
    let mut driver = SqlServer { client, waiter };
    driver.rows("SET QUOTED_IDENTIFIER ON; SET TEXTSIZE 2147483647; SET NOCOUNT OFF")?;
    Ok(Box::new(driver))
}

fn config(login: &Login) -> Config {
    let mut config = Config::new();
    config.host(&login.host);
    config.authentication(AuthMethod::sql_server(&login.user, &login.password));
    config.application_name(login.option("application").unwrap_or("heimdall"));
    config.readonly(login.option("read_only").is_some());
    config.command_timeout(None);
    if !login.database.is_empty() {
        config.database(&login.database);
    }
    config.encryption(match login.option("encrypt") {
        Some("disable") => EncryptionLevel::NotSupported,
        Some("login") => EncryptionLevel::Off,
        Some("strict") => EncryptionLevel::Strict,
        _ => EncryptionLevel::Required,
    });
    match &login.authorities {
        _ if login.tls < TlsMode::VerifyCa => config.trust_cert(),
        Some(authorities) => config.trust_cert_ca_bundle(authorities.clone()),
        None => {}
    }
    config
}

/// Gives the sink result set number `wanted`, and returns the first value of the last row of all.
async fn drain(mut results: QueryStream<'_>, wanted: Option<usize>, sink: &mut dyn Sink) -> Result<Value> {
    let (mut kinds, mut last) = (Vec::new(), Value::Null);
    while let Some(item) = results.try_next().await? {
        match item {
            QueryItem::Metadata(metadata) => {
                kinds = metadata.columns().iter().map(|column| values::kind(column.column_type())).collect();
                if Some(metadata.result_index()) == wanted {
                    let columns = metadata.columns().iter().zip(&kinds);
                    sink.columns(columns.map(|(column, &kind)| Column { name: column.name().into(), kind }).collect())?;
                }
            }
            QueryItem::Row(row) => {
                let cells = row.cells().zip(&kinds).map(|((_, data), kind)| values::decode(*kind, data));
                let cells: Vec<Value> = cells.collect::<Result<_>>()?;
                if Some(row.result_index()) == wanted {
                    sink.row(cells)?;
                } else {
                    last = cells.into_iter().next().unwrap_or(Value::Null);
                }
            }
        }
    }
    Ok(last)
}

impl SqlServer {
    fn batch(&mut self, sql: &str, wanted: usize, sink: &mut dyn Sink) -> Result<()> {
        self.waiter.wait(async { drain(self.client.simple_query(sql).await?, Some(wanted), sink).await.map(drop) })
    }

    fn explain(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<()> {
        if !statement.params.is_empty() {
            return Err(DriverError::Other("SQL Server shows no plan for bound parameters; use literals".into()));
        }
        // Each of these must be alone in its batch. The first result repeats the statement, and the second is its plan.
        self.rows("SET SHOWPLAN_TEXT ON")?;
        let shown = self.batch(statement.query.sql(), 1, sink);
        if matches!(shown, Ok(()) | Err(DriverError::Server { .. })) {
            self.rows("SET SHOWPLAN_TEXT OFF").map_err(|error| DriverError::Lost(error.to_string()))?;
        }
        shown
    }
}

impl Driver for SqlServer {
    fn begin(&mut self, _: bool, _: Duration) -> Result<()> {
        // There is no statement timeout to set, but the server stops a statement whose client has gone.
        self.rows("BEGIN TRANSACTION").map(drop)
    }

    fn pin(&mut self, _: &Statement<'_>) -> Result<Pin> {
        Ok(Pin { stamp: None, held: false })
    }

    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64> {
        let sql = statement.query.sql();
        let (sql, wanted) = match statement.query.kind() {
            StatementKind::Explain => return self.explain(statement, sink).map(|()| 0),
            StatementKind::Query => (sql.to_owned(), Some(0)),
            // The counts in the protocol include those of triggers.
            StatementKind::Write { returns_rows, .. } => {
                (format!("{sql};\nSELECT ROWCOUNT_BIG()"), returns_rows.then_some(0))
            }
        };
        let mut query = Query::new(sql);
        for param in &statement.params {
            match param {
                Param::Null => query.bind(None::<&str>),
                Param::Bool(value) => query.bind(*value),
                Param::Integer(value) => match i32::try_from(*value) {
                    Ok(small) => query.bind(small),
                    Err(_) => query.bind(*value),
                },
                Param::Float(value) => query.bind(*value),
                Param::Text(text) | Param::Json(text) => query.bind(text.as_str()),
            }
        }
        let count = self.waiter.wait(async { drain(query.query(&mut self.client).await?, wanted, sink).await })?;
        Ok(Row(vec![count]).text(0).parse().unwrap_or(0))
    }

    fn commit(&mut self) -> Result<()> {
        self.rows("COMMIT TRANSACTION").map(drop)
    }

    fn rollback(&mut self) -> Result<()> {
        self.rows("IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION").map(drop)
    }

    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog> {
        catalog::load(include_str!("catalog.sql"), only, |text| format!("N{}", literal(text)), |sql| self.rows(sql))
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.batch(sql, 0, &mut rows)?;
        Ok(rows)
    }

    fn look_up(&mut self, section: &str, targets: &[TableName]) -> Result<Vec<Vec<String>>> {
        catalog::look_up(
            include_str!("catalog.sql"),
            section,
            targets,
            |text| format!("N{}", literal(text)),
            |sql| self.rows(sql),
        )
    }

    fn server(&mut self) -> Result<Server> {
        let facts = Row::first_of(self.rows("SELECT @@VERSION, IS_SRVROLEMEMBER('sysadmin')")?);
        Ok(Server {
            version: facts.text(0).lines().next().unwrap_or_default().trim().into(),
            privileged: facts.flag(1),
        })
    }

    fn abort(mut self: Box<Self>) {
        self.waiter.clean_up(async { Ok(self.client.cancel_query().await?) });
    }
}

impl From<Error> for DriverError {
    fn from(error: Error) -> Self {
        /// From this severity on, the server closes the connection.
        const FATAL: u8 = 20;
        match error {
            Error::Server(server) if server.class() < FATAL => {
                let kind = match server.code() {
                    2601 | 2627 => error::DUPLICATE,
                    547 => error::CONSTRAINT,
                    515 => error::NOT_NULL,
                    8134 => error::DIVISION,
                    220 | 241 | 242 | 245 | 2628 | 8114 | 8115 | 8152 => error::BAD_VALUE,
                    1205 | 1222 | 3960 => error::CONFLICT,
                    229 | 230 | 262 => error::DENIED,
                    102 | 156 | 207 | 208 | 209 | 4104 | 8120 => error::INVALID,
                    _ => error::UNKNOWN,
                };
                Self::Server { code: format!("error {}", server.code()), kind, message: server.message().into() }
            }
            Error::Server(server) => Self::Lost(format!("the server ended the session with error {}", server.code())),
            Error::Routing { .. } => Self::Unreachable(
                "the server redirects to another address, which the worker may not reach; \
                 name that address in the DSN, or use Azure's Proxy connection policy"
                    .into(),
            ),
            other => Self::Lost(other.to_string()),
        }
    }
}
