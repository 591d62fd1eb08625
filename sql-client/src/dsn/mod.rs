//! Each engine's DSN forms, those of the Go drivers included. Errors name a setting, and never quote a value.

mod mysql;
mod oracle;
mod postgres;
mod sqlite;
mod sqlserver;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use heimdall_proto::sql::{Engine, Login};

use crate::settings::Surroundings;

#[derive(Clone, Debug, PartialEq)]
pub struct Dsn {
    pub address: Address,
    pub login: Login,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// The one place that a database's worker can reach.
#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
    File { path: PathBuf, read_only: bool },
}

type Parsed<T> = Result<T, String>;

pub fn parse(engine: Engine, dsn: &str, around: Surroundings<'_>) -> Parsed<Dsn> {
    let mut parsed = match engine {
        Engine::Sqlite => sqlite::parse(dsn, around),
        Engine::Postgres => postgres::parse(dsn, around),
        Engine::MySql => mysql::parse(dsn),
        Engine::SqlServer => sqlserver::parse(dsn),
        Engine::Oracle => oracle::parse(dsn),
    }?;
    if engine != Engine::Oracle && parsed.certificate.is_some() != parsed.key.is_some() {
        return Err("a client certificate and its key must be given together".into());
    }
    for path in [&mut parsed.authorities, &mut parsed.certificate, &mut parsed.key].into_iter().flatten() {
        *path = around.folder.join(&path);
    }
    Ok(parsed)
}

impl Dsn {
    fn new(address: Address, login: Login) -> Self {
        Self { address, login, authorities: None, certificate: None, key: None }
    }
}
