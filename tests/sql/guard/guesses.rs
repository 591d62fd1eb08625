//! Writes that put a guess where a view, a row policy or a foreign key tests it, and their harmless neighbours.

use serde_json::json;

use super::revealing_writes::SETTINGS;
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

pub const TELLS: &str = "could reveal the masked column";
const HIDDEN: &str = "could reveal rows that `v` leaves out";

/// Each write comes with a part of its refusal, or with nothing if it must run.
pub fn check(engines: &[Engine], settings: &str, script: &str, writes: &[(&str, &str)]) {
    for database in engines.iter().copied().filter_map(Database::create) {
        database.execute(script);
        let server = database.serve(settings);
        for (sql, refusal) in writes {
            println!("on {:?}: {sql}", database.engine);
            match (server.task(sql), *refusal) {
                (reply, "") => assert!(!reply.is_error, "{}", reply.text),
                (reply, _) => assert_contains(reply.error(), refusal),
            }
        }
    }
}

#[test]
fn what_a_view_compares_with_a_masked_column_cannot_be_chosen() {
    let script = "CREATE TABLE t (id INTEGER, n INTEGER, m INTEGER, status INTEGER, day DATE, pin INTEGER);
        CREATE TABLE o (id INTEGER, a INTEGER, b INTEGER, c INTEGER, pin INTEGER); CREATE TABLE one (e INTEGER);
        CREATE VIEW v1 AS SELECT id, pin FROM t WHERE n > pin AND status = 1 AND day < CURRENT_DATE;
        CREATE VIEW v2 AS SELECT o.id FROM o JOIN t ON t.pin = o.a;
        CREATE VIEW computed AS SELECT id, b + 1 AS b FROM o;
        CREATE VIEW v3 AS SELECT t.id FROM t JOIN computed ON computed.b = t.pin;
        CREATE VIEW v4 AS SELECT id FROM (SELECT id, pin - m AS gap FROM t) x WHERE gap > 0;
        CREATE VIEW v5 AS SELECT id FROM t WHERE pin > (SELECT max(c) FROM o) OR pin IN (SELECT * FROM one);
        CREATE VIEW v6 AS SELECT t.id FROM t JOIN o USING (pin);
        CREATE VIEW v7 AS SELECT id FROM o WHERE id IN (SELECT id FROM t WHERE pin > 0);";
    let writes = [
        ("UPDATE t SET n = 1 WHERE id = 1", TELLS),
        ("UPDATE t SET m = 1 WHERE id = 1", TELLS),
        ("INSERT INTO o (a) VALUES (1)", TELLS),
        ("INSERT INTO o (b) VALUES (1)", TELLS),
        ("INSERT INTO o (c) VALUES (1)", TELLS),
        ("INSERT INTO o (pin) VALUES (1)", TELLS),
        ("INSERT INTO one VALUES (1)", TELLS),
        ("INSERT INTO o (id) VALUES (1)", ""),
        ("INSERT INTO t (pin) VALUES (1)", TELLS),
        ("INSERT INTO t (id) VALUES (1)", ""),
        ("UPDATE t SET id = 2, status = 2, day = NULL WHERE id = 1", ""),
    ];
    check(&Engine::ALL, SETTINGS, script, &writes);
}

#[test]
fn what_a_row_policy_compares_with_a_masked_column_cannot_be_chosen() {
    let script =
        "CREATE TABLE t (id int, pin int); CREATE TABLE o (cap int, n int); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY capped ON t USING (pin <= (SELECT cap FROM o));";
    let writes = [("UPDATE o SET cap = 1 WHERE 1 = 1", TELLS), ("UPDATE o SET n = 1 WHERE 1 = 1", "")];
    check(&[Engine::Postgres], SETTINGS, script, &writes);
}

#[test]
fn a_view_that_groups_or_sorts_by_a_masked_column_takes_no_guess() {
    let tables =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, pin INTEGER); CREATE TABLE o (id INTEGER, e INTEGER);";
    let (own, other) = ("INSERT INTO t (id, pin) VALUES (1, 1)", "INSERT INTO o (e) VALUES (1)");
    for (view, guess) in [
        ("SELECT min(id) AS a, max(id) AS b FROM t GROUP BY n, pin HAVING count(*) > 1", own),
        ("SELECT id FROM t ORDER BY pin DESC LIMIT 1", own),
        ("SELECT id, pin + 1 AS p FROM t ORDER BY 2 LIMIT 1", own),
        ("SELECT id, pin AS p FROM t ORDER BY p LIMIT 1", own),
        ("SELECT DISTINCT n, pin FROM t", own),
        ("SELECT pin FROM t UNION SELECT 7", own),
        ("SELECT pin FROM t EXCEPT SELECT 7", own),
        ("SELECT e FROM o INTERSECT SELECT pin FROM t", own),
        ("SELECT e FROM o INTERSECT SELECT pin FROM t", other),
        ("SELECT min(id) AS a FROM (SELECT id, pin FROM t UNION ALL SELECT id, e FROM o) x GROUP BY pin", other),
        ("SELECT id, pin FROM t UNION ALL SELECT id, e FROM o ORDER BY pin LIMIT 1", other),
        ("SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY pin) AS r FROM t) x WHERE r = 1", own),
        ("SELECT id FROM (SELECT id, rank() OVER w AS r FROM t WINDOW w AS (ORDER BY pin)) x WHERE r = 1", own),
        ("SELECT id FROM (SELECT id, sum(pin) OVER () AS r FROM t) x WHERE r > 9", own),
        ("SELECT n FROM t GROUP BY n HAVING count(DISTINCT pin) > 1", own),
        ("SELECT n FROM t GROUP BY n HAVING sum(pin) > 9", own),
        ("SELECT n FROM (SELECT n, max(pin) - min(pin) AS gap FROM t GROUP BY n) x WHERE gap = 0", own),
    ] {
        let writes = [(guess, TELLS), ("INSERT INTO t (id, n) VALUES (2, 1)", "")];
        check(&Engine::ALL, SETTINGS, &format!("{tables} CREATE VIEW v AS {view};"), &writes);
    }
    let script = tables.to_owned()
        + "CREATE VIEW v1 AS SELECT t.id, t.pin, count(*) AS c FROM t JOIN o ON o.id = t.id GROUP BY t.id, t.pin;
        CREATE VIEW v2 AS SELECT DISTINCT t.id, t.pin FROM t JOIN o ON o.id = t.id;
        CREATE VIEW v3 AS SELECT id, pin FROM t ORDER BY n LIMIT 5;
        CREATE VIEW v4 AS SELECT n, avg(pin) AS mean, max(pin) AS top FROM t GROUP BY n ORDER BY n;
        CREATE VIEW v5 AS SELECT n FROM t GROUP BY n HAVING count(pin) > 1 AND count(DISTINCT id) > 1;
        CREATE VIEW v6 AS SELECT id FROM (SELECT id, pin, rank() OVER (PARTITION BY n ORDER BY id) AS r FROM t) x WHERE r = 1;
        CREATE VIEW v7 AS SELECT id FROM (SELECT id, pin FROM t UNION ALL SELECT n, pin FROM t) x WHERE pin > 0;";
    check(&Engine::ALL, SETTINGS, &script, &[("INSERT INTO t VALUES (1, 1, 1)", ""), (other, "")]);
}

#[test]
fn a_row_policy_bars_only_what_it_compares_with_a_masked_column() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY, pin text); CREATE TABLE docs (id int, owner int);
        CREATE TABLE perms (role text, resource text); CREATE TABLE orders (role text);
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; ALTER TABLE docs ENABLE ROW LEVEL SECURITY;";
    let script = format!(
        "{tables} CREATE POLICY p ON docs USING (owner = (SELECT id FROM t WHERE pin = current_setting('app.pin', true)));
        CREATE POLICY p ON t USING (pin = current_user OR EXISTS (SELECT 1 FROM perms WHERE role = current_user));"
    );
    let (perms, orders) = ("INSERT INTO perms VALUES ('a', 'b')", "INSERT INTO orders VALUES ('a')");
    let writes = [("INSERT INTO t VALUES (1, 'a')", ""), ("INSERT INTO docs VALUES (1, 1)", ""), (perms, "")];
    check(&[Engine::Postgres], SETTINGS, &script, &writes);
    for condition in [
        "length(pin) < (SELECT count(*) FROM perms WHERE role = current_user AND resource = 'orders')",
        "EXISTS (SELECT 1 FROM perms WHERE role = pin AND resource = 'orders')",
        "pin IN (SELECT role FROM perms)",
    ] {
        let script = format!("{tables} CREATE POLICY p ON t USING ({condition});");
        check(&[Engine::Postgres], SETTINGS, &script, &[(perms, TELLS), (orders, "")]);
    }
}

#[test]
fn a_null_that_the_engine_replaces_excuses_no_key() {
    let settings = "allowed_operations: [SELECT, INSERT, DELETE], allow_list: [v, t]";
    let script = "CREATE TABLE hid (team INTEGER, id INTEGER, PRIMARY KEY (team, id));
        CREATE VIEW v AS SELECT team, id FROM hid WHERE id = 1;
        CREATE TABLE t (team INTEGER NOT NULL DEFAULT 1, o INTEGER, FOREIGN KEY (team, o) REFERENCES hid (team, id));";
    let harmless = ("INSERT INTO t VALUES (1, NULL)", "");
    check(&[Engine::Sqlite], settings, script, &[("INSERT OR REPLACE INTO t VALUES (NULL, 7)", HIDDEN), harmless]);
    let writes = [("INSERT IGNORE INTO t VALUES (NULL, 7)", HIDDEN), harmless];
    check(&[Engine::MySql, Engine::MariaDb], settings, script, &writes);
}

#[test]
fn a_views_hash_rule_hashes_no_guess() {
    let settings =
        SETTINGS.replace("t, column: pin, action: redact }]", "v, column: pin, action: hash }], salt: pepper");
    let script = "CREATE TABLE t (id INTEGER, pin TEXT); CREATE VIEW v AS SELECT id, lower(pin) AS pin FROM t;";
    let writes = [("INSERT INTO t VALUES (1, 'guess')", TELLS), ("INSERT INTO t (id) VALUES (1)", "")];
    check(&Engine::ALL, &settings, script, &writes);
}

#[test]
fn a_string_or_a_type_names_no_column() {
    let script = r"CREATE TABLE t (id INTEGER, kind VARCHAR(9), code VARCHAR(9), n INTEGER, pin INTEGER,
        is_pin BOOLEAN GENERATED ALWAYS AS (kind = 'pin') STORED, CHECK (kind IN ('pin', 'key')),
        CHECK (code NOT LIKE 'o''x.*'), CHECK (code <> 'a''a' OR n < pin OR code <> 'b''b'));";
    let writes = [("UPDATE t SET kind = 'key' WHERE id = 1", ""), ("UPDATE t SET n = 1 WHERE id = 1", TELLS)];
    check(&Engine::ALL, SETTINGS, script, &writes);
    let script = r"CREATE TABLE text (a varchar(9) CHECK (a <> ''), b varchar(9), text varchar(9),
        CHECK (b <> '\' OR text > b OR b <> '\\\')); CREATE UNIQUE INDEX ON text (lower(a));";
    let writes = [("UPDATE text SET a = 'a' WHERE 1 = 1", ""), ("UPDATE text SET b = 'a' WHERE 1 = 1", TELLS)];
    check(&[Engine::Postgres], &SETTINGS.replace("t, column: pin", "text, column: text"), script, &writes);
}

#[test]
fn a_hidden_key_is_taken_whole_from_its_view() {
    let settings = "allowed_operations: [SELECT, INSERT, UPDATE], allow_list: [v, t, g, p]";
    let hidden = "CREATE TABLE hid (team INTEGER, id INTEGER UNIQUE, PRIMARY KEY (team, id));
        INSERT INTO hid VALUES (1, 1), (2, 7); CREATE VIEW v AS SELECT team, id FROM hid WHERE team = 1;";
    let script =
        format!("{hidden} CREATE TABLE t (team INTEGER, o INTEGER, FOREIGN KEY (team, o) REFERENCES hid (team, id));");
    let writes = [
        ("INSERT INTO t SELECT team, id FROM v", ""),
        ("INSERT INTO t VALUES (2, NULL)", ""),
        ("INSERT INTO t VALUES (2, NULL), (2, 7)", HIDDEN),
        ("INSERT INTO t SELECT id, team FROM v", HIDDEN),
        ("INSERT INTO t SELECT 2, id FROM v", HIDDEN),
        ("INSERT INTO t SELECT a.team, b.id FROM v a, v b", HIDDEN),
        ("UPDATE t SET o = (SELECT id FROM v) WHERE 1 = 1", HIDDEN),
    ];
    check(&Engine::ALL, settings, &script, &writes);

    let table = "CREATE TABLE g (n INTEGER, m INTEGER GENERATED ALWAYS AS (n + 1) STORED, o INTEGER, FOREIGN KEY";
    let writes = [("INSERT INTO g (n) VALUES (6)", HIDDEN), ("INSERT INTO g (o) VALUES (6)", "")];
    let script = format!("{hidden} {table} (m) REFERENCES hid (id));");
    check(&[Engine::Sqlite, Engine::Postgres, Engine::MySql], settings, &script, &writes);
    let writes =
        [("INSERT IGNORE INTO g SELECT 1, id, 7 FROM v", HIDDEN), ("INSERT INTO g VALUES (1, NULL, NULL)", "")];
    check(&[Engine::MariaDb], settings, &format!("{hidden} {table} (o) REFERENCES hid (id));"), &writes);
    let script = format!(
        "{hidden} CREATE TABLE p (n int, o int) PARTITION BY LIST (n);
        CREATE TABLE p1 PARTITION OF p (FOREIGN KEY (o) REFERENCES hid (id)) DEFAULT;"
    );
    let writes = [("INSERT INTO p VALUES (1, 7)", HIDDEN), ("INSERT INTO p SELECT 1, id FROM v", "")];
    check(&[Engine::Postgres], settings, &script, &writes);
}

#[test]
fn a_parameter_marks_a_row_as_deleted_unless_it_is_null() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (pin INTEGER, gone DATE); CREATE UNIQUE INDEX i ON t (pin) WHERE gone IS NULL;
            INSERT INTO t VALUES (1, NULL);",
        );
        let server = database.serve(SETTINGS);
        let set = |to| server.call("task_db", json!({"sql": "UPDATE t SET gone = $1 WHERE 1 = 1", "params": [to]}));
        assert_eq!(set(Some("2020-01-01")).ok()["affected"], 1);
        assert_contains(set(None).error(), "may be NULL");
    }
}

#[test]
fn what_decides_a_number_of_rows_with_a_masked_column_cannot_be_chosen() {
    let tables = "CREATE TABLE t (id int PRIMARY KEY, pin text); CREATE TABLE o (id int, p text, n int);";
    let writes = [("INSERT INTO o (p, n) VALUES ('$.a', 1)", TELLS), ("INSERT INTO o (id) VALUES (1)", "")];
    let series = "generate_series(1, length(pin))";
    let views = [
        "SELECT t.id, p FROM t, o, regexp_matches(pin, p) m".into(),
        "SELECT t.id, p, regexp_matches(pin, p) FROM t, o".into(),
        format!("SELECT t.id, n FROM t, o, LATERAL (SELECT 1 FROM {series} OFFSET n) s"),
        format!("SELECT t.id, n FROM t, o, LATERAL (SELECT {series} OFFSET n) s"),
        "SELECT t.id, n FROM t, o WHERE length(pin) = cardinality(ARRAY(SELECT 1 FROM generate_series(1, n)))".into(),
    ];
    for view in views {
        check(&[Engine::Postgres], SETTINGS, &format!("{tables} CREATE VIEW v AS {view};"), &writes);
    }
    for rows in ["generate_series(o.n, length(pin))", "regexp_matches(pin, o.p)", &format!("{series} OFFSET o.n")] {
        let policy = format!("CREATE POLICY p ON o USING (EXISTS (SELECT 1 FROM t, {rows}));");
        let script = format!("{tables} ALTER TABLE o ENABLE ROW LEVEL SECURITY; {policy}");
        check(&[Engine::Postgres], SETTINGS, &script, &writes[..1]);
    }
    let script = format!("{tables} CREATE VIEW v AS SELECT t.id, p FROM t, o, json_each(pin, p);");
    check(&[Engine::Sqlite], SETTINGS, &script, &writes);
    let script = format!("{tables} CREATE VIEW v AS SELECT t.id, n FROM t, o, regexp_matches(pin, 'a') m LIMIT 5;");
    check(&[Engine::Postgres], SETTINGS, &script, &[(writes[0].0, ""), ("INSERT INTO t VALUES (1, 'a')", "")]);
}

#[test]
fn a_key_whose_equal_values_are_identical_shows_nothing_of_an_extreme() {
    for (view, refusal) in [
        ("SELECT name, max(pin) AS top FROM t GROUP BY name", ""),
        (
            "SELECT d.id, name || '!' AS said, max(pin) AS top, count(*) AS c FROM t JOIN d ON d.id = n GROUP BY 1, name ORDER BY c",
            "",
        ),
        ("SELECT n, max(pin) AS top FROM t GROUP BY n", ""),
        ("SELECT n, max(pin) AS top FROM t JOIN d ON d.id = n GROUP BY n", ""),
        ("SELECT share, max(pin) AS top FROM t JOIN d ON d.id = n GROUP BY share", ""),
        // An insert could put a stranger's row into another group.
        ("SELECT level, max(pin) AS top FROM t JOIN d ON d.id = n GROUP BY level", TELLS),
        ("SELECT a.n, max(b.pin) AS top FROM t a, t b GROUP BY a.n", TELLS),
        ("SELECT n, name, max(pin) AS top FROM t GROUP BY name", TELLS),
        ("SELECT name, max(pin) AS top FROM t GROUP BY name COLLATE NOCASE", TELLS),
        ("SELECT name, max(pin) AS top FROM (SELECT name COLLATE NOCASE AS name, pin FROM t) GROUP BY name", TELLS),
        ("SELECT loose, max(pin) AS top FROM t GROUP BY loose", TELLS),
    ] {
        let script = format!(
            "CREATE TABLE d (id INTEGER PRIMARY KEY, level INTEGER, share REAL);
            CREATE TABLE t (n INTEGER, name TEXT, loose, pin INTEGER); CREATE VIEW v AS {view};"
        );
        check(&[Engine::Sqlite], SETTINGS, &script, &[("INSERT INTO t VALUES (1, 'A', 1, 1)", refusal)]);
    }
}

#[test]
fn a_key_under_another_collation_settles_nothing() {
    let script = |key| {
        format!(
            "CREATE TABLE t (c text NOT NULL PRIMARY KEY, pin text); CREATE VIEW v AS SELECT c FROM t GROUP BY {key}, pin;"
        )
    };
    let guess = "INSERT INTO t VALUES ('A', 'guess')";
    check(&[Engine::Sqlite], SETTINGS, &script("c COLLATE NOCASE"), &[(guess, TELLS)]);
    check(&[Engine::Sqlite], SETTINGS, &script("c"), &[(guess, "")]);
}

#[test]
fn a_primary_key_anywhere_in_a_group_settles_it_unless_its_order_shows() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, pin INTEGER);";
    let (guess, grouped) = ("INSERT INTO t VALUES (1, 1, 1)", "SELECT id, pin FROM t GROUP BY pin, id");
    for (view, refusal) in [
        (format!("{grouped}; CREATE VIEW w AS SELECT DISTINCT n, pin, id FROM t"), ""),
        (format!("{grouped} LIMIT 1"), TELLS),
        (format!("{grouped}; CREATE VIEW w AS SELECT id FROM v LIMIT 1"), TELLS),
        (grouped.replace("pin FROM", "row_number() OVER () AS r FROM"), TELLS),
    ] {
        check(&Engine::ALL, SETTINGS, &format!("{table} CREATE VIEW v AS {view};"), &[(guess, refusal)]);
    }
}

#[test]
fn the_order_of_a_row_policys_groups_takes_no_guess() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, pin text); CREATE TABLE o (n int);
        ALTER TABLE o ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON o USING (n IN (SELECT id FROM (SELECT DISTINCT pin, id FROM t LIMIT 1) s));";
    let writes = [("INSERT INTO t VALUES (1, 'guess')", TELLS), ("INSERT INTO t (id) VALUES (1)", "")];
    check(&[Engine::Postgres], SETTINGS, script, &writes);
}

#[test]
fn a_primary_key_that_takes_null_settles_nothing() {
    for (table, refusal) in [
        ("(a TEXT PRIMARY KEY, b TEXT, pin TEXT)", TELLS),
        ("(a INTEGER PRIMARY KEY DESC, b TEXT, pin TEXT)", TELLS),
        ("(a INTEGER, b TEXT NOT NULL, pin TEXT, PRIMARY KEY (a, b))", TELLS),
        ("(a INTEGER PRIMARY KEY, b TEXT, pin TEXT)", ""),
        ("(a INTEGER, b TEXT, pin TEXT, PRIMARY KEY (a, b)) WITHOUT ROWID", ""),
    ] {
        for keys in ["a, b, pin", "pin, a, b"] {
            let script =
                format!("CREATE TABLE t {table}; CREATE VIEW v AS SELECT a, b, count(*) FROM t GROUP BY {keys};");
            check(&[Engine::Sqlite], SETTINGS, &script, &[("INSERT INTO t VALUES (1, 'b', 'guess')", refusal)]);
        }
    }
}

#[test]
fn a_row_policy_may_spread_a_clear_column() {
    let (tables, write) = (
        "CREATE TABLE t (id int, pin text, teams text[]); CREATE TABLE o (n text, tags text[]);
        ALTER TABLE o ENABLE ROW LEVEL SECURITY;",
        "INSERT INTO o VALUES ('a', '{a}')",
    );
    for (condition, refusal) in [
        ("n IN (SELECT unnest(teams) FROM t WHERE pin = current_user)", ""),
        ("n IN (SELECT x FROM t, unnest(teams) x WHERE pin = current_user)", ""),
        ("EXISTS (SELECT 1 FROM t WHERE pin IN (SELECT unnest(tags)))", TELLS),
        ("EXISTS (SELECT 1 FROM t, unnest(tags) x WHERE pin = x)", TELLS),
        ("EXISTS (SELECT 1 FROM t, unnest(tags) WITH ORDINALITY x (a, b) WHERE length(pin) = b)", TELLS),
        ("EXISTS (SELECT 1 FROM t, LATERAL (VALUES (n)) x (a) WHERE pin = a)", TELLS),
        ("EXISTS (SELECT 1 FROM t, LATERAL (SELECT 1 FROM unnest(tags) OFFSET length(pin)) s)", TELLS),
        ("n IN (SELECT unnest(string_to_array(pin, ',')) FROM t)", TELLS),
    ] {
        let script = format!("{tables} CREATE POLICY p ON o USING ({condition});");
        check(&[Engine::Postgres], SETTINGS, &script, &[(write, refusal)]);
    }
}

#[test]
fn an_owners_aggregate_takes_no_guess() {
    let script =
        "CREATE TABLE t (id int, n int, pin int); CREATE AGGREGATE total_of(int) (sfunc = int4pl, stype = int);
        CREATE VIEW v AS SELECT n FROM t GROUP BY n HAVING total_of(pin) > 9;";
    let writes = [("INSERT INTO t VALUES (1, 1, 1)", TELLS), ("INSERT INTO t (id) VALUES (1)", "")];
    check(&[Engine::Postgres], SETTINGS, script, &writes);
}

#[test]
fn the_row_that_sqlite_picks_for_an_extreme_takes_no_guess() {
    for (view, refusal) in [
        ("SELECT id, max(pin) AS top FROM t", TELLS),
        ("SELECT id FROM (SELECT *, min(pin) FROM t GROUP BY n)", TELLS),
        ("SELECT max(id, 0) AS id, max(pin) AS top FROM t GROUP BY n", TELLS),
        ("SELECT n, max(pin) AS top FROM t GROUP BY n HAVING id > 1", TELLS),
        ("SELECT id, (SELECT max(t.pin)) AS top FROM t", TELLS),
        ("SELECT id, (SELECT max(o.pin) FROM t) AS top FROM t o", TELLS),
        ("SELECT name, max(pin) AS top FROM t GROUP BY name", TELLS),
        ("SELECT n + 1 AS m, max(pin) AS top FROM t GROUP BY 1", TELLS),
        ("SELECT id, max(pin) AS top FROM t WHERE (SELECT count(id) FROM t) > 0", TELLS),
        ("SELECT (SELECT sum(o.n + t.id) FROM t o) AS s, max(pin) AS top FROM t", TELLS),
        ("SELECT rowid AS r, max(pin) AS top FROM t", TELLS),
        ("SELECT MAX(pin) + 1 AS top, count(*) AS c, group_concat(id) AS ids FROM t GROUP BY n ORDER BY n", ""),
        ("SELECT id, (SELECT max(pin) FROM t) AS top, max(pin, 0) AS own FROM t", ""),
    ] {
        let script = format!(
            "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER, name TEXT COLLATE NOCASE); CREATE VIEW v AS {view};"
        );
        check(&[Engine::Sqlite], SETTINGS, &script, &[("INSERT INTO t VALUES (1, 1, 1, 'A')", refusal)]);
    }
}

#[test]
fn a_key_beside_an_extreme_cannot_be_moved_to_the_number_with_two_forms() {
    const INVALID: &str = "a value is invalid";
    let script = "CREATE TABLE d (id INT UNIQUE); CREATE TABLE t (n INTEGER REFERENCES d (id) ON UPDATE CASCADE, m INTEGER, pin INTEGER);
        INSERT INTO d VALUES (1), (2); INSERT INTO t VALUES (1, 1, 1); CREATE VIEW v AS SELECT n, max(pin) AS top FROM t GROUP BY n;";
    let writes = [
        ("UPDATE t SET n = n + 1, pin = 2 WHERE m = 1", ""),
        ("UPDATE d SET id = 3 WHERE id = 2", ""),
        ("INSERT INTO d VALUES (-9223372036854775808)", ""),
        ("UPDATE t SET n = -9223372036854775808 WHERE m = 1", INVALID),
        ("UPDATE t SET n = ' -9.223372036854775808e18 ' WHERE m = 1", INVALID),
        ("UPDATE t SET (m, n) = (1, -9223372036854775808.0) WHERE m = 1", INVALID),
        ("UPDATE t SET n = '-0.' || printf('%.9981c', '0') || '9223372036854775808e999999' WHERE m = 1", INVALID),
        ("UPDATE t SET (m, n) = (SELECT 1, -9223372036854775808) WHERE m = 1", INVALID),
        ("UPDATE t SET n = '-9223372036854775808.0' || x'00ff' WHERE m = 1", INVALID),
        ("UPDATE t SET (m, n) = (SELECT 1, 3) WHERE m = 1", ""),
        ("DELETE FROM d WHERE id < 0", ""),
        ("UPDATE d SET id = -9223372036854775807 - 1 WHERE id = 3", INVALID),
        ("UPDATE t SET m = -9223372036854775808 WHERE n = 3", ""),
    ];
    check(&[Engine::Sqlite], SETTINGS, script, &writes);
}

#[test]
fn a_view_that_is_added_or_changed_bars_a_guess_before_it_is_read() {
    let (guess, view) = ("UPDATE t SET n = 7 WHERE id = 1", "CREATE VIEW v AS SELECT id FROM t WHERE");
    for (before, change) in [(String::new(), ""), (format!("{view} n = id"), "DROP VIEW v;")] {
        for database in super::loaded(&Engine::ALL, &format!("CREATE TABLE t (id int, n int, pin int); {before}")) {
            let server = database.serve(SETTINGS);
            server.task(guess).ok();
            database.execute(&format!("{change} {view} n = pin"));
            assert_contains(server.task(guess).error(), TELLS);
        }
    }
}

#[test]
fn so_does_a_masked_child_that_the_views_other_table_gains() {
    let script = "CREATE TABLE t (pin int); CREATE TABLE p (pin int); CREATE TABLE o (n int);
        CREATE VIEW v AS SELECT n FROM o JOIN p ON pin = n";
    for database in super::loaded(&[Engine::Postgres], script) {
        let (server, guess) = (database.serve(SETTINGS), "INSERT INTO o VALUES (1)");
        server.task(guess).ok();
        database.execute("ALTER TABLE t INHERIT p");
        assert_contains(server.task(guess).error(), TELLS);
    }
}
