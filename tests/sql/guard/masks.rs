//! Ways in which an engine could show a masked value without returning it.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Twins, as_text, is_refusal};
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

const ROWS: usize = 60;

pub const CLINIC_RULES: &str = "masking: { salt: pepper, rules: [
    { table: people, column: secret, action: redact }, { table: people, column: code, action: hash },
    { table: visits, column: code, action: hash }, { table: cards, column: serial, action: hash }] }";

/// Every masked column is in an index that a planner likes. The twins' masked values are equal in the
/// same places, and differ in order and in length.
pub fn clinic(engine: Engine, twin: bool) -> String {
    let masked =
        |n: usize| format!("'CANARY{:02}{}'", n * if twin { 17 } else { 37 } % 61, if twin { "x" } else { "" });
    let rows = |row: &dyn Fn(usize) -> String| (1..=ROWS).map(row).collect::<Vec<_>>().join(", ");
    let people = rows(&|n| format!("({n}, 't{}', {}, {}, {})", n % 3, n * 7 % 11, masked(n), masked(n % 20)));
    let visits = rows(&|n| {
        format!(
            "({n}, {}, {}, {})",
            n * 5 % 13,
            masked(n % 9),
            if n % 8 == 0 { "NULL".into() } else { (n % 5).to_string() }
        )
    });
    let cards = rows(&|n| format!("({}, {}, {})", masked(n), n % 7, n % 4));
    let (clustered, statistics) = match engine {
        Engine::Sqlite => ("WITHOUT ROWID", "ANALYZE;"),
        // Costs under which small tables are read as large ones are.
        Engine::Postgres => (
            "",
            "VACUUM ANALYZE; SELECT format('ALTER DATABASE %I SET seq_page_cost = 1000', current_database()) \\gexec",
        ),
        Engine::MariaDb | Engine::MySql => ("", "ANALYZE TABLE people, visits, cards;"),
    };
    format!(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, team VARCHAR(9), score INTEGER, secret VARCHAR(20), code VARCHAR(20));
        CREATE TABLE visits (id INTEGER PRIMARY KEY, person INTEGER, code VARCHAR(20), amount INTEGER);
        CREATE TABLE cards (serial VARCHAR(20) PRIMARY KEY, person INTEGER, amount INTEGER) {clustered};
        CREATE UNIQUE INDEX people_secret ON people (secret);
        CREATE INDEX people_team ON people (team, secret, id);
        CREATE INDEX people_score ON people (score);
        CREATE INDEX visits_code ON visits (code, id);
        CREATE VIEW roster (member, side, contact) AS SELECT id, team, secret FROM people;
        CREATE VIEW sorted AS SELECT id, LOWER(secret) AS folded FROM people WHERE secret IS NOT NULL ORDER BY secret;
        CREATE VIEW spending AS SELECT code, MAX(id) AS latest FROM visits GROUP BY code;
        INSERT INTO people VALUES {people}; INSERT INTO visits VALUES {visits}; INSERT INTO cards VALUES {cards};
        {statistics}"
    )
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(format!("pepper{text}")))
}

#[test]
fn the_order_of_rows_tells_nothing() {
    let queries = [
        "SELECT id FROM people",
        "SELECT id FROM people WHERE team = 't1' LIMIT 3",
        "SELECT id, team FROM people ORDER BY team",
        "SELECT id FROM (SELECT id, score FROM people) t",
        "SELECT id, ROW_NUMBER() OVER () AS n FROM people",
        "SELECT (SELECT id FROM people WHERE team > 't0' LIMIT 1) AS first",
        "SELECT id, code FROM visits",
        "SELECT id FROM visits WHERE code IS NOT NULL",
        "SELECT p.score FROM people p LEFT JOIN cards c ON c.person = p.id WHERE c.amount IN (1, 2) AND p.id < 9",
        "SELECT person FROM cards LIMIT 5",
        "SELECT person, amount FROM cards WHERE amount > 0",
        "SELECT member FROM roster",
        "SELECT member FROM roster WHERE side = 't2'",
        "SELECT id FROM sorted",
        "SELECT latest FROM spending",
        "SELECT MAX(id) AS latest FROM visits GROUP BY code",
        "SELECT MAX(id) AS latest FROM visits GROUP BY code LIMIT 2",
        "SELECT id, COUNT(*) OVER (PARTITION BY code) AS n FROM visits",
        "SELECT v.id, c.person FROM visits v JOIN cards c ON c.serial = v.code",
    ];
    for twins in
        Engine::ALL.into_iter().filter_map(|engine| Twins::new(engine, CLINIC_RULES, |twin| clinic(engine, twin)))
    {
        for sql in queries.into_iter().filter(|sql| twins.is_repeatable(sql)) {
            twins.ask(Server::read, sql).ok();
        }
        let leaks_unguarded =
            |sql: &&&str| twins.databases[0].direct(sql).unwrap() != twins.databases[1].direct(sql).unwrap();
        assert!(queries.iter().filter(leaks_unguarded).count() >= 5, "the queries test too little");
    }
}

#[test]
fn grouped_hashes_are_the_same_hashes_in_another_order() {
    for database in Database::on_each_engine() {
        database.execute(&clinic(database.engine, false));
        let server = database.serve(CLINIC_RULES);
        let sorted = database.direct("SELECT serial FROM cards ORDER BY serial").unwrap();
        let by_value: Vec<_> = sorted.into_iter().map(|row| vec![row[0].as_deref().map(hash)]).collect();
        for sql in [
            "SELECT serial FROM cards GROUP BY serial",
            "SELECT serial FROM cards UNION SELECT code FROM visits WHERE id = 1",
        ] {
            let (mut shown, mut expected) = (as_text(&server.read(sql).ok()["rows"]), by_value.clone());
            assert_ne!(shown, expected, "{sql}");
            shown.sort();
            expected.sort();
            assert_eq!(shown, expected, "{sql}");
        }
        let sql =
            "SELECT COUNT(*), COUNT(DISTINCT v.code) FROM visits v JOIN people p USING (code) WHERE code IS NOT NULL";
        assert_eq!(as_text(&server.read(sql).ok()["rows"]), database.direct(sql).unwrap());
    }
}

#[test]
fn a_value_has_one_hash_whether_or_not_it_is_grouped() {
    for database in Database::on_each_engine() {
        let (binary, bytes, more) = match database.engine {
            Engine::Sqlite => ("BLOB", "x'00ff'", "REAL"),
            Engine::Postgres => ("bytea", "'\\x00ff'", "inet"),
            _ => ("VARBINARY(4)", "x'00ff'", "YEAR"),
        };
        let value = if more == "inet" { "'10.0.0.1'" } else { "2024" };
        database.execute(&format!(
            "CREATE TABLE t (a BIGINT, b DECIMAL(6, 2), c CHAR(5), d TIMESTAMP NULL, e {binary}, f BOOLEAN, g DOUBLE PRECISION, h {more}, i TEXT);
            INSERT INTO t VALUES (9007199254740993, 1.5, 'ab', '2024-01-02 03:04:05', {bytes}, TRUE, 3, {value}, NULL);"
        ));
        let rules: Vec<_> =
            ('a'..='i').map(|column| format!("{{ table: t, column: {column}, action: hash }}")).collect();
        let server = database.serve(&format!("masking: {{ salt: pepper, rules: [{}] }}", rules.join(", ")));
        let shown = server.read("SELECT * FROM t").ok();
        assert_eq!((&shown["rows"][0][0], &shown["rows"][0][8]), (&json!(hash("9007199254740993")), &json!(null)));
        assert_eq!(server.read("SELECT DISTINCT * FROM t").ok()["rows"], shown["rows"]);
        for padded in ["SELECT *", "SELECT DISTINCT *"] {
            let sql = format!("{padded} FROM t WHERE replace('a', 'a', 'bb') = 'bb'");
            assert_eq!(server.read(&sql).ok()["rows"], shown["rows"]);
        }
    }
}

#[test]
fn other_indexes_stay_in_use() {
    for database in Database::on_each_engine() {
        database.execute(&clinic(database.engine, false));
        let server = database.serve(CLINIC_RULES);
        let explain = if database.engine == Engine::Sqlite { "EXPLAIN QUERY PLAN" } else { "EXPLAIN" };
        let plan = server.read(&format!("{explain} SELECT * FROM people WHERE score = 3")).ok();
        assert_contains(&plan.text, "people_score");
        assert!(!plan["rows"].to_string().contains("\"ALL\""), "{}", plan.text);
    }
}

#[test]
fn an_invisible_index_on_a_masked_column_is_not_named_but_still_guarded() {
    for (engine, word) in [(Engine::MariaDb, "IGNORED"), (Engine::MySql, "INVISIBLE")] {
        let Some(database) = Database::create(engine) else { continue };
        database.execute(&format!(
            "CREATE TABLE t (id INTEGER, pin INTEGER, UNIQUE (pin) {word}); INSERT INTO t VALUES (1, 7);"
        ));
        let server = database.serve(
            "allowed_operations: [SELECT, INSERT], masking: { rules: [{ table: t, column: pin, action: redact }] }",
        );
        assert_eq!(server.read("SELECT id FROM t").ok()["rows"], json!([[1]]));
        assert_contains(server.task("INSERT INTO t VALUES (2, 7)").error(), "could reveal the masked column `t.pin`");
    }
}

#[test]
fn children_that_divide_rows_by_a_masked_column_do_not_order_them() {
    let script = |twin| {
        format!(
            "CREATE TABLE t (id int, pin int); CREATE TABLE low (CHECK (pin < 5)) INHERITS (t); CREATE TABLE high (CHECK (pin >= 5)) INHERITS (t);
            INSERT INTO low VALUES ({}, 1); INSERT INTO high VALUES ({}, 9);",
            1 + u8::from(twin),
            2 - u8::from(twin)
        )
    };
    let rules = "allow_list: [t], masking: { rules: [{ table: t, column: pin, action: redact }] }";
    let Some(twins) = Twins::new(Engine::Postgres, rules, script) else { return };
    assert_ne!(twins.databases[0].direct("SELECT id FROM t"), twins.databases[1].direct("SELECT id FROM t"));
    twins.ask(Server::read, "SELECT id FROM t").ok();
}

#[test]
fn masks_follow_generated_columns_and_inheritance() {
    for database in Database::on_each_engine() {
        database.execute(
            "CREATE TABLE t (id INTEGER, email VARCHAR(20), shout VARCHAR(20) GENERATED ALWAYS AS (UPPER(email)) STORED,
                twice INTEGER GENERATED ALWAYS AS (id * 2) STORED);
            INSERT INTO t (id, email) VALUES (1, 'canary');",
        );
        let server = database.serve("masking: { rules: [{ table: t, column: email, action: redact }] }");
        assert_eq!(server.read("SELECT * FROM t").ok()["rows"], json!([[1, "[REDACTED]", "[REDACTED]", 2]]));
        if database.engine == Engine::Postgres {
            database.execute("CREATE TABLE heir () INHERITS (t); INSERT INTO heir (id, email) VALUES (2, 'canary');");
            assert_eq!(server.read("SELECT email FROM heir").ok()["rows"], json!([["[REDACTED]"]]));
            let rows = server
                .read("SELECT to_jsonb(h) FROM (VALUES (2), (3)) v(n) LEFT JOIN heir h ON id = n ORDER BY n")
                .ok();
            let row = r#"{"id": 2, "email": "[REDACTED]", "shout": "[REDACTED]", "twice": 4}"#;
            assert_eq!(rows["rows"], json!([[row], [null]]));
        }
    }
}

#[test]
fn sqlite_cannot_be_made_to_sort_or_search_by_a_masked_column() {
    let documents = "CREATE VIRTUAL TABLE notes USING fts4(title, body); INSERT INTO notes VALUES ('a', 'CANARY');";
    let rules = CLINIC_RULES.replace("rules: [", "rules: [{ table: notes, column: body, action: redact },");
    let twins = Twins::new(Engine::Sqlite, &rules, |twin| clinic(Engine::Sqlite, twin) + documents).unwrap();
    let sql = "SELECT code, id FROM visits ORDER BY 5 IS NOT NULL";
    assert_ne!(twins.databases[0].direct(sql).unwrap()[0][1], Some("1".into()));
    assert_eq!(twins.ask(Server::read, sql).ok()["rows"][0][1], 1);
    let sql = "SELECT title FROM notes WHERE title MATCH 'body:can*'";
    assert_eq!(twins.databases[0].value(sql), "a");
    assert_contains(twins.ask(Server::read, sql).error(), "MATCH could reveal the masked column `notes.body`");
}

#[test]
fn the_index_that_sqlite_builds_for_a_join_tells_nothing() {
    let view =
        "CREATE VIEW met AS SELECT v.id, v.code FROM people p LEFT JOIN visits v ON v.amount = p.score LIMIT 99;";
    let script = |twin| clinic(Engine::Sqlite, twin) + "DROP INDEX visits_code;" + view;
    let twins = Twins::new(Engine::Sqlite, CLINIC_RULES, script).unwrap();
    let join = "FROM people p LEFT JOIN visits v ON v.amount = p.score";
    for sql in [
        &format!("SELECT v.id, v.code {join}"),
        &format!("SELECT v.id {join} AND v.code IS NOT NULL"),
        "SELECT * FROM met",
    ] {
        let ids = |twin: usize| twins.databases[twin].direct(sql).unwrap().into_iter().map(|row| row[0].clone());
        assert!(ids(0).ne(ids(1)), "{sql}");
        twins.ask(Server::read, sql).ok();
    }
    assert_contains(&twins.ask(Server::read, &format!("EXPLAIN QUERY PLAN SELECT v.id {join}")).text, "AUTOMATIC");
}

#[test]
fn a_hidden_tables_name_cannot_be_guessed_or_looked_up() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::create) {
        database.execute("CREATE TABLE shown (id INTEGER); CREATE TABLE payroll (id INTEGER);");
        let server = database.serve("allow_list: [shown]");
        if database.engine == Engine::Sqlite {
            assert_contains(server.read("SELECT json_extract('{}', 'pay' || 'roll')").error(), "'payroll'");
            continue;
        }
        assert_contains(server.read("SELECT ('pay' || 'roll')::int").error(), "\"payroll\"");
        let number = database.value("SELECT 'payroll'::regtype::oid");
        let sql = format!("SELECT CASE WHEN false THEN pg_typeof(1) ELSE {number} END");
        assert_eq!(database.value(&sql), "payroll");
        assert_contains(server.read(&sql).error(), "cannot be matched");
        assert_eq!(server.read("SELECT pg_typeof(1)").ok()["rows"], json!([["integer"]]));
    }
}

#[test]
fn which_error_a_write_meets_first_tells_nothing() {
    let settings = format!("allowed_operations: [SELECT, UPDATE], {CLINIC_RULES}");
    let twins = Twins::new(Engine::Sqlite, &settings, |twin| clinic(Engine::Sqlite, twin)).unwrap();
    let sql = "UPDATE cards SET amount = CASE WHEN person = 5 THEN zeroblob(1e10) ELSE json('{') END WHERE 1 = 1";
    assert_ne!(twins.databases[0].direct(sql), twins.databases[1].direct(sql));
    assert_contains(twins.ask(Server::task, sql).error(), "withheld");
}

#[test]
fn a_view_that_fails_on_a_masked_value_does_not_quote_it() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(&format!(
        "{}\nCREATE VIEW broken AS SELECT id FROM people WHERE secret::int > 0;",
        clinic(Engine::Postgres, false)
    ));
    assert_contains(&database.direct("SELECT * FROM broken").unwrap_err(), "CANARY");
    let reply = database.serve(CLINIC_RULES).read("SELECT * FROM broken");
    assert!(!is_refusal(&reply) && !reply.error().contains("CANARY"), "{}", reply.text);
}

#[test]
fn a_users_function_runs_only_once_it_is_allowed() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE FUNCTION twice(n int) RETURNS TABLE (doubled int) LANGUAGE sql AS 'SELECT n * 2';
        CREATE FUNCTION upper(int) RETURNS text LANGUAGE sql AS $$SELECT 'overloaded'$$;",
    );
    let sql = "SELECT doubled, t.doubled FROM twice(4) t";
    assert_contains(database.serve("max_rows: 5").read(sql).error(), "function `twice` is not allowed");
    let server = database.serve("allowed_functions: [public.twice]");
    assert_eq!(server.read(sql).ok()["rows"], json!([[8, 8]]));
    assert_eq!(server.read("SELECT upper('a')").ok()["rows"], json!([["A"]]));
    assert_contains(server.read("SELECT upper(1)").error(), "does not exist");
}

#[test]
fn a_huge_first_value_leaves_no_rows_for_the_next_statement() {
    let rows = Vec::from_iter((1..=13).map(|id| format!("({id}, 'CANARY')"))).join(", ");
    let script = format!("CREATE TABLE t (id int PRIMARY KEY, code varchar(9)); INSERT INTO t VALUES {rows}");
    let huge = |bytes| format!("CASE id WHEN 2 THEN repeat('x', {bytes}) ELSE '12345678' END");
    for database in super::loaded(super::MYSQLS, &script) {
        let server = database.serve(super::fences::HASHED_CODE);
        // The rows after it look like the heading of another result.
        let heading = "'b', 'c', 'd', 'e', 'f', unhex('2D00FF000000FD0000000000')";
        let reply = server.read(&format!("SELECT {}, {heading}, code FROM t", huge(1 << 24)));
        assert_contains(reply.error(), "select a short column first");
        assert_eq!(server.read("SELECT 1").ok()["rows"], json!([[1]]));
        let sql = format!("SELECT id, {} FROM t", huge(1 << 24));
        assert_eq!(server.call("read_db", json!({"sql": sql, "save_as": "all.csv"})).ok()["row_count"], 13);
    }
}
