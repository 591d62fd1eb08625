//! Where and in which order rows are stored tells nothing of a masked column.

use serde_json::json;

use super::{MYSQLS, Twins, as_text, loaded, redacting};
use crate::sql::fixtures::{Engine, configured, entry};
use crate::support::{Server, assert_contains};

/// Twelve rows of an id, a department and a secret, whose order differs between the twins.
fn rows(twin: bool) -> String {
    let row = |id: i32| format!("({id}, 1, {})", id * if twin { 37 } else { 53 } % 101);
    Vec::from_iter((1..=12).map(row)).join(", ")
}

#[test]
fn no_estimate_brings_back_an_index_scan() {
    let script = |twin| {
        format!(
            "CREATE TABLE u (id int, dept int, ssn int); INSERT INTO u VALUES {}; CREATE INDEX ON u (dept, ssn); ANALYZE",
            rows(twin)
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, &redacting(&["u.ssn"]), script) else { return };
    let series = String::from_iter((0..5).map(|at| format!(", generate_series(u.id, u.id) g{at}")));
    let sql = format!("SELECT u.id FROM u{series} ORDER BY u.dept LIMIT 100");
    assert_ne!(twins.databases[0].direct(&sql), twins.databases[1].direct(&sql));
    twins.ask(Server::read, &sql);
    twins.ask(Server::read, "SELECT id FROM u ORDER BY dept").ok();
}

#[test]
fn neither_a_parent_nor_a_materialized_view_shows_the_order_of_a_column_that_it_lacks() {
    let script = |twin| {
        format!(
            "CREATE TABLE person (id int, dept int); CREATE TABLE emp (ssn text) INHERITS (person);
            INSERT INTO emp SELECT i, i % 20, md5(i || '{twin}') FROM generate_series(1, 2000) i;
            CREATE INDEX ON emp (dept, ssn); ANALYZE; CREATE MATERIALIZED VIEW m AS SELECT id FROM emp ORDER BY dept LIMIT 100"
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, &redacting(&["emp.ssn"]), script) else { return };
    for sql in ["SELECT id FROM person ORDER BY dept LIMIT 8", "SELECT id FROM m LIMIT 8"] {
        assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        twins.ask(Server::read, sql).ok();
    }
}

#[test]
fn nothing_picks_rows_by_where_a_masked_column_puts_them() {
    let script = "CREATE TABLE p (id int, pay int); CREATE TABLE high (CHECK (pay > 99)) INHERITS (p);
        INSERT INTO high VALUES (2, 500); CREATE TABLE u (id int, pay int); CREATE INDEX by_pay ON u (pay);
        CLUSTER u USING by_pay; CREATE MATERIALIZED VIEW m AS SELECT id, pay FROM u ORDER BY pay";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve(&redacting(&["p.pay", "u.pay"]));
        assert_eq!(server.read("SELECT id FROM p").ok()["rows"], json!([[2]]));
        for (sql, what) in [
            ("EXPLAIN ANALYZE SELECT id FROM p", "EXPLAIN"),
            ("EXPLAIN ANALYZE SELECT id FROM u", "EXPLAIN"),
            ("SELECT id FROM high", "reading one partition"),
            ("SELECT id FROM m TABLESAMPLE SYSTEM (5)", "TABLESAMPLE"),
        ] {
            assert_contains(server.read(sql).error(), &format!("{what} could reveal the masked column"));
        }
    }
}

#[test]
fn a_view_does_not_collect_or_number_rows_in_a_masked_order() {
    for engine in Engine::ALL {
        let (ids, stored) = match engine {
            Engine::Postgres => ("string_agg(id::text, ',')", "; CLUSTER u USING u_pkey"),
            _ => ("group_concat(id)", if engine == Engine::Sqlite { " WITHOUT ROWID" } else { "" }),
        };
        let script = |twin| {
            format!(
                "CREATE TABLE u (id int, dept int, ssn int PRIMARY KEY){}; INSERT INTO u VALUES {1}{2};
                CREATE TABLE t (id int PRIMARY KEY, dept int, ssn int); INSERT INTO t VALUES {1};
                CREATE INDEX by_dept ON t (dept, ssn); CREATE VIEW v AS SELECT {ids} AS ids FROM u;
                CREATE VIEW w AS SELECT id, row_number() OVER () AS n FROM u;
                CREATE VIEW x AS SELECT dept, {ids} AS ids, max(ssn) AS m FROM t GROUP BY dept;
                CREATE VIEW y AS SELECT dept, {ids} AS ids FROM t GROUP BY dept; CREATE VIEW sorted AS SELECT * FROM y ORDER BY dept;
                CREATE VIEW marked AS SELECT ids, '?' AS mark FROM y;
                CREATE VIEW ranked AS SELECT id, count(*) OVER w AS n FROM u WINDOW w AS (ROWS UNBOUNDED PRECEDING);
                CREATE VIEW named AS SELECT id, row_number() OVER w AS n FROM u WINDOW w AS (ORDER BY id);",
                stored.strip_prefix(' ').unwrap_or_default(),
                rows(twin),
                if stored.starts_with(';') { stored } else { "" },
            )
        };
        let Some(twins) = Twins::new(engine, &redacting(&["u.ssn", "t.ssn"]), script) else { continue };
        assert_ne!(twins.databases[0].direct("SELECT * FROM v"), twins.databases[1].direct("SELECT * FROM v"));
        for sql in
            ["SELECT * FROM v", "SELECT * FROM w", "SELECT ids FROM x", "SELECT * FROM marked", "SELECT * FROM ranked"]
        {
            twins.ask(Server::read, sql).ok();
        }
        assert_ne!(twins.ask(Server::read, "SELECT ids FROM sorted").ok()["rows"], json!([["[REDACTED]"]]));
        assert_eq!(twins.ask(Server::read, "SELECT n FROM named WHERE id = 3").ok()["rows"], json!([[3]]));
    }
}

#[test]
fn the_guards_own_sort_does_not_group_hashes_by_a_redacted_value() {
    let rows = Vec::from_iter((0..40).map(|id| format!("({}, {id})", id % 2))).join(", ");
    let script = format!(
        "CREATE TABLE b (dx int, patient int); INSERT INTO b VALUES {rows}; CREATE VIEW v AS SELECT * FROM b;
        CREATE VIEW odd AS SELECT patient FROM b WHERE dx = 1"
    );
    for database in loaded(&Engine::ALL, &script) {
        let server = database.serve(
            "masking: { salt: s, rules: [{ table: v, column: dx, action: redact },
            { table: v, column: patient, action: hash }, { table: odd, column: patient, action: hash }] }",
        );
        let [all, odd] =
            ["v", "odd"].map(|view| as_text(&server.read(&format!("SELECT patient FROM {view}")).ok()["rows"]));
        let changes = all.windows(2).filter(|pair| odd.contains(&pair[0]) != odd.contains(&pair[1])).count();
        assert!(changes > 1, "{changes}");
    }
}

#[test]
fn grants_by_column_hide_no_index_or_formula_from_the_masks() {
    let script = format!(
        "CREATE TABLE t (id int, dept int, ssn int, pw int DEFAULT 0, twice int AS (ssn * 2), tail int AS (twice % 9),
            PRIMARY KEY (ssn, pw)); INSERT INTO t (id, dept, ssn) VALUES {}",
        rows(true)
    );
    for database in loaded(MYSQLS, &script) {
        let name = &database.name;
        database.execute(&format!(
            "CREATE USER {name}@'127.0.0.1'; GRANT SELECT (id, ssn, tail) ON t TO {name}@'127.0.0.1'"
        ));
        let dsn = database.dsn().replacen("root", name, 1);
        let server = configured(&[entry("db", "mysql", &dsn, &redacting(&["t.ssn"]))]).start();
        let expected = Vec::from_iter((1..=12).map(|id| json!([id, "[REDACTED]"])));
        assert_eq!(server.read("SELECT id, tail FROM t").ok()["rows"], json!(expected));

        database.execute(&format!(
            "RENAME TABLE t TO old; CREATE TABLE t (id int, ssn int, tail int);
            GRANT SELECT (id, ssn, tail) ON old TO {name}@'127.0.0.1'"
        ));
        assert_eq!(server.read("SELECT id, tail FROM old").ok()["rows"], json!(expected));
    }
}

#[test]
fn long_keys_that_begin_alike_keep_no_masked_order() {
    let script = |twin| {
        let pin = |id: i32| id * if twin { 37 } else { 53 } % 101;
        let rows = Vec::from_iter((1..=12).map(|id| format!("(concat(repeat('k', 3000), {id}), {id}, {})", pin(id))));
        format!(
            "CREATE TABLE t (k text, id int, pin int PRIMARY KEY); INSERT INTO t VALUES {};
            CREATE VIEW v AS SELECT k FROM t",
            rows.join(", ")
        )
    };
    for twins in MYSQLS.iter().filter_map(|&engine| Twins::new(engine, &redacting(&["t.pin"]), script)) {
        let sql = "SELECT right(k, 2) FROM v";
        assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
        twins.ask(Server::read, sql).ok();
    }
}

#[test]
fn no_stamp_that_a_key_refers_to_is_set_in_a_masked_order() {
    let script = "CREATE TABLE u (pin int PRIMARY KEY, n int, at datetime ON UPDATE CURRENT_TIMESTAMP, UNIQUE (at))";
    for database in loaded(MYSQLS, script) {
        let settings = format!("allowed_operations: [UPDATE], {}", redacting(&["u.pin"]));
        let update = || database.serve(&settings).task("UPDATE u SET n = 2 WHERE n = 1");
        update().ok();
        database.execute("CREATE TABLE seen (at datetime, FOREIGN KEY (at) REFERENCES u (at))");
        assert_contains(update().error(), "changing a referenced key");
    }
}

#[test]
fn postgres_updates_no_indexed_masked_column() {
    let script = "CREATE TABLE p (id int PRIMARY KEY, pin text, note text); CREATE INDEX ON p (pin)";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve(&format!("allowed_operations: [UPDATE], {}", redacting(&["p.pin", "p.note"])));
        server.task("UPDATE p SET note = '7' WHERE id = 1").ok();
        assert_contains(server.task("UPDATE p SET pin = '7' WHERE id = 1").error(), "writing `p.pin` could reveal");
    }
}

#[test]
fn a_view_shows_no_masked_order_of_the_view_below_and_keeps_its_other_columns() {
    let script = |twin| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, dept int, ssn int); INSERT INTO t VALUES {0}; CREATE INDEX by_dept ON t (dept, ssn);
            CREATE VIEW ruled AS SELECT * FROM t; CREATE VIEW a AS SELECT dept, group_concat(id) FROM ruled GROUP BY dept;
            CREATE TABLE u (id int, dept int, ssn int); INSERT INTO u VALUES {0};
            CREATE VIEW sorted AS SELECT id FROM u ORDER BY ssn LIMIT 99; CREATE VIEW b AS SELECT group_concat(id) FROM sorted;
            CREATE TABLE o (id int); INSERT INTO o VALUES (3), (4); CREATE VIEW s AS SELECT sum(id) AS total, group_concat(id) FROM o;
            CREATE VIEW c AS SELECT total FROM s, ruled WHERE ruled.id = 1",
            rows(twin)
        )
    };
    for engine in [Engine::Sqlite, Engine::MariaDb, Engine::MySql] {
        let Some(twins) = Twins::new(engine, &redacting(&["ruled.ssn", "u.ssn"]), script) else { continue };
        for sql in ["SELECT * FROM a", "SELECT * FROM b"] {
            assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
            twins.ask(Server::read, sql).ok();
        }
        assert_eq!(as_text(&twins.ask(Server::read, "SELECT * FROM c").ok()["rows"]), [[Some("7".into())]]);
    }
}

#[test]
fn no_delete_succeeds_by_a_masked_order() {
    let script = "CREATE TABLE org (id int PRIMARY KEY);
        CREATE TABLE u (id int PRIMARY KEY, org int, boss int, pin int, KEY (org, pin),
            FOREIGN KEY (org) REFERENCES org (id) ON DELETE CASCADE, FOREIGN KEY (boss) REFERENCES u (id))";
    for database in loaded(MYSQLS, script) {
        let settings = format!("allowed_operations: [DELETE], {}", redacting(&["u.pin"]));
        let server = database.serve(&settings);
        server.task("DELETE FROM u WHERE org = 1").ok();
        assert_contains(server.task("DELETE FROM org WHERE id = 1").error(), "`u.pin`");
        database.execute("ALTER TABLE u DROP FOREIGN KEY u_ibfk_2");
        for (action, is_refused) in [("RESTRICT", false), ("CASCADE", true), ("SET NULL", true)] {
            database.execute(&format!(
                "DROP TABLE IF EXISTS post; CREATE TABLE post (author int, FOREIGN KEY (author) REFERENCES u (id) ON DELETE {action})"
            ));
            let reply = database.serve(&settings).task("DELETE FROM org WHERE id = 1");
            assert_eq!((reply.is_error, reply.text.contains("`u.pin`")), (is_refused, is_refused), "{action}");
        }
        database.execute(
            "CREATE TABLE s (id int UNIQUE, boss int, pin int PRIMARY KEY, FOREIGN KEY (boss) REFERENCES s (id))",
        );
        let server = database.serve(&format!("allowed_operations: [DELETE], {}", redacting(&["s.pin"])));
        assert_contains(server.task("DELETE FROM s WHERE id > 0").error(), "depend on the order of its rows");
    }
}

#[test]
fn a_views_own_sort_redacts_only_the_calls_that_it_may_reach() {
    let script = format!("CREATE TABLE t (id int PRIMARY KEY, dept int, ssn int); INSERT INTO t VALUES {}", rows(true));
    for database in loaded(&Engine::ALL, &script) {
        let ids = if database.engine == Engine::Postgres { "string_agg(id::text, ',')" } else { "group_concat(id)" };
        let stacked = "SELECT ssn, id FROM t UNION ALL SELECT ssn, id FROM t ORDER BY 1 LIMIT 99";
        database.execute(&format!(
            "CREATE VIEW a AS SELECT {ids} AS shown, count(DISTINCT ssn) AS n FROM t;
            CREATE VIEW b AS SELECT row_number() OVER () AS shown FROM t ORDER BY ssn;
            CREATE VIEW c AS SELECT row_number() OVER () AS shown FROM ({stacked}) s;
            CREATE VIEW per AS SELECT ssn, {ids} AS shown FROM t WHERE id = 3 GROUP BY dept, ssn;
            CREATE VIEW above AS SELECT shown FROM per"
        ));
        let server = database.serve(&redacting(&["t.ssn"]));
        if database.engine != Engine::Sqlite {
            let rollup =
                if database.engine == Engine::Postgres { "GROUPING SETS ((ssn), ())" } else { "ssn WITH ROLLUP" };
            database.execute(&format!("CREATE VIEW totals AS SELECT {ids} AS shown FROM t GROUP BY {rollup}"));
            assert_eq!(server.read("SELECT shown FROM totals LIMIT 1").ok()["rows"], json!([["[REDACTED]"]]));
        }
        for (view, shown) in
            [("a", "[REDACTED]"), ("b", "[REDACTED]"), ("c", "[REDACTED]"), ("per", "3"), ("above", "3")]
        {
            assert_eq!(
                server.read(&format!("SELECT shown FROM {view} LIMIT 1")).ok()["rows"],
                json!([[shown]]),
                "{view}"
            );
        }
    }
}

#[test]
fn no_delete_counts_by_a_masked_order() {
    let script = |twin| {
        format!(
            "CREATE TABLE u (id int PRIMARY KEY, org int, boss int, pin int, KEY (org, pin),
                FOREIGN KEY (boss) REFERENCES u (id) ON DELETE CASCADE);
            INSERT INTO u VALUES (1, 1, NULL, {}), (2, 1, 1, 50), (3, 2, NULL, 0), (4, 3, NULL, 0), (5, 4, NULL, 0)",
            if twin { 40 } else { 60 }
        )
    };
    for &engine in MYSQLS {
        let settings = format!("allowed_operations: [DELETE], {}", redacting(&["u.pin"]));
        let Some(twins) = Twins::new(engine, &settings, script) else { continue };
        let sql = "DELETE FROM u WHERE org = 1";
        let count = |twin: usize| twins.databases[twin].value(&format!("BEGIN; {sql}; SELECT ROW_COUNT(); ROLLBACK"));
        assert_ne!(count(0), count(1));
        assert_eq!(twins.ask(Server::task, sql).ok()["affected"], 1);
    }
}

#[test]
fn neither_a_long_key_nor_an_updating_action_leaves_rows_in_a_masked_order() {
    let script = "CREATE TABLE org (id int PRIMARY KEY, n int);
        CREATE TABLE u (id int PRIMARY KEY, org int, boss int, pin int, KEY (org, pin), UNIQUE (id, org),
            FOREIGN KEY (org) REFERENCES org (id) ON DELETE SET NULL ON UPDATE CASCADE,
            FOREIGN KEY (boss, org) REFERENCES u (id, org));
        CREATE TABLE short (k varchar(255), kind enum('text'), pin int, PRIMARY KEY (k, kind), KEY (pin)); CREATE TABLE wide (k varchar(760) PRIMARY KEY, pin int, KEY (pin))";
    for database in loaded(MYSQLS, script) {
        let masks = redacting(&["u.pin", "short.pin", "wide.pin"]);
        let server = database.serve(&format!("allowed_operations: [SELECT, UPDATE, DELETE], {masks}"));
        server.task("UPDATE org SET n = 2 WHERE id = 1").ok();
        for sql in ["DELETE FROM org WHERE id = 1", "UPDATE org SET id = 2 WHERE id = 1"] {
            assert_contains(server.task(sql).error(), "`u.pin`");
        }
        server.task("DELETE FROM short WHERE 1 = 1 ORDER BY k, kind LIMIT 1").ok();
        assert_contains(server.task("DELETE FROM wide WHERE 1 = 1 ORDER BY k LIMIT 1").error(), "LIMIT could reveal");
        if database.engine == Engine::MariaDb {
            server.task("DELETE FROM u WHERE id = 1 RETURNING id").ok();
        }
    }
}

#[test]
fn no_key_is_changed_in_a_masked_order() {
    let script = "SET foreign_key_checks = 0; CREATE TABLE post (author int, FOREIGN KEY (author) REFERENCES u (ID));
        CREATE TABLE dept (id int PRIMARY KEY, n int); CREATE VIEW depts AS SELECT * FROM dept;
        CREATE TABLE org (id int PRIMARY KEY); CREATE TABLE u (pin int PRIMARY KEY, id int UNIQUE, org int, n int,
        dept int, FOREIGN KEY (org) REFERENCES org (id) ON UPDATE CASCADE, FOREIGN KEY (dept) REFERENCES dept (id))";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&format!("allowed_operations: [UPDATE], {}", redacting(&["u.pin"])));
        server.task("UPDATE u SET n = 2 WHERE org = 1").ok();
        server.task("UPDATE depts SET n = 2 WHERE id = 1").ok();
        assert_contains(server.task("UPDATE u SET id = 2 WHERE org = 1").error(), "changing a referenced key");
        assert_contains(server.task("UPDATE org SET id = 2 WHERE id = 1").error(), "masked column `u.pin`");
    }
}

#[test]
fn sqlite_builds_no_index_on_columns_that_a_query_does_not_name() {
    let fillers = String::from_iter((0..63).map(|at| format!("c{at} int, ")));
    for columns in
        ["dept int, pay int, id int, shown AS (id + 1)", &format!("dept int, {fillers}pay int, id int, shown int")]
    {
        let script = |twin| {
            format!(
                "CREATE TABLE d (k int); CREATE TABLE u ({columns}); CREATE VIEW v AS SELECT dept, shown + 1 AS shown FROM u;
                INSERT INTO d VALUES (1); INSERT INTO u (id, dept, pay) VALUES {}; {}",
                rows(twin),
                if columns.contains(" AS ") { "" } else { "UPDATE u SET shown = id" }
            )
        };
        let Some(twins) = Twins::new(Engine::Sqlite, &redacting(&["u.pay"]), script) else { return };
        for table in ["u", "v"] {
            let sql = format!("SELECT shown FROM d CROSS JOIN {table} ON dept = k");
            assert_ne!(twins.databases[0].direct(&sql), twins.databases[1].direct(&sql));
            twins.ask(Server::read, &sql).ok();
        }
    }
}

#[test]
fn rows_that_tie_are_not_grouped_by_a_redacted_value() {
    let spellings = ["abc", "Abc", "aBc", "abC", "ABc", "AbC", "aBC", "ABC"];
    for (engine, column) in [
        (Engine::Sqlite, "text COLLATE NOCASE"),
        (Engine::Postgres, "citext"),
        (Engine::Postgres, "bpchar"),
        (Engine::MariaDb, "varchar(9)"),
        (Engine::MySql, "text"),
    ] {
        let script = |twin: bool| {
            let spelled = |at, text: &str| if column == "bpchar" { format!("a{:at$}", "") } else { text.into() };
            let row = |(at, text): (usize, &&str)| {
                format!("('{}', {})", spelled(at, text), if twin { at % 2 + 1 } else { at / 4 + 1 })
            };
            format!(
                "{} CREATE TABLE t (a {column}, pay int); INSERT INTO t VALUES {}; CREATE VIEW v AS SELECT * FROM t WHERE pay > 0",
                if engine == Engine::Postgres { "CREATE EXTENSION citext;" } else { "" },
                Vec::from_iter(spellings.iter().enumerate().map(row)).join(", ")
            )
        };
        let Some(twins) = Twins::new(engine, &redacting(&["t.pay"]), script) else { continue };
        assert_eq!(as_text(&twins.ask(Server::read, "SELECT a FROM v").ok()["rows"]).len(), spellings.len());
    }
}

#[test]
fn a_large_document_can_be_sorted_past() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, pin int, doc json); INSERT INTO t VALUES (1, 2, json_array(repeat('x', 400000)));
        CREATE VIEW v AS SELECT id, doc FROM t WHERE pin IS NOT NULL";
    for database in loaded(MYSQLS, script) {
        assert_eq!(database.serve(&redacting(&["t.pin"])).read("SELECT id FROM v").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn a_view_collects_no_rows_in_the_order_of_a_subquery_in_its_where() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, pay int); INSERT INTO t VALUES (1, 1);
        CREATE VIEW by_pay AS SELECT id FROM t ORDER BY pay LIMIT 4; CREATE VIEW by_id AS SELECT id FROM t ORDER BY id LIMIT 4;";
    for database in loaded(&Engine::ALL, script) {
        let ids = if database.engine == Engine::Postgres { "string_agg(id::text, ',')" } else { "group_concat(id)" };
        for view in ["pay", "id"] {
            database.execute(&format!(
                "CREATE VIEW {view}_in AS SELECT {ids} AS a FROM t WHERE id IN (SELECT id FROM by_{view})"
            ));
        }
        let reply = database.serve(&redacting(&["t.pay"])).read("SELECT * FROM pay_in, id_in").ok();
        assert_eq!(reply["rows"], json!([["[REDACTED]", "1"]]));
    }
}

#[test]
fn a_clock_or_a_seed_in_a_view_numbers_no_rows_in_a_masked_order() {
    let script = "CREATE TABLE t (pay int PRIMARY KEY, id int); CREATE TABLE o (pay int, id int PRIMARY KEY);
        INSERT INTO t VALUES (1, 1); INSERT INTO o VALUES (1, 1);
        CREATE VIEW v AS SELECT uuid() AS a, rand(1) AS b, id FROM t; CREATE VIEW w AS SELECT uuid() AS a, id FROM o;
        CREATE VIEW v_some AS SELECT id FROM t WHERE rand(1) < 0.5; CREATE VIEW w_some AS SELECT id FROM o WHERE rand(1) < 0.5;";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&redacting(&["t.pay", "o.pay"]));
        assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([["[REDACTED]", "[REDACTED]", 1]]));
        assert_eq!(server.read("SELECT length(a) FROM w").ok()["rows"], json!([[36]]));
        assert!(server.read("SELECT * FROM v_some").error().contains("`v_some` cannot be read"));
        assert_eq!(server.read("SELECT * FROM w_some").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn a_stored_order_stays_hidden_when_what_gave_it_is_gone() {
    let rows = "INSERT INTO t VALUES (1, 3), (2, 1), (3, 2);";
    let table = format!("CREATE TABLE t (id int, pay int NOT NULL); {rows}");
    let filled = "CREATE VIEW low AS SELECT id FROM t ORDER BY pay; CREATE MATERIALIZED VIEW m AS SELECT * FROM low";
    for (engines, order, change, read) in [
        (&[Engine::Postgres][..], "CREATE INDEX i ON t (pay); CLUSTER t USING i", "DROP INDEX i", "t"),
        (&[Engine::Postgres], filled, "CREATE OR REPLACE VIEW low AS SELECT id FROM t; ALTER TABLE m RENAME TO n", "n"),
        (MYSQLS, "ALTER TABLE t ADD PRIMARY KEY (pay)", "ALTER TABLE t DROP PRIMARY KEY", "t"),
        (
            MYSQLS,
            "ALTER TABLE t ADD PRIMARY KEY (pay)",
            "ALTER TABLE t DROP PRIMARY KEY, RENAME old; CREATE TABLE t LIKE old",
            "old",
        ),
    ] {
        for database in loaded(engines, &format!("{table} {order};")) {
            let (server, sql) = (database.serve(&redacting(&["t.pay"])), format!("SELECT id FROM {read}"));
            server.read("SELECT 1").ok();
            database.execute(change);
            assert_eq!(database.value(&sql), "2");
            assert_eq!(server.read(&sql).ok()["rows"], json!([[1], [2], [3]]));
        }
    }
}
