use serde_json::{Value, json};

use crate::support::{Reply, Server, Setup};

const WITH_HANDSHAKE: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const STATELESS: &str = "2026-07-28";

fn with_meta(revision: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

/// Makes each kind of request, and checks for the fields that the revision requires or does not know.
fn use_everything(server: &Server, stateless: bool) {
    for (method, params, list, cacheable) in [
        ("tools/list", json!({}), "tools", true),
        ("resources/list", json!({}), "resources", true),
        ("resources/templates/list", json!({}), "resourceTemplates", true),
        ("resources/read", json!({"uri": "workspace://files"}), "contents", true),
        ("tools/call", json!({"name": "execute_bash", "arguments": {"command": "echo hi"}}), "content", false),
    ] {
        let response = server.request(method, if stateless { with_meta(STATELESS, params) } else { params });
        let result = &response["result"];
        assert!(result[list][0].is_object(), "{response}");
        assert_eq!(result["resultType"] == "complete", stateless, "{response}");
        assert_eq!(result["ttlMs"].is_u64(), stateless && cacheable, "{response}");
        // What one person's server lists is not for a shared cache.
        assert_eq!(result["cacheScope"] == "private", stateless && cacheable, "{response}");
        if method == "tools/call" {
            assert_eq!(Reply::from_response(response).ok().text, "hi\n");
        }
    }
}

#[test]
fn each_revision_with_a_handshake_works() {
    for revision in WITH_HANDSHAKE {
        let server = Setup::new().spawn();
        let result = server.initialize(revision, json!({}));
        assert_eq!((&result["protocolVersion"], &result["serverInfo"]["name"]), (&json!(revision), &json!("heimdall")));
        assert_eq!(server.result("ping", json!({})), json!({}));
        use_everything(&server, false);
    }
}

#[test]
fn the_stateless_revision_works_with_and_without_discovery() {
    let server = Setup::new().spawn();
    let discovered = server.result("server/discover", with_meta(STATELESS, json!({})));
    for revision in WITH_HANDSHAKE.into_iter().chain([STATELESS]) {
        assert!(discovered["supportedVersions"].as_array().unwrap().contains(&json!(revision)), "{discovered}");
    }
    use_everything(&server, true);
    use_everything(&Setup::new().spawn(), true);
}

#[test]
fn a_probe_of_any_shape_can_be_followed_by_the_handshake() {
    let server = Setup::new().spawn();
    server.result("server/discover", with_meta(STATELESS, json!({})));
    assert!(server.request("server/discover", json!({}))["error"].is_object());
    assert!(server.request("tools/list", with_meta("2099-01-01", json!({})))["error"]["data"]["supported"].is_array());
    server.send_line(r#"{"jsonrpc": "2.0", "id": "stray", "result": {}}"#);
    server.notify("notifications/initialized", json!({}));
    assert_eq!(server.initialize("2099-01-01", json!({}))["protocolVersion"], "2025-11-25");
    use_everything(&server, false);
}

#[test]
fn a_batch_gets_one_array() {
    let server = Setup::new().spawn();
    server.initialize("2025-03-26", json!({}));
    let bash = |command: &str| json!({"name": "execute_bash", "arguments": {"command": command}});
    let batch = json!([
        {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": bash("echo hi")},
        {"jsonrpc": "2.0", "id": "b", "method": "ping"},
        {"jsonrpc": "2.0", "id": "c"},
        {"jsonrpc": "2.0", "id": "cancelled", "method": "tools/call", "params": bash("sleep 500")},
        {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"},
    ]);
    server.send_line(batch.to_string());
    server.notify("notifications/cancelled", json!({"requestId": "cancelled"}));
    let answers = server.receive(Value::is_array);
    let mut outcomes: Vec<_> =
        answers.as_array().unwrap().iter().map(|it| (it["id"].as_str().unwrap(), it["result"].is_object())).collect();
    outcomes.sort_unstable();
    assert_eq!(outcomes, [("a", true), ("b", true), ("c", false)]);
}
