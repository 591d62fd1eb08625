//! What the guard adds to a read neither changes the order that its parts give, nor makes it fail.

use serde_json::json;

use super::fences::{HASHED_CODE, assert_as_direct};
use super::{Twins, as_text};
use crate::sql::fixtures::{Database, Engine};
use crate::support::Server;

const PLAYERS: &str =
    "CREATE TABLE t (id int PRIMARY KEY, name varchar(20), score int, team int, boss int, code varchar(9));
    INSERT INTO t VALUES (1, 'ann', 10, 1, NULL, 'a'), (2, 'bob', 50, 1, 1, 'b'), (3, 'cy', 30, 2, 1, 'c'),
        (4, 'di', 90, 1, 2, 'd'), (5, 'ed', 70, 2, 2, 'e'), (6, 'hid', 99, 1, 1, 'f');
    CREATE TABLE o (id int PRIMARY KEY, amount int); INSERT INTO o VALUES (1, 5), (2, 9), (3, 1), (4, 7);
    CREATE VIEW v AS SELECT id, name, score, team, boss FROM t WHERE id < 6;
    CREATE VIEW best AS SELECT id, name, score, team FROM t WHERE id < 6 ORDER BY score DESC LIMIT 100;
    CREATE VIEW largest AS SELECT id, amount FROM o ORDER BY amount DESC LIMIT 100;";

#[test]
fn a_view_that_hides_rows_answers_in_the_direct_order() {
    for database in Database::on_each_engine() {
        database.execute(PLAYERS);
        let server = database.serve("allow_list: [v, o, best, largest]");
        let ranked = "SELECT name, score FROM v WHERE score > 0 ORDER BY score DESC";
        let endless = "WITH RECURSIVE r (n) AS (SELECT id FROM v WHERE id = 1 UNION ALL SELECT n + 1 FROM r)
            SELECT n FROM r LIMIT 3";
        let own: &[&str] = match database.engine {
            Engine::Sqlite => &[
                endless,
                "WITH RECURSIVE r (name, id, depth) AS (SELECT name, id, 0 FROM v WHERE boss IS NULL UNION ALL
                SELECT v.name, v.id, depth + 1 FROM v JOIN r ON v.boss = r.id ORDER BY 3 DESC) SELECT name FROM r",
            ],
            Engine::Postgres => &[
                endless,
                "SELECT ARRAY(SELECT name FROM (SELECT name FROM v WHERE team = 1 ORDER BY score DESC) s LIMIT 2)::text",
            ],
            Engine::MariaDb | Engine::MySql => &[],
        };
        let common = [
            &format!("WITH r AS ({ranked}) SELECT * FROM r LIMIT 2"),
            &format!("WITH r AS ({ranked} LIMIT 4) SELECT name FROM r LIMIT 1"),
            &format!("SELECT * FROM ({ranked} LIMIT 3) s"),
            &format!("SELECT (SELECT name FROM ({ranked} LIMIT 4) s LIMIT 1)"),
            "SELECT name FROM best WHERE team = 1 LIMIT 1",
            "SELECT name, row_number() OVER () FROM best WHERE team = 1",
            "SELECT id FROM largest WHERE EXISTS (SELECT 1 FROM v) LIMIT 1",
            "SELECT name, score FROM v WHERE team = 1 UNION ALL SELECT 'all', max(score) FROM v",
            "SELECT name, rank() OVER (ORDER BY score DESC) FROM v WHERE score > 0 LIMIT 2",
            "SELECT id FROM o WHERE EXISTS (SELECT * FROM v WHERE v.id = o.id LIMIT 1) ORDER BY id",
        ];
        common.iter().chain(own).for_each(|sql| assert_as_direct(&database, &server, sql));
    }
}

#[test]
fn comparing_hashed_values_keeps_the_direct_order() {
    for database in Database::on_each_engine() {
        database.execute(PLAYERS);
        let server = database.serve(HASHED_CODE);
        let ranked = "SELECT code, max(score) AS s FROM t GROUP BY code ORDER BY s DESC LIMIT 3";
        for sql in [
            &format!("WITH r AS ({ranked}) SELECT s FROM r LIMIT 1"),
            &format!("SELECT s FROM ({ranked}) r"),
            &format!("SELECT (SELECT s FROM ({ranked}) r LIMIT 1)"),
            "SELECT id, (SELECT count(DISTINCT code) FROM t) FROM largest LIMIT 1",
            "SELECT 'codes', count(DISTINCT code) FROM t UNION ALL SELECT 'all', count(*) FROM t",
            "SELECT id FROM t a WHERE EXISTS (SELECT * FROM t b WHERE b.code = a.code LIMIT 1) ORDER BY id",
            "SELECT count(*) FROM t a GROUP BY a.code HAVING EXISTS (SELECT 1 FROM t b WHERE b.code = a.code)",
            "SELECT (SELECT count(*) FROM t b WHERE b.code = a.code) FROM t a GROUP BY a.code",
        ] {
            assert_as_direct(&database, &server, sql);
        }
    }
}

#[test]
fn values_that_cannot_be_sorted_are_read() {
    if let Some(database) = Database::create(Engine::MySql) {
        database.execute(
            "CREATE TABLE t (id int PRIMARY KEY, j json, k int);
            INSERT INTO t VALUES (1, json_array(repeat('x', 400000)), 1), (2, '[1]', 1);
            CREATE VIEW v AS SELECT * FROM t WHERE id < 9; CREATE VIEW keyless AS SELECT j, k FROM t WHERE id < 9;",
        );
        let server = database.serve("allow_list: [v, keyless]");
        assert_as_direct(&database, &server, "SELECT length(j) FROM v WHERE k = 1");
        assert_as_direct(&database, &server, "SELECT sum(k) FROM keyless WHERE k = 1");
        server.read("SELECT id, j FROM v WHERE id > 0").ok();
    }
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE DOMAIN timeline AS json; CREATE TYPE charge AS (a int, j json);
        CREATE TABLE t (id int PRIMARY KEY, events timeline, paid charge, code text);
        INSERT INTO t VALUES (1, NULL, NULL, 'a'); CREATE VIEW v AS SELECT id, events, paid FROM t WHERE id < 9;",
    );
    assert_as_direct(&database, &database.serve("allow_list: [v]"), "SELECT * FROM v WHERE id = 1");
    let joined = "SELECT a.events, a.paid FROM t a JOIN t b ON a.code = b.code";
    assert_as_direct(&database, &database.serve(HASHED_CODE), joined);
}

const REDACTED_PAY: &str = "masking: { rules: [{ table: t, column: pay, action: redact }] }";

#[test]
fn a_views_redacted_column_is_not_computed() {
    for engine in Engine::ALL {
        let fails = match engine {
            Engine::Postgres => "1 / pay",
            Engine::Sqlite => "abs(-9223372036854775807 - 1 + pay)",
            Engine::MariaDb | Engine::MySql => "exp(1000 - pay)",
        };
        let script = |twin| {
            format!(
                "CREATE TABLE t (id int PRIMARY KEY, name varchar(9), pay int); CREATE INDEX by_pay ON t (pay, name);
                INSERT INTO t VALUES (1, 'ann', 900), (2, 'ANN', {});
                CREATE VIEW v AS SELECT name, {fails} AS r FROM t;",
                if twin { 950 } else { 0 }
            )
        };
        let Some(twins) = Twins::new(engine, REDACTED_PAY, script) else { continue };
        assert_eq!(twins.databases.each_ref().map(|it| it.direct("SELECT r FROM v").is_ok()), [false, true]);
        assert_eq!(twins.ask(Server::read, "SELECT count(*) FROM v").ok()["rows"], json!([[2]]));
        for server in &twins.servers {
            assert_eq!(as_text(&server.read("SELECT * FROM v").ok()["rows"]).len(), 2);
        }
        // The two names tie on MySQL.
        let (database, server) = (&twins.databases[1], &twins.servers[1]);
        let before = server.read("SELECT name FROM v").ok();
        database.execute("UPDATE t SET pay = 800 WHERE id = 2");
        assert_eq!(server.read("SELECT name FROM v").ok()["rows"], before["rows"]);
    }
}

#[test]
fn a_view_that_computes_on_a_masked_column_keeps_its_order_by_clear_ones() {
    for database in Database::on_each_engine() {
        database.execute(&format!(
            "{PLAYERS} ALTER TABLE t ADD pay int; UPDATE t SET pay = 7 - id;
            CREATE VIEW v1 AS SELECT id, name, score FROM t WHERE pay > 1 ORDER BY score DESC LIMIT 100;
            CREATE VIEW v2 AS SELECT id, name, team AS side, score % 20 + id AS s, pay + 1 AS p FROM t
                ORDER BY side DESC, score % 20 + id DESC LIMIT 100;
            CREATE VIEW v3 AS SELECT name, score FROM t WHERE pay > 1 UNION ALL SELECT 'none', 60 ORDER BY score DESC LIMIT 100;
            CREATE VIEW v4 AS SELECT id, team, pay FROM t ORDER BY team DESC, pay LIMIT 100;"
        ));
        let server = database.serve(REDACTED_PAY);
        for view in ["v1", "v2", "v3"] {
            assert_as_direct(&database, &server, &format!("SELECT name FROM {view} LIMIT 3"));
        }
        assert_eq!(server.read("SELECT id FROM v4 LIMIT 4").ok()["rows"], json!([[3], [5], [1], [2]]));
    }
}

#[test]
fn a_key_can_repeat_a_subquery() {
    for database in Database::on_each_engine() {
        database.execute(PLAYERS);
        let server = database.serve(HASHED_CODE);
        let staff = "(SELECT count(*) FROM t b WHERE b.boss = a.id)";
        for sql in [
            format!("SELECT {staff}, count(*) FROM t a GROUP BY {staff} ORDER BY 1"),
            format!("SELECT DISTINCT {staff} + 1 FROM t a ORDER BY {staff} + 1"),
            format!("SELECT count(*) FROM t a GROUP BY {staff} HAVING {staff} > 0 ORDER BY {staff}"),
            format!("SELECT {staff} + 1 FROM t a WHERE {staff} < 3 GROUP BY {staff} ORDER BY 1"),
            format!("SELECT {staff}, rank() OVER (ORDER BY {staff}) FROM t a GROUP BY {staff} ORDER BY 1"),
            format!("SELECT DISTINCT ON ({staff}) id FROM t a ORDER BY {staff}, id"),
            format!(
                "SELECT count(*) FROM t a GROUP BY EXISTS {staff}, 2 IN {staff} ORDER BY EXISTS {staff}, 2 IN {staff}"
            ),
            format!("SELECT array_agg(DISTINCT {staff} ORDER BY {staff})::text FROM t a"),
            // In another scope the same text means something else.
            format!("SELECT DISTINCT {staff}, (SELECT DISTINCT {staff} FROM o a WHERE a.id = 2) FROM t a ORDER BY 1"),
        ] {
            if database.engine == Engine::Postgres || database.direct(&sql).is_ok() {
                assert_as_direct(&database, &server, &sql);
            }
        }
    }
}

#[test]
fn a_views_order_is_found_however_it_is_spelled() {
    for database in Database::on_each_engine() {
        let collation = match database.engine {
            Engine::Sqlite => "NOCASE",
            Engine::Postgres => "\"C\"",
            Engine::MariaDb | Engine::MySql => "utf8mb4_bin",
        };
        let staff = "(SELECT count(*) FROM t b WHERE b.boss = a.id - 1)";
        let mut views = vec![
            format!("SELECT id, {staff} AS n, pay + 1 AS p FROM t a ORDER BY n DESC, id LIMIT 100"),
            format!("SELECT id, {staff} AS n, pay + 1 AS p FROM t a ORDER BY {staff} DESC, id LIMIT 100"),
            "SELECT id, score * 2 AS s, code, pay + 1 AS p FROM t ORDER BY score * 2 DESC LIMIT 100".into(),
            "SELECT id, score AS s, -score AS score, pay + 1 AS p FROM t ORDER BY score LIMIT 100".into(),
        ];
        // MySQL fails to make such a view.
        if database.engine != Engine::MySql {
            views
                .push(format!("SELECT id, name, pay + 1 AS p FROM t ORDER BY name COLLATE {collation} DESC LIMIT 100"));
        }
        if database.engine != Engine::Sqlite {
            views.push("(SELECT id, score FROM t WHERE pay > 0 ORDER BY score DESC LIMIT 100)".into());
        }
        database.execute(&format!("{PLAYERS} ALTER TABLE t ADD pay int; UPDATE t SET pay = 7 - id;"));
        for (at, view) in views.iter().enumerate() {
            database.execute(&format!("CREATE VIEW v{at} AS {view}"));
        }
        let server =
            database.serve(&REDACTED_PAY.replace("}]", "}, { table: t, column: code, action: hash }], salt: s"));
        for at in 0..views.len() {
            assert_as_direct(&database, &server, &format!("SELECT id FROM v{at} LIMIT 3"));
        }
    }
}

#[test]
fn what_ties_under_a_views_collation_follows_no_masked_order() {
    let script = |twin| {
        format!(
            "CREATE TABLE t (name text, pay int); INSERT INTO t VALUES ('ann', 5), ('ANN', {});
            CREATE VIEW v AS SELECT name FROM t ORDER BY name COLLATE NOCASE, pay LIMIT 100;",
            if twin { 9 } else { 1 }
        )
    };
    let Some(twins) = Twins::new(Engine::Sqlite, REDACTED_PAY, script) else { return };
    assert_eq!(twins.ask(Server::read, "SELECT name FROM v").ok()["rows"], json!([["ANN"], ["ann"]]));
}
