//! Drives the fold's state as the real evaluator does, with maps for a store.

use std::collections::HashMap;

use super::*;
use crate::ArchiveKey;

type Table = HashMap<RowId, usize>;

pub(super) struct Evaluator {
    pub(super) state: FoldState,
    settled: Table,
    archives: HashMap<ArchiveKey, Vec<u8>>,
    /// Each cluster's state, the settled rows, and the records that have come since.
    checkpoint: (Vec<Vec<u8>>, Table, Vec<Record>),
    pub(super) cuts: usize,
    pub(super) recalls: usize,
}

impl Default for Evaluator {
    fn default() -> Self {
        let (settled, archives, checkpoint) = Default::default();
        Self { state: FoldState::new(RULES.clone(), None), settled, archives, checkpoint, cuts: 0, recalls: 0 }
    }
}

impl Evaluator {
    pub(super) fn add(&mut self, records: &[Record]) {
        add(&self.state, records);
        self.checkpoint.2.extend_from_slice(records);
        loop {
            while let Some(changes) = self.state.fold_some(|rows| rows).unwrap() {
                for row in changes.retracted {
                    assert!(self.settled.remove(&row).is_some(), "retracted a row that never settled");
                }
                changes
                    .settled
                    .iter()
                    .flat_map(Rows::identities)
                    .for_each(|row| *self.settled.entry(row).or_default() += 1);
            }
            if self.state.needed_archive().is_none() {
                return;
            }
            while let Some((cluster, key)) = self.state.needed_archive() {
                self.state.recall(cluster, &self.archives[&key]).unwrap();
                self.recalls += 1;
            }
        }
    }

    pub(super) fn cut(&mut self, behind: i64) {
        let archives = self.state.cut_and_spill(behind);
        self.cuts += archives.len();
        self.archives.extend(archives);
    }

    /// Returns its size.
    pub(super) fn checkpoint(&mut self) -> usize {
        let saved = self.state.save(0..self.state.cluster_count(), |bytes| Ok(bytes.to_vec())).unwrap();
        self.checkpoint = (saved, self.settled.clone(), Vec::new());
        self.checkpoint.0.iter().map(Vec::len).sum()
    }

    pub(super) fn crash(&mut self) {
        (self.state, self.settled) = (FoldState::new(RULES.clone(), None), self.checkpoint.1.clone());
        self.checkpoint.0.iter().for_each(|saved| self.state.restore(saved).unwrap());
        let tail = std::mem::take(&mut self.checkpoint.2);
        self.add(&tail);
    }

    pub(super) fn rows(&mut self) -> Vec<RowId> {
        let working = self.state.working_rows(|parts| parts.iter().flat_map(|it| it.identities()).collect::<Vec<_>>());
        let settled = self.settled.iter().flat_map(|(row, copies)| vec![*row; *copies]);
        let mut rows: Vec<_> = settled.chain(working.concat()).collect();
        rows.sort_unstable();
        rows
    }
}
