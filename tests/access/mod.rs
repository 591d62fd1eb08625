//! The network, permissions, variables and the web page.

mod approvals;
mod clients;
mod grants;
pub mod mocks;
pub mod page;
mod proxy;
mod secrets;
mod variables;

use serde_json::{Value, json};

use self::mocks::{test_authority, with_resolver};
use crate::support::{Reply, Server, Setup};

/// A server that trusts the mocks, and can resolve only their names.
fn setup(mut config: Value) -> Setup {
    if config["ui"].is_null() {
        config["ui"] = json!({"port": 0});
    }
    let setup = with_resolver(Setup::new());
    let authority = setup.file("authority.pem", test_authority());
    setup.config(config.to_string()).env("SSL_CERT_FILE", authority)
}

pub fn granting(permissions: &[Value]) -> Setup {
    setup(json!({"permissions": {"granted": permissions}}))
}

pub fn http(host: &str) -> Value {
    json!({"type": "http", "host": host})
}

fn grant(server: &Server, permission: &Value) -> Reply {
    server.call("grant_permission", json!({"permission": permission}))
}

#[track_caller]
fn revoke(server: &Server, permission: &Value) {
    assert_eq!(server.call("revoke_permission", json!({"permission": permission})).ok()["revoked"], true);
}

/// Asks for a permission, and returns the id under which it waits.
#[track_caller]
fn ask(server: &Server, permission: &Value) -> String {
    let reply = grant(server, permission).ok();
    assert_eq!(reply["granted"], false, "{}", reply.text);
    reply.str("pending").to_owned()
}

#[track_caller]
fn approve(server: &Server, permission: &Value, flags: &[&str]) {
    server.run(&[&["approve", &ask(server, permission)], flags].concat()).ok();
}

#[track_caller]
fn granted(server: &Server) -> Value {
    server.call("list_permissions", json!({})).ok()["permissions"].clone()
}

#[track_caller]
fn stdout(server: &Server, command: &str) -> String {
    server.bash(command).ok().str("stdout").to_owned()
}

/// Runs curl so that any status from 400 up fails the job.
fn curl(server: &Server, arguments: &str) -> Reply {
    server.bash(&format!("curl -fsS {arguments}"))
}
