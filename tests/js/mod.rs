//! `run_code` on both engines, snippets, npm packages and the type checker.

mod engines;
mod errors;
mod packages;
pub mod registry;
mod snippets;
mod typecheck;

use serde_json::json;

use crate::support::{Reply, Server, Setup, skip};

fn has_bun() -> bool {
    which::which("bun").inspect_err(|_| skip("bun is not on PATH")).is_ok()
}

pub fn engines() -> Vec<&'static str> {
    if has_bun() { vec!["bun", "quickjs"] } else { vec!["quickjs"] }
}

/// Its home folder is empty, so the settings of whoever runs the tests play no part.
fn setup(engine: &str, more_settings: &str) -> Setup {
    let setup = Setup::new().config(format!("js: {{ engine: {engine} }}\n{more_settings}"));
    let home = setup.root().join("home");
    std::fs::create_dir(&home).unwrap();
    let global_npmrc = home.join("global-npmrc");
    setup.env("HOME", home).env("NPM_CONFIG_GLOBALCONFIG", global_npmrc)
}

#[track_caller]
fn run(server: &Server, code: &str) -> Reply {
    server.call("run_code", json!({"code": code}))
}

#[track_caller]
fn output(server: &Server, code: &str) -> String {
    run(server, code).ok().str("output").to_owned()
}
