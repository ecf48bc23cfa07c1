//! Carries out purges. A rebuild takes their records and frozen episodes, and the steps here follow its first commit.
//! A request stays in the store until the last of them is done, so one that is cut short is begun again.

use super::{Evaluator, State};
use mountwatch_episodes::Purge;
use mountwatch_episodes::classify::Rules;
use mountwatch_query::{Acknowledgement, History, Incident};
use mountwatch_store::Result;

impl Evaluator {
    /// Whether any of these needs another rebuild.
    pub(crate) fn has_missed_any(&self, pending: &[Purge]) -> bool {
        pending.iter().any(|it| !self.purges.contains(it))
    }

    pub(crate) fn is_purging(&self) -> bool {
        !self.purges.is_empty()
    }

    /// Returns the open incidents of which nothing is left. The next save must be a checkpoint's: with the earlier one,
    /// a restart would find them again, and page.
    pub(crate) fn forget_purged(&mut self, rules: &Rules) -> Vec<Incident> {
        let State { tracker, digest, imports, pod_starts, coverage, .. } = &mut self.state;
        *digest = None;
        imports.keep_to(coverage);
        pod_starts.keep_to(coverage);
        tracker.purge(&self.purges, rules)
    }

    /// Call it after that checkpoint, while no other rebuild is under way. It can be tried again.
    pub(crate) async fn finish_purges(&mut self, rules: &Rules) -> Result<()> {
        self.state.repairs.note(History(&self.store).purge(&self.purges, rules).await?);
        Acknowledgement::purge(&self.store, &self.purges).await?;
        self.derived.delete_replaced(self.state.save_with_spare(&self.store)).await?;
        self.records.delete_replaced(State::saved_at(&self.store).await?).await?;
        self.archives.delete_others(&self.fold_state, i64::MAX).await?;
        self.store.end_purges(&self.purges).await?;
        self.purges.clear();
        Ok(())
    }
}
