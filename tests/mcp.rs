use crate::support::Server;

#[test]
fn answers_a_ping() {
    assert_eq!(Server::start().request("ping", serde_json::json!({}))["result"], serde_json::json!({}));
}
