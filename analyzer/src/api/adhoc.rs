//! Hands clients' queries to workers, with the latest evaluation, so that they can neither delay nor stop detection.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::evaluate::stored_time;
use crate::shared::Shared;
use crate::worker::{self, Answer, Job, Refusal, Request, Workers};
use mountwatch_episodes::time::{self, DAY};
use mountwatch_query::{Scope, Viewer};
use mountwatch_store::Store;

pub(crate) const MAX_QUERY_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits on clients' SQL")]
pub(crate) struct Limits {
    /// The longest that a query may run
    #[arg(long, env = "MOUNTWATCH_QUERY_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    query_timeout: Duration,
    /// The memory that all queries share, in MiB
    #[arg(long, env = "MOUNTWATCH_QUERY_MEMORY", value_name = "MIB", default_value_t = 1024)]
    query_memory: u32,
    /// The most rows that a query may return
    #[arg(long, env = "MOUNTWATCH_QUERY_ROWS", value_name = "ROWS", default_value_t = 100_000)]
    query_rows: usize,
    /// How many queries may run at once; others wait their turn within the timeout
    #[arg(long, env = "MOUNTWATCH_QUERY_CONCURRENCY", value_name = "QUERIES", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    query_concurrency: u16,
}

/// What the views hold. The default is everything.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Range {
    pub(crate) since: Option<Duration>,
    pub(crate) from: Option<Timestamp>,
    pub(crate) to: Option<Timestamp>,
}

impl Range {
    pub(crate) const LAST_DAY: Self = Self { since: Some(Duration::from_hours(24)), from: None, to: None };

    pub(crate) fn or_last_day(self) -> Self {
        Self { since: self.since.or(Self::LAST_DAY.since), ..self }
    }
}

pub(crate) struct AdHoc {
    pub(crate) shared: Arc<Shared>,
    workers: Workers,
    pub(crate) most_rows: usize,
}

impl AdHoc {
    pub(crate) fn new(shared: Arc<Shared>, store: &Store, limits: Limits) -> Self {
        let Limits { query_timeout: timeout, query_memory: memory_mib, query_rows: most_rows, query_concurrency } =
            limits;
        let limits = worker::Limits { timeout, memory_mib, concurrency: query_concurrency.into() };
        Self { workers: Workers::new(&shared.knowledge(), store, limits), shared, most_rows }
    }

    pub(crate) async fn run(&self, range: Range, viewer: Viewer, job: Job) -> Result<Answer, Refusal> {
        let view = self.shared.view().ok_or(Refusal::NotReady)?;
        let as_of = stored_time(&view.snapshot.coverage);
        let views_until = range.to.map(Timestamp::as_microsecond);
        let before_end = |since| views_until.unwrap_or(as_of) - time::micros(since).min(100 * 365 * DAY);
        let views_from = range.from.map(Timestamp::as_microsecond).or(range.since.map(before_end));
        let scope = Scope {
            as_of,
            views_from,
            views_until,
            findings_from: views_from.or(Some(as_of - DAY)),
            expects_data: true,
        };
        let (snapshot, staleness) = (view.snapshot.clone(), self.shared.staleness(&view.state));
        drop(view);
        let request = Request { scope, staleness, fleet: self.shared.knowledge().fleet, viewer, job };
        self.workers.ask(&snapshot, request).await.inspect_err(|refusal| {
            let error = refusal.to_string();
            if error.contains(".parquet") {
                self.shared.read_error.send_replace(Some(error));
            }
        })
    }
}
