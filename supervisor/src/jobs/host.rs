//! Chooses the tier by trying it: a worker goes through every set-up step and the canary.

use std::path::PathBuf;

use heimdall_proto::{Confinement, Installation, Policy, SetupFailure, Tier};

use super::{HOST, JobError, Language, Worker};
use crate::tenant::Tenant;

pub struct Host {
    pub confinement: Confinement,
    /// Why the `namespaces` tier is not in force, if it was tried.
    pub namespaces_refused: Option<SetupFailure>,
    pub cgroup: Option<PathBuf>,
}

impl Tenant {
    /// Fails where jobs cannot be confined. Only success is remembered, so a repaired host needs no restart.
    pub async fn host(&self) -> Result<&'static Host, JobError> {
        HOST.get_or_try_init(|| self.probe()).await
    }

    pub async fn tier(&self) -> Result<Tier, JobError> {
        Ok(self.host().await?.confinement.tier)
    }

    async fn probe(&self) -> Result<Host, JobError> {
        let settings = &self.config.sandbox;
        let cgroup = heimdall_sandbox::claim_cgroup(settings.cgroup.as_deref()).map_err(JobError::Cgroup)?;
        let bare = heimdall_sandbox::standalone::bare_policy(Installation::default(), self.jobs.scratch.clone());
        let attempt = async |tier| {
            let policy = Policy { tier, limits: self.config.limits.for_jobs(), cgroup: cgroup.clone(), ..bare.clone() };
            Ok(Worker::start(Language::Bash, policy, None).await?.ready().await?)
        };
        let (confinement, namespaces_refused) = match attempt(settings.tier.unwrap_or(Tier::Namespaces)).await {
            Err(JobError::Unconfined { failure, .. }) if settings.tier.is_none() => {
                let confinement = attempt(Tier::Landlock).await?;
                tracing::info!("using the `landlock` tier, since for namespaces {failure}");
                (confinement, Some(failure))
            }
            other => (other?, None),
        };
        Ok(Host { confinement, namespaces_refused, cgroup })
    }
}
