//! The suite for engines that the tests cannot start. Give it a DSN:
//!
//! ```text
//! HEIMDALL_TEST_MSSQL_DSN='sqlserver://…' cargo test --test heimdall sql::live::sql_server -- --ignored
//! ```
//!
//! The database must have the objects of `live/<engine>.sql`, loaded with the engine's own client.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::fixtures::{Database, Engine, configured, entry};
use crate::support::assert_contains;

const RULES: &str = "allowed_operations: [SELECT, INSERT, UPDATE, DELETE], max_rows: 2, read_timeout: 10s,
    allow_list: [live_people, live_contacts, live_values],
    masking: { salt: pepper, rules: [
        { table: live_people, column: email, action: redact }, { table: live_people, column: code, action: hash }] }";

fn dsn(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}"))
}

fn exact_values() -> Value {
    json!([
        "12345678901234567890.1234567891",
        "9007199254740993",
        0.1,
        "2024-02-29 23:59:59.123456",
        "0x00ff",
        "naïve 注文"
    ])
}

#[test]
#[ignore = "needs HEIMDALL_TEST_MSSQL_DSN"]
fn sql_server() {
    suite("mssql", &dsn("HEIMDALL_TEST_MSSQL_DSN"));
}

#[test]
#[ignore = "needs HEIMDALL_TEST_ORACLE_DSN"]
fn oracle() {
    suite("oracle", &dsn("HEIMDALL_TEST_ORACLE_DSN"));
}

#[test]
#[ignore = "needs HEIMDALL_TEST_COCKROACH_DSN"]
fn cockroachdb() {
    suite("cockroachdb", &dsn("HEIMDALL_TEST_COCKROACH_DSN"));
}

/// Keeps the suite itself in working order.
#[test]
fn postgresql() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(include_str!("live/cockroachdb.sql"));
    suite("postgres", &database.dsn());
}

fn suite(engine: &str, dsn: &str) {
    let setup = configured(&[entry("db", engine, dsn, RULES), entry("hasty", engine, dsn, "read_timeout: 2s")]);
    assert_contains(&setup.run(&["--verify"]).stderr, "\"tables\": 3");
    let server = setup.start();
    let inspected = server.call("inspect_db", json!({})).ok().structured.to_string().to_lowercase();
    assert_contains(&inspected, r#""primary_key":["id"]"#);
    assert!(inspected.matches("\"redact\"").count() == 2 && !inspected.contains("live_hidden"), "{inspected}");

    let hash = hex::encode(Sha256::digest("pepperCANARY-1"));
    for (sql, params, rows, truncated) in [
        ("SELECT * FROM live_people WHERE id = $1", json!([1]), json!([[1, "Ada", "[REDACTED]", hash]]), false),
        ("SELECT contact FROM live_contacts WHERE name = $1", json!(["Bo"]), json!([["[REDACTED]"]]), false),
        ("SELECT id FROM live_people ORDER BY id", json!([]), json!([[1], [2]]), true),
        ("SELECT id FROM live_people WHERE id < 0", json!([]), json!([]), false),
        ("SELECT * FROM live_values", json!([]), json!([exact_values()]), false),
    ] {
        let reply = server.call("read_db", json!({"sql": sql, "params": params})).ok();
        assert_eq!((&reply["rows"], &reply["truncated"]), (&rows, &json!(truncated)), "{sql}");
    }
    assert_ne!(server.read("EXPLAIN SELECT * FROM live_values").ok()["rows"], json!([]));
    assert_contains(&server.read("SELECT id FROM live_people WHERE email LIKE 'a%'").error().to_lowercase(), "email");
    server.read("SELECT * FROM live_hidden").error();
    let export = json!({"sql": "SELECT * FROM live_people", "save_as": "people.csv"});
    assert_eq!(server.call("read_db", export).ok()["row_count"], 3);

    let insert = json!({"sql": "INSERT INTO live_people (id, name) VALUES ($1, $2)", "params": [9, "it's"]});
    assert_eq!(server.call("task_db", insert.clone()).ok()["affected"], 1);
    let duplicate = server.call("task_db", insert);
    assert_eq!(server.task("DELETE FROM live_people WHERE name = 'it''s'").ok()["affected"], 1);
    assert_contains(duplicate.error(), "the database answered");

    let endless = super::statements::endless().replace("people ", "live_people ");
    assert_contains(server.call("read_hasty", json!({"sql": endless})).error(), "read_timeout");
    assert_eq!(server.read("SELECT count(*) FROM live_people").ok()["rows"], json!([[3]]));
}
