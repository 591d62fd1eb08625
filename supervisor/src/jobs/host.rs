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

    /// Proves afresh that a worker can be confined in the tier in force.
    pub async fn run_canary(&self) -> Result<Tier, JobError> {
        let host = self.host().await?;
        Ok(self.try_tier(host.confinement.tier, host.cgroup.clone()).await?.tier)
    }

    async fn try_tier(&self, tier: Tier, cgroup: Option<PathBuf>) -> Result<Confinement, JobError> {
        let bare = heimdall_sandbox::standalone::bare_policy(Installation::default(), self.jobs.scratch.clone());
        let policy = Policy { tier, limits: self.config.limits.for_jobs(), cgroup, ..bare };
        Ok(Worker::start(Language::Bash, policy, None).await?.ready().await?)
    }

    async fn probe(&self) -> Result<Host, JobError> {
        let settings = &self.config.sandbox;
        let cgroup = heimdall_sandbox::claim_cgroup(settings.cgroup.as_deref()).map_err(JobError::Cgroup)?;
        let attempt = async |tier| self.try_tier(tier, cgroup.clone()).await;
        let (confinement, namespaces_refused) = match attempt(settings.tier.unwrap_or(Tier::Namespaces)).await {
            Err(JobError::Unconfined { failure, .. }) if settings.tier.is_none() => {
                let confinement = attempt(Tier::Landlock).await?;
                tracing::debug!("using the `landlock` tier, since for namespaces {failure}");
                (confinement, Some(failure))
            }
            other => (other?, None),
        };
        Ok(Host { confinement, namespaces_refused, cgroup })
    }
}
