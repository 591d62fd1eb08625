use serde_json::json;

use super::mocks::Web;
use super::{curl, http, setup, stdout};
use crate::support::{Server, assert_contains};

const VALUE: &str = "sk/real\"value+1";

/// `KEY` is bound to `web`. `other` is granted too.
fn start(web: &Web, other: &Web) -> (Server, String) {
    let config = json!({
        "permissions": {"granted": [http(&web.host()), http(&other.host())]},
        "secrets": [{"name": "KEY", "value": "${REAL}", "hosts": [web.host()]}],
    });
    let server = setup(config).env("REAL", VALUE).env("HEIMDALL_ENV_COPY", VALUE).start();
    let placeholder = stdout(&server, "printf %s $KEY");
    assert!(placeholder.starts_with("heimdall-secret-"));
    (server, placeholder)
}

#[test]
fn only_the_headers_for_its_own_host_get_the_value() {
    let (web, other) = (Web::start(), Web::start());
    let (server, placeholder) = start(&web, &other);
    assert!(!stdout(&server, "env; cat /proc/self/environ").contains("real"));
    for scheme in ["http", "https"] {
        for (mock, expected) in [(&web, VALUE), (&other, &placeholder)] {
            curl(&server, &format!("-H \"X-Key: <$KEY>\" {scheme}://{}/?$KEY", mock.host())).ok();
            let head = mock.heads().pop().unwrap();
            assert_contains(&head, &format!("X-Key: <{expected}>"));
            assert_contains(&head, &format!("GET /?{placeholder} "));
        }
    }
    curl(&server, &format!("-u me:$KEY https://{}/", web.host())).ok();
    assert_contains(&web.heads().pop().unwrap(), "Basic bWU6c2svcmVhbCJ2YWx1ZSsx");
}

#[test]
fn the_value_is_taken_out_of_what_comes_back() {
    let (web, other) = (Web::start(), Web::start());
    let (server, placeholder) = start(&web, &other);
    let get = |flags: &str, path: &str| {
        curl(&server, &format!("{flags} -H \"Authorization: Bearer $KEY\" https://{}/{path}", web.host()))
    };
    for path in ["echo", "echo-bytewise", "echo-gzip"] {
        assert_eq!(get("--compressed -r 0-9", path).ok()["stdout"], format!("Bearer {placeholder}"), "{path}");
        let head = web.heads().pop().unwrap();
        assert!(head.contains(VALUE) && head.contains(": identity") && !head.contains("Range"), "{head}");
    }
    assert_eq!(get("", "echo-json").ok()["stdout"], format!("\"Bearer {placeholder}\""));
    let with_headers = get("-i", "echo").ok();
    assert_contains(with_headers.str("stdout"), &format!("x-seen: Bearer {placeholder}"));
    assert!(!with_headers.text.contains("real"), "{}", with_headers.text);
    assert_contains(get("", "echo-br").error(), "secrets cannot be removed from a body encoded as br");
    let basic = format!("curl -fsS -u me:$KEY https://{}/echo | cut -d' ' -f2 | base64 -d", web.host());
    assert_eq!(stdout(&server, &basic), format!("me:{placeholder}"));
    let stream = format!("head -1 <(curl -sN https://{}/endless)", web.host());
    assert_eq!(stdout(&server, &stream), "first\n", "a stream is not held back");
    let socket = get("-H 'Connection: Upgrade' -H 'Upgrade: websocket'", "socket");
    assert_contains(socket.error(), "the host has a secret");
}

#[test]
fn it_is_never_sent_in_the_clear_to_another_machine() {
    let parent = Web::start();
    let config = json!({
        "permissions": {"granted": [http("far.test")]},
        "secrets": [{"name": "KEY", "value": VALUE, "hosts": ["far.test"]}],
    });
    let server = setup(config).env("ALL_PROXY", format!("http://{}", parent.host())).start();
    let clear = curl(&server, "-H \"X-Key: $KEY\" http://far.test/");
    assert_contains(clear.error(), "the secret KEY goes only over HTTPS or to a loopback address");
    assert_eq!(parent.requests(), [""; 0]);
    curl(&server, "-H \"X-Key: $KEY\" https://far.test/").ok();
    assert_contains(&parent.heads()[1], VALUE);
}

#[test]
fn a_bad_secret_stops_the_server_without_showing_its_value() {
    for (secret, expected) in [
        (json!({"name": "KEY", "value": VALUE, "hosts": []}), "needs at least one host"),
        (json!({"name": "KEY", "value": format!("{VALUE}\nX: y"), "hosts": ["a.test"]}), "must be one line"),
        (json!({"name": "PATH", "value": VALUE, "hosts": ["a.test"]}), "Heimdall sets PATH itself"),
        (json!({"name": "KEY", "value": VALUE, "hosts": ["https://a.test"]}), "is not a host"),
    ] {
        let stderr = setup(json!({"secrets": [secret]})).run(&["call", "list_env_vars"]).stderr;
        assert_contains(&stderr, expected);
        assert!(!stderr.contains("real"), "{stderr}");
    }
}
