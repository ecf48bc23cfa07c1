//! Holds all facts in groups, and folds again only the groups that something has changed for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use mountwatch_proto::{Record, object::State, record::Body};
use rayon::prelude::*;

use super::coverage::{Coverage, Sources};
use super::fact::Fact;
use super::rows::{NodeRow, PluginRow, Rows, Table};
use super::spill::{Chunk, Spill};
use super::topology::Topology;
use super::{Context, Folded, fold};
use crate::classify::Rules;
use crate::time::{self, MINUTE};

/// About 150 MiB.
const FACTS_IN_MEMORY: usize = 120_000;
/// A group's rows settle once nothing in it is open and nothing has happened for this long.
const SETTLE_AFTER: i64 = 10 * MINUTE;

/// A settled row that no longer holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Retraction {
    pub(crate) table: Table,
    pub(crate) time: i64,
    pub(crate) hash: i64,
}

#[derive(Default)]
struct Group {
    facts: Vec<Fact>,
    chunks: Vec<Chunk>,
    /// Its rows that were handed out as settled.
    settled: Vec<Retraction>,
    newest: i64,
    /// Set once it has been joined to another group.
    merged_into: Option<u32>,
}

#[derive(Default)]
struct Cluster {
    groups: Vec<Group>,
    group_of_name: HashMap<u64, u32>,
    in_memory: Vec<u32>,
    dirty: BTreeSet<u32>,
    /// The groups whose rows have not settled, with the watermark at which to look again.
    working: BTreeMap<u32, (Rows, Option<i64>)>,
    topology: Topology,
    sources: Sources,
    watermark: i64,
}

pub(crate) struct Ledger {
    rules: Arc<Rules>,
    /// Records after this time are ignored.
    at: Option<i64>,
    clusters: BTreeMap<String, Cluster>,
    spill: Spill,
    facts_in_memory: usize,
    pub(super) most_facts_in_memory: usize,
}

/// The outcome of folding some of the changed groups.
#[derive(Default)]
pub(crate) struct Changes {
    /// Rows that are unlikely to change again, and will be retracted if they do.
    pub(crate) settled: Rows,
    pub(crate) retracted: Vec<Retraction>,
}

enum Classified {
    Facts(&'static str, Vec<(Vec<u64>, Fact)>, Option<Box<mountwatch_proto::Object>>),
    Other(Box<Body>),
}

impl Ledger {
    pub(crate) fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self {
            rules,
            at,
            clusters: BTreeMap::new(),
            spill: Spill::default(),
            facts_in_memory: 0,
            most_facts_in_memory: FACTS_IN_MEMORY,
        }
    }

    pub(crate) fn add(&mut self, cluster: &str, records: Vec<Record>) -> Result<()> {
        let classify = |record| {
            let Record { time_micros, body } = as_of(record, self.at)?;
            Some((time_micros, classify(time_micros, body?, &self.rules)))
        };
        let classified: Vec<_> = records.into_par_iter().with_min_len(256).filter_map(classify).collect();
        let state = self.clusters.entry(cluster.to_owned()).or_default();
        for (time, item) in classified {
            match item {
                Classified::Facts(source, facts, shared) => {
                    state.sources.saw(source, time);
                    shared.inspect(|object| state.topology.add(time, object));
                    self.facts_in_memory += facts.len();
                    facts.into_iter().for_each(|(names, fact)| state.add_fact(&names, fact));
                }
                Classified::Other(body) => state.add_status(cluster, time, *body),
            }
        }
        if self.facts_in_memory > self.most_facts_in_memory { self.spill_facts() } else { Ok(()) }
    }

    fn spill_facts(&mut self) -> Result<()> {
        for cluster in self.clusters.values_mut() {
            for index in cluster.in_memory.drain(..) {
                let group = &mut cluster.groups[index as usize];
                if !group.facts.is_empty() {
                    group.chunks.push(self.spill.write(&std::mem::take(&mut group.facts))?);
                }
            }
        }
        self.facts_in_memory = 0;
        self.spill.flush()
    }

    /// Folds some of the changed groups. Call it until it returns `None`, after which all rows are current.
    pub(crate) fn fold_some(&mut self) -> Result<Option<Changes>> {
        const GROUPS_AT_ONCE: usize = 8192;
        let mut changes = None;
        let mut room = GROUPS_AT_ONCE;
        for (name, cluster) in &mut self.clusters {
            cluster.advance(self.at);
            let indexes: Vec<_> = std::iter::from_fn(|| cluster.dirty.pop_first()).take(room).collect();
            room -= indexes.len();
            let context = Context { cluster: name, topology: &cluster.topology, watermark: cluster.watermark };
            let fold_group = |&index: &u32| {
                let group = &cluster.groups[index as usize];
                let spilled = group.chunks.iter().map(|&chunk| self.spill.read(chunk)).collect::<Result<Vec<_>>>()?;
                let mut folded = fold(spilled.iter().flatten().chain(&group.facts).collect(), context);
                let retracted = folded.rows.remove_known(&group.settled);
                Ok((folded, retracted))
            };
            let folded: Vec<_> = indexes.par_iter().with_min_len(64).map(fold_group).collect::<Result<_>>()?;
            for (index, (folded, retracted)) in indexes.into_iter().zip(folded) {
                cluster.record(index, folded, retracted, changes.get_or_insert_default());
            }
        }
        Ok(changes)
    }

    /// The rows that have not settled.
    pub(crate) fn working_rows(&self) -> Vec<&Rows> {
        self.clusters.values().flat_map(|cluster| cluster.working.values().map(|(rows, _)| rows)).collect()
    }

    /// All nodes and node plugins, if any may have changed since the last call.
    pub(crate) fn take_node_rows(&mut self) -> Option<(Vec<NodeRow>, Vec<PluginRow>)> {
        let changed = self.clusters.values().any(|cluster| cluster.topology.nodes_changed);
        self.clusters.values_mut().for_each(|cluster| cluster.topology.nodes_changed = false);
        let topologies = || self.clusters.iter().map(|(name, cluster)| (name, &cluster.topology));
        changed.then(|| {
            (
                topologies().flat_map(|(name, it)| it.node_rows(name)).collect(),
                topologies().flat_map(|(name, it)| it.plugin_rows(name)).collect(),
            )
        })
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for (name, cluster) in &self.clusters {
            cluster.sources.describe(name, &cluster.topology, self.at.unwrap_or_else(time::now), &mut coverage);
            let watermark = cluster.sources.watermark().map(|it| super::Watermark { time: cluster.watermark, ..it });
            coverage.clusters.extend(watermark.map(|watermark| (name.clone(), watermark)));
        }
        coverage
    }
}

/// What the record shows of the time up to `at`.
fn as_of(mut record: Record, at: Option<i64>) -> Option<Record> {
    let Some(at) = at.filter(|&at| record.time_micros > at) else {
        return time::is_plausible(record.time_micros).then_some(record);
    };
    match &mut record.body {
        Some(Body::Event(event)) if event.first_time_micros <= at => {
            (event.count, record.time_micros) = (1, event.first_time_micros)
        }
        // A snapshot holds from the object's creation, but for what it says happened later.
        Some(Body::Object(object)) if !object.watched && object.created_micros.is_some_and(|created| created <= at) => {
            record.time_micros = at;
            object.deleting_micros.take_if(|time| *time > at);
            match &mut object.state {
                Some(State::Pod(pod)) if pod.started_micros > Some(at) => {
                    (pod.started, pod.started_micros, pod.phase) = (false, None, "Pending".to_owned())
                }
                Some(State::Attachment(attachment)) => {
                    attachment.attach_error.take_if(|error| error.time_micros > Some(at));
                    attachment.detach_error.take_if(|error| error.time_micros > Some(at));
                }
                _ => {}
            }
        }
        _ => return None,
    }
    time::is_plausible(record.time_micros).then_some(record)
}

fn classify(time: i64, body: Body, rules: &Rules) -> Classified {
    let named = |facts: &mut dyn Iterator<Item = Fact>| facts.map(|fact| (fact.names(), fact)).collect();
    match body {
        Body::Event(event) => {
            Classified::Facts("events", named(&mut Fact::from_event(time, event, rules).into_iter()), None)
        }
        Body::Log(log) => Classified::Facts("logs", named(&mut Fact::from_log(time, log, rules).into_iter()), None),
        Body::Object(object) => {
            let (source, shared) = match &object.state {
                Some(State::Node(_)) => return Classified::Facts("nodes", Vec::new(), Some(Box::new(object))),
                Some(State::CsiNode(_)) => return Classified::Facts("csinodes", Vec::new(), Some(Box::new(object))),
                Some(State::Pod(pod)) => ("pods", pod.csi_plugin.is_some().then(|| Box::new(object.clone()))),
                Some(State::Volume(_)) => ("persistentvolumes", None),
                Some(State::Claim(_)) => ("persistentvolumeclaims", None),
                Some(State::Attachment(_)) => ("volumeattachments", None),
                None => return Classified::Other(Box::new(Body::Object(object))),
            };
            Classified::Facts(source, named(&mut Fact::from_object(time, object, rules).into_iter()), shared)
        }
        other => Classified::Other(Box::new(other)),
    }
}

impl Cluster {
    fn add_status(&mut self, cluster: &str, time: i64, body: Body) {
        match body {
            Body::Heartbeat(heartbeat) => self.sources.add_heartbeat(time, heartbeat),
            Body::Gap(gap) => self.sources.add_gap(cluster, time, gap),
            Body::Rejected(rejected) => self.sources.add_rejected(time, rejected),
            Body::Listing(listing) => {
                self.topology.add_listing(listing.kind, time);
                // Whatever was still awaited may be gone, and what was thought gone later may have gone by now.
                self.dirty.extend(self.working.keys());
                self.topology.changed_since = self.topology.changed_since.or(Some(time)).min(Some(time));
            }
            Body::Event(_) | Body::Log(_) | Body::Object(_) => {}
        }
    }

    fn root(&self, mut index: u32) -> u32 {
        while let Some(parent) = self.groups[index as usize].merged_into {
            index = parent;
        }
        index
    }

    fn add_fact(&mut self, names: &[u64], fact: Fact) {
        let mut target = None;
        for name in names {
            if let Some(found) = self.group_of_name.get(name).map(|&index| self.root(index)) {
                target = Some(target.map_or(found, |target| self.merge(target, found)));
            }
        }
        let index = target.unwrap_or_else(|| {
            self.groups.push(Group { newest: fact.time, ..Group::default() });
            self.groups.len() as u32 - 1
        });
        self.group_of_name.extend(names.iter().map(|&name| (name, index)));
        let group = &mut self.groups[index as usize];
        self.in_memory.extend(group.facts.is_empty().then_some(index));
        group.newest = group.newest.max(fact.time);
        group.facts.push(fact);
        self.dirty.insert(index);
    }

    /// Moves the smaller group into the larger, and returns that.
    fn merge(&mut self, one: u32, other: u32) -> u32 {
        if one == other {
            return one;
        }
        let size = |index: u32| (self.groups[index as usize].chunks.len(), self.groups[index as usize].facts.len());
        let (kept, moved) = if size(one) >= size(other) { (one, other) } else { (other, one) };
        let from = std::mem::replace(
            &mut self.groups[moved as usize],
            Group { merged_into: Some(kept), newest: i64::MIN, ..Group::default() },
        );
        let into = &mut self.groups[kept as usize];
        self.in_memory.push(kept);
        into.facts.extend(from.facts);
        into.chunks.extend(from.chunks);
        into.settled.extend(from.settled);
        into.newest = into.newest.max(from.newest);
        self.dirty.remove(&moved);
        self.working.remove(&moved);
        kept
    }

    /// Marks the groups that the passing of time, or a change to the nodes, bears on.
    fn advance(&mut self, at: Option<i64>) {
        let heard = self.sources.watermark();
        let watermark = match (heard, at) {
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
            self.dirty.extend(due.map(|(index, _)| *index));
        }
        if let Some(since) = changed_since {
            let affected = self
                .groups
                .iter()
                .enumerate()
                .filter(|(_, group)| group.merged_into.is_none() && group.newest >= since);
            self.dirty.extend(affected.map(|(index, _)| index as u32));
        }
    }

    fn record(&mut self, index: u32, folded: Folded, retracted: HashSet<Retraction>, changes: &mut Changes) {
        let group = &mut self.groups[index as usize];
        group.settled.retain(|row| !retracted.contains(row));
        changes.retracted.extend(retracted);
        // An episode that a listing ended depends on that listing being the first.
        group.newest = group.newest.max(folded.last_end);
        let settle_at = group.newest + SETTLE_AFTER;
        if folded.has_open_episodes || folded.wake_at.is_some() || self.watermark < settle_at {
            let wake_at = folded
                .wake_at
                .into_iter()
                .chain((!folded.has_open_episodes && self.watermark < settle_at).then_some(settle_at))
                .min();
            self.working.insert(index, (folded.rows, wake_at));
        } else {
            self.working.remove(&index);
            group.settled.extend(folded.rows.identities());
            group.settled.shrink_to_fit();
            changes.settled.append(folded.rows);
        }
    }
}
