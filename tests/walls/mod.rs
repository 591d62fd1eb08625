//! The walls and limits. Each refusal stands beside a control that succeeds, and aims only at what the test made.

mod cgroup;
mod exposure;
mod files;
mod grants;
mod hidden;
mod kernel;
mod leftovers;
mod limits;
mod network;
mod pinned;
mod processes;
mod sessions;
mod template;
mod tiers;

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Finished, Server, Setup};

/// The system's Python starts faster than one behind a version manager's shim.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const PROBE: &str = include_str!("probe.py");

/// A kind of host to play.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub namespaces: bool,
    pub abi: u64,
}

static THIS_HOST: LazyLock<Host> = LazyLock::new(|| {
    let found = doctor(&Setup::new().env("PATH", SYSTEM_PATH));
    Host {
        namespaces: found["tier"] == "namespaces",
        abi: found["landlock_abi"].as_u64().expect("jobs can be confined"),
    }
});

fn doctor(setup: &Setup) -> Value {
    serde_json::from_str(&setup.run(&["doctor", "--json"]).stdout).unwrap()
}

/// Each tier that works here.
pub fn tiers() -> Vec<Host> {
    let landlock = Host { namespaces: false, ..*THIS_HOST };
    if THIS_HOST.namespaces { vec![*THIS_HOST, landlock] } else { vec![landlock] }
}

/// Each tier, on this kernel's Landlock and on older ones. Only a debug build can play an older one.
fn hosts() -> Vec<Host> {
    let older = [1, 3, 4, 6].into_iter().filter(|abi| cfg!(debug_assertions) && *abi < THIS_HOST.abi);
    older.chain([THIS_HOST.abi]).flat_map(|abi| tiers().into_iter().map(move |host| Host { abi, ..host })).collect()
}

/// The host on which the broker checks each connection, if it can be played here.
fn checking_connections() -> Option<Host> {
    hosts().into_iter().rfind(|host| host.namespaces && host.abi < 9)
}

impl Host {
    pub fn tier(self) -> &'static str {
        self.pick("namespaces", "landlock")
    }

    pub fn pick<T>(self, with_namespaces: T, without: T) -> T {
        if self.namespaces { with_namespaces } else { without }
    }

    pub fn setup(self, mut config: Value) -> Setup {
        config["sandbox"]["tier"] = self.tier().into();
        // Shown if the test fails.
        println!("{self:?}");
        Setup::new()
            .env("PATH", SYSTEM_PATH)
            .env("HEIMDALL_TEST_LANDLOCK_ABI", self.abi.to_string())
            .config(config.to_string())
    }

    pub fn start(self) -> Server {
        self.setup(json!({})).start()
    }
}

/// Runs Python statements in one job, after `prelude`. Each must end as its row says: `ok`, or an errno's name.
#[track_caller]
fn check(server: &Server, prelude: &str, rows: &[(&str, &str)]) {
    let program = probe(prelude, rows);
    compare(server.bash(&format!("python3 - <<'PROBE'\n{program}\nPROBE")).ok().str("stdout"), rows);
}

/// The control for [`check`]: with no walls, every statement succeeds.
#[track_caller]
fn check_unconfined(prelude: &str, rows: &[(&str, &str)]) {
    let rows: Vec<_> = rows.iter().map(|(statement, _)| (*statement, "ok")).collect();
    compare(&unconfined(prelude, &rows), &rows);
}

/// How each statement ends with no walls, a line each.
#[track_caller]
fn unconfined(prelude: &str, rows: &[(&str, &str)]) -> String {
    Finished::of(Command::new("python3").env("PATH", SYSTEM_PATH).arg("-"), probe(prelude, rows)).ok().to_owned()
}

fn probe(prelude: &str, rows: &[(&str, &str)]) -> String {
    let statements: Vec<&str> = rows.iter().map(|(statement, _)| *statement).collect();
    format!("{PROBE}\n{prelude}\nattempt({}, globals())", json!(statements))
}

#[track_caller]
fn compare(printed: &str, rows: &[(&str, &str)]) {
    assert_eq!(printed.lines().count(), rows.len(), "{printed}");
    let wrong = rows.iter().zip(printed.lines()).filter(|((_, expected), found)| expected != found);
    let wrong: Vec<String> =
        wrong.map(|((statement, expected), found)| format!("{statement}: {found}, not {expected}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// A process of the test's own, outside the walls.
struct Bystander(Child);

impl Bystander {
    fn start() -> Self {
        Self(Command::new("sleep").arg("600").env("BYSTANDER", "secret").process_group(0).spawn().unwrap())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
