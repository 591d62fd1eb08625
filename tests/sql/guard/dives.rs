//! MySQL and MariaDB count index entries to choose a plan. The twins differ only in the values of hidden rows, and their
//! statistics are the same.

use super::Twins;
use crate::sql::fixtures::Engine;
use crate::support::Server;

const ENGINES: [Engine; 2] = [Engine::MariaDb, Engine::MySql];
const SETTINGS: &str = "allowed_operations: [SELECT, INSERT, UPDATE], allow_list: [v, k, log]";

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
