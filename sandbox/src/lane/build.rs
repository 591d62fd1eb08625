//! Builds a worker's walls, in order, and starts its template.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heimdall_proto::{Access, Channel, Confinement, Limits, Policy, SetupFailure, Tier, handoff};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::geteuid;

use super::Lane;
use super::gateways::Gateways;
use super::scratch::Scratch;
use super::spare::Forker;
use super::template::Template;
use crate::broker::{Broker, Roots};
use crate::limits::cgroup::Cgroup;
use crate::limits::hidden::Hidden;
use crate::limits::mappings::SharedMappings;
use crate::limits::tree;
use crate::limits::watchdog::{Duties, Watchdog};
use crate::step::step;
use crate::view::{Exposed, view};
use crate::walls::{Gaps, landlock, namespaces, root};
use crate::{Runtime, kernel};

/// What a worker must take away with it, however far the set-up got.
#[derive(Default)]
pub(super) struct Footprint {
    scratch: Option<Arc<Scratch>>,
    cgroup: Option<Arc<Cgroup>>,
}

impl Drop for Footprint {
    fn drop(&mut self) {
        tree::kill_all(|_| true);
        self.scratch.iter().for_each(|scratch| scratch.remove());
        self.cgroup.iter().for_each(|cgroup| cgroup.remove());
    }
}

/// The caller must have one thread.
pub(super) fn build<R: Runtime>(
    policy: &Policy,
    channel: &Channel,
    connections: OwnedFd,
) -> Result<Lane, SetupFailure> {
    let tier = policy.tier;
    let abi = step("landlock", landlock::abi)?;
    let server_is_root = geteuid().is_root();
    if policy.overlay {
        step("join", || crate::overlay::join(&connections))?;
    }
    if tier == Tier::Namespaces {
        namespaces::enter()?;
    }
    let signals = step("signals", || {
        nix::sys::prctl::set_child_subreaper(true)?;
        kernel::reset_signals()?;
        kernel::ignore_signal(Signal::SIGPIPE)?;
        let handled = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        handled.thread_block()?;
        Ok(SignalFd::with_flags(&handled, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
    })?;

    let mut footprint = Footprint::default();
    if let Some(parent) = &policy.cgroup {
        footprint.cgroup = Some(Arc::new(step("cgroup", || Cgroup::create(parent, &policy.limits))?));
    }
    // One handle serves both the mount and the Landlock rule, so the two cannot differ.
    let view: Vec<(Exposed, OwnedFd)> =
        step("view", || view(policy)?.into_iter().map(|exposed| exposed.open().map(|fd| (exposed, fd))).collect())?;
    let has_exact_memory =
        footprint.cgroup.as_ref().is_some_and(|cgroup| step("swap", || cgroup.forbid_swap()).is_ok());
    let gaps = Gaps::new::<R>(policy, abi, server_is_root, (!has_exact_memory).then_some(policy.limits.memory));
    let gateways = Gateways::new(policy.gateways.clone(), connections);
    let mut listeners = Vec::new();
    if tier == Tier::Namespaces {
        root::enter(policy, &view)?;
        namespaces::cap_process_ids(&policy.limits);
        if !has_exact_memory {
            step("socket-buffers", crate::limits::sockets::cap_buffers_of_namespace)?;
        }
        listeners = step("gateways", || gateways.listen())?;
    }
    let scratch = Arc::new(step("scratch", || Scratch::create(policy, R::support_files()))?);
    footprint.scratch = Some(Arc::clone(&scratch));
    let ruleset = step("landlock", || landlock::ruleset(abi, policy, gaps, &view, &scratch))?;
    let roots = roots(policy, &view, &scratch);
    drop(view);

    let start = policy.workspace.as_ref().map_or_else(|| scratch.home.clone(), |host| policy.inside(host));
    let (template, socket, errors) = step("template", || {
        let ((ours, socket), (our_errors, errors)) = (handoff::pair()?, io::pipe()?);
        let errors = errors.into();
        // SAFETY: the worker's threads all start below.
        match unsafe { kernel::fork() }? {
            Some(template) => Ok((template, ours, our_errors)),
            None => Template { policy, scratch: &scratch, gaps, start: &start, ruleset: &ruleset, socket, errors }
                .run::<R>(),
        }
    })?;
    if let Some(cgroup) = &footprint.cgroup {
        step("cgroup", || cgroup.admit(template))?;
    }
    // The broker holds descriptors for jobs, and the watchdog is blind without one to spare.
    step("limits", || {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
    })?;
    // Before any thread starts, since capabilities are per thread. The broker must be able to do no more than a job.
    step("capabilities", kernel::drop_capabilities)?;

    let forker = Forker::new(template, socket, errors, ruleset);
    let listener = forker.receive(channel)?.1.pop();
    let confinement = Confinement {
        tier,
        landlock_abi: abi,
        broker: listener.is_some() && crate::broker::can_read(template, gaps),
        cgroup: policy.cgroup.is_some(),
        has_exact_memory,
    };
    let has_listener = listener.is_some();
    let mappings = Arc::new(SharedMappings::new(policy.limits.memory, has_listener));
    let hidden = step("watchdog", || hidden(policy, &roots, &scratch, gaps, Arc::clone(&mappings)))?;
    if let Some(listener) = listener {
        step("broker", || Broker::new(roots, template, Arc::clone(&gateways), mappings, gaps).start(listener))?;
    }
    step("gateways", || gateways.accept_from(listeners))?;
    let tmpfs = (tier == Tier::Namespaces).then(|| scratch.tmp.clone());
    let watchdog = step("watchdog", || {
        let duties = Duties {
            limits: policy.limits,
            distrusts_template: R::imports_packages(policy),
            counts_memory: !has_exact_memory,
            counts_sessions: !has_listener,
            interrupt: R::INTERRUPT,
        };
        Watchdog::start(duties, template, tmpfs, hidden, footprint.cgroup.clone())
    })?;
    Ok(Lane { confinement, forker, watchdog, signals, scratch, start, _footprint: footprint })
}

fn hidden(
    policy: &Policy,
    roots: &Roots,
    scratch: &Scratch,
    gaps: Gaps,
    mappings: Arc<SharedMappings>,
) -> io::Result<Hidden> {
    // With namespaces the private folders are memory. The SQL worker has no others, and runs nobody's code.
    let counts = policy.tier == Tier::Landlock && policy.mounts.iter().any(|mount| mount.access == Access::Write);
    let on_disk = |root: &&Path| counts || !scratch.private().any(|private| private == *root);
    // A cgroup leaves nothing to guess about memory.
    let limits = Limits { memory: gaps.watched_memory.unwrap_or(u64::MAX), ..policy.limits };
    Hidden::new(limits, mappings, roots.writable.iter().map(PathBuf::as_path).filter(on_disk))
}

fn roots(policy: &Policy, view: &[(Exposed, OwnedFd)], scratch: &Scratch) -> Roots {
    let places = |only_writable: bool| -> Vec<PathBuf> {
        let exposed =
            view.iter().map(|(exposed, _)| exposed).filter(|exposed| !only_writable || exposed.access == Access::Write);
        exposed.map(|exposed| exposed.at.clone()).chain(scratch.private().map(PathBuf::from)).collect()
    };
    let (writable, mut granted) = (places(true), Vec::from_iter(policy.granted_for_writing().map(PathBuf::from)));
    let lasting = Vec::from_iter(writable.iter().filter(|root| !granted.contains(root)).cloned());
    // A grant inside the workspace gives nothing that could be taken back.
    granted.retain(|root| !lasting.iter().any(|wider| root.starts_with(wider)));
    Roots { readable: places(false), writable, granted }
}
