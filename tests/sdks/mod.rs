//! The official SDKs' clients, which check each reply against the protocol's schema.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::http::{Team, token, with_tenants};
use crate::support::{Finished, Setup, binary, skip};

const CLEAN: &str = r#"set -euo pipefail
tr -d '\r' < raw.csv | grep -v -e '^#' -e '^$' | sed 's/ *, */,/g' | awk -F, '$3 != "n/a"' > clean.csv
wc -l < clean.csv"#;

const SUMMARISE: &str = r#"
import collections, csv, hashlib, json, pathlib
totals = collections.Counter()
with open("clean.csv", encoding="utf-8", newline="") as rows:
    for row in csv.DictReader(rows):
        totals[row["city"]] += int(row["amount"])
digest = hashlib.sha256(pathlib.Path("clean.csv").read_bytes()).hexdigest()
summary = json.dumps({"totals": totals, "sha256": digest}, ensure_ascii=False, indent=1)
pathlib.Path("summary.json").write_text(summary, encoding="utf-8")
len(totals)"#;

fn untidy_csv() -> String {
    let cities = ["São Paulo", "Zürich", "東京", "Київ", "القاهرة", "Reykjavík 🌋", "Đà Nẵng"];
    let mut text = "# export\r\nid,city,amount\r\n".to_owned();
    for id in 0..100_000 {
        let amount = if id % 100 == 0 { "n/a".to_owned() } else { (id * 37 % 1009).to_string() };
        let gap = if id % 1000 == 0 { "\r\n" } else { "" };
        write!(text, "{id} , {}  ,{amount}\r\n{gap}", cities[id % cities.len()]).unwrap();
    }
    text
}

/// Has a client list the tools and do the job in `mode`, and compares that with the same steps run outside.
fn check_client(setup: &Setup, client: &[&str], mode: &str, revision: &str) {
    check_on(None, setup, client, mode, revision);
    let team = Team::start(&setup.clone().config(with_tenants(&["a"]).to_string()));
    check_on(Some(&team), setup, client, mode, revision);
}

/// Over HTTP if there is a `team`, and otherwise on stdio.
fn check_on(team: Option<&Team>, setup: &Setup, client: &[&str], mode: &str, revision: &str) {
    let raw = untidy_csv();
    std::fs::write(team.map_or(setup.workspace(), |team| team.workspace_of("a")).join("raw.csv"), &raw).unwrap();
    let outside = setup.file("outside/raw.csv", &raw).with_file_name("");
    for (program, code) in [("bash", CLEAN), ("python3", SUMMARISE)] {
        let mut command = std::process::Command::new(program);
        Finished::of(command.args(["-c", code]).current_dir(&outside), "").ok();
    }
    let calls = json!([
        ["execute_bash", {"command": CLEAN, "timeout": 170_000}],
        ["execute_python", {"code": SUMMARISE, "timeout": 170_000}],
        ["read_file", {"path": "summary.json"}],
        ["execute_bash", {"command": "exit 3"}],
    ]);
    let url = team.map(|team| format!("http://127.0.0.1:{}/mcp", team.port));
    let plan = json!({"command": binary("heimdall"), "url": url, "token": token("a"), "mode": mode, "calls": calls});
    let finished = Finished::of(setup.program(client[0]).args(&client[1..]), plan.to_string());
    let report: Value = serde_json::from_str(finished.ok()).unwrap();

    assert_eq!(report["revision"], revision);
    assert_eq!(report["tools"], json!(setup.start().tool_names()));
    assert_eq!(report["resources"], json!(["workspace://files", "heimdall://info"]));
    let results = report["results"].as_array().unwrap();
    assert_eq!(Vec::from_iter(results.iter().map(|it| &it["isError"])), [false, false, false, true], "{report:#}");
    let facts = |index: usize| &results[index]["structuredContent"];
    assert_eq!(facts(0)["stdout"], "99001\n");
    assert_eq!(facts(1)["result"], "7");
    let summary = std::fs::read_to_string(outside.join("summary.json")).unwrap();
    assert_eq!(facts(2)["content"], summary);
    assert_eq!(report["resource"], summary);
    assert_eq!(facts(3)["exitCode"], 3);
}

#[test]
fn the_python_client_cleans_and_summarises_a_csv() {
    let Ok(python) = std::env::var("HEIMDALL_TEST_SDK_PYTHON") else {
        return skip("HEIMDALL_TEST_SDK_PYTHON does not name a Python that has the package `mcp`");
    };
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        check_client(&Setup::new(), &[&python, "-c", include_str!("client.py")], mode, revision);
    }
}

#[test]
fn the_typescript_clients_clean_and_summarise_a_csv() {
    let Some(modules) = std::env::var_os("HEIMDALL_TEST_NODE_MODULES") else {
        return skip("HEIMDALL_TEST_NODE_MODULES does not name a folder with the packages of .ci/package.json");
    };
    for (mode, revision) in [("auto", "2026-07-28"), ("version 1", "2025-11-25")] {
        let setup = Setup::new();
        let script = setup.file("client.mjs", include_str!("client.mjs"));
        std::os::unix::fs::symlink(&modules, setup.root().join("node_modules")).unwrap();
        check_client(&setup, &["node", script.to_str().unwrap()], mode, revision);
    }
}
