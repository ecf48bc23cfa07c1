//! Holds all facts in groups, and folds again only the groups that something has changed for.

mod cluster;
mod groups;
mod intake;
mod packing;
mod repeats;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use arrow_array::RecordBatch;
use foldhash::HashMap;
use rayon::prelude::*;

use self::cluster::Cluster;
use self::groups::GroupId;
use self::intake::Intake;
use self::repeats::Repeats;
use crate::classify::Rules;
use crate::coverage::Coverage;
use crate::rows::{RowId, Rows};
use crate::spill::Spill;
use crate::tables::Table;
use crate::time::{self, HOUR};

/// Beyond this, packed facts move to disk.
const BYTES_IN_MEMORY: usize = 64 * 1024 * 1024;
/// Few enough for their rows to be in the processor's cache still when they become columns.
const GROUPS_PER_TASK: usize = 96;
/// A round's rows are all in memory at once. Fewer would leave threads idle at its end.
const TASKS_PER_THREAD: usize = 8;

pub struct FoldState {
    rules: Arc<Rules>,
    /// Records after this time are ignored.
    at: Option<i64>,
    repeats: Repeats,
    clusters: Mutex<Clusters>,
    /// What is left to fold, next last, by cluster and group.
    queue: Vec<(u32, GroupId)>,
}

#[derive(Default)]
struct Clusters {
    all: Vec<Cluster>,
    cluster_of_name: HashMap<String, usize>,
    spill: Spill,
    bytes_in_memory: usize,
    most_bytes_in_memory: usize,
}

/// The outcome of folding some of the changed groups.
pub struct Changes<T> {
    /// Rows that are unlikely to change again, and will be retracted if they do.
    pub settled: Vec<T>,
    pub retracted: Vec<RowId>,
}

impl Clusters {
    fn cluster(&mut self, name: &str) -> &mut Cluster {
        let index = self.cluster_of_name.get(name).copied().unwrap_or_else(|| {
            self.cluster_of_name.insert(name.to_owned(), self.all.len());
            self.all.push(Cluster::named(name));
            self.all.len() - 1
        });
        &mut self.all[index]
    }

    fn grow_by(&mut self, bytes: usize) -> Result<()> {
        self.bytes_in_memory += bytes;
        if self.bytes_in_memory <= self.most_bytes_in_memory {
            return Ok(());
        }
        self.bytes_in_memory = 0;
        self.all.iter_mut().try_for_each(|cluster| cluster.groups.spill(&mut self.spill))?;
        self.spill.flush()
    }

    /// Hour by hour, so that each file of rows spans little time and queries can skip it.
    fn dirty_groups(&mut self, at: Option<i64>) -> Vec<(u32, GroupId)> {
        let mut timed = Vec::new();
        for (cluster, index) in self.all.iter_mut().zip(0..) {
            let dirty = cluster.take_dirty(at);
            timed.extend(dirty.into_iter().map(|id| ((cluster.groups.newest(id) / HOUR) as i32, index, id)));
        }
        timed.par_sort_unstable();
        timed.into_iter().rev().map(|(_, cluster, id)| (cluster, id)).collect()
    }
}

impl FoldState {
    pub fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self::spilling_beyond(BYTES_IN_MEMORY, rules, at)
    }

    pub(crate) fn spilling_beyond(most_bytes_in_memory: usize, rules: Arc<Rules>, at: Option<i64>) -> Self {
        let clusters = Mutex::new(Clusters { most_bytes_in_memory, ..Clusters::default() });
        Self { rules, at, repeats: Repeats::default(), clusters, queue: Vec::new() }
    }

    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clusters_mut(&mut self) -> &mut Clusters {
        self.clusters.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes encoded records, each with its cluster. Threads that call it at once classify in parallel.
    pub fn add<'c>(&self, records: impl IntoIterator<Item = (&'c str, &'c [u8])>) -> Result<()> {
        let mut intake = Intake::default();
        for (cluster, encoded) in records.into_iter().filter(|(cluster, encoded)| self.repeats.admit(cluster, encoded))
        {
            intake.add(cluster, encoded, self.at, &self.rules)?;
        }
        let mut clusters = self.clusters();
        for (cluster, time, item) in std::mem::take(&mut intake.items) {
            clusters.cluster(cluster).add(time, item, &intake);
        }
        clusters.grow_by(intake.packed.bytes.len())
    }

    /// Folds some of the changed groups. Call it until it returns `None`, after which all rows are current.
    /// `convert` gets the settled rows on the thread that made them. With `is_last`, all rows settle, and
    /// no record may be added afterwards.
    pub fn fold_some<T: Send>(
        &mut self,
        is_last: bool,
        convert: impl Fn(Rows) -> T + Sync,
    ) -> Result<Option<Changes<T>>> {
        if self.queue.is_empty() {
            let at = self.at;
            self.queue = self.clusters_mut().dirty_groups(at);
        }
        let groups = GROUPS_PER_TASK * TASKS_PER_THREAD * rayon::current_num_threads();
        let mut round = self.queue.split_off(self.queue.len().saturating_sub(groups));
        round.reverse();
        let clusters = self.clusters_mut();
        let task = |groups: &[(u32, GroupId)]| {
            let mut settled = Rows::default();
            let refold = |&(cluster, id): &(u32, GroupId)| {
                clusters.all[cluster as usize].refold(id, is_last, &clusters.spill, &mut settled)
            };
            let refolded = groups.iter().map(refold).collect::<Result<Vec<_>>>()?;
            Ok((refolded, convert(settled)))
        };
        let (refolded, settled): (Vec<_>, _) = round.par_chunks(GROUPS_PER_TASK).map(task).collect::<Result<_>>()?;
        let (mut changes, mut bytes) = (Changes { settled, retracted: Vec::new() }, 0);
        for (&(cluster, id), refolded) in round.iter().zip(refolded.into_iter().flatten()) {
            changes.retracted.extend(&refolded.retracted);
            bytes += refolded.packed.bytes.len();
            clusters.all[cluster as usize].remember(id, refolded);
            if is_last {
                clusters.all[cluster as usize].groups.free(id);
            }
        }
        clusters.grow_by(bytes)?;
        Ok((!round.is_empty()).then_some(changes))
    }

    /// Passes the rows that have not settled through `convert`, in parts.
    pub fn working_rows<T: Send>(&mut self, convert: impl Fn(&[&Rows]) -> T + Sync + Send) -> Vec<T> {
        let rows: Vec<_> = self.clusters_mut().all.iter().flat_map(Cluster::working_rows).collect();
        rows.par_chunks(10 * GROUPS_PER_TASK).map(convert).collect()
    }

    /// All nodes and node plugins, if any may have changed since the last call.
    pub fn take_node_batches(&mut self) -> Vec<(Table, RecordBatch)> {
        let clusters = &mut self.clusters_mut().all;
        if !clusters.iter().any(Cluster::have_nodes_changed) {
            return Vec::new();
        }
        let of_cluster = |cluster: &mut Cluster| [Table::Nodes, Table::Plugins].into_iter().zip(cluster.node_batches());
        clusters.par_iter_mut().flat_map_iter(of_cluster).collect()
    }

    pub fn coverage(&self) -> Coverage {
        let (clusters, mut coverage) = (self.clusters(), Coverage::default());
        let mut clusters: Vec<_> = clusters.all.iter().collect();
        clusters.sort_by_key(|cluster| &cluster.name);
        clusters.iter().for_each(|cluster| cluster.describe(self.at.unwrap_or_else(time::now), &mut coverage));
        coverage
    }
}
