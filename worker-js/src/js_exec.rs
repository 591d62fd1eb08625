//! `js-exec`, the shell's command for the engine in force. It builds no walls: it runs inside a job's.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;

use crate::prepare::{self, Engine, Module, Program, Verdict};
use crate::{bun, quickjs};

pub const COMMAND: &str = "js-exec";
/// Names Bun where it is the engine.
pub const BUN_VARIABLE: &str = "HEIMDALL_BUN";

/// Runs TypeScript or JavaScript from an argument, a file or stdin.
#[derive(Parser)]
#[command(name = COMMAND, version)]
struct Arguments {
    /// The code to run
    #[arg(short, short_alias = 'e', long, allow_hyphen_values = true)]
    code: Option<String>,
    /// Accepted and ignored: modules and types always work
    #[arg(short, long, alias = "strip-types", action = clap::ArgAction::Count)]
    module: u8,
    /// The file (unless the code was given, and `-` for stdin), then the program's arguments
    #[arg(trailing_var_arg = true)]
    rest: Vec<String>,
}

enum Input {
    Code(String),
    File(String),
    Stdin,
}

pub fn main() -> ExitCode {
    let Arguments { code, mut rest, .. } = Arguments::parse();
    let input = match code {
        Some(code) => Input::Code(code),
        None if rest.is_empty() => Input::Stdin,
        None => Some(rest.remove(0)).filter(|file| file != "-").map_or(Input::Stdin, Input::File),
    };
    let outcome = match std::env::var_os(BUN_VARIABLE) {
        Some(bun) => Err(on_bun(Command::new(bun), &input, &rest).to_string()),
        None => on_quickjs(input, rest),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("{COMMAND}: {error}");
        ExitCode::FAILURE
    })
}

fn on_bun(mut bun: Command, input: &Input, arguments: &[String]) -> io::Error {
    bun.args(bun::IGNORE_LOCAL_SETTINGS);
    match input {
        // Bun answers empty code with its help.
        Input::Code(code) => bun.args(["-e", &format!("{code}\n"), "--"]),
        // A bare name could be one of Bun's subcommands.
        Input::File(file) => bun.arg(std::path::Path::new(".").join(file)),
        Input::Stdin => bun.arg("-"),
    };
    bun.args(arguments).exec()
}

fn on_quickjs(input: Input, arguments: Vec<String>) -> Result<ExitCode, String> {
    let inline = |code| prepare::program(code, Engine::QuickJs).map_err(Verdict::into_error);
    let (program, script) = match input {
        Input::Code(code) => (inline(code)?, None),
        Input::Stdin => {
            (inline(io::read_to_string(io::stdin()).map_err(|error| error.to_string())?)?, Some("-".into()))
        }
        Input::File(file) => {
            let unreadable = |error| format!("{file}: {error}");
            let path = std::fs::canonicalize(&file).map_err(unreadable)?;
            let source = prepare::read_source(&path).map_err(unreadable)?;
            let path = path.to_string_lossy().into_owned();
            (Program { main: Module { path: path.clone(), source }, snippets: vec![] }, Some(path))
        }
    };
    let arguments = script.into_iter().chain(arguments).collect();
    Ok(ExitCode::from(quickjs::Interpreter::new()?.run(&program, arguments, None) as u8))
}
