use std::sync::Arc;
use std::time::UNIX_EPOCH;

use maud::html;

use super::{Section, clock};
use crate::ui::history::PastJob;

pub fn jobs(jobs: &[Arc<PastJob>]) -> Section {
    let item = |job: &Arc<PastJob>| {
        let first_line = job.code.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        html! {
            li data-key=(job.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()) {
                details.fold {
                    summary {
                        span.tag { (job.language) }
                        code.line { (format!("{first_line:.200}")) }
                        @if job.exit_code != 0 { span.tag.bad { "exit " (job.exit_code) } }
                        span.meta {
                            span { @if job.took.as_secs() == 0 { (job.took.as_millis()) " ms" } @else { (format!("{:.1} s", job.took.as_secs_f64())) } }
                            (clock(job.started))
                        }
                    }
                    @for (title, text) in [("Code", &job.code), ("Output", &job.stdout), ("Errors", &job.stderr), ("Notes", &job.notes)] {
                        @if !text.is_empty() { h3 { (title) } pre tabindex="0" { (text) } }
                    }
                }
            }
        }
    };
    Section {
        id: "jobs",
        title: "Recent jobs",
        about: "The last jobs that this server ran, newest first.",
        items: jobs.iter().map(item).collect(),
        when_empty: "No job has run yet.",
        footer: html! {},
    }
}
