//! The twins differ only in the length of a masked value, which shares a row or an index entry with a clear one.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Twins;
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

const SETTINGS: &str =
    "allowed_operations: [SELECT, INSERT, UPDATE], masking: { rules: [{ table: t, column: pin, action: redact }] }";

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    (0..bytes.div_ceil(64)).map(|at| hex::encode(Sha256::digest(at.to_string()))).collect::<String>()[..bytes].into()
}

fn twins(engine: Engine, schema: &str) -> Option<Twins> {
    let row = |twin| format!("INSERT INTO t (id, note, pin) VALUES (1, 'a', '{}');", noise(if twin { 400 } else { 9 }));
    Twins::new(engine, SETTINGS, |twin| format!("{schema}; {}", row(twin)))
}

/// Unguarded, the write fits in one twin alone.
#[track_caller]
fn assert_tells(twins: &Twins, write: &str) {
    let fits = twins.databases.each_ref().map(|database| database.direct(&format!("BEGIN; {write}; ROLLBACK")).is_ok());
    assert_eq!(fits, [true, false]);
}

#[test]
fn postgres_does_not_tell_a_length_by_what_fits_beside_it() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, note text, pin varchar(400), free text)";
    for (more, bytes) in [
        ("CREATE INDEX ON t (note, pin)", 2_400),
        ("CREATE INDEX ON t (note) INCLUDE (pin)", 2_400),
        ("CREATE INDEX ON t (lower(note), pin)", 2_400),
        ("CREATE INDEX ON t ((CASE WHEN id > 0 THEN note END), pin)", 2_400),
        ("CREATE INDEX ON t (note) WHERE length(pin) > 9", 3_000),
    ] {
        let Some(twins) = twins(Engine::Postgres, &format!("{table}; {more}")) else { return };
        let long = noise(bytes);
        let update = |value: &str| format!("UPDATE t SET note = {value} WHERE id = 1");
        assert_tells(&twins, &update(&format!("'{long}'")));
        for sql in [
            update(&format!("'{long}'")),
            format!("UPDATE t SET (free, note) = ('', '{long}') WHERE id = 1"),
            format!("INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET note = '{long}'"),
        ] {
            assert_contains(
                twins.ask(Server::task, &sql).error(),
                "`note` could reveal the length of the masked column `t.pin`",
            );
        }
        let bound = |text: &str| twins.servers[0].call("task_db", json!({"sql": update("$1"), "params": [text]}));
        assert_contains(bound(&long).error(), "could reveal the length");
        twins.ask(Server::task, &format!("UPDATE t SET free = '{long}' WHERE id = 1")).ok();
        assert_contains(twins.ask(Server::task, &update("free")).error(), "22001");
        bound("b").ok();
        for (value, stored) in [("'c'", "c"), ("upper(note) || ' '", "C "), ("note || id", "C 1")] {
            twins.ask(Server::task, &update(value)).ok();
            assert_eq!(twins.databases[1].value("SELECT note FROM t"), stored);
        }
    }
}

#[test]
fn nothing_is_written_beside_values_that_could_fill_the_room() {
    // The masked value takes most of the entry, or else a clear one beside it does.
    for (pin_type, free, pins) in [("text", 0, [2_000, 2_600]), ("varchar(400)", 2_200, [9, 400])] {
        let script = |twin| {
            format!(
                "CREATE TYPE mood AS ENUM ('a', 'b'); CREATE TABLE t (id int, m mood, note text, free text, pin {pin_type});
                CREATE INDEX ON t (m, note, free, pin); INSERT INTO t VALUES (1, 'a', '', '{}', '{}');",
                noise(free),
                noise(pins[usize::from(twin)])
            )
        };
        let Some(twins) = Twins::new(Engine::Postgres, SETTINGS, script) else { return };
        let sql = format!("UPDATE t SET note = '{}' WHERE id = 1", noise(300));
        assert_tells(&twins, &sql);
        assert_contains(twins.ask(Server::task, &sql).error(), "`note` could reveal the masked column `t.pin`");
        assert_eq!(twins.ask(Server::task, "UPDATE t SET m = 'b' WHERE id = 1").ok()["affected"], 1);
    }
}

#[test]
fn a_value_that_stays_in_its_row_is_limited() {
    let schema = "CREATE TABLE t (id int, note text, pin varchar(400));
        ALTER TABLE t ALTER note SET STORAGE PLAIN, ALTER pin SET STORAGE PLAIN";
    let Some(twins) = twins(Engine::Postgres, schema) else { return };
    let update = |bytes| format!("UPDATE t SET note = '{}' WHERE id = 1", noise(bytes));
    assert_tells(&twins, &update(7_900));
    assert_contains(twins.ask(Server::task, &update(7_900)).error(), "could reveal the length");
    twins.ask(Server::task, &update(6_000)).ok();
}

#[test]
fn a_redacted_column_does_not_measure_another() {
    let settings = SETTINGS.replace("rules: [", "rules: [{ table: t, column: note, action: redact }, ");
    let script = |twin| {
        let pin = noise(if twin { 400 } else { 9 });
        format!(
            "CREATE TABLE t (note text, pin varchar(400), n int); CREATE INDEX ON t (note, pin); INSERT INTO t VALUES ('', '{pin}');"
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, &settings, script) else { return };
    let sql = format!("UPDATE t SET note = '{}' WHERE 1 = 1", noise(2_400));
    assert_tells(&twins, &sql);
    assert_contains(twins.ask(Server::task, &sql).error(), "writing `t.note` could reveal");
    twins.ask(Server::task, "UPDATE t SET n = 1 WHERE 1 = 1").ok();
}

#[test]
fn a_limited_column_keeps_its_type() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        r#"CREATE TYPE "Some role" AS ENUM ('a', 'b'); CREATE TABLE t (role "Some role", n numeric, tags text[], pin varchar(9));
        CREATE INDEX ON t (role, n, pin); CREATE INDEX ON t (tags, pin); INSERT INTO t VALUES ('a', 1.50, '{x}', '');"#,
    );
    let sql = "UPDATE t SET role = coalesce('b', role), n = n + 1, tags = tags || ARRAY['y z'] WHERE 1 = 1";
    database.serve(SETTINGS).task(sql).ok();
    assert_eq!(database.value("SELECT concat(role, n, tags) FROM t"), r#"b2.50{x,"y z"}"#);
}

#[test]
fn a_limited_column_is_assigned_as_it_is_unguarded() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE DOMAIN code AS varchar(500); CREATE DOMAIN amount AS numeric CHECK (VALUE > 0);
        CREATE TABLE t (c code, tags varchar(3)[], counts int[], n amount, note text, doc jsonb, pin varchar(400));
        CREATE INDEX ON t (c, pin); CREATE INDEX ON t (tags, pin); CREATE INDEX ON t (counts, pin);
        CREATE INDEX ON t (n, pin); CREATE INDEX ON t (note, pin); CREATE INDEX ON t USING gin (doc) WHERE pin > '';
        INSERT INTO t SELECT 'abc', '{a}', '{1}', 1234.5678, '', '{}', 'p' FROM generate_series(1, 2);",
    );
    let server = database.serve(SETTINGS);
    let update = |assignment: &str| server.task(&format!("UPDATE t SET {assignment} WHERE 1 = 1"));
    for too_long in ["c = c || repeat('x', 500)", "tags = ARRAY['abcdef']"] {
        assert_contains(update(too_long).error(), "22001");
    }
    update("counts = ARRAY[4.5], n = n / 7 * (1 / 3.0), tags = ('{b}'), note = random()::text").ok();
    update("doc = doc || jsonb_build_object('bio', repeat('x', 5000))").ok();
    let stored = "SELECT concat(c, tags, counts, n = 1234.5678 / 7 * (1 / 3.0)) FROM t";
    assert_eq!(database.value(stored), "abc{b}{5}t");
    assert_eq!(database.value("SELECT count(DISTINCT note) FROM t"), "2");
}

#[test]
fn a_long_value_cannot_come_through_a_foreign_key() {
    let schema = "CREATE TABLE k (name text PRIMARY KEY); INSERT INTO k VALUES ('a');
        CREATE TABLE t (id int, note text REFERENCES k ON UPDATE CASCADE, pin varchar(400));
        ALTER TABLE t ALTER note SET STORAGE PLAIN, ALTER pin SET STORAGE PLAIN";
    let Some(twins) = twins(Engine::Postgres, schema) else { return };
    let sql = format!("UPDATE k SET name = '{}' WHERE 1 = 1", "a".repeat(7_900));
    assert_tells(&twins, &sql);
    assert_contains(twins.ask(Server::task, &sql).error(), "`name` could reveal the length");
    assert_eq!(twins.ask(Server::task, "UPDATE k SET name = 'b' WHERE 1 = 1").ok()["affected"], 1);
}

#[test]
fn mysql_limits_only_a_row_that_can_overflow() {
    let names: Vec<_> = (0..10).map(|at| format!("c{at}")).collect();
    let columns = names.iter().map(|name| format!("{name} TEXT")).collect::<Vec<_>>().join(", ");
    let values = names.iter().map(|name| format!("{name} = '{}'", noise(780))).collect::<Vec<_>>().join(", ");
    let fill = format!("UPDATE t SET {values} WHERE id = 1");
    for engine in [Engine::MariaDb, Engine::MySql] {
        let table = |format: &str| {
            format!(
                "SET innodb_strict_mode = 0; CREATE TABLE t (id INT PRIMARY KEY, note TEXT, pin TEXT, {columns}) ROW_FORMAT = {format}"
            )
        };
        let Some(compact) = twins(engine, &table("COMPACT")) else { continue };
        assert_tells(&compact, &fill);
        for sql in [&fill, "UPDATE t SET note = 'b' WHERE id = 1"] {
            assert_contains(compact.ask(Server::task, sql).error(), "could reveal the masked column `t.pin`");
        }
        assert_eq!(compact.ask(Server::task, "UPDATE t SET id = 1 WHERE id = 1").ok()["affected"], 1);
        assert_eq!(twins(engine, &table("DYNAMIC")).unwrap().ask(Server::task, &fill).ok()["affected"], 1);
    }
}

#[test]
fn sqlite_keeps_a_row_far_from_its_limit() {
    let database = Database::create(Engine::Sqlite).unwrap();
    // Many columns make each one's share small enough to try.
    let more: String = (0..97).map(|at| format!(", c{at}")).collect();
    database.execute(&format!(
        "CREATE TABLE t (id INTEGER, note TEXT, pin TEXT{more}); INSERT INTO t (id, pin) VALUES (1, 'b');"
    ));
    let server = database.serve(SETTINGS);
    assert_contains(server.task("UPDATE t SET note = zeroblob(4000001) WHERE id = 1").error(), "SQLite error 18");
    for value in ["zeroblob(4000000)", "'a'", "note || 'b'"] {
        server.task(&format!("UPDATE t SET note = {value} WHERE id = 1")).ok();
    }
    server.task("UPDATE t SET (id, note) = (SELECT 2, upper(t.note)) WHERE id = 1").ok();
    assert_eq!(database.value("SELECT typeof(id) || id || note FROM t"), "integer2AB");
}
