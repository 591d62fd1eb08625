//! `jq`, `yq` and `sqlite3` on a host that has none of them.

use serde_json::json;

use crate::support::{Server, Setup, assert_contains, skip};

/// A server whose `PATH` has nothing but bash.
fn without_host_tools() -> Server {
    let setup = Setup::new();
    let bin = setup.root().join("bin");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(which::which("bash").unwrap(), bin.join("bash")).unwrap();
    setup.env("PATH", bin).start()
}

/// Each line is a command, which must print the same and end with the same status as with the real program.
fn agrees_with_host(program: &str, preparation: &str, commands: &str) {
    if which::which(program).is_err() {
        return skip(&format!("{program} is not installed"));
    }
    let servers = [Server::start(), without_host_tools()];
    for (server, is_stand_in) in servers.iter().zip([false, true]) {
        server.workspace_file("shop.json", include_str!("shop.json"));
        server.workspace_file("shop.sql", include_str!("shop.sql"));
        server.bash(preparation).ok();
        assert_eq!(server.bash(&format!("{program} --version")).ok().text.contains("stand-in"), is_stand_in);
    }
    for command in commands.lines() {
        let [real, ours] = servers.each_ref().map(|server| server.bash(command));
        assert_eq!(
            (&ours["stdout"], &ours["exitCode"]),
            (&real["stdout"], &real["exitCode"]),
            "{command}\n{}",
            ours.text
        );
    }
}

#[test]
fn jq_agrees_with_the_real_one() {
    agrees_with_host("jq", "true", include_str!("jq.txt"));
}

#[test]
fn sqlite3_agrees_with_the_real_one() {
    agrees_with_host("sqlite3", "sqlite3 shop.db < shop.sql", include_str!("sqlite3.txt"));
}

#[test]
fn yq_reads_converts_and_rewrites() {
    let server = without_host_tools();
    let yaml = "\u{feff}base: &base {version: 1.0}\r\nweb:\r\n  <<: *base\r\n  on: \"yes\"\r\n  ports: [80, 443]\r\n";
    server.workspace_file("app.yaml", yaml);
    for (command, expected) in [
        ("yq .web.on app.yaml", "yes\n"),
        ("yq e '.web.ports[]' - < app.yaml", "80\n443\n"),
        ("yq .web.ports app.yaml", "- 80\n- 443\n"),
        ("yq -o=json -I0 .web app.yaml", "{\"version\":1,\"on\":\"yes\",\"ports\":[80,443]}\n"),
        ("printf 'a: 1\\n---\\na: 2\\n' | yq '.a += 1'", "a: 2\n---\na: 3\n"),
        ("printf '[tool]\\nname = \"x\"\\n' > a.toml; yq .tool.name a.toml", "x\n"),
        ("yq -i 'del(.web) | .db.port = 5432' app.yaml; yq app.yaml", "base:\n  version: 1.0\ndb:\n  port: 5432\n"),
        ("yq -i 'error' app.yaml 2>/dev/null || yq .db.port app.yaml", "5432\n"),
    ] {
        assert_eq!(server.bash(command).ok()["stdout"], json!(expected), "{command}");
    }
}

#[test]
fn what_is_not_supported_is_an_error() {
    let server = without_host_tools();
    for (command, complaint) in [
        ("jq --stream -n 1", "'--stream'"),
        ("jq -n 'splits_of_mine'", "undefined filter"),
        ("echo '{' | jq .", "cannot parse the input"),
        ("yq --front-matter=process .", "'--front-matter'"),
        ("sqlite3 -html :memory: 'SELECT 1'", "unknown option: -html"),
        ("sqlite3 :memory: .expert", "unknown command or invalid arguments: .expert"),
    ] {
        assert_contains(server.bash(command).error(), complaint);
    }
}
