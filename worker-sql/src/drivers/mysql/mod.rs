//! MySQL and MariaDB. Results come by the text protocol, in one round trip, unless that would round a `FLOAT`.

mod binary;
mod definition;
mod results;
mod schema;

use std::time::Duration;

use heimdall_proto::sql::{DATABASE, Login, Param, Setup, TlsMode, Value};
use sqlx::mysql::{
    MySql, MySqlArguments, MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlSslMode,
};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Column as _, Connection, Executor, SqlSafeStr, Statement as _, TypeInfo};
use tokio_util::sync::CancellationToken;

use self::results::{Mark, Outcome, column};
use super::catalog::{self, Row};
use super::waiter::Waiter;
use super::{Driver, DriverError, Pin, Result, Server, Sink, Statement};
use super::{error, gateway, quoted, server_timeout_millis};
use crate::guard::{Births, Catalog, Spelling, StatementKind, Table, TableKind, TableName};

/// Under these the server would read a statement differently from the guard. Some are shorthands for others.
const UNSAFE_MODES: [&str; 9] = [
    "ANSI",
    "ANSI_QUOTES",
    "NO_BACKSLASH_ESCAPES",
    "ORACLE",
    "MSSQL",
    "DB2",
    "MAXDB",
    "POSTGRESQL",
    "HIGH_NOT_PRECEDENCE",
];

/// MySQL fails on a row that does not fit its sort buffer, which would tell how long a hashed value is. At the default
/// of 256 KiB an ordinary row can come that close. The memory is taken only as a sort needs it.
const SORT_BYTES: usize = 32 << 20;

/// MySQL's default is 1 KiB.
const COLLECTED_BYTES: usize = 1 << 20;
/// One that tells of a cut may come after many others.
const MOST_WARNINGS: usize = 1024;

/// Equalities are then estimated from each index's averages, and not by counting entries, which hidden rows have too.
/// The planner counts them for an intersection of indexes whatever the limit.
/// Nor may it append the primary key to the other indexes, where it would narrow a view's own range.
/// And the guard counts on a simple view being merged into the one above it.
fn no_index_dives(version: &str) -> String {
    let extensions = if version.contains("MariaDB") { "extended_keys" } else { "use_index_extensions" };
    format!(
        "SET eq_range_index_dive_limit = 1, optimizer_switch = 'derived_merge=on,index_merge_intersection=off,{extensions}=off'"
    )
}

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

pub fn connect(setup: &Setup, cancel: &CancellationToken) -> Result<Box<dyn Driver>> {
    let (login, waiter) = (&setup.login.0, Waiter::new(cancel)?);
    let mut options = options(login);
    let connection = waiter.wait(async {
        match MySqlConnection::connect_with(&options).await {
            Err(sqlx::Error::Tls(_) | sqlx::Error::Io(_)) if login.tls == TlsMode::Prefer => {
                options = options.clone().ssl_mode(MySqlSslMode::Disabled);
                Ok(MySqlConnection::connect_with(&options).await?)
            }
            connected => Ok(connected?),
        }
    })?;
    let plain = |name: &String| name.replace(['"', '`'], "").trim().to_lowercase();
    let mut driver = MySqlDriver {
        connection,
        waiter,
        options,
        id: String::new(),
        version: String::new(),
        collation: String::new(),
        own_schemas: schema::own_schemas(setup),
        needs_constraints: setup.rules.allow_writes() && !setup.rules.masks.is_empty(),
        masked: setup.rules.masks.iter().map(|rule| [&rule.table, &rule.column].map(plain)).collect(),
        spelling: Spelling::default(),
        queued: login.variables.iter().map(|(name, value)| format!("SET {name} = {value};")).collect(),
        start_write: "START TRANSACTION",
        is_switched: false,
        timeout: None,
        in_transaction: false,
    };
    let facts = Row::first_of(
        driver.rows("SELECT CONNECTION_ID(), VERSION(), @@sql_mode, @@character_set_client, @@collation_connection")?,
    );
    (driver.id, driver.version, driver.collation) = (facts.text(0), facts.text(1), facts.text(4));
    if facts.text(3) != "utf8mb4" {
        return Err(DriverError::Unreachable("the connection's character set must be utf8mb4".into()));
    }
    let modes = facts.text(2);
    driver.spelling.quotes_names = modes.contains("ANSI_QUOTES");
    driver.spelling.has_plain_backslash = modes.contains("NO_BACKSLASH_ESCAPES");
    let modes: Vec<_> = modes.split(',').filter(|mode| !UNSAFE_MODES.contains(mode)).collect();
    let modes = quoted(&modes.join(","), '\'');
    driver.rows(&format!("SET sql_mode = {modes}, sql_select_limit = {}, sql_quote_show_create = 1", u64::MAX))?;
    driver.rows(&format!(
        "SET completion_type = 0, \
         group_concat_max_len = CAST(GREATEST(@@group_concat_max_len, {COLLECTED_BYTES}) AS UNSIGNED)"
    ))?;
    // MySQL keeps that many by default, and takes a privilege to change it.
    if driver.version.contains("MariaDB") {
        driver.rows(&format!("SET max_error_count = {MOST_WARNINGS}"))?;
    }
    if !setup.rules.masks.is_empty() && !driver.version.contains("MariaDB") {
        driver.rows(&format!("SET sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, {SORT_BYTES}) AS UNSIGNED)"))?;
    }
    if !setup.rules.allow_list.is_empty() {
        driver.rows(&no_index_dives(&driver.version))?;
    }
    let saved = driver.switches().map(|name| format!("@heimdall_{name} = @@{name}"));
    driver.rows(&format!("SET {}", Vec::from_iter(saved).join(", ")))?;
    // MariaDB may call a user's function while it only prepares a statement or describes a view, outside any transaction.
    let modes = driver.rows(
        "SHOW VARIABLES WHERE Variable_name IN ('tx_read_only', 'transaction_read_only'); SET SESSION TRANSACTION READ ONLY",
    )?;
    if Row::first_of(modes).text(1) == "OFF" {
        driver.start_write = "START TRANSACTION READ WRITE";
    }
    Ok(Box::new(driver))
}

fn options(login: &Login) -> MySqlConnectOptions {
    let mut options = MySqlConnectOptions::new()
        .socket(gateway(DATABASE))
        .tls_sni_servername(&login.host)
        .username(&login.user)
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .statement_cache_capacity(0)
        .enable_cleartext_plugin(login.option("cleartext").is_some())
        .ssl_mode(match login.tls {
            TlsMode::Disable => MySqlSslMode::Disabled,
            TlsMode::Allow | TlsMode::Prefer => MySqlSslMode::Preferred,
            TlsMode::Require => MySqlSslMode::Required,
            TlsMode::VerifyCa => MySqlSslMode::VerifyCa,
            TlsMode::VerifyFull => MySqlSslMode::VerifyIdentity,
        });
    if !login.password.is_empty() {
        options = options.password(&login.password);
    }
    if !login.database.is_empty() {
        options = options.database(&login.database);
    }
    if let Some(authorities) = &login.authorities {
        options = options.ssl_ca_from_pem(authorities.clone());
    }
    if let (Some(certificate), Some(key)) = (&login.certificate, &login.key) {
        options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
    }
    options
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
        // On MariaDB a variable that is NULL has a type: bytes, or that of its last value.
        let is_null = |param: &Param| matches!(param, Param::Null) && self.version.contains("MariaDB");
        let values =
            names.iter().zip(&statement.params).map(|(name, param)| if is_null(param) { "NULL" } else { name });
        let using =
            if names.is_empty() { String::new() } else { format!(" USING {}", Vec::from_iter(values).join(", ")) };
        Ok(format!("PREPARE heimdall FROM @heimdall; EXECUTE heimdall{using}"))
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
        Ok(is_unsure || self.describe(statement.query.sql())?.iter().any(|it| it.type_info().name() == "FLOAT"))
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
        Param::Null => query.bind(None::<&str>),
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
        self.queued = "START TRANSACTION READ ONLY;".into();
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
        let sql = statement.query.sql();
        let is_binary = statement.query.may_give_floats() && self.may_round(statement)?;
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
        let mark = Some(Mark::end(&mut self.queued, !statement.query.hides_warnings()));
        let (outcome, returns_rows) = match statement.query.kind() {
            StatementKind::Write { returns_rows, .. } => (self.send("", mark, sink)?, returns_rows),
            _ => {
                let outcome = self.send(";ROLLBACK", mark, sink)?;
                self.in_transaction = false;
                (outcome, true)
            }
        };
        let outcome = binary.unwrap_or(outcome);
        if returns_rows && !outcome.had_rows {
            let columns = self.describe(sql)?;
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

impl From<sqlx::Error> for DriverError {
    fn from(error: sqlx::Error) -> Self {
        let Some(server) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>())
        else {
            return Self::Lost(error.to_string());
        };
        let mut message = server.message().to_owned();
        // A syntax error quotes the rest of the batch too.
        if let (1064, Some(start), Some(end)) = (server.number(), message.rfind("\n;"), message.rfind('\'')) {
            message.replace_range(start..end.max(start), "");
        }
        let kind = match server.number() {
            // A shutdown, a killed connection, and an idle one that the server closed.
            1053 | 1927 | 4031 => return Self::Lost(message),
            1055 => error::UNGROUPED,
            1062 => error::DUPLICATE,
            1451 | 1452 => error::FOREIGN_KEY,
            1048 | 1364 => error::NOT_NULL,
            1142 | 1143 => error::DENIED,
            1205 => error::CONFLICT,
            _ => error::kind_of_state(server.code().unwrap_or_default()),
        };
        Self::Server { code: format!("error {}", server.number()), kind, message }
    }
}
