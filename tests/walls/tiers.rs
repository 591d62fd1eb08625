//! Choosing a tier, and what happens on hosts that lack something.

use std::process::Command;

use serde_json::json;

use super::{SYSTEM_PATH, THIS_HOST, check, doctor, hosts, tiers};
use crate::support::{Finished, Server, Setup, assert_contains};

const NAMESPACE_STEPS: [&str; 9] =
    ["user-namespace", "id-map", "namespaces", "loopback", "init", "mounts", "proc", "pivot-root", "socket-buffers"];
const COMMON_STEPS: [&str; 15] = [
    "landlock",
    "signals",
    "view",
    "scratch",
    "template",
    "limits",
    "capabilities",
    "workspace",
    "seccomp",
    "broker",
    "canary",
    "descriptors",
    "gateways",
    "watchdog",
    "spare",
];

fn failing(step: &str) -> Setup {
    Setup::new().env("PATH", SYSTEM_PATH).env("HEIMDALL_TEST_FAIL_STEP", step)
}

/// Starts the server beneath a seccomp filter of the test's own, which gives one system call this verdict.
fn under_filter(setup: Setup, syscall: i64, verdict: u32, flags: u64) -> Server {
    under_rules(setup, &format!("(0x15, 0, 1, {syscall}), (6, 0, 0, {verdict})"), flags)
}

/// The same for any BPF instructions. They start with the call's number, and what passes them is allowed.
fn under_rules(setup: Setup, rules: &str, flags: u64) -> Server {
    let python = filtered(&setup, rules, flags);
    let server = Server::spawn(setup, python);
    server.initialize("2025-11-25", json!({}));
    server
}

fn filtered(setup: &Setup, rules: &str, flags: u64) -> Command {
    let wrapper = format!(
        "import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
rules = [(0x20, 0, 0, 0), {rules}, (6, 0, 0, 0x7fff0000)]
program = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *rule) for rule in rules))
assert libc.prctl(38, 1, 0, 0, 0) == 0
listener = libc.syscall({}, 1, {flags}, struct.pack('HP', len(rules), ctypes.addressof(program)))
os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])",
        libc::SYS_seccomp
    );
    let (mut python, server) = (setup.program("python3"), setup.command());
    python.args(["-c", &wrapper]).arg(server.get_program()).args(server.get_args());
    python
}

#[test]
fn doctor_reports_the_tier_and_kernel_in_force() {
    for host in hosts() {
        let found = doctor(&host.setup(json!({})));
        assert_eq!(
            (&found["tier"], &found["landlock_abi"], &found["problems"]),
            (&json!(host.tier()), &json!(host.abi), &json!([]))
        );
        assert_eq!(found["exceptions"].as_array().unwrap().is_empty(), host.namespaces);
    }
    let text = Setup::new().run(&["doctor"]);
    ["Tier: ", "Guarantees", "limits.memory", "Runtimes"].iter().for_each(|words| assert_contains(text.ok(), words));
}

#[cfg(debug_assertions)]
#[test]
fn a_failed_namespace_step_selects_the_landlock_tier_and_is_named() {
    // On a host without namespaces, only the first is ever reached.
    for step in &NAMESPACE_STEPS[..THIS_HOST.pick(NAMESPACE_STEPS.len(), 1)] {
        let setup = failing(step);
        let found = doctor(&setup);
        assert_eq!(found["tier"], "landlock");
        assert_contains(found["reason"].as_str().unwrap(), &format!("the step `{step}` failed"));
        let outside = setup.file("outside", "");
        let rows = [("open('inside', 'w')", "ok"), ("open(outside)", "EACCES"), ("os.chmod(outside, 0)", "EPERM")];
        check(&setup.start(), &format!("outside = {outside:?}"), &rows);

        let insisting = setup.config("sandbox: { tier: namespaces }").run(&["run", "bash", "echo ran"]);
        assert_eq!(insisting.stdout, "");
        assert_contains(&insisting.stderr, &format!("in the `namespaces` tier: the step `{step}` failed"));
    }
}

#[cfg(debug_assertions)]
#[test]
fn nothing_runs_after_any_other_step_fails() {
    assert_eq!(failing("no-such-step").run(&["run", "bash", "echo ran"]).ok(), "ran\n");
    for step in COMMON_STEPS {
        let setup = failing(step);
        let finished = setup.run(&["run", "bash", "echo ran"]);
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{step}");
        assert_contains(
            &finished.stderr,
            &format!("jobs cannot be confined in the `landlock` tier: the step `{step}` failed"),
        );
        assert_eq!(setup.run(&["doctor"]).code, Some(1));
    }
}

#[cfg(debug_assertions)]
#[test]
fn the_steps_for_a_cgroup_and_an_overlay_are_checked_too() {
    for host in tiers() {
        let start = |step, config| host.setup(config).env("HEIMDALL_TEST_FAIL_STEP", step);
        let in_cgroup = |step| {
            let setup = start(step, json!({"sandbox": {"cgroup": "cgroup"}}));
            super::cgroup::stand_in(&setup, "memory pids\n");
            setup.start().bash("echo ran")
        };
        in_cgroup("no-such-step").ok();
        assert_contains(in_cgroup("cgroup").error(), "the step `cgroup` failed");

        let in_project = |step| {
            let setup = start(step, json!({"project": "real"}));
            let real = setup.file("real/file", "real");
            let reply = setup.start().call("bash_exec", json!({"script": "echo staged > file; stat -fc %T ."}));
            assert_eq!(std::fs::read_to_string(real).unwrap(), "real");
            reply
        };
        if host.namespaces {
            assert_eq!(in_project("no-such-step").ok()["stdout"], "overlayfs\n");
            assert_contains(in_project("join").error(), "the step `join` failed");
            // The project is then staged in a copy.
            assert_ne!(in_project("overlay").ok()["stdout"], "overlayfs\n");
        }
    }
}

/// Most hosts have these limits at 0 already, so this shows that no job runs unless they were set.
#[test]
fn nothing_runs_if_the_right_to_priority_cannot_be_given_up() {
    for host in tiers() {
        let refusing = |resource| {
            let (call, refusal) = (libc::SYS_prlimit64, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
            // The second argument is the resource, and the third the new limit.
            let rules = format!(
                "(0x15, 0, 5, {call}), (0x20, 0, 0, 24), (0x15, 0, 3, {resource}), (0x20, 0, 0, 32), (0x15, 1, 0, 0), \
                 (6, 0, 0, {refusal})"
            );
            under_rules(host.setup(json!({})), &rules, 0).bash("true")
        };
        refusing(libc::RLIMIT_LOCKS).ok();
        for resource in [libc::RLIMIT_RTPRIO, libc::RLIMIT_NICE] {
            assert_contains(refusing(resource).error(), "the step `limits` failed");
        }
    }
}

#[test]
fn a_kernel_without_landlock_is_refused() {
    for (errno, words) in [(libc::ENOSYS, "Linux 5.13 or later"), (libc::EOPNOTSUPP, "`lsm=` boot parameter")] {
        let server =
            under_filter(Setup::new(), libc::SYS_landlock_create_ruleset, libc::SECCOMP_RET_ERRNO | errno as u32, 0);
        assert_contains(server.bash("touch ran").error(), words);
        assert!(!server.workspace().join("ran").exists());
        server.call("write_file", json!({"path": "file", "content": "the file tools still work"})).ok();
    }
}

#[test]
fn the_canary_catches_a_wall_that_only_claims_to_stand() {
    under_filter(Setup::new(), libc::SYS_landlock_restrict_self, libc::SECCOMP_RET_ALLOW, 0).bash("touch ran").ok();
    let server = under_filter(Setup::new(), libc::SYS_landlock_restrict_self, libc::SECCOMP_RET_ERRNO, 0);
    assert_contains(server.bash("touch ran").error(), "the step `canary` failed: reading an outside file was allowed");
    assert!(!server.workspace().join("ran").exists());
}

#[test]
fn with_the_one_listener_taken_brokered_calls_are_denied() {
    for host in tiers() {
        let setup = host.setup(json!({"sandbox": {"readable": ["shared"]}}));
        let readable = setup.file("shared/file", "");
        let server =
            under_filter(setup, libc::SYS_acct, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        let rows = [
            ("open('inside', 'w')", "ok"),
            ("os.chmod('inside', 0o700)", host.pick("ok", "EPERM")),
            ("os.dup2(os.open('inside', os.O_WRONLY), 0); os.utime(0)", host.pick("ok", "EPERM")),
            ("os.chmod(readable, 0o700)", host.pick("EROFS", "EPERM")),
            ("os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)", "EPERM"),
        ];
        check(&server, &format!("readable = {readable:?}"), &rows);
    }
}

#[test]
fn where_connections_cannot_be_checked_only_unix_sockets_are_lost() {
    let Some(host) = super::checking_connections() else { return };
    let refusal = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
    for (syscall, verdict, flags, ending) in [
        (libc::SYS_acct, refusal, 0, "ok"),
        (libc::SYS_acct, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER, "EPERM"),
        (libc::SYS_process_vm_readv, refusal, 0, "EPERM"),
        (libc::SYS_pidfd_getfd, refusal, 0, "EPERM"),
    ] {
        let server = under_filter(with_database(host), syscall, verdict, flags);
        assert_contains(&server.call("read_shop", json!({"sql": "select 6 * 7"})).ok().text, "42");
        let listener = std::os::unix::net::UnixListener::bind(server.workspace().join("s")).unwrap();
        let rows = [
            ("own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())", "ok"),
            ("socket.socket(socket.AF_UNIX)", ending),
            ("near, far = socket.socketpair(); far.close()", "ok"),
            ("assert near.connect_ex('s') in [errno.EISCONN, errno.EACCES]", "ok"),
        ];
        check(&server, "", &rows);
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

        let (setup, rules) = (host.setup(json!({})), format!("(0x15, 0, 1, {syscall}), (6, 0, 0, {verdict})"));
        let report = Finished::of(filtered(&setup, &rules, flags).arg("doctor"), "").stdout;
        assert_eq!(report.contains("denies jobs all Unix sockets"), ending == "EPERM", "{report}");
    }

    // With no list of the job's own sockets, none is taken for one.
    for (family, ending) in [(libc::AF_PACKET, "ok"), (libc::AF_NETLINK, "EACCES")] {
        let rules = format!(
            "(0x15, 0, 3, {}), (0x20, 0, 0, 16), (0x15, 0, 1, {family}), (6, 0, 0, {refusal})",
            libc::SYS_socket
        );
        let own = "own = socket.create_server('s', family=socket.AF_UNIX); socket.socket(socket.AF_UNIX).connect('s')";
        check(&under_rules(host.setup(json!({})), &rules, 0), "", &[(own, ending)]);
        let setup = host.setup(json!({}));
        let report = Finished::of(filtered(&setup, &rules, 0).arg("doctor"), "").stdout;
        assert_eq!(report.contains("load the kernel's unix_diag module"), ending == "EACCES", "{report}");
    }
}

#[test]
fn without_a_broker_the_watchdog_counts_sessions_and_files_are_still_copied() {
    let sessions = |count, pause| format!("for _ in $(seq {count}); do setsid sleep {pause} & done; wait");
    for host in tiers() {
        let (verdict, flags) = (libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        let server = under_filter(host.setup(json!({})), libc::SYS_acct, verdict, flags);
        server.bash(&format!("for _ in {{1..40}}; do sleep 0.3 & done; {}", sessions(20, 0.3))).ok();
        assert_contains(server.bash(&sessions(40, 25.0)).error(), "sessions of their own");
        let prelude = "import shutil; open('file', 'w').write('text')";
        let rows = [
            ("os.sendfile(os.pipe()[1], os.open('file', 0), 0, 1)", "EINVAL"),
            ("shutil.copyfile('file', 'copy'); assert open('copy').read() == 'text'", "ok"),
        ];
        check(&server, prelude, &rows);
    }
}

#[test]
fn where_the_broker_cannot_send_a_file_buns_upload_names_the_way_out() {
    if which::which("bun").is_err() {
        return crate::support::skip("Bun is not installed");
    }
    let web = crate::access::mocks::Web::start();
    let setup = crate::access::granting(&[crate::access::http(&web.host())]);
    setup.workspace_file("file.txt", "x".repeat(1 << 20));
    let server = under_filter(setup, libc::SYS_pidfd_getfd, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0);
    let upload = |body: &str| {
        let code = format!(
            "console.log((await fetch('http://{}/echo', {{ method: 'POST', body: {body} }})).status)",
            web.host()
        );
        server.call("run_code", json!({"code": code}))
    };
    assert_contains(&upload("await Bun.file('file.txt').bytes()").ok().text, "200");
    assert_contains(&web.heads()[0].to_lowercase(), "content-length: 1048576");
    assert_contains(&upload("Bun.file('file.txt').stream()").ok().text, "200");
    assert_contains(upload("Bun.file('file.txt')").error(), "Pass `file.stream()` as the body");
}

fn with_database(host: super::Host) -> Setup {
    let setup = host.setup(json!({"databases": [{"id": "shop", "type": "sqlite", "dsn": "db/shop.db"}]}));
    rusqlite::Connection::open(setup.file("db/shop.db", "")).unwrap().execute_batch("create table t(a)").unwrap();
    setup
}

#[test]
fn with_neither_namespaces_nor_a_broker_the_sql_tools_name_the_cause() {
    let (setup, sql) = (with_database(*tiers().last().unwrap()), json!({"sql": "select 6 * 7"}));
    assert_contains(&setup.start().call("read_shop", sql.clone()).ok().text, "42");
    assert!(!setup.run(&["doctor"]).stdout.contains("nor the SQL tools"));

    let rules = format!("(0x15, 0, 1, {}), (6, 0, 0, {})", libc::SYS_acct, libc::SECCOMP_RET_USER_NOTIF);
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    assert_contains(&Finished::of(filtered(&setup, &rules, flags).arg("doctor"), "").stdout, "nor the SQL tools");
    assert_contains(under_rules(setup, &rules, flags).call("read_shop", sql).error(), "broker, which cannot run here");
}

/// Docker's default profile refuses both `unshare` and `pidfd_getfd`.
#[test]
fn a_containers_seccomp_profile_leaves_a_working_tier() {
    let refusal = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
    assert_eq!(under_filter(Setup::new(), libc::SYS_unshare, refusal, 0).tier(), "landlock");
    let server = under_filter(tiers().last().unwrap().setup(json!({})), libc::SYS_pidfd_getfd, refusal, 0);
    let follow =
        "echo one > log; chmod +x log; (sleep 0.2; echo two >> log) & grep -m2 . <(tail -s 0.05 -f log 2>/dev/null)";
    assert_eq!(server.bash(follow).ok()["stdout"], "one\ntwo\n");
}

#[test]
fn each_exception_of_the_landlock_tier_comes_with_a_hint() {
    let cases = [
        ("cat /workspace/file", "There is no /workspace in the `landlock` tier"),
        ("python3 -c 'import multiprocessing; multiprocessing.Lock()'", "There is no /dev/shm"),
        ("python3 -c 'import pty; pty.openpty()'", "There are no pseudo-terminals"),
        ("python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'", "cannot listen on a socket"),
    ];
    for host in tiers() {
        let server = host.start();
        server.workspace_file("file", "");
        for (command, hint) in cases {
            match server.bash(command) {
                reply if host.namespaces => assert_eq!(reply.ok().text, "(no output)"),
                reply => assert_contains(reply.error(), hint),
            }
        }
        let prelude = format!("outside = {:?}; server = {}", server.file("outside", ""), server.pid());
        let seen = host.pick("ENOENT", "ok");
        check(&server, &prelude, &[("os.stat(outside)", seen), ("open(f'/proc/{server}/cmdline').read()", seen)]);
    }
}
