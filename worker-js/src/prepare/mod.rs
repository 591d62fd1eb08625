//! Turns a request into the modules to run, for either engine. It parses user code, so it only runs behind the walls.

mod imports;
mod overflow;
mod snippets;
pub mod syntax;
mod typecheck;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use heimdall_proto::{Decoder, Job, Mode, Report};
use heimdall_sandbox::Pipes;
use serde::{Deserialize, Serialize};

pub use imports::resolve_file;

/// The job's code counts as a file of this name in the current folder. Brackets keep it apart from real files.
const MAIN: &str = "[code].ts";

/// Ordinary code, to warm up with.
pub const SAMPLE: &str = "import a from 'a'; const b: number = await a(`${1}`, { c: [2] }, (d) => d.e);";

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Bun,
    QuickJs,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Plan {
    Run(Program),
    /// There is nothing to run. The report has been written, and this is the job's status.
    Exit(i32),
}

#[derive(Serialize)]
pub struct Program {
    pub main: Module,
    pub snippets: Vec<Module>,
}

impl Program {
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        std::iter::once(&self.main).chain(&self.snippets)
    }
}

/// Source that has a path but need not be on disk.
#[derive(Serialize)]
pub struct Module {
    pub path: String,
    pub source: String,
}

/// What a job writes as its report.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    error: Option<String>,
    warning: Option<String>,
    missing: Vec<String>,
}

impl Verdict {
    pub fn read(written: &[u8]) -> Report {
        let Self { error, warning, missing } = serde_json::from_slice(written).unwrap_or_default();
        Report { error, result: warning, missing, ..Report::default() }
    }

    pub fn write(&self, mut report: impl io::Write) {
        // Nobody is left to tell if the worker has stopped reading.
        let _ = report.write_all(&serde_json::to_vec(self).unwrap_or_default());
    }

    pub fn into_error(self) -> String {
        self.error.unwrap_or_default()
    }
}

impl From<String> for Verdict {
    fn from(error: String) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

/// Waits for the request, and moves to the job's folder.
pub fn from_request(pipes: &mut Pipes, engine: Engine) -> Plan {
    overflow::report_as_error();
    // A forked process maps its code again page by page, which is better done before the request comes.
    let _ = syntax::outline(MAIN, SAMPLE);
    match receive(&mut pipes.request).map_err(Verdict::from).and_then(|job| plan(job, engine)) {
        Ok(program) => Plan::Run(program),
        Err(verdict) => {
            verdict.write(&pipes.report);
            Plan::Exit((verdict.error.is_some() || !verdict.missing.is_empty()).into())
        }
    }
}

fn receive(request: &mut impl Read) -> Result<Job, String> {
    let mut bytes = Vec::new();
    request.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    let mut decoder = Decoder::default();
    decoder.push(&bytes);
    decoder.pop().map_err(|error| error.to_string())?.ok_or_else(|| "the request was cut short".into())
}

fn plan(job: Job, engine: Engine) -> Result<Program, Verdict> {
    if let Some(cwd) = &job.cwd {
        std::env::set_current_dir(cwd).map_err(|error| format!("cannot start in {}: {error}", cwd.display()))?;
    }
    match job.mode {
        Mode::Run => program(job.code, engine),
        Mode::RunIfImportsExist => {
            let program = program(job.code, engine)?;
            let missing = imports::missing_packages(&program);
            if missing.is_empty() { Ok(program) } else { Err(Verdict { missing, ..Verdict::default() }) }
        }
        Mode::Typecheck => {
            let program = program(job.code, engine)?;
            let error = typecheck::check(&program).err();
            Err(Verdict { error, missing: imports::missing_packages(&program), warning: None })
        }
        Mode::CheckSnippet(name) => {
            let warning = snippets::check(&name, job.code, &current_folder()?)?;
            Err(Verdict { warning, ..Verdict::default() })
        }
    }
}

pub fn program(code: String, engine: Engine) -> Result<Program, Verdict> {
    let folder = current_folder()?;
    let main = Module { path: folder.join(MAIN).to_string_lossy().into_owned(), source: without_bom(code) };
    Ok(snippets::link(main, &folder, engine)?)
}

fn current_folder() -> Result<PathBuf, String> {
    std::env::current_dir().map_err(|error| format!("the job's folder is gone: {error}"))
}

pub fn read_source(path: &Path) -> io::Result<String> {
    Ok(without_bom(String::from_utf8_lossy(&std::fs::read(path)?).into_owned()))
}

fn without_bom(source: String) -> String {
    source.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(source)
}
