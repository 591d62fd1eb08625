use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::{Command, Response, folder_in, short_path};

/// A server that is suspended must not keep the others from being heard.
const PATIENCE: Duration = Duration::from_secs(10);

/// Sends a command to every running server of a tenant, oldest first.
pub fn tell_all(tenant_folder: &Path, command: &Command) -> Vec<Response> {
    let path = folder_in(tenant_folder);
    let Ok(folder) = File::open(&path) else { return Vec::new() };
    let names = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names: Vec<_> = names.filter(|name| name.as_encoded_bytes().ends_with(b".sock")).collect();
    names.sort();
    let tell_one = |name| {
        let socket = short_path(&folder, name);
        match tell(&socket, command) {
            Ok(response) => return Some(response),
            // Its server was killed.
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => drop(fs::remove_file(&socket)),
            Err(error) => tracing::warn!("a server in {} did not answer: {error}", path.display()),
        }
        None
    };
    names.into_iter().filter_map(tell_one).collect()
}

fn tell(socket: &Path, command: &Command) -> io::Result<Response> {
    // Carrying out an answer, such as a large commit, takes as long as it takes once the server is known to be awake.
    let is_answer = matches!(command, Command::Answer { .. });
    if is_answer {
        tell(socket, &Command::ListPending)?;
    }
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout((!is_answer).then_some(PATIENCE))?;
    stream.write_all((serde_json::to_string(command)? + "\n").as_bytes())?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
