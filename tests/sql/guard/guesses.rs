//! Writes that put a guess where a hash, a new view or a foreign key tests it, and their harmless neighbours.

use serde_json::json;

use super::revealing_writes::SETTINGS;
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

pub const TELLS: &str = "could reveal the masked column";
const HIDDEN: &str = "could reveal rows that `v` leaves out";

/// Each write comes with a part of its refusal, or with nothing if it must run.
pub fn check(engines: &[Engine], settings: &str, script: &str, writes: &[(&str, &str)]) {
    for database in engines.iter().copied().filter_map(Database::create) {
        database.execute(script);
        let server = database.serve(settings);
        for (sql, refusal) in writes {
            println!("on {:?}: {sql}", database.engine);
            match (server.task(sql), *refusal) {
                (reply, "") => assert!(!reply.is_error, "{}", reply.text),
                (reply, _) => assert_contains(reply.error(), refusal),
            }
        }
    }
}

#[test]
fn a_null_that_the_engine_replaces_excuses_no_key() {
    let settings = "allowed_operations: [SELECT, INSERT, DELETE], allow_list: [v, t]";
    let script = "CREATE TABLE hid (team INTEGER, id INTEGER, PRIMARY KEY (team, id));
        CREATE VIEW v AS SELECT team, id FROM hid WHERE id = 1;
        CREATE TABLE t (team INTEGER NOT NULL DEFAULT 1, o INTEGER, FOREIGN KEY (team, o) REFERENCES hid (team, id));";
    let harmless = ("INSERT INTO t VALUES (1, NULL)", "");
    check(&[Engine::Sqlite], settings, script, &[("INSERT OR REPLACE INTO t VALUES (NULL, 7)", HIDDEN), harmless]);
    let writes = [("INSERT IGNORE INTO t VALUES (NULL, 7)", HIDDEN), harmless];
    check(&[Engine::MySql, Engine::MariaDb], settings, script, &writes);
}

#[test]
fn a_views_hash_rule_hashes_no_guess() {
    let settings =
        SETTINGS.replace("t, column: pin, action: redact }]", "v, column: pin, action: hash }], salt: pepper");
    let script = "CREATE TABLE t (id INTEGER, pin TEXT); CREATE VIEW v AS SELECT id, lower(pin) AS pin FROM t;";
    let writes = [("INSERT INTO t VALUES (1, 'guess')", TELLS), ("INSERT INTO t (id) VALUES (1)", "")];
    check(&Engine::ALL, &settings, script, &writes);
}

#[test]
fn a_string_or_a_type_names_no_column() {
    let script = r"CREATE TABLE t (id INTEGER, kind VARCHAR(9), code VARCHAR(9), n INTEGER, pin INTEGER,
        is_pin BOOLEAN GENERATED ALWAYS AS (kind = 'pin') STORED, CHECK (kind IN ('pin', 'key')),
        CHECK (code NOT LIKE 'o''x.*'), CHECK (code <> 'a''a' OR n < pin OR code <> 'b''b'));";
    let writes = [("UPDATE t SET kind = 'key' WHERE id = 1", ""), ("UPDATE t SET n = 1 WHERE id = 1", TELLS)];
    check(&Engine::ALL, SETTINGS, script, &writes);
    let script = r"CREATE TABLE text (a varchar(9) CHECK (a <> ''), b varchar(9), text varchar(9),
        CHECK (b <> '\' OR text > b OR b <> '\\\')); CREATE UNIQUE INDEX ON text (lower(a));";
    let writes = [("UPDATE text SET a = 'a' WHERE 1 = 1", ""), ("UPDATE text SET b = 'a' WHERE 1 = 1", TELLS)];
    check(&[Engine::Postgres], &SETTINGS.replace("t, column: pin", "text, column: text"), script, &writes);
}

#[test]
fn a_hidden_key_is_taken_whole_from_its_view() {
    let settings = "allowed_operations: [SELECT, INSERT, UPDATE], allow_list: [v, t, g, p]";
    let hidden = "CREATE TABLE hid (team INTEGER, id INTEGER UNIQUE, PRIMARY KEY (team, id));
        INSERT INTO hid VALUES (1, 1), (2, 7); CREATE VIEW v AS SELECT team, id FROM hid WHERE team = 1;";
    let script =
        format!("{hidden} CREATE TABLE t (team INTEGER, o INTEGER, FOREIGN KEY (team, o) REFERENCES hid (team, id));");
    let writes = [
        ("INSERT INTO t SELECT team, id FROM v", ""),
        ("INSERT INTO t VALUES (2, NULL)", ""),
        ("INSERT INTO t VALUES (2, NULL), (2, 7)", HIDDEN),
        ("INSERT INTO t SELECT id, team FROM v", HIDDEN),
        ("INSERT INTO t SELECT 2, id FROM v", HIDDEN),
        ("INSERT INTO t SELECT a.team, b.id FROM v a, v b", HIDDEN),
        ("UPDATE t SET o = (SELECT id FROM v) WHERE 1 = 1", HIDDEN),
    ];
    check(&Engine::ALL, settings, &script, &writes);

    let table = "CREATE TABLE g (n INTEGER, m INTEGER GENERATED ALWAYS AS (n + 1) STORED, o INTEGER, FOREIGN KEY";
    let writes = [("INSERT INTO g (n) VALUES (6)", HIDDEN), ("INSERT INTO g (o) VALUES (6)", "")];
    let script = format!("{hidden} {table} (m) REFERENCES hid (id));");
    check(&[Engine::Sqlite, Engine::Postgres, Engine::MySql], settings, &script, &writes);
    let writes =
        [("INSERT IGNORE INTO g SELECT 1, id, 7 FROM v", HIDDEN), ("INSERT INTO g VALUES (1, NULL, NULL)", "")];
    check(&[Engine::MariaDb], settings, &format!("{hidden} {table} (o) REFERENCES hid (id));"), &writes);
    let script = format!(
        "{hidden} CREATE TABLE p (n int, o int) PARTITION BY LIST (n);
        CREATE TABLE p1 PARTITION OF p (FOREIGN KEY (o) REFERENCES hid (id)) DEFAULT;"
    );
    let writes = [("INSERT INTO p VALUES (1, 7)", HIDDEN), ("INSERT INTO p SELECT 1, id FROM v", "")];
    check(&[Engine::Postgres], settings, &script, &writes);
}

#[test]
fn a_parameter_marks_a_row_as_deleted_unless_it_is_null() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (pin INTEGER, gone DATE); CREATE UNIQUE INDEX i ON t (pin) WHERE gone IS NULL;
            INSERT INTO t VALUES (1, NULL);",
        );
        let server = database.serve(SETTINGS);
        let set = |to| server.call("task_db", json!({"sql": "UPDATE t SET gone = $1 WHERE 1 = 1", "params": [to]}));
        assert_eq!(set(Some("2020-01-01")).ok()["affected"], 1);
        assert_contains(set(None).error(), "may be NULL");
    }
}

#[test]
fn a_view_that_is_added_or_changed_bars_a_guess_before_it_is_read() {
    let (guess, view) = ("UPDATE t SET n = 7 WHERE id = 1", "CREATE VIEW v AS SELECT id FROM t WHERE");
    for (before, change) in [(String::new(), ""), (format!("{view} n = id"), "DROP VIEW v;")] {
        for database in super::loaded(&Engine::ALL, &format!("CREATE TABLE t (id int, n int, pin int); {before}")) {
            let server = database.serve(SETTINGS);
            server.task(guess).ok();
            database.execute(&format!("{change} {view} n = pin"));
            assert_contains(server.task(guess).error(), TELLS);
        }
    }
}

#[test]
fn so_does_a_masked_child_that_the_views_other_table_gains() {
    let script = "CREATE TABLE t (pin int); CREATE TABLE p (pin int); CREATE TABLE o (n int);
        CREATE VIEW v AS SELECT n FROM o JOIN p ON pin = n";
    for database in super::loaded(&[Engine::Postgres], script) {
        let (server, guess) = (database.serve(SETTINGS), "INSERT INTO o VALUES (1)");
        server.task(guess).ok();
        database.execute("ALTER TABLE t INHERIT p");
        assert_contains(server.task(guess).error(), TELLS);
    }
}
