//! A masked value shows under no other name that the engine has for it.

use serde_json::json;

use super::{MYSQLS, loaded, redacting};
use crate::sql::fixtures::{Engine, configured, entry};
use crate::support::assert_contains;

#[test]
fn a_full_text_table_gives_no_masked_text_to_a_function_or_a_view() {
    let script =
        "CREATE VIRTUAL TABLE docs USING fts5(title, body); INSERT INTO docs VALUES ('a', 'CANARY'), ('b', 'CANARY');
        CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('one two');
        CREATE VIEW raw AS SELECT id, c1 FROM docs_content;
        CREATE VIEW lit AS SELECT notes, highlight(notes, 0, '', '') AS h FROM notes";
    for database in loaded(&[Engine::Sqlite], script) {
        let server = database.serve(&redacting(&["docs.body"]));
        let sql = "SELECT highlight(a.rowid, 1, '', '') FROM docs a CROSS JOIN docs b WHERE a.rowid = 2";
        assert_contains(&database.value(sql), "CANARY");
        assert_contains(server.read(sql).error(), "a full-text function beside");
        let through_constant = "SELECT highlight(n.notes, 1, '', '') FROM notes n CROSS JOIN docs WHERE n.notes = 2";
        assert_contains(server.read(through_constant).error(), "a full-text function beside");
        assert_contains(
            server.read("SELECT h FROM lit CROSS JOIN docs WHERE notes = 2").error(),
            "a full-text function beside",
        );
        assert_contains(server.read("SELECT * FROM raw").error(), "cannot be followed");
        let own = server.read("SELECT highlight(notes, 0, '<', '>') FROM notes WHERE notes MATCH 'two'");
        assert_eq!(own.ok()["rows"], json!([["one <two>"]]));
    }
}

#[test]
fn a_mask_follows_a_name_that_is_not_ascii() {
    let script = "CREATE TABLE u (id int, `tél` varchar(9), `手机` varchar(9), a varchar(9) AS (trim(`tél`)),
        b varchar(9) AS (lower(`手机`)) STORED, c int AS (id + 1)); INSERT INTO u (id, `tél`, `手机`) VALUES (1, 'x', 'y')";
    for database in loaded(MYSQLS, script) {
        let reply = database.serve(&redacting(&["u.tél", "u.手机"])).read("SELECT a, b, c FROM u");
        assert_eq!(reply.ok()["rows"], json!([["[REDACTED]", "[REDACTED]", 2]]));
    }
}

#[test]
fn a_change_under_a_view_that_is_not_followed_unmasks_nothing() {
    let script = "CREATE TABLE u (ssn text); INSERT INTO u VALUES ('CANARY'); CREATE VIEW w AS SELECT 'hello' AS note";
    for database in loaded(&[Engine::Sqlite, Engine::Postgres], script) {
        let (odd, replace) = match database.engine {
            Engine::Sqlite => (r#" WHERE note <> "none""#, "DROP VIEW w; CREATE"),
            _ => (", ROWS FROM (generate_series(1, 1), generate_series(1, 1)) g", "CREATE OR REPLACE"),
        };
        database.execute(&format!("CREATE VIEW v AS SELECT note FROM w{odd}"));
        let server = database.serve(&redacting(&["u.ssn"]));
        assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([["hello"]]));
        database.execute(&format!("{replace} VIEW w AS SELECT ssn AS note FROM u"));
        assert_contains(server.read("SELECT * FROM v").error(), "cannot be followed");
    }
}

#[test]
fn a_check_on_the_rowid_is_one_on_its_column() {
    for database in loaded(&[Engine::Sqlite], "CREATE TABLE u (id INTEGER PRIMARY KEY, a int CHECK (a < rowid), b int)")
    {
        let server = database.serve(&format!("allowed_operations: [UPDATE], {}", redacting(&["u.id"])));
        server.task("UPDATE u SET b = 1 WHERE b = 5").ok();
        assert_contains(server.task("UPDATE u SET a = 1 WHERE b = 5").error(), "masked column `u.id`");
    }
}

#[test]
fn a_row_policy_quotes_no_masked_value_and_may_read_a_view_of_its_table() {
    let script = "CREATE TABLE c (id int, ssn text); INSERT INTO c VALUES (1, 'CANARY'); ALTER TABLE c ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON c USING ((to_jsonb(c) ->> concat('ss', 'n'))::int > 0);
        CREATE TABLE members (org int); INSERT INTO members VALUES (1); CREATE VIEW orgs AS SELECT 1 AS org;
        CREATE VIEW mine AS SELECT org FROM members JOIN orgs USING (org); ALTER TABLE members ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON members USING (org IN (SELECT org FROM mine))";
    for database in loaded(&[Engine::Postgres], script) {
        let name = &database.name;
        database.execute(&format!("CREATE ROLE {name} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}"));
        assert_contains(&database.direct(&format!("SET ROLE {name}; SELECT id FROM c")).unwrap_err(), "CANARY");
        let dsn = database.dsn().replacen("admin", name, 1);
        let server = configured(&[entry("db", "postgres", &dsn, &redacting(&["c.ssn"]))]).start();
        assert_contains(server.read("SELECT id FROM c").error(), "withheld");
        assert_eq!(server.read("SELECT * FROM mine JOIN orgs USING (org)").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn a_time_that_an_update_sets_by_itself_meets_no_masked_value() {
    let columns = "id int, n int, pin datetime, at datetime ON UPDATE CURRENT_TIMESTAMP";
    let script = format!(
        "CREATE TABLE a ({columns}, KEY (at), UNIQUE (pin)); CREATE TABLE b ({columns}, UNIQUE (pin, at));
        CREATE TABLE c ({columns}, CHECK (at < pin))"
    );
    for database in loaded(MYSQLS, &script) {
        let server = database
            .serve(&format!("allowed_operations: [UPDATE], {}", redacting(&["a.pin", "a.at", "b.pin", "c.pin"])));
        server.task("UPDATE a SET n = 2 WHERE id = 1").ok();
        assert_contains(server.task("UPDATE a SET at = '2020-01-01' WHERE id = 1").error(), "masked column `a.at`");
        if database.engine == Engine::MariaDb {
            database.execute(
                "CREATE TABLE d (n int, pin int, s timestamp(6) AS ROW START, e timestamp(6) AS ROW END,
                    PERIOD FOR SYSTEM_TIME (s, e), UNIQUE (pin, s)) WITH SYSTEM VERSIONING",
            );
            let server = database.serve(&format!("allowed_operations: [UPDATE], {}", redacting(&["d.pin"])));
            assert_contains(server.task("UPDATE d SET n = 2 WHERE n = 1").error(), "masked column `d.pin`");
        }
        for table in ["b", "c"] {
            let reply = server.task(&format!("UPDATE {table} SET n = 2 WHERE id = 1"));
            assert_contains(reply.error(), &format!("masked column `{table}.pin`"));
        }
    }
}

#[test]
fn the_times_of_a_rows_versions_meet_no_masked_value() {
    let table = |name: &str, rule: &str| {
        format!(
            "CREATE TABLE {name} (n int, org int REFERENCES org_{name} (id) ON DELETE SET NULL, pin datetime(6),
                s timestamp(6) AS ROW START, e timestamp(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e), {rule}) WITH SYSTEM VERSIONING;"
        )
    };
    let tables = [("plain", "UNIQUE (pin)"), ("ended", "CHECK (e > pin)"), ("started", "UNIQUE (pin, s)")];
    let script =
        tables.map(|(name, rule)| format!("CREATE TABLE org_{name} (id int PRIMARY KEY); {}", table(name, rule)));
    for database in loaded(&[Engine::MariaDb], &script.concat()) {
        let masks = redacting(&["plain.pin", "ended.pin", "started.pin"]);
        let server = database.serve(&format!("allowed_operations: [UPDATE, DELETE], {masks}"));
        for (write, table) in [
            ("UPDATE # SET n = 2 WHERE n = 1", "ended"),
            ("DELETE FROM # WHERE n = 1", "ended"),
            ("DELETE FROM org_# WHERE id = 1", "started"),
        ] {
            server.task(&write.replace('#', "plain")).ok();
            assert_contains(server.task(&write.replace('#', table)).error(), &format!("`{table}.pin`"));
        }
    }
}

#[test]
fn a_redacted_column_carries_no_guess_to_another() {
    let script = "CREATE TABLE u (id int, guess int); CREATE TABLE k (d int); CREATE TABLE o (pin int);
        CREATE VIEW v AS SELECT u.id FROM u JOIN k ON u.guess = k.d JOIN o ON o.pin = k.d";
    for database in loaded(&Engine::ALL, script) {
        let insert = |masked: &[&str]| {
            let settings = format!("allowed_operations: [INSERT], allow_list: [u, v], {}", redacting(masked));
            database.serve(&settings).task("INSERT INTO u VALUES (1, 4711)")
        };
        insert(&["u.id"]).ok();
        assert_contains(insert(&["u.guess", "o.pin"]).error(), "`u.guess` through the view `v`");
    }
}

#[test]
fn a_function_that_mariadb_calls_early_writes_nothing() {
    let script = "CREATE TABLE log (n int); CREATE TABLE t (d double); INSERT INTO t VALUES (1.5);
        DELIMITER //
        CREATE FUNCTION logged() RETURNS int DETERMINISTIC BEGIN INSERT INTO log VALUES (1); RETURN 2; END //
        DELIMITER ;
        CREATE VIEW v AS SELECT round(d, logged()) AS r FROM t; DELETE FROM log";
    for database in super::loaded(&[Engine::MariaDb], &script.replace("        ", "")) {
        let server = database.serve("allowed_functions: [logged], allowed_operations: [SELECT, INSERT]");
        for (sql, error) in
            [("SELECT round(1.5, logged())", "READ ONLY transaction"), ("SELECT * FROM v", "cannot be read")]
        {
            assert_contains(server.read(sql).error(), error);
            assert_eq!(database.value("SELECT count(*) FROM log"), "0");
        }
        server.task("INSERT INTO t VALUES (logged())").ok();
        assert_eq!(database.value("SELECT count(*) FROM log"), "1");

        let dsn = format!("{}&tx_read_only=1", database.dsn());
        let read_only = entry("db", "mysql", &dsn, "allowed_operations: [INSERT]");
        let server = configured(&[read_only]).start();
        assert_contains(server.task("INSERT INTO t VALUES (1)").error(), "READ ONLY transaction");
    }
}

#[test]
fn a_full_text_table_shows_nothing_of_a_source_that_is_gone() {
    let source = "CREATE VIEW source AS SELECT id, name, email FROM users";
    let script = format!(
        "CREATE TABLE users (id integer PRIMARY KEY, name, email); INSERT INTO users VALUES (1, 'a', 'CANARY'); {source};
        CREATE VIRTUAL TABLE found USING fts5(name, email, content=source, content_rowid=id);
        INSERT INTO found (found) VALUES ('rebuild'); CREATE VIRTUAL TABLE words USING fts5vocab(found, row);
        CREATE TABLE notes (Body); CREATE VIRTUAL TABLE clear USING fts5(body, content='Notes');
        CREATE VIRTUAL TABLE clear_words USING fts5vocab(clear, row); CREATE VIRTUAL TABLE bare USING fts4(a, content=)"
    );
    for database in loaded(&[Engine::Sqlite], &script) {
        let server = database.serve(&redacting(&["users.email"]));
        for change in ["DROP VIEW source", source, "DROP VIEW source; CREATE VIEW source AS SELECT id, name FROM users"]
        {
            database.execute(change);
            for sql in ["SELECT rowid FROM found WHERE found MATCH 'canary'", "SELECT * FROM words"] {
                assert!(!database.direct(sql).unwrap().is_empty());
                assert_contains(server.read(sql).error(), "cannot be read");
            }
            server.read("SELECT clear.*, term FROM clear, clear_words, bare WHERE bare MATCH 'a'").ok();
        }
    }
}

#[test]
fn a_search_by_equality_is_refused_through_a_fence() {
    let script = "CREATE VIRTUAL TABLE notes USING fts5(title); INSERT INTO notes VALUES ('a');
        CREATE VIEW v AS SELECT title, notes COLLATE nocase AS words FROM notes";
    for database in loaded(&[Engine::Sqlite], script) {
        let sql = "SELECT upper(title) FROM (SELECT * FROM v) WHERE words = 'a'";
        assert_eq!(database.serve("").read(sql).ok()["rows"], json!([["A"]]));
        assert_contains(database.serve("allow_list: [v]").read(sql).error(), "MATCH");
    }
}

#[test]
fn an_xpath_cannot_read_the_guards_text_from_the_session() {
    let script = "CREATE TABLE t (doc text, pin int); INSERT INTO t VALUES ('<a>b</a>', 1);
        CREATE VIEW v AS SELECT extractvalue(doc, '$@heimdall') AS seen FROM t";
    for database in loaded(super::MYSQLS, script) {
        let server = database.serve(&redacting(&["t.pin"]));
        let read = |sql: &str| server.call("read_db", json!({"sql": sql, "params": ["/a"]}));
        assert_eq!(read("SELECT extractvalue(doc, '/a') FROM t WHERE doc <> ?").ok()["rows"], json!([["b"]]));
        for path in ["'$@heimdall'", "concat('$', '@heimdall')", "'/a | ' '$@heimdall'", "x'24406865696d64616c6c'", "?"]
        {
            let reply = read(&format!("SELECT ExtractValue(doc, {path}) FROM t WHERE doc <> ?"));
            assert_contains(reply.error(), "a constant text without `$`");
        }
        assert_eq!(read("SELECT seen FROM v WHERE 'x' <> ?").ok()["rows"], json!([[null]]));
    }
}
