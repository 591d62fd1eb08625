//! In a write, MySQL fails on a value that does not convert. Whether it gets to one must not tell a hidden row.

use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

/// The row that is paid 77 is hidden, and little of it converts.
const TABLES: &str = "SET sql_mode = '';
    CREATE TABLE w (id INTEGER PRIMARY KEY, pay INTEGER, n INTEGER, shown INTEGER, doc VARCHAR(9) CHARSET utf8mb4,
        kind ENUM('a'), day DATE, stamp TIMESTAMP NULL, raw VARBINARY(9), bits BIT(8), KEY (pay));
    INSERT INTO w VALUES (1, 77, 999, 0, 'oops', 'a', '2020-00-00', '2020-01-01', 0xff, 255);
    CREATE TABLE o (id INTEGER); INSERT INTO o VALUES (5);
    CREATE FUNCTION seven() RETURNS INTEGER DETERMINISTIC RETURN 7;
    CREATE FUNCTION tenant() RETURNS CHAR(9) DETERMINISTIC RETURN 'a';";

/// Each has a view `v0`, `v1`, … for each condition.
fn served(conditions: &[impl AsRef<str>]) -> impl Iterator<Item = (Database, Server)> {
    let view = |(at, test): (usize, &str)| {
        format!("CREATE VIEW v{at} AS SELECT id, pay, n, concat(n, doc) AS label FROM w WHERE ({test}) AND shown > 0;")
    };
    let views = String::from_iter(conditions.iter().map(AsRef::as_ref).enumerate().map(view));
    let listed = Vec::from_iter((0..conditions.len()).map(|at| format!("v{at}"))).join(", ");
    [Engine::MySql, Engine::MariaDb].into_iter().filter_map(Database::create).map(move |database| {
        database.execute(&format!("{TABLES} {views}"));
        let settings = format!("allow_list: [o, {listed}], allowed_operations: [SELECT, INSERT, UPDATE, DELETE]");
        let server = database.serve(&settings);
        (database, server)
    })
}

#[test]
fn whatever_a_view_compares_a_write_tells_no_hidden_row() {
    let columns = ["n", "doc", "kind", "day", "stamp", "raw", "bits"];
    let values = "7; '7'; 'a'; ''; 0x61; '2020-01-01'; '2020-13-45'; '9999-12-31'; now() - INTERVAL 999 YEAR; \
                  now() + INTERVAL 9999 YEAR; user(); seven(); tenant(); CAST('x' AS SIGNED); (SELECT max(doc) FROM w x)";
    let pairs =
        columns.iter().flat_map(|left| values.split("; ").chain(columns).map(move |it| format!("{left} <> {it}")));
    let others = "doc; NOT doc; CAST(doc AS SIGNED) = 7; date(doc) > '2020-01-01'; doc IN (SELECT id FROM o); \
                  CAST(coalesce(bits, '') AS CHAR) = 'a'; coalesce(kind, kind) = 1; coalesce(day, '') > now(); \
                  year(n) = 2020; CAST(n AS CHAR(2)) = 'a'; 7 IN (SELECT doc FROM w x); (doc, n) = (7, 1); \
                  n BETWEEN 1 AND 'a'; doc IN ('a', 7); convert(raw USING utf8mb4) = 'a'";
    let conditions = Vec::from_iter(pairs.chain(others.split("; ").map(String::from)));
    for (database, server) in served(&conditions) {
        let update = format!("UPDATE v{} SET n = 2", conditions.iter().position(|it| it == "doc <> 7").unwrap());
        assert_contains(&database.direct(&format!("{update} WHERE pay = 77")).unwrap_err(), "Truncated incorrect");
        database.direct(&format!("{update} WHERE pay = 78")).unwrap();
        for (at, condition) in conditions.iter().enumerate() {
            for write in [format!("UPDATE v{at} SET n = 2"), format!("INSERT INTO o SELECT id FROM v{at}")] {
                let [right, wrong] = [77, 78].map(|pay| server.task(&format!("{write} WHERE pay = {pay}")).text);
                assert_eq!(right, wrong, "{condition}");
            }
        }
    }
}

#[test]
fn an_ordinary_view_takes_any_write() {
    let conditions = [
        "doc = '7' AND n = '7' AND bits = 1 AND kind IN ('a', 'b') AND raw = 0x61",
        "lower(doc) LIKE 'a%' OR coalesce(n, 0) > -1 OR day IS NULL",
        "doc = substring_index(user(), '@', 1) OR doc = tenant() OR n = seven()",
        "day BETWEEN '2020-01-01' AND curdate() AND stamp > now() - INTERVAL 30 DAY",
        "id IN (SELECT id FROM o) AND NOT EXISTS (SELECT 1 FROM o WHERE o.id = w.n)",
    ];
    for (_database, server) in served(&conditions) {
        for at in 0..conditions.len() {
            server.task(&format!("UPDATE v{at} SET n = 2 WHERE pay = 78 ORDER BY id LIMIT 1")).ok();
        }
    }
}

#[test]
fn a_view_that_converts_is_written_alone() {
    for (database, server) in served(&["coalesce(day, '9999-12-31') > now() AND CAST(doc AS DECIMAL(20, 2)) = 7"]) {
        database.execute(
            "DELETE FROM w; INSERT INTO w (id, pay, n, shown, doc) VALUES (1, 77, 0, 1, '7'), (2, 78, 0, 1, '7'),
                (3, 77, 0, 0, '7'), (4, 79, 0, 1, '7')",
        );
        assert_eq!(server.task("UPDATE v0 SET n = 2 WHERE pay = 77").ok()["affected"], 1);
        assert_eq!(server.task("DELETE FROM v0 WHERE pay > 78").ok()["affected"], 1);
        assert_eq!(database.value("SELECT group_concat(id, ':', n ORDER BY id) FROM w"), "1:2,2:0,3:0");
        assert_contains(server.task("DELETE FROM v0 WHERE pay = 77 LIMIT 1").error(), "a conversion in `v0`");
        let joined = server.task("UPDATE v0 JOIN o ON o.id = v0.id SET n = 1 WHERE pay = 77");
        assert_contains(joined.error(), "a conversion in `v0`");
    }
}

#[test]
fn a_virtual_column_that_a_view_does_not_name_tells_no_hidden_row() {
    for (database, server) in served(&["n = 999"]) {
        database.execute(
            "SET sql_mode = ''; ALTER TABLE w ADD small TINYINT AS (n) VIRTUAL;
            INSERT INTO w (id, pay) VALUES (2, 90), (3, 91), (4, 92), (5, 93), (6, 94), (7, 95)",
        );
        let sql = |pay| format!("UPDATE v0 SET n = 2 WHERE pay = {pay}");
        if database.engine == Engine::MySql {
            assert_eq!([77, 78].map(|pay| database.direct(&sql(pay)).is_ok()), [false, true]);
        }
        assert_eq!(server.task(&sql(77)).text, server.task(&sql(78)).text);
    }
}
