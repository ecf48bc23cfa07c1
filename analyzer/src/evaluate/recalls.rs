//! Brings back the past of the clusters that a late record has changed, beside the evaluations of the others.

use std::collections::VecDeque;

use datafusion::arrow::array::RecordBatch;

use super::background::Background;
use mountwatch_episodes::{Changes, FoldState, Rows, Table};
use mountwatch_store::{Archives, Result};

/// What one pass over the changed groups gave. The next may retract its rows.
pub(super) type Pass = Changes<[(Table, RecordBatch); Rows::TABLES.len()]>;

#[derive(Default)]
pub(super) struct Recalls {
    under_way: Vec<Background<Loan>>,
    /// Those of the clusters that are back, oldest first, until the tables have them.
    pub(super) passes: VecDeque<Pass>,
}

struct Loan {
    fold_state: FoldState,
    archives: Archives,
    passes: Vec<Pass>,
}

impl Loan {
    /// It writes nothing to the store, which may pass to another evaluator meanwhile.
    async fn recall_fold_and_cut(mut self) -> Result<Self> {
        // If one cannot be read, the evaluator will try it too, and knows how to recover.
        let read = async |key| self.archives.read(key).await.ok();
        self.passes = self.fold_state.recall_and_fold(read, |rows| Rows::batches(&[&rows])).await?;
        if self.fold_state.needed_archives().is_empty() {
            while self.archives.cut_some(&mut self.fold_state)? {}
        }
        Ok(self)
    }
}

impl Recalls {
    pub(super) fn are_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// For the clusters that have a long one ahead. `day` is that on which the latest records arrived.
    pub(super) fn begin(&mut self, archives: Archives, lender: &mut FoldState, day: i64) -> Result<()> {
        let Some(fold_state) = lender.lend(day) else { return Ok(()) };
        let clusters = fold_state.cluster_names().join(",");
        tracing::info!(clusters, "a late record changes history; recalling it in the background");
        let loan = Loan { fold_state, archives, passes: Vec::new() };
        self.under_way.push(Background::begin(async move || loan.recall_fold_and_cut().await)?);
        Ok(())
    }

    /// Ends one that is done or, if it `waits`, any one. Returns whether there was one.
    pub(super) async fn end_one(
        &mut self,
        waits: bool,
        lender: &mut FoldState,
        archives: &mut Archives,
    ) -> Result<bool> {
        let Some(index) = self.under_way.iter().position(|it| waits || it.is_done()) else { return Ok(false) };
        let loan = self.under_way.remove(index).outcome().await?;
        lender.take_back(loan.fold_state)?;
        archives.adopt(loan.archives);
        self.passes.extend(loan.passes);
        Ok(true)
    }
}
