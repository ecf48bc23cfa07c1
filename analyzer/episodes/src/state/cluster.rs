//! One cluster's part of the fold's state: which groups must be folded again, and which rows have settled.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;
use arrow_array::RecordBatch;
use foldhash::{HashMap, HashSet};
use mountwatch_diagnose::{Inventory, Present};
use mountwatch_proto::{Kind, Object, record::Body};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::archives::Archives;
use super::groups::Groups;
use super::intake::{Intake, Item};
use super::journal::{Change, Journal};
use super::packing::{Cut, Packer};
use super::parts::GroupId;
use super::progress::{HeldFact, Progress};
use crate::coverage::{Coverage, Sources, Watermark, overdue_at};
use crate::fold::Fold;
use crate::identity::Context;
use crate::identity::names::{Mention, Name};
use crate::identity::namesakes::Namesakes;
use crate::identity::topology::Topology;
use crate::rows::{Episode, OpenCase, RowId, Rows, SettingRow};
use crate::tables::{Table, Tabular};
use crate::time::{HOUR, MINUTE};

/// A row settles once it has been over for this long.
const SETTLE_AFTER: i64 = 10 * MINUTE;

/// A cluster that is lent counts as unseen once its rows are this far behind what has been heard.
const BLIND_AFTER: i64 = 5 * MINUTE;

/// Rows that may still change.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Working {
    /// Folded again after a restart.
    #[serde(skip)]
    pub(super) rows: Rows,
    #[serde(skip)]
    pub(super) cases: Vec<OpenCase>,
    /// The watermark at which to look again.
    wake_at: Option<i64>,
}

impl Working {
    fn absorb(&mut self, other: Self) {
        self.rows.append(other.rows);
        self.cases.extend(other.cases);
    }
}

/// What serde takes of it is its [head](super::checkpoint).
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cluster {
    pub(super) name: String,
    #[serde(skip)]
    pub(super) groups: Groups,
    #[serde(skip)]
    pub(super) namesakes: Namesakes,
    #[serde(skip)]
    pub(super) topology: Topology,
    #[serde(skip)]
    pub(super) inventory: Inventory,
    #[serde(skip)]
    pub(super) archives: Archives,
    /// Whatever changes those five must be recorded here, or abandon it.
    #[serde(skip)]
    pub(super) journal: Journal,
    #[serde(skip)]
    pub(super) progress: Progress,
    /// Scratch space for one fact's names.
    #[serde(skip)]
    pub(super) names: Vec<Name>,
    /// May hold repeats, and groups that have ceased to be.
    pub(super) dirty: Vec<GroupId>,
    /// How long `dirty` was when it last held none.
    pub(super) dirty_when_tidy: usize,
    pub(super) working: BTreeMap<GroupId, Working>,
    /// By node, the groups whose rows may change with it, however old their facts are.
    pub(super) dependents: HashMap<u64, HashSet<GroupId>>,
    pub(super) sources: Sources,
    pub(super) watermark: i64,
    /// When its groups were last looked through for a cut.
    pub(super) cut_at: Option<i64>,
    /// For each day on which records arrived, the watermark after them.
    pub(super) days: BTreeMap<i64, i64>,
    /// Records have come since `days` was brought up to date.
    pub(super) is_heard: bool,
    pub(super) forgotten_before: Option<i64>,
    /// The newest message that stands for expired records.
    pub(super) carried_until: Option<i64>,
    pub(super) risks_judged_at: Option<i64>,
    /// Since then.
    pub(super) has_new_objects: bool,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub(super) enum Refolded {
    Done(Outcome),
    /// Its past has changed, so what these cuts took must be recalled first.
    Needs(Vec<Cut>),
}

/// What is to be remembered of folding a group.
pub(super) struct Outcome {
    pub(super) retracted: HashSet<RowId>,
    newest: i64,
    packed: Packer,
    working: Option<Working>,
    nodes: Vec<u64>,
}

impl Cluster {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub(super) fn is_lent(&self) -> bool {
        matches!(self.progress, Progress::Lent { .. })
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context { cluster: &self.name, topology: &self.topology, namesakes: &self.namesakes, watermark: self.watermark }
    }

    pub(super) fn present(&self) -> Present<'_> {
        Present::new(&self.inventory, &self.topology.listings)
    }

    pub(super) fn add(&mut self, time: i64, item: Item, intake: &Intake) {
        // A fact comes with its source, unless it was carried, which must not keep a dead cluster for ever.
        self.is_heard |= matches!(item, Item::Source(_) | Item::Shared(_));
        self.has_new_objects |=
            matches!(item, Item::Inventoried(_)) || matches!(item, Item::Source("pods" | "persistentvolumeclaims"));
        match item {
            Item::Carried => self.carried_until = self.carried_until.max(Some(time)),
            Item::Source(source) => self.sources.saw(source, time),
            Item::Fact { names, packed } => self.add_fact(&intake.names[names], time, &intake.packed.bytes[packed]),
            Item::Inventoried(version) => {
                self.journal.record(&Change::Inventoried(Cow::Borrowed(&version)));
                self.inventory.add(version);
            }
            Item::Shared(body) => self.add_shared(time, *body),
        }
    }

    pub(super) fn add_fact(&mut self, mentions: &[Mention], time: i64, packed: &[u8]) {
        if let Progress::Lent { held } = &mut self.progress {
            return held.push(HeldFact { mentions: mentions.to_vec(), time, packed: packed.to_vec() });
        }
        self.journal.record(&Change::Fact { mentions: mentions.into(), time, packed });
        self.link(mentions);
        if !self.archives.is_empty() {
            self.note_needed_archives(mentions, time);
        }
        self.add_linked(time, packed);
    }

    /// Finds the names of the groups that a fact with these mentions joins.
    pub(super) fn link(&mut self, mentions: &[Mention]) {
        self.names.clear();
        for &mention in mentions {
            self.namesakes.link(mention, |name| self.archives.usage(name), &mut self.names);
        }
    }

    /// Those whose rows the fact that was last linked may change.
    fn note_needed_archives(&mut self, mentions: &[Mention], time: i64) {
        if mentions.iter().any(|it| matches!(*it, Mention::Attachment(name) if !self.groups.knows(name))) {
            self.archives.need_since(time);
        }
        for &name in self.names.iter().filter(|&&name| !self.groups.knows(name)) {
            self.archives.need_name(name);
            self.archives.need_between(self.namesakes.take_archives_with_unplaced(name));
        }
    }

    /// Adds packed facts to the group of the names that were last linked.
    pub(super) fn add_linked(&mut self, time: i64, packed: &[u8]) {
        let id = self.groups.add(&self.names, time, packed);
        for name in std::mem::take(&mut self.namesakes.doubted) {
            self.dirty.extend(self.groups.named(name));
            self.archives.need_between(self.namesakes.take_archives_with_unplaced(name));
        }
        for joined in self.groups.joined.drain(..) {
            // Its rows stand until the group is folded, which a recall may put off.
            if let Some(working) = self.working.remove(&joined) {
                self.working.entry(id).or_default().absorb(working);
            }
        }
        self.dirty.push(id);
        if self.dirty.len() > 4 * self.dirty_when_tidy + 4096 {
            self.tidy_dirty();
        }
    }

    pub(super) fn add_to_topology(&mut self, time: i64, object: &Object) {
        self.journal.record(&Change::Topology { time, object: &object.encode_to_vec() });
        self.topology.add(time, object);
        let changed = self.topology.changed_health.drain(..);
        self.dirty.extend(changed.filter_map(|node| self.dependents.remove(&node)).flatten());
    }

    fn add_shared(&mut self, time: i64, body: Body) {
        match body {
            Body::Object(object) => self.add_to_topology(time, &object),
            Body::Heartbeat(heartbeat) => {
                self.hear(&heartbeat.cluster_uid, time, overdue_at(time, heartbeat.interval_seconds));
                self.sources.add_heartbeat(time, heartbeat);
            }
            Body::Gap(gap) => self.sources.add_gap(&self.name, time, gap),
            Body::Rejected(rejected) => self.sources.add_rejected(time, rejected),
            Body::Retirement(_) => self.sources.retire(time),
            Body::Listing(listing) => {
                self.hear(&listing.cluster_uid, time, time);
                let is_of_nodes = listing.kind == "Node";
                self.inventory.has_new_settings |= Kind::OPTIONAL.iter().any(|it| it.name() == listing.kind);
                let since = self.topology.listings.add(listing.kind, time, listing.cluster_uid);
                self.relisted(since, is_of_nodes);
            }
            Body::FileListing(listing) => {
                let since = self.topology.listings.add_of_file(listing.kind, listing.namespace, time);
                self.relisted(since, false);
            }
            Body::Event(_) | Body::Log(_) | Body::Carried(_) => {}
        }
    }

    pub(super) fn note_arrival(&mut self, day: i64) {
        if std::mem::take(&mut self.is_heard) {
            self.days.insert(day, self.sources.watermark().map_or(0, |it| it.time));
        }
    }

    /// Keeps its time from staying where a clock that was far ahead has put it. Returns that time.
    pub(super) fn keep_to(&mut self, present: i64) -> Option<i64> {
        let limit = present + HOUR;
        if self.topology.listings.doubt_after(limit) {
            self.relisted(i64::MIN, true);
        }
        self.sources.bring_back(limit, present)
    }

    fn hear(&mut self, cluster_uid: &str, time: i64, due: i64) {
        if self.topology.listings.hear(cluster_uid, time, due) {
            self.relisted(i64::MIN, true);
        }
    }

    fn relisted(&mut self, time: i64, may_be_of_nodes: bool) {
        if may_be_of_nodes {
            self.dirty.extend(self.dependents.drain().flat_map(|(_, groups)| groups));
        }
        self.topology.relisted(time, may_be_of_nodes);
        // Whatever was still awaited may be gone.
        self.dirty.extend(self.working.keys());
    }

    fn tidy_dirty(&mut self) {
        self.dirty.sort_unstable();
        self.dirty.dedup();
        self.dirty.retain(|&id| self.groups.exists(id));
        self.dirty_when_tidy = self.dirty.len();
    }

    /// The groups that new facts, the passing of time, or a change to the nodes bear on. None while an archive is needed.
    pub(super) fn take_dirty(&mut self, at: Option<i64>) -> Vec<GroupId> {
        if self.is_lent() {
            return Vec::new();
        }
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
            let due = self.working.iter().filter(|(_, it)| it.wake_at.is_some_and(|time| time <= watermark));
            self.dirty.extend(due.map(|(id, _)| *id));
        }
        if let Some(since) = changed_since {
            self.dirty.extend(self.groups.ids().filter(|&id| self.groups.newest(id) >= since));
            self.archives.need_since(since);
        }
        if self.archives.needed().is_some() {
            return Vec::new();
        }
        self.tidy_dirty();
        self.dirty_when_tidy = 0;
        std::mem::take(&mut self.dirty)
    }

    /// Folds a group, and adds its newly settled rows to `settled`.
    pub(super) fn refold(&self, id: GroupId, settled: &mut Rows) -> Result<Refolded> {
        let packed = self.groups.parts.packed(id)?;
        let group = packed.unpack()?;
        let (fold, mut folded) = Fold::new(&group.facts, &packed, &group.spent_ids(), self.context())?;
        folded.rows.observations = fold.observations(&folded.rows.episodes).collect::<Result<_>>()?;
        let is_broken =
            |cut: &&Cut| self.archives.has(cut) && !cut.holds_for(&group.facts, &folded.rows, self.context());
        let broken: Vec<_> = group.cuts.iter().filter(is_broken).cloned().collect();
        if !broken.is_empty() {
            return Ok(Refolded::Needs(broken));
        }
        let cases = fold.cases(&folded.rows);
        let last_end = folded.rows.episodes.iter().map(Episode::last_change).max().unwrap_or(i64::MIN);
        let retracted = folded.rows.remove_known(&group.settled);
        // An episode that a listing ended depends on that listing being the first.
        let newest = self.groups.newest(id).max(last_end);
        let (rows, last_change) = folded.rows.take_unsettled(self.watermark - SETTLE_AFTER);
        let wake_at = folded.wake_at.into_iter().chain(last_change.map(|time| time + SETTLE_AFTER)).min();
        let is_open = !rows.episodes.is_empty() || !rows.waits.is_empty() || !cases.is_empty();
        let may_change = is_open || wake_at.is_some() || folded.waits_for_holder;
        let working = may_change.then_some(Working { rows, cases, wake_at });
        let mut packed = Packer::default();
        packed.retracted(&retracted)?;
        packed.settled(&folded.rows.identities().collect())?;
        settled.append(folded.rows);
        Ok(Refolded::Done(Outcome { retracted, newest, packed, working, nodes: folded.nodes }))
    }

    /// Returns the rows that it retracts.
    pub(super) fn remember(&mut self, id: GroupId, refolded: Refolded) -> Result<HashSet<RowId>> {
        let outcome = match refolded {
            Refolded::Done(outcome) => outcome,
            Refolded::Needs(cuts) => {
                for cut in &cuts {
                    self.archives.need_piece_of(cut)?;
                }
                self.dirty.push(id);
                return Ok(HashSet::default());
            }
        };
        let (newest, packed) = (outcome.newest, &outcome.packed.bytes);
        if !packed.is_empty() || newest > self.groups.newest(id) {
            self.journal.record(&Change::Folded { group: id, newest, packed });
            self.groups.append(id, newest, packed);
        }
        for node in outcome.nodes {
            self.dependents.entry(node).or_default().insert(id);
        }
        match outcome.working {
            Some(working) => self.working.insert(id, working),
            None => self.working.remove(&id),
        };
        Ok(outcome.retracted)
    }

    /// Its rows of the tables that no group yields, where they may have changed since the last call.
    pub(super) fn take_shared_batches(&mut self) -> Vec<(Table, RecordBatch)> {
        let mut batches = Vec::new();
        if std::mem::take(&mut self.inventory.has_new_settings) {
            let row = |setting| SettingRow { cluster: self.name.as_str().into(), setting };
            let rows: Vec<_> = self.present().settings().into_iter().map(row).collect();
            batches.push((Table::Inventory, Tabular::batch_of(&rows)));
        }
        if std::mem::take(&mut self.topology.nodes_changed) {
            batches.push((Table::Nodes, Tabular::batch_of(&self.topology.node_rows(&self.name))));
            batches.push((Table::Plugins, Tabular::batch_of(&self.topology.plugin_rows(&self.name))));
        }
        batches
    }

    pub(super) fn describe(&self, now: i64, coverage: &mut Coverage) {
        let (first_source, heard) = (coverage.sources.len(), self.sources.watermark());
        self.sources.describe(&self.name, &self.topology, now, coverage);
        if self.is_lent() && heard.is_some_and(|it| it.time > self.watermark + BLIND_AFTER) {
            coverage.sources[first_source..].iter_mut().for_each(|source| source.hold_at(self.watermark));
        }
        let watermark = heard.map(|it| Watermark { time: self.watermark, ..it });
        coverage.clusters.extend(watermark.map(|watermark| (self.name.clone(), watermark)));
    }
}
