//! `execute_python`

mod imports;
mod pictures;

use std::sync::Arc;

use anyhow::Result;
use heimdall_proto::Job;
use serde::Deserialize;
use serde_json::json;

use super::execution::{job_reply, session_param, time_limit, timeout_param, where_code_runs};
use super::{Call, Effect, Kind, Reply, Tool};
use crate::jobs::{Language, Placement};
use crate::tenant::Tenant;

const DESCRIPTION: &str = "Run code in real CPython in a sandbox. Returns its output and the last expression's value; \
    matplotlib figures, and a final Pillow image, come back as pictures. Top-level await works. Globals are new in \
    each call, unless you name a session.";

#[derive(Deserialize)]
struct Arguments {
    code: String,
    timeout: Option<u64>,
    session: Option<String>,
}

pub(super) fn tool() -> Tool {
    Tool::new("execute_python", Effect::Destructive, DESCRIPTION, execute)
        .required("code", Kind::String, "")
        .param(timeout_param())
        .param(session_param("globals"))
        .can_run_in_background()
        .details(where_code_runs)
}

async fn execute(tenant: Arc<Tenant>, arguments: Arguments, call: Call) -> Result<Reply> {
    let timeout = time_limit(&tenant, arguments.timeout, tenant.config.limits.python_timeout)?;
    let imported = imports::scan(&arguments.code);
    // A command line runs one job, which gains nothing from a template.
    let preload = if call.whole_output { "" } else { imports::worth_preloading(&arguments.code, &imported) };
    let placement = Placement { preload, session: arguments.session };
    let job = Job { code: arguments.code, timeout: Some(timeout), ..Job::default() };
    let mut done = tenant.run_placed(Language::Python, job, &placement, &call).await?;

    let error = match &done.report.error {
        _ if done.succeeded() => None,
        Some(traceback) if !done.was_cut_short() => Some(traceback.clone()),
        _ if done.was_cut_short() => done.notes.first().cloned(),
        _ => Some(format!("The code exited with status {}.", done.ending.exit_code())),
    };
    let images = pictures::take(&mut done, !call.whole_output);
    let (stdout, stderr, result) = (&done.stdout, &done.stderr, &done.report.result);
    let facts =
        json!({"success": done.succeeded(), "stdout": stdout, "stderr": stderr, "result": result, "error": error});
    Ok(job_reply(&done, facts).with_images(images))
}
