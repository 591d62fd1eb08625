//! Reaching a database, losing it, and what the worker can reach besides.

use std::fs;
use std::net::TcpListener;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::fixtures::{Bouncer, Database, Engine, MySql, Postgres, configured, entry};
use super::statements::{MASKS, PEOPLE, WRITER, endless, running};
use crate::support::{assert_contains, descendants, wait_until};

const PASSWORD: &str = "p@ss/w:rd#1 %?";

fn is_sql_worker(pid: &u32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains("worker-sql"))
}

#[test]
fn passwords_of_any_shape_work_and_reach_no_reply() {
    for database in Database::on_each_engine().filter(|database| database.engine != Engine::Sqlite) {
        let name = &database.name;
        let templates = if database.engine == Engine::Postgres {
            let server = Postgres::shared().unwrap();
            database.execute(&format!(
                "SET password_encryption = 'md5'; CREATE ROLE by_md5 LOGIN PASSWORD '{PASSWORD}';
                 SET password_encryption = 'scram-sha-256'; CREATE ROLE by_scram LOGIN PASSWORD '{PASSWORD}'"
            ));
            [
                format!("postgres://by_scram:${{PASS}}@127.0.0.1:{}/{name}?channel_binding=require", server.port),
                format!(
                    "host=127.0.0.1 port={} user=by_md5 password=${{PASS}} dbname={name} sslmode=disable",
                    server.port
                ),
            ]
        } else {
            let server = MySql::shared(database.engine).unwrap();
            database.execute(&format!(
                "CREATE USER reader@localhost IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON {name}.* TO reader@localhost"
            ));
            [
                format!("mysql://reader:${{PASS}}@127.0.0.1:{}/{name}?ssl-mode=disabled", server.port),
                format!("reader:${{PASS}}@unix({})/{name}?parseTime=true", server.socket().display()),
            ]
        };
        for template in templates {
            let setup = configured(&[entry("db", database.engine.dialect(), &template, "")]);
            assert_eq!(setup.clone().env("PASS", PASSWORD).start().read("SELECT 1").ok()["rows"], json!([[1]]));
            let server = setup.env("PASS", "wrong-sesame").start();
            let said = server.read("SELECT 1").error().to_owned() + &server.stderr();
            assert_contains(&said, "password");
            assert!(!["sesame", "reader", "by_"].iter().any(|part| said.contains(part)), "{said}");
        }
    }
}

#[test]
fn a_database_that_never_answers_delays_nothing_else() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let dsn = format!("postgres://u@127.0.0.1:{}/d", silent.local_addr().unwrap().port());
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = configured(&[entry("down", "postgres", &dsn, "read_timeout: 1h"), database.entry("db", "")]).start();
    assert!(server.tool_names().contains(&"read_down".into()));
    server.read("SELECT 1").ok();
    assert!(silent.accept().is_err(), "it connected before its first use");

    let waiting = server.send("read_down", json!({"sql": "SELECT 1"}));
    let mut connection = None;
    wait_until("it connects", || {
        connection = silent.accept().ok();
        connection.is_some()
    });
    server.read("SELECT 1").ok();
    drop((silent, connection));
    assert_contains(server.wait(waiting).error(), "cannot connect to `down`");
}

#[test]
fn reads_and_writes_recover_after_a_restart() {
    let Some(postgres) = Postgres::shared().and_then(|_| Postgres::start()) else { return };
    postgres.run("postgres", PEOPLE).unwrap();
    let dsn = format!("host={} port={} user=admin dbname=postgres", postgres.socket_folder().display(), postgres.port);
    let server = configured(&[entry("db", "postgres", &dsn, WRITER)]).start();
    server.read("SELECT 1").ok();
    postgres.restart();
    assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
    postgres.restart();
    assert_eq!(server.task("DELETE FROM people WHERE id = 1").ok()["affected"], 1);
}

#[test]
fn a_write_whose_connection_is_lost_is_not_sent_again() {
    for database in Database::on_each_engine().filter(|database| database.engine != Engine::Sqlite) {
        database.execute(&format!("{PEOPLE} CREATE TABLE log (n INTEGER);"));
        let server = database.serve(&format!("read_timeout: 1h, {WRITER}"));
        let end_its_connections = || {
            let sql = match database.engine {
                Engine::Postgres => {
                    "SELECT 'SELECT pg_terminate_backend(' || pid || ')' FROM pg_stat_activity \
                                     WHERE datname = current_database() AND application_name = 'heimdall'"
                }
                _ => {
                    "SELECT CONCAT('KILL ', ID) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND HOST LIKE '%:%'"
                }
            };
            database.direct(sql).unwrap().iter().for_each(|row| database.execute(row[0].as_ref().unwrap()));
        };
        server.read("SELECT 1").ok();
        end_its_connections();
        server.read("SELECT 1").ok();

        let write = server.send("task_db", json!({"sql": format!("INSERT INTO log {}", endless())}));
        wait_until("the write runs", || running(&database) == Some(1));
        end_its_connections();
        server.wait(write).error();
        wait_until("the write is gone", || running(&database) == Some(0));
        assert_eq!(server.read("SELECT count(*) FROM log").ok()["rows"], json!([[0]]));
    }
}

#[test]
fn a_write_that_gets_no_answer_is_said_to_be_uncertain() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(PEOPLE);
    let server = database.serve(&format!("read_timeout: 2s, {WRITER}"));
    assert_eq!(server.task("DELETE FROM people WHERE id = 1").ok()["affected"], 1);
    let workers = Vec::from_iter(descendants(server.pid()).into_iter().filter(is_sql_worker));
    let signal = |signal| workers.iter().for_each(|&pid| kill(Pid::from_raw(pid.cast_signed()), signal).unwrap());
    signal(Signal::SIGSTOP);
    let reply = server.task("DELETE FROM people WHERE id = 2");
    signal(Signal::SIGCONT);
    assert_contains(reply.error(), "the write may or may not have happened; check with a read");
    assert_eq!(server.read("SELECT count(*) FROM people WHERE id = 3").ok()["rows"], json!([[1]]));
}

#[test]
fn cancelled_calls_end_no_other() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("read_timeout: 1h");
    let workers = || Vec::from_iter(descendants(server.pid()).into_iter().filter(is_sql_worker));
    server.read("SELECT 1").ok();
    let first = workers();
    for _ in 0..30 {
        let calls = [(); 12].map(|()| server.send("read_db", json!({"sql": endless()})));
        std::thread::sleep(std::time::Duration::from_millis(20));
        calls.into_iter().for_each(|call| server.cancel(call));
        server.read("SELECT 1").ok();
    }
    assert_eq!(workers(), first);
}

#[test]
fn a_sqlite_file_that_is_copied_over_gets_a_new_guard() {
    let [database, other] = ["name", "email"].map(|column| {
        let database = Database::create(Engine::Sqlite).unwrap();
        database.execute(&format!("{PEOPLE} CREATE VIEW v AS SELECT {column} AS contact FROM people WHERE id = 1"));
        database
    });
    let server = database.serve(&format!("read_timeout: 1s, {MASKS}"));
    assert_ne!(server.read("SELECT * FROM v").ok()["rows"], json!([["[REDACTED]"]]));
    fs::copy(other.sqlite_file(), database.sqlite_file()).unwrap();
    // That ends its connection.
    assert_contains(server.read(&endless()).error(), "read_timeout");
    assert_eq!(server.read("SELECT * FROM v").ok()["rows"], json!([["[REDACTED]"]]));
}

#[test]
fn a_sqlite_file_that_is_copied_over_is_not_read_as_the_old_one() {
    for settings in ["allow_list: [shown]", "masking: { rules: [{ table: hidden, column: a, action: redact }] }"] {
        let [database, other] = [["shown", "hidden"], ["hidden", "shown"]].map(|[first, second]| {
            let database = Database::create(Engine::Sqlite).unwrap();
            database.execute(&format!(
                "CREATE TABLE {first} (a); CREATE TABLE {second} (a); INSERT INTO hidden VALUES (7)"
            ));
            database
        });
        other.execute("INSERT INTO shown VALUES (1)");
        let server = database.serve(settings);
        server.call("inspect_db", json!({})).ok();
        fs::copy(other.sqlite_file(), database.sqlite_file()).unwrap();
        assert_eq!(server.read("SELECT a FROM shown").ok()["rows"], json!([[1]]));
    }
}

#[test]
fn pgbouncers_other_clients_are_not_affected() {
    let Some(database) = Database::create(Engine::Postgres) else { return };
    let postgres = Postgres::shared().unwrap();
    let Some(bouncer) = Bouncer::start(postgres) else { return };
    database.execute(PEOPLE);
    let dsn = format!("postgres://admin@127.0.0.1:{}/{}", bouncer.port, database.name);
    let server = configured(&[entry("db", "postgres", &dsn, &format!("read_timeout: 1h, {MASKS}, {WRITER}"))]).start();
    for id in [1, 2] {
        let reply =
            server.call("read_db", json!({"sql": "SELECT id, email FROM people WHERE id = $1", "params": [id]})).ok();
        assert_eq!(reply["rows"], json!([[id, "[REDACTED]"]]));
        server.read("SELECT 1 / 0").error();
        let other = postgres.psql(&dsn, "UPDATE people SET name = 'x'; SHOW statement_timeout");
        assert_eq!(other, Ok(vec![vec![Some("0".into())]]));
    }
    // Several times, since the cancellation may land at any stage of the statement.
    for _ in 0..6 {
        let slow = server.send("read_db", json!({"sql": endless()}));
        wait_until("the statement runs", || running(&database) == Some(1));
        server.cancel(slow);
        wait_until("the statement is gone", || running(&database) == Some(0));
    }
    assert_eq!(server.task("DELETE FROM people WHERE id = 3").ok()["affected"], 1);
}

#[test]
fn a_missing_sqlite_file_is_never_made_and_a_replaced_one_is_followed() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let (file, server) = (database.sqlite_file(), database.serve(WRITER));
    fs::remove_file(&file).unwrap();
    assert_contains(server.read("SELECT 1").error(), "No such file or directory");
    assert!(!file.exists());
    fs::write(&file, "This is some other kind of file, long enough to be taken for a header.").unwrap();
    assert_contains(server.read("SELECT 1").error(), "not a database");
    for number in [1, 2] {
        let next = Database::create(Engine::Sqlite).unwrap();
        next.execute(&format!("CREATE TABLE t AS SELECT {number} AS n"));
        fs::rename(next.sqlite_file(), &file).unwrap();
        assert_eq!(server.read("SELECT n FROM t").ok()["rows"], json!([[number]]));
    }
}

#[test]
fn sqlite_shares_a_file_with_its_owner_in_each_journal_mode() {
    for (mode, settings) in [("WAL", ""), ("WAL", WRITER), ("DELETE", ""), ("DELETE", WRITER)] {
        let database = Database::create(Engine::Sqlite).unwrap();
        database.execute(&format!("PRAGMA journal_mode = {mode}; {PEOPLE}"));
        let server = database.serve(settings);
        assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
        let owner = database.sqlite();
        owner.execute_batch("DELETE FROM people WHERE id = 1").unwrap();
        assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[2]]), "{mode}");
        if settings == WRITER {
            server.task("DELETE FROM people WHERE id = 2").ok();
            assert_eq!(database.value("SELECT count(*) FROM people"), "1");
            assert!(!database.sqlite_file().with_extension("db-journal").exists());
        }
    }
}

#[test]
fn a_reader_never_shows_what_a_crashed_sqlite_writer_left() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(&format!("{PEOPLE} CREATE TABLE filler (bytes BLOB);"));
    let (file, journal) = (database.sqlite_file(), database.sqlite_file().with_extension("db-journal"));
    let owner = database.sqlite();
    // With so small a cache, the changes reach the file before any commit.
    let unfinished = "PRAGMA cache_size = 1; BEGIN; DELETE FROM people; INSERT INTO filler VALUES (zeroblob(999999))";
    owner.execute_batch(unfinished).unwrap();
    let left = [&file, &journal].map(|path| (path, fs::read(path).unwrap()));
    owner.execute_batch("ROLLBACK").unwrap();

    let server = database.serve("");
    let age = || fs::metadata(&file).unwrap().modified().unwrap().elapsed().unwrap_or_default();
    wait_until("the file counts as settled", || age().as_millis() > 200);
    for _ in 0..3 {
        assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
    }
    left.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    wait_until("the file counts as settled again", || age().as_millis() > 200);
    assert_contains(server.read("SELECT count(*) FROM people").error(), "readonly database");
    assert_eq!(database.value("SELECT count(*) FROM people"), "3");
    assert_eq!(server.read("SELECT count(*) FROM people").ok()["rows"], json!([[3]]));
}

#[test]
fn an_idle_worker_exits_and_the_next_remembers_what_was_masked() {
    let database = Database::create(Engine::Sqlite).unwrap();
    database.execute(PEOPLE);
    let server = database.serve(&format!("idle_timeout: 200ms, {MASKS}"));
    server.read("SELECT * FROM people").ok();
    wait_until("the worker exits", || !descendants(server.pid()).iter().any(is_sql_worker));
    database.execute("ALTER TABLE people RENAME COLUMN email TO mail; ALTER TABLE people ADD COLUMN email TEXT;");
    assert_eq!(server.read("SELECT mail FROM people WHERE id = 1").ok()["rows"], json!([["[REDACTED]"]]));
}

/// No server of these engines is at hand, so this checks only that each driver gets through its gateway.
#[test]
fn sql_server_and_oracle_open_with_their_own_protocols() {
    for (engine, dsn, opening) in [
        ("mssql", "sqlserver://u:p@127.0.0.1:PORT?database=d", &b"\x12\x01"[..]),
        ("oracle", "oracle://u:p@127.0.0.1:PORT/shop", b"(SERVICE_NAME=shop)"),
        // The TLS greeting names the host, so that is the name that the certificate is checked against.
        ("oracle", "oracle://u:p@localhost:PORT/shop?SSL=true", b"localhost"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let dsn = dsn.replace("PORT", &listener.local_addr().unwrap().port().to_string());
        let received = std::thread::spawn(move || {
            let (mut connection, mut bytes) = (listener.accept().unwrap().0, Vec::new());
            while !bytes.windows(opening.len()).any(|window| window == opening) {
                let mut byte = [0];
                std::io::Read::read_exact(&mut connection, &mut byte).unwrap();
                bytes.extend(byte);
            }
        });
        let server = configured(&[entry("db", engine, &dsn, "")]).start();
        assert_contains(server.read("SELECT 1 FROM dual").error(), "cannot connect to `db`");
        wait_until("the listener has heard it", || received.is_finished());
        received.join().unwrap();
    }
}

#[test]
fn a_packet_that_a_driver_cannot_read_is_an_ordinary_error() {
    const EMPTY_DATA_PACKET: [u8; 8] = [0, 8, 0, 0, 6, 0, 0, 0];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dsn = format!("oracle://u:p@{}/shop", listener.local_addr().unwrap());
    let answered = std::thread::spawn(move || {
        let mut connection = listener.accept().unwrap().0;
        std::io::Read::read_exact(&mut connection, &mut [0; 8]).unwrap();
        std::io::Write::write_all(&mut connection, &EMPTY_DATA_PACKET).unwrap();
        connection
    });
    let server = configured(&[entry("db", "oracle", &dsn, "")]).start();
    assert_contains(
        server.read("SELECT 1 FROM dual").error(),
        "cannot connect to `db`: the driver could not make sense",
    );
    answered.join().unwrap();
}
