//! What a request must pass before it reaches MCP.

use std::io::{BufReader, Write};
use std::os::fd::AsRawFd;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, connect, socket};
use serde_json::{Value, json};

use super::client::{Request, Response};
use super::{Team, refusal, setup, token, with_tenants};
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Finished, assert_contains, wait_until};

#[test]
fn the_token_the_host_and_the_origin_are_checked() {
    let mut config = with_tenants(&["a"]);
    config["http"]["hosts"] = json!(["MCP.example.com"]);
    config["http"]["origins"] = json!(["https://app.example.com"]);
    let team = Team::start(&setup(&config));
    let good = team.client("a").request("tools/list", json!({}));
    let with = |name, value: &str| good.clone().with(name, value);
    for (request, status) in [
        (good.clone(), 200),
        (good.clone().without("authorization"), 401),
        (good.clone().bearer(&token("b")), 401),
        (good.clone().bearer(&token("a")[1..]), 401),
        (good.clone().bearer(""), 401),
        (with("authorization", &format!("bearer  {}", token("a"))), 200),
        (with("authorization", &format!("Basic {}", token("a"))), 401),
        (with("Authorization", "Bearer twice"), 401),
        (with("host", "mcp.example.com:8443"), 200),
        (with("host", "[::1]:3000"), 200),
        (with("host", "other.example.com"), 403),
        (with("host", "localhost.example.com"), 403),
        (with("host", "other@localhost"), 403),
        (good.clone().without("host"), 403),
        (with("origin", "http://localhost"), 200),
        (with("origin", "https://app.example.com"), 200),
        (with("origin", "http://app.example.com"), 403),
        (with("origin", "http://localhost:8080"), 403),
        (with("origin", "null"), 403),
        (Request::new("GET", "/").bearer(&token("a")), 404),
    ] {
        let response = team.fetch(&request);
        assert_eq!(response.status, status, "{:?}: {}", request.headers, response.body);
        assert_eq!(response.headers.contains_key("www-authenticate"), status == 401);
    }
    let asking = Request::new("OPTIONS", "/mcp").with("access-control-request-headers", "authorization");
    let allowed = team.fetch(&asking.with("origin", "https://app.example.com"));
    assert_eq!((allowed.status, &*allowed.headers["access-control-allow-origin"]), (204, "https://app.example.com"));

    let log = std::fs::read_to_string(team.data_dir().join("tenants/audit.jsonl")).unwrap();
    assert_eq!(
        ["token", "host", "origin"].map(|cause| log.matches(&format!("\"cause\":\"{cause}\"")).count()),
        [6, 4, 3]
    );
    assert!(!log.contains("the-token"));
}

#[test]
fn bodies_are_limited_in_size() {
    let mut config = with_tenants(&["a"]);
    config["http"]["limits"] = json!({"body": "64KiB"});
    let team = Team::start(&setup(&config));
    let writing = |bytes: usize| {
        let arguments = json!({"path": "big", "content": "x".repeat(bytes)});
        team.client("a").request("tools/call", json!({"name": "write_file", "arguments": arguments}))
    };
    // Together these are far more than a tenant may have in progress, so each must have been given back.
    let mut in_session = team.client("a").in_session("2025-11-25");
    for _ in 0..10 {
        assert_eq!(team.fetch(&writing(60_000)).message()["result"]["isError"], false);
        in_session.call("write_file", json!({"path": "big", "content": "x".repeat(60_000)})).ok();
    }
    let mut chunked = writing(70_000).with("transfer-encoding", "chunked");
    chunked.body = format!("{:x}\r\n{}\r\n0\r\n\r\n", chunked.body.len(), chunked.body);
    for request in [writing(2_000_000), chunked, writing(1).with("content-length", 1u64 << 40)] {
        let response = team.fetch(&request);
        assert_eq!(response.status, 413);
        assert_contains(&response.body, "over the limit of 64 KiB");
    }
    assert_eq!(team.fetch(&writing(1).with("x-padding", "x".repeat(200_000))).status, 431);

    let unfinished = writing(60_000).with("content-length", 65_000);
    let hold = || {
        let mut client = team.client("a");
        client.send(&unfinished);
        client
    };
    let mut held = Vec::from([(); 4].map(|()| hold()));
    wait_until("the tenant is busy", || {
        // One that arrives while the probe is in progress is refused itself, and holds nothing.
        let is_busy = team.fetch(&writing(60_000)).status == 429;
        held.extend((!is_busy && held.len() < 16).then(hold));
        is_busy
    });
}

#[test]
fn what_a_body_holds_is_limited_too() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let tenant = json!({"name": "a", "token": token("a"), "databases": ["db"]});
    let config = format!("databases: [{}]\nhttp: {{ tenants: [{tenant}] }}", database.entry("db", ""));
    let team = Team::start(&setup(&json!({})).config(config));
    let query = |params: Value| {
        let arguments = json!({"sql": "SELECT 1", "params": params});
        team.client("a").ask("tools/call", json!({"name": "read_db", "arguments": arguments}))
    };
    let (many, too_many) = (json!(vec![0; 70_000]), json!(vec![0; 100_001]));
    assert_eq!(query(many.clone()).status, 200);
    assert_eq!(query(too_many.clone()).status, 413);
    for (params, is_refused) in [(many, false), (too_many, true)] {
        assert_eq!(query(params.to_string().into()).body.contains("over 100000 JSON keys and values"), is_refused);
        let code = format!("import heimdall; heimdall.query('db', 'SELECT 1', {params})");
        let from_code = team.client("a").call("execute_python", json!({"code": code}));
        assert_eq!(from_code.text.contains("at most 100000 parameters"), is_refused);
    }
    let text = "\\\",[{:".repeat(200_000);
    team.client("a").call("write_file", json!({"path": "text", "content": text})).ok();

    for (name, extra, status) in [(100_000, 1000, 200), (300_000, 0, 413), (1, 3000, 413)] {
        let client = json!({"name": "x".repeat(name), "version": "0"});
        let capabilities = json!({"experimental": {"x": {"y": vec![0; extra]}}});
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let handshake = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let response = team.fetch(&team.client("a").post(&handshake));
        assert_eq!((response.status, response.body.contains("apart from a tool's")), (status, status == 413));
    }
}

#[test]
fn slow_clients_are_cut_off() {
    let mut config = with_tenants(&["a"]);
    config["http"]["limits"] = json!({"header_timeout": "3s", "body_timeout": "3s"});
    let team = Team::start(&setup(&config));
    let (mut known, mut silent, mut halting, mut stalled) = [(); 4].map(|()| team.client("a")).into();
    known.tool_names();
    halting.stream.get_mut().write_all(b"POST /mcp HTTP/1.1\r\nhost: local").unwrap();
    let request = stalled.request("tools/list", json!({}));
    stalled.send(&request.with("content-length", 9999));
    assert_eq!(Response::read(&mut stalled.stream).unwrap().status, 408);
    assert_eq!([silent.closed(), halting.closed()], ["", ""]);
    known.tool_names();
}

#[test]
fn connections_are_limited_and_strangers_lock_nobody_out() {
    let mut config = with_tenants(&["a"]);
    config["http"]["limits"] = json!({"connections": 2, "header_timeout": "10m"});
    let team = Team::start(&setup(&config));
    // It is the oldest, but comes from another address than the flood.
    let socket = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
    bind(socket.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 2, 0)).unwrap();
    connect(socket.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, team.port)).unwrap();
    let mut slow = team.client("a");
    slow.stream = BufReader::new(socket.into());
    let mut strangers = Vec::from_iter((0..520).map(|_| team.client("nobody")));
    assert_eq!(strangers[0].closed(), "");
    let mut open = [slow, team.client("a")];
    open.iter_mut().for_each(|client| _ = client.tool_names());
    let busy = team.client("a").ask("tools/list", json!({}));
    assert_eq!((busy.status, &*busy.headers["retry-after"]), (429, "1"));
    drop(open);
    wait_until("a connection is free", || team.status_with(&token("a")) == 200);
}

#[test]
fn tls_follows_a_renewed_certificate() {
    let mut config = with_tenants(&["a"]);
    config["http"]["tls"] = json!({"certificate": "server.crt", "key": "server.key"});
    let setup = setup(&config);
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    assert_contains(&refusal(&setup, "0"), "`http.tls.certificate`: cannot read");
    setup.file("server.crt", old.cert.pem());
    setup.file("server.key", new.signing_key.serialize_pem());
    assert_contains(&refusal(&setup, "0"), "the key does not go with the first certificate");
    setup.file("server.key", old.signing_key.serialize_pem());

    let team = Team::start(&setup);
    let curl = |scheme: &str, trusted: &rcgen::Certificate| {
        let mut curl = setup.program("curl");
        curl.args(["-fsS", "--oauth2-bearer", &token("a"), "--cacert"]).arg(setup.file("trusted.crt", trusted.pem()));
        Finished::of(curl.arg(format!("{scheme}://127.0.0.1:{}/metrics", team.port)), "")
    };
    assert_contains(curl("https", &old.cert).ok(), "heimdall_connections{tenant=\"a\"}");
    assert_eq!(curl("https", &new.cert).code, Some(60));
    assert_eq!(curl("http", &old.cert).stdout, "");
    setup.file("server.crt", new.cert.pem());
    curl("https", &old.cert).ok();
    setup.file("server.key", new.signing_key.serialize_pem());
    curl("https", &new.cert).ok();
}
