//! What an evaluator does between evaluations: cuts, checkpoints, compaction, cleaning and retention.
//!
//! Each of these is called right after a commit.

use std::time::{Duration, Instant};

use anyhow::Context;

use super::evaluator::Stage;
use super::{Evaluator, State};
use mountwatch_episodes::time::{self, DAY};
use mountwatch_episodes::{Forgotten, Rows, fold_hash};
use mountwatch_query::History;
use mountwatch_store::{Checkpoint, Expiry, Result, StateFiles};

/// A restart folds the records since the checkpoint again, and this many take a few seconds.
const CHECKPOINT_RECORDS: usize = 250_000;
/// The longest time between two checkpoints, and the shortest between two cleanings.
const INTERVAL: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Retention {
    /// How long raw records and observations are kept after they arrive
    #[arg(long, env = "MOUNTWATCH_KEEP_RECORDS", value_name = "DURATION", default_value = "14d", value_parser = at_least_two_days)]
    keep_records: Duration,
    /// How long episodes and resolved incidents are kept
    #[arg(long, env = "MOUNTWATCH_KEEP_EPISODES", value_name = "DURATION", default_value = "90d", value_parser = at_least_two_days)]
    keep_episodes: Duration,
}

fn at_least_two_days(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!(duration.as_secs() >= 2 * 86_400, "the least is 2d, since unchanged objects are sent once a day");
    Ok(duration)
}

#[derive(Default)]
pub(super) struct Upkeep {
    /// `None` at the start too, so that an evaluator which keeps crashing still gets on.
    checkpointed_at: Option<Instant>,
    records_since: usize,
    cleaned_at: Option<Instant>,
    /// The first day that retention kept when it last ran.
    first_day: Option<i64>,
}

impl Upkeep {
    pub(super) fn count_records(&mut self, count: usize) {
        self.records_since += count;
    }

    /// Whether the next checkpoint may be put off, as a recall in the background does.
    pub(super) fn can_wait(&self) -> bool {
        self.checkpointed_at.is_some_and(|last| last.elapsed() < 2 * INTERVAL)
            && self.records_since < 8 * CHECKPOINT_RECORDS
    }
}

fn is_due(last: Option<Instant>) -> bool {
    last.is_none_or(|last| last.elapsed() > INTERVAL)
}

impl Evaluator {
    /// Nothing is deleted without `retention`.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn maintain(&mut self, retention: Option<Retention>) -> Result<()> {
        self.state.ages.tick(self.state.coverage.newest());
        self.cut().await?;
        let is_whole = !self.recalls.are_under_way();
        if is_whole && (is_due(self.upkeep.checkpointed_at) || self.upkeep.records_since >= CHECKPOINT_RECORDS) {
            self.checkpoint().await?;
            if let Some(retention) = retention.filter(|_| is_due(self.upkeep.cleaned_at)) {
                self.clean().await?;
                History(&self.store).clean(self.older_than(retention.keep_episodes)).await?;
            }
        }
        // A purge that is under way replaces the same files.
        if self.store.pending_purges().await?.is_empty() {
            self.records.compact(&self.fold_state).await?;
        }
        if let Some(retention) = retention.filter(|_| is_whole) { self.expire(retention).await } else { Ok(()) }
    }

    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) async fn cut(&mut self) -> Result<()> {
        self.stage = Stage::Cutting;
        while self.stage == Stage::Cutting {
            self.step().await?;
        }
        Ok(())
    }

    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) async fn checkpoint(&mut self) -> Result<()> {
        let checkpoint = Checkpoint {
            records_id: self.records.id()?,
            records_version: self.read_version.context("no records have been read")?,
            rules_hash: self.state.rules_hash.clone(),
            fold_hash: fold_hash().to_owned(),
            tables: self.derived.saved(),
        };
        if self.state.owner.is_empty() {
            // Only a lease keeps another import from deleting the files that this checkpoint would extend.
            self.state_files = StateFiles::default();
        }
        let previous = self.state.checkpoint.as_deref();
        let name = checkpoint.write(&self.store, previous, &mut self.state_files, &mut self.fold_state).await?;
        self.state.checkpoint = Some(name.clone());
        self.state.save_with_spare(&self.store).await?;
        (self.upkeep.checkpointed_at, self.upkeep.records_since) = (Some(Instant::now()), 0);
        self.state_files.delete_others(&self.store, &name).await
    }

    /// Call it right after a checkpoint, since an earlier one may need what it deletes.
    pub(crate) async fn clean(&mut self) -> Result<()> {
        self.upkeep.cleaned_at = Some(Instant::now());
        self.check_store("").await?;
        self.derived.scrub().await?;
        let now = State::saved_at(&self.store).await?;
        self.records.clean(now).await?;
        self.derived.clean(now).await?;
        self.archives.clean(&self.fold_state, now).await
    }

    /// Writes all of an earlier release's records anew, which a server does a little at a time. Call it before any is read.
    pub(crate) async fn renew_records(&mut self) -> Result<()> {
        while self.records.compact(&self.fold_state).await? {}
        Ok(())
    }

    fn older_than(&self, age: Duration) -> i64 {
        self.state.ages.older_than(time::micros(age), time::now())
    }

    /// The tables change with the next commit.
    async fn expire(&mut self, Retention { keep_records, keep_episodes }: Retention) -> Result<()> {
        self.state.ages.forget_older_than(time::micros(keep_records.max(keep_episodes)));
        let due = self.older_than(keep_records).div_euclid(DAY);
        // An ingester whose clock is behind files new records under an old day.
        let before_day = self.fold_state.first_day_reaching((due + 1) * DAY).map_or(due, |day| day.min(due));
        if self.upkeep.first_day == Some(before_day)
            || (self.state.expired_before.is_none() && !self.records.has_any_before(before_day)?)
        {
            return Ok(());
        }
        self.state.expired_before = self.state.expired_before.max(Some(before_day * DAY));
        self.state.save_with_spare(&self.store).await?;
        (self.upkeep.checkpointed_at, self.has_working_changed) = (None, true);
        let episodes_before = self.older_than(keep_episodes);
        let carried = self.or_break(|it| {
            let Forgotten { clusters, last_rows, carried } = it.fold_state.forget(before_day)?;
            it.derived.expire(Expiry { before_day, episodes_before, clusters }, Rows::batches(&[&last_rows]).into())?;
            Ok(carried)
        })?;
        self.records.expire(before_day, &carried).await?;
        self.upkeep.first_day = Some(before_day);
        Ok(())
    }
}
