//! No type, error or look-alike name shows a hidden table.

use serde_json::json;

use super::{MYSQLS, loaded};
use crate::sql::fixtures::{Engine, configured, entry};
use crate::support::assert_contains;

#[test]
fn no_postgres_type_shows_a_hidden_table() {
    let script = "CREATE TABLE image (ssn text); CREATE TABLE blob (a int); CREATE TABLE secret (ssn text);
        CREATE DOMAIN copy AS secret; CREATE TYPE pair AS (s secret[]); CREATE TYPE plain AS (a int);
        CREATE TABLE audit (rel regclass, old secret, rels regclass[]); INSERT INTO audit VALUES ('audit', NULL, '{audit}')";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [audit], allowed_operations: [SELECT, INSERT]");
        assert_contains(server.task("INSERT INTO audit (rel) VALUES (1) RETURNING rel").error(), "has a `regclass`");
        server.read("SELECT (NULL::plain).*, 1::double precision, 'a'::character varying(2), 1::dec").ok();
        for name in ["image", "blob", "clob", "copy", "pair"] {
            assert_contains(server.read(&format!("SELECT NULL::{name}")).error(), "is not available");
        }
        assert_eq!(server.read("SELECT rel, unnest(rels) FROM audit").ok()["rows"], json!([["audit", "audit"]]));
        let oid = database.value("SELECT 'secret'::regclass::oid");
        let sql = format!("SELECT CASE WHEN false THEN rel ELSE {oid} END FROM (SELECT * FROM audit) a");
        assert_eq!(database.value(&sql), "secret");
        assert_contains(server.read(&sql).error(), "42804");
        assert_eq!(server.call("inspect_db", json!({})).ok()["tables"][0]["columns"][1]["type"], "record");
    }
}

#[test]
fn no_regclass_within_another_type_names_a_hidden_table() {
    let script = "CREATE TABLE secret (a int); CREATE DOMAIN rel AS regclass; CREATE TYPE pair AS (r rel, n int);
        CREATE TYPE span AS RANGE (subtype = regclass); CREATE TYPE plain AS (m int);
        CREATE TABLE a (rels rel[], p pair, s span, q plain); INSERT INTO a VALUES ('{a}', '(a,1)', '[a,a]', '(1)')";
    for database in loaded(&[Engine::Postgres], script) {
        let (server, oid) = (database.serve("allow_list: [a]"), database.value("SELECT 'secret'::regclass::oid"));
        assert_eq!(server.read("SELECT p, (q).m FROM a").ok()["rows"], json!([["(a,1)", 1]]));
        let cast = format!("SELECT '[{oid},)'::span");
        assert_contains(&database.value(&cast), "secret");
        assert_contains(server.read(&cast).error(), "is not available");
        for (column, value) in [("rels", format!("{{{oid}}}")), ("p", format!("({oid},1)")), ("s", format!("[{oid},)"))]
        {
            let sql = format!("SELECT CASE WHEN false THEN {column} ELSE '{value}' END FROM a");
            assert_contains(&database.value(&sql), "secret");
            assert_contains(&server.read(&sql).ok()["rows"].to_string(), &oid);
        }
    }
}

#[test]
fn an_entry_opens_no_schema_that_differs_in_case() {
    let script = r#"CREATE SCHEMA "Reports"; CREATE SCHEMA reports; CREATE TABLE "Reports".t (a int); CREATE TABLE reports.t (a int)"#;
    for database in loaded(&[Engine::Postgres], script) {
        for entry in ["reports.t", "reports.*"] {
            let server = database.serve(&format!("allow_list: [{entry}]"));
            server.read("SELECT * FROM reports.t").ok();
            assert_contains(server.read(r#"SELECT * FROM "Reports".t"#).error(), "is not available");
        }
    }
}

#[test]
fn a_full_text_table_does_not_name_its_hidden_content() {
    let script = "CREATE TABLE secret (b); INSERT INTO secret VALUES ('hello');
        CREATE VIRTUAL TABLE f USING fts5(b, content='secret'); INSERT INTO f (f) VALUES ('rebuild'); DELETE FROM secret";
    for database in loaded(&[Engine::Sqlite], script) {
        let sql = "SELECT * FROM f WHERE f MATCH 'hello'";
        assert_contains(&database.direct(sql).unwrap_err(), "secret");
        assert_contains(database.serve("allow_list: [f]").read(sql).error(), "withheld");
    }
}

#[test]
fn a_dsn_does_not_open_a_system_database() {
    for database in loaded(MYSQLS, "") {
        let server = configured(&[entry("db", "mysql", &database.dsn().replace(&database.name, "mysql"), "")]).start();
        server.read("SELECT 1").ok();
        assert_contains(server.read("SELECT count(*) FROM user").error(), "is not available");
    }
}

#[test]
fn an_entry_does_not_pass_to_a_hidden_namesake() {
    let view = "CREATE VIEW public.users AS SELECT id FROM app.users WHERE id = 1";
    let script = format!(
        "CREATE SCHEMA app; CREATE TABLE app.users (id int, pin text); INSERT INTO app.users VALUES (1, 'CANARY'), (2, ''); {view};
        CREATE SCHEMA old; CREATE TABLE app.logs (a int); CREATE TABLE old.logs (a int);"
    );
    for path in ["public", "public, app"] {
        for database in loaded(&[Engine::Postgres], &script) {
            database.execute(&format!("ALTER DATABASE {} SET search_path = {path}", database.name));
            let server = database.serve("allow_list: [users, logs]");
            assert_eq!(server.read("SELECT * FROM users").ok()["rows"], json!([[1]]));
            database.execute("DROP VIEW public.users; DROP TABLE app.logs");
            for table in ["users", "app.users", "old.logs"] {
                assert_contains(server.read(&format!("SELECT * FROM {table}")).error(), "readable tables: none");
            }
            database.execute(view);
            assert_eq!(server.read("SELECT * FROM users").ok()["rows"], json!([[1]]));
        }
    }
}

#[test]
fn a_new_table_that_comes_first_on_the_search_path_takes_its_name() {
    let script = "CREATE SCHEMA app; CREATE TABLE app.users (id int); INSERT INTO app.users VALUES (1), (2)";
    for settings in ["", "allow_list: [users]"] {
        for database in loaded(&[Engine::Postgres], script) {
            database.execute(&format!("ALTER DATABASE {} SET search_path = public, app", database.name));
            let server = database.serve(settings);
            assert_eq!(server.read("SELECT count(*) FROM users").ok()["rows"], json!([[2]]));
            database.execute("CREATE VIEW public.users AS SELECT id FROM app.users WHERE id = 1");
            assert_eq!(server.read("SELECT count(*) FROM users").ok()["rows"], json!([[1]]));
        }
    }
}

#[test]
fn an_entry_for_a_schema_does_not_pass_to_one_in_another_case() {
    let script = r#"CREATE SCHEMA "App"; CREATE SCHEMA app; CREATE TABLE "App".t (a int); CREATE TABLE app.t (a int)"#;
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [App.*]");
        server.read(r#"SELECT * FROM "App".t"#).ok();
        database.execute(r#"DROP SCHEMA "App" CASCADE"#);
        assert_contains(server.read("SELECT * FROM app.t").error(), "readable tables: none");
    }
}

#[test]
fn a_hidden_table_does_not_take_a_types_name() {
    let script =
        "CREATE TYPE status AS ENUM ('a'); CREATE SCHEMA o; CREATE TABLE o.status (a int); CREATE TABLE t (a int)";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [t]");
        let reply = server.read("SELECT 'a'::status, 'a'::public.status, status 'a', '{a}'::status[]").ok();
        assert_eq!(reply["rows"][0], serde_json::json!(["a", "a", "a", "{a}"]));
        for name in ["o.status", "o.missing", "missing.status"] {
            assert_contains(server.read(&format!("SELECT NULL::{name}")).error(), "is not available");
        }
    }
}

#[test]
fn only_the_owner_is_told_of_a_rule_on_a_hidden_table() {
    for database in super::loaded(&[Engine::Sqlite], "CREATE TABLE shown (a); CREATE TABLE payroll (a)") {
        let setup = |column| {
            let settings = format!("allow_list: [shown], {}", super::redacting(&[column]));
            crate::sql::fixtures::configured(&[database.entry("db", &settings)])
        };
        assert_contains(setup("shown.gone").start().read("SELECT 1").error(), "`shown.gone` matches no column");
        let error = setup("payroll.gone").start().read("SELECT 1").error().to_owned();
        assert!(error.contains("`heimdall --verify` names it") && !error.contains("payroll"), "{error}");
        assert_contains(&setup("payroll.gone").run(&["--verify"]).stderr, "`payroll.gone` matches no column");
    }
}
