//! Values are exact. `types.jsonl` is model-written, and holds what each engine's own client printed.

use serde_json::{Value, json};

use super::fixtures::{Database, Engine, configured};
use crate::support::assert_contains;

fn agrees(case: &Value, engine: Engine, got: &Value) -> bool {
    let text = case["text"].as_str().unwrap();
    let bytes = ["\\x", "0x", "X'"].iter().find_map(|start| text.strip_prefix(start));
    match (got, bytes) {
        _ if case["is_null"] == true => got.is_null(),
        (Value::String(got), Some(digits)) => *got == format!("0x{}", digits.trim_end_matches('\'').to_lowercase()),
        (Value::Bool(got), _) => *got == (text == "t") && case["type"] == "boolean",
        // The sqlite3 shell prints 15 digits of a float.
        (Value::Number(got), _) if case["id"] == "sqlite-decimal30" => got.as_f64() == Some(1.234_567_890_123_456_7e19),
        (Value::Number(got), _) if got.is_f64() => got.as_f64() == text.parse().ok() && !text.contains("0500"),
        (Value::Number(got), _) => got.as_i64() == text.parse().ok() && got.as_i64().unwrap().unsigned_abs() <= 1 << 53,
        // MySQL stores JSON parsed, where MariaDB keeps its text.
        (Value::String(got), _) if engine == Engine::MySql && case["type"] == "JSON" => {
            got == r#"{"a": [9007199254740993, null], "b": 1.1}"#
        }
        (Value::String(got), _) => got == text && text.parse::<i32>().ok().is_none_or(|_| case["type"] == "bit(5)"),
        _ => false,
    }
}

#[test]
fn every_type_reads_as_in_the_engines_own_client() {
    let cases = include_str!("types.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    for database in Database::on_each_engine() {
        let engine = database.engine;
        let applies = |case: &Value| {
            case["dialect"] == engine.dialect() && (engine != Engine::MySql || case["mariadb_only"] != true)
        };
        let cases: Vec<Value> = cases.clone().filter(applies).collect();
        let statements = cases.iter().flat_map(|case| case["setup"].as_array().unwrap());
        database.execute(&statements.map(|sql| format!("{};\n", sql.as_str().unwrap())).collect::<String>());
        if engine == Engine::Postgres {
            for setting in [
                "timezone = 'Asia/Kathmandu'",
                "datestyle = 'German'",
                "extra_float_digits = 0",
                "bytea_output = 'escape'",
            ] {
                database.execute(&format!("ALTER DATABASE {} SET {setting}", database.name));
            }
        }
        let server = configured(&[database.entry("db", "")]).env("TZ", "Pacific/Chatham").start();
        for case in &cases {
            let sql = case["sql"].as_str().unwrap();
            for arguments in [json!({"sql": sql}), json!({"sql": format!("{sql} WHERE 1 = $1"), "params": [1]})] {
                let reply = server.call("read_db", arguments.clone()).ok();
                assert!(
                    agrees(case, engine, &reply["rows"][0][0]),
                    "{arguments} gave {}, not {}",
                    reply["rows"],
                    case["text"]
                );
            }
        }
    }
}

#[test]
fn params_are_values_and_never_sql() {
    let hostile = r#"x'); DELETE FROM notes; -- \' " é"#;
    for database in Database::on_each_engine() {
        database
            .execute("CREATE TABLE notes (id BIGINT, body VARCHAR(80), price DECIMAL(8,2), day DATE, done BOOLEAN)");
        let server = database.serve("allowed_operations: [SELECT, INSERT]");
        let params = json!([9_007_199_254_740_993_i64, hostile, 0.1, "2024-02-29", null]);
        let insert = json!({"sql": "INSERT INTO notes VALUES ($1, $2, $3, $4, $5)", "params": params});
        assert_eq!(server.call("task_db", insert).ok()["affected"], 1);

        let sql =
            "SELECT id, body, day, done FROM notes WHERE body = $2 AND day > $1 AND price = $3 AND day <> $1 LIMIT $4";
        let reply = server.call("read_db", json!({"sql": sql, "params": ["2024-01-01", hostile, 0.1, 5]})).ok();
        assert_eq!(reply["rows"], json!([["9007199254740993", hostile, "2024-02-29", null]]));
        let reply = server.call("read_db", json!({"sql": sql, "params": [1]}));
        assert_eq!(reply.error(), "the statement takes 4 parameters, but `params` has 1");
    }
}

#[test]
fn sqlite_has_its_mathematics() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let sql = "SELECT floor(-1.5), ceil(7), sqrt(16), power(2, 10), log(100), log(1, 5), ln(0), tanh(0), sqrt('x')";
    assert_eq!(database.serve("").read(sql).ok()["rows"], json!([[-2.0, 7, 4.0, 1024.0, 2.0, null, null, 0.0, null]]));
}

#[test]
fn sqlite_has_its_shells_series_percentiles_and_regexp() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("");
    for (sql, rows) in [
        ("SELECT * FROM generate_series(1, 3)", json!([[1], [2], [3]])),
        ("SELECT g.value * 2 AS step FROM generate_series(9, 1, -4) g WHERE step > 2", json!([[18], [10]])),
        ("SELECT value FROM generate_series(5) LIMIT 2", json!([[5], [6]])),
        ("SELECT count(*) FROM generate_series(1, 3, 0), generate_series(1, (SELECT 2)) series", json!([[6]])),
        ("SELECT * FROM generate_series(2, 1) UNION ALL SELECT * FROM generate_series(1, 2, NULL)", json!([])),
        (
            "SELECT median(value), percentile(value, 25), percentile_cont(value, 1), percentile_disc(value, 0.5),
                median(NULL) FROM generate_series(1, 4)",
            json!([[2.5, 1.75, 4.0, 2.0, null]]),
        ),
        ("SELECT 12 REGEXP '^1', 'a' REGEXP NULL, sqrt('inf')", json!([[1, null, null]])),
    ] {
        assert_eq!(server.read(sql).ok()["rows"], rows, "{sql}");
    }
    assert!(server.read("SELECT percentile(1, 101)").error().contains("from 0 to 100"));
    assert!(server.read("SELECT median('x')").error().contains("finite numbers"));
}

#[test]
fn a_list_is_an_array_or_json_as_postgresql_needs() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    let arguments =
        json!({"sql": r#"SELECT 'a"b' = ANY($1), $2::jsonb ->> 1"#, "params": [["x", "a\"b", null], [1, "two"]]});
    assert_eq!(database.serve("").call("read_db", arguments).ok()["rows"], json!([[true, "two"]]));
}

#[test]
fn a_list_is_an_array_only_where_postgres_wants_one() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    database.execute(
        "CREATE DOMAIN doc AS jsonb; CREATE DOMAIN numbers AS int[]; CREATE TABLE t (d doc, n numbers, c char(5))",
    );
    let server = database.serve("allowed_operations: [INSERT]");
    for document in [json!({"a": 1}), json!([]), json!([1, 2])] {
        server
            .call("task_db", json!({"sql": "INSERT INTO t VALUES ($1, $2, $3)", "params": [document, [1, 2], [1, 2]]}))
            .ok();
    }
    assert_eq!(database.value("SELECT string_agg(d::text, ' ') FROM t"), r#"{"a": 1} [] [1, 2]"#);
    assert_eq!(database.value("SELECT DISTINCT n::text || c FROM t"), "{1,2}[1,2]");
}

fn mysql_and_mariadb() -> impl Iterator<Item = Database> {
    Database::on_each_engine().filter(|database| database.engine.dialect() == "mysql")
}

#[test]
fn a_mysql_float_keeps_all_its_digits() {
    for database in mysql_and_mariadb() {
        database.execute(
            "CREATE TABLE places (id INT, lat FLOAT, size FLOAT UNSIGNED); CREATE VIEW shown AS SELECT lat FROM places;
             INSERT INTO places VALUES (1, 37.77493, 16777215), (2, 0.1, NULL)",
        );
        assert_eq!(database.value("SELECT lat FROM places WHERE id = 1"), "37.7749");
        let server = database.serve("allowed_operations: [SELECT, DELETE]");
        let read = |sql: &str| server.read(sql).ok()["rows"].clone();
        assert_eq!(read("SELECT * FROM places ORDER BY id"), json!([[1, 37.77493, 16_777_215.0], [2, 0.1, null]]));
        assert_eq!(read("SELECT max(lat) FROM shown"), json!([[37.77493]]));
        assert_eq!(read("SELECT CAST(1234567 AS FLOAT)"), json!([[1_234_567.0]]));
        let bound = json!({"sql": "SELECT lat, $2 FROM places WHERE id = $1", "params": [1, "a;b"]});
        assert_eq!(server.call("read_db", bound).ok()["rows"], json!([[37.77493, "a;b"]]));
        let typed = json!({"sql": "SELECT size FROM places WHERE id = 1 UNION ALL SELECT $1", "params": [0]});
        assert_eq!(server.call("read_db", typed).ok()["rows"][0], json!([16_777_215.0]));
        assert_eq!(server.read("SELECT lat FROM places WHERE id = 3").ok()["columns"], json!(["lat"]));

        database.execute("CREATE TABLE later (n INT); INSERT INTO later VALUES (1234567)");
        assert_eq!(read("SELECT n FROM later"), json!([[1_234_567]]));
        database.execute("ALTER TABLE later MODIFY n FLOAT");
        for value in ["n", "max(n)", "coalesce(n, n)"] {
            assert_eq!(read(&format!("SELECT {value} FROM later")), json!([[1_234_567.0]]), "{value}");
        }

        let cut = "SELECT lat, group_concat(repeat('x', 2000000)) FROM places GROUP BY lat";
        assert_contains(server.read(cut).error(), "was cut at `group_concat_max_len`");
        if database.engine == Engine::MariaDb {
            let reply = server.task("DELETE FROM places WHERE id = 1 RETURNING lat").ok();
            assert_eq!((&reply["rows"], &reply["affected"]), (&json!([[37.77493]]), &json!(1)));
        }
    }
}

#[test]
fn other_mysql_values_read_the_same_beside_a_float() {
    let cases = include_str!("types.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    for database in mysql_and_mariadb() {
        database.execute(
            "SET sql_mode = ''; CREATE TABLE one (f FLOAT); INSERT INTO one VALUES (1);
             CREATE TABLE edges (a TINYINT(1) UNSIGNED, b TINYINT(1), c MEDIUMINT, y YEAR, d DATE, t TIME, t2 TIME(2),
               s DATETIME, s3 DATETIME(3), s6 TIMESTAMP(6) NULL, z INT ZEROFILL, h FLOAT, g DOUBLE(8, 2));
             INSERT INTO edges VALUES
               (200, -5, -8388608, 2155, '0001-02-03', '-838:59:59', '-00:00:00.5', '2020-01-01', '2020-01-01',
                '2020-01-01 00:00:00.00001', 7, 37.77493, 1.14),
               (0, 0, 0, 0, '0000-00-00', '00:00', '24:00', '0000-00-00', '2020-00-00 01:02:03.1', 0, 0, 0, 0);
             INSERT INTO edges () VALUES ()",
        );
        let mut lists = vec![
            "a, b, c, y, d, t, t2, s, s3, s6, z, h, g FROM edges".to_owned(),
            "s3 + INTERVAL 1 DAY, CAST(s AS DATETIME(4)), timediff(s3, s), sec_to_time(c), coalesce(t2, t), date(s6), \
             from_unixtime(a / 8), (SELECT max(s3) FROM edges), NULL, a = b, a / 3 FROM edges"
                .to_owned(),
        ];
        for case in cases.clone().filter(|case| case["dialect"] == "mysql") {
            if database.engine == Engine::MariaDb || case["mariadb_only"] != true {
                let setup = case["setup"].as_array().unwrap().iter().map(|sql| sql.as_str().unwrap());
                database.execute(&Vec::from_iter(setup).join(";"));
                lists.push(case["sql"].as_str().unwrap().replacen("SELECT ", "", 1));
            }
        }
        let server = database.serve(
            "masking: { salt: pepper, rules: [{ table: edges, column: h, action: hash }, { table: edges, column: g, action: hash }] }",
        );
        for list in lists {
            let alone = server.read(&format!("SELECT 1e0, {list}")).ok();
            let beside = server.read(&format!("SELECT (SELECT f FROM one), {list}")).ok();
            assert_eq!(beside["rows"], alone["rows"], "{list}");
        }
        let hash = |text: &str| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(format!("pepper{text}")));
        let reply = server.read("SELECT f, h, g FROM edges, one WHERE a = 200").ok();
        assert_eq!(reply["rows"], json!([[1.0, hash("37.7749"), hash("1.14")]]));
    }
}

#[test]
fn a_null_parameter_has_no_type_on_mysql() {
    for database in mysql_and_mariadb() {
        let server = database.serve("");
        let sql = "SELECT coalesce($1, 'none'), coalesce($1, 'ABC') = 'abc', concat_ws(' ', $2, $1)";
        let reply = server.call("read_db", json!({"sql": sql, "params": [null, "Zoë"]})).ok();
        assert_eq!(reply["rows"], json!([["none", 1, "Zoë"]]));

        database.execute("CREATE TABLE t (id INT, f FLOAT); INSERT INTO t VALUES (9, 1), (10, 1)");
        let arguments =
            json!({"sql": "SELECT max(coalesce($1, id)), max(f), coalesce($1, 'none') FROM t", "params": [null]});
        assert_eq!(server.call("read_db", arguments).ok()["rows"], json!([[10, 1.0, "none"]]));
    }
}

#[test]
fn a_text_parameter_in_a_key_merges_no_groups() {
    for database in Database::on_each_engine() {
        database.execute("CREATE TABLE t (s VARCHAR(9)); INSERT INTO t VALUES ('b'), ('c'), (NULL)");
        let server = database.serve("");
        for text in ["", "a", "Aé", &"a".repeat(70_000)] {
            for sql in ["SELECT coalesce(s, $1) AS k FROM t GROUP BY k", "SELECT DISTINCT coalesce(s, $1) AS k FROM t"]
            {
                let sql = format!("SELECT substr(k, 1, 2) FROM ({sql}) x ORDER BY k");
                let reply = server.call("read_db", json!({"sql": sql, "params": [text]})).ok();
                let keys = Vec::from_iter(reply["rows"].as_array().unwrap().iter().map(|row| row[0].as_str().unwrap()));
                assert_eq!(keys, [&String::from_iter(text.chars().take(2)), "b", "c"], "{sql}");
            }
        }
    }
}

#[test]
fn a_parameter_that_json_may_have_rounded_is_refused() {
    for database in Database::on_each_engine() {
        let server = database.serve("max_rows: 9");
        let read = |param: &str| {
            let params: Value = serde_json::from_str(&format!("[{param}]")).unwrap();
            server.call("read_db", json!({"sql": "SELECT 1 WHERE $1 = $1", "params": params}))
        };
        for exact in ["9223372036854775807", "18446744073709551615", "1e18", r#""123456789012345678901""#] {
            assert_eq!(read(exact).ok()["rows"], json!([[1]]));
        }
        for rounded in ["123456789012345678901", "-9223372036854775809", "[1, 18446744073709551616]"] {
            assert_contains(read(rounded).error(), "parameter 1 has a number past 64 bits");
        }
    }
}
