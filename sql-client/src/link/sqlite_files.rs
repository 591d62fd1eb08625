//! Opens a SQLite database and its three companion files for the service, which has no path to any of them.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use heimdall_proto::handoff;
use heimdall_proto::sql::{FileAction, FileRequest};

use super::lock;

/// Ends with the service. Each statement asks a few times, so a thread of its own answers, for the least delay.
pub async fn serve(connection: OwnedFd, database: PathBuf, writable: bool, outage: Arc<Mutex<Option<String>>>) {
    let socket = UnixStream::from(connection);
    let (ended, end) = tokio::sync::oneshot::channel::<()>();
    let answer_all = move || -> io::Result<()> {
        let _ended = ended;
        socket.set_nonblocking(false)?;
        // SQLite puts the companions beside the file that a link leads to.
        let database = database.canonicalize()?;
        while let Some(request) = FileRequest::from_tag(handoff::receive(&socket)?.0) {
            let result = perform(&database, request, writable);
            if request.suffix.is_empty() && request.action != FileAction::Look {
                *lock(&outage) =
                    result.as_ref().err().map(|error| format!("its SQLite file cannot be opened ({error})"));
            }
            match result {
                Ok(file) => handoff::send(&socket, 0, file.as_ref().map(AsFd::as_fd).as_slice())?,
                Err(error) => handoff::send(&socket, error.raw_os_error().unwrap_or(libc::EIO) as u32, &[])?,
            }
        }
        Ok(())
    };
    if std::thread::Builder::new().name("sqlite-files".into()).spawn(answer_all).is_ok() {
        let _ = end.await;
    }
}

fn perform(database: &Path, FileRequest { suffix, action }: FileRequest, writable: bool) -> io::Result<Option<File>> {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    let refused = |errno| Err(io::Error::from_raw_os_error(errno));
    // A reader of a WAL database must be able to make the log and its index, and writes to the index.
    let may_write = writable || suffix == "-shm";
    let may_create = !suffix.is_empty() && (may_write || suffix == "-wal");
    let open = |write: bool, flags: i32, mode: u32| {
        OpenOptions::new()
            .read(true)
            .write(write)
            .custom_flags(flags | libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .mode(mode)
            .open(&path)
    };
    // The new name must be on disk before the database changes, and SQLite cannot reach the folder to see to it.
    let sync_folder = || database.parent().filter(|_| writable).map(|folder| File::open(folder)?.sync_all());

    let file = match action {
        FileAction::Look => return open(false, libc::O_PATH, 0).map(Some),
        FileAction::Read => open(false, 0, 0)?,
        FileAction::Remove if writable && !suffix.is_empty() => {
            fs::remove_file(&path)?;
            let _ = sync_folder();
            return Ok(None);
        }
        FileAction::Remove => return refused(libc::EACCES),
        _ if !may_write && suffix != "-wal" => return refused(libc::EACCES),
        _ => match open(may_write, 0, 0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && action == FileAction::Create && may_create => {
                // As SQLite does, so that the database's owner can use what a reader or root left behind.
                let owner = fs::metadata(database)?;
                let file = open(may_write, libc::O_CREAT, owner.mode() & 0o777)?;
                let _ = fchown(&file, Some(owner.uid()), Some(owner.gid()));
                let _ = file.set_permissions(owner.permissions());
                let _ = sync_folder();
                file
            }
            opened => opened?,
        },
    };
    if file.metadata()?.is_file() { Ok(Some(file)) } else { refused(libc::EISDIR) }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use heimdall_proto::sql::FileAction::{Create, Read, Remove, Write as Change};

    use super::*;

    #[test]
    fn a_subverted_service_gets_no_more_than_its_rules_allow() {
        for (writable, suffix, action, expected) in [
            (true, "", Change, Ok(true)),
            (false, "", Read, Ok(false)),
            (false, "", Change, Err(libc::EACCES)),
            (false, "-wal", Create, Ok(false)),
            (false, "-journal", Create, Err(libc::EACCES)),
            (true, "-journal", Create, Ok(true)),
            (true, "", Remove, Err(libc::EACCES)),
            (false, "-shm", Remove, Err(libc::EACCES)),
            (true, "-shm", Create, Err(libc::ELOOP)),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let database = folder.path().join("a.db");
            fs::write(&database, "").unwrap();
            std::os::unix::fs::symlink("neighbour", folder.path().join("a.db-shm")).unwrap();
            let opened = perform(&database, FileRequest { suffix, action }, writable);
            let can_write = opened.map(|file| file.unwrap().write(b"x").is_ok());
            assert_eq!(can_write.map_err(|error| error.raw_os_error().unwrap()), expected, "{suffix} {action:?}");
        }
    }
}
