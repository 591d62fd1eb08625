//! The guard in front of real databases. Twins differ only in what is masked or hidden, so a reply that
//! tells them apart has leaked something.

mod added_functions;
mod analytics;
mod cases;
mod chained_writes;
mod changed_constraints;
mod dives;
mod failing_calls;
mod failing_formulas;
mod fences;
mod generated;
mod generator;
mod guesses;
mod hashed_lengths;
mod hashed_types;
mod hidden_keys;
mod hidden_names;
mod hidden_rows;
mod hidden_scans;
mod masks;
mod membership;
mod names;
mod newer_postgres;
mod own_order;
mod plans;
mod positions;
mod revealing_writes;
mod side_doors;
mod sizes;
mod spelling;
mod steered_views;
mod steering;
mod stored_order;
mod strict_mode;
mod view_rules;
mod writes;

use serde_json::Value;
use sha2::{Digest, Sha256};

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

/// Settings that redact each `table.column`.
fn redacting(columns: &[&str]) -> String {
    let rule = |(table, column)| format!("{{ table: {table}, column: {column}, action: redact }}");
    let rules = Vec::from_iter(columns.iter().filter_map(|name| name.split_once('.')).map(rule));
    format!("masking: {{ rules: [{}] }}", rules.join(", "))
}

/// A database with this script run, on each of the engines.
fn loaded(engines: &[Engine], script: &str) -> impl Iterator<Item = Database> {
    let databases = engines.iter().inspect(|engine| println!("on {engine:?}")).copied().filter_map(Database::create);
    databases.inspect(move |database| database.execute(script))
}

const MYSQLS: &[Engine] = &[Engine::MariaDb, Engine::MySql];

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

/// It ends with statistics, so that the system catalogs hold sample values as they do in a live database.
fn shop_schema(engine: Engine, twin: bool) -> String {
    let pieces = include_str!("shop/schema.sql").split('\'').enumerate();
    let is_secret = |at: usize, text: &str| at % 2 == 1 && text.contains("CANARY");
    let pieces = pieces.map(|(at, text)| if twin && is_secret(at, text) { twin_value(at, text) } else { text.into() });
    let script = pieces.collect::<Vec<_>>().join("'");
    match engine {
        Engine::Sqlite => script.replace("TIMESTAMP", "TEXT") + "ANALYZE;\n",
        Engine::Postgres => script + "ANALYZE users, orders, products, payroll;\n",
        Engine::MariaDb | Engine::MySql => {
            let analyze = |table| format!("ANALYZE TABLE {table} /*M! PERSISTENT FOR ALL */;\n");
            let (script, statistics) = (
                script.replace("TIMESTAMP", "DATETIME"),
                ["users", "orders", "products", "payroll"].map(analyze).concat(),
            );
            format!("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;\n{script}{statistics}")
        }
    }
}

/// It differs in length and in order. Equal values stay equal, as hashes would show, but for the redacted addresses.
fn twin_value(place: usize, value: &str) -> String {
    let (seed, domain) =
        if value.contains('@') { ((place % 7).to_string(), "@twin.example") } else { (value.into(), "") };
    let digest = Sha256::digest(seed);
    format!("{}-CANARY{domain}", hex::encode(&digest[1..4 + usize::from(digest[0] % 5)]))
}

const SHOP_MASKS: &str = "masking: { salt: pepper, rules: [
    { table: users, column: email, action: redact }, { table: users, column: ssn, action: redact },
    { table: orders, column: account_id, action: hash }] }";
