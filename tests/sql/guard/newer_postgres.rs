//! What PostgreSQL has gained since version 15.

use serde_json::json;

use super::positions::assert_as_unguarded;
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

fn on_18(script: &str) -> Option<Database> {
    let database = Database::create(Engine::Postgres)?;
    assert_eq!(database.value("SELECT current_setting('server_version_num')::int >= 180000"), "t");
    database.execute(script);
    Some(database)
}

const RULES: &str =
    "allowed_operations: [SELECT, INSERT, UPDATE], masking: { rules: [{ table: t, column: pin, action: redact }] }";

#[test]
#[ignore = "needs PostgreSQL 18 in HEIMDALL_TEST_POSTGRES"]
fn a_virtual_column_leads_to_no_masked_order() {
    let script = r"CREATE TABLE t (id int, status int, pin int, vip bool GENERATED ALWAYS AS (status = 1) VIRTUAL);
        INSERT INTO t SELECT n, (n <= 3)::int, -n FROM generate_series(1, 9000) n; CREATE INDEX ON t (status, pin); ANALYZE t;";
    let Some(database) = on_18(script) else { return };
    let sql = "SELECT id FROM t WHERE vip";
    assert_eq!(database.value(&format!("{sql} LIMIT 1")), "3");
    assert_eq!(database.serve(RULES).read(sql).ok()["rows"], json!([[1], [2], [3]]));
}

#[test]
#[ignore = "needs PostgreSQL 18 in HEIMDALL_TEST_POSTGRES"]
fn a_virtual_column_that_fails_tells_nothing() {
    let script = "CREATE TABLE t (id int, pin text, number int GENERATED ALWAYS AS (pin::int) VIRTUAL); INSERT INTO t VALUES (1, 'CANARY');
        CREATE VIEW twice AS WITH c AS (SELECT * FROM t) SELECT a.id FROM c a JOIN c b USING (id);
        CREATE TABLE w (id int PRIMARY KEY, pay int, hours int, rate int GENERATED ALWAYS AS (pay / hours) VIRTUAL);
        INSERT INTO w VALUES (1, 90, 1), (2, 77, 0); CREATE VIEW paid AS SELECT id, pay FROM w WHERE rate > 9;";
    let Some(database) = on_18(script) else { return };
    let server = database.serve(&format!("{RULES}, allow_list: [t, twice, paid]"));
    assert_contains(server.read("SELECT * FROM twice").error(), "withheld");
    assert_eq!(server.task("UPDATE t SET id = 1 WHERE id = 1 RETURNING to_jsonb(t)").ok()["affected"], 1);
    let [below, above] =
        [76, 77].map(|guess| server.read(&format!("SELECT id FROM paid WHERE id = 2 AND pay > {guess}")).text);
    assert_eq!(below, above);
}

#[test]
#[ignore = "needs PostgreSQL 18 in HEIMDALL_TEST_POSTGRES"]
fn no_plan_counts_the_values_that_a_scan_skips() {
    let script = "CREATE TABLE t (id int, k int, pin int); CREATE INDEX ON t (pin, k);";
    let Some(database) = on_18(script) else { return };
    let server = database.serve(RULES);
    assert_contains(
        server.read("EXPLAIN SELECT id FROM t WHERE k = 1").error(),
        "EXPLAIN could reveal the masked column `t.pin`",
    );
    server.read("EXPLAIN SELECT id FROM t WHERE id = 1").ok();
}

#[test]
#[ignore = "needs PostgreSQL 18 in HEIMDALL_TEST_POSTGRES"]
fn returning_has_the_servers_columns() {
    let script = "CREATE TABLE t (id int, name text, pin text); INSERT INTO t VALUES (1, 'a', 'CANARY');";
    let Some(database) = on_18(script) else { return };
    let server = database.serve(RULES);
    let merge = "MERGE INTO t USING (VALUES (1, 'b')) s (k, n) ON id = k WHEN MATCHED THEN UPDATE SET name = n";
    let returned = |sql: &str| server.task(sql).ok()["rows"].clone();
    assert_eq!(
        returned(&format!("{merge} RETURNING merge_action(), *")),
        json!([["UPDATE", 1, "b", 1, "b", "[REDACTED]"]])
    );
    let update = "UPDATE t SET name = 'c' WHERE id = 1 RETURNING";
    assert_eq!(returned(&format!("{update} old.name, new.*")), json!([["b", 1, "c", "[REDACTED]"]]));
    for value in ["old", "to_jsonb(new.*)", "lower(old.pin)"] {
        assert_contains(server.task(&format!("{update} {value}")).error(), "t.pin");
    }
}

#[test]
#[ignore = "needs PostgreSQL 18 in HEIMDALL_TEST_POSTGRES"]
fn sql_json_answers_as_it_does_unguarded() {
    let script = r#"CREATE TABLE t (id int, pin text, j jsonb, at timestamptz);
        INSERT INTO t VALUES (1, 'CANARY', '{"a": [1, 2], "b": "x", "Odd\"key": 3}', '2024-01-01');"#;
    let Some(database) = on_18(script) else { return };
    let queries = [
        "SELECT JSON_VALUE(j, '$.z' RETURNING int DEFAULT -1 ON EMPTY NULL ON ERROR) AS v FROM t",
        "SELECT JSON_VALUE(j, '$.a' DEFAULT 'it''s' ON ERROR) FROM t",
        "SELECT JSON_QUERY(j, '$.a[*]' WITH WRAPPER)::text AS v, JSON_QUERY(j, '$.b' RETURNING text OMIT QUOTES) AS w FROM t",
        "SELECT id FROM t WHERE JSON_EXISTS(j, '$.a' FALSE ON ERROR)",
        "SELECT JSON_OBJECT('a': id ABSENT ON NULL WITH UNIQUE KEYS)::text AS v FROM t",
        "SELECT (t.at AT LOCAL)::text AS v, at local FROM t",
        "SELECT JSON_VALUE(j, '$.z' RETURNING numeric DEFAULT 0 ON EMPTY DEFAULT -1 ON ERROR) AS v FROM t",
        "SELECT JSON_VALUE(j, '$.z' RETURNING varchar(9) DEFAULT 'n' ON EMPTY) AS v, JSON_VALUE(j, '$.z' RETURNING date DEFAULT DATE '2020-01-01' ON EMPTY) AS w FROM t",
        r#"SELECT JSON_VALUE(j, '$.a[$i - $K]' PASSING id + 1 AS i, CAST(1 AS int) AS "K" RETURNING int NULL ON ERROR) AS v FROM t"#,
        "SELECT JSON_OBJECT('a': j::text FORMAT JSON, 'b': id WITH UNIQUE KEYS RETURNING text) AS v FROM t",
        "SELECT JSON_ARRAY(j::text FORMAT JSON, id)::text AS v, JSON_VALUE(j, ('$' || 'x')::jsonpath PASSING id AS x) AS w FROM t",
        "SELECT JSON_OBJECTAGG(id: j::text FORMAT JSON WITH UNIQUE KEYS)::text AS v FROM t",
        "SELECT json_object_agg_strict(id, id)::text AS v FROM t",
        r#"SELECT x.* FROM t, LATERAL JSON_TABLE(j, '$' AS root COLUMNS (B text, "Odd""key" int, z int DEFAULT -1 ON EMPTY,
            a text FORMAT JSON, c text FORMAT JSON PATH '$.a[*]' WITH WRAPPER, has_b int EXISTS PATH '$.b',
            NESTED PATH '$.a[*]' AS inner_path COLUMNS (n FOR ORDINALITY, v int PATH '$'))) x"#,
    ];
    let views = (0..queries.len()).map(|at| format!("CREATE VIEW v{at} AS {};", queries[at]));
    database.execute(&String::from_iter(views));
    let server = database.serve(RULES);
    let started = (database, server);
    assert_as_unguarded(&started, &queries);
    (0..queries.len()).for_each(|at| assert_as_unguarded(&started, &[&format!("SELECT * FROM v{at}")]));
    let nested = "SELECT x, b FROM t, JSON_TABLE(j, '$' COLUMNS (NESTED PATH '$.a[*]' COLUMNS (x int PATH '$'), b text PATH '$.b')) n";
    assert_as_unguarded(&started, &[nested]);
    assert_eq!(started.1.read(queries[1]).ok()["columns"], json!(["json_value"]));
    for arguments in ["pin, '$' NULL ON ERROR", "j, '$x' PASSING pin AS x", "j, '$x' PASSING 1 AS y, pin = pin AS x"] {
        assert_contains(started.1.read(&format!("SELECT JSON_VALUE({arguments}) FROM t")).error(), "t.pin");
    }
    for default in ["pin", "'(1)'::zone", "zone '(1)'", "(1) + id"] {
        assert_contains(
            started.1.read(&format!("SELECT JSON_VALUE(j, '$' DEFAULT {default} ON ERROR) FROM t")).error(),
            "could not be parsed",
        );
    }
}
