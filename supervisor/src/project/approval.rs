//! A commit that waits for a person.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::{Error, Result};

use super::entry::Time;
use super::review::{Review, list, shown_path};
use super::{Outdated, Staging};
use crate::permissions::approvals::{Duration, Pending, Proposal};
use crate::tenant::Tenant;

struct Commit {
    tenant: Weak<Tenant>,
    named: Vec<PathBuf>,
    review_id: String,
    written: Vec<Time>,
    summary: String,
}

/// Asks for exactly the changes of `review`, which is that of `named`.
pub fn ask(tenant: &Arc<Tenant>, named: Vec<PathBuf>, review: &Review) -> Result<Arc<Pending>> {
    review.refuse_conflicts()?;
    let (project, review_id) = (tenant.project()?.site.real.display(), review.id());
    let mut lines = vec![format!("Commit {} to {project}, as review {review_id}.", review.summary())];
    let files = list(review.files().map(|(change, kind)| format!("{kind} {}", shown_path(&change.path))));
    lines.extend((!files.is_empty()).then(|| format!("Files: {files}.")));
    lines.extend(review.remarks());
    lines.push(match list(review.ignored_but_named.iter().map(|path| shown_path(path))) {
        ignored if ignored.is_empty() => "`heimdall project diff` and the web page show the changes.".to_owned(),
        ignored => format!(
            "Look closely: this takes files that git ignores, which the web page does not show. \
             `heimdall project diff PATH` shows them only by name: {ignored}."
        ),
    });
    let (written, summary) = (review.written.clone(), lines.join("\n"));
    let commit = Commit { tenant: Arc::downgrade(tenant), named, review_id, written, summary };
    tenant.permissions.approvals.ask(Box::new(commit)).map_err(Error::msg)
}

impl Commit {
    fn commit(&self, staging: &mut Staging) -> Result<String> {
        // The person reads the diff apart from the request. A job could show them other text, and then put this back.
        anyhow::ensure!(staging.review(&self.named)?.written == self.written, Outdated);
        staging.commit(&self.named, Some(&self.review_id))
    }

    fn apply(&self) -> Result<()> {
        let tenant = self.tenant.upgrade().ok_or_else(|| Error::msg("the server is exiting"))?;
        tenant.project()?.with_staging(|staging| match self.commit(staging) {
            Err(error) if error.is::<Outdated>() => {
                let review = staging.review(&self.named)?;
                anyhow::ensure!(!review.changes.is_empty(), "{error}: nothing is left to commit");
                let request = ask(&tenant, self.named.clone(), &review)?;
                anyhow::bail!("{error}. Look at them again; the new request is {}", request.id)
            }
            committed => committed.map(drop),
        })
    }
}

impl Proposal for Commit {
    fn kind(&self) -> &'static str {
        "Commit"
    }

    fn summary(&self) -> String {
        self.summary.clone()
    }

    fn reason(&self) -> Option<&str> {
        None
    }

    fn has_duration(&self) -> bool {
        false
    }

    fn carry_out(&self, _: Duration) -> Result<(), String> {
        self.apply().map_err(|error| format!("{error:#}"))
    }
}
