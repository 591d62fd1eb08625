//! Reading databases from Python, JavaScript and the shell.

use serde_json::json;

use super::fixtures::{Database, Engine};
use super::statements::{MASKS, PEOPLE};
use crate::js::engines;
use crate::python::workbench::science_config;
use crate::support::{Reply, Server, Setup, assert_contains};

fn serve(database: &Database, settings: &str, more: &str) -> Server {
    Setup::new().config(format!("databases: [{}]\n{more}", database.entry("db", settings))).start()
}

/// The same query in each language, printed as one line of text for each row.
fn in_each_language(server: &Server, id: &str, sql: &str) -> [Reply; 3] {
    let (id, quoted) = (json!(id), json!(sql));
    let js = format!(
        "import {{ query }} from 'heimdall'; for (const row of await query({id}, {quoted})) console.log(Object.values(row).join());"
    );
    [
        server.python(&format!(
            "import heimdall\nfor row in heimdall.query({id}, {quoted}): print(*row.values(), sep=',')"
        )),
        server.call("run_code", json!({"code": js})),
        server.bash(&format!("set -o pipefail; db {id} {quoted} | tail -n +2")),
    ]
}

#[test]
fn code_passes_the_same_guard_and_masks() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(PEOPLE);
    for engine in engines() {
        let settings = format!("max_rows: 1, max_export_rows: 3, allowed_operations: [SELECT, DELETE], {MASKS}");
        let server = serve(&database, &settings, &format!("js: {{ engine: {engine} }}"));
        for reply in in_each_language(&server, "db", "SELECT id, email FROM people ORDER BY id") {
            assert_eq!(reply.ok().text, "1,[REDACTED]\n2,[REDACTED]\n3,[REDACTED]\n");
        }
        for (id, sql, complaint) in [
            ("db", "DELETE FROM people", "only reads"),
            ("db", "SELECT id FROM people WHERE email LIKE 'a%'", "email"),
            ("db", "SELECT a.id FROM people a, people b", "more than the 3 rows of max_export_rows"),
            ("bd", "SELECT 1", "there is no database `bd`"),
        ] {
            for reply in in_each_language(&server, id, sql) {
                assert_contains(
                    reply
                        .error()
                        .rsplit(['\n'])
                        .find(|line| line.contains("Error: ") || line.starts_with("db: "))
                        .unwrap(),
                    complaint,
                );
                assert!(reply.text.starts_with("[error]") || reply.text.starts_with("[stderr]"), "{}", reply.text);
            }
        }
        assert_eq!(database.value("SELECT count(*) FROM people"), "3");
        let file = database.sqlite_file();
        assert_eq!(
            server.bash(&format!("env | grep -c {file:?}; head -c 6 {file:?} 2>/dev/null")).text,
            "0\n[exit code 1]"
        );
    }
}

#[test]
fn without_a_database_the_error_says_so() {
    for engine in engines() {
        let server = Setup::new().config(format!("js: {{ engine: {engine} }}")).start();
        in_each_language(&server, "db", "SELECT 1")
            .iter()
            .for_each(|reply| assert_contains(reply.error(), "no database is configured"));
    }
}

fn with_typed_rows(database: &Database) {
    let (moment, binary, bytes) = match database.engine {
        Engine::Postgres => ("TIMESTAMP", "BYTEA", r"'\x00ff'"),
        _ => ("DATETIME(6)", "BLOB", "x'00ff'"),
    };
    database.execute(&format!(
        "CREATE TABLE t (n BIGINT, f DOUBLE PRECISION, d DECIMAL(12, 2), day DATE, moment {moment}, s VARCHAR(9), b {binary});
         INSERT INTO t VALUES (9007199254740993, 0.1, 19.99, '2024-02-29', '2024-02-29 12:30:00.25', 'é', {bytes}),
                              (NULL, NULL, NULL, NULL, NULL, NULL, NULL);"
    ));
}

#[test]
fn values_arrive_exactly_as_the_languages_own_types() {
    let python = "import heimdall, datetime\n\
        [row] = heimdall.query('db', 'SELECT * FROM t WHERE day = $1 AND n = $2', [datetime.date(2024, 2, 29), 2**53 + 1])\n\
        list(row.values()), set(heimdall.query('db', 'SELECT * FROM t WHERE n IS NULL')[0].values())";
    let js = "import { query } from 'heimdall';\n\
        const [row] = await query('db', 'SELECT * FROM t WHERE n = $1', [9007199254740993n]);\n\
        console.log(Object.values(row).map((value) => `${value.constructor.name} ${value.toJSON?.() ?? value}`).join('; '));";
    for database in Database::on_each_engine() {
        with_typed_rows(&database);
        // SQLite has no decimals, and stores a float.
        let is_float = database.engine == Engine::Sqlite;
        let (in_python, in_js) = if is_float { ("19.99", "Number") } else { ("Decimal('19.99')", "String") };
        for engine in engines() {
            let server = serve(&database, "", &format!("js: {{ engine: {engine} }}"));
            assert_eq!(
                server.python(python).ok()["result"],
                format!(
                    "([9007199254740993, 0.1, {in_python}, datetime.date(2024, 2, 29), \
                 datetime.datetime(2024, 2, 29, 12, 30, 0, 250000), 'é', b'\\x00\\xff'], {{None}})"
                )
            );
            assert_eq!(
                server.call("run_code", json!({"code": js})).ok().text,
                format!(
                    "BigInt 9007199254740993; Number 0.1; {in_js} 19.99; Date 2024-02-29T00:00:00.000Z; \
                 Date 2024-02-29T12:30:00.250Z; String é; Uint8Array 0,255\n"
                )
            );
            assert_eq!(
                server.bash("db db 'SELECT n, s, b FROM t WHERE s = $1' é").ok().text,
                "n,s,b\n9007199254740993,é,0x00ff\n"
            );
        }
    }
}

#[test]
fn many_rows_and_many_queries_at_once_are_served() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = serve(&database, "read_timeout: 170s", "limits: { timeout: 170s }");
    let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT i FROM n";
    let code = format!(
        "import heimdall\nfrom concurrent.futures import ThreadPoolExecutor\n\
         sum(row['i'] for row in heimdall.query('db', '{sql}')), \
         sum(ThreadPoolExecutor(30).map(lambda n: heimdall.query('db', 'SELECT ? AS n', [n])[0]['n'], range(30)))"
    );
    assert_eq!(server.python(&code).ok()["result"], "(450015000, 435)");
    assert_contains(
        server.python("import heimdall; heimdall.query('db', 'SELECT 1 a, 2 a')").error(),
        "two columns are named `a`",
    );
}

#[test]
fn a_dataframe_keeps_exact_types_and_becomes_a_chart() {
    let Some(science) = science_config() else { return };
    let Some(database) = Database::create(Engine::Postgres) else { return };
    with_typed_rows(&database);
    database.execute(PEOPLE);
    let server = serve(&database, MASKS, &science);
    let code = "import heimdall\nframe = heimdall.dataframe('db', 'SELECT * FROM t')\n\
        assert frame.iloc[1].isna().all() and heimdall.dataframe('db', 'SELECT * FROM t WHERE false').shape == (0, 7)\n\
        int(frame.n[0]), frame.d[0], [str(frame[name].dtype)[:10] for name in ('n', 'f', 'moment')]";
    assert_eq!(
        server.python(code).ok()["result"],
        "(9007199254740993, Decimal('19.99'), ['Int64', 'float64', 'datetime64'])"
    );
    let chart = "import heimdall\nheimdall.dataframe('db', 'SELECT id, email FROM people').groupby('email').id.sum().plot.bar()";
    assert_eq!(server.python(chart).ok().images().len(), 1);
    assert_contains(
        server.python("import heimdall; heimdall.dataframe('db', 'SELECT d FROM t').plot()").error(),
        "astype(float)",
    );
}
