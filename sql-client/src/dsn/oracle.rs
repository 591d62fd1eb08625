//! go-ora's `oracle://…`, or SQL*Plus's `user/password@host:port/service`, also with a connect descriptor.

use std::path::Path;

use heimdall_proto::sql::{Login, TlsMode};

use super::syntax::{self, Settings};
use super::{Address, Dsn, Parsed};
use crate::template::reveal;

/// They tune the Go driver.
const IGNORED: &[&str] = &[
    "timeout",
    "connection timeout",
    "connect timeout",
    "prefetch_rows",
    "lob fetch",
    "trace file",
    "trace dir",
    "program",
];

pub fn parse(dsn: &str) -> Parsed<Dsn> {
    let mut settings = syntax::url(dsn, &["oracle"], "service name", true).map_or_else(|| easy_connect(dsn), Ok)?;
    settings.take(IGNORED);
    if let Some(descriptor) = settings.take(&["connStr"]) {
        add_descriptor(&mut settings, &descriptor)?;
    }
    let secure =
        settings.take_choice(&["protocol"], &[("tcp", false), ("tcps", true)])?.or(settings.take_flag(&["ssl"])?);
    if settings.take_flag(&["ssl verify"])? == Some(false) && secure == Some(true) {
        return Err("`SSL VERIFY=false` is not supported; name a wallet that has the server's authority".into());
    }
    let (service, sid) = (settings.take(&["service name", "service_name"]), settings.take(&["sid"]));
    if service.is_none() && sid.is_none() {
        return Err("no service or SID is named".into());
    }
    let wallet_password = settings.take(&["wallet password", "wallet_password"]);
    let options = [("sid", sid), ("wallet_password", wallet_password)];
    let login = Login {
        host: settings.take(&["host"]).ok_or("no host is named")?,
        user: settings.take(&["user"]).ok_or("no user is named")?,
        password: settings.take(&["password"]).unwrap_or_default(),
        database: service.unwrap_or_default(),
        tls: if secure == Some(true) { TlsMode::VerifyFull } else { TlsMode::Disable },
        options: options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
        ..Login::default()
    };
    let address = Address::Tcp(login.host.clone(), settings.take_port(1521)?);
    let key = settings.take(&["wallet", "wallet_location"]).map(|folder| Path::new(&folder).join("ewallet.pem"));
    settings.expect_no_more()?;
    Ok(Dsn { key, ..Dsn::new(address, login) })
}

fn easy_connect(dsn: &str) -> Parsed<Settings> {
    let malformed = "expected user/password@host:port/service, or an oracle:// URL";
    let (credentials, target) = dsn.rsplit_once('@').ok_or(malformed)?;
    let (user, password) = credentials.split_once('/').ok_or(malformed)?;
    let mut settings = Settings::default();
    settings.set("user", user);
    settings.set("password", password.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(password));
    if target.starts_with('(') {
        return add_descriptor(&mut settings, &reveal(target)).map(|()| settings);
    }
    let (target, query) = target.split_once('?').unwrap_or((target, ""));
    let (protocol, target) = target.split_once("//").unwrap_or(("", target));
    let (address, service) = target.split_once('/').ok_or(malformed)?;
    settings.set("protocol", protocol.trim_end_matches(':'));
    settings.add_host(address);
    settings.set("service name", service);
    settings.add_query(query, false);
    Ok(settings)
}

/// Takes the address and the service from `(DESCRIPTION=(ADDRESS=(HOST=…)…)…)`.
fn add_descriptor(settings: &mut Settings, descriptor: &str) -> Parsed<()> {
    let leaves = descriptor.split('(').filter_map(|part| part.split_once(')')?.0.split_once('='));
    let leaves: Vec<_> = leaves.map(|(name, value)| (name.trim().to_lowercase(), value.trim())).collect();
    if leaves.iter().filter(|(name, _)| name == "host").count() > 1 {
        return Err("several hosts are named, but a worker may reach only one".into());
    }
    for (name, value) in leaves {
        if ["protocol", "host", "port", "service_name", "sid"].contains(&name.as_str()) {
            settings.set(&name, value);
        }
    }
    Ok(())
}
