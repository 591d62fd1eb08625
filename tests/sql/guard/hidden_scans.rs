//! Scans and stores that a statement does not name follow no masked column.

use serde_json::json;

use super::{MYSQLS, Twins, loaded, redacting};
use crate::sql::fixtures::Engine;
use crate::support::{Server, assert_contains};

fn writing(column: &str) -> String {
    format!("allowed_operations: [SELECT, INSERT, UPDATE, DELETE], {}", redacting(&[column]))
}

#[test]
fn no_action_of_a_key_stores_rows_in_a_masked_order() {
    let script = "CREATE TABLE team (id int PRIMARY KEY, name text); INSERT INTO team VALUES (1), (2), (3);
        CREATE TABLE emp (team int REFERENCES team ON UPDATE CASCADE ON DELETE SET NULL, pay int)";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve(&writing("emp.pay"));
        server.task("DELETE FROM team WHERE id = 3").ok();
        database.execute("CREATE INDEX ON emp (team, pay)");
        assert_contains(server.task("DELETE FROM team WHERE id = 2").error(), "`emp.pay`");
        assert_contains(server.task("UPDATE team SET id = 9 WHERE id = 1").error(), "`emp.pay`");
        server.task("UPDATE team SET name = 'a' WHERE id = 1").ok();
    }
}

#[test]
fn no_scan_tells_which_rows_pass_an_indexs_masked_condition() {
    let script = |twin| {
        format!(
            "CREATE TABLE emp (id int PRIMARY KEY, name text, pay int); CREATE INDEX ON emp (id) WHERE pay > 0;
            INSERT INTO emp SELECT g, 'n', (g + {}) % 2 FROM generate_series(1, 5000) g; ANALYZE",
            u8::from(twin)
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, &redacting(&["emp.pay"]), script) else { return };
    let sql = "SELECT id FROM emp WHERE id = 7 AND 1 / (id - 7) = 1 AND lower(upper(lower(upper(name)))) = ANY ('{}')";
    assert_ne!(twins.databases[0].direct(sql).is_ok(), twins.databases[1].direct(sql).is_ok());
    twins.ask(Server::read, sql);
    assert_eq!(twins.ask(Server::read, "SELECT name FROM emp WHERE id = 7").ok()["rows"], json!([["n"]]));
    assert_contains(twins.ask(Server::read, "SELECT statement_timestamp() FROM emp").error(), "`now()` works");
}

#[test]
fn a_virtual_table_shows_no_masked_key_or_order() {
    let script = |twin| {
        format!(
            "CREATE VIRTUAL TABLE rt USING rtree(id, lo, hi); CREATE VIRTUAL TABLE keyed USING rtree(id, lo, hi);
            WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
            INSERT INTO rt SELECT i, i * {0} % 1000, i * {0} % 1000 FROM n; INSERT INTO keyed VALUES ({0}, 1, 2)",
            if twin { 7919 } else { 337 }
        )
    };
    let settings = format!("allowed_operations: [SELECT, INSERT], {}", redacting(&["rt.lo", "rt.hi", "keyed.id"]));
    let Some(twins) = Twins::new(Engine::Sqlite, &settings, script) else { return };
    for sql in ["SELECT id FROM rt LIMIT 10", "SELECT rowid, lo FROM keyed"] {
        assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        twins.ask(Server::read, sql).ok();
    }
    for column in ["id", "rowid"] {
        let sql = format!("INSERT INTO keyed ({column}, lo, hi) VALUES (337, 1, 2)");
        assert_contains(twins.ask(Server::task, &sql).error(), "`keyed.id`");
    }
}

#[test]
fn a_table_without_transactions_is_not_changed_in_a_masked_order() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, a int, pay int, KEY (a, pay)) ENGINE = MyISAM;
        INSERT INTO t VALUES (1, 1, 5), (2, 1, 1), (3, 1, 3)";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&writing("t.pay"));
        assert_contains(server.task("DELETE FROM t WHERE a = 1").error(), "not InnoDB");
        server.task("INSERT INTO t (id, a) VALUES (4, 1)").ok();
        assert_eq!(server.task("DELETE FROM t WHERE id = 1").ok()["affected"], 1);
    }
}

#[test]
fn a_merge_table_does_not_show_its_members_masked_column() {
    let script = "CREATE TABLE t (pay int) ENGINE = MyISAM; INSERT INTO t VALUES (3);
        CREATE TABLE m (pay int) ENGINE = MERGE UNION = (t); CREATE VIEW v AS SELECT * FROM m";
    for database in loaded(MYSQLS, script) {
        for sql in ["SELECT * FROM m", "SELECT * FROM v"] {
            assert_eq!(database.serve("").read(sql).ok()["rows"], json!([[3]]));
            assert_contains(database.serve(&redacting(&["t.pay"])).read(sql).error(), "cannot be followed");
        }
    }
}

#[test]
fn no_count_of_warnings_tells_of_a_hidden_row() {
    let script = |twin| {
        format!(
            "CREATE TABLE emp (id int PRIMARY KEY, team int, name varchar(20), pay int);
            INSERT INTO emp VALUES (1, 1, 'ann', 1), (2, 2, 'bob', {}); CREATE VIEW v AS SELECT id, name, pay FROM emp WHERE team = 1",
            if twin { 9 } else { 1 }
        )
    };
    let Some(twins) = Twins::new(Engine::MariaDb, "allow_list: [v]", script) else { return };
    let conversions = Vec::from_iter((1..1100).map(|n| format!("name = {n}"))).join(" OR ");
    let sql = format!(
        "SELECT length(repeat('a', 2000000000 + count(*))) FROM v WHERE id = 2 AND pay > 5 AND ({conversions})"
    );
    twins.ask(Server::read, &sql).ok();
}

#[test]
fn what_fails_only_on_a_row_meets_no_hidden_one() {
    let mysql = "CREATE TABLE teams (id int PRIMARY KEY, o int); INSERT INTO teams VALUES (1, 1), (2, 0), (3, 1), (4, 1), (5, 1);
        CREATE VIEW v AS SELECT id, pay, name FROM staff WHERE team IN (SELECT id FROM teams WHERE o = 1)";
    let postgres = "CREATE FUNCTION year(text) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT substr($1, 1, 4)::int';
        CREATE VIEW v AS SELECT id, pay FROM staff WHERE year(name) = 2020";
    for (engine, view, condition) in [(Engine::MySql, mysql, "name = 0xff"), (Engine::Postgres, postgres, "true")] {
        let script = |twin| {
            format!(
                "CREATE TABLE staff (id int PRIMARY KEY, team int, pay int, name varchar(20));
                INSERT INTO staff VALUES (1, 1, 10, '2020'), (2, 2, {}, 'zed'); {view}",
                if twin { 777 } else { 5 }
            )
        };
        let Some(twins) = Twins::new(engine, "allow_list: [v]", script) else { continue };
        let sql = format!("SELECT id FROM v WHERE pay >= 777 AND {condition}");
        assert_ne!(twins.databases[0].direct(&sql).is_ok(), twins.databases[1].direct(&sql).is_ok());
        twins.ask(Server::read, &sql);
    }
}

#[test]
fn mariadb_sorts_by_no_masked_column_for_a_window_without_keys() {
    let script = |twin| {
        let [first, last] = if twin { ["a", "c"] } else { ["c", "a"] };
        format!(
            "CREATE TABLE u (id int PRIMARY KEY, pin varchar(9)); INSERT INTO u VALUES (1, '{first}'), (2, 'b'), (3, '{last}');
            CREATE VIEW counted AS SELECT pin, id, count(*) OVER () AS n FROM u;
            CREATE VIEW ranked AS SELECT pin, id, row_number() OVER w AS n FROM u WINDOW w AS ();
            CREATE VIEW clear AS SELECT id, row_number() OVER () AS n FROM u"
        )
    };
    let Some(twins) = Twins::new(Engine::MariaDb, &super::redacting(&["u.pin"]), script) else { return };
    for sql in ["SELECT id FROM counted", "SELECT id, n FROM ranked ORDER BY id"] {
        assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        twins.ask(Server::read, sql).ok();
    }
    assert_eq!(twins.ask(Server::read, "SELECT max(n) FROM clear").ok()["rows"][0][0], 3);

    // A digest's order is arbitrary, so it takes many rows to tell it from the values' own.
    let database = &twins.databases[0];
    database.execute("DELETE FROM u; INSERT INTO u SELECT seq, 999 - seq FROM seq_1_to_40");
    let server = database.serve("masking: { salt: pepper, rules: [{ table: u, column: pin, action: hash }] }");
    let sql = "SELECT count(*) FROM (SELECT pin, id, row_number() OVER () AS n FROM u) x WHERE n = 41 - id";
    assert_eq!(database.value(sql), "40");
    assert!(server.read(sql).ok()["rows"][0][0].as_u64() < Some(20));
}

#[test]
fn sqlite_builds_no_index_on_the_unused_columns_of_a_view() {
    let filler = String::from_iter((0..62).map(|at| format!("0 AS c{at}, ")));
    let script = |twin| {
        let [first, last] = if twin { ["a", "c"] } else { ["c", "a"] };
        format!(
            "CREATE TABLE u (dept int, pin text, name text); INSERT INTO u VALUES (1, '{first}', 'ann'), (1, '{last}', 'bob');
            CREATE TABLE d (id int); INSERT INTO d VALUES (1), (2);
            CREATE VIEW wide AS SELECT dept, {filler} pin, name FROM u LIMIT 99; CREATE VIEW narrow AS SELECT dept, name FROM wide;
            CREATE VIEW ranked AS SELECT dept, pin, name, row_number() OVER (ORDER BY name) AS n FROM u"
        )
    };
    let twins = Twins::new(Engine::Sqlite, &super::redacting(&["u.pin"]), script).unwrap();
    for sql in [
        "SELECT name FROM d LEFT JOIN wide ON dept = id",
        "SELECT name FROM d CROSS JOIN narrow ON dept = id",
        "SELECT name FROM d CROSS JOIN ranked ON dept = id",
    ] {
        assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        twins.ask(Server::read, sql).ok();
    }
    let hashing = "allow_list: [wide, d], masking: { salt: pepper, rules: [{ table: u, column: pin, action: hash }] }";
    let twins = Twins::new(Engine::Sqlite, hashing, script).unwrap();
    twins.ask(Server::read, "SELECT name FROM d CROSS JOIN wide ON dept = id WHERE abs(id) > 0").ok();
}

#[test]
fn only_an_index_that_needs_no_column_costs_postgres_the_others() {
    let script = "CREATE TABLE u (id int PRIMARY KEY, email text, gone date, n int);
        INSERT INTO u SELECT n, (99999 - n)::text, CASE WHEN n % 1000 > 1 THEN current_date END
        FROM generate_series(1, 20000) n; ANALYZE u";
    let scans = "EXPLAIN SELECT id FROM u ORDER BY id LIMIT 5";
    for database in loaded(&[Engine::Postgres], script) {
        database.execute("CREATE UNIQUE INDEX ON u (lower(email) text_pattern_ops DESC) WITH (fillfactor = 80)");
        let server = database.serve(&redacting(&["u.email"]));
        assert_contains(&server.read(scans).ok()["rows"].to_string(), "Index Scan using u_pkey");

        let failing = format!(
            "SELECT generate_series(1, 100) FROM u WHERE ('x' || id)::int = 1 AND {} = ANY('{{}}') LIMIT 1",
            ["abs(n)"; 5].join(" + ")
        );
        database.execute("CREATE UNIQUE INDEX live ON u (email) WHERE gone IS NULL");
        assert_contains(&database.direct(&failing).unwrap_err(), "x20000");
        assert_contains(server.read(&failing).error(), "\"x1\"");

        let sorted = "SELECT id FROM (SELECT id, 1 AS k FROM u UNION ALL SELECT 0, 2) x ORDER BY k LIMIT 1";
        for key in ["1", "coalesce(1, n)"] {
            database.execute(&format!("DROP INDEX live; CREATE INDEX live ON u (({key}), email)"));
            assert_eq!(database.value(sorted), "20000");
            assert_eq!(server.read(sorted).ok()["rows"], json!([[1]]));
        }
    }
}

#[test]
fn ties_in_a_views_window_do_not_follow_its_masked_sort() {
    let script = |twin| {
        let [first, last] = if twin { [1, 3] } else { [3, 1] };
        format!(
            "CREATE TABLE emp (id integer NOT NULL PRIMARY KEY, hired int, pay int);
            INSERT INTO emp VALUES (1, 0, {first}), (2, 0, 2), (3, 0, {last});
            CREATE VIEW sorted AS SELECT id, hired FROM emp ORDER BY pay LIMIT 99;
            CREATE VIEW above AS SELECT id, row_number() OVER (ORDER BY hired) AS n FROM sorted;
            CREATE VIEW keyed AS SELECT id, row_number() OVER w AS n, rank() OVER (ORDER BY pay) AS r FROM emp
                WHERE 'cube' <> '' WINDOW w AS (ORDER BY hired, id);
            CREATE VIEW clear AS SELECT id, pay, row_number() OVER (ORDER BY hired) AS n FROM emp"
        )
    };
    for twins in Engine::ALL.into_iter().filter_map(|engine| Twins::new(engine, &redacting(&["emp.pay"]), script)) {
        let sql = "SELECT n FROM above WHERE id = 1";
        if twins.databases[0].engine != Engine::MariaDb {
            assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        }
        assert_eq!(twins.ask(Server::read, sql).ok()["rows"], json!([["[REDACTED]"]]));
        for sql in ["SELECT max(n) FROM keyed", "SELECT max(n) FROM clear"] {
            assert_eq!(twins.ask(Server::read, sql).ok()["rows"], json!([[3]]));
        }
        let own: &[&str] = match twins.databases[0].engine {
            Engine::Postgres => &[
                "ARRAY(SELECT id FROM sorted ORDER BY hired) AS n",
                "n FROM unnest(ARRAY(SELECT id FROM sorted)) AS x (n)",
                "n FROM (VALUES (ARRAY(SELECT id FROM sorted))) AS x (n)",
                "row_number() OVER (ORDER BY id) AS n FROM emp GROUP BY ROLLUP (pay, id)",
            ],
            Engine::Sqlite => &[
                "row_number() OVER (ORDER BY code) AS n, rank() OVER (ORDER BY pay) FROM emp",
                "row_number() OVER v AS n, rank() OVER (ORDER BY (SELECT pay FROM emp)) FROM other
                    WINDOW v AS (w ORDER BY a), w AS (PARTITION BY id)",
            ],
            _ => &["row_number() OVER (ORDER BY code) AS n, rank() OVER (ORDER BY pay) AS r FROM emp"],
        };
        let database = &twins.databases[0];
        if MYSQLS.contains(&database.engine) {
            database.execute(
                "DROP TABLE emp; CREATE TABLE emp (code varchar(1200) CHARSET latin1 PRIMARY KEY, pay int);
                INSERT INTO emp VALUES ('a', 1)",
            );
        }
        if database.engine == Engine::Sqlite {
            database.execute(
                "DROP TABLE emp; CREATE TABLE emp (code int NOT NULL COLLATE NOCASE, pay, PRIMARY KEY (code COLLATE BINARY));
                INSERT INTO emp VALUES ('a', 1); CREATE TABLE other (id int NOT NULL PRIMARY KEY, a); INSERT INTO other VALUES (1, 1)",
            );
        }
        for (at, query) in own.iter().enumerate() {
            database.execute(&format!("CREATE VIEW own{at} AS SELECT {query}"));
            let reply = database.serve(&redacting(&["emp.pay"])).read(&format!("SELECT n FROM own{at}")).ok();
            assert_eq!(reply["rows"][0][0], "[REDACTED]", "{query}");
        }
    }
}

#[test]
fn only_a_sort_that_can_reach_a_call_redacts_it() {
    let script = r#"CREATE TABLE emp (id int PRIMARY KEY, hired int, pay int); INSERT INTO emp VALUES (1, 0, 1);
        CREATE VIEW later AS SELECT ARRAY(SELECT e.id FROM emp e ORDER BY e.hired) AS n FROM emp ORDER BY pay;
        CREATE VIEW alike AS SELECT row_number() OVER w AS n, rank() OVER (ORDER BY pay), count(*) OVER "W" FROM emp
            WINDOW w AS (ORDER BY hired), "W" AS (ORDER BY id)"#;
    for database in loaded(&[Engine::Postgres], script) {
        let reply = database.serve(&redacting(&["emp.pay"])).read("SELECT later.n, alike.n FROM later, alike").ok();
        assert_eq!(reply["rows"], json!([["{1}", "[REDACTED]"]]));
    }
}

#[test]
fn a_recursion_brings_no_masked_sort_back_to_a_call() {
    let view = |name, key| {
        format!(
            "CREATE VIEW {name} AS WITH RECURSIVE r AS (SELECT 0 AS k, id, pay, NULL::int[] AS n FROM emp UNION ALL
                (WITH w AS (SELECT * FROM r) SELECT k + 1, id, pay, ARRAY(SELECT id FROM w ORDER BY k) FROM w WHERE k < 2 ORDER BY {key}))
            SELECT n FROM r WHERE k = 2 AND id = 1;"
        )
    };
    let tables = "CREATE TABLE emp (id int PRIMARY KEY, pay int); INSERT INTO emp VALUES (1, 2), (2, 1);";
    for database in loaded(&[Engine::Postgres], &format!("{tables}{}{}", view("clear", "id"), view("sorted", "pay"))) {
        let server = database.serve(&redacting(&["emp.pay"]));
        assert_eq!(server.read("SELECT n FROM clear").ok()["rows"], json!([["{1,2}"]]));
        assert_eq!(database.value("SELECT n FROM sorted"), "{2,1}");
        assert_contains(server.read("SELECT n FROM sorted").error(), "cannot be read");
    }
}
