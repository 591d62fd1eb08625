//! Bun's package manager, or npm where there is no Bun.

use std::path::{Path, PathBuf};
use std::{fs, io};

use heimdall_proto::{Installation, Wanted};
use heimdall_sandbox::find_program;

use super::requirement;
use super::settings::Settings;
use crate::packages::{Client, Folders, Requirement, Setup, command};

pub const BUN: &str = "bun";

/// They say what a set holds. Its files are linked anew from the cache, so no installer touches a set in use.
const MANIFESTS: [&str; 3] = ["package.json", "bun.lock", "package-lock.json"];

/// Bun has no command that downloads a package without its dependencies.
const FETCH_ARCHIVE: &str = include_str!("fetch_archive.ts");

pub struct Npm {
    tool: Tool,
    npmrc: String,
    names_registry: bool,
    setup: Setup,
}

enum Tool {
    Bun(PathBuf),
    Npm { node: PathBuf, script: PathBuf },
}

impl Npm {
    pub fn find(engine: &Installation, untrusted: Vec<PathBuf>) -> Result<Self, String> {
        let wanted = heimdall_sandbox::wanted(None, untrusted);
        let tool =
            Tool::find(engine, &wanted).ok_or("neither bun nor npm is on the server's PATH; install one of them")?;
        let settings = Settings::read(&wanted)?;
        let names_registry = settings.names_registry();
        let (npmrc, mut setup) = settings.for_installer()?;
        setup.programs.push(tool.installation());
        Ok(Self { tool, npmrc, names_registry, setup })
    }

    /// Enters `folder` as a project, with the user's settings in place.
    fn script(&self, folder: &str, commands: impl IntoIterator<Item = String>) -> String {
        let settings = command(["printf", "%s", &self.npmrc]);
        let commands = commands.into_iter().collect::<Vec<_>>().join("\n");
        format!(
            "{settings} > ~/.npmrc && cd {folder} || exit\n[[ -e package.json ]] || echo {{}} > package.json\n{commands}"
        )
    }

    fn run(&self, arguments: &[&str]) -> String {
        let program = match &self.tool {
            Tool::Bun(bun) => vec![bun.to_string_lossy()],
            Tool::Npm { node, script } => {
                let quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0"].map(Into::into);
                [node.to_string_lossy(), script.to_string_lossy()].into_iter().chain(quiet).collect()
            }
        };
        command(program.iter().map(AsRef::as_ref).chain(arguments.iter().copied()))
    }
}

impl Client for Npm {
    fn parse(&self, text: &str) -> Result<Requirement, String> {
        requirement::parse(text)
    }

    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn seed(&self, current: &Path, staging: &Path) -> io::Result<()> {
        let mut present = MANIFESTS.iter().filter(|name| current.join(name).is_file());
        present.try_for_each(|name| fs::copy(current.join(name), staging.join(name)).map(drop))
    }

    fn install_script(&self, wanted: &[Requirement], folders: &Folders) -> String {
        let cache = folders.cache.to_string_lossy();
        let mut arguments = vec!["add", "--ignore-scripts", "--save-exact"];
        arguments.extend(match self.tool {
            Tool::Bun(_) => vec!["--linker=hoisted", "--cache-dir", &cache],
            Tool::Npm { .. } => vec!["--cache", &cache],
        });
        arguments.push("--");
        arguments.extend(wanted.iter().map(|requirement| requirement.text.as_str()));
        let install = format!("{} && test -d node_modules", self.run(&arguments));
        self.script(&command([folders.staging.to_string_lossy()]), [install])
    }

    fn probe_script(&self) -> Option<String> {
        (!self.names_registry).then(|| self.script("~", [self.run(&["info", "typescript", "name"])]))
    }

    fn downloads_script(&self, wanted: &[Requirement]) -> String {
        let download = |Requirement { name, .. }: &Requirement| match self.tool {
            Tool::Bun(_) => {
                format!("{} \"$({})\"", self.run(&["-e", FETCH_ARCHIVE]), self.run(&["info", name, "dist.tarball"]))
            }
            Tool::Npm { .. } => self.run(&["cache", "add", name]),
        };
        self.script("~", wanted.iter().map(download))
    }
}

impl Tool {
    fn find(engine: &Installation, wanted: &Wanted) -> Option<Self> {
        if engine.name == BUN {
            return Some(Self::Bun(engine.program.clone()));
        }
        let real = |name| find_program(name, wanted)?.canonicalize().ok();
        // A version manager's shim is not the script itself, and could not work in a job.
        let script = real("npm").filter(|script| script.ends_with("bin/npm-cli.js"));
        script.zip(real("node")).map(|(script, node)| Self::Npm { node, script }).or_else(|| real(BUN).map(Self::Bun))
    }

    fn installation(&self) -> Installation {
        let grandparent = |path: &Path| path.ancestors().nth(2).unwrap_or(path).to_owned();
        let (name, program, readable) = match self {
            Self::Bun(bun) => (BUN, bun, vec![]),
            Self::Npm { node, script } => ("npm", node, vec![grandparent(script), grandparent(node).join("lib")]),
        };
        Installation { name: name.to_owned(), program: program.clone(), readable, ..Installation::default() }
    }
}
