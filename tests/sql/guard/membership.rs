//! `IN`, `ANY` and `ALL` over hashed columns and fenced views answer as the engine does.

use rand::prelude::*;

use super::fences::assert_as_direct;
use super::generator::membership;
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

const SETTINGS: &str = "allowed_operations: [SELECT, DELETE], allow_list: [a, b, v], masking: { salt: pepper, rules: [
    { table: a, column: code, action: hash }, { table: b, column: code, action: hash }] }";

fn script() -> String {
    let mut random = StdRng::seed_from_u64(1);
    let mut script = String::new();
    for table in ["a", "b", "hid"] {
        let mut row = |id: u32| {
            let mut pick = |values: &[&'static str]| *values.choose(&mut random).unwrap();
            let (x, s) = (pick(&["1", "2", "3", "4", "NULL"]), pick(&["'p'", "'q'", "'pq'", "'r'", "NULL"]));
            format!("({id}, {x}, {s}, {})", pick(&["'k'", "'l'", "'m'", "'n'", "'o'", "NULL"]))
        };
        let rows: Vec<_> = (1..12).map(&mut row).collect();
        script += &format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, x int, s varchar(9), code varchar(9)); INSERT INTO {table} VALUES {};",
            rows.join(", ")
        );
    }
    script + "CREATE VIEW v AS SELECT id, x, s FROM hid WHERE id <> 4;"
}

#[test]
fn generated_tests_of_membership_answer_as_they_do_unguarded() {
    for database in Database::on_each_engine() {
        database.execute(&script());
        let server = database.serve(SETTINGS);
        for seed in 0..super::generated::rounds() {
            assert_as_direct(&database, &server, &membership(seed, database.engine != Engine::Sqlite));
        }
    }
}

#[test]
fn a_delete_keeps_the_filter_of_its_subquery() {
    for database in Database::on_each_engine() {
        database.execute(&script());
        let server = database.serve(SETTINGS);
        let condition = "id = 99 OR x IN (SELECT x FROM v WHERE v.id + 1 > a.id + 4)";
        let doomed = database.value(&format!("SELECT count(*) FROM a WHERE {condition}"));
        assert_ne!(doomed, "0");
        assert_eq!(server.task(&format!("DELETE FROM a WHERE {condition}")).ok()["affected"].to_string(), doomed);
    }
}

#[test]
fn hashed_values_are_compared_and_counted_in_rows() {
    for database in Database::on_each_engine() {
        database.execute(&script());
        let server = database.serve(SETTINGS);
        let own: &[&str] = match database.engine {
            Engine::Sqlite => &[],
            Engine::Postgres => &[
                "SELECT count(DISTINCT (code, x)) FROM a",
                "SELECT id FROM (SELECT DISTINCT ON ((code)) id FROM a ORDER BY code, id DESC) s ORDER BY id",
                "SELECT id FROM (SELECT DISTINCT ON (1) code AS c, id FROM a ORDER BY a.code, id DESC) s ORDER BY id",
                "SELECT id FROM (SELECT DISTINCT ON (code) id FROM a ORDER BY code, id DESC) s ORDER BY id",
            ],
            Engine::MariaDb | Engine::MySql => &["SELECT count(DISTINCT code, x) FROM a"],
        };
        let common = [
            "SELECT id FROM a WHERE (code, x) IN (SELECT code, x FROM b WHERE abs(id) > 1) ORDER BY id",
            "SELECT id FROM a WHERE (x, code) NOT IN (SELECT x, code FROM b WHERE abs(id) < 4) ORDER BY id",
        ];
        common.iter().chain(own).for_each(|sql| assert_as_direct(&database, &server, sql));
        let mut refused = vec![
            "SELECT id FROM a WHERE (code, s) IN (SELECT s, code FROM b)",
            "SELECT id FROM a WHERE ('k', x) IN (SELECT code, x FROM b)",
            "SELECT id FROM a WHERE (code, x) IN (SELECT 'k', 1)",
        ];
        if database.engine == Engine::Postgres {
            refused.extend([
                "SELECT id FROM a WHERE code < ANY (SELECT code FROM b)",
                "SELECT id FROM a WHERE code = ANY (SELECT s FROM b)",
                "SELECT id FROM a WHERE code = ANY (ARRAY['k'])",
                "SELECT DISTINCT ON (x) id FROM a ORDER BY x, code",
                "SELECT DISTINCT ON (x, x) id FROM a ORDER BY x, code",
                "SELECT DISTINCT ON (1, x) x, id FROM a ORDER BY x, code",
            ]);
        }
        for sql in refused {
            let reply = server.read(sql);
            assert!(super::is_refusal(&reply) && reply.text.contains(".code`"), "{sql}\n{}", reply.text);
        }
    }
}

#[test]
fn a_subquery_can_be_from_dual() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute(&script());
        let server = database.serve(SETTINGS);
        for test in ["IN (SELECT 1 FROM DUAL)", "<> ALL ((SELECT 2 FROM dual WHERE v.id > 0))"] {
            assert_as_direct(&database, &server, &format!("SELECT count(*) FROM v WHERE abs(id) {test}"));
        }
    }
}

const SPENDING: &str = "CREATE TABLE c (id int PRIMARY KEY, code varchar(9) UNIQUE, cap int, flag int); CREATE TABLE o (c int, n int);
    INSERT INTO c VALUES (1, 'a', 100, 0), (2, 'b', 900, 0), (3, 'c', 900, 0); INSERT INTO o VALUES (1, 500), (2, 50), (3, 70);
    CREATE VIEW spent AS SELECT c, sum(n) AS n FROM o GROUP BY c; CREATE TABLE h (id int, gone int); INSERT INTO h VALUES (1, 0), (2, 0);
    CREATE VIEW live AS SELECT id FROM h WHERE gone = 0;";
const OVER_CAP: &str = "id IN (SELECT s.c FROM (SELECT c, sum(n) AS n FROM o GROUP BY c) s WHERE s.n > c.cap)";

#[test]
fn a_subquery_over_totals_keeps_its_filter_beside_a_mask_or_a_later_fence() {
    let masks = super::redacting(&["c.code"]);
    for database in super::loaded(&Engine::ALL, SPENDING) {
        let server = database.serve(&format!("allowed_operations: [SELECT, UPDATE], {masks}"));
        for test in [OVER_CAP, "id IN (SELECT c FROM spent WHERE n > cap)"] {
            assert_as_direct(&database, &server, &format!("SELECT id FROM c WHERE {test}"));
            assert_eq!(server.task(&format!("UPDATE c SET flag = flag + 1 WHERE {test}")).ok()["affected"], 1);
        }
        let sql = format!("WITH x AS (SELECT id FROM c WHERE {OVER_CAP}) SELECT x.id + 0 FROM x JOIN live USING (id)");
        assert_as_direct(&database, &database.serve("allow_list: [c, o, live]"), &sql);
    }
}

#[test]
fn a_view_with_such_a_subquery_shows_no_other_rows() {
    let script = format!(
        "{SPENDING} CREATE VIEW v AS SELECT id, cap FROM c WHERE {OVER_CAP}; CREATE VIEW above AS SELECT * FROM v;
        CREATE VIEW odd AS SELECT id FROM c WHERE {OVER_CAP} AND EXISTS (SELECT 1 FROM information_schema.SCHEMATA);"
    );
    for database in super::loaded(super::MYSQLS, &script) {
        let server = database.serve("allow_list: [v, above, odd, live]");
        let masked = database.serve(&super::redacting(&["c.code"]));
        for view in ["v", "above", "odd"] {
            for sql in [
                format!("SELECT id FROM {view}"),
                format!("SELECT count(*) FROM {view} WHERE id = 2"),
                format!("SELECT abs(id) FROM live WHERE id IN (SELECT id FROM {view} x WHERE x.id + 1 > live.id)"),
            ] {
                assert_as_direct(&database, &server, &sql);
                if view != "odd" {
                    assert_as_direct(&database, &masked, &sql);
                }
            }
        }
    }
}

#[test]
fn the_owners_triggers_and_functions_keep_their_filters() {
    let script = format!(
        "{SPENDING} CREATE TRIGGER mark AFTER UPDATE ON h FOR EACH ROW UPDATE c SET flag = 1 WHERE {OVER_CAP};
        CREATE FUNCTION over_cap() RETURNS int READS SQL DATA RETURN (SELECT count(*) FROM c WHERE {OVER_CAP});"
    );
    for database in super::loaded(super::MYSQLS, &script) {
        let server =
            database.serve("allowed_operations: [SELECT, UPDATE], allow_list: [live], allowed_functions: [over_cap]");
        assert_as_direct(&database, &server, "SELECT over_cap() FROM live WHERE id = 1");
        server.task("UPDATE live SET id = 9 WHERE id = 1").ok();
        assert_eq!(database.value("SELECT sum(flag) FROM c"), "1");
    }
}

#[test]
fn a_views_subquery_under_an_outer_join_keeps_its_condition() {
    let rows = |factor: usize| {
        Vec::from_iter((1..=200).map(|id| format!("({id}, {}, {})", id * factor % 97, id % 10))).join(", ")
    };
    let script = format!(
        "CREATE TABLE o (id int PRIMARY KEY, c int, n int); CREATE TABLE e (id int PRIMARY KEY, c int, n int);
        INSERT INTO o VALUES {}; INSERT INTO e VALUES {}; ANALYZE TABLE o, e;
        CREATE VIEW v AS SELECT o.id, e.n FROM o LEFT JOIN e ON e.id = o.id AND o.c IN (SELECT c FROM e WHERE n > 7);",
        rows(7),
        rows(11)
    );
    for database in super::loaded(super::MYSQLS, &script) {
        let server = database.serve("allowed_operations: [SELECT, DELETE], allow_list: [v, o]");
        assert_as_direct(&database, &server, "SELECT id FROM v WHERE n > 3 ORDER BY id");
        let reply = server.task("DELETE FROM o WHERE id IN (SELECT id FROM (SELECT id FROM v WHERE n > 3 LIMIT 9) x)");
        assert_eq!(
            reply.is_error && reply.text.contains("can misread a view"),
            database.engine == Engine::MySql,
            "{}",
            reply.text
        );
    }
}

#[test]
fn a_subquery_in_an_outer_join_repeats_no_rows_beside_an_unrelated_mask() {
    let script = format!(
        "{SPENDING} INSERT INTO o VALUES (1, 1), (1, 2), (2, 3); CREATE VIEW sales AS SELECT o.c FROM o JOIN h ON h.gone = 0"
    );
    for database in super::loaded(super::MYSQLS, &script) {
        let sql = "SELECT count(*) FROM c LEFT JOIN h ON h.id = c.id AND c.id IN (SELECT c FROM sales)";
        assert_as_direct(&database, &database.serve(&super::redacting(&["c.flag"])), sql);
    }
}

#[test]
fn a_subquery_that_is_no_part_of_the_outer_join_refuses_no_write() {
    for side in [
        "SELECT id, EXISTS (SELECT 1 FROM o WHERE o.c = h.id) AS n FROM h",
        "SELECT c AS id, sum(n) AS n FROM o WHERE NOT EXISTS (SELECT 1 FROM h WHERE h.id = o.c) GROUP BY c",
    ] {
        let script = format!(
            "{SPENDING} CREATE TABLE kept (n int); CREATE VIEW side AS {side};
            CREATE VIEW v AS SELECT c.id, side.n FROM c LEFT JOIN side ON side.id = c.id"
        );
        for database in super::loaded(&[Engine::MySql], &script) {
            database
                .serve("allowed_operations: [SELECT, INSERT], allow_list: [v, kept]")
                .task("INSERT INTO kept SELECT n FROM v")
                .ok();
            assert_eq!(database.value("SELECT sum(n) FROM kept"), database.value("SELECT sum(n) FROM v"));
        }
    }
}

#[test]
fn windows_null_safe_tests_and_outer_joins_survive_the_guards_subqueries() {
    for database in super::loaded(super::MYSQLS, &script()) {
        let server = database.serve(SETTINGS);
        for sql in [
            "SELECT id, sum(id) OVER (PARTITION BY code) FROM a WHERE id IN (SELECT x FROM b) ORDER BY 1",
            "SELECT id, count(id) OVER (PARTITION BY code) FROM a WHERE id NOT IN (SELECT id + 5 FROM b) ORDER BY 1",
            "SELECT id, count(id) OVER (PARTITION BY code) FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.x = a.id) ORDER BY 1",
            "SELECT count(*) FROM v p JOIN v q ON p.s = q.s WHERE p.s <=> q.s",
            "SELECT count(*) FROM v p JOIN v q USING (s) WHERE p.s <=> q.s",
            "SELECT count(*) FROM v p JOIN v q ON p.s <=> q.s",
            "SELECT count(*) FROM v p JOIN v q ON (p.x, p.s) <=> (q.x, q.s) AND p.s = q.s WHERE abs(p.id) > 0",
            "SELECT count(*) FROM a JOIN v ON a.s <=> v.s AND a.s IN (v.s) WHERE abs(a.id) > 0",
            "SELECT count(*) FROM a JOIN v ON a.s <=> v.s AND NOT a.s <> v.s WHERE abs(a.id) > 0",
            "SELECT id, x <=> id IN (1, 2) FROM v WHERE abs(id) > 0 AND x = x ORDER BY id",
            "SELECT count(*) FROM a JOIN b ON a.code = b.code AND a.code <=> b.code",
            "SELECT p.id FROM v p WHERE (p.id, p.s) IN
                (SELECT q.id, r.s FROM v q RIGHT JOIN v r ON q.s = r.s AND q.id = r.id WHERE r.id IN (1, 2, 3)) ORDER BY 1",
        ] {
            assert_as_direct(&database, &server, sql);
        }
    }
}

#[test]
fn a_hashed_test_beside_another_operator_needs_its_own_brackets() {
    for database in super::loaded(&[Engine::Sqlite, Engine::MariaDb, Engine::MySql], &script()) {
        let server = database.serve(SETTINGS);
        for (test, rest) in
            [("a.code = b.code", "BETWEEN 0 AND 0"), ("a.code IS NULL", "+ 1"), ("a.code = b.code", "IN (0)")]
        {
            let count = |test: &str| format!("SELECT count(*) FROM a, b WHERE {test} {rest}");
            assert_contains(server.read(&count(test)).error(), "brackets around the test work");
            assert_as_direct(&database, &server, &count(&format!("({test})")));
        }
    }
}

#[test]
fn having_finds_a_hashed_key_that_is_not_selected() {
    for database in super::loaded(&Engine::ALL, &script()) {
        let server = database.serve(SETTINGS);
        for test in [
            "code IS NOT NULL",
            "code IS NULL OR count(DISTINCT code) = 1 AND count(code) > 1",
            "code IN (SELECT code FROM b WHERE x > 2)",
            "code NOT IN (SELECT code FROM b WHERE x = 1 AND code IS NOT NULL)",
        ] {
            assert_as_direct(
                &database,
                &server,
                &format!("SELECT count(*), min(id) FROM a GROUP BY code HAVING {test} ORDER BY 2"),
            );
        }
    }
}

#[test]
fn a_subquery_in_having_sees_its_group() {
    for database in super::loaded(super::MYSQLS, &script()) {
        let server = database.serve(SETTINGS);
        for sql in [
            "SELECT x, count(DISTINCT code) FROM a GROUP BY x HAVING (SELECT id FROM b WHERE b.id = a.x) > 1 ORDER BY 1",
            "SELECT x, count(DISTINCT code) FROM a GROUP BY 1 HAVING NOT EXISTS (SELECT 1 FROM b WHERE b.id = a.x + 8) ORDER BY 1",
            "SELECT min(id) FROM a GROUP BY code HAVING EXISTS (SELECT 1 FROM b WHERE b.id = max(a.x) + 8) ORDER BY 1",
            "SELECT x, count(DISTINCT code), row_number() OVER (ORDER BY x) FROM a GROUP BY x
                HAVING EXISTS (SELECT 1 FROM b WHERE b.x = a.x) ORDER BY 1",
            "SELECT x, count(DISTINCT code) FROM a GROUP BY x HAVING (SELECT a.x FROM b WHERE b.id = 1) > 1 ORDER BY 1",
            "SELECT x, count(DISTINCT code), (SELECT count(*) FROM b WHERE b.x = a.x) FROM a WHERE x > 0 GROUP BY x WITH ROLLUP",
            "SELECT x, count(DISTINCT code) FROM a GROUP BY x HAVING sum((SELECT id FROM b WHERE b.id = a.id)) > 9 ORDER BY 1",
        ] {
            assert_as_direct(&database, &server, sql);
        }
        // MariaDB gets these wrong by itself, so the answers come from joins.
        let sql = "SELECT min(id) FROM a GROUP BY code HAVING (SELECT sum(CASE WHEN b.code = a.code THEN b.id END) FROM b) > 9 ORDER BY 1";
        let joined = "SELECT min(id) FROM a JOIN (SELECT code FROM b GROUP BY code HAVING sum(id) > 9) k USING (code) GROUP BY code ORDER BY 1";
        assert_eq!(super::as_text(&server.read(sql).ok()["rows"]), database.direct(joined).unwrap());
        let sql = "SELECT x FROM v GROUP BY x HAVING (SELECT sum(b.id = v.x + 8) FROM b) > 0 ORDER BY 1";
        let joined = "SELECT DISTINCT v.x FROM v JOIN b ON b.id = v.x + 8 ORDER BY 1";
        assert_eq!(super::as_text(&server.read(sql).ok()["rows"]), database.direct(joined).unwrap());
        let totals =
            "SELECT x, count(DISTINCT code) FROM a GROUP BY x WITH ROLLUP HAVING (SELECT sum(b.id = a.x) FROM b) > 0";
        assert_contains(server.read(totals).error(), "in an aggregate of a subquery in HAVING");
    }
}
