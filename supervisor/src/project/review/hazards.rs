//! Files that act on the person's machine, or in their name, without anyone running them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::Change;
use super::readable::is_script;
use crate::project::Site;
use crate::project::content::{SMALL, digest_of};
use crate::project::entry::Kind;
use crate::project::stage::Stage;

/// A name matches at any depth, in any case, and with whatever is beneath it. A final `*` stands for any ending.
#[rustfmt::skip]
const HAZARDS: &[(&str, &[&str])] = &[
    ("a shell or version manager runs it on entering the folder", &[
        ".envrc*", ".autoenv*", ".rvmrc", "mise.toml", ".mise*", ".config/mise*", "rust-toolchain*", "shell.nix", "flake.nix",
    ]),
    ("an editor runs or obeys it on opening the project", &[
        ".vscode", "*.code-workspace", ".idea", ".run", ".zed", ".helix", ".devcontainer*", ".dir-locals.el", ".exrc",
        ".nvim.lua", ".nvimrc", ".lazy.lua", ".vimrc", ".gitpod.yml", ".rprofile", ".gdbinit", ".lldbinit",
    ]),
    ("CI runs it once it is pushed", &[
        ".github/workflows", ".github/actions", ".gitlab-ci.yml", ".gitea/workflows", ".forgejo/workflows", ".circleci",
        ".buildkite", ".woodpecker*", ".drone.yml", ".travis.yml", "jenkinsfile", "azure-pipelines.yml",
        "bitbucket-pipelines.yml", ".ci",
    ]),
    ("it sets up MCP servers, or an agent's hooks and rights", &[
        ".mcp.json", "mcp.json", ".claude", ".cursor", ".codex", ".gemini", ".windsurf", ".continue", ".roo", ".kiro",
        ".opencode", "opencode.json*", "heimdall.yaml", "heimdall.yml",
    ]),
    ("git runs or obeys it", &[
        ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook*", ".lefthook*", ".gitmodules", ".gitattributes",
        ".gitconfig", "githooks", ".git-hooks", "git-hooks", "pre-commit", "prepare-commit-msg", "commit-msg", "post-commit",
        "post-checkout", "post-merge", "post-rewrite", "pre-rebase", "pre-push", "post-index-change", "reference-transaction",
    ]),
    ("build tools run or obey it, and editors start those unasked", &[
        "build.rs", ".cargo/config*", ".npmrc", ".yarnrc*", ".pnpmfile.*", "conftest.py", "sitecustomize.py", "*.pth",
    ]),
];

pub(super) fn of(site: &Site, stage: &Stage, change: &Change) -> Option<&'static str> {
    let (path, new) = (&change.path, change.new.filter(|new| !new.is_folder())?);
    let real = stage.real.path.join(path);
    if site.settings_file.as_ref() == Some(&real) {
        return Some("it is this server's own configuration");
    }
    if site.runtimes.iter().any(|folder| real.starts_with(folder) || folder.starts_with(&real)) {
        return Some("this server may run it outside the sandbox");
    }
    // A running job may have put another link there since the review read it.
    let stays =
        |target: Vec<u8>| digest_of(&target) == new.digest && !leaves(path, OsStr::from_bytes(&target).as_ref());
    if new.kind == Kind::Link && !stage.own().target(path).is_ok_and(stays) {
        return Some("it is a link that may lead out of the project");
    }
    if path.ends_with("HEAD") {
        return Some("git may take its folder for a repository, and obey the settings there");
    }
    if stage.own().stamp(path).is_ok_and(|own| own.is_some_and(|own| own.size > SMALL))
        && is_script(path, &stage.own().read(path, 2).unwrap_or_default())
    {
        return Some("it is a script, and so large that it may not be shown in full");
    }
    let lower = path.to_string_lossy().to_lowercase();
    let framed = format!("/{lower}/");
    let matches = |name: &&str| match (name.strip_prefix('*'), name.strip_suffix('*')) {
        (Some(ending), _) => lower.ends_with(ending),
        (_, Some(start)) => framed.match_indices(start).any(|(at, _)| framed[..at].ends_with('/')),
        _ => framed
            .match_indices(name)
            .any(|(at, _)| framed[..at].ends_with('/') && framed[at + name.len()..].starts_with('/')),
    };
    HAZARDS.iter().find(|(_, names)| names.iter().any(matches)).map(|(why, _)| *why)
}

fn leaves(link: &Path, target: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    // A name on the way may be a link itself, and then `..` does not lead back.
    let mut from_first_name = target.components().skip_while(|part| !matches!(part, Component::Normal(_)));
    from_first_name.any(|part| part == Component::ParentDir)
        || target.components().try_fold(link.iter().count() - 1, step).is_none()
}
