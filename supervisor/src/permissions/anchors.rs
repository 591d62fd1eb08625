//! The paths that the configuration names. Each start and worker resolves them anew, so no job may decide where one leads.

use std::path::{Path, PathBuf};

use super::file_rule::FileRule;
use super::permission::{Permission, Rule};
use crate::config::Config;
use crate::jobs::exposure::{self, Protected};

pub struct Anchors {
    /// These may be written to, but not replaced.
    settings: Vec<Protected>,
    /// The configuration's file rules. These may lie in one of the `changeable` folders, if they stay in it.
    rules: Vec<Protected>,
    /// Where the configuration itself lets jobs make links, at once or through a commit. Links are resolved.
    pub changeable: Vec<PathBuf>,
    /// Those of them that are this tenant's own, and that no job has redirected.
    intended: Vec<PathBuf>,
}

impl Anchors {
    pub fn of(config: &Config) -> Self {
        let single = [
            ("the workspace", Some(&config.workspace)),
            ("the real project", config.project.as_ref()),
            ("the folder of snippets", config.js.snippets.as_ref()),
            ("the folder of sandbox.cgroup", config.sandbox.cgroup.as_ref()),
            ("the TLS certificate", config.http.tls.as_ref().map(|tls| &tls.certificate)),
        ];
        let readable = config.sandbox.readable.iter().map(|path| ("a path of sandbox.readable", Some(path)));
        let settings = readable.chain(single).filter_map(|(what, path)| Some(Protected::new(what, path?)));
        let of_databases = config.databases.iter().flat_map(|database| database.certificate_files()).map(PathBuf::from);
        let of_server = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(std::env::var_os);
        let certificates = of_server.iter().flatten().flat_map(std::env::split_paths).chain(of_databases);
        let certificates = certificates.filter_map(|path| std::path::absolute(path).ok());
        let settings =
            settings.chain(certificates.map(|path| Protected::new("certificates that the server uses", path)));

        let of_tenants = config.http.tenants.iter().flat_map(|tenant| tenant.project.iter().chain([&tenant.workspace]));
        let fixed = resolved(of_tenants.chain(&config.project).chain([&config.top_level_workspace]));
        let granted = resolved(writable(config.all_permissions.iter()));
        let with_grants_that_stay_in = |folders: &[PathBuf]| {
            let staying = granted.iter().filter(|(path, real)| check_stays(folders, path, real).is_ok());
            Vec::from_iter(fixed.iter().chain(staying).map(|(_, real)| real.clone()))
        };
        // A redirected grant is left out, so its target is not changeable. Only folders beyond doubt may show that.
        let beyond_doubt = with_grants_that_stay_in(&with_grants_that_stay_in(&[]));
        let changeable = with_grants_that_stay_in(&beyond_doubt);

        let own = writable(config.access.granted.iter().chain(&config.access.grantable));
        let own = resolved(own.chain(&config.project).chain([&config.workspace]));
        let intended = own.into_iter().filter(|(path, real)| check_stays(&changeable, path, real).is_ok());
        let rules = file_rules(config.all_permissions.iter());
        Self {
            settings: settings.collect(),
            rules: rules.map(|rule| Protected::new("the path of a configured permission", &rule.path)).collect(),
            intended: intended.map(|(_, real)| real).collect(),
            changeable,
        }
    }

    /// Refuses settings that the workspace's jobs, or a commit, could redirect.
    pub fn check_settings(&self, workspace: &Path) -> Result<(), String> {
        exposure::check_not_above(workspace, &self.settings)?;
        self.check_unredirected()
    }

    /// Refuses settings that a commit has redirected. Each worker checks the folders that it opens for itself.
    pub fn check_unredirected(&self) -> Result<(), String> {
        let mut paths = self.settings.iter().map(|setting| &setting.path);
        paths.try_for_each(|path| check_stays(&self.changeable, path, &exposure::real(path)))
    }

    /// Refuses to let jobs write to a folder from which they could redirect a path.
    pub fn check_writable(&self, folder: &Path) -> Result<(), String> {
        exposure::check_not_above(folder, &self.settings)?;
        let is_allowed_for = self.intended.iter().any(|wider| folder.starts_with(wider));
        if is_allowed_for { Ok(()) } else { exposure::check_not_above(folder, &self.rules) }
    }

    /// Whether jobs may have removed or replaced what a configured rule names.
    pub fn is_changeable(&self, rule: &FileRule) -> bool {
        exposure::steering(&self.changeable, &rule.path).next().is_some()
    }

    /// A configured rule on its real path.
    pub fn resolve(&self, rule: &FileRule) -> Result<FileRule, String> {
        let real = rule.resolved()?;
        check_stays(&self.changeable, &rule.path, &real.path).map(|()| real)
    }
}

/// A link that a job could have made may lead only to what that job could reach anyway.
fn check_stays(changeable: &[PathBuf], path: &Path, real: &Path) -> Result<(), String> {
    if path == real {
        return Ok(());
    }
    exposure::steering(changeable, path).find(|folder| !real.starts_with(folder)).map_or(Ok(()), |left| {
        let (path, left) = (path.display(), left.display());
        Err(format!("{path} leads out of {left}, which jobs can change; name its target instead"))
    })
}

fn file_rules<'a>(permissions: impl Iterator<Item = &'a Permission>) -> impl Iterator<Item = &'a FileRule> {
    permissions.filter_map(|permission| match &permission.rule {
        Rule::File(rule) => Some(rule),
        _ => None,
    })
}

fn writable<'a>(permissions: impl Iterator<Item = &'a Permission>) -> impl Iterator<Item = &'a PathBuf> {
    file_rules(permissions).filter(|rule| rule.write).map(|rule| &rule.path)
}

/// Those of the paths that exist, each with its real path.
fn resolved<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<(&'a PathBuf, PathBuf)> {
    paths.filter_map(|path| Some((path, path.canonicalize().ok()?))).collect()
}
