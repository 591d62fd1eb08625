//! Chooses the engine and finds it on the host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use heimdall_proto::{Installation, Program, Wanted};

use crate::{bun, js_exec, quickjs};

pub const BUN: &str = "bun";
const QUICKJS: &str = "quickjs";

pub const HOW_TO_GET_BUN: &str =
    "install Bun (`npm install -g bun`), put it on the server's PATH and leave `js.engine` at `auto`";

pub fn engine(wanted: &Wanted) -> Result<Installation, String> {
    let worker = std::env::current_exe().map_err(|error| format!("the worker cannot find its own program: {error}"))?;
    let find_bun = || heimdall_sandbox::find_program(BUN, wanted);
    let bun = match wanted.setting.as_deref().unwrap_or("auto") {
        "auto" => find_bun(),
        BUN => Some(find_bun().ok_or_else(|| format!("Bun was not found; {HOW_TO_GET_BUN}"))?),
        QUICKJS => None,
        other => return Err(format!("`{other}` is not a JavaScript engine; use auto, bun or quickjs")),
    };
    let mut installation = match bun {
        Some(found) => real_bun(&found, wanted)?,
        None => Installation {
            name: QUICKJS.into(),
            version: quickjs::version(),
            program: worker.clone(),
            ..Installation::default()
        },
    };
    installation.programs.push(Program { name: js_exec::COMMAND.into(), target: worker });
    Ok(installation)
}

/// Asks Bun where it is, because what is on `PATH` may be a version manager's shim, which cannot work in a job.
fn real_bun(found: &Path, wanted: &Wanted) -> Result<Installation, String> {
    let broken = |cause: &str| {
        format!("{} does not run ({}); reinstall Bun, or set `js.engine` to `quickjs`", found.display(), cause.trim())
    };
    let output = Command::new(found)
        .args(bun::IGNORE_LOCAL_SETTINGS)
        .args(["--print", r"Bun.version + '\n' + process.execPath"])
        .env_clear()
        // BUN_OPTIONS can name a preload.
        .envs(wanted.env.iter().filter(|(name, _)| *name != "BUN_OPTIONS"))
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| broken(&error.to_string()))?;
    let answer = String::from_utf8_lossy(&output.stdout);
    let Some((version, program)) = answer.trim_end().split_once('\n').filter(|_| output.status.success()) else {
        return Err(broken(&format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr))));
    };
    let program = PathBuf::from(program);
    let env = [
        (js_exec::BUN_VARIABLE, program.to_string_lossy().as_ref()),
        // The cache would be in HOME, which is wiped after each job.
        ("BUN_RUNTIME_TRANSPILER_CACHE_PATH", "0"),
        // For code that is not on disk, a logged error would quote the wrong lines.
        ("BUN_DISABLE_TRANSPILED_SOURCE_CODE_PREVIEW", "1"),
        // No crash reports are uploaded.
        ("DO_NOT_TRACK", "1"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    Ok(Installation {
        name: BUN.into(),
        version: version.into(),
        readable: vec![program.clone()],
        programs: vec![Program { name: BUN.into(), target: program.clone() }],
        env: env.into(),
        program,
        ..Installation::default()
    })
}
