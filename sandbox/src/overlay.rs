//! Overlays that are mounted once and shared by every worker of a project.
//!
//! A short-lived worker mounts them in new user and mount namespaces and hands back descriptors, which keep the
//! namespaces alive for as long as anyone holds them. A lane joins those namespaces before it makes its own.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use heimdall_proto::{Channel, FromWorker, Hello, Layers, SetupFailure, ToWorker, handoff};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};

use crate::kernel::{self, path_of};
use crate::step::{about, step};
use crate::walls::namespaces;

/// The user and the mount namespace come first, and then two descriptors for each overlay.
const NAMESPACES: usize = 2;

pub struct Overlays(Vec<OwnedFd>);

impl Overlays {
    /// Has the worker at `binary` mount each of `layers`.
    pub fn mount(binary: &Path, layers: Vec<Layers>) -> io::Result<Self> {
        let mut launched = crate::launch_worker(binary)?;
        let mut channel = Channel::new(launched.frames);
        let ask = || {
            channel.receive::<Hello>()?;
            channel.send(&ToWorker::Mount(layers))?;
            channel.receive()
        };
        let answer = { ask }();
        drop(channel);
        launched.process.wait()?;
        match answer.map_err(io::Error::other)? {
            FromWorker::Mounted => Self::receive(launched.connections),
            FromWorker::Failed(failure) => Err(io::Error::other(failure)),
            _ => Err(io::Error::other("the worker answered out of turn")),
        }
    }

    /// Takes what [`Self::share`] sent.
    pub fn receive(socket: impl AsFd) -> io::Result<Self> {
        Ok(Self(handoff::receive(socket)?.1))
    }

    /// Gives another server the same mounts.
    pub fn share(&self, socket: impl AsFd) -> io::Result<()> {
        send(socket, &self.0)
    }

    /// Lets a worker in whose policy has `overlay` set. This goes on its socket for connections, before `Start`.
    pub fn admit(&self, socket: impl AsFd) -> io::Result<()> {
        send(socket, self.0.get(..NAMESPACES).unwrap_or_default())
    }

    pub fn count(&self) -> usize {
        self.0.len().saturating_sub(NAMESPACES) / 2
    }

    /// The merged tree.
    pub fn root(&self, index: usize) -> io::Result<BorrowedFd<'_>> {
        self.descriptor(2 * index)
    }

    /// Makes an overlay forget the names that it has looked up, so that it sees what changed in its layers.
    pub fn refresh(&self, index: usize) -> io::Result<()> {
        kernel::reconfigure(self.descriptor(2 * index + 1)?)
    }

    fn descriptor(&self, position: usize) -> io::Result<BorrowedFd<'_>> {
        self.0.get(NAMESPACES + position).map(AsFd::as_fd).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

fn send(socket: impl AsFd, descriptors: &[OwnedFd]) -> io::Result<()> {
    handoff::send(socket, 0, &descriptors.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}

/// The worker's side of [`Overlays::mount`]. The caller must have one thread.
pub(crate) fn mount_all(layers: &[Layers], socket: &OwnedFd) -> Result<(), SetupFailure> {
    // The ids stay as they are, so that a lane builds its walls from here as it would from the host.
    namespaces::enter_user_namespace(geteuid().as_raw(), getegid().as_raw())?;
    step("overlay", || {
        // The host's later mounts still arrive, and none made here leaves: the kernel makes the copies slaves.
        unshare(CloneFlags::CLONE_NEWNS)?;
        let mut descriptors = vec![File::open("/proc/self/ns/user")?.into(), File::open("/proc/self/ns/mnt")?.into()];
        for layers in layers {
            mount_one(layers)?;
            let root = File::open(&layers.merged)?;
            let control = kernel::pick_file_system(&root)?;
            descriptors.extend([root.into(), control]);
        }
        send(socket, &descriptors)
    })
}

fn mount_one(Layers { lower, upper, work, merged }: &Layers) -> io::Result<()> {
    // By descriptor, since a comma, colon or backslash in a path means something in the options.
    let open = |path: &Path| File::open(path).map_err(about(path));
    let folders = [open(lower)?, open(upper)?, open(work)?];
    let [lower, upper, work] = folders.each_ref().map(|folder| path_of(folder).display().to_string());
    // Without `volatile`, each first write to a file waits for the disk, and unmounting syncs the whole file system.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off,volatile");
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    Ok(mount(Some("overlay"), merged, Some("overlay"), flags, Some(options.as_str()))?)
}

/// The worker's side of [`Overlays::admit`]. The caller must have one thread.
pub(crate) fn join(socket: &OwnedFd) -> io::Result<()> {
    let Overlays(descriptors) = Overlays::receive(socket)?;
    let [user, mounts] = descriptors.as_slice() else { return Err(io::ErrorKind::InvalidData.into()) };
    setns(user, CloneFlags::CLONE_NEWUSER)?;
    Ok(setns(mounts, CloneFlags::CLONE_NEWNS)?)
}
