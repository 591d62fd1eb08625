//! The user's registry, proxy and certificate settings, from `.npmrc`, `.bunfig.toml` and the environment.
//!
//! Only those are passed on, so no setting can turn scripts on or move the install.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heimdall_proto::Wanted;
use nom::Parser;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::char;
use nom::sequence::delimited;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use crate::network::ParentProxy;
use crate::packages::Setup;

const PASSED_ON: [&str; 5] = ["ca", "cafile", "strict-ssl", "min-release-age", "before"];
const CERTIFICATE_VARIABLES: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Entries in the terms of `.npmrc`.
pub struct Settings<'a> {
    entries: BTreeMap<String, String>,
    /// The values of `ca[]`, the one key that repeats.
    authorities: Vec<String>,
    wanted: &'a Wanted,
}

impl<'a> Settings<'a> {
    /// Each source overrides those before it.
    pub fn read(wanted: &'a Wanted) -> Result<Self, String> {
        let mut settings = Self { entries: BTreeMap::new(), authorities: vec![], wanted };
        let from_env: BTreeMap<String, String> = wanted.env.iter().filter_map(npm_variable).collect();
        let home = std::env::home_dir().unwrap_or_default();
        let node = heimdall_sandbox::find_program("node", wanted).and_then(|node| node.canonicalize().ok());
        let prefix = from_env.get("prefix").map(PathBuf::from).or_else(|| Some(node?.parent()?.parent()?.to_owned()));
        let global = from_env.get("globalconfig").map(PathBuf::from).or(prefix.map(|prefix| prefix.join("etc/npmrc")));
        let user = from_env.get("userconfig").map_or(home.join(".npmrc"), PathBuf::from);
        for file in global.iter().chain([&user]) {
            settings.add_npmrc(&settings.text_of(file)?);
        }
        let bunfigs = [Some(home), settings.variable("XDG_CONFIG_HOME").map(PathBuf::from)];
        for file in bunfigs.into_iter().flatten().map(|folder| folder.join(".bunfig.toml")) {
            // The parser's own words would quote the file, credentials and all.
            let invalid = |_| format!("{} is not valid TOML", file.display());
            settings.add_bunfig(&toml::from_str::<Value>(&settings.text_of(&file)?).map_err(invalid)?["install"]);
        }
        settings.entries.extend(from_env);
        let bun = [("registry", "BUN_CONFIG_REGISTRY"), ("token", "BUN_CONFIG_TOKEN")];
        let bun: Vec<_> =
            bun.iter().filter_map(|(key, name)| Some((key.to_string(), settings.variable(name)?))).collect();
        settings.entries.extend(bun);
        if let Some(token) = settings.entries.remove("token") {
            let prefix =
                settings.entries.get("registry").map(|registry| credential_prefix(registry)).unwrap_or_default();
            settings.entries.insert(format!("{prefix}_authToken"), token);
        }
        Ok(settings)
    }

    pub fn names_registry(&self) -> bool {
        self.entries.contains_key("registry")
    }

    /// The text of the installer's `.npmrc`, which refers to credentials by variable, and the rest of its setup.
    pub fn for_installer(mut self) -> Result<(String, Setup), String> {
        let mut setup =
            Setup { registries: self.take_logins_from_registries()?, parent: self.parent()?, ..Setup::default() };
        let mut npmrc = String::new();
        for (key, value) in &self.entries {
            let field = key.rsplit(':').next().unwrap_or(key);
            if matches!(field, "_auth" | "_authToken" | "_password") {
                let variable = format!("NPM_CREDENTIAL_{}", setup.secrets.len());
                let _ = writeln!(npmrc, "{key}=${{{variable}}}");
                setup.env.insert(variable, value.clone());
                setup.secrets.push(value.clone());
            } else if matches!(field, "registry" | "username") || PASSED_ON.contains(&key.as_str()) {
                let _ = writeln!(npmrc, "{key}={}", Value::from(value.as_str()));
            }
        }
        for authority in &self.authorities {
            let _ = writeln!(npmrc, "ca[]={}", Value::from(authority.as_str()));
        }
        setup.env.insert("NPM_LOGINS".to_owned(), json!(self.authorizations()).to_string());
        for name in CERTIFICATE_VARIABLES {
            let Some(paths) = self.variable(name) else { continue };
            setup.readable.extend(std::env::split_paths(&paths));
            setup.env.insert(name.to_owned(), paths);
        }
        if let Some(file) = self.entries.get("cafile") {
            setup.readable.push(file.into());
            // Bun's `fetch`, and its older installers behind a proxy, go by this alone.
            setup.env.insert("NODE_EXTRA_CA_CERTS".to_owned(), file.clone());
        }
        let unchecked = self.entries.get("strict-ssl").is_some_and(|strict| strict == "false");
        if unchecked || self.variable("NODE_TLS_REJECT_UNAUTHORIZED").as_deref() == Some("0") {
            setup.env.insert("NODE_TLS_REJECT_UNAUTHORIZED".to_owned(), "0".to_owned());
        }
        Ok((npmrc, setup))
    }

    /// The header that each credential gives, by the start of the URLs that it is for.
    fn authorizations(&self) -> BTreeMap<&str, String> {
        let header = |start: &str, field, value: &String| match field {
            "_authToken" => Some(format!("Bearer {value}")),
            "_auth" => Some(format!("Basic {value}")),
            "_password" => {
                let user = self.entries.get(&format!("{start}:username"))?;
                let login = [user.as_bytes(), b":", &BASE64_STANDARD.decode(value).ok()?].concat();
                Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
            }
            _ => None,
        };
        let scoped = self.entries.iter().filter_map(|(key, value)| Some((key.rsplit_once(':')?, value)));
        let scoped = scoped.filter(|((start, _), _)| start.starts_with("//") && start.ends_with('/'));
        scoped.filter_map(|((start, field), value)| Some((start, header(start, field, value)?))).collect()
    }

    /// Returns the registries. A login in one's URL becomes an entry, since clients print and record the URL.
    fn take_logins_from_registries(&mut self) -> Result<Vec<Url>, String> {
        let (mut registries, mut logins) = (vec![], vec![]);
        for (key, value) in self.entries.iter_mut().filter(|(key, _)| key.rsplit(':').next() == Some("registry")) {
            let url = Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let mut url =
                url.ok_or_else(|| format!("the npm setting `{key}` is not an http or https URL; correct it"))?;
            let [user, password] = [url.username(), url.password().unwrap_or_default()]
                .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
            let _ = (url.set_username(""), url.set_password(None));
            *value = format!("{}/", url.as_str().trim_end_matches('/'));
            logins.extend(login(value, &user, &password));
            registries.push(url);
        }
        self.entries.extend(logins);
        Ok(registries)
    }

    fn parent(&self) -> Result<Option<ParentProxy>, String> {
        let address = ["https-proxy", "proxy"].iter().find_map(|key| self.entries.get(*key));
        let Some(address) = address.filter(|address| *address != "false") else { return Ok(None) };
        let exceptions = self
            .entries
            .get("noproxy")
            .cloned()
            .or_else(|| self.variable("NO_PROXY"))
            .or_else(|| self.variable("no_proxy"));
        let parent = ParentProxy::new(address, &exceptions.unwrap_or_default());
        parent.map(Some).ok_or_else(|| "the npm setting `proxy` or `https-proxy` is not a URL; correct it".to_owned())
    }

    fn add_npmrc(&mut self, text: &str) {
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with([';', '#']));
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            let (key, value) = (self.expand(key.trim()), self.expand(&unquote(value.trim())));
            match key.as_str() {
                "ca[]" => self.authorities.push(value),
                _ if value.is_empty() || value == "null" => drop(self.entries.remove(&key)),
                _ => drop(self.entries.insert(key, value)),
            }
        }
    }

    fn add_bunfig(&mut self, install: &Value) {
        let scopes = install["scopes"].as_object().into_iter().flatten();
        let scopes = scopes.map(|(scope, registry)| (format!("@{}:registry", scope.trim_start_matches('@')), registry));
        for (key, registry) in scopes.chain([("registry".to_owned(), &install["registry"])]) {
            let Some(url) = self.bunfig_text(registry).or_else(|| self.bunfig_text(&registry["url"])) else { continue };
            let [token, user, password] =
                ["token", "username", "password"].map(|field| self.bunfig_text(&registry[field]));
            self.entries.extend(token.map(|token| (format!("{}_authToken", credential_prefix(&url)), token)));
            self.entries.extend(login(&url, &user.unwrap_or_default(), &password.unwrap_or_default()));
            self.entries.insert(key, url);
        }
        for key in ["ca", "cafile"] {
            self.entries.extend(self.bunfig_text(&install[key]).map(|value| (key.to_owned(), value)));
        }
        self.authorities
            .extend(install["ca"].as_array().into_iter().flatten().filter_map(|ca| Some(ca.as_str()?.to_owned())));
    }

    /// There, a whole value of `$NAME` is a variable.
    fn bunfig_text(&self, value: &Value) -> Option<String> {
        let text = value.as_str()?;
        text.strip_prefix('$').map_or_else(|| Some(text.to_owned()), |name| self.variable(name))
    }

    /// Fills in `${NAME}` and `${NAME?}`. A variable that is not set gives nothing.
    fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some(start) = text.find("${") {
            let Ok((rest, name)) = delimited(tag::<_, _, ()>("${"), is_not("}"), char('}')).parse(&text[start..])
            else {
                break;
            };
            expanded.extend([&text[..start], &self.variable(name.trim_end_matches('?')).unwrap_or_default()]);
            text = rest;
        }
        expanded + text
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.wanted.env.get(name).filter(|value| !value.is_empty()).cloned()
    }

    /// A file that is missing, or that a job could have written, says nothing.
    fn text_of(&self, file: &Path) -> Result<String, String> {
        let trusted = |real: &PathBuf| {
            !self.wanted.untrusted.iter().any(|folder| real.starts_with(folder) || file.starts_with(folder))
        };
        let read = file.canonicalize().and_then(|real| if trusted(&real) { std::fs::read(real) } else { Ok(vec![]) });
        match read {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(String::new()),
            Err(error) => Err(format!("{} cannot be read: {error}", file.display())),
        }
    }
}

/// The entry that a variable such as `npm_config_https_proxy` stands for.
fn npm_variable((name, value): (&String, &String)) -> Option<(String, String)> {
    let (prefix, key) = name.split_at_checked("npm_config_".len())?;
    let key = match key.to_ascii_lowercase().as_str() {
        _ if key.starts_with("//") => key.to_owned(),
        "_authtoken" => "_authToken".to_owned(),
        "_auth" => "_auth".to_owned(),
        lower => lower.replace('_', "-"),
    };
    (prefix.eq_ignore_ascii_case("npm_config_") && !value.is_empty()).then(|| (key, value.clone()))
}

fn unquote(value: &str) -> String {
    let single = || Some(value.strip_prefix('\'')?.strip_suffix('\'')?.to_owned());
    let bare = || value.split([';', '#']).next().unwrap_or_default().trim_end().to_owned();
    serde_json::from_str(value).ok().or_else(single).unwrap_or_else(bare)
}

/// What `.npmrc` puts before the name of a registry's credential.
fn credential_prefix(registry: &str) -> String {
    format!("//{}/:", registry.split_once("://").map_or(registry, |(_, rest)| rest).trim_end_matches('/'))
}

/// A password with no user is a token.
fn login(registry: &str, user: &str, password: &str) -> Option<(String, String)> {
    let prefix = credential_prefix(registry);
    match (user, password) {
        ("", "") => None,
        ("", token) => Some((format!("{prefix}_authToken"), token.to_owned())),
        _ => Some((format!("{prefix}_auth"), BASE64_STANDARD.encode(format!("{user}:{password}")))),
    }
}
