//! Saves and restores clusters.
//!
//! A cluster's **base** holds its large parts whole. Later checkpoints add only a **journal** of what was added to those,
//! until the next cut rewrites them. The **head** is the small rest, and is saved every time.

use std::ops::Range;

use anyhow::{Result, ensure};
use mountwatch_proto::Object;
use prost::Message;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::error::StateError;
use super::fold_state::FoldState;
use super::journal::{Change, Journal, for_each_change};
use crate::identity::listings::Listings;

pub struct SavedCluster<T> {
    pub bulk: SavedBulk<T>,
    pub head: T,
}

pub enum SavedBulk<T> {
    /// It takes the place of the earlier base and journals.
    Base(T),
    Journal(T),
    Unchanged,
}

/// With the fields of the large parts that no [`Change`] tells of.
#[derive(Serialize, Deserialize)]
struct Head<C, L> {
    cluster: C,
    listings: L,
    topology_changed_since: Option<i64>,
    nodes_changed: bool,
    has_new_settings: bool,
}

impl Cluster {
    fn base(&self) -> Result<Vec<u8>> {
        let indexes = (&self.groups, &self.namesakes, &self.topology, &self.inventory, &self.archives);
        self.groups.save_bytes(postcard::to_stdvec(&indexes)?)
    }

    fn head(&self) -> Result<Vec<u8>> {
        let head = Head {
            cluster: self,
            listings: &self.topology.listings,
            topology_changed_since: self.topology.changed_since,
            nodes_changed: self.topology.nodes_changed,
            has_new_settings: self.inventory.has_new_settings,
        };
        Ok(postcard::to_stdvec(&head)?)
    }

    fn of_base(base: &[u8]) -> Result<Self, StateError> {
        let ((groups, namesakes, topology, inventory, archives), group_bytes) =
            postcard::take_from_bytes(base).map_err(StateError::unreadable)?;
        let mut cluster = Self { groups, namesakes, topology, inventory, archives, ..Self::default() };
        cluster.groups.restore_bytes(group_bytes)?;
        cluster.topology.restore();
        Ok(cluster)
    }

    fn redo(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Fact { mentions, time, packed } => self.add_fact(&mentions, time, packed),
            Change::Folded { group, newest, packed } => self.groups.append(group, newest, packed),
            Change::Inventoried(version) => self.inventory.add(version.into_owned()),
            Change::Topology { time, object } => self.add_to_topology(time, &Object::decode(object)?),
        }
        Ok(())
    }

    fn with_head(self, head: &[u8]) -> Result<Self> {
        let Self { groups, namesakes, mut topology, mut inventory, archives, .. } = self;
        let head: Head<Self, Listings> = postcard::from_bytes(head)?;
        topology.listings = head.listings;
        topology.changed_since = head.topology_changed_since;
        topology.nodes_changed = head.nodes_changed;
        inventory.has_new_settings = head.has_new_settings;
        let journal = Journal::begin();
        let mut cluster = Self { groups, namesakes, topology, inventory, archives, journal, ..head.cluster };
        // Rows that have not settled are not saved.
        cluster.dirty.extend(cluster.working.keys());
        Ok(cluster)
    }
}

impl FoldState {
    /// Passes what is to be saved of each of these clusters through `convert`. `may_extend` says of a cluster's name
    /// whether the caller has what was saved before, and wants another journal for it.
    pub fn save<T: Send>(
        &mut self,
        clusters: Range<usize>,
        may_extend: impl Fn(&str) -> bool + Sync,
        convert: impl Fn(&[u8]) -> Result<T> + Sync,
    ) -> Result<Vec<SavedCluster<T>>> {
        let save = |cluster: &&mut Cluster| {
            ensure!(!cluster.is_lent(), "a cluster that is lent cannot be saved");
            let bulk = match cluster.journal.bytes().filter(|_| may_extend(&cluster.name)) {
                None => SavedBulk::Base(convert(&cluster.base()?)?),
                Some([]) => SavedBulk::Unchanged,
                Some(journal) => SavedBulk::Journal(convert(journal)?),
            };
            Ok(SavedCluster { bulk, head: convert(&cluster.head()?)? })
        };
        self.shards.all()[clusters].par_iter().map(save).collect()
    }

    /// Notes that what [`Self::save`] has just given for all clusters is stored.
    pub fn begin_journals(&mut self) {
        *self.unsaved_bytes.get_mut() = 0;
        for cluster in self.shards.all() {
            cluster.journal = Journal::begin();
        }
    }

    /// Adds a cluster that was saved. Threads that call it at once work in parallel.
    pub fn restore(&self, base: &[u8], journals: &[Vec<u8>], head: &[u8]) -> Result<(), StateError> {
        let mut cluster = Cluster::of_base(base)?;
        for journal in journals {
            for_each_change(journal, |change| cluster.redo(change)).map_err(StateError::Unreadable)?;
        }
        cluster.groups.parts.spill_if_large().map_err(StateError::TemporaryFile)?;
        self.shards.insert(cluster.with_head(head).map_err(StateError::Unreadable)?);
        Ok(())
    }
}
