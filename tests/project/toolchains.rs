use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Fixture, exec, inside, projects_with};
use crate::support::assert_contains;

/// Stand-ins with the layout of each version manager.
fn with_home(mut project: Fixture) -> Fixture {
    for (path, content) in [
        (".cargo/bin/cargo", "#!/bin/sh\nexec $RUSTUP_HOME/toolchains/stable-x/bin/cargo\n"),
        (".cargo/credentials.toml", "token = 'private'\n"),
        (
            ".cargo/config.toml",
            "[source.crates-io]\nreplace-with = 'm'\n[registries.m]\ntoken = 'private'\nindex = 'i'\n",
        ),
        (".cargo/registry/src/mirror/itoa-1.0.0/lib.rs", "cached\n"),
        (".rustup/settings.toml", "default_toolchain = \"stable-x\"\n"),
        (".rustup/toolchains/stable-x/bin/cargo", "#!/bin/sh\necho cargo\n"),
        (".nvm/.npmrc", "_authToken=private\n"),
        (".nvm/alias/default", "20\n"),
        (".nvm/versions/node/v20.9.0/bin/corepack", "#!/bin/sh\necho 20.9\n"),
        (".nvm/versions/node/v20.10.0/bin/corepack", "#!/bin/sh\necho 20.10\n"),
        (".nvm/versions/node/v22.0.0/bin/corepack", "#!/bin/sh\necho 22\n"),
        (".pyenv/shims/pyenv", "#!/bin/sh\ncat $PYENV_ROOT/versions/3/name\n"),
        (".pyenv/versions/3/name", "pyenv\n"),
    ] {
        let file = project.setup.file(&format!("home/{path}"), content);
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    }
    project.setup = project.setup.clone().env("HOME", project.setup.root().join("home"));
    project
}

#[test]
fn a_lent_toolchain_works_and_its_credentials_stay_behind() {
    let readable = ["~/.cargo", "~/.rustup", "~/.nvm", "~/.pyenv"];
    for project in projects_with(json!({"sandbox": {"readable": readable}})).map(with_home) {
        let (server, home) = (project.start(), project.setup.root().join("home"));
        assert_eq!(inside(&server, "cargo; corepack; pyenv"), "cargo\n20.10\npyenv\n");
        let script =
            "cd $CARGO_HOME; cat config.toml registry/src/*/itoa*/lib.rs; mkdir registry/src/mirror/fetched-1.0.0";
        let expected = "source.\"crates-io\".replace-with = \"m\"\nregistries.\"m\".index = \"i\"\ncached\n";
        assert_eq!(inside(&server, script), expected);
        for file in [".cargo/credentials.toml", ".cargo/config.toml", ".nvm/.npmrc"] {
            let refused = exec(&server, &format!("cat {}", home.join(file).display()));
            assert_contains(refused.error(), project.host.pick("No such file", "Permission denied"));
        }
        let refused = exec(&server, "echo changed > $CARGO_HOME/registry/src/mirror/itoa-1.0.0/lib.rs");
        assert_contains(refused.error(), project.host.pick("Read-only file system", "Permission denied"));
    }
}

#[test]
fn a_job_that_misses_a_toolchain_gets_a_hint_and_a_folder_around_credentials_is_refused() {
    for project in projects_with(json!({})).map(with_home) {
        let (server, home) = (project.start(), project.setup.root().join("home"));
        let hint = format!("`sandbox: {{ readable: [{0}/.cargo, {0}/.rustup] }}`", home.display());
        for script in ["rustup", "env rustup", "sh -c rustup"] {
            assert_contains(exec(&server, script).error(), &hint);
        }
        assert!(!exec(&server, "no-such-command").error().contains("sandbox:"));
        let wide = project.setup.clone().config("sandbox: { readable: ['~'] }").run(&["run", "bash", "true"]);
        assert_contains(&wide.stderr, "contains a package manager's credentials");
    }
}
