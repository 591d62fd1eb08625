//! Compiles the allowed calls and their rules into one filter. It finds a call's rules by halving, since the kernel runs it
//! for each call whose arguments it tests, such as `openat`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::allowed::{ALLOWED, SYSTEM_V};
use super::rules::{Rule, Verdict, rules};
use crate::walls::Gaps;

#[cfg(target_arch = "x86_64")]
pub(super) const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const AUDIT_ARCH: u32 = 0xc000_00b7;

/// What a rule comes to. Where several apply the first kind wins, and within it the higher error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Fail(Reverse<i32>),
    FailWithoutBroker(Reverse<i32>),
    Notify,
}

pub(super) fn compile(gaps: Gaps, has_broker: bool) -> Result<BpfProgram, BackendError> {
    let system_v = if gaps.shared_host { &[] } else { SYSTEM_V };
    let allowed: BTreeSet<i64> = ALLOWED.iter().flat_map(|(_, group)| *group).chain(system_v).copied().collect();
    let mut by_call: BTreeMap<i64, BTreeMap<Action, Vec<Rule>>> = BTreeMap::new();
    for rule in rules(gaps) {
        let action = match rule.verdict {
            Verdict::Fail(errno) => Action::Fail(Reverse(errno)),
            Verdict::Broker(_) | Verdict::Help if has_broker && allowed.contains(&rule.syscall) => Action::Notify,
            Verdict::Broker(errno) if !has_broker => Action::FailWithoutBroker(Reverse(errno)),
            Verdict::Broker(_) | Verdict::Help => continue,
        };
        by_call.entry(rule.syscall).or_default().entry(action).or_default().push(rule);
    }

    // The last branch takes every higher number, and so the x32 calls, which carry a high bit.
    let past_all = allowed.iter().chain(by_call.keys()).max().map_or(0, |last| last + 1);
    let mut branches = Vec::new();
    for call in 0..=past_all {
        let mut branch = Vec::new();
        for (action, rules) in by_call.get(&call).into_iter().flatten() {
            let verdict = match action {
                Action::Fail(Reverse(errno)) | Action::FailWithoutBroker(Reverse(errno)) => failing_with(*errno),
                Action::Notify => libc::SECCOMP_RET_USER_NOTIF,
            };
            branch.extend(give_if_any(call, rules, verdict)?);
        }
        branch.push(give(if allowed.contains(&call) { libc::SECCOMP_RET_ALLOW } else { failing_with(libc::ENOSYS) }));
        branches.push((call as u32, branch));
    }
    branches.dedup_by(|(_, later), (_, earlier)| later == earlier);

    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        skip_next_if(BPF_JEQ, AUDIT_ARCH),
        give(libc::SECCOMP_RET_KILL_PROCESS),
        load(offset_of!(seccomp_data, nr)),
    ];
    program.extend(choose(&branches));
    Ok(program)
}

pub(super) fn failing_with(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Runs the last branch whose number is not above the loaded one. They are in order, and each ends with a verdict.
fn choose(branches: &[(u32, BpfProgram)]) -> BpfProgram {
    match branches.split_at(branches.len() / 2) {
        (lower @ [_, ..], upper @ [(middle, _), ..]) => {
            let upper = choose(upper);
            [vec![skip_next_if(BPF_JGE, *middle), skip(upper.len())], upper, choose(lower)].concat()
        }
        (_, only) => only.iter().flat_map(|(_, branch)| branch.clone()).collect(),
    }
}

/// Gives the verdict where one of the call's rules applies, and otherwise runs on past its end.
fn give_if_any(call: i64, rules: &[Rule], verdict: u32) -> Result<BpfProgram, BackendError> {
    if rules.iter().any(|rule| rule.tests.is_empty()) {
        return Ok(vec![give(verdict)]);
    }
    let translate = |rule: &Rule| {
        let conditions = rule.tests.iter().map(|test| {
            let length = if test.wide { SeccompCmpArgLen::Qword } else { SeccompCmpArgLen::Dword };
            SeccompCondition::new(test.argument, length, test.op.clone(), test.value)
        });
        SeccompRule::new(conditions.collect::<Result<_, _>>()?)
    };
    let rules = BTreeMap::from([(call, rules.iter().map(translate).collect::<Result<_, _>>()?)]);
    // seccompiler can neither notify nor run on, so both outcomes are compiled with stand-ins.
    let (applies, otherwise) = (SeccompAction::Trace(0), SeccompAction::Trace(1));
    let arch = std::env::consts::ARCH.try_into()?;
    let mut program: BpfProgram = SeccompFilter::new(rules, otherwise.clone(), applies.clone(), arch)?.try_into()?;
    let (applies, otherwise) = (give(applies.into()), give(otherwise.into()));
    for (to_end, instruction) in program.iter_mut().rev().enumerate() {
        if *instruction == applies {
            *instruction = give(verdict);
        } else if *instruction == otherwise {
            *instruction = skip(to_end);
        }
    }
    Ok(program)
}

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

fn skip_next_if(comparison: u32, k: u32) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt: 1, jf: 0, k }
}

fn skip(instructions: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | BPF_JA) as u16, jt: 0, jf: 0, k: instructions as u32 }
}

fn give(verdict: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: verdict }
}
