//! Two properties of seeded random queries. `HEIMDALL_FUZZ_ROUNDS` sets how many there are.

use super::generator::{Generator, Style};
use super::masks::{CLINIC_RULES, clinic};
use super::{Twins, as_text};
use crate::sql::fixtures::{Database, Engine};
use crate::support::Server;

fn statements(style: Style) -> Vec<String> {
    let rounds = std::env::var("HEIMDALL_FUZZ_ROUNDS").map_or(80, |rounds| rounds.parse().unwrap());
    (0..rounds).map(|seed| Generator::new(seed, style).statement()).collect()
}

#[test]
fn twins_give_the_same_replies() {
    for twins in
        Engine::ALL.into_iter().filter_map(|engine| Twins::new(engine, CLINIC_RULES, |twin| clinic(engine, twin)))
    {
        for statements in [Style::Unordered, Style::Hashing].map(statements) {
            let answered = statements
                .iter()
                .filter(|sql| twins.is_repeatable(sql) && !twins.ask(Server::read, sql).is_error)
                .count();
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
