//! A statement means what it would to the server, whatever that is set to and whatever the guard rewrites.

use serde_json::json;

use super::fences::assert_as_direct;
use super::{MYSQLS, loaded, redacting};
use crate::sql::fixtures::{Database, Engine, configured, entry};
use crate::support::assert_contains;

#[test]
fn postgres_picks_among_allowed_namesakes() {
    let script =
        "CREATE EXTENSION citext; CREATE TABLE u (email citext); INSERT INTO u VALUES ('al@X.org'), ('Bo@x.org');
        CREATE FUNCTION round(float8, int) RETURNS numeric LANGUAGE sql AS 'SELECT 7::numeric'";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve("allowed_functions: [public.round]");
        assert_as_direct(&database, &server, "SELECT min(email), max(replace(email, 'x.org', '')) FROM u");
        assert_as_direct(&database, &server, "SELECT round(12345678901234567.125, 2), round(1.5), round(1::float8, 1)");
        database.execute("CREATE FUNCTION strpos(int, int) RETURNS int LANGUAGE sql AS 'SELECT 7'");
        let server = database.serve("");
        assert_eq!(server.read("SELECT strpos('ab', 'b')").ok()["rows"], json!([[2]]));
        assert_contains(server.read("SELECT strpos(email, 'bo') FROM u").error(), "`strpos` is not allowed");
    }
}

#[test]
fn a_long_name_works_in_a_shorter_encoding() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    let (name, column) = (format!("{}_win", database.name), "я".repeat(40));
    database.execute(&format!(
        "CREATE DATABASE {name} ENCODING 'WIN1251' LOCALE 'C' TEMPLATE template0;
        \\connect {name}\n SET client_encoding = 'UTF8'; CREATE TABLE t AS SELECT 1 AS {column}"
    ));
    let server = configured(&[entry("db", "postgres", &database.dsn().replace(&database.name, &name), "")]).start();
    assert_eq!(server.read(&format!("SELECT {column} FROM t")).ok()["rows"], json!([[1]]));
}

#[test]
fn quotes_mean_what_the_servers_mode_says() {
    for database in loaded(MYSQLS, "CREATE TABLE u (s text); INSERT INTO u VALUES ('ab')") {
        let dsn = format!("{}&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES%27", database.dsn());
        let (usual, ansi) = (database.serve(""), configured(&[entry("db", "mysql", &dsn, "")]).start());
        assert_eq!(usual.read(r#"SELECT "s", length('\n') FROM u"#).ok()["rows"], json!([["s", 1]]));
        assert_eq!(ansi.read(r#"SELECT "s" FROM u"#).ok()["rows"], json!([["ab"]]));
        assert_contains(ansi.read(r"SELECT length('\n')").error(), "NO_BACKSLASH_ESCAPES");
        for sql in ["SELECT N'a' 'b'", "SELECT _utf8mb4'a' 'b'"] {
            assert_contains(usual.read(sql).error(), "a second text");
        }
    }
}

#[test]
fn a_view_that_is_given_index_hints_answers_as_it_does_directly() {
    let script = "CREATE TABLE u (id int PRIMARY KEY, tag varchar(9) COLLATE utf8mb4_bin, ssn int, KEY (ssn));
        INSERT INTO u VALUES (1, 'x', 1), (2, '🔒', 2); CREATE VIEW a AS SELECT id FROM u WHERE tag <> '🔒';
        CREATE VIEW b AS SELECT length(_latin1'é') FROM u; CREATE VIEW c AS SELECT id, tag FROM u ORDER BY id DESC;
        CREATE VIEW d AS SELECT tag FROM u ORDER BY id DESC; CREATE VIEW e AS WITH x AS (SELECT * FROM u) (SELECT tag FROM x ORDER BY id DESC);
        /*M! CREATE VIEW f AS SELECT tag FROM u ORDER BY id DESC FETCH FIRST 1 ROWS WITH TIES */";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&redacting(&["u.ssn"]));
        for sql in [
            "SELECT * FROM a",
            "SELECT * FROM b",
            "SELECT * FROM c LIMIT 1",
            "SELECT * FROM d LIMIT 1",
            "SELECT * FROM e LIMIT 1",
        ] {
            assert_as_direct(&database, &server, sql);
        }
        if database.engine == Engine::MariaDb {
            assert_as_direct(&database, &server, "SELECT * FROM f");
        }
    }
}

#[test]
fn a_fence_leaves_a_parameter_its_type() {
    let script =
        "CREATE TABLE b (id int PRIMARY KEY, day date, at timestamptz); CREATE VIEW v AS SELECT * FROM b WHERE id < 3;
        INSERT INTO b VALUES (1, '2024-04-01', '2024-04-01 09:00+00'), (2, '2024-04-01', '2024-04-01 18:00+00')";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [v], allowed_operations: [SELECT, DELETE]");
        let call = |tool, sql| server.call(tool, json!({"sql": sql, "params": ["2024-04-01 12:00"]}));
        assert_eq!(
            call("read_db", "SELECT count(*) FILTER (WHERE at <= $1) FROM v WHERE day <= $1").ok()["rows"],
            json!([[1]])
        );
        assert_eq!(call("task_db", "DELETE FROM v WHERE coalesce(at, now()) > $1 AND day <= $1").ok()["affected"], 1);
    }
}

#[test]
fn a_subquery_beside_a_fence_neither_repeats_nor_loses_rows() {
    let views = ["c", "o", "e"].map(|it| {
        format!(
            "CREATE VIEW {it} AS SELECT * FROM b{it} WHERE t = 1;
            CREATE VIEW j{it} AS SELECT x.* FROM b{it} x JOIN tn ON tn.id = x.t WHERE tn.ok = 1;"
        )
    });
    let script = format!(
        "CREATE TABLE tn (id int PRIMARY KEY, ok int); INSERT INTO tn VALUES (1, 1), (2, 0);
        CREATE TABLE bc (id int PRIMARY KEY, t int); INSERT INTO bc VALUES (1, 1), (2, 1), (3, 1);
        CREATE TABLE bo (id int PRIMARY KEY, c int, amount int, t int); CREATE TABLE be (id int PRIMARY KEY, c int, kind int, t int);
        INSERT INTO bo VALUES (1, 1, 10, 1), (2, 1, 90, 1), (3, 2, 20, 1), (4, 2, 80, 1), (5, 3, 30, 1);
        INSERT INTO be VALUES (1, 1, 7, 1), (2, 1, 7, 1), (3, 1, 7, 1), (4, 2, 8, 1), (5, 3, 8, 1); ANALYZE TABLE bc, bo, be, tn; {}",
        views.concat()
    );
    for database in loaded(MYSQLS, &script) {
        let server = database.serve("allow_list: [c, o, e, jc, jo, je]");
        for sql in [
            "SELECT c.id, sum(o.amount) FROM c LEFT JOIN o ON o.c = c.id AND c.id IN (SELECT e.c FROM e WHERE kind = 7)",
            "SELECT c.id, count(e.id) FROM jc c LEFT JOIN je e ON e.c = c.id WHERE EXISTS (SELECT 1 FROM jo o
                WHERE o.c = c.id AND o.amount > (SELECT avg(x.amount) FROM jo x WHERE x.amount > 0))",
        ] {
            assert_as_direct(&database, &server, &format!("{sql} GROUP BY 1 ORDER BY 1"));
        }
    }
}

#[test]
fn an_upsert_takes_a_select_without_a_from() {
    for database in loaded(&Engine::ALL, "CREATE TABLE k (id int PRIMARY KEY, s text); INSERT INTO k VALUES (1, 'a')") {
        let upsert =
            if MYSQLS.contains(&database.engine) { "DUPLICATE KEY UPDATE" } else { "CONFLICT (id) DO UPDATE SET" };
        let server = database.serve("allowed_operations: [INSERT, UPDATE]");
        server.task(&format!("INSERT INTO k SELECT 1, 'z' ON {upsert} s = 'b'")).ok();
        assert_eq!(database.value("SELECT s FROM k"), "b");
    }
}

#[test]
fn an_index_hint_costs_mysql_no_condition() {
    let rows = |count, each| Vec::from_iter((1..=count).map(|id| format!("({id}, {})", id % each + 1))).join(", ");
    let script = format!(
        "CREATE TABLE o (id int PRIMARY KEY, cid int, card varchar(20), KEY (cid, card)); INSERT INTO o (id, cid) VALUES {};
        CREATE TABLE c (id int PRIMARY KEY, grp int); INSERT INTO c VALUES {}",
        rows(60, 13),
        rows(15, 5)
    );
    for database in loaded(MYSQLS, &script) {
        let sql = "WITH x AS (SELECT grp + 1 AS g FROM c) SELECT count(*) FROM o WHERE cid IN (SELECT g FROM x)";
        assert_eq!(database.serve(&redacting(&["o.card"])).read(sql).ok()["rows"], json!([[25]]));
    }
}

#[test]
fn a_boolean_parameter_is_one_in_json() {
    for database in loaded(MYSQLS, "CREATE TABLE t (flag bool); INSERT INTO t VALUES (true), (false)") {
        let sql = "SELECT JSON_ARRAY($1, $2, $3) FROM t WHERE flag = $1 --";
        let reply = database.serve("").call("read_db", json!({"sql": sql, "params": [true, false, 1]}));
        assert_eq!(reply.ok()["rows"], json!([["[true, false, 1]"]]));
    }
}

#[test]
fn postgres_says_how_to_give_a_parameter_its_type() {
    for database in loaded(&[Engine::Postgres], "CREATE TABLE t (note text); INSERT INTO t VALUES ('a')") {
        let server = database.serve("");
        let read = |first| {
            let sql = format!("SELECT note FROM t WHERE {first} IS NULL OR note = $1");
            server.call("read_db", json!({"sql": sql, "params": ["a"]}))
        };
        assert_contains(read("$1").error(), "as in `$1::text`");
        assert_eq!(read("$1::text").ok()["rows"], json!([["a"]]));
    }
}

#[test]
fn a_view_keeps_the_collation_of_its_own_texts() {
    let script = "CREATE TABLE u (id int PRIMARY KEY, s varchar(9), ssn int, KEY (ssn)); INSERT INTO u VALUES (1, 'a', 2), (2, 'A', 1);
        CREATE VIEW marked AS SELECT id FROM u WHERE IF(id = 1, 'a', 'A') = _binary'a';
        SET NAMES utf8mb4 COLLATE utf8mb4_general_ci; CREATE VIEW padded AS SELECT id FROM u WHERE IF(id = 1, 'a ', 'b') = 'a';
        SET NAMES utf8mb4 COLLATE utf8mb4_bin; CREATE VIEW made AS SELECT id FROM u WHERE IF(id = 1, 'a', 'A') = 'a'";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&redacting(&["u.ssn"]));
        for view in ["marked", "padded", "made"] {
            assert_eq!(server.read(&format!("SELECT id FROM {view}")).ok()["rows"], json!([[1]]), "{view}");
        }
    }
}
