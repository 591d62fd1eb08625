//! What a tenant's jobs may reach beyond the workspace, and the only ways in which that grows.
//!
//! A grant comes from the configuration, from `permissions.grantable`, or from a person's answer to a pending request.

mod anchors;
pub mod approvals;
mod env_rule;
mod file_rule;
mod grants;
mod in_force;
mod off_limits;
mod pass;
mod permission;
mod request;
mod trust;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Error};
use tokio::sync::watch;

pub use grants::{Grant, Source};
pub use in_force::InForce;
pub use pass::{NetworkReport, Pass};
pub use permission::{Permission, Rule};
pub use request::Requested;

use self::approvals::Approvals;
use self::grants::Grants;
use self::off_limits::OffLimits;
use self::request::Asker;
use self::trust::Trust;
use crate::audit::{AuditLog, Event};
use crate::config::Config;
use crate::network::Outside;
use crate::network::rules::{JobId, RuleSet};
use crate::private_file::PrivateFile;
use crate::variables::{EnvFile, Variables};

/// Every call and request looks through them all.
const MOST_GRANTS: usize = 500;

pub struct Permissions {
    pub approvals: Approvals,
    pub env_file: EnvFile,
    /// Told whenever something that the web page shows may have changed.
    pub changes: watch::Sender<()>,
    audit: Arc<AuditLog>,
    grantable: Vec<Permission>,
    asker: Asker,
    off_limits: OffLimits,
    outside: Arc<Outside>,
    trust: Trust,
    state: Mutex<State>,
    in_force: watch::Sender<Arc<InForce>>,
    rules: watch::Sender<Arc<RuleSet>>,
}

struct State {
    grants: Grants,
    variables: Variables,
}

impl Permissions {
    /// Reads no file yet. A configured grant that would expose something private is an error.
    pub fn new(config: &Config, tenant_folder: &Path, audit: Arc<AuditLog>) -> anyhow::Result<Arc<Self>> {
        let (off_limits, access) = (OffLimits::of(config), &config.access);
        let check = |(index, permission): (usize, &Permission)| {
            let rule = off_limits.check_configured(&permission.rule).map_err(Error::msg);
            let rule = rule.with_context(|| format!("`permissions.granted[{index}]`"))?;
            anyhow::Ok(rule.map(|rule| Permission { rule, ..permission.clone() }))
        };
        let granted = access.granted.iter().enumerate().map(check).filter_map(Result::transpose);
        let granted = granted.collect::<Result<_, _>>()?;
        let (env_file, changes) = (EnvFile::of(config, tenant_folder), watch::Sender::new(()));
        let offered = off_limits.passable().filter(|_| config.http_tenant().is_none());
        let state = State {
            grants: Grants::new(granted, PrivateFile::new(tenant_folder.join("permissions.json"))),
            variables: Variables::new(offered, access.secrets.clone(), env_file.clone()),
        };
        let in_force = InForce::new(&state.grants.list, &state.variables, &off_limits);
        Ok(Arc::new(Self {
            approvals: Approvals::new(changes.clone(), audit.clone()),
            audit,
            env_file,
            changes,
            grantable: access
                .grantable
                .iter()
                .map(|permission| permission.clone().resolved(&off_limits.anchors))
                .collect(),
            asker: Asker::of(config, &off_limits.anchors),
            off_limits,
            outside: Outside::of(config).into(),
            trust: Trust::new(tenant_folder),
            state: state.into(),
            rules: watch::Sender::new(in_force.rules().into()),
            in_force: watch::Sender::new(in_force.into()),
        }))
    }

    /// Refuses a configuration with a path that the workspace's jobs could redirect.
    pub fn check_settings(&self, workspace: &Path) -> anyhow::Result<()> {
        self.off_limits.anchors.check_settings(workspace).map_err(Error::msg)
    }

    /// Refuses settings, or mounts made from them, that a commit has redirected since the start.
    pub fn check_unredirected(&self) -> Result<(), String> {
        self.off_limits.anchors.check_unredirected()
    }

    pub fn changeable(&self) -> &[std::path::PathBuf] {
        &self.off_limits.anchors.changeable
    }

    /// Does what the first job would otherwise wait for. It blocks.
    pub fn prepare(&self) {
        self.trust.prepare();
    }

    /// What is in force now. It costs two `stat` calls unless a file has changed.
    pub fn current(&self) -> Arc<InForce> {
        drop(self.refreshed());
        self.in_force.borrow().clone()
    }

    /// Tells of each change to what is in force.
    pub fn subscribe(&self) -> watch::Receiver<Arc<InForce>> {
        self.in_force.subscribe()
    }

    pub fn grantable(&self) -> &[Permission] {
        &self.grantable
    }

    /// Removes the grants whose rules are `chosen`. Jobs and connections that rely on them are ended.
    pub fn revoke(&self, chosen: impl Fn(&Rule) -> bool) -> Result<Vec<Grant>, String> {
        let mut state = self.refreshed();
        for grant in state.grants.list.iter().filter(|grant| chosen(&grant.permission.rule)) {
            self.record("revoked", &grant.permission.rule, grant.source);
        }
        let removed = state.grants.remove(chosen);
        self.publish(&state);
        removed.map_err(|error| format!("it is revoked for now, but will come back: {error}"))
    }

    fn record(&self, outcome: &'static str, rule: &Rule, source: Source) {
        self.audit.record(outcome, &Event::Grant { what: rule.to_string(), source: source.to_string() });
    }

    fn check(&self, rule: &Rule) -> Result<Rule, String> {
        let checked = self.off_limits.check(rule)?;
        if let Rule::Env(rule) = rule {
            let in_force = self.current();
            let secret = self
                .off_limits
                .environment
                .iter()
                .find(|(name, value)| rule.matches(name) && in_force.is_secret(name, value));
            if let Some((name, _)) = secret {
                return Err(format!("{name} cannot be granted: it holds a secret that is bound to hosts"));
            }
        }
        Ok(checked)
    }

    fn grant(&self, permission: Permission, source: Source) -> Result<(), String> {
        let mut state = self.refreshed();
        if state.grants.list.len() >= MOST_GRANTS {
            return Err(format!("{MOST_GRANTS} permissions are granted already; revoke some first"));
        }
        let rule = permission.rule.clone();
        state.grants.add(permission, source).map_err(|error| error.to_string())?;
        self.record("granted", &rule, source);
        self.reload(&mut state);
        self.publish(&state);
        Ok(())
    }

    /// Ends the single-job grants that this job has used.
    fn spend(&self, job: JobId) {
        if self.in_force.borrow().grants.iter().any(|grant| grant.is_held_by(job)) {
            let mut state = self.refreshed();
            state.grants.list.retain(|grant| !grant.is_held_by(job));
            self.publish(&state);
        }
    }

    fn refreshed(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if self.reload(&mut state) {
            self.publish(&state);
        }
        state
    }

    fn reload(&self, state: &mut State) -> bool {
        let allowed = |rule: &Rule| {
            let checked = self.off_limits.check(rule);
            checked
                .inspect_err(|why| tracing::warn!("a lasting grant is not in force: {why}"))
                .is_ok_and(|real| real == *rule)
        };
        state.variables.refresh() | state.grants.refresh(allowed)
    }

    fn publish(&self, state: &State) {
        let in_force = InForce::new(&state.grants.list, &state.variables, &self.off_limits);
        self.rules.send_replace(in_force.rules().into());
        self.in_force.send_replace(in_force.into());
        self.changes.send_replace(());
    }
}
