//! What PostgreSQL adds to a query by itself, row policies and the bodies of functions, stays out of plans and errors.

use serde_json::json;

use super::Twins;
use super::masks::{CLINIC_RULES, clinic};
use crate::sql::fixtures::{Database, Engine, configured, entry};
use crate::support::{Server, assert_contains};

/// Policies do not bind a superuser. Returns a server that logs in as a new role, and what makes a script run as it.
fn serve_as_reader(database: &Database, settings: &str) -> (Server, String) {
    let role = format!("{}_reader", database.name);
    database.execute(&format!("CREATE ROLE {role} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};"));
    let dsn = database.dsn().replace("admin@", &format!("{role}@"));
    (configured(&[entry("db", "postgres", &dsn, settings)]).start(), format!("SET ROLE {role};"))
}

#[test]
fn a_row_policy_shows_in_no_plan_or_error() {
    let masked = "masking: { rules: [{ table: t, column: email, action: redact }] }";
    for (settings, policy, sql, secret) in [
        ("allow_list: [t]", "id IN (SELECT id FROM payroll)", "EXPLAIN SELECT id FROM t", "payroll"),
        ("allow_list: [t]", "id = (SELECT note::int FROM payroll)", "SELECT id FROM t", "CANARY"),
        (masked, "email <> 'CANARY'", "EXPLAIN SELECT id FROM t", "CANARY"),
        (masked, "email::int > 0", "SELECT id FROM t", "CANARY"),
    ] {
        let Some(database) = Database::create(Engine::Postgres) else { return };
        database.execute(
            "CREATE TABLE t (id int, email text); CREATE TABLE payroll (id int, note text);
            INSERT INTO t VALUES (1, 'CANARY'); INSERT INTO payroll VALUES (1, 'CANARY');
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 0);",
        );
        let (server, as_reader) = serve_as_reader(&database, settings);
        assert_eq!(server.read("SELECT id FROM t").ok()["rows"], json!([[1]]));
        database.serve(settings).read("EXPLAIN SELECT id FROM t").ok();
        database.execute(&format!("ALTER POLICY p ON t USING ({policy})"));
        assert_contains(&format!("{:?}", database.direct(&format!("{as_reader}{sql}"))), secret);
        let reply = server.read(sql);
        assert_contains(reply.error(), if sql.starts_with("EXPLAIN") { "row polic" } else { "withheld" });
        assert!(!reply.text.contains(secret), "{}", reply.text);
    }
}

#[test]
fn a_row_policy_does_not_lead_to_an_index_on_a_masked_column() {
    let policy = "ALTER TABLE people ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON people USING (team = 't1');
        SELECT format('ALTER DATABASE %I SET enable_bitmapscan = off', current_database()) \\gexec";
    let script = |twin| format!("{}\n{policy}", clinic(Engine::Postgres, twin));
    let Some(twins) = Twins::new(Engine::Postgres, "", script) else { return };
    let sql = "SELECT id, score FROM people";
    let [first, second] = twins.databases.each_ref().map(|database| {
        let (server, as_reader) = serve_as_reader(database, CLINIC_RULES);
        (server.read(sql).ok()["rows"].clone(), database.direct(&format!("{as_reader}{sql}")).unwrap())
    });
    assert_ne!(first.1, second.1);
    assert_eq!(first.0, second.0);
}

#[test]
fn a_functions_body_shows_in_no_plan() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE payroll (id int); CREATE FUNCTION staff() RETURNS TABLE (id int) STABLE LANGUAGE sql AS 'TABLE payroll';
        CREATE VIEW roster AS SELECT id FROM staff();",
    );
    let server = database.serve("allow_list: [roster], allowed_functions: [staff]");
    for sql in ["SELECT * FROM staff()", "SELECT * FROM roster"] {
        assert_eq!(server.read(sql).ok()["rows"], json!([]));
        assert_contains(&database.value(&format!("EXPLAIN {sql}")), "payroll");
        assert_contains(server.read(&format!("EXPLAIN {sql}")).error(), "calls a user's function");
    }
}

#[test]
fn an_update_cannot_be_made_to_fail_a_row_policy() {
    for policy in ["USING (n < pin)", "USING (true) WITH CHECK (n < pin)"] {
        let Some(database) = Database::create(Engine::Postgres) else { return };
        database.execute(&format!(
            "CREATE TABLE t (id int, n int, pin int); INSERT INTO t VALUES (1, 0, 5); GRANT UPDATE ON t TO PUBLIC;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t {policy};"
        ));
        let settings =
            "allowed_operations: [SELECT, UPDATE], masking: { rules: [{ table: t, column: pin, action: redact }] }";
        let (server, as_reader) = serve_as_reader(&database, settings);
        let passes = |n| database.direct(&format!("{as_reader}UPDATE t SET n = {n}")).is_ok();
        assert_eq!([4, 5].map(passes), [true, false]);
        assert_contains(server.task("UPDATE t SET n = 4 WHERE id = 1").error(), "writing `t.n` could reveal");
        assert_eq!(server.task("UPDATE t SET id = 2 WHERE id = 1").ok()["affected"], 1);
    }
}

#[test]
fn no_error_quotes_a_row_that_a_view_leaves_out() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int, note text); INSERT INTO t VALUES (1, 'CANARY');
        CREATE VIEW v AS SELECT * FROM t WHERE abs(abs(abs(id))) + 0 + 0 = 2;",
    );
    let sql = "SELECT id FROM v WHERE note::int > 0";
    assert_contains(database.serve("allow_list: [v, t]").read(sql).error(), "CANARY");
    assert_eq!(database.serve("allow_list: [v]").read(sql).ok()["rows"], json!([]));
}

#[test]
fn neither_a_plan_nor_an_upsert_tests_a_row_that_a_policy_leaves_out() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, org int, pay int); INSERT INTO t VALUES (1, 1, 5), (7, 2, 259);
        CREATE VIEW v WITH (security_invoker) AS SELECT * FROM t; GRANT INSERT, UPDATE ON t, v TO PUBLIC",
    );
    let settings = "allowed_operations: [SELECT, INSERT, UPDATE]";
    let (server, as_reader) = serve_as_reader(&database, settings);
    let upsert = |table, pay| {
        format!("INSERT INTO {table} VALUES (7, 1) ON CONFLICT (id) DO UPDATE SET org = 2 WHERE {table}.pay > {pay}")
    };
    let plan = |table| format!("EXPLAIN ANALYZE SELECT id FROM {table} WHERE id = 7");
    server.task(&upsert("t", 258)).ok();
    server.read(&plan("t")).ok();

    database.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON t USING (org = 1)");
    for table in ["t", "v"] {
        assert_eq!(
            [258, 259].map(|pay| database.direct(&format!("{as_reader} {}", upsert(table, pay))).is_ok()),
            [false, true]
        );
        let counted = database.direct(&format!("{as_reader} {}", plan(table)));
        assert_contains(&format!("{counted:?}"), "Rows Removed by Filter: 1");
        for reply in [server.task(&upsert(table, 259)), server.read(&plan(table))] {
            assert_contains(reply.error(), "rows that a row policy leaves out");
        }
    }
    assert_contains(server.read("EXPLAIN SELECT id FROM t WHERE org = 2").error(), "rows that a row policy leaves out");
    server.task("INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET pay = 6").ok();
    // No policy binds a superuser.
    database.serve(settings).read(&plan("t")).ok();
}

#[test]
fn no_plan_shows_a_masked_value_that_a_view_uses() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, code varchar(70)); INSERT INTO t VALUES (2, 'CANARY');
        CREATE TABLE o (n int); INSERT INTO o VALUES (1), (0);
        CREATE VIEW tests AS SELECT id, code IS NULL AS missing FROM t; CREATE VIEW clear AS SELECT id FROM t";
    for database in super::loaded(super::MYSQLS, script) {
        let server = database.serve(super::fences::HASHED_CODE);
        let sql = "EXPLAIN FORMAT=JSON SELECT * FROM tests JOIN o ON n = missing WHERE id = 2";
        assert_contains(&database.value(sql), "CANARY");
        assert_contains(server.read(sql).error(), "EXPLAIN could reveal the masked column `t.code`");
        server.read("EXPLAIN FORMAT=JSON SELECT * FROM clear WHERE id = 2").ok();
    }
}
