//! Folds a state for the last time. Nothing is remembered, so the rows are handed on as they are made.

use anyhow::Result;
use mountwatch_diagnose::Present;
use rayon::prelude::*;

use super::cluster::Cluster;
use super::fold_state::FoldState;
use super::parts::{GroupId, Part};
use crate::fold::Fold;
use crate::rows::Rows;

const GROUPS_PER_TASK: usize = 512;
/// Few enough to be in the processor's cache still when they become columns.
const ROWS_AT_ONCE: usize = 1024;

struct RowBuffer<'c, T> {
    rows: Rows,
    convert: &'c (dyn Fn(&mut Rows) -> Result<T> + Sync),
    converted: Vec<T>,
}

impl<T> RowBuffer<'_, T> {
    fn hand_on_from(&mut self, count: usize) -> Result<()> {
        if self.rows.len() >= count {
            self.converted.push((self.convert)(&mut self.rows)?);
            self.rows.clear();
        }
        Ok(())
    }

    fn fold(
        &mut self,
        (cluster, present): &(&Cluster, Present),
        id: GroupId,
        part: Part,
        wants_observations: bool,
    ) -> Result<()> {
        let packed = cluster.groups.parts.packed_with(id, part)?;
        let group = packed.unpack()?;
        let (fold, folded) = Fold::new(&group.facts, &packed, &[], cluster.context())?;
        if wants_observations {
            for observation in fold.observations(&folded.rows.episodes) {
                self.rows.observations.push(observation?);
                self.hand_on_from(ROWS_AT_ONCE)?;
            }
        }
        self.rows.diagnoses.extend(cluster.diagnoses(&fold.cases(&folded.rows), present));
        self.rows.append(folded.rows);
        self.hand_on_from(ROWS_AT_ONCE)
    }
}

impl FoldState {
    /// Passes all rows through `convert`, a few at a time and on all cores. It is for a state that has not been folded
    /// before, and leaves it without facts.
    pub fn finish<T: Send>(&mut self, convert: impl Fn(&mut Rows) -> Result<T> + Sync) -> Result<Vec<T>> {
        let wants_observations = self.reading.wants_observations;
        let queue = self.take_dirty().into_iter().rev().map(|(cluster, id)| (cluster as usize, id));
        let mut clusters = self.shards.all();
        // Each part is freed as soon as it is folded, and the rows of later groups get its memory.
        let mut queue: Vec<_> =
            queue.map(|(cluster, id)| (cluster, id, clusters[cluster].groups.parts.take(id))).collect();
        let clusters: Vec<_> = clusters.iter().map(|cluster| (&**cluster, cluster.present())).collect();
        let task = |groups: &mut [(usize, GroupId, Part)]| {
            let mut buffer = RowBuffer { rows: Rows::default(), convert: &convert, converted: Vec::new() };
            for (cluster, id, part) in groups {
                buffer.fold(&clusters[*cluster], *id, std::mem::take(part), wants_observations)?;
            }
            buffer.hand_on_from(1).map(|()| buffer.converted)
        };
        let converted: Vec<_> = queue.par_chunks_mut(GROUPS_PER_TASK).map(task).collect::<Result<_>>()?;
        Ok(converted.into_iter().flatten().collect())
    }
}
