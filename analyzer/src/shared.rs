//! What the tasks of one server share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::evaluate::State;
use crate::export::metrics::Metric;
use crate::output::Report;
use mountwatch_episodes::time;
use mountwatch_query::{Assessment, Examples, Finding, Knowledge, Snapshot};

/// Not yet ingesting, with nothing known to be wrong.
pub(crate) const STARTING: &str = "starting";

/// The outcome of the latest evaluation.
pub(crate) struct View {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) state: State,
    pub(crate) report: Report,
    pub(crate) metrics: Vec<Metric>,
    /// What teams' alerts quote.
    pub(crate) examples: Examples,
    /// This process made it, rather than reading another evaluator's.
    pub(crate) is_own: bool,
}

pub(crate) struct Shared {
    pub(crate) knowledge: watch::Sender<Knowledge>,
    /// Why the fleet file in force is not the one on disk.
    pub(crate) fleet_problem: watch::Sender<Option<String>>,
    pub(crate) view: watch::Sender<Option<Arc<View>>>,
    pub(crate) ingests: bool,
    pub(crate) evaluates: bool,
    pub(crate) interval: Duration,
    pub(crate) ingested: AtomicU64,
    /// Messages in Kafka that this ingester has yet to read; negative while unknown.
    pub(crate) kafka_lag: AtomicI64,
    /// Why nothing is being ingested.
    pub(crate) ingest_problem: watch::Sender<Option<String>>,
    /// Why the last evaluation failed.
    pub(crate) evaluation_problem: watch::Sender<Option<String>>,
    /// The latest error of a client's query that names a file of the store, until the evaluator has examined that.
    pub(crate) read_error: watch::Sender<Option<String>>,
    /// Has the evaluator take its next turn without waiting for the interval.
    pub(crate) wake_evaluator: Notify,
    pub(crate) stop: CancellationToken,
}

impl Shared {
    pub(crate) fn knowledge(&self) -> Knowledge {
        self.knowledge.borrow().clone()
    }

    pub(crate) fn view(&self) -> Option<Arc<View>> {
        self.view.borrow().clone()
    }

    pub(crate) fn is_stale(&self, state: &State) -> bool {
        time::now() - state.evaluated_at > time::micros(8 * self.interval).max(2 * time::MINUTE)
    }

    /// The finding that says so, if the evaluation is out of date.
    pub(crate) fn staleness(&self, state: &State) -> Option<Finding> {
        self.is_stale(state).then(|| {
            let summary = format!("nothing has been evaluated for {}", time::spoken(time::now() - state.evaluated_at));
            let next_step = "Read the evaluator's log: it cannot reach the store, or is rebuilding.";
            let mut finding = Finding::blind_spot("evaluation", summary, next_step);
            finding.evidence = self.evaluation_problem.borrow().clone();
            finding
        })
    }

    /// The open findings and incidents, led by one that says so if they are out of date.
    pub(crate) fn assessment(&self, state: &State) -> Assessment {
        let mut assessment = state.tracker.assessment();
        if let Some(staleness) = self.staleness(state) {
            assessment.lead_with(staleness, &self.knowledge().rules);
        }
        assessment
    }

    /// Records whether ingest works, and logs when that changes.
    pub(crate) fn report_ingest(&self, problem: Option<String>) {
        match (self.ingest_problem.send_replace(problem.clone()), problem) {
            (old, Some(problem)) if old.as_ref() != Some(&problem) => tracing::warn!(?problem, "not ingesting"),
            (Some(_), None) => tracing::info!("ingesting"),
            _ => {}
        }
    }

    pub(crate) fn count_ingested(&self, records: usize) {
        self.ingested.fetch_add(records as u64, Ordering::Relaxed);
    }
}
