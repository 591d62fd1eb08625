use std::fs::File;
use std::io::ErrorKind::WouldBlock;
use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use serde_json::json;

use super::{check, check_unconfined, checking_connections, compare, hosts, tiers, unconfined};
use crate::support::{Finished, wait_until};

#[test]
fn the_hosts_ports_are_out_of_reach() {
    for host in hosts() {
        let server = host.start();
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let prelude = format!("tcp = ('127.0.0.1', {tcp_port}); udp = ('127.0.0.1', {udp_port})");
        // With namespaces, these reach the job's own loopback, where nothing listens.
        let refused = host.pick("ECONNREFUSED", "EACCES");
        let rows = [
            ("socket.socket().connect(tcp)", refused),
            ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', udp)", host.pick("ok", "EACCES")),
            ("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, tcp)", refused),
            ("socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, tcp)", refused),
        ];
        check(&server, &prelude, &rows);
        let (protocol, family) = (host.pick("EPROTONOSUPPORT", "EACCES"), host.pick("EAFNOSUPPORT", "EACCES"));
        let is_off = std::fs::read_to_string("/proc/sys/net/mptcp/enabled").is_ok_and(|it| it.trim() == "0");
        let multipath = if is_off { "ENOPROTOOPT" } else { "ok" };
        // Each with a file that shows that this kernel has it, and how it then ends with no walls.
        let others = [
            ("socket.socket(proto=262).connect(tcp)", protocol, "/proc/sys/net/mptcp", multipath),
            ("socket.socket(type=socket.SOCK_SEQPACKET)", protocol, "/proc/net/sctp", "ok"),
            ("socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 16)", "ok", "/", "ok"),
            // MCAST_JOIN_GROUP, which would announce a group to the host's network. With no group, it joins none.
            ("socket.socket().setsockopt(socket.IPPROTO_IP, 42, b'')", host.pick("EINVAL", "EACCES"), "/", "EINVAL"),
            ("socket.socket(socket.AF_VSOCK)", family, "/sys/class/misc/vsock", "ok"),
            // With protocol 0 it receives nothing. Only root may make one.
            ("socket.socket(socket.AF_PACKET, socket.SOCK_RAW)", family, "/proc/net/packet", "ok EPERM"),
        ];
        check(&server, &prelude, &others.map(|(statement, ending, ..)| (statement, ending)));

        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        assert_eq!(tcp.accept().unwrap_err().kind(), WouldBlock);
        assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        check_unconfined(&prelude, &rows);
        assert!(tcp.accept().is_ok() && udp.recv(&mut [0]).is_ok());
        let present = others.iter().filter(|(_, _, sign, _)| Path::new(sign).exists());
        let controls = Vec::from_iter(present.map(|(statement, _, _, endings)| (*statement, *endings)));
        for ((statement, endings), found) in controls.iter().zip(unconfined(&prelude, &controls).lines()) {
            assert!(endings.split(' ').any(|ending| ending == found), "{statement}: {found}");
        }
    }
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach() {
    for host in hosts() {
        let setup = host.setup(json!({"sandbox": {"readable": ["shared"]}}));
        let shared = setup.file("shared/file", "").with_file_name("");
        let name = setup.root().to_str().unwrap();
        let listeners = [
            UnixListener::bind(setup.root().join("outside")).unwrap(),
            UnixListener::bind(shared.join("stream")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
        ];
        let datagrams = UnixDatagram::bind(shared.join("datagram")).unwrap();
        let prelude = format!("root = {name:?}\ndef connect(to): socket.socket(socket.AF_UNIX).connect(to)");
        let rows = [
            ("connect(root + '/outside')", host.pick("ENOENT", "EACCES")),
            ("connect(root + '/shared/stream')", "EACCES"),
            ("connect('\\0' + root)", host.pick("ECONNREFUSED", "EACCES")),
            ("socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', root + '/shared/datagram')", "EACCES"),
            // The message goes to the pair's other end, whatever the address.
            (
                "a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.sendmsg([b'x'], [], 0, root + '/shared/datagram')",
                "ok",
            ),
        ];
        let server = setup.start();
        check(&server, &prelude, &rows);
        check(&server, &prelude, &[("os.symlink(root + '/shared/stream', 'link'); connect('link')", "EACCES")]);

        datagrams.set_nonblocking(true).unwrap();
        assert_eq!(datagrams.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        for listener in &listeners {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
        }
        check_unconfined(&prelude, &rows);
        assert!(listeners.iter().all(|listener| listener.accept().is_ok()) && datagrams.recv(&mut [0]).is_ok());
    }
}

#[test]
fn a_hosts_socket_is_out_of_reach_in_any_folder_that_jobs_are_given() {
    for host in hosts() {
        let setup = host.setup(json!({}));
        let granted = setup.file("granted/file", "").with_file_name("");
        let grant = json!({"type": "file", "path": granted.join("*"), "operations": ["read", "write"]});
        // Jobs get a runtime's installation read-only, as they do the system.
        let runtime = setup.root().join("runtime");
        Finished::of(setup.program("python3").args(["-m", "venv", "--without-pip"]).arg(&runtime), "").ok();
        let config = json!({
            "sandbox": {"tier": host.tier()},
            "permissions": {"granted": [grant]},
            "python": {"interpreter": runtime.join("bin/python3")},
        });
        let server = setup.clone().config(config.to_string()).start();
        let folders = [granted, setup.workspace(), runtime.join("lib")];
        let listeners = folders.each_ref().map(|folder| UnixListener::bind(folder.join("s")).unwrap());
        let prelude = format!("granted = {:?}\ndef connect(to): socket.socket(socket.AF_UNIX).connect(to)", folders[0]);
        let in_runtime = format!("connect({:?})", folders[2].join("s"));
        let rows = [("connect(granted + 's')", "EACCES"), ("connect('s')", "EACCES"), (&in_runtime, "EACCES")];
        check(&server, &prelude, &rows);

        // A listener of the job's own that had the same name changes nothing.
        let swap =
            "os.rename('s', 'kept'); own = socket.socket(socket.AF_UNIX); own.bind('s'); own.listen(); connect('s')";
        let rows = [(swap, host.pick("ok", "EACCES")), ("os.rename('kept', 's'); connect('s')", "EACCES")];
        check(&server, &prelude, &rows);
        for (listener, folder) in listeners.iter().zip(&folders) {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
            check_unconfined(&prelude, &[(&format!("connect({:?})", folder.join("s")), "ok")]);
            assert!(listener.accept().is_ok());
        }
    }
}

#[test]
fn a_session_reaches_its_own_earlier_listeners() {
    for host in tiers().into_iter().filter(|host| host.namespaces).chain(checking_connections()) {
        let setup = host.setup(json!({"project": "real"}));
        setup.file("real/file", "");
        let server = setup.start();
        let in_session = |code: &str| server.call("execute_python", json!({"code": code, "session": "s"})).ok();
        in_session(
            "import os, socket
names = [folder + '/s' for folder in ['.', os.environ['PROJECT'], os.environ['HOME'], '/dev/shm']]
kept = [socket.create_server(name, family=socket.AF_UNIX) for name in names]",
        );
        in_session("for name in names: socket.socket(socket.AF_UNIX).connect(name)");
    }
}

#[test]
fn sockets_within_a_job_work() {
    let talk = "
def talk(family, address):
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address)
    server.listen()
    client.connect(server.getsockname())
    client.send(b'x')
    assert server.accept()[0].recv(1) == b'x'";
    for host in hosts() {
        let setup = host.setup(json!({}));
        let listening = host.pick("ok", "EACCES");
        let rows = [
            ("a, b = socket.socketpair(); a.send(b'x'); assert b.recv(1) == b'x'", "ok"),
            (
                "a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.send(b'x'); a.send(b'y'); assert b.recv(9) == b'x'",
                "ok",
            ),
            ("import asyncio, time; asyncio.run(asyncio.to_thread(time.sleep, 0.1))", "ok"),
            ("talk(socket.AF_INET, ('localhost', 0))", listening),
            ("talk(socket.AF_UNIX, 'in-workspace')", listening),
            ("talk(socket.AF_UNIX, os.environ['TMPDIR'] + '/private')", listening),
            ("talk(socket.AF_UNIX, '\\0abstract')", listening),
            ("talk(socket.AF_UNIX, '/dev/shm/own')", listening),
            ("socket.socket(socket.AF_UNIX).connect('in-workspace')", host.pick("ECONNREFUSED", "EACCES")),
            (
                "idle = socket.socket(socket.AF_UNIX); idle.bind('idle'); socket.socket(socket.AF_UNIX).connect('idle')",
                host.pick("ECONNREFUSED", "EACCES"),
            ),
            (
                "checked(libc.prctl(4, 0, 0, 0, 0)); os.chmod('.', 0o755); socket.socketpair(type=socket.SOCK_DGRAM)",
                "ok",
            ),
        ];
        check(&setup.start(), talk, &rows);
    }
}

#[test]
fn only_so_many_checked_connections_wait_at_once() {
    let prelude = "
import socket, threading, time
def listener(name):
    server = socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen(0)
    socket.socket(socket.AF_UNIX).connect(name)
    return server
endings = []
def connect():
    endings.append(socket.socket(socket.AF_UNIX).connect_ex('full'))";
    let flood = "
full, threads = listener('full'), [threading.Thread(target=connect) for _ in range(140)]
for thread in threads: thread.start()
while len(endings) < 13: time.sleep(0.02)
assert set(endings) == {errno.EAGAIN}, endings
full.close()
for thread in threads: thread.join()
assert endings.count(errno.ECONNREFUSED) > 120, endings";
    if let Some(host) = checking_connections() {
        let setup = host.setup(json!({"limits": {"processes": 400}}));
        check(&setup.start(), prelude, &[(flood, "ok"), ("listener('next')", "ok")]);
    }
}

/// The worker connects with a copy of the job's socket, and a socket keeps alive whatever is queued in it.
#[test]
fn a_waiting_connection_holds_nothing_that_its_job_let_go_of() {
    // The socket carries the listener that it waits for, and the only writer of a FIFO.
    let wait = "import _thread, os, socket, time
name = b'\\0' + os.urandom(8)
full, (near, waiting) = socket.socket(socket.AF_UNIX), socket.socketpair()
full.bind(name); full.listen(0); socket.socket(socket.AF_UNIX).connect(name)
socket.send_fds(near, [b'x'], [full.fileno(), writer := os.open('fifo', os.O_WRONLY)])
full.close(); os.close(writer)
if fork and (child := os.fork()): waiting.close()
else: _thread.start_new_thread(waiting.connect_ex, (name,)); time.sleep(600 if fork else 0)
time.sleep(0.3)";
    let endings = [
        ("False", "waiting.close()"),
        ("False", "os.dup2(near.fileno(), waiting.fileno())"),
        ("True", "os.kill(child, 9)"),
    ];
    if let Some(host) = checking_connections() {
        let setup = host.setup(json!({}));
        let (server, fifo) = (setup.start(), setup.workspace().join("fifo"));
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(fifo).unwrap();
        let is_held = || (&reader).read(&mut [0]).is_err();
        let in_session = |code: &str| server.call("execute_python", json!({"code": code, "session": "s"})).ok();
        for (fork, ending) in endings {
            in_session(&format!("fork = {fork}\n{wait}"));
            assert!(is_held());
            in_session(ending);
            wait_until(ending, || !is_held());
        }
        server.python(&format!("fork = False\n{wait}")).ok();
        wait_until("an ended job's socket is closed", || !is_held());
    }
}

#[test]
fn a_checked_connection_waits_as_the_kernels_does() {
    let prelude = "
import socket, struct, threading
def full(family, address):
    server = socket.socket(family)
    server.bind(address); server.listen(0)
    kept.append(socket.socket(family)); kept[-1].connect(server.getsockname())
    return server
def connect(server, microseconds):
    client = socket.socket(server.family)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack('ll', 0, microseconds))
    client.connect(server.getsockname())
def alarm(restart):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restart)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
def raw_connect(server):
    client, address = socket.socket(socket.AF_UNIX), struct.pack('H', socket.AF_UNIX) + server.getsockname()
    return libc.connect(client.fileno(), address, len(address))
def beside_a_signalled_thread():
    server, handled = full(socket.AF_UNIX, ''), []
    signal.signal(signal.SIGCHLD, lambda *_: None)
    def fork_and_wait():
        kept.append(subprocess.Popen(['sleep', '0.2']))
        handled.append(raw_connect(server) == -1 and ctypes.get_errno())
        server.accept()
    threading.Thread(target=fork_and_wait, daemon=True).start()
    checked(raw_connect(server))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    assert handled == [errno.EINTR], handled
def after_the_main_thread():
    try: os.close(os.pidfd_open(os.getpid(), os.O_EXCL))
    except OSError: return  # Before Linux 6.9.
    server = socket.create_server(('127.0.0.1', 0))
    def late():
        while open('/proc/self/stat').read().rsplit(')')[-1].split()[0] != 'Z': threading.Event().wait(0.01)
        os._exit(socket.socket().connect_ex(server.getsockname()))
    if (child := os.fork()) == 0:
        threading.Thread(target=late).start()
        syscall('exit', 0)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]): raise OSError(code, '')
kept = []
unix, tcp = full(socket.AF_UNIX, ''), full(socket.AF_INET, ('127.0.0.1', 0))";
    let rows = [
        ("after_the_main_thread()", "ok"),
        ("beside_a_signalled_thread()", "ok"),
        ("connect(unix, 100_000)", "EAGAIN"),
        ("connect(tcp, 100_000)", "EINPROGRESS"),
        ("alarm(restart=False); checked(raw_connect(unix))", "EINTR"),
        ("alarm(restart=True); threading.Timer(0.3, unix.accept).start(); checked(raw_connect(unix))", "ok"),
        ("threading.Timer(0.1, unix.accept).start(); connect(unix, 0)", "ok"),
        ("threading.Timer(0.1, tcp.accept).start(); connect(tcp, 0)", "ok"),
    ];
    compare(&unconfined(prelude, &rows), &rows);
    if let Some(host) = checking_connections() {
        let setup = host.setup(json!({}));
        check(&setup.start(), prelude, &rows);
    }
}
