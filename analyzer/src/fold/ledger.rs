//! Holds all facts in groups, and folds again only the groups that something has changed for.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use foldhash::HashMap;
use rayon::prelude::*;

use super::cluster::Cluster;
use super::coverage::Coverage;
use super::groups::GroupId;
use super::intake::Intake;
use super::repeats::Repeats;
use super::rows::{RowId, Rows};
use super::tables::Table;
use crate::classify::Rules;
use crate::spill::Spill;
use crate::time::{self, HOUR};

/// Beyond this, packed facts move to disk.
const BYTES_IN_MEMORY: usize = 64 * 1024 * 1024;
/// Few enough for their rows to be in the processor's cache still when they become columns.
const GROUPS_PER_TASK: usize = 96;
/// A round's rows are all in memory at once. Fewer would leave threads idle at its end.
const TASKS_PER_THREAD: usize = 8;

pub(crate) struct Ledger {
    rules: Arc<Rules>,
    /// Records after this time are ignored.
    at: Option<i64>,
    repeats: Repeats,
    book: Mutex<Book>,
    /// What is left to fold, next last, by cluster and group.
    queue: Vec<(u32, GroupId)>,
}

#[derive(Default)]
struct Book {
    clusters: Vec<Cluster>,
    cluster_of_name: HashMap<String, usize>,
    spill: Spill,
    bytes_in_memory: usize,
    most_bytes_in_memory: usize,
}

/// The outcome of folding some of the changed groups.
pub(crate) struct Changes<T> {
    /// Rows that are unlikely to change again, and will be retracted if they do.
    pub(crate) settled: Vec<T>,
    pub(crate) retracted: Vec<RowId>,
}

impl Book {
    fn cluster(&mut self, name: &str) -> &mut Cluster {
        let index = self.cluster_of_name.get(name).copied().unwrap_or_else(|| {
            self.cluster_of_name.insert(name.to_owned(), self.clusters.len());
            self.clusters.push(Cluster::named(name));
            self.clusters.len() - 1
        });
        &mut self.clusters[index]
    }

    fn grow_by(&mut self, bytes: usize) -> Result<()> {
        self.bytes_in_memory += bytes;
        if self.bytes_in_memory <= self.most_bytes_in_memory {
            return Ok(());
        }
        self.bytes_in_memory = 0;
        self.clusters.iter_mut().try_for_each(|cluster| cluster.groups.spill(&mut self.spill))?;
        self.spill.flush()
    }

    /// Hour by hour, so that each file of rows spans little time and queries can skip it.
    fn dirty_groups(&mut self, at: Option<i64>) -> Vec<(u32, GroupId)> {
        let mut timed = Vec::new();
        for (cluster, index) in self.clusters.iter_mut().zip(0..) {
            let dirty = cluster.take_dirty(at);
            timed.extend(dirty.into_iter().map(|id| ((cluster.groups.newest(id) / HOUR) as i32, index, id)));
        }
        timed.par_sort_unstable();
        timed.into_iter().rev().map(|(_, cluster, id)| (cluster, id)).collect()
    }
}

impl Ledger {
    pub(crate) fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self::spilling_beyond(BYTES_IN_MEMORY, rules, at)
    }

    pub(super) fn spilling_beyond(most_bytes_in_memory: usize, rules: Arc<Rules>, at: Option<i64>) -> Self {
        let book = Mutex::new(Book { most_bytes_in_memory, ..Book::default() });
        Self { rules, at, repeats: Repeats::default(), book, queue: Vec::new() }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn book_mut(&mut self) -> &mut Book {
        self.book.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes encoded records, each with its cluster. Threads that call it at once classify in parallel.
    pub(crate) fn add<'c>(&self, records: impl IntoIterator<Item = (&'c str, &'c [u8])>) -> Result<()> {
        let mut intake = Intake::default();
        for (cluster, encoded) in records.into_iter().filter(|(cluster, encoded)| self.repeats.admit(cluster, encoded))
        {
            intake.add(cluster, encoded, self.at, &self.rules)?;
        }
        let mut book = self.book();
        for (cluster, time, item) in std::mem::take(&mut intake.items) {
            book.cluster(cluster).add(time, item, &intake);
        }
        book.grow_by(intake.packed.bytes.len())
    }

    /// Folds some of the changed groups. Call it until it returns `None`, after which all rows are current.
    /// `convert` gets the settled rows on the thread that made them. With `is_last`, all rows settle, and
    /// no record may be added afterwards.
    pub(crate) fn fold_some<T: Send>(
        &mut self,
        is_last: bool,
        convert: impl Fn(Rows) -> T + Sync,
    ) -> Result<Option<Changes<T>>> {
        if self.queue.is_empty() {
            let at = self.at;
            self.queue = self.book_mut().dirty_groups(at);
        }
        let groups = GROUPS_PER_TASK * TASKS_PER_THREAD * rayon::current_num_threads();
        let mut round = self.queue.split_off(self.queue.len().saturating_sub(groups));
        round.reverse();
        let book = self.book_mut();
        let task = |groups: &[(u32, GroupId)]| {
            let mut settled = Rows::default();
            let refold = |&(cluster, id): &(u32, GroupId)| {
                book.clusters[cluster as usize].refold(id, is_last, &book.spill, &mut settled)
            };
            let refolded = groups.iter().map(refold).collect::<Result<Vec<_>>>()?;
            Ok((refolded, convert(settled)))
        };
        let (refolded, settled): (Vec<_>, _) = round.par_chunks(GROUPS_PER_TASK).map(task).collect::<Result<_>>()?;
        let (mut changes, mut bytes) = (Changes { settled, retracted: Vec::new() }, 0);
        for (&(cluster, id), refolded) in round.iter().zip(refolded.into_iter().flatten()) {
            changes.retracted.extend(&refolded.retracted);
            bytes += refolded.packed.bytes.len();
            book.clusters[cluster as usize].remember(id, refolded);
            if is_last {
                book.clusters[cluster as usize].groups.free(id);
            }
        }
        book.grow_by(bytes)?;
        Ok((!round.is_empty()).then_some(changes))
    }

    /// Passes the rows that have not settled through `convert`, in parts.
    pub(crate) fn working_rows<T: Send>(&mut self, convert: impl Fn(&[&Rows]) -> T + Sync + Send) -> Vec<T> {
        let rows: Vec<_> = self.book_mut().clusters.iter().flat_map(Cluster::working_rows).collect();
        rows.par_chunks(10 * GROUPS_PER_TASK).map(convert).collect()
    }

    /// All nodes and node plugins, if any may have changed since the last call.
    pub(crate) fn take_node_batches(&mut self) -> Vec<(Table, RecordBatch)> {
        let clusters = &mut self.book_mut().clusters;
        if !clusters.iter().any(Cluster::have_nodes_changed) {
            return Vec::new();
        }
        let of_cluster = |cluster: &mut Cluster| [Table::Nodes, Table::Plugins].into_iter().zip(cluster.node_batches());
        clusters.par_iter_mut().flat_map_iter(of_cluster).collect()
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let (book, mut coverage) = (self.book(), Coverage::default());
        let mut clusters: Vec<_> = book.clusters.iter().collect();
        clusters.sort_by_key(|cluster| &cluster.name);
        clusters.iter().for_each(|cluster| cluster.describe(self.at.unwrap_or_else(time::now), &mut coverage));
        coverage
    }
}
