//! `/metrics`: this process's counters, and the state that all processes share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::access::Caller;
use super::error::Answer;
use crate::admin::Status;
use crate::results::EncodeError;

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// The gauges of one scrape, by name.
#[derive(Default)]
struct Readings(BTreeMap<&'static str, (&'static str, Gauges)>);

impl Readings {
    fn set(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        value: impl Into<f64>,
    ) {
        let labels = labels.iter().map(|(name, value)| (*name, crate::node::label(value))).collect();
        self.0.entry(name).or_insert((help, Gauges::default())).1.get_or_create(&labels).set(value.into());
    }

    fn add(&mut self, status: &Status) {
        let queue = &status.queue;
        self.set("queue_paused", "Whether the queue is paused", &[], queue.paused);
        self.set(
            "webhook_calls_pending",
            "Calls that the webhook has not taken",
            &[],
            queue.webhook_calls_pending as f64,
        );
        for count in &queue.states {
            let labels = [("state", &*count.state.to_string())];
            self.set("jobs", "Jobs in each state that needs time or attention", &labels, count.jobs as f64);
            self.set(
                "oldest_job_seconds",
                "How long the oldest job has been in its state",
                &labels,
                count.oldest_seconds.unwrap_or(0.0),
            );
        }
        for destination in &status.destinations {
            let labels = [("destination", destination.name.as_str())];
            self.set(
                "destination_up",
                "Whether the last exchange went well",
                &labels,
                destination.failure.is_none(),
            );
            self.set(
                "destination_pending_files",
                "Files still to be delivered",
                &labels,
                destination.pending_files as f64,
            );
            self.set(
                "destination_failed_files",
                "Files that were refused",
                &labels,
                destination.failed_files as f64,
            );
        }
        for process in &status.processes {
            let (labels, state) = ([("process", process.name.as_str())], &process.status);
            let roles = process.roles.join(",");
            let about = [
                labels[0],
                ("roles", &roles),
                ("provider", state.provider.as_deref().unwrap_or_default()),
                ("version", &process.version),
            ];
            self.set("process_info", "Each process, with its roles and provider", &about, 1);
            self.set("process_up", "Whether its heartbeat is fresh", &labels, process.alive);
            self.set(
                "process_fault",
                "Whether its disk or bucket keeps it from working",
                &labels,
                state.fault.is_some(),
            );
            self.set(
                "process_load",
                "The share of about the last minute in which its workers were busy",
                &labels,
                state.load,
            );
            self.set(
                "provider_fault",
                "Whether an installed runtime does not work",
                &labels,
                !state.provider_faults.is_empty(),
            );
            self.set("disk_low", "Whether its disk nears the reserve", &labels, state.disk_is_low);
            self.set(
                "disk_free_bytes",
                "Free space on its disk",
                &labels,
                state.disk.map_or(0.0, |disk| disk.free as f64),
            );
        }
    }
}

/// It answers while the database is away too, and says so.
pub async fn serve(caller: Caller) -> Answer {
    let (node, mut readings) = (&caller.node, Readings::default());
    let status = Status::read(&node.database, &node.config).await;
    readings.set("database_up", "Whether the database answers this process", &[], status.is_ok());
    status.iter().for_each(|status| readings.add(status));
    let (mut registry, mut text) = (Registry::with_prefix("suvnode"), String::new());
    node.counters.register(&mut registry);
    readings.0.into_iter().for_each(|(name, (help, gauges))| registry.register(name, help, gauges));
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| EncodeError::EncodingFailed("the metrics", error.to_string()))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
