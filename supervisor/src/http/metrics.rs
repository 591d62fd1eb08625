//! `/metrics`, in Prometheus's text format. Labels hold only names that were checked, so none needs escaping.

use std::fmt::Display;

use hyper::StatusCode;

use super::hosted::Hosted;
use super::{Answer, Server, answer};
use crate::audit::{BUCKETS, Tally};

#[derive(Default)]
struct Page {
    text: String,
    /// The name of the family that is being written.
    family: &'static str,
}

/// With `server`, it adds what belongs to no one tenant.
pub fn render(tenants: &[Hosted], server: Option<&Server>) -> Answer {
    let label = |hosted: &Hosted| format!("tenant=\"{}\"", hosted.tenant.name);
    let mut logs = Vec::from_iter(tenants.iter().map(|hosted| (label(hosted), hosted.tenant.audit.tally())));
    let mut page = Page::default();
    page.calls(&logs);
    let mut gauge = |name, help, value: fn(&Hosted) -> usize| {
        page.family(name, "gauge", help);
        tenants.iter().for_each(|hosted| page.sample("", &label(hosted), value(hosted)));
    };
    gauge("heimdall_calls_in_progress", "Calls that run or wait.", |hosted| hosted.share.usage().calls);
    gauge("heimdall_jobs_running", "Jobs that run, in the background too.", |hosted| hosted.share.usage().running);
    gauge("heimdall_connections", "Open connections.", |hosted| {
        hosted.tenant.config.http.limits.connections - hosted.connections.available_permits()
    });
    gauge("heimdall_requests_pending", "Requests that wait for a person.", |hosted| {
        hosted.tenant.permissions.approvals.pending().len()
    });
    gauge("heimdall_workspace_bytes", "The workspace's size when last measured.", |hosted| {
        hosted.tenant.disk.used() as usize
    });

    logs.extend(server.map(|server| ("tenant=\"\"".to_owned(), server.audit.tally())));
    page.events(&logs);
    if server.is_some() {
        page.process();
    }
    answer(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", page.text)
}

impl Page {
    fn calls(&mut self, logs: &[(String, Tally)]) {
        self.family("heimdall_calls_total", "counter", "Calls that have ended.");
        for (tenant, tally) in logs {
            for (tool, outcomes) in &tally.calls {
                for (outcome, count) in outcomes {
                    self.sample("", &format!("{tenant},tool=\"{tool}\",outcome=\"{outcome}\""), count);
                }
            }
        }
        self.family("heimdall_call_duration_seconds", "histogram", "From a call's arrival to its answer.");
        for (tenant, tally) in logs {
            let all: u64 = tally.calls.values().flat_map(|outcomes| outcomes.values()).sum();
            for (bound, count) in BUCKETS.iter().zip(tally.within) {
                self.sample("_bucket", &format!("{tenant},le=\"{bound}\""), count);
            }
            self.sample("_bucket", &format!("{tenant},le=\"+Inf\""), all);
            self.sample("_sum", tenant, tally.seconds);
            self.sample("_count", tenant, all);
        }
    }

    fn events(&mut self, logs: &[(String, Tally)]) {
        self.family("heimdall_events_total", "counter", "The audit log's records, other than calls.");
        for (tenant, tally) in logs {
            for ((event, outcome), count) in &tally.events {
                self.sample("", &format!("{tenant},event=\"{event}\",outcome=\"{outcome}\""), count);
            }
        }
        self.family("heimdall_audit_records_lost_total", "counter", "Audit records that could not be written.");
        logs.iter().for_each(|(tenant, tally)| self.sample("", tenant, tally.lost));
    }

    fn process(&mut self) {
        self.family("heimdall_build_info", "gauge", "Always 1.");
        self.sample("", &format!("version=\"{}\"", crate::VERSION), 1);
        if let Ok(descriptors) = std::fs::read_dir("/proc/self/fd") {
            self.family("process_open_fds", "gauge", "The supervisor's open descriptors.");
            self.sample("", "", descriptors.count());
        }
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        if let Some(kibibytes) = resident.and_then(|text| text.trim().parse::<u64>().ok()) {
            self.family("process_resident_memory_bytes", "gauge", "The supervisor's memory, without its workers'.");
            self.sample("", "", kibibytes << 10);
        }
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.family);
    }
}
