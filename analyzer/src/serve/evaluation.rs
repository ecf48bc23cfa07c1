//! The evaluator's loop: catch up with the records, detect, save, and publish the outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::telemetry::FindingLog;
use super::{Shared, View, metrics};
use crate::evaluate::{Evaluator, Retention, State, as_stored, default_time};
use crate::output::Report;
use crate::query::{Finding, Knowledge, Scope, Session, Snapshot};
use crate::store::{Derived, Store};
use crate::time::{self, DAY, HOUR};

pub(super) struct Loop {
    pub(super) shared: Arc<Shared>,
    pub(super) store: Store,
    /// The same after a restart, so that the lease need not run out first.
    pub(super) owner: String,
    pub(super) retention: Retention,
    pub(super) log: FindingLog,
}

fn session(snapshot: &Arc<Snapshot>, span: i64, knowledge: &Knowledge) -> Result<Session> {
    let as_of = default_time(&snapshot.coverage);
    let scope = Scope { as_of, views_from: Some(as_of - span), findings_from: Some(as_of - span), expects_data: true };
    Session::new(snapshot.clone(), scope, knowledge.clone(), Arc::default())
}

/// A mistake in a user's detector should stop the server from starting, not blind it later.
pub(super) async fn check_detectors(knowledge: &Knowledge) -> Result<()> {
    session(&Arc::default(), DAY, knowledge)?.findings().await.map(drop)
}

impl Loop {
    pub(super) async fn run(self) -> Result<()> {
        let mut evaluator = None;
        while !self.shared.stop.is_cancelled() {
            let began = Instant::now();
            if let Some(Err(error)) = self.shared.stop.run_until_cancelled(self.turn(&mut evaluator)).await {
                tracing::warn!("evaluation failed, and will start over: {error:#}");
                evaluator = None;
            }
            self.shared
                .stop
                .run_until_cancelled(tokio::time::sleep(self.shared.interval.saturating_sub(began.elapsed())))
                .await;
        }
        self.release().await
    }

    async fn release(&self) -> Result<()> {
        let state = State::load(&self.store).await?;
        if state.owner == self.owner { State { lease_until: 0, ..state }.save(&self.store).await } else { Ok(()) }
    }

    #[tracing::instrument(name = "evaluate", skip_all)]
    async fn turn(&self, slot: &mut Option<Evaluator>) -> Result<()> {
        let began = Instant::now();
        let stored = State::load(&self.store).await?;
        if stored.is_leased_to_another(&self.owner) {
            if self.shared.view().is_none_or(|view| view.is_own) {
                tracing::warn!(evaluator = stored.owner, "another evaluator has this store; standing by");
            }
            *slot = None;
            return self
                .publish(as_stored(&self.store, Derived::stored_files(&self.store).await?, &stored), stored, None)
                .await;
        }
        let lease = (4 * self.shared.interval).max(Duration::from_secs(10));
        let work = async {
            let evaluator = match slot.take().filter(|_| stored.owner == self.owner) {
                Some(evaluator) => evaluator,
                None => self.take_over(stored, lease).await?,
            };
            let evaluator = slot.insert(evaluator);
            let snapshot = evaluator.catch_up().await?;
            self.detect(&snapshot, &mut evaluator.state).await?;
            anyhow::Ok((evaluator, snapshot))
        };
        let (evaluator, snapshot) = self.holding_lease(lease, work).await?;
        ensure!(State::load(&self.store).await?.owner == self.owner, "another evaluator has taken the store over");
        evaluator.save(&self.owner, lease).await?;
        self.publish(snapshot, evaluator.state.clone(), Some(began)).await?;
        if evaluator.maintain(time::now() - time::micros(self.retention.keep_records)).await? {
            *slot = None;
        }
        Ok(())
    }

    /// A rebuild may take far longer than a lease, and keeps this thread too busy to renew it.
    async fn holding_lease<T>(&self, lease: Duration, work: impl Future<Output = T>) -> T {
        let (store, owner, done) = (self.store.clone(), self.owner.clone(), CancellationToken::new());
        let guard = done.clone().drop_guard();
        let renewing = tokio::spawn(async move {
            while done.run_until_cancelled(tokio::time::sleep(lease / 3)).await.is_some() {
                // If the store is out of reach, the work fails too and says so.
                if let Some(state) = State::load(&store).await.ok().filter(|state| state.owner == owner) {
                    State { lease_until: time::now() + time::micros(lease), ..state }.save(&store).await.ok();
                }
            }
        });
        let outcome = work.await;
        drop(guard);
        renewing.await.ok();
        outcome
    }

    async fn take_over(&self, stored: State, lease: Duration) -> Result<Evaluator> {
        // An import derives the tables but runs no detector, so its lack of findings means nothing.
        let has_findings = !stored.owner.is_empty();
        let claimed = State { owner: self.owner.clone(), lease_until: time::now() + time::micros(lease), ..stored };
        claimed.save(&self.store).await?;
        // A large store takes minutes to rebuild, and meanwhile its last evaluation is better than nothing.
        if self.shared.view().is_none() && has_findings && claimed.records_version.is_some() {
            self.publish(as_stored(&self.store, Derived::stored_files(&self.store).await?, &claimed), claimed, None)
                .await?;
        }
        Evaluator::new(
            &self.store,
            self.shared.knowledge.rules.clone(),
            time::now() - time::micros(self.retention.keep_episodes),
        )
        .await
    }

    #[tracing::instrument(skip_all)]
    async fn detect(&self, snapshot: &Snapshot, state: &mut State) -> Result<()> {
        let before = state.open_findings();
        match session(&Arc::new(snapshot.clone()), DAY, &self.shared.knowledge)?.findings().await {
            Ok(findings) => state.track(findings, false, time::now()),
            Err(error) => {
                let blind = Finding::blind_spot(
                    "detectors",
                    format!("{error:#}"),
                    "Mend or remove the detector; no finding changes until then.",
                );
                state.track(&[blind], true, time::now());
            }
        }
        self.log.changes(&before, &state.open_findings());
        Ok(())
    }

    /// `began` is set for this process's own evaluation.
    async fn publish(&self, snapshot: Snapshot, state: State, began: Option<Instant>) -> Result<()> {
        let snapshot = Arc::new(Snapshot { findings: Some(state.open_findings()), ..snapshot });
        let report = Report::of(&session(&snapshot, DAY, &self.shared.knowledge)?, Vec::new()).await?;
        let metrics = match began {
            Some(began) => metrics::measure(&session(&snapshot, HOUR, &self.shared.knowledge)?, began).await?,
            None => Vec::new(),
        };
        self.shared.view.send_replace(Some(Arc::new(View {
            snapshot,
            state,
            report,
            metrics,
            is_own: began.is_some(),
        })));
        Ok(())
    }
}
