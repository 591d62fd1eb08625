use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::json;

use super::{check, hosts, tiers};

fn state(path: &Path) -> (Vec<u8>, u32, i64, i64, u64) {
    let file = fs::metadata(path).unwrap();
    (fs::read(path).unwrap(), file.mode(), file.mtime_nsec(), file.ctime_nsec(), file.nlink())
}

#[test]
fn outside_files_can_be_neither_read_nor_written() {
    for host in hosts() {
        let server = host.start();
        let (outside, _) = (server.file("outside/secret", "secret"), server.workspace_file("inside", "open"));
        let before = state(&outside);
        let refused = host.pick("ENOENT", "EACCES");
        check(
            &server,
            &format!("outside = {outside:?}; folder = os.path.dirname(outside)"),
            &[
                ("assert open('inside').read() == 'open'; open('inside', 'w').write('x'); os.listdir('.')", "ok"),
                ("open(outside)", refused),
                ("open(outside, 'a')", refused),
                ("open(folder + '/new', 'w')", refused),
                ("os.listdir(folder)", refused),
                ("os.mkdir(folder + '/new')", refused),
                ("os.unlink(outside)", refused),
                ("os.rename(outside, 'taken')", refused),
                ("os.link(outside, 'linked')", host.pick("ENOENT", "EXDEV")),
                ("os.symlink(outside, 'link'); open('link')", refused),
                ("os.truncate(outside, 0)", refused),
                ("os.open(outside, os.O_RDONLY | os.O_TRUNC)", refused),
                ("os.open(outside, 3)", refused),
                ("checked(libc.inotify_add_watch(libc.inotify_init(), b'.', 0x100))", "ok"),
                ("checked(libc.inotify_add_watch(libc.inotify_init(), folder.encode(), 0x100))", refused),
            ],
        );
        assert_eq!(state(&outside), before);
        assert_eq!(fs::read_dir(outside.parent().unwrap()).unwrap().count(), 1);
    }
}

#[test]
fn readable_files_keep_their_content_and_metadata() {
    const CHANGES: [&str; 11] = [
        "os.chmod(path, 0o755)",
        "os.fchmod(fd, 0o700)",
        "os.chmod(f'/proc/self/fd/{fd}', 0o750)",
        "os.chmod(link, 0o644)",
        "os.chown(path, os.getuid(), os.getgid())",
        "os.fchown(fd, -1, os.getgid())",
        "os.utime(path, (1, 2))",
        "os.utime(fd)",
        "os.setxattr(path, 'user.a', b'1')",
        "os.setxattr(fd, 'user.b', b'2')",
        "os.removexattr(path, 'user.a')",
    ];
    for host in hosts() {
        let setup = host.setup(json!({"sandbox": {"readable": ["shared"]}}));
        let (readable, inside) = (setup.file("shared/data", "data"), setup.workspace_file("inside", "data"));
        let (server, before) = (setup.start(), state(&readable));
        let aim = |path: &Path, link| {
            format!("path = {path:?}; link = '{link}'; fd = os.open(path, 0); os.symlink(path, link)")
        };

        let mut rows = CHANGES.map(|change| (change, "ok")).to_vec();
        rows.push(("assert os.listxattr(path) == ['user.b'] and os.getxattr(path, 'user.b') == b'2'", "ok"));
        rows.push(("os.truncate(path, 2); os.utime(path, ns=(1, 2_000_000_003))", "ok"));
        check(&server, &aim("inside".as_ref(), "one"), &rows);
        let (content, mode, nanoseconds, ..) = state(&inside);
        assert_eq!((content, mode & 0o777, nanoseconds), (b"da".to_vec(), 0o644, 3));

        let mut rows = CHANGES.map(|change| (change, host.pick("EROFS", "EPERM"))).to_vec();
        let unwritable = host.pick("EROFS", "EACCES");
        rows.extend([
            ("assert os.read(fd, 9) == b'data'", "ok"),
            ("open(path, 'a')", unwritable),
            ("open(f'/proc/self/fd/{fd}', 'w')", unwritable),
            ("os.truncate(path, 0)", unwritable),
            ("os.open(path, os.O_RDONLY | os.O_TRUNC)", unwritable),
            ("os.unlink(path)", unwritable),
            ("os.link(path, 'linked')", "EXDEV"),
            ("fcntl.ioctl(fd, 0x40086602, struct.pack('l', 0x40))", "ENOTTY"),
            ("fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)", "EPERM"),
        ]);
        check(&server, &aim(&readable, "two"), &rows);
        assert_eq!(state(&readable), before);
    }
}

#[test]
fn swapping_a_link_never_redirects_a_chmod() {
    let host = *tiers().last().unwrap();
    let server = host.start();
    let (outside, inside) = (server.file("outside", ""), server.workspace_file("inside", ""));
    let before = state(&outside);
    let race = "
if (swapper := os.fork()) == 0:
    while True:
        for target in ('inside', outside):
            os.symlink(target, 'next')
            os.rename('next', 'link')
seen = {'ok': 0, 'EPERM': 0, 'ENOENT': 0}
while min(seen['ok'], seen['EPERM']) < 300:
    try:
        os.chmod('link', 0o711)
        seen['ok'] += 1
    except OSError as error:
        seen[errno.errorcode[error.errno]] += 1
os.kill(swapper, 9)";
    check(&server, &format!("outside = {outside:?}"), &[(race, "ok")]);
    assert_eq!(state(&inside).1 & 0o777, 0o711);
    assert_eq!(state(&outside), before);
}

#[test]
fn everyday_file_work_succeeds_on_every_kernel() {
    let script = "set -e
        mkdir -p a/b c; echo 'echo ran' > a/b/run; chmod +x a/b/run; touch -d @1000000000 a/b/run; ln -s run a/b/link
        tar cf a.tar --owner=12345 a; tar xf a.tar -C c; c/a/b/run; stat -c %Y c/a/b/run; cp -a c d; ls -l d > /dev/null
        python3 -c 'import os; os.rename(\"c/a\", \"a/moved\"); os.link(\"a/b/run\", \"c/hard\")'; stat -c %h c/hard
        cd d; git init -q; git add .; git -c user.name=n -c user.email=n@example.com commit -qm first; git mv a/b e
        git status --short; mv \"$(mktemp)\" moved";
    for host in hosts() {
        let reply = host.start().bash(script).ok();
        assert_eq!(reply["stdout"], "ran\n1000000000\n2\nR  a/b/link -> e/link\nR  a/b/run -> e/run\n");
        assert_eq!(reply["stderr"], "");
    }
}

#[test]
fn private_folders_are_emptied_between_jobs() {
    for host in tiers() {
        let server = host.start();
        // With namespaces, the folders that lead to a mount beneath the test's own stay in /tmp.
        let fill = "for d in ~ $TMPDIR; do mkdir -p $d/a/b; touch $d/a/b/c $d/.d; ls -A -I 'heimdall-*' $d; chmod 0 $d/a/b $d/a $d; done; chmod 0 .";
        server.bash("cd $TMPDIR; python3 -c 'import os\nfor _ in range(5000): os.mkdir(\"1\"); os.chdir(\"1\")'");
        for _ in 0..3 {
            assert_eq!(server.bash(fill).ok()["stdout"], ".d\na\n.d\na\n");
            assert_eq!(
                server.bash("find ~ $TMPDIR -mindepth 1 -name 'heimdall-*' -prune -o -print; ls").ok()["stdout"],
                ""
            );
        }
        let scratch = server.data_dir().join("tenants/default/scratch");
        server.close_stdin();
        crate::support::wait_until("the workers have cleaned up", || fs::read_dir(&scratch).unwrap().count() == 0);
    }
}

#[test]
fn a_root_server_makes_no_set_user_id_files() {
    let expected = if nix::unistd::geteuid().is_root() { "EPERM" } else { "ok" };
    for host in tiers() {
        let server = host.start();
        let rows = [
            ("os.open('a', os.O_CREAT, 0o755); os.chmod('a', 0o700)", "ok"),
            ("os.chmod('a', 0o4755)", expected),
            ("os.open('b', os.O_CREAT, 0o4755)", expected),
            ("os.mknod('c', 0o104755)", expected),
            ("os.chmod('a', os.stat('a').st_mode | 0o2050)", expected),
            ("os.open('d', os.O_CREAT, 0o2755)", expected),
            ("os.mkdir('e'); os.chmod('e', 0o2775)", "ok"),
        ];
        check(&server, "", &rows);
        let mode = fs::metadata(server.workspace().join("a")).unwrap().permissions().mode();
        assert_eq!(mode & 0o4000 != 0, expected == "ok");
    }
}

/// Fedora and Arch reach their certificate bundles this way, and so does a virtual environment its interpreter.
#[test]
fn a_readable_path_may_lead_through_links() {
    for host in tiers() {
        let setup = host.setup(json!({"sandbox": {"readable": ["etc/ssl/certs/bundle.crt"]}}));
        setup.file("etc/pki/extracted/bundle.pem", "trusted");
        let sibling = setup.file("etc/pki/extracted/key.pem", "private");
        fs::create_dir_all(setup.root().join("etc/ssl")).unwrap();
        fs::create_dir_all(setup.root().join("etc/pki/certs")).unwrap();
        std::os::unix::fs::symlink("../pki/certs", setup.root().join("etc/ssl/certs")).unwrap();
        std::os::unix::fs::symlink("../extracted/bundle.pem", setup.root().join("etc/pki/certs/bundle.crt")).unwrap();
        check(
            &setup.start(),
            &format!("bundle = {:?}; sibling = {sibling:?}", setup.root().join("etc/ssl/certs/bundle.crt")),
            &[("assert open(bundle).read() == 'trusted'", "ok"), ("open(sibling)", host.pick("ENOENT", "EACCES"))],
        );
    }
}
