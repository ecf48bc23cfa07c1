//! Keeps a store's derived tables in step with its records, and the store in good order.
//!
//! A round that fails is taken up where it stopped. After a restart, or under new rules, a new evaluator folds the
//! retained records again and replaces the tables.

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

/// How far a round has come. Records are read only at its start, since a round must fold each group once.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Reading,
    Folding {
        has_changed: bool,
    },
    Uploading,
    Committing,
    /// Rows were lost between the fold and the tables.
    Broken,
}

pub(crate) struct Evaluator {
    store: Store,
    records: Records,
    /// The version of `records` that the fold's state holds.
    read_version: Option<u64>,
    fold_state: FoldState,
    derived: Derived,
    stage: Stage,
    pub(crate) state: State,
    cleaned_at: Instant,
}

impl Evaluator {
    /// Episodes that began before `forget_before` are dropped once their records have expired.
    pub(crate) async fn new(store: &Store, state: State, rules: Arc<Rules>, forget_before: i64) -> Result<Self> {
        let state = State { rules_hash: rules.hash().to_owned(), ..state };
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
            stage: Stage::Reading,
            state,
            cleaned_at: Instant::now(),
        })
    }

    /// Folds the new records and uploads the rows, which no reader sees yet.
    pub(crate) async fn prepare(&mut self) -> Result<()> {
        loop {
            self.stage = match self.stage {
                Stage::Reading => self.read_records().await.map(|()| Stage::Folding { has_changed: false })?,
                Stage::Folding { has_changed } => {
                    self.derived.upload_full().await?;
                    self.stage = Stage::Broken;
                    self.fold_some(has_changed)?
                }
                Stage::Uploading => {
                    self.derived.upload().instrument(debug_span!("upload")).await.map(|()| Stage::Committing)?
                }
                Stage::Committing => return Ok(()),
                Stage::Broken => anyhow::bail!("the fold has failed"),
            };
        }
    }

    pub(crate) fn can_go_on(&self) -> bool {
        self.stage != Stage::Broken
    }

    /// Learns whether a commit that seemed to fail has landed. Check the lease afterwards: it may be another's commit.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        if self.stage == Stage::Committing { self.derived.refresh().await } else { Ok(()) }
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn read_records(&mut self) -> Result<()> {
        for file in self.records.files_since(self.read_version).await? {
            self.records.read_into(&file, &self.fold_state).await?;
        }
        self.read_version = Some(self.records.version());
        Ok(())
    }

    #[tracing::instrument(name = "fold", level = "debug", skip_all)]
    fn fold_some(&mut self, has_changed: bool) -> Result<Stage> {
        if let Some(changes) = self.fold_state.fold_some(false, |rows| Rows::batches(&[&rows]))? {
            self.derived.change_settled(changes.settled.into_flattened(), changes.retracted)?;
            return Ok(Stage::Folding { has_changed: true });
        }
        let mut working = self.fold_state.take_node_batches();
        if has_changed {
            // The empty batches clear the tables that have no working rows left.
            working.extend(
                Rows::batches(&[]).into_iter().chain(self.fold_state.working_rows(Rows::batches).into_flattened()),
            );
        }
        self.derived.replace_working(working).map(|()| Stage::Uploading)
    }

    /// Takes the place of the evaluator that went on working while this one was prepared.
    pub(crate) fn succeed(&mut self, earlier: Self) {
        self.state = earlier.state;
        self.derived.succeed(earlier.derived);
        // Its rows are older than those that were last committed.
        self.stage = Stage::Reading;
    }

    /// Folds the new records and commits the tables.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn catch_up(&mut self) -> Result<Snapshot> {
        self.prepare().await?;
        self.derived.commit().instrument(debug_span!("commit")).await?;
        self.stage = Stage::Reading;
        (self.state.records_version, self.state.coverage) = (self.read_version, self.fold_state.coverage());
        Ok(as_stored(&self.store, self.derived.files()?, &self.state))
    }

    /// Saves the state, and keeps the store for the length of `lease`.
    pub(crate) async fn save(&mut self, lease: Duration) -> Result<()> {
        let now = time::now();
        (self.state.evaluated_at, self.state.lease_until) = (now, now + time::micros(lease));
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
