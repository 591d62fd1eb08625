//! MySQL and MariaDB count index entries to choose a plan. The twins differ only in the values of hidden rows, and their
//! statistics are the same.

use super::Twins;
use crate::sql::fixtures::Engine;
use crate::support::{Server, assert_contains};

const ENGINES: [Engine; 2] = [Engine::MariaDb, Engine::MySql];
const SETTINGS: &str = "allowed_operations: [SELECT, INSERT, UPDATE], allow_list: [v, k, z, log]";

/// Rows 1 and 2 come in one order by `pay`, and in the other by `grade`. Forty hidden rows have the secret pay.
fn twins(engine: Engine, pay_index: &str, shown: &str) -> Option<Twins> {
    Twins::new(engine, SETTINGS, |twin| {
        let secret = if twin { 7000 } else { 5000 };
        let hidden = (100..140).map(|id| format!(", ({id}, {secret}, {id}, 0, 5)"));
        let others = (200..900).map(|id| format!(", ({id}, -{id}, {id}, 1, 1)"));
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, pay int, grade int, shown int, level int, gone int, n int DEFAULT 0,
                {pay_index}, KEY (grade));
            INSERT INTO t (id, pay, grade, shown, level) VALUES (1, 20, 1, 1, 5), (2, 10, 2, 1, 5){};
            CREATE TABLE k (id int PRIMARY KEY, x int); INSERT INTO k VALUES (1, 4000), (2, 6000), (3, 8000);
            CREATE TABLE log (id int); ANALYZE TABLE t, k; CREATE VIEW v AS SELECT id, pay, grade, n FROM t WHERE {shown};",
            hidden.chain(others).collect::<String>()
        )
    })
}

const GRADES: &str = "grade IN (1, 2, 3, 4, 5, 6, 7, 8)";

/// Asks with each guess for `@`. Unguarded, some guess has to tell the twins apart.
fn sweep(twins: &Twins, setting: &str, sql: &str) {
    let mut told = false;
    for guess in ["4000", "5000", "6000", "7000"] {
        let sql = sql.replace('@', guess);
        let [first, second] = twins.databases.each_ref().map(|it| it.direct(&format!("{setting}{sql}")).unwrap());
        told |= first != second;
        twins.ask(Server::read, &sql).ok();
    }
    assert!(told, "{sql}");
}

#[test]
fn the_order_of_an_answer_does_not_tell_where_hidden_values_lie() {
    for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, "KEY (pay)", "shown = 1")) {
        for filter in [
            "pay BETWEEN 0 AND @",
            "pay > 0 AND pay <= @",
            "NOT (pay < 0 OR pay > @)",
            "pay > 0 AND pay <> @",
            "pay IN (10, 20, @)",
            "(pay = 10 OR pay = 20 OR pay = @)",
        ] {
            for items in ["id, n", "group_concat(id + n)"] {
                sweep(&twins, "", &format!("SELECT {items} FROM v WHERE {filter} AND {GRADES}"));
            }
        }
        for sql in [
            format!("SELECT * FROM (SELECT * FROM v) s WHERE pay BETWEEN 0 AND @ AND {GRADES} LIMIT 1"),
            format!("SELECT v.* FROM k JOIN v ON pay BETWEEN 0 AND k.x WHERE k.id = 2 AND {GRADES}"),
        ] {
            sweep(&twins, "", &sql);
        }
    }
}

#[test]
fn an_equality_is_not_counted_along_with_a_views_own_range() {
    for (index, shown) in [
        ("KEY (pay, level)", "shown = 1 AND level > 0"),
        ("KEY (pay)", "shown = 1 AND id < 999"),
        ("UNIQUE (pay, gone)", "shown = 1 AND gone IS NULL"),
    ] {
        for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, index, shown)) {
            let sql = format!("SELECT id, n FROM v WHERE pay IN (10, 20, @) AND {GRADES}");
            sweep(&twins, "SET eq_range_index_dive_limit = 1;", &sql);
        }
    }
}

#[test]
fn the_row_that_a_write_picks_does_not_tell_where_hidden_values_lie() {
    for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, "KEY (pay)", "shown = 1")) {
        for filter in ["pay BETWEEN 0 AND 6000", "pay IN (10, 20, 5000)"] {
            for (write, read) in [
                ("UPDATE v SET n = n + 1 WHERE @ LIMIT 1", "SELECT id FROM v WHERE n > 0 ORDER BY id"),
                ("INSERT INTO log SELECT id FROM v WHERE @ LIMIT 1", "SELECT id FROM log"),
                ("UPDATE k JOIN v ON @ SET x = v.id + n WHERE k.id = 1", "SELECT x FROM k WHERE id = 1"),
            ] {
                let write = write.replace('@', &format!("{filter} AND {GRADES}"));
                let undone = format!("BEGIN; {write}; {read}; ROLLBACK");
                let [first, second] = twins.databases.each_ref().map(|database| database.direct(&undone).unwrap());
                assert_ne!(first, second, "{write}");
                twins.ask(Server::task, &write).ok();
                twins.ask(Server::read, read).ok();
                twins.databases.iter().for_each(|it| it.execute("UPDATE t SET n = 0; DELETE FROM log"));
            }
        }
    }
}

fn on_both(twins: &Twins, script: &str) {
    twins.databases.iter().for_each(|database| database.execute(script));
}

#[test]
fn no_range_travels_to_a_written_view() {
    for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, "KEY (pay)", "shown = 1")) {
        on_both(
            &twins,
            "DROP TABLE k; CREATE TABLE k (id int PRIMARY KEY, x int, y int); INSERT INTO k VALUES (1, 10, 10), (2, 20, 20), (3, 0, 1);
            CREATE TABLE z (id int PRIMARY KEY, x int); INSERT INTO z VALUES (1, 0); ANALYZE TABLE k;",
        );
        let mut joins = vec![
            "STRAIGHT_JOIN (SELECT x FROM k WHERE x = y AND y BETWEEN 0 AND 6000) d ON v.pay = d.x",
            "STRAIGHT_JOIN (SELECT x AS pay FROM k WHERE x = y AND y BETWEEN 0 AND 6000) d USING (pay)",
            "STRAIGHT_JOIN (SELECT x FROM k WHERE x BETWEEN 0 AND 6000) d ON v.pay = d.x",
        ];
        if twins.databases[0].engine == Engine::MySql {
            joins.push("STRAIGHT_JOIN LATERAL (SELECT x FROM k WHERE v.pay BETWEEN 0 AND 6000) d");
        }
        for join in joins {
            let write = format!("UPDATE z STRAIGHT_JOIN v {join} SET z.x = v.id, v.n = 0 WHERE {GRADES}");
            assert_eq!(twins.ask(Server::task, &write).ok()["affected"], 3, "{write}");
            let [first, second] = twins.databases.each_ref().map(|it| it.direct("SELECT x FROM z").unwrap());
            assert_eq!(first, second, "{write}");
            on_both(&twins, "UPDATE z SET x = 0");
        }
    }
}

#[test]
fn an_equality_means_the_same_inside_a_fence() {
    let script = |_| {
        "CREATE TABLE t (id int PRIMARY KEY, day date, at time, size enum('s', 'l'), n int); CREATE TABLE g (id int);
        INSERT INTO t VALUES (1, '2020-01-01', '10:00', 'l', 0), (2, '2020-01-01', '10:00', 'l', 0); INSERT INTO g VALUES (1);
        CREATE VIEW v AS SELECT * FROM t WHERE EXISTS (SELECT 1 FROM g WHERE g.id = t.id);"
            .to_owned()
    };
    for twins in ENGINES.into_iter().filter_map(|engine| Twins::new(engine, SETTINGS, script)) {
        let read = twins.ask(Server::read, "SELECT id FROM v WHERE day = 20200101 AND at IN ('10:00') AND size = 2");
        assert_eq!(read.ok()["rows"], serde_json::json!([[1]]));
        let write = "UPDATE v SET n = 1 WHERE day = '2020-01-01' AND (id = 1 OR id = 2) AND abs(n) = 0";
        assert_eq!(twins.ask(Server::task, write).ok()["affected"], 1);
    }
}

/// The order of its answer shows how many rows the planner expects of `rows`.
fn weighing(rows: &str, others: usize) -> String {
    let others: String = (2..=others).map(|id| format!(" UNION ALL SELECT {id}")).collect();
    format!("SELECT p.id, u.i FROM (SELECT 1 AS i UNION ALL SELECT 2 UNION ALL {rows}) u, (SELECT 1 AS id{others}) p")
}

#[test]
fn the_planner_reads_no_row_that_a_join_hides() {
    let script = |twin| {
        let members: String = (2..2000).map(|id| format!(", ({id}, 2, 0)")).collect();
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, pay int, team int); INSERT INTO t VALUES (1, 10, 1), (2, 20, 1), (3, {}, 2);
            CREATE TABLE g (id int PRIMARY KEY, team int, ok int, KEY (team)); INSERT INTO g VALUES (1, 1, 1){members};
            ANALYZE TABLE t, g; CREATE VIEW v AS SELECT t.id, pay FROM t JOIN g ON g.team = t.team WHERE ok = 1;
            CREATE VIEW z AS SELECT id, pay FROM t WHERE team IN (SELECT team FROM g WHERE ok = 1);
            CREATE TABLE k (id int PRIMARY KEY); INSERT INTO k VALUES (1), (3);",
            if twin { 7000 } else { 5000 }
        )
    };
    for twins in ENGINES.into_iter().filter_map(|engine| Twins::new(engine, SETTINGS, script)) {
        sweep(&twins, "", &weighing("SELECT id FROM v WHERE id = 3 AND pay = @", 3));
        for rows in [
            "v WHERE id IN (3) AND pay <= 6000",
            "z WHERE 3 = id AND pay <= 6000",
            "v WHERE (id = 3 OR id = NULL) AND pay = 5000",
            "v JOIN k USING (id) WHERE k.id = 3 AND pay = 5000",
        ] {
            twins.ask(Server::read, &weighing(&format!("SELECT id FROM {rows}"), 3)).ok();
        }
        let read = twins.ask(Server::read, "SELECT pay FROM v WHERE (id = 2 OR id IN (3, 4)) AND 20 = pay").ok();
        assert_eq!(read["rows"], serde_json::json!([[20]]));
        assert_eq!(twins.ask(Server::task, "UPDATE v SET pay = 11 WHERE id = 1 OR id = 3").ok()["affected"], 1);
        let joined = twins.ask(Server::task, "UPDATE v JOIN k ON k.id = v.id SET pay = 12 WHERE k.id = 3");
        assert_contains(joined.error(), "read the keys first");
    }
}

#[test]
fn the_planner_tries_no_condition_on_a_row_that_the_view_names() {
    let script = |twin| {
        let members: String = (2..2000).map(|id| format!(", ({id}, 7, 0)")).collect();
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, pay int); INSERT INTO t VALUES (7, {}), (8, 10);
            CREATE TABLE g (id int PRIMARY KEY, team int, ok int, KEY (team)); INSERT INTO g VALUES (1, 8, 1){members};
            CREATE TABLE k (id int PRIMARY KEY); INSERT INTO k VALUES (1), (2), (3); ANALYZE TABLE t, g;",
            if twin { 7000 } else { 5000 }
        )
    };
    let view =
        |rest| format!("CREATE OR REPLACE VIEW v AS SELECT g.id, pay FROM t JOIN g ON g.team = t.id {rest} AND ok = 1");
    // It fails unless the planner finds that there are no rows.
    let probe = "SELECT 1 FROM (SELECT exp(id * 1000) AS a FROM k LIMIT 9) d STRAIGHT_JOIN";
    for twins in ENGINES.into_iter().filter_map(|engine| Twins::new(engine, SETTINGS, script)) {
        for rest in ["WHERE t.id = 7", "WHERE g.team IN (7)", "JOIN (SELECT 7 AS team) s USING (team) WHERE 1"] {
            on_both(&twins, &view(rest));
            for filter in ["pay <= 6000", "pay = 5000", "pay IN (1, 5000)"] {
                let weighed = weighing(&format!("SELECT id FROM v WHERE {filter}"), 3);
                if twins.databases[0].engine == Engine::MariaDb && rest == "WHERE t.id = 7" {
                    let [first, second] = twins.databases.each_ref().map(|it| it.direct(&weighed).unwrap());
                    assert_ne!(first, second, "{weighed}");
                }
                twins.ask(Server::read, &weighed).ok();
                twins.ask(Server::read, &format!("{probe} v WHERE {filter}"));
            }
        }
        on_both(&twins, &view("WHERE t.id = 8"));
        let read = twins.ask(Server::read, "SELECT pay FROM v WHERE (id = 1 OR id = 2) AND pay < 11").ok();
        assert_eq!(read["rows"], serde_json::json!([[10]]));
        for (filter, affected) in [("pay > 10 OR id = 2", 0), ("id = 1 AND pay < 11", 1)] {
            assert_eq!(
                twins.ask(Server::task, &format!("UPDATE v SET pay = 11 WHERE {filter}")).ok()["affected"],
                affected
            );
        }
    }
}

#[test]
fn a_unique_column_in_one_branch_of_a_union_names_no_row_in_the_other() {
    let Some(twins) = twins(Engine::MariaDb, "KEY (pay, level)", "shown = 1") else { return };
    on_both(
        &twins,
        "CREATE TABLE f (id int PRIMARY KEY, pay int UNIQUE, n int); INSERT INTO f VALUES (1, 5000, 1), (2, 7000, 1); ANALYZE TABLE f;
        CREATE VIEW z AS SELECT id, pay, n FROM f UNION ALL SELECT id, pay, n FROM t WHERE shown = 1 AND level > 0;",
    );
    sweep(&twins, "SET eq_range_index_dive_limit = 1;", &weighing("SELECT n FROM z WHERE pay = @", 6));
}

#[test]
fn an_equality_is_not_counted_in_an_index_without_statistics() {
    let Some(twins) = twins(Engine::MariaDb, "KEY (gone)", "shown = 1") else { return };
    on_both(
        &twins,
        "ALTER TABLE t ENGINE = MEMORY, DROP KEY grade, ADD KEY (grade) USING BTREE, ADD KEY (pay) USING BTREE",
    );
    sweep(
        &twins,
        "SET eq_range_index_dive_limit = 1;",
        &format!("SELECT id, n FROM v WHERE pay IN (10, 20, @) AND {GRADES}"),
    );
}

#[test]
fn a_joined_write_uses_the_primary_key_or_is_refused() {
    for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, "KEY (pay, level)", "shown = 1 AND level > 0")) {
        on_both(
            &twins,
            "CREATE TABLE z (id int PRIMARY KEY, x int); INSERT INTO z VALUES (1, 300), (2, 2), (3, 1); ANALYZE TABLE z;",
        );
        let by_key = "UPDATE v JOIN z ON v.id = z.x SET n = 1 WHERE z.id > 1";
        assert_eq!(twins.ask(Server::task, by_key).ok()["affected"], 2);
        let aliased = "UPDATE z JOIN (v JOIN log USING (id)) j SET id = 1 WHERE pay BETWEEN 0 AND 6000";
        assert_contains(twins.ask(Server::task, aliased).error(), "an alias for a join");
        for join in ["z ON v.pay = z.x", "(SELECT x AS pay FROM z) d USING (pay)"] {
            let reply = twins.ask(Server::task, &format!("UPDATE v JOIN {join} SET n = 2 WHERE 1 = 1"));
            assert_contains(reply.error(), "read the keys first");
        }
    }
}

#[test]
fn a_changed_view_or_a_new_index_is_noticed_before_a_read() {
    for (index, shown, change, filter) in [
        (
            "KEY (pay)",
            "",
            "CREATE OR REPLACE VIEW v AS SELECT id, pay, grade, n FROM t WHERE shown = 1",
            "pay BETWEEN 0 AND @",
        ),
        (
            "KEY (gone)",
            " WHERE shown = 1 AND level > 0",
            "CREATE INDEX i ON t (pay, level); ANALYZE TABLE t",
            "pay IN (10, 20, @)",
        ),
    ] {
        for twins in ENGINES.into_iter().filter_map(|engine| twins(engine, index, "shown = 1")) {
            on_both(&twins, &format!("CREATE OR REPLACE VIEW v AS SELECT id, pay, grade, n FROM t{shown}"));
            twins.ask(Server::read, "SELECT id FROM v WHERE id = 1").ok();
            on_both(&twins, change);
            sweep(&twins, "", &format!("SELECT id, n FROM v WHERE {filter} AND {GRADES}"));
        }
    }
}
