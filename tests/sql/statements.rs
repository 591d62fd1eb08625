//! What a read or a write answers, and how it is stopped.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::fixtures::{Database, Engine};
use crate::support::{Setup, assert_contains, wait_until};

pub const PEOPLE: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, name VARCHAR(40), email VARCHAR(40), code VARCHAR(40));
INSERT INTO people VALUES (1, 'Ada', 'ada.CANARY@example.org', 'CANARY-1'), (2, 'Bo', NULL, NULL), (3, 'Cy', 'CANARY', 'CANARY-3');";
pub const MASKS: &str = "masking: { salt: pepper, rules: [
    { table: people, column: email, action: redact }, { table: people, column: code, action: hash }] }";
pub const WRITER: &str = "allowed_operations: [SELECT, INSERT, UPDATE, DELETE]";

/// 3 to the power of 30 rows to look at.
pub fn endless() -> String {
    let tables: Vec<_> = (0..30).map(|index| format!("people endless{index}")).collect();
    format!("SELECT max(endless0.id + endless29.id) FROM {}", tables.join(" CROSS JOIN "))
}

/// How many such statements the server is running in this database. SQLite has no server to ask.
pub fn running(database: &Database) -> Option<u32> {
    let sql = match database.engine {
        Engine::Sqlite => return None,
        Engine::Postgres => {
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query"
        }
        _ => "SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO",
    };
    database.value(&format!("{sql} LIKE CONCAT('%end', 'less29%')")).parse().ok()
}

#[test]
fn reads_are_capped_and_masked() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve(&format!("max_rows: 2, {MASKS}"));
        let hash = hex::encode(Sha256::digest("pepperCANARY-1"));
        assert_eq!(
            server.read("SELECT * FROM people ORDER BY id").ok().structured,
            json!({
                "columns": ["id", "name", "email", "code"],
                "rows": [[1, "Ada", "[REDACTED]", hash], [2, "Bo", "[REDACTED]", null]],
                "truncated": true,
            })
        );
        for (sql, rows, truncated) in [
            ("SELECT id FROM people WHERE id < 3", 2, false),
            ("SELECT id FROM people WHERE id < 0", 0, false),
            ("SELECT id FROM people WHERE name <> 'a;b' LIMIT 3", 2, true),
            ("SELECT a.id FROM people a, people b UNION ALL SELECT id FROM people", 2, true),
        ] {
            let reply = server.read(sql).ok();
            assert_eq!(
                (reply["rows"].as_array().unwrap().len(), &reply["truncated"]),
                (rows, &json!(truncated)),
                "{sql}"
            );
            assert_eq!(reply["columns"], json!(["id"]), "{sql}");
        }
        let arguments = json!({"sql": "SELECT a.id FROM people a, people b LIMIT $1", "params": [9]});
        assert_eq!(server.call("read_db", arguments).ok()["truncated"], true);
        assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
    }
}

#[test]
fn writes_count_their_rows_and_a_failed_one_changes_nothing() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve(&format!("max_rows: 1, {WRITER}"));
        assert_eq!(server.task("UPDATE people SET name = 'Ada' WHERE id < 3").ok().structured, json!({"affected": 2}));
        assert_contains(server.task("INSERT INTO people (id) VALUES (4), (1)").error(), "the database answered: ");
        assert_eq!(database.value("SELECT count(*) FROM people"), "3");
        if database.engine != Engine::MySql {
            let arguments = json!({"sql": "INSERT INTO people (id) VALUES ($1), (6), (7) RETURNING id", "params": [5]});
            let expected = json!({"affected": 3, "columns": ["id"], "rows": [[5]], "truncated": true});
            assert_eq!(server.call("task_db", arguments).ok().structured, expected);
            assert_eq!(database.value("SELECT count(*) FROM people"), "6");
        }
    }
}

#[test]
fn an_allowed_function_still_cannot_write_in_a_read() {
    for database in Database::on_each_engine().filter(|database| database.engine != Engine::Sqlite) {
        database.execute(PEOPLE);
        database.execute(match database.engine {
            Engine::Postgres => "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM people; SELECT 1'",
            _ => "DELIMITER //\nCREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM people; RETURN 1; END//",
        });
        let server = database.serve(&format!("allowed_functions: [wipe], {WRITER}"));
        assert_contains(
            &server.read("SELECT wipe()").error().to_lowercase().replace('-', " "),
            "read only transaction",
        );
        assert_eq!(database.value("SELECT count(*) FROM people"), "3");
    }
}

#[test]
fn a_timeout_stops_the_statement_on_the_server() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve("read_timeout: 2s");
        assert_contains(server.read(&endless()).error(), "stopped at this database's read_timeout of 2s");
        wait_until("the statement is gone", || running(&database).is_none_or(|count| count == 0));
        wait_until("a read works", || server.read("SELECT count(*) FROM people")["rows"] == json!([[3]]));
    }
}

#[test]
fn a_slow_statement_holds_up_no_other_and_can_be_cancelled() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve(&format!("read_timeout: 1h, {WRITER}"));
        let slow = server.send("read_db", json!({"sql": endless()}));
        let is_locked = || {
            let connection = database.sqlite();
            connection.busy_timeout(std::time::Duration::ZERO).unwrap();
            connection.execute_batch("BEGIN EXCLUSIVE; ROLLBACK").is_err()
        };
        let is_running = || running(&database).map_or_else(is_locked, |count| count > 0);
        wait_until("the statement runs", is_running);
        assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
        server.cancel(slow);
        wait_until("the statement is gone", || !is_running());
        assert_eq!(server.task("DELETE FROM people WHERE id = 1").ok()["affected"], 1);
    }
}

#[test]
fn a_long_result_fits_the_output_limit_and_names_a_file_with_all_of_it() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server =
        Setup::new().config(format!("limits: {{ output: 2KiB }}\ndatabases: [{}]", database.entry("db", ""))).start();
    let reply = server
        .read("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i FROM n")
        .ok();
    assert!(reply.text.len() <= 2048 && reply.structured.to_string().len() <= 2048, "{}", reply.result);
    assert_eq!((&reply["rows"][0], &reply["truncated"], &reply["row_count"]), (&json!([1]), &json!(true), &json!(900)));
    assert_contains(&reply.text, "[900]");
    let file = reply.text.split_once("all of it is in ").unwrap().1.split([' ', ']', '\n']).next().unwrap();
    assert_eq!(server.bash(&format!("grep -c '^\\[[0-9]' {file}")).ok()["stdout"], "900\n");
}

#[test]
fn a_repeated_read_answers_as_a_new_one_would() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (1);
        CREATE FUNCTION moment() RETURNS timestamptz LANGUAGE sql STABLE AS $$ SELECT 'now'::timestamptz $$;
        CREATE VIEW v AS SELECT moment();",
    );
    let server = database.serve("");
    let rows = |sql: &str| server.read(sql).ok()["rows"].clone();
    for sql in ["SELECT now() FROM t", "SELECT CAST('now' AS timestamptz) FROM t", "SELECT * FROM v"] {
        assert_ne!(rows(sql), rows(sql), "{sql}");
    }
    assert_eq!(rows("SELECT * FROM t"), json!([[1]]));
    for (change, expected) in [
        ("ALTER TABLE t ADD m int DEFAULT 2", json!([[1, 2]])),
        ("ALTER TABLE t ALTER n TYPE text", json!([["1", 2]])),
        ("ALTER TABLE t RENAME TO old; CREATE TABLE t AS SELECT 'new' AS n, 3 AS m", json!([["new", 3]])),
    ] {
        database.execute(change);
        assert_eq!(rows("SELECT * FROM t"), expected, "{change}");
    }
    // More than are kept prepared.
    for number in (0..70).chain((0..70).rev()) {
        assert_eq!(rows(&format!("SELECT {number} FROM t")), json!([[number]]));
    }
    let echo = |value| server.call("read_db", json!({"sql": "SELECT $1", "params": [value]})).ok()["rows"].clone();
    for value in [json!(1), json!(2), json!(1_i64 << 40), json!(true), json!("a")] {
        assert_eq!(echo(value.clone()), json!([[value]]));
    }
}

#[test]
fn a_result_that_the_server_cuts_is_an_error() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3)");
        let server = database.serve("");
        let collected = |bytes| server.read(&format!("SELECT length(group_concat(repeat('x', {bytes}))) FROM t"));
        assert_eq!(collected(1000).ok()["rows"], json!([[3002]]));
        assert_contains(collected(500_000).error(), "group_concat_max_len");
        assert_contains(server.read("SELECT length(repeat('x', 100000000))").error(), "max_allowed_packet");
        server.read("SELECT 1").ok();
        let sql = "(SELECT length(group_concat(repeat('x', 500000))) FROM t a, t b GROUP BY a.n) LIMIT 50";
        assert_contains(database.serve("max_rows: 1").read(sql).error(), "group_concat_max_len");
        let many = "SELECT 1 FROM t a, t b, t c, t d, t e, t f, t g, t h, t i";
        let sql = format!("(SELECT length(repeat('x', 100000000 + n)) FROM t) UNION ALL ({many})");
        assert_contains(server.read(&sql).error(), "max_allowed_packet");
        let counted = |last| {
            let steps = format!("SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {last}");
            server.read(&format!("WITH RECURSIVE r (n) AS ({steps}) SELECT count(*) FROM r"))
        };
        assert_eq!(counted(900).ok()["rows"], json!([[900]]));
        assert_contains(counted(5000).error(), "recurs");
    }
}

#[test]
fn a_write_that_returns_too_much_is_rolled_back() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute("CREATE TABLE t (n int)");
    let server = database.serve("allowed_operations: [SELECT, INSERT]");
    let reply = server.task("INSERT INTO t SELECT generate_series(1, 64) RETURNING n, repeat('x', 1048576)");
    assert_contains(reply.error(), "rolled back");
    assert_eq!(database.value("SELECT count(*) FROM t"), "0");
}
