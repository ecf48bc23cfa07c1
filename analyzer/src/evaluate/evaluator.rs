//! Keeps a store's derived tables in step with its records, and the store in good order.
//!
//! There is one way to recover, from a restart, an error or new rules alike: a new evaluator folds
//! the retained records again and replaces the tables.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{State, as_stored};
use crate::classify::Rules;
use crate::fold::{Ledger, Rows, Table, Tabular};
use crate::query::Snapshot;
use crate::store::{Derived, Records, Store};
use crate::time;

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
    /// The version of `records` that the ledger holds.
    read_version: Option<u64>,
    ledger: Ledger,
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
            ledger: Ledger::new(rules, None),
            derived: Derived::begin_rebuild(store, state.expired_before, forget_before).await?,
            state,
            cleaned_at: Instant::now(),
        })
    }

    /// Folds the new records and commits the tables. After an error, start a new evaluator.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn catch_up(&mut self) -> Result<Snapshot> {
        for file in self.records.files_since(self.read_version).await? {
            self.records.read(&file, |cluster, records| self.ledger.add(cluster, records)).await?;
        }
        self.read_version = Some(self.records.version());
        let mut has_changed = false;
        while let Some(changes) = self.ledger.fold_some()? {
            has_changed = true;
            self.derived.retract(changes.retracted);
            for (table, batch) in Rows::batches(&[&changes.settled]) {
                self.derived.add_settled(table, &batch).await?;
            }
        }
        if has_changed {
            for (table, batch) in Rows::batches(&self.ledger.working_rows()) {
                self.derived.replace_working(table, &batch).await?;
            }
        }
        if let Some((nodes, plugins)) = self.ledger.take_node_rows() {
            self.derived.replace_working(Table::Nodes, &Tabular::batch_of(&nodes)).await?;
            self.derived.replace_working(Table::Plugins, &Tabular::batch_of(&plugins)).await?;
        }
        self.derived.commit().await?;
        (self.state.records_version, self.state.coverage) = (self.read_version, self.ledger.coverage());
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
