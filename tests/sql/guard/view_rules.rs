//! A rule on a view's column covers the hidden column behind it, wherever else that shows.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::loaded;
use crate::sql::fixtures::Engine;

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
        ("lower(email)", "hash", &hash("ann"), gone),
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
fn a_listed_table_and_the_parts_of_a_combination_stay_clear() {
    for (email, listed) in [("n", "v, users"), ("id + n", "v")] {
        let script = format!("{TABLE} CREATE VIEW v AS SELECT id, {email} AS email, n FROM users;");
        for database in loaded(&Engine::ALL, &script) {
            let reply = database.serve(&settings("redact", listed)).read("SELECT * FROM v").ok();
            assert_eq!(reply["rows"], json!([[1, "[REDACTED]", 2]]));
        }
    }
}
