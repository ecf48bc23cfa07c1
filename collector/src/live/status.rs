//! A collector's own health and metrics.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::extract::State;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use crate::ports::{Port, listen};

const MAX_CONNECTIONS: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Status {
    problems: Arc<Mutex<BTreeMap<String, String>>>,
    sent: Counter,
    pub(super) dropped: Counter,
    pub(super) rejected: Counter,
    pub(super) listings: Counter,
    pub(super) spool_bytes: Gauge,
    up: Family<[(&'static str, String); 1], Gauge>,
}

impl Status {
    fn problems(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn problem(&self, source: &str) -> String {
        self.problems().get(source).cloned().unwrap_or_default()
    }

    /// Records whether a source works, and logs when that changes.
    pub(super) fn set(&self, source: &str, problem: Option<String>) {
        self.up.get_or_create(&[("source", source.to_owned())]).set(problem.is_none().into());
        match problem {
            Some(problem) if self.problems().insert(source.to_owned(), problem.clone()).as_ref() != Some(&problem) => {
                tracing::warn!(source, ?problem, "not collecting");
            }
            None if self.problems().remove(source).is_some() => tracing::info!(source, "working"),
            _ => {}
        }
    }

    /// Not ready, but nothing is wrong.
    pub(super) fn starting(&self, source: &str) {
        self.problems().insert(source.to_owned(), "starting".to_owned());
    }

    pub(super) fn sent(&self, records: usize, outcome: &Result<()>) {
        self.set("kafka", outcome.as_ref().err().map(|error| format!("{error:#}")));
        if outcome.is_ok() {
            self.sent.inc_by(records as u64);
        }
    }

    pub(super) fn reject(&self, source: &str, error: &str) {
        // A flood of bad lines must not become a flood of warnings.
        if (self.rejected.inc() + 1).is_power_of_two() {
            tracing::warn!(source, ?error, "skipped what could not be read");
        }
    }

    pub(crate) async fn serve(&self, address: SocketAddr) -> Result<()> {
        let port = Port::new(listen(address).await?, MAX_CONNECTIONS);
        let routes = axum::Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self.clone());
        tokio::spawn(async { port.serve_http(routes, None, &CancellationToken::new()).await });
        Ok(())
    }
}

async fn readiness(State(status): State<Status>) -> impl IntoResponse {
    let lines: String = status.problems().iter().map(|(source, problem)| format!("{source}: {problem}\n")).collect();
    if lines.is_empty() { (StatusCode::OK, "ok\n".to_owned()) } else { (StatusCode::SERVICE_UNAVAILABLE, lines) }
}

async fn metrics(State(status): State<Status>) -> impl IntoResponse {
    let mut registry = Registry::with_prefix("mountwatch_collector");
    registry.register("sent_records", "Records that Kafka acknowledged", status.sent);
    registry.register("dropped_records", "Records dropped because the spool was full", status.dropped);
    registry.register("rejected_inputs", "Objects and lines that could not be read", status.rejected);
    registry.register("listings", "Full listings asked of the API server", status.listings);
    registry.register("spool_bytes", "Size of the records waiting for Kafka", status.spool_bytes);
    registry.register("up", "Whether a source, or the Kafka connection, works", status.up);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
