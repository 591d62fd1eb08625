use serde_json::{Value, json};

use super::{Host, tiers};
use crate::support::{Finished, Reply, Server, assert_contains, wait_until};

/// Runs `offend` beside a job that keeps within the limits. That neighbour, and the next call, must be unharmed.
fn beside_a_neighbour(host: Host, limits: Value, offend: impl FnOnce(&Server)) {
    let server = host.setup(json!({"limits": limits})).start();
    let script = "touch waiting; until [ -e go ]; do sleep 0.05; done; echo unharmed";
    let neighbour = server.send("execute_bash", json!({"command": script, "timeout": 170_000}));
    wait_until("the neighbour runs", || server.workspace().join("waiting").exists());
    offend(&server);
    server.workspace_file("go", "");
    assert_eq!(server.wait(neighbour).ok()["stdout"], "unharmed\n");
    assert_eq!(server.bash("echo next").ok()["stdout"], "next\n");
}

#[track_caller]
fn assert_stopped(reply: &Reply, exit_code: i32, words: &[&str]) {
    words.iter().for_each(|words| assert_contains(reply.error(), words));
    assert_eq!(reply["exitCode"], exit_code, "{}", reply.text);
    assert!(reply.str("stdout").starts_with("before\n"), "{}", reply.text);
}

#[test]
fn time_is_limited() {
    for host in tiers() {
        beside_a_neighbour(host, json!({"max_timeout": "3m"}), |server| {
            let script = "echo before; trap '' TERM INT HUP; (setsid sleep 600 &); kill -STOP $$";
            let reply = server.call("execute_bash", json!({"command": script, "timeout": 1000}));
            assert_stopped(&reply, 124, &["timed out after 1000 ms", "limits.timeout"]);
            let reply = server.call("execute_bash", json!({"command": "true", "timeout": 180_001}));
            assert_contains(reply.error(), "over the limit of 180000 ms; ask for less, or raise limits.max_timeout");
        });
    }
}

#[test]
fn memory_is_limited_however_it_is_held() {
    // Each takes `n` MiB and keeps it.
    let everywhere = [
        "import shutil, subprocess; program = open(shutil.which('sleep'), 'rb').read() + MIB * 8
for _ in range(n // 8):
    fd = os.memfd_create(''); os.write(fd, program); subprocess.Popen(['sleep', '600'], executable=f'/proc/{os.getpid()}/fd/{fd}'); os.close(fd)",
        "held = b'x' * (n << 20)",
        "held = mmap.mmap(-1, n << 20); [held.write(MIB) for _ in range(n)]",
        "held = mmap.mmap(-1, n << 20); [(held.write(MIB), held.madvise(mmap.MADV_DONTNEED)) for _ in range(n)]",
        "held = os.memfd_create('held'), mmap.mmap(-1, 64 << 20); [(os.write(held[0], MIB), held[1].write(MIB)) for _ in range(min(n // 2, 64))]",
        "held = os.memfd_create('held'); [os.write(held, MIB) for _ in range(n)]",
        "hide(); held = os.memfd_create('held'); [os.write(held, MIB) for _ in range(n)]",
        "hide(); os.closerange(0, 9); held = mmap.mmap(-1, n << 20); [held.write(MIB) for _ in range(n)]",
        "import socket; a, b = socket.socketpair()
for _ in range(n): fd = os.memfd_create(''); os.write(fd, MIB); socket.send_fds(a, [b'x'], [fd]); os.close(fd)",
        "import socket; held = [socket.socketpair() for _ in range(n * 2)]
for end in sum(held, ()): end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 24); assert end.send(MIB, socket.MSG_DONTWAIT) < 1 << 18",
        "import socket; held = []
for _ in range(n * 5 // 2):
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET); near.send(MIB[:190_000]); near.send(MIB[:212_000]); near.close(); held.append(far)",
        "[os.fork() or (b'x' * (8 << 20), time.sleep(pause), os._exit(0)) for _ in range(n // 8)]",
    ];
    let with_namespaces = [
        "import socket; held = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(n * 2)]
for it in held: it.sendto(MIB[:65000], socket.MSG_MORE, ('127.0.0.1', 9))",
        // A connection that has ended keeps what was not read, and is in no table of the kernel's.
        "import socket; door, held = socket.create_server(('127.0.0.1', 0)), []
while n > 0:
    near, (far, _) = socket.create_connection(door.getsockname()), door.accept(); held.append(far)
    far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1 << 22); far.shutdown(socket.SHUT_WR)
    n -= near.send(MIB * 2, socket.MSG_DONTWAIT) / len(MIB); near.close()",
        "[open(f'/dev/shm/{i}', 'wb', 0).write(MIB) for i in range(n)]",
        "[open(f'/tmp/{i}', 'wb', 0).write(MIB) for i in range(n)]",
        "for _ in range(n): assert ctypes.CDLL(None).semget(0, 16384, 0o1600) >= 0",
        "c = ctypes.CDLL(None); text = b'\\1' + bytes(8199)
for _ in range(n * 64): queue = c.msgget(0, 0o1600); assert c.msgsnd(queue, text, 8192, 0) == c.msgsnd(queue, text, 8192, 0) == 0",
        "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p
for _ in range(n): at = c.shmat(c.shmget(0, 1 << 20, 0o1600), None, 0); ctypes.memset(at, 1, 1 << 20); c.shmdt(ctypes.c_void_p(at))",
    ];
    for host in tiers() {
        beside_a_neighbour(host, json!({"memory": "96MiB"}), |server| {
            for take in everywhere.iter().chain(host.pick(&with_namespaces[..], &[])) {
                let run = |n: u32, pause: f32| {
                    let prelude =
                        format!("import ctypes, mmap, os, time; MIB = b'x' * (1 << 20); n = {n}; pause = {pause}");
                    // A program that its user cannot read hides its descriptors and mappings.
                    let hidden = "install -m111 $(which python3) hidden; ./hidden";
                    let (python, take) = take.strip_prefix("hide(); ").map_or(("python3", *take), |it| (hidden, it));
                    server.bash(&format!("echo before; {python} - <<'END'\n{prelude}\n{take}\ntime.sleep(pause)\nEND"))
                };
                println!("{take}");
                run(32, 0.1).ok();
                // What no count can see is found once the host has lost twice the limit.
                let is_hidden = ["hide()", "MADV_DONTNEED", "send_fds"].iter().any(|way| take.contains(way));
                let reply = run(if is_hidden { 384 } else { 192 }, 25.0);
                assert_stopped(&reply, 137, &["memory limit of 96 MiB", "limits.memory"]);
            }
        });
    }
}

#[test]
fn memory_that_is_reserved_or_shared_by_forks_is_not_held_against_a_job() {
    let script = "python3 - <<'END'
import mmap, os, subprocess, time
reserved = mmap.mmap(-1, 64 << 30, flags=mmap.MAP_PRIVATE | 0x4000)
held = b'x' * (56 << 20)
for _ in range(50): subprocess.run('true')
children = [os.fork() or (time.sleep(0.3), os._exit(0)) for _ in range(6)]
print([os.wait()[1] for _ in children])
END";
    for host in tiers() {
        let server = host.setup(json!({"limits": {"memory": "96MiB"}})).start();
        assert_eq!(server.bash(script).ok()["stdout"], "[0, 0, 0, 0, 0, 0]\n");
    }
}

#[test]
fn a_neighbours_shared_memory_is_not_taken_for_a_busy_jobs() {
    let neighbour = "python3 - <<'END'
import mmap, os, time
untouched, private = mmap.mmap(-1, 1 << 30), b'x' * (140 << 20); open('mapped', 'w')
while not os.path.exists('done'): time.sleep(0.001)
END";
    let bomb = "python3 -c 'import os; fd = os.memfd_create(\"\"); [os.write(fd, bytes(1 << 20)) for _ in range(900)]'";
    for host in tiers() {
        let server = host.setup(json!({"limits": {"memory": "192MiB"}})).start();
        let neighbour = server.send("execute_bash", json!({"command": neighbour}));
        wait_until("the neighbour runs", || server.workspace().join("mapped").exists());
        assert_contains(server.bash(bomb).error(), "memory limit of 192 MiB");
        server.workspace_file("done", "");
        server.wait(neighbour).ok();
    }
}

#[test]
fn files_that_are_open_in_many_forks_are_not_taken_for_sockets() {
    let script = "python3 - <<'END'
import os, socket, time
files, (near, far) = [open('/dev/null') for _ in range(300)], socket.socketpair()
socket.send_fds(near, [b'x'], [0])
children = [os.fork() or (time.sleep(1.2), os._exit(0)) for _ in range(12)]
print(sum(os.wait()[1] for _ in children))
END";
    for host in tiers() {
        let server = host.setup(json!({"limits": {"memory": "512MiB"}})).start();
        assert_eq!(server.bash(script).ok()["stdout"], "0\n");
    }
}

#[test]
fn tcp_connections_count_by_what_they_hold() {
    let script = |address: &str, count: u32, bytes: u32| {
        format!(
            "python3 - <<'END'
import socket, time
address = ({address:?}, 0); door = socket.create_server(address, family=socket.getaddrinfo(*address)[0][0])
held = [(socket.create_connection(door.getsockname()[:2]), door.accept()) for _ in range({count})]
for near, _ in held: near.sendall(bytes({bytes}))
time.sleep(25 if {count} * {bytes} > 1 << 26 else 1.2)
END"
        )
    };
    let has_six = std::net::TcpListener::bind("[::1]:0").is_ok();
    for host in tiers().into_iter().filter(|host| host.namespaces) {
        let server = host.setup(json!({"limits": {"memory": "64MiB"}})).start();
        for address in ["127.0.0.1", "::1"].into_iter().take(1 + usize::from(has_six)) {
            server.bash(&script(address, 200, 100)).ok();
            server.bash(&script(address, 4, 1 << 20)).ok();
            assert_contains(server.bash(&script(address, 70, 3 << 19)).error(), "memory limit of 64 MiB");
        }
    }
}

#[test]
fn processes_and_threads_are_limited() {
    // Each starts `n` of them, or 2 to the power of `depth`.
    let bombs = [
        "for _ in $(seq $n); do sleep $pause & done; wait",
        "for _ in $(seq $n); do (setsid sleep $pause &); done; sleep $pause",
        "bomb() { if (($1)); then bomb $(($1 - 1)) & bomb $(($1 - 1)); wait; else read -t $pause <> <(:); fi; }; bomb $depth; :",
        "python3 -c \"import threading, time; [threading.Thread(target=time.sleep, args=[$pause]).start() for _ in range($n)]\"",
    ];
    for host in tiers() {
        beside_a_neighbour(host, json!({"processes": 24}), |server| {
            for bomb in bombs {
                server.bash(&format!("n=16 depth=3 pause=0.2; {bomb}")).ok();
                let reply = server.bash(&format!("echo before; n=200 depth=8 pause=25; {bomb}"));
                assert_stopped(&reply, 137, &["limit of 24 processes", "limits.processes"]);
            }
        });
    }
}

#[test]
fn a_job_cannot_crowd_out_the_watchdog() {
    let script = "nice; python3 -c 'import subprocess, time; unreaped = [(subprocess.Popen(\"true\", start_new_session=True), time.sleep(0.01)) for _ in range(40)]' || exit
for _ in $(seq 100); do setsid -w true; done; echo one at a time
for _ in $(seq 40); do setsid sh -c 'echo; exec sleep 600 > /dev/null' & done | wc -l";
    let inherited: i32 = Finished::of(&mut std::process::Command::new("nice"), "").ok().trim().parse().unwrap();
    for host in tiers() {
        let reply = host.start().bash(script).ok();
        let printed: Vec<_> = reply.str("stdout").lines().collect();
        assert_eq!(printed[..2], [(inherited + 10).min(19).to_string().as_str(), "one at a time"]);
        assert!((20..40).contains(&printed[2].parse().unwrap()), "{}", reply.text);
        assert_contains(reply.str("stderr"), "setsid failed: Resource temporarily unavailable");
    }
}

#[test]
fn file_size_is_limited() {
    for host in tiers() {
        let server = host.setup(json!({"limits": {"file_size": "1MiB"}})).start();
        server.bash("head -c 1M /dev/zero > fits; python3 -c 'import os; os.posix_fallocate(os.open(\"reserved\", 66), 0, 1 << 20)'").ok();
        let reply = server.bash("echo before; ulimit -f unlimited; head -c 2M /dev/zero > large");
        assert_stopped(&reply, 153, &["file size limit of 1 MiB", "limits.file_size"]);
        assert_eq!(server.workspace().join("large").metadata().unwrap().len(), 1 << 20);
        let reply = server.bash("python3 -c 'open(\"large\", \"wb\").write(bytes(2 << 20))'");
        assert_contains(reply.error(), "limits.file_size");
        // The disk meter could not keep up with reservations. The C library wrote the one above out.
        assert_contains(server.bash("fallocate -l 1M more").error(), "not supported");
        assert_contains(server.bash("fallocate --keep-size -l 8M fits").error(), "unsupported");
    }
}

#[test]
fn workspace_size_is_limited_and_deleting_still_works() {
    let fill = |count| {
        format!("echo before; for i in $(seq {count}); do head -c 1M /dev/zero > $i.bin || exit; sleep 0.01; done")
    };
    for host in tiers() {
        beside_a_neighbour(host, json!({"workspace_size": "8MiB"}), |server| {
            assert_eq!(server.bash(&fill(4)).ok().text, "before\n");
            assert_stopped(&server.bash(&fill(400)), 153, &["size limit of 8 MiB", "limits.workspace_size"]);
            assert_contains(server.bash("echo more > more").error(), "limits.workspace_size");
            assert_contains(
                server.call("write_file", json!({"path": "more", "content": "x"})).error(),
                "limits.workspace_size",
            );
            server.bash("rm *.bin").ok();
            assert_eq!(server.bash("echo more > more; cat more").ok().text, "more\n");
        });
    }
}

#[test]
fn a_workspace_that_grows_although_it_is_full_can_only_be_deleted_from() {
    let through_a_mapping = |n| {
        format!(
            "python3 -c 'import mmap, os, time
file = mmap.mmap(os.open(\"{n}\", os.O_RDWR), 0)
for _ in range(256): file.write(bytes(1 << 20)); time.sleep(0.005)'"
        )
    };
    for host in tiers() {
        let server = host.setup(json!({"limits": {"workspace_size": "8MiB"}})).start();
        server.bash("truncate -s 256M 1 2 3").ok();
        // Where other programs free space meanwhile, the first may be found only once it has filled the workspace.
        for file in [1, 2] {
            assert_contains(server.bash(&through_a_mapping(file)).error(), "limits.workspace_size");
        }
        let reply = server.bash(&through_a_mapping(3));
        assert_contains(reply.error(), "Permission denied: '3'");
        assert_contains(reply.error(), "limits.workspace_size");
        server.bash("rm 1 2").ok();
        assert_eq!(server.bash("echo more > more; cat more").ok().text, "more\n");
    }
}

#[test]
fn a_locked_or_deep_folder_does_not_hide_its_size() {
    let deep = "for _ in {1..25}; do name=$(printf 'x%.0s' {1..200}); mkdir $name; cd $name; done";
    for (host, hide) in tiers().into_iter().flat_map(|host| [(host, "mkdir -m 300 hidden; cd hidden"), (host, deep)]) {
        let server = host.setup(json!({"limits": {"workspace_size": "8MiB"}})).start();
        let fill = "for i in $(seq 400); do head -c 1M /dev/zero > $i || exit; sleep 0.01; done";
        assert_contains(server.bash(&format!("{hide}; {fill}")).error(), "limits.workspace_size");
    }
}
