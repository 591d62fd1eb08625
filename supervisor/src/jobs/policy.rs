//! Builds the policies that a tenant's workers run under, and starts workers with them.

use std::path::PathBuf;
use std::sync::Arc;

use heimdall_proto::{Access, Gateway, Installation, Mount, Policy, Wanted, python, query};

use super::exposure::{self, Protected};
use super::{JobError, Language, OUTPUTS_INSIDE, Worker, worker};
use crate::config::workspaces_in;
use crate::permissions::Pass;
use crate::tenant::Tenant;

/// Where the workspace appears in the `namespaces` tier.
pub const WORKSPACE_INSIDE: &str = "/workspace";

impl Tenant {
    /// The policy for a caller's code. It is built for every call, and a worker made under another is discarded.
    pub async fn policy(&self, language: Language) -> Result<Policy, JobError> {
        let mut policy = self.policy_before_grants(language).await?;
        self.permissions.extend(&mut policy);
        self.packages.lend(language, &mut policy);
        Ok(policy)
    }

    /// The policy for one job that is about to start, and that job's hold on the permissions in it.
    pub async fn admit(&self, language: Language) -> Result<(Policy, Pass), JobError> {
        let mut policy = self.policy_before_grants(language).await?;
        let pass = self.permissions.admit();
        pass.extend(&mut policy);
        self.packages.lend(language, &mut policy);
        Ok((policy, pass))
    }

    async fn policy_before_grants(&self, language: Language) -> Result<Policy, JobError> {
        let companions = Language::CODE.into_iter().filter(|other| *other != language);
        let companions = futures::future::join_all(companions.map(|other| self.located(other, false)));
        let (host, runtime, companions) = tokio::join!(self.host(), self.runnable(language), companions);
        host?;
        let mut policy = self.bare_policy(Arc::unwrap_or_clone(runtime?)).await?;
        policy.companions = companions.into_iter().flatten().map(Arc::unwrap_or_clone).collect();
        policy.workspace = Some(self.workspace.clone());
        policy.mounts = vec![
            Mount::new(&self.workspace, Access::Write).at(WORKSPACE_INSIDE),
            Mount::new(&self.jobs.outputs, Access::Installed).at(OUTPUTS_INSIDE),
        ];
        self.toolchains.lend(&mut policy).await;
        self.lend_project(&mut policy).await;
        policy.gateways.extend(self.databases.iter().next().map(|_| Gateway::Unix(query::GATEWAY.to_owned())));
        if language == Language::Js {
            self.snippets.lend(&mut policy);
        }
        Ok(policy)
    }

    /// A policy with the tenant's limits and nothing else: no workspace, no variables and no network.
    pub async fn bare_policy(&self, runtime: Installation) -> Result<Policy, JobError> {
        let host = self.host().await?;
        Ok(Policy {
            tier: host.confinement.tier,
            limits: self.config.limits.for_jobs(),
            cgroup: host.cgroup.clone(),
            changeable: self.permissions.changeable().to_owned(),
            ..heimdall_sandbox::standalone::bare_policy(runtime, self.jobs.scratch.clone())
        })
    }

    /// The one way to a running worker.
    pub async fn start_worker(&self, language: Language, policy: Policy) -> Result<Worker, JobError> {
        // The SQL worker runs no caller's code, and opening the database is its purpose.
        if language != Language::Sql {
            self.check_exposure(&policy)?;
        }
        let overlays = self.project.as_ref().and_then(|project| project.overlays()).filter(|_| policy.overlay);
        self.permissions.check_unredirected().map_err(|why| self.exposure(why))?;
        Worker::start(language, policy, overlays).await
    }

    pub fn check_exposure(&self, policy: &Policy) -> Result<(), JobError> {
        exposure::check(policy, &self.protected(), &self.lent_folders()).map_err(|why| self.exposure(why))
    }

    fn exposure(&self, why: String) -> JobError {
        if self.share.get().is_none() {
            return JobError::Exposure(why);
        }
        // It may name another tenant or its files.
        tracing::warn!(tenant = self.name, "{why}");
        JobError::Exposure("jobs would reach something private; the server's log tells the operator what".to_owned())
    }

    /// Everything that no job may reach.
    pub fn protected(&self) -> Vec<Protected> {
        exposure::protected(&self.config)
    }

    /// The host folders that any tenant's jobs can write to. No program is taken from one.
    pub fn untrusted_folders(&self) -> Vec<PathBuf> {
        let (config, shelf) = (&self.config, workspaces_in(&self.config.data_dir));
        let others = config.http.tenants.iter().map(|tenant| &tenant.workspace).filter(|it| !it.starts_with(&shelf));
        let folders = [&self.workspace, &self.jobs.scratch, &config.top_level_workspace, &shelf];
        folders.into_iter().chain(others).cloned().chain(self.lent_folders()).collect()
    }

    /// The folders within the server's private state that jobs are meant to write to.
    fn lent_folders(&self) -> Vec<PathBuf> {
        let staged = self.project.iter().flat_map(|project| project.site.views());
        staged.chain([self.toolchains.cargo_home.clone()]).collect()
    }

    /// The runtime as found on the host. One that was missing is looked for again.
    pub async fn installation(&self, language: Language) -> Result<Arc<Installation>, JobError> {
        self.located(language, true).await
    }

    /// The same, but compiled if it needs to be, which takes seconds the first time.
    pub async fn runnable(&self, language: Language) -> Result<Arc<Installation>, JobError> {
        let found = self.installation(language).await?;
        if !python::is_wasi(&found.program) {
            return Ok(found);
        }
        let runtime = self.jobs.runtime(language);
        let mut compiled = runtime.compiled.lock().await;
        // A person or another server may have cleared the cache.
        if let Some(kept) = compiled.as_ref().filter(|kept| kept.readable.iter().all(|path| path.exists())) {
            return Ok(Arc::clone(kept));
        }
        let cache = Some(heimdall_sandbox::cache_in(&self.config.data_dir));
        let setting = Some(found.program.to_string_lossy().into_owned());
        let wanted = Wanted { cache, ..heimdall_sandbox::wanted(setting, self.untrusted_folders()) };
        let made = Arc::new(worker::locate(language, wanted).await?);
        if compiled.replace(Arc::clone(&made)).is_some() {
            runtime.pool.clear();
        }
        Ok(made)
    }

    /// Looks for a runtime now, whatever the configuration names.
    pub async fn locate(&self, language: Language, setting: Option<String>) -> Result<Installation, JobError> {
        worker::locate(language, heimdall_sandbox::wanted(setting, self.untrusted_folders())).await
    }

    async fn located(&self, language: Language, retry: bool) -> Result<Arc<Installation>, JobError> {
        let mut located = self.jobs.runtime(language).located.lock().await;
        match &*located {
            Some(Ok(installation)) => return Ok(Arc::clone(installation)),
            Some(Err(reason)) if !retry => return Err(JobError::NoRuntime(reason.clone())),
            _ => {}
        }
        let setting = match language {
            Language::Python => self.config.python.interpreter.clone(),
            Language::Js => self.config.js.engine.map(str::to_owned),
            Language::Bash | Language::Sql => None,
        };
        let found = self.locate(language, setting).await.map(Arc::new);
        *located = Some(found.as_ref().map(Arc::clone).map_err(ToString::to_string));
        found
    }
}
