//! Links `// @use-snippet: name` to the snippet's module.
//!
//! Imports are added after the last line, where they work as well as anywhere and move no line or column.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use heimdall_proto::library::{SNIPPETS_VARIABLE, snippet_file};
use nom::Parser;
use nom::bytes::complete::tag;
use nom::character::complete::{char, space0};
use nom::combinator::rest;
use nom::sequence::preceded;

use super::syntax::{self, Export, Outline};
use super::{Engine, Module, Program, read_source};

const DIRECTIVE: &str = "@use-snippet";
const DEEPEST_CHAIN: usize = 100;

pub fn link(mut main: Module, folder: &Path, engine: Engine) -> Result<Program, String> {
    let mut linker = Linker::new(folder);
    if main.source.contains(DIRECTIVE) {
        match syntax::outline(&main.path, &main.source) {
            Ok(outline) => linker.add_imports(&mut main, &outline)?,
            // Bun is the judge of its own syntax, unless a snippet is needed.
            Err(_) if engine == Engine::Bun && !main.source.lines().any(is_directive) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Program { main, snippets: linker.modules })
}

/// Fails on a fault of the snippet itself. A fault in what it uses is a warning, since the next save may mend it.
pub fn check(name: &str, source: String, folder: &Path) -> Result<Option<String>, String> {
    let mut linker = Linker::new(folder);
    let mut module = Module { path: linker.path(name), source };
    let outline = syntax::outline(&module.path, &module.source)?;
    for used in directives(&outline) {
        snippet_file(used)?;
    }
    linker.chain.push(name.to_owned());
    let warning = linker.add_imports(&mut module, &outline).err();
    Ok(warning
        .or_else(|| outline.exports.is_empty().then(|| "it exports nothing, and only exports are visible".into())))
}

struct Linker<'a> {
    folder: &'a Path,
    modules: Vec<Module>,
    exports: HashMap<String, Vec<Export>>,
    /// The snippets being linked, outermost first.
    chain: Vec<String>,
}

impl<'a> Linker<'a> {
    fn new(folder: &'a Path) -> Self {
        Self { folder, modules: vec![], exports: HashMap::new(), chain: vec![] }
    }

    fn path(&self, name: &str) -> String {
        self.folder.join(format!("[snippet {name}].ts")).to_string_lossy().into_owned()
    }

    /// Imports only the names that the module uses and does not declare, so its own names always win.
    fn add_imports(&mut self, module: &mut Module, outline: &Outline) -> Result<(), String> {
        let mut providers = BTreeMap::new();
        let mut imports = String::from("\n;");
        for name in directives(outline) {
            self.load(name)?;
            let specifier = serde_json::Value::from(self.path(name));
            let _ = write!(imports, "import {specifier};");
            for export in self.exports[name].iter().filter(|export| outline.free.contains(&export.name)) {
                let wanted = &export.name;
                match providers.insert(wanted.clone(), name) {
                    None if export.is_default => _ = write!(imports, "import {wanted} from {specifier};"),
                    None => _ = write!(imports, "import {{ {wanted} }} from {specifier};"),
                    Some(other) if other == name => {}
                    Some(other) => {
                        return Err(format!(
                            "the snippets `{other}` and `{name}` both export `{wanted}`; use one of them, or rename it"
                        ));
                    }
                }
            }
        }
        module.source.push_str(&imports);
        Ok(())
    }

    fn load(&mut self, name: &str) -> Result<(), String> {
        if let Some(start) = self.chain.iter().position(|outer| outer == name) {
            let cycle = self.chain[start..].join(" -> ");
            return Err(format!("circular snippet dependency: {cycle} -> {name}; break the cycle with save_snippet"));
        }
        if self.exports.contains_key(name) {
            return Ok(());
        }
        if self.chain.len() >= DEEPEST_CHAIN {
            return Err(format!("snippets use each other more than {DEEPEST_CHAIN} deep, at `{name}`"));
        }
        let mut module = Module { path: self.path(name), source: self.read(name)? };
        let outline = syntax::outline(&module.path, &module.source)?;
        self.chain.push(name.to_owned());
        self.add_imports(&mut module, &outline)?;
        self.chain.pop();
        self.modules.push(module);
        self.exports.insert(name.to_owned(), outline.exports);
        Ok(())
    }

    fn read(&self, name: &str) -> Result<String, String> {
        let file = snippet_file(name)?;
        let library = std::env::var_os(SNIPPETS_VARIABLE).map(PathBuf::from);
        let source = library.ok_or(ErrorKind::NotFound.into()).and_then(|library| read_source(&library.join(file)));
        let user = self.chain.last().map(|user| format!(", which `{user}` uses,")).unwrap_or_default();
        source.map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                format!("the snippet `{name}`{user} was not found; list_snippets shows those that exist")
            }
            _ => format!("the snippet `{name}`{user} cannot be read: {error}"),
        })
    }
}

fn directives(outline: &Outline) -> impl Iterator<Item = &str> {
    outline.line_comments.iter().filter_map(|comment| directive(comment))
}

fn is_directive(line: &str) -> bool {
    line.split_once("//").is_some_and(|(_, comment)| directive(comment).is_some())
}

fn directive(comment: &str) -> Option<&str> {
    let opening = (space0::<_, ()>, tag(DIRECTIVE), space0, char(':'));
    preceded(opening, rest).parse(comment).ok().map(|(_, name)| name.trim())
}
