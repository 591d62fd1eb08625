//! Mixed calls from several tenants, while workers are killed and the database restarts.
//!
//! `cargo test --test heimdall http::soak -- --ignored --nocapture`

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::client::{Client, Request};
use super::{Team, setup, with_tenants};
use crate::sql::fixtures::Postgres;
use crate::support::{descendants, wait_until};

const TENANTS: [&str; 4] = ["north", "east", "south", "west"];
const CLIENTS: u64 = 2 * TENANTS.len() as u64;
const ROUNDS: u64 = 5;
const CALLS_A_ROUND: u64 = 4000;
/// What a call may say when its worker or its database has been taken from under it.
const DISTURBED: [&str; 6] = [
    "The worker failed",
    "[exit code 137]",
    "ended without an answer",
    "connect",
    "terminating",
    "the database system is",
];

#[derive(Default)]
struct Counts {
    begun: AtomicU64,
    disturbed: AtomicU64,
}

/// A call, the field that holds its answer, and that answer. Each names the tenant and the call.
fn mixed_call(tenant: &str, mark: &str, random: &mut StdRng) -> (String, Value, &'static str, Value) {
    let line = json!(format!("{tenant} {mark}\n"));
    let (tool, arguments, field, expected) = match random.random_range(0..20) {
        0..5 => ("execute_bash", json!({"command": format!("echo $(<owner) {mark}")}), "stdout", line),
        5 => ("execute_bash", json!({"command": format!("echo $OWNER {mark}"), "session": "s"}), "stdout", line),
        6..9 => ("execute_python", json!({"code": format!("print(open('owner').read(), '{mark}')")}), "stdout", line),
        9 => ("run_code", json!({"code": format!("console.log(process.env.OWNER, '{mark}')")}), "output", line),
        10..12 => ("write_file", json!({"path": "last", "content": mark}), "success", json!(true)),
        12..15 => ("read_file", json!({"path": "owner"}), "content", json!(tenant)),
        _ => {
            let query = json!({"sql": "SELECT name, CAST($1 AS text) FROM owner", "params": [mark]});
            return (format!("read_{tenant}"), query, "rows", json!([[tenant, mark]]));
        }
    };
    (tool.to_owned(), arguments, field, expected)
}

fn work(mut client: Client, tenant: &str, seed: u64, counts: &Counts) {
    let mut random = StdRng::seed_from_u64(seed);
    for index in 0..CALLS_A_ROUND / CLIENTS {
        let (tool, arguments, field, expected) = mixed_call(tenant, &format!("call-{seed}-{index}"), &mut random);
        counts.begun.fetch_add(1, Relaxed);
        let reply = client.call(&tool, arguments);
        let said = reply.result.to_string();
        assert!(TENANTS.iter().all(|other| *other == tenant || !said.contains(other)), "crossed: {said}");
        if reply.is_error {
            assert!(DISTURBED.iter().any(|sign| reply.text.contains(sign)), "{tool}: {}", reply.text);
            counts.disturbed.fetch_add(1, Relaxed);
        } else {
            assert_eq!(reply[field], expected, "{tool}");
        }
    }
    // An open session holds memory by design.
    if client.session.is_some() {
        let end = Request { line: "DELETE /mcp HTTP/1.1".to_owned(), body: String::new(), ..client.post(&json!({})) };
        assert_eq!(client.exchange(&end).status, 202);
    }
}

/// Kills one of the server's workers, templates or spares. A job's own processes are left to their worker.
fn kill_a_worker(team: &Team, random: &mut StdRng) -> bool {
    let is_worker = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| command.ends_with(b"\0--serve\0"))
    };
    let workers = Vec::from_iter(descendants(team.pid()).into_iter().filter(is_worker));
    workers.choose(random).is_some_and(|pid| kill(Pid::from_raw(*pid as i32), Signal::SIGKILL).is_ok())
}

/// The supervisor's anonymous memory in KiB and its descriptors, once it has no other process.
fn at_rest(team: &Team) -> (u64, usize) {
    for tenant in TENANTS {
        team.client(tenant).call("sandbox_reset", json!({"confirm": true})).ok();
    }
    wait_until("no process is left", || descendants(team.pid()).is_empty());
    std::thread::sleep(Duration::from_secs(1));
    let status = std::fs::read_to_string(format!("/proc/{}/status", team.pid())).unwrap();
    let memory =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok());
    (memory.unwrap(), std::fs::read_dir(format!("/proc/{}/fd", team.pid())).unwrap().count())
}

#[test]
#[ignore = "it takes minutes, and needs PostgreSQL and the `namespaces` tier"]
fn twenty_thousand_calls_stay_right_and_leave_nothing_behind() {
    let postgres = Postgres::start().expect("PostgreSQL is installed");
    let mut config = with_tenants(&TENANTS);
    config["http"]["limits"] = json!({"idle": "3s"});
    config["databases"] = Vec::from_iter(TENANTS.iter().enumerate().map(|(index, tenant)| {
        postgres.run("postgres", &format!("CREATE DATABASE {tenant}")).unwrap();
        postgres.run(tenant, &format!("CREATE TABLE owner AS SELECT '{tenant}'::text AS name")).unwrap();
        config["http"]["tenants"][index]["databases"] = json!([tenant]);
        let dsn = format!("postgres://admin@127.0.0.1:{}/{tenant}?sslmode=disable", postgres.port);
        json!({"id": tenant, "type": "postgres", "dsn": dsn, "idle_timeout": "3s"})
    }))
    .into();
    let team = Team::start(&setup(&config));
    for tenant in TENANTS {
        std::fs::write(team.workspace_of(tenant).join("owner"), tenant).unwrap();
        team.run(&["--tenant", tenant, "env", "set", "OWNER", tenant]).ok();
    }

    let (mut random, mut rests) = (StdRng::seed_from_u64(1), Vec::new());
    for round in 0..ROUNDS {
        let (counts, mut kills, mut peak) = (Counts::default(), 0, 0);
        std::thread::scope(|scope| {
            let clients = Vec::from_iter((0..CLIENTS).map(|index| {
                let (tenant, counts) = (TENANTS[index as usize / 2], &counts);
                let client =
                    if index % 2 == 0 { team.client(tenant) } else { team.client(tenant).in_session("2025-11-25") };
                scope.spawn(move || work(client, tenant, round * CLIENTS + index, counts))
            }));
            let mut restarted = false;
            while !clients.iter().all(|client| client.is_finished()) {
                std::thread::sleep(Duration::from_millis(100));
                let begun = counts.begun.load(Relaxed);
                if begun / 100 > kills {
                    kills += u64::from(kill_a_worker(&team, &mut random));
                    peak = peak.max(descendants(team.pid()).len());
                }
                if begun > CALLS_A_ROUND / 2 && !std::mem::replace(&mut restarted, true) {
                    postgres.restart();
                }
            }
        });
        let (rest, disturbed) = (at_rest(&team), counts.disturbed.into_inner());
        println!(
            "round {round}: {kills} kills, {disturbed} calls disturbed, at most {peak} processes; at rest (KiB, descriptors) {rest:?}"
        );
        assert!(disturbed < CALLS_A_ROUND / 5);
        rests.push(rest);
    }
    let ((first_memory, first_descriptors), (memory, descriptors)) = (rests[0], rests[rests.len() - 1]);
    assert!(memory <= first_memory + 2048 && descriptors <= first_descriptors, "{rests:?}");
    let recorded = TENANTS
        .map(|tenant| crate::audit::records(&team, tenant).iter().filter(|it| it["tool"] != "sandbox_reset").count());
    assert_eq!(recorded.iter().sum::<usize>() as u64, ROUNDS * CALLS_A_ROUND);
}
