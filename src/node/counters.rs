//! What this process has done since it started. No label holds anything that a sender wrote.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Counters {
    pub(super) objects: Family<Labels<1>, Counter>,
    pub(super) rejected_associations: Counter,
    pub(super) associations: Gauge,
    pub(super) busy_workers: Gauge,
    pub(super) attempts: Family<Labels<2>, Counter>,
    pub(super) stage_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub(super) deliveries: Family<Labels<2>, Counter>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            objects: Family::default(),
            rejected_associations: Counter::default(),
            associations: Gauge::default(),
            busy_workers: Gauge::default(),
            attempts: Family::default(),
            stage_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.1, 3.0, 10))),
            deliveries: Family::default(),
        }
    }
}

impl Counters {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("objects", "Objects offered by C-STORE, by outcome", self.objects.clone());
        registry.register(
            "associations_rejected",
            "Callers that were turned away",
            self.rejected_associations.clone(),
        );
        registry.register("associations", "Open associations", self.associations.clone());
        registry.register("attempts", "Tries at a job, by outcome and error code", self.attempts.clone());
        registry.register("stage_seconds", "Time in each stage of a job", self.stage_seconds.clone());
        registry.register("deliveries", "Files sent, by destination and outcome", self.deliveries.clone());
    }
}

/// Adds one to a gauge for as long as it is held.
pub(super) struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    pub fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// A configured name as a label's value, without what the text format would have to escape.
pub fn label(name: &str) -> String {
    name.replace(['\\', '"', '\n'], "_")
}
