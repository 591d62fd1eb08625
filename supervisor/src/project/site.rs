//! Which folder the project is, whether it may be one, and where its staged changes are kept.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use heimdall_proto::Access;
use sha2::{Digest, Sha256};

use super::PROJECT_INSIDE;
use super::git::Repository;
use super::review::shown_path;
use super::running::Running;
use super::stage::Subject;
use crate::audit::AuditLog;
use crate::config::Config;
use crate::jobs::exposure::{self, Protected};

/// What git inside falls back on. Upkeep in the background would be killed with its job, and leave locks behind.
const GIT_SETTINGS: &str = "[user]\n\tname = Heimdall job\n\temail = job@heimdall.invalid\n\
                            [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

#[derive(Clone)]
pub struct Site {
    /// With links resolved.
    pub real: PathBuf,
    /// `heimdall project`, as a person types it for this tenant.
    pub command: String,
    pub(super) folder: PathBuf,
    /// The project, and then its git folder if that lies outside it.
    pub(super) subjects: Vec<Subject>,
    pub(super) settings_file: Option<PathBuf>,
    /// Where in the project the server finds programs that it runs outside the walls.
    pub(super) runtimes: Vec<PathBuf>,
    pub(super) may_overlay: bool,
    pub(super) audit: Arc<AuditLog>,
}

impl Site {
    pub(super) fn new(
        named: &Path,
        config: &Config,
        tenant_folder: &Path,
        workspace: &Path,
        audit: Arc<AuditLog>,
    ) -> Result<Self> {
        let real = named.canonicalize()?;
        ensure!(real.is_dir(), "it is not a folder");
        ensure!(real.parent().is_some(), "it is the root folder, /; name one project's own folder");
        let identity = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
        let own_home = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten().map(|user| user.dir);
        for home in [std::env::home_dir(), own_home].into_iter().flatten().filter_map(|home| home.canonicalize().ok()) {
            if let Some(levels) = home.ancestors().position(|above| identity(above) == identity(&real)) {
                let relation = if levels == 0 { "is" } else { "contains" };
                bail!("it {relation} the home folder ({}); name one project's own folder", home.display());
            }
        }
        let mut protected = exposure::protected(config);
        protected.retain(|item| config.holds_secrets || Some(&item.path) != config.file.as_ref());
        protected.push(Protected::new("the workspace, which jobs write to directly", workspace));
        let repository = Repository::of(&real);
        for folder in [&real].into_iter().chain(&repository.outside) {
            exposure::check_named(folder, Access::Read, &protected).map_err(Error::msg)?;
        }

        let key = |path: &Path| hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..6]);
        let folder = tenant_folder.join("projects").join(key(&real));
        let subject = |real: &Path, folder: PathBuf| Subject { real: real.to_owned(), folder, git: Default::default() };
        let mut subjects = vec![subject(&real, folder.clone())];
        subjects.extend(repository.outside.iter().map(|git| subject(git, folder.join(format!("git-{}", key(git))))));
        let paths = repository.paths(&subjects[subjects.len() - 1].view());
        subjects.iter_mut().zip(paths).for_each(|(subject, git)| subject.git = git);
        Ok(Self {
            runtimes: runtimes_in(&real, config),
            real,
            command: config.command("project"),
            folder,
            subjects,
            settings_file: config.file.clone(),
            may_overlay: config.sandbox.overlay,
            audit,
        })
    }

    /// The real folders, which nothing that jobs can write to may overlap.
    pub fn protected(real: &Path) -> Vec<Protected> {
        let outside = Repository::of(&real.canonicalize().unwrap_or(real.into())).outside;
        let git = outside.map(|git| Protected::new("the real project's git folder", git));
        [Protected::new("the real project", real)].into_iter().chain(git).collect()
    }

    /// The folders of the server's own that jobs are given.
    pub fn views(&self) -> impl Iterator<Item = PathBuf> {
        self.subjects.iter().map(Subject::view)
    }

    /// A path within the project, from one that is relative to it or that starts with any of its names.
    pub fn relative(&self, path: &Path) -> Result<PathBuf> {
        let names = [Path::new(PROJECT_INSIDE), &self.real, &self.subjects[0].view()];
        let mut relative = PathBuf::new();
        for part in names.iter().find_map(|name| path.strip_prefix(name).ok()).unwrap_or(path).components() {
            match part {
                Component::Normal(name) if !name.as_encoded_bytes().contains(&0) => relative.push(name),
                Component::CurDir => {}
                Component::ParentDir if relative.pop() => {}
                _ => bail!("{} is not in the project; give a path relative to it", shown_path(path)),
            }
        }
        Ok(relative)
    }

    pub(super) fn running(&self) -> Running {
        Running(self.folder.join("running"))
    }

    pub(super) fn git_settings(&self) -> PathBuf {
        self.folder.join("gitconfig")
    }

    pub(super) fn write_git_settings(&self) -> io::Result<()> {
        match fs::read(self.git_settings()) {
            Ok(found) if found == GIT_SETTINGS.as_bytes() => Ok(()),
            _ => fs::write(self.git_settings(), GIT_SETTINGS),
        }
    }

    /// Every process takes this before it reads or changes what is staged.
    pub(super) fn lock(&self) -> io::Result<File> {
        let lock = File::open(&self.folder)
            .or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder)))?;
        lock.lock().map(|()| lock)
    }
}

/// The folders of the `PATH` and of `python.interpreter`, each with the Python environment around it.
fn runtimes_in(project: &Path, config: &Config) -> Vec<PathBuf> {
    let interpreter = config.python.interpreter.iter().filter_map(|program| Path::new(program).parent());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(interpreter.map(Path::to_owned)).filter(|it| it.is_absolute());
    let is_environment = |above: &&Path| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| above.join(mark).exists());
    let whole = folders.map(|folder| exposure::real(folder.parent().filter(is_environment).unwrap_or(&folder)));
    whole.filter(|folder| folder.starts_with(project)).collect()
}
