//! Folds the groups that have changed, and hands out their rows.

use anyhow::Result;
use arrow_array::RecordBatch;
use rayon::prelude::*;

use super::archives::ArchiveKey;
use super::fold_state::FoldState;
use super::parts::GroupId;
use crate::rows::{RowId, Rows};
use crate::tables::Table;
use crate::time::HOUR;

/// Few enough for their rows to be in the processor's cache still when they become columns.
const GROUPS_PER_TASK: usize = 96;
/// A round's rows are all in memory at once. Fewer would leave threads idle at its end.
const TASKS_PER_THREAD: usize = 8;

/// The outcome of folding some of the changed groups.
pub struct Changes<T> {
    /// Rows that are unlikely to change again, and will be retracted if they do.
    pub settled: Vec<T>,
    pub retracted: Vec<RowId>,
}

impl FoldState {
    /// Next last. They go hour by hour, so that each file of rows spans little time and queries can skip it.
    pub(super) fn take_dirty(&mut self) -> Vec<(u32, GroupId)> {
        let mut timed = Vec::new();
        for (cluster, index) in self.shards.all().into_iter().zip(0..) {
            let dirty = cluster.take_dirty(self.reading.at);
            timed.extend(dirty.into_iter().map(|id| ((cluster.groups.newest(id) / HOUR) as i32, index, id)));
        }
        timed.par_sort_unstable();
        timed.into_iter().rev().map(|(_, cluster, id)| (cluster, id)).collect()
    }

    /// Folds some of the changed groups. Call it until it returns `None`, after which all rows are current unless
    /// an archive is needed. `convert` gets the settled rows on the thread that made them.
    pub fn fold_some<T: Send>(&mut self, convert: impl Fn(Rows) -> T + Sync) -> Result<Option<Changes<T>>> {
        if self.queue.is_empty() {
            self.queue = self.take_dirty();
        }
        let groups = GROUPS_PER_TASK * TASKS_PER_THREAD * rayon::current_num_threads();
        let mut round = self.queue.split_off(self.queue.len().saturating_sub(groups));
        round.reverse();
        let memory_share = self.shards.memory_share();
        let mut clusters = self.shards.all();
        let task = |groups: &[(u32, GroupId)]| {
            let mut settled = Rows::default();
            let refold = |&(cluster, id): &(u32, GroupId)| clusters[cluster as usize].refold(id, &mut settled);
            let refolded = groups.iter().map(refold).collect::<Result<Vec<_>>>()?;
            Ok((refolded, convert(settled)))
        };
        let (refolded, settled): (Vec<_>, _) = round.par_chunks(GROUPS_PER_TASK).map(task).collect::<Result<_>>()?;
        let mut changes = Changes { settled, retracted: Vec::new() };
        for (&(cluster, id), refolded) in round.iter().zip(refolded.into_iter().flatten()) {
            changes.retracted.extend(clusters[cluster as usize].remember(id, refolded)?);
        }
        for cluster in clusters {
            cluster.groups.parts.spill_beyond(memory_share)?;
        }
        Ok((!round.is_empty()).then_some(changes))
    }

    /// All that [`Self::fold_some`] gives until it is done. No group is folded twice in it.
    pub fn fold_all<T: Send>(&mut self, convert: impl Fn(Rows) -> T + Sync) -> Result<Changes<T>> {
        let mut all = Changes { settled: Vec::new(), retracted: Vec::new() };
        while let Some(changes) = self.fold_some(&convert)? {
            all.settled.extend(changes.settled);
            all.retracted.extend(changes.retracted);
        }
        Ok(all)
    }

    /// Recalls and folds until all rows are current, or `read` has no content for an archive. Returns what each pass over
    /// the changed groups gave. A pass may retract the rows of an earlier one.
    pub async fn recall_and_fold<T: Send>(
        &mut self,
        read: impl AsyncFn(ArchiveKey) -> Option<Vec<u8>>,
        convert: impl Fn(Rows) -> T + Sync,
    ) -> Result<Vec<Changes<T>>> {
        let mut passes = Vec::new();
        loop {
            while let Some((cluster, key)) = self.needed_archives().pop() {
                let Some(archive) = read(key).await else { return Ok(passes) };
                self.recall(cluster, &archive)?;
            }
            passes.push(self.fold_all(&convert)?);
            if self.needed_archives().is_empty() {
                return Ok(passes);
            }
        }
    }

    /// Passes the rows that have not settled through `convert`, in parts.
    pub fn working_rows<T: Send>(&mut self, convert: impl Fn(&[&Rows]) -> T + Sync + Send) -> Vec<T> {
        let clusters = self.shards.all();
        let rows: Vec<_> = clusters.iter().flat_map(|cluster| cluster.working.values()).map(|it| &it.rows).collect();
        rows.par_chunks(10 * GROUPS_PER_TASK).map(convert).collect()
    }

    /// By cluster, its nodes, node plugins and inventory, where they may have changed since the last call.
    pub fn take_shared_batches(&mut self) -> Vec<(String, Vec<(Table, RecordBatch)>)> {
        let all =
            self.shards.all().into_par_iter().map(|cluster| (cluster.name.clone(), cluster.take_shared_batches()));
        all.filter(|(_, batches)| !batches.is_empty()).collect()
    }
}
