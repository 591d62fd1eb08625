//! Writes whose outcome would tell something about a masked value. Unguarded, each tells the twins apart.

use super::Twins;
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

pub const SETTINGS: &str = "allowed_operations: [SELECT, INSERT, UPDATE, DELETE],
    masking: { rules: [{ table: t, column: pin, action: redact }] }";

/// In the script `{a}` and `{b}` are 1 and 2, or in the twin 2 and 1. Each write comes with the first letters of the
/// engines on which it tells (`m` is MariaDB and `y` MySQL), and a part of its refusal. `harmless` must run.
pub fn check(script: &str, writes: &[(&str, &str, &str)], harmless: &str) {
    check_with(SETTINGS, script, writes, harmless);
}

pub fn check_with(settings: &str, script: &str, writes: &[(&str, &str, &str)], harmless: &str) {
    for (engine, letter) in Engine::ALL.into_iter().zip(['s', 'p', 'm', 'y']) {
        let script = |twin: bool| {
            let script =
                script.replace("{a}", if twin { "2" } else { "1" }).replace("{b}", if twin { "1" } else { "2" });
            script.replace("{clustered}", if engine == Engine::Sqlite { "WITHOUT ROWID" } else { "" })
        };
        let writes: Vec<_> = writes.iter().filter(|(engines, ..)| engines.contains(letter)).collect();
        let Some(twins) = (!writes.is_empty()).then(|| Twins::new(engine, settings, script)).flatten() else {
            continue;
        };
        for (_, sql, refusal) in writes {
            assert_contains(twins.ask(Server::task, sql).error(), refusal);
            let [first, second] = twins.databases.each_ref().map(|database| outcome(database, sql));
            assert_ne!(first, second, "{sql}");
        }
        assert_eq!(twins.ask(Server::task, harmless).ok()["affected"], 1);
    }
}

/// The clear columns after an unguarded write, which is then undone. `None` if it fails.
fn outcome(database: &Database, write: &str) -> Option<String> {
    let read = "SELECT id, n FROM t ORDER BY id";
    if database.engine != Engine::Sqlite {
        return database.direct(&format!("BEGIN; {write}; {read}; ROLLBACK;")).ok().map(|rows| format!("{rows:?}"));
    }
    let connection = database.sqlite();
    connection.execute_batch(&format!("BEGIN; {write}")).ok()?;
    connection
        .query_row(&format!("SELECT json_group_array(json_array(id, n)) FROM ({read})"), [], |row| row.get(0))
        .ok()
}

#[test]
fn a_foreign_key_is_guarded_from_both_sides() {
    let script = "CREATE TABLE wards (id INTEGER PRIMARY KEY);
        CREATE TABLE kinds (id INTEGER PRIMARY KEY, ward INTEGER, note INTEGER, FOREIGN KEY (ward) REFERENCES wards (id) ON DELETE CASCADE);
        CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER, FOREIGN KEY (pin) REFERENCES kinds (id) ON DELETE CASCADE);
        CREATE VIEW kind_list AS SELECT id FROM kinds;
        INSERT INTO wards VALUES (1), (2); INSERT INTO kinds VALUES (1, 1, 0), (2, 2, 0); INSERT INTO t VALUES (1, 0, {a});";
    let writes = [
        ("spmy", "DELETE FROM kinds WHERE id = 1", "a foreign key would reveal the masked column `t.pin`"),
        ("spmy", "DELETE FROM wards WHERE id = 1", "a foreign key would reveal the masked column `t.pin`"),
        ("smy", "REPLACE INTO kinds VALUES (1, 1, 5)", "a foreign key would reveal the masked column `t.pin`"),
        ("spmy", "UPDATE kinds SET id = 9 WHERE id = 1", "writing `kinds.id` could reveal"),
        ("pmy", "DELETE FROM kind_list WHERE id = 1", "writing through `kind_list`"),
    ];
    check(script, &writes, "UPDATE kinds SET note = 1 WHERE id = 1");
}

#[test]
fn an_expression_over_a_masked_column_cannot_be_made_to_fail() {
    let rows = "INSERT INTO t (id, n, pin) VALUES (1, 1, {a});";
    let writes = [("p", "UPDATE t SET n = 2000000000 WHERE id = 1", "writing `t.n` could reveal")];
    for table in [
        "CREATE TABLE t (id int, n int, pin int, product int GENERATED ALWAYS AS (n * pin) STORED);",
        "CREATE TABLE t (id int, n int, pin int); CREATE INDEX ON t (id, (n * pin));",
        "CREATE TABLE t (id int, n int, pin int); CREATE INDEX ON t (id) WHERE n * pin > 0;",
        "CREATE TABLE t (id int, n int, pin int); CREATE INDEX where_n ON t (n, (n * pin));",
        "CREATE TABLE t (id int, n int, pin int); CREATE INDEX ON t (id) WHERE int4mul(n, pin) > 0;",
        "CREATE TABLE t (id int, n int, pin int); CREATE INDEX ON t ((n * 2)) WHERE pin = 1;",
    ] {
        check(&format!("{table}{rows}"), &writes, "UPDATE t SET id = 2 WHERE id = 1");
    }
}

#[test]
fn a_partial_unique_index_does_not_tell_who_is_in_it() {
    let script =
        "CREATE TABLE t (id INTEGER, n INTEGER, pin INTEGER DEFAULT 1); CREATE UNIQUE INDEX i ON t (n) WHERE pin = 1;
        INSERT INTO t VALUES (1, 5, {a});";
    let writes = [("sp", "INSERT INTO t (n) VALUES (5)", "writing `t.n` could reveal")];
    check(script, &writes, "UPDATE t SET id = 2 WHERE id = 1");
}

#[test]
fn a_write_cannot_show_the_order_in_which_it_meets_rows() {
    let script = "CREATE TABLE t (pin INTEGER PRIMARY KEY, id INTEGER, n INTEGER, place INTEGER UNIQUE, spare INTEGER) {clustered};
        CREATE TABLE o (n INTEGER); INSERT INTO o VALUES (0); INSERT INTO t VALUES ({a}, 1, 0, 1, 0), ({b}, 2, 0, 2, 0);";
    let writes = [
        ("my", "UPDATE t SET n = RAND(1) * 100 WHERE 1 = 1", "a seeded random number"),
        ("smy", "UPDATE t SET place = place + 1 WHERE spare = 0", "setting a unique column"),
        ("s", "UPDATE OR IGNORE t SET place = 9, n = 1 WHERE spare = 0", "setting a unique column"),
        (
            "s",
            "UPDATE t SET n = (SELECT MAX(x.n) + 1 FROM t x WHERE t.id > 0) WHERE spare = 0",
            "a subquery in this write",
        ),
        ("m", "UPDATE t JOIN t x ON x.spare = 0 SET t.n = x.id WHERE t.id = 1", "a join in this write"),
    ];
    check(script, &writes, "UPDATE t SET n = ABS(n - 1) WHERE id = 1");
}

#[test]
fn a_foreign_key_that_is_added_later_is_noticed() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute("CREATE TABLE kinds (id int PRIMARY KEY); CREATE TABLE t (pin int);");
    let server = database.serve(SETTINGS);
    server.task("DELETE FROM kinds WHERE id = 1").ok();
    database.execute("ALTER TABLE t ADD FOREIGN KEY (pin) REFERENCES kinds");
    assert_contains(server.task("DELETE FROM kinds WHERE id = 1").error(), "a foreign key would reveal");
}

#[test]
fn a_foreign_keys_action_cannot_be_made_to_fail_a_check() {
    let script = "CREATE TABLE owners (id INTEGER PRIMARY KEY, note INTEGER);
        CREATE TABLE t (id INTEGER, n INTEGER REFERENCES owners (id) ON DELETE SET NULL ON UPDATE CASCADE, pin INTEGER,
            CHECK (coalesce(n, 0) = 1 OR pin = 1));
        INSERT INTO owners VALUES (1, 0); INSERT INTO t VALUES (1, 1, {a});";
    let writes = [
        ("sp", "DELETE FROM owners WHERE id = 1", "a foreign key would reveal the masked column `t.pin`"),
        ("sp", "UPDATE owners SET id = 2 WHERE id = 1", "writing `owners.id` could reveal"),
    ];
    check(script, &writes, "UPDATE owners SET note = 1 WHERE id = 1");
    let script = script.replace("CHECK (coalesce(n, 0) = 1 OR pin = 1));", "spare INTEGER);");
    let script = format!("{script} CREATE UNIQUE INDEX i ON t (pin) WHERE n IS NULL; INSERT INTO t (pin) VALUES (1);")
        .replace("1, 1, {a}", "1, 1, {a}, 0");
    check(&script, &writes[..1], "UPDATE owners SET note = 1 WHERE id = 1");
}

#[test]
fn a_foreign_keys_action_cannot_make_an_expression_fail() {
    let script = "CREATE TABLE owners (id int PRIMARY KEY, note int);
        CREATE TABLE t (id int, n int REFERENCES owners ON UPDATE CASCADE, pin int); CREATE INDEX ON t ((n * pin));
        INSERT INTO owners VALUES (1, 0); INSERT INTO t VALUES (1, 1, {a});";
    let writes = [("p", "UPDATE owners SET id = 2000000000 WHERE id = 1", "writing `owners.id` could reveal")];
    check(script, &writes, "UPDATE owners SET note = 1 WHERE id = 1");
}

#[test]
fn a_delete_can_search_a_table_that_has_no_mask() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute("CREATE VIRTUAL TABLE t USING fts5(pin); CREATE VIRTUAL TABLE notes USING fts5(body);");
    let server = database.serve(SETTINGS);
    assert_eq!(server.task("DELETE FROM notes WHERE notes MATCH 'x'").ok()["affected"], 0);
    assert_contains(server.task("DELETE FROM t WHERE t MATCH 'x'").error(), "redacted");
}

#[test]
fn a_row_can_be_marked_as_deleted_but_not_brought_back() {
    let script = "CREATE TABLE t (id INTEGER, n INTEGER, state TEXT, gone TIMESTAMP, pin INTEGER);
        CREATE UNIQUE INDEX i ON t (pin, n) WHERE gone IS NULL;
        CREATE INDEX j ON t (id) WHERE state IN ('in-hand', 'a/b') AND pin IS NOT NULL;
        INSERT INTO t VALUES (1, 0, '', NULL, 1), (2, 0, '', '2020-01-01', {a});";
    let writes = [("sp", "UPDATE t SET gone = NULL WHERE id = 2", "a value that may be NULL")];
    check(script, &writes, "UPDATE t SET gone = CURRENT_TIMESTAMP, state = 'x' WHERE id = 1");
}

#[test]
fn a_write_that_goes_by_a_clear_key_shows_no_order() {
    let script = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, pin INTEGER, UNIQUE (n, pin));
        INSERT INTO t VALUES (1, 0, {a}), (2, 0, {b});";
    let writes = [("my", "DELETE FROM t WHERE n = 0 ORDER BY n LIMIT 1", "LIMIT could reveal")];
    check(script, &writes, "DELETE FROM t WHERE n = 0 ORDER BY id LIMIT 1");
    check(script, &writes, "DELETE FROM t WHERE id = 2 AND n = 0 LIMIT 1");
}

#[test]
fn no_constraint_of_one_partition_tells_where_a_row_is() {
    let parted = "CREATE TABLE t (id int, n int, pin int, note int) PARTITION BY LIST (pin);
        CREATE TABLE t1 PARTITION OF t (UNIQUE (id)) FOR VALUES IN (1);
        CREATE TABLE t2 PARTITION OF t (UNIQUE (id), CHECK (n > 0)) FOR VALUES IN (2);
        INSERT INTO t VALUES (1, 1, {a}), (2, 1, 1); CREATE TABLE o (id int REFERENCES t1 (id));";
    let writes = [
        ("p", "INSERT INTO t VALUES (1, 1, 2)", "t.pin"),
        ("p", "UPDATE t SET id = 2 WHERE id = 1", "t.pin"),
        ("p", "UPDATE t SET n = 0 WHERE id = 1", "t.pin"),
        ("p", "INSERT INTO o VALUES (1)", "t.pin"),
    ];
    let harmless = "UPDATE t SET note = 1 WHERE id = 1";
    check(parted, &writes, harmless);
    let inherited = "CREATE TABLE t (id int PRIMARY KEY, n int, pin int, note int);
        CREATE TABLE t1 (CHECK (pin = 1), PRIMARY KEY (id)) INHERITS (t); CREATE TABLE t2 (CHECK (pin = 2), CHECK (n > 0)) INHERITS (t);
        INSERT INTO t{a} VALUES (1, 1, {a}); INSERT INTO t1 VALUES (2, 1, 1);";
    check(inherited, &writes[1..3], harmless);
    let with_default = parted.replace("FOR VALUES IN (2)", "DEFAULT");
    check(&with_default, &[("p", "INSERT INTO t (id, n) VALUES (1, 1)", "takes no new rows")], harmless);
    let keyed =
        "CREATE TABLE t (id int, n int, pin int, note int) PARTITION BY LIST (pin); CREATE INDEX ON t ((id + 0));
        CREATE TABLE r (id int PRIMARY KEY); INSERT INTO r VALUES (1); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 PARTITION OF t (FOREIGN KEY (id) REFERENCES r) FOR VALUES IN (2); CREATE INDEX ON t2 ((1 / n));
        INSERT INTO t VALUES (1, 1, {a});";
    check(keyed, &[writes[2], ("p", "DELETE FROM r WHERE id = 1", "t.pin")], harmless);
}

#[test]
fn a_hashed_counter_gives_no_hashes_of_known_numbers() {
    for (engine, key) in [
        (Engine::Sqlite, "INTEGER"),
        (Engine::Postgres, "serial"),
        (Engine::Postgres, "int GENERATED ALWAYS AS IDENTITY"),
        (Engine::MariaDb, "int AUTO_INCREMENT"),
        (Engine::MySql, "int AUTO_INCREMENT"),
    ] {
        let script = format!(
            "CREATE TABLE t (pin {key} PRIMARY KEY, n int); CREATE TABLE o (id {key} PRIMARY KEY, n int, code int);"
        );
        let hashing = "allowed_operations: [SELECT, INSERT], masking: { salt: s, rules: [
            { table: t, column: pin, action: hash }, { table: o, column: code, action: hash }] }";
        let (insert, other) = ("INSERT INTO t (n) VALUES (1)", "INSERT INTO o (n) VALUES (1)");
        let refusal = "a known number in the hashed column `t.pin`";
        super::guesses::check(&[engine], hashing, &script, &[(insert, refusal), (other, "")]);
        super::guesses::check(&[engine], SETTINGS, &script, &[(insert, "")]);
    }
}

#[test]
fn nor_does_a_counter_that_only_leads_to_a_hash() {
    let settings =
        "allowed_operations: [SELECT, INSERT], masking: { salt: s, rules: [{ table: h, column: pin, action: hash }] }";
    let (on_table, on_view) = ("INSERT INTO h (n) VALUES (1)", "INSERT INTO t (n) VALUES (1)");
    let refusal = "a known number in the hashed column";
    for (script, insert, refusal) in [
        ("CREATE TABLE t (id serial, n int); CREATE VIEW h AS SELECT id + 1 AS pin FROM t", on_view, refusal),
        ("CREATE TABLE h (id serial, n int, pin int GENERATED ALWAYS AS (id) STORED)", on_table, refusal),
        ("CREATE DOMAIN d AS int DEFAULT nextval('s'); CREATE TABLE h (pin d, n int)", on_table, refusal),
        ("CREATE TABLE h (pin int DEFAULT f(), n int)", on_table, refusal),
        (
            "CREATE TABLE t (n int); CREATE VIEW h AS SELECT row_number() OVER () AS pin FROM t",
            on_view,
            "through the view `h`",
        ),
        ("CREATE TABLE h (pin text DEFAULT md5(random()::text), id int DEFAULT f(), n int)", on_table, ""),
    ] {
        let script = format!(
            "CREATE SEQUENCE s; CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS $$SELECT nextval('s')$$; {script}"
        );
        super::guesses::check(&[Engine::Postgres], settings, &script, &[(insert, refusal)]);
    }
}

#[test]
fn without_select_no_error_quotes_a_row() {
    for database in Database::on_each_engine() {
        database.execute("CREATE TABLE t (id int, name varchar(9)); INSERT INTO t VALUES (1, 'CANARY')");
        let value = match database.engine {
            Engine::Sqlite => "json_extract('{}', name)",
            Engine::Postgres => "name::int",
            _ => "name",
        };
        let sql = format!("UPDATE t SET id = {value} WHERE id = 1");
        assert_contains(database.serve("allowed_operations: [SELECT, UPDATE]").task(&sql).error(), "CANARY");
        let reply = database.serve("allowed_operations: [UPDATE]").task(&sql);
        assert!(reply.error().contains("withheld") && !reply.text.contains("CANARY"), "{}", reply.text);
    }
}
