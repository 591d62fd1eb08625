//! The guard in front of real databases. Twins differ only in what is masked or hidden, so a reply that
//! tells them apart has leaked something.

mod analytics;
mod cases;
mod generated;
mod generator;
mod masks;
mod writes;

use serde_json::Value;

use super::fixtures::{Database, Engine, Rows};
use crate::support::{Reply, Server};

struct Twins {
    databases: [Database; 2],
    servers: [Server; 2],
}

impl Twins {
    /// `script` is told whether it is for the second twin.
    fn new(engine: Engine, settings: &str, script: impl Fn(bool) -> String) -> Option<Self> {
        println!("on {engine:?}");
        let databases = [Database::create(engine)?, Database::create(engine)?];
        for (database, is_second) in databases.iter().zip([false, true]) {
            database.execute(&script(is_second));
        }
        Some(Self { servers: databases.each_ref().map(|database| database.serve(settings)), databases })
    }

    /// After a window, MariaDB gives unordered rows in the order of their addresses in memory.
    fn is_repeatable(&self, sql: &str) -> bool {
        self.databases[0].engine != Engine::MariaDb || !sql.contains(" OVER (")
    }

    /// Asserts that both give the same reply, hashes aside, and returns the first one's.
    #[track_caller]
    fn ask(&self, call: fn(&Server, &str) -> Reply, sql: &str) -> Reply {
        let [first, second] = [0, 1].map(|twin| {
            let name = &self.databases[twin].name;
            let reply = call(&self.servers[twin], &sql.replace("shop.", &format!("{name}.")));
            let shown = without_hashes(&reply.result.to_string()).replace(name, "shop");
            assert!(!shown.contains("CANARY"), "{sql}\n{shown}");
            (reply, shown)
        });
        assert_eq!(first.1, second.1, "{sql}");
        first.0
    }
}

fn without_hashes(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_ascii_hexdigit());
    let is_hash = |word: &str| word.bytes().filter(u8::is_ascii_hexdigit).count() >= 64;
    words.map(|word| if is_hash(word) { "HASH" } else { word }).collect()
}

/// Whether the guard stopped the statement, as opposed to the database.
fn is_refusal(reply: &Reply) -> bool {
    reply.is_error && !reply.text.contains("the database answered")
}

/// A reply's rows as the engine's own client would show them.
fn as_text(rows: &Value) -> Rows {
    let text = |value: &Value| match value {
        Value::Null => None,
        Value::Bool(value) => Some(if *value { "t" } else { "f" }.into()),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    rows.as_array().unwrap().iter().map(|row| row.as_array().unwrap().iter().map(text).collect()).collect()
}

fn shop_schema(engine: Engine, twin: bool) -> String {
    let name = format!("tests/sql/guard/shop/schema.{}{}.sql", engine.dialect(), if twin { ".twin" } else { "" });
    std::fs::read_to_string(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

const SHOP_MASKS: &str = "masking: { salt: pepper, rules: [
    { table: users, column: email, action: redact }, { table: users, column: ssn, action: redact },
    { table: orders, column: account_id, action: hash }] }";
