//! A view's redacted column may be computed although nobody sees it. Whether that fails tells nothing.

use serde_json::json;

use super::guesses::{TELLS, check};
use super::revealing_writes::SETTINGS;
use super::{MYSQLS, Twins, loaded, redacting};
use crate::sql::fixtures::Engine::{self, MariaDb, MySql, Postgres, Sqlite};
use crate::support::{Server, assert_contains};

const TWICE: &str =
    "WITH x AS (SELECT id, pin * n AS total FROM t) SELECT id, total, (SELECT count(*) FROM x) AS c FROM x";
const ROUNDED: &str = "SELECT n AS id, round(sum(pin * 12), 2) AS total FROM t GROUP BY n ORDER BY n";
const GROUPED: &str = "SELECT id, sum(pin * n) AS total FROM t GROUP BY id";

#[test]
fn no_written_operand_makes_a_view_overflow_on_a_masked_value() {
    let update = format!("UPDATE t SET n = {} WHERE id = 1", i64::MAX / 500);
    let insert = format!("INSERT INTO t (id, pin) VALUES (1, {})", i64::MAX - 500);
    let joined = "SELECT t.id, sum(pin * o.n) AS total FROM t JOIN o ON o.id = t.id GROUP BY t.id";
    for (engines, view, write) in [
        (MYSQLS, GROUPED, &update),
        (MYSQLS, joined, &format!("INSERT INTO o VALUES (1, {})", i64::MAX / 500)),
        (MYSQLS, "SELECT id, pin * n AS total FROM t LIMIT 9", &update),
        (MYSQLS, "SELECT id, sum(CASE WHEN pin > 500 THEN n * 501 END) AS total FROM t GROUP BY id", &update),
        (
            MYSQLS,
            "SELECT id, sum(if(pin > 500, x, 0)) AS total FROM (SELECT *, n * 501 AS x FROM t) s GROUP BY id",
            &update,
        ),
        (&[Postgres], "SELECT count(x.*) AS id FROM (SELECT pin * n AS total FROM t OFFSET 0) x", &update),
        (&[Postgres], TWICE, &update),
        (&[Postgres], "SELECT id, pin * n AS total FROM t UNION ALL SELECT 0::bigint, 0", &update),
        (&[Sqlite], "SELECT id, sum(pin) AS total FROM t GROUP BY id", &insert),
        (&[Sqlite], "SELECT count(*) AS id, sum(pin) AS total FROM t", &insert),
    ] {
        let script = |twin| {
            format!(
                "CREATE TABLE t (id int, pin int, n bigint); CREATE TABLE o (id int, n bigint); CREATE TABLE far (id int);
                INSERT INTO t VALUES (1, {}, 1); CREATE VIEW low AS {view}; CREATE VIEW v AS SELECT * FROM low;",
                if twin { 501 } else { 500 }
            )
        };
        let settings = format!("{SETTINGS}, allow_list: [t, o, far, v]");
        for twins in engines.iter().filter_map(|&engine| Twins::new(engine, &settings, script)) {
            println!("{view}");
            assert_contains(twins.ask(Server::task, write).error(), TELLS);
            twins.ask(Server::task, "INSERT INTO far VALUES (1)").ok();
            let fails = twins.databases.each_ref().map(|database| {
                database.execute(write);
                database.direct("SELECT id FROM v").is_err()
            });
            assert_eq!(fails, [false, true]);
        }
    }
}

#[test]
fn a_formula_that_cannot_fail_or_is_never_computed_bars_no_write() {
    let (update, insert) = ("UPDATE t SET n = 2 WHERE id = 1", "INSERT INTO t VALUES (1, 1, 1)");
    for (engines, types, view) in [
        (&[Postgres, MariaDb, MySql][..], "decimal(10,2), n int", ROUNDED),
        (&[Postgres], "bigint, n bigint", GROUPED),
        (&Engine::ALL, "bigint, n bigint", "SELECT id, pin * n AS total FROM t"),
    ] {
        let script = format!("CREATE TABLE t (id int, pin {types}); CREATE VIEW v AS {view};");
        check(engines, SETTINGS, &script, &[(update, ""), (insert, "")]);
    }
    let script =
        "CREATE TABLE t (id int, pin bigint, n bigint); CREATE VIEW v AS SELECT id, pin * n AS total FROM t LIMIT 9;";
    check(MYSQLS, SETTINGS, script, &[(update, "writing `t.n` could reveal"), (insert, "")]);
}

#[test]
fn no_condition_finds_the_row_on_which_a_formula_fails() {
    for (engines, kind, view) in [
        (MYSQLS, "int unsigned", "SELECT id, sum(pin - n) AS room FROM t GROUP BY id"),
        (MYSQLS, "int unsigned", "SELECT id, sum(nullif(pin, 1.0) - n) AS room FROM t GROUP BY id"),
        (&[MySql], "int", "SELECT id, max(year('2000-01-01') - (2001 - pin)) AS age FROM t GROUP BY id"),
        (&[Postgres], "int", "SELECT id, n / pin AS rate FROM t UNION ALL SELECT 0, 0::bigint"),
    ] {
        let script = |twin| {
            let (first, second) = if twin { (0, 9) } else { (9, 0) };
            format!(
                "CREATE TABLE t (id int PRIMARY KEY, pin {kind}, n {kind});
                INSERT INTO t VALUES (1, {first}, 5), (2, {second}, 5); CREATE VIEW v AS {view};"
            )
        };
        for twins in engines.iter().filter_map(|&engine| Twins::new(engine, &redacting(&["t.pin"]), script)) {
            let sql = "SELECT id FROM v WHERE id = 1";
            assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_err()), [false, true]);
            assert_contains(twins.ask(Server::read, sql).error(), "withheld");
            twins.databases.iter().for_each(|database| database.execute("UPDATE t SET pin = 9"));
            assert_eq!(twins.ask(Server::read, sql).ok()["rows"], json!([[1]]));
        }
    }
}

/// The view's `risk` fails on the second row, unless the condition has gone inside.
#[test]
fn a_condition_still_reaches_a_view_whose_masked_formulas_are_safe() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, pin decimal(8,2), n int unsigned); INSERT INTO t VALUES (1, 1, 9), (2, 1, 0);
        CREATE VIEW v AS SELECT id, round(sum(pin * n), 2) AS total, left(max(pin), 1) AS top, sum(n - 1) AS risk FROM t GROUP BY id";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&redacting(&["t.pin"]));
        assert_contains(server.read("SELECT risk FROM v").error(), "withheld");
        assert_eq!(server.read("SELECT risk FROM v WHERE id = 1").ok()["rows"], json!([["8"]]));
    }
}

#[test]
fn no_write_reads_a_view_whose_formula_strict_mode_would_fail() {
    let script = |twin| {
        format!(
            "CREATE TABLE t (id int, pin int); CREATE TABLE o (id int); INSERT INTO t VALUES (1, {});
            CREATE VIEW v AS SELECT id, cast(sum(pin) AS decimal(3,0)) AS total FROM t GROUP BY id;
            CREATE VIEW merged AS SELECT id, cast(pin AS decimal(3,0)) AS total FROM t;",
            if twin { 1000 } else { 999 }
        )
    };
    for twins in MYSQLS.iter().filter_map(|&engine| Twins::new(engine, SETTINGS, script)) {
        let sql = "INSERT INTO o SELECT id FROM v";
        assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_err()), [false, true]);
        assert_contains(twins.ask(Server::task, sql).error(), "a conversion in `v` could fail on a masked value");
        assert_eq!(twins.ask(Server::task, "INSERT INTO o SELECT id FROM merged").ok()["affected"], 1);
        assert_eq!(twins.ask(Server::read, "SELECT id FROM v").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn nothing_that_fails_can_be_put_under_a_masked_branch() {
    for (engines, part, write) in [
        (&[Postgres][..], "date_trunc('month', d::timestamp)", "UPDATE t SET d = '300000-01-01' WHERE id = 1"),
        (&[Sqlite], "'a' LIKE '%' || s", "UPDATE t SET s = 'a' WHERE id = 1"),
        (&[Postgres, MariaDb, MySql], "(SELECT n FROM o)", "INSERT INTO o (id) VALUES (2)"),
    ] {
        for (test, refusal) in [("pin", TELLS), ("id", "")] {
            let script = format!(
                "CREATE TABLE t (id int, pin int, d date, s text); CREATE TABLE o (id int, n int);
                CREATE VIEW v AS SELECT id, pin, CASE WHEN {test} = 7 THEN {part} END AS x FROM t ORDER BY id"
            );
            check(engines, SETTINGS, &script, &[(write, refusal)]);
        }
    }
}

/// The view's `risk` fails on the second row, unless the condition has gone inside.
#[test]
fn a_look_up_by_key_cannot_give_two_rows() {
    for (key, is_read_whole) in [("id", false), ("n", true)] {
        let script = format!(
            "CREATE TABLE t (id int PRIMARY KEY, n int, pin int); CREATE TABLE o (t int, m int); INSERT INTO o VALUES (1, 1), (2, 0);
            CREATE VIEW v AS SELECT o.t, coalesce((SELECT pin FROM t WHERE t.{key} = o.t), 0) AS x, 1 / m AS risk FROM o ORDER BY o.t"
        );
        for database in loaded(&[Postgres], &script) {
            let reply = database.serve(SETTINGS).read("SELECT risk FROM v WHERE t = 1");
            assert_eq!(reply.text.contains("withheld"), is_read_whole, "{}", reply.text);
        }
    }
}

#[test]
fn no_write_changes_the_rows_on_which_a_masked_formula_fails() {
    let writes = [
        ("UPDATE o SET active = 1 WHERE id = 1", TELLS),
        ("DELETE FROM o WHERE id = 1", TELLS),
        ("INSERT INTO o (note) VALUES (1)", TELLS),
        ("INSERT INTO far VALUES (1)", ""),
    ];
    for formula in [
        "(SELECT o.id FROM o WHERE o.code = pin AND active = 1)",
        "CASE WHEN pin = 7 THEN 1 / (SELECT count(*) FROM o WHERE active = 0) END",
        "CASE WHEN EXISTS (SELECT 1 FROM o WHERE o.code = pin AND active = 1) THEN 0 ELSE 100 / t.id END",
        "coalesce((SELECT max(o.id) FROM o WHERE o.code = pin AND active = 1), 100 / t.id)",
        "(SELECT array_agg(ARRAY[o.id]) FROM o WHERE o.code = pin AND active = 1)",
        "ARRAY(SELECT ARRAY[o.id] FROM o WHERE o.code = pin AND active = 1)",
        "EXISTS (SELECT 1 WHERE t.id <= (SELECT o.id FROM o WHERE o.code = pin AND active = 1))",
        "(SELECT 100 * count(*) FILTER (WHERE active = 1) / count(*) FROM o WHERE o.code = pin)",
    ] {
        let script = format!(
            "CREATE TABLE t (id int, pin int); CREATE TABLE o (id int, code int, active int, note int); CREATE TABLE far (id int);
            CREATE VIEW v AS SELECT t.id, {formula} AS x FROM t ORDER BY t.id"
        );
        check(&[Postgres], SETTINGS, &script, &writes);
    }
}

#[test]
fn only_a_hashed_aggregate_or_a_steered_formula_bars_a_report_views_rows() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY, pin int); CREATE TABLE o (t int, n int);";
    let (joined, delete) = ("FROM t JOIN o ON o.t = t.id", "DELETE FROM o WHERE t = 1");
    let report =
        format!("SELECT t.id, pin, count(*)::int AS c, sum(n) / 100 AS s {joined} GROUP BY t.id, pin ORDER BY t.id");
    check(&[Postgres], SETTINGS, &format!("{tables} CREATE VIEW v AS {report}"), &[(delete, "")]);
    let hashing =
        "allowed_operations: [SELECT, DELETE], masking: { salt: s, rules: [{ table: v, column: x, action: hash }] }";
    for (view, refusal) in [
        (format!("SELECT CASE WHEN pin = 0 THEN NULL ELSE pin END AS x {joined}"), ""),
        (format!("SELECT t.id * count(*) AS x {joined} GROUP BY t.id"), "through the view `v`"),
    ] {
        check(&Engine::ALL, hashing, &format!("{tables} CREATE VIEW v AS {view}"), &[(delete, refusal)]);
    }
}

#[test]
fn no_error_tells_which_row_a_masked_order_puts_first() {
    let script = |twin| {
        format!(
            "CREATE TABLE t (id int, pin int, note text); INSERT INTO t VALUES (1, {}, '99999999999'), (2, 5000, 'x');
            CREATE FUNCTION number(text) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1::int; END';
            CREATE VIEW v AS SELECT id, number(note) AS n FROM t ORDER BY pin;",
            if twin { 6000 } else { 4000 }
        )
    };
    let Some(twins) = Twins::new(Postgres, &format!("{SETTINGS}, allowed_functions: [number]"), script) else { return };
    let [first, second] = twins.databases.each_ref().map(|database| database.direct("SELECT n FROM v").unwrap_err());
    assert!(first.contains("out of range") && second.contains("invalid input"), "{first}\n{second}");
    assert_contains(twins.ask(Server::read, "SELECT n FROM v").error(), "an error, which is withheld");
    twins.ask(Server::task, "UPDATE t SET note = '1' WHERE id > 0").ok();
    assert_eq!(twins.ask(Server::read, "SELECT n FROM v").ok()["rows"], json!([[1], [1]]));
}
