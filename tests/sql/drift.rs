//! Masks stay on their data through changes of the schema, and other data stays readable.

use serde_json::json;

use super::fixtures::{Database, Engine};
use crate::support::assert_contains;

const TABLE: &str = "CREATE TABLE p (id INTEGER, ssn VARCHAR(20), z INTEGER); INSERT INTO p VALUES (1, 'CANARY', 2);";
const AGAIN: &str = "CREATE TABLE p (id INTEGER, ssn VARCHAR(20), z INTEGER);";

/// Makes each change in turn, with the guard looking between them. Then `table` must start with `row`, where `#` is redacted.
#[track_caller]
fn check(engine: Engine, script: &str, rule: &str, changes: &[&str], table: &str, row: &str) {
    println!("on {engine:?}: {changes:?}");
    let Some(database) = Database::create(engine) else { return };
    database.execute(script);
    let (owner, column) = rule.split_once('.').unwrap();
    let server =
        database.serve(&format!("masking: {{ rules: [{{ table: {owner}, column: {column}, action: redact }}] }}"));
    for change in changes {
        server.call("inspect_db", json!({})).ok();
        database.execute(change);
    }
    let sql = format!("SELECT * FROM {table}");
    assert_contains(&format!("{:?}", database.direct(&sql).unwrap()), "CANARY");
    assert_eq!(server.read(&sql).ok()["rows"][0].to_string().replace("\"[REDACTED]\"", "#"), row);
}

#[test]
fn a_mask_follows_a_renamed_table_and_then_its_renamed_column() {
    let (replace, rename) = (format!("ALTER TABLE p RENAME TO q; {AGAIN}"), "ALTER TABLE q RENAME COLUMN ssn TO x;");
    let all = format!("{replace} {rename} ALTER TABLE q RENAME COLUMN id TO a; ALTER TABLE q RENAME COLUMN z TO b;");
    for engine in Engine::ALL {
        for changes in [&[&*replace, rename][..], &[&format!("{replace} {rename}")], &[&all]] {
            check(engine, TABLE, "p.ssn", changes, "q", "[1,#,2]");
        }
        // It looks as if the other table had gained columns.
        let script = format!("{TABLE} CREATE TABLE q (id INTEGER);");
        check(engine, &script, "p.ssn", &[&format!("DROP TABLE q; {replace}")], "q", "[1,#,2]");
    }
}

#[test]
fn a_mask_follows_a_column_whose_place_is_taken() {
    for engine in [Engine::MariaDb, Engine::MySql] {
        for (change, row) in [
            ("ALTER TABLE p RENAME COLUMN ssn TO x; ALTER TABLE p ADD ssn VARCHAR(20) AFTER id", "[1,#,#,2]"),
            ("ALTER TABLE p CHANGE ssn ssn_old TEXT AFTER z; ALTER TABLE p ADD ssn VARCHAR(20) AFTER id", "[1,#,2,#]"),
            (
                "ALTER TABLE p DROP z; ALTER TABLE p RENAME COLUMN ssn TO z; ALTER TABLE p ADD ssn TEXT AFTER id",
                "[1,#,#]",
            ),
        ] {
            check(engine, TABLE, "p.ssn", &[change], "p", row);
        }
    }
}

#[test]
fn a_derived_mask_outlasts_its_cause() {
    let parted =
        "CREATE TABLE p (id int, ssn text) PARTITION BY LIST (id); CREATE TABLE q PARTITION OF p FOR VALUES IN (1);
        INSERT INTO p VALUES (1, 'CANARY');";
    check(Engine::Postgres, parted, "p.ssn", &["ALTER TABLE p DETACH PARTITION q"], "q", "[1,#]");
    let child = format!("{TABLE} CREATE TABLE q () INHERITS (p); INSERT INTO q TABLE p;");
    check(
        Engine::Postgres,
        &child,
        "p.ssn",
        &["ALTER TABLE q NO INHERIT p; ALTER TABLE q RENAME ssn TO x"],
        "q",
        "[1,#,2]",
    );
    let stored =
        format!("{TABLE} CREATE VIEW v AS SELECT id, ssn::text AS x FROM p; CREATE MATERIALIZED VIEW m AS TABLE v;");
    check(Engine::Postgres, &stored, "p.ssn", &["CREATE OR REPLACE VIEW v AS SELECT id, '' AS x FROM p"], "m", "[1,#]");
    let add = "ALTER TABLE p ADD up TEXT GENERATED ALWAYS AS (upper(ssn)) STORED;";
    for engine in [Engine::Postgres, Engine::MariaDb, Engine::MySql] {
        let plain = if engine == Engine::Postgres { "ALTER up DROP EXPRESSION" } else { "MODIFY up TEXT" };
        let plain = format!("ALTER TABLE p {plain}");
        check(engine, &format!("{TABLE} {add}"), "p.ssn", &[&plain], "p", "[1,#,2,#]");
        check(engine, TABLE, "p.ssn", &[add, &plain], "p", "[1,#,2,#]");
    }
}

#[test]
fn postgres_tells_which_table_and_column_is_which() {
    let twins = format!("{TABLE} CREATE TABLE q (LIKE p); ALTER TABLE p ADD note VARCHAR(20) DEFAULT 'n';");
    let swap =
        "ALTER TABLE p DROP note; ALTER TABLE p RENAME TO x; ALTER TABLE q RENAME TO p; ALTER TABLE x RENAME TO q";
    check(Engine::Postgres, &twins, "p.ssn", &[swap], "q", "[1,#,2]");
    check(Engine::Postgres, &twins, "p.ssn", &["ALTER TABLE p RENAME id TO key"], "p", "[1,#,2,\"n\"]");
}

#[test]
fn a_views_own_rule_follows_its_column() {
    let script = format!("{TABLE} CREATE VIEW v AS SELECT id, ssn FROM p;");
    for engine in Engine::ALL {
        for (items, row) in [("id, ssn AS x, upper(ssn) AS ssn", "[1,#,#]"), ("id, ssn, z, ssn AS x", "[1,#,2,#]")] {
            check(
                engine,
                &script,
                "v.ssn",
                &[&format!("DROP VIEW v; CREATE VIEW v AS SELECT {items} FROM p")],
                "v",
                row,
            );
        }
    }
    let renamed = "ALTER VIEW v RENAME TO w; CREATE VIEW v AS TABLE w; ALTER VIEW w RENAME ssn TO x";
    check(Engine::Postgres, &script, "v.ssn", &[renamed], "w", "[1,#]");
}

#[test]
fn what_is_plainly_added_stays_clear() {
    let script =
        format!("{TABLE} CREATE TABLE old (id INTEGER, note VARCHAR(20)); INSERT INTO old VALUES (1, 'CANARY');");
    let pets =
        "CREATE TABLE pets (id INTEGER, born DATE, name VARCHAR(20)); INSERT INTO pets VALUES (1, NULL, 'CANARY')";
    for engine in Engine::ALL {
        check(engine, &script, "p.ssn", &["ALTER TABLE p ADD note TEXT", "ALTER TABLE p DROP z"], "p", "[1,#,null]");
        check(engine, &script, "p.ssn", &["ALTER TABLE old ADD z INTEGER"], "old", "[1,\"CANARY\",null]");
        check(engine, &script, "p.ssn", &[pets], "pets", "[1,null,\"CANARY\"]");
    }
}

#[test]
fn a_listed_table_that_becomes_a_view_is_fenced_at_once() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE p (id int, name text); CREATE TABLE g AS SELECT 1 AS id; INSERT INTO p VALUES (1, '1');",
    );
    let server = database.serve("allow_list: [p]");
    let sql = "SELECT repeat('x', 20000) FROM generate_series(1, 20) UNION ALL SELECT name FROM p WHERE name::int > 0";
    server.read(sql).ok();
    database.execute(
        "ALTER TABLE p RENAME TO hidden; INSERT INTO hidden VALUES (2, 'CANARY');
        CREATE VIEW p AS SELECT * FROM hidden WHERE (SELECT count(*) FROM g WHERE g.id = hidden.id) > 0",
    );
    assert_contains(&database.direct(sql).unwrap_err(), "CANARY");
    server.read(sql).ok();
}

#[test]
fn a_read_of_a_parent_notices_a_new_partition_or_child_at_any_depth() {
    let parted = |name| format!("CREATE TABLE {name} (LIKE p) PARTITION BY LIST (id);");
    let one = format!("{TABLE} {} CREATE TABLE a1 PARTITION OF a FOR VALUES IN (5);", parted("a"));
    let two = format!("{one} {} ALTER TABLE a ATTACH PARTITION b FOR VALUES IN (1);", parted("b"));
    let child = format!("{TABLE} CREATE TABLE a (LIKE p); CREATE TABLE a1 () INHERITS (a);");
    for (script, change) in [
        (&one, "ALTER TABLE a ATTACH PARTITION p FOR VALUES IN (1)"),
        (&one, "ALTER TABLE a DETACH PARTITION a1; ALTER TABLE a ATTACH PARTITION p FOR VALUES IN (1)"),
        (&two, "ALTER TABLE b ATTACH PARTITION p FOR VALUES IN (1)"),
        (&child, "ALTER TABLE p INHERIT a"),
        (&child, "ALTER TABLE p INHERIT a1"),
    ] {
        let Some(database) = Database::create(Engine::Postgres) else { return };
        database.execute(script);
        let server = database.serve("masking: { rules: [{ table: p, column: ssn, action: redact }] }");
        assert_eq!(server.read("SELECT ssn FROM a").ok()["rows"], json!([]));
        database.execute(change);
        assert_eq!(server.read("SELECT ssn FROM a").ok()["rows"], json!([["[REDACTED]"]]), "{change}");
    }
}

#[test]
fn a_read_of_a_parent_notices_a_partitions_index_and_a_hidden_partition() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE u (id int, ssn text, pad text) PARTITION BY RANGE (id);
        CREATE TABLE u1 PARTITION OF u FOR VALUES FROM (0) TO (9999);
        INSERT INTO u SELECT i, (9000 - i)::text, repeat('x', 900) FROM generate_series(1, 1000) i;
        SELECT format('ALTER DATABASE %I SET seq_page_cost = 1000', current_database()) \\gexec",
    );
    let server = database.serve("allow_list: [u, u1], masking: { rules: [{ table: u, column: ssn, action: redact }] }");
    let (read, explain) = ("SELECT id FROM u LIMIT 1", "EXPLAIN SELECT id FROM u");
    server.read(read).ok();
    database.execute("CREATE INDEX ON u1 (ssn, id)");
    database.execute("VACUUM ANALYZE u1");
    assert_eq!(database.value(read), "1000");
    assert_eq!(server.read(read).ok()["rows"], json!([[1]]));
    server.read(explain).ok();
    database.execute("CREATE TABLE unlisted PARTITION OF u DEFAULT");
    assert_contains(server.read(explain).error(), "`u`");
}

/// Each pause lets MySQL, which counts whole seconds, tell what was made before it from what is made after.
fn pause(engine: Engine) -> &'static str {
    if matches!(engine, Engine::MariaDb | Engine::MySql) { "DO SLEEP(1.1);" } else { "" }
}

#[test]
fn a_mask_follows_a_table_that_takes_the_name_of_its_like() {
    let rotate = format!("DROP TABLE q; ALTER TABLE p RENAME TO q; {AGAIN}");
    let swap = "ALTER TABLE p RENAME TO x; ALTER TABLE q RENAME TO p; ALTER TABLE x RENAME TO q;";
    let like = AGAIN.replace(" p ", " q ");
    for engine in Engine::ALL {
        let pause = pause(engine);
        let mut cases =
            vec![(format!("{like} {TABLE} {pause}"), &*rotate), (format!("{TABLE} {pause} {like} {pause}"), swap)];
        let vacuumed = format!("{rotate} VACUUM;");
        cases.extend((engine == Engine::Sqlite).then(|| (format!("{TABLE} {like}"), &*vacuumed)));
        for (script, change) in cases {
            let Some(database) = Database::create(engine) else { break };
            database.execute(&script);
            let server = database.serve("masking: { rules: [{ table: p, column: ssn, action: redact }] }");
            assert_eq!(server.read("SELECT * FROM q").ok()["rows"], json!([]));
            database.execute(change);
            assert_eq!(
                server.read("SELECT * FROM q").ok()["rows"],
                json!([[1, "[REDACTED]", 2]]),
                "{engine:?} {change}"
            );
        }
    }
}

#[test]
fn upkeep_moves_no_mask() {
    for database in Database::on_each_engine() {
        let (like, pause) = (TABLE.replace(" p ", " q "), pause(database.engine));
        database.execute(&format!("CREATE TABLE gap (n INTEGER); {pause} {TABLE} {pause} {like} {pause}"));
        let server = database.serve("masking: { rules: [{ table: p, column: ssn, action: redact }] }");
        let refill = "TRUNCATE p; INSERT INTO p VALUES (1, 'CANARY', 2)";
        let changes: &[&str] = match database.engine {
            Engine::Sqlite => &["DROP TABLE gap; VACUUM"],
            Engine::Postgres => &["VACUUM FULL p, q", refill],
            _ => &["OPTIMIZE TABLE q", pause, "ALTER TABLE p FORCE", refill],
        };
        for change in ["SELECT 1"].iter().chain(changes) {
            // MySQL counts this as a possible rename.
            database.execute("CREATE TABLE n (a INTEGER); ALTER TABLE n ADD b INTEGER; DROP TABLE n;");
            database.execute(change);
            assert_eq!(server.read("SELECT ssn FROM q").ok()["rows"], json!([["CANARY"]]), "{change}");
            assert_eq!(server.read("SELECT ssn FROM p").ok()["rows"], json!([["[REDACTED]"]]), "{change}");
        }
    }
}

/// Whether the clear table `q` has the mask of `p` after the change.
fn is_masked_after(database: &Database, script: &str, change: &str) -> bool {
    println!("on {:?}: {script} {change}", database.engine);
    database.execute(script);
    let server = database.serve("masking: { rules: [{ table: p, column: ssn, action: redact }] }");
    server.read("SELECT * FROM q").ok();
    database.execute(change);
    assert_eq!(database.value("SELECT ssn FROM q"), "CANARY");
    server.read("SELECT ssn FROM q").ok()["rows"] == json!([["[REDACTED]"]])
}

#[test]
fn a_mask_follows_a_table_that_was_made_in_the_same_second_as_its_like() {
    let like = AGAIN.replace(" p ", " q ");
    let (swap, rotate) =
        ("RENAME TABLE p TO x, q TO p, x TO q;", format!("DROP TABLE q; RENAME TABLE p TO q; {AGAIN}"));
    for (engine, storage, pause, change) in [
        (Engine::MySql, "InnoDB", "DO SLEEP(1.1);", swap),
        (Engine::MariaDb, "MyISAM", "DO SLEEP(1.1);", &rotate),
        (Engine::MariaDb, "Aria", "", swap),
        (Engine::MariaDb, "InnoDB", "", swap),
    ] {
        let Some(database) = Database::create(engine) else { continue };
        let start = format!("SET default_storage_engine = {storage}; DO SLEEP(1 - MICROSECOND(NOW(6)) / 1e6);");
        assert!(is_masked_after(&database, &format!("{start} {TABLE} {like} {pause}"), change));
    }
}

#[test]
fn on_mariadb_another_tables_change_moves_no_mask() {
    let Some(database) = Database::create(Engine::MariaDb) else { return };
    let script =
        format!("DO SLEEP(1 - MICROSECOND(NOW(6)) / 1e6); {TABLE} {} DO SLEEP(1.1);", TABLE.replace(" p ", " q "));
    assert!(!is_masked_after(&database, &script, "CREATE TABLE n (a INTEGER); ALTER TABLE n ADD b INTEGER;"));
}

#[test]
fn on_sqlite_a_like_stays_clear_only_with_proof() {
    let (like, next) = (AGAIN.replace(" p ", " q "), AGAIN.replace(" p ", " next "));
    let (filled, quoted) = (TABLE.replace(" p ", " q "), TABLE.replace(" p ", " \"q\" "));
    let ring = "ALTER TABLE q RENAME TO x; ALTER TABLE p RENAME TO q; ALTER TABLE next RENAME TO p;
        ALTER TABLE x RENAME TO next;";
    let swap = "ALTER TABLE p RENAME TO x; ALTER TABLE q RENAME TO p; ALTER TABLE x RENAME TO q;";
    let rebuild = |name| {
        format!("{next} INSERT INTO next SELECT * FROM {name}; DROP TABLE {name}; ALTER TABLE next RENAME TO {name};")
    };
    for (script, change, is_masked) in [
        (format!("{next} {TABLE} {like}"), ring.into(), true),
        (format!("{like} {TABLE}"), format!("DROP TABLE q; ALTER TABLE p RENAME TO q; {AGAIN} VACUUM;"), true),
        (format!("{filled} {TABLE}"), rebuild("p") + "VACUUM;", false),
        (format!("{quoted} {TABLE}"), rebuild("p"), false),
        (format!("{TABLE} {like}"), rebuild("p") + swap, true),
        (format!("{TABLE} {like}"), rebuild("p") + "VACUUM;" + swap, true),
        (format!("{quoted} {TABLE}"), rebuild("q"), false),
        (format!("{TABLE} {quoted}"), rebuild("p"), false),
        (format!("{TABLE} {like}"), format!("ALTER TABLE p RENAME TO old; {TABLE} {swap}"), true),
    ] {
        let Some(database) = Database::create(Engine::Sqlite) else { return };
        assert_eq!(is_masked_after(&database, &script, &change), is_masked);
    }
}

#[test]
fn without_any_rule_a_statement_means_what_it_does_after_a_migration() {
    let script = "CREATE TABLE u (id int, org int); CREATE TABLE o (id int, total int);
        INSERT INTO u VALUES (1, 1); INSERT INTO o VALUES (1, 5);";
    let add = "ALTER TABLE o ADD org int DEFAULT 2";
    for (change, sql, expected) in [
        (add, "SELECT * FROM u JOIN o USING (id)", json!([[1, 1, 5, 2]])),
        (add, "SELECT count(*) FROM u NATURAL JOIN o", json!([[0]])),
        (add, "SELECT count(*) FROM u WHERE EXISTS (SELECT 1 FROM o WHERE org = 2)", json!([[1]])),
        (add, "DELETE FROM u WHERE id IN (SELECT id FROM o WHERE org = 1)", json!(0)),
        ("ALTER TABLE o DROP total", "SELECT * FROM u JOIN o USING (id)", json!([[1, 1]])),
        ("ALTER TABLE u DROP org; ALTER TABLE o ADD org int DEFAULT 2", "SELECT org FROM u, o", json!([[2]])),
    ] {
        for database in Database::on_each_engine() {
            database.execute(script);
            let server = database.serve("allowed_operations: [SELECT, DELETE]");
            server.read("SELECT id FROM u").ok();
            database.execute(change);
            match sql.starts_with("DELETE") {
                true => assert_eq!(server.task(sql).ok()["affected"], expected),
                false => assert_eq!(server.read(sql).ok()["rows"], expected, "{sql}"),
            }
        }
    }
}

#[test]
fn a_write_that_a_migration_broke_works_when_it_is_sent_again() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute("CREATE TABLE t (id int, a int); CREATE TABLE o (id int, k int); INSERT INTO t VALUES (1); INSERT INTO o VALUES (1)");
    let server = database.serve("allowed_operations: [SELECT, UPDATE]");
    server.read("SELECT id FROM t").ok();
    database.execute("ALTER TABLE t ADD k int DEFAULT 1; ALTER TABLE o DROP k");
    let sql = "UPDATE t SET a = k FROM o WHERE o.id = t.id";
    assert_contains(server.task(sql).error(), "the schema changed");
    assert_eq!(server.task(sql).ok()["affected"], 1);
}

#[test]
fn a_write_waits_its_turn_beside_a_migration() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)");
        let server = database.serve("allow_list: [t], allowed_operations: [SELECT, UPDATE]");
        let mut written = 0;
        std::thread::scope(|scope| {
            let script = String::from_iter((0..20).map(|at| format!("ALTER TABLE t COMMENT '{at}'; DO SLEEP(0.01);")));
            let database = &database;
            let migration = scope.spawn(move || database.execute(&script));
            while !migration.is_finished() {
                let reply = server.task("UPDATE t SET n = n + 1 WHERE id = 1");
                assert!(!reply.is_error, "{}", reply.text);
                written += 1;
            }
        });
        assert_eq!(database.value("SELECT n FROM t"), written.to_string());
    }
}
