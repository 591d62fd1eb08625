//! `heimdall project diff|commit|reset|undo`. Running one of these is the person's consent.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Global, print};
use crate::control::{Command, tell_all};
use crate::files::blocking;
use crate::project::review::{Detail, Review, visible};
use crate::project::{Project, Staging};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the staged changes as a diff that `git apply` takes.
    Diff(Paths),
    /// Apply the staged changes to the real project. On a terminal, it shows them and asks first.
    Commit {
        #[command(flatten)]
        paths: Paths,
        /// Only if the changes are still those that `diff` showed under this id.
        #[arg(long, value_name = "ID")]
        review: Option<String>,
    },
    /// Drop the staged changes.
    Reset(Paths),
    /// Take back the last commit or reset.
    Undo,
}

#[derive(clap::Args)]
pub struct Paths {
    /// Files or folders, relative to the project. All if none is given.
    paths: Vec<PathBuf>,
}

pub async fn run(global: &Global, action: Action) -> Result<ExitCode> {
    let tenant = global.tenant()?;
    blocking(move || {
        let project = tenant.project()?;
        let named =
            |Paths { paths }: Paths| paths.iter().map(|path| project.site.relative(path)).collect::<Result<Vec<_>>>();
        let done = match action {
            Action::Diff(paths) => return show(project, &named(paths)?).map(|_| ExitCode::SUCCESS),
            Action::Commit { paths, review } => commit(project, &named(paths)?, review),
            Action::Reset(paths) => {
                named(paths).and_then(|named| project.with_staging(|staging| staging.reset(&named)))
            }
            Action::Undo => project.with_staging(Staging::undo),
        }?;
        // So that an open page shows it.
        tell_all(&tenant.folder, &Command::Reload);
        print(&done).map(|()| ExitCode::SUCCESS)
    })
    .await
}

fn commit(project: &Project, named: &[PathBuf], mut seen: Option<String>) -> Result<String> {
    if seen.is_none() && io::stdin().is_terminal() {
        let review = show(project, named)?;
        review.refuse_conflicts()?;
        if !review.changes.is_empty() {
            eprint!("Apply this to {}? [y/N] ", project.site.real.display());
            let mut answer = String::new();
            io::stdin().read_line(&mut answer)?;
            ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was committed");
        }
        seen = Some(review.id());
    }
    project.with_staging(|staging| staging.commit(named, seen.as_deref()))
}

fn show(project: &Project, named: &[PathBuf]) -> Result<Review> {
    // Through a file, so that a pager that waits does not hold the project's lock.
    let (mut diff, for_eyes) = (io::BufWriter::new(tempfile::tempfile()?), io::stdout().is_terminal());
    let review = project.with_staging(|staging| {
        let review = staging.review(named)?;
        // A file's own escape codes could wipe lines from the screen.
        let write = |text: &str| {
            if for_eyes { diff.write_all(visible(text).as_bytes()) } else { diff.write_all(text.as_bytes()) }
        };
        review.write(staging, if for_eyes { Detail { binary: 0, ..Detail::FULL } } else { Detail::FULL }, write)?;
        Ok(review)
    })?;
    let mut diff = diff.into_inner()?;
    io::Seek::rewind(&mut diff)?;
    match io::copy(&mut diff, &mut io::stdout()).and_then(|_| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ if review.changes.is_empty() => eprintln!("No changes are staged."),
        _ => eprintln!("Staged: {}, as review {}.", review.summary(), review.id()),
    }
    Ok(review)
}
