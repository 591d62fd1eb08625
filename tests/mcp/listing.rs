use serde_json::{Value, json};

use crate::support::{Server, Setup, assert_contains};

/// The subset of JSON Schema that every known client and model API accepts.
fn lint(schema: &Value, place: &str) {
    for keyword in schema.as_object().unwrap_or_else(|| panic!("{place} is not an object")).keys() {
        let known = ["type", "description", "properties", "required", "items", "enum"];
        assert!(known.contains(&keyword.as_str()), "{place} uses `{keyword}`");
    }
    match schema["type"].as_str() {
        Some("string" | "integer" | "number" | "boolean") => {}
        Some("array") => lint(&schema["items"], place),
        Some("object") => {
            let properties = schema["properties"].as_object().unwrap_or_else(|| panic!("{place} has no properties"));
            properties.iter().for_each(|(name, property)| lint(property, &format!("{place}.{name}")));
            for name in schema["required"].as_array().into_iter().flatten() {
                assert!(properties.contains_key(name.as_str().unwrap()), "{place} requires {name}");
            }
        }
        _ => panic!("{place} does not have one plain type"),
    }
}

/// Settings under which every kind of tool is listed.
fn with_every_tool() -> Setup {
    let database =
        "{ id: shop, type: sqlite, dsn: 'file:shop.db', allowed_operations: [SELECT, INSERT, UPDATE, DELETE] }";
    let setup = Setup::new().config(format!("project: project\ndatabases: [{database}]"));
    setup.file("shop.db", "");
    setup.file("project/f", "");
    setup
}

#[test]
fn the_default_tool_list_is_small() {
    let tools = Server::start().tools();
    let size = json!(tools).to_string().len();
    assert!(size < 10_000 && tools.len() <= 25, "{} tools in {size} bytes", tools.len());
}

#[test]
fn every_tool_suits_every_client() {
    let tools = with_every_tool().start().tools();
    for tool in &tools {
        let name = tool["name"].as_str().unwrap();
        assert!(name.len() <= 51 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        assert!((10..=1024).contains(&tool["description"].as_str().unwrap().len()), "{name}");
        assert!(tool.get("outputSchema").is_none(), "{name}");
        assert_eq!(tool["inputSchema"]["type"], "object");
        lint(&tool["inputSchema"], name);
    }
    for (name, read_only, destructive) in [
        ("read_file", true, Value::Null),
        ("list_files", true, Value::Null),
        ("write_file", false, json!(true)),
        ("delete_file", false, json!(true)),
        ("execute_bash", false, json!(true)),
    ] {
        let hints = &tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"];
        assert_eq!((&hints["readOnlyHint"], &hints["destructiveHint"]), (&json!(read_only), &destructive), "{name}");
    }
}

#[test]
fn a_disabled_tool_is_neither_listed_nor_run() {
    let server = Setup::new().config("tools: { disabled: [execute_bash] }").start();
    let names = server.tool_names();
    assert!(names.contains(&"read_file".to_owned()) && !names.contains(&"execute_bash".to_owned()));
    let response = server.request("tools/call", json!({"name": "execute_bash", "arguments": {"command": "touch f"}}));
    assert_contains(response["error"]["message"].as_str().unwrap(), "turned off by `tools.disabled`");
    assert_contains(&server.run(&["run", "bash", "touch f"]).stderr, "turned off by `tools.disabled`");
    assert!(!server.workspace().join("f").exists());
}

#[test]
fn disabled_file_tools_take_their_resources_with_them() {
    let server = Setup::new().config("tools: { disabled: [read_file, list_files] }").start();
    server.workspace_file("f", "text");
    for uri in ["workspace://files", "workspace://file/f"] {
        assert_eq!(server.request("resources/read", json!({"uri": uri}))["error"]["code"], -32002);
    }
}

#[test]
fn the_tool_reference_matches_the_code() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md");
    let printed = with_every_tool().run(&["tools"]);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, printed.ok()).unwrap();
    }
    let matches = std::fs::read_to_string(path).unwrap() == printed.ok();
    assert!(matches, "docs/tools.md is out of date; run `UPDATE_DOCS=1 cargo test tool_reference`");
}
