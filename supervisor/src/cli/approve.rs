//! `heimdall approve [ID]`, `heimdall deny ID` and `heimdall ui`: a person's commands to the running servers.

use std::io::{self, IsTerminal};
use std::process::{self, ExitCode, Stdio};

use anyhow::{Result, bail, ensure};

use super::{Global, print};
use crate::control::{Command, Response, Waiting, tell_all};
use crate::permissions::approvals::{Answer, Duration};

const NO_SERVER: &str = "no server is running; start the MCP client, and give this command the same HEIMDALL_DATA_DIR (and --tenant, for a tenant of `serve --http`)";

#[derive(clap::Args)]
pub struct Args {
    /// The request to allow, until the server exits. Without one, the pending requests are listed.
    id: Option<String>,
    /// Allow it for one job only.
    #[arg(long, requires = "id", conflicts_with = "always")]
    once: bool,
    /// Allow it until it is revoked, for later servers too.
    #[arg(long, requires = "id")]
    always: bool,
}

#[derive(clap::Args)]
pub struct DenyArgs {
    /// The request, as `heimdall approve` lists it.
    id: String,
}

pub fn approve(global: &Global, Args { id, once, always }: Args) -> Result<ExitCode> {
    let duration = match (once, always) {
        (true, _) => Duration::Once,
        (_, true) => Duration::Always,
        _ => Duration::Run,
    };
    match id {
        Some(id) => answer(global, &id, Answer::Allow(duration)),
        None => list(global),
    }
}

pub fn deny(global: &Global, args: &DenyArgs) -> Result<ExitCode> {
    answer(global, &args.id, Answer::Deny)
}

pub fn ui(global: &Global) -> Result<ExitCode> {
    let mut links = Vec::new();
    for response in tell(global, &Command::SignInLink)? {
        if let Response::Done(link) = response {
            links.push(link);
        }
    }
    ensure!(!links.is_empty(), "no running server could open a port for its page; its log says why");
    if links.len() > 1 {
        eprintln!("{} servers are running, each with a page of its own. The newest is last.", links.len());
    }
    print(&links.join("\n"))?;
    let desktop = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].iter().any(|name| std::env::var_os(name).is_some());
    if desktop && io::stdout().is_terminal() {
        let open = |opener: &str| {
            let mut command = process::Command::new(opener);
            command.args(links.last()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
        };
        if !["xdg-open", "wslview"].into_iter().any(open) {
            eprintln!("Open the link in a browser. It works once, for five minutes.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(global: &Global) -> Result<ExitCode> {
    let mut text = String::new();
    for response in tell_all(&global.folder_in(&*global.load()?), &Command::ListPending) {
        let Response::Pending(requests) = response else { continue };
        for Waiting { id, summary, reason } in requests {
            text += &format!("{id}  {summary}\n");
            text.extend(reason.map(|reason| format!("          The model says (not checked): {reason:?}\n")));
        }
    }
    print(if text.is_empty() { "No request is waiting." } else { &text })?;
    Ok(ExitCode::SUCCESS)
}

fn answer(global: &Global, id: &str, answer: Answer) -> Result<ExitCode> {
    for response in tell(global, &Command::Answer { id: id.trim().to_ascii_lowercase(), answer })? {
        match response {
            Response::Done(what) => return print(&what).map(|()| ExitCode::SUCCESS),
            Response::Failed(why) => bail!(why),
            _ => {}
        }
    }
    bail!("no request {id:?} is waiting; `heimdall approve` lists those that are")
}

fn tell(global: &Global, command: &Command) -> Result<Vec<Response>> {
    let responses = tell_all(&global.folder_in(&*global.load()?), command);
    ensure!(!responses.is_empty(), NO_SERVER);
    Ok(responses)
}
