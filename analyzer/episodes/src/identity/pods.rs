//! Works out which pods there were. Sources name a pod by UID, by name or by both, and a
//! StatefulSet reuses its names.

use foldhash::HashMap;
use mountwatch_proto::view::{Pod, PodVolume, State, Volume};

use super::Context;
use super::fact::Fact;
use super::hosts::Hosts;
use super::names::{Kind, global_volume};
use super::namesakes::Namesakes;
use super::objects::{Life, When, lives};
use super::tenancy::Tenancy;
use crate::classify::{Classification, Milestone, Operation, Role, Subject};
use crate::time::MINUTE;

#[derive(Default)]
pub(crate) struct PodLife<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) uid: &'a str,
    pub(crate) node: &'a str,
    /// The pod's own record, if there is one.
    pub(crate) spec: Option<&'a Pod<'a>>,
    pub(crate) start: i64,
    pub(crate) scheduled: Option<When>,
    /// When all its volumes were mounted.
    pub(crate) ready: Option<When>,
    /// `ready` may come long after that: a status counts the image pull in, and an event may be of a restart.
    pub(crate) is_ready_rough: bool,
    /// When it stopped wanting its volumes.
    pub(crate) gone: Option<When>,
    /// When it was out of the API or finished, which is what Kubernetes waits for before it detaches.
    pub(crate) removed: Option<When>,
    /// The kubelet would have said when it became ready.
    pub(crate) reports_sandbox: bool,
    /// The last time that one of its volumes was being attached or mounted, which shows that it had a node.
    pub(crate) last_on_node: Option<i64>,
    last_named: i64,
}

impl<'a> PodLife<'a> {
    pub(crate) fn volumes(&self) -> &'a [PodVolume<'a>] {
        self.spec.map_or(&[], |spec| &spec.volumes)
    }

    pub(crate) fn needs_claims_at(&self) -> i64 {
        self.scheduled.map_or(self.start, When::latest)
    }

    pub(crate) fn is_known_to_wait(&self) -> bool {
        self.spec.is_some_and(|spec| spec.phase == "Pending") && self.ready.is_none() && self.gone.is_none()
    }

    /// The controller's name. Without one, the pod's name less what a controller would have added.
    pub(crate) fn workload(&self) -> &'a str {
        let is_generated = |part: &str| {
            let is_random = matches!(part.len(), 5 | 8..=10)
                && part.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte));
            is_random || part.bytes().all(|byte| byte.is_ascii_digit())
        };
        let strip =
            |name: &'a str| name.rsplit_once('-').filter(|(_, last)| is_generated(last)).map_or(name, |(rest, _)| rest);
        match self.spec.map(|spec| (spec.owner_kind, spec.owner_name)) {
            Some(("ReplicaSet" | "Job", owner)) => strip(owner),
            Some(("" | "Node", _)) | None => strip(strip(self.name)),
            Some((_, owner)) => owner,
        }
    }

    fn learn(&mut self, namespace: &'a str, name: &'a str, node: &'a str) {
        for (field, value) in [(&mut self.namespace, namespace), (&mut self.name, name), (&mut self.node, node)] {
            *field = if field.is_empty() { value } else { field };
        }
    }

    fn learn_from(&mut self, life: &Life<'a, Pod<'a>>) {
        self.learn(life.meta.namespace, life.meta.name, life.state.node);
        if self.spec.is_none_or(|spec| spec.volumes.is_empty()) {
            self.spec = Some(life.state);
        }
        self.start = self.start.min(life.created);
        let states = || life.versions.iter().map(|(_, _, state)| state);
        let exact = |time: fn(&Pod) -> Option<i64>| {
            states().filter_map(|it| time(it)).filter(|&it| crate::time::is_plausible(it)).min().map(When::At)
        };
        self.scheduled = self.scheduled.or(exact(|it| it.scheduled_micros)).or(life.first(|it| !it.node.is_empty()));
        if self.ready.is_none() {
            let seen = life.first(|it| it.started);
            self.ready = exact(|it| it.started_micros).or(seen);
            // Whoever watched the pod start would have seen its pull. For an older pod, that event has expired.
            self.is_ready_rough = matches!(seen, Some(When::By(_)));
        }
        let finished = life.first(|it| ["Succeeded", "Failed"].contains(&it.phase));
        self.removed = self.removed.or(finished).or(life.gone);
        self.gone = self.gone.or(life.given_up()).or(finished);
        self.reports_sandbox |= states().any(|state| state.reports_sandbox);
    }

    /// Takes the earliest message that shows the kubelet past the pod's volumes.
    fn learn_past_volumes(&mut self, sign: When) {
        match self.ready {
            // A description is dated at the pod's start, so it does not say by when.
            Some(When::By(time)) if time <= self.start => self.ready = Some(sign),
            Some(status) if status.latest() < sign.latest() => {}
            status => {
                self.is_ready_rough &= matches!(status, Some(When::By(_)));
                self.ready = Some(sign);
            }
        }
    }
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
        let mut past_volumes = Vec::new();
        for (fact, (classification, provenance)) in messages() {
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
            // An age is cut short, and so shows a time only roughly.
            let when =
                if provenance.time_error > 0 { When::By(fact.first_time()) } else { When::At(fact.first_time()) };
            match classification.milestone {
                Some(Milestone::Scheduled) => pod.scheduled = Some(pod.scheduled.map_or(when, |known| known.min(when))),
                Some(Milestone::PastVolumes) => past_volumes.push((index, when)),
                None => {}
            }
        }
        past_volumes.sort_by_key(|&(index, when)| (index, when.latest(), when));
        past_volumes.dedup_by_key(|(index, _)| *index);
        past_volumes.into_iter().for_each(|(index, when)| pods.all[index].learn_past_volumes(when));
        // A log's host may be named differently from its node, so it comes last.
        for (fact, (classification, provenance)) in messages().filter(|(_, (_, it))| !it.host.is_empty()) {
            if let Some(index) = pods.find(classification, fact.time).filter(|&it| pods.all[it].node.is_empty()) {
                pods.all[index].node = hosts.node_of(provenance.host, fact.time);
            }
        }
        pods.retire_replaced();
        pods
    }

    fn with_uid(&mut self, uid: &'a str, start: i64) -> &mut PodLife<'a> {
        let index = *self.by_uid.entry(uid).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(PodLife { uid, start, last_named: start, ..PodLife::default() });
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
        self.all.push(PodLife { name, start, last_named: start, ..PodLife::default() });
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
        let namesakes = self.by_name.get(life.meta.name).into_iter().flatten();
        let known = namesakes.copied().find(|&index| fits(&self.all[index]));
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
