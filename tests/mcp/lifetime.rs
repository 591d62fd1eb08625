use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::start_endless_job;
use crate::support::{Finished, PATIENCE, Server, Setup, binary, descendants, is_running, wait_until};

const SESSION: &str = concat!(
    r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":"#,
    r#"{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"tests","version":"0"}}}"#,
    "\n",
    r#"{"jsonrpc":"2.0","id":2,"method":"ping"}"#,
);

fn ids(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].take()).collect()
}

/// Ends a server that is running a job, and waits until every process of it has gone.
fn end_during_a_job(server: &Server, end: impl FnOnce()) {
    start_endless_job(server);
    let processes = descendants(server.pid());
    end();
    server.wait_for_exit();
    wait_until("every process has ended", || !processes.iter().copied().any(is_running));
    assert!(!server.workspace().join("finished").exists());
}

#[test]
fn the_end_of_input_ends_the_server_and_its_jobs() {
    let server = Server::start();
    end_during_a_job(&server, || server.close_stdin());
    assert_eq!(server.wait_for_exit().code(), Some(0));
    assert_eq!(Setup::new().run(&[]).ok(), "");
}

#[test]
fn a_signal_ends_the_server_and_its_jobs() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        let server = Server::start();
        end_during_a_job(&server, || server.signal(signal));
    }
}

#[test]
fn the_death_of_the_client_ends_the_server_although_its_input_stays_open() {
    let setup = Setup::new();
    let mut client = setup.program("sh");
    client.args(["-c", r#""$0"; true"#]).arg(binary("heimdall"));
    let server = Server::spawn(setup, client);
    server.initialize("2025-11-25", json!({}));
    end_during_a_job(&server, || server.signal(Signal::SIGKILL));
}

#[test]
fn the_end_of_the_thread_that_started_it_does_not() {
    let server = std::thread::spawn(Server::start).join().unwrap();
    assert_eq!(server.bash("sleep 0.2; echo alive").ok().text, "alive\n");
}

#[test]
fn stdio_can_be_a_pipe_a_file_or_a_socket() {
    let setup = Setup::new();
    assert_eq!(ids(Finished::of(&mut setup.command(), SESSION).ok()), [1, 2]);

    let (input, output) = (setup.file("input", SESSION), setup.file("output", ""));
    let status = setup.command().stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap()).status();
    assert!(status.unwrap().success());
    assert_eq!(ids(&std::fs::read_to_string(output).unwrap()), [1, 2]);

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let end = || OwnedFd::from(theirs.try_clone().unwrap());
    let mut child = setup.command().stdin(end()).stdout(end()).spawn().unwrap();
    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    writeln!(ours, "{SESSION}").unwrap();
    let lines: Vec<String> = BufReader::new(ours).lines().take(2).map(Result::unwrap).collect();
    assert_eq!(ids(&lines.join("\n")), [1, 2]);
    assert!(child.wait().unwrap().success());
    let flags = nix::fcntl::fcntl(&theirs, nix::fcntl::FcntlArg::F_GETFL).unwrap();
    assert_eq!(flags & libc::O_NONBLOCK, 0, "the socket was left non-blocking");
}

#[test]
fn two_servers_share_a_data_folder() {
    let setup = Setup::new();
    let first = setup.start();
    let script = "echo mine > $TMPDIR/t; touch started; until [ -e go ]; do sleep 0.1; done; cat $TMPDIR/t go";
    let waiting = first.send("execute_bash", json!({"command": script, "timeout": 600_000}));
    wait_until("the job runs", || setup.workspace().join("started").exists());
    let second = setup.start();
    second.bash("rm started").ok();
    drop(second);
    setup.run(&["call", "write_file", r#"{"path": "go", "content": "shared\n"}"#]).ok();
    assert_eq!(first.wait(waiting).ok().text, "mine\nshared\n");
}

#[test]
fn it_needs_no_path_and_no_settings() {
    let setup = Setup::new().without_env("PATH").without_env("HEIMDALL_DATA_DIR");
    let home = setup.root().join("home");
    let server = setup.env("HOME", &home).start();
    server.bash("echo hi | tr a-z A-Z > f").ok();
    assert_eq!(std::fs::read_to_string(home.join(".local/share/heimdall/workspace/f")).unwrap(), "HI\n");
    assert_eq!(server.call("sandbox_status", json!({})).ok()["project_root"], Value::Null);
}
