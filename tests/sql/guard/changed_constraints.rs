//! Constraints that come and go while the server runs, and what a write locks in order to notice.

use super::guesses::TELLS;
use super::revealing_writes::SETTINGS;
use crate::sql::fixtures::{Database, Engine, configured, entry};
use crate::support::assert_contains;

#[test]
fn a_new_foreign_key_is_noticed_from_the_table_that_it_refers_to() {
    for database in Database::on_each_engine() {
        database.execute(
            "CREATE TABLE t (id INTEGER, pin INTEGER UNIQUE); CREATE TABLE far (id INTEGER PRIMARY KEY);
            CREATE TABLE near (id INTEGER PRIMARY KEY, FOREIGN KEY (id) REFERENCES far (id) ON DELETE CASCADE);",
        );
        let server = database.serve(SETTINGS);
        let cascade = "CREATE TABLE r (e INTEGER, FOREIGN KEY (e) REFERENCES t (pin) ON DELETE CASCADE)";
        let chain = "DROP TABLE r; DROP TABLE t;
            CREATE TABLE link (id INTEGER PRIMARY KEY, FOREIGN KEY (id) REFERENCES near (id) ON DELETE CASCADE);
            CREATE TABLE t (id INTEGER, pin INTEGER, FOREIGN KEY (pin) REFERENCES link (id));";
        for (table, change) in [("t", cascade), ("far", chain)] {
            let delete = format!("DELETE FROM {table} WHERE id = 1");
            server.task(&delete).ok();
            database.execute(change);
            assert_contains(server.task(&delete).error(), "a foreign key would reveal");
        }
    }
}

#[test]
fn a_new_foreign_key_is_noticed_where_an_update_cascades_to() {
    for database in [Engine::Postgres, Engine::MySql, Engine::MariaDb].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (pin INT UNIQUE); CREATE TABLE a (k INT PRIMARY KEY);
            CREATE TABLE b (k INT, FOREIGN KEY (k) REFERENCES a (k) ON UPDATE CASCADE);",
        );
        let (server, sql) = (database.serve(SETTINGS), "UPDATE a SET k = 1 WHERE k = 2");
        server.task(sql).ok();
        database.execute("ALTER TABLE b ADD FOREIGN KEY (k) REFERENCES t (pin)");
        assert_contains(server.task(sql).error(), TELLS);
    }
}

#[test]
fn a_new_foreign_key_to_an_index_that_is_not_unique_is_noticed() {
    let Some(database) = Database::create(Engine::MariaDb) else { return };
    database.execute("CREATE TABLE t (pin INT); CREATE TABLE a (id INT PRIMARY KEY, k INT, INDEX (k));");
    let (server, sql) = (database.serve(SETTINGS), "UPDATE a SET k = 1 WHERE id = 1");
    server.task(sql).ok();
    database.execute("ALTER TABLE t ADD FOREIGN KEY (pin) REFERENCES a (k)");
    assert_contains(server.task(sql).error(), TELLS);
}

#[test]
fn keeping_the_isolation_level_takes_no_right_to_partitions_or_to_read_the_target() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    let name = &database.name;
    let columns = "n int, pin int, CHECK (current_setting('transaction_isolation') = 'serializable')";
    database.execute(&format!(
        "ALTER DATABASE {name} SET default_transaction_isolation = 'serializable';
        CREATE TABLE t ({columns}) PARTITION BY LIST (n); CREATE TABLE t1 PARTITION OF t DEFAULT;
        CREATE TABLE log ({columns}); CREATE ROLE {name} LOGIN; GRANT ALL ON t TO {name}; GRANT INSERT ON log TO {name};"
    ));
    let dsn = database.dsn().replace("admin@", &format!("{name}@"));
    let server = configured(&[entry("db", "postgres", &dsn, SETTINGS)]).start();
    for sql in ["INSERT INTO t (n) VALUES (1)", "INSERT INTO log (n) VALUES (1)", "INSERT INTO log (n) SELECT n FROM t"]
    {
        assert_eq!(server.task(sql).ok()["affected"], 1);
    }
}

#[test]
fn a_delete_pins_no_table_that_it_cannot_reach() {
    let Some(database) = Database::create(Engine::MariaDb) else { return };
    database.execute("CREATE TABLE t (pin INT); CREATE TABLE logs (id INT);");
    let server = database.serve(SETTINGS);
    server.task("DELETE FROM logs WHERE id = 1").ok();
    // Pinning a table that is gone would reload the catalog, and then the rule would match nothing.
    database.execute("DROP TABLE t");
    server.task("DELETE FROM logs WHERE id = 1").ok();
}

#[test]
fn a_refusal_ends_with_its_cause() {
    for database in [Engine::Postgres, Engine::MariaDb].into_iter().filter_map(Database::create) {
        database.execute("CREATE TABLE t (n INT, pin INT, CONSTRAINT below CHECK (n < pin))");
        let (server, sql) = (database.serve(SETTINGS), "UPDATE t SET n = 1 WHERE 1 = 1");
        assert_contains(server.task(sql).error(), TELLS);
        database.execute("ALTER TABLE t DROP CONSTRAINT below");
        server.task(sql).ok();
    }
}

#[test]
fn a_view_takes_writes_once_it_has_no_masked_column() {
    for database in [Engine::Postgres, Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute("CREATE TABLE t (n INT, pin INT); CREATE TABLE o (n INT); CREATE VIEW v AS SELECT * FROM t;");
        let (server, sql) = (database.serve(SETTINGS), "INSERT INTO v (n) VALUES (1)");
        assert_contains(server.task(sql).error(), "writing through `v`");
        database.execute("DROP VIEW v; CREATE VIEW v AS SELECT n FROM o;");
        assert_eq!(server.task(sql).ok()["affected"], 1);
    }
}

#[test]
fn a_write_keeps_the_owners_isolation_level_if_it_may_lock_its_tables() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    let name = &database.name;
    database.execute(&format!(
        "ALTER DATABASE {name} SET default_transaction_isolation = 'serializable';
        CREATE TABLE t (n int, level text DEFAULT current_setting('transaction_isolation'), pin int);
        CREATE ROLE {name} LOGIN; GRANT INSERT (n), SELECT (level) ON t TO {name};"
    ));
    for (user, level) in [("admin", "serializable"), (name, "read committed")] {
        let dsn = database.dsn().replace("admin@", &format!("{user}@"));
        let server = configured(&[entry("db", "postgres", &dsn, SETTINGS)]).start();
        for _ in 0..2 {
            assert_eq!(server.task("INSERT INTO t (n) VALUES (1) RETURNING level").ok()["rows"][0][0], level);
        }
    }
}
