//! The tables under a view or a row policy take no write if it uses a masked value together with other rows.

use serde_json::json;

use super::guesses::{TELLS, check};
use super::revealing_writes::SETTINGS;
use crate::sql::fixtures::Engine::{self, MariaDb, MySql, Postgres, Sqlite};
use crate::support::assert_contains;

const TABLES: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, n int, pin int, note int);
    CREATE TABLE o (id int, e int); CREATE TABLE far (id int);";
const THROUGH_VIEW: &str = "could reveal the masked column `t.pin` through the view";
const THROUGH_POLICY: &str = "could reveal the masked column `t.pin` through a row policy";
const FAR: (&str, &str) = ("INSERT INTO far VALUES (1)", "");

/// Every sort of write to `t` and to `o`, with what each table's get.
fn writes<'r>(own: &'r str, other: &'r str) -> [(&'static str, &'r str); 7] {
    [
        ("INSERT INTO t VALUES (1, 1, 1, 1)", own),
        ("UPDATE t SET note = 2 WHERE id = 1", own),
        ("DELETE FROM t WHERE id = 1", own),
        ("INSERT INTO o (id) VALUES (1)", other),
        ("UPDATE o SET e = 2 WHERE id = 1", other),
        ("DELETE FROM o WHERE id = 1", other),
        FAR,
    ]
}

fn check_views(engines: &[Engine], views: &[&str], own: &str, other: &str) {
    for view in views {
        println!("{view}");
        check(engines, SETTINGS, &format!("{TABLES} CREATE VIEW v AS {view};"), &writes(own, other));
    }
}

#[test]
fn a_view_that_compares_a_masked_value_across_rows_bars_its_tables() {
    let views = [
        "SELECT o.id FROM o JOIN t ON t.pin = o.e",
        "SELECT t.id FROM t JOIN (SELECT e AS pin FROM o) x USING (pin)",
        "SELECT id FROM t WHERE pin > (SELECT max(e) FROM o) OR n = 1",
        "SELECT o.id FROM o WHERE (o.id, e) IN (SELECT id, pin FROM t)",
        "SELECT o.id FROM o, t WHERE NOT (n = 1 AND pin BETWEEN e AND e + 9)",
        "SELECT o.id FROM o WHERE e = (SELECT pin + 1 FROM t LIMIT 1)",
        "SELECT o.id FROM o WHERE EXISTS (SELECT 1 FROM t WHERE pin = e)",
        "SELECT e FROM o UNION SELECT pin FROM t",
        "SELECT id, pin FROM t UNION ALL SELECT id, e FROM o ORDER BY pin LIMIT 1",
        "SELECT t.id FROM t JOIN o ON o.id = t.id WHERE (SELECT count(*) FROM o) >= pin",
    ];
    check_views(&Engine::ALL, &views, THROUGH_VIEW, THROUGH_VIEW);
    let views = [
        "SELECT e FROM o INTERSECT SELECT pin FROM t",
        "SELECT t.id, e FROM t, o, generate_series(e, pin) s",
        "SELECT t.id, e, generate_series(e, pin) FROM t, o",
        "SELECT t.id FROM t, o, LATERAL (SELECT 1 FROM generate_series(1, e) OFFSET pin) s",
        "SELECT t.id FROM t, o, LATERAL (VALUES (pin)) x (a) WHERE a = e",
        "SELECT o.id FROM o, t WHERE t::text > o::text",
        "WITH RECURSIVE r (x, y) AS (SELECT 0, 0 UNION SELECT e, r.x FROM r, o, t WHERE r.y IN (0, pin)) SELECT y FROM r",
    ];
    check_views(&[Postgres], &views, THROUGH_VIEW, THROUGH_VIEW);
    check_views(&[Sqlite], &["SELECT t.id FROM t, o, json_each(pin, e)"], THROUGH_VIEW, THROUGH_VIEW);
}

#[test]
fn so_does_one_that_groups_or_picks_rows_by_it() {
    let views = [
        "SELECT min(id) AS a FROM t GROUP BY n, pin HAVING count(*) > 1",
        "SELECT count(*) AS c, pin + 1 AS p FROM t GROUP BY 2",
        "SELECT id FROM t ORDER BY pin DESC LIMIT 1",
        "SELECT id, pin AS p FROM t ORDER BY p LIMIT 1",
        "SELECT DISTINCT n, pin FROM t",
        "SELECT id FROM (SELECT a.id, a.pin - b.n AS gap FROM t a, t b) x WHERE gap > 0",
        "SELECT id FROM (SELECT id, rank() OVER w AS r FROM t WINDOW w AS (ORDER BY pin)) x WHERE r = 1",
        "SELECT id FROM (SELECT id, sum(pin) OVER () AS r FROM t) x WHERE r > 9",
        "SELECT n FROM t GROUP BY n HAVING count(DISTINCT pin) > 1",
        "SELECT a.id FROM t a, t b WHERE a.pin = b.n",
        "SELECT id, avg(n) OVER () AS mean, rank() OVER (ORDER BY pin) AS r FROM t",
        "SELECT id, pin FROM t GROUP BY pin, id LIMIT 1",
        "SELECT id, pin FROM t ORDER BY pin; CREATE VIEW w AS SELECT id FROM v LIMIT 1",
    ];
    check_views(&Engine::ALL, &views, THROUGH_VIEW, "");
    let views = [
        "SELECT DISTINCT ON (n) id FROM t ORDER BY n, pin",
        "SELECT n FROM t GROUP BY n HAVING dense_rank(9) WITHIN GROUP (ORDER BY pin) = 2",
        "SELECT id, 1 / n AS a, rank() OVER (ORDER BY pin) AS r FROM t ORDER BY r",
        "SELECT id, count(*) AS c FROM t GROUP BY GROUPING SETS ((id), (pin))",
        "SELECT 1 AS k; CREATE AGGREGATE total_of(int) (sfunc = int4pl, stype = int);
            CREATE VIEW w AS SELECT n FROM t GROUP BY n HAVING total_of(pin) > 9",
        "SELECT 1 AS k; CREATE AGGREGATE total_of(int) (sfunc = int4pl, stype = int);
            CREATE VIEW w AS SELECT total_of(pin), count(*) FROM t",
    ];
    check_views(&[Postgres], &views, THROUGH_VIEW, "");
    let views = ["SELECT id, count(*) AS c FROM t GROUP BY pin, id WITH ROLLUP"];
    check_views(&[MariaDb, MySql], &views, THROUGH_VIEW, "");
    let views = ["SELECT id, max(pin) AS top FROM t", "SELECT id, (SELECT min(t.pin)) AS least FROM t"];
    check_views(&[Sqlite], &views, THROUGH_VIEW, "");
}

#[test]
fn a_view_that_shows_tests_or_sorts_a_masked_value_by_itself_bars_nothing() {
    let joined = "FROM t JOIN o ON o.id = t.id";
    let script = format!(
        "{TABLES} CREATE VIEW v1 AS SELECT t.id, pin, count(*) AS c, sum(e) / 100 AS s {joined} GROUP BY t.id, pin ORDER BY t.id LIMIT 9;
        CREATE VIEW v2 AS SELECT DISTINCT pin, t.id {joined};
        CREATE VIEW v3 AS SELECT id, pin FROM t ORDER BY n LIMIT 5;
        CREATE VIEW v4 AS SELECT t.id, e {joined} ORDER BY pin;
        CREATE VIEW v5 AS SELECT t.id, n / e AS rate {joined} WHERE pin IS NOT NULL AND (pin > 5 OR NOT e = 1);
        CREATE VIEW v6 AS SELECT id FROM (SELECT id, pin, rank() OVER (PARTITION BY n ORDER BY id) AS r FROM t) x WHERE r = 1;
        CREATE VIEW v7 AS SELECT id, pin FROM t UNION ALL SELECT id, e FROM o;
        CREATE VIEW v8 AS SELECT id FROM o WHERE e = (SELECT id FROM t WHERE pin = 7) OR id IN (SELECT id FROM t WHERE pin > 0);
        CREATE VIEW v9 AS SELECT id FROM v3 WHERE pin IN (1, 2);
        CREATE VIEW v11 AS SELECT id, n AS top FROM t WHERE 'over the limit' <> 'select' ORDER BY pin;
        CREATE VIEW v12 AS SELECT id FROM t WHERE EXISTS (SELECT 1 FROM o WHERE o.id = t.id AND pin > 0);
        CREATE VIEW v13 AS SELECT id FROM (SELECT id, pin FROM t UNION ALL SELECT n, pin FROM t) x WHERE pin > 0;
        CREATE VIEW v14 AS SELECT id, rank() OVER w AS place FROM t WINDOW w AS (PARTITION BY n ORDER BY pin);
        CREATE VIEW v10 AS SELECT t.id, coalesce(pin, 0) AS either, count(pin) AS c {joined} GROUP BY t.id, pin, e;"
    );
    check(&Engine::ALL, SETTINGS, &script, &writes("", ""));
    let views = ["SELECT n, avg(pin) AS mean, max(pin) AS top FROM t GROUP BY n ORDER BY n"];
    check_views(&[Postgres, MariaDb, MySql], &views, "", "");
    let views = [
        "SELECT id, (SELECT count(*) FROM o WHERE e = pin) AS c FROM t",
        "SELECT t.id, pin, ARRAY(SELECT upper(e::text) FROM o) AS a, jsonb_object_agg(o.id, e) AS b
            FROM t JOIN o ON o.id = t.id WHERE pin > 0 GROUP BY t.id, pin ORDER BY t.id",
        "SELECT 1 AS k; CREATE FUNCTION starred(int) RETURNS int LANGUAGE sql AS 'SELECT 0';
            CREATE VIEW w AS SELECT t.id, starred(pin) FROM t JOIN o ON o.id = t.id",
    ];
    check_views(&[Postgres], &views, "", "");
}

#[test]
fn a_test_within_a_row_bars_updates_of_its_own_columns() {
    let mut writes = Vec::from(writes("", ""));
    writes.push(("UPDATE t SET n = 1 WHERE id = 1", "writing `t.n` could reveal the masked column `t.pin`"));
    for test in ["n > pin AND note = 1", "e = 1 OR pin - n > 0", "CASE n WHEN 1 THEN pin > 5 ELSE pin > 9 END"] {
        let view = format!("SELECT t.id FROM t JOIN o ON o.id = t.id WHERE {test}");
        let script = format!("{TABLES} CREATE VIEW low AS {view}; CREATE VIEW v AS SELECT id FROM low;");
        check(&Engine::ALL, &format!("{SETTINGS}, allow_list: [t, o, far, v]"), &script, &writes);
    }
    let view = "SELECT id FROM (SELECT id, pin > n AS is_over FROM t) x WHERE is_over";
    check(&Engine::ALL, SETTINGS, &format!("{TABLES} CREATE VIEW v AS {view};"), &writes);
}

#[test]
fn a_view_that_is_off_the_allow_list_bars_nothing_and_a_hidden_column_is_not_named() {
    let script = format!("{TABLES} CREATE VIEW v AS SELECT o.id FROM o JOIN t ON pin = e;");
    check(&Engine::ALL, &format!("{SETTINGS}, allow_list: [t, o, far]"), &script, &writes("", ""));
    let guess = ("INSERT INTO o (e) VALUES (1)", "`(in another table)` through the view `v`");
    check(&Engine::ALL, &format!("{SETTINGS}, allow_list: [v, o, far]"), &script, &[guess, FAR]);
}

#[test]
fn only_a_whole_primary_key_settles_a_group() {
    let stays_one = "(a TEXT NOT NULL PRIMARY KEY, b TEXT, pin TEXT)";
    for (table, key, refusal) in [
        ("(a TEXT PRIMARY KEY, b TEXT, pin TEXT)", "a", TELLS),
        ("(a INTEGER PRIMARY KEY DESC, b TEXT, pin TEXT)", "a", TELLS),
        ("(a INTEGER, b TEXT NOT NULL, pin TEXT, PRIMARY KEY (a, b))", "a, b", TELLS),
        ("(a INTEGER, b TEXT, pin TEXT, PRIMARY KEY (a, b)) WITHOUT ROWID", "a", TELLS),
        (stays_one, "a COLLATE NOCASE", TELLS),
        ("(a TEXT NOT NULL COLLATE NOCASE, b TEXT, pin TEXT, PRIMARY KEY (a COLLATE BINARY))", "a", TELLS),
        (stays_one, "a", ""),
        ("(a INTEGER PRIMARY KEY, b TEXT, pin TEXT)", "1", ""),
        ("(a INTEGER, b TEXT, pin TEXT, PRIMARY KEY (a, b)) WITHOUT ROWID", "a, b", ""),
    ] {
        for keys in [format!("{key}, pin"), format!("pin, {key}")] {
            let script =
                format!("CREATE TABLE t {table}; CREATE VIEW v AS SELECT a, b, count(*) FROM t GROUP BY {keys};");
            check(&[Sqlite], SETTINGS, &script, &[("INSERT INTO t VALUES (1, 'b', 'guess')", refusal)]);
        }
    }
}

#[test]
fn a_row_policy_is_judged_like_a_view() {
    let is_me = "pin = current_setting('app.pin', true)::int";
    for (condition, refusal) in [
        (format!("e = (SELECT id FROM t WHERE {is_me}) OR id = 0"), ""),
        (format!("e IN (SELECT x FROM t, generate_series(1, n) x WHERE {is_me})"), ""),
        ("e IN (SELECT id FROM t WHERE pin = (SELECT length(current_user)))".into(), ""),
        ("e <= (SELECT pin FROM t)".into(), THROUGH_POLICY),
        ("EXISTS (SELECT 1 FROM t WHERE pin < (SELECT count(*) FROM generate_series(1, e)))".into(), THROUGH_POLICY),
        ("e IN (SELECT generate_series(1, pin) FROM t)".into(), THROUGH_POLICY),
        ("e IN (SELECT id FROM (SELECT DISTINCT pin, id FROM t LIMIT 1) s)".into(), THROUGH_POLICY),
        ("e IN (SELECT pin FROM v)".into(), THROUGH_POLICY),
        ("EXISTS (SELECT 1 FROM t x (a, b, c, d) WHERE c = e)".into(), THROUGH_POLICY),
        ("e IN (SELECT c FROM renamed)".into(), THROUGH_POLICY),
        ("e IN (SELECT abs(id) FROM clear WHERE (id > 0) AND (abs(id) < 9))".into(), ""),
    ] {
        for clause in ["USING", "USING (true) WITH CHECK"] {
            let script = format!(
                "{TABLES} CREATE VIEW v AS SELECT pin FROM t; CREATE VIEW clear AS SELECT id FROM t;
                CREATE VIEW renamed AS SELECT c FROM t x (a, b, c, d); ALTER TABLE o ENABLE ROW LEVEL SECURITY;
                CREATE POLICY p ON o {clause} ({condition});"
            );
            check(&[Postgres], SETTINGS, &script, &writes(refusal, refusal));
        }
    }
}

#[test]
fn no_write_gets_to_a_barred_table_by_another_way() {
    let family = "CREATE TABLE child (more int) INHERITS (o); CREATE TABLE grandchild () INHERITS (child);";
    let view = "CREATE VIEW v AS SELECT o.id FROM o JOIN t ON pin = e;";
    let below = [("INSERT INTO grandchild (e) VALUES (1)", TELLS), ("UPDATE child SET e = 1 WHERE id = 1", TELLS), FAR];
    check(&[Postgres], SETTINGS, &format!("{TABLES} {family} {view}"), &below);
    let script = format!(
        "{TABLES} CREATE TABLE child () INHERITS (t); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n < pin);"
    );
    let updates = [("UPDATE child SET n = 1 WHERE id = 1", TELLS), ("UPDATE child SET note = 2 WHERE id = 1", "")];
    check(&[Postgres], SETTINGS, &script, &updates);
    let script = format!(
        "CREATE TABLE t (pin int); CREATE TABLE k (id int PRIMARY KEY, n int);
        CREATE TABLE o (id int, e int, FOREIGN KEY (e) REFERENCES k (id) ON UPDATE CASCADE ON DELETE CASCADE); {view}"
    );
    let cascades = [
        ("UPDATE k SET id = 2 WHERE id = 1", THROUGH_VIEW),
        ("DELETE FROM k WHERE id = 1", THROUGH_VIEW),
        ("UPDATE k SET n = 2 WHERE id = 1", ""),
        ("INSERT INTO k VALUES (1, 1)", ""),
    ];
    check(&Engine::ALL, SETTINGS, &script, &cascades);
}

#[test]
fn the_tables_under_a_source_that_is_not_followed_are_barred_too() {
    for (engine, source) in [
        (Postgres, "CREATE VIEW b AS SELECT id, e, xmin::text AS age FROM o;"),
        (Sqlite, "CREATE VIEW b AS SELECT id, e FROM o WHERE EXISTS (SELECT 1 FROM sqlite_schema);"),
        (Sqlite, "CREATE VIRTUAL TABLE b USING fts5(id, e, content='o');"),
    ] {
        let script = format!("{TABLES} {source} CREATE VIEW v AS SELECT b.id FROM b JOIN t ON pin = b.e;");
        check(&[engine], SETTINGS, &script, &writes(THROUGH_VIEW, THROUGH_VIEW));
    }
    let settings = SETTINGS.replace("t, column: pin", "b, column: e") + ", allow_list: [v, t, far]";
    let script = format!(
        "{TABLES} CREATE VIRTUAL TABLE b USING fts5(e, content='o'); CREATE VIEW v AS SELECT t.id FROM t JOIN o ON e = n;"
    );
    check(&[Sqlite], &settings, &script, &[("INSERT INTO t (n) VALUES (1)", "through the view `v`"), FAR]);
}

#[test]
fn many_arrays_in_a_view_do_not_stall_a_write() {
    let column = |at| format!("(SELECT count(*) FROM unnest(ARRAY(SELECT e FROM o)) x) AS c{at}");
    let view = format!("SELECT {}", Vec::from_iter((0..40).map(column)).join(", "));
    check_views(&[Postgres], &[&view], "", "");
}

#[test]
fn a_hash_of_a_formula_over_several_rows_bars_their_tables() {
    let settings = SETTINGS.replace("t, column: pin, action: redact }]", "v, column: x, action: hash }], salt: s");
    for formula in [
        "CASE WHEN EXISTS (SELECT 1 FROM o WHERE e = pin) THEN NULL ELSE pin END AS x FROM t",
        "(SELECT pin FROM t WHERE pin = o.e LIMIT 1) AS x FROM o",
        "nullif(a.pin, b.pin) AS x FROM t a JOIN o ON o.id = a.id JOIN t b ON b.id = e",
    ] {
        let script = format!("{TABLES} CREATE VIEW v AS SELECT {formula};");
        check(&Engine::ALL, &settings, &script, &writes(TELLS, "through the view `v`"));
    }
}

#[test]
fn so_does_whatever_may_fail_where_a_masked_value_branches() {
    let script = |formula: &str| {
        format!(
            "{TABLES} ALTER TABLE o ADD f float8; ALTER TABLE o ADD at timestamp;
            CREATE VIEW low AS SELECT id FROM far WHERE 1 / id > 0;
            CREATE FUNCTION boom() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
            CREATE VIEW v AS SELECT t.id, {formula} AS x FROM t JOIN o ON o.id = t.id GROUP BY t.id ORDER BY 2;"
        )
    };
    let guess = "INSERT INTO o (e) VALUES (1)";
    for (formula, refusal) in [
        ("max(CASE WHEN pin = e THEN (SELECT 1 FROM far) END)", THROUGH_VIEW),
        ("max(CASE WHEN pin = e THEN (SELECT count(*) FROM low) END)", THROUGH_VIEW),
        ("max(CASE WHEN pin = e THEN boom() END)", THROUGH_VIEW),
        ("max(CASE WHEN pin = e THEN current_setting('no.such') END)", THROUGH_VIEW),
        ("max(CASE WHEN pin = e THEN date_trunc('month', at) END)", THROUGH_VIEW),
        ("sum(f) FILTER (WHERE pin = e)", THROUGH_VIEW),
        ("sum(CASE WHEN pin = e THEN f END)", THROUGH_VIEW),
        ("sum(f ORDER BY pin)", THROUGH_VIEW),
        ("round(avg(pin), 2)", ""),
        ("count(*) FILTER (WHERE pin = e AND date_trunc('month', at) < now())", THROUGH_VIEW),
        ("count(*) FILTER (WHERE pin > 5)", ""),
    ] {
        println!("{formula}");
        check(&[Postgres], SETTINGS, &script(formula), &[(guess, refusal)]);
    }
    let script = format!(
        "{TABLES} CREATE FUNCTION up(int, int) RETURNS SETOF int LANGUAGE sql AS 'SELECT generate_series($1, $2)';
        CREATE MATERIALIZED VIEW low AS SELECT o.id, up(e, pin) FROM t, o; CREATE VIEW v AS SELECT id FROM low;"
    );
    for listed in ["low", "v"] {
        let settings = format!("{SETTINGS}, allow_list: [t, o, far, {listed}]");
        check(&[Postgres], &settings, &script, &[(guess, THROUGH_VIEW), FAR]);
    }
}

#[test]
fn no_proof_is_trusted_where_a_write_can_choose_an_operand() {
    let grouped = |formula| format!("SELECT t.id, {formula} AS x FROM t JOIN o ON o.id = t.id GROUP BY t.id");
    let views = ["sum(floor(e / 1) * pin)", "max(year(e) - pin)", "max(pin) * min(pin)"].map(grouped);
    check_views(&[MariaDb, MySql], &views.each_ref().map(String::as_str), THROUGH_VIEW, THROUGH_VIEW);
    for formula in [
        "sum(pin) AS x FROM t GROUP BY n",
        "avg(pin) AS x FROM t GROUP BY n",
        "max(n) OVER w AS x FROM t WINDOW w AS (ORDER BY pin)",
    ] {
        let script =
            format!("{TABLES} ALTER TABLE t ALTER pin TYPE float8; CREATE VIEW v AS SELECT n, {formula} ORDER BY n;");
        check(&[Postgres], SETTINGS, &script, &writes(THROUGH_VIEW, ""));
    }
    check_views(&[Postgres], &["SELECT avg(pin) FROM t UNION ALL SELECT e::real FROM o"], THROUGH_VIEW, THROUGH_VIEW);
    let view = "SELECT CASE WHEN pin > e THEN x END FROM t, o UNION ALL SELECT id::float8 FROM t";
    let script = format!("{TABLES} ALTER TABLE o ADD x numeric; CREATE VIEW v AS {view};");
    check(&[Postgres], SETTINGS, &script, &writes(THROUGH_VIEW, THROUGH_VIEW));
}

#[test]
fn a_view_may_test_the_alias_of_a_masked_formula() {
    let view = "SELECT n, avg(pin) AS mean FROM t GROUP BY n HAVING mean > 5";
    let script = format!("{TABLES} INSERT INTO t VALUES (1, 1, 9, 0), (2, 2, 1, 0); CREATE VIEW v AS {view};");
    for database in super::loaded(&[Sqlite, MariaDb, MySql], &script) {
        let server = database.serve(SETTINGS);
        assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([[1, "[REDACTED]"]]));
        assert_contains(server.task("INSERT INTO t VALUES (3, 2, 50, 0)").error(), THROUGH_VIEW);
    }
}

#[test]
fn a_view_that_tests_a_masked_value_beside_the_last_write_is_refused() {
    for (engines, last) in
        [(&[Sqlite][..], "last_insert_rowid()"), (&[MariaDb, MySql], "last_insert_id()"), (&[Postgres], "lastval()")]
    {
        let script = format!(
            "{TABLES} CREATE VIEW v AS SELECT id FROM t WHERE pin = {last};
            CREATE VIEW own AS SELECT id, pin FROM t WHERE pin > 0; CREATE VIEW low AS SELECT {last} AS k;
            CREATE VIEW above AS SELECT id FROM own, low WHERE pin = k;"
        );
        for database in super::loaded(engines, &script) {
            let server = database.serve(SETTINGS);
            assert_eq!(server.read("SELECT id FROM own").ok()["rows"], json!([]));
            for view in ["v", "above"] {
                assert_contains(
                    server.read(&format!("SELECT id FROM {view}")).error(),
                    &format!("`{view}` cannot be read"),
                );
            }
        }
    }
}
