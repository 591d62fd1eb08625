//! A linked work tree or a submodule keeps its git folder elsewhere. That folder is staged too, and the `.git` files
//! that jobs see point to the staged one.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::{Adaptation, GitPaths, read_small, settings};

/// Submodules of submodules, and so on.
const DEEPEST: usize = 8;

pub struct Repository {
    project: PathBuf,
    /// The git folder outside the project that holds its history.
    pub outside: Option<PathBuf>,
    /// Each work tree whose `.git` is a file, with the git folder that it names.
    pointers: Vec<(PathBuf, PathBuf)>,
}

impl Repository {
    pub fn of(project: &Path) -> Self {
        let (mut pointers, mut waiting) = (Vec::new(), vec![(project.to_owned(), 0)]);
        let mut seen = HashSet::new();
        while let Some((tree, depth)) = waiting.pop() {
            if !seen.insert(tree.clone()) {
                continue;
            }
            let paths =
                settings(&tree.join(".gitmodules"), "submodule", "path").into_iter().filter(|_| depth < DEEPEST);
            let inner = paths.filter_map(|path| tree.join(path).canonicalize().ok());
            waiting.extend(inner.filter(|it| it.starts_with(&tree) && *it != tree).map(|it| (it, depth + 1)));
            pointers.extend(git_folder_of(&tree).filter(|git| *git != tree.join(".git")).map(|git| (tree, git)));
        }
        let outside = pointers.first().filter(|(tree, git)| tree == project && !git.starts_with(project));
        let outside = outside.and_then(|(_, git)| history_that_claims(project, git));
        Self { project: project.to_owned(), outside, pointers }
    }

    /// For the project and for the outside folder, given where jobs find that.
    pub fn paths(&self, outside_for_jobs: &Path) -> [GitPaths; 2] {
        let mut project = GitPaths::default();
        let mut outside = GitPaths { other_name: Some(PathBuf::new()), ..GitPaths::default() };
        for (tree, git) in &self.pointers {
            let Ok(inner) = tree.strip_prefix(&self.project) else { continue };
            if let Ok(git) = git.strip_prefix(&self.project) {
                if inner.as_os_str().is_empty() && !git.as_os_str().is_empty() {
                    project.other_name = Some(git.to_owned());
                }
                if named_in(&tree.join(".git"), "gitdir: ").is_some_and(|named| named.is_absolute()) {
                    let up = PathBuf::from_iter(inner.iter().map(|_| Component::ParentDir));
                    project.adaptations.insert(inner.join(".git"), Adaptation::PointTo(up.join(git)));
                }
            } else if let Some(within) = self.outside.as_ref().and_then(|outside| git.strip_prefix(outside).ok()) {
                project.adaptations.insert(inner.join(".git"), Adaptation::PointTo(outside_for_jobs.join(within)));
                if !settings(&git.join("config"), "core", "worktree").is_empty() {
                    outside.adaptations.insert(within.join("config"), Adaptation::NoWorkTree);
                }
            }
        }
        [project, outside]
    }
}

/// The real git folder of a work tree.
pub fn git_folder_of(tree: &Path) -> Option<PathBuf> {
    let git = tree.join(".git");
    let folder = if git.is_dir() { git } else { tree.join(named_in(&git, "gitdir: ")?) };
    folder.canonicalize().ok()
}

/// Where a git folder's objects and branches are.
pub(super) fn common_folder(git: &Path) -> PathBuf {
    named_in(&git.join("commondir"), "").and_then(|common| git.join(common).canonicalize().ok()).unwrap_or(git.into())
}

/// A `.git` file can name any folder on the host, so the folder must name the project in turn.
fn history_that_claims(project: &Path, git: &Path) -> Option<PathBuf> {
    let leads_to = |named: &Path, place: &Path| git.join(named).canonicalize().is_ok_and(|real| real == place);
    let as_work_tree = named_in(&git.join("gitdir"), "").is_some_and(|back| leads_to(&back, &project.join(".git")));
    let as_submodule =
        settings(&git.join("config"), "core", "worktree").iter().any(|it| leads_to(it.as_ref(), project));
    let common = common_folder(git);
    let is_history = git.starts_with(&common) && common.join("objects").is_dir() && !project.starts_with(&common);
    (is_history && (as_work_tree || as_submodule)).then_some(common)
}

fn named_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(OsStr::from_bytes(read_small(file)?.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}
