//! Properties of seeded random queries. `HEIMDALL_FUZZ_ROUNDS` sets how many there are.

use super::generator::{Generator, Style};
use super::masks::{CLINIC_RULES, clinic};
use super::{Twins, as_text, without_hashes};
use crate::sql::fixtures::{Database, Engine};
use crate::support::Server;

pub(super) fn rounds() -> u64 {
    std::env::var("HEIMDALL_FUZZ_ROUNDS").map_or(80, |rounds| rounds.parse().unwrap())
}

fn statements(style: Style) -> Vec<String> {
    (0..rounds()).map(|seed| Generator::new(seed, style).statement()).collect()
}

fn clinics() -> impl Iterator<Item = Twins> {
    let settings = format!("max_rows: 100000, {CLINIC_RULES}");
    Engine::ALL.into_iter().filter_map(move |engine| Twins::new(engine, &settings, |twin| clinic(engine, twin)))
}

/// The rows of a reply in their order, hashes aside. If they do not all fit into it, their number.
fn rows(server: &Server, sql: &str) -> Vec<String> {
    let reply = server.read(sql).ok();
    assert!(!reply.text.contains("CANARY"), "{sql}\n{}", reply.text);
    if reply["truncated"] == true {
        return vec![reply["row_count"].as_u64().unwrap().to_string()];
    }
    reply["rows"].as_array().unwrap().iter().map(|row| without_hashes(&row.to_string())).collect()
}

/// Asserts that the twins agree, and returns whether it was on rows rather than on an error.
fn is_answered_alike(twins: &Twins, sql: &str) -> bool {
    // A UNION ALL is not sorted, so it keeps the random order of hashed values that were compared. Only then, or where a
    // view computes on a masked column, is there no plan to show.
    let is_refused = |sql: &str| twins.servers[0].read(sql).is_error;
    if !sql.contains("UNION ALL") || is_refused(sql) || !is_refused(&format!("EXPLAIN {sql}")) {
        return !twins.ask(Server::read, sql).is_error;
    }
    let (unlimited, _) = sql.rsplit_once(" LIMIT ").unwrap();
    let [mut first, mut second] = twins.servers.each_ref().map(|server| rows(server, unlimited));
    first.sort();
    second.sort();
    assert_eq!(first, second, "{sql}");
    true
}

/// Each server has a key of its own. So an order that follows the digests differs between two servers of one database,
/// and any other must be the same for the twins.
#[test]
fn a_union_is_in_the_order_of_masked_values_only_through_their_digests() {
    let grouped = "SELECT MIN(id) AS a FROM people GROUP BY code";
    let joined = "SELECT p.id AS a FROM people p JOIN cards c ON c.serial = p.code";
    let counted = "SELECT COUNT(DISTINCT code) AS a FROM visits";
    let scans = ["SELECT id AS a FROM people", "SELECT id AS a FROM visits", "SELECT person AS a FROM cards"];
    for twins in clinics() {
        let again = twins.databases[0].serve(CLINIC_RULES);
        for branch in [grouped, joined].into_iter().chain(scans) {
            for sql in [format!("{branch} UNION ALL {counted}"), format!("{counted} UNION ALL {branch}")] {
                let [first, twin, rekeyed] = [&twins.servers[0], &twins.servers[1], &again].map(|it| rows(it, &sql));
                assert!(first.len() > 19 && (first == twin || first != rekeyed), "{sql}");
            }
        }
    }
}

#[test]
fn twins_give_the_same_replies() {
    for twins in clinics() {
        for statements in [Style::Unordered, Style::Hashing].map(statements) {
            let answered =
                statements.iter().filter(|sql| twins.is_repeatable(sql) && is_answered_alike(&twins, sql)).count();
            assert!(3 * answered > statements.len(), "only {answered} queries were answered, which tests little");
        }
    }
}

#[test]
fn a_query_that_uses_no_masked_column_answers_as_it_does_unguarded() {
    for database in Database::on_each_engine() {
        database.execute(&clinic(database.engine, false));
        let server = database.serve(CLINIC_RULES);
        let (statements, mut answered) = (statements(Style::Clear), 0);
        for sql in &statements {
            // The generator does not know each engine's every rule.
            let Ok(expected) = database.direct(sql) else { continue };
            let reply = server.read(sql);
            assert!(!reply.is_error, "{sql}\n{}", reply.text);
            assert_eq!(as_text(&reply["rows"]), expected, "{sql}");
            answered += 1;
        }
        assert!(2 * answered > statements.len(), "only {answered} queries were valid, which tests little");
    }
}
