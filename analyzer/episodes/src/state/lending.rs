//! Lends a cluster's groups to another thread for a long recall, so that no other cluster waits for it.
//!
//! Meanwhile the cluster keeps its rows, goes on hearing its sources and nodes, and holds its new facts.

use std::mem::take;

use anyhow::{Result, bail};

use super::cluster::{Cluster, Working};
use super::fold_state::FoldState;
use super::progress::{HeldFact, Progress};

/// A group that was cut every hour may need its piece of every archive, one after another.
const MOST_PROMPT_RECALLS: usize = 4;

impl Cluster {
    /// Returns a cluster that has all that folding and cutting read, if its recall is a long one.
    fn lend(&mut self, day: i64) -> Option<Self> {
        let Progress::Folded { watermark, recalls } = self.progress else { return None };
        if !self.archives.needs_a_whole_one() && (recalls < MOST_PROMPT_RECALLS || self.archives.needed().is_none()) {
            return None;
        }
        self.progress = Progress::Lent { held: Vec::new() };
        self.journal.abandon();
        self.note_arrival(day);
        let borrowed = Self {
            name: self.name.clone(),
            groups: take(&mut self.groups),
            namesakes: take(&mut self.namesakes),
            archives: take(&mut self.archives),
            dependents: take(&mut self.dependents),
            dirty: take(&mut self.dirty).into_iter().chain(self.working.keys().copied()).collect(),
            working: self.working.keys().map(|&id| (id, Working::default())).collect(),
            topology: self.topology.clone(),
            sources: self.sources.clone(),
            // At a later time than their own, the rows that stay would seem to be stuck.
            watermark: std::mem::replace(&mut self.watermark, watermark),
            days: self.days.clone(),
            forgotten_before: self.forgotten_before,
            ..Self::default()
        };
        self.topology.changed_since = None;
        Some(borrowed)
    }

    fn take_back(&mut self, borrowed: Self) -> Result<()> {
        let Progress::Lent { held } = take(&mut self.progress) else { bail!("the cluster was not lent") };
        let Self { groups, namesakes, archives, dependents, dirty, working, topology, watermark, cut_at, .. } =
            borrowed;
        if let Some(time) = topology.changed_since {
            self.topology.touch(time);
        }
        if dirty.is_empty() && archives.needed().is_none() {
            self.progress = Progress::Folded { watermark, recalls: 0 };
        }
        // The listings and the nodes' health may have changed meanwhile.
        let outdated = working.keys().chain(dependents.values().flatten()).copied();
        self.dirty = dirty.into_iter().chain(outdated).collect();
        (self.groups, self.namesakes, self.archives) = (groups, namesakes, archives);
        (self.dependents, self.working) = (dependents, working);
        (self.watermark, self.cut_at) = (watermark, cut_at);
        for HeldFact { mentions, time, packed } in held {
            self.add_fact(&mentions, time, &packed);
        }
        Ok(())
    }
}

impl FoldState {
    /// A state of the clusters that have a long recall ahead, if there are any. Recall, fold and cut it like any other,
    /// and then have it [taken back](Self::take_back). Until then this one can neither be saved nor forget. `day` is that
    /// on which the latest records arrived.
    pub fn lend(&mut self, day: i64) -> Option<Self> {
        let loan = Self::new(self.reading.rules.clone(), self.reading.at);
        for borrowed in self.shards.all().into_iter().filter_map(|cluster| cluster.lend(day)) {
            loan.shards.insert(borrowed);
        }
        (loan.cluster_count() > 0).then_some(loan)
    }

    /// Whatever recall the loan has left unfinished is this state's again.
    pub fn take_back(&mut self, mut loan: Self) -> Result<()> {
        for borrowed in loan.shards.take_all() {
            self.shards.with(&borrowed.name.clone(), |cluster| cluster.take_back(borrowed))?;
        }
        Ok(())
    }
}
