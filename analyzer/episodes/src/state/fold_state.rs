//! Takes records in, and says what has been heard of each cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mountwatch_proto::{Gap, record::Body};

use super::error::StateError;
use super::intake::{Intake, Item, Reading};
use super::parts::GroupId;
use super::progress::Progress;
use super::repeats::Repeats;
use super::shards::Shards;
use crate::arrival::Arrival;
use crate::classify::Rules;
use crate::coverage::Coverage;
use crate::time;

/// Only a backlog brings more than this between two checkpoints, and the next then saves clusters whole.
const JOURNALLED_FACT_BYTES: usize = 128 * 1024 * 1024;

pub struct FoldState {
    pub(super) reading: Reading,
    repeats: Repeats,
    pub(super) shards: Shards,
    /// Of the facts that have come since the last checkpoint.
    pub(super) unsaved_bytes: AtomicUsize,
    /// What is left to fold, next last, by the cluster's index and the group.
    pub(super) queue: Vec<(u32, GroupId)>,
}

impl FoldState {
    pub fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self {
            reading: Reading { rules, at, wants_observations: true, only_cluster: None },
            repeats: Repeats::default(),
            shards: Shards::default(),
            unsaved_bytes: AtomicUsize::default(),
            queue: Vec::new(),
        }
    }

    /// For a state that will only be [finished](Self::finish).
    pub fn skip_observations(&mut self) {
        self.reading.wants_observations = false;
    }

    /// Has it ignore the records of all others.
    pub fn keep_only(&mut self, cluster: &str) {
        self.reading.only_cluster = Some(cluster.to_owned());
    }

    pub fn cluster_names(&self) -> Vec<String> {
        self.shards.map(|cluster| cluster.name.clone())
    }

    pub fn cluster_count(&self) -> usize {
        self.shards.len()
    }

    /// Takes encoded records, each with its cluster. Threads that call it at once work in parallel.
    pub fn add<'c>(
        &self,
        records: impl IntoIterator<Item = (&'c str, &'c [u8])>,
        arrival: Arrival,
    ) -> Result<(), StateError> {
        let is_wanted = |cluster: &str| self.reading.only_cluster.as_ref().is_none_or(|only| only == cluster);
        let new =
            records.into_iter().filter(|(cluster, encoded)| is_wanted(cluster) && self.repeats.admit(cluster, encoded));
        self.take_in(Intake::of(new, arrival, &self.reading).map_err(StateError::Unreadable)?)
    }

    pub(super) fn take_in(&self, mut intake: Intake) -> Result<(), StateError> {
        let is_backlog =
            self.unsaved_bytes.fetch_add(intake.packed.bytes.len(), Ordering::Relaxed) > JOURNALLED_FACT_BYTES;
        let memory_share = self.shards.memory_share();
        let mut items = std::mem::take(&mut intake.items).into_iter().peekable();
        while let Some(&(name, ..)) = items.peek() {
            self.shards.with(name, |cluster| {
                if is_backlog {
                    cluster.journal.abandon();
                }
                while let Some((_, time, item)) = items.next_if(|(next, ..)| *next == name) {
                    cluster.add(time, item, &intake);
                }
                cluster.groups.parts.spill_beyond(memory_share).map_err(StateError::TemporaryFile)
            })?;
        }
        Ok(())
    }

    /// The times under which the records that were set aside, and are credible now, may be stored.
    pub fn admissible(&self, arrival: Arrival) -> BTreeSet<i64> {
        self.shards.map(|cluster| Vec::from_iter(cluster.sources.admissible(arrival))).into_iter().flatten().collect()
    }

    /// Ends their gaps, once they have been added again.
    pub fn admitted(&self, arrival: Arrival) {
        self.shards.map(|cluster| cluster.sources.forget_admissible(arrival));
    }

    /// Brings back any cluster whose time is far beyond the present, and returns the furthest that one was.
    pub fn keep_to(&mut self, present: i64) -> Option<i64> {
        self.shards.map(|cluster| cluster.keep_to(present)).into_iter().flatten().max()
    }

    /// Notes that records of any cluster, which arrived from that time on, could not be read.
    pub fn add_loss(&self, from_micros: i64, lost: Option<u64>, reason: String) {
        let gap = Gap { source: "store".to_owned(), node: String::new(), from_micros, lost, reason };
        let (time, item) = (self.reading.at.unwrap_or_else(time::now), Item::Shared(Box::new(Body::Gap(gap))));
        self.shards.with("", |cluster| cluster.add(time, item, &Intake::default()));
    }

    pub fn coverage(&self) -> Coverage {
        let now = self.reading.at.unwrap_or_else(time::now);
        let mut coverage = Coverage::default();
        for name in BTreeSet::from_iter(self.cluster_names()) {
            self.shards.with(&name, |cluster| cluster.describe(now, &mut coverage));
        }
        coverage
    }

    /// Notes that all records so far have been folded, and the day on which the latest arrived. They expire with it.
    pub fn arrived_on(&mut self, day: i64) {
        // A record that comes again tomorrow is kept for a day longer.
        self.repeats = Repeats::default();
        for cluster in self.shards.all() {
            cluster.note_arrival(day);
            if !cluster.is_lent() {
                cluster.progress = Progress::Folded { watermark: cluster.watermark, recalls: 0 };
            }
        }
    }

    /// The first day of arrival after whose records some cluster had been heard until `time`.
    pub fn first_day_reaching(&self, time: i64) -> Option<i64> {
        let days =
            self.shards.map(|cluster| cluster.days.iter().find(|(_, heard)| **heard >= time).map(|(day, _)| *day));
        days.into_iter().flatten().min()
    }
}
