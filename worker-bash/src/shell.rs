//! The host's bash as a runtime.

use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use heimdall_proto::{Installation, Job, Policy, Program, Wanted};
use heimdall_sandbox::{END_OF_CALL, Launch, REPORT_FD, REQUEST_FD, Runtime, find_program, installed_at};
use nix::sys::signal::Signal;

use crate::tools::{STAND_INS, db};

/// Passed in from wherever the server's `PATH` has them, even outside the system folders.
const DATA_TOOLS: [&str; 5] = ["jq", "yq", "sqlite3", "xan", "rg"];

/// Stands where a job's folder would, which is an absolute path.
const IN_SESSION: &str = "session";

fn built_in(name: &str) -> Option<Program> {
    let target = std::env::current_exe().ok().filter(|_| name == db::NAME || STAND_INS.contains(&name))?;
    Some(Program { name: name.to_owned(), target })
}

pub(crate) struct Bash;

impl Runtime for Bash {
    const PROGRAM: &'static str = "heimdall-worker-bash";
    const SESSION_INTERRUPT: Signal = Signal::SIGURG;

    fn locate(wanted: &Wanted) -> Result<Installation, String> {
        let program = find_program("bash", wanted).or_else(|| find_program("/bin/bash", wanted));
        let program = program.ok_or("bash was not found on the server's PATH; install your system's `bash` package")?;
        let shown = Command::new(&program).env_clear().args(["--norc", "-c", "echo $BASH_VERSION"]).output();
        let shown = shown.map_err(|error| format!("{} could not be started: {error}", program.display()))?;
        // A bash from conda or Homebrew loads its libraries from beside it.
        let libraries = program.canonicalize().ok().and_then(|real| Some(real.parent()?.parent()?.join("lib")));
        Ok(Installation {
            name: "bash".to_owned(),
            version: String::from_utf8_lossy(&shown.stdout).trim().to_owned(),
            readable: libraries.into_iter().filter(|folder| folder.join("libreadline.so").exists()).collect(),
            programs: DATA_TOOLS
                .iter()
                .filter_map(|name| installed_at(name, wanted).or_else(|| built_in(name)))
                .chain(built_in(db::NAME))
                .collect(),
            program,
            ..Installation::default()
        })
    }

    /// The shell starts at once and blocks reading its script. `eval` then treats it as `bash -c` would, line numbers
    /// included, but with no limit on its length.
    fn launch(policy: &Policy) -> Launch {
        let mut command = Command::new(&policy.runtime.program);
        // It borrows two of bash's own variables, so that the job finds no new ones.
        let script = format!(
            "IFS= read -r -d '' -u {REQUEST_FD} OLDPWD || exit; \
             if [[ $OLDPWD == {IN_SESSION} ]]; then unset OLDPWD; . \"$HEIMDALL_SUPPORT/session.bash\" '{END_OF_CALL}'; \
             while {{ __heimdall_next; }} 2>/dev/null; do eval -- \"$BASH_EXECUTION_STRING\" >&253 2>&254 251<&- 252>&- 253>&- 254>&-; \
             done; exit; fi; exec {REPORT_FD}>&-; \
             [[ -z $OLDPWD ]] || cd -- \"$OLDPWD\" || exit; unset OLDPWD; \
             BASH_EXECUTION_STRING=$(</dev/fd/{REQUEST_FD}); exec {REQUEST_FD}<&-; eval -- \"$BASH_EXECUTION_STRING\""
        );
        command.args(["--norc", "-c", &script]);
        Launch::Exec(command)
    }

    /// The folder to start in, a NUL, and the script. A session's request also has a mark and the script's length.
    fn request(job: Job) -> Result<Vec<u8>, String> {
        let parts = [job.cwd.as_ref().map_or(&[][..], |folder| folder.as_os_str().as_bytes()), job.code.as_bytes()];
        if parts.iter().any(|part| part.contains(&0)) {
            return Err(r"bash cannot read a NUL character in a script; write it with printf '\0'".to_owned());
        }
        let length = job.code.len().to_string();
        Ok(if job.in_session {
            [IN_SESSION.as_bytes(), parts[0], length.as_bytes(), parts[1]].join(&0)
        } else {
            parts.join(&0)
        })
    }

    fn support_files() -> &'static [(&'static str, &'static str)] {
        &[("session.bash", include_str!("session.bash"))]
    }
}
