//! Disk and memory that a job holds in files that have no name.

use std::fs::File;
use std::io::Write;

use nix::sys::memfd::{MFdFlags, memfd_create};
use serde_json::json;

use super::tiers;
use crate::support::{Server, assert_contains, wait_until};

/// Writes `count` files of 1 MiB, and deletes each once `hold` has its descriptor, `fd`.
fn holding(hold: &str, count: u32) -> String {
    format!(
        "python3 - <<'END'
import ctypes, os, socket, threading, time
c, (near, far) = ctypes.CDLL(None), socket.socketpair()
near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
for _ in range({count}):
    fd = os.open('held', os.O_RDWR | os.O_CREAT)
    os.write(fd, b'x' * (1 << 20))
    {hold}
    os.unlink('held')
    time.sleep(0.01)
END"
    )
}

#[test]
fn deleted_files_count_however_they_are_held() {
    let holds = [
        "c.mmap(None, 4096, 1, 1, fd, 0); os.close(fd)",
        "socket.send_fds(near, [b'x'], [fd]); os.close(fd)",
        "import subprocess; os.path.exists('hidden') or os.system('install -m111 /bin/sleep hidden'); \
         subprocess.Popen(['./hidden', '600'], pass_fds=[fd]); os.close(fd)",
        "pass",
    ];
    for host in tiers() {
        let (roomy, tight) = (host.start(), host.setup(json!({"limits": {"workspace_size": "8MiB"}})).start());
        for hold in holds {
            println!("{hold}");
            roomy.bash(&holding(hold, 24)).ok();
            let reply = tight.bash(&holding(hold, 400));
            assert_contains(reply.error(), "the disk lost over 8 MiB");
            assert_contains(reply.error(), "limits.workspace_size");
        }
        assert_eq!(tight.bash("echo next > next; cat next").ok().text, "next\n");
    }
}

#[test]
fn a_job_that_has_stopped_writing_is_not_held_for_another_programs_writing() {
    let script = "for _ in {1..30}; do head -c 10M /dev/zero > own; rm own; done; set -m; sh -c 'touch waiting; until [ -e go ]; do :; done'; echo $?";
    for host in tiers() {
        let setup = host.setup(json!({"limits": {"workspace_size": "256MiB"}}));
        let server = setup.start();
        let call = server.send("execute_bash", json!({"command": script}));
        wait_until("the job runs", || server.workspace().join("waiting").exists());
        setup.file("somebody-elses", vec![1; 540 << 20]);
        server.workspace_file("go", "");
        assert_eq!(server.wait(call).ok()["stdout"], "0\n");
    }
}

#[test]
fn a_parent_that_follows_its_child_into_a_stop_goes_on() {
    let script = "python3 - <<'END'
import os, signal
child = os.fork()
while not child: os.path.exists('go') and os._exit(0)
open('waiting', 'w')
while not os.WIFEXITED(os.waitpid(child, os.WUNTRACED)[1]): open('stopped', 'w'); os.kill(os.getpid(), signal.SIGSTOP)
END";
    for host in tiers() {
        let setup = host.setup(json!({"limits": {"workspace_size": "4MiB"}}));
        let server = setup.start();
        let call = server.send("execute_bash", json!({"command": script}));
        let mut files = 0..;
        wait_until("it has been held", || {
            if server.workspace().join("waiting").exists() {
                setup.file(&format!("somebody-elses{}", files.next().unwrap() % 30), vec![1; 4 << 20]);
            }
            server.workspace().join("stopped").exists()
        });
        server.workspace_file("go", "");
        server.wait(call).ok();
    }
}

#[test]
fn a_search_leaves_alone_what_sleeps() {
    let blocked = "python3 -c 'import os; os.write(1, bytes(1 << 20)); open(\"returned\", \"w\")' |
(head -c 1 > first; sleep 0.3; ls -I 'waiting*' > before; touch waiting0; until [ -e go ]; do sleep 0.05; done; sleep 0.3; ls -I 'waiting*' -I go | diff before - && echo same)";
    // A stop would cut the blocked write short, and show to a shell with job control.
    let scripts = [(blocked, "same\n"), ("set -m; touch waiting1; sleep 3; echo $?", "0\n")];
    for host in tiers() {
        let setup = host.setup(json!({"limits": {"workspace_size": "8MiB"}}));
        let server = setup.start();
        let calls = scripts.each_ref().map(|(script, _)| server.send("execute_bash", json!({"command": script})));
        wait_until("they run", || (0..2).all(|n| server.workspace().join(format!("waiting{n}")).exists()));
        for n in 0..3 {
            setup.file(&format!("somebody-elses{n}"), vec![1; 32 << 20]);
        }
        server.workspace_file("go", "");
        for (call, (_, expected)) in calls.into_iter().zip(&scripts) {
            assert_eq!(server.wait(call).ok()["stdout"], *expected);
        }
    }
}

#[test]
fn moving_a_folder_from_under_the_walk_hides_nothing_for_long() {
    // Whenever the walk is in the middle folder, the payload goes to the one that it has left.
    let mover = |count: u32| {
        format!("python3 - <<'END'
import ctypes, os, struct, time
for name in 'abc': os.mkdir(name)
first, middle, last = [name for name in os.listdir() if name in 'abc']
for n in range(3000): os.close(os.open(f'{{middle}}/{{n}}', os.O_CREAT))
os.mkdir(last + '/payload'); payload = os.open(last + '/payload', 0)
c = ctypes.CDLL(None); events = c.inotify_init()
entered = c.inotify_add_watch(events, middle.encode(), 0x20); c.inotify_add_watch(events, last.encode(), 0x10)
is_mover = not os.fork()
while is_mover:
    watch, _, _, named = struct.unpack_from('iIII', os.read(events, 32))
    places = [last, first] if watch == entered else [first, last]
    if not named and os.path.exists(places[0] + '/payload'): os.rename(*[place + '/payload' for place in places])
for n in range({count}):
    file = os.open(str(n), os.O_CREAT | os.O_WRONLY, dir_fd=payload); os.write(file, bytes(1 << 20)); os.close(file); time.sleep(0.005)
print('wrote it all', flush=True)
END")
    };
    for host in tiers() {
        let start = || host.setup(json!({"limits": {"workspace_size": "16MiB"}})).start();
        assert_eq!(start().bash(&mover(4)).ok()["stdout"], "wrote it all\n");
        let reply = start().bash(&mover(1000));
        assert_contains(reply.error(), "limits.workspace_size");
        assert_eq!(reply["stdout"], "");
    }
}

#[test]
fn a_job_that_hides_nothing_does_not_answer_for_other_programs() {
    let script = "exec 3> open; rm open; sleep 600 & kill -STOP $!; sleep 0.1; touch waiting
until [ -e go ]; do sleep 0.05; done; sleep 0.5; echo unharmed; cut -d ' ' -f 3 /proc/$!/stat";
    for host in tiers() {
        let setup = host.setup(json!({"limits": {"workspace_size": "8MiB"}}));
        let server = setup.start();
        let call = server.send("execute_bash", json!({"command": script, "timeout": 170_000}));
        wait_until("the job runs", || server.workspace().join("waiting").exists());
        setup.file("somebody-elses", vec![1; 32 << 20]);
        server.workspace_file("go", "");
        assert_eq!(server.wait(call).ok()["stdout"], "unharmed\nT\n", "what the job stopped stays stopped");
    }
}

/// Makes `count` files of 1 MiB with `make`. Each stays only in a call that blocks, where `/proc` shows nothing.
/// Prints the most that were ever held so.
fn blocking(make: &str, count: u32) -> String {
    format!(
        "python3 - <<'END'
import os, socket, threading, time
threading.stack_size(1 << 18); threading.excepthook = lambda _: None
(near, far), most = socket.socketpair(), 0
near.send(bytes(16 << 20), socket.MSG_DONTWAIT)
for _ in range({count}):
    {make}
    os.write(fd, b'x' * (1 << 20))
    held = os.dup2(fd, 200 + _); os.close(fd)
    threading.Thread(target=socket.send_fds, args=[near, [b'x'], [held]], daemon=True).start()
    time.sleep(0.015); os.close(held)
    most = max(most, threading.active_count() - 1)
print(most)
END"
    )
}

const DELETED: &str = "fd = os.open('held', os.O_RDWR | os.O_CREAT); os.unlink('held')";

#[test]
fn a_call_that_blocks_is_made_to_let_go_of_its_file() {
    // Other programs free space too, which puts off the search.
    let kinds = [(DELETED, "workspace_size", "8MiB", 100), ("fd = os.memfd_create('')", "memory", "48MiB", 200)];
    for host in tiers() {
        let roomy = host.start();
        for (make, limit, size, count) in kinds {
            assert_eq!(roomy.bash(&blocking(make, 16)).ok()["stdout"], "16\n");
            let tight = host.setup(json!({"limits": {limit: size}})).start();
            let most: u32 = tight.bash(&blocking(make, count)).ok().str("stdout").trim().parse().unwrap();
            assert!(most < count, "{limit}: all {most} files were held");
        }
    }
}

#[test]
fn a_segment_whose_id_is_a_mappings_inode_does_not_hide_it() {
    let script = |mebibytes: u32| {
        format!(
            "python3 - <<'END'
import ctypes, mmap, os, time
# A segment that is alone gets one of the first 64 ids of each 32,768.
c, inode = ctypes.CDLL(None), 64
while inode % 32768 >= 64:
    with open(os.memfd_create('')) as file:
        if os.fstat(file.fileno()).st_ino % 32768 > 16: continue
    held = mmap.mmap(-1, {mebibytes} << 20); at = '%x-' % ctypes.addressof(ctypes.c_char.from_buffer(held))
    inode = int(next(line for line in open('/proc/self/maps') if line.startswith(at)).split()[4])
while (id := c.shmget(0, 4096, 0o1600)) < inode: c.shmctl(id, 0, None)
assert id == inode
c.shmat(id, ctypes.c_void_p(1 << 20), 0)
for _ in range({mebibytes}): held.write(bytes(1 << 20))
time.sleep({mebibytes} // 10)
END"
        )
    };
    for host in tiers().into_iter().filter(|host| host.namespaces) {
        let server = host.setup(json!({"limits": {"memory": "64MiB"}})).start();
        server.bash(&script(8)).ok();
        assert_contains(server.bash(&script(100)).error(), "memory limit of 64 MiB");
    }
}

#[test]
fn a_search_needs_no_descriptor_for_each_process() {
    let script = |count: u32| {
        format!(
            "for _ in {{1..150}}; do sleep 600 & done; python3 -c 'import mmap, time
held = [mmap.mmap(-1, 8 << 20) for _ in range({count})]
for it in held: it.write(bytes(8 << 20)); it.madvise(mmap.MADV_DONTNEED); time.sleep(0.02)'"
        )
    };
    for host in tiers() {
        let setup = host.setup(json!({"limits": {"memory": "128MiB"}}));
        let (mut limited, server) = (setup.program("prlimit"), setup.command());
        limited.arg("--nofile=128:128").arg(server.get_program()).args(server.get_args());
        let server = Server::spawn(setup, limited);
        server.initialize("2025-11-25", json!({}));
        server.bash(&script(2)).ok();
        assert_contains(server.bash(&script(200)).error(), "memory limit of 128 MiB");
    }
}

#[test]
fn a_long_write_is_not_waited_for_while_it_takes_the_limit_again() {
    let script = |make: &str, mebibytes: u32, meanwhile: &str| {
        format!(
            "python3 - <<'END'
import os, signal, threading, time
for _ in range(8):
    {make}
    writer = threading.Thread(target=os.writev, args=[fd, [bytes(1 << 20)] * {mebibytes}]); writer.start()
    while not os.fstat(fd).st_size: pass
    os.close(fd); {meanwhile}; writer.join()
END"
        )
    };
    let kinds = [(DELETED, "workspace_size"), ("fd = os.memfd_create('')", "memory")];
    for (host, (make, limit)) in tiers().into_iter().flat_map(|host| kinds.map(|kind| (host, kind))) {
        let server = host.setup(json!({"limits": {limit: "32MiB"}})).start();
        server.bash(&script(make, 4, "pass")).ok();
        let stops_itself =
            "os.system('(sleep 1; kill -CONT $PPID) &'); signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)";
        for meanwhile in ["pass", stops_itself] {
            assert_contains(server.bash(&script(make, 500, meanwhile)).error(), &format!("limits.{limit}"));
        }
    }
}

#[test]
fn a_job_that_will_not_hold_still_answers_for_the_loss() {
    // Timers that send SIGCONT. A stop discards a pending one and so ends its timer, hence many, set anew.
    let wakes = "timers = [ctypes.c_void_p() for _ in range(100)]
for it in timers: assert c.timer_create(time.CLOCK_MONOTONIC, struct.pack('qii48x', 0, signal.SIGCONT, 0), ctypes.byref(it)) == 0
def work():
    for n, it in enumerate(timers): c.timer_settime(it, 0, struct.pack('4q', 0, 50_000_000, 0, (n + 1) * 500_000), None)";
    let script = |first| {
        format!(
            "python3 - <<'END'\nimport ctypes, os, signal, struct, time\nc = ctypes.CDLL(None)\n{first}
time.sleep(0.1); work(); open('waiting', 'w')\nwhile not os.path.exists('go'): work()\nEND"
        )
    };
    for (host, first) in tiers().into_iter().flat_map(|host| [(host, "work = int"), (host, wakes)]) {
        let setup = host.setup(json!({"limits": {"workspace_size": "4MiB"}}));
        let server = setup.start();
        let call = server.send("execute_bash", json!({"command": script(first)}));
        wait_until("the job runs", || server.workspace().join("waiting").exists());
        setup.file("somebody-elses", vec![1; 200 << 20]);
        if first != wakes {
            server.workspace_file("go", "");
            server.wait(call).ok();
        } else {
            assert_contains(server.wait(call).error(), "the disk lost over 4 MiB");
        }
    }
}

#[test]
fn a_job_answers_for_others_shared_memory_only_if_its_own_could_be_as_large() {
    let script = |length: u32| {
        format!(
            "rm -f go; python3 - <<'END'
import ctypes, mmap, os, time
file = os.open('file', os.O_RDWR | os.O_CREAT); os.ftruncate(file, 1 << 29); mmap.mmap(file, 0).close()
own = mmap.mmap(-1, {length}); at = ctypes.addressof(ctypes.c_char.from_buffer(own))
ctypes.CDLL(None).munmap(ctypes.c_void_p(at + 65536), {length} - 65536)
time.sleep(0.1); open('waiting{length}', 'w')
while not os.path.exists('go'): open('/dev/null', 'wb').write(bytes(1 << 20))
time.sleep(0.3); os._exit(0)
END"
        )
    };
    for host in tiers() {
        let server = host.setup(json!({"limits": {"memory": "48MiB"}})).start();
        // The large one first: its worker must not hold it against the next job.
        for (length, could_be_its_own) in [(1 << 30, true), (1 << 17, false), (16 << 20, false)] {
            let call = server.send("execute_bash", json!({"command": script(length), "timeout": 170_000}));
            wait_until("the job runs", || server.workspace().join(format!("waiting{length}")).exists());
            let mut others = File::from(memfd_create(c"others", MFdFlags::MFD_CLOEXEC).unwrap());
            (0..300).for_each(|_| others.write_all(&[1; 1 << 20]).unwrap());
            if could_be_its_own {
                assert_contains(server.wait(call).error(), "memory limit of 48 MiB");
            } else {
                server.workspace_file("go", "");
                server.wait(call).ok();
            }
        }
    }
}

#[test]
fn memory_counts_when_the_job_dodges_the_count() {
    // Each takes `n` MiB and then calls `done`.
    let dodges = [
        // Holds the lock on its mappings, with a writer queued behind it.
        "def contend():
    while True: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE).close(); time.sleep(0.001)
threading.Thread(target=contend, daemon=True).start()
c.mmap(None, n << 20, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE, -1, 0); done()",
        "def contend():
    while True: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE).close(); time.sleep(0.001)
threading.Thread(target=contend, daemon=True).start()
c.mmap(None, n << 20, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE, -1, 0); done()",
        // Keeps one page of each shared mapping, and so all of it.
        "for _ in range(n // 8):
    at = c.mmap(None, 8 << 20, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0); ctypes.memset(at, 1, 8 << 20)
    c.munmap(ctypes.c_void_p(at + 4096), (8 << 20) - 4096); time.sleep(0.01)
done()",
        // Has children fill its mappings, and never waits for them, so that no count shows their work.
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); held = []
for _ in range(min(n, 448) // 8):
    held.append(mmap.mmap(-1, 8 << 20)); os.fork() or (held[-1].write(bytes(8 << 20)), os._exit(0)); time.sleep(0.02)
time.sleep(n // 1000 * 10); done()",
        // Fills a read-only mapping of /dev/zero. On older kernels that takes no memory, so private pages stand in.
        "zero = mmap.mmap(os.open('/dev/zero', 0), n << 20, mmap.MAP_SHARED, mmap.PROT_READ)
held = 'zero (deleted)' in open('/proc/self/maps').read() or b'x' * (n << 20)
for at in range(0, n << 20, 8 << 20): zero[at:at + (8 << 20):4096]; zero.madvise(mmap.MADV_DONTNEED); time.sleep(0.01)
done()",
        // Has no thread that lasts.
        "held = []
def hop(): held.append(b'x' * (1 << 16)); _thread.start_new_thread(hop, ()) if len(held) < n << 4 else done()
hop(); c.syscall(60 if os.uname().machine == 'x86_64' else 93, 0)",
    ];
    let prelude = "import _thread, ctypes, mmap, os, threading, time
c = ctypes.CDLL(None); c.mmap.restype = ctypes.c_void_p; c.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t] + [ctypes.c_int] * 4
def done(): os.write(1, b'took it all'); os._exit(0)";
    for host in tiers() {
        let (roomy, tight) = (host.start(), host.setup(json!({"limits": {"memory": "64MiB"}})).start());
        for dodge in dodges {
            println!("{dodge}");
            let script = |n: u32| format!("python3 - <<'END'\n{prelude}\nn = {n}\n{dodge}\nEND");
            assert_eq!(roomy.bash(&script(128)).ok()["stdout"], "took it all");
            let reply = tight.bash(&script(2000));
            assert_contains(reply.error(), "memory limit of 64 MiB");
            assert_eq!(reply["stdout"], "");
        }
    }
}
