//! Pages that a job could keep in memory, out of the watchdog's sight, as by pinning them.

use serde_json::json;

use super::cgroup::stand_in;
use super::{check, tiers};
use crate::support::{Finished, skip};

const PRELUDE: &str = "import os, socket
file = os.open('file', os.O_RDWR | os.O_CREAT); os.write(file, b'abcdef' + bytes(1 << 20)); os.lseek(file, 0, 0)
(_, pipe), (blocking, _far) = os.pipe(), socket.socketpair()
near, far = socket.socketpair(); near.setblocking(False)";

#[test]
fn cached_pages_can_be_pinned_only_where_a_cgroup_counts_them() {
    // What is pinned shows a later write to the file, and a copy does not.
    let is_pinned =
        "os.sendfile(near.fileno(), file, 0, 1); os.pwrite(file, b'z', 0); far.recv(1) == b'z' or os.close(-1)";
    let rows = [
        ("os.splice(file, pipe, 1, 0)", "EINVAL"),
        ("os.sendfile(pipe, file, 0, 1)", "EINVAL"),
        ("os.sendfile(blocking.fileno(), file, 0, 1)", "EINVAL"),
        (is_pinned, "EBADF"),
        ("open('/dev/zero', 'r+')", "EACCES"),
    ];
    for host in tiers() {
        check(&host.start(), PRELUDE, &rows);
        let counted = host.setup(json!({"sandbox": {"cgroup": "cgroup"}}));
        stand_in(&counted, "memory pids\n");
        check(&counted.start(), PRELUDE, &rows.map(|(statement, _)| (statement, "ok")));
    }
}

#[test]
fn memory_that_has_no_size_to_show_is_refused() {
    let rows = [
        ("os.setxattr(file, 'user.a', b'x'); assert os.getxattr('file', 'user.a') == b'x'", "ok"),
        ("os.setxattr(os.memfd_create(''), 'user.a', b'x')", "EOPNOTSUPP"),
        // These two could let a capped buffer grow again. The second is SO_BUF_LOCK.
        ("near.setsockopt(1, socket.SO_RCVLOWAT, 9); assert near.getsockopt(1, socket.SO_RCVLOWAT) == 1", "ok"),
        ("near.setsockopt(socket.SOL_SOCKET, 72, 3); assert near.getsockopt(socket.SOL_SOCKET, 72) == 0", "ok"),
        ("os.setxattr('/proc/self/fd/%d' % os.memfd_create(''), 'user.a', b'x')", "EOPNOTSUPP"),
        ("assert mmap.mmap(os.open('/dev/zero', os.O_RDONLY), 1, mmap.MAP_PRIVATE)[0] == 0", "ok"),
        ("mmap.mmap(os.open('/dev/zero', os.O_RDWR), 1)", "EACCES"),
    ];
    tiers().into_iter().for_each(|host| check(&host.start(), PRELUDE, &rows));
}

#[test]
fn little_can_be_locked() {
    let prelude = format!(
        "{PRELUDE}\nimport mmap; mapped = mmap.mmap(file, 1 << 20); at = ctypes.byref(ctypes.c_char.from_buffer(mapped))"
    );
    let rows = [("checked(libc.mlock(at, 1 << 16))", "ok"), ("checked(libc.mlock(at, 1 << 20))", "ENOMEM")];
    for host in tiers() {
        check(&host.start(), &prelude, &rows);
        let counted = host.setup(json!({"sandbox": {"cgroup": "cgroup"}}));
        stand_in(&counted, "memory pids\n");
        assert_eq!(
            counted.start().bash("ulimit -Hl").ok().text,
            Finished::of(counted.program("bash").args(["-c", "ulimit -Hl"]), "").ok()
        );
    }
}

#[test]
fn files_are_still_sent_and_copied() {
    let rows = [
        (
            "assert os.sendfile(near.fileno(), file, None, 2) == 2 == os.lseek(file, 0, 1) and far.recv(9) == b'ab'",
            "ok",
        ),
        (
            "at = ctypes.c_long(3); assert libc.sendfile(near.fileno(), file, ctypes.byref(at), 2) == 2
assert (at.value, os.lseek(file, 0, 1), far.recv(9)) == (5, 2, b'de')",
            "ok",
        ),
        ("assert os.sendfile(near.fileno(), file, 1 << 30, 2) == 0", "ok"),
        ("os.sendfile(near.fileno(), file, -1, 2)", "EINVAL"),
        ("os.sendfile(near.fileno(), os.open('file', os.O_WRONLY), 0, 2)", "EBADF"),
        ("os.sendfile(near.fileno(), os.open('/proc/self/stat', 0), 0, 2)", "EINVAL"),
        ("while True: os.sendfile(near.fileno(), file, 0, 1 << 20)", "EAGAIN"),
        ("far.close(); os.sendfile(near.fileno(), file, 0, 1)", "EPIPE"),
        ("assert blocking.sendfile(open('file', 'rb'), 0, 3) == 3 and _far.recv(9) == b'abc'", "ok"),
        ("import filecmp, shutil; shutil.copyfile('file', 'copy'); assert filecmp.cmp('file', 'copy', False)", "ok"),
    ];
    tiers().into_iter().for_each(|host| check(&host.start(), PRELUDE, &rows));
}

#[test]
fn bun_can_upload_a_file() {
    if which::which("bun").is_err() {
        return skip("Bun is not installed");
    }
    let upload = "head -c 3M /dev/urandom > file; bun -e '
const server = Bun.serve({ port: 0, hostname: `127.0.0.1`, fetch: async (it) => new Response(await it.bytes()) });
await Bun.write(`copy`, await (await fetch(server.url, { method: `POST`, body: Bun.file(`file`) })).bytes());
server.stop(true)'; cmp file copy";
    // Only with namespaces can a job listen.
    for host in tiers().into_iter().filter(|host| host.namespaces) {
        host.setup(json!({})).env("PATH", std::env::var("PATH").unwrap()).start().bash(upload).ok();
    }
}
