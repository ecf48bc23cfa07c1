//! Ties each message to its pod, volume, claim and node, and turns cumulative counts into new occurrences.

use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;

use crate::classify::{Classification, Depth, Operation, Outcome, Role};
use crate::hash::hash_of;
use crate::identity::fact::{Content, Fact, Provenance, Source};
use crate::identity::index::ObjectIndex;
use crate::identity::names::comparable;
use crate::time::{MINUTE, SECOND};

pub(super) struct Placed<'a> {
    pub(super) fact: &'a Fact<'a>,
    /// No earlier version of its event is known.
    opens_series: bool,
    pub(super) occurrences: u32,
    place: Rc<Place<'a>>,
}

/// What a message has in common with its retries.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) classification: &'a Classification<'a>,
    pub(super) provenance: &'a Provenance<'a>,
    pub(super) operation: Operation,
    pub(super) pod: Option<usize>,
    pub(super) volume: &'a str,
    /// Namespace, name and UID.
    pub(super) claim: [&'a str; 3],
    pub(super) node: &'a str,
    /// Messages of one tally never report the same try twice; those of different tallies may.
    pub(super) tally: u64,
}

impl<'a> Deref for Placed<'a> {
    type Target = Place<'a>;

    fn deref(&self) -> &Place<'a> {
        &self.place
    }
}

/// The place that each content with several facts was last given.
#[derive(Default)]
struct Places<'a>(HashMap<*const Content<'a>, Rc<Place<'a>>>);

impl<'a> Places<'a> {
    fn share(&mut self, fact: &Fact<'a>, place: Place<'a>) -> Rc<Place<'a>> {
        if Rc::strong_count(&fact.content) == 1 {
            return Rc::new(place);
        }
        let resolved = |it: &Place<'a>| (it.pod, [it.volume, it.node].map(comparable), it.claim.map(comparable));
        let latest = self.0.entry(Rc::as_ptr(&fact.content)).or_insert_with(|| Rc::new(place.clone()));
        if resolved(latest) != resolved(&place) {
            *latest = Rc::new(place);
        }
        latest.clone()
    }
}

impl Placed<'_> {
    pub(super) fn time(&self) -> i64 {
        self.fact.time
    }

    /// The earliest occurrence that this message stands for.
    pub(super) fn since(&self) -> i64 {
        if self.opens_series { self.fact.first_time() } else { self.time() }
    }

    pub(super) fn outcome(&self) -> Outcome {
        self.classification.outcome
    }

    pub(super) fn starts_episode(&self) -> bool {
        let role = self.classification.role;
        role == Role::Begins || (role == Role::Whole && self.outcome() != Outcome::Progress)
    }

    pub(super) fn ends_episode(&self) -> bool {
        self.outcome() == Outcome::Success && self.classification.role != Role::Step
    }

    /// The kubelet gave up waiting for a pod's volumes, and says no more than that.
    pub(super) fn is_timeout(&self) -> bool {
        self.classification.cause() == Some("mount_timeout")
    }

    /// It says what went wrong, where a symptom says only that something did.
    pub(super) fn has_cause(&self) -> bool {
        self.classification.depth() > Some(Depth::Symptom)
    }

    /// The same for each version of one event.
    pub(super) fn series(&self) -> u64 {
        let Provenance { origin, author, text_hash, .. } = *self.provenance;
        match origin {
            "" => hash_of((self.pod, self.claim, self.classification.reason, text_hash)),
            name => hash_of((name, author, self.pod, self.claim)),
        }
    }

    /// The same for messages that differ in nothing which an episode depends on, but for their time and wording.
    pub(super) fn likeness(&self) -> u64 {
        let it = self.classification;
        let meaning = (self.operation, it.outcome, it.role as u8, it.stage, it.cause(), it.subject.waiting_for);
        hash_of((self.tally, self.pod, self.volume, self.claim, self.node, meaning))
    }

    pub(super) fn earliest(&self) -> i64 {
        self.time() - self.provenance.time_error
    }
}

/// `facts` are in time order, and so is the result.
pub(super) fn place<'a>(facts: &'a [Fact<'a>], objects: &ObjectIndex<'a>) -> Vec<Placed<'a>> {
    let (mut placed, mut places) = (Vec::with_capacity(facts.len()), Places::default());
    placed.extend(facts.iter().filter_map(|fact| {
        let place = places.share(fact, resolve(fact, objects)?);
        Some(Placed { fact, opens_series: false, occurrences: 1, place })
    }));
    difference_counts(&mut placed);
    placed.retain(|it| it.occurrences > 0);
    infer_pods(&mut placed, &mut places);
    infer_nodes(&mut placed, &mut places, objects);
    count_carried(&mut placed);
    placed
}

fn resolve<'a>(fact: &'a Fact<'a>, objects: &ObjectIndex<'a>) -> Option<Place<'a>> {
    let (classification, provenance) = fact.message()?;
    let (time, subject, operation) = (fact.time, &classification.subject, classification.operation?);
    if objects.tenancy.is_trespass(classification, provenance) {
        return None;
    }
    let is_foreign = |volume: &str| objects.tenancy.is_foreign(volume, provenance.author, time);
    let pod = subject.names_pod().then(|| objects.pods.find(classification, time)).flatten();
    let attachment = objects.attachment_named(subject.attachment, time);
    let claim = objects.claim_of(subject, time);
    let names = attachment.map(|it| it.volume).into_iter().chain([subject.volume]);
    let name = names.chain(subject.awaited_volumes()).find(|name| !name.is_empty()).unwrap_or("");
    let volume = match objects.resolve_volume(name, subject.handle, pod) {
        "" if !claim[1].is_empty() => objects.volume_of_claim(claim[0], claim[1], time).unwrap_or(""),
        "" if matches!(operation, Operation::Attach | Operation::Detach) => subject.attachment,
        volume => volume,
    };
    // What a tenant says of another's volume stays its own word about its own pod or claim.
    let (volume, attachment) = if is_foreign(volume) { ("", None) } else { (volume, attachment) };
    let nodes = [Some(subject.node), attachment.map(|it| it.node), objects.pod(pod).map(|it| it.node)];
    let named = nodes.into_iter().flatten().find(|node| !node.is_empty());
    let node = named.unwrap_or_else(|| objects.hosts.node_of(provenance.host, time));
    // Each pod that shares a volume gets its own copy of an attach event.
    // Ties between tallies go by this hash, so it must not depend on which other pods are in the group.
    let reporter = objects.pod(pod).map(|it| (it.uid, it.namespace, it.name, it.start));
    let tally = match provenance.source {
        Source::Event => hash_of((provenance.source, provenance.origin.is_empty(), classification.reason, reporter)),
        _ => hash_of((
            provenance.source,
            provenance.origin.split(':').next(),
            classification.reason,
            reporter.filter(|_| !classification.reason.is_empty()),
        )),
    };
    Some(Place { classification, provenance, operation, pod, volume, claim, node, tally })
}

/// An event is sent whole on every update, so each version adds only what its count gained.
fn difference_counts(placed: &mut [Placed]) {
    let mut series: HashMap<u64, Vec<&mut Placed>> = HashMap::default();
    for item in placed.iter_mut().filter(|it| it.provenance.source == Source::Event) {
        series.entry(item.series()).or_default().push(item);
    }
    for mut versions in series.into_values() {
        versions.sort_by_key(|it| (it.fact.count, it.provenance.time_error));
        let mut counted = 0;
        for version in versions {
            version.occurrences = version.fact.count - counted;
            version.opens_series = counted == 0;
            counted = version.fact.count;
        }
    }
}

/// A carried line or error counts the like ones before it too. Any of those that are still here have been counted.
fn count_carried(placed: &mut [Placed]) {
    let is_counted_singly = |it: &Placed| it.provenance.source != Source::Event;
    if !placed.iter().any(|it| is_counted_singly(it) && it.provenance.first_time.is_some()) {
        return;
    }
    let mut earlier: HashMap<u64, Vec<(i64, u32)>> = HashMap::default();
    for item in placed.iter_mut().filter(|it| is_counted_singly(it)) {
        let alike = earlier.entry(item.likeness()).or_default();
        if let Some(since) = item.provenance.first_time {
            let covered = alike.iter().rev().take_while(|(time, _)| *time >= since);
            let counted = covered.map(|(_, occurrences)| *occurrences).fold(0, u32::saturating_add);
            item.occurrences = item.fact.count.saturating_sub(counted).max(1);
        }
        alike.push((item.time(), item.occurrences));
    }
}

/// A driver logs a failed mount with no pod, at the moment that the kubelet reports it for one.
fn infer_pods<'a>(placed: &mut [Placed<'a>], places: &mut Places<'a>) {
    let is_failed_mount =
        |it: &Placed| it.operation == Operation::Mount && it.outcome() == Outcome::Failure && !it.volume.is_empty();
    let lacks_pod = |it: &Placed| it.pod.is_none() && it.provenance.source == Source::Log && is_failed_mount(it);
    if !placed.iter().any(lacks_pod) {
        return;
    }
    let mut reports: HashMap<&str, Vec<(i64, usize)>> = HashMap::default();
    for (it, pod) in placed.iter().filter(|it| is_failed_mount(it)).filter_map(|it| Some((it, it.pod?))) {
        reports.entry(it.volume).or_default().push((it.time(), pod));
    }
    for it in placed.iter_mut().filter(|it| lacks_pod(it)) {
        let Some(reports) = reports.get(it.volume) else { continue };
        // An event may be sent only every five minutes.
        let next = reports.get(reports.partition_point(|(time, _)| *time < it.time() - 2 * SECOND));
        let pod = next.filter(|(time, _)| *time <= it.time() + 5 * MINUTE).map(|(_, pod)| *pod);
        it.place = places.share(it.fact, Place { pod, ..**it });
    }
}

/// The time, node, outcome and pod of a message that names its node.
type Witness<'a> = (i64, &'a str, Outcome, Option<usize>);

/// The controller's log names a node and no pod, its events a pod and no node, and a driver neither.
fn infer_nodes<'a>(placed: &mut [Placed<'a>], places: &mut Places<'a>, objects: &ObjectIndex<'a>) {
    let needs_node = |it: &Placed| matches!(it.operation, Operation::Attach | Operation::Detach);
    if !placed.iter().any(|it| needs_node(it) && it.node.is_empty()) {
        return;
    }
    let mut known: HashMap<&str, Vec<Witness>> = HashMap::default();
    for it in placed.iter().filter(|it| needs_node(it) && !it.node.is_empty()) {
        known.entry(it.volume).or_default().push((it.time(), it.node, it.outcome(), it.pod));
    }
    let nearest = |it: &Placed| {
        let others = known.get(it.volume)?;
        let after = others.partition_point(|other| other.0 < it.time());
        let around = &others[after.saturating_sub(4)..others.len().min(after + 4)];
        // Another pod's message says nothing of this pod's node: they may be rivals for the volume.
        let is_copy = |other: &&Witness| {
            other.3.is_none() && other.2 == it.outcome() && (other.0 - it.time()).abs() <= 2 * SECOND
        };
        around
            .iter()
            .filter(|other| it.pod.is_none() || is_copy(other))
            .min_by_key(|other| (other.0 - it.time()).abs())
            .map(|other| other.1)
    };
    let lacking = || placed.iter().filter(|it| needs_node(it) && it.node.is_empty());
    let pods_nodes: HashMap<_, _> = lacking().filter_map(|it| Some((it.pod?, nearest(it)?))).collect();
    let attached_to = |it: &Placed| {
        let (_, life) = objects.attachments_of(it.volume).rfind(|(_, life)| life.created <= it.time())?;
        Some(life.state.node)
    };
    for it in placed.iter_mut().filter(|it| it.node.is_empty()) {
        let node = match it.pod {
            Some(pod) => pods_nodes.get(&pod).copied(),
            None => needs_node(it).then(|| nearest(it).or_else(|| attached_to(it))).flatten(),
        };
        it.place = places.share(it.fact, Place { node: node.unwrap_or(""), ..**it });
    }
}
