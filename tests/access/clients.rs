//! Ordinary programs work through the proxy with no set-up.

use serde_json::json;

use super::mocks::Web;
use super::page::signed_in;
use super::{ask, granting, http, setup, stdout};
use crate::support::{Finished, Reply, Server, assert_contains, skip};

fn javascript(server: &Server, code: &str) -> Reply {
    server.call("run_code", json!({"code": code, "timeout": 120_000}))
}

fn js_engines() -> Vec<&'static str> {
    if which::which("bun").is_ok() {
        return vec!["quickjs", "bun"];
    }
    skip("Bun is not installed");
    vec!["quickjs"]
}

#[test]
fn git_urllib_requests_and_httpx() {
    let (whole, limited) = (Web::start(), Web::start());
    let setup = granting(&[http(&whole.host()), json!({"type": "http", "host": limited.host(), "methods": ["GET"]})]);
    let has_libraries = setup.program("/usr/bin/python3").args(["-c", "import requests, httpx"]).output();
    let server = setup.start();
    let urls = [
        format!("http://{}", whole.host()),
        format!("https://{}", whole.host()),
        format!("https://{}", limited.host()),
    ];
    for url in &urls {
        assert_contains(&stdout(&server, &format!("git ls-remote {url}/repo.git")), "refs/heads/main");
    }
    let strict = "context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT";
    let code = format!(
        "import ssl, urllib.request as r; {strict}; b''.join(r.urlopen(url, context=context).read() for url in {urls:?})"
    );
    assert_eq!(server.python(&code).ok()["result"], "b'hellohellohello'");
    if !has_libraries.is_ok_and(|output| output.status.success()) {
        return skip("/usr/bin/python3 has no requests or httpx");
    }
    let code = format!(
        "import requests, httpx; print(*(client.get(url).text for url in {urls:?} for client in (requests, httpx)), sep=\"\")"
    );
    assert_eq!(stdout(&server, &format!("/usr/bin/python3 -c '{code}'")).trim(), "hello".repeat(6));
}

#[test]
fn pip_and_npm_reach_a_granted_index() {
    let web = Web::start();
    // By name: through any proxy, npm checks an address's certificate against `localhost`.
    let name = format!("api.local.test:{}", web.port);
    let server = granting(&[json!({"type": "http", "host": name, "methods": ["GET"]}), http(&web.host())]).start();
    let url = format!("https://{name}");
    for (client, arguments, expected) in [
        ("python3 -m pip", format!("download --disable-pip-version-check --retries 0 -i {url} absent"), "GET /absent/"),
        ("npm", format!("view --no-update-notifier --fetch-retries 0 --registry {url} absent"), "GET /absent"),
    ] {
        let command = format!("{client} --version >/dev/null || exit 99; {client} {arguments}");
        let reply = server.call("execute_bash", json!({"command": command, "timeout": 170_000}));
        match reply["exitCode"] == 99 {
            true => skip(&format!("jobs cannot run {client} here")),
            false => assert!(web.requests().iter().any(|request| request == expected), "{client}: {}", reply.text),
        }
    }
}

#[test]
fn fetch_on_both_engines() {
    for engine in js_engines() {
        let (whole, other, refused) = (Web::start(), Web::start(), Web::start());
        let limited = json!({"type": "http", "host": other.host(), "methods": ["GET", "HEAD", "POST"]});
        let setup =
            setup(json!({"js": {"engine": engine}, "permissions": {"granted": [http(&whole.host()), limited]}}));
        let hosts = [("WHOLE", &whole), ("OTHER", &other), ("REFUSED", &refused)];
        let server =
            hosts.iter().fold(setup, |setup, (name, web)| setup.env(format!("BUN_{name}"), web.host())).start();
        let reply = javascript(&server, include_str!("fetch.ts"));
        assert_eq!(reply["output"], "done\n", "{engine}: {}", reply.text);
        assert_eq!(reply["permissionRequired"]["host"], refused.host());
    }
}

/// Refused, approved in the browser, served with a secret that the job never saw, revoked, and refused again.
#[test]
fn a_person_lets_each_language_out_and_shuts_it_in_again() {
    for (tier, engine) in
        ["auto", "landlock"].into_iter().flat_map(|tier| js_engines().into_iter().map(move |engine| (tier, engine)))
    {
        let web = Web::start();
        let server = setup(json!({"sandbox": {"tier": tier}, "js": {"engine": engine}})).start();
        Finished::of(server.command().args(["env", "set", "KEY", "--hosts", &web.host()]), "the-real-value").ok();
        let Some(mut browser) = signed_in(&server) else { return };
        let url = format!("https://{}/echo", web.host());
        let bash = format!("curl -fsS -H \"Authorization: $KEY\" {url}");
        let python = format!(
            "import os, urllib.request as r\nr.urlopen(r.Request('{url}', headers={{'Authorization': os.environ['KEY']}})).read()"
        );
        let js = format!(
            "const answer = await fetch('{url}', {{headers: {{Authorization: process.env.KEY}}}});
             if (!answer.ok) throw new Error('refused'); console.log(await answer.text())"
        );
        let jobs: [&dyn Fn() -> Reply; 3] =
            [&|| javascript(&server, &js), &|| server.bash(&bash), &|| server.python(&python)];
        for (index, job) in jobs.iter().enumerate().take(if engine == "bun" { 1 } else { 3 }) {
            let refused = job();
            assert_contains(refused.error(), "no permission allows it");
            ask(&server, &refused["permissionRequired"]);
            browser.wait_for("Allow for this run");
            browser.click(".request [value=run]");
            browser.wait_for("approved by a person");

            let served = job().ok();
            assert!(
                served.text.contains("heimdall-secret-") && !served.result.to_string().contains("the-real"),
                "{}",
                served.text
            );
            assert_contains(&web.heads()[index], "the-real-value");

            browser.click("#grants button");
            browser.wait_for("Nothing is granted");
            assert_contains(job().error(), "no permission allows it");
            assert_eq!(web.heads().len(), index + 1);
        }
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
