//! Gets the project's overlays. An upper layer may have only one mount, so a second server is handed the first one's.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use heimdall_proto::Layers;
use heimdall_sandbox::Overlays;
use nix::unistd::{getegid, geteuid};
use rustix::fs::{XattrFlags, setxattr};

use super::Site;
use super::stage::{Method, Subject};
use super::tree::{pinned, remove_all};
use crate::jobs::Language;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn mount(site: &Site) -> io::Result<Overlays> {
    let layers = site.subjects.iter().map(layers).collect::<io::Result<_>>()?;
    Overlays::mount(&Language::Bash.worker_path(), layers)
}

fn layers(subject: &Subject) -> io::Result<Layers> {
    let real = subject.real.metadata()?;
    // A user namespace knows one user and one group, and an overlay cannot take over the files of any other.
    if (real.uid(), real.gid()) != (geteuid().as_raw(), getegid().as_raw()) {
        return Err(io::Error::other("it belongs to another user or group"));
    }
    let (upper, work) = (subject.layer(Method::Overlay), subject.folder_for(Method::Overlay).join("work"));
    // The last mount has left a mark there that would refuse the next.
    remove_all(&work)?;
    [&upper, &work, &subject.view()].into_iter().try_for_each(fs::create_dir_all)?;
    // Without these the mount succeeds, and then cannot replace a folder.
    setxattr(&work, "user.heimdall", b"", XattrFlags::empty())
        .map_err(|errno| io::Error::other(format!("the data folder cannot hold extended attributes: {errno}")))?;
    Ok(Layers { lower: subject.real.clone(), upper, work, merged: subject.view() })
}

pub(super) fn from_other_server(site: &Site) -> Result<Option<Overlays>> {
    let folder = sockets(site)?;
    for socket in fs::read_dir(pinned(&folder))? {
        let socket = socket?.path();
        let ask = |stream: UnixStream| stream.set_read_timeout(Some(PATIENCE)).and_then(|()| Overlays::receive(stream));
        match UnixStream::connect(&socket).and_then(ask) {
            Ok(overlays) => {
                ensure!(
                    overlays.count() == site.subjects.len(),
                    "its git folder has moved; stop the other server on it"
                );
                return Ok(Some(overlays));
            }
            Err(error) if has_exited(&error) => fs::remove_file(socket)?,
            Err(error) => {
                bail!("another server has it mounted and does not answer ({error}); resume or stop that server")
            }
        }
    }
    Ok(None)
}

/// Hands the overlays to any later server, for as long as this process lives.
pub(super) fn offer(site: &Site, overlays: Overlays) -> io::Result<Arc<Overlays>> {
    let (folder, overlays) = (sockets(site)?, Arc::new(overlays));
    // A socket's address is short, so it is named through its open folder.
    let listener = UnixListener::bind(pinned(&folder).join(hex::encode(rand::random::<[u8; 8]>())))?;
    let offered = overlays.clone();
    let serve = move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) => drop(offered.share(stream)),
                // Out of descriptors, most likely.
                Err(_) => std::thread::sleep(Duration::from_secs(1)),
            }
        }
    };
    std::thread::Builder::new().name("overlays".to_owned()).spawn(serve)?;
    Ok(overlays)
}

/// No job can reach this folder.
fn sockets(site: &Site) -> io::Result<File> {
    let folder = site.folder.join("servers");
    fs::create_dir_all(&folder).and_then(|()| File::open(folder))
}

fn has_exited(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), ConnectionRefused | ConnectionReset | UnexpectedEof)
}
