//! A rule on a view's column covers the stored column behind it, wherever else that shows.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::loaded;
use crate::sql::fixtures::Engine;
use crate::support::assert_contains;

const TABLE: &str = "CREATE TABLE users (id int, email varchar(40), n int); INSERT INTO users VALUES (1, 'Ann', 2);";

fn settings(action: &str, listed: &str) -> String {
    format!("allow_list: [{listed}], masking: {{ salt: s, rules: [{{ table: v, column: email, action: {action} }}] }}")
}

#[test]
fn the_other_uses_of_the_hidden_column_are_masked() {
    let (gone, hash) = ("[REDACTED]", |text| hex::encode(Sha256::digest(format!("s{text}"))));
    for (email, action, own, copy) in [
        ("email", "redact", gone, gone),
        ("email", "hash", &hash("Ann"), &hash("Ann")),
        ("lower(email)", "hash", &hash("ann"), &hash("Ann")),
    ] {
        let script = format!(
            "{TABLE} CREATE VIEW v AS SELECT id, {email} AS email, upper(email) AS loud, email AS login FROM users;
            CREATE VIEW w AS SELECT id, email FROM users; CREATE VIEW above AS SELECT email FROM v;"
        );
        for database in loaded(&Engine::ALL, &script) {
            let server = database.serve(&settings(action, "v, w, above"));
            assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([[1, own, gone, copy]]));
            assert_eq!(server.read("SELECT * FROM w").ok()["rows"], json!([[1, copy]]));
            assert_eq!(server.read("SELECT * FROM above").ok()["rows"], json!([[own]]));
        }
    }
}

#[test]
fn a_listed_table_gets_the_mask_too() {
    for database in loaded(&Engine::ALL, &format!("{TABLE} CREATE VIEW v AS SELECT email FROM users;")) {
        let reply = database.serve(&settings("redact", "")).read("SELECT * FROM users").ok();
        assert_eq!(reply["rows"], json!([[1, "[REDACTED]", 2]]));
    }
}

#[test]
fn a_rule_on_a_combination_masks_the_parts_that_its_view_does_not_show() {
    let gone = "[REDACTED]";
    for (items, stored) in [
        ("a + b + k AS email", json!([[gone, gone, gone]])),
        ("a + b + k AS email, k, a + 1 AS near", json!([[gone, gone, 3]])),
        ("a + b AS email, a, b", json!([[gone, gone, 3]])),
        ("CASE WHEN a > 0 THEN 1 ELSE 0 END AS email, k", json!([[gone, 2, 3]])),
        ("CASE WHEN a > 0 THEN k END AS email, k", json!([[gone, 2, 3]])),
        ("sum(a) + count(b + k) AS email", json!([[gone, 2, 3]])),
        ("sum(a) OVER (PARTITION BY k) AS email", json!([[gone, 2, 3]])),
    ] {
        let script = format!(
            "CREATE TABLE t (a int, b int, k int); INSERT INTO t VALUES (1, 2, 3); CREATE VIEW v AS SELECT {items} FROM t"
        );
        for database in loaded(&Engine::ALL, &script) {
            assert_eq!(database.serve(&settings("redact", "")).read("SELECT * FROM t").ok()["rows"], stored, "{items}");
        }
    }
    let script = format!("{TABLE} CREATE VIEW v AS SELECT iif(id = 1, 0, n = 2, email, 0) AS email FROM users");
    for database in loaded(&[Engine::Sqlite], &script) {
        let reply = database.serve(&settings("redact", "")).read("SELECT * FROM users").ok();
        assert_eq!(reply["rows"], json!([[1, gone, 2]]));
    }
    let script = format!("{TABLE} CREATE VIEW v AS SELECT string_agg(email, ',' ORDER BY id) AS email FROM users");
    for database in loaded(&[Engine::Postgres], &script) {
        let reply = database.serve(&settings("redact", "")).read("SELECT * FROM users").ok();
        assert_eq!(reply["rows"], json!([[1, gone, 2]]));
    }
}

#[test]
fn a_view_with_a_rule_is_refused_if_one_below_cannot_be_followed() {
    let script = format!(
        "{TABLE} CREATE VIEW b AS SELECT email, xmin::text AS age FROM users; CREATE VIEW v AS SELECT email FROM b"
    );
    for database in loaded(&[Engine::Postgres], &script) {
        let server = database.serve(&settings("hash", ""));
        assert_contains(server.read("SELECT email FROM v").error(), "`v` cannot be read");
        assert_eq!(server.read("SELECT id, n FROM users").ok()["rows"], json!([[1, 2]]));
    }
}

#[test]
fn a_rule_can_be_on_a_rowid() {
    let script = format!(
        "{TABLE} CREATE VIEW v AS SELECT n, rowid AS email FROM users; CREATE VIEW w AS SELECT rowid AS r FROM users"
    );
    for database in loaded(&[Engine::Sqlite], &script) {
        let reply = database.serve(&settings("hash", "v, w")).read("SELECT * FROM v, w").ok();
        assert_eq!(reply["rows"], json!([[2, hex::encode(Sha256::digest("s1")), "[REDACTED]"]]));
    }
}

#[test]
fn a_rule_on_a_view_that_cannot_be_followed_or_that_branches_masks_its_namesake() {
    let above = "CREATE VIEW w AS SELECT upper(email) AS loud, n FROM users";
    for (item, is_followed) in [("email, xmin::text", false), ("CASE WHEN n = 2 THEN email END AS email", true)] {
        for database in
            loaded(&[Engine::Postgres], &format!("{TABLE} CREATE VIEW v AS SELECT {item} FROM users; {above}"))
        {
            let server = database.serve(&settings("redact", "v, w"));
            assert_eq!(server.read("SELECT * FROM w").ok()["rows"], json!([["[REDACTED]", 2]]));
            assert_eq!(server.read("SELECT * FROM v").text.contains("`v` cannot be read"), !is_followed);
        }
    }
}

#[test]
fn a_repeated_combination_stays_masked_when_the_first_changes() {
    let script = format!(
        "{TABLE} CREATE VIEW v AS SELECT id + n AS email FROM users; CREATE VIEW w AS SELECT id + n AS s FROM users;"
    );
    for database in loaded(&Engine::ALL, &script) {
        let server = database.serve(&settings("redact", "v, w"));
        server.read("SELECT * FROM w").ok();
        database.execute("DROP VIEW v; CREATE VIEW v AS SELECT 0 AS email");
        server.read("SELECT * FROM v").ok();
        assert_eq!(server.read("SELECT * FROM w").ok()["rows"], json!([["[REDACTED]"]]));
    }
}

#[test]
fn a_doubt_about_a_changed_view_does_not_reach_its_table() {
    for database in loaded(&Engine::ALL, &format!("{TABLE} CREATE VIEW v AS SELECT id, email FROM users;")) {
        let server = database.serve(&settings("redact", ""));
        server.read("SELECT * FROM v").ok();
        database.execute("DROP VIEW v; CREATE VIEW v AS SELECT id, email, n + 1 AS m FROM users");
        assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([[1, "[REDACTED]", "[REDACTED]"]]));
        assert_eq!(server.read("SELECT * FROM users").ok()["rows"], json!([[1, "[REDACTED]", 2]]));
    }
}

#[test]
fn a_rule_follows_its_view_to_another_table_before_that_view_is_read() {
    let script = format!(
        "{TABLE} CREATE TABLE vault (tax text); INSERT INTO vault VALUES ('Bob'); CREATE VIEW v AS SELECT email FROM users;"
    );
    for database in loaded(&Engine::ALL, &script) {
        let server = database.serve(&settings("redact", ""));
        assert_eq!(server.read("SELECT tax FROM vault").ok()["rows"], json!([["Bob"]]));
        database.execute("DROP VIEW v; CREATE VIEW v AS SELECT tax AS email FROM vault");
        assert_eq!(server.read("SELECT tax FROM vault").ok()["rows"], json!([["[REDACTED]"]]));
    }
}

#[test]
fn a_rule_on_a_choice_reaches_the_column_that_gives_its_value() {
    let tables = "CREATE TABLE t (a int, ok int, k int); INSERT INTO t VALUES (1, 2, 3);
        CREATE VIEW low AS SELECT k, CASE WHEN ok = 2 THEN a END AS s FROM t;";
    for view in [
        "CASE WHEN ok = 2 THEN a END AS email, CASE WHEN a IS NULL THEN 0 ELSE 1 END AS known FROM t",
        "CASE WHEN ok = 2 THEN CASE WHEN k = 3 THEN a END END AS email FROM t",
        "CASE WHEN k = 3 THEN s END AS email FROM low",
        "CASE WHEN ok = 2 THEN a END AS email, CASE WHEN a > 0 THEN ok END AS other FROM t",
        "coalesce(CASE WHEN ok = 2 THEN a END, CASE WHEN k = 3 THEN a END) AS email FROM t",
        "CASE WHEN k > 0 THEN (SELECT x.a FROM t x WHERE x.k = t.k) END AS email FROM t",
    ] {
        for database in loaded(&Engine::ALL, &format!("{tables} CREATE VIEW v AS SELECT {view}")) {
            let reply = database.serve(&settings("redact", "")).read("SELECT * FROM t").ok();
            assert_eq!(reply["rows"], json!([["[REDACTED]", 2, 3]]), "{view}");
        }
    }
}
