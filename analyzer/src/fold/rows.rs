//! The rows that folding yields, and their Arrow columns. Stored tables have exactly these columns.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;

use super::coverage::{GapRow, SourceRow};
use super::ledger::Retraction;
use crate::classify::{Diagnosis, Operation, Outcome};
use crate::hash::hash_of;
use crate::time::SECOND;

/// The tables derived from the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Table {
    Episodes,
    Observations,
    Volumes,
    Nodes,
    Plugins,
}

impl Table {
    pub(crate) const ALL: [Self; 5] = [Self::Episodes, Self::Observations, Self::Volumes, Self::Nodes, Self::Plugins];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Episodes => "episodes",
            Self::Observations => "observations",
            Self::Volumes => "volumes",
            Self::Nodes => "nodes",
            Self::Plugins => "plugins",
        }
    }

    pub(crate) fn time_column(self) -> &'static str {
        match self {
            Self::Episodes => "started_at",
            Self::Observations | Self::Volumes => "time",
            Self::Nodes | Self::Plugins => "valid_from",
        }
    }

    pub(crate) fn schema(self) -> SchemaRef {
        match self {
            Self::Episodes => Episode::batch(&[]),
            Self::Observations => Observation::batch(&[]),
            Self::Volumes => VolumeRow::batch(&[]),
            Self::Nodes => NodeRow::batch(&[]),
            Self::Plugins => PluginRow::batch(&[]),
        }
        .schema()
    }
}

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

#[derive(Clone, Debug, Default, Hash)]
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
    pub(super) driver: String,
    pub(super) driver_version: String,
    pub(super) storage_class: String,
    pub(super) size_bytes: Option<u64>,
    pub(super) volume_zone: String,
    pub(super) traits: Arc<Traits>,
}

#[derive(Debug, Hash)]
pub(crate) struct Observation {
    pub(super) time: i64,
    pub(super) cluster: String,
    pub(super) source: &'static str,
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) node: String,
    pub(super) volume: String,
    pub(super) operation: Operation,
    pub(super) outcome: Outcome,
    pub(super) diagnosis: Option<Arc<Diagnosis>>,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) backoff_micros: Option<i64>,
    pub(super) occurrences: u32,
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

/// The rest of a diagnosis follows from the message, which is hashed beside it.
impl Hash for Diagnosis {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.cause.hash(state);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rows {
    pub(super) episodes: Vec<Episode>,
    pub(super) observations: Vec<Observation>,
    pub(super) volumes: Vec<VolumeRow>,
}

fn identity(table: Table, time: i64, row: impl Hash) -> Retraction {
    Retraction { table, time, hash: hash_of(row) as i64 }
}

impl Rows {
    pub(super) fn append(&mut self, mut other: Self) {
        self.episodes.append(&mut other.episodes);
        self.observations.append(&mut other.observations);
        self.volumes.append(&mut other.volumes);
    }

    pub(super) fn identities(&self) -> impl Iterator<Item = Retraction> {
        let episodes = self.episodes.iter().map(|row| identity(Table::Episodes, row.started_at, row));
        let observations = self.observations.iter().map(|row| identity(Table::Observations, row.time, row));
        episodes.chain(observations).chain(self.volumes.iter().map(|row| identity(Table::Volumes, row.time, row)))
    }

    /// Removes the rows that are among `known`, and returns those of `known` that are not here.
    pub(super) fn remove_known(&mut self, known: &[Retraction]) -> HashSet<Retraction> {
        let mut missing: HashSet<_> = known.iter().copied().collect();
        if !missing.is_empty() {
            let known = missing.clone();
            let mut is_new = |row: Retraction| !(missing.remove(&row) || known.contains(&row));
            self.episodes.retain(|row| is_new(identity(Table::Episodes, row.started_at, row)));
            self.observations.retain(|row| is_new(identity(Table::Observations, row.time, row)));
            self.volumes.retain(|row| is_new(identity(Table::Volumes, row.time, row)));
        }
        missing
    }

    /// One batch for each table that groups yield, in time order so that files can be skipped by time.
    pub(crate) fn batches(parts: &[&Self]) -> [(Table, RecordBatch); 3] {
        fn sorted<'r, R: Tabular + 'r>(rows: impl Iterator<Item = &'r R>, time: fn(&R) -> i64) -> RecordBatch {
            let mut rows: Vec<_> = rows.collect();
            rows.sort_by_key(|row| time(row));
            R::batch(&rows)
        }
        [
            (Table::Episodes, sorted(parts.iter().flat_map(|it| &it.episodes), |row| row.started_at)),
            (Table::Observations, sorted(parts.iter().flat_map(|it| &it.observations), |row| row.time)),
            (Table::Volumes, sorted(parts.iter().flat_map(|it| &it.volumes), |row| row.time)),
        ]
    }
}

pub(crate) trait Tabular {
    fn batch(rows: &[&Self]) -> RecordBatch;

    fn batch_of(rows: &[Self]) -> RecordBatch
    where
        Self: Sized,
    {
        Self::batch(&rows.iter().collect::<Vec<_>>())
    }
}

fn text<R>(rows: &[&R], get: fn(&R) -> &str) -> ArrayRef {
    Arc::new(rows.iter().map(|row| Some(get(row)).filter(|it| !it.is_empty())).collect::<StringArray>())
}

fn time<R>(rows: &[&R], get: fn(&R) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(|row| get(row)).collect::<TimestampMicrosecondArray>().with_timezone("UTC"))
}

fn count<R>(rows: &[&R], get: fn(&R) -> Option<u64>) -> ArrayRef {
    Arc::new(rows.iter().map(|row| get(row).map(|it| it as i64)).collect::<Int64Array>())
}

fn seconds<R>(rows: &[&R], get: fn(&R) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(|row| get(row).map(|micros| micros as f64 / SECOND as f64)).collect::<Float64Array>())
}

fn flag<R>(rows: &[&R], get: fn(&R) -> bool) -> ArrayRef {
    Arc::new(rows.iter().map(|row| Some(get(row))).collect::<BooleanArray>())
}

fn diagnosed(diagnosis: &Option<Arc<Diagnosis>>, get: fn(&Diagnosis) -> &str) -> &str {
    diagnosis.as_deref().map_or("", get)
}

macro_rules! columns {
    ($($row:ident($it:ident) { $($name:literal: $kind:ident($value:expr),)* })*) => {$(
        impl Tabular for $row {
            fn batch(rows: &[&Self]) -> RecordBatch {
                RecordBatch::try_from_iter_with_nullable([$(($name, $kind(rows, |$it| $value), true),)*]).expect("every column has a value per row")
            }
        }
    )*};
}

columns! {
    Episode(it) {
        "id": text(&it.id),
        "cluster": text(&it.cluster),
        "operation": text(it.operation),
        "namespace": text(&it.namespace),
        "workload": text(&it.workload),
        "pod": text(&it.pod),
        "pods": count(Some(it.pods.into())),
        "claim": text(&it.claim),
        "volume": text(&it.volume),
        "node": text(&it.node),
        "started_at": time(Some(it.started_at)),
        "last_seen_at": time(Some(it.last_seen_at)),
        "ended_at": time(it.ended_at),
        "duration_seconds": seconds(it.duration_micros),
        "state": text(it.state),
        "stuck": flag(it.stuck),
        "in_rates": flag(it.in_rates),
        "failures": count(Some(it.failures)),
        "backoff_seconds": seconds(it.backoff_micros),
        "cause": text(diagnosed(&it.diagnosis, |it| &it.cause)),
        "error_code": text(diagnosed(&it.diagnosis, |it| &it.error_code)),
        "signature": text(diagnosed(&it.diagnosis, |it| &it.signature)),
        "evidence": text(diagnosed(&it.diagnosis, |it| &it.evidence)),
        "message": text(&it.message),
        "note": text(&it.note),
        "held_by": text(&it.held_by),
        "driver": text(&it.driver),
        "driver_version": text(&it.driver_version),
        "storage_class": text(&it.storage_class),
        "size_bytes": count(it.size_bytes),
        "region": text(&it.traits.region),
        "zone": text(&it.traits.zone),
        "volume_zone": text(&it.volume_zone),
        "instance_type": text(&it.traits.instance_type),
        "node_pool": text(&it.traits.node_pool),
        "kubelet_version": text(&it.traits.kubelet_version),
        "os_image": text(&it.traits.os_image),
        "node_image": text(&it.traits.node_image),
        "kernel_version": text(&it.traits.kernel_version),
        "runtime_version": text(&it.traits.runtime_version),
        "row_hash": count(Some(hash_of(it))),
    }
    Observation(it) {
        "time": time(Some(it.time)),
        "cluster": text(&it.cluster),
        "source": text(it.source),
        "namespace": text(&it.namespace),
        "pod": text(&it.pod),
        "node": text(&it.node),
        "volume": text(&it.volume),
        "operation": text(it.operation.word()),
        "outcome": text(it.outcome.word()),
        "cause": text(diagnosed(&it.diagnosis, |it| &it.cause)),
        "error_code": text(diagnosed(&it.diagnosis, |it| &it.error_code)),
        "signature": text(diagnosed(&it.diagnosis, |it| &it.signature)),
        "reason": text(&it.reason),
        "message": text(&it.message),
        "backoff_seconds": seconds(it.backoff_micros),
        "occurrences": count(Some(it.occurrences.into())),
        "episode": text(&it.episode),
        "row_hash": count(Some(hash_of(it))),
    }
    VolumeRow(it) {
        "time": time(Some(it.time)),
        "cluster": text(&it.cluster),
        "volume": text(&it.volume),
        "phase": text(&it.phase),
        "driver": text(&it.driver),
        "handle": text(&it.handle),
        "storage_class": text(&it.storage_class),
        "size_bytes": count(it.size_bytes),
        "zone": text(&it.zone),
        "namespace": text(&it.namespace),
        "claim": text(&it.claim),
        "row_hash": count(Some(hash_of(it))),
    }
    NodeRow(it) {
        "cluster": text(&it.cluster),
        "node": text(&it.node),
        "valid_from": time(Some(it.valid_from)),
        "valid_to": time(it.valid_to),
        "region": text(&it.traits.region),
        "zone": text(&it.traits.zone),
        "instance_type": text(&it.traits.instance_type),
        "node_pool": text(&it.traits.node_pool),
        "kubelet_version": text(&it.traits.kubelet_version),
        "os_image": text(&it.traits.os_image),
        "node_image": text(&it.traits.node_image),
        "kernel_version": text(&it.traits.kernel_version),
        "runtime_version": text(&it.traits.runtime_version),
    }
    PluginRow(it) {
        "cluster": text(&it.cluster),
        "node": text(&it.node),
        "driver": text(&it.driver),
        "driver_version": text(&it.version),
        "valid_from": time(Some(it.valid_from)),
        "valid_to": time(it.valid_to),
    }
    SourceRow(it) {
        "cluster": text(&it.cluster),
        "source": text(&it.source),
        "node": text(&it.node),
        "first_seen_at": time(Some(it.first_seen)),
        "last_seen_at": time(Some(it.last_seen)),
        "due_at": time(it.due),
        "problem": text(&it.problem),
        "nodes": count((it.nodes > 0).then_some(it.nodes.into())),
    }
    GapRow(it) {
        "cluster": text(&it.cluster),
        "source": text(&it.source),
        "node": text(&it.node),
        "started_at": time(Some(it.from)),
        "ended_at": time(Some(it.to)),
        "lost": count(it.lost),
        "reason": text(&it.reason),
    }
}
