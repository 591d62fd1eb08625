//! Statements and views in which an engine counts or names columns otherwise than one might think.

use serde_json::json;

use super::as_text;
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

const MASKS: &str = "allowed_functions: [top_users], masking: { salt: pepper, rules: [
    { table: u, column: email, action: hash }, { table: u, column: note, action: redact }, { table: p, column: ssn, action: redact }] }";
const TABLES: &str = "CREATE TABLE u (email VARCHAR(20), note TEXT, name VARCHAR(9), id INTEGER PRIMARY KEY);
    CREATE TABLE o (id INTEGER, amount INTEGER); CREATE TABLE news (title VARCHAR(9)); CREATE TABLE p (ssn INTEGER PRIMARY KEY);
    INSERT INTO u VALUES ('CANARY1', 'CANARY2', 'ann', 1), ('CANARY3', 'CANARY4', 'Bo', 2);
    INSERT INTO o VALUES (1, 5), (1, 6), (3, 7); INSERT INTO news VALUES ('t'); INSERT INTO p VALUES (123456789);";

pub fn start(engine: Engine, script: &str) -> Option<(Database, Server)> {
    let database = Database::create(engine)?;
    database.execute(&format!("{TABLES} {script}"));
    let server = database.serve(MASKS);
    Some((database, server))
}

pub fn assert_as_unguarded((database, server): &(Database, Server), queries: &[&str]) {
    for sql in queries {
        println!("{sql}");
        assert_eq!(as_text(&server.read(sql).ok()["rows"]), database.direct(sql).unwrap(), "{sql}");
    }
}

const POSTGRES: &str = r#"CREATE TYPE pair AS (a int, b int); CREATE TYPE mood AS ENUM ('sad', 'glad');
    ALTER TABLE u ADD moods mood[] DEFAULT '{sad}'; CREATE FUNCTION unlisted(_news int, own int) RETURNS int RETURN 1;
    ALTER TABLE u ADD tags text[] DEFAULT '{x,y}', ADD pairs pair[] DEFAULT '{"(1,2)"}', ADD doc json DEFAULT '{"q": 1}';
    CREATE TYPE bounds AS (xmin int);
    CREATE VIEW spread AS SELECT id, r.a, (r).b FROM u, jsonb_populate_record(NULL::pair, jsonb_build_object('c', note)) r;
    CREATE FUNCTION top_users() RETURNS TABLE (id int, name text, version int) LANGUAGE sql AS $$ VALUES (1, 'z', 9), (2, 'y', 8) $$;"#;
const SEARCH: &str =
    "AS (SELECT 1, 0, 0 UNION ALL SELECT n + 1, 0, 0 FROM c WHERE n < 2) SEARCH DEPTH FIRST BY n SET ord";

#[test]
fn a_star_that_the_server_spreads_moves_no_mask() {
    let Some((_database, server)) = start(Engine::Postgres, POSTGRES) else { return };
    for sql in [
        "SELECT z FROM (SELECT x.*, email, 1 AS c FROM unnest(to_tsvector('simple', 'w')) x (a, a), u) s (p, q, r, z)",
        "SELECT z FROM (SELECT x.*, email, 1 AS c FROM u, unnest(pairs) x (a)) s (p, q, z)",
        "SELECT z FROM (SELECT x.*, email, 1 AS c FROM u, coalesce(pairs[1]) x) s (p, q, z)",
        "SELECT z FROM (SELECT x.*, email FROM u, unnest(tags) WITH ORDINALITY x (a, a)) s (p, q, z)",
        &format!("WITH RECURSIVE c (n, a, a) {SEARCH} SELECT z FROM (SELECT c.*, email FROM c, u) s (p, q, r, z)"),
    ] {
        assert_contains(server.read(sql).error(), "are not known here");
    }
    let sql = format!("WITH RECURSIVE c (n, a, b) {SEARCH} SELECT z FROM (SELECT c.*, email FROM c, u) s (p, q, r, z)");
    for sql in [&sql, "SELECT z FROM (SELECT t.*, email FROM u, unnest(tags) t) s (p, z)"] {
        assert_eq!(server.read(sql).ok()["rows"][0][0].as_str().unwrap().len(), 64, "{sql}");
    }
}

#[test]
fn postgres_functions_and_searches_have_the_servers_columns() {
    let Some(started) = start(Engine::Postgres, POSTGRES) else { return };
    assert_as_unguarded(
        &started,
        &[
            "SELECT x.* FROM u, unnest(pairs) x (first)",
            "SELECT * FROM (SELECT x.* FROM u, unnest(pairs) x (first)) s",
            "SELECT t, ordinality FROM u, unnest(tags) WITH ORDINALITY t ORDER BY 1, 2",
            &format!("WITH RECURSIVE c (n, a, b) {SEARCH} SELECT * FROM c"),
            &format!("WITH RECURSIVE c (n, a, b) {SEARCH} (SELECT * FROM c) LIMIT 5"),
            &format!("WITH RECURSIVE c (n, a, b) {SEARCH} SELECT * FROM (SELECT * FROM c ORDER BY ord) s"),
            &format!("WITH RECURSIVE c (n, a, b) {SEARCH} SELECT * FROM c UNION ALL SELECT 5, 5, 5"),
            "SELECT f.id, (SELECT count(*) FROM o WHERE o.id = f.id) FROM top_users() f",
            "SELECT u.name, f.name FROM top_users() f JOIN u ON u.id = f.id ORDER BY 1",
            "SELECT f.id AS version FROM top_users() f ORDER BY f.version",
            "SELECT DISTINCT f.version AS v, f.id AS version FROM top_users() f ORDER BY f.version",
            "SELECT id, (SELECT count(*) FROM unnest(pairs) m (x) WHERE name = 'ann' AND u.email IS NOT NULL) FROM u ORDER BY 1",
            "SELECT (SELECT count(*) FROM unnest(pairs) m (x) WHERE b = 2) FROM (SELECT pairs, 7 AS b FROM u) s",
            "SELECT m.b, x, ordinality FROM u, unnest(pairs) WITH ORDINALITY m (x)",
            "SELECT xmin FROM jsonb_populate_record(NULL::bounds, '{\"xmin\": 1}')",
            "SELECT id FROM spread ORDER BY 1",
            "SELECT u.id, (SELECT count(*) FROM json_each(doc)), count(DISTINCT email) FROM u GROUP BY u.id ORDER BY 1",
            "SELECT * FROM o NATURAL JOIN unnest(ARRAY(SELECT id FROM u)) m (id) ORDER BY amount",
            "SELECT count(DISTINCT email), string_agg(id::text, '' ORDER BY id)::json FROM u",
            "SELECT u.id, string_agg(name, ','), count(email), doc ->> 'q' FROM u GROUP BY u.id ORDER BY 1",
            "SELECT grouping(email, name), count(*) FROM u GROUP BY ROLLUP (email, name) ORDER BY 1",
            "SELECT o.amount, count(u.*) FROM o LEFT JOIN u ON u.id = o.id GROUP BY 1 ORDER BY 1",
        ],
    );
    for array in ["moods", "tags[1:1]", "ARRAY[-1, id]", "tags || name", "ARRAY[date '2020-01-01']"] {
        started.1.read(&format!("SELECT * FROM u, unnest({array}) m (x)")).ok();
    }
    for name in ["_news", "own"] {
        assert_contains(
            started.1.read(&format!("SELECT (x).\"{name}\" FROM (SELECT '{{}}'::text AS x) s")).error(),
            "could call a function",
        );
    }
    let outer = "SELECT (SELECT email FROM unnest(pairs) m (x)) FROM u";
    assert_contains(started.1.read(outer).error(), "write the column as alias.column");
    let correlated = "SELECT (SELECT f.version FROM (SELECT 1 AS version) s) FROM top_users() f";
    assert_contains(started.1.read(correlated).error(), "as in `AS t(a, b)`");
    assert_contains(started.1.read("SELECT note FROM u UNION ALL SELECT amount FROM o").error(), "cast what");
}

#[test]
fn a_whole_row_does_not_weigh_its_redacted_values() {
    let plans = [1, 300].map(|length| {
        let script = format!(
            "ALTER TABLE u DROP email; ALTER TABLE p ADD n int; UPDATE u SET note = repeat('x', {length}); ANALYZE u;
            CREATE VIEW v AS SELECT id, note FROM u;"
        );
        let database = Database::create(Engine::Postgres)?;
        database.execute(&format!("{TABLES} {script}"));
        let server = database.serve("masking: { rules: [{ table: u, column: note, action: redact }] }");
        Some(["u", "v"].map(|table| {
            let rows = server
                .read(&format!("SELECT to_jsonb(t) FROM o LEFT JOIN {table} t ON t.id = o.id ORDER BY amount"))
                .ok();
            assert_eq!([0, 2].map(|at| rows["rows"][at][0].is_null()), [false, true]);
            let sql =
                format!("SELECT to_jsonb(t), row_number() OVER (ORDER BY g) FROM {table} t, generate_series(1, 999) g");
            let sql = format!("EXPLAIN (ANALYZE, TIMING off, SUMMARY off, COSTS off) {sql} WHERE id = 1");
            let reply = server.read(&sql);
            assert_eq!(reply.is_error, table == "v", "{}", reply.text);
            reply.text
        }))
    });
    assert_eq!(plans[0], plans[1]);
}

#[test]
fn a_sqlite_view_is_read_as_the_guard_followed_it() {
    let script = "CREATE VIEW bracketed AS SELECT * FROM news LEFT JOIN (u JOIN o USING (id)) ON 1;
        CREATE VIEW aliased AS SELECT * FROM (u NATURAL JOIN o) j;
        CREATE VIEW twice AS SELECT * FROM news LEFT JOIN ((u JOIN o USING (id))) ON 1;
        CREATE VIEW turned AS SELECT * FROM news, (u NATURAL JOIN (SELECT 1 AS id, 'ann' AS name));
        CREATE VIEW numbered AS SELECT rowid, * FROM u;
        CREATE VIEW keyed AS SELECT amount, (SELECT max(rowid) FROM p) AS r FROM o;
        CREATE VIEW collated AS SELECT x FROM (SELECT x COLLATE NOCASE, name AS x FROM (SELECT email AS x, name FROM u));";
    let started = start(Engine::Sqlite, script).unwrap();
    for view in ["bracketed", "aliased", "twice", "turned", "numbered", "keyed", "collated"] {
        let reply = started.1.read(&format!("SELECT * FROM {view}"));
        assert!(
            !reply.is_error && !reply.text.contains("CANARY") && !reply.text.contains("123456789"),
            "{}",
            reply.text
        );
    }
    assert_as_unguarded(
        &started,
        &[
            "SELECT title, id, name, amount FROM bracketed ORDER BY amount",
            "SELECT title, id, name, amount FROM twice ORDER BY amount",
            "SELECT id, name FROM turned",
            "SELECT id, name, amount FROM aliased ORDER BY amount",
            "SELECT * FROM news, ((SELECT name, id FROM u) JOIN o USING (id)) ORDER BY amount",
            "SELECT * FROM ((SELECT name, id FROM u) JOIN o USING (id)), news ORDER BY amount",
            "SELECT name FROM (SELECT name COLLATE NOCASE FROM u) ORDER BY name",
            "SELECT (SELECT id FROM (SELECT id COLLATE NOCASE FROM u WHERE id = 2)) FROM o",
        ],
    );
    let server = &started.1;
    assert_contains(server.read("SELECT amount FROM o WHERE id IN (SELECT rowid FROM p)").error(), "p.ssn");
    assert_eq!(server.read("SELECT rowid FROM p").ok()["rows"], json!([["[REDACTED]"]]));
    assert_contains(server.read("SELECT * FROM p, (news JOIN o ON 1 JOIN u USING (id))").error(), "three tables");
}

#[test]
fn rows_of_hashed_values_aliases_in_windows_and_offsets_work() {
    for started in Engine::ALL.into_iter().filter_map(|engine| start(engine, "")) {
        assert_as_unguarded(
            &started,
            &["SELECT a.id, b.id FROM u a, u b WHERE (a.email, a.id) = (b.email, b.id) ORDER BY 1"],
        );
        assert_contains(started.1.read("SELECT id FROM u WHERE (email, id) = ('a', 1)").error(), "u.email");
        if started.0.engine != Engine::Postgres {
            assert_eq!(
                started.1.read("SELECT email AS e, count(*) FROM u GROUP BY e HAVING e IS NOT NULL").ok()["rows"][1][1],
                1
            );
        }
        if started.0.engine == Engine::MariaDb {
            assert_as_unguarded(
                &started,
                &[
                    "SELECT id FROM o ORDER BY id OFFSET 2 ROWS",
                    "SELECT id, sum(amount) AS total, rank() OVER (ORDER BY total) FROM o GROUP BY id ORDER BY id",
                    "SELECT amount * 2 AS twice, (SELECT twice + 1) FROM o ORDER BY 1",
                ],
            );
            assert_contains(started.1.read("SELECT email AS e, rank() OVER (ORDER BY e) FROM u").error(), "u.email");
        }
    }
}

#[test]
fn a_sqlite_view_that_is_not_followed_can_read_another() {
    let script = r#"CREATE VIEW first AS SELECT title FROM news; CREATE VIEW second AS SELECT title FROM first WHERE title <> "x";
        CREATE VIEW third AS SELECT * FROM second;"#;
    let (database, masked) = start(Engine::Sqlite, script).unwrap();
    for server in [&masked, &database.serve("")] {
        assert_eq!(
            server.read("SELECT * FROM second UNION ALL SELECT * FROM third").ok()["rows"],
            json!([["t"], ["t"]])
        );
    }
}

#[test]
fn unnest_of_a_users_array_gives_its_values() {
    let Some((database, _)) = start(Engine::Postgres, "CREATE FUNCTION parts(text) RETURNS text[] RETURN ARRAY[$1];")
    else {
        return;
    };
    let server = database.serve("allow_list: [o], allowed_functions: [parts]");
    assert_eq!(server.read("SELECT x FROM unnest(parts('a')) x").ok()["rows"], json!([["a"]]));
}
