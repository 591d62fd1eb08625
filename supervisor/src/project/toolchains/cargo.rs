//! A `CARGO_HOME` for jobs. Cargo must be able to write to it, so it is made of links into the person's caches.

use std::io;
use std::path::Path;

use rustix::fs::symlinkat;

use crate::project::entry::is_folder;
use crate::project::tree::{Owner, Tree};

/// Each cache, with how many levels of it are real folders. Below those, cargo only adds whole entries.
const CACHES: [(&str, usize); 3] = [("registry/index", 8), ("registry/cache", 1), ("registry/src", 1)];
/// Where packages come from decides which cache is used. Other settings can hold tokens, or name host programs.
const SOURCE_KEYS: [&str; 3] = ["replace-with", "registry", "index"];

/// Jobs may have changed `private` in any way, so nothing in it is followed.
pub(super) fn furnish(private: &Path, persons: &Path) -> io::Result<()> {
    std::fs::create_dir_all(private)?;
    let (ours, theirs) = (Tree::open(private, Owner::Jobs)?, Tree::open(persons, Owner::Person)?);
    let make_folder = |path: &Path| is_folder(ours.stamp(path).ok().flatten()) || ours.make_folder(path, 0o755).is_ok();
    let mut waiting = Vec::from_iter(CACHES.map(|(cache, levels)| (Path::new(cache).to_owned(), levels)));
    make_folder("registry".as_ref());
    while let Some((folder, levels)) = waiting.pop().filter(|(folder, _)| make_folder(folder)) {
        let (wanted, present) = (theirs.list(&folder)?, ours.list(&folder)?);
        // Cargo removes old entries, and a link to one would keep jobs from fetching it again.
        for (path, _) in present.iter().filter(|(path, _)| !wanted.contains_key(*path)) {
            if ours.target(path).is_ok_and(|target| target == persons.join(path).as_os_str().as_encoded_bytes()) {
                ours.remove(path)?;
            }
        }
        for (path, stamp) in wanted {
            if stamp.is_folder() && levels > 0 {
                waiting.push((path, levels - 1));
            } else if !present.contains_key(&path) {
                let _ = ours.at(&path, |parent, name| symlinkat(persons.join(&path), parent, name));
            }
        }
    }
    let settings = ["config.toml", "config"].iter().find_map(|name| std::fs::read_to_string(persons.join(name)).ok());
    let unfinished = tempfile::NamedTempFile::new_in(private.parent().unwrap_or(private))?;
    std::fs::write(&unfinished, sources(&settings.unwrap_or_default()))?;
    Ok(unfinished.persist(private.join("config.toml")).map(drop)?)
}

/// The settings that say where packages come from, less any address that could hold a password.
fn sources(settings: &str) -> String {
    let (settings, mut kept) = (settings.parse::<toml::Table>().unwrap_or_default(), String::new());
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    for section in ["source", "registries"] {
        for (name, entry) in settings.get(section).and_then(toml::Value::as_table).into_iter().flatten() {
            for (key, value) in SOURCE_KEYS.iter().filter_map(|key| Some((key, entry.get(key)?.as_str()?))) {
                if ![name, value].iter().any(|text| text.contains(['@', '?'])) {
                    kept += &format!("{section}.{}.{key} = {}\n", quoted(name), quoted(value));
                }
            }
        }
    }
    kept
}
