//! Runs the real TypeScript compiler over a program.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use heimdall_proto::library::{COMPILER_VARIABLE, PACKAGES_VARIABLE};
use serde_json::json;

use super::Program;

const MOST_ERRORS: usize = 30;
const LONGEST_ERROR: usize = 1000;
/// An imported file cannot see the installed packages from where it lies, although it will when it runs.
const MODULE_NOT_FOUND: &str = "error TS2307:";
const HEIMDALL_TYPES: &str = r#"declare module "heimdall" {
  export function query<Row = Record<string, any>>(id: string, sql: string, params?: unknown[]): Promise<Row[]>;
  export class QueryError extends Error {}
}"#;

pub fn check(program: &Program) -> Result<(), String> {
    let tools = PathBuf::from(env::var_os(COMPILER_VARIABLE).ok_or("the TypeScript compiler is not installed")?);
    let cannot_run = |error: io::Error| format!("the TypeScript compiler could not be run: {error}");
    let folder = env::current_dir().map_err(cannot_run)?;
    let project = lay_out(program, &folder, &tools).map_err(cannot_run)?;
    let architecture = if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" };
    let output = Command::new(tools.join(format!("@typescript/typescript-linux-{architecture}/lib/tsc")))
        .args(["--project", ".", "--pretty", "false"])
        .current_dir(&project)
        .output()
        .map_err(cannot_run)?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() && !printed.contains("error TS") {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("the TypeScript compiler failed ({}): {complaint:.LONGEST_ERROR$}", output.status));
    }
    summarise(&errors(&printed, &project, &folder))
}

/// Writes the modules into a project in `TMPDIR`, beneath links that let it find packages as the program will.
fn lay_out(program: &Program, folder: &Path, tools: &Path) -> io::Result<PathBuf> {
    let outer = env::temp_dir().join("typecheck");
    let project = outer.join("project");
    fs::create_dir_all(&project)?;
    if let Some(packages) = env::var_os(PACKAGES_VARIABLE) {
        symlink(packages, outer.join("node_modules"))?;
    }
    symlink(folder.join("node_modules"), project.join("node_modules"))?;
    fs::write(project.join("heimdall.d.ts"), HEIMDALL_TYPES)?;
    let mut files = vec!["heimdall.d.ts".into()];
    for module in program.modules() {
        let name = Path::new(&module.path).file_name().unwrap_or_default();
        fs::write(project.join(name), &module.source)?;
        files.push(name.to_string_lossy());
    }
    let snippets = format!("{}/[snippet *", folder.display());
    let settings = json!({
        "files": files,
        "compilerOptions": {
            "noEmit": true, "strict": true, "skipLibCheck": true,
            // Plain JavaScript and packages without types are not errors.
            "noImplicitAny": false, "useUnknownInCatchVariables": false, "allowJs": true,
            "target": "esnext", "lib": ["esnext"], "module": "preserve", "moduleDetection": "force",
            "allowImportingTsExtensions": true, "resolveJsonModule": true,
            "rootDirs": [".", folder], "paths": { snippets: ["./[snippet *"] },
            "typeRoots": [tools.join("@types")], "types": ["bun"],
        },
    });
    fs::write(project.join("tsconfig.json"), settings.to_string())?;
    Ok(project)
}

/// Rewrites each `file(line,column): error …`, with the indented lines that follow it.
fn errors(printed: &str, project: &Path, folder: &Path) -> Vec<String> {
    let mut whole: Vec<String> = vec![];
    for line in printed.lines() {
        match whole.last_mut() {
            Some(error) if line.starts_with(' ') => error.extend(["\n", line]),
            _ => whole.push(line.to_owned()),
        }
    }
    let rewrite = |error: String| {
        let place = error.split_once("): ").and_then(|(place, message)| {
            let (file, position) = place.rsplit_once('(')?;
            Some((file, position.split_once(',')?, message))
        });
        let Some((file, (line, column), message)) = place else { return Some(error) };
        let path = project.join(file).canonicalize().unwrap_or_else(|_| file.into());
        let imported = path.strip_prefix(folder).ok();
        if imported.is_some() && message.starts_with(MODULE_NOT_FOUND) {
            return None;
        }
        let file = imported.unwrap_or(Path::new(file)).display();
        Some(format!("line {line} ({file}:{line}:{column}): {message:.LONGEST_ERROR$}"))
    };
    whole.into_iter().filter_map(rewrite).collect()
}

fn summarise(errors: &[String]) -> Result<(), String> {
    let heading = match errors.len() {
        0 => return Ok(()),
        1 => "1 type error".to_owned(),
        count if count <= MOST_ERRORS => format!("{count} type errors"),
        count => format!("{count} type errors, of which these are the first {MOST_ERRORS}"),
    };
    Err(format!("The code was not run: it has {heading}.\n{}", errors[..errors.len().min(MOST_ERRORS)].join("\n")))
}
