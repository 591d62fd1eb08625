//! Idiomatic analytic SQL answers as it does unguarded, with and without masks on the tables that it reads.

use serde_json::json;

use super::{SHOP_MASKS, as_text, shop_schema};
use crate::sql::fixtures::{Database, Engine, Rows};
use crate::support::assert_contains;

const EVENTS: &str = r#"
CREATE VIEW cheap AS SELECT id FROM products WHERE price < 500;
CREATE TABLE events (id INTEGER PRIMARY KEY, data JSON);
INSERT INTO events VALUES (1, '{"kind": "click", "tags": ["a", "b"], "size": {"w": 2, "h": 3}}'), (2, '{"tags": ["c"]}');"#;

const POSTGRES_EVENTS: &str = "
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE place AS (city text, zip text);
ALTER TABLE events ALTER data TYPE jsonb, ADD labels text[] DEFAULT '{a,c}', ADD mood mood DEFAULT 'glad', ADD place place DEFAULT '(Oslo,1)';";

fn queries(engine: Engine) -> impl Iterator<Item = &'static str> {
    let (lines, other) = match engine {
        Engine::Sqlite => (include_str!("analytics/sqlite.sql"), "--"),
        Engine::Postgres => (include_str!("analytics/postgres.sql"), "--"),
        Engine::MariaDb => (include_str!("analytics/mysql.sql"), "/* mysql */"),
        Engine::MySql => (include_str!("analytics/mysql.sql"), "/* mariadb */"),
    };
    lines.lines().filter(move |line| !line.starts_with("--") && !line.starts_with(other))
}

fn each_shop() -> impl Iterator<Item = Database> {
    Database::on_each_engine().inspect(|database| {
        let own = if database.engine == Engine::Postgres { POSTGRES_EVENTS } else { "" };
        database.execute(&format!("{}{EVENTS}{own}", shop_schema(database.engine, false)));
    })
}

/// Clients write a whole float with or without `.0`.
fn whole(rows: Rows) -> Rows {
    let cell = |cell: Option<String>| cell.map(|text| text.strip_suffix(".0").unwrap_or(&text).to_owned());
    rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect()
}

#[test]
fn analytic_queries_answer_as_they_do_unguarded() {
    let mut failures = Vec::new();
    for database in each_shop() {
        let servers = [database.serve("max_rows: 1000"), database.serve(SHOP_MASKS)];
        for sql in queries(database.engine) {
            let expected = whole(database.direct_with_headings(sql).expect(sql));
            for reply in servers.iter().map(|server| server.read(sql)) {
                let answer = || whole([as_text(&json!([reply["columns"]])), as_text(&reply["rows"])].concat());
                if reply.is_error || answer() != expected {
                    failures
                        .push(format!("{:?}: {sql}\n  expected {expected:?}\n  got {}", database.engine, reply.text));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_word_that_touches_a_number_is_not_taken_for_its_alias() {
    for database in Database::on_each_engine() {
        let server = database.serve("max_rows: 1000");
        assert_contains(server.read("SELECT 0x1G").error(), "touches the number before it");
        assert_eq!(server.read("SELECT 1 G").ok()["rows"], json!([[1]]));
    }
}

/// Servers store a view in words of their own, which the guard has to understand to follow the masks.
#[test]
fn the_same_queries_can_be_read_as_views() {
    let mut failures = Vec::new();
    for database in each_shop() {
        // Only a definition that names a masked table has to be understood. One with two columns of a name is no view.
        let created = |(n, sql): &(usize, &str)| {
            let view = format!("CREATE VIEW v{n} AS SELECT t.* FROM ({sql}) t, users WHERE users.id = 1");
            // MariaDB names the columns of a bare VALUES after its first row, which the guard does not follow.
            !sql.contains("*/ VALUES") && database.direct(&view).is_ok()
        };
        let views: Vec<_> = queries(database.engine).enumerate().filter(created).collect();
        assert!(2 * views.len() > queries(database.engine).count());
        let server = database.serve(SHOP_MASKS);
        for (n, sql) in views {
            let reply = server.read(&format!("SELECT * FROM v{n}"));
            if reply.is_error || reply.text.contains("[REDACTED]") {
                let stored = database
                    .direct(&format!("SELECT view_definition FROM information_schema.views WHERE table_name = 'v{n}'"));
                failures.push(format!("{:?}: {sql}\n  stored as {stored:?}\n  got {}", database.engine, reply.text));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
