//! Everything in force at one moment.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::{HostPattern, HttpRule, Need, Origin, is_internal};
use crate::network::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobId(u64);

impl JobId {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Makes a grant good for one job: the first that needs it.
#[derive(Clone, Debug, Default)]
pub struct Ticket(Arc<OnceLock<JobId>>);

impl Ticket {
    pub fn claim(&self, job: JobId) -> bool {
        *self.0.get_or_init(|| job) == job
    }

    pub fn holder(&self) -> Option<JobId> {
        self.0.get().copied()
    }
}

#[derive(Clone, Debug)]
pub struct Allowance {
    pub rule: HttpRule,
    pub ticket: Option<Ticket>,
}

/// The default allows nothing.
#[derive(Clone, Default)]
pub struct RuleSet {
    pub allowed: Vec<Allowance>,
    pub secrets: Vec<Arc<Secret>>,
    /// Lets the allowed names resolve to internal addresses, as the user's own package mirror may.
    pub names_may_be_internal: bool,
}

impl RuleSet {
    /// Claims a ticket only if no lasting rule will do.
    pub fn allows(&self, job: JobId, need: &Need) -> bool {
        let tickets = || self.allowed.iter().filter(|allowed| allowed.rule.allows(need)).map(|allowed| &allowed.ticket);
        tickets().any(|ticket| ticket.as_ref().is_none_or(|ticket| ticket.holder() == Some(job)))
            || tickets().flatten().any(|ticket| ticket.claim(job))
    }

    /// Whether `need`, which is allowed by name, may be served from this address.
    /// An internal address needs a rule of its own for the same request, so that no name can widen that rule.
    pub fn allows_address(&self, job: JobId, need: &Need, address: IpAddr) -> bool {
        self.names_may_be_internal || !is_internal(address) || self.allows(job, &need.at(address))
    }

    /// Whether the proxy has no reason to read what is said to this origin.
    pub fn allows_unread(&self, job: JobId, origin: &Origin) -> bool {
        self.secrets_for(origin).next().is_none() && self.allows(job, &Need::whole(origin.clone()))
    }

    /// Whether any request to this host and port could be allowed.
    pub fn mentions(&self, job: JobId, origin: &Origin) -> bool {
        self.naming(job, origin).next().is_some()
    }

    pub fn secrets_for(&self, origin: &Origin) -> impl Iterator<Item = &Arc<Secret>> {
        self.secrets.iter().filter(|secret| secret.is_for(origin))
    }

    /// The rule to ask for after a refusal. It names the path only where the host is already limited by path.
    pub fn rule_for(&self, job: JobId, need: &Need) -> HttpRule {
        let rule = HttpRule::whole(HostPattern::of(&need.origin));
        let Some((method, path)) = &need.request else { return rule };
        let by_path = self.naming(job, &need.origin).any(|rule| rule.path.is_some());
        HttpRule {
            methods: Some([method.to_string()].into()),
            path: path.as_str().parse().ok().filter(|_| by_path),
            ..rule
        }
    }

    fn naming(&self, job: JobId, origin: &Origin) -> impl Iterator<Item = &HttpRule> {
        let open =
            move |allowed: &&Allowance| allowed.ticket.as_ref().and_then(Ticket::holder).is_none_or(|id| id == job);
        self.allowed.iter().filter(open).map(|allowed| &allowed.rule).filter(|rule| rule.host.matches(origin))
    }
}
