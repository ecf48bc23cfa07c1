//! Keeps a store's derived tables in step with its records, and the store in good order.
//!
//! There is one way to recover, from a restart, an error or new rules alike: a new evaluator folds
//! the retained records again and replaces the tables.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{Instrument, debug_span};

use super::{State, as_stored};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time;
use mountwatch_episodes::{FoldState, Rows};
use mountwatch_query::Snapshot;
use mountwatch_store::{Derived, Records, Store};

const CLEAN_INTERVAL: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Retention {
    /// How long raw records and observations are kept after they arrive
    #[arg(long, env = "MOUNTWATCH_KEEP_RECORDS", value_name = "DURATION", default_value = "14d", value_parser = at_least_two_days)]
    pub(crate) keep_records: Duration,
    /// How long episodes are kept
    #[arg(long, env = "MOUNTWATCH_KEEP_EPISODES", value_name = "DURATION", default_value = "90d", value_parser = at_least_two_days)]
    pub(crate) keep_episodes: Duration,
}

fn at_least_two_days(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!(duration.as_secs() >= 2 * 86_400, "the least is 2d, since unchanged objects are sent once a day");
    Ok(duration)
}

pub(crate) struct Evaluator {
    store: Store,
    records: Records,
    /// The version of `records` that the fold's state holds.
    read_version: Option<u64>,
    fold_state: FoldState,
    derived: Derived,
    pub(crate) state: State,
    cleaned_at: Instant,
}

impl Evaluator {
    /// Episodes that began before `forget_before` are dropped once their records have expired.
    pub(crate) async fn new(store: &Store, rules: Arc<Rules>, forget_before: i64) -> Result<Self> {
        let state = State { rules_hash: rules.hash().to_owned(), ..State::load(store).await? };
        let mut records = Records::open_or_create(store).await?;
        // The boundary is saved before the records go, so a crash between the two is mended here.
        if let Some(before) = state.expired_before {
            records.expire(before).await?;
        }
        Ok(Self {
            store: store.clone(),
            records,
            read_version: None,
            fold_state: FoldState::new(rules, None),
            derived: Derived::begin_rebuild(store, state.expired_before, forget_before).await?,
            state,
            cleaned_at: Instant::now(),
        })
    }

    /// Folds the new records and uploads the rows, which no reader sees yet.
    pub(crate) async fn prepare(&mut self) -> Result<()> {
        self.read_records().await?;
        self.fold().await?;
        self.derived.upload().instrument(debug_span!("upload")).await
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn read_records(&mut self) -> Result<()> {
        for file in self.records.files_since(self.read_version).await? {
            self.records.read_into(&file, &self.fold_state).await?;
        }
        self.read_version = Some(self.records.version());
        Ok(())
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn fold(&mut self) -> Result<()> {
        let mut has_changed = false;
        while let Some(changes) = self.fold_state.fold_some(false, |rows| Rows::batches(&[&rows]))? {
            has_changed = true;
            self.derived.change_settled(changes.settled.into_flattened(), changes.retracted).await?;
        }
        let mut working = self.fold_state.take_node_batches();
        if has_changed {
            // The empty batches clear the tables that have no working rows left.
            working.extend(
                Rows::batches(&[]).into_iter().chain(self.fold_state.working_rows(Rows::batches).into_flattened()),
            );
        }
        self.derived.replace_working(working).await
    }

    /// Takes the place of the evaluator that went on working while this one was prepared.
    pub(crate) fn succeed(&mut self, earlier: Self) {
        self.state = earlier.state;
        self.derived.succeed(earlier.derived);
    }

    /// Folds the new records and commits the tables. After an error, start a new evaluator.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn catch_up(&mut self) -> Result<Snapshot> {
        self.prepare().await?;
        self.derived.commit().instrument(debug_span!("commit")).await?;
        (self.state.records_version, self.state.coverage) = (self.read_version, self.fold_state.coverage());
        Ok(as_stored(&self.store, self.derived.files()?, &self.state))
    }

    /// Saves the state, claiming the store for `owner` for the length of `lease`.
    pub(crate) async fn save(&mut self, owner: &str, lease: Duration) -> Result<()> {
        let now = time::now();
        (self.state.owner, self.state.evaluated_at, self.state.lease_until) =
            (owner.to_owned(), now, now + time::micros(lease));
        self.state.save(&self.store).await
    }

    /// Compacts and cleans. Call it right after [`Self::catch_up`]. Returns true if records are due
    /// to expire, which takes a new evaluator.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn maintain(&mut self, expire_before: i64) -> Result<bool> {
        if let Some(before) = self.records.expiry_for(expire_before)? {
            self.state.expired_before = self.state.expired_before.max(Some(before));
            self.state.save(&self.store).await?;
            return Ok(true);
        }
        self.records.compact().await?;
        if self.cleaned_at.elapsed() > CLEAN_INTERVAL {
            self.clean().await?;
        }
        Ok(false)
    }

    pub(crate) async fn clean(&mut self) -> Result<()> {
        self.cleaned_at = Instant::now();
        self.records.clean().await?;
        self.derived.clean().await
    }
}
