//! Brings back the past of the clusters that a late record has changed, beside the evaluations of the others.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;

use super::background::Background;
use mountwatch_episodes::{Changes, FoldState, Rows, Table};
use mountwatch_query::Finding;
use mountwatch_store::{Archives, Result, Store};

/// Weeks of a large cluster's history take less.
const BLIND_AFTER: Duration = Duration::from_secs(5 * 60);

/// What one pass over the changed groups gave. The next may retract its rows.
pub(super) type Pass = Changes<[(Table, RecordBatch); Rows::TABLES.len()]>;

#[derive(Default)]
pub(super) struct Recalls {
    under_way: Vec<Recall>,
    /// Those of the clusters that are back, oldest first, until the tables have them.
    pub(super) passes: VecDeque<Pass>,
}

struct Recall {
    clusters: Vec<String>,
    began: Instant,
    work: Background<Loan>,
}

struct Loan {
    fold_state: FoldState,
    archives: Archives,
    passes: Vec<Pass>,
}

impl Loan {
    /// It writes nothing to the store, which may pass to another evaluator meanwhile.
    async fn recall_fold_and_cut(mut self) -> Result<Self> {
        while self.passes.is_empty() || !self.fold_state.needed_archives().is_empty() {
            // The evaluator will then read it too, and knows how to recover.
            let Ok(needed) = self.archives.read_needed(&self.fold_state).await else { return Ok(self) };
            for (cluster, archive) in needed {
                self.fold_state.recall(cluster, &archive)?;
            }
            if self.fold_state.needed_archives().is_empty() {
                self.passes.push(self.fold_state.fold_all(|rows| Rows::batches(&[&rows]))?);
            }
        }
        while self.archives.cut_some(&mut self.fold_state)? {}
        Ok(self)
    }
}

impl Recalls {
    pub(super) fn are_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// For the clusters that have a long one ahead.
    pub(super) fn begin(&mut self, store: &Store, lender: &mut FoldState) -> Result<()> {
        let Some(fold_state) = lender.lend() else { return Ok(()) };
        let clusters = fold_state.cluster_names();
        tracing::info!(clusters = clusters.join(","), "a late record changes history; recalling it in the background");
        let loan = Loan { fold_state, archives: Archives::new(store), passes: Vec::new() };
        let work = Background::begin(async move || loan.recall_fold_and_cut().await)?;
        self.under_way.push(Recall { clusters, began: Instant::now(), work });
        Ok(())
    }

    /// Returns whether any was done.
    pub(super) fn end_those_done(&mut self, lender: &mut FoldState, archives: &mut Archives) -> Result<bool> {
        let count = self.under_way.len();
        for mut recall in std::mem::take(&mut self.under_way) {
            let Some(loan) = recall.work.take_if_done().transpose()? else {
                self.under_way.push(recall);
                continue;
            };
            lender.take_back(loan.fold_state)?;
            archives.adopt(loan.archives);
            self.passes.extend(loan.passes);
        }
        Ok(self.under_way.len() < count)
    }

    /// Lest a cluster whose rows stand still look healthy.
    pub(super) fn blind_spot(&self) -> Option<Finding> {
        let overdue = self.under_way.iter().filter(|recall| recall.began.elapsed() > BLIND_AFTER);
        let clusters: Vec<_> = overdue.flat_map(|recall| recall.clusters.clone()).collect();
        let summary = format!("new records wait while history is folded again for a late one: {}", clusters.join(", "));
        let next_step = "It ends by itself. If it lasts, check the store's speed and the evaluator's processor.";
        let mut finding = Finding::blind_spot("recall", summary, next_step);
        finding.clusters = Some(clusters.clone());
        (!clusters.is_empty()).then_some(finding)
    }
}
