use serde_json::json;

use super::{changes, diff, inside, projects, projects_with, shell, snapshot};
use crate::support::assert_contains;

#[test]
fn the_diff_is_what_git_would_print() {
    for project in projects() {
        let server = project.start();
        assert_eq!(diff(&server).text, "No changes are staged.\n");
        inside(
            &server,
            "touch README.md; sed -i s/two/2/ src/main.rs; chmod +x src/deep/util.rs; mkdir empty; printf a > 'a b'",
        );
        let expected = "# Empty folders added: empty.\n\
             diff --git a/a b b/a b\nnew file mode 100644\n--- /dev/null\n+++ b/a b\t\n@@ -0,0 +1 @@\n+a\n\
             \\ No newline at end of file\n\
             # Mode changed from 644 to 755: src/deep/util.rs\n\
             diff --git a/src/deep/util.rs b/src/deep/util.rs\nold mode 100644\nnew mode 100755\n\
             diff --git a/src/main.rs b/src/main.rs\n--- a/src/main.rs\n+++ b/src/main.rs\n\
             @@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n";
        assert_eq!((diff(&server).text.as_str(), project.command(&["diff"]).ok()), (expected, expected));
        let chosen = server.call("project_diff", json!({"paths": ["/home/user/project/src/deep", "README.md"]})).ok();
        assert_eq!(chosen["changes"], json!([{"path": "src/deep/util.rs", "kind": "modified"}]));
        assert_contains(&chosen.text, "# Nothing to take at: README.md.");
        assert_contains(server.call("project_diff", json!({"paths": ["../x"]})).error(), "../x is not in the project");
    }
}

#[test]
fn git_applies_the_diff_of_any_kind_of_file() {
    for project in projects() {
        project.outside(
            r"printf '\0old' > binary; printf '\0' > gone.bin; printf 'a\r\nb\rc\r\n' > crlf; : > empty; ln -s src link
              printf '\xef\xbb\xbfbom\n' > bom; seq 200 > long; echo f > to-link; echo f > to-folder; printf x > bare",
        );
        let (server, copy) = (project.start(), project.setup.root().join("copy"));
        project.outside("cp -a . ../copy");
        inside(
            &server,
            r#"printf '\0new' > binary; rm gone.bin empty to-link to-folder; head -c 5000 /dev/urandom > large.bin
               printf 'a\r\nB\rc\r\n' > crlf; : > new-empty; ln -sfn README.md link; echo more >> bom; echo >> bare
               sed -i -e 1d -e '50a new' -e '56d' -e '120s/$/!/' -e '$d' long; ln -s bom to-link; mkdir to-folder
               echo in > to-folder/f; rm -r src/deep; echo file > src/deep; printf 'caf\xe9\n' > latin1
               echo odd > $'new\nline"\\\xff'; echo ü > ü; echo '-- a/x' > dashes; chmod +x binary"#,
        );
        let shown = diff(&server).text;
        assert_contains(&shown, "# Binary file modified (4 bytes now): binary\n");
        assert_contains(
            &shown,
            "# Binary file added (5000 bytes now; `heimdall project diff` has its content): large.bin",
        );
        project.setup.file("shown.diff", shown);
        project.setup.file("whole.diff", project.command(&["diff"]).ok());
        shell(&copy, "git apply --check ../shown.diff; git apply ../whole.diff");
        project.command(&["commit"]).ok();
        assert_eq!(snapshot(&copy), project.snapshot());
    }
}

#[test]
fn a_long_diff_is_cut_for_the_model_and_whole_for_the_person() {
    for project in projects_with(json!({"limits": {"output": "2KiB"}})) {
        let server = project.start();
        inside(&server, "seq 5000 > numbers");
        let (shown, whole) = (diff(&server).text, project.command(&["diff"]).ok().to_owned());
        assert!(shown.len() < 2500 && whole.contains("\n+2500\n"), "{shown}");
        let kept =
            shown.split_whitespace().find(|word| word.contains("/outputs/")).unwrap().trim_end_matches([']', '.']);
        assert_eq!(inside(&server, &format!("wc -c < {kept}")).trim(), whole.len().to_string());
    }
}

#[test]
fn what_git_ignores_is_summarised_and_stays_staged_unless_named() {
    for (project, version) in projects().zip(["2", "4"]) {
        project.save(".gitignore", "\u{feff}target/\r\n*.log\r\n!keep.log\r\n.env\r\n");
        project.outside(&format!(
            "echo /local > src/.gitignore; echo a > tracked.log; echo secret > .env; git init -q; git add .
             git add -f tracked.log; git update-index --index-version {version}; echo '*.tmp' >> .git/info/exclude"
        ));
        let server = project.start();
        inside(
            &server,
            "mkdir -p target/debug logs; touch target/debug/{a,b} logs/x.log keep.log forced.log src/local src/deep/local a.tmp
             echo b >> tracked.log; git add -f forced.log",
        );
        let taken = ["added forced.log", "added keep.log", "added src/deep/local", "modified tracked.log"];
        assert_eq!(changes(&server), taken);
        let line = "still staged: 5 files that git ignores, in a.tmp, logs/x.log, src/local, target.";
        assert_contains(&diff(&server).text, line);
        assert_contains(project.command(&["commit", "."]).ok(), line);
        assert_eq!(project.outside("ls"), "README.md\nforced.log\nkeep.log\nsrc\ntracked.log\n");
        project.command(&["commit", "target/debug/a"]).ok();
        assert_eq!(
            (project.outside("ls target/debug"), inside(&server, "ls target/debug")),
            ("a\n".into(), "a\nb\n".into())
        );

        inside(&server, "find . -mindepth 1 -delete");
        project.command(&["commit"]).ok();
        assert_eq!(
            project.outside("find . -name .git -prune -o -type f -print | sort"),
            "./.env\n./forced.log\n./target/debug/a\n"
        );
    }
}

#[test]
fn files_that_run_by_themselves_are_pointed_out() {
    for project in projects() {
        let server = project.start();
        let risky = [".envrc", ".github/workflows/ci.yml", ".mcp.json", ".vscode/tasks.json", "app/.Cursor/mcp.json"];
        let plain = ["envrc", ".github/CODEOWNERS", "src/rebuild.rs", "my.vscode/tasks.json"];
        for path in risky.iter().chain(&plain) {
            inside(&server, &format!("mkdir -p $(dirname {path}); echo x > {path}"));
        }
        inside(&server, "ln -s ../../elsewhere src/out; ln -s ../README.md src/in");
        inside(&server, "ln -s .. src/top; ln -s top/.. src/up; mkdir x; printf %040d 0 > x/HEAD; touch x/pre-commit");
        let (shown, asked) = (diff(&server).text, server.call("project_commit", json!({})).ok());
        let warned =
            Vec::from_iter(shown.lines().filter_map(|line| line.strip_prefix("# Look closely: ")?.split(':').next()));
        assert_eq!(warned, [&risky[..], &["src/out", "src/up", "x/HEAD", "x/pre-commit"]].concat());
        assert_contains(&asked.text, "Look closely: .envrc");
        assert_contains(project.setup.run(&["approve"]).ok(), "Look closely: .envrc");
    }
}
