//! The rows that folding yields.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::tables::Table;
use crate::classify::{Diagnosis, Operation, Reading};
use crate::hash::hash_of;

/// What a node is like. Text is empty where unknown, here and in all rows, and becomes null.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Traits {
    pub(super) region: String,
    pub(super) zone: String,
    pub(super) instance_type: String,
    pub(super) node_pool: String,
    pub(super) kubelet_version: String,
    pub(super) os_image: String,
    pub(super) node_image: String,
    pub(super) kernel_version: String,
    pub(super) runtime_version: String,
}

#[derive(Debug, Default, Hash)]
pub(crate) struct Episode {
    pub(super) id: String,
    pub(super) cluster: String,
    pub(super) operation: &'static str,
    pub(super) namespace: String,
    pub(super) workload: String,
    pub(super) pod: String,
    pub(super) pods: u32,
    pub(super) claim: String,
    pub(super) volume: String,
    pub(super) node: String,
    pub(super) started_at: i64,
    pub(super) last_seen_at: i64,
    pub(super) ended_at: Option<i64>,
    pub(super) duration_micros: Option<i64>,
    pub(super) state: &'static str,
    pub(super) stuck: bool,
    pub(super) in_rates: bool,
    pub(super) failures: u64,
    pub(super) backoff_micros: Option<i64>,
    pub(super) diagnosis: Option<Arc<Diagnosis>>,
    pub(super) message: String,
    pub(super) note: String,
    pub(super) held_by: String,
    pub(super) holder_state: &'static str,
    pub(super) next_step: String,
    pub(super) blocked_by: String,
    pub(super) root_cause: String,
    pub(super) driver: String,
    pub(super) driver_version: String,
    pub(super) storage_class: String,
    pub(super) size_bytes: Option<u64>,
    pub(super) volume_zone: String,
    pub(super) traits: Arc<Traits>,
}

#[derive(Debug, Hash)]
pub(crate) struct Observation {
    /// In no column. Two tries in one second read alike, and their rows must be told apart.
    pub(super) fact_id: u64,
    pub(super) time: i64,
    pub(super) source: &'static str,
    pub(super) whereabouts: Arc<Whereabouts>,
    pub(super) operation: Operation,
    pub(super) reading: Arc<Reading>,
    pub(super) message: String,
    pub(super) backoff_micros: Option<i64>,
    pub(super) occurrences: u32,
}

/// What an observation shares with those of its retries.
#[derive(Debug, Hash)]
pub(super) struct Whereabouts {
    pub(super) cluster: String,
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) node: String,
    pub(super) volume: String,
    pub(super) episode: String,
}

#[derive(Debug, Hash)]
pub(crate) struct VolumeRow {
    pub(super) time: i64,
    pub(super) cluster: String,
    pub(super) volume: String,
    pub(super) phase: String,
    pub(super) driver: String,
    pub(super) handle: String,
    pub(super) storage_class: String,
    pub(super) size_bytes: Option<u64>,
    pub(super) zone: String,
    pub(super) namespace: String,
    pub(super) claim: String,
}

pub(crate) struct NodeRow {
    pub(super) cluster: String,
    pub(super) node: String,
    pub(super) valid_from: i64,
    pub(super) valid_to: Option<i64>,
    pub(super) traits: Arc<Traits>,
}

pub(crate) struct PluginRow {
    pub(super) cluster: String,
    pub(super) node: String,
    pub(super) driver: String,
    pub(super) version: String,
    pub(super) valid_from: i64,
    pub(super) valid_to: Option<i64>,
}

impl Episode {
    pub(super) fn cause(&self) -> Option<&str> {
        self.diagnosis.as_ref().map(|it| it.cause.as_str())
    }

    pub(super) fn add_note(&mut self, note: &str) {
        self.note.extend([if self.note.is_empty() { "" } else { "; " }, note]);
    }
}

/// The rest of a diagnosis follows from the message, which is hashed beside it.
impl Hash for Diagnosis {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.cause.hash(state);
    }
}

/// Only these show in a row.
impl Hash for Reading {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.outcome, &self.diagnosis, &self.reason).hash(state);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rows {
    pub(super) episodes: Vec<Episode>,
    pub(super) observations: Vec<Observation>,
    pub(super) volumes: Vec<VolumeRow>,
}

/// Finds a settled row again, should it have to be retracted.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RowId {
    pub(crate) table: Table,
    pub(crate) time: i64,
    pub(crate) hash: i64,
}

fn identity(table: Table, time: i64, row: impl Hash) -> RowId {
    RowId { table, time, hash: hash_of(row) as i64 }
}

impl Rows {
    pub(super) fn append(&mut self, mut other: Self) {
        self.episodes.append(&mut other.episodes);
        self.observations.append(&mut other.observations);
        self.volumes.append(&mut other.volumes);
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = RowId> {
        let episodes = self.episodes.iter().map(|row| identity(Table::Episodes, row.started_at, row));
        let observations = self.observations.iter().map(|row| identity(Table::Observations, row.time, row));
        episodes.chain(observations).chain(self.volumes.iter().map(|row| identity(Table::Volumes, row.time, row)))
    }

    /// Removes the rows that are among `known`, and returns those of `known` that are not here.
    pub(super) fn remove_known(&mut self, known: &HashSet<RowId>) -> HashSet<RowId> {
        let mut missing = known.clone();
        if !missing.is_empty() {
            let mut is_new = |row: RowId| !(missing.remove(&row) || known.contains(&row));
            self.episodes.retain(|row| is_new(identity(Table::Episodes, row.started_at, row)));
            self.observations.retain(|row| is_new(identity(Table::Observations, row.time, row)));
            self.volumes.retain(|row| is_new(identity(Table::Volumes, row.time, row)));
        }
        missing
    }
}
