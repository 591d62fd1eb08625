//! The walls, one file per mechanism.

pub(crate) mod canary;
pub(crate) mod landlock;
pub(crate) mod namespaces;
pub(crate) mod root;
pub(crate) mod seccomp;

use heimdall_proto::{Policy, Tier};

use crate::Runtime;

/// What the mounts and Landlock leave open on this host under this policy. Seccomp closes each of these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gaps {
    /// No namespaces: the host's files, network and IPC objects are within reach.
    pub shared_host: bool,
    /// A host file is within reach on a writable mount: any, without namespaces, and else the worker's own binary
    /// as `/proc/self/exe`, where jobs run without an exec.
    pub metadata: bool,
    /// Before ABI 2, Landlock refuses every move or link between folders, so the broker has to do them. It also
    /// does where one mount holds both a grant and the workspace, since a hard link would outlast the grant.
    pub reparenting: bool,
    /// Before ABI 3, Landlock ignores truncation.
    pub truncation: bool,
    /// Before ABI 6, Landlock ignores signals.
    pub signals: bool,
    /// Before ABI 9, nothing in the kernel stops a connection to a host's socket that lies in a mount. A worker
    /// that runs nobody's code has no folder of a person's, and must reach its gateways without a broker too.
    pub mounted_sockets: bool,
    /// The server is root, so a set-user-id or set-group-id file that a job made would be root's.
    pub root_files: bool,
    pub gateways: bool,
    /// An overlay cannot rename every folder, so the broker helps.
    pub overlay: bool,
    /// The memory limit, if it is the watchdog that enforces it.
    pub watched_memory: Option<u64>,
}

impl Gaps {
    pub fn new<R: Runtime>(policy: &Policy, abi: u8, server_is_root: bool, watched_memory: Option<u64>) -> Self {
        let shared_host = policy.tier == Tier::Landlock;
        Self {
            shared_host,
            metadata: shared_host || is_built_in(policy),
            reparenting: abi < 2 || shared_host && policy.granted_for_writing().next().is_some(),
            truncation: shared_host && abi < 3,
            signals: shared_host && abi < 6,
            mounted_sockets: !shared_host && abi < 9 && R::RUNS_CALLERS_CODE,
            root_files: server_is_root,
            gateways: !policy.gateways.is_empty(),
            overlay: policy.overlay,
            watched_memory,
        }
    }
}

/// Whether the runtime is part of the worker, as opposed to another program.
fn is_built_in(policy: &Policy) -> bool {
    let program = &policy.runtime.program;
    !program.is_absolute() || std::env::current_exe().is_ok_and(|own| own == *program)
}
