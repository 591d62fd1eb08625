use std::sync::Arc;
use std::time::UNIX_EPOCH;

use maud::html;

use super::{Section, clock};
use crate::permissions::InForce;
use crate::ui::history::PastJob;

/// Hiding a shorter value, such as `true`, would garble unrelated text.
const SHORTEST_HIDDEN: usize = 6;

pub fn jobs(jobs: &[Arc<PastJob>], in_force: &InForce) -> Section {
    let variables = in_force.variables.iter().map(|(name, variable)| (name, variable.value.seen_by_jobs()));
    let passed = in_force.passed(None).map(|(name, value)| (name, value.as_str()));
    let values: Vec<_> = variables.chain(passed).filter(|(_, value)| value.len() >= SHORTEST_HIDDEN).collect();
    let hide = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("[{name}]")))
    };
    let item = |job: &Arc<PastJob>| {
        let code = hide(&job.code);
        let first_line = code.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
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
                    @for (title, text) in [("Code", code.clone()), ("Output", hide(&job.stdout)), ("Errors", hide(&job.stderr)), ("Notes", hide(&job.notes))] {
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
