//! The URL standard's parser and setters.

use std::collections::HashMap;

use rquickjs::function::Func;
use rquickjs::{Object, Result};
use url::{Url, form_urlencoded, quirks};

pub fn install(host: &Object<'_>) -> Result<()> {
    host.set("parseUrl", Func::from(parse))?;
    host.set("changeUrl", Func::from(change))?;
    host.set("parseQuery", Func::from(parse_query))?;
    host.set(
        "encodeQueryPart",
        Func::from(|text: String| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()),
    )
}

type Parts = HashMap<&'static str, String>;

fn parse(input: String, base: Option<String>) -> Option<Parts> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    Url::options().base_url(base.as_ref()).parse(&input).ok().map(|url| parts(&url))
}

/// A value that the part cannot take is ignored, as the standard says.
fn change(href: String, part: String, value: String) -> Option<Parts> {
    let mut url = Url::parse(&href).ok()?;
    match part.as_str() {
        "href" => quirks::set_href(&mut url, &value).ok()?,
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    Some(parts(&url))
}

fn parts(url: &Url) -> Parts {
    let parts = [
        ("href", quirks::href(url)),
        ("origin", &quirks::origin(url)),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    parts.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

fn parse_query(query: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).into_owned().map(|(name, value)| vec![name, value]).collect()
}
