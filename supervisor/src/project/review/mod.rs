//! The list of changes that a person reviews and a commit applies, whichever way they were staged.

mod asked;
mod hazards;
mod patch;
mod readable;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub use self::asked::Asked;
pub use self::patch::Detail;
pub use self::text::{count, list, shown_path, visible};
use super::Site;
use super::commit::UNFINISHED;
use super::content::{Digest, SMALL};
use super::entry::{Kind, Stamp, is_folder};
use super::git::{self, Ignores};
use super::stage::{Base, Shown, Side, Stage, TOP};
use super::tree::{Tree, is_too_long, slipped_away};

/// All that a commit carries over of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub kind: Kind,
    pub mode: u32,
    pub digest: Digest,
}

pub struct Change {
    pub path: PathBuf,
    /// What the real project has now.
    pub old: Option<Stamp>,
    pub new: Option<Version>,
    /// Why it cannot be applied.
    pub conflict: Option<&'static str>,
    /// Why it deserves a closer look.
    pub hazard: Option<&'static str>,
    /// An earlier name of the same large file. It is read once, as more names cost a job nothing.
    same_as: Option<PathBuf>,
}

#[derive(Default)]
pub struct Review {
    /// Folders too, parents first.
    pub changes: Vec<Change>,
    /// How many changed files git ignores, by the path that a pattern matched.
    pub ignored: BTreeMap<PathBuf, usize>,
    /// Ignored paths that are among the changes because they were named. A review of everything lacks them.
    pub ignored_but_named: BTreeSet<PathBuf>,
    /// Whether anything of git's own is staged, beyond its index.
    pub git: bool,
    /// FIFOs and sockets.
    pub skipped: Vec<PathBuf>,
    /// Entries whose paths are too long to name. What they hold is not known.
    pub too_long: Vec<PathBuf>,
    /// The paths that were asked for and hold no change.
    pub unmatched: Vec<PathBuf>,
    /// As [`Site::command`].
    pub command: String,
}

/// A touched path where jobs see something else than the real project has.
struct Difference {
    base: Base,
    old: Option<Stamp>,
    new: Option<Stamp>,
}

/// By inode, the first name of each large file that has several, and what was found there.
type Linked = HashMap<u64, (PathBuf, Version)>;

const CHANGED_MEANWHILE: &str = "it was changed outside after the job's version began";
const IN_THE_WAY: &str = "something else in the real project is in its way";
const CLOSED: &str = "its real folder cannot be entered, and may hold a file of that name";
const UNREADABLE: &str = "the real file cannot be read, so it could not be put back";
const WOULD_BE_UNREADABLE: &str = "its mode keeps its owner from reading it, so the commit could not be undone";

impl Version {
    pub fn of(tree: &Tree, path: &Path, stamp: Stamp) -> io::Result<Self> {
        let digest = if stamp.has_content() { tree.digest(path, stamp.kind)? } else { Digest::default() };
        Ok(Self { kind: stamp.kind, mode: stamp.mode, digest })
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }
}

impl Change {
    /// `None` if no file is involved.
    pub fn kind(&self) -> Option<&'static str> {
        match (self.old.is_some_and(|old| !old.is_folder()), self.new.is_some_and(|new| !new.is_folder())) {
            (true, true) => Some("modified"),
            (true, false) => Some("deleted"),
            (false, true) => Some("added"),
            (false, false) => None,
        }
    }

    /// Whether it leaves a folder that anyone may write to.
    pub fn opens_folder(&self) -> bool {
        self.new.is_some_and(|new| new.is_folder() && new.mode & 0o002 != 0)
    }

    fn makes_folder(&self) -> bool {
        self.new.is_some_and(|new| new.is_folder())
    }
}

impl Review {
    /// The changes at and beneath `named`, or all if that is empty. The project's stage comes first.
    pub fn of(site: &Site, stages: &[Stage], named: &[PathBuf]) -> io::Result<Self> {
        let mut review = Self { command: site.command.clone(), ..Self::default() };
        let mut differences = review.differences(stages, named)?;
        let holds_change = |named: &PathBuf| {
            differences.range(named.clone()..).next().is_some_and(|(path, _)| path.starts_with(named))
        };
        review.unmatched =
            named.iter().filter(|named| named.parent().is_some() && !holds_change(named)).cloned().collect();
        let Some(stage) = stages.first() else { return Ok(review) };
        let left_out = review.leave_out_ignored(stages, named, &mut differences);
        let (mut changes, mut linked) = (BTreeMap::new(), Linked::new());
        for (path, difference) in differences {
            match change(stage, &path, difference, &mut linked) {
                Err(error) if slipped_away(&error) => {}
                change => drop(changes.insert(path, change?)),
            }
        }
        fit_folders(stage, &mut changes, &left_out)?;
        review.changes = changes.into_values().collect();
        for change in &mut review.changes {
            change.hazard = hazards::of(site, stage, change);
        }
        Ok(review)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Change, &'static str)> {
        self.changes.iter().filter_map(|change| Some((change, change.kind()?)))
    }

    pub fn conflicts(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.conflict.is_some())
    }

    /// The same exactly when a commit would do the same.
    pub fn id(&self) -> String {
        id_of(&self.changes)
    }

    fn differences(&mut self, stages: &[Stage], named: &[PathBuf]) -> io::Result<BTreeMap<PathBuf, Difference>> {
        let mut differences = BTreeMap::new();
        for (index, stage) in stages.iter().enumerate() {
            for (path, base) in stage.touched(Path::new(TOP)) {
                if index > 0 || stage.subject.git.root_of(&path).is_some() {
                    self.git =
                        self.git || (!git::is_index(&path) && !stage.is_unchanged(&path, stage.look(&path)?, base));
                } else if is_among(named, &path) {
                    let (shown, old) = (look_opened(stage, &path)?, stage.real_stamp(&path)?);
                    if is_too_long(&path) {
                        self.too_long.push(path);
                    } else if shown.own().is_some_and(|own| !own.is_plain()) {
                        self.skipped.push(path);
                    } else if !stage.is_unchanged(&path, shown, base) && !stage.matches_real(&path, shown, old) {
                        differences.insert(path, Difference { base, old, new: shown.own() });
                    }
                }
            }
        }
        Ok(differences)
    }

    /// Returns what it took out.
    fn leave_out_ignored(
        &mut self,
        stages: &[Stage],
        named: &[PathBuf],
        differences: &mut BTreeMap<PathBuf, Difference>,
    ) -> BTreeSet<PathBuf> {
        let (mut staged, mut real) = (Ignores::new(stages, Side::Staged), Ignores::new(stages, Side::Real));
        let mut matched = BTreeMap::new();
        for (path, Difference { old, new, .. }) in differences.iter() {
            let is_folder = is_folder(new.or(*old));
            // A job that has wiped the tree has wiped the rules too, and must not take the person's `.env` with it.
            let top =
                staged.matched(path, is_folder).or_else(|| real.matched(path, is_folder).filter(|_| new.is_none()));
            matched.extend(top.map(|top| (path.clone(), top)));
        }
        let tracked = staged.tracked(matched.keys());
        matched.retain(|path, _| !tracked.contains(path));
        matched.retain(|path, top| {
            let asked_for = named.iter().find(|it| path.starts_with(it) && it.starts_with(&*top));
            self.ignored_but_named.extend(asked_for.cloned());
            asked_for.is_none()
        });
        for (path, top) in &matched {
            if differences.remove(path).is_some_and(|it| it.old.iter().chain(&it.new).any(Stamp::has_content)) {
                *self.ignored.entry(top.clone()).or_default() += 1;
            }
        }
        matched.into_keys().collect()
    }
}

pub fn id_of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> String {
    let mut digest = Sha256::new();
    for Change { path, old, new, .. } in changes {
        let mut bytes = Vec::new();
        let _ = heimdall_proto::encode(&(path.as_os_str(), old, new), &mut bytes);
        digest.update(bytes);
    }
    hex::encode(&digest.finalize()[..16])
}

fn is_among(named: &[PathBuf], path: &Path) -> bool {
    named.is_empty() || named.iter().any(|named| path.starts_with(named))
}

/// A folder that arrived closed to its owner would hide its entries from the rest of the commit, and from undo.
fn look_opened(stage: &Stage, path: &Path) -> io::Result<Shown> {
    match stage.look(path)? {
        Shown::Own(own) if own.is_folder() && own.mode & 0o500 != 0o500 => {
            // A mode that the real folder has too is no change, and stays.
            if stage.real_stamp(path)? != Some(own) {
                stage.own().set_folder_mode(path, own.mode | 0o500)?;
            }
            stage.look(path)
        }
        shown => Ok(shown),
    }
}

fn change(stage: &Stage, path: &Path, difference: Difference, linked: &mut Linked) -> io::Result<Change> {
    let Difference { base, old, new } = difference;
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    let conflict = match stage.real.stamp(path)? {
        _ if path.ends_with(UNFINISHED) => Some("a commit needs that name for its own use"),
        Some(special) if !special.is_plain() => Some(IN_THE_WAY),
        None if path.parent().is_some_and(|parent| stage.real.is_closed(parent)) => Some(CLOSED),
        Some(real) if real.kind == Kind::File && stage.real.open_file(path).is_err_and(is_refused) => Some(UNREADABLE),
        _ if new.is_some_and(|new| new.kind == Kind::File && new.mode & 0o400 == 0) => Some(WOULD_BE_UNREADABLE),
        _ if stage.real_is(path, old, base, true) => None,
        _ => Some(CHANGED_MEANWHILE),
    };
    let inode = new.filter(|new| new.has_other_names && new.size > SMALL).map(|new| new.inode);
    let (same_as, known) = inode.and_then(|inode| linked.get(&inode).cloned()).unzip();
    let new = new.map(|new| known.map_or_else(|| Version::of(stage.own(), path, new), Ok)).transpose()?;
    if let Some((inode, new)) = inode.zip(new) {
        linked.entry(inode).or_insert_with(|| (path.to_owned(), new));
    }
    Ok(Change { path: path.to_owned(), old, new, conflict, hazard: None, same_as })
}

/// Makes the folders agree with the files that are taken and those that are left out.
fn fit_folders(stage: &Stage, changes: &mut BTreeMap<PathBuf, Change>, left_out: &BTreeSet<PathBuf>) -> io::Result<()> {
    let beneath = |folder: &Path| (std::ops::Bound::Excluded(folder.to_owned()), std::ops::Bound::Unbounded);
    for path in Vec::from_iter(changes.keys().rev().cloned()) {
        let has_inside = |next: Option<&PathBuf>| next.is_some_and(|next| next.starts_with(&path));
        let change = &changes[&path];
        let holds_only_ignored = has_inside(left_out.range(beneath(&path)).next())
            && !has_inside(changes.range(beneath(&path)).next().map(|(path, _)| path));
        let is_deleted = |child: &PathBuf| changes.get(child).is_some_and(|child| child.new.is_none());
        let keeps_entries =
            is_folder(change.old) && !change.makes_folder() && !stage.real.list(&path)?.keys().all(is_deleted);
        if (change.old.is_none() && change.makes_folder() && holds_only_ignored)
            || (keeps_entries && change.new.is_none())
        {
            changes.remove(&path);
        } else if keeps_entries {
            changes.entry(path).and_modify(|change| change.conflict = Some(IN_THE_WAY));
        }
    }
    // A file that was chosen alone, or is tracked in an ignored folder, brings the folders that lead to it.
    let mut arriving = Vec::from_iter(changes.values().filter(|it| it.new.is_some()).map(|it| it.path.clone()));
    while let Some(path) = arriving.pop() {
        let Some(parent) = path.parent().filter(|parent| !changes.get(*parent).is_some_and(Change::makes_folder))
        else {
            continue;
        };
        let old = stage.real_stamp(parent)?;
        match (stage.base(parent), stage.look(parent)?) {
            _ if is_folder(old) => {}
            (Some(base), Shown::Own(new)) if new.is_folder() => {
                let folder = change(stage, parent, Difference { base, old, new: Some(new) }, &mut Linked::new())?;
                changes.insert(parent.to_owned(), folder);
                arriving.push(parent.to_owned());
            }
            _ => drop(changes.entry(path.clone()).and_modify(|change| change.conflict = Some(IN_THE_WAY))),
        }
    }
    Ok(())
}
