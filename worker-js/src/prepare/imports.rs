//! Follows a program's imports, to find the packages that it lacks before any of it has run.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use heimdall_proto::library::PACKAGES_VARIABLE;

use super::{Program, read_source, syntax};

/// Imported files are parsed again when they run, so only this much of them is searched.
const SEARCH_BYTES: u64 = 256 << 10;
const EXTENSIONS: [&str; 7] = ["ts", "mts", "cts", "mjs", "js", "cjs", "json"];

/// Modules that need no package. Newer ones can only be imported with `node:`.
const BUILT_IN: &str = "assert async_hooks buffer bun child_process cluster console constants crypto dgram \
    diagnostics_channel dns domain events fs heimdall http http2 https inspector module net os path perf_hooks process \
    punycode querystring readline repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi \
    worker_threads zlib";

pub fn missing_packages(program: &Program) -> Vec<String> {
    let mut search = Search { missing: BTreeSet::new(), seen: HashSet::new(), files: vec![] };
    for module in program.modules() {
        search.scan(Path::new(&module.path), &module.source);
    }
    let mut budget = SEARCH_BYTES;
    while let Some(file) = search.files.pop() {
        let Some(left) = file.metadata().ok().and_then(|file| budget.checked_sub(file.len())) else { continue };
        budget = left;
        search.scan(&file, &read_source(&file).unwrap_or_default());
    }
    search.missing.into_iter().collect()
}

struct Search {
    missing: BTreeSet<String>,
    seen: HashSet<PathBuf>,
    files: Vec<PathBuf>,
}

impl Search {
    fn scan(&mut self, path: &Path, source: &str) {
        if !["import", "require", "from"].iter().any(|word| source.contains(word)) {
            return;
        }
        // A syntax error is the engine's to report.
        let (Ok(outline), Some(folder)) = (syntax::outline(&path.to_string_lossy(), source), path.parent()) else {
            return;
        };
        for specifier in &outline.imports {
            if specifier.starts_with(['.', '/']) {
                let code =
                    resolve_file(&folder.join(specifier)).filter(|file| oxc::span::SourceType::from_path(file).is_ok());
                self.files.extend(code.filter(|file| self.seen.insert(file.clone())));
            } else if let Some(package) = package_name(specifier).filter(|package| !is_installed(package, folder)) {
                self.missing.insert(package.to_owned());
            }
        }
    }
}

/// The file that an import of `path` means.
pub fn resolve_file(path: &Path) -> Option<PathBuf> {
    let with_extensions = |stem: PathBuf| EXTENSIONS.map(|extension| stem.with_added_extension(extension));
    // TypeScript has people import `./a.js` for `a.ts`.
    let typed = path.extension().and_then(|extension| extension.to_str()?.strip_suffix("js"));
    let typed = typed.map(|prefix| path.with_extension(format!("{prefix}ts")));
    let candidates = std::iter::once(path.to_owned()).chain(with_extensions(path.to_owned())).chain(typed);
    candidates.chain(with_extensions(path.join("index"))).find(|file| file.is_file())?.canonicalize().ok()
}

fn package_name(specifier: &str) -> Option<&str> {
    let slashes = usize::from(specifier.starts_with('@'));
    let name = specifier.match_indices('/').nth(slashes).map_or(specifier, |(end, _)| &specifier[..end]);
    let is_package =
        !name.is_empty() && !name.contains([':', '#']) && !BUILT_IN.split(' ').any(|module| module == name);
    is_package.then_some(name)
}

fn is_installed(package: &str, importer: &Path) -> bool {
    let shared = std::env::var_os(PACKAGES_VARIABLE).unwrap_or_default();
    let local = importer.ancestors().map(|folder| folder.join("node_modules"));
    std::env::split_paths(&shared).chain(local).any(|modules| modules.join(package).exists())
}
