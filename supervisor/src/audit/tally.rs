//! Running totals of a log's records, from which the metrics are made.

use std::collections::BTreeMap;

use super::Event;

/// The upper bounds of the histogram of calls' times, in seconds.
pub const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0];

#[derive(Clone, Default)]
pub struct Tally {
    /// By tool, then by outcome.
    pub calls: BTreeMap<String, BTreeMap<&'static str, u64>>,
    /// The other records, by event and outcome.
    pub events: BTreeMap<(&'static str, &'static str), u64>,
    /// How many calls took no longer than each of [`BUCKETS`].
    pub within: [u64; BUCKETS.len()],
    pub seconds: f64,
    /// Records that could not be written.
    pub lost: u64,
}

impl Tally {
    pub(super) fn count(&mut self, outcome: &'static str, event: &Event<'_>) {
        let Event::Call { tool, ms, .. } = event else {
            return *self.events.entry((event.name(), outcome)).or_default() += 1;
        };
        *self.calls.entry((*tool).to_owned()).or_default().entry(outcome).or_default() += 1;
        let seconds = ms / 1000.0;
        self.seconds += seconds;
        self.within.iter_mut().zip(BUCKETS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
    }
}
