//! The twins differ only in a row that a listed view leaves out of a hidden table.

use serde_json::json;

use super::Twins;
use crate::sql::fixtures::{Database, Engine};
use crate::support::{Server, assert_contains};

const SETTINGS: &str =
    "allowed_operations: [SELECT, INSERT, UPDATE, DELETE], allow_list: [shown, keyless, parsed, teams]";

/// The view's condition is a costly one, so that engines leave it for last.
fn twins(engine: Engine) -> Option<Twins> {
    let open = "(SELECT count(*) FROM grants g WHERE g.id = staff.id) > 0";
    let triggers =
        "CREATE TRIGGER u INSTEAD OF UPDATE ON shown BEGIN UPDATE staff SET n = new.n WHERE id = old.id; END;
        CREATE TRIGGER d INSTEAD OF DELETE ON shown BEGIN DELETE FROM staff WHERE id = old.id; END;";
    Twins::new(engine, SETTINGS, |twin| {
        format!(
            "CREATE TABLE staff (id INTEGER PRIMARY KEY, pay INTEGER, n INTEGER, code VARCHAR(9));
            CREATE TABLE grants (id INTEGER); CREATE TABLE teams (id INTEGER PRIMARY KEY);
            INSERT INTO staff VALUES (1, 1, 0, '1'), (2, {}); INSERT INTO grants VALUES (1); INSERT INTO teams VALUES (1), (2);
            CREATE VIEW shown AS SELECT id, pay, n, code FROM staff WHERE {open};
            CREATE VIEW keyless AS SELECT pay, n FROM staff WHERE {open};
            CREATE VIEW parsed AS SELECT id, {} AS risk FROM staff WHERE {open}; {}",
            if twin { "1, 0, '1'" } else { "2, 0, 'x'" },
            fails_at_two(engine),
            if engine == Engine::Sqlite { triggers } else { "" },
        )
    })
}

fn fails_at_two(engine: Engine) -> &'static str {
    if engine == Engine::Sqlite { "abs(-9223372036854775806 - pay)" } else { "(9223372036854775806 + pay)" }
}

#[test]
fn no_condition_fails_on_a_row_that_a_view_leaves_out() {
    for twins in Engine::ALL.into_iter().filter_map(twins) {
        let engine = twins.databases[0].engine;
        let risk = fails_at_two(engine);
        let mut told = Vec::new();
        for sql in [
            format!("SELECT id FROM shown WHERE {risk} > 0"),
            format!("SELECT id FROM shown WHERE id > 0 AND {risk} > 0"),
            format!("SELECT s.id FROM teams t JOIN shown s ON s.id = t.id AND {risk} > 0"),
            format!("WITH c AS (SELECT id, {risk} AS r FROM shown) SELECT id FROM c WHERE r > 0"),
            format!("SELECT id FROM teams WHERE id IN (SELECT id FROM shown WHERE {risk} > 0)"),
            "SELECT id FROM parsed WHERE risk > 0".into(),
        ] {
            assert_eq!(twins.ask(Server::read, &sql).ok()["rows"], json!([[1]]), "{sql}");
            told.push(twins.databases.each_ref().map(|database| database.direct(&sql).is_ok()));
        }
        assert!(told.contains(&[false, true]), "{told:?}");

        told.clear();
        for sql in [
            format!("UPDATE shown SET n = n + 1 WHERE {risk} > 0"),
            format!("UPDATE teams SET id = id WHERE id IN (SELECT id FROM shown WHERE {risk} > 0)"),
            format!("DELETE FROM shown WHERE id > 0 AND {risk} < 0"),
        ] {
            twins.ask(Server::task, &sql).ok();
            assert_eq!(twins.databases[0].value("SELECT sum(n) FROM staff"), "1", "{sql}");
            let undone = format!("BEGIN; {sql}; ROLLBACK");
            told.push(twins.databases.each_ref().map(|database| match engine {
                Engine::Sqlite => database.sqlite().execute_batch(&undone).is_ok(),
                _ => database.direct(&undone).is_ok(),
            }));
        }
        assert!(told.contains(&[false, true]), "{told:?}");

        // A row that the view does show still fails.
        assert_contains(
            twins
                .ask(Server::read, &format!("SELECT id FROM shown WHERE {risk} + 1 > abs(-9223372036854775807 - pay)"))
                .error(),
            "withheld",
        );
        if engine == Engine::Sqlite {
            continue;
        }
        let reply = twins.ask(Server::task, &format!("UPDATE keyless SET n = 5 WHERE {risk} > 0"));
        assert_contains(reply.error(), "rows that `keyless` leaves out");
        assert_eq!(twins.ask(Server::task, "UPDATE keyless SET n = n + 1 WHERE pay = 1").ok()["affected"], 1);
        let upsert = if engine == Engine::Postgres { "CONFLICT (id) DO UPDATE SET" } else { "DUPLICATE KEY UPDATE" };
        let reply = twins.ask(Server::task, &format!("INSERT INTO shown (n) VALUES (2) ON {upsert} n = 9"));
        assert_contains(reply.error(), "could change rows that `shown` leaves out");
        if engine != Engine::Postgres {
            // In a write, a text that is no number is an error.
            assert_eq!(twins.ask(Server::task, "UPDATE shown SET n = 7 WHERE code = 1").ok()["affected"], 1);
        }
    }
}

#[test]
fn a_write_does_not_find_the_key_of_a_row_that_a_view_leaves_out() {
    let settings = "allowed_operations: [SELECT, INSERT, UPDATE], allow_list: [ours, tasks]";
    for engine in Engine::ALL {
        let script = |twin| {
            let triggers = "CREATE TRIGGER i INSTEAD OF INSERT ON ours BEGIN INSERT INTO staff (id, mail) VALUES (new.id, new.mail); END;
                CREATE TRIGGER u INSTEAD OF UPDATE ON ours BEGIN
                    UPDATE staff SET team = new.team, desk = new.desk, mail = new.mail WHERE id = old.id; END;";
            format!(
                "CREATE TABLE staff (id INTEGER DEFAULT 9 PRIMARY KEY, team INTEGER, desk INTEGER, mail VARCHAR(9) UNIQUE, n INTEGER,
                    UNIQUE (team, desk));
                CREATE TABLE tasks (id INTEGER, owner INTEGER, FOREIGN KEY (owner) REFERENCES staff (id));
                INSERT INTO staff VALUES (1, 1, 1, 'a', 0), ({}, 0); INSERT INTO tasks VALUES (2, 1);
                CREATE VIEW ours AS SELECT * FROM staff WHERE team = 1; {}",
                if twin { "3, 3, 3, 'c'" } else { "2, 2, 1, 'b'" },
                if engine == Engine::Sqlite { triggers } else { "" },
            )
        };
        let Some(twins) = Twins::new(engine, settings, script) else { continue };
        for (sql, refusal) in [
            ("INSERT INTO ours (id) VALUES (2)", "`id` could collide with a row that `ours` leaves out"),
            ("UPDATE ours SET mail = 'b' WHERE id = 1", "`mail` could collide"),
            ("UPDATE ours SET team = 2 WHERE id = 1", "`team` could collide"),
            ("INSERT INTO tasks VALUES (5, 2)", "the foreign key on `owner` could reveal rows that `ours` leaves out"),
            ("INSERT INTO tasks SELECT 5, id + 1 FROM ours", "the foreign key on `owner`"),
            ("INSERT INTO tasks SELECT 5, id FROM ours UNION SELECT 5, id FROM tasks", "the foreign key on `owner`"),
            ("UPDATE tasks SET owner = id WHERE id = 2", "the foreign key on `owner`"),
        ] {
            assert_contains(twins.ask(Server::task, sql).error(), refusal);
            let undone = format!("BEGIN; {sql}; ROLLBACK");
            let [first, second] = twins.databases.each_ref().map(|database| match engine {
                Engine::Sqlite => {
                    database.sqlite().execute_batch(&format!("PRAGMA foreign_keys = on; {undone}")).is_ok()
                }
                _ => database.direct(&undone).is_ok(),
            });
            assert_ne!(first, second, "{sql}");
        }
        for sql in [
            "UPDATE ours SET desk = 3, n = 1 WHERE id = 1",
            "INSERT INTO ours (n) VALUES (1)",
            "INSERT INTO tasks SELECT 5, id FROM ours WHERE id = 1",
            "UPDATE tasks SET owner = NULL WHERE id = 2",
            "UPDATE tasks SET owner = (SELECT id FROM ours WHERE id = 1) WHERE id = 2",
        ] {
            twins.ask(Server::task, sql).ok();
        }
    }
}

#[test]
fn a_comparison_does_not_steer_a_view_to_a_row_that_it_fails_on() {
    for engine in Engine::ALL {
        let script = |twin| {
            format!(
                "CREATE TABLE staff (id INTEGER PRIMARY KEY, pay INTEGER, n INTEGER); CREATE INDEX by_n ON staff (n);
                INSERT INTO staff VALUES (1, 1, 0), (2, 2, {}); CREATE VIEW shown AS SELECT * FROM staff WHERE {} > 0;",
                if twin { 6 } else { 5 },
                fails_at_two(engine)
            )
        };
        let Some(twins) = Twins::new(engine, SETTINGS, script) else { continue };
        let sql = "SELECT id FROM shown WHERE n = 5";
        assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_ok()), [false, true]);
        assert_contains(twins.ask(Server::read, sql).error(), "withheld");
        assert_contains(twins.ask(Server::task, "DELETE FROM shown WHERE n = 5").error(), "the condition of `shown`");
        twins.databases.iter().for_each(|database| database.execute("DELETE FROM staff WHERE id = 2"));
        assert_eq!(twins.ask(Server::read, "SELECT id FROM shown WHERE n = 0").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn a_comparison_does_not_steer_what_a_view_computes_before_it_filters() {
    for database in Database::on_each_engine().filter(|database| database.engine != Engine::Sqlite) {
        let (engine, risk) = (database.engine, fails_at_two(database.engine));
        let rated = format!("SELECT id, n, shown, {risk} AS risk FROM staff");
        let mut views = vec![
            format!("SELECT x.* FROM ({}) x JOIN teams ON teams.id = x.id", rated.replace("SELECT", "SELECT DISTINCT")),
            format!(
                "SELECT x.* FROM ({rated} UNION ALL SELECT id, id, id, id FROM teams) x JOIN teams ON teams.id = x.id"
            ),
            "SELECT * FROM ranked WHERE shown = 1".into(),
            "SELECT * FROM apart WHERE EXISTS (SELECT 1 FROM teams WHERE id + 0 = apart.id OR id = apart.shown)".into(),
        ];
        let apart = if engine == Engine::Postgres {
            "VIEW apart WITH (security_barrier)"
        } else {
            "ALGORITHM = TEMPTABLE VIEW apart"
        };
        database.execute(&format!(
            "CREATE TABLE staff (id INTEGER PRIMARY KEY, pay INTEGER, n INTEGER, shown INTEGER); CREATE INDEX by_n ON staff (n);
            INSERT INTO staff VALUES (1, 1, 0, 1), (2, 2, 77, 0); CREATE TABLE teams (id INTEGER); INSERT INTO teams VALUES (1);
            CREATE VIEW ranked AS SELECT id, n, shown, {risk} AS risk, rank() OVER (PARTITION BY n ORDER BY id) AS k FROM staff;
            CREATE {apart} AS {rated}; CREATE VIEW rated AS {rated}; CREATE VIEW layered AS SELECT * FROM rated WHERE shown = 1;"
        ));
        if engine == Engine::Postgres {
            database.execute(&format!("CREATE VIEW sorted AS {rated} ORDER BY 4"));
            views.push("SELECT * FROM sorted WHERE id IN (SELECT id FROM teams)".into());
            let counted = "SELECT id, n, 1 / (count(*) - 1) AS risk FROM staff GROUP BY id";
            views.push(format!("SELECT x.* FROM ({counted}) x JOIN teams ON teams.id = x.id"));
        } else {
            database
                .execute("CREATE TABLE keyed (id INTEGER PRIMARY KEY); INSERT INTO keyed VALUES (1), (3), (4), (5)");
            views.push(format!(
                "SELECT staff.id, n, {risk} AS risk FROM staff JOIN keyed ON keyed.id = staff.id ORDER BY risk"
            ));
            views.push(format!("{rated} EXCEPT SELECT id, n, shown, 0 FROM staff WHERE shown = 0"));
        }
        if engine == Engine::MySql {
            database.execute(&format!(
                "CREATE TABLE older LIKE staff; INSERT INTO older SELECT * FROM staff; ALTER TABLE older ADD risk BIGINT AS {risk}"
            ));
            views.push("SELECT * FROM older WHERE shown > 0".into());
        }
        for view in views {
            database.execute(&format!("DROP VIEW IF EXISTS v; CREATE VIEW v AS {view}"));
            let sql = |guess| format!("SELECT risk FROM v WHERE n IN ({guess}, 99)");
            assert_eq!([77, 78].map(|guess| database.direct(&sql(guess)).is_ok()), [false, true], "{view}");
            let server = database.serve("allow_list: [v]");
            assert_eq!(server.read(&sql(77)).text, server.read(&sql(78)).text, "{view}");
        }
        let server = database.serve("allow_list: [layered], allowed_operations: [SELECT, UPDATE]");
        assert_eq!(server.read("SELECT risk FROM layered WHERE n = 77").ok()["rows"], json!([]));
        assert_eq!(server.task("UPDATE layered SET n = 3 WHERE id = 1").ok()["affected"], 1);
    }
}

#[test]
fn no_condition_fails_on_a_row_that_a_function_leaves_out() {
    let script = |twin| {
        format!(
            "CREATE TABLE staff (id int, pay int); CREATE TABLE teams (id int);
            INSERT INTO staff VALUES (1, 1), (2, {}); INSERT INTO teams VALUES (1);
            CREATE FUNCTION shown(least_id int) RETURNS SETOF staff STABLE LANGUAGE sql AS
                'SELECT * FROM staff WHERE id >= least_id AND (SELECT count(*) FROM teams t WHERE t.id = staff.id) > 0';",
            if twin { 1 } else { 2 }
        )
    };
    let Some(twins) = Twins::new(Engine::Postgres, "allow_list: [teams], allowed_functions: [shown]", script) else {
        return;
    };
    for sql in [
        "SELECT id FROM shown(0) WHERE 1 / (2 - pay) > 0",
        "SELECT a FROM shown(0) AS s (a, b) WHERE 1 / (2 - b) > 0",
        "SELECT n FROM teams t, LATERAL shown(t.id) s (n) WHERE 1 / (2 - pay) > 0",
    ] {
        assert_eq!(twins.databases.each_ref().map(|database| database.direct(sql).is_ok()), [false, true], "{sql}");
        assert_eq!(twins.ask(Server::read, sql).ok()["rows"], json!([[1]]), "{sql}");
    }
}

#[test]
fn a_search_through_a_fence_is_refused_clearly() {
    for engine in [Engine::Sqlite, Engine::MariaDb, Engine::MySql] {
        let Some(database) = Database::create(engine) else { continue };
        let (table, search) = match engine {
            Engine::Sqlite => ("VIRTUAL TABLE notes USING fts5 (id, body)", "body MATCH 'apple'"),
            _ => ("TABLE notes (id INTEGER, body TEXT, FULLTEXT (body))", "MATCH (body) AGAINST ('apple')"),
        };
        database.execute(&format!(
            "CREATE {table}; INSERT INTO notes VALUES (1, 'apple'), (2, 'apple');
            CREATE VIEW shown AS SELECT id, body FROM notes WHERE id = 1;"
        ));
        let sql = format!("SELECT id FROM shown WHERE {search}");
        assert_contains(database.serve("allow_list: [shown]").read(&sql).error(), "MATCH cannot reach its index");
        assert_eq!(database.serve("allow_list: [shown, notes]").read(&sql).ok()["rows"], json!([[1]]));
    }
}

#[test]
fn an_ordinary_condition_leaves_a_view_writable() {
    for database in Database::on_each_engine() {
        database.execute(
            "CREATE TABLE staff (id INTEGER PRIMARY KEY, n INTEGER, code VARCHAR(9), since TIMESTAMP NULL);
            INSERT INTO staff VALUES (1, 2, 'Ab', '2020-01-01 00:00:00');
            CREATE VIEW shown AS SELECT id, n, n * 2 AS twice FROM staff WHERE lower(code) LIKE 'a%' AND code IN ('Ab', 'c')
                AND n > 1.5 AND since < CURRENT_TIMESTAMP AND coalesce(n, 0) <> 1 + 2;",
        );
        if database.engine == Engine::Sqlite {
            database.execute("CREATE TRIGGER u INSTEAD OF UPDATE ON shown BEGIN UPDATE staff SET n = new.n; END");
        }
        database.serve(SETTINGS).task("UPDATE shown SET n = 7 WHERE id = 1").ok();
        assert_eq!(database.value("SELECT n FROM staff"), "7");
    }
}

#[test]
fn a_virtual_column_that_fails_on_a_hidden_row_does_so_whatever_the_caller_asks() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(
        r#"CREATE TABLE w (id INTEGER PRIMARY KEY, pay INTEGER, doc TEXT); CREATE INDEX by_pay ON w (pay);
        INSERT INTO w VALUES (1, 90, '{"r": 10}'), (2, 77, 'oops');
        ALTER TABLE w ADD rate GENERATED ALWAYS AS (json_extract(doc, '$.r')) VIRTUAL;
        CREATE VIEW v AS SELECT id, pay FROM w WHERE rate > 9;"#,
    );
    let sql = |guess| format!("SELECT id FROM v WHERE pay > {guess}");
    assert_eq!([76, 77].map(|guess| database.direct(&sql(guess)).is_ok()), [false, true]);
    let server = database.serve("allow_list: [v]");
    assert_eq!(server.read(&sql(76)).error(), server.read(&sql(77)).error());
    for (table, may_fail) in [("STRICT", true), ("", false)] {
        database.execute(&format!("DROP VIEW v; DROP TABLE w; CREATE TABLE w (id INTEGER PRIMARY KEY, pay INTEGER, doc TEXT, rate INT AS (lower(doc))) {table};
            CREATE VIEW v AS SELECT id, pay FROM w WHERE rate > 9;"));
        let update =
            database.serve("allow_list: [v], allowed_operations: [UPDATE]").task("UPDATE v SET pay = 1 WHERE id = 1");
        assert_eq!(update.text.contains("could fail on a row"), may_fail, "{}", update.text);
    }
}

#[test]
fn a_virtual_column_that_cannot_fail_costs_a_view_nothing() {
    for database in [Engine::MySql, Engine::MariaDb].into_iter().filter_map(Database::create) {
        database.execute(
            "CREATE TABLE w (id INTEGER PRIMARY KEY, n INTEGER, state VARCHAR(9), is_on INTEGER AS (state = 'on') VIRTUAL,
                rate INTEGER AS (9 / n) VIRTUAL);
            INSERT INTO w (id, n, state) VALUES (1, 1, 'on'); CREATE VIEW v AS SELECT id, n FROM w WHERE is_on = 1;
            CREATE VIEW rated AS SELECT id, n FROM w WHERE rate > 1;",
        );
        let server = database.serve("allow_list: [v, rated], allowed_operations: [SELECT, UPDATE]");
        assert_eq!(server.task("UPDATE v SET n = 3 WHERE id = 1").ok()["affected"], 1);
        assert_contains(server.task("UPDATE rated SET n = 1 WHERE id = 1").error(), "rated");
    }
}

#[test]
fn a_comparison_does_not_steer_a_row_policy_or_a_cast_to_json() {
    for database in [Engine::Postgres, Engine::MySql].into_iter().filter_map(Database::create) {
        let name = &database.name;
        database.execute(
            "CREATE TABLE staff (id int, n int, doc varchar(9)); CREATE INDEX by_n ON staff (n);
            INSERT INTO staff VALUES (1, 0, '1'), (2, 77, 'oops')",
        );
        database.execute(&match database.engine {
            Engine::MySql => "CREATE VIEW v AS SELECT id, n FROM staff WHERE CAST(doc AS JSON) = 1".into(),
            _ => format!(
                "ALTER TABLE staff ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON staff USING (doc::int = 1);
                CREATE ROLE {name}; GRANT SELECT ON staff TO {name}; CREATE VIEW v AS SELECT id, n FROM staff;
                ALTER VIEW v OWNER TO {name}"
            ),
        });
        let sql = |guess| format!("SELECT id FROM v WHERE n = {guess}");
        assert_eq!([77, 78].map(|guess| database.direct(&sql(guess)).is_ok()), [false, true]);
        let server = database.serve("allow_list: [v]");
        assert_eq!(server.read(&sql(77)).error(), server.read(&sql(78)).error());
    }
}

#[test]
fn a_summary_by_month_takes_comparisons_inside() {
    for database in Database::on_each_engine() {
        let month = match database.engine {
            Engine::Postgres => "date_trunc('month', d)::date",
            Engine::Sqlite => "strftime('%Y-%m', d)",
            _ => "date_format(d, '%Y-%m')",
        };
        database.execute(&format!(
            "CREATE TABLE o (c int, pay int, d date); INSERT INTO o VALUES (7, 1, '2020-01-01'), (8, 2, '2020-01-01');
            CREATE VIEW v AS SELECT c, {month} AS m, max({}) AS risk FROM o WHERE c > 0 GROUP BY 1, 2",
            fails_at_two(database.engine)
        ));
        let server = database.serve("allow_list: [v]");
        server.read("SELECT risk FROM v WHERE c = 7").ok();
        assert_contains(server.read("SELECT risk FROM v WHERE c = 8").error(), "withheld");
    }
}

#[test]
fn a_comparison_does_not_steer_postgres_to_a_document_a_pattern_or_a_unit() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        r#"CREATE TABLE staff (id int, n int, doc json, pats text[], unit text, at timestamp); INSERT INTO staff VALUES
        (1, 0, '{"a": 1}', '{x}', 'day', now()), (2, 77, '{"b": "\u0000"}', ARRAY[ARRAY['x\']], 'oops', now())"#,
    );
    for test in [
        "doc ->> 'a' = '1'",
        "'x1' LIKE ANY (pats)",
        "date_trunc(unit, at) = at",
        "date_trunc('day', now(), unit) = at",
        "pats || '{{{a}}}'::text[] = pats",
    ] {
        database.execute(&format!("CREATE OR REPLACE VIEW v AS SELECT id, n FROM staff WHERE id = 1 OR {test}"));
        let server = database.serve("allow_list: [v], allowed_operations: [SELECT, DELETE]");
        assert_contains(server.task("DELETE FROM v WHERE n = 77").error(), "could fail on a row");
        assert_eq!(
            server.read("SELECT id FROM v WHERE n = 77").text,
            server.read("SELECT id FROM v WHERE n = 78").text
        );
    }
}

#[test]
fn a_plain_policy_or_pattern_leaves_a_view_writable() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE TABLE docs (id int, title text, org int); INSERT INTO docs VALUES (1, 'ab', 1); CREATE TABLE members (org int);
        ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE SCHEMA api;
        CREATE POLICY p ON docs USING (EXISTS (SELECT 1 FROM members m WHERE m.org = docs.org));
        CREATE VIEW api.docs AS SELECT * FROM public.docs WHERE title LIKE ANY (ARRAY['a%', 'b%'])",
    );
    let server = database.serve("allow_list: [api.docs], allowed_operations: [UPDATE]");
    assert_eq!(server.task("UPDATE api.docs SET id = 2 WHERE id = 1").ok()["affected"], 1);
}

#[test]
fn no_name_of_the_callers_stands_in_for_a_constant_of_a_sqlite_view() {
    let script = r#"CREATE TABLE u (shown int, state text, name text); INSERT INTO u VALUES (1, 'open', 'ann'), (0, 'sealed', 'bob');
        CREATE VIEW v AS SELECT name FROM u WHERE shown = true; CREATE VIEW quoted AS SELECT name FROM u WHERE state = "open""#;
    for database in super::loaded(&[Engine::Sqlite], script) {
        let server = database.serve("allow_list: [v, quoted]");
        for (sql, refusal) in [
            (r#"SELECT 0 AS "true" WHERE (SELECT name FROM v) = 'bob'"#, "named `true` or `false`"),
            ("SELECT 1 FROM (SELECT 'sealed' AS open) WHERE (SELECT name FROM quoted) = 'bob'", "use a join"),
        ] {
            assert_eq!(database.direct(sql).unwrap().len(), 1);
            assert_contains(server.read(sql).error(), refusal);
        }
        assert_eq!(server.read("SELECT (SELECT name FROM v), name FROM v").ok()["rows"][0][0], "ann");
        assert_eq!(server.read("SELECT name FROM quoted").ok()["rows"][0][0], "ann");
    }
}

#[test]
fn a_bare_computed_column_runs_on_no_hidden_row() {
    for engine in Engine::ALL {
        let formula = match engine {
            Engine::Sqlite => "json_extract(meta, '$.a')",
            Engine::Postgres => "total / qty",
            _ => "exp(1000 * (1 - qty))",
        };
        let script = |twin| {
            let (total, stored) =
                (if twin { 9 } else { 90 }, "INSERT INTO orders VALUES (1, 1, 10, 1, '1'), (3, 1, 10, 1, '1')");
            let (column, unit) = match engine {
                Engine::Sqlite => (format!("ALTER TABLE orders ADD unit AS ({formula});"), "unit"),
                _ => (String::new(), formula),
            };
            format!(
                "CREATE TABLE teams (id int PRIMARY KEY); INSERT INTO teams VALUES (1), (2);
                CREATE TABLE mine (tenant int PRIMARY KEY); INSERT INTO mine VALUES (1), (3), (4);
                CREATE TABLE orders (id int PRIMARY KEY, tenant int NOT NULL, total int, qty int, meta text);
                {stored}, (2, 2, {total}, 0, 'oops'); {column}
                CREATE VIEW v AS SELECT id, total, {unit} AS unit FROM orders o
                WHERE EXISTS (SELECT 1 FROM mine m WHERE m.tenant = o.tenant)"
            )
        };
        let settings = "allow_list: [teams, v], allowed_operations: [SELECT, UPDATE]";
        let Some(twins) = Twins::new(engine, settings, script) else { continue };
        let mut probes = vec!["SELECT unit, count(*) FROM teams", "SELECT 1 FROM (SELECT DISTINCT unit FROM teams) x"];
        probes.truncate(if engine == Engine::MariaDb { 1 } else { 2 });
        probes.extend((engine == Engine::Postgres).then_some("SELECT v, count(*) FROM teams"));
        for probe in probes {
            let filter = format!("WHERE id = 2 AND total > 50 AND EXISTS ({probe})");
            twins.ask(Server::read, &format!("SELECT id FROM v {filter}")).ok();
            if engine != Engine::Sqlite {
                assert_eq!(
                    twins.ask(Server::task, &format!("UPDATE v SET total = total {filter}")).ok()["affected"],
                    0
                );
            }
        }
    }
}
