//! Hosts as rules name them and as requests name them, brought to one spelling.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use hyper::http::uri::Authority;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::{char, u16 as port_number};
use nom::combinator::{all_consuming, opt, recognize, verify};
use nom::sequence::preceded;
use nom::{IResult, Parser};
use serde::{Deserialize, Serialize};
use url::Host;

const LONGEST_NAME: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Http, Self::Https].into_iter().find(|scheme| name.eq_ignore_ascii_case(scheme.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

/// Lower case, punycode, no final dot, and every way of writing an address reduced to the address.
pub fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) => {
            let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
            let valid = name.split('.').all(|label| !label.is_empty() && label.bytes().all(plain));
            (valid && name.len() <= LONGEST_NAME).then_some(Host::Domain(name))
        }
        Host::Ipv6(address) => Some(host_at(address.into())),
        address => Some(address),
    }
}

fn host_at(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// Where a request is going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

impl Origin {
    pub fn new(scheme: Scheme, authority: &Authority) -> Option<Self> {
        let (host, port) = all_consuming(host_and_port).parse(authority.as_str()).ok()?.1;
        Some(Self { scheme, host: parse_host(host)?, port: port.unwrap_or(scheme.default_port()) })
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// The same port and scheme, on an address that the name resolved to.
    #[must_use]
    pub fn at(&self, address: IpAddr) -> Self {
        Self { scheme: self.scheme, host: host_at(address), port: self.port }
    }

    /// The host as a certificate names it: an IPv6 address has no brackets.
    pub fn bare_host(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    /// The value of a `Host` header.
    pub fn authority(&self) -> String {
        match self.port == self.scheme.default_port() {
            true => self.host.to_string(),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme.name(), self.authority())
    }
}

/// `example.com`, `*.example.com`, `127.0.0.1:8080` or `[::1]:8080`. No port means 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    /// Whether it names the hosts beneath `host`, and so not `host` itself.
    subdomains: bool,
    host: Host,
    port: Option<u16>,
}

impl HostPattern {
    /// The pattern that a person would write for this origin.
    pub fn of(origin: &Origin) -> Self {
        let port = Some(origin.port).filter(|port| !matches!(port, 80 | 443));
        Self { subdomains: false, host: origin.host.clone(), port }
    }

    #[must_use]
    pub fn or_port(self, port: u16) -> Self {
        Self { port: self.port.or(Some(port)), ..self }
    }

    pub fn matches(&self, origin: &Origin) -> bool {
        self.has_port(origin.port) && self.has_host(&origin.host)
    }

    /// Whether everything that `other` matches is matched by this.
    pub fn covers(&self, other: &Self) -> bool {
        let hosts = match other.subdomains {
            true => self.subdomains && (self.host == other.host || self.has_host(&other.host)),
            false => self.has_host(&other.host),
        };
        hosts && other.port.map_or(self.port.is_none(), |port| self.has_port(port))
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.map_or(matches!(port, 80 | 443), |own| own == port)
    }

    fn has_host(&self, host: &Host) -> bool {
        match (self.subdomains, &self.host, host) {
            (true, Host::Domain(parent), Host::Domain(name)) => {
                name.strip_suffix(parent.as_str()).is_some_and(|front| front.ends_with('.'))
            }
            _ => !self.subdomains && self.host == *host,
        }
    }
}

fn host_and_port(input: &str) -> IResult<&str, (&str, Option<u16>)> {
    let bracketed = recognize((char('['), is_not("]"), char(']')));
    let port = preceded(char(':'), verify(port_number, |port| *port != 0));
    (alt((bracketed, is_not(":/@*"))), opt(port)).parse(input)
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = all_consuming((opt(tag("*.")), host_and_port)).parse(text.trim()).ok();
        let pattern = parsed.and_then(|(_, (star, (host, port)))| {
            Some(Self { subdomains: star.is_some(), host: parse_host(host)?, port })
        });
        pattern.filter(|pattern| !pattern.subdomains || matches!(pattern.host, Host::Domain(_))).ok_or_else(|| {
            format!(
                "{text:?} is not a host; write it with no scheme or path, like api.example.com, *.example.com, \
                 127.0.0.1:8080 or [::1]:8080"
            )
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
