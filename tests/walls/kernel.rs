use serde_json::json;

use super::{check, check_unconfined, hosts, tiers, unconfined};
use crate::support::{Finished, Setup, binary};

#[test]
fn a_job_has_no_privileges() {
    for host in hosts() {
        let server = host.start();
        let status =
            server.bash("grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2").ok();
        assert_eq!(status["stdout"], format!("{}1\n2\n", "0000000000000000\n".repeat(4)));
        let rows = [
            ("subprocess.run('true', check=True)", "ok"),
            ("checked(libc.unshare(0x10000000))", "EPERM"),
            ("syscall('clone', 0x10000000 | 17, 0, 0, 0, 0) or os._exit(0)", "EPERM"),
            ("syscall('clone3', 0, 0)", "ENOSYS"),
            ("checked(libc.mount(b'none', b'.', b'tmpfs', 0, None))", "EPERM"),
            ("os.chroot('.')", "EPERM"),
            ("os.mknod('device', 0o20600, os.makedev(1, 3))", "EACCES"),
            ("open('a', 'w'); syscall('renameat2', -100, b'a', -100, b'b', 1)", "ok"),
            ("syscall('renameat2', -100, b'b', -100, b'a', 4)", "EPERM"),
            ("resource.setrlimit(resource.RLIMIT_CORE, (0, 0))", "ok"),
            ("resource.prlimit(0, resource.RLIMIT_CORE, (0, 0))", "EPERM"),
            ("open('/proc/self/oom_score_adj', 'w')", host.pick("EROFS", "EACCES")),
            ("syscall('seccomp', 1, 8, 0)", "EPERM"),
        ];
        check(&server, "", &rows);
    }
    // As the root of namespaces of its own, an unconfined process can do what needs a capability.
    if tiers()[0].namespaces {
        let setup = Setup::new();
        let folder = setup.file("control/file", "").with_file_name("");
        let rows = [
            ("checked(libc.unshare(0x10000000 | 0x20000))", "ok"),
            ("checked(libc.mount(b'none', b'.', b'tmpfs', 0, None))", "ok"),
            ("os.chroot('.')", "ok"),
        ];
        check_unconfined(&format!("os.chdir({folder:?})"), &rows);
    }
}

#[test]
fn risky_kernel_interfaces_are_closed() {
    // The arguments are invalid, so that a kernel that saw one of these calls would answer with another error.
    let rows = [
        ("assert syscall('getpid') == os.getpid()", "ok"),
        ("syscall('ptrace', 2, 0, 0, 0)", "EPERM"),
        ("syscall('process_vm_readv', os.getpid(), 0, 0, 0, 0, 1)", "ENOSYS"),
        ("syscall('io_uring_setup', 1, 0)", "ENOSYS"),
        ("syscall('keyctl', 0, 0, 0)", "ENOSYS"),
        ("syscall('add_key', 0, 0, 0, 0, 0)", "ENOSYS"),
        ("syscall('bpf', -1, 0, 0)", "ENOSYS"),
        ("syscall('perf_event_open', 0, 0, -1, -1, 0)", "ENOSYS"),
        ("syscall('userfaultfd', -1)", "ENOSYS"),
        ("syscall(0x40000000 | 39)", "ENOSYS"),
    ];
    hosts().into_iter().for_each(|host| check(&host.start(), "", &rows));
    // Few kernels have x32. The filter's own unit test covers that row.
    let controls = &rows[1..rows.len() - 1];
    for ((statement, refusal), found) in controls.iter().zip(unconfined("", controls).lines()) {
        assert_ne!(*refusal, found, "with no walls: {statement}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn another_architectures_system_call_kills_the_process() {
    // mov eax, 20 (getpid); int 0x80; ret
    let call = "
def call_as_i386():
    if (child := os.fork()) == 0:
        code = mmap.mmap(-1, 4096, prot=7)
        code.write(bytes.fromhex('b814000000cd80c3'))
        ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])";
    // A kernel built without 32-bit support gives SIGSEGV before seccomp is asked.
    let is_supported = unconfined(call, &[("assert call_as_i386() == 0", "ok")]) == "ok\n";
    let killed = format!("assert call_as_i386() == -signal.{}", if is_supported { "SIGSYS" } else { "SIGSEGV" });
    for host in tiers() {
        check(&host.start(), call, &[(&killed, "ok")]);
    }
}

#[test]
fn the_hosts_system_v_objects_are_out_of_reach() {
    struct Segment(i32);
    impl Drop for Segment {
        fn drop(&mut self) {
            // SAFETY: removing a segment reads no buffer.
            unsafe { libc::shmctl(self.0, libc::IPC_RMID, std::ptr::null_mut()) };
        }
    }
    let key = 0x4800_0000 | std::process::id() as i32;
    // SAFETY: the call takes integers only.
    let segment = Segment(unsafe { libc::shmget(key, 4096, libc::IPC_CREAT | libc::IPC_EXCL | 0o600) });
    assert!(segment.0 >= 0);
    let (prelude, find) = (format!("key = {key}"), "checked(libc.shmget(key, 0, 0))");
    check_unconfined(&prelude, &[(find, "ok")]);
    for host in hosts() {
        let server = host.start();
        // Twice: the second job must not find what the first made.
        for _ in 0..2 {
            let make = "checked(libc.shmget(key, 4096, 0o1600))";
            check(&server, &prelude, &[(find, host.pick("ENOENT", "EPERM")), (make, host.pick("ok", "EPERM"))]);
        }
    }
}

#[test]
fn input_cannot_be_pushed_into_a_terminal() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let path = nix::unistd::ttyname(&terminal.slave).unwrap();
    let (prelude, open) = (format!("terminal = {path:?}"), "os.open(terminal, os.O_RDWR | os.O_NOCTTY)");
    check_unconfined(&prelude, &[(open, "ok")]);
    for host in hosts() {
        let server = host.start();
        check(&server, &prelude, &[(open, host.pick("ENOENT", "EACCES"))]);
        check(&server, "", &[("fcntl.ioctl(os.pipe()[0], termios.FIOASYNC, bytes(4))", "ok")]);
        if host.namespaces {
            let rows = [
                ("_, own = os.openpty(); termios.tcgetattr(own)", "ok"),
                ("fcntl.ioctl(own, termios.TIOCSTI, b'x')", "ENOTTY"),
                ("checked(libc.ioctl(own, ctypes.c_ulong(1 << 32 | termios.TIOCSTI), b'x'))", "ENOTTY"),
                ("open('/dev/tty')", "ENXIO"),
            ];
            check(&server, "", &rows);
        }
    }
}

#[test]
fn a_thread_gets_no_descriptors_of_its_own() {
    let rows = [
        ("syscall('close_range', 900, 900, 2)", "ok"),
        ("import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()", "ok"),
        ("syscall('close_range', 900, 900, 0)", "ok"),
        ("syscall('close_range', 900, 900, 2)", "EINVAL"),
        // CLONE_VM, CLONE_SIGHAND and CLONE_THREAD, but not CLONE_FILES. The thread runs `getpid` and ends.
        ("checked(libc.clone(libc.getpid, ctypes.byref(stack, 1 << 15), 0x10900, None))", "EINVAL"),
    ];
    let prelude = "stack = ctypes.create_string_buffer(1 << 16)";
    check_unconfined(prelude, &rows);
    tiers().into_iter().for_each(|host| check(&host.start(), prelude, &rows));
}

#[test]
fn a_job_inherits_no_ignored_signal_or_right_to_priority() {
    let show = "python3 -c 'from resource import *; from signal import *
print(int(getsignal(SIGRTMIN + 1)), getrlimit(RLIMIT_RTPRIO)[1], getrlimit(RLIMIT_NICE)[1])'";
    for host in tiers() {
        // Only the host's root can raise these limits.
        let script =
            r#"trap '' RTMIN+1; ulimit -r 5 -e 30 && echo raised; eval "$1"; "$0" --config "$2" run bash "$1""#;
        let setup = host.setup(json!({}));
        let mut wrapper = setup.program("bash");
        wrapper.args(["-c", script]).arg(binary("heimdall")).arg(show).arg(setup.root().join("heimdall.yaml"));
        let finished = Finished::of(&mut wrapper, "");
        let outside = if finished.ok().starts_with("raised") { "raised\n1 5 30\n" } else { "1 " };
        assert!(finished.ok().starts_with(outside) && finished.ok().ends_with("\n0 0 0\n"), "{finished:?}");
    }
}

#[test]
fn with_namespaces_the_users_keys_are_not_listed() {
    const THREAD_KEYRING: i64 = -1;
    let (kind, name) = (c"user".as_ptr(), c"heimdall-test-key".as_ptr());
    // SAFETY: the strings are static, and the payload is the first byte of one. The key ends with this thread.
    let key = unsafe { libc::syscall(libc::SYS_add_key, kind, name, name, 1_usize, THREAD_KEYRING) };
    // A container's own filter may refuse keys.
    for host in tiers().into_iter().filter(|_| key > 0) {
        let listed = host.start().bash("cat /proc/keys").ok().text.contains("heimdall-test-key");
        assert_eq!(listed, !host.namespaces);
    }
}

/// A rule would keep a deleted file on the disk, out of every meter's sight.
#[test]
fn a_job_makes_no_landlock_rules() {
    let rows = [
        ("ruleset = syscall(444, struct.pack('Q', 4), 8, 0)", "ENOSYS"),
        ("syscall(445, ruleset, 1, struct.pack('=Qi', 4, os.open('.', os.O_PATH)), 0)", "ENOSYS"),
    ];
    check_unconfined("", &rows);
    tiers().into_iter().for_each(|host| check(&host.start(), "ruleset = -1", &rows));
}
