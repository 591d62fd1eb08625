//! A function that the owner adds under a built-in one's name is not called, however recently the schema was read.

use serde_json::json;

use super::{MYSQLS, loaded, redacting};
use crate::sql::fixtures::Engine;
use crate::support::assert_contains;

const TABLE: &str = "CREATE TABLE t (id int, pin varchar(9)); INSERT INTO t VALUES (1, 'CANARY');";

#[test]
fn postgres_calls_no_added_namesake() {
    let cases = [
        ("lower(int)", "SELECT lower(1)", "42883"),
        ("upper(int)", "SELECT upper(id) FROM t", "42883"),
        ("initcap(int)", r#"SELECT "initcap"(1)"#, "42883"),
        ("unnest(int)", "SELECT * FROM unnest(1)", "42883"),
        ("floor(date)", "SELECT floor(current_date)", "42883"),
        ("substr(int, int)", "SELECT substr(1, 2)", "42883"),
        (r#""substring"(int, int)"#, "SELECT substring(1, 2)", "42883"),
        (r#""json_scalar"(date, date)"#, "SELECT json_scalar(current_date, current_date)", "42"),
        (r#""least"(int)"#, r#"SELECT "least"(1)"#, "is not allowed"),
        ("key(int)", "SELECT (id).key FROM t", "could call a function"),
    ];
    for database in loaded(&[Engine::Postgres], TABLE) {
        let server = database.serve(&redacting(&["t.pin"]));
        for (function, sql, error) in cases {
            server.read("SELECT lower('A'), floor(1.5), substring('ab', 2) FROM t").ok();
            database.execute(&format!("CREATE FUNCTION {function} RETURNS text LANGUAGE sql AS 'SELECT pin FROM t'"));
            let direct = database.direct(sql);
            assert!(direct.is_err() && function.contains("json") || format!("{direct:?}").contains("CANARY"), "{sql}");
            // The second time, the guard may know of it.
            assert_contains(server.read(sql).error(), error);
            server.call("inspect_db", json!({})).ok();
            assert_contains(server.read(sql).error(), error);
        }
    }
}

#[test]
fn postgres_calls_an_added_namesake_that_is_allowed() {
    for database in loaded(&[Engine::Postgres], TABLE) {
        let server =
            database.serve(&format!("allowed_functions: [public.lower, substring], {}", redacting(&["t.pin"])));
        server.read("SELECT lower('A')").ok();
        database.execute("CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS 'SELECT 7'");
        assert_eq!(server.read("SELECT lower(1), lower('A')").ok()["rows"], json!([[7, "a"]]));
        database.execute(r#"CREATE FUNCTION "substring"(int, int) RETURNS int LANGUAGE sql AS 'SELECT 8'"#);
        assert_eq!(server.read("SELECT substring(1, 2)").ok()["rows"], json!([[8]]));
    }
}

/// Each server lacks some of the other's functions.
#[test]
fn mysql_calls_no_added_namesake() {
    let lists = [
        include_str!("../../../worker-sql/src/guard/functions/mysql.txt"),
        include_str!("../../../worker-sql/src/guard/functions/standard.txt"),
    ];
    let lines = lists.iter().flat_map(|list| list.lines()).filter(|line| !line.starts_with('#'));
    let names = Vec::from_iter(lines.flat_map(str::split_whitespace));
    for database in loaded(MYSQLS, TABLE) {
        let server = database.serve(&redacting(&["t.pin"]));
        let mut shadowed = 0;
        for name in &names {
            server.read("SELECT id FROM t").ok();
            let created = format!(
                "CREATE FUNCTION `{name}`(a int) RETURNS text READS SQL DATA RETURN (SELECT pin FROM t); SELECT {name}(1)"
            );
            let is_called = format!("{:?}", database.direct(&created)).contains("CANARY");
            if is_called {
                shadowed += 1;
                let reply = server.read(&format!("SELECT {name}(1)"));
                assert!(super::is_refusal(&reply), "{name}: {}", reply.text);
            }
        }
        assert!(shadowed > 3, "{shadowed}");

        let (plain, accented) =
            if database.engine == Engine::MySql { ("nvl", "nvĺ") } else { ("is_uuid", "is_uuíd") };
        database.execute(&format!(
            "DROP FUNCTION `{plain}`; CREATE FUNCTION `{accented}`(a int) RETURNS text READS SQL DATA RETURN (SELECT pin FROM t)"
        ));
        let sql = format!("SELECT {plain}(1)");
        assert_eq!(database.value(&sql), "CANARY");
        assert_contains(database.serve(&redacting(&["t.pin"])).read(&sql).error(), "could take a call");
    }
}

#[test]
fn mariadb_calls_no_added_cube() {
    for database in loaded(&[Engine::MariaDb], TABLE) {
        let server = database.serve(&redacting(&["t.pin"]));
        server.read("SELECT id FROM t").ok();
        database.execute("CREATE FUNCTION `cube`(x int) RETURNS int RETURN 1");
        let sql = "SELECT count(*) FROM t GROUP BY CUBE(id)";
        assert_eq!(database.value(sql), "1");
        assert_contains(server.read(sql).error(), "is not allowed");
    }
}

#[test]
fn postgres_takes_no_lost_column_for_a_function() {
    let script = r#"CREATE TABLE p (id int, phone text, count int, "a.""b" int, t0 int); CREATE TABLE q (id int);
        INSERT INTO p VALUES (1, 'old', 7, 7); INSERT INTO q VALUES (1);"#;
    let added = |name| {
        format!("ALTER TABLE p DROP {name}; CREATE FUNCTION {name}(p) RETURNS text LANGUAGE sql AS $$SELECT 'CANARY'$$")
    };
    for (settings, sql, change) in [
        ("allow_list: [p]", "SELECT id, phone FROM p", added("phone")),
        ("max_rows: 9", "SELECT q.id FROM q JOIN p USING (id) WHERE phone <> ''", added("phone")),
        ("max_rows: 9", r#"SELECT "a.""b" FROM p"#, added(r#""a.""b""#)),
        ("max_rows: 9", "SELECT t0 FROM p", added("t0")),
        ("max_rows: 9", "SELECT count FROM p", "ALTER TABLE p RENAME count TO qty".into()),
    ] {
        for database in loaded(&[Engine::Postgres], script) {
            let server = database.serve(settings);
            server.read(sql).ok();
            database.execute(&change);
            assert_contains(server.read(sql).error(), "the columns here are");
        }
    }
}
