//! A value has one hash, whatever its type and the shape of the query.

use serde_json::json;

use super::fences::HASHED_CODE;
use super::{MYSQLS, loaded};
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

#[test]
fn a_value_has_one_hash() {
    let postgres = [
        ("withdrawal", "'a'"),
        ("image_url", "'a'"),
        ("realm", "'10'"),
        ("octets", "'ab'"),
        ("picture", "'ab'"),
        ("flag", "true"),
        ("ratio", "1"),
        ("bytea[]", "'{a}'"),
        ("address", "'(a,)'"),
        ("address", "'(,)'"),
    ];
    let mysql = [
        ("enum('draw', 'win')", "'win'"),
        ("enum('image', 'text')", "'text'"),
        ("int(5) zerofill", "12"),
        ("decimal(8,2) zerofill", "12"),
        ("year", "0"),
        ("enum('a') CHARACTER SET binary", "'a'"),
        ("bit(9)", "5"),
        ("bit(1)", "1"),
        ("point", "POINT(1, 1)"),
    ];
    for (engine, cases) in [(Engine::Postgres, &postgres[..]), (Engine::MariaDb, &mysql), (Engine::MySql, &mysql)] {
        let Some(database) = Database::create(engine) else { continue };
        if engine == Engine::Postgres {
            database.execute(
                "CREATE TYPE withdrawal AS ENUM ('a'); CREATE DOMAIN image_url AS text; CREATE DOMAIN realm AS text;
                CREATE DOMAIN octets AS bytea; CREATE DOMAIN picture AS octets; CREATE DOMAIN flag AS bool;
                CREATE DOMAIN ratio AS float8; CREATE TYPE address AS (street text, flat text);",
            );
        }
        let server = database.serve(HASHED_CODE);
        for (data_type, value) in cases {
            database.execute(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (code {data_type}); INSERT INTO t VALUES ({value});"
            ));
            let hash = |items| server.read(&format!("SELECT {items} FROM t")).ok()["rows"][0][0].clone();
            assert_eq!(hash("code").as_str().map(str::len), Some(64));
            for items in [
                "DISTINCT code",
                "code, replace('a', 'b', 'c')",
                "(SELECT code FROM t)",
                "code FROM t UNION ALL SELECT NULL",
            ] {
                assert_eq!(hash(items), hash("code"), "{engine:?}: {items} of {data_type}");
            }
        }
    }
}

#[test]
fn only_null_is_null() {
    let postgres = "CREATE TYPE address AS (street text, flat text); CREATE TABLE t (code address);
        INSERT INTO t VALUES ('(a,)'), ('(,)')";
    let mysql =
        "SET sql_mode = ''; CREATE TABLE t (code date NOT NULL); INSERT INTO t VALUES ('0000-00-00'), ('2020-01-01')";
    for database in loaded(&[Engine::Postgres], postgres).chain(loaded(MYSQLS, mysql)) {
        assert_eq!(database.value("SELECT count(*) FROM t WHERE code IS NULL"), "1");
        let server = database.serve(HASHED_CODE);
        for (test, count) in [("code IS NULL", 0), ("code IS NOT NULL", 2), ("NOT code IS NULL", 2)] {
            assert_eq!(server.read(&format!("SELECT count(*) FROM t WHERE {test}")).ok()["rows"], json!([[count]]));
        }
    }
}

#[test]
fn a_recursion_cuts_no_value_to_the_first_one() {
    let script = "CREATE TABLE t (code varchar(2), next text); INSERT INTO t VALUES ('ab', 'abc')";
    let rule = |column| format!("{{ table: t, column: {column}, action: hash }}");
    let recursion = |column| {
        format!(
            "WITH RECURSIVE r (n, h) AS (SELECT 0, code FROM t UNION ALL SELECT 1, t.{column} FROM r, t WHERE n = 0)
            SELECT count(DISTINCT h) FROM r"
        )
    };
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&format!("masking: {{ salt: s, rules: [{}, {}] }}", rule("code"), rule("next")));
        assert_eq!(server.read(&recursion("code")).ok()["rows"], json!([[1]]));
        assert_contains(server.read(&recursion("next")).error(), "hashed columns of different types");
    }
}

#[test]
fn no_error_quotes_the_bytes_of_a_hashed_text() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(&format!(
        r"\c postgres
        DROP DATABASE {0}; CREATE DATABASE {0} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0;
        \c {0}
        CREATE TABLE t (code text, clear text); INSERT INTO t VALUES (E'ren\xe9e@x', E'ren\xe9e@x');",
        database.name
    ));
    let server = database.serve(HASHED_CODE);
    assert_contains(server.read("SELECT clear FROM t").error(), "0xe9 0x65");
    let reply = server.read("SELECT code FROM t");
    assert_contains(reply.error(), "not valid in its encoding");
    assert!(!reply.text.contains("0x"), "{}", reply.text);
}

#[test]
fn a_view_that_adds_a_null_keeps_its_hashes() {
    let script = "CREATE TABLE t (code text); INSERT INTO t VALUES ('a'); CREATE VIEW v AS SELECT code FROM t UNION ALL SELECT NULL";
    for database in loaded(&Engine::ALL, script) {
        let server = database.serve(HASHED_CODE);
        let hash = server.read("SELECT code FROM t").ok()["rows"][0][0].clone();
        assert_eq!(server.read("SELECT code FROM v").ok()["rows"], json!([[hash], [null]]));
    }
}

#[test]
fn mysql_gives_long_floats_and_computed_times_one_hash() {
    let script = "SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, d double, f float, seconds double, born date NOT NULL);
        INSERT INTO t VALUES (1, -1.2345678901234567e-100, 1e14, 5, 0), (2, -1.2345678901234567e-120, 1e-15, 5.5, '2020-01-01');
        CREATE VIEW v AS SELECT id, from_unixtime(seconds) AS seen, sec_to_time(seconds) AS took FROM t";
    let columns = [("t", "d"), ("t", "f"), ("t", "born"), ("v", "seen"), ("v", "took")];
    let rules = columns.map(|(table, column)| format!("{{ table: {table}, column: {column}, action: hash }}"));
    for database in super::loaded(super::MYSQLS, script) {
        let server = database.serve(&format!("masking: {{ salt: pepper, rules: [{}] }}", rules.join(", ")));
        let rows = |sql: &str| server.read(sql).ok()["rows"].clone();
        for (table, column) in columns {
            let grouped = rows(&format!("SELECT min(id), {column} FROM {table} GROUP BY {column} ORDER BY 1"));
            assert_eq!(grouped, rows(&format!("SELECT id, {column} FROM {table} ORDER BY 1")), "{column}");
        }
        let sql = "SELECT count(*) FROM t WHERE NOT (born IS NOT NULL)";
        assert_eq!((database.value(sql), rows(sql)[0][0].as_u64()), ("1".into(), Some(0)));
    }
}
