//! A write tries no key and no sort against the rows that a view leaves out.

use super::{MYSQLS, loaded};
use crate::sql::fixtures::Engine;
use crate::support::assert_contains;

const WRITES: &str = "allowed_operations: [SELECT, INSERT, UPDATE]";

#[test]
fn a_key_that_is_coarser_than_the_view_is_not_updated() {
    let script = "CREATE TABLE emp (id int NOT NULL PRIMARY KEY, team varchar(20), desk int, floor int);
        CREATE UNIQUE INDEX whole ON emp (team, floor); CREATE VIEW v AS SELECT * FROM emp WHERE team = 'ops'";
    for database in loaded(&Engine::ALL, script) {
        database.execute(match database.engine {
            Engine::Sqlite => {
                "CREATE UNIQUE INDEX part ON emp (team COLLATE NOCASE, desk);
                CREATE TRIGGER t INSTEAD OF UPDATE ON v BEGIN SELECT 1; END"
            }
            Engine::Postgres => r#"CREATE UNIQUE INDEX part ON emp (team COLLATE "C", desk)"#,
            _ => "CREATE UNIQUE INDEX part ON emp (team(3), desk)",
        });
        let server = database.serve(&format!("allow_list: [v], {WRITES}"));
        server.task("UPDATE v SET floor = 1 WHERE id = 1").ok();
        assert_contains(server.task("UPDATE v SET desk = 1 WHERE id = 1").error(), "could collide");
    }
}

#[test]
fn a_write_sorts_by_nothing_that_it_computes() {
    let script = "CREATE TABLE emp (id int PRIMARY KEY, team int, pay int, email varchar(9) CHARSET utf8mb4 UNIQUE);
        CREATE VIEW v AS SELECT id, pay, email COLLATE utf8mb4_bin AS email FROM emp WHERE team = 1";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&format!("allow_list: [v], {WRITES}"));
        server.task("UPDATE v SET pay = 1 WHERE id = 5 ORDER BY pay LIMIT 1").ok();
        let computed = server.task("UPDATE v SET pay = 1 WHERE id = 5 ORDER BY exp(1000 * (pay > 9)) LIMIT 1");
        assert_contains(computed.error(), "a computed ORDER BY");
        assert_contains(server.task("UPDATE v SET email = 'a' WHERE id = 5").error(), "could collide");
    }
}

#[test]
fn a_row_of_a_listed_child_does_not_stand_in_for_a_hidden_one() {
    let script = "CREATE TABLE emp (id int PRIMARY KEY, team int, pay int); CREATE TABLE temps () INHERITS (emp);
        CREATE TABLE task (owner int REFERENCES emp);
        CREATE VIEW v AS SELECT * FROM emp WHERE team = 1";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve(&format!("allow_list: [v, temps, task], {WRITES}"));
        for source in ["temps", "v"] {
            assert_contains(
                server.task(&format!("INSERT INTO task SELECT id FROM {source}")).error(),
                "the foreign key",
            );
        }
        server.task("UPDATE v SET pay = 1 WHERE pay = 7").ok();
        assert_contains(server.task("UPDATE v SET pay = 1 WHERE 1 / (pay - 5000) = 7").error(), "could fail on rows");
    }
}

#[test]
fn a_foreign_key_is_not_tried_however_a_view_shows_some_of_its_values() {
    let script =
        "CREATE TABLE emp (id int PRIMARY KEY, team int, email text UNIQUE); INSERT INTO emp VALUES (2, 2, 'boss');
        CREATE TABLE task (owner text REFERENCES emp (email)); CREATE VIEW ids AS SELECT id FROM emp;
        CREATE VIEW everyone AS SELECT email FROM emp; CREATE VIEW v AS SELECT email FROM emp WHERE team = 1;
        CREATE VIEW stacked AS SELECT 'a' AS email UNION ALL SELECT email FROM emp WHERE team = 1;
        CREATE VIEW folded AS SELECT lower(email) FROM emp WHERE team = 1;
        CREATE MATERIALIZED VIEW m AS SELECT * FROM v; CREATE INDEX ON m (email)";
    for database in loaded(&[Engine::Postgres], script) {
        let insert = |views| {
            database.serve(&format!("allow_list: [task, {views}], {WRITES}")).task("INSERT INTO task VALUES ('boss')")
        };
        insert("v, everyone").ok();
        for views in ["v, ids", "stacked", "folded", "v, m"] {
            assert_contains(insert(views).error(), "the foreign key on `owner`");
        }
    }
}

#[test]
fn a_foreign_key_to_a_partition_is_not_tried_either() {
    let script = "CREATE TABLE emp (id int PRIMARY KEY, team int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF emp DEFAULT;
        INSERT INTO emp VALUES (1, 1), (2, 2); CREATE TABLE task (owner int REFERENCES part); CREATE TABLE job (owner int REFERENCES emp);
        CREATE VIEW v AS SELECT id FROM emp WHERE team = 1; CREATE VIEW w AS SELECT id FROM part WHERE team = 1";
    for database in loaded(&[Engine::Postgres], script) {
        let server = database.serve(&format!("allow_list: [task, job, v], {WRITES}"));
        server.task("INSERT INTO job SELECT id FROM v").ok();
        assert_contains(server.task("INSERT INTO job VALUES (2)").error(), "the foreign key on `owner`");
        database.serve(&format!("allow_list: [task, w], {WRITES}")).task("INSERT INTO task SELECT id FROM w").ok();
        assert_contains(server.task("INSERT INTO task VALUES (2)").error(), "the foreign key on `owner`");
    }
}

#[test]
fn no_detour_tries_a_key_against_hidden_rows() {
    let script = "CREATE TABLE u (id int PRIMARY KEY, team int); INSERT INTO u VALUES (1, 1), (2, 2);
        CREATE VIEW plain AS SELECT id FROM u WHERE team = 1; CREATE VIEW sampled AS SELECT id FROM u TABLESAMPLE bernoulli (0);
        CREATE VIEW odd AS SELECT id FROM u, ROWS FROM (generate_series(1, 1), generate_series(1, 1)) f (a, b) WHERE team = a;
        CREATE TABLE o (owner int REFERENCES u); CREATE TABLE k (id int PRIMARY KEY); INSERT INTO k VALUES (1);
        CREATE TABLE child (id int REFERENCES k ON UPDATE CASCADE REFERENCES u);
        CREATE TABLE g (n int, id int GENERATED ALWAYS AS (n + 0) STORED UNIQUE); INSERT INTO g VALUES (1);
        CREATE TABLE other (id int REFERENCES g (id) ON UPDATE CASCADE REFERENCES u);
        CREATE TABLE e (region text, email text, team int) PARTITION BY LIST (region);
        CREATE TABLE eb PARTITION OF e (UNIQUE (email)) DEFAULT; CREATE VIEW parts AS SELECT * FROM e WHERE team = 1";
    for database in loaded(&[Engine::Postgres], script) {
        for (view, sql) in [
            ("sampled", "INSERT INTO o VALUES (2)"),
            ("odd", "INSERT INTO o VALUES (2)"),
            ("plain", "UPDATE g SET n = 2 WHERE n = 1"),
            ("plain", "UPDATE k SET id = 2 WHERE id = 1"),
        ] {
            let listing = |more| database.serve(&format!("allow_list: [o, k, g, {more}], {WRITES}"));
            assert_contains(listing(view).task(sql).error(), &format!("that `{view}` leaves out"));
            listing("u").task(sql).ok();
        }
        let server = database.serve(&format!("allow_list: [parts], {WRITES}"));
        assert_contains(server.task("UPDATE parts SET region = 'b' WHERE team = 1").error(), "could collide");
    }
}

#[test]
fn no_foreign_key_is_tried_through_a_collation() {
    let script =
        "CREATE TABLE emp (id varchar(9) PRIMARY KEY, team int) CHARSET utf8mb4; INSERT INTO emp VALUES ('hid', 2);
        CREATE TABLE task (id int, owner varchar(9), FOREIGN KEY (owner) REFERENCES emp (id)) CHARSET utf8mb4;
        INSERT INTO task VALUES (1, NULL); CREATE VIEW v AS SELECT * FROM emp WHERE team = 1;
        CREATE VIEW tasks AS SELECT id, owner COLLATE utf8mb4_bin AS owner FROM task";
    for database in loaded(MYSQLS, script) {
        let server = database.serve(&format!("allow_list: [v, tasks], {WRITES}"));
        server.task("UPDATE tasks SET id = 2 WHERE id = 1").ok();
        assert_contains(
            server.task("UPDATE tasks SET owner = 'hid' WHERE id = 2").error(),
            "does not pass on unchanged",
        );
    }
}

#[test]
fn no_date_is_tried_against_a_period() {
    let script = "CREATE TABLE stays (id int PRIMARY KEY, room int, guests int, s date NOT NULL DEFAULT '2020-01-01',
            e date NOT NULL DEFAULT '9999-12-31', PERIOD FOR p (s, e), UNIQUE (room, p WITHOUT OVERLAPS));
        CREATE VIEW open AS SELECT * FROM stays WHERE e = '9999-12-31'";
    for database in loaded(&[Engine::MariaDb], script) {
        let server = database.serve(&format!("{WRITES}, {}", super::redacting(&["stays.e"])));
        server.task("INSERT INTO stays (id, room) VALUES (1, 1)").ok();
        assert_contains(server.task("INSERT INTO stays (id, room, s) VALUES (2, 1, '2023-01-01')").error(), "stays.e");
        let server = database.serve(&format!("allow_list: [open], {WRITES}"));
        server.task("UPDATE open SET guests = 2 WHERE id = 1").ok();
        assert_contains(server.task("UPDATE open SET s = '2023-01-01' WHERE id = 1").error(), "could collide");
    }
}
