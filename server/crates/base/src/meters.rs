//! This process's Prometheus metrics. No label holds a value that a user chose.

use std::time::Duration;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use watchbill_policy::Verdict;

const LATENCY_BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

const BATCH_SIZE_BUCKETS: [f64; 9] = [1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 1000.0];

type LabeledCounter = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Meters {
    requests: Family<[(&'static str, String); 3], Counter>,
    events: LabeledCounter,
    checks: LabeledCounter,
    check_seconds: Histogram,
    batch_seconds: Histogram,
    batch_events: Histogram,
    /// The requests that are waiting for the pipeline.
    pub queue_depth: Gauge,
    pub window_builds: Gauge,
    pub window_bytes: Gauge,
}

impl Default for Meters {
    fn default() -> Self {
        let from_zero = |label, words: [&'static str; 3]| {
            let family = LabeledCounter::default();
            words.into_iter().for_each(|word| drop(family.get_or_create(&[(label, word)])));
            family
        };
        Self {
            requests: Family::default(),
            events: from_zero("outcome", ["accepted", "duplicate", "rejected"]),
            checks: from_zero("verdict", ["allow", "deny", "pending"]),
            check_seconds: Histogram::new(LATENCY_BUCKETS),
            batch_seconds: Histogram::new(LATENCY_BUCKETS),
            batch_events: Histogram::new(BATCH_SIZE_BUCKETS),
            queue_depth: Gauge::default(),
            window_builds: Gauge::default(),
            window_bytes: Gauge::default(),
        }
    }
}

impl Meters {
    /// `route` is the route's pattern rather than the request's path, which would hold values that users chose.
    pub fn count_request(&self, method: &str, route: &str, status: u16) {
        let labels =
            [("method", method.to_owned()), ("route", route.to_owned()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).inc();
    }

    pub fn count_events(&self, outcome: &'static str, count: u64) {
        self.events.get_or_create(&[("outcome", outcome)]).inc_by(count);
    }

    /// `took` is `None` for a check that was held, since its duration would measure a person's response.
    pub fn count_check(&self, verdict: Verdict, took: Option<Duration>) {
        let verdict = match verdict {
            Verdict::Allow => "allow",
            Verdict::Deny => "deny",
            Verdict::Pending => "pending",
        };
        self.checks.get_or_create(&[("verdict", verdict)]).inc();
        took.into_iter().for_each(|took| self.check_seconds.observe(took.as_secs_f64()));
    }

    pub fn count_batch(&self, events: usize, took: Duration) {
        self.batch_events.observe(events as f64);
        self.batch_seconds.observe(took.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("queue_depth", "Requests that wait for the pipeline", self.queue_depth.clone());
        registry.register(
            "window_builds",
            "Agents whose windows are being built",
            self.window_builds.clone(),
        );
        registry.register("window_bytes", "About how much memory windows take", self.window_bytes.clone());
        registry.register("batch_size", "Events and checks in a committed batch", self.batch_events.clone());
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("events", "Events received", self.events.clone());
        registry.register("checks", "Checks answered", self.checks.clone());
        registry.register(
            "check_duration_seconds",
            "Time to answer a check that was never held",
            self.check_seconds.clone(),
        );
        registry.register(
            "batch_duration_seconds",
            "Time to judge and commit a batch",
            self.batch_seconds.clone(),
        );
    }
}
