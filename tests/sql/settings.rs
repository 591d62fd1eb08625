//! The `databases` section, `--verify` and the standalone worker.

use serde_json::{Value, json};

use super::fixtures::{Database, Engine, configured, entry, free_port};
use super::statements::{MASKS, PEOPLE, WRITER};
use crate::support::{Finished, Setup, assert_contains, binary};

#[test]
fn a_full_configuration_gives_its_tools_and_resources() {
    let setup = Setup::new().config(
        r#"
version: "1.0"
server: { port: 3000, log_level: "info" }
defaults: { read_timeout: "1m30s", max_rows: 2 }
databases:
  - id: "finance_db"
    type: "sqlite"
    dsn: "file:./${NAME}.db"
    allowed_operations: [SELECT, insert]
    allow_list: [people]
    masking:
      salt: 1.10
      rules: [{ table: people, column: code, action: hash }]
    resources:
      - { name: daily_summary, description: "Who is there", sql: "SELECT name, code FROM people ORDER BY id" }
  - { id: inbox, type: sqlite, dsn: shop.db, allowed_operations: [INSERT] }
"#,
    );
    rusqlite::Connection::open(setup.root().join("shop.db")).unwrap().execute_batch(PEOPLE).unwrap();
    let server = setup.env("NAME", "shop").start();
    let names = server.tool_names().into_iter().filter(|name| name.ends_with("_db") || name.ends_with("_inbox"));
    assert_eq!(
        names.collect::<Vec<_>>(),
        ["inspect_finance_db", "read_finance_db", "task_finance_db", "inspect_inbox", "task_inbox"]
    );
    assert_contains(&server.result("resources/list", json!({})).to_string(), r#""finance-db://daily_summary""#);
    let read = server.result("resources/read", json!({"uri": "finance_db://daily_summary"}));
    let table: Value = serde_json::from_str(read["contents"][0]["text"].as_str().unwrap()).unwrap();
    let hash = hex::encode(<sha2::Sha256 as sha2::Digest>::digest("1.10CANARY-1"));
    assert_eq!(table, json!({"columns": ["name", "code"], "rows": [["Ada", hash], ["Bo", null]], "truncated": true}));
}

#[test]
fn a_wrong_setting_is_named_and_the_dsn_is_not_shown() {
    const DSN: &str = "postgres://u:sesame@127.0.0.1:1/d";
    let with = |settings| entry("db", "postgres", DSN, settings);
    for (entries, expected) in [
        (entry("db", "postgres", "postgres://u:${NO_SUCH}@127.0.0.1/d", ""), "NO_SUCH is not set"),
        (entry("db", "mongo", DSN, ""), "`type` must be one of sqlite"),
        (entry("a.b", "postgres", DSN, ""), "an id is 1 to"),
        (entry(&"x".repeat(50), "postgres", DSN, ""), "an id is 1 to"),
        (entry("file", "postgres", DSN, ""), "`read_file`"),
        (entry("workspace", "postgres", DSN, ""), "workspace://"),
        (format!("{}, {}", with(""), entry("DB", "postgres", DSN, "")), "another database has this id"),
        (with("allowed_operations: [DROP]"), "must be one of SELECT, INSERT, UPDATE, DELETE"),
        (with("allowlist: [a]"), "did you mean `allow_list`?"),
        (with("read_timeout: 5"), "with its unit"),
        (with("masking: { rules: [{ table: a, column: b, action: hash }] }"), "`a.b` is hashed but there is no salt"),
        (with("resources: [{ name: schema, sql: SELECT 1 }]"), "other than `schema`"),
    ] {
        let finished = configured(&[entries]).run(&[]);
        assert_contains(&finished.stderr, expected);
        assert!(finished.code == Some(1) && !finished.stderr.contains("sesame"), "{finished:?}");
    }
}

#[test]
fn jobs_are_refused_a_folder_with_a_sqlite_file_or_a_dsn_in_it() {
    let setup = Setup::new();
    let (shared, inside) =
        (setup.file("shared/other.txt", "fine").with_file_name(""), setup.workspace_file("in.db", ""));
    let readable = format!("sandbox: {{ readable: [{}] }}\n", shared.display());
    let sqlite = |path: &std::path::Path| format!("databases: [{}]", entry("db", "sqlite", path.to_str().unwrap(), ""));
    let postgres = format!("databases: [{}]", entry("db", "postgres", "postgres://u:p@127.0.0.1:1/d", ""));
    for (config, text, expected) in [
        ("a.yaml", format!("{readable}{}", sqlite(&setup.file("private.db", ""))), None),
        ("a.yaml", sqlite(&inside), Some("in.db")),
        ("a.yaml", format!("{readable}{}", sqlite(&setup.file("shared/open.db", ""))), Some("open.db")),
        ("shared/a.yaml", format!("{readable}{postgres}"), Some("shared/a.yaml")),
    ] {
        let finished = setup.run(&["--config", setup.file(config, text).to_str().unwrap(), "run", "bash", "echo ran"]);
        assert_eq!(finished.stdout, if expected.is_some() { "" } else { "ran\n" }, "{finished:?}");
        assert_contains(&finished.stderr, expected.unwrap_or_default());
    }
}

#[test]
fn verify_reports_each_database() {
    let databases: Vec<_> = Database::on_each_engine().inspect(|database| database.execute(PEOPLE)).collect();
    let healthy = databases.iter().map(|database| database.entry(&format!("{:?}", database.engine), MASKS));
    let finished = configured(&healthy.collect::<Vec<_>>()).run(&["-verify"]);
    assert_eq!((finished.code, &*finished.stdout), (Some(0), ""), "{}", finished.stderr);
    let report: Value = serde_json::Deserializer::from_str(&finished.stderr).into_iter().next().unwrap().unwrap();
    for (entry, database) in report["databases"].as_array().unwrap().iter().zip(&databases) {
        assert_eq!((&entry["healthy"], &entry["tables"]), (&json!(true), &json!(1)));
        assert_eq!(entry["warnings"].to_string().contains("superuser"), database.engine != Engine::Sqlite);
    }

    let sqlite = &databases[0];
    for (broken, expected) in [
        (sqlite.entry("bad", "masking: { rules: [{ table: people, column: emial, action: redact }] }"), "emial"),
        (sqlite.entry("bad", "resources: [{ name: wipe, sql: DELETE FROM people }]"), "the resource `wipe` is refused"),
        (entry("bad", "mysql", &format!("u:sesame@tcp(127.0.0.1:{})/d", free_port()), ""), "Connection refused"),
    ] {
        let finished = configured(&[sqlite.entry("good", ""), broken]).run(&["--verify"]);
        assert_contains(&finished.stderr, expected);
        assert_contains(&finished.stderr, "1 of 2 databases healthy");
        assert!(finished.code == Some(1) && !finished.stderr.contains("sesame"), "{finished:?}");
    }
}

#[test]
fn the_standalone_worker_guards_and_masks_too() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::create) {
        database.execute(PEOPLE);
        let setup = configured(&[database.entry("db", &format!("{MASKS}, {WRITER}"))]);
        let run = |arguments: &[&str], stdin: &str| {
            let mut command = setup.program(binary("heimdall-worker-sql"));
            Finished::of(command.arg("--config").arg(setup.root().join("heimdall.yaml")).args(arguments), stdin)
        };
        let traced = run(&["--database", "db", "--trace", "--params", "[1]"], "SELECT email FROM people WHERE id = $1");
        assert_eq!(traced.ok(), "{\"columns\":[\"email\"],\"rows\":[[\"[REDACTED]\"]],\"truncated\":false}\n");
        assert_contains(&traced.stderr, "< Done(");
        assert!(!traced.stderr.contains("pepper") && !traced.stderr.contains(&database.dsn()), "{}", traced.stderr);
        assert_eq!(run(&["-c", "DELETE FROM people WHERE id = 1"], "").code, Some(1));
        assert_eq!(run(&["--write", "-c", "DELETE FROM people WHERE id = 1"], "").ok(), "{\"affected\":1}\n");
        assert_contains(&run(&["--database", "other", "-c", "SELECT 1"], "").stderr, "one of its ids: db");
    }
}
