use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::unistd::geteuid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use super::{Command, Response, Waiting, folder_in, short_path};
use crate::permissions::Permissions;
use crate::permissions::approvals::{Outcome, Pending};
use crate::ui::SignIn;

const LONGEST_COMMAND: u64 = 4 << 10;

/// A server's control socket. Dropping it removes the socket.
pub struct Control {
    socket: PathBuf,
    _listening: AbortOnDropHandle<()>,
}

impl Control {
    pub fn open(tenant_folder: &Path, permissions: Arc<Permissions>, sign_in: Option<Arc<SignIn>>) -> io::Result<Self> {
        let path = folder_in(tenant_folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let unready = path.join(format!("{started:020}-{}", std::process::id()));
        let listener = UnixListener::bind(short_path(&File::open(&path)?, unready.file_name().unwrap_or_default()))?;
        // Named last: a socket that is bound but does not listen yet would be taken for a dead server's.
        let socket = unready.with_extension("sock");
        fs::rename(&unready, &socket)?;
        let listening = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(converse(stream, permissions.clone(), sign_in.clone()))),
                    // Out of descriptors, most likely.
                    Err(_) => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
                }
            }
        });
        Ok(Self { socket, _listening: AbortOnDropHandle::new(listening) })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.socket));
    }
}

async fn converse(
    mut stream: UnixStream,
    permissions: Arc<Permissions>,
    sign_in: Option<Arc<SignIn>>,
) -> io::Result<()> {
    if ![0, geteuid().as_raw()].contains(&stream.peer_cred()?.uid()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut line = String::new();
    BufReader::new((&mut stream).take(LONGEST_COMMAND)).read_line(&mut line).await?;
    let command = serde_json::from_str(&line)?;
    let response = tokio::task::spawn_blocking(move || obey(command, &permissions, sign_in.as_deref())).await?;
    stream.write_all((serde_json::to_string(&response)? + "\n").as_bytes()).await
}

fn obey(command: Command, permissions: &Permissions, sign_in: Option<&SignIn>) -> Response {
    let pending = permissions.approvals.pending();
    match command {
        Command::ListPending => Response::Pending(pending.iter().map(|request| waiting(request)).collect()),
        Command::Answer { id, answer } => {
            let Some(request) = pending.iter().find(|request| request.id == id) else { return Response::Nothing };
            let summary = request.proposal.summary();
            match permissions.approvals.answer(&id, answer) {
                Some(Outcome::Allowed(duration)) if request.proposal.has_duration() => {
                    Response::Done(format!("Allowed {duration}: {summary}"))
                }
                Some(Outcome::Allowed(_)) => Response::Done(format!("Approved: {summary}")),
                Some(Outcome::Denied) => Response::Done(format!("Denied: {summary}")),
                Some(Outcome::Failed(why)) => Response::Failed(why),
                None => Response::Nothing,
            }
        }
        Command::SignInLink => sign_in.map_or(Response::Nothing, |sign_in| Response::Done(sign_in.fresh_link())),
        Command::Reload => {
            permissions.current();
            permissions.changes.send_replace(());
            Response::Nothing
        }
    }
}

fn waiting(Pending { id, proposal, .. }: &Pending) -> Waiting {
    Waiting { id: id.clone(), summary: proposal.summary(), reason: proposal.reason().map(str::to_owned) }
}
