use serde_json::json;

use crate::support::{Reply, Server, Setup, assert_contains};
use crate::walls::tiers;

/// The head, the line in place of what was cut, and the tail.
fn split(text: &str) -> (&str, &str, &str) {
    let (head, rest) = text.split_once("\n[").unwrap();
    let (notice, tail) = rest.split_once("]\n").unwrap();
    (head, notice, tail)
}

fn saved_file(reply: &Reply) -> &str {
    split(reply.str("stdout")).1.rsplit_once(" is in ").unwrap().1
}

#[test]
fn long_output_keeps_its_ends_and_names_a_file_with_all_of_it() {
    for host in tiers() {
        let server = host.start();
        let reply = server.bash("seq 100000; echo short >&2").ok();
        let (head, notice, tail) = split(reply.str("stdout"));
        assert!(head.starts_with("1\n2\n") && tail.ends_with("99999\n100000\n"));
        let omitted = 588_895 - head.len() - tail.len();
        assert_contains(
            notice,
            &format!("{omitted} bytes omitted (limits.output); stdout has 588895 bytes in 100000 lines"),
        );
        assert_eq!(reply["stderr"], "short\n");
        assert!((32_000..=32_768).contains(&(reply.str("stdout").len() + 6)));

        let file = saved_file(&reply);
        server.bash(&format!("cmp {file} <(seq 100000)")).ok();
        assert_contains(server.bash(&format!("echo x >> {file}")).error(), host.pick("Read-only", "Permission denied"));
        let page = server.call("read_file", json!({"path": file, "limit": 2})).ok();
        assert_eq!(page["content"], "1\n2\n");
    }
}

#[test]
fn the_limit_holds_for_any_bytes_and_both_streams() {
    let server = Setup::new().config("limits: { output: 2KiB }").start();
    assert_eq!(server.bash("printf 'x%.0s' {1..2048}").ok()["stdout"], "x".repeat(2048));
    for script in
        ["printf 'x%.0s' {1..2049}", "head -c 2000 /dev/zero", "head -c 99999 /dev/urandom", "seq 400; seq 400 >&2"]
    {
        let reply = server.bash(script).ok();
        assert_contains(&reply.text, "bytes omitted");
        assert!(reply.str("stdout").len() + reply.str("stderr").len() <= 2048, "{script}");
    }
    for padding in ["", "x", "xx"] {
        let reply = server.bash(&format!("printf '{padding}'; printf '日%.0s' {{1..9999}}; printf '{padding}'")).ok();
        assert!(!reply.text.contains('\u{fffd}'), "a character was cut in two");
    }
}

#[test]
fn bytes_that_are_not_text_are_replaced() {
    assert_eq!(
        Server::start().bash(r"printf 'a\xffb\0c\xe6'; sleep 0.05; printf '\x97\xa5'").ok()["stdout"],
        "a\u{fffd}b\u{2400}c日"
    );
}

#[test]
fn a_flood_is_counted_exactly_in_flat_memory() {
    let server = Server::start();
    let peak_kilobytes = || -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    server.bash("seq 100000").ok();
    let before = peak_kilobytes();
    let reply = server
        .call("execute_bash", json!({"command": "head -c 100000000 /dev/zero; echo end", "timeout": 170_000}))
        .ok();
    assert_contains(&reply.text, "stdout has 100000004 bytes in 1 lines");
    assert!(reply.text.ends_with("end\n"));
    assert!(peak_kilobytes() < before + 8192, "from {before} to {} kB", peak_kilobytes());
    assert_eq!(server.bash(&format!("wc -c < {}", saved_file(&reply))).ok().text, "100000004\n");
}
