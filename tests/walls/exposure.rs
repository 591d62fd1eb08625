//! No folder that a job can read may hold what the server must keep from it.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::tiers;
use crate::support::{Finished, Setup, assert_contains, binary};

#[track_caller]
fn assert_refused(setup: &Setup, words: &str) {
    let finished = setup.run(&["run", "bash", "echo ran"]);
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
    assert_contains(&finished.stderr, words);
}

#[test]
fn a_folder_that_holds_something_private_is_refused_by_name() {
    let programs = binary("heimdall").with_file_name("");
    for host in tiers() {
        let setup = |config| {
            let setup = host.setup(config);
            setup.file("harmless/file", "");
            setup.file("data/tenants/default/inner/file", "");
            symlink(".", setup.root().join("alias")).unwrap();
            setup
        };
        assert_eq!(
            setup(json!({"sandbox": {"readable": ["harmless"]}})).run(&["run", "bash", "echo ran"]).ok(),
            "ran\n"
        );
        for (config, words) in [
            (json!({"sandbox": {"readable": ["heimdall.yaml"]}}), "is the configuration file"),
            (json!({"sandbox": {"readable": ["data"]}}), "contains the server's private state"),
            (json!({"sandbox": {"readable": ["alias"]}}), "contains the server's private state"),
            (json!({"sandbox": {"readable": ["/"]}}), "jobs may not read /, because it contains"),
            (json!({"sandbox": {"readable": ["data/tenants/default/inner"]}}), "is inside the server's private state"),
            (json!({"sandbox": {"readable": ["/proc"]}}), "belongs to the kernel"),
            (json!({"workspace": "."}), "jobs may not write to"),
            (json!({"workspace": programs}), "contains Heimdall's own programs"),
        ] {
            assert_refused(&setup(config), words);
        }
    }
}

#[test]
fn a_link_that_jobs_could_redirect_is_refused() {
    let setup = tiers()[0].setup(json!({"sandbox": {"readable": ["data/workspace/tools"]}}));
    symlink(setup.file("tools/file", "").parent().unwrap(), setup.workspace().join("tools")).unwrap();
    assert_refused(&setup, "contains a path of sandbox.readable");

    for (config, words) in [
        (json!({"project": "data/workspace/link"}), "contains the real project"),
        (
            json!({"sandbox": {"readable": ["data/workspace/sub/../../../tools"]}}),
            "contains a path of sandbox.readable",
        ),
        (json!({"workspace": "data/workspace/self"}), "contains the workspace"),
        (json!({"project": "real", "sandbox": {"readable": ["real/link"]}}), "name its target instead"),
    ] {
        let setup = Setup::new();
        let [tools, real, _] = ["tools/file", "real/file", "data/workspace/sub/file"].map(|it| setup.file(it, ""));
        for link in [setup.workspace().join("link"), real.with_file_name("link")] {
            symlink(tools.with_file_name(""), link).unwrap();
        }
        symlink(".", setup.workspace().join("self")).unwrap();
        let direct = json!({"project": "real", "sandbox": {"readable": ["tools"]}});
        assert_eq!(setup.clone().config(direct.to_string()).run(&["run", "bash", "echo ran"]).ok(), "ran\n");
        assert_refused(&setup.config(config.to_string()), words);
    }

    let setup = Setup::new();
    let old = setup.file("old/file", "").with_file_name("");
    let setup = setup.env("BUN_RUNNER_DATA_DIR", &old);
    assert_eq!(setup.run(&["run", "bash", "echo ran"]).ok(), "ran\n");
    let trusting = setup.clone().env("SSL_CERT_FILE", setup.workspace().join("authority.pem"));
    assert_refused(&trusting, "contains certificates that the server uses");
    symlink(setup.workspace().join("not-yet"), old.join("snippets")).unwrap();
    assert_refused(&setup, "contains the folder of snippets");

    let setup = Setup::new();
    let config = setup.file("settings/heimdall.yaml", "{}");
    assert_eq!(setup.clone().env("HEIMDALL_CONFIG", &config).run(&["run", "bash", "echo ran"]).ok(), "ran\n");
    symlink(config, setup.workspace().join("link.yaml")).unwrap();
    assert_refused(
        &setup.clone().env("HEIMDALL_CONFIG", setup.workspace().join("link.yaml")),
        "contains the configuration file",
    );
}

#[test]
fn no_runtime_is_taken_from_the_workspace() {
    let setup = Setup::new();
    let mark = setup.root().join("ran-unconfined");
    let plant = format!(
        "mkdir bin; for name in bash python3 bun; do printf '#!/bin/sh\ntouch {}' > bin/$name; done; chmod +x bin/*",
        mark.display()
    );
    setup.run(&["run", "bash", &plant]).ok();
    let setup = setup.clone().env("PATH", format!("{}/bin:/usr/bin:/bin", setup.workspace().display()));
    assert_eq!(setup.run(&["run", "bash", "echo real"]).ok(), "real\n");
    assert!(!mark.exists());
    assert!(setup.program(setup.workspace().join("bin/bash")).status().unwrap().success() && mark.exists());
}

#[test]
fn a_worker_that_runs_alone_keeps_its_own_folders_private() {
    let setup = Setup::new();
    let temporary = setup.file("tmp/file", "").with_file_name("");
    let run = |workspace: &std::path::Path, code: &[u8]| {
        let mut worker = setup.program(binary("heimdall-worker-bash"));
        Finished::of(worker.env("TMPDIR", &temporary).args(["--tier", "landlock", "--workspace"]).arg(workspace), code)
    };
    assert_eq!(run(&setup.workspace(), b"stat -c %a ~/..").ok(), "700\n");
    assert_contains(&run(&temporary, b"true").stderr, "choose another");
    let mut worker = setup.program(binary("heimdall-worker-bash"));
    worker.env("HEIMDALL_DATA_DIR", temporary.join("not/yet")).arg("--workspace").arg(&temporary);
    assert_contains(&Finished::of(&mut worker, "true").stderr, "not/yet; choose another");
    // The limit falls in the middle of a character.
    assert_contains(&run(&setup.workspace(), "é".repeat(17 << 20).as_bytes()).stderr, "the code is over the limit");
}

#[test]
fn a_commit_cannot_redirect_a_runtimes_folder() {
    for host in tiers() {
        let setup = host.setup(json!({"project": "real", "python": {"interpreter": "real/env/bin/python"}}));
        let [header, secret] = ["real/env/include/file", "other/file"].map(|it| setup.file(it, "text"));
        setup.make_venv(&setup.root().join("real/env"));
        let read = |file: &std::path::Path| setup.start().bash(&format!("cat {}", file.display()));
        assert_eq!(read(&header).ok()["stdout"], "text");

        let script = format!("rm -r env/include; ln -s {} env/include", secret.parent().unwrap().display());
        setup.start().call("bash_exec", json!({"script": script})).ok();
        assert_contains(setup.run(&["project", "diff", "env"]).ok(), "this server may run it outside the sandbox");
        setup.run(&["project", "commit", "env"]).ok();
        assert_contains(read(&secret).error(), "env/include, which leads out of");
    }
}

#[test]
fn a_commit_cannot_redirect_a_setting_of_the_running_server() {
    for (host, replaced) in tiers().into_iter().flat_map(|host| ["vendor", "old"].map(|name| (host, name))) {
        let setup = host.setup(json!({"project": "real", "sandbox": {"readable": ["real/vendor"]}}));
        let [vendored, _, secret] =
            ["real/vendor/file", "real/old/file", "other/file"].map(|it| setup.file(it, "text"));
        let runner = setup.file("runner/file", "").with_file_name("");
        symlink("../real/old", runner.join("snippets")).unwrap();
        let setup = setup.env("BUN_RUNNER_DATA_DIR", runner);
        let server = setup.start();
        let read = |file: &std::path::Path, session: &str| {
            server.call("execute_bash", json!({"command": format!("cat {}", file.display()), "session": session}))
        };
        assert_eq!(read(&vendored, "before").ok()["stdout"], "text");
        server.call("list_snippets", json!({})).ok();

        let script = format!("rm -r {replaced}; ln -s {} {replaced}", secret.parent().unwrap().display());
        server.call("bash_exec", json!({"script": script})).ok();
        setup.run(&["project", "commit"]).ok();
        // Workers that were started earlier keep what they had.
        let refusals = Vec::from_iter((0..4).map(|session| read(&secret, &format!("s{session}")).error().to_owned()));
        assert_contains(&refusals[3], "which jobs can change");
        if replaced == "old" {
            assert_contains(server.call("list_snippets", json!({})).error(), "leads elsewhere than at the start");
        }
    }
}
