//! Ordinary programs work through the proxy with no set-up.

use serde_json::json;

use super::mocks::Web;
use super::{granting, http, setup, stdout};
use crate::support::assert_contains;

#[test]
fn git_and_urllib() {
    let (whole, limited) = (Web::start(), Web::start());
    let server =
        granting(&[http(&whole.host()), json!({"type": "http", "host": limited.host(), "methods": ["GET"]})]).start();
    for url in
        [format!("http://{}", whole.host()), format!("https://{}", whole.host()), format!("https://{}", limited.host())]
    {
        assert_contains(&stdout(&server, &format!("git ls-remote {url}/repo.git")), "refs/heads/main");
        let strict = "c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT";
        let code = format!("import ssl, urllib.request as r; {strict}; print(r.urlopen('{url}', context=c).read())");
        assert_eq!(stdout(&server, &format!("python3 -c \"{code}\"")), "b'hello'\n");
    }
}

#[test]
fn a_job_reaches_its_own_server_and_not_the_hosts_on_that_port() {
    let (server, web) = (setup(json!({})).start(), Web::start());
    if server.tier() != "namespaces" {
        return;
    }
    server.workspace_file("own.txt", "own;");
    let port = web.port;
    let command = format!(
        "python3 -m http.server {port} --bind 127.0.0.1 &>/dev/null &
         until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done
         curl -fsS http://127.0.0.1:{port}/own.txt http://127.0.0.1:{port}/own.txt; curl -fsSp http://localhost:{port}/own.txt"
    );
    let reply = server.bash(&command).ok();
    assert_eq!((&reply["stdout"], &reply["permissionRequired"]), (&json!("own;own;own;"), &json!(null)));
    assert_eq!(web.requests(), [""; 0]);
}
