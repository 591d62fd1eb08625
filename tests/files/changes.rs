use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{read, write};
use crate::support::{Server, Setup, assert_contains, wait_until};

#[test]
fn a_write_keeps_the_bytes_and_jobs_see_them() {
    let server = Server::start();
    for content in ["", "no newline", "\u{feff}a\r\nb\r\n", "naïve 日本語 🦀\n", "\n\n \t"] {
        let path = "new/földer/a b.txt";
        let written = write(&server, path, content).ok();
        assert_eq!(fs::read_to_string(server.workspace().join(path)).unwrap(), content);
        assert_eq!(read(&server, path).ok()["content"], content);
        assert_eq!(server.bash(&format!("cat '{}'", written.str("path"))).ok()["stdout"], content);
    }
    assert_eq!(fs::read_dir(server.workspace().join("new/földer")).unwrap().count(), 1);
}

#[test]
fn base64_carries_any_bytes() {
    let server = Server::start();
    let put = |content: &str| server.call("write_file", json!({"path": "b", "content": content, "encoding": "base64"}));
    for spelling in ["AP8KAQ==", "AP8K\r\nAQ==\n", "AP8KAQ"] {
        put(spelling).ok();
        assert_eq!(fs::read(server.workspace().join("b")).unwrap(), [0, 255, 10, 1]);
    }
    assert_contains(put("not base64!").error(), "`content` is not base64");
    assert_eq!(server.call("read_file", json!({"path": "b", "encoding": "base64"})).ok()["content"], "AP8KAQ==");
}

#[test]
fn writes_and_edits_keep_the_mode() {
    let server = Server::start();
    let mode_of = |name: &str| fs::metadata(server.workspace().join(name)).unwrap().permissions().mode() & 0o7777;
    for (before, after) in [(0o755, 0o755), (0o600, 0o600), (0o666, 0o666), (0o4755, 0o755)] {
        fs::set_permissions(server.workspace_file("run.sh", "a"), Permissions::from_mode(before)).unwrap();
        write(&server, "run.sh", "b").ok();
        server.call("edit_file", json!({"path": "run.sh", "old": "b", "new": "c"})).ok();
        assert_eq!(mode_of("run.sh"), after);
    }
    write(&server, "fresh", "").ok();
    server.workspace_file("control", "");
    assert_eq!(mode_of("fresh"), mode_of("control"));
}

#[test]
fn a_reader_never_sees_half_a_write() {
    let server = Server::start();
    let versions = ["a".repeat(100_000), "b".repeat(200_000)];
    let path = server.workspace_file("f", &versions[0]);
    std::thread::scope(|scope| {
        let writer =
            scope.spawn(|| versions.iter().cycle().take(10).for_each(|text| _ = write(&server, "f", text).ok()));
        while !writer.is_finished() {
            assert!(versions.contains(&fs::read_to_string(&path).unwrap()));
        }
    });
}

#[test]
fn edits() {
    let server = Server::start();
    type Outcome = Result<(&'static [u8], u64), &'static str>;
    let cases: [(&[u8], &str, &str, bool, Outcome); 12] = [
        (b"a b c", "b", "$1\\", false, Ok((b"a $1\\ c", 1))),
        (b"a a a", "a", "aa", true, Ok((b"aa aa aa", 3))),
        (b"a a a", "a", "b", false, Err("matches 3 places")),
        (b"aaa", "aa", "b", false, Err("matches 2 places")),
        (b"a", "b", "c", true, Err("matches 0 places")),
        (b"a", "", "c", true, Err("`old` is empty")),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", false, Ok((b"x\r\ny\r\nz\r\nc\r\n", 1))),
        (b"a\r\nb\r\n", "b", "b\nc", false, Ok((b"a\r\nb\r\nc\r\n", 1))),
        (b"a\r\nb\r\n", "a\r\nb", "c\r\nd", false, Ok((b"c\r\nd\r\n", 1))),
        (b"a\r\nb\r\n", "\r\n", "\n", true, Ok((b"a\nb\n", 2))),
        (b"a\r\nb\nc\nd\r\n", "b\nc", "x\ny", false, Ok((b"a\r\nx\ny\nd\r\n", 1))),
        (b"\xef\xbb\xbfcaf\xe9 old", "old", "", false, Ok((b"\xef\xbb\xbfcaf\xe9 ", 1))),
    ];
    for (before, old, new, all, outcome) in cases {
        let path = server.workspace_file("f", before);
        let reply = server.call("edit_file", json!({"path": "f", "old": old, "new": new, "all": all}));
        match outcome {
            Ok((_, count)) => assert_eq!(reply.ok()["replacements"], count),
            Err(message) => assert_contains(reply.error(), message),
        }
        assert_eq!(fs::read(path).unwrap(), outcome.map_or(before, |(after, _)| after), "{old:?} to {new:?}");
    }
}

#[test]
fn parallel_edits_of_one_file_all_land() {
    let server = Server::start();
    let text = |word: &str| (0..30).map(|n| format!("<{word} {n}>\n")).collect::<String>();
    let path = server.workspace_file("f", text("old"));
    let edit = |n| json!({"path": "f", "old": format!("<old {n}>"), "new": format!("<new {n}>")});
    let pending: Vec<_> = (0..30).map(|n| server.send("edit_file", edit(n))).collect();
    pending.into_iter().for_each(|call| _ = server.wait(call).ok());
    assert_eq!(fs::read_to_string(path).unwrap(), text("new"));
}

#[test]
fn deletes_files_and_empty_folders() {
    let server = Server::start();
    server.workspace_file("d/f", "");
    let delete = |path: &str| server.call("delete_file", json!({"path": path}));
    assert_contains(delete("d").error(), "is a folder that is not empty");
    assert_contains(delete("d/f/").error(), "is not a folder");
    delete("d/f").ok();
    assert_contains(delete("d/f").error(), "does not exist");
    delete("d/").ok();
    for top in ["", ".", "/workspace"] {
        assert_contains(delete(top).error(), "is the top folder");
    }
    assert_eq!(fs::read_dir(server.workspace()).unwrap().count(), 0);
}

#[test]
fn the_limits_on_jobs_bind_the_file_tools() {
    let server = Setup::new().config("limits: { file_size: 600KB, workspace_size: 1MB }").start();
    let large = "x".repeat(600_000);
    assert_contains(write(&server, "a", &format!("{large}x")).error(), "`limits.file_size`");
    write(&server, "a", &large).ok();
    let grow = json!({"path": "a", "old": "x", "new": "xx", "all": true});
    assert_contains(server.call("edit_file", grow).error(), "`limits.file_size`");
    assert_contains(write(&server, "b", &large).error(), "`limits.workspace_size`");
    assert!(!server.workspace().join("b").exists());
    write(&server, "a", &large).ok();

    let second = Setup::start(&server);
    wait_until("a new server has measured what is there", || {
        let reply = write(&second, "b", &large);
        let _ = fs::remove_file(server.workspace().join("b"));
        reply.text.contains("`limits.workspace_size`")
    });
    second.call("delete_file", json!({"path": "a"})).ok();
    write(&second, "b", &large).ok();
}

#[test]
fn a_deleted_workspace_is_made_again() {
    let server = Server::start();
    write(&server, "a", "1").ok();
    fs::remove_dir_all(server.workspace()).unwrap();
    write(&server, "b", "2").ok();
    assert_eq!(fs::read_to_string(server.workspace().join("b")).unwrap(), "2");
}
