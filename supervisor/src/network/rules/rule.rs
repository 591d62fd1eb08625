//! One rule, and what a job needs of it.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use hyper::Method;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::alpha1;
use nom::combinator::{map_opt, rest};
use nom::sequence::terminated;
use nom::{IResult, Parser};

use super::{HostPattern, Origin, PathPattern, RequestPath, Scheme};

/// What a job is trying to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub origin: Origin,
    /// `None` asks for a connection whose requests are not looked at.
    pub request: Option<(Method, RequestPath)>,
}

impl Need {
    pub fn whole(origin: Origin) -> Self {
        Self { origin, request: None }
    }

    #[must_use]
    pub fn at(&self, address: IpAddr) -> Self {
        Self { origin: self.origin.at(address), request: self.request.clone() }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 200;
        match &self.request {
            Some((method, path)) => write!(f, "{:.SHOWN$} {}{:.SHOWN$}", method.as_str(), self.origin, path.as_str()),
            None => write!(f, "a connection to {}:{}", self.origin.host, self.origin.port),
        }
    }
}

/// Each `None` allows anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRule {
    pub host: HostPattern,
    pub scheme: Option<Scheme>,
    pub path: Option<PathPattern>,
    pub methods: Option<BTreeSet<String>>,
}

impl HttpRule {
    pub fn whole(host: HostPattern) -> Self {
        Self { host, scheme: None, path: None, methods: None }
    }

    /// The rules that allow GET and HEAD beneath a URL. `/v1` gives `/v1` and `/v1/…`, never `/v10`.
    pub fn for_url_prefix(url: &str) -> Result<Vec<Self>, String> {
        let scheme = map_opt(terminated(alpha1, tag("://")), Scheme::named);
        let parsed: IResult<&str, _> = (scheme, is_not("/"), rest).parse(url);
        let (_, (scheme, host, path)) =
            parsed.map_err(|_| format!("{url:?} is not a URL prefix, like https://api.example.com/v1/"))?;
        let host = host.parse::<HostPattern>()?.or_port(scheme.default_port());
        let paths = match path {
            "" => vec!["/*".to_owned()],
            _ if path.ends_with('/') => vec![format!("{path}*")],
            _ if path.ends_with('*') => vec![path.to_owned()],
            _ => vec![path.to_owned(), format!("{path}/*")],
        };
        let methods = Some(["GET".to_owned(), "HEAD".to_owned()].into());
        let rule = Self { scheme: Some(scheme), methods, ..Self::whole(host) };
        paths.iter().map(|path| Ok(rule.clone().with_path(path.parse()?))).collect()
    }

    #[must_use]
    pub fn with_path(self, path: PathPattern) -> Self {
        Self { path: Some(path).filter(|path| !path.matches_everything()), ..self }
    }

    pub fn allows(&self, need: &Need) -> bool {
        let request = need.request.as_ref();
        let method = |methods: &BTreeSet<_>| request.is_some_and(|(method, _)| methods.contains(method.as_str()));
        let path = |pattern: &PathPattern| request.is_some_and(|(_, path)| pattern.matches(path));
        self.host.matches(&need.origin)
            && self.scheme.is_none_or(|scheme| scheme == need.origin.scheme)
            && self.methods.as_ref().is_none_or(method)
            && self.path.as_ref().is_none_or(path)
    }

    /// Whether everything that `other` allows is allowed by this.
    pub fn covers(&self, other: &Self) -> bool {
        fn within<T>(outer: &Option<T>, inner: &Option<T>, covers: impl Fn(&T, &T) -> bool) -> bool {
            outer.as_ref().is_none_or(|outer| inner.as_ref().is_some_and(|inner| covers(outer, inner)))
        }
        self.host.covers(&other.host)
            && within(&self.scheme, &other.scheme, Scheme::eq)
            && within(&self.methods, &other.methods, BTreeSet::is_superset)
            && within(&self.path, &other.path, PathPattern::covers)
    }
}

impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.methods {
            Some(methods) => write!(f, "{} ", Vec::from_iter(methods.iter().map(String::as_str)).join(", "))?,
            None => f.write_str("Any ")?,
        }
        f.write_str(if self.methods.is_some() { "requests to " } else { "request to " })?;
        if let Some(scheme) = self.scheme {
            write!(f, "{}://", scheme.name())?;
        }
        match &self.path {
            Some(path) => write!(f, "{}, path {path}", self.host),
            None => write!(f, "{}, any path", self.host),
        }
    }
}
