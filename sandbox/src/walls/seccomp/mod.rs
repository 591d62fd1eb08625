//! Compiles and installs the seccomp filters. They are stacked, and the kernel takes the strictest verdict.

mod allowed;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use heimdall_proto::SetupFailure;
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use nix::errno::Errno;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use self::rules::{Rule, Verdict};
use super::Gaps;
use crate::kernel;
use crate::step::step;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Installs the filters on the calling thread. Returns the broker's listener, where the host allows one.
pub(crate) fn install(gaps: Gaps) -> Result<Option<OwnedFd>, SetupFailure> {
    let rules = rules::rules(gaps);
    let brokered = Vec::from_iter(rules.iter().filter(|rule| !matches!(rule.verdict, Verdict::Fail(_))).cloned());

    // First, since the rules forbid listeners. A chain has at most one, and WSL2 or a container runtime may hold it.
    let listener = step("seccomp-listener", || listen(&compile(&brokered, libc::SECCOMP_RET_USER_NOTIF)?)).ok();
    // Of two errors, the kernel returns that of the later filter. So the list goes first, and a rule's own error last.
    let mut by_error: BTreeMap<(bool, i32), Vec<Rule>> = BTreeMap::new();
    for rule in rules {
        match rule.verdict {
            Verdict::Fail(errno) => by_error.entry((true, errno)).or_default().push(rule),
            Verdict::Broker(errno) if listener.is_none() => by_error.entry((false, errno)).or_default().push(rule),
            _ => {}
        }
    }
    step("seccomp", || {
        let apply = |program: BpfProgram| seccompiler::apply_filter(&program).map_err(io::Error::other);
        apply(allow_list(gaps))?;
        by_error.iter().try_for_each(|((_, errno), rules)| apply(compile(rules, failing_with(*errno))?))?;
        Ok(listener)
    })
}

fn failing_with(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

fn listen(program: &[sock_filter]) -> io::Result<OwnedFd> {
    // From Linux 5.19, a signal cannot restart a call that the broker has begun to carry out.
    Ok(match kernel::install_listening_filter(program, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => kernel::install_listening_filter(program, 0),
        installed => installed,
    }?)
}

/// A filter that returns `action` where a rule applies, and allows the rest.
fn compile(rules: &[Rule], action: u32) -> io::Result<BpfProgram> {
    // seccompiler has no action for notification, so each filter is compiled with a stand-in.
    const STAND_IN: SeccompAction = SeccompAction::Trace(0);
    let build = || -> Result<BpfProgram, BackendError> {
        let mut by_syscall: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        for rule in rules.iter().filter(|rule| !rule.tests.is_empty()) {
            let conditions = rule.tests.iter().map(|test| {
                let length = if test.wide { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
                SeccompCondition::new(test.argument, length, test.op.clone(), test.value)
            });
            by_syscall.entry(rule.syscall).or_default().push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
        // To seccompiler, a call with no rules always matches.
        by_syscall.extend(rules.iter().filter(|rule| rule.tests.is_empty()).map(|rule| (rule.syscall, Vec::new())));
        SeccompFilter::new(by_syscall, SeccompAction::Allow, STAND_IN, std::env::consts::ARCH.try_into()?)?.try_into()
    };
    let mut program = build().map_err(io::Error::other)?;
    let stand_in = give(STAND_IN.into());
    program.iter_mut().filter(|instruction| **instruction == stand_in).for_each(|instruction| instruction.k = action);
    Ok(program)
}

/// The deny-by-default filter, as ranges of numbers. That is a tenth of seccompiler's output, and the kernel's time
/// to install a filter grows with its length. x32 calls carry a high bit, so they lie above every range.
fn allow_list(gaps: Gaps) -> BpfProgram {
    let system_v = if gaps.shared_host { &[] } else { allowed::SYSTEM_V };
    let mut numbers: Vec<u32> =
        allowed::ALLOWED.iter().flat_map(|(_, group)| *group).chain(system_v).map(|number| *number as u32).collect();
    numbers.sort_unstable();

    let load = |offset: usize| sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 };
    let skip_next_if = |op: u32, k: u32| sock_filter { code: (BPF_JMP | op | BPF_K) as u16, jt: 1, jf: 0, k };
    let unknown = || give(failing_with(libc::ENOSYS));
    let mut program = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        skip_next_if(BPF_JEQ, AUDIT_ARCH),
        give(libc::SECCOMP_RET_KILL_PROCESS),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    for range in numbers.chunk_by(|left, right| right - left <= 1) {
        program.extend([skip_next_if(BPF_JGE, range[0]), unknown()]);
        program.extend([skip_next_if(BPF_JGE, range[range.len() - 1] + 1), give(libc::SECCOMP_RET_ALLOW)]);
    }
    program.push(unknown());
    program
}

fn give(verdict: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: verdict }
}
