//! A path, `file:PATH?…` or `sqlite://PATH`.

use heimdall_proto::sql::Login;

use super::syntax::{Settings, decoded};
use super::{Address, Dsn, Parsed};
use crate::settings::Surroundings;
use crate::template::reveal;

pub fn parse(dsn: &str, around: Surroundings<'_>) -> Parsed<Dsn> {
    let (location, query) = dsn.split_once('?').unwrap_or((dsn, ""));
    let prefixes = ["file://localhost", "file://", "file:", "sqlite://", "sqlite3://", "sqlite:"];
    let path = prefixes.iter().find_map(|prefix| location.strip_prefix(prefix)).map_or(location.to_owned(), decoded);
    let mut settings = Settings::default();
    settings.add_query(query, true);
    let mode = settings.take(&["mode"]);
    if path.is_empty() || path == ":memory:" || mode.as_deref() == Some("memory") {
        return Err("no file is named; a database in memory would always be empty".into());
    }
    // The rest tune the Go drivers, or would change the file's own settings.
    let pragma_off = |(name, value): &(String, String)| {
        let setting = value.to_lowercase().replace([' ', '(', ')', '='], "");
        name == "_pragma" && matches!(setting.strip_prefix("foreign_keys"), Some("0" | "off" | "false"))
    };
    let keys_off =
        settings.take_flag(&["_foreign_keys", "_fk"])? == Some(false) || settings.rest().iter().any(pragma_off);
    let options = keys_off.then(|| ("foreign_keys".into(), "off".into())).into_iter().collect();

    let path = reveal(&path);
    let path = match (path.strip_prefix("~/"), (around.variables)("HOME")) {
        (Some(rest), Some(home)) => std::path::Path::new(&home).join(rest),
        _ => around.folder.join(path).components().collect(),
    };
    Ok(Dsn::new(
        Address::File { path, read_only: mode.as_deref() == Some("ro") },
        Login { options, ..Login::default() },
    ))
}
