//! The work that reads a long window: hotspots, surges, rollouts and a report's totals. It runs beside the
//! evaluations, on threads of lower priority, so that its size never delays a storm or a blind spot.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use datafusion::arrow::compute::concat_batches;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::output::Digest;
use mountwatch_episodes::time;
use mountwatch_query::{Outcomes, Pace, Session, ViewRows, plainly};

const VIEWS: [&str; 2] = ["upgrades", "rollouts"];
/// By then the files that it began with may have been deleted.
const OVERDUE: Duration = Duration::from_secs(30 * 60);

/// While no row changes, windows only slide, and a survey is repeated this seldom.
const QUIET_INTERVAL: i64 = 5 * time::MINUTE;

pub(crate) struct Survey {
    /// Its session's fingerprint and time. `None` if any part failed.
    input: Option<(u64, i64)>,
    outcomes: Outcomes,
    pub(crate) digest: Option<Digest>,
    /// Queries work out any that are missing.
    pub(crate) views: BTreeMap<String, ViewRows>,
    pub(crate) duration: Duration,
}

async fn rows_of(view: &str, session: &Session) -> Result<ViewRows> {
    let rows = session.plan(&format!("SELECT * FROM {view}")).await?.execute_stream().await.map_err(plainly)?;
    let schema = rows.schema();
    let batches: Vec<_> = futures::TryStreamExt::try_collect(rows).await.map_err(plainly)?;
    Ok(ViewRows(concat_batches(&schema, &batches)?))
}

impl Survey {
    #[tracing::instrument(name = "survey", skip_all)]
    async fn of(session: Session) -> Self {
        let (began, warn) =
            (Instant::now(), |error: &anyhow::Error| tracing::warn!("part of a survey failed: {error:#}"));
        let (outcomes, digest) =
            (session.detect(Pace::Survey).await, Digest::of(&session).await.inspect_err(warn).ok());
        let mut views = BTreeMap::new();
        for name in VIEWS {
            views.extend(rows_of(name, &session).await.inspect_err(warn).map(|rows| (name.to_owned(), rows)));
        }
        let is_whole = outcomes.values().all(Result::is_ok) && digest.is_some() && views.len() == VIEWS.len();
        let input = is_whole.then(|| (session.fingerprint(), session.scope().as_of));
        Self { input, outcomes, digest, views, duration: began.elapsed() }
    }

    fn holds_for(&self, session: &Session) -> bool {
        self.input.is_some_and(|(fingerprint, as_of)| {
            fingerprint == session.fingerprint() && (session.scope().as_of - as_of).abs() < QUIET_INTERVAL
        })
    }
}

pub(crate) struct Surveyor {
    threads: &'static Runtime,
    /// At most one. Dropping the set stops it.
    running: JoinSet<Survey>,
    began: Instant,
    pub(crate) latest: Option<Survey>,
    /// Why there is no recent one.
    error: Option<String>,
    /// No evaluator has found anything that could stand in until the first one is done.
    is_ignorant: bool,
}

impl Surveyor {
    pub(crate) fn new(threads: &'static Runtime, is_ignorant: bool) -> Self {
        Self { threads, running: JoinSet::new(), began: Instant::now(), latest: None, error: None, is_ignorant }
    }

    /// Until its outcomes have been asked for.
    pub(crate) fn is_at_work(&self) -> bool {
        !self.running.is_empty()
    }

    /// Begins the next survey if one is due. Each rests for as long as it took, and so leaves half the time to clients.
    pub(crate) fn begin_if_due(&mut self, session: Session) {
        let is_due = |latest: &Survey| {
            self.began.elapsed() >= 2 * latest.duration && (self.error.is_some() || !latest.holds_for(&session))
        };
        if !self.is_at_work() && self.latest.as_ref().is_none_or(is_due) {
            self.began = Instant::now();
            self.running.spawn_on(Survey::of(session), self.threads.handle());
        }
    }

    /// The newest survey's. It waits only if nothing at all is known, lest that look like health.
    pub(crate) async fn outcomes(&mut self, session: &Session) -> Outcomes {
        let ended = if std::mem::take(&mut self.is_ignorant) {
            self.begin_if_due(session.clone());
            self.running.join_next().await
        } else {
            self.running.try_join_next()
        };
        match ended {
            Some(Ok(survey)) => (self.latest, self.error) = (Some(survey), None),
            Some(Err(error)) => self.error = Some(format!("the survey crashed: {error}")),
            None if self.is_at_work() && self.began.elapsed() > OVERDUE => {
                let age = time::spoken(time::micros(self.began.elapsed()));
                self.error = Some(format!("the search for hotspots and regressions has been running for {age}"));
            }
            None => {}
        }
        let names = session.knowledge().library.detectors_of(Pace::Survey);
        match &self.error {
            Some(error) => names.map(|name| (name.clone(), Err(error.clone()))).collect(),
            None => self.latest.as_ref().map(|it| it.outcomes.clone()).unwrap_or_default(),
        }
    }
}
