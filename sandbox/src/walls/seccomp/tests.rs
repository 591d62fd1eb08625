//! Interprets the compiled filter, also for the calls that many kernels lack and so refuse with the filter's own errors.

use libc::*;

use seccompiler::{SeccompCmpOp as Op, sock_filter};

use super::Gaps;
use super::allowed::{ALLOWED, SYSTEM_V};
use super::filter::{AUDIT_ARCH, compile, failing_with};
use super::rules::{Rule, Test, Verdict, rules};

fn gaps(shared_host: bool) -> Gaps {
    Gaps {
        shared_host,
        metadata: shared_host,
        reparenting: false,
        truncation: false,
        signals: false,
        mounted_sockets: false,
        root_files: false,
        gateways: false,
        overlay: false,
        watched_memory: None,
    }
}

fn run(program: &[sock_filter], arch: u32, number: i64, arguments: [u64; 6]) -> u32 {
    // `seccomp_data`, in little-endian words.
    let mut data = vec![number as u32, arch, 0, 0];
    data.extend(arguments.into_iter().flat_map(|argument| [argument as u32, (argument >> 32) as u32]));
    let (mut next, mut held) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[next];
        let jump = |holds| usize::from(if holds { jt } else { jf });
        next += 1;
        match u32::from(code) {
            code if code == BPF_LD | BPF_W | BPF_ABS => held = data[k as usize / 4],
            code if code == BPF_ALU | BPF_AND => held &= k,
            code if code == BPF_JMP | BPF_JA => next += k as usize,
            code if code == BPF_JMP | BPF_JEQ => next += jump(held == k),
            code if code == BPF_JMP | BPF_JGE => next += jump(held >= k),
            code if code == BPF_JMP | BPF_JGT => next += jump(held > k),
            BPF_RET => return k,
            code => panic!("an unknown instruction: {code:#x}"),
        }
    }
}

#[test]
fn only_this_architectures_own_numbers_are_allowed() {
    const X32: i64 = 0x4000_0000;
    const I386: u32 = 0x4000_0003;
    for program in [false, true].map(|shared_host| compile(gaps(shared_host), true).unwrap()) {
        let verdict = |arch, number| run(&program, arch, number, [0; 6]);
        assert_eq!(verdict(AUDIT_ARCH, SYS_getpid), SECCOMP_RET_ALLOW);
        let risky = [SYS_io_uring_setup, SYS_keyctl, SYS_add_key, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd];
        for number in (X32..X32 + 1024).chain(512..1024).chain(risky) {
            assert_eq!(verdict(AUDIT_ARCH, number), failing_with(ENOSYS), "{number:#x}");
        }
        assert!((0..1024).all(|number| verdict(I386, number) == SECCOMP_RET_KILL_PROCESS));
    }
}

#[test]
fn a_network_namespace_gets_only_the_common_kinds_of_socket() {
    let cases = [
        ([AF_INET, SOCK_STREAM, 0], None),
        ([AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, IPPROTO_UDP], None),
        ([AF_INET, SOCK_STREAM, IPPROTO_MPTCP], Some(EPROTONOSUPPORT)),
        ([AF_INET6, SOCK_STREAM, IPPROTO_SCTP], Some(EPROTONOSUPPORT)),
        ([AF_INET, SOCK_SEQPACKET, 0], Some(EPROTONOSUPPORT)),
        ([AF_VSOCK, SOCK_STREAM, 0], Some(EAFNOSUPPORT)),
        ([AF_PACKET, SOCK_RAW, 0], Some(EAFNOSUPPORT)),
    ];
    for (arguments, expected) in cases {
        assert_eq!(refusal(gaps(false), SYS_socket, arguments), expected, "{arguments:?}");
    }
}

/// Real calls would reach the user's other processes, or fail anyway for want of a capability.
#[test]
fn groups_users_and_mounts_are_refused_by_the_filter_itself() {
    let cases = [
        (SYS_setpriority, PRIO_PROCESS as i32, None),
        (SYS_setpriority, PRIO_PGRP as i32, Some(EPERM)),
        (SYS_setpriority, PRIO_USER as i32, Some(EPERM)),
        (SYS_ioprio_set, 1, None),
        (SYS_ioprio_set, 2, Some(EPERM)),
        (SYS_ioprio_set, 3, Some(EPERM)),
    ];
    let privileged = [SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns].map(|it| (it, 0, Some(EPERM)));
    for (syscall, first, expected) in cases.into_iter().chain(privileged) {
        for shared_host in [false, true] {
            assert_eq!(refusal(gaps(shared_host), syscall, [first, 0, 0]), expected, "{syscall}({first})");
        }
    }
}

fn refusal(gaps: Gaps, syscall: i64, [first, second, third]: [i32; 3]) -> Option<i32> {
    let arguments = [first, second, third, 0, 0, 0].map(|argument| argument as u64);
    let verdict = run(&compile(gaps, true).unwrap(), AUDIT_ARCH, syscall, arguments);
    (verdict & SECCOMP_RET_ACTION_FULL == SECCOMP_RET_ERRNO).then_some((verdict & SECCOMP_RET_DATA) as i32)
}

#[test]
fn the_filter_says_what_its_rules_do() {
    // No gap, all of them, and each by itself.
    for bits in [0, 0x3ff].into_iter().chain((0..10).map(|bit| 1 << bit)) {
        let has = |bit: u32| bits >> bit & 1 == 1;
        let gaps = Gaps {
            shared_host: has(0),
            metadata: has(1),
            reparenting: has(2),
            truncation: has(3),
            signals: has(4),
            mounted_sockets: has(5),
            root_files: has(6),
            gateways: has(7),
            overlay: has(8),
            watched_memory: has(9).then_some(1 << 40),
        };
        let rules = rules(gaps);
        for has_broker in [true, false] {
            let program = compile(gaps, has_broker).unwrap();
            assert!(program.len() <= BPF_MAXINSNS as usize);
            for call in 0..600 {
                let own = Vec::from_iter(rules.iter().filter(|rule| rule.syscall == call));
                let is_allowed = ALLOWED.iter().any(|(_, group)| group.contains(&call))
                    || !gaps.shared_host && SYSTEM_V.contains(&call);
                for arguments in near(&own) {
                    let expected = by_the_rules(&own, arguments, is_allowed, has_broker);
                    assert_eq!(run(&program, AUDIT_ARCH, call, arguments), expected, "{call}{arguments:x?} {gaps:?}");
                }
            }
        }
    }
}

/// The values that each rule names, with one argument at a time changed to some that are close to any rule's.
fn near(rules: &[&Rule]) -> Vec<[u64; 6]> {
    let mut found = vec![[0; 6], [u64::MAX; 6]];
    for rule in rules {
        let mut named = [0; 6];
        rule.tests.iter().for_each(|test| named[usize::from(test.argument)] = test.value);
        for test in rules.iter().flat_map(|rule| &rule.tests) {
            for value in [test.value, test.value + 1, test.value ^ 1 << 32, 0] {
                let mut changed = named;
                changed[usize::from(test.argument)] = value;
                found.push(changed);
            }
        }
    }
    found
}

fn by_the_rules(rules: &[&Rule], arguments: [u64; 6], is_allowed: bool, has_broker: bool) -> u32 {
    let holds = |test: &Test| {
        let argument = arguments[usize::from(test.argument)] & if test.wide { u64::MAX } else { u32::MAX.into() };
        match test.op {
            Op::Eq => argument == test.value,
            Op::Ne => argument != test.value,
            Op::Gt => argument > test.value,
            Op::MaskedEq(mask) => argument & mask == test.value,
            ref other => panic!("an unknown comparison: {other:?}"),
        }
    };
    let applying = Vec::from_iter(rules.iter().filter(|rule| rule.tests.iter().all(holds)).map(|rule| rule.verdict));
    let errors = applying.iter().filter_map(|verdict| match *verdict {
        Verdict::Fail(errno) => Some((true, errno)),
        Verdict::Broker(errno) if !has_broker => Some((false, errno)),
        _ => None,
    });
    match errors.max() {
        Some((_, errno)) => failing_with(errno),
        None if !is_allowed => failing_with(ENOSYS),
        None if has_broker && !applying.is_empty() => SECCOMP_RET_USER_NOTIF,
        None => SECCOMP_RET_ALLOW,
    }
}
