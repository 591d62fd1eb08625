//! `run_code`

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use heimdall_proto::{Ending, Job, Mode};
use serde::Deserialize;
use serde_json::json;

use super::execution::{job_reply, surroundings, time_limit, timeout_param};
use super::{Call, Effect, Kind, Reply, Tool};
use crate::jobs::{Completed, Language};
use crate::packages::Installed;
use crate::tenant::Tenant;

const DESCRIPTION: &str = "Run TypeScript or JavaScript in a sandbox, with top-level await. Print results with \
    console.log. `// @use-snippet: name` makes a saved snippet's exports available.";

/// For a job that only checks code. The caller's timeout is for running it.
pub(super) const CHECK_TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Arguments {
    code: String,
    timeout: Option<u64>,
    #[serde(default)]
    typecheck: bool,
}

pub(super) fn tool() -> Tool {
    Tool::new("run_code", Effect::Destructive, DESCRIPTION, execute)
        .required("code", Kind::String, "")
        .param(timeout_param())
        .optional("typecheck", Kind::Boolean, "Check types first, and run nothing if there are errors")
        .can_run_in_background()
        .details(engine_and_place)
}

async fn engine_and_place(tenant: Arc<Tenant>) -> String {
    let how_to_query = "`import { query } from \"heimdall\"`, then `await query(id, sql, params)`";
    let (engine, place) = tokio::join!(tenant.installation(Language::Js), surroundings(tenant.clone(), how_to_query));
    match engine {
        Ok(engine) if engine.name == "bun" => {
            let installs =
                if tenant.config.packages.install { "; well-known npm packages install on import" } else { "" };
            format!("Engine: bun {}{installs}. {place}", engine.version)
        }
        Ok(engine) => {
            format!("Engine: {}, with node:fs, path and crypto, but no npm packages or Intl. {place}", engine.name)
        }
        Err(_) => "It has no engine on this host; call it for the reason.".to_owned(),
    }
}

async fn execute(tenant: Arc<Tenant>, arguments: Arguments, call: Call) -> Result<Reply> {
    let timeout = time_limit(&tenant, arguments.timeout, tenant.config.limits.timeout)?;
    let has_packages = tenant.installation(Language::Js).await?.name == "bun";
    let job = |mode, timeout| Job { code: arguments.code.clone(), timeout: Some(timeout), mode, ..Job::default() };
    let run = |mode, timeout| tenant.run(Language::Js, job(mode, timeout), &call);
    let mut installs = vec![];

    if arguments.typecheck {
        let installed = tenant.install_compiler(&call).await;
        installed.map_err(|error| {
            anyhow!("nothing was run, because the TypeScript compiler could not be installed: {error}")
        })?;
        let mut checked = run(Mode::Typecheck, CHECK_TIME_LIMIT).await?;
        if has_packages {
            installs = tenant.install_npm_imports(&checked.report.missing, &call).await;
        }
        if installs.iter().any(|install| install.success) {
            checked = run(Mode::Typecheck, CHECK_TIME_LIMIT).await?;
        }
        if checked.report.error.is_some() || !matches!(checked.ending, Ending::Exited(0 | 1)) {
            return Ok(reply(checked, &installs, &call));
        }
    } else if has_packages {
        let done = run(Mode::RunIfImportsExist, timeout).await?;
        if done.report.missing.is_empty() {
            return Ok(reply(done, &[], &call));
        }
        // What is still missing after this may be optional, so the code runs and meets any error itself.
        installs = tenant.install_npm_imports(&done.report.missing, &call).await;
    }
    Ok(reply(run(Mode::Run, timeout).await?, &installs, &call))
}

fn reply(mut done: Completed, installs: &[Installed], call: &Call) -> Reply {
    // A terminal shows the status by itself.
    let status = || (!call.whole_output).then(|| format!("The code exited with status {}.", done.ending.exit_code()));
    let error = done.report.error.clone().or_else(|| done.notes.first().cloned()).or_else(status);
    let error = error.filter(|_| !done.succeeded());
    done.notes.extend(installs.iter().map(Installed::note));
    job_reply(&done, json!({"success": done.succeeded(), "output": done.stdout, "stderr": done.stderr, "error": error}))
}
