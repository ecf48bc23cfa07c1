//! What the evaluator keeps beside the tables: their stamp, its checkpoint, its lease, coverage, findings and incidents.

use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::ages::Ages;
use super::imports::Imports;
use super::pod_starts::PodStarts;
use super::repairs::Repairs;
use crate::output::Digest;
use mountwatch_episodes::time::{self, MINUTE};
use mountwatch_episodes::{CLOCK_SKEW, Coverage};
use mountwatch_query::Tracker;
use mountwatch_store::{Derived, Records, Result, Stamps, Store, StoreError};

const FILE: &str = "evaluation.json";
/// The state as it was at the latest checkpoint or expiry.
const SPARE: &str = "evaluation.spare.json";
/// That of a release which did not say, at its default interval.
const USUAL_LEASE: i64 = MINUTE;
const LEASE_POLL: Duration = Duration::from_millis(500);
const TAKEN_OVER: &str = "another evaluator has taken the store over";
/// No host's name has a space.
const COMMAND: &str = "a purge ";

fn is_server(owner: &str) -> bool {
    !owner.is_empty() && !owner.starts_with(COMMAND)
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// The version of `records`, and the hash of the rules, that the tables were derived from.
    pub(crate) records_version: Option<u64>,
    pub(crate) rules_hash: String,
    pub(crate) tables: Stamps,
    pub(crate) evaluated_at: i64,
    /// When a server last ran the detectors. An import runs none.
    pub(crate) detected_at: i64,
    /// The imported clusters that they left out.
    pub(crate) dormant: Vec<String>,
    /// When a server first had the store.
    pub(crate) served_since: Option<i64>,
    pub(crate) ages: Ages,
    pub(crate) repairs: Repairs,
    pub(crate) clock_faults: Repairs,
    pub(crate) checkpoint: Option<String>,
    /// Which evaluator is at work, and until when others must take it to be.
    pub(crate) owner: String,
    pub(crate) lease_until: i64,
    /// Its holder renews the lease more often than this.
    lease_length: Option<i64>,
    /// Records ingested before this time have been deleted.
    pub(crate) expired_before: Option<i64>,
    pub(crate) coverage: Coverage,
    pub(crate) imports: Imports,
    pub(crate) pod_starts: PodStarts,
    #[serde(flatten)]
    pub(crate) tracker: Tracker,
    /// The latest survey's, so that neither a restart nor a standby must read a whole day first.
    pub(crate) digest: Option<Digest>,
}

impl State {
    pub(crate) async fn load(store: &Store) -> Result<Self> {
        match store.read_json(FILE).await {
            Ok(Some(state)) => Ok(state),
            Ok(None) => Self::stand_in(store, false).await,
            Err(StoreError::Unusable(_)) => Self::stand_in(store, true).await,
            Err(error) => Err(error),
        }
    }

    /// For one who may take the store. A lease that ends in the far future was given by a wrong clock, or is read by
    /// one. It is ended unless its holder renews it while we watch.
    pub(crate) async fn load_to_take(store: &Store, owner: &str) -> Result<Self> {
        let state = Self::load(store).await?;
        let length = state.lease_length.unwrap_or(USUAL_LEASE);
        if state.lease_until <= time::now() + length + CLOCK_SKEW {
            return Ok(state);
        }
        let began = Instant::now();
        while state.owner != owner && time::micros(began.elapsed()) < length {
            tokio::time::sleep(LEASE_POLL).await;
            let latest = Self::load(store).await?;
            if latest.lease_until != state.lease_until {
                return Ok(latest);
            }
        }
        let end = |mut stored: Self| {
            if stored.lease_until == state.lease_until {
                let until = time::timestamp(std::mem::take(&mut stored.lease_until));
                stored.clock_faults.note([format!("the evaluator's lease ran until {until:.0}, and was ended")]);
            }
            Ok(stored)
        };
        Self::update(store, end).await
    }

    /// Earlier releases expired records by the clock alone. Returns whether that had left a mark in the future.
    pub(super) async fn mend_expiry_mark(&mut self, store: &Store) -> Result<bool> {
        let Some(mark) = self.expired_before.filter(|&mark| mark > time::now()) else { return Ok(false) };
        // Every stored episode stays frozen, so nothing is lost if it is this clock that is behind.
        let mended = Derived::last_start(store).await?.unwrap_or(0).max(time::now());
        if mended < mark {
            self.expired_before = Some(mended);
            self.clock_faults.note([format!("records had been expired up to {:.0}", time::timestamp(mark))]);
        }
        Ok(mended < mark)
    }

    /// The time by which to judge the age of the store's files: that of the last save by their own clock, unless ours
    /// is behind it.
    pub(super) async fn saved_at(store: &Store) -> Result<i64> {
        Ok(store.written_at(FILE).await?.min(time::now()))
    }

    /// For a file that is damaged or missing.
    async fn stand_in(store: &Store, is_damaged: bool) -> Result<Self> {
        let mut state = match store.read_json(SPARE).await {
            Ok(Some(spare)) => spare,
            Ok(None) if !is_damaged => return Ok(Self::default()),
            Err(error @ StoreError::Failed(_)) => return Err(error),
            // A rebuild that took expired records for absent would delete their episodes.
            _ => {
                let expired_before = Records::open(store).await?.map(|it| it.may_have_expired_before()).transpose()?;
                Self { expired_before: expired_before.flatten(), ..Self::default() }
            }
        };
        state.repairs.note([format!("{FILE} is damaged or missing")]);
        Ok(state)
    }

    async fn update(store: &Store, change: impl Fn(Self) -> anyhow::Result<Self>) -> Result<Self> {
        store.update_json(FILE, |is_damaged| Self::stand_in(store, is_damaged), change).await
    }

    /// Takes the store, unless another evaluator's lease runs. With no `owner`, a server may take it back at any time.
    pub(crate) async fn claim(store: &Store, owner: &str, lease: Duration) -> Result<Self> {
        let claim = |stored: Self| {
            ensure!(!stored.is_leased_to_another(owner), "{} is evaluating this store", stored.owner);
            let served_since = stored.served_since.into_iter().chain(is_server(owner).then(time::now)).min();
            let (lease_until, lease_length) = (time::now() + time::micros(lease), Some(time::micros(lease)));
            Ok(Self { owner: owner.to_owned(), served_since, lease_until, lease_length, ..stored })
        };
        Self::update(store, claim).await
    }

    /// Every write but a claim comes through here, so that one who has lost the store can change nothing.
    async fn change_as(store: &Store, owner: &str, change: impl Fn(Self) -> Self) -> Result<()> {
        let fenced = |stored: Self| {
            ensure!(stored.owner == owner, TAKEN_OVER);
            Ok(change(stored))
        };
        Self::update(store, fenced).await.map(drop)
    }

    pub(crate) async fn ensure_still_owned(&self, store: &Store) -> Result<()> {
        if Self::load(store).await?.owner == self.owner { Ok(()) } else { Err(anyhow!(TAKEN_OVER).into()) }
    }

    pub(crate) async fn save(&self, store: &Store) -> Result<()> {
        let change = |stored: Self| {
            // A renewal may have come between. A lease that a wrong clock gave is not prolonged.
            let longest = time::now() + self.lease_length.unwrap_or(0);
            let mut state = Self { lease_until: stored.lease_until.max(self.lease_until).min(longest), ..self.clone() };
            state.take_notes_of(&stored);
            state
        };
        Self::change_as(store, &self.owner, change).await
    }

    pub(super) fn take_notes_of(&mut self, other: &Self) {
        self.repairs.merge(&other.repairs);
        self.clock_faults.merge(&other.clock_faults);
    }

    /// For the changes after which files are deleted.
    pub(crate) async fn save_with_spare(&self, store: &Store) -> Result<()> {
        self.save(store).await?;
        store.write_json(SPARE, self).await
    }

    /// A lease of no length is a release.
    pub(crate) async fn renew(store: &Store, owner: &str, lease: Duration) -> Result<()> {
        Self::change_as(store, owner, |stored| Self { lease_until: time::now() + time::micros(lease), ..stored }).await
    }

    /// A rebuild may take far longer than a lease, and keeps this thread too busy to renew it.
    pub(crate) async fn holding_lease<T>(
        store: &Store,
        owner: &str,
        lease: Duration,
        work: impl Future<Output = T>,
    ) -> T {
        let (store, owner, done) = (store.clone(), owner.to_owned(), CancellationToken::new());
        let guard = done.clone().drop_guard();
        let renewing = tokio::spawn(async move {
            while done.run_until_cancelled(tokio::time::sleep(lease / 3)).await.is_some() {
                // If the store is out of reach, the work fails too and says so.
                State::renew(&store, &owner, lease).await.ok();
            }
        });
        let outcome = work.await;
        drop(guard);
        renewing.await.ok();
        outcome
    }

    /// An owner's name for a command that needs the store to itself.
    pub(crate) fn name_for_a_command() -> String {
        format!("{COMMAND}{}", uuid::Uuid::new_v4())
    }

    /// Whether a server has the store, or had it last.
    pub(crate) fn is_a_servers(&self) -> bool {
        is_server(&self.owner)
    }

    /// Those that a server which holds the store has judged within the last minute.
    pub(crate) fn served_clusters(&self) -> Vec<String> {
        let now = time::now();
        if !self.is_a_servers() || self.lease_until <= now || (now - self.detected_at).abs() > MINUTE {
            return Vec::new();
        }
        self.coverage.clusters.keys().filter(|name| !self.dormant.contains(name)).cloned().collect()
    }

    pub(crate) fn is_leased_to_another(&self, owner: &str) -> bool {
        self.owner != owner && self.lease_until > time::now()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_evaluator_that_lost_its_lease_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_or_create(folder.path().to_str().unwrap()).await.unwrap();
        let (stalled, hour) = (State::claim(&store, "first", Duration::ZERO).await.unwrap(), Duration::from_secs(3600));
        let mut successor = State::claim(&store, "second", hour).await.unwrap();
        successor.records_version = Some(7);
        successor.save(&store).await.unwrap();

        assert!(stalled.save(&store).await.is_err() && State::renew(&store, "first", hour).await.is_err());
        assert!(State::claim(&store, "first", hour).await.is_err());
        let stored = State::load(&store).await.unwrap();
        assert_eq!((&*stored.owner, stored.records_version), ("second", Some(7)));
    }
}
