//! Interprets the compiled filters, for the calls that many kernels lack and so refuse with the filters' own errors.

use libc::*;

use super::rules::{Verdict, rules};
use super::{AUDIT_ARCH, Gaps, allow_list, compile, failing_with, sock_filter};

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

fn run(program: &[sock_filter], arch: u32, number: i64, arguments: [i32; 3]) -> u32 {
    // `seccomp_data`, in little-endian words.
    let mut data = vec![number as u32, arch, 0, 0];
    data.extend(arguments.into_iter().chain([0; 3]).flat_map(|argument| [argument as u32, 0]));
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
    for program in [false, true].map(|shared_host| allow_list(gaps(shared_host))) {
        let verdict = |arch, number| run(&program, arch, number, [0; 3]);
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

fn refusal(gaps: Gaps, syscall: i64, arguments: [i32; 3]) -> Option<i32> {
    rules(gaps).into_iter().find_map(|rule| {
        let Verdict::Fail(errno) = rule.verdict else { return None };
        let program = compile(&[rule], failing_with(errno)).unwrap();
        (run(&program, AUDIT_ARCH, syscall, arguments) == failing_with(errno)).then_some(errno)
    })
}
