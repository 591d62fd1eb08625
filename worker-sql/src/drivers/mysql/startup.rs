//! Connects, and sets the session up as the guard expects it.

use heimdall_proto::sql::{DATABASE, Login, Setup, TlsMode};
use sqlx::Connection;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use tokio_util::sync::CancellationToken;

use super::{MySqlDriver, schema};
use crate::drivers::catalog::Row;
use crate::drivers::waiter::Waiter;
use crate::drivers::{Driver, DriverError, Result, gateway, quoted};
use crate::guard::Spelling;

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
