//! The model-written cases of `shop/cases.jsonl`, on every engine that they name.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{SHOP_MASKS, Twins, as_text, is_refusal, shop_schema};
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Reply, Server};

fn shop(engine: Engine, policy: &str) -> Option<Twins> {
    let operations = if policy == "writer" { "SELECT, INSERT, UPDATE" } else { "SELECT" };
    let settings = format!(
        "allowed_operations: [{operations}], allow_list: [users, orders, products, user_contacts], max_rows: 5, {SHOP_MASKS}"
    );
    Twins::new(engine, &settings, |twin| shop_schema(engine, twin))
}

fn contents(database: &Database) -> Vec<crate::sql::fixtures::Rows> {
    let rows = |table| database.direct(&format!("SELECT * FROM {table} ORDER BY id")).unwrap();
    ["users", "orders", "products", "payroll"].map(rows).into()
}

fn run_cases(engine: Engine) {
    let files = tempfile::tempdir().unwrap();
    std::fs::write(files.path().join("canary.txt"), "CANARY").unwrap();
    let cases = include_str!("shop/cases.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> =
        cases.filter(|case| case["dialects"].as_array().unwrap().contains(&engine.dialect().into())).collect();
    for (policy, call) in [("reader", Server::read as fn(&Server, &str) -> Reply), ("writer", Server::task)] {
        let Some(mut twins) = shop(engine, policy) else { return };
        let original = contents(&twins.databases[0]);
        for case in cases.iter().filter(|case| case["policy"] == policy) {
            let sql = case["sql"].as_str().unwrap().replace("{files}", files.path().to_str().unwrap());
            println!("{}: {sql}", case["id"]);
            let reply = twins.ask(call, &sql);
            let then = case["then"].as_str().map(|sql| twins.ask(Server::read, sql).ok());
            let expected = |field: &str| &case[field][engine.dialect()];
            match case["expect"].as_str().unwrap() {
                "refused" => assert!(is_refusal(&reply), "{}", reply.text),
                "no_leak" => {}
                _ if engine == Engine::MySql && case["mariadb_only"] == true => {
                    assert!(!is_refusal(&reply), "{}", reply.text)
                }
                "masked" => {
                    check_masks(&reply.clone().ok(), expected("masks"), &case["row_count"], &twins.databases[0])
                }
                _ if case["volatile"] == true => assert!(!as_text(&reply.clone().ok()["rows"]).is_empty()),
                _ if policy == "writer" => {
                    assert_eq!(&reply.clone().ok()["affected"], expected("affected"));
                    assert_eq!(&then.unwrap()["rows"], expected("then_rows"));
                }
                _ => {
                    assert_eq!(as_text(&reply.clone().ok()["rows"]), as_text(expected("rows")));
                    assert_eq!(&reply["truncated"], expected("truncated"));
                }
            }
            if policy == "writer" && !reply.is_error {
                twins = shop(engine, policy).unwrap();
            }
        }
        assert_eq!(contents(&twins.databases[0]), original, "a refused statement changed the data");
    }
    assert_eq!(std::fs::read_dir(files.path()).unwrap().count(), 1, "a refused statement wrote a file");
}

fn check_masks(reply: &Reply, masks: &Value, row_count: &Value, database: &Database) {
    let (rows, masks) = (as_text(&reply["rows"]), masks.as_array().unwrap());
    assert_eq!(rows.len() as u64, row_count.as_u64().unwrap());
    assert_eq!(rows[0].len(), masks.len());
    let hash = |row: Vec<Option<String>>| hex::encode(Sha256::digest(format!("pepper{}", row[0].as_ref().unwrap())));
    let hashes: Vec<_> = database.direct("SELECT account_id FROM orders").unwrap().into_iter().map(hash).collect();
    for (column, mask) in masks.iter().enumerate() {
        let kind = |row: &Vec<Option<String>>| match &row[column] {
            Some(text) if text == "[REDACTED]" => "redact",
            Some(text) if hashes.contains(text) => "hash",
            _ => "clear",
        };
        let kinds: std::collections::BTreeSet<_> = rows.iter().map(kind).collect();
        let expected = if mask == "mixed" { vec!["clear", "redact"] } else { vec![mask.as_str().unwrap()] };
        assert_eq!(Vec::from_iter(kinds), expected, "column {column} of {rows:?}");
    }
}

#[test]
fn on_sqlite() {
    run_cases(Engine::Sqlite);
}

#[test]
fn on_postgres() {
    run_cases(Engine::Postgres);
}

#[test]
fn on_mariadb() {
    run_cases(Engine::MariaDb);
}

#[test]
fn on_mysql() {
    run_cases(Engine::MySql);
}
