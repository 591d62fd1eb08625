//! A permission on a host file or folder, limited to what the kernel can enforce exactly.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heimdall_proto::{Access, Mount};
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag};
use nom::character::complete::char;
use nom::combinator::{all_consuming, opt, recognize};
use nom::{IResult, Parser};

use super::permission::is_visible;

#[derive(Clone, Debug, PartialEq)]
pub struct FileRule {
    pub path: PathBuf,
    /// Everything beneath a folder, as opposed to one file.
    beneath: bool,
    pub write: bool,
}

impl FileRule {
    pub fn new(pattern: &str, operations: &[String]) -> Result<Self, String> {
        if pattern.len() > libc::PATH_MAX as usize || !pattern.chars().all(is_visible) {
            return Err("a path must be shorter than 4096 bytes, with no control characters".to_owned());
        }
        let fixed = recognize((opt(char('~')), char('/'), opt(is_not("*?[{"))));
        let parsed: IResult<&str, _> =
            all_consuming((fixed, opt(alt((tag("**/*"), tag("**"), tag("*")))))).parse(pattern);
        let Some((_, (path, star))) = parsed.ok().filter(|(_, (path, star))| star.is_none() || path.ends_with('/'))
        else {
            return Err(format!(
                "the kernel cannot enforce exactly {pattern:?}; name one file by its absolute path, or everything \
                 beneath a folder as /folder/*"
            ));
        };
        let path = match path.strip_prefix("~/") {
            Some(rest) => std::env::home_dir().ok_or("there is no home folder for ~ to stand for")?.join(rest),
            None => path.into(),
        };
        let has = |name: &str| operations.iter().any(|operation| operation.eq_ignore_ascii_case(name));
        let known = |operation: &String| matches!(operation.to_ascii_lowercase().as_str(), "read" | "write");
        if !has("read") || !operations.iter().all(known) {
            return Err("`operations` is [read] or [read, write]; jobs can always read what they can write".to_owned());
        }
        Ok(Self { path: path.components().collect(), beneath: star.is_some(), write: has("write") })
    }

    /// The same rule on the real path, which is what a person is shown and what is enforced.
    pub fn resolved(&self) -> Result<Self, String> {
        let shown = self.path.display();
        let path = self.path.canonicalize().map_err(|error| format!("{shown} cannot be granted: {error}"))?;
        // A link may lead to a name that would read as a pattern, or hide part of itself.
        if !path.to_str().is_some_and(|path| path.chars().all(|c| is_visible(c) && !"*?[{".contains(c))) {
            return Err(format!("{shown} leads to a path with special characters in it, which cannot be granted"));
        }
        let rule = Self { path, ..*self };
        match (rule.identity(), self.beneath) {
            (Some(_), _) => Ok(rule),
            (None, false) if rule.path.is_dir() => {
                Err(format!("{shown} is a folder; for all beneath it, write {shown}/*"))
            }
            (None, false) => Err(format!("{shown} is not a regular file")),
            (None, true) => Err(format!("{shown} is not a folder; for the one file, leave off the /*")),
        }
    }

    /// The inode, if the path is still of the kind that was granted and no link has taken the place of any part of it.
    pub fn identity(&self) -> Option<u64> {
        let found = self.path.canonicalize().ok().filter(|real| *real == self.path)?.metadata().ok()?;
        (if self.beneath { found.is_dir() } else { found.is_file() }).then(|| found.ino())
    }

    pub fn mount(&self) -> Mount {
        Mount::new(&self.path, if self.write { Access::Write } else { Access::Read })
    }

    pub fn reaches(&self, path: &Path) -> bool {
        if self.beneath { path.starts_with(&self.path) } else { path == self.path }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.reaches(&other.path) && (self.beneath || !other.beneath) && (self.write || !other.write)
    }

    pub fn pattern(&self) -> String {
        let path = if self.beneath { self.path.join("*") } else { self.path.clone() };
        path.to_string_lossy().into_owned()
    }

    pub fn operations(&self) -> Vec<String> {
        ["read"].into_iter().chain(self.write.then_some("write")).map(str::to_owned).collect()
    }
}

impl fmt::Display for FileRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.write { "Read and write" } else { "Read" };
        write!(f, "{verb} {} {}", if self.beneath { "everything beneath" } else { "the file" }, self.path.display())
    }
}
