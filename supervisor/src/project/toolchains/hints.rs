//! Tells a job that missed a toolchain how a person can lend it.

use std::path::{Path, PathBuf};

/// Commands, and the folders under the home folder that bring them.
const MANAGERS: [(&[&str], &[&str]); 3] = [
    (&["cargo", "rustc", "rustup", "rustfmt"], &[".cargo", ".rustup"]),
    (&["node", "npm", "npx", "pnpm", "yarn", "corepack"], &[".nvm"]),
    (&["pyenv", "python", "pip", "pip3", "pytest"], &[".pyenv"]),
];

/// `complaint` is what the job wrote to stderr, and `readable` what jobs have already.
pub fn hint(complaint: &str, readable: &[PathBuf]) -> Option<String> {
    let command = complaint.lines().find_map(missing_command)?;
    let is_lent = |folder: &PathBuf| readable.iter().any(|lent| folder.starts_with(lent));
    let known = MANAGERS.iter().filter(|(commands, _)| commands.contains(&command)).flat_map(|(_, folders)| *folders);
    let in_home = known.filter_map(|folder| Some(std::env::home_dir()?.join(folder))).filter(|folder| folder.is_dir());
    let mut folders = Vec::from_iter(in_home);
    if folders.is_empty() {
        let on_path = which::which(command).ok().and_then(|program| program.parent().map(Path::to_owned));
        folders.extend(
            on_path.filter(|folder| !["/usr", "/bin", "/sbin"].iter().any(|system| folder.starts_with(system))),
        );
    }
    let folders = Vec::from_iter(folders.iter().filter(|folder| !is_lent(folder)).map(|it| it.display().to_string()));
    (!folders.is_empty()).then(|| {
        format!(
            "`{command}` is installed on the host where jobs cannot read it. A person can lend it with \
             `sandbox: {{ readable: [{}] }}` in the configuration.",
            folders.join(", ")
        )
    })
}

fn missing_command(line: &str) -> Option<&str> {
    if line.contains("rustup could not choose a version") {
        return Some("rustup");
    }
    // From bash, from sh, from env and make, and from Python.
    let named = [": command not found", ": not found", ": No such file or directory"]
        .iter()
        .find_map(|ending| line.strip_suffix(ending)?.rsplit(": ").next())
        .or_else(|| Some(line.split_once("No such file or directory: ")?.1))?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_+.".contains(c);
    Some(named.trim_matches(['\'', '‘', '’'])).filter(|name| !name.is_empty() && name.chars().all(is_plain))
}
