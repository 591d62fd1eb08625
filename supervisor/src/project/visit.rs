//! What happens around each job or file change: before, the person's edits are shown; after, the job's are recorded.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use heimdall_proto::Job;

use super::{Live, Project, Staging};
use crate::files::blocking;
use crate::tenant::Tenant;
use crate::tools::Call;

/// One job's stay in the project.
#[derive(Default)]
pub struct Visit {
    /// Tells every server that the job is running.
    _running: Option<File>,
    notes: Vec<String>,
    /// Why the job has no project, or one that may be out of date.
    trouble: Option<String>,
}

impl Project {
    /// Whether code or a path seems to refer to the project. Each of its names holds this word.
    pub fn is_named_in(text: &str) -> bool {
        ["project", "PROJECT"].iter().any(|word| text.contains(word))
    }

    pub fn is_named_by(job: &Job) -> bool {
        job.in_session
            || Self::is_named_in(&job.code)
            || job.cwd.as_deref().and_then(Path::to_str).is_some_and(Self::is_named_in)
    }
}

impl Tenant {
    /// Brings the staged tree up to date. If the project is `needed`, this waits for it, and fails without it.
    pub async fn visit_project(&self, needed: bool, call: &Call) -> Result<Visit> {
        let Some(project) = &self.project else { return Ok(Visit::default()) };
        let (notes, trouble) = match self.sync_project(needed, call, Staging::take_notes).await {
            Ok(notes) => (notes, None),
            Err(error) if needed => return Err(error),
            Err(error) => (Vec::new(), Some(format!("The project was not ready for this job: {error:#}."))),
        };
        Ok(Visit { _running: project.site.running().begin().ok(), notes, trouble })
    }

    /// The first half of a visit, for the server's own work on files.
    pub async fn show_real_changes(&self, needed: bool, call: &Call) -> Result<()> {
        self.sync_project(needed, call, |_| Vec::new())
            .await
            .map(drop)
            .or_else(|error| if needed { Err(error) } else { Ok(()) })
    }

    async fn sync_project(
        &self,
        needed: bool,
        call: &Call,
        notes: fn(&mut Staging) -> Vec<String>,
    ) -> Result<Vec<String>> {
        let Some(live) = self.live_project(needed, call).await? else {
            anyhow::bail!(
                "the server is still {}. A call that names $PROJECT waits for that",
                self.project()?.progress
            );
        };
        if live.is_in_step() {
            return Ok(Vec::new());
        }
        blocking(move || live.locked(|staging| Ok(staging.sync().map(|()| notes(staging))?))).await
    }

    /// Records what was staged, while the real files still are what it started from.
    pub async fn record_project_changes(&self) {
        let live: Option<&Arc<Live>> = self.project.as_ref().and_then(|project| project.live.get());
        if let Some(live) = live.filter(|live| !live.is_in_step()).cloned() {
            // The next call tries again, and reports it.
            let _ = blocking(move || live.locked(|staging| Ok(staging.record_jobs()?))).await;
            self.permissions.changes.send_replace(());
        }
    }
}

impl Visit {
    /// Returns what the caller should be told.
    pub async fn end(mut self, tenant: &Tenant, job_complained: bool) -> Vec<String> {
        tenant.record_project_changes().await;
        self.notes.extend(self.trouble.filter(|_| job_complained));
        self.notes
    }
}
