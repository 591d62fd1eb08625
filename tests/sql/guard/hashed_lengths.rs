//! The twins differ only in the length of a hashed value, which a query puts beside one that nearly fills the engine's row.

use serde_json::json;

use super::Twins;
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

const SETTINGS: &str =
    "allowed_operations: [SELECT, UPDATE], masking: { salt: pepper, rules: [{ table: t, column: pin, action: hash }] }";

fn twins(engine: Engine) -> Option<Twins> {
    Twins::new(engine, SETTINGS, |twin| {
        let pin = "7".repeat(if twin { 200 } else { 4 });
        format!("CREATE TABLE t (id INTEGER, pin VARCHAR(255)); INSERT INTO t VALUES (1, '{pin}');")
    })
}

/// Unguarded, the query fits in one twin alone.
#[track_caller]
fn assert_tells(twins: &Twins, sql: &str) {
    assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_ok()), [true, false]);
}

#[test]
fn sqlite_does_not_tell_a_length_by_what_sorts_beside_it() {
    let twins = twins(Engine::Sqlite).unwrap();
    let sql = "SELECT pin FROM t ORDER BY zeroblob(999999900 + id)";
    assert_tells(&twins, sql);
    for sql in [sql, "SELECT pin FROM t GROUP BY zeroblob(999999900 + id)"] {
        assert_contains(twins.ask(Server::read, sql).error(), "too big");
    }
    let reply = twins.ask(Server::task, "UPDATE t SET id = 1 WHERE id = 1 RETURNING pin, zeroblob(999999900)");
    assert_contains(reply.error(), "the length of the hashed column `t.pin`");
    twins.ask(Server::task, "UPDATE t SET id = replace(id, 1, 2) WHERE pin IS NOT NULL RETURNING id").ok();
    twins.ask(Server::task, "UPDATE t SET id = replace(id, 2, 1) WHERE id = 2 RETURNING *").ok();
}

#[test]
fn postgres_does_not_tell_a_length_by_the_size_of_a_row() {
    let Some(twins) = twins(Engine::Postgres) else { return };
    let copies = ["b"; 64].join(", ");
    let doubled: String =
        (1..=24).map(|n| format!(", c{n} AS (SELECT b || b AS b FROM c{} OFFSET 0)", n - 1)).collect();
    for sql in [
        format!("SELECT pin, {copies} FROM t, (SELECT repeat('x', 16777216) AS b OFFSET 0) z ORDER BY id + 1"),
        format!("WITH c0 AS (SELECT 'x' AS b){doubled} SELECT pin, {copies} FROM t, c24 ORDER BY id + 1"),
    ] {
        // The message counts the row's bytes.
        let [first, second] = twins.databases.each_ref().map(|database| database.direct(&sql).unwrap_err());
        assert_ne!(first, second);
        assert_contains(twins.ask(Server::read, &sql).error(), "invalid memory alloc request size");
    }
}

#[test]
fn mysql_does_not_tell_a_length_by_what_fits_its_sort_buffer() {
    let Some(twins) = twins(Engine::MySql) else { return };
    let beside = |bytes: usize| {
        let filled = format!("SELECT id, pin, json_array(repeat('x', {bytes})) AS b FROM t LIMIT 9");
        format!("SELECT pin, json_length(b) AS n FROM ({filled}) d ORDER BY -id")
    };
    let sql = beside((256 << 10) - 150);
    assert_tells(&twins, &sql);
    twins.ask(Server::read, &sql).ok();
    let sql = beside((32 << 20) - 150);
    assert_tells(&twins, &format!("SET sort_buffer_size = 32 << 20; {sql}"));
    assert_contains(twins.ask(Server::read, &sql).error(), "Out of sort memory");
}

#[test]
fn padding_changes_no_hash() {
    for database in Database::on_each_engine() {
        let values = ["NULL", "''", "'10'", "'10'", "'=1 é0 '", &format!("'{}'", "0".repeat(256))];
        let rows: Vec<_> = values.iter().enumerate().map(|(id, pin)| format!("({id}, {pin})")).collect();
        database.execute(&format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, pin TEXT, n INTEGER); INSERT INTO t (id, pin) VALUES {};",
            rows.join(", ")
        ));
        let server = database.serve(SETTINGS);
        for sql in [
            "SELECT pin, KEY AS k FROM t ORDER BY id",
            "SELECT pin, min(KEY) AS k FROM t GROUP BY pin ORDER BY 2",
            "SELECT t.*, min(KEY) AS k FROM t GROUP BY t.id ORDER BY t.id",
            "SELECT u.pin, KEY AS k FROM t JOIN t u ON u.pin = t.pin WHERE t.id > 1 ORDER BY t.id, u.id",
        ] {
            let rows = |key| server.read(&sql.replace("KEY", key)).ok()["rows"].clone();
            assert_ne!(rows("t.id"), json!([]));
            assert_eq!(rows("length(replace('x', 'x', substr('12345', 1, t.id)))"), rows("t.id"), "{sql}");
        }
    }
}

#[test]
fn mariadb_sorts_a_row_of_any_length() {
    let Some(twins) = twins(Engine::MariaDb) else { return };
    let filled = "SELECT id, pin, json_array(repeat('x', 8000000)) AS b FROM t LIMIT 9";
    twins.ask(Server::read, &format!("SELECT pin, length(b) AS n FROM ({filled}) d ORDER BY -id, b")).ok();
}

#[test]
fn mariadb_does_not_tell_a_length_by_what_fits_its_join_buffer() {
    let Some(twins) = twins(Engine::MariaDb) else { return };
    for database in &twins.databases {
        database
            .execute("INSERT INTO t VALUES (2, 'a'), (3, 'b'); CREATE TABLE d (id int); INSERT INTO d VALUES (1), (2)");
    }
    let padded = |bytes: usize| {
        format!(
            "SELECT STRAIGHT_JOIN p.id, d.id, p.pin, length(concat(p.pad, d.id))
            FROM (SELECT id, pin, repeat('x', IF(id = 2, {bytes}, 1)) AS pad FROM t LIMIT 9) p, d"
        )
    };
    let order = |twin: usize, sql: &str| {
        Vec::from_iter(twins.databases[twin].direct(sql).unwrap().into_iter().map(|row| row[0].clone()))
    };
    let sizes = Vec::from_iter(1..300_000);
    let fitting = sizes.partition_point(|&bytes| order(0, &padded(bytes)) == order(0, &padded(1)));
    let sql = padded(fitting);
    assert_ne!(order(0, &sql), order(1, &sql));
    twins.ask(Server::read, &sql).ok();
}
