//! The checks on a request's headers.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use url::Host;

use super::refusal::Refusal;
use crate::config::Http;

/// A page whose name was pointed at this server still sends that name. `local` is the address that the client reached.
pub fn check_host(settings: &Http, headers: &HeaderMap, local: IpAddr) -> Result<(), Refusal> {
    let authority = sole(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let authority = authority.filter(|authority| !authority.as_str().contains('@'));
    let host = authority.and_then(|authority| Host::parse(authority.host()).ok()).ok_or(Refusal::Host)?;
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified() || address == local.to_canonical();
    let own = match &host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => is_own((*address).into()),
        Host::Ipv6(address) => is_own((*address).into()),
    };
    if own || settings.hosts.contains(&host) { Ok(()) } else { Err(Refusal::Host) }
}

/// Returns the origin if it is another site's that the operator has listed.
pub fn check_origin(settings: &Http, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
    if !headers.contains_key(header::ORIGIN) {
        return Ok(None);
    }
    let origin = sole(headers, header::ORIGIN).ok_or(Refusal::Origin)?;
    if settings.origins.iter().any(|listed| listed == origin) {
        return Ok(headers.get(header::ORIGIN).cloned());
    }
    let authority = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
    let is_own = authority.zip(sole(headers, header::HOST)).is_some_and(|(from, to)| from.eq_ignore_ascii_case(to));
    if is_own { Ok(None) } else { Err(Refusal::Origin) }
}

/// What lets a listed site's page send a request with these headers, and read the answer.
pub fn cross_origin_headers(origin: HeaderValue, request: &HeaderMap) -> HeaderMap {
    let fixed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "Mcp-Session-Id, Retry-After, WWW-Authenticate"),
        (header::VARY, "Origin"),
    ];
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let fixed = fixed.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
    let asked = asked.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names));
    fixed.chain(asked).chain([(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)]).collect()
}

pub fn bearer_token(headers: &HeaderMap) -> Result<&str, Refusal> {
    let parts = sole(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let (_, token) = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Refusal::NoToken)?;
    Ok(token.trim_start())
}

/// A header that is sent twice could mean one thing to a proxy and another here.
fn sole(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
