//! Each promise of the sandbox, and what keeps it on this host.

use heimdall_proto::{SetupFailure, Tier};
use serde::Serialize;

use crate::jobs::Host;

#[derive(Serialize)]
pub(super) struct Guarantee {
    pub name: &'static str,
    pub mechanism: &'static str,
    /// How to get a stronger or more convenient mechanism.
    pub fix: Option<&'static str>,
}

/// What jobs lack, or can see, in the `landlock` tier.
pub(super) const LANDLOCK_EXCEPTIONS: [&str; 7] = [
    "there is no /workspace or /home/user/project inside code: use relative paths, $WORKSPACE and $PROJECT, and $TMPDIR for /tmp",
    "there is no /dev/shm, so no multiprocessing locks",
    "there are no ptys",
    "jobs cannot listen on sockets",
    "jobs can see that outside files exist, with what stat shows",
    "jobs can see other processes' command lines, and what else /proc shows to the server's user, so avoid root",
    "if the server and a worker are killed with SIGKILL at once, that worker's job is left running, still confined",
];

const DELEGATE: &str =
    "for exact limits, delegate a cgroup v2 subtree: systemd-run --user --scope -p Delegate=yes heimdall";
const LISTENER: &str = "another program holds this process's one seccomp listener, kernel.yama.ptrace_scope is above 1, or a container denies pidfd_getfd; on WSL2, turn off mirrored networking";

pub(super) fn guarantees(host: &Host) -> Vec<Guarantee> {
    let confinement = host.confinement;
    let (namespaces, abi, broker) =
        (confinement.tier == Tier::Namespaces, confinement.landlock_abi, confinement.broker);
    let by_tier = |with, without| if namespaces { with } else { without };
    let brokered = if broker { "seccomp, with a broker that allows the job's own" } else { "seccomp denies all of it" };
    let no_listener = (!broker).then_some(LISTENER);
    let (counted, inexact) = match confinement.cgroup {
        true => ("cgroup v2", None),
        false => ("a watchdog that looks every 10 ms, with rlimits behind it", Some(DELEGATE)),
    };
    let memory = match confinement.cgroup && !confinement.has_exact_memory {
        true => ("cgroup v2, and a watchdog for swap", Some("boot with swapaccount=1, or use Linux 6.1 or later")),
        false => (counted, inexact),
    };
    let signals = match (namespaces, abi >= 6) {
        (true, true) => "PID namespace and Landlock's signal scope",
        (true, false) => "PID namespace",
        (false, true) => "Landlock's signal scope",
        (false, false) => brokered,
    };
    let socket_files = match (namespaces, abi >= 9, broker) {
        (false, ..) => ("seccomp", None),
        (true, true, _) => ("Landlock", None),
        (true, false, true) if !heimdall_sandbox::lists_unix_sockets() => (
            "the broker refuses them all, a job's own too",
            Some("load the kernel's unix_diag module, and allow the server netlink sockets"),
        ),
        (true, false, true) => ("the broker allows the listeners that the kernel's unix_diag shows as the job's", None),
        (true, false, false) => {
            ("seccomp denies jobs all Unix sockets but pairs, so only the SQL tools can query databases", no_listener)
        }
    };
    let network = match (namespaces, broker) {
        (true, _) => ("network namespace and seccomp", None),
        (false, true) => ("seccomp", None),
        (false, false) => {
            ("seccomp denies all sockets but pairs, so neither the proxy nor the SQL tools work", no_listener)
        }
    };
    let moves = if abi >= 2 { "Landlock" } else { brokered };
    [
        ("outside files", by_tier("mount namespace and Landlock", "Landlock"), None),
        ("truncating outside files", by_tier("read-only mounts", if abi >= 3 { "Landlock" } else { brokered }), None),
        ("moving and linking files", moves, (abi < 2).then_some("Linux 5.19 or later does this in the kernel")),
        (
            "outside files' modes, times and attributes",
            by_tier("read-only mounts", brokered),
            no_listener.filter(|_| !namespaces),
        ),
        ("network and abstract sockets", network.0, network.1),
        ("the host's socket files", socket_files.0, socket_files.1),
        ("signals to other processes", signals, None),
        ("other processes' priorities and limits", brokered, no_listener),
        ("other processes' memory", "Landlock and seccomp", None),
        ("System V IPC", by_tier("IPC namespace", "seccomp"), None),
        ("privileges", "no capabilities, and no_new_privs", None),
        ("keyrings, io_uring and other system calls", "a deny-by-default seccomp filter", None),
        ("no process outlives its call", by_tier("PID namespace", "worker and server are subreapers"), None),
        ("time", "the worker kills the job's process tree", None),
        ("memory", memory.0, memory.1),
        ("processes", counted, inexact),
        ("file size", "RLIMIT_FSIZE", None),
        ("workspace size", "the server meters it, then sets RLIMIT_FSIZE to 0", None),
    ]
    .map(|(name, mechanism, fix)| Guarantee { name, mechanism, fix })
    .into()
}

/// How to get the `namespaces` tier, for someone who wants what the other lacks.
pub(super) fn namespaces_fix(refused: &SetupFailure) -> &'static str {
    match refused.step.as_str() {
        "proc" => "a container hides parts of /proc; with Docker, add --security-opt systempaths=unconfined",
        _ => {
            "allow this program user namespaces: an AppArmor profile with `userns,` on Ubuntu 24.04 and later, a \
             seccomp profile that permits them in a container, or user.max_user_namespaces above 0"
        }
    }
}
