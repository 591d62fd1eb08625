//! The `http` section, which `serve --http` reads.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use url::{Host, Url};

use super::Context;
use super::tenants::{self, TenantEntry, TenantSettings, TopLevel};
use super::units::{Size, Span};

#[derive(Debug)]
pub struct Http {
    pub tenants: Vec<TenantSettings>,
    /// The names that clients may use for the server, beside `localhost` and its own addresses.
    pub hosts: Vec<Host>,
    /// The other sites whose pages may call it, as browsers spell them.
    pub origins: Vec<String>,
    pub tls: Option<Tls>,
    /// Opens every tenant's metrics.
    pub metrics: Credential,
    pub limits: HttpLimits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Where a holder's bearer tokens come from. The file is not opened until the server starts.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credential {
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct HttpLimits {
    /// Bytes of one request.
    pub body: usize,
    /// For each tenant. So is `calls`, which counts the running and the queued.
    pub connections: usize,
    pub calls: usize,
    /// Running jobs, which the tenants share.
    pub jobs: usize,
    pub header_timeout: Duration,
    pub body_timeout: Duration,
    /// How long a tenant keeps waiting workers after its last call.
    pub idle: Duration,
    /// How long running work may go on after SIGTERM.
    pub drain: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSection {
    tenants: Vec<TenantEntry>,
    hosts: Vec<String>,
    origins: Vec<String>,
    tls: Option<Tls>,
    metrics: Credential,
    limits: LimitsSection,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsSection {
    body: Option<Size>,
    connections: Option<NonZeroUsize>,
    calls: Option<NonZeroUsize>,
    jobs: Option<NonZeroUsize>,
    header_timeout: Option<Span>,
    body_timeout: Option<Span>,
    idle: Option<Span>,
    drain: Option<Span>,
}

impl HttpSection {
    pub(super) fn check(self, top: &TopLevel<'_>, context: &Context) -> Result<Http> {
        let host = |name: &String| {
            let host = Host::parse(name).ok().filter(|_| !name.contains('*'));
            host.with_context(|| {
                format!("`http.hosts`: `{name}` is not one name without a port, such as mcp.example.com")
            })
        };
        let origin = |text: &String| {
            let url =
                Url::parse(text).ok().filter(|url| url.origin().is_tuple() && url.path() == "/" && !text.contains('*'));
            url.map(|url| url.origin().ascii_serialization())
                .with_context(|| format!("`http.origins`: `{text}` is not one origin, such as https://app.example.com"))
        };
        let tls = |Tls { certificate, key }| {
            anyhow::Ok(Tls { certificate: context.path(&certificate)?, key: context.path(&key)? })
        };
        Ok(Http {
            tenants: tenants::check(self.tenants, top, context)?,
            hosts: self.hosts.iter().map(host).collect::<Result<_>>()?,
            origins: self.origins.iter().map(origin).collect::<Result<_>>()?,
            tls: self.tls.map(tls).transpose().context("`http.tls`")?,
            metrics: self.metrics.check(context).context("`http.metrics`")?,
            limits: self.limits.check()?,
        })
    }
}

impl Http {
    /// The files that hold a token or the TLS key.
    pub fn secret_files(&self) -> impl Iterator<Item = &Path> {
        let credentials = self.tenants.iter().map(|tenant| &tenant.credential).chain([&self.metrics]);
        credentials.filter_map(|it| it.token_file.as_deref()).chain(self.tls.as_ref().map(|tls| tls.key.as_path()))
    }
}

impl LimitsSection {
    fn check(self) -> Result<HttpLimits> {
        let count = |setting: Option<NonZeroUsize>, default| setting.map_or(default, NonZeroUsize::get).min(1 << 20);
        let span = |setting: Option<Span>, seconds| setting.map_or(Duration::from_secs(seconds), |Span(span)| span);
        let body = self.body.map_or(32 << 20, |Size(bytes)| bytes);
        ensure!((1 << 10..=1 << 30).contains(&body), "`http.limits.body` must be from 1KiB to 1GiB");
        Ok(HttpLimits {
            body: body as usize,
            connections: count(self.connections, 256),
            calls: count(self.calls, 64),
            jobs: count(self.jobs, 32),
            header_timeout: span(self.header_timeout, 10),
            body_timeout: span(self.body_timeout, 30),
            idle: span(self.idle, 60),
            drain: span(self.drain, 60),
        })
    }
}

impl Credential {
    pub(super) fn check(self, context: &Context) -> Result<Self> {
        let token_file = self.token_file.map(|path| context.path(&path)).transpose().context("`token_file`")?;
        Ok(Self { token: self.token.map(|token| token.trim().to_owned()), token_file })
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("token_file", &self.token_file).finish_non_exhaustive()
    }
}
