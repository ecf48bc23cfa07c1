//! Drives the fold's state as the real evaluator does, with maps for a store.

use std::cell::Cell;
use std::collections::HashMap;

use futures::FutureExt;

use super::*;
use crate::{ArchiveKey, Changes, SavedBulk};

type Table = HashMap<RowId, usize>;

#[derive(Default)]
struct StoredCluster {
    base: Vec<u8>,
    journals: Vec<Vec<u8>>,
    head: Vec<u8>,
}

pub(super) struct Evaluator {
    pub(super) state: FoldState,
    settled: Table,
    archives: HashMap<ArchiveKey, Vec<u8>>,
    /// Each cluster's state, the settled rows, and the records that have come since.
    checkpoint: (HashMap<String, StoredCluster>, Table, Vec<Record>),
    /// That on which records arrive.
    pub(super) day: i64,
    /// Whether long recalls are put off until [`Self::end_loans`].
    pub(super) lends: bool,
    pub(super) loans: Vec<FoldState>,
    pub(super) cuts: usize,
    pub(super) recalls: usize,
}

impl Default for Evaluator {
    fn default() -> Self {
        let (state, (settled, archives, checkpoint, loans)) = (FoldState::new(RULES.clone(), None), Default::default());
        Self { state, settled, archives, checkpoint, day: 0, lends: false, loans, cuts: 0, recalls: 0 }
    }
}

impl Evaluator {
    pub(super) fn add(&mut self, records: &[Record]) {
        add(&self.state, records);
        self.checkpoint.2.extend_from_slice(records);
        self.catch_up();
    }

    fn catch_up(&mut self) {
        self.fold();
        self.state.arrived_on(self.day);
    }

    fn fold(&mut self) {
        loop {
            if self.lends {
                self.loans.extend(self.state.lend(self.day));
            }
            // Each archive and each fold may show the recall to be a long one.
            self.recall_and_fold(self.state.needed_archives().len().min(1));
            if self.state.needed_archives().is_empty() {
                return;
            }
        }
    }

    fn recall_and_fold(&mut self, most_archives: usize) {
        let count = Cell::new(0);
        let read = async |key| {
            (count.get() < most_archives).then(|| {
                count.update(|it| it + 1);
                self.archives[&key].clone()
            })
        };
        let passes = self.state.recall_and_fold(read, |rows| rows).now_or_never().unwrap().unwrap();
        self.recalls += count.get();
        for changes in passes {
            self.store(changes);
        }
    }

    fn store(&mut self, changes: Changes<Rows>) {
        for row in changes.retracted {
            assert!(self.settled.remove(&row).is_some(), "retracted a row that never settled");
        }
        for row in changes.settled.iter().flat_map(Rows::identities) {
            *self.settled.entry(row).or_default() += 1;
        }
    }

    /// Does the other thread's work, unless it has failed to read the archives, and takes the clusters back.
    pub(super) fn end_loans(&mut self, has_failed: bool) {
        while let Some(loan) = self.loans.pop() {
            let lender = std::mem::replace(&mut self.state, loan);
            if !has_failed {
                self.recall_and_fold(usize::MAX);
                self.cut(HOUR);
            }
            let loan = std::mem::replace(&mut self.state, lender);
            self.state.take_back(loan).unwrap();
            self.catch_up();
        }
    }

    pub(super) fn cut(&mut self, behind: i64) {
        let archives = self.state.cut_and_spill(behind);
        self.cuts += archives.len();
        self.archives.extend(archives);
    }

    /// Returns how many bytes it wrote.
    pub(super) fn checkpoint(&mut self) -> usize {
        self.end_loans(false);
        let (names, mut earlier) = (self.state.cluster_names(), std::mem::take(&mut self.checkpoint.0));
        let all = self.state.save(0..names.len(), |_| true, |bytes| Ok(zstd::encode_all(bytes, 1)?)).unwrap();
        let (mut clusters, mut written) = (HashMap::new(), 0);
        for (name, saved) in names.into_iter().zip(all) {
            let mut stored = earlier.remove(&name).unwrap_or_default();
            match saved.bulk {
                SavedBulk::Base(base) => {
                    written += base.len();
                    stored = StoredCluster { base, ..StoredCluster::default() };
                }
                SavedBulk::Journal(journal) => {
                    written += journal.len();
                    stored.journals.push(journal);
                }
                SavedBulk::Unchanged => {}
            }
            written += saved.head.len();
            clusters.insert(name, StoredCluster { head: saved.head, ..stored });
        }
        self.state.begin_journals();
        self.checkpoint = (clusters, self.settled.clone(), Vec::new());
        written
    }

    pub(super) fn crash(&mut self) {
        self.loans.clear();
        (self.state, self.settled) = (FoldState::new(RULES.clone(), None), self.checkpoint.1.clone());
        for stored in self.checkpoint.0.values() {
            let content = |file: &Vec<u8>| zstd::decode_all(&file[..]).unwrap();
            let journals = Vec::from_iter(stored.journals.iter().map(content));
            self.state.restore(&content(&stored.base), &journals, &content(&stored.head)).unwrap();
        }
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
