//! Writes do what they do unguarded, and no more than the allowed operations.

use super::{SHOP_MASKS, as_text, is_refusal, shop_schema};
use crate::sql::fixtures::{Database, Engine};
use crate::support::assert_contains;

/// With the first letters of the engines that have the form: `s`, `p`, `m` for MariaDB, and `y` for MySQL.
const WRITES: &[(&str, &str)] = &[
    ("spmy", "INSERT INTO users (id, name, email) VALUES (20, 'New', 'new@example.org')"),
    ("spmy", "INSERT INTO products SELECT id + 100, name, price FROM products WHERE id < 3"),
    ("spmy", "UPDATE users SET country = (SELECT MAX(name) FROM products WHERE products.id = users.id) WHERE id > 9"),
    ("spmy", "UPDATE products AS p SET price = p.price + 1 WHERE 1 = 1"),
    ("spmy", "DELETE FROM users WHERE id = 20"),
    ("spmy", "DELETE FROM orders WHERE NOT EXISTS (SELECT 1 FROM products p WHERE p.id = orders.id AND price > 100)"),
    (
        "sp",
        "UPDATE products SET price = o.amount FROM orders o WHERE o.id = products.id AND o.id < 4 RETURNING products.id",
    ),
    ("sp", "UPDATE products SET (name, price) = ('Pair', 2) WHERE id = 7 RETURNING *, price * 2 AS twice"),
    (
        "sp",
        "INSERT INTO products VALUES (1, 'x', 5) ON CONFLICT (id) DO UPDATE SET price = products.price + excluded.price WHERE excluded.price > 0",
    ),
    (
        "sp",
        "WITH cheap AS (SELECT id FROM products WHERE price < 400) UPDATE products SET price = 400 WHERE id IN (SELECT id FROM cheap)",
    ),
    ("spm", "DELETE FROM products WHERE id = 101 RETURNING id, name"),
    (
        "p",
        "INSERT INTO products AS p VALUES (2, 'x', DEFAULT) ON CONFLICT ON CONSTRAINT products_pkey DO UPDATE SET name = p.name || '!'",
    ),
    ("p", "DELETE FROM orders o USING users u WHERE u.id = o.user_id AND u.country = 'JP' RETURNING u.name"),
    (
        "p",
        "WITH gone AS (DELETE FROM products WHERE id = 102 RETURNING *) INSERT INTO products SELECT id + 1, name, price FROM gone",
    ),
    (
        "p",
        "MERGE INTO products p USING (VALUES (3, 1), (50, 2)) v(id, n) ON p.id = v.id WHEN MATCHED THEN UPDATE SET price = n WHEN NOT MATCHED THEN INSERT VALUES (v.id, 'm', n)",
    ),
    ("smy", "REPLACE INTO products VALUES (4, 'Replaced', 1)"),
    ("my", "INSERT INTO products SET id = 60, name = 'Set'"),
    ("my", "INSERT INTO products VALUES (1, 'x', 5) ON DUPLICATE KEY UPDATE price = price + VALUES(price)"),
    ("y", "INSERT INTO products VALUES (1, 'x', 5) AS new ON DUPLICATE KEY UPDATE price = products.price + new.price"),
    ("my", "UPDATE users u JOIN orders o ON o.user_id = u.id SET u.country = 'XX', amount = 0 WHERE o.id = 2"),
    ("my", "DELETE o FROM orders o JOIN users u ON u.id = o.user_id WHERE u.country = 'JP'"),
    ("my", "DELETE FROM products WHERE price > 0 ORDER BY price, id LIMIT 1"),
    ("my", "UPDATE products p, orders o SET p.price = o.amount + 7 WHERE p.id = o.id"),
    (
        "my",
        "UPDATE products p, orders o RIGHT JOIN users u ON u.id = o.user_id SET price = 9 WHERE p.id = u.id AND o.id IS NULL",
    ),
    ("my", "INSERT INTO products SELECT id, 'x', 0 FROM orders o ON DUPLICATE KEY UPDATE price = price + o.amount"),
    (
        "my",
        "INSERT INTO products SELECT * FROM (SELECT 1 AS a, 'x' AS b, 3 AS c) d ON DUPLICATE KEY UPDATE price = price + c",
    ),
    ("my", "DELETE p.* FROM products p JOIN orders o ON o.id = p.id WHERE o.id = 3"),
    ("p", "INSERT INTO products TABLE products ON CONFLICT DO NOTHING"),
    ("my", "UPDATE LOW_PRIORITY products SET price = 3 WHERE id = 5"),
    ("s", "INSERT INTO products (rowid, name, price) VALUES (70, 'Row', 1)"),
];

#[test]
fn writes_do_what_they_do_unguarded() {
    for (engine, letter) in Engine::ALL.into_iter().zip(['s', 'p', 'm', 'y']) {
        for masks in ["max_rows: 100", SHOP_MASKS] {
            let (Some(guarded), Some(plain)) = (Database::create(engine), Database::create(engine)) else { continue };
            guarded.execute(&shop_schema(engine, false));
            plain.execute(&shop_schema(engine, false));
            let server = guarded.serve(&format!("allowed_operations: [SELECT, INSERT, UPDATE, DELETE], {masks}"));
            for (_, sql) in WRITES.iter().filter(|(engines, _)| engines.contains(letter)) {
                println!("{engine:?}: {sql}");
                let (reply, returned) = (server.task(sql).ok(), plain.direct(sql).unwrap());
                if !returned.is_empty() {
                    assert_eq!(as_text(&reply["rows"]), returned);
                }
            }
            for sql in ["users", "orders", "products"].map(|table| format!("SELECT * FROM {table} ORDER BY id")) {
                assert_eq!(guarded.direct(&sql), plain.direct(&sql));
            }
        }
    }
}

#[test]
fn a_table_that_replaces_on_conflict_needs_delete() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database
        .execute("CREATE TABLE t (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, n); INSERT INTO t VALUES (1, 'kept');");
    let sql = "INSERT INTO t VALUES (1, 'replaced')";
    let reply = database.serve("allowed_operations: [SELECT, INSERT]").task(sql);
    assert!(!is_refusal(&reply));
    assert_contains(reply.error(), "UNIQUE");
    database.execute(
        "CREATE VIEW v AS SELECT * FROM t;
        CREATE TRIGGER i INSTEAD OF INSERT ON v BEGIN INSERT INTO t VALUES (new.id, new.n); END",
    );
    let server = database.serve("allowed_operations: [INSERT]");
    assert_contains(server.task("INSERT INTO v VALUES (1, 'replaced')").error(), "UNIQUE");
    assert_eq!(database.value("SELECT n FROM t"), "kept");
    database.serve("allowed_operations: [INSERT, DELETE]").task(sql).ok();
    assert_eq!(database.value("SELECT n FROM t"), "replaced");
}

#[test]
fn a_full_text_table_takes_no_commands() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute("CREATE VIRTUAL TABLE notes USING fts5(body, content='')");
    let server = database.serve("allowed_operations: [INSERT]");
    server.task("INSERT INTO notes VALUES ('kept')").ok();
    assert_contains(server.task("INSERT INTO notes (notes) VALUES ('delete-all')").error(), "a hidden column");
    assert_eq!(database.value("SELECT COUNT(*) FROM notes"), "1");
}

#[test]
fn a_full_text_table_takes_a_rowid() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute("CREATE VIRTUAL TABLE notes USING fts5(body)");
    database.serve("allowed_operations: [INSERT]").task("INSERT INTO notes (rowid, body) VALUES (7, 'a')").ok();
    assert_eq!(database.value("SELECT rowid FROM notes"), "7");
}

#[test]
fn replacing_a_null_needs_no_delete() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute("CREATE TABLE t (k UNIQUE ON CONFLICT IGNORE, n NOT NULL ON CONFLICT REPLACE DEFAULT 7)");
    database.serve("allowed_operations: [INSERT]").task("INSERT INTO t VALUES (1, NULL), (1, 2)").ok();
    assert_eq!(database.value("SELECT sum(n) FROM t"), "7");
}

const MASKED_PIN: &str = super::revealing_writes::SETTINGS;

#[test]
fn a_conflict_target_can_be_an_expression() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (sku TEXT, n INTEGER, pin TEXT); INSERT INTO t VALUES ('a', 1, '');
            CREATE UNIQUE INDEX i ON t (lower(sku)); CREATE UNIQUE INDEX j ON t (upper(sku), n) WHERE n > 0;",
        );
        let server = database.serve(MASKED_PIN);
        let upsert = |target: &str| {
            server
                .task(&format!("INSERT INTO t (sku, n) VALUES ('A', 1) ON CONFLICT {target} DO UPDATE SET n = t.n + 1"))
        };
        upsert("(upper(sku), n) WHERE n > 0").ok();
        upsert("(lower(sku))").ok();
        assert_eq!(database.value("SELECT sum(n) FROM t"), "3");
        assert_contains(upsert("(lower(pin))").error(), "is redacted");
    }
}

#[test]
fn a_write_can_read_a_view_and_its_own_source_but_not_their_masks() {
    for database in [Engine::MariaDb, Engine::MySql].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE t (id INT, age INT, pin INT); CREATE TABLE o (id INT PRIMARY KEY, n INT);
            CREATE VIEW adults AS SELECT * FROM t WHERE age > 17;
            INSERT INTO t VALUES (1, 20, 5), (2, 9, 6); INSERT INTO o VALUES (1, 0), (2, 0);",
        );
        let server = database.serve(&format!("allow_list: [o, adults], {MASKED_PIN}"));
        let update = |set: &str| server.task(&format!("UPDATE o JOIN adults a ON a.id = o.id SET {set} WHERE 1 = 1"));
        update("n = age + 1").ok();
        assert_eq!(database.value("SELECT sum(n) FROM o"), "21");
        assert_contains(update("n = pin").error(), "is redacted");
        for set in ["age = 1", "A.age = 1"] {
            assert!(is_refusal(&update(set)));
        }
        let upsert = "INSERT INTO o SELECT id, 0 FROM adults ON DUPLICATE KEY UPDATE n = pin";
        assert_contains(server.task(upsert).error(), "is redacted");
        server.task(&upsert.replace("pin", "age")).ok();
        assert_eq!(database.value("SELECT sum(n) FROM o"), "20");
        assert_eq!(server.task("DELETE o FROM o JOIN adults a ON a.id = o.id WHERE 1 = 1").ok()["affected"], 1);
    }
}

#[test]
fn the_rows_of_a_select_are_not_given_as_those_that_its_cte_wrote() {
    for database in super::loaded(&[Engine::Postgres], "CREATE TABLE t (a int); INSERT INTO t VALUES (1), (2), (3)") {
        let server = database.serve("allowed_operations: [SELECT, DELETE]");
        assert_eq!(server.task("WITH one AS (SELECT 1) DELETE FROM t WHERE a = 1").ok()["affected"], 1);
        let reply = server.task("WITH d AS (DELETE FROM t WHERE a > 1 RETURNING a) SELECT count(*) FROM d").ok();
        assert_eq!((&reply["affected"], &reply["rows"]), (&serde_json::Value::Null, &serde_json::json!([[2]])));
    }
}

#[test]
fn a_generated_column_of_the_proposed_row_stays_masked() {
    let script =
        "CREATE TABLE t (id int PRIMARY KEY, secret varchar(99), note text, g text AS (lower(secret)) VIRTUAL);
        INSERT INTO t (id, secret) VALUES (1, 'CANARY')";
    for database in super::loaded(super::MYSQLS, script) {
        let server =
            database.serve(&format!("allowed_operations: [INSERT, UPDATE], {}", super::redacting(&["t.secret"])));
        let upsert = |column| {
            server.task(&format!(
                "INSERT INTO t SET id = 1, secret = 'x', g = DEFAULT ON DUPLICATE KEY UPDATE note = VALUES({column})"
            ))
        };
        upsert("id").ok();
        crate::support::assert_contains(upsert("g").error(), "`t.g` is redacted");
    }
}

#[test]
fn a_table_may_have_a_name_that_means_something_else_in_a_write() {
    let script = "CREATE TABLE excluded (id int PRIMARY KEY, n int); CREATE TABLE directory (id int); INSERT INTO excluded VALUES (1, 1)";
    for database in super::loaded(&[Engine::Postgres], script) {
        let server = database.serve("allowed_operations: [INSERT, UPDATE]");
        server.task("INSERT INTO directory VALUES (1)").ok();
        server.task("INSERT INTO excluded AS e VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = e.n + excluded.n").ok();
        assert_eq!(database.value("SELECT n FROM excluded, directory"), "6");
    }
}
