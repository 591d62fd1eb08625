//! Narrows the allowed system calls by their arguments, and picks those that the broker answers.

use libc::*;
use seccompiler::SeccompCmpOp as Op;

use super::allowed::SYSTEM_V;
use crate::broker::{METADATA_CALLS, SETS_ATTRIBUTE};
use crate::limits::mappings::longest_unheard;
use crate::walls::Gaps;

#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Fail(i32),
    /// Where there is no broker, the call fails with this error.
    Broker(i32),
    /// No wall depends on the broker's answer, so without one these go to the kernel.
    Help,
}

/// Compares the low 32 bits of an argument, which is all that the kernel reads of an `int`, unless `wide`.
#[derive(Clone)]
pub(super) struct Test {
    pub argument: u8,
    pub op: Op,
    pub value: u64,
    pub wide: bool,
}

/// Applies when all of its tests hold. Where several apply, a failure wins over the broker.
#[derive(Clone)]
pub(super) struct Rule {
    pub verdict: Verdict,
    pub syscall: i64,
    pub tests: Vec<Test>,
}

fn test(argument: u8, op: Op, value: i32) -> Test {
    Test { argument, op, value: u64::from(value as u32), wide: false }
}

fn masked(argument: u8, mask: i32, value: i32) -> Test {
    test(argument, Op::MaskedEq(u64::from(mask as u32)), value)
}

fn pointer(argument: u8, op: Op) -> Test {
    Test { argument, op, value: 0, wide: true }
}

fn has(argument: u8, bits: i32) -> Test {
    masked(argument, bits, bits)
}

fn none_of(argument: u8, values: &[i32]) -> Vec<Test> {
    values.iter().map(|value| test(argument, Op::Ne, *value)).collect()
}

/// Each call that opens a path, with the position of its flags. The mode follows them.
const OPENS: &[(i64, u8)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];

/// Each call that changes a mode, and each other that makes a file, with the mode's position.
#[rustfmt::skip]
const CHMODS: &[(i64, u8)] =
    &[(SYS_fchmod, 1), (SYS_fchmodat, 2), (SYS_fchmodat2, 2), #[cfg(target_arch = "x86_64")] (SYS_chmod, 1)];
#[rustfmt::skip]
const MAKES: &[(i64, u8)] =
    &[(SYS_mknodat, 2), #[cfg(target_arch = "x86_64")] (SYS_creat, 1), #[cfg(target_arch = "x86_64")] (SYS_mknod, 1)];

#[rustfmt::skip]
const RENAMES: &[i64] = &[SYS_renameat, SYS_renameat2, #[cfg(target_arch = "x86_64")] SYS_rename];

/// Terminal settings, descriptor flags, reflinks and reading file attributes. Among those left out are the requests
/// that push input into a terminal, name a process to signal, or change a file's attributes.
#[rustfmt::skip]
const IOCTLS: &[Ioctl] = &[
    TCGETS, TCSETS, TCSETSW, TCSETSF, TCGETS2, TCSETS2, TCSETSW2, TCSETSF2, TCSBRK, TCSBRKP, TCXONC, TCFLSH, TIOCSCTTY,
    TIOCNOTTY, TIOCGPGRP, TIOCSPGRP, TIOCGSID, TIOCOUTQ, TIOCGWINSZ, TIOCSWINSZ, TIOCPKT, TIOCGPTN, TIOCSPTLCK,
    TIOCGPTPEER, FIONREAD, FIONBIO, FIOASYNC, FIOCLEX, FIONCLEX, FICLONE, FICLONERANGE, FS_IOC_GETFLAGS,
];

/// They describe network interfaces, so they need a network namespace.
#[rustfmt::skip]
const INTERFACE_IOCTLS: &[c_ulong] = &[
    SIOCGIFNAME, SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFNETMASK, SIOCGIFMTU, SIOCGIFHWADDR, SIOCGIFINDEX,
];

/// What clients set on a TCP connection. The last is `IP_LOCAL_PORT_RANGE`.
const IP_SETTINGS: &[i32] = &[IP_TOS, IP_TTL, IP_MTU_DISCOVER, IP_RECVERR, IP_BIND_ADDRESS_NO_PORT, 51];

const SOCKET_TYPE: i32 = 0xf;
const F_SETOWN_EX: i32 = 15;
const F_SET_RW_HINT: i32 = 1036;
const F_SETDELEG: i32 = 1040;
const SO_BUF_LOCK: i32 = 72;
const SO_ZEROCOPY: i32 = 60;
const IOPRIO_WHO_PROCESS: i32 = 1;

#[derive(Default)]
struct Rules(Vec<Rule>);

pub(super) fn rules(gaps: Gaps) -> Vec<Rule> {
    let mut rules = Rules::default();
    rules.kernel(gaps);
    rules.processes(gaps);
    rules.files(gaps);
    gaps.watched_memory.into_iter().for_each(|limit| rules.memory(limit));
    if gaps.shared_host {
        rules.host_network(gaps);
    } else {
        rules.own_network(gaps);
    }
    rules.0
}

impl Rules {
    fn fail(&mut self, errno: i32, syscall: i64, tests: impl Into<Vec<Test>>) {
        self.0.push(Rule { verdict: Verdict::Fail(errno), syscall, tests: tests.into() });
    }

    fn broker(&mut self, syscall: i64, tests: impl Into<Vec<Test>>) {
        self.0.push(Rule { verdict: Verdict::Broker(EPERM), syscall, tests: tests.into() });
    }

    /// For a call whose callers do without it on one error only.
    fn broker_or(&mut self, errno: i32, syscall: i64) {
        self.0.push(Rule { verdict: Verdict::Broker(errno), syscall, tests: Vec::new() });
    }

    fn help(&mut self, syscall: i64, tests: impl Into<Vec<Test>>) {
        self.0.push(Rule { verdict: Verdict::Help, syscall, tests: tests.into() });
    }

    fn kernel(&mut self, gaps: Gaps) {
        // None of these is allowed. EPERM tells programs that they lack the right, which is the truth.
        for syscall in [SYS_unshare, SYS_setns, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_ptrace] {
            self.fail(EPERM, syscall, []);
        }
        // `clone3` is not allowed, since its flags are behind a pointer; libc retries with `clone`.
        for flag in
            [CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS, CLONE_NEWCGROUP]
        {
            self.fail(EPERM, SYS_clone, [has(0, flag)]);
        }
        // The memory meter and the broker look at one table of descriptors for each process.
        self.fail(EINVAL, SYS_clone, [masked(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD)]);
        self.broker(SYS_close_range, [has(2, CLOSE_RANGE_UNSHARE as i32)]);
        // A listener of the job's own could wave through what is meant for the broker.
        self.fail(EPERM, SYS_seccomp, [has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)]);
        // Reading the personality, the plain one, and no address randomisation, which sanitizers ask for.
        self.fail(EPERM, SYS_personality, none_of(0, &[-1, 0, ADDR_NO_RANDOMIZE]));
        // Only a core limit of exactly 1 keeps a crash from the host's handler, so changing it succeeds and does nothing.
        self.fail(0, SYS_setrlimit, [test(0, Op::Eq, RLIMIT_CORE as i32)]);
        // A caller that also asks for the old limit would be left with an unwritten one.
        for (errno, old) in [(0, Op::Eq), (EPERM, Op::Ne)] {
            self.fail(errno, SYS_prlimit64, [test(1, Op::Eq, RLIMIT_CORE as i32), pointer(2, Op::Ne), pointer(3, old)]);
        }
        // The memory meter counts on a socket's default buffers. The kernel, too, quietly gives less than is asked for.
        for option in [SO_SNDBUF, SO_RCVBUF, SO_BUF_LOCK] {
            self.fail(0, SYS_setsockopt, [test(1, Op::Eq, SOL_SOCKET), test(2, Op::Eq, option)]);
        }
        // The broker could no longer read the caller's arguments. The core limit already prevents a dump.
        self.fail(0, SYS_prctl, [test(0, Op::Eq, PR_SET_DUMPABLE), test(1, Op::Eq, 0)]);
        // Core scheduling can be forced on another process.
        self.fail(EINVAL, SYS_prctl, [test(0, Op::Eq, PR_SCHED_CORE)]);

        let interfaces = if gaps.shared_host { &[] } else { INTERFACE_IOCTLS };
        let known =
            IOCTLS.iter().map(|request| *request as i32).chain(interfaces.iter().map(|request| *request as i32));
        self.fail(ENOTTY, SYS_ioctl, none_of(1, &known.collect::<Vec<_>>()));
        if gaps.shared_host {
            SYSTEM_V.iter().for_each(|syscall| self.fail(EPERM, *syscall, []));
        }
    }

    /// Keeps a job's memory where the watchdog can see it.
    fn memory(&mut self, limit: u64) {
        // These pin whole pages in a pipe or socket for each byte sent.
        self.fail(EINVAL, SYS_splice, []);
        self.broker_or(EINVAL, SYS_sendfile);
        self.fail(ENOPROTOOPT, SYS_setsockopt, [test(1, Op::Eq, SOL_SOCKET), test(2, Op::Eq, SO_ZEROCOPY)]);
        // TCP would raise its buffer to fit. Without the mark, a reader is only woken sooner.
        self.fail(0, SYS_setsockopt, [test(1, Op::Eq, SOL_SOCKET), test(2, Op::Eq, SO_RCVLOWAT)]);
        let is_long = Test { argument: 1, op: Op::Gt, value: longest_unheard(limit), wide: true };
        self.help(SYS_mmap, [has(3, MAP_SHARED | MAP_ANONYMOUS), is_long]);
        // A memfd takes any number of attributes, and they show in no count.
        SETS_ATTRIBUTE.iter().for_each(|syscall| self.broker_or(EOPNOTSUPP, *syscall));
    }

    /// The worker and its template share the job's user id, so these matter inside a PID namespace too.
    fn processes(&mut self, gaps: Gaps) {
        for syscall in
            [SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr]
        {
            self.broker(syscall, [test(0, Op::Ne, 0)]);
        }
        for (syscall, one_process) in [(SYS_setpriority, PRIO_PROCESS as i32), (SYS_ioprio_set, IOPRIO_WHO_PROCESS)] {
            self.fail(EPERM, syscall, [test(0, Op::Ne, one_process)]);
            self.broker(syscall, [test(1, Op::Ne, 0)]);
        }
        self.help(SYS_setsid, []);
        if gaps.signals {
            // `kill(0, …)` stays within the caller's group, and so within the job's sessions.
            for syscall in [SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo] {
                self.broker(syscall, [test(0, Op::Ne, 0)]);
            }
            self.fail(ENOSYS, SYS_pidfd_send_signal, []);
            // A descriptor's owner is signalled when it becomes ready.
            for command in [F_SETOWN, F_SETOWN_EX] {
                self.fail(EPERM, SYS_fcntl, [test(1, Op::Eq, command)]);
            }
        }
    }

    fn files(&mut self, gaps: Gaps) {
        // A lease on a file that the job may only read would stall the host's writers, and a hint stays on its inode.
        for command in [F_SETLEASE, F_SETDELEG, F_SET_RW_HINT] {
            self.fail(EPERM, SYS_fcntl, [test(1, Op::Eq, command)]);
        }
        // A whiteout is a device node that takes no capability to make, and Landlock does not see this way to one.
        self.fail(EPERM, SYS_renameat2, [has(4, RENAME_WHITEOUT as i32)]);
        // A reservation takes disk faster than it can be metered. `posix_fallocate` then writes it out instead.
        self.fail(EOPNOTSUPP, SYS_fallocate, [masked(1, FALLOC_FL_PUNCH_HOLE, 0)]);

        if gaps.shared_host || gaps.root_files {
            // Its flags and mode are behind a pointer; callers fall back to `openat`.
            self.fail(ENOSYS, SYS_openat2, []);
        }
        if gaps.root_files {
            for (syscall, mode) in CHMODS {
                self.fail(EPERM, *syscall, [has(*mode, S_ISUID as i32)]);
                // On a folder it is harmless, and `git init --shared` needs it.
                self.broker(*syscall, [has(*mode, S_ISGID as i32)]);
            }
            for bit in [S_ISUID as i32, S_ISGID as i32] {
                MAKES.iter().for_each(|(syscall, mode)| self.fail(EPERM, *syscall, [has(*mode, bit)]));
                for (syscall, flags) in OPENS {
                    for creates in [O_CREAT, O_TMPFILE & !O_DIRECTORY] {
                        self.fail(EPERM, *syscall, [has(*flags, creates), has(flags + 1, bit)]);
                    }
                }
            }
        }
        if gaps.metadata {
            METADATA_CALLS.iter().for_each(|syscall| self.broker(*syscall, []));
        } else {
            // `touch` opens its file as descriptor 0, and would fail on the read-only mount of /dev/null.
            self.help(SYS_utimensat, [test(0, Op::Eq, 0), pointer(1, Op::Eq), pointer(2, Op::Eq)]);
        }
        if gaps.shared_host {
            // Access mode 3 opens for neither reading nor writing, so Landlock asks for no right.
            OPENS.iter().for_each(|(syscall, flags)| self.fail(EACCES, *syscall, [has(*flags, O_ACCMODE)]));
        }
        if gaps.truncation {
            self.broker(SYS_truncate, []);
            for (syscall, flags) in OPENS {
                self.fail(EACCES, *syscall, [masked(*flags, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)]);
            }
        }
        if gaps.overlay {
            RENAMES.iter().for_each(|syscall| self.help(*syscall, []));
        }
        if gaps.reparenting {
            RENAMES.iter().for_each(|syscall| self.broker(*syscall, []));
            self.broker(SYS_linkat, []);
            #[cfg(target_arch = "x86_64")]
            self.broker(SYS_link, []);
        }
    }

    fn own_network(&mut self, gaps: Gaps) {
        // Other families reach past a network namespace (vsock) or into little-used kernel code.
        self.fail(EAFNOSUPPORT, SYS_socket, none_of(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]));
        self.fail(EAFNOSUPPORT, SYS_socketpair, [test(0, Op::Ne, AF_UNIX)]);
        self.fail(EPROTONOSUPPORT, SYS_socket, [test(0, Op::Eq, AF_NETLINK), test(2, Op::Ne, NETLINK_ROUTE)]);
        for family in [AF_INET, AF_INET6] {
            let other = [vec![test(0, Op::Eq, family)], none_of(2, &[0, IPPROTO_TCP, IPPROTO_UDP])].concat();
            self.fail(EPROTONOSUPPORT, SYS_socket, other);
            // Protocol 0 means the type's own, which for the types from 4 up is SCTP or DCCP.
            for bit in [4, 8] {
                self.fail(EPROTONOSUPPORT, SYS_socket, [test(0, Op::Eq, family), has(1, bit)]);
            }
        }
        // A datagram needs no `connect`. And senders that wait on a full queue have all passed the kernel's check of
        // descriptors in flight, so together they could exceed it.
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            self.fail(EACCES, SYS_socket, [test(0, Op::Eq, AF_UNIX), masked(1, SOCKET_TYPE, kind)]);
        }
        self.connected_pairs_only();
        if gaps.mounted_sockets {
            // Without a broker there is no unconnected Unix socket, and so no connection to check.
            self.broker(SYS_socket, [test(0, Op::Eq, AF_UNIX)]);
            self.help(SYS_connect, []);
        }
    }

    fn host_network(&mut self, gaps: Gaps) {
        if gaps.gateways {
            // The broker makes the socket, and only ever connects it to a gateway.
            self.broker(SYS_socket, []);
            self.broker(SYS_connect, []);
        } else {
            self.fail(EACCES, SYS_socket, []);
            self.fail(EACCES, SYS_connect, []);
        }
        self.fail(EACCES, SYS_bind, []);
        self.fail(EACCES, SYS_listen, []);
        self.fail(EAFNOSUPPORT, SYS_socketpair, [test(0, Op::Ne, AF_UNIX)]);
        self.connected_pairs_only();
        // TCP Fast Open connects without `connect`.
        for (syscall, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            self.fail(EACCES, syscall, [has(flags, MSG_FASTOPEN)]);
        }
        // A source route, a multicast membership or another interface would send packets off the host.
        self.fail(EACCES, SYS_setsockopt, [vec![test(1, Op::Eq, IPPROTO_IP)], none_of(2, IP_SETTINGS)].concat());
        for option in [SO_BINDTODEVICE, SO_BINDTOIFINDEX] {
            self.fail(EACCES, SYS_setsockopt, [test(1, Op::Eq, SOL_SOCKET), test(2, Op::Eq, option)]);
        }
    }

    /// One of a datagram pair can send to any named socket. (For Unix sockets, raw means datagram.)
    fn connected_pairs_only(&mut self) {
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            self.broker(SYS_socketpair, [masked(1, SOCKET_TYPE, kind)]);
        }
    }
}
