//! MySQL and MariaDB. Results come by the text protocol, in one round trip, unless that would round a `FLOAT`.

mod binary;
mod definition;
mod failure;
mod results;
mod schema;
mod startup;

use std::time::Duration;

use heimdall_proto::sql::{Param, Value};
use sqlx::mysql::{MySql, MySqlArguments, MySqlColumn, MySqlConnectOptions, MySqlConnection};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection, Executor, SqlSafeStr, Statement as _};

use self::results::{Mark, Outcome, column};
pub use self::startup::connect;
use super::catalog::{self, Row};
use super::waiter::Waiter;
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement, error, quoted, server_timeout_millis};
use crate::guard::{Births, Catalog, Spelling, StatementKind, Table, TableKind, TableName};

const START_READ: &str = "START TRANSACTION READ ONLY;";

struct MySqlDriver {
    connection: MySqlConnection,
    waiter: Waiter,
    options: MySqlConnectOptions,
    id: String,
    version: String,
    collation: String,
    own_schemas: String,
    /// Whether there are writes and masks, so that every constraint has to be known.
    needs_constraints: bool,
    /// The table and the column of each mask, in lower case. It has to be known whether the account sees all of such a table.
    masked: Vec<[String; 2]>,
    spelling: Spelling,
    /// Statements that will travel with the next one.
    queued: String,
    /// What starts a write. It leaves a session read-only that the server or the DSN made so.
    start_write: &'static str,
    /// Whether the last statement had settings of its own.
    is_switched: bool,
    timeout: Option<Duration>,
    in_transaction: bool,
}

impl MySqlDriver {
    /// The variables that a statement's settings may change.
    fn switches(&self) -> impl Iterator<Item = &'static str> + use<> {
        let own = self.version.contains("MariaDB").then_some("join_cache_level");
        ["optimizer_switch", "max_sort_length"].into_iter().chain(own)
    }

    fn send(&mut self, sql: &str, mark: Option<Mark>, sink: &mut dyn Sink) -> Result<Outcome> {
        let batch = std::mem::take(&mut self.queued) + sql;
        self.in_transaction = true;
        self.waiter.wait(results::read(&mut self.connection, batch, mark, sink))
    }

    /// Starts again after an error, which may have refused the transaction, or ended it as a deadlock does.
    fn restart(&mut self, statement: &Statement<'_>) -> Result<()> {
        let writes = matches!(statement.query.kind(), StatementKind::Write { .. });
        self.rows(if writes { self.start_write } else { "START TRANSACTION READ ONLY" }).map(drop)
    }

    /// The `CREATE TABLE` of each table that the account may see whole. A refusal ends a batch, so the rest is sent again.
    fn definitions(&mut self, names: &[String]) -> Result<Vec<Option<Row>>> {
        let mut found = Vec::new();
        while found.len() < names.len() {
            let batch = names[found.len()..].iter().take(100).map(|name| format!("SHOW CREATE TABLE {name}"));
            let mut rows = Vec::new();
            let sent = self.send(&batch.collect::<Vec<_>>().join(";"), None, &mut rows);
            let is_stuck = rows.is_empty();
            found.extend(rows.into_iter().map(|row| Some(Row(row))));
            match sent {
                Ok(_) if !is_stuck => {}
                Ok(_) | Err(DriverError::Server { .. }) => found.push(None),
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// Binds the statement and its parameters to session variables, and returns what runs it from them.
    fn bind(&mut self, statement: &Statement<'_>) -> Result<String> {
        let names: Vec<String> = (0..statement.params.len()).map(|index| format!("@heimdall_{index}")).collect();
        let assignments: String = names.iter().map(|name| format!(", {name} = ?")).collect();
        let query = sqlx::query(AssertSqlSafe(format!("SET @heimdall = ?{assignments}"))).bind(statement.query.sql());
        let query = with_params(query, statement);
        self.waiter.wait(async { Ok(query.execute(&mut self.connection).await?) })?;
        let values = names.iter().zip(&statement.params).map(|(name, param)| match param {
            _ if !self.version.contains("MariaDB") => name.clone(),
            // A variable that is NULL has a type: bytes, or that of its last value.
            Param::Null => "NULL".into(),
            // One with a text passes for a blob of no length, so that `coalesce(a, ?)` makes one group of all rows.
            Param::Text(text) | Param::Json(text) => format!("CAST({name} AS CHAR({}))", text.chars().count()),
            _ => name.clone(),
        });
        let using =
            if names.is_empty() { String::new() } else { format!(" USING {}", Vec::from_iter(values).join(", ")) };
        // The text holds the scrambling key and the definitions of views.
        Ok(format!("PREPARE heimdall FROM @heimdall; SET @heimdall = NULL; EXECUTE heimdall{using}"))
    }

    /// The driver shows a result's columns only through its rows.
    fn describe(&mut self, sql: &str) -> Result<Vec<MySqlColumn>> {
        let prepared =
            self.waiter.wait(async { Ok(self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await?) })?;
        Ok(prepared.columns().to_vec())
    }

    /// Whether the server does not rule out a `FLOAT` in the result. It describes no `RETURNING`, and only guesses
    /// at the types of parameters.
    fn may_round(&mut self, statement: &Statement<'_>) -> Result<bool> {
        let is_unsure = matches!(statement.query.kind(), StatementKind::Write { .. }) || !statement.params.is_empty();
        Ok(is_unsure || self.describe(statement.query.sql())?.iter().any(binary::is_float))
    }

    /// Runs a caller's statement, and ends the transaction of a read.
    fn execute(&mut self, statement: &Statement<'_>, is_binary: bool, sink: &mut dyn Sink) -> Result<Outcome> {
        // Nothing has checked the tables of a read that has not begun, so one may have gained a FLOAT.
        let is_rounded = if statement.query.has_scaled_floats() { binary::is_plain_float } else { binary::is_float };
        let (sql, is_rounded) = (statement.query.sql(), (self.queued == START_READ).then_some(is_rounded));
        // A batch would run whatever followed a semicolon. PREPARE takes one statement.
        let is_bare = statement.params.is_empty() && !sql.contains(';');
        let batch = if is_binary || is_bare { sql.into() } else { self.bind(statement)? };
        let settings = statement.query.settings();
        if self.is_switched {
            let restored = self.switches().map(|name| format!("{name} = @heimdall_{name}"));
            self.rows(&format!("SET {}", Vec::from_iter(restored).join(", ")))?;
        }
        self.is_switched = !settings.is_empty();
        self.queued.extend(settings.iter().map(|setting| format!("{setting};")));
        // MariaDB keeps its warnings until a statement uses a table.
        if statement.query.tables().is_empty() && self.version.contains("MariaDB") {
            self.queued += "SELECT 1 FROM (SELECT 1) AS one LIMIT 0;";
        }
        let binary = is_binary.then(|| self.run_binary(statement, sink)).transpose()?;
        if !is_binary {
            self.queued += &batch;
        }
        let mark = Some(Mark::end(&mut self.queued, !statement.query.hides_warnings()).dropping_floats(is_rounded));
        let outcome = match statement.query.kind() {
            StatementKind::Write { .. } => self.send("", mark, sink)?,
            _ => {
                let outcome = self.send(";ROLLBACK", mark, sink)?;
                self.in_transaction = false;
                outcome
            }
        };
        Ok(binary.unwrap_or(outcome))
    }

    /// Sends what is queued, and then the statement by the binary protocol.
    fn run_binary(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<Outcome> {
        let queued = std::mem::take(&mut self.queued);
        if let Some(batch) = queued.strip_suffix(';') {
            self.rows(batch)?;
        }
        let query = with_params(sqlx::query(AssertSqlSafe(statement.query.sql())), statement);
        self.waiter.wait(results::read_binary(&mut self.connection, query, sink))
    }
}

fn with_params<'q>(
    query: Query<'q, MySql, MySqlArguments>,
    statement: &Statement<'_>,
) -> Query<'q, MySql, MySqlArguments> {
    statement.params.iter().fold(query, |query, param| match param {
        Param::Null => query.bind(binary::Null),
        Param::Bool(value) => query.bind(i64::from(*value)),
        Param::Integer(value) => query.bind(*value),
        Param::Float(value) => query.bind(*value),
        Param::Text(text) | Param::Json(text) => query.bind(text.as_str()),
    })
}

fn full_name(schema: &str, table: &str) -> String {
    format!("{}.{}", quoted(schema, '`'), quoted(table, '`'))
}

impl Driver for MySqlDriver {
    fn begin(&mut self, write: bool, timeout: Duration) -> Result<()> {
        if self.timeout.replace(timeout) != Some(timeout) {
            let millis = server_timeout_millis(timeout);
            self.rows(&if self.version.contains("MariaDB") {
                format!("SET max_statement_time = {millis} / 1000")
            } else {
                format!("SET max_execution_time = {millis}")
            })?;
        }
        if write {
            return self.rows(self.start_write).map(drop);
        }
        self.queued = START_READ.into();
        Ok(())
    }

    fn pin(&mut self, statement: &Statement<'_>) -> Result<Pin> {
        let name = |table: &TableName| full_name(&table.schema, &table.name);
        let names: Vec<String> = statement.query.tables().iter().map(name).collect();
        // A table's metadata lock lasts from its first use to the end of the transaction.
        let locks = names.iter().map(|name| format!("SELECT 1 FROM {name} LIMIT 0"));
        let definitions = names.iter().map(|name| format!("SHOW CREATE TABLE {name}"));
        let looks = Vec::from_iter(locks.clone().chain(definitions)).join(";");
        // A write that had to strengthen its lock would deadlock with an ALTER that waits for it. This takes more rights.
        let targets =
            statement.query.targets().iter().map(|it| format!("SELECT 1 FROM {} LIMIT 0 FOR UPDATE;", name(it)));
        let for_update = Some(targets.collect::<String>()).filter(|it| !it.is_empty());
        for first in for_update.into_iter().chain([String::new()]) {
            match self.rows(&(first + &looks)) {
                Err(DriverError::Server { .. }) => self.restart(statement)?,
                rows => {
                    let stamp = rows?.into_iter().map(|row| schema::without_counter(&Row(row).text(1))).collect();
                    return Ok(Pin { stamp: Some(stamp), held: true });
                }
            }
        }
        // The account may use a view, which locks the tables behind it, and yet have no right to those tables.
        let mut held = true;
        for lock in locks {
            match self.rows(&lock) {
                Err(DriverError::Server { kind, .. }) if kind != error::CONFLICT => held = false,
                locked => drop(locked?),
            }
        }
        Ok(Pin { stamp: None, held })
    }

    fn run(&mut self, statement: &Statement<'_>, sink: &mut dyn Sink) -> Result<u64> {
        let is_binary = statement.query.may_give_floats() && self.may_round(statement)?;
        let mut outcome = self.execute(statement, is_binary, sink)?;
        if outcome.is_dropped {
            self.queued = START_READ.into();
            outcome = self.execute(statement, true, sink)?;
        }
        if !outcome.had_rows && !matches!(statement.query.kind(), StatementKind::Write { returns_rows: false, .. }) {
            let columns = self.describe(statement.query.sql())?;
            if !columns.is_empty() {
                sink.columns(columns.iter().map(column).collect())?;
            }
        }
        Ok(outcome.affected)
    }

    fn commit(&mut self) -> Result<()> {
        self.rows("COMMIT")?;
        self.in_transaction = false;
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        self.queued.clear();
        if self.in_transaction {
            self.rows("ROLLBACK")?;
            self.in_transaction = false;
        }
        Ok(())
    }

    fn catalog(&mut self, only: Option<&[TableName]>) -> Result<Catalog> {
        let queries = schema::queries(&self.version, &self.own_schemas);
        let mut catalog = catalog::load(&queries, only, schema::literal, |sql| self.rows(sql))?;
        catalog.tables.iter_mut().for_each(schema::mark_clustered);
        catalog.is_mariadb = self.version.contains("MariaDB");
        catalog.spelling = self.spelling.clone();
        catalog.tables.iter_mut().for_each(if catalog.is_mariadb {
            schema::mark_periods
        } else {
            schema::repair_names
        });
        let may_be_masked = |table: &Table| {
            let name = table.name.to_lowercase();
            self.masked.iter().any(|[rule, column]| {
                // A mask follows a table that is renamed.
                let has_column = table.columns.iter().any(|it| it.name.to_lowercase() == *column);
                has_column || *rule == name || rule.ends_with(&format!(".{name}")) || rule.ends_with(".*")
            })
        };
        let wanted = |table: &&mut Table| match &table.kind {
            TableKind::View { definition: Some(sql) } => !self.masked.is_empty() && sql.contains('\''),
            kind => *kind == TableKind::Table && (self.needs_constraints || may_be_masked(table)),
        };
        let tables: Vec<_> = catalog.tables.iter_mut().filter(wanted).collect();
        let names: Vec<_> = tables.iter().map(|table| full_name(&table.schema, &table.name)).collect();
        for (table, row) in tables.into_iter().zip(self.definitions(&names)?) {
            match &table.kind {
                TableKind::View { definition: Some(sql) } => {
                    table.has_own_texts = row.is_none_or(|row| {
                        schema::has_introducer(&row.text(1)) || row.text(3) != self.collation && schema::makes_text(sql)
                    })
                }
                _ => definition::complete(table, row.map(|row| row.text(1)).as_deref()),
            }
        }
        Ok(catalog)
    }

    fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::new();
        self.send(sql, None, &mut rows)?;
        Ok(rows)
    }

    fn look_up(&mut self, section: &str, targets: &[TableName]) -> Result<Vec<Vec<String>>> {
        catalog::look_up(&schema::queries(&self.version, &self.own_schemas), section, targets, schema::literal, |sql| {
            self.rows(sql)
        })
    }

    fn births(&mut self, only: Option<&[TableName]>) -> Result<Births> {
        let queries = schema::queries(&self.version, &self.own_schemas);
        let tables = catalog::births(&queries, only, schema::literal, |sql| self.rows(sql))?;
        let changes = match schema::changes(|sql| self.rows(sql)) {
            Err(DriverError::Server { .. }) => None,
            changes => changes?,
        };
        Ok(Births { tables, changes })
    }

    fn server(&mut self) -> Result<Server> {
        let is_wide = |grant: String| {
            grant.contains(" ON *.* ")
                && ["ALL PRIVILEGES", " SUPER", " FILE"].iter().any(|right| grant.contains(right))
        };
        let privileged = self.rows("SHOW GRANTS")?.into_iter().any(|row| is_wide(Row(row).text(0)));
        Ok(Server { version: self.version.clone(), privileged })
    }

    fn abort(self: Box<Self>) {
        self.waiter.clean_up(async {
            let mut side = MySqlConnection::connect_with(&self.options).await?;
            // After a restart the id may be someone else's, so this is never done for a connection that was lost.
            sqlx::raw_sql(AssertSqlSafe(format!("KILL {}", self.id))).execute(&mut side).await?;
            Ok(side.close().await?)
        });
    }
}
