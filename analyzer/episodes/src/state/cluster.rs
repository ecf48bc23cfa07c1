//! One cluster's part of the fold's state: which groups must be folded again, and which rows have settled.

use std::collections::BTreeMap;

use anyhow::Result;
use arrow_array::RecordBatch;
use foldhash::{HashMap, HashSet};
use mountwatch_proto::record::Body;

use super::groups::{GroupId, Groups};
use super::intake::{Intake, Item};
use super::packing::{self, Packer};
use crate::coverage::{Coverage, Sources, Watermark};
use crate::fold::fold;
use crate::identity::Context;
use crate::identity::names::Name;
use crate::identity::namesakes::Namesakes;
use crate::identity::topology::Topology;
use crate::rows::{Episode, RowId, Rows};
use crate::spill::Spill;
use crate::tables::Tabular;
use crate::time::MINUTE;

/// A row settles once it has been over for this long.
const SETTLE_AFTER: i64 = 10 * MINUTE;

/// Rows that may still change, with the watermark at which to look again.
type Working = (Rows, Option<i64>);

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) name: String,
    pub(super) groups: Groups,
    /// May hold repeats, and groups that have ceased to be.
    dirty: Vec<GroupId>,
    /// How long `dirty` was when it last held none.
    dirty_when_tidy: usize,
    working: BTreeMap<GroupId, Working>,
    namesakes: Namesakes,
    /// Scratch space for one fact's names.
    names: Vec<Name>,
    topology: Topology,
    /// By node, the groups whose rows would change with its health, however old their facts are.
    dependents: HashMap<u64, HashSet<GroupId>>,
    /// The topology's nodes and plugins, unless it has changed since.
    node_batches: Option<[RecordBatch; 2]>,
    sources: Sources,
    watermark: i64,
}

/// What is to be remembered of folding a group.
pub(super) struct Refolded {
    pub(super) retracted: HashSet<RowId>,
    newest: i64,
    pub(super) packed: Packer,
    working: Option<Working>,
    nodes: Vec<u64>,
}

impl Cluster {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(super) fn add(&mut self, time: i64, item: Item, intake: &Intake) {
        match item {
            Item::Source(source) => self.sources.saw(source, time),
            Item::Fact { names, packed } => {
                self.names.clear();
                intake.names[names].iter().for_each(|&mention| self.namesakes.link(mention, &mut self.names));
                let id = self.groups.add(&self.names, time, &intake.packed.bytes[packed]);
                self.dirty.extend(self.namesakes.doubted.drain(..).filter_map(|name| self.groups.named(name)));
                self.groups.joined.drain(..).for_each(|id| drop(self.working.remove(&id)));
                self.dirty.push(id);
                if self.dirty.len() > 4 * self.dirty_when_tidy + 4096 {
                    self.tidy_dirty();
                }
            }
            Item::Shared(body) => self.add_shared(time, *body),
        }
    }

    fn add_shared(&mut self, time: i64, body: Body) {
        match body {
            Body::Object(object) => {
                self.topology.add(time, &object);
                let changed = self.topology.changed_health.drain(..);
                self.dirty.extend(changed.filter_map(|node| self.dependents.remove(&node)).flatten());
            }
            Body::Heartbeat(heartbeat) => self.sources.add_heartbeat(time, heartbeat),
            Body::Gap(gap) => self.sources.add_gap(&self.name, time, gap),
            Body::Rejected(rejected) => self.sources.add_rejected(time, rejected),
            Body::Listing(listing) => {
                if listing.kind == "Node" {
                    self.dirty.extend(self.dependents.drain().flat_map(|(_, groups)| groups));
                }
                self.topology.add_listing(listing.kind, time);
                // Whatever was still awaited may be gone.
                self.dirty.extend(self.working.keys());
            }
            Body::Event(_) | Body::Log(_) => {}
        }
    }

    fn tidy_dirty(&mut self) {
        self.dirty.sort_unstable();
        self.dirty.dedup();
        self.dirty.retain(|&id| self.groups.exists(id));
        self.dirty_when_tidy = self.dirty.len();
    }

    /// The groups that new facts, the passing of time, or a change to the nodes bear on.
    pub(super) fn take_dirty(&mut self, at: Option<i64>) -> Vec<GroupId> {
        let watermark = match (self.sources.watermark(), at) {
            (Some(heard), Some(at)) if heard.is_live => heard.time.min(at),
            (_, Some(at)) => at,
            (heard, None) => heard.map_or(0, |it| it.time),
        };
        let previous = std::mem::replace(&mut self.watermark, watermark);
        let mut changed_since = self.topology.changed_since.take();
        if watermark < previous {
            // The first heartbeat may show the newest record's clock to have been ahead.
            changed_since = Some(i64::MIN);
        } else if watermark > previous {
            let due = self.working.iter().filter(|(_, (_, wake_at))| wake_at.is_some_and(|time| time <= watermark));
            self.dirty.extend(due.map(|(id, _)| *id));
        }
        self.dirty.extend(changed_since.into_iter().flat_map(|since| self.groups.active_since(since)));
        self.tidy_dirty();
        self.dirty_when_tidy = 0;
        std::mem::take(&mut self.dirty)
    }

    /// Folds a group, and adds its newly settled rows to `settled`. With `is_last`, all rows settle.
    pub(super) fn refold(&self, id: GroupId, is_last: bool, spill: &Spill, settled: &mut Rows) -> Result<Refolded> {
        let packed = self.groups.packed(id, spill)?;
        let (facts, known) = packing::unpack(&packed)?;
        let Self { name: cluster, topology, namesakes, watermark, .. } = self;
        let mut folded = fold(facts.iter().collect(), Context { cluster, topology, namesakes, watermark: *watermark });
        let last_end = folded.rows.episodes.iter().map(Episode::last_change).max().unwrap_or(i64::MIN);
        let retracted = folded.rows.remove_known(&known);
        // An episode that a listing ended depends on that listing being the first.
        let newest = self.groups.newest(id).max(last_end);
        let nodes = if is_last { Vec::new() } else { folded.nodes };
        let mut refolded = Refolded { retracted, newest, packed: Packer::default(), working: None, nodes };
        refolded.packed.retracted(&refolded.retracted)?;
        if !is_last {
            let (working, last_change) = folded.rows.take_unsettled(self.watermark - SETTLE_AFTER);
            let wake_at = folded.wake_at.into_iter().chain(last_change.map(|time| time + SETTLE_AFTER)).min();
            refolded.working = (wake_at.is_some() || !working.episodes.is_empty()).then_some((working, wake_at));
            refolded.packed.settled(folded.rows.identities().collect())?;
        }
        settled.append(folded.rows);
        Ok(refolded)
    }

    pub(super) fn remember(&mut self, id: GroupId, refolded: Refolded) {
        self.groups.append(id, refolded.newest, &refolded.packed.bytes);
        for node in refolded.nodes {
            self.dependents.entry(node).or_default().insert(id);
        }
        match refolded.working {
            Some(working) => self.working.insert(id, working),
            None => self.working.remove(&id),
        };
    }

    pub(super) fn working_rows(&self) -> impl Iterator<Item = &Rows> {
        self.working.values().map(|(rows, _)| rows)
    }

    pub(super) fn have_nodes_changed(&self) -> bool {
        self.topology.nodes_changed
    }

    /// Its nodes and its node plugins.
    pub(super) fn node_batches(&mut self) -> [RecordBatch; 2] {
        if std::mem::take(&mut self.topology.nodes_changed) {
            self.node_batches = None;
        }
        let (name, topology) = (&self.name, &self.topology);
        let build = || [Tabular::batch_of(&topology.node_rows(name)), Tabular::batch_of(&topology.plugin_rows(name))];
        self.node_batches.get_or_insert_with(build).clone()
    }

    pub(super) fn describe(&self, now: i64, coverage: &mut Coverage) {
        self.sources.describe(&self.name, &self.topology, now, coverage);
        let watermark = self.sources.watermark().map(|it| Watermark { time: self.watermark, ..it });
        coverage.clusters.extend(watermark.map(|watermark| (self.name.clone(), watermark)));
    }
}
