//! The folder that keeps output that did not fit a reply. Jobs can read it, and it drops its oldest files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Where the folder appears in the `namespaces` tier.
pub const OUTPUTS_INSIDE: &str = "/run/heimdall/outputs";

const MOST_FOLDER_BYTES: u64 = 512 << 20;
const MOST_FILE_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 200;

#[derive(Clone)]
pub struct Spills {
    pub host: PathBuf,
    /// The same folder, as jobs see it.
    pub inside: PathBuf,
}

pub(super) struct Spill {
    /// Gone once it is full or a write has failed.
    file: Option<File>,
    pub inside: PathBuf,
    pub kept: u64,
}

impl Spills {
    pub(super) fn create(&self, label: &str) -> io::Result<Spill> {
        let (file, path) =
            tempfile::Builder::new().prefix(&format!("{label}-")).suffix(".txt").tempfile_in(&self.host)?.keep()?;
        Ok(Spill { file: Some(file), inside: self.inside.join(path.file_name().unwrap_or_default()), kept: 0 })
    }

    pub(super) fn drop_oldest(&self) {
        drop_oldest(&self.host, MOST_FILES, MOST_FOLDER_BYTES);
    }
}

impl Spill {
    pub fn write(&mut self, bytes: &[u8]) {
        let fitting = &bytes[..bytes.len().min((MOST_FILE_BYTES - self.kept) as usize)];
        match self.file.as_mut().map(|file| file.write_all(fitting)) {
            Some(Ok(())) => self.kept += fitting.len() as u64,
            _ => self.file = None,
        }
    }
}

fn drop_oldest(folder: &Path, most_files: usize, most_bytes: u64) {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort_unstable();
    let mut total = 0;
    for (newer, (_, size, path)) in files.into_iter().rev().enumerate() {
        total += size;
        if newer >= most_files || total > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn the_oldest_files_go_first() {
        for (most_files, most_bytes, left) in [(9, 99, "abcd"), (3, 99, "bcd"), (9, 25, "cd")] {
            let folder = tempfile::tempdir().unwrap();
            for (age, name) in ["d", "c", "b", "a"].into_iter().enumerate() {
                let file = File::create(folder.path().join(name)).unwrap();
                file.set_len(10).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(age as u64)).unwrap();
            }
            drop_oldest(folder.path(), most_files, most_bytes);
            let found: String = "abcd".chars().filter(|name| folder.path().join(name.to_string()).exists()).collect();
            assert_eq!(found, left);
        }
    }
}
