//! Sums up what open episodes had heard by some time, so that they keep their start, cause and count when those
//! records expire. Nothing else bounds a fault that nobody mends.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use mountwatch_proto::{Carried, CarriedSubject, Record, record::Body};

use super::placing::Placed;
use super::timeline::Run;
use crate::classify::{Operation, Role};
use crate::identity::fact::{Source, Wordings};
use crate::identity::index::ObjectIndex;
use crate::rows::Episode;
use crate::time::SECOND;

#[derive(Default)]
pub(crate) struct Carry {
    /// The time and id of each message that the records stand for.
    pub(crate) replaced: Vec<(i64, u64)>,
    pub(crate) records: Vec<Record>,
}

/// Like messages of one episode, which the last of them can stand for.
struct Retries {
    /// Their run, and their likeness.
    kind: (usize, u64),
    last: usize,
    since: i64,
    occurrences: u32,
}

/// `episodes` are those of `runs`.
pub(super) fn until(
    time: i64,
    runs: &[Run],
    episodes: &[Episode],
    placed: &[Placed],
    objects: &ObjectIndex,
    wordings: &dyn Wordings,
) -> Result<Carry> {
    let mut open_runs = HashMap::default();
    let alive = runs.iter().zip(episodes).filter(|(_, episode)| episode.is_alive());
    let waiting_pods: HashSet<_> = alive.filter_map(|(run, _)| run.key.pod).collect();
    // What became of a pod's other volumes decides when its open mount began.
    let is_needed =
        |index: usize| episodes[index].is_alive() || runs[index].key.pod.is_some_and(|pod| waiting_pods.contains(&pod));
    for (index, run) in runs.iter().enumerate().filter(|(index, _)| is_needed(*index)) {
        open_runs.extend(run.members.iter().chain(&run.excused).map(|&member| (member, index)));
    }
    let mut carry = Carry::default();
    let mut all: Vec<Retries> = Vec::new();
    // By series, or by likeness for what has none: the place in `all` of the retries that are still going on.
    let mut current: HashMap<u64, usize> = HashMap::default();
    let mut begun = HashSet::default();
    for (index, item) in placed.iter().enumerate().take_while(|(_, item)| item.time() <= time) {
        let stream = if item.provenance.source == Source::Event { item.series() } else { item.likeness() };
        let Some(&run) = open_runs.get(&index) else {
            current.remove(&stream);
            continue;
        };
        carry.replaced.push((item.time(), item.fact.id));
        let kind = (run, item.likeness());
        // The message that began an episode stays by itself, since its time is the episode's start. A timeout begins
        // one only until a failure does.
        let is_first = begun.insert((run, item.is_timeout()));
        match current.get(&stream).map(|&at| &mut all[at]).filter(|retries| retries.kind == kind) {
            Some(retries) => {
                retries.last = index;
                retries.occurrences = retries.occurrences.saturating_add(item.occurrences);
            }
            None => {
                let since = item.fact.first_time();
                all.push(Retries { kind, last: index, since, occurrences: item.occurrences });
                if is_first {
                    current.remove(&stream);
                } else {
                    current.insert(stream, all.len() - 1);
                }
            }
        }
    }
    for retries in all {
        carry.records.push(record_of(&retries, placed, objects, wordings)?);
    }
    Ok(carry)
}

fn record_of(retries: &Retries, placed: &[Placed], objects: &ObjectIndex, wordings: &dyn Wordings) -> Result<Record> {
    let item = &placed[retries.last];
    let (classification, provenance) = (item.classification, item.provenance);
    let (count, first_time_micros) = match provenance.source {
        Source::Event => (item.fact.count, provenance.first_time),
        _ => (retries.occurrences, Some(retries.since)),
    };
    let carried = Carried {
        source: provenance.source.word().to_owned(),
        id: item.fact.id,
        count,
        first_time_micros,
        time_error_seconds: (provenance.time_error / SECOND) as u32,
        origin: provenance.origin.to_owned(),
        host: provenance.host.to_owned(),
        author: provenance.author.to_owned(),
        reason: classification.reason.to_owned(),
        message: wordings.message(item.fact)?,
        detach: item.operation == Operation::Detach,
        whole: classification.role == Role::Whole,
        subject: Some(subject_of(item, objects)),
    };
    Ok(Record::new(item.time(), Body::Carried(carried)))
}

/// With the pod and node that were inferred from neighbours, which may be gone when it is next read.
fn subject_of(item: &Placed, objects: &ObjectIndex) -> CarriedSubject {
    let subject = &item.classification.subject;
    let [namespace, pod, pod_uid] = match objects.pod(item.pod) {
        Some(inferred) if !subject.names_pod() => [inferred.namespace, inferred.name, inferred.uid],
        _ => [subject.namespace, subject.pod, subject.pod_uid],
    };
    let is_node_inferred = item.pod.is_none() && item.provenance.host.is_empty();
    CarriedSubject {
        namespace: namespace.to_owned(),
        pod: pod.to_owned(),
        pod_uid: pod_uid.to_owned(),
        claim: subject.claim.to_owned(),
        claim_uid: subject.claim_uid.to_owned(),
        volume: subject.volume.to_owned(),
        pod_scoped: subject.is_pod_scoped,
        handle: subject.handle.to_owned(),
        driver: subject.driver.to_owned(),
        attachment: subject.attachment.to_owned(),
        node: if is_node_inferred { item.node } else { subject.node }.to_owned(),
        waiting_for: subject.waiting_for.to_owned(),
        anonymous: item.classification.is_anonymous,
    }
}
