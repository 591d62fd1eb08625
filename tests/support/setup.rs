//! A temporary folder, settings and an environment to start `heimdall` with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::{Server, write_file};

/// One of the five executables. `HEIMDALL_TEST_BINARY` names another `heimdall`, such as an installed one.
pub fn binary(name: &str) -> PathBuf {
    let heimdall = std::env::var_os("HEIMDALL_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_heimdall").into());
    Path::new(&heimdall).with_file_name(name)
}

/// Clones share the folder, which lasts until the last of them, and of their servers, is dropped.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    env: BTreeMap<OsString, OsString>,
    arguments: Vec<OsString>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Setup {
    fn default() -> Self {
        Self::new()
    }
}

impl Setup {
    pub fn new() -> Self {
        let temporary = std::env::temp_dir().canonicalize().unwrap();
        let folder = Arc::new(tempfile::Builder::new().prefix("heimdall-").tempdir_in(temporary).unwrap());
        let passed_on = |name: &OsStr| name == "PATH" || name.as_encoded_bytes().starts_with(b"HEIMDALL_TEST_");
        let env = std::env::vars_os().filter(|(name, _)| passed_on(name)).collect();
        let setup = Self { folder, env, arguments: Vec::new() };
        std::fs::create_dir_all(setup.workspace()).unwrap();
        let data_dir = setup.data_dir();
        setup.env("HEIMDALL_DATA_DIR", data_dir)
    }

    /// Writes `heimdall.yaml` in [`Self::root`], so its relative paths start there.
    #[must_use]
    pub fn config(mut self, yaml: impl AsRef<[u8]>) -> Self {
        let path = self.file("heimdall.yaml", yaml);
        self.arguments = vec!["--config".into(), path.into()];
        self
    }

    #[must_use]
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    #[must_use]
    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    /// The temporary folder. Jobs can reach nothing in it but the workspace.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root().join("data")
    }

    /// Returns its `site-packages`.
    pub fn make_venv(&self, folder: &Path) -> PathBuf {
        Finished::of(self.program("python3").args(["-m", "venv", "--without-pip"]).arg(folder), "").ok();
        folder.join("lib").read_dir().unwrap().next().unwrap().unwrap().path().join("site-packages")
    }

    /// The host path of the default workspace.
    pub fn workspace(&self) -> PathBuf {
        self.data_dir().join("workspace")
    }

    /// Writes a file beneath [`Self::root`].
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(name);
        write_file(&path, content);
        path
    }

    /// Writes a file in the default workspace.
    pub fn workspace_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(name);
        write_file(&path, content);
        path
    }

    /// Any program, in `/` and with this environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear().envs(&self.env);
        // Under `nohup`, or in a shell's background, the tests inherit some ignored signals.
        let reset = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: the default action runs no code of ours.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` is safe to call between fork and exec.
        unsafe { command.pre_exec(reset) };
        command
    }

    /// `heimdall`, with `--config` if there is one.
    pub fn command(&self) -> Command {
        let mut command = self.program(binary("heimdall"));
        command.args(&self.arguments);
        command
    }

    /// Runs `heimdall` to its end, with an empty stdin.
    pub fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(self.command().args(arguments), "")
    }

    /// Starts a server and completes the handshake.
    #[track_caller]
    pub fn start(&self) -> Server {
        let server = self.spawn();
        server.initialize("2025-11-25", json!({}));
        server
    }

    /// Starts a server and says nothing to it.
    pub fn spawn(&self) -> Server {
        Server::spawn(self.clone(), self.command())
    }
}

impl Finished {
    pub fn of(command: &mut Command, stdin: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
        std::thread::spawn(move || pipe.write_all(&stdin));
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The stdout of a command that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        &self.stdout
    }
}
