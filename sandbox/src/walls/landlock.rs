//! The Landlock ruleset: the file wall of the `landlock` tier, and a second one behind the mounts.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use heimdall_proto::{Access, Policy, Tier};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, Scope,
};
use nix::errno::Errno;

use super::Gaps;
use crate::kernel;
use crate::lane::scratch::Scratch;
use crate::step::{TEST_SETTINGS, test_setting};
use crate::view::Exposed;

pub(crate) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// The kernel's Landlock ABI, asked of the system call itself.
pub(crate) fn abi() -> io::Result<u8> {
    let cap = test_setting(TEST_SETTINGS[1]).and_then(|cap| cap.parse().ok()).unwrap_or(u8::MAX);
    match kernel::landlock_abi() {
        Ok(abi) => Ok(abi.min(cap)),
        Err(Errno::EOPNOTSUPP) => {
            Err(io::Error::other("Landlock is switched off; add `landlock` to the kernel's `lsm=` boot parameter"))
        }
        Err(errno) => Err(io::Error::other(format!(
            "this kernel has no Landlock, or a container's seccomp profile hides it ({errno}); \
             Linux 5.13 or later with CONFIG_SECURITY_LANDLOCK is needed"
        ))),
    }
}

/// Every right that this ABI knows is handled, and nothing is best-effort.
pub(crate) fn ruleset(
    abi: u8,
    policy: &Policy,
    gaps: Gaps,
    view: &[(Exposed, OwnedFd)],
    scratch: &Scratch,
) -> io::Result<OwnedFd> {
    build(ABI::from(i32::from(abi)), policy, gaps, view, scratch)
        .map_err(io::Error::other)?
        .ok_or_else(|| io::Error::other("the kernel made no ruleset"))
}

fn build(
    abi: ABI,
    policy: &Policy,
    gaps: Gaps,
    view: &[(Exposed, OwnedFd)],
    scratch: &Scratch,
) -> Result<Option<OwnedFd>, Box<dyn std::error::Error + Send + Sync>> {
    let (all, tier) = (AccessFs::from_all(abi), policy.tier);
    let read = AccessFs::from_read(abi);
    // Without `ResolveUnix`, a job reaches only the sockets that were made within its own domain.
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix);
    let device =
        all & (AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::WriteFile | AccessFs::IoctlDev | AccessFs::Truncate);

    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
    if tier == Tier::Landlock && !AccessNet::from_all(abi).is_empty() {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;

    let fitting = |path: &Path, rights: BitFlags<AccessFs>| {
        if path.is_dir() { rights } else { rights & AccessFs::from_file(abi) }
    };
    for (exposed, source) in view {
        let rights = match exposed.access {
            Access::Write if policy.only_deletes => read | AccessFs::RemoveFile | AccessFs::RemoveDir,
            Access::Write => write,
            _ => read,
        };
        ruleset = ruleset.add_rule(PathBeneath::new(source, fitting(&kernel::path_of(source), rights)))?;
    }

    let mut own = vec![(Path::new("/proc"), read), (&scratch.bin, read), (&scratch.support, read)];
    own.extend(scratch.private().map(|folder| (folder, write)));
    // Opened for writing, /dev/zero gives shared memory that passes for what the broker hears of.
    let of_device = |path| {
        if path == "/dev/zero" && gaps.watched_memory.is_some() { device & !AccessFs::WriteFile } else { device }
    };
    own.extend(DEVICES.map(|path| (Path::new(path), of_device(path))));
    if tier == Tier::Namespaces {
        own.extend([(Path::new("/"), AccessFs::ReadDir.into()), (Path::new("/etc"), read)]);
        own.extend([(Path::new("/dev/pts"), device), (Path::new("/dev/tty"), device)]);
        own.push((Path::new(crate::lane::gateways::SOCKETS), all & (AccessFs::ReadDir | AccessFs::ResolveUnix)));
    }
    for (path, rights) in own.into_iter().filter(|(path, _)| path.exists()) {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, fitting(path, rights)))?;
    }
    Ok(ruleset.into())
}
