//! `background: true` and the `job` tool.

use serde_json::{Value, json};

use crate::support::{Reply, Server, Setup, assert_contains, wait_until};

fn start(server: &Server, command: &str) -> Value {
    server.call("execute_bash", json!({"command": command, "background": true})).ok()["job"].clone()
}

fn finish(server: &Server, id: &Value) -> Reply {
    server.call("job", json!({"id": id, "wait": 170_000}))
}

/// Reads until the output ends with this text.
fn read_up_to(server: &Server, id: &Value, end: &str) -> String {
    let mut output = String::new();
    wait_until("the output has come", || {
        let reply = server.call("job", json!({"id": id})).ok();
        assert_eq!(reply["running"], true);
        output += reply.str("stdout");
        output.ends_with(end)
    });
    output
}

#[test]
fn output_is_read_as_it_comes_and_only_once() {
    let server = Server::start();
    let id = start(
        &server,
        r"printf 'one \xc3'; until [ -e go ]; do sleep 0.02; done; printf '\xa9 two'; echo bad >&2; exit 3",
    );
    assert_eq!(read_up_to(&server, &id, " "), "one ");
    assert_eq!(server.call("job", json!({"id": id, "wait": 50})).ok()["stdout"], "");
    server.workspace_file("go", "");
    let facts =
        |stdout, stderr| json!({"stdout": stdout, "stderr": stderr, "exitCode": 3, "job": id, "running": false});
    assert_eq!(finish(&server, &id).structured, facts("é two", "bad\n"));
    assert_eq!(finish(&server, &id).structured, facts("", ""));
}

#[test]
fn python_shows_its_lines_after_a_burst_and_then_its_result() {
    let server = Server::start();
    let code =
        "import os, time\nfor n in range(3000): print(n)\nwhile not os.path.exists('go'): time.sleep(0.02)\n6 * 7";
    let id = server.call("execute_python", json!({"code": code, "background": "true"})).ok()["job"].clone();
    assert_eq!(read_up_to(&server, &id, "2999\n"), (0..3000).map(|n| format!("{n}\n")).collect::<String>());
    server.workspace_file("go", "");
    assert_eq!(finish(&server, &id).ok()["result"], "42");
}

#[test]
fn what_does_not_fit_a_reply_is_in_a_file() {
    let server = Server::start();
    let reply = finish(&server, &start(&server, "seq 200000")).ok();
    let file = reply.text.split("all of it is in ").nth(1).unwrap().split(']').next().unwrap();
    server.bash(&format!("seq 200000 | cmp - {file}")).ok();
}

#[test]
fn the_time_limit_is_max_timeout() {
    let server = Setup::new().config("limits: { timeout: 100ms, max_timeout: 3s }").start();
    let id = start(&server, "sleep 0.3; echo past; sleep 999");
    let mut output = String::new();
    wait_until("the job ends", || {
        let reply = finish(&server, &id);
        output += &reply.text;
        reply["running"] == false
    });
    assert_contains(&output, "past\n");
    assert_contains(&output, "timed out after 3000 ms");
    let too_long = json!({"command": "true", "background": true, "timeout": 4000});
    assert_contains(server.call("execute_bash", too_long).error(), "over the limit of 3000 ms");
}

#[test]
fn jobs_are_capped_and_can_be_stopped() {
    let server = Server::start();
    let ids: Vec<_> = (0..8).map(|_| start(&server, "echo began; sleep 999")).collect();
    let ninth = server.call("execute_bash", json!({"command": "true", "background": true}));
    assert_contains(ninth.error(), "at most 8 jobs run in the background");
    assert_eq!(server.bash("echo free").ok().text, "free\n");
    ids.iter().for_each(|id| drop(read_up_to(&server, id, "began\n")));

    let stopped = server.call("job", json!({"id": ids[0], "stop": true})).ok();
    assert_eq!((&stopped["running"], &stopped["exitCode"]), (&json!(false), &json!(137)));
    server.call("sandbox_reset", json!({"confirm": true})).ok();
    assert_contains(finish(&server, &ids[1]).error(), "The job was stopped");
    assert_contains(server.call("job", json!({"id": "7"})).error(), "there is no job `7`");
}
