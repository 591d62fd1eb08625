//! Guesses that reach a masked column by way of other columns of a view, and columns that only stand nearby.

use super::guesses::{TELLS, check};
use super::revealing_writes::SETTINGS;
use crate::sql::fixtures::Engine::{self, Postgres, Sqlite};

const TABLES: &str = "CREATE TABLE t (id int, team int, pin int); CREATE TABLE h (id int, top int);
    CREATE TABLE o (id int, n int, owner int);";
const CANDIDATES: &str = "(SELECT 499 AS x UNION ALL SELECT 500) s";

/// Each view takes a guess in `o.n`, and none in `o.owner`.
fn check_views(engines: &[Engine], views: &[String]) {
    let writes = [("INSERT INTO o (n) VALUES (1)", TELLS), ("INSERT INTO o (owner) VALUES (1)", "")];
    for view in views {
        println!("{view}");
        check(engines, SETTINGS, &format!("{TABLES} CREATE VIEW v AS {view};"), &writes);
    }
}

#[test]
fn a_guess_cannot_pass_through_a_third_column() {
    let tables =
        "CREATE TABLE t (id int, pin int); CREATE TABLE h (id int); CREATE TABLE o (id int, n int, owner int);";
    let writes = [("INSERT INTO o (n) VALUES (1)", TELLS), ("INSERT INTO o (id, owner) VALUES (1, 1)", "")];
    for view in [
        "SELECT o.id FROM o JOIN h ON h.id = o.n JOIN t ON t.pin = h.id AND t.id = o.owner",
        "SELECT o.id FROM o, t WHERE t.pin = (SELECT h.id FROM h WHERE h.id = o.n LIMIT 1)",
        "SELECT o.id FROM o JOIN h ON h.id = o.n WHERE h.id = (SELECT min(pin) FROM t)",
        "SELECT o.id FROM o JOIN h ON h.id = o.n JOIN t ON t.pin BETWEEN h.id AND h.id + 9",
        "SELECT o.id FROM (SELECT 1 AS k UNION ALL SELECT 2) s JOIN t ON t.pin = s.k JOIN o ON o.n = s.k",
        "SELECT s.k FROM (SELECT 1 AS k UNION ALL SELECT 2) s JOIN t ON t.pin = s.k; CREATE VIEW w AS SELECT o.id FROM o JOIN v ON v.k = o.n",
        "SELECT o.id FROM o JOIN (SELECT 1 AS k UNION ALL SELECT 2) s ON s.k = o.n JOIN t ON t.pin = s.k AND t.id = o.owner",
        "SELECT h.id FROM h JOIN t ON t.pin = h.id; CREATE VIEW w AS SELECT o.id FROM o JOIN v ON v.id = o.n",
    ] {
        check(&Engine::ALL, SETTINGS, &format!("{tables} CREATE VIEW v AS {view};"), &writes);
    }
    let padded = "SELECT pin, 0 AS n FROM t UNION SELECT NULL, n FROM o";
    check(&Engine::ALL, SETTINGS, &format!("{tables} CREATE VIEW v AS {padded};"), &[(writes[0].0, "")]);
}

#[test]
fn a_guess_cannot_pass_through_a_column_that_is_not_stored() {
    let everywhere = [
        format!("SELECT z.id FROM (SELECT o.id, s.x, s.x - o.n AS gap FROM o, {CANDIDATES}) z JOIN t ON pin = z.x WHERE gap = 0"),
        format!("SELECT o.id FROM (SELECT s.x, s.x + h.id AS y FROM h, {CANDIDATES}) z JOIN t ON pin = z.x JOIN o ON o.n = z.y"),
        format!("SELECT t.id FROM {CANDIDATES} JOIN t ON pin = s.x WHERE EXISTS (SELECT s.x INTERSECT SELECT n FROM o)"),
        "SELECT o.id FROM (SELECT row_number() OVER (ORDER BY id) AS r FROM h) z JOIN t ON pin = z.r JOIN o ON o.n = z.r".into(),
        "SELECT o.id FROM (SELECT rank() OVER w AS r FROM t WINDOW w AS (ORDER BY pin)) z JOIN o ON o.n = z.r".into(),
        "SELECT o.id FROM (SELECT rank() OVER (b ORDER BY id) AS r FROM t WINDOW a AS (PARTITION BY pin), b AS (a)) z JOIN o ON o.n = z.r".into(),
"SELECT o.id FROM (SELECT 499 AS a, 499 AS b UNION ALL SELECT 500, 500) s JOIN o ON o.n = a JOIN t ON pin = b".into(),
"WITH RECURSIVE s (a, b) AS (SELECT 1, 1 UNION ALL SELECT a + 1, b + 1 FROM s WHERE a < 9) SELECT o.id FROM s JOIN o ON o.n = a JOIN t ON pin = b".into(),
"WITH RECURSIVE r (x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM r WHERE x < 9) SELECT o.id FROM r JOIN t ON pin = x JOIN o ON o.n = x".into(),
        "WITH RECURSIVE r (x, y) AS (SELECT 0, 0 UNION SELECT o.n, r.x FROM r, o, t WHERE r.y IN (0, pin)) SELECT y FROM r".into(),
    ];
    check_views(&[Sqlite, Postgres], &everywhere);
    let on_postgres = [
        "SELECT o.id FROM o JOIN generate_series(1, 999) s (x) ON s.x = o.n CROSS JOIN h CROSS JOIN generate_series(0, h.id) g JOIN t ON pin = s.x",
        "SELECT o.id FROM o JOIN (VALUES (499, 499), (500, 500)) s (a, b) ON a = o.n JOIN t ON pin = b",
        "SELECT x FROM o, generate_series(o.n, 999) x; CREATE VIEW w AS SELECT t.id FROM t JOIN v ON v.x = pin",
    ];
    check_views(&[Postgres], &on_postgres.map(String::from));
}

#[test]
fn a_rowid_takes_no_guess() {
    for (key, guess) in [("id INTEGER PRIMARY KEY", "id"), ("id INTEGER PRIMARY KEY", "rowid"), ("id INTEGER", "rowid")]
    {
        let script = format!(
            "CREATE TABLE t (pin INTEGER); CREATE TABLE o ({key}, n INTEGER); CREATE VIEW v AS SELECT n FROM o JOIN t ON pin = o.rowid;"
        );
        let guess = format!("INSERT INTO o ({guess}) VALUES (1)");
        check(&[Sqlite], SETTINGS, &script, &[(&guess, TELLS), ("INSERT INTO o (n) VALUES (1)", "")]);
    }
}

#[test]
fn rows_are_compared_member_by_member() {
    let views = [
        "SELECT o.id FROM o, t WHERE (o.owner, o.n) = (t.id, pin)",
        "SELECT o.id FROM o, t WHERE (o.owner, o.n) > (t.id, pin)",
        "SELECT o.id FROM o WHERE (o.owner, o.n) IN (SELECT id, pin FROM t)",
        "SELECT o.id FROM o JOIN h ON h.top = o.n AND h.id = o.owner WHERE (h.id, h.top) = (SELECT id, pin FROM t LIMIT 1)",
    ];
    check_views(&Engine::ALL, &views.map(String::from));
    let script = "CREATE TABLE t (day date, pin date); CREATE TABLE o (first date, last date);
        CREATE VIEW v AS SELECT day FROM t, o WHERE (day, pin) OVERLAPS (first, last);";
    check(&[Postgres], SETTINGS, script, &[("INSERT INTO o (first) VALUES ('2020-01-01')", TELLS)]);
}

#[test]
fn what_only_stands_beside_a_masked_column_bars_no_join_key() {
    let ranked = "rank() OVER (PARTITION BY team ORDER BY pin DESC, id)";
    let script = format!(
        "{TABLES}
        CREATE VIEW v1 AS SELECT o.id FROM (SELECT id, team, {ranked} AS r FROM t) x JOIN o ON o.owner = x.team AND o.n = x.id WHERE r = 1;
        CREATE VIEW v2 AS SELECT o.id FROM t JOIN o ON o.owner = t.team WHERE (team, pin) > (1, 5);
        CREATE VIEW v3 AS SELECT team FROM t JOIN o ON o.n = t.id GROUP BY team HAVING sum(pin) / count(*) > 5;
        CREATE VIEW v4 AS WITH c AS (SELECT 100 AS least_pay) SELECT o.id FROM c, t, o WHERE pin > least_pay AND o.n > least_pay;
        CREATE VIEW v5 AS SELECT o.id FROM {CANDIDATES} JOIN t ON pin = s.x, (SELECT 1 AS k UNION ALL SELECT 2) z JOIN o ON o.n = z.k;
        CREATE VIEW v6 AS WITH RECURSIVE r AS (SELECT id, pin FROM t WHERE team = 0 UNION ALL SELECT t.id, t.pin FROM t JOIN r ON t.team = r.id)
            SELECT o.id, pin FROM r JOIN o ON o.owner = r.id;
        CREATE VIEW v7 AS SELECT team FROM t JOIN o ON o.n = t.id GROUP BY team ORDER BY sum(pin) / count(*);
        CREATE VIEW v8 AS SELECT o.id FROM t JOIN o ON o.n = t.id ORDER BY rank() OVER (PARTITION BY t.id ORDER BY pin);
        CREATE VIEW v9 AS SELECT 0 AS a, 0 AS b UNION SELECT 1, 1 UNION SELECT n, 2 FROM o UNION SELECT 3, pin FROM t;
        CREATE VIEW v10 AS SELECT r FROM (SELECT rank() OVER a AS r, rank() OVER b AS k FROM t, o WINDOW a AS (ORDER BY pin), b AS (ORDER BY n)) x
            WHERE k = 1;"
    );
    let writes = [("INSERT INTO o VALUES (1, 1, 1)", ""), ("INSERT INTO t (pin) VALUES (1)", TELLS)];
    check(&Engine::ALL, SETTINGS, &script, &writes);
}

#[test]
fn a_guess_cannot_go_into_a_child_of_the_compared_table() {
    let writes = [
        ("INSERT INTO grandchild (n) VALUES (1)", TELLS),
        ("UPDATE child SET n = 1 WHERE id = 1", TELLS),
        ("INSERT INTO child (id) VALUES (1)", ""),
    ];
    for reader in [
        "CREATE VIEW v AS SELECT o.id FROM o JOIN t ON pin = n",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (pin IN (SELECT n FROM o))",
    ] {
        let family = "CREATE TABLE child (more int) INHERITS (o); CREATE TABLE grandchild () INHERITS (child);";
        check(&[Postgres], SETTINGS, &format!("{TABLES} {family} {reader};"), &writes);
    }
    let script = format!(
        "{TABLES} CREATE TABLE child () INHERITS (t); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (team < pin);"
    );
    check(
        &[Postgres],
        SETTINGS,
        &script,
        &[("UPDATE child SET team = 1 WHERE id = 1", TELLS), ("UPDATE child SET id = 2 WHERE id = 1", "")],
    );
}

#[test]
fn a_guess_cannot_pass_through_a_source_that_is_not_followed() {
    const UNFOLLOWED: &str = "CREATE VIEW b AS SELECT id, n, xmin::text AS age FROM o;";
    let writes = [("INSERT INTO o (n) VALUES (1)", TELLS), ("INSERT INTO h VALUES (1, 1)", "")];
    for (engine, source) in [
        (Postgres, UNFOLLOWED),
        (Sqlite, "CREATE VIEW b AS SELECT id, n FROM o WHERE EXISTS (SELECT 1 FROM sqlite_schema);"),
        (Sqlite, "CREATE VIRTUAL TABLE b USING fts5(id, n, content='o');"),
        (Sqlite, "ALTER TABLE o ADD h; CREATE VIRTUAL TABLE b USING fts5(prefix=2, id, n, h, content='o');"),
    ] {
        let script = format!("{TABLES} {source} CREATE VIEW v AS SELECT b.id FROM b JOIN t ON pin = b.n;");
        check(&[engine], SETTINGS, &script, &writes);
    }
    let on_view = |action: &str, listed: &str| {
        let rule = format!("v, column: n, action: {action} }}], salt: pepper");
        SETTINGS.replace("t, column: pin, action: redact }]", &rule) + listed
    };
    let script = format!("{TABLES} {UNFOLLOWED} CREATE VIEW v AS SELECT id, n FROM b;");
    for database in super::loaded(&[Postgres], &script) {
        assert!(database.serve(&on_view("hash", "")).read("SELECT n FROM v").error().contains("`v` cannot be read"));
    }
    let natural =
        "CREATE TABLE t (id int); CREATE TABLE o (k int, m int); CREATE TABLE h (k int); CREATE VIEW v AS SELECT k + m AS n FROM o;
        CREATE VIEW w AS SELECT 1 FROM h NATURAL JOIN o WHERE EXISTS (SELECT 1 FROM sqlite_schema);";
    let guesses = [("INSERT INTO h VALUES (1)", TELLS), ("INSERT INTO t VALUES (1)", "")];
    for script in [natural, &natural.replace("NATURAL JOIN o", "JOIN o USING ('k')")] {
        check(&[Sqlite], &on_view("redact", ", allow_list: [v, w, h, t]"), script, &guesses);
    }
    for columns in ["h.id", "h.id, h.xmin::text"] {
        let script = format!(
            "{TABLES} CREATE VIEW v AS SELECT id + owner AS n FROM o; CREATE VIEW w AS SELECT {columns} FROM h JOIN o ON o.owner = h.top;"
        );
        let writes = [("INSERT INTO h (top) VALUES (1)", TELLS), ("INSERT INTO t (pin) VALUES (1)", "")];
        check(&[Postgres], &on_view("redact", ", allow_list: [v, w, h, t]"), &script, &writes);
    }
}

#[test]
fn many_arrays_in_a_view_do_not_stall_a_write() {
    let column = |at| format!("(SELECT count(*) FROM unnest(ARRAY(SELECT n FROM o)) x) AS c{at}");
    let script = format!("{TABLES} CREATE VIEW v AS SELECT {};", Vec::from_iter((0..40).map(column)).join(", "));
    check(&[Postgres], SETTINGS, &script, &[("INSERT INTO o (n) VALUES (1)", "")]);
}

#[test]
fn a_masked_column_takes_no_guess_where_a_view_pairs_it_with_other_rows() {
    for (view, refusal) in [
        ("SELECT a.id AS x, b.id AS y FROM t a JOIN h ON h.top = a.pin JOIN t b ON b.pin = h.top", TELLS),
        ("SELECT count(*) AS n FROM t JOIN h ON h.top = pin GROUP BY h.top", TELLS),
        ("SELECT t.id, h.id AS label FROM t JOIN h ON h.top = pin", TELLS),
        ("SELECT id FROM t WHERE pin > team", ""),
        ("SELECT t.id FROM t JOIN h ON h.id = t.id WHERE pin > 5", ""),
    ] {
        let writes = [("INSERT INTO t (id, pin) VALUES (1, 1)", refusal), ("INSERT INTO t (id) VALUES (1)", "")];
        check(&Engine::ALL, SETTINGS, &format!("{TABLES} CREATE VIEW v AS {view};"), &writes);
    }
}
