use serde_json::{Value, json};

use crate::support::{Server, assert_contains};

#[test]
fn a_malformed_request_is_answered_under_its_id_and_the_next_works() {
    let server = Server::start();
    let call = |params: &str| format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":"x"}}"#);
    let (deep, x) = (format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), json!("x"));
    let cases: Vec<(Vec<u8>, &Value, i32)> = vec![
        ("not json".into(), &Value::Null, -32700),
        (b"\xff\xfe\0".into(), &Value::Null, -32700),
        (r#"{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"#.into(), &x, -32700),
        (call("{oops}").into(), &x, -32700),
        ("[]".into(), &Value::Null, -32600),
        ("42".into(), &Value::Null, -32600),
        (r#"{"jsonrpc":"2.0","id":"x"}"#.into(), &x, -32600),
        (r#"{"id":"x","method":"ping"}"#.into(), &x, -32600),
        (r#"{"jsonrpc":"2.0","id":"x","method":7}"#.into(), &x, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#.into(), &Value::Null, -32600),
        (r#"{"jsonrpc":"2.0","id":"x","method":"no/such"}"#.into(), &x, -32601),
        (call("{}").into(), &x, -32602),
        (call("3").into(), &x, -32602),
        (call(r#"{"name":"read_file","arguments":[1]}"#).into(), &x, -32602),
        (call(r#"{"name":"read_file","arguments":{"path":"\ud800"}}"#).into(), &x, -32602),
        (call(&format!(r#"{{"name":"read_file","arguments":{{"path":{deep}}}}}"#)).into(), &x, -32602),
    ];
    for (line, id, code) in cases {
        server.send_line(&line);
        let response = server.receive(|_| true);
        let shown = String::from_utf8_lossy(&line[..line.len().min(200)]).into_owned();
        assert_eq!((&response["id"], &response["error"]["code"]), (id, &json!(code)), "{shown} got {response}");
    }
    assert_eq!(server.bash("echo next").ok().text, "next\n");
}

#[test]
fn noise_that_needs_no_answer_gets_none() {
    let server = Server::start();
    for line in [
        "",
        " \r",
        r#"{"jsonrpc":"2.0","method":"notifications/unknown"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}"#,
        r#"{"jsonrpc":"2.0","id":77,"result":{}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":""}}"#,
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"last\",\"method\":\"ping\"}\r",
    ] {
        server.send_line(line);
    }
    assert_eq!(server.receive(|_| true), json!({"jsonrpc": "2.0", "id": "last", "result": {}}));
    assert_eq!(server.unread(), [json!(null); 0]);
}

#[test]
fn a_message_over_the_limit_is_refused_under_its_id() {
    let server = Server::start();
    let content = "x".repeat(129 << 20);
    let params = format!(r#"{{"name":"write_file","arguments":{{"id":"inner","path":"f","content":"{content}"}}}}"#);
    server.send_line(format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":"big"}}"#));
    let response = server.receive(|message| message["id"] == "big");
    assert_contains(response["error"]["message"].as_str().unwrap(), "over the limit of 128 MiB");
    assert_eq!(server.call("list_files", json!({})).ok()["files"], json!([]));
}
