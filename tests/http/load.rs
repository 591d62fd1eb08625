//! Queues, shares and idleness.

use serde_json::json;

use super::{Team, setup, takes_several, with_tenants};
use crate::support::{assert_contains, descendants, wait_until};

#[test]
fn a_flood_queues_behind_itself_and_is_then_told_to_retry() {
    let mut config = with_tenants(if takes_several() { &["a", "b"] } else { &["a"] });
    config["http"]["limits"] = json!({"calls": 5, "jobs": 2});
    let team = Team::start(&setup(&config));
    let flood = [(); 5].map(|()| team.hold(team.client("a")));
    wait_until("all have arrived", || team.gauge("a", "heimdall_calls_in_progress") == 5);
    team.wait_for_jobs("a", 2);
    let busy = team.client("a").bash("touch ran");
    assert_contains(busy.error(), "busy: this tenant has 5 calls in progress");
    assert_contains(busy.error(), "retry in 1 s");
    assert_eq!(busy["retryAfterMs"], 1000);
    if takes_several() {
        assert_eq!(team.client("b").bash("echo served").ok()["stdout"], "served\n");
    }
    assert_eq!(team.gauge("a", "heimdall_jobs_running"), 2);
    team.release("a");
    flood.into_iter().for_each(|mut client| assert_eq!(client.finish().ok()["stdout"], "held\n"));
    assert_eq!(team.client("a").bash("ls").ok()["stdout"], "released\n");
}

#[test]
fn places_that_come_free_are_shared_evenly() {
    if !takes_several() {
        return;
    }
    let mut config = with_tenants(&["a", "b"]);
    config["http"]["limits"] = json!({"jobs": 4});
    let team = Team::start(&setup(&config));
    let hold = |tenant| [(); 4].map(|()| team.hold(team.client(tenant)));
    let first = hold("a");
    team.wait_for_jobs("a", 4);
    let _more = hold("a");
    let of_b = hold("b");
    wait_until("all have arrived", || ["a", "b"].map(|it| team.gauge(it, "heimdall_calls_in_progress")) == [8, 4]);
    assert_eq!(team.gauge("b", "heimdall_jobs_running"), 1);
    drop(first);
    team.wait_for_jobs("b", 2);
    team.wait_for_jobs("a", 2);
    drop(of_b);
    team.wait_for_jobs("a", 4);
}

#[test]
fn idle_tenants_have_no_process() {
    let names = Vec::from_iter((0..if takes_several() { 100 } else { 1 }).map(|index| format!("t{index}")));
    let mut config = with_tenants(&Vec::from_iter(names.iter().map(String::as_str)));
    config["http"]["limits"] = json!({"idle": "1s"});
    let team = Team::start(&setup(&config));
    let rested = || wait_until("no process is left", || descendants(team.pid()).is_empty());
    rested();
    let mut client = team.client("t0");
    client.tool_names();
    client.bash("true").ok();
    client.call("execute_python", json!({"code": "1"})).ok();
    rested();
    let job = client.call("execute_bash", json!({"command": "sleep 2; touch late", "background": true})).ok();
    wait_until("the job has outlived the idle time", || team.workspace_of("t0").join("late").exists());
    rested();
    assert_eq!(client.call("job", json!({"id": job["job"]})).ok()["exitCode"], 0);
}
