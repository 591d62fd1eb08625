//! The headers that a proxy must not pass on.

use hyper::header::{self, AsHeaderName, HeaderMap, HeaderName};

/// RFC 9110, section 7.6.1, and the headers that are addressed to a proxy.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Frameworks let these replace the method or the path, which would get around a rule that limits them.
const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];

/// The comma-separated items of a header, in lower case.
pub fn items(headers: &HeaderMap, name: impl AsHeaderName) -> Vec<String> {
    let lines = headers.get_all(name).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()).to_lowercase());
    let items = lines.flat_map(|line| line.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>());
    items.filter(|item| !item.is_empty()).collect()
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // With both, the body was read by its chunks, and the length is a lie.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in items(headers, header::CONNECTION).iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

pub fn remove_overrides(headers: &mut HeaderMap) {
    // CGI-style servers read `_` as `-`.
    let overrides = |name: &&HeaderName| OVERRIDES.contains(&name.as_str().replace('_', "-").as_str());
    for name in Vec::from_iter(headers.keys().filter(overrides).cloned()) {
        headers.remove(name);
    }
}
