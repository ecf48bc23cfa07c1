//! A cluster's nodes and CSI driver versions over time, and when each kind was last listed in full.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mountwatch_diagnose::images::{driver_named, family_of, version_of};
use mountwatch_proto::{CsiPlugin, Node, Object, object::State};
use serde::{Deserialize, Serialize};

use super::first_seen::FirstSeen;
use super::health::{Health, HealthHistory};
use super::hosts::{may_be_host_of, short_name};
use super::listings::Listings;
use crate::hash::hash_of;
use crate::rows::{NodeRow, PluginRow, Traits};
use crate::time::HOUR;

/// One node may have been asked for by name, and more are probably all.
const A_LIST: usize = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Topology {
    /// By short name, which nodes in different domains may share.
    nodes: HashMap<String, Vec<NodeLife>>,
    /// How many have a UID, as in JSON and not in a description.
    identified_nodes: usize,
    /// The nodes of a pool share one copy.
    #[serde(skip)]
    traits: HashSet<Arc<Traits>>,
    /// By node, in order: the time from which a driver reported a limit.
    attach_limits: HashMap<String, Vec<(i64, String, u32)>>,
    /// Node plugins by node, and controllers under the empty name, in order: start time, driver and image.
    plugins: HashMap<String, Vec<(i64, String, String)>>,
    /// Which driver each family of images implements.
    repositories: BTreeSet<(String, String)>,
    pub(crate) listings: Listings,
    /// Episodes that were active at or after this time may now read differently.
    pub(crate) changed_since: Option<i64>,
    pub(crate) nodes_changed: bool,
    /// The nodes whose health has changed since the caller last took them.
    pub(crate) changed_health: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct NodeLife {
    name: String,
    uid: String,
    created: Option<i64>,
    /// By resource version, when each state was first seen.
    versions: FirstSeen<(u64, Arc<Traits>)>,
    /// Each state with the time it began. The first holds from the node's creation.
    #[serde(skip)]
    states: Vec<(i64, Arc<Traits>)>,
    health: HealthHistory,
    last_seen: i64,
    deleted: Option<i64>,
}

/// Nodes that a host's name may mean have the same.
pub(crate) fn node_key(node: &str) -> u64 {
    hash_of(short_name(node))
}

/// The time of the first entry in which two histories differ.
fn first_difference<T: PartialEq>(before: &[(i64, T)], after: &[(i64, T)]) -> Option<i64> {
    let same = before.iter().zip(after).take_while(|(one, other)| one == other).count();
    before[same..].iter().chain(&after[same..]).map(|(time, _)| *time).min()
}

impl NodeLife {
    fn states_of_versions(&self) -> Vec<(i64, Arc<Traits>)> {
        let mut states: Vec<_> =
            self.versions.iter().map(|((version, traits), time)| (*version, *time, traits)).collect();
        states.sort();
        states.dedup_by(|next, kept| next.2 == kept.2);
        // A new node registers before its cloud provider labels it.
        let is_completed_by = |early: &Traits, later: &Traits| {
            early.zone.is_empty() && !later.zone.is_empty() && early.kubelet_version == later.kubelet_version
        };
        while matches!(states[..], [early, later, ..] if is_completed_by(early.2, later.2)) {
            states.remove(0);
        }
        let mut floor = self.created.unwrap_or(states[0].1);
        let timed = states.into_iter().enumerate().map(|(index, (_, time, traits))| {
            floor = if index == 0 { floor } else { floor.max(time) };
            (floor, traits.clone())
        });
        timed.collect()
    }

    /// Clocks differ, so an episode may seem to start a little before its node does.
    fn holds_from(&self) -> i64 {
        self.created.filter(|_| !self.uid.is_empty()).map_or(i64::MIN, |created| created - HOUR)
    }
}

impl Topology {
    pub(crate) fn touch(&mut self, time: i64) {
        self.changed_since = Some(self.changed_since.map_or(time, |since| since.min(time)));
    }

    /// The listings that count have changed from this time on, and with them what is thought gone.
    pub(crate) fn relisted(&mut self, time: i64, may_be_of_nodes: bool) {
        self.nodes_changed |= may_be_of_nodes;
        self.touch(time);
    }

    pub(crate) fn listing_after(&self, kind: &str, time: i64) -> Option<i64> {
        self.listings.first_after(kind, time)
    }

    pub(crate) fn add(&mut self, time: i64, object: &Object) {
        match &object.state {
            Some(State::Node(node)) => self.add_node(time, object, node),
            Some(State::CsiNode(node)) if !object.deleted => {
                for (driver, &limit) in node.attach_limits.iter().filter(|(_, limit)| **limit > 0) {
                    self.add_attach_limit(object, (time, driver.clone(), limit));
                }
            }
            Some(State::Pod(pod)) => {
                let Some(CsiPlugin { driver, image, controller, .. }) =
                    pod.csi_plugin.as_ref().filter(|it| !pod.node.is_empty() && !it.image.is_empty())
                else {
                    return;
                };
                let driver = driver_named(driver).to_owned();
                let start = object.created_micros.unwrap_or(time);
                let place = if *controller { "" } else { &pod.node };
                let (plugins, plugin) =
                    (self.plugins.entry(place.to_owned()).or_default(), (start, driver.clone(), image.clone()));
                if let Err(at) = plugins.binary_search(&plugin) {
                    plugins.insert(at, plugin);
                    self.nodes_changed = true;
                    self.touch(start);
                }
                if !driver.is_empty() && self.repositories.insert((family_of(image).to_owned(), driver.clone())) {
                    self.name_plugins_of(family_of(image));
                }
            }
            _ => {}
        }
    }

    /// The plugins with such an image that did not say which driver they are have turned out to be of one.
    fn name_plugins_of(&mut self, family: &str) {
        let unnamed = self
            .plugins
            .values()
            .flatten()
            .filter(|(_, driver, image)| driver.is_empty() && family_of(image) == family);
        if let Some(first_start) = unnamed.map(|(start, ..)| *start).min() {
            self.touch(first_start);
        }
    }

    fn add_attach_limit(&mut self, node: &Object, report: (i64, String, u32)) {
        let (time, driver, limit) = &report;
        let is_news = self.attach_limit(&node.name, driver, *time) != Some(*limit);
        let reports = self.attach_limits.entry(node.name.clone()).or_default();
        let Err(at) = reports.binary_search(&report) else { return };
        let is_first = reports[..at].iter().all(|earlier| earlier.1 != *driver);
        let since = if is_first { node.created_micros.unwrap_or(i64::MIN) } else { *time };
        reports.insert(at, report);
        if is_news {
            self.touch(since);
        }
    }

    fn add_node(&mut self, time: i64, object: &Object, node: &Node) {
        let health_before = self.health_changes(&object.name);
        if !object.uid.is_empty() && self.lives_of(&object.name).all(|life| life.uid != object.uid) {
            self.identified_nodes += 1;
            if self.identified_nodes == A_LIST {
                self.touch(i64::MIN);
            }
        }
        let traits = share(&mut self.traits, Arc::new(traits(node)));
        let lives = self.nodes.entry(short_name(&object.name).to_owned()).or_insert_with(|| Vec::with_capacity(1));
        let index =
            lives.iter().position(|life| life.uid == object.uid && life.name == object.name).unwrap_or_else(|| {
                let (name, uid) = (object.name.clone(), object.uid.clone());
                lives.push(NodeLife {
                    name,
                    uid,
                    created: None,
                    versions: FirstSeen::default(),
                    states: Vec::new(),
                    health: HealthHistory::default(),
                    last_seen: time,
                    deleted: None,
                });
                lives.len() - 1
            });
        let life = &mut lives[index];
        life.created =
            life.created.into_iter().chain(object.created_micros.filter(|&it| crate::time::is_plausible(it))).min();
        life.last_seen = life.last_seen.max(time);
        life.deleted = life.deleted.into_iter().chain(object.deleted.then_some(time)).min();
        life.versions.add((object.resource_version, traits), time);
        life.health.add(time, object.resource_version, node);
        let states = life.states_of_versions();
        let (before, after) = (std::mem::replace(&mut life.states, states), &life.states);
        let changed =
            if before.first() == after.first() { first_difference(&before, after) } else { Some(life.holds_from()) };
        lives.sort_by(|one, other| {
            (!one.uid.is_empty(), one.created, &one.uid).cmp(&(!other.uid.is_empty(), other.created, &other.uid))
        });
        self.nodes_changed = true;
        let changed_health = first_difference(&health_before, &self.health_changes(&object.name));
        self.changed_health.extend(changed.or(changed_health).map(|_| node_key(&object.name)));
        changed.into_iter().chain(changed_health).for_each(|time| self.touch(time));
    }

    /// The nodes that have had this name, oldest first.
    fn lives_of(&self, name: &str) -> impl DoubleEndedIterator<Item = &NodeLife> {
        self.nodes.get(short_name(name)).into_iter().flatten().filter(move |life| life.name == name)
    }

    /// The nodes of that time which a host of this name may be.
    pub(crate) fn nodes_like(&self, host: &str, time: i64) -> impl Iterator<Item = &str> {
        let existed =
            move |life: &&NodeLife| life.holds_from() <= time && self.end_of(life).is_none_or(|end| time < end + HOUR);
        let lives = self.nodes.get(short_name(host)).into_iter().flatten().filter(existed);
        lives.map(|life| life.name.as_str()).filter(move |node| may_be_host_of(host, node))
    }

    fn health_changes(&self, name: &str) -> Vec<(i64, Health)> {
        self.lives_of(name).flat_map(|life| life.health.changes(self.end_of(life))).collect()
    }

    /// How a node was at `time`, and since when. It is known to have existed at `existed_at`.
    pub(crate) fn health_at(&self, name: &str, existed_at: i64, time: i64) -> Option<(i64, Health)> {
        let changes = match self.lives_of(name).rfind(|life| life.created.is_none_or(|created| created <= time)) {
            Some(life) => life.health.changes(self.end_of(life)),
            None => match self.listing_after("Node", existed_at) {
                Some(listed) => vec![(listed, Health::Deleted)],
                None if time == i64::MAX && self.identified_nodes >= A_LIST => vec![(existed_at, Health::Absent)],
                None => return None,
            },
        };
        changes.into_iter().rfind(|(since, _)| *since <= time)
    }

    /// When the node that has this name at `time` took it over from the one that had it at `existed_at`.
    pub(crate) fn replaced_at(&self, name: &str, existed_at: i64, time: i64) -> Option<i64> {
        let created = self.lives_of(name).filter(|life| !life.uid.is_empty()).filter_map(|life| life.created);
        created.filter(|&created| existed_at < created && created <= time).max()
    }

    /// What the node was like at the time.
    pub(crate) fn traits_at(&self, name: &str, time: i64) -> Option<&Arc<Traits>> {
        let lives = || self.lives_of(name);
        let existed = |life: &&NodeLife| life.created.is_none_or(|created| created <= time);
        let states = &lives().rfind(existed).or_else(|| lives().find(|life| life.holds_from() <= time))?.states;
        let current = states.partition_point(|(since, _)| *since <= time).saturating_sub(1);
        Some(&states[current].1)
    }

    pub(crate) fn knows(&self, node: &str) -> bool {
        self.lives_of(node).next().is_some()
    }

    /// Whether a node that this host may be is still there. `None` if there has been none.
    pub(crate) fn has_host(&self, host: &str) -> Option<bool> {
        Some(self.nodes.get(short_name(host))?.iter().any(|life| self.end_of(life).is_none()))
    }

    fn end_of(&self, life: &NodeLife) -> Option<i64> {
        life.deleted.or_else(|| self.listing_after("Node", life.last_seen))
    }

    /// The first limit holds from the node's creation.
    pub(crate) fn attach_limit(&self, node: &str, driver: &str, time: i64) -> Option<u32> {
        let reports = || self.attach_limits.get(node).into_iter().flatten().filter(|it| it.1 == driver);
        reports().rfind(|it| it.0 <= time).or_else(|| reports().next()).map(|it| it.2)
    }

    /// Makes anew what a checkpoint leaves out.
    pub(crate) fn restore(&mut self) {
        for life in self.nodes.values_mut().flatten() {
            life.versions.states_mut().for_each(|(_, it)| *it = share(&mut self.traits, it.clone()));
            life.states = life.states_of_versions();
        }
    }

    /// Forgets the nodes that ended before `time` unless they are needed, and the reports until then that changed nothing.
    pub(crate) fn forget(&mut self, time: i64, is_needed: impl Fn(&str) -> bool) {
        let has_ended = |life: &NodeLife| self.end_of(life).is_some_and(|end| end < time);
        let ended = self.nodes.iter().filter(|(name, lives)| lives.iter().all(has_ended) && !is_needed(name));
        for name in ended.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            for life in self.nodes.remove(&name).into_iter().flatten() {
                self.attach_limits.remove(&life.name);
                self.plugins.remove(&life.name);
            }
            self.nodes_changed = true;
        }
        for life in self.nodes.values_mut().flatten() {
            let mut last = None;
            life.versions
                .retain(|((_, traits), seen)| last.replace(traits.clone()).as_ref() != Some(traits) || *seen >= time);
            life.health.forget_repeats();
        }
        for reports in self.attach_limits.values_mut() {
            let mut last = HashMap::default();
            reports
                .retain(|(since, driver, limit)| last.insert(driver.clone(), *limit) != Some(*limit) || *since >= time);
        }
    }

    /// The tag of the node plugin for what the kubelet does, and of the controller for the rest.
    pub(crate) fn driver_version(&self, driver: &str, node: &str, on_node: bool, time: i64) -> &str {
        let newest = |place: &str| {
            let implements = |named: &str, image: &str| {
                named == driver
                    || (named.is_empty()
                        && self.repositories.iter().any(|it| it.0 == family_of(image) && it.1 == driver))
            };
            let started = self.plugins.get(place)?.iter().rev().filter(|(start, ..)| *start <= time);
            started.filter(|(_, named, image)| implements(named, image)).map(|(.., image)| version_of(image)).next()
        };
        let of_node = || newest(node).filter(|_| !node.is_empty());
        if driver.is_empty() { "" } else { newest("").filter(|_| !on_node).or_else(of_node).unwrap_or("") }
    }

    pub(crate) fn node_rows(&self, cluster: &str) -> Vec<NodeRow> {
        let mut rows = Vec::new();
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        nodes.sort_unstable_by_key(|(name, _)| *name);
        for (_, lives) in nodes {
            // A table's row adds nothing to the same node in full.
            let is_repeat =
                |life: &NodeLife| life.uid.is_empty() && self.lives_of(&life.name).any(|it| !it.uid.is_empty());
            for life in lives.iter().filter(|life| !is_repeat(life)) {
                let states = &life.states;
                for (index, &(valid_from, ref traits)) in states.iter().enumerate() {
                    let valid_to = states.get(index + 1).map(|(time, _)| *time).or(self.end_of(life));
                    rows.push(NodeRow {
                        cluster: cluster.to_owned(),
                        node: life.name.clone(),
                        valid_from,
                        valid_to,
                        traits: traits.clone(),
                    });
                }
            }
        }
        rows
    }

    /// Each plugin's version with the time it began, and when the next one or the node's end came. A controller has no node.
    pub(crate) fn plugin_rows(&self, cluster: &str) -> Vec<PluginRow> {
        let mut rows = Vec::new();
        for (node, plugins) in &self.plugins {
            let node_end = self.lives_of(node).next_back().and_then(|life| self.end_of(life));
            for (start, named, image) in plugins {
                let next = plugins.iter().find(|other| other.0 > *start && other.1 == *named).map(|other| other.0);
                // A controller seldom says which driver it is.
                let of_family = self.repositories.iter().find(|it| node.is_empty() && it.0 == family_of(image));
                let driver = of_family.filter(|_| named.is_empty()).map_or(named, |it| &it.1);
                rows.push(PluginRow {
                    cluster: cluster.to_owned(),
                    node: node.clone(),
                    driver: driver.clone(),
                    version: version_of(image).to_owned(),
                    valid_from: *start,
                    valid_to: next.or(node_end),
                });
            }
        }
        rows
    }
}

fn share(known: &mut HashSet<Arc<Traits>>, traits: Arc<Traits>) -> Arc<Traits> {
    known.get(&traits).cloned().unwrap_or_else(|| {
        known.insert(traits.clone());
        traits
    })
}

fn traits(node: &Node) -> Traits {
    let label = |keys: &[&str]| keys.iter().find_map(|key| node.labels.get(*key)).cloned().unwrap_or_default();
    let zone = label(&["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"]);
    Traits {
        region: label(&["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"]),
        // On Azure a bare number is the fault domain of a machine that has no zone.
        zone: if zone.parse::<u8>().is_ok() { String::new() } else { zone },
        instance_type: label(&["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"]),
        node_pool: label(&[
            "karpenter.sh/nodepool",
            "karpenter.sh/provisioner-name",
            "eks.amazonaws.com/nodegroup",
            "kubernetes.azure.com/agentpool",
            "agentpool",
            "cloud.google.com/gke-nodepool",
            "doks.digitalocean.com/node-pool",
        ]),
        node_image: label(&["kubernetes.azure.com/node-image-version", "eks.amazonaws.com/nodegroup-image"]),
        kubelet_version: node.kubelet_version.clone(),
        os_image: node.os_image.clone(),
        kernel_version: node.kernel_version.clone(),
        runtime_version: node.runtime_version.clone(),
    }
}
