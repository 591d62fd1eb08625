//! Writes that meet a masked value only through a chain of schema objects, or through ones that the account cannot see.

use super::revealing_writes::{SETTINGS, check, check_with};
use crate::sql::fixtures::{Database, Engine, configured, entry};
use crate::support::assert_contains;

const TELLS: &str = "could reveal the masked column";
const ROW: &str = "INSERT INTO t (id, n, pin) VALUES (1, 0, {a});";
const RAISE: &str = "UPDATE t SET n = 2 WHERE id = 1";
const HARMLESS: &str = "UPDATE t SET id = 2 WHERE id = 1";

#[test]
fn a_views_own_rule_guards_the_table_behind_it() {
    let settings = format!("allow_list: [v, w, r], {}", SETTINGS.replace("table: t", "table: v"));
    let script = format!(
        "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER UNIQUE, CHECK (n <= pin)); {ROW}
        CREATE TABLE r (id INTEGER, e INTEGER, FOREIGN KEY (e) REFERENCES t (pin));
        CREATE VIEW v AS SELECT * FROM t; CREATE VIEW w AS SELECT id, n FROM t;"
    );
    let writes = [
        ("pmy", "UPDATE v SET n = 2 WHERE id = 1", "writing through `v`"),
        ("pmy", "INSERT INTO v (id, pin) VALUES (2, 1)", "writing through `v`"),
        ("pmy", "UPDATE w SET n = 2 WHERE id = 1", "writing through `w`"),
        ("spmy", "INSERT INTO r (e) VALUES (1)", TELLS),
    ];
    let harmless = "INSERT INTO r (id) VALUES (1)";
    check_with(&settings, &script, &writes, harmless);
    check_with(
        &settings,
        &script.replace("SELECT * FROM t", "SELECT id, pin + 0 AS pin FROM t"),
        &writes[2..],
        harmless,
    );
}

#[test]
fn a_parent_is_held_to_its_childrens_constraints() {
    let script = format!(
        "CREATE TABLE p (id int, n int); CREATE TABLE t (pin int, CHECK (n <= pin)) INHERITS (p); {ROW}
        CREATE TABLE k (id int PRIMARY KEY); CREATE UNIQUE INDEX ON t (pin);
        CREATE TABLE r (id int, e int) PARTITION BY RANGE (id);
        CREATE TABLE r1 PARTITION OF r (FOREIGN KEY (e) REFERENCES t (pin)) DEFAULT;"
    );
    let writes = [("p", "UPDATE p SET n = 2 WHERE id = 1", TELLS), ("p", "INSERT INTO r VALUES (1, 1)", TELLS)];
    check(&script, &writes, "UPDATE p SET id = 2 WHERE id = 1");
}

#[test]
fn generated_columns_are_followed_to_the_end() {
    let script = format!(
        "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER, g INTEGER AS (n) STORED, h INTEGER AS (g) STORED,
            CHECK (h <= pin)); {ROW}"
    );
    check(&script, &[("smy", RAISE, TELLS)], HARMLESS);
    let script = format!(
        "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER UNIQUE); {ROW}
        CREATE TABLE r (raw INTEGER, e INTEGER GENERATED ALWAYS AS (abs(raw)) STORED, FOREIGN KEY (e) REFERENCES t (pin));"
    );
    check(&script, &[("spy", "INSERT INTO r (raw) VALUES (1)", TELLS)], HARMLESS);
}

#[test]
fn any_input_of_a_unique_expression_can_carry_a_guess() {
    let script = format!(
        "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER); CREATE UNIQUE INDEX i ON t ((n + coalesce(pin, 0))); {ROW}"
    );
    check(&script, &[("spy", "INSERT INTO t (n) VALUES (1)", TELLS)], HARMLESS);
}

#[test]
fn a_row_cannot_be_brought_into_an_index_that_may_fail_on_it() {
    let script =
        |key: &str| format!("CREATE TABLE t (id int, n int, pin int); CREATE INDEX ON t ({key}) WHERE n > 0; {ROW}");
    check(&script("(1 / (pin - 1))"), &[("p", RAISE, TELLS)], HARMLESS);
    let plain = script("lower(pin)").replace("pin int", "pin varchar(9)");
    check(&plain, &[("p", "DELETE FROM t WHERE pin = '1'", "is redacted")], RAISE);
}

#[test]
fn a_table_whose_rules_are_kept_elsewhere_may_have_any() {
    let script = format!("CREATE VIRTUAL TABLE t USING rtree(id, n, pin); CREATE TABLE o (n); {ROW}");
    check(&script, &[("s", RAISE, TELLS)], "INSERT INTO o VALUES (1)");
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
        CREATE FOREIGN TABLE t (id int, n int, pin int) SERVER s;",
    );
    assert_contains(database.serve(SETTINGS).task(RAISE).error(), TELLS);
}

#[test]
fn a_partition_is_a_constraint() {
    let table = "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER) PARTITION BY RANGE";
    check(&format!("{table} (n + pin) (PARTITION a VALUES LESS THAN (4)); {ROW}"), &[("my", RAISE, TELLS)], HARMLESS);
    let low = "(n); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (1); CREATE TABLE b PARTITION OF t";
    for partitions in [
        "((n + pin)); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (4)".into(),
        format!("{low} DEFAULT PARTITION BY LIST (pin); CREATE TABLE c PARTITION OF b FOR VALUES IN (1)"),
        format!("{low} (CHECK (pin = 1)) DEFAULT"),
    ] {
        check(&format!("{table} {partitions}; {ROW}"), &[("p", RAISE, TELLS)], HARMLESS);
    }
    let shared = format!("{table} {low} DEFAULT; CREATE INDEX ON t (pin); ALTER TABLE t ADD CHECK (pin > 0); {ROW}");
    check(&shared, &[("p", "DELETE FROM t WHERE pin = 1", "is redacted")], RAISE);
}

#[test]
fn a_reset_key_cannot_be_made_to_collide() {
    let script = |action: &str, unique: &str| {
        format!(
            "CREATE TABLE k (id INTEGER PRIMARY KEY); INSERT INTO k VALUES (0), (1);
            CREATE TABLE t (id INTEGER, n INTEGER DEFAULT 0 REFERENCES k (id) ON DELETE SET {action}, pin INTEGER,
                UNIQUE {unique} (n, pin)); INSERT INTO t VALUES (1, 1, {{a}}), (3, 0, 1), (4, NULL, 1);"
        )
    };
    let (delete, refusal) = ("DELETE FROM k WHERE id = 1", "a foreign key would reveal");
    check(&script("DEFAULT", ""), &[("sp", delete, refusal)], HARMLESS);
    check(&script("NULL", "NULLS NOT DISTINCT"), &[("p", delete, refusal)], HARMLESS);
    check(&script("NULL", ""), &[("s", "UPDATE t SET n = 0 WHERE id = 1", TELLS)], delete);
    check(&script("NULL", ""), &[("p", "UPDATE t SET n = 0 WHERE id = 1", TELLS)], HARMLESS);
}

#[test]
fn a_constraint_can_use_a_whole_row_or_another_table() {
    let script = format!(
        "CREATE TABLE t (id int, n int, pin int); CREATE TABLE o (n int); {ROW}
        CREATE FUNCTION fits(t) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT $1.n <= $1.pin';
        ALTER TABLE t ADD CHECK (fits(t));"
    );
    check(&script, &[("p", RAISE, TELLS)], "INSERT INTO o VALUES (1)");

    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int, pin int); CREATE TABLE o (guess int, owner int); ALTER TABLE o ENABLE ROW LEVEL SECURITY;
        CREATE POLICY known ON o FOR INSERT WITH CHECK (guess IN (SELECT pin FROM t));
        CREATE POLICY owned ON o USING (owner IN (SELECT id FROM t));",
    );
    let server = database.serve(SETTINGS);
    assert_contains(server.task("INSERT INTO o (guess) VALUES (1)").error(), TELLS);
    database.execute("DROP POLICY known ON o");
    server.task("INSERT INTO o (guess) VALUES (1)").ok();
}

#[test]
fn a_default_copies_nothing_into_the_clear() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (id INT, pin VARCHAR(9), copy VARCHAR(9) DEFAULT (pin), word VARCHAR(9) DEFAULT 'pin');
            INSERT INTO t (id, pin) VALUES (1, 'CANARY');",
        );
        let server = database.serve(SETTINGS);
        assert_contains(server.task("UPDATE t SET copy = DEFAULT WHERE id = 1").error(), TELLS);
        assert_eq!(server.read("SELECT copy, word FROM t").ok()["rows"], serde_json::json!([["[REDACTED]", "pin"]]));
        let server = database.serve(&SETTINGS.replace("pin, action: redact }]", "copy, action: hash }], salt: pepper"));
        assert_contains(server.task("INSERT INTO t (pin) VALUES ('guess')").error(), TELLS);
        server.task("INSERT INTO t (id) VALUES (2)").ok();
    }
}

#[test]
fn narrow_grants_hide_no_constraint() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        let user = &database.name;
        database.execute(&format!(
            "CREATE TABLE far (id INT PRIMARY KEY);
            CREATE TABLE k (id INT PRIMARY KEY, far INT, FOREIGN KEY (far) REFERENCES far (id) ON DELETE CASCADE);
            CREATE TABLE t (id INT, n INT, pin INT UNIQUE, CHECK (n <= pin), FOREIGN KEY (pin) REFERENCES k (id));
            CREATE TABLE r (id INT, e INT, FOREIGN KEY (e) REFERENCES t (pin));
            CREATE USER {user}@'127.0.0.1'; GRANT SELECT (id, e), INSERT (id, e) ON r TO {user}@'127.0.0.1';"
        ));
        for table in ["far", "k", "t"] {
            database.execute(&format!("GRANT SELECT, UPDATE, DELETE ON {table} TO {user}@'127.0.0.1'"));
        }
        let dsn = database.dsn().replace("root@", &format!("{user}@"));
        let server = configured(&[entry("db", "mysql", &dsn, SETTINGS)]).start();
        assert_contains(server.task(RAISE).error(), TELLS);
        assert_contains(server.task("DELETE FROM far WHERE id = 1").error(), "a foreign key would reveal");
        assert_contains(server.task("INSERT INTO r VALUES (1, 1)").error(), "may not see its constraints");
        assert_contains(server.task("DELETE FROM t WHERE id = 1").error(), "a foreign key would reveal");
        server.task(HARMLESS).ok();
        database.execute(&format!(
            "REVOKE SELECT, UPDATE, DELETE ON k FROM {user}@'127.0.0.1'; GRANT SELECT (id) ON k TO {user}@'127.0.0.1'"
        ));
        let server = configured(&[entry("db", "mysql", &dsn, SETTINGS)]).start();
        assert_contains(server.task("DELETE FROM far WHERE id = 1").error(), "a foreign key would reveal");
    }
}

#[test]
fn a_partition_that_changes_later_is_noticed() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int, n int, m int, pin int) PARTITION BY LIST (id); CREATE TABLE a PARTITION OF t DEFAULT;",
    );
    let server = database.serve(SETTINGS);
    for (column, change) in [
        ("n", "ALTER TABLE a ADD CHECK (n < pin)"),
        ("m", "CREATE TABLE b PARTITION OF t (CHECK (m < pin)) FOR VALUES IN (1)"),
    ] {
        let sql = format!("UPDATE t SET {column} = 1 WHERE id = 1");
        server.task(&sql).ok();
        database.execute(change);
        assert_contains(server.task(&sql).error(), TELLS);
    }
}

#[test]
fn a_write_sees_a_rename_that_it_waited_for_at_any_isolation_level() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(&format!(
        "ALTER DATABASE {} SET default_transaction_isolation = 'repeatable read';
        CREATE TABLE t (n int, name text, pin text); INSERT INTO t VALUES (0, 'a', 'CANARY');",
        database.name
    ));
    let (server, sql) = (database.serve(SETTINGS), "UPDATE t SET n = 1 WHERE 1 = 1 RETURNING name");
    server.task(sql).ok();
    let wait_for = |lock: &str| {
        format!(
            "DO $$ BEGIN FOR i IN 1..3000 LOOP EXIT WHEN EXISTS (SELECT FROM pg_locks WHERE relation = {} AND {lock});
            PERFORM pg_sleep(0.01); END LOOP; END $$",
            database.value("SELECT 't'::regclass::oid")
        )
    };
    let (held, wanted) = (wait_for("mode = 'AccessExclusiveLock'"), wait_for("NOT granted"));
    let swap = "ALTER TABLE t RENAME name TO x; ALTER TABLE t RENAME pin TO name; ALTER TABLE t RENAME x TO pin";
    std::thread::scope(|scope| {
        scope.spawn(|| database.execute(&format!("BEGIN; {swap}; {wanted}; COMMIT")));
        database.execute(&held);
        assert_eq!(server.task(sql).ok()["rows"][0][0], "[REDACTED]");
    });
}
