use hyper::{Method, Uri};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn need(method: &str, url: &str) -> Need {
    let uri: Uri = url.parse().unwrap();
    let origin = Origin::new(Scheme::named(uri.scheme_str().unwrap()).unwrap(), uri.authority().unwrap()).unwrap();
    Need { origin, request: Some((Method::from_bytes(method.as_bytes()).unwrap(), RequestPath::new(uri.path()))) }
}

fn rule(host: &str, path: &str, methods: &[&str]) -> HttpRule {
    let methods = (!methods.is_empty()).then(|| methods.iter().map(|method| method.to_string()).collect());
    HttpRule { methods, ..HttpRule::whole(host.parse().unwrap()) }.with_path(path.parse().unwrap())
}

fn set(rules: impl IntoIterator<Item = HttpRule>) -> RuleSet {
    RuleSet { allowed: rules.into_iter().map(|rule| Allowance { rule, ticket: None }).collect(), ..RuleSet::default() }
}

#[test]
fn hosts_and_ports() {
    for (pattern, url, expected) in [
        ("a.test", "http://a.test/", true),
        ("a.test", "https://A.TEST./", true),
        ("a.test", "https://a.test:8443/", false),
        ("a.test:8443", "https://a.test/", false),
        ("a.test", "https://b.a.test/", false),
        ("a.test", "https://a.test.b.test/", false),
        ("*.a.test", "https://c.b.a.test/", true),
        ("*.a.test", "https://a.test/", false),
        ("*.a.test", "https://ba.test/", false),
        ("bücher.test", "https://xn--bcher-kva.test/", true),
        ("127.0.0.1:81", "http://0x7f.1:81/", true),
        ("127.0.0.1:81", "http://[::ffff:127.0.0.1]:81/", true),
        ("127.0.0.1:81", "http://127.0.0.2:81/", false),
        ("[::1]:81", "http://[0:0::1]:81/", true),
    ] {
        assert_eq!(rule(pattern, "*", &[]).allows(&need("GET", url)), expected, "{pattern} {url}");
    }
    for bad in ["", "*", "*.", "a*.test", "https://a.test", "a.test/x", "u@a.test", "a.test:0", "a:65536", "*.1.2.3.4"]
    {
        assert!(bad.parse::<HostPattern>().unwrap_err().contains("is not a host"), "{bad}");
    }
}

#[test]
fn paths_are_normalised_before_they_are_matched() {
    for (pattern, path, expected) in [
        ("/pub/*", "/pub/a/b?x=/../..", true),
        ("/pub/*", "/x/../%70ub/./a", true),
        ("/pub/*", "/pub/@scope%2fname", true),
        ("/pub/*", "/pub/a;v=1", true),
        ("/é/*", "/%c3%a9/a", true),
        ("/pub/*", "/pub", false),
        ("/pub/*", "/PUB/a", false),
        ("/pub/*", "/pub/../admin", false),
        ("/pub/*", "/pub/%2e%2E/admin", false),
        ("/pub/*", "/pub/..%2fadmin", false),
        ("/pub/*", "/pub/..%5cadmin", false),
        ("/pub/*", "/pub/..;/admin", false),
        ("/pub/*", "/pub/%252e%252e/admin", false),
        ("/pub/*", "/pub/%%32%65%%32%65/admin", false),
        ("*.css", "/secret;.css", false),
        ("*.css", "/secret%00.css", false),
        ("*.css", "/secret?.css", false),
    ] {
        let need = need("GET", &format!("https://a.test{path}"));
        assert_eq!(rule("a.test", pattern, &[]).allows(&need), expected, "{pattern} {path}");
    }
}

#[test]
fn url_prefixes_end_at_a_segment_and_only_read() {
    let rules = set(HttpRule::for_url_prefix("https://a.test/v1").unwrap());
    for (method, url, expected) in [
        ("GET", "https://a.test/v1", true),
        ("HEAD", "https://a.test/v1/x", true),
        ("POST", "https://a.test/v1/x", false),
        ("GET", "https://a.test/v10", false),
        ("GET", "http://a.test/v1", false),
        ("GET", "http://a.test:443/v1", false),
    ] {
        assert_eq!(rules.allows(JobId::fresh(), &need(method, url)), expected, "{method} {url}");
    }
}

#[test]
fn internal_addresses() {
    let internal = "127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 \
        100.100.100.200 192.0.0.192 168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 fe80::1 \
        fd00:ec2::254 fec0::1 ff02::1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1";
    let public = "203.0.113.1 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.1 64:ff9b::cb00:7101";
    for (addresses, expected) in [(internal, true), (public, false)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_internal(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn a_name_never_widens_the_rule_for_an_internal_address() {
    let rules = set([rule("a.test", "*", &[]), rule("10.0.0.1", "/pub/*", &["GET"])]);
    for (method, path, address, expected) in [
        ("POST", "/x", "203.0.113.1", true),
        ("GET", "/pub/x", "10.0.0.1", true),
        ("GET", "/pub/x", "::ffff:10.0.0.1", true),
        ("POST", "/pub/x", "10.0.0.1", false),
        ("GET", "/x", "10.0.0.1", false),
        ("GET", "/pub/x", "10.0.0.2", false),
        ("GET", "/pub/x", "169.254.169.254", false),
    ] {
        let need = need(method, &format!("http://a.test{path}"));
        assert_eq!(rules.allows_address(JobId::fresh(), &need, address.parse().unwrap()), expected, "{need} {address}");
    }
}

/// The definition of a glob, by trying every split.
fn glob_by_definition(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some((b'*', rest)) => (0..=text.len()).any(|skip| glob_by_definition(rest, &text[skip..])),
        Some((first, rest)) => text.first() == Some(first) && glob_by_definition(rest, &text[1..]),
    }
}

fn text(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

fn any_rule() -> impl Strategy<Value = HttpRule> {
    let hosts = prop::sample::select(&["a.test", "*.test", "*.a.test", "b.a.test", "*.test:443", "b.a.test:443"][..]);
    let methods = prop::sample::subsequence(&["GET", "POST"][..], 0..=2);
    (hosts, text(&["a", "/", "*", "*", ";"], 3), methods)
        .prop_map(|(host, path, methods)| rule(host, &format!("/{path}"), &methods))
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn globs_agree_with_their_definition(pattern in text(&["a", "b", "*"], 6), text in text(&["a", "b"], 7)) {
        prop_assert_eq!(glob_matches(&pattern, &text), glob_by_definition(pattern.as_bytes(), text.as_bytes()));
    }

    #[test]
    fn a_matched_path_stays_in_its_folder_for_a_server_that_decodes(
        tail in text(&["/", "/", ".", "..", "%2e", "%2f", "%5c", "%25", "2e", "%", ";", "pub", "a"], 8)
    ) {
        let path = RequestPath::new(&format!("/pub/{tail}"));
        prop_assert_eq!(&RequestPath::new(path.as_str()), &path);
        if "/pub/*".parse::<PathPattern>().unwrap().matches(&path) {
            let decoded = percent_encoding::percent_decode_str(path.as_str()).decode_utf8_lossy();
            let seen = url::Url::parse(&format!("http://a.test{decoded}")).unwrap();
            prop_assert!(seen.path().starts_with("/pub/"), "{} became {}", path.as_str(), seen);
        }
    }

    #[test]
    fn a_covered_rule_allows_nothing_more(outer in any_rule(), inner in any_rule(), path in text(&["a", "/", ";"], 4)) {
        prop_assert!(outer.covers(&outer));
        for origin in ["http://a.test", "https://a.test", "https://b.a.test", "http://b.a.test", "https://c.test"] {
            for method in ["GET", "POST", "PUT"] {
                let need = need(method, &format!("{origin}/{path}"));
                prop_assert!(!(outer.covers(&inner) && inner.allows(&need)) || outer.allows(&need), "{}", need);
            }
        }
    }
}
