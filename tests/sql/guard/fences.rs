//! A subquery that the guard puts around a table or a view tells nothing, and leaves the answer as it is.

use serde_json::json;

use super::{Twins, as_text};
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

pub(super) const HASHED_CODE: &str = "masking: { salt: pepper, rules: [{ table: t, column: code, action: hash }] }";

#[track_caller]
pub(super) fn assert_as_direct(database: &Database, server: &Server, sql: &str) {
    println!("{sql}");
    assert_eq!(as_text(&server.read(sql).ok()["rows"]), database.direct(sql).unwrap());
}

#[test]
fn postgres_tries_no_condition_on_a_hidden_row_or_its_statistics() {
    let script = |twin| {
        format!(
            "CREATE TABLE staff (id int, name text, pay int, tags text[]);
            INSERT INTO staff SELECT i, chr(97 + i / 16 * 25) || i, i, '{{a}}' FROM generate_series(1, 30) i;
            INSERT INTO staff VALUES (99, {}, '{{}}'); ANALYZE staff;
            CREATE VIEW shown AS SELECT id, name FROM staff WHERE id < 99;
            CREATE VIEW tagged AS SELECT pay, unnest(tags) FROM staff;
            CREATE VIEW counted AS SELECT pay, generate_subscripts(tags, 1) FROM staff;
            CREATE FUNCTION listed() RETURNS SETOF staff STABLE LANGUAGE sql AS 'SELECT * FROM staff WHERE id < 99';",
            if twin { "'other', 5001" } else { "'secret', 5000" }
        )
    };
    let settings = "allow_list: [shown, tagged, counted], allowed_functions: [listed]";
    let Some(twins) = Twins::new(Engine::Postgres, settings, script) else { return };
    for sql in [
        r"SELECT count(*) FROM shown WHERE name LIKE '%se\'",
        r"SELECT count(*) FROM listed() WHERE name LIKE '%se\'",
        "SELECT count(*) FROM tagged WHERE 1 / (pay - 5000) > 1",
        "SELECT count(*) FROM counted WHERE 1 / (pay - 5000) > 1",
    ] {
        assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_ok()), [false, true], "{sql}");
        assert_eq!(twins.ask(Server::read, sql).ok()["rows"], json!([[0]]), "{sql}");
    }
}

#[test]
fn a_comparison_does_not_steer_a_view_to_a_row_that_its_empty_set_drops() {
    let script = |twin| {
        format!(
            "CREATE TABLE staff (id int, n int, tags text[]); INSERT INTO staff VALUES ({}, 0, '{{}}');
            CREATE VIEW v AS SELECT id, unnest(tags), 1 / n AS risk FROM staff;",
            if twin { 6 } else { 5 }
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, "allow_list: [v]", script) else { return };
    let sql = "SELECT risk FROM v WHERE id = 5";
    assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_ok()), [false, true]);
    assert_contains(twins.ask(Server::read, sql).error(), "withheld");
}

#[test]
fn a_views_column_is_not_computed_for_rows_or_queries_that_do_not_need_it() {
    for database in Database::on_each_engine() {
        let risk =
            if database.engine == Engine::Sqlite { "abs(-9223372036854775806 - n)" } else { "9223372036854775806 + n" };
        database.execute(&format!(
            "CREATE TABLE staff (id INTEGER PRIMARY KEY, n INTEGER, name VARCHAR(9), gone INTEGER, day DATE);
            CREATE TABLE teams (id INTEGER); INSERT INTO teams VALUES (1), (2), (3);
            INSERT INTO staff VALUES (1, 0, 'ada', NULL, '2020-01-01'), (2, 2, 'bo', 1, '2022-01-01'), (3, 0, 'cy', 1, NULL);
            CREATE VIEW v AS SELECT id, n, name, gone, day, {risk} AS risk FROM staff WHERE id < 3;"
        ));
        let server = database.serve("allow_list: [v, teams]");
        assert_contains(server.read("SELECT abs(risk) FROM v").error(), "withheld");
        for filter in [
            "n <> 2",
            "2 > n",
            "n NOT IN (2, 3)",
            "gone IS NULL",
            "NOT (n = 2)",
            "n NOT BETWEEN 1 AND 3",
            "(n = -1 OR n = 0) AND id > 0",
            "n < id",
            "name LIKE 'a%'",
            "day < '2021-01-01'",
        ] {
            assert_as_direct(&database, &server, &format!("SELECT abs(risk % 7) FROM v WHERE {filter}"));
        }
        for sql in [
            "SELECT upper(name) FROM v ORDER BY id",
            "SELECT abs(risk % 7) FROM teams t JOIN v ON v.id = t.id AND n <> 2",
            "SELECT abs(t.id), risk % 7 FROM teams t LEFT JOIN v ON v.id = t.id AND n <> 2 ORDER BY 1",
            "SELECT abs(t.id) FROM teams t LEFT JOIN v ON v.id = t.id WHERE gone IS NULL ORDER BY 1",
            "SELECT abs(t.id) FROM v RIGHT JOIN teams t ON v.id = t.id WHERE NOT (gone IS NOT NULL) OR n = 5 ORDER BY 1",
            "SELECT abs(v.id), t.id FROM v LEFT JOIN teams t ON v.id = t.id AND n = 2 ORDER BY 1",
            "SELECT upper(name) FROM teams JOIN v USING (id) ORDER BY 1",
        ] {
            assert_as_direct(&database, &server, sql);
        }
    }
}

#[test]
fn no_heading_quotes_the_guards_text() {
    let Some(database) = Database::create(Engine::MariaDb) else { return };
    database.execute("CREATE TABLE t (id INTEGER, code TEXT); INSERT INTO t VALUES (1, 'a');");
    let server = database.serve("masking: { salt: pepper, rules: [{ table: t, column: code, action: hash }] }");
    let values = "VALUES ((SELECT count(DISTINCT code) FROM t))";
    for sql in [values.into(), format!("SELECT * FROM ({values}) x"), format!("{values} UNION SELECT 1")] {
        let reply = server.read(&sql).ok();
        assert_eq!((&reply["columns"], &reply["rows"]), (&json!(["column1"]), &json!([[1]])), "{sql}");
    }
}

#[test]
fn grouping_by_a_key_covers_the_columns_of_a_wrapped_table() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, code text); CREATE TABLE u (id int PRIMARY KEY, n int, pin text);
        INSERT INTO t VALUES (1, 2, 'a'); INSERT INTO u TABLE t;
        CREATE INDEX t_code ON t (code); CLUSTER t USING t_code; CREATE INDEX u_pin ON u (pin); CLUSTER u USING u_pin;",
    );
    let server = database.serve(
        "masking: { salt: pepper, rules: [{ table: t, column: code, action: hash }, { table: u, column: pin, action: redact }] }",
    );
    for sql in [
        "SELECT n, count(DISTINCT code) FROM t GROUP BY id",
        "SELECT n, count(*) FROM u GROUP BY (id)",
        "SELECT DISTINCT ON (n) id FROM u GROUP BY id",
        "SELECT rank() OVER w FROM u GROUP BY id WINDOW w AS (ORDER BY n)",
    ] {
        assert_as_direct(&database, &server, sql);
    }
    for (items, table) in [("n, code", "t"), ("to_jsonb(u)", "u")] {
        let sql = format!("SELECT {items} FROM {table}");
        assert_eq!(server.read(&format!("{sql} GROUP BY id")).ok()["rows"], server.read(&sql).ok()["rows"]);
    }
}

#[test]
fn a_key_is_known_under_any_name_and_aggregated_columns_are_no_keys() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE DOMAIN document AS json; CREATE TABLE t (id int PRIMARY KEY, n int, code text, doc document);
        CREATE TABLE o (id int, x int); INSERT INTO t VALUES (1, 2, 'a', '{}'); INSERT INTO o VALUES (1, 3);
        CREATE TABLE more () INHERITS (t); INSERT INTO more VALUES (1, 5, 'b', '{}');",
    );
    let server = database.serve(HASHED_CODE);
    for sql in [
        "SELECT id, n, count(DISTINCT code) FROM ONLY t JOIN o USING (id) GROUP BY id",
        "SELECT id, n, count(DISTINCT code) FROM o RIGHT JOIN ONLY t USING (id) GROUP BY 1",
        "SELECT id AS k, n + sum(n), count(DISTINCT code) FROM ONLY t GROUP BY k",
        "SELECT id AS k, sum(n) OVER (), count(DISTINCT code) FROM ONLY t GROUP BY 1",
        "SELECT (SELECT sum(x * n) FROM o), count(DISTINCT code) FROM ONLY t GROUP BY id",
        "SELECT id, sum(n), count(doc), count(DISTINCT code) FROM t GROUP BY id",
    ] {
        assert_as_direct(&database, &server, sql);
    }
}

#[test]
fn a_key_that_a_child_repeats_splits_no_group() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, code text); INSERT INTO t VALUES (1, 2, 'a');
        CREATE TABLE more () INHERITS (t); INSERT INTO more VALUES (1, 4, 'b');",
    );
    let server = database.serve(HASHED_CODE);
    for sql in [
        "SELECT id, n % 2, count(DISTINCT code) FROM t GROUP BY id, n % 2",
        "SELECT id, n, count(DISTINCT code) FROM t GROUP BY id, n ORDER BY n",
    ] {
        assert_as_direct(&database, &server, sql);
    }
    let sql = "SELECT id, n, count(DISTINCT code) FROM t GROUP BY id";
    assert_eq!(database.direct(sql).unwrap().len(), 1);
    assert_contains(server.read(sql).error(), "42803");
}

#[test]
fn a_rowid_passes_through_a_subquery() {
    let Some(database) = Database::create(Engine::Sqlite) else { return };
    database.execute("CREATE TABLE t (name TEXT, code TEXT); INSERT INTO t (rowid, name, code) VALUES (7, 'a', 'b');");
    let server = database.serve(HASHED_CODE);
    assert_as_direct(&database, &server, "SELECT rowid, count(DISTINCT code) FROM t GROUP BY _rowid_");
    let row = &server.read("SELECT oid, *, replace(name, 'a', 'b') FROM t WHERE rowid = 7").ok()["rows"][0];
    assert_eq!((&row[0], &row[3]), (&json!(7), &json!("b")));
}

#[test]
fn a_row_is_not_measured_through_a_subquery() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute("CREATE TABLE t (note text, code text); CREATE TABLE u (note text);");
    let server = database.serve(HASHED_CODE);
    server.read("SELECT pg_column_size((SELECT note FROM u))").ok();
    assert_contains(server.read("SELECT pg_column_size((SELECT note FROM t))").error(), "beside masked columns");
}

#[test]
fn a_view_with_no_key_is_written_by_decimals_and_dates() {
    for database in [Engine::Postgres, Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (shown INTEGER, n INTEGER, price DECIMAL(5, 2), day DATE);
            INSERT INTO t VALUES (1, 0, 11, '2020-01-01'), (0, 0, 11, '2020-01-01');
            CREATE VIEW v AS SELECT n, price, day FROM t WHERE shown = 1;",
        );
        let server = database.serve("allowed_operations: [SELECT, UPDATE], allow_list: [v]");
        let update = |filter| server.task(&format!("UPDATE v SET n = n + 1 WHERE {filter}"));
        for filter in ["price > 10", "price BETWEEN -0.5 AND 11.5", "day < '2021-01-01'", "day = DATE '2020-01-01'"] {
            assert_eq!(update(filter).ok()["affected"], 1, "{filter}");
        }
        if database.engine != Engine::Postgres {
            assert_contains(update("day < '2021-02-30'").error(), "rows that `v` leaves out");
        }
    }
}

#[test]
fn no_condition_splits_the_rows_that_a_view_merges() {
    for database in Database::on_each_engine() {
        let (city, test) = match database.engine {
            Engine::Sqlite => ("text COLLATE NOCASE", "city GLOB 'p*'"),
            Engine::Postgres => ("citext", "ascii(city) = 112"),
            _ => ("varchar(9)", "ascii(city) = 112"),
        };
        let extension = if database.engine == Engine::Postgres { "CREATE EXTENSION citext;" } else { "" };
        database.execute(&format!(
            "{extension} CREATE TABLE emp (id int, team int, city {city}, pay int);
            INSERT INTO emp VALUES (1, 2, 'Paris', 100), (2, 2, 'paris', 777);
            CREATE VIEW grouped AS SELECT city, sum(pay) AS total FROM emp GROUP BY 1;
            CREATE VIEW listed AS SELECT DISTINCT city FROM emp;
            CREATE VIEW stacked AS SELECT city FROM emp UNION SELECT city FROM emp;
            CREATE VIEW shared AS SELECT city, sum(pay) OVER (PARTITION BY city) AS total FROM emp;
            CREATE VIEW above AS SELECT city, total FROM grouped"
        ));
        let server = database.serve("allow_list: [grouped, listed, stacked, shared, above, loose]");
        let mut splits = 0;
        for view in ["grouped", "listed", "stacked", "shared", "above"] {
            let (sql, whole) = (format!("SELECT * FROM {view} WHERE {test}"), format!("SELECT * FROM {view}"));
            let shown = database.direct(&whole).unwrap();
            splits += usize::from(database.direct(&sql).unwrap().iter().any(|row| !shown.contains(row)));
            assert!(as_text(&server.read(&sql).ok()["rows"]).iter().all(|row| shown.contains(row)), "{sql}");
        }
        assert!(splits > 0);
        if database.engine == Engine::MariaDb {
            database.execute("CREATE VIEW loose AS SELECT team, id, sum(pay) AS total FROM emp GROUP BY team");
            let sql = "SELECT total FROM loose WHERE id = team";
            assert_eq!((database.value(sql), as_text(&server.read(sql).ok()["rows"])), ("777".into(), vec![]));
        }
    }
}

#[test]
fn no_computed_key_and_no_harmless_condition_splits_them_either() {
    let dates = "(1, '2020-03-01', '2020-01-01', 100), (2, '2020-03-01', '2020-03-01', 777)";
    let texts = "(1, 'Paris', 'paris', 100), (2, 'paris', 'paris', 777)";
    for (engine, columns, rows, view, test) in [
        (
            Engine::Postgres,
            "a date, b date",
            "(1, '2020-01-01', '2020-02-01', 100), (2, '2020-01-01', '2020-01-31', 777)",
            "age(b, a) AS k, sum(pay) FROM emp GROUP BY 1",
            "extract(day FROM k) = 30",
        ),
        (Engine::MariaDb, "a date, b date", dates, "a, b, sum(pay) FROM emp GROUP BY a, year(b)", "b = a"),
        (Engine::Sqlite, "a", "(1, 1, 100), (2, 1.0, 777)", "a, sum(pay) FROM emp GROUP BY a", "a LIKE '1.0'"),
        (Engine::Sqlite, "a text COLLATE NOCASE, b text", texts, "DISTINCT a, b FROM emp", "b = a"),
        (
            Engine::MySql,
            "a varchar(9) COLLATE utf8mb4_general_ci",
            "(1, 'Paris', 100), (2, 'Paris ', 777)",
            "DISTINCT a FROM emp",
            "a LIKE 'Paris_'",
        ),
    ] {
        let script = format!(
            "CREATE TABLE emp (id int, {columns}, pay int); INSERT INTO emp VALUES {rows}; CREATE VIEW v AS SELECT {view}"
        );
        for database in super::loaded(&[engine], &script) {
            let sql = format!("SELECT * FROM v WHERE {test}");
            assert_eq!(database.direct(&sql).unwrap().len(), 1, "{sql}");
            assert_eq!(database.serve("allow_list: [v]").read(&sql).ok()["rows"], serde_json::json!([]), "{sql}");
        }
    }
}

#[test]
fn a_view_that_merges_rows_can_be_joined_in_a_write() {
    let script =
        "CREATE TABLE emp (id int PRIMARY KEY, team int, n int, rate numeric); INSERT INTO emp VALUES (1, 1, 0, 1.0);
        CREATE VIEW mine AS SELECT id, n FROM emp WHERE team = 1;
        CREATE VIEW rated AS SELECT id, count(*) FROM emp GROUP BY id, rate";
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [mine, rated], allowed_operations: [SELECT, UPDATE]");
        assert_eq!(server.task("UPDATE mine SET n = 3 FROM rated WHERE rated.id = mine.id").ok()["affected"], 1);
    }
}
