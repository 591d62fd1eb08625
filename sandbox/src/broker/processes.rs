//! Calls about processes. One that names another is allowed when that process belongs to the job.

use std::collections::HashSet;

use libc::*;
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid, getpid, getsid};

use super::notification::{Answer, Notification};
use crate::limits::{MOST_SESSIONS, tree};

/// The sessions that the job may have, or be about to start, each by its leader's id.
#[derive(Default)]
pub(super) struct Sessions(HashSet<Pid>);

impl Sessions {
    pub fn admit(&mut self, call: &Notification, template: Pid) -> Result<Answer, Errno> {
        if self.0.len() >= MOST_SESSIONS {
            let processes = tree::descendants(|_| true, usize::MAX);
            let living = processes.iter().filter(|process| process.id != template && process.is_alive());
            // A call that was admitted may not have run yet.
            let session = |id| if self.0.contains(&id) { Some(id) } else { getsid(Some(id)).ok() };
            self.0 = living.filter_map(|process| session(process.id)).collect();
        }
        if self.0.len() >= MOST_SESSIONS {
            return Err(Errno::EAGAIN);
        }
        self.0.insert(tree::ancestry(call.thread).ok_or(Errno::ESRCH)?.0);
        Ok(Answer::Continue)
    }
}

/// The process that a call acts on, if it is that kind of call.
#[allow(non_upper_case_globals)]
pub(super) fn target(call: &Notification) -> Option<i32> {
    match call.syscall {
        SYS_setpriority | SYS_ioprio_set => Some(call.int(1)),
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => Some(call.int(0)),
        SYS_prlimit64 | SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_sched_setparam | SYS_sched_setattr => {
            Some(call.int(0))
        }
        _ => None,
    }
}

pub(super) fn judge(call: &Notification, target: i32, template: Pid) -> Result<Answer, Errno> {
    let allowed = match target {
        1.. => is_within_reach(call, Pid::from_raw(target), template)?,
        // A group lies within one session, and the job's sessions hold no other process.
        ..-1 if call.syscall == SYS_kill => {
            let group = Pid::from_raw(target.checked_neg().ok_or(Errno::ESRCH)?);
            let members = tree::descendants(|child| child != template, usize::MAX);
            if !members.iter().any(|member| getpgid(Some(member.id)) == Ok(group)) {
                return Err(Errno::ESRCH);
            }
            true
        }
        _ => false,
    };
    // The target is in a register, so the call that runs is the one that was judged.
    if allowed { Ok(Answer::Continue) } else { Err(Errno::EPERM) }
}

/// A thread may have a table of descriptors to itself if it is the only one, as between fork and exec. Then nothing
/// can start another while it waits here.
pub(super) fn unshare_descriptors(call: &Notification) -> Result<Answer, Errno> {
    let status = tree::read_text(format!("/proc/{}/status", call.thread)).map_err(super::errno)?;
    if tree::field(&status, "Threads") == Some(1) { Ok(Answer::Continue) } else { Err(Errno::EINVAL) }
}

fn is_within_reach(call: &Notification, target: Pid, template: Pid) -> Result<bool, Errno> {
    let (mut process, mut parent) = tree::ancestry(target).ok_or(Errno::ESRCH)?;
    if tree::ancestry(call.thread).is_some_and(|(caller, _)| caller == process) {
        return Ok(true);
    }
    while parent != getpid() {
        if parent.as_raw() <= 1 {
            return Ok(false);
        }
        (process, parent) = match tree::ancestry(parent) {
            Some(next) => next,
            // An ancestor has just gone, so the target has a new parent.
            None => tree::ancestry(target).filter(|(_, adopted)| *adopted != parent).ok_or(Errno::EPERM)?,
        };
    }
    Ok(process != template)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real `kill(-1, …)` would reach all of the user's processes if this rule failed.
    #[test]
    fn no_job_signals_every_process() {
        let (call, own) = (Notification::imagined(SYS_kill), getpid());
        assert!(matches!(judge(&call, own.as_raw(), own), Ok(Answer::Continue)));
        assert!(matches!(judge(&call, -1, own), Err(Errno::EPERM)));
    }
}
