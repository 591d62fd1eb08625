use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::PNG;
use crate::support::{Server, assert_contains};

#[track_caller]
fn contents(server: &Server, uri: &str) -> Value {
    let contents = server.result("resources/read", json!({"uri": uri}))["contents"][0].take();
    assert_eq!(contents["uri"], uri);
    contents
}

#[test]
fn the_listed_resources_can_be_read() {
    let server = Server::start();
    let listed = server.result("resources/list", json!({}));
    let uris: Vec<&Value> = listed["resources"].as_array().unwrap().iter().map(|it| &it["uri"]).collect();
    assert_eq!(uris, ["workspace://files", "heimdall://info"]);
    let templates = server.result("resources/templates/list", json!({}));
    assert_eq!(templates["resourceTemplates"][0]["uriTemplate"], "workspace://file/{path}");

    let info: Value = serde_json::from_str(contents(&server, "heimdall://info")["text"].as_str().unwrap()).unwrap();
    assert_eq!(info["sandbox"]["tier"], server.tier());
    assert!(info["runtimes"]["bash"].is_string());

    server.workspace_file("a/b/é c.txt", "nested");
    server.workspace_file("z.png", BASE64_STANDARD.decode(PNG).unwrap());
    std::os::unix::fs::symlink("../..", server.workspace().join("out")).unwrap();
    let tree = contents(&server, "workspace://files");
    let below_top = tree["text"].as_str().unwrap().split_once('\n').unwrap().1;
    assert_eq!(below_top, "  a/\n    b/\n      é c.txt (6 bytes)\n  out -> ../..\n  z.png (69 bytes)\n");
    for path in ["a/b/é c.txt", "a/b/%C3%A9%20c.txt", "a%2Fb%2F%C3%A9%20c.txt"] {
        assert_eq!(contents(&server, &format!("workspace://file/{path}"))["text"], "nested");
    }
    let image = contents(&server, "workspace://file/z.png");
    assert_eq!((&image["blob"], &image["mimeType"]), (&json!(PNG), &json!("image/png")));
}

#[test]
fn a_resource_that_cannot_be_read_says_why() {
    let server = Server::start();
    server.file("data/secret", "text");
    server.workspace_file("large", vec![b'x'; 4 << 20]);
    for (uri, code, message) in [
        ("workspace://file/missing", -32002, "does not exist"),
        ("other://thing", -32002, "there are workspace://files"),
        ("workspace://file/../secret", -32602, "is outside the workspace"),
        ("workspace://file/%2E%2E%2Fsecret", -32602, "is outside the workspace"),
        ("workspace://file/large", -32602, "read_file gives pages"),
    ] {
        let error = &server.request("resources/read", json!({"uri": uri}))["error"];
        assert_eq!(error["code"], code, "{uri}");
        assert_contains(error["message"].as_str().unwrap(), message);
    }
}
