//! `save_as`.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::fixtures::{Database, Engine};
use super::statements::{MASKS, PEOPLE};
use crate::support::{Finished, Server, assert_contains, descendants, skip};

const AWKWARD: &str =
    "SELECT '' AS a, NULL AS a, '=1+1,\"x\"\ny' AS b, 9007199254740993 AS c, 0.1 + 0.2 AS d, x'00ff' AS e";

fn save(server: &Server, sql: &str, name: &str) -> crate::support::Reply {
    server.call("read_db", json!({"sql": sql, "save_as": name}))
}

fn counting_to(count: u32) -> String {
    format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT i, zeroblob(40) AS b FROM n"
    )
}

#[test]
fn an_export_is_masked_and_goes_past_max_rows() {
    for database in Database::on_each_engine() {
        database.execute(PEOPLE);
        let server = database.serve(&format!("max_rows: 1, {MASKS}"));
        let reply = save(&server, "SELECT id, email FROM people ORDER BY id", "out/people.csv").ok();
        assert_eq!(reply["row_count"], 3);
        let saved = fs::read_to_string(server.workspace().join("out/people.csv")).unwrap();
        assert_eq!(saved, "id,email\n1,[REDACTED]\n2,[REDACTED]\n3,[REDACTED]\n");
        save(&server, "SELECT id FROM people WHERE id < 0", "none.csv").ok();
        assert_eq!(fs::read_to_string(server.workspace().join("none.csv")).unwrap(), "id\n");
    }
}

#[test]
fn the_read_tool_says_that_it_can_replace_a_file() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let listed = database.serve("").result("tools/list", json!({}));
    let tool = listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "read_db").unwrap();
    let hints = &tool["annotations"];
    assert_eq!((&hints["readOnlyHint"], &hints["destructiveHint"]), (&json!(false), &json!(true)));
}

#[test]
fn text_formats_are_exact() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("");
    for (name, expected) in [
        ("a.CSV", "a,a,b,c,d,e\n\"\",,\"=1+1,\"\"x\"\"\ny\",9007199254740993,0.30000000000000004,0x00ff\n"),
        (
            "a.jsonl",
            concat!(
                r#"{"a":"","a_2":null,"b":"=1+1,\"x\"\ny","c":"9007199254740993","d":0.30000000000000004,"e":"0x00ff"}"#,
                "\n"
            ),
        ),
    ] {
        save(&server, AWKWARD, name).ok();
        assert_eq!(fs::read_to_string(server.workspace().join(name)).unwrap(), expected);
    }
}

#[test]
fn a_spreadsheet_has_no_formula_and_no_rounded_number() {
    let Ok(python) = which::which("python3") else { return skip("python3 is not installed") };
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("");
    save(&server, AWKWARD, "a.xlsx").ok();
    let unzip = "import sys, zipfile; print(zipfile.ZipFile(sys.argv[1]).read('xl/worksheets/sheet1.xml').decode())";
    let sheet = Finished::of(Command::new(python).args(["-c", unzip]).arg(server.workspace().join("a.xlsx")), "");
    for cell in [">=1+1,", "<t>9007199254740993</t>", "<v>0.30000000000000004</v>"] {
        assert_contains(sheet.ok(), cell);
    }
    assert!(!sheet.ok().contains("<f>"));
}

#[test]
fn a_failed_export_leaves_no_file_and_keeps_the_old_one() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("max_export_rows: 5000");
    let old = server.workspace_file("old.csv", "kept");
    std::os::unix::fs::symlink(server.root(), server.workspace().join("link")).unwrap();
    for (sql, name, expected) in [
        (&*counting_to(5001), "new.csv", "more than the 5000 rows of max_export_rows"),
        (&counting_to(5001), "old.csv", "max_export_rows"),
        (&counting_to(5001), "new.xlsx", "max_export_rows"),
        ("SELECT zeroblob(20000)", "new.xlsx", "32,767 characters"),
        ("SELECT 1", "new.txt", ".csv, .jsonl or .xlsx"),
        ("SELECT 1", "../new.csv", "workspace"),
        ("SELECT 1", "link/new.csv", "workspace"),
    ] {
        assert_contains(save(&server, sql, name).error(), expected);
    }
    assert_eq!((fs::read_dir(server.workspace()).unwrap().count(), fs::read(old).unwrap()), (2, b"kept".into()));
    assert!(!server.root().join("new.csv").exists());
    assert_eq!(save(&server, &counting_to(5000), "new.csv").ok()["row_count"], 5000);
}

#[test]
fn a_sort_too_large_for_sqlites_cache_spills_and_leaves_nothing() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("read_timeout: 3m, max_rows: 1");
    let sql = format!("SELECT count(*) FROM (SELECT DISTINCT i, zeroblob(900) FROM ({}))", counting_to(50_000));
    assert_eq!(server.read(&sql).ok()["rows"], json!([[50_000]]));
    assert_eq!(fs::read_dir(server.data_dir().join("tenants/default/sql/db")).unwrap().count(), 0);
}

#[test]
fn memory_does_not_grow_with_an_export() {
    let database = Database::create(Engine::Sqlite).unwrap();
    let server = database.serve("read_timeout: 3m");
    let peak_kib = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status
            .split_once("VmHWM:")
            .map_or(0, |(_, rest)| rest.split_whitespace().next().unwrap().parse::<u64>().unwrap())
    };
    let peaks_after = |count| {
        save(&server, &counting_to(count), "big.csv").ok();
        descendants(server.pid()).into_iter().chain([server.pid()]).map(peak_kib).sum::<u64>()
    };
    let (small, large) = (peaks_after(5000), peaks_after(300_000));
    assert!(fs::metadata(server.workspace().join("big.csv")).unwrap().len() > 25 << 20);
    assert!(large < small + (10 << 10), "from {small} KiB to {large} KiB");
}
