//! Names that an engine resolves otherwise than one might think.

use serde_json::json;

use super::positions::{assert_as_unguarded, start};
use crate::sql::fixtures::Engine;
use crate::support::assert_contains;

#[test]
fn no_name_is_left_for_postgres_to_find_a_written_row_by() {
    let Some((database, _)) = start(Engine::Postgres, "") else { return };
    let server = database.serve(
        "allowed_operations: [SELECT, INSERT, UPDATE, DELETE], masking: { rules: [{ table: u, column: note, action: redact }] }",
    );
    for write in
        ["UPDATE u SET name = name WHERE id = 1", "DELETE FROM u WHERE id = 9", "INSERT INTO u (id) VALUES (3)"]
    {
        let returning = |value, list| {
            server.task(&format!("{write} RETURNING (SELECT to_jsonb({value}) FROM coalesce(1) x{list})"))
        };
        for row in ["new", "old", "x.old"] {
            let reason = if row == "x.old" { "are not known here" } else { "as a whole row could reveal" };
            assert_contains(returning(row, "").error(), reason);
        }
        returning("new", " (new)").ok();
    }
    assert_contains(server.read("SELECT (SELECT xmin FROM coalesce(1) x) FROM u").error(), "are not known here");
}

#[test]
fn a_mysql_view_whose_names_could_mean_two_things_is_refused() {
    for engine in [Engine::MySql, Engine::MariaDb] {
        let script = "CREATE TABLE post (email TEXT); INSERT INTO post VALUES ('clear');
            CREATE VIEW cased AS SELECT (SELECT a.email FROM post A) AS x FROM u a;
            CREATE VIEW aliased AS SELECT (SELECT y FROM (SELECT email AS e, (SELECT e) AS y FROM u LIMIT 1) z) AS x FROM (SELECT 'c' AS e) s;
            CREATE VIEW nested AS SELECT name FROM u WHERE id IN (SELECT u.id FROM u WHERE name <> 'Bo') AND EXISTS (SELECT 1 FROM o WHERE amount > u.id);";
        let Some(started) = start(engine, script) else { continue };
        let (database, server) = &started;
        for view in ["cased", "aliased"] {
            assert_contains(server.read(&format!("SELECT * FROM {view}")).error(), "cannot be read");
        }
        if engine == Engine::MariaDb {
            let name = &database.name;
            database.execute(&format!(
                "CREATE VIEW derived AS SELECT (SELECT {name}.u.email FROM (SELECT 'x' AS email) u) AS x FROM u"
            ));
            assert_contains(server.read("SELECT * FROM derived").error(), "cannot be read");
        }
        for sql in ["SELECT (SELECT a.id FROM o A LIMIT 1) FROM u a", "WITH U AS (SELECT 9 AS id) SELECT id FROM u"] {
            assert_contains(server.read(sql).error(), "is ambiguous");
        }
        assert_as_unguarded(&started, &["SELECT * FROM nested"]);
    }
}

#[test]
fn merged_and_unnamed_columns_are_the_engines_own() {
    let script = "CREATE TABLE l (k INTEGER, a INTEGER, id INTEGER); CREATE TABLE r (id INTEGER, b INTEGER, k INTEGER);
        INSERT INTO l VALUES (1, 2, 3); INSERT INTO r VALUES (3, 4, 1), (5, 6, 7);";
    for started in Engine::ALL.into_iter().filter_map(|engine| start(engine, script)) {
        let own: &[&str] = match started.0.engine {
            Engine::Sqlite => &[
                "SELECT l.*, r.* FROM l FULL JOIN r USING (k) ORDER BY b",
                "SELECT id AS id, -id AS id FROM u ORDER BY id",
                "SELECT id, -id AS id FROM u ORDER BY id",
            ],
            Engine::Postgres => &["SELECT (SELECT id FROM (SELECT (SELECT id FROM l UNION SELECT 3)) y) FROM u"],
            Engine::MySql | Engine::MariaDb => {
                started
                    .0
                    .execute("CREATE TABLE inv (n INTEGER, k INTEGER INVISIBLE); INSERT INTO inv (n, k) VALUES (8, 1)");
                &["SELECT (SELECT id FROM (SELECT +id FROM l) s) FROM u", "SELECT * FROM inv JOIN l USING (k)"]
            }
        };
        assert_as_unguarded(&started, own);
        assert_as_unguarded(
            &started,
            &[
                "SELECT * FROM l RIGHT JOIN r USING (k, id) ORDER BY b",
                "SELECT l.* FROM l RIGHT JOIN r USING (k) ORDER BY b",
            ],
        );
    }
}

#[test]
fn a_merge_that_only_inserts_needs_select() {
    let Some((database, _)) = start(Engine::Postgres, "") else { return };
    let merge = "MERGE INTO o USING (VALUES (9)) s (k) ON id = k WHEN NOT MATCHED THEN INSERT (id) VALUES (k)";
    assert_contains(database.serve("allowed_operations: [INSERT]").task(merge).error(), "needs SELECT");
    assert_eq!(database.serve("allowed_operations: [SELECT, INSERT]").task(merge).ok()["affected"], 1);
}

#[test]
fn a_functions_column_comes_before_an_alias_or_a_whole_row() {
    let script = "CREATE TABLE t (pin int);
        CREATE FUNCTION tags() RETURNS TABLE (tag text, n int) LANGUAGE sql AS $$VALUES ('A', 1), ('a', 2)$$";
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve(&format!("allowed_functions: [tags], {}", super::redacting(&["t.pin"])));
        for sql in [
            "SELECT lower(tag) AS tag, sum(n) FROM tags() GROUP BY tag ORDER BY 2",
            "SELECT lower(tag) AS low, sum(n) FROM tags() GROUP BY low",
            "SELECT tag FROM tags() tag",
            "SELECT to_jsonb(f) FROM tags() f",
        ] {
            super::fences::assert_as_direct(&database, &server, sql);
        }
    }
}

#[test]
fn an_allowed_function_is_the_one_that_is_spelled_so_and_keeps_its_value() {
    let script = r#"CREATE TABLE t (a int); CREATE FUNCTION one() RETURNS TABLE (x int) LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION "One"() RETURNS int LANGUAGE sql AS 'SELECT 2';
        CREATE FUNCTION plain() RETURNS SETOF text LANGUAGE sql AS 'SELECT ''a''::text';
        CREATE FUNCTION pair() RETURNS TABLE (x int, y int) LANGUAGE sql AS 'SELECT 1, 2'"#;
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [t], allowed_functions: [public.one, pair, plain]");
        super::fences::assert_as_direct(&database, &server, "SELECT x FROM one() f");
        super::fences::assert_as_direct(
            &database,
            &server,
            "SELECT to_jsonb(f) FROM pair() f UNION ALL SELECT to_jsonb(f) FROM pair() f",
        );
        super::fences::assert_as_direct(
            &database,
            &server,
            "SELECT v FROM plain() v UNION ALL SELECT v FROM plain() v",
        );
        crate::support::assert_contains(server.read(r#"SELECT "One"()"#).error(), "is not allowed");
        crate::support::assert_contains(server.read("SELECT f FROM one() f").error(), "list them after its alias");
    }
}

#[test]
fn a_functions_alias_is_no_call_and_hides_no_field() {
    let script =
        "CREATE TABLE t (id int, pin text); INSERT INTO t VALUES (1, 'CANARY'); CREATE TYPE pair AS (id int, b text);
        CREATE FUNCTION peek(pair) RETURNS text LANGUAGE sql AS 'SELECT pin FROM t';
        CREATE FUNCTION b() RETURNS SETOF pair LANGUAGE sql AS $$SELECT 1, 'x'$$;
        CREATE SCHEMA other; CREATE FUNCTION other.b() RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION mixed(int) RETURNS SETOF pair LANGUAGE sql AS $$SELECT 1, 'x'$$;
        CREATE FUNCTION mixed() RETURNS int LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION each_of(anyarray) RETURNS SETOF anyelement LANGUAGE sql AS 'SELECT unnest($1)';
        CREATE FUNCTION changed() RETURNS int LANGUAGE sql AS 'SELECT 1'";
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [t], allowed_functions: [public.b, mixed, each_of, changed]");
        let as_direct = |sql| super::fences::assert_as_direct(&database, &server, sql);
        as_direct("SELECT peek FROM b() peek");
        as_direct("SELECT peek FROM changed() peek");
        as_direct(
            "SELECT x::text FROM changed() WITH ORDINALITY x UNION ALL SELECT x::text FROM changed() WITH ORDINALITY x",
        );
        let plain = database.serve("allowed_functions: [changed]");
        super::fences::assert_as_direct(
            &database,
            &plain,
            "SELECT x.x FROM changed() x UNION ALL SELECT x.x FROM changed() x",
        );
        for sql in [
            "SELECT peek FROM mixed(1) peek",
            "SELECT peek FROM each_of(ARRAY[ROW(1, 'x')::pair]) peek",
            "SELECT b::text FROM b() UNION ALL SELECT b::text FROM b()",
        ] {
            assert_contains(server.read(sql).error(), "list them after its alias");
        }
        database
            .execute("DROP FUNCTION changed; CREATE FUNCTION changed() RETURNS pair LANGUAGE sql AS $$SELECT 1, 'x'$$");
        as_direct("SELECT peek FROM changed() peek");
        super::fences::assert_as_direct(&database, &plain, "SELECT peek FROM changed() peek");
    }
}

#[test]
fn a_mask_reaches_a_formula_through_a_name_that_the_catalog_escapes() {
    for name in [r"a\b", r"a\\b", "a'b", "a\nb"] {
        let script = format!(
            "CREATE TABLE t (n int, `{name}` varchar(9), g varchar(19) AS (concat(`{name}`, 'x')), h int AS (n + 1));
            INSERT INTO t (n, `{name}`) VALUES (1, 'CANARY');"
        );
        for database in super::loaded(super::MYSQLS, &script) {
            let rule = format!("masking: {{ rules: [{{ table: t, column: {}, action: redact }}] }}", json!(name));
            assert_eq!(database.serve(&rule).read("SELECT g, h FROM t").ok()["rows"], json!([["[REDACTED]", 2]]));
        }
    }
}

#[test]
fn a_table_may_be_named_like_one_of_the_guards_ctes() {
    let script = "CREATE TABLE cte_docs (id int, n int); INSERT INTO cte_docs VALUES (1, 1)";
    for database in super::loaded(&[Engine::Sqlite, Engine::Postgres], script) {
        let sql =
            "WITH k AS (SELECT * FROM cte_docs) UPDATE cte_docs SET n = 5 WHERE id IN (SELECT id FROM k) RETURNING n";
        assert_eq!(database.serve("allowed_operations: [SELECT, UPDATE]").task(sql).ok()["rows"], json!([[5]]));
    }
}

#[test]
fn a_short_statement_that_would_be_spelled_out_to_gigabytes_is_refused() {
    const TOO_LARGE: &str = "bytes once its names and fences are spelled out";
    let script = "CREATE TABLE t (pin int); CREATE FUNCTION f(a int) RETURNS TABLE (x int) LANGUAGE sql AS 'SELECT a'";
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve("allow_list: [t], allowed_functions: [f]");
        let nested = |depth| (0..depth).fold("SELECT 1".to_owned(), |inner, _| format!("SELECT x FROM f(({inner}))"));
        assert_eq!(server.read(&nested(3)).ok()["rows"], json!([[1]]));
        assert_contains(server.read(&nested(24)).error(), TOO_LARGE);
        let grouped =
            |keys| format!("SELECT length('{}') GROUP BY {}", "a".repeat(100_000), vec!["1"; keys].join(", "));
        assert_eq!(server.read(&grouped(9)).ok()["rows"], json!([[100_000]]));
        let test = format!("pin IN ({})", Vec::from_iter((10_000..12_500).map(|it| it.to_string())).join(", "));
        assert_eq!(server.read(&format!("SELECT {test} FROM t GROUP BY {test}")).ok()["rows"], json!([]));
        assert_contains(server.read(&grouped(3000)).error(), TOO_LARGE);
    }
    for database in super::loaded(&[Engine::Sqlite], "CREATE TABLE t (pin int)") {
        let server = database.serve(&super::redacting(&["t.pin"]));
        let stars = |count, name: &str| format!("SELECT {} FROM (SELECT 1 AS {name})", vec!["*"; count].join(", "));
        assert_eq!(server.read(&stars(2, "a")).ok()["rows"], json!([[1, 1]]));
        assert_contains(server.read(&stars(4000, &"a".repeat(500_000))).error(), TOO_LARGE);
        let joins: String = (0..250).map(|at| format!(" NATURAL FULL JOIN c c{at}")).collect();
        let joined = format!("WITH c AS (SELECT 1 AS {}) SELECT 1 FROM c{joins}", "a".repeat(60_000));
        assert_contains(server.read(&joined).error(), TOO_LARGE);
    }
}
