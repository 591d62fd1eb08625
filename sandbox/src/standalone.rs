//! Runs one job from the command line. It starts this same binary as a worker and plays the supervisor, so the
//! walls and the frames are the real ones.

use std::error::Error;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::{Child, ExitCode};
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};
use heimdall_proto::{
    Access, Channel, Ending, FromWorker, Hello, Installation, Job, Limits, MAX_CODE_BYTES, Mount, Outcome, Policy,
    Stream, Tier, ToWorker, Wanted,
};

use crate::step::about;
use crate::{Runtime, adopt_strays, kill_strays, launch_worker};

pub type Failure = Box<dyn Error + Send + Sync>;

/// Runs one job, confined as under the Heimdall server, with the default limits.
#[derive(Parser)]
pub struct Options {
    /// The code to run [default: read from stdin]
    #[arg(short, value_name = "CODE", allow_hyphen_values = true)]
    pub code: Option<String>,
    /// Show each frame on stderr
    #[arg(long)]
    pub trace: bool,
    /// The folder that the job can write to [default: the server's default workspace]
    #[arg(long, env = "HEIMDALL_WORKSPACE", value_name = "FOLDER")]
    pub workspace: Option<PathBuf>,
    /// Which walls to use
    #[arg(long, default_value = "auto", value_parser = ["auto", "namespaces", "landlock"])]
    pub tier: String,
    /// The time limit
    #[arg(long, default_value_t = 30_000, value_name = "MILLISECONDS")]
    pub timeout: u64,
    /// The interpreter or engine, as in the server's configuration
    #[arg(long, value_name = "SETTING")]
    pub runtime: Option<String>,
}

pub(crate) fn main<R: Runtime>() -> ExitCode {
    let command = Options::command().name(R::PROGRAM).version(env!("CARGO_PKG_VERSION"));
    let options = Options::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    run::<R>(&options).unwrap_or_else(|error| {
        eprintln!("{}: {error}", R::PROGRAM);
        ExitCode::from(125)
    })
}

fn run<R: Runtime>(options: &Options) -> Result<ExitCode, Failure> {
    let (code, workspace) = (options.code()?, options.workspace()?);
    let scratch = tempfile::tempdir()?;
    let mut policy = bare_policy(options.locate(vec![workspace.clone()])?, scratch.path().to_owned());
    policy.mounts.push(Mount::new(&workspace, Access::Write).at("/workspace"));
    policy.workspace = Some(workspace);

    let mut worker = options.start(policy)?;
    worker.begin(Job { code, timeout: Some(Duration::from_millis(options.timeout)), ..Job::default() })?;
    let Outcome { ending, report } = worker.finish()?;
    if let Some(result) = report.result {
        writeln!(io::stdout(), "{result}")?;
    }
    if let Some(error) = report.error {
        writeln!(io::stderr(), "{}", error.trim_end())?;
    }
    if let Ending::Exceeded(limit) = ending {
        writeln!(io::stderr(), "{}: the job was stopped at its {limit} limit", R::PROGRAM)?;
    }
    Ok(ExitCode::from(ending.exit_code() as u8))
}

/// A policy that gives a runtime nothing but the system's folders.
pub fn bare_policy(runtime: Installation, scratch: PathBuf) -> Policy {
    Policy {
        tier: Tier::Namespaces,
        runtime,
        companions: Vec::new(),
        mounts: Vec::new(),
        granted: Default::default(),
        workspace: None,
        env: Default::default(),
        gateways: Vec::new(),
        limits: Limits::default(),
        scratch,
        cgroup: None,
        overlay: false,
        only_deletes: false,
        changeable: Vec::new(),
    }
}

fn data_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("HEIMDALL_DATA_DIR")
        .or_else(|| Some(variable("XDG_DATA_HOME")?.join("heimdall")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/share/heimdall")));
    std::path::absolute(folder?).ok()
}

impl Options {
    pub fn code(&self) -> Result<String, Failure> {
        let mut code = self.code.clone().unwrap_or_default().into_bytes();
        if self.code.is_none() {
            io::stdin().take(MAX_CODE_BYTES as u64 + 1).read_to_end(&mut code)?;
        }
        if code.len() > MAX_CODE_BYTES {
            return Err(format!("the code is over the limit of {MAX_CODE_BYTES} bytes; put data in a file").into());
        }
        let code = String::from_utf8(code).map_err(|error| format!("the code is not UTF-8: {error}"))?;
        Ok(code.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(code))
    }

    fn workspace(&self) -> Result<PathBuf, Failure> {
        let data = data_folder();
        let workspace = self.workspace.clone().or_else(|| Some(data.as_ref()?.join("workspace")));
        let workspace = workspace.ok_or("there is no home folder; name a workspace with --workspace")?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&workspace).map_err(about(&workspace))?;
        let workspace = workspace.canonicalize()?;
        // The worker builds its walls in the temporary folder.
        let guarded = data.iter().flat_map(|data| [data.clone(), crate::cache_in(data)]);
        let mut guarded = guarded.chain(std::env::current_exe()).chain([std::env::temp_dir()]);
        // A job could make one that does not exist yet.
        let is_inside = |path: &PathBuf| {
            path.ancestors()
                .find_map(|known| known.canonicalize().ok())
                .is_some_and(|real| real.starts_with(&workspace))
        };
        match guarded.find(is_inside) {
            Some(path) => {
                Err(format!("the workspace {} contains {}; choose another", workspace.display(), path.display()).into())
            }
            None => Ok(workspace),
        }
    }

    pub fn locate(&self, untrusted: Vec<PathBuf>) -> Result<Installation, Failure> {
        let mut worker = Worker::launch(self.trace)?;
        // The worker's current folder is not ours.
        let setting = match &self.runtime {
            Some(path) if path.contains('/') => Some(std::path::absolute(path)?.to_string_lossy().into_owned()),
            name => name.clone(),
        };
        let cache = data_folder().as_deref().map(crate::cache_in);
        worker.send(&ToWorker::Locate(Wanted { cache, ..crate::wanted(setting, untrusted) }))?;
        match worker.receive()? {
            FromWorker::Located(found) => Ok(*found?),
            other => Err(unexpected(other)),
        }
    }

    /// Starts a worker in the first tier that works, whatever the policy's says.
    pub fn start(&self, policy: Policy) -> Result<Worker, Failure> {
        let start_in = |tier| {
            let mut worker = Worker::launch(self.trace)?;
            worker.send(&ToWorker::Start(Box::new(Policy { tier, ..policy.clone() })))?;
            match worker.receive()? {
                FromWorker::Ready(_) => Ok(worker),
                other => Err(unexpected(other)),
            }
        };
        match self.tier.as_str() {
            "namespaces" => start_in(Tier::Namespaces),
            "landlock" => start_in(Tier::Landlock),
            _ => start_in(Tier::Namespaces).or_else(|_| start_in(Tier::Landlock)),
        }
    }
}

/// A copy of this binary, serving. Dropping it ends the worker and its job.
pub struct Worker {
    channel: Channel,
    /// Read these with [`heimdall_proto::handoff::receive`].
    pub connections: OwnedFd,
    trace: bool,
    _process: Reaped,
}

struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.wait();
        kill_strays();
    }
}

impl Worker {
    fn launch(trace: bool) -> Result<Self, Failure> {
        adopt_strays()?;
        let launched = launch_worker(&std::env::current_exe()?)?;
        let channel = Channel::new(launched.frames);
        let mut worker = Self { channel, connections: launched.connections, trace, _process: Reaped(launched.process) };
        let hello: Hello = worker.channel.receive()?;
        worker.show('<', &hello);
        Ok(worker)
    }

    pub fn begin(&mut self, job: Job) -> Result<(), Failure> {
        self.send(&ToWorker::Run { job, disk_full: false })
    }

    /// Copies the job's output to ours until it ends.
    pub fn finish(&mut self) -> Result<Outcome, Failure> {
        loop {
            match self.receive()? {
                FromWorker::Output(Stream::Stdout, bytes) => {
                    io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?
                }
                FromWorker::Output(Stream::Stderr, bytes) => io::stderr().write_all(&bytes)?,
                FromWorker::Finished(outcome) => return Ok(outcome),
                other => return Err(unexpected(other)),
            }
        }
    }

    fn send(&mut self, frame: &ToWorker) -> Result<(), Failure> {
        match frame {
            // The environment may hold secrets, and traces get pasted into bug reports.
            ToWorker::Locate(wanted) => self.show('>', &format_args!("Locate({:?})", wanted.setting)),
            _ => self.show('>', frame),
        }
        Ok(self.channel.send(frame)?)
    }

    fn receive(&mut self) -> Result<FromWorker, Failure> {
        let frame = self.channel.receive()?;
        match &frame {
            FromWorker::Output(stream, bytes) => {
                self.show('<', &format_args!("Output({stream:?}, {} bytes)", bytes.len()))
            }
            _ => self.show('<', &frame),
        }
        Ok(frame)
    }

    fn show(&self, direction: char, frame: &impl std::fmt::Debug) {
        if self.trace {
            let _ = writeln!(io::stderr(), "{direction} {frame:?}");
        }
    }
}

fn unexpected(frame: FromWorker) -> Failure {
    match frame {
        FromWorker::Failed(failure) => failure.into(),
        other => format!("the worker sent {other:?} out of turn").into(),
    }
}
