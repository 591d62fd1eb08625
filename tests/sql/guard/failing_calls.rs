//! A view whose function fails whatever the row does so whatever the caller's conditions.

use serde_json::json;

use super::loaded;
use crate::sql::fixtures::Engine::{MariaDb, MySql, Postgres};
use crate::support::assert_contains;

const TABLES: &str =
    "CREATE TABLE docs (id int PRIMARY KEY, org int, n int); INSERT INTO docs VALUES (1, 1, 5), (2, 2, 77);
    CREATE TABLE login (org int); INSERT INTO login VALUES (1);";
const ON_POSTGRES: &str = "CREATE FUNCTION tenant() RETURNS int LANGUAGE plpgsql AS
    'DECLARE found int; BEGIN SELECT org INTO STRICT found FROM login; RETURN found; END';";
const ON_MYSQL: &str = "CREATE FUNCTION tenant() RETURNS int READS SQL DATA RETURN (SELECT org FROM login);";

#[test]
fn whether_a_view_fails_tells_nothing_of_a_hidden_row() {
    for (engine, function) in [(Postgres, ON_POSTGRES), (MariaDb, ON_MYSQL), (MySql, ON_MYSQL)] {
        let views = "CREATE VIEW v AS SELECT id, n FROM docs WHERE org = tenant(); CREATE VIEW w AS SELECT * FROM v;";
        for database in loaded(&[engine], &format!("{TABLES} {function} {views}")) {
            let server = database.serve("allow_list: [v, w], allowed_operations: [SELECT, UPDATE]");
            assert_eq!(server.read("SELECT n FROM w WHERE id = 1").ok()["rows"], json!([[5]]));
            assert_eq!(server.task("UPDATE v SET n = 6 WHERE id = 1").ok()["affected"], 1);

            database.execute("INSERT INTO login VALUES (2)");
            for view in ["v", "w"] {
                let guesses = [2, 3].map(|id| format!("SELECT n FROM {view} WHERE id = {id}"));
                assert_eq!(guesses.each_ref().map(|sql| database.direct(sql).is_ok()), [false, true]);
                let [there, missing] = guesses.map(|sql| server.read(&sql).error().to_owned());
                assert_eq!(there, missing);
                let write = server.task(&format!("UPDATE {view} SET n = 7 WHERE id = 3"));
                assert_contains(write.error(), "could fail on a row that it leaves out");
            }
        }
    }
}

#[test]
fn a_view_that_never_gets_to_its_failing_function_is_read() {
    let script = format!(
        "{TABLES} {ON_POSTGRES} DELETE FROM login;
        CREATE VIEW v AS SELECT id FROM docs WHERE CASE WHEN org > 0 THEN org = 1 ELSE org = tenant() END"
    );
    for database in loaded(&[Postgres], &script) {
        assert_eq!(database.serve("allow_list: [v]").read("SELECT id FROM v WHERE id < 9").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn a_function_that_gives_rows_or_takes_a_subquery_tells_nothing_either() {
    let functions = "CREATE FUNCTION orgs(int) RETURNS SETOF int LANGUAGE plpgsql AS 'BEGIN RETURN NEXT tenant(); END';
        CREATE FUNCTION one(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN tenant(); END'; CREATE TABLE unit AS SELECT 1;";
    for database in loaded(&[Postgres], &format!("{TABLES} {ON_POSTGRES} {functions}")) {
        for condition in [
            "org IN (SELECT * FROM orgs(1))",
            "EXISTS (SELECT FROM orgs(1) o WHERE o = org)",
            "org IN (SELECT o FROM orgs((SELECT 1 FROM unit)) o)",
            "org = one((SELECT 1 FROM unit))",
        ] {
            database.execute(&format!(
                "CREATE OR REPLACE VIEW v AS SELECT id, n FROM docs WHERE {condition}; DELETE FROM login WHERE org = 2"
            ));
            let server = database.serve("allow_list: [v]");
            assert_eq!(server.read("SELECT n FROM v WHERE id = 1").ok()["rows"], json!([[5]]));
            database.execute("INSERT INTO login VALUES (2)");
            let guesses = [76, 77].map(|n| format!("SELECT id FROM v WHERE id = 2 AND n > {n}"));
            assert_eq!(guesses.each_ref().map(|sql| database.direct(sql).is_ok()), [false, true], "{condition}");
            let [below, above] = guesses.map(|sql| server.read(&sql).error().to_owned());
            assert_eq!(below, above);
        }
    }
}

#[test]
fn trying_a_function_changes_nothing() {
    let script = format!(
        "{TABLES} CREATE FUNCTION note() RETURNS int LANGUAGE sql AS 'INSERT INTO login VALUES (9) RETURNING 1';
        CREATE VIEW v AS SELECT id, n, note() FROM docs WHERE org = 1"
    );
    for database in loaded(&[Postgres], &script) {
        let reply =
            database.serve("allow_list: [v], allowed_operations: [UPDATE]").task("UPDATE v SET n = 1 WHERE id = 7");
        assert_contains(reply.error(), "could fail on a row");
        assert_eq!(database.value("SELECT count(*) FROM login"), "1");
    }
}
