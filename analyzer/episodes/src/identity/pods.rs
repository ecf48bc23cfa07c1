//! Works out which pods there were. Sources name a pod by UID, by name or by both, and a
//! StatefulSet reuses its names.

use foldhash::HashMap;
use mountwatch_proto::view::{Pod, State, Volume};

use super::Context;
use super::fact::Fact;
use super::hosts::Hosts;
use super::names::{Kind, global_volume};
use super::namesakes::Namesakes;
use super::objects::{Life, When, lives};
use super::pod_life::PodLife;
use super::tenancy::Tenancy;
use crate::classify::{Classification, Milestone, Operation, Role, Subject};
use crate::time::MINUTE;

/// The kubelet knows a static pod by a hash, and the API by its mirror's UID, which has dashes.
fn is_static(uid: &str) -> bool {
    uid.len() == 32
}

pub(crate) struct Pods<'a> {
    pub(crate) all: Vec<PodLife<'a>>,
    pub(crate) by_uid: HashMap<&'a str, usize>,
    /// In order of start.
    pub(crate) by_name: HashMap<&'a str, Vec<usize>>,
    namesakes: &'a Namesakes,
    volumes: HashMap<&'a str, &'a Volume<'a>>,
}

impl<'a> Pods<'a> {
    pub(crate) fn new(
        facts: &'a [Fact<'a>],
        context: Context<'a>,
        volumes: HashMap<&'a str, &'a Volume<'a>>,
        tenancy: &Tenancy,
        hosts: &Hosts<'a>,
    ) -> Self {
        let (by_uid, by_name) = Default::default();
        let mut pods = Self { all: Vec::new(), by_uid, by_name, namesakes: context.namesakes, volumes };
        let recorded =
            lives(facts, "Pod", context.topology, |state| if let State::Pod(pod) = state { Some(pod) } else { None });
        let (identified, described): (Vec<_>, Vec<_>) = recorded.iter().partition(|life| !life.meta.uid.is_empty());
        let messages = || {
            let all = facts.iter().filter_map(|fact| Some((fact, fact.message()?)));
            all.filter(|(_, (it, provenance))| it.subject.names_pod() && !tenancy.is_trespass(it, provenance))
        };
        for life in identified {
            let pod = pods.with_uid(life.meta.uid, life.created);
            pod.learn_from(life);
            pod.last_named = pod.gone.map_or(i64::MAX, When::latest);
        }
        for (fact, (classification, _)) in messages().filter(|(_, (it, _))| is_static(it.subject.pod_uid)) {
            let mirror = pods.mirror_of(&classification.subject, fact.time);
            pods.by_uid.extend(mirror.map(|index| (classification.subject.pod_uid, index)));
        }
        for (fact, (classification, _)) in messages().filter(|(_, (it, _))| !it.subject.pod_uid.is_empty()) {
            let Subject { namespace, pod: name, pod_uid, .. } = &classification.subject;
            let pod = pods.with_uid(pod_uid, fact.first_time());
            pod.learn(namespace, name, "");
            pod.last_named = pod.last_named.max(fact.time);
            if pod.spec.is_none() {
                pod.start = pod.start.min(fact.first_time());
            }
        }
        pods.index_names();
        described.into_iter().for_each(|life| pods.add_described(life));
        for (fact, (classification, _)) in messages() {
            let subject = &classification.subject;
            let index =
                pods.find(classification, fact.time).unwrap_or_else(|| pods.add_named(subject.pod, fact.first_time()));
            let pod = &mut pods.all[index];
            pod.learn(subject.namespace, "", subject.node);
            if matches!(classification.operation, Some(Operation::Attach | Operation::Mount))
                && classification.role != Role::Aside
            {
                pod.last_on_node = pod.last_on_node.max(Some(fact.time));
            }
            pod.last_heard = pod.last_heard.max(fact.time);
            match classification.milestone {
                Some(Milestone::Scheduled) => {
                    pod.scheduled = pod.scheduled.into_iter().chain([When::of_first(fact)]).min()
                }
                Some(milestone) => pod.signs.push((milestone, fact)),
                None => {}
            }
        }
        pods.all.iter_mut().for_each(PodLife::learn_from_signs);
        // A log's host may be named differently from its node, so it comes last.
        for (fact, (classification, provenance)) in messages().filter(|(_, (_, it))| !it.host.is_empty()) {
            if let Some(index) = pods.find(classification, fact.time).filter(|&it| pods.all[it].node.is_empty()) {
                pods.all[index].node = hosts.node_of(provenance.host, fact.time);
            }
        }
        pods.retire_replaced();
        pods.retire_missed(context);
        pods
    }

    /// The latest by this time, or else the first. A mirror may come long after the kubelet has begun.
    fn mirror_of(&self, subject: &Subject, time: i64) -> Option<usize> {
        let is_mirror = |&index: &usize| {
            let pod = &self.all[index];
            pod.spec.is_some_and(|spec| spec.owner_kind == "Node")
                && pod.name == subject.pod
                && self.may_be(pod, subject.namespace)
        };
        let mirrors = || (0..self.all.len()).filter(is_mirror);
        mirrors().rfind(|&index| self.all[index].start <= time).or_else(|| mirrors().next())
    }

    /// Those that only messages name, and a later listing lacks.
    fn retire_missed(&mut self, context: Context) {
        for pod in self.all.iter_mut().filter(|pod| pod.spec.is_none() && pod.gone.is_none() && !is_static(pod.uid)) {
            let is_identified = !pod.uid.is_empty() || !pod.namespace.is_empty();
            if is_identified && context.topology.listings.missed("Pod", pod.namespace, pod.last_heard) {
                (pod.gone, pod.removed) = (Some(When::By(pod.last_heard)), Some(When::By(pod.last_heard)));
                pod.was_missed = true;
            }
        }
    }

    fn with_uid(&mut self, uid: &'a str, start: i64) -> &mut PodLife<'a> {
        let index = *self.by_uid.entry(uid).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(PodLife::new(uid, "", start));
        }
        &mut self.all[index]
    }

    fn index_names(&mut self) {
        for (index, pod) in self.all.iter().enumerate().filter(|(_, pod)| !pod.name.is_empty()) {
            self.by_name.entry(pod.name).or_default().push(index);
        }
        self.by_name.values_mut().for_each(|namesakes| namesakes.sort_by_key(|&index| self.all[index].start));
    }

    fn add_named(&mut self, name: &'a str, start: i64) -> usize {
        let namesakes = self.by_name.entry(name).or_default();
        namesakes.insert(namesakes.partition_point(|&other| self.all[other].start <= start), self.all.len());
        self.all.push(PodLife::new("", name, start));
        self.all.len() - 1
    }

    /// A description has no UID. It is of the first namesake that was still there at its start time.
    fn add_described(&mut self, life: &Life<'a, Pod<'a>>) {
        let fits = |pod: &PodLife| {
            let same_node = pod.node.is_empty() || life.state.node.is_empty() || pod.node == life.state.node;
            let is_table_row = life.state.volumes.is_empty() || pod.spec.is_some_and(|spec| spec.volumes.is_empty());
            self.may_be(pod, life.meta.namespace)
                && same_node
                && (is_table_row || pod.last_named >= life.created - MINUTE)
        };
        let namesakes =
            || self.by_name.get(life.meta.name).into_iter().flatten().map(|&index| (index, &self.all[index]));
        // A pod's deletion may not have been seen, but a later one of its name shows it.
        let begun = namesakes().filter(|(_, pod)| !pod.uid.is_empty() && pod.start <= life.created);
        let latest_start: HashMap<_, _> = begun.map(|(_, pod)| (pod.namespace, pod.start)).collect();
        let was_replaced = |pod: &PodLife| {
            !pod.namespace.is_empty() && latest_start.get(pod.namespace).is_some_and(|&start| pod.start < start)
        };
        let known = namesakes().find(|(_, pod)| fits(pod) && !was_replaced(pod)).map(|(index, _)| index);
        let index = known.unwrap_or_else(|| self.add_named(life.meta.name, life.created));
        self.all[index].learn_from(life);
        // It may have turned out to be older than was thought.
        self.by_name.entry(life.meta.name).or_default().sort_by_key(|&index| self.all[index].start);
    }

    fn retire_replaced(&mut self) {
        for namesakes in self.by_name.values() {
            let mut next_start = HashMap::default();
            for &index in namesakes.iter().rev() {
                let pod = &mut self.all[index];
                let successor = next_start.insert(pod.namespace, pod.start).filter(|&start| start > pod.start);
                let replaced = successor.filter(|_| !pod.namespace.is_empty()).map(When::By);
                for end in [&mut pod.gone, &mut pod.removed] {
                    // An exact time sorts before any bound.
                    *end = end.iter().copied().chain(replaced).min();
                }
            }
        }
    }

    /// Whether the pod's name and this namespace, which may be unknown, can mean the pod.
    pub(crate) fn may_be(&self, pod: &PodLife, namespace: &str) -> bool {
        if pod.namespace.is_empty() && !pod.uid.is_empty() {
            return !self.namesakes.is_ambiguous(Kind::Pod, pod.name);
        }
        self.namesakes.agree(Kind::Pod, pod.name, pod.namespace, namespace)
    }

    /// The pod that a message at this time is about.
    pub(crate) fn find(&self, classification: &Classification, time: i64) -> Option<usize> {
        let subject = &classification.subject;
        if !subject.pod_uid.is_empty() {
            return self.by_uid.get(subject.pod_uid).copied();
        }
        let namesakes = self.by_name.get(subject.pod)?;
        let (earlier, later) = namesakes.split_at(namesakes.partition_point(|&index| self.all[index].start <= time));
        let nearest = || earlier.iter().rev().chain(later).copied();
        // Of many pods with this name, one has the claim to the volume that the message names.
        let by_volume = self
            .volumes
            .get(global_volume(classification))
            .filter(|_| subject.namespace.is_empty())
            .and_then(|volume| {
                nearest().find(|&index| {
                    let pod = &self.all[index];
                    pod.namespace == volume.claim_namespace
                        && pod.volumes().iter().any(|entry| !entry.claim.is_empty() && entry.claim == volume.claim_name)
                })
            });
        by_volume.or_else(|| nearest().find(|&index| self.may_be(&self.all[index], subject.namespace)))
    }
}
