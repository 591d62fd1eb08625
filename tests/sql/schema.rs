//! What is told about a schema, and what happens when it changes.

use serde_json::json;

use super::fixtures::{Database, Engine, configured, entry};
use super::statements::{MASKS, PEOPLE, WRITER};
use crate::support::assert_contains;

#[test]
fn inspect_shows_columns_keys_and_masks_and_no_hidden_table() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        database.execute(
            "CREATE TABLE payroll (id INTEGER PRIMARY KEY);
             CREATE TABLE visits (day DATE NOT NULL, person INTEGER NOT NULL, pay INTEGER, PRIMARY KEY (person, day),
               FOREIGN KEY (person) REFERENCES people (id), FOREIGN KEY (pay) REFERENCES payroll (id));
             CREATE VIEW contacts AS SELECT name, email AS contact FROM people;",
        );
        let server = database.serve(&format!("allow_list: [people, visits, contacts], {MASKS}, {WRITER}"));
        let reply = server.call("inspect_db", json!({})).ok();
        let [contacts, people, visits] = &reply["tables"].as_array().unwrap()[..] else { panic!("{}", reply.text) };
        assert_eq!((&contacts["kind"], &contacts["columns"][1]["mask"]), (&json!("view"), &json!("redact")));
        let masks: Vec<_> =
            people["columns"].as_array().unwrap().iter().map(|column| column["mask"].as_str()).collect();
        assert_eq!((masks, &people["primary_key"]), (vec![None, None, Some("redact"), Some("hash")], &json!(["id"])));
        assert_eq!(visits["primary_key"], json!(["person", "day"]));
        assert_eq!(visits["foreign_keys"], json!([{"columns": ["person"], "table": "people", "references": ["id"]}]));
        assert_eq!(visits["columns"][0].to_string().to_lowercase(), r#"{"name":"day","type":"date","nullable":false}"#);

        let resource = server.result("resources/read", json!({"uri": "db://schema"})).to_string();
        assert_contains(&resource, "visits");
        let filtered = server.call("inspect_db", json!({"filter": "pay"})).ok();
        let violation = server.task("INSERT INTO visits VALUES ('2024-01-01', 1, 7)");
        assert_contains(&violation.error().to_lowercase(), "foreign key");
        for text in [&reply.result.to_string(), &resource, &filtered.text, violation.error()] {
            assert!(!text.contains("payroll"), "{text}");
        }
    }
}

#[test]
fn a_large_schema_gives_names_until_it_is_filtered() {
    for (engine, count) in [(Engine::Sqlite, 1000), (Engine::Postgres, 200), (Engine::MariaDb, 51)] {
        let Some(database) = Database::create(engine) else { continue };
        let tables: String = (0..count).map(|index| format!("CREATE TABLE t{index}_x (a INTEGER);")).collect();
        database.execute(&format!("BEGIN; {tables} COMMIT;"));
        let config = format!("limits: {{ output: 1MiB }}\ndatabases: [{}]", database.entry("db", "read_timeout: 2m"));
        let server = crate::support::Setup::new().config(config).start();
        let reply = server.call("inspect_db", json!({})).ok();
        assert_eq!((reply["tables"].as_array().unwrap().len(), &reply["tables"][0]), (count, &json!("t0_x")));
        assert_contains(reply.str("hint"), "filter");
        assert_eq!(server.call("inspect_db", json!({"filter": "T42_*"})).ok()["tables"][0]["columns"][0]["name"], "a");
    }
}

#[test]
fn a_new_table_or_column_is_usable_at_once() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve(MASKS);
        server.read("SELECT * FROM people").ok();
        database.execute("ALTER TABLE people ADD COLUMN age INTEGER DEFAULT 7; CREATE TABLE pets (legs INTEGER);");
        assert_eq!(
            server.read("SELECT * FROM people WHERE id = 2").ok()["rows"],
            json!([[2, "Bo", "[REDACTED]", null, 7]])
        );
        assert_eq!(server.read("SELECT legs FROM pets").ok()["columns"], json!(["legs"]));
    }
}

#[test]
fn no_schema_change_unmasks() {
    const CHANGES: &[(&str, &str)] = &[
        ("DROP VIEW card; CREATE VIEW card AS SELECT id, email AS label FROM people;", "SELECT label FROM card"),
        ("DROP VIEW card; ALTER TABLE people DROP COLUMN name;", "SELECT * FROM people"),
        ("ALTER TABLE people RENAME COLUMN email TO mail;", "SELECT mail FROM people"),
        (
            "ALTER TABLE people RENAME COLUMN email TO mail; ALTER TABLE people ADD COLUMN email TEXT;",
            "SELECT * FROM people",
        ),
        (
            "ALTER TABLE people RENAME COLUMN email TO x; ALTER TABLE people RENAME COLUMN name TO email;
             ALTER TABLE people RENAME COLUMN x TO name;",
            "SELECT name FROM people",
        ),
        ("ALTER TABLE people RENAME TO old; CREATE TABLE people (email TEXT, code TEXT);", "SELECT * FROM old"),
        (
            "DROP TABLE pets; ALTER TABLE people RENAME TO pets; CREATE TABLE people (email TEXT, code TEXT);",
            "SELECT * FROM pets",
        ),
        ("CREATE TABLE copied AS SELECT id, email FROM people;", "SELECT * FROM copied"),
        (
            "ALTER TABLE people ADD COLUMN loud VARCHAR(40) GENERATED ALWAYS AS (upper(email)) STORAGE;",
            "SELECT * FROM people",
        ),
    ];
    for database in Database::on_each_engine() {
        let storage = if database.engine == Engine::Postgres { "STORED" } else { "VIRTUAL" };
        for (change, probe) in CHANGES {
            let drops = "DROP VIEW IF EXISTS card;".to_owned()
                + &["people", "old", "copied", "pets"].map(|table| format!("DROP TABLE IF EXISTS {table};")).concat();
            database.execute(&format!(
                "{drops} {PEOPLE} CREATE TABLE pets (legs INTEGER);
                 CREATE VIEW card AS SELECT id, name AS label FROM people;"
            ));
            let server = database.serve(MASKS);
            for sql in ["SELECT * FROM people", "SELECT label FROM card", "SELECT name FROM people"] {
                server.read(sql).ok();
            }
            database.execute(&change.replace("STORAGE", storage));
            assert_contains(&format!("{:?}", database.direct(probe).unwrap()), "CANARY");
            let reply = server.read(probe);
            assert!(!reply.result.to_string().contains("CANARY"), "{change}: {}", reply.text);
            // Only a rule that has lost its column stops the reads.
            assert_eq!(reply.is_error, probe.contains(" mail "), "{change}: {}", reply.text);
        }
    }
}

#[test]
fn sqlite_tables_of_every_kind_are_read() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(
        "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('red kettle');
         CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (1, 2, 3);
         CREATE TABLE keyed (k TEXT PRIMARY KEY, secret TEXT, twice AS (k || k), CHECK (k <> '')) WITHOUT ROWID;
         INSERT INTO keyed VALUES ('a', 's');
         CREATE TABLE gone (a); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone;",
    );
    let server = database.serve("masking: { rules: [{ table: keyed, column: secret, action: redact }] }");
    for (sql, rows) in [
        ("SELECT body FROM notes WHERE notes MATCH 'kettle'", json!([["red kettle"]])),
        ("SELECT id FROM boxes WHERE low < 5", json!([[1]])),
        ("SELECT * FROM keyed", json!([["a", "[REDACTED]", "aa"]])),
        ("SELECT value FROM json_each('[4]')", json!([[4]])),
    ] {
        assert_eq!(server.read(sql).ok()["rows"], rows, "{sql}");
    }
    assert!(!server.call("inspect_db", json!({})).ok().text.contains("notes_content"));
}

#[test]
fn an_account_with_few_rights_is_enough() {
    for database in Database::on_each_engine().filter(|database| database.engine != Engine::Sqlite) {
        let (dsn, grantee) = match database.engine {
            Engine::Postgres => (database.dsn().replace("admin@", "modest@"), "modest"),
            _ => (database.dsn().replace("root@", "modest@"), "modest@localhost"),
        };
        database.execute(&format!(
            "{PEOPLE} CREATE USER {grantee}; GRANT SELECT (id, email, code) ON people TO {grantee};"
        ));
        let server = configured(&[entry("db", database.engine.dialect(), &dsn, MASKS)]).start();
        for _ in 0..2 {
            assert_eq!(
                server.read("SELECT id, email FROM people WHERE id = 1").ok()["rows"],
                json!([[1, "[REDACTED]"]])
            );
        }
        server.read("SELECT name FROM people").error();
    }
}

/// A view is switched between a clear column and a masked one for as long as it is being read.
#[test]
fn a_schema_that_changes_during_reads_never_unmasks() {
    for database in Database::on_each_engine() {
        database.execute(&format!("{PEOPLE} CREATE VIEW card AS SELECT name AS label FROM people;"));
        let server = database.serve(MASKS);
        let replace = match database.engine {
            Engine::Sqlite => "DROP VIEW card; CREATE",
            _ => "CREATE OR REPLACE",
        };
        let switch = |column| format!("BEGIN; {replace} VIEW card AS SELECT {column} AS label FROM people; COMMIT;");
        let script = (switch("email") + &switch("name")).repeat(3);
        std::thread::scope(|scope| {
            let reader =
                scope.spawn(|| (0..20).map(|_| server.read("SELECT label FROM card").text).collect::<String>());
            while !reader.is_finished() {
                database.execute(&script);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            let replies = reader.join().unwrap();
            assert!(!replies.contains("CANARY"), "{replies}");
        });
        assert_contains(&server.read("SELECT label FROM card").ok().text, "Ada");
    }
}

#[test]
fn an_unfinished_index_is_no_unique_key() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute("CREATE TABLE t (a int UNIQUE, b int); INSERT INTO t VALUES (1, 1), (2, 1)");
    database.direct("CREATE UNIQUE INDEX CONCURRENTLY ON t (b)").unwrap_err();
    assert_eq!(database.serve("").call("inspect_db", json!({})).ok()["tables"][0]["unique"], json!([["a"]]));
}
