//! The evaluator's loop: catch up with the records, detect, save, and publish the outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::runtime_env::RuntimeEnv;
use futures::future::OptionFuture;
use tokio::runtime::Runtime;

use super::background::Background;
use super::detection::Detection;
use super::imports;
use super::repairs::Repairs;
use super::survey::{Survey, Surveyor};
use super::users_detectors::{self, UsersDetectors};
use crate::evaluate::{Evaluator, Retention, State, as_stored, stored_time};
use crate::export::change_log::ChangeLog;
use crate::export::metrics;
use crate::output::{Digest, Report};
use crate::shared::{Shared, View};
use crate::worker::Workers;
use mountwatch_episodes::time::{self, DAY, HOUR};
use mountwatch_query::{Acknowledgement, Finding, Fleet, History, Knowledge, Pace, Scope, Session, Severity, Snapshot};
use mountwatch_store::{Derived, Result, Store, StoreError};

/// Twice this is still well within the age of an evaluation at which the shipped rules alert.
const LONGEST_REST: Duration = Duration::from_secs(30);

pub(crate) struct Loop {
    pub(crate) shared: Arc<Shared>,
    pub(crate) store: Store,
    /// The same after a restart, so that the lease need not run out first.
    pub(crate) owner: String,
    pub(crate) retention: Retention,
    pub(crate) log: ChangeLog,
    pub(crate) survey_threads: &'static Runtime,
    /// Shared by all sessions, for the Parquet footers that it keeps.
    pub(crate) engine: Arc<RuntimeEnv>,
    pub(crate) detector_workers: Arc<Workers>,
}

/// What this process has only while it holds the lease.
struct LeaderState {
    evaluator: Evaluator,
    surveyor: Surveyor,
    users_detectors: UsersDetectors,
    /// The evaluator that will take this one's place, once it has folded all history again.
    renewal: Option<Background<Evaluator>>,
    /// The version of `records` and the fingerprint that the last turn evaluated, unless that turn rested.
    evaluated: Option<(Option<u64>, u64)>,
}

impl LeaderState {
    /// With nothing new, only the time can change a finding, and every other turn is often enough for that.
    fn may_rest(&mut self, snapshot: &Snapshot, fleet: &Fleet) -> bool {
        let input = (self.evaluator.read_version, snapshot.fingerprint(fleet));
        let is_busy = self.surveyor.is_at_work() || self.renewal.is_some() || self.evaluator.is_purging();
        let may_rest = self.evaluated == Some(input) && !is_busy;
        self.evaluated = (!may_rest).then_some(input);
        may_rest
    }
}

/// What the next evaluator must know of why the last one was given up.
#[derive(Default)]
struct Recovery {
    /// A rebuild needs no checkpoint, archive or recent derived file, and so gets past a damaged one.
    must_rebuild: bool,
    repairs: Repairs,
}

impl Loop {
    pub(crate) async fn check_detectors(&self) -> anyhow::Result<()> {
        users_detectors::check(&self.detector_workers, &self.session(&Arc::default(), DAY)?).await
    }

    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut leader, mut recovery) = (None, Recovery::default());
        let turns = async {
            loop {
                let began = Instant::now();
                let problem = match self.turn(&mut leader, &recovery).await {
                    Ok(()) => {
                        recovery = Recovery::default();
                        None
                    }
                    Err(error) => Some(Self::recover(error, &mut leader, &mut recovery).await),
                };
                // A turn that failed may have left a renewal that is done, and must not be repeated at once.
                let renewal = leader.as_ref().and_then(|it| it.renewal.as_ref()).filter(|_| problem.is_none());
                self.shared.evaluation_problem.send_replace(problem);
                tokio::select! {
                    () = tokio::time::sleep(self.shared.interval.saturating_sub(began.elapsed())) => {}
                    () = self.shared.wake_evaluator.notified() => {}
                    Some(()) = OptionFuture::from(renewal.map(Background::until_done)) => {}
                }
            }
        };
        self.shared.stop.run_until_cancelled(turns).await;
        Ok(self.release().await?)
    }

    /// Decides how to go on after a turn that failed, and says what went wrong.
    async fn recover(mut error: StoreError, leader: &mut Option<LeaderState>, recovery: &mut Recovery) -> String {
        if let Some(evaluator) = leader.as_mut().map(|it| &mut it.evaluator).filter(|it| it.can_go_on())
            && let StoreError::Failed(failure) = &error
            && let Err(damage) = evaluator.check_store(&format!("{failure:#}")).await
            && (matches!(damage, StoreError::Unusable(_)) || !evaluator.can_go_on())
        {
            error = damage;
        }
        match &error {
            StoreError::Unusable(unusable) => {
                recovery.repairs.note(unusable.damage());
                recovery.must_rebuild = true;
            }
            StoreError::Failed(_) => recovery.must_rebuild &= leader.is_none(),
        }
        // A turn that rests would count as one that went well.
        leader.iter_mut().for_each(|it| it.evaluated = None);
        leader.take_if(|it| recovery.must_rebuild || !it.evaluator.can_go_on());
        let next = match (&leader, recovery.must_rebuild) {
            (Some(_), _) => "be tried again",
            (None, false) => "start over from the checkpoint",
            (None, true) => "start over from the records",
        };
        tracing::warn!("evaluation failed, and will {next}: {error:#}");
        format!("{error:#}")
    }

    async fn release(&self) -> Result<()> {
        let is_own = State::load(&self.store).await?.owner == self.owner;
        if is_own { State::renew(&self.store, &self.owner, Duration::ZERO).await } else { Ok(()) }
    }

    #[tracing::instrument(name = "evaluate", skip_all)]
    async fn turn(&self, slot: &mut Option<LeaderState>, recovery: &Recovery) -> Result<()> {
        let began = Instant::now();
        let refreshed = match slot {
            Some(leader) => leader.evaluator.refresh().await,
            None => Ok(()),
        };
        let stored = State::load_to_take(&self.store, &self.owner).await?;
        if stored.is_leased_to_another(&self.owner) {
            if self.shared.view().is_none_or(|view| view.is_own) {
                tracing::warn!(evaluator = stored.owner, "another evaluator has this store; standing by");
            }
            *slot = None;
            return self.publish_stored(stored).await;
        }
        let lease = (4 * self.shared.interval).max(Duration::from_secs(10));
        let work = async {
            let leader = match slot.take().filter(|_| stored.owner == self.owner) {
                Some(leader) => leader,
                None => self.take_over(&stored, lease, recovery).await?,
            };
            let leader = slot.insert(leader);
            leader.evaluator.state.take_notes_of(&stored);
            refreshed?;
            if let Some(error) = self.shared.read_error.send_replace(None) {
                leader.evaluator.derived.examine(&error).await?;
            }
            let snapshot = leader.evaluator.catch_up().await?;
            if leader.evaluator.is_purging() {
                self.forget_purged(leader).await?;
            }
            leader.evaluator.state.imports.follow(&snapshot.coverage);
            let snapshot = self.with_exemptions(snapshot, &leader.evaluator.state).await?;
            if self.shared.interval <= LONGEST_REST && leader.may_rest(&snapshot, &self.shared.knowledge().fleet) {
                return Ok(None);
            }
            self.detect(&snapshot, leader).await?;
            self.count_pod_starts(&snapshot, &mut leader.evaluator.state).await;
            Ok::<_, StoreError>(Some((leader, snapshot)))
        };
        let Some((LeaderState { evaluator, surveyor, renewal, .. }, snapshot)) =
            self.holding_lease(lease, work).await?
        else {
            return State::renew(&self.store, &self.owner, lease).await;
        };
        evaluator.save(lease).await?;
        self.publish(snapshot.clone(), evaluator.state.clone(), surveyor.latest.as_ref(), Some(began)).await?;
        surveyor.begin_if_due(self.session(&Arc::new(snapshot), DAY)?.judged()?);
        if let Some(done) = renewal.take_if(|it| it.is_done()) {
            let earlier = std::mem::replace(evaluator, done.outcome().await?);
            evaluator.succeed(earlier);
            self.shared.wake_evaluator.notify_one();
            return Ok(());
        }
        let rules = &self.shared.knowledge().rules;
        if evaluator.is_purging() {
            self.holding_lease(lease, evaluator.finish_purges(rules)).await?;
            tracing::info!("the purge is done");
        }
        if renewal.is_none()
            && let Some(reason) = self.reason_to_renew(evaluator).await?
        {
            tracing::info!("{reason}; history is being folded again in the background");
            *renewal = Some(self.renew(evaluator.state.clone())?);
        }
        // A renewal may yet need any file.
        self.holding_lease(lease, evaluator.maintain(renewal.is_none().then_some(self.retention))).await?;
        Ok(())
    }

    fn renew(&self, state: State) -> anyhow::Result<Background<Evaluator>> {
        let (store, rules) = (self.store.clone(), self.shared.knowledge().rules);
        Background::begin(async move || {
            let mut evaluator = Evaluator::rebuild(&store, state, rules).await?;
            evaluator.prepare(drop).await.map(|()| evaluator)
        })
    }

    async fn reason_to_renew(&self, evaluator: &Evaluator) -> Result<Option<&'static str>> {
        Ok(if evaluator.has_missed_any(&self.store.pending_purges().await?) {
            Some("a purge has been asked for")
        } else {
            evaluator.is_outdated(&self.shared.knowledge().rules).then_some("the rules or the release have changed")
        })
    }

    /// Detectors that are at work, or have finished, have read the earlier tables.
    async fn forget_purged(&self, leader: &mut LeaderState) -> Result<()> {
        let (knowledge, earlier) = (self.shared.knowledge(), leader.evaluator.state.tracker.assessment());
        leader.surveyor = Surveyor::new(self.survey_threads, false);
        leader.users_detectors = UsersDetectors::new(self.detector_workers.clone(), &knowledge);
        let ended = leader.evaluator.forget_purged(&knowledge.rules);
        let tracker = &leader.evaluator.state.tracker;
        self.log.changes(&earlier, &tracker.assessment(), &ended);
        leader.evaluator.cut().await?;
        leader.evaluator.checkpoint().await
    }

    fn session(&self, snapshot: &Arc<Snapshot>, span: i64) -> anyhow::Result<Session> {
        let as_of = stored_time(&snapshot.coverage);
        let scope = Scope {
            as_of,
            views_from: Some(as_of - span),
            views_until: None,
            findings_from: Some(as_of - span),
            expects_data: true,
        };
        Session::new(snapshot.clone(), scope, self.shared.knowledge(), self.engine.clone())
    }

    async fn holding_lease<T>(&self, lease: Duration, work: impl Future<Output = T>) -> T {
        State::holding_lease(&self.store, &self.owner, lease, work).await
    }

    async fn take_over(&self, stored: &State, lease: Duration, recovery: &Recovery) -> Result<LeaderState> {
        // An import derives the tables but runs no detector, so its lack of findings means nothing.
        let has_findings = stored.is_a_servers() && stored.records_version.is_some();
        let mut claimed = State::claim(&self.store, &self.owner, lease).await?;
        // A rebuild or a long backlog takes minutes, and meanwhile the last evaluation is better than nothing.
        if self.shared.view().is_none()
            && has_findings
            && let Err(error) = self.publish_stored(claimed.clone()).await
        {
            tracing::warn!("the last evaluation cannot be shown: {error:#}");
        }
        claimed.repairs.merge(&recovery.repairs);
        let knowledge = &self.shared.knowledge();
        Ok(LeaderState {
            evaluator: Evaluator::resume(&self.store, claimed, recovery.must_rebuild, knowledge.rules.clone()).await?,
            surveyor: Surveyor::new(self.survey_threads, !has_findings),
            users_detectors: UsersDetectors::new(self.detector_workers.clone(), knowledge),
            renewal: None,
            evaluated: None,
        })
    }

    #[tracing::instrument(skip_all)]
    async fn detect(&self, snapshot: &Snapshot, leader: &mut LeaderState) -> Result<()> {
        let (LeaderState { evaluator, surveyor, users_detectors, .. }, snapshot) = (leader, Arc::new(snapshot.clone()));
        let (Knowledge { rules, library, .. }, session) =
            (&self.shared.knowledge(), self.session(&snapshot, DAY)?.judged()?);
        users_detectors.begin_those_due(&snapshot, &self.session(&snapshot, DAY)?);
        let mut built_in = session.detect(Pace::EveryEvaluation).await;
        built_in.extend(surveyor.outcomes(&session).await);
        let errors: String = built_in.values().filter_map(|it| it.as_ref().err().map(String::as_str)).collect();
        if !errors.is_empty() {
            evaluator.check_store(&errors).await?;
        }
        let Detection { mut findings, held } = Detection::of(built_in, users_detectors.outcomes().await, library);
        let state = &mut evaluator.state;
        let (damage, clocks) = (state.repairs.of_damage(), state.clock_faults.of_clocks());
        findings
            .extend([damage, clocks, imports::notice(&snapshot.dormant), self.fleet_finding()].into_iter().flatten());
        let (mut tracker, mut resolved) =
            state.tracker.advanced(session.detected(findings).await?, &held, time::now(), rules);
        let earlier = state.tracker.assessment();
        tracker.add_changes(&session).await?;
        session.add_recoveries(&mut resolved, &earlier).await?;
        tracker.remember(&resolved);
        state.repairs.note(History(&self.store).add(&resolved).await?);
        self.log.changes(&earlier, &tracker.assessment(), &resolved);
        state.tracker = tracker;
        state.detected_at = time::now();
        state.dormant.clone_from(&snapshot.dormant);
        state.digest = surveyor.latest.as_ref().and_then(|it| it.digest.clone()).or(state.digest.take());
        Ok(())
    }

    /// Adds the clusters that are no longer judged, and what is acknowledged.
    async fn with_exemptions(&self, snapshot: Snapshot, state: &State) -> Result<Snapshot> {
        let acknowledgements = Acknowledgement::all_in_force(&self.store).await?;
        Ok(Snapshot { dormant: state.imports.dormant(&self.shared.knowledge().library), acknowledgements, ..snapshot })
    }

    fn fleet_finding(&self) -> Option<Finding> {
        let summary =
            format!("the earlier fleet file stays in force: {}", self.shared.fleet_problem.borrow().as_ref()?);
        let mut finding = Finding::blind_spot("fleet", summary, "Mend the file, or the server will not start again.");
        finding.severity = Severity::Warning;
        Some(finding)
    }

    /// What a failure leaves out is counted the next time.
    async fn count_pod_starts(&self, snapshot: &Snapshot, state: &mut State) {
        let Some(from) = state.pod_starts.due_from(&snapshot.coverage) else { return };
        let span = stored_time(&snapshot.coverage) - from;
        if let Err(error) =
            async { state.pod_starts.count(&self.session(&Arc::new(snapshot.clone()), span)?).await }.await
        {
            tracing::warn!("cannot count pod starts: {error:#}");
        }
    }

    /// Publishes an evaluation that another process made.
    async fn publish_stored(&self, state: State) -> Result<()> {
        let files = Derived::stored_files(&self.store, &state.tables).await?;
        let snapshot = self.with_exemptions(as_stored(&self.store, files, &state), &state).await?;
        self.publish(snapshot, state, None, None).await
    }

    /// `began` is set for this process's own evaluation.
    #[tracing::instrument(level = "debug", skip_all)]
    async fn publish(
        &self,
        snapshot: Snapshot,
        state: State,
        survey: Option<&Survey>,
        began: Option<Instant>,
    ) -> Result<()> {
        let assessment = Some(Arc::new(state.tracker.assessment()));
        let surveyed = survey.map(|it| it.views.clone()).unwrap_or_default();
        let snapshot = Arc::new(Snapshot { assessment, surveyed, ..snapshot });
        let session = self.session(&snapshot, DAY)?;
        let digest = match &state.digest {
            Some(digest) => digest.clone(),
            None => Digest::of(&session).await?,
        };
        let report = Report::with(digest, &session, Vec::new()).await?;
        let metrics = match began {
            Some(began) => {
                metrics::measure(&self.session(&snapshot, HOUR)?.judged()?, began, survey.map(|it| it.duration)).await?
            }
            None => Vec::new(),
        };
        let examples = session.teams_examples().await?;
        let view = View { snapshot, state, report, metrics, examples, is_own: began.is_some() };
        self.shared.view.send_replace(Some(Arc::new(view)));
        Ok(())
    }
}
