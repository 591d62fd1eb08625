//! A plain folder stands in for a delegated cgroup, and the test plays the kernel's part.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{doctor, tiers};
use crate::support::{Setup, assert_contains, descendants, wait_until};

pub(super) fn stand_in(setup: &Setup, controllers: &str) -> PathBuf {
    setup.file("cgroup/cgroup.procs", "");
    setup.file("cgroup/cgroup.controllers", controllers).with_file_name("")
}

#[test]
fn a_delegated_cgroup_gets_the_limits_and_its_events_name_them() {
    for host in tiers() {
        let setup =
            host.setup(json!({"sandbox": {"cgroup": "cgroup"}, "limits": {"memory": "100MiB", "processes": 40}}));
        let cgroup = stand_in(&setup, "cpu memory pids\n");
        let guarantees = doctor(&setup)["guarantees"].clone();
        assert!(
            guarantees.as_array().unwrap().contains(&json!({"name": "memory", "mechanism": "cgroup v2", "fix": null}))
        );
        assert_eq!(fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap(), "+memory +pids");

        for (file, event, setting) in
            [("memory.events", "oom 1\noom_kill 1\n", "limits.memory"), ("pids.events", "max 1\n", "limits.processes")]
        {
            let server = setup.start();
            server.bash("rm -f running").ok();
            let call = server.send("execute_bash", json!({"command": "touch running; sleep 25"}));
            wait_until("the job runs", || server.workspace().join("running").exists());
            let groups: Vec<PathBuf> = fs::read_dir(&cgroup).unwrap().map(|entry| entry.unwrap().path()).collect();
            for group in groups.iter().filter(|group| group.join("cgroup.procs").exists()) {
                let read = |name| fs::read_to_string(group.join(name)).unwrap();
                assert_eq!([read("memory.max"), read("memory.swap.max"), read("pids.max")], ["104857600", "0", "72"]);
                fs::write(group.join(file), event).unwrap();
            }
            assert_contains(server.wait(call).error(), setting);
        }
    }
}

#[cfg(debug_assertions)]
#[test]
fn the_watchdog_counts_memory_where_the_cgroup_cannot_limit_swap() {
    let take = |seconds| format!("python3 -c 'import time; held = b\"x\" * (128 << 20); time.sleep({seconds})'");
    for host in tiers() {
        let setup = host.setup(json!({"sandbox": {"cgroup": "cgroup"}, "limits": {"memory": "64MiB"}}));
        stand_in(&setup, "memory pids\n");
        // It is left to the kernel, which a plain folder lacks.
        setup.start().bash(&take(0.3)).ok();
        let setup = setup.env("HEIMDALL_TEST_FAIL_STEP", "swap");
        assert_contains(setup.start().bash(&take(25.0)).error(), "memory limit of 64 MiB");
        assert_contains(&setup.run(&["doctor"]).stdout, "a watchdog for swap");
    }
}

#[test]
fn a_named_cgroup_that_cannot_be_used_stops_jobs() {
    let setup = tiers()[0].setup(json!({"sandbox": {"cgroup": "cgroup"}}));
    let cgroup = stand_in(&setup, "cpu pids\n");
    assert_contains(setup.start().bash("touch ran").error(), "the `memory` controller is not delegated");
    assert!(!setup.workspace().join("ran").exists() && !cgroup.join("cgroup.subtree_control").exists());
}

#[test]
fn a_killed_workers_cgroup_is_removed_and_a_living_ones_stays() {
    for host in tiers() {
        let setup = host.setup(json!({"sandbox": {"cgroup": "cgroup"}}));
        let cgroup = stand_in(&setup, "memory pids\n");
        let [earlier, foreign] = ["jobs-earlier", "foreign"].map(|name| cgroup.join(name));
        [&earlier, &foreign].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let server = setup.start();
        let calls = ["a", "b"].map(|name| {
            let call = server
                .send("execute_bash", json!({"command": format!("touch {name}; sleep 600; :"), "timeout": 170_000}));
            wait_until("the job runs", || server.workspace().join(name).exists());
            call
        });
        let has_name = |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"sleep\n");
        let sleepers = || Vec::from_iter(descendants(server.pid()).into_iter().filter(has_name));
        wait_until("both sleep", || sleepers().len() == 2);
        let [(victim, its_group), (_, other_group)] = [0, 1].map(|index| {
            let sleeper = sleepers()[index];
            let worker =
                descendants(server.pid()).into_iter().find(|pid| descendants(*pid).contains(&sleeper)).unwrap();
            let open = descendants(worker).into_iter().chain([worker]);
            let open = open.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten());
            let group = open.filter_map(|fd| fs::read_link(fd.path()).ok()).find(|path| path.parent() == Some(&cgroup));
            // The kernel's own files do not keep a cgroup from being removed.
            fs::read_dir(group.as_ref().unwrap())
                .unwrap()
                .for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
            (worker, group.unwrap())
        });
        kill(Pid::from_raw(victim as i32), Signal::SIGKILL).unwrap();
        wait_until("its cgroup has gone", || !its_group.exists());
        assert_eq!(server.bash("echo next").ok()["stdout"], "next\n");
        assert!(other_group.exists() && foreign.exists() && !earlier.exists());
        calls.into_iter().for_each(|call| server.cancel(call));
    }
}
