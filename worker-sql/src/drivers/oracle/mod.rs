//! Oracle. Its driver blocks and cannot be interrupted, so each call is given the time that the request has left; at
//! that point the driver has the server stop. A cancellation is noticed between calls.

mod resolver;
mod values;

use std::time::{Duration, Instant};

use heimdall_proto::sql::{Column, DATABASE_PORT, Login, Param, Setup, TlsMode, Value};
use oracledb::{Config, Connection, ErrorKind, ToDbValue};
use tokio_util::sync::CancellationToken;

use super::catalog::{self, Row};
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement, error, literal};
use crate::guard::{Births, Catalog, StatementKind, TableName};

const FETCH_ROWS: u32 = 500;

struct Oracle {
    connection: Connection,
    own_schemas: String,
    deadline: Option<Instant>,
    cancel: CancellationToken,
}

pub fn connect(setup: &Setup, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    resolver::resolve_everything_to_loopback();
    let named = catalog::named_schemas(&setup.rules).flat_map(|name| [literal(name), literal(&name.to_uppercase())]);
    let own_schemas = ["SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')".to_owned()].into_iter().chain(named);
    let driver = Oracle {
        connection: oracledb::connect(config(&setup.login.0)?)?,
        own_schemas: own_schemas.collect::<Vec<_>>().join(", "),
        deadline: None,
        cancel: cancel.clone(),
    };
    // The formats let ISO text in `params` stand for dates.
    driver.execute(
        "ALTER SESSION SET TIME_ZONE = '+00:00' NLS_NUMERIC_CHARACTERS = '.,' NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS' \
         NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF' NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'",
        &[],
    )?;
    Ok(Box::new(driver))
}

fn config(login: &Login) -> Result<Config> {
    let protocol = if login.tls == TlsMode::Disable { "tcp" } else { "tcps" };
    let service = login.option("sid").map_or(format!("SERVICE_NAME={}", login.database), |sid| format!("SID={sid}"));
    let host = if login.tls == TlsMode::Disable { "127.0.0.1" } else { &login.host };
    let address = format!("(PROTOCOL={protocol})(HOST={host})(PORT={DATABASE_PORT})");
    let descriptor = format!("(DESCRIPTION=(ADDRESS={address})(CONNECT_DATA=({service})))");
    let config = Config::default().set_connect_string(&descriptor);
    // Its own message would quote the descriptor.
    let config = config.map_err(|_| DriverError::Unreachable("the DSN's host or service name is not valid".into()))?;
    let mut config = config.set_credentials(&login.user, &login.password);
    if let Some(wallet) = &login.key {
        // Sessions connect side by side, so the file appears whole. The home folder is wiped when the worker ends.
        let folder = std::env::home_dir().unwrap_or_default();
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::Write::write_all(&mut file, wallet)?;
        file.persist(folder.join("ewallet.pem")).map_err(|error| error.error)?;
        config = config.set_wallet_location(folder.to_string_lossy());
    }
    Ok(match login.option("wallet_password") {
        Some(password) => config.set_wallet_password(password),
        None => config,
    })
}

impl Oracle {
    fn before_call(&self) -> Result<()> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if self.cancel.is_cancelled() || left == Some(Duration::ZERO) {
            return Err(DriverError::Cancelled);
        }
        Ok(self.connection.set_call_timeout(left)?)
    }

    fn execute(&self, sql: &str, params: &[&dyn ToDbValue]) -> Result<u64> {
        self.before_call()?;
        Ok(self.connection.execute(sql, params)?.rows_affected())
    }

    fn query(&self, sql: &str, params: &[&dyn ToDbValue], sink: &mut dyn Sink) -> Result<()> {
        self.before_call()?;
        // A cached statement would keep the columns that its table had then.
        let statement = self.connection.statement(sql)?.exclude_from_cache().fetch_array_size(FETCH_ROWS).build()?;
        let cursor = statement.query(params)?;
        let columns = cursor.columns().to_vec();
        sink.columns(
            columns.iter().map(|column| Column { name: column.name().into(), kind: values::kind(column) }).collect(),
        )?;
        for (count, row) in (1..).zip(cursor) {
            let row = row?;
            let cells = columns.iter().enumerate().map(|(index, column)| values::decode(&row, index, column));
            sink.row(cells.collect::<Result<_>>()?)?;
            if count % (FETCH_ROWS / 10) == 0 {
                self.before_call()?;
            }
        }
        Ok(())
    }
}

fn bound(param: &Param) -> Box<dyn ToDbValue> {
    match param {
        Param::Null => Box::new(None::<String>),
        // SQL has had booleans only since Oracle 23, which also takes numbers for them.
        Param::Bool(value) => Box::new(i64::from(*value)),
        Param::Integer(value) => Box::new(*value),
        // As a binary float, 0.1 would equal no NUMBER.
        Param::Float(value) => match value.to_string().parse::<oracledb::OracleNumber>() {
            Ok(number) => Box::new(number),
            Err(_) => Box::new(*value),
        },
        Param::Text(text) | Param::Json(text) => Box::new(text.clone()),
    }
}

impl Driver for Oracle {
    fn begin(&mut self, write: bool, timeout: Duration) -> Result<()> {
        self.deadline = Instant::now().checked_add(timeout);
        self.execute(if write { "SET TRANSACTION READ WRITE" } else { "SET TRANSACTION READ ONLY" }, &[]).map(drop)
    }

    fn pin(&mut self, _: &Statement<'_>) -> Result<Pin> {
        Ok(Pin { stamp: None, held: false })
    }

    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64> {
        let owned: Vec<_> = statement.params.iter().map(|param| bound(param)).collect();
        let params: Vec<&dyn ToDbValue> = owned.iter().map(AsRef::as_ref).collect();
        match statement.query.kind() {
            StatementKind::Query => self.query(statement.query.sql(), &params, sink).map(|()| 0),
            StatementKind::Write { .. } => self.execute(statement.query.sql(), &params),
            // The plan is written to a temporary table, and rolled back. The query itself is not run.
            StatementKind::Explain => {
                self.rollback()?;
                self.execute(statement.query.sql(), &params)?;
                self.query("SELECT plan_table_output FROM TABLE(DBMS_XPLAN.DISPLAY())", &[], sink).map(|()| 0)
            }
        }
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.connection.commit()?)
    }

    fn rollback(&mut self) -> Result<()> {
        Ok(self.connection.rollback()?)
    }

    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog> {
        let queries = include_str!("catalog.sql").replace("OWN_SCHEMAS", &self.own_schemas);
        catalog::load(&queries, only, literal, |sql| self.rows(sql))
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.query(sql, &[], &mut rows)?;
        Ok(rows)
    }

    fn look_up(&mut self, section: &str, targets: &[TableName]) -> Result<Vec<Vec<String>>> {
        catalog::look_up(
            &include_str!("catalog.sql").replace("OWN_SCHEMAS", &self.own_schemas),
            section,
            targets,
            literal,
            |sql| self.rows(sql),
        )
    }

    fn births(&mut self, only: Option<&[TableName]>) -> Result<Births> {
        let queries = include_str!("catalog.sql").replace("OWN_SCHEMAS", &self.own_schemas);
        Ok(Births { tables: catalog::births(&queries, only, literal, |sql| self.rows(sql))?, changes: None })
    }

    fn server(&mut self) -> Result<Server> {
        let privileged = Row::first_of(self.rows("SELECT COUNT(*) FROM session_roles WHERE role = 'DBA'")?).flag(0);
        Ok(Server { version: format!("Oracle {}", self.connection.version()?), privileged })
    }
}

impl From<oracledb::Error> for DriverError {
    fn from(error: oracledb::Error) -> Self {
        match error.kind() {
            ErrorKind::CallTimeoutExceeded => Self::Cancelled,
            ErrorKind::DbError(server) => {
                let kind = match server.code() {
                    // The session was killed or timed out, or the instance is shutting down.
                    28 | 1012 | 1089 | 2396 | 3113 | 3114 => return Self::Lost(server.message().into()),
                    1 => error::DUPLICATE,
                    2291 | 2292 => error::FOREIGN_KEY,
                    1400 | 1407 => error::NOT_NULL,
                    2290 => error::CONSTRAINT,
                    1476 => error::DIVISION,
                    1426 | 1438 | 1722 | 1830..=1899 | 12899 => error::BAD_VALUE,
                    54 | 60 | 1466 | 8177 => error::CONFLICT,
                    1031 => error::DENIED,
                    1456 => error::READ_ONLY,
                    900..=999 => error::INVALID,
                    _ => error::UNKNOWN,
                };
                Self::Server { code: format!("ORA-{:05}", server.code()), kind, message: server.message().into() }
            }
            // These three would quote the DSN.
            ErrorKind::InvalidServiceName(..) | ErrorKind::InvalidSid(..) => {
                Self::Unreachable("the listener does not know the DSN's service".into())
            }
            ErrorKind::ListenerRefusedConnection(.., code) => {
                Self::Unreachable(format!("the listener refused the connection with ORA-{code:05}"))
            }
            _ => Self::Lost(error.to_string()),
        }
    }
}
