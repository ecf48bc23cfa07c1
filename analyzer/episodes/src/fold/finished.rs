//! Finds the facts that no later one needs: those of pods, attachments and volumes that are long gone.
//!
//! Whatever shares a run stays or goes together. What later facts may look back to, however old, stays.

use foldhash::HashMap;
use mountwatch_proto::view::{Object, State};

use super::placing::Placed;
use super::timeline::{End, Run};
use crate::classify::Operation::{Attach, Detach};
use crate::identity::fact::{Fact, Source};
use crate::identity::index::ObjectIndex;
use crate::identity::objects::When;
use crate::rows::Episode;
use crate::time::{LINGER, MINUTE};

/// A fact this long after a cut has no bearing on what was finished by then.
pub(crate) const MARGIN: i64 = LINGER + 5 * MINUTE;

pub(crate) struct Finished {
    /// The time asked for, or an earlier one if an episode was open then and still is.
    pub(crate) by: i64,
    /// One for each fact.
    pub(crate) facts: Vec<bool>,
    /// The ids that later episodes would take if they did not know of these, each with its episode's start.
    pub(crate) spent_ids: Vec<(String, i64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Thing<'a> {
    Message(i64, u64),
    Run(usize),
    Pod(usize),
    Volume(&'a str),
    /// A claim or an attachment.
    Uid(&'a str),
}

/// Sets of things, each with the time until which it is needed.
#[derive(Default)]
struct Ties<'a> {
    indexes: HashMap<Thing<'a>, usize>,
    parents: Vec<usize>,
    needed_until: Vec<i64>,
}

impl<'a> Ties<'a> {
    fn root(&mut self, thing: Thing<'a>) -> usize {
        let mut index = *self.indexes.entry(thing).or_insert(self.parents.len());
        if index == self.parents.len() {
            self.parents.push(index);
            self.needed_until.push(i64::MIN);
        }
        while self.parents[index] != index {
            self.parents[index] = self.parents[self.parents[index]];
            index = self.parents[index];
        }
        index
    }

    fn tie(&mut self, one: Thing<'a>, others: impl IntoIterator<Item = Thing<'a>>) {
        for other in others {
            let (kept, moved) = (self.root(one), self.root(other));
            self.parents[moved] = kept;
            self.need(one, self.needed_until[moved]);
        }
    }

    fn need(&mut self, thing: Thing<'a>, until: i64) {
        let root = self.root(thing);
        self.needed_until[root] = self.needed_until[root].max(until);
    }

    fn is_needed_after(&mut self, thing: Thing<'a>, time: i64) -> bool {
        let root = self.root(thing);
        self.needed_until[root] > time
    }
}

fn until(gone: Option<When>) -> i64 {
    gone.map_or(i64::MAX, When::latest)
}

fn message<'a>(item: &Placed) -> Thing<'a> {
    Thing::Message(item.time(), item.fact.id)
}

fn attachment<'a>(index: usize, objects: &ObjectIndex<'a>) -> Thing<'a> {
    Thing::Uid(objects.attachments[index].meta.uid)
}

/// The volume and the claim, if they are gone. What was done to them can then go with them.
fn gone_storage<'a>(volume: &'a str, claim: [&str; 2], time: i64, objects: &ObjectIndex<'a>) -> Vec<Thing<'a>> {
    let volume = objects.volume(volume).and_then(|life| life.gone).map(|_| Thing::Volume(volume));
    let claim = objects.claim_at(claim[0], claim[1], time).filter(|life| life.gone.is_some());
    volume.into_iter().chain(claim.map(|life| Thing::Uid(life.meta.uid))).collect()
}

/// `None` if a fact does not say exactly what it is about, as in a table or a description: any later one may claim it.
fn owner<'a>(fact: &'a Fact<'a>, objects: &ObjectIndex) -> Option<Thing<'a>> {
    let Some(Object { name, uid, state, .. }) = fact.object() else {
        let (classification, _) = fact.message()?;
        let subject = &classification.subject;
        let is_bare = |name: &str, uid: &str| !name.is_empty() && uid.is_empty() && subject.namespace.is_empty();
        if is_bare(subject.pod, subject.pod_uid) || is_bare(subject.claim, subject.claim_uid) {
            return None;
        }
        let pod = subject.names_pod().then(|| objects.pods.find(classification, fact.time)).flatten();
        return Some(pod.map_or(Thing::Message(fact.time, fact.id), Thing::Pod));
    };
    match state {
        _ if uid.is_empty() => None,
        Some(State::Pod(_)) => objects.pods.by_uid.get(uid).map(|&index| Thing::Pod(index)),
        Some(State::Volume(_)) => Some(Thing::Volume(name)),
        _ => Some(Thing::Uid(uid)),
    }
}

/// `episodes` are those of `runs`.
pub(super) fn by<'a>(
    time: i64,
    facts: &'a [Fact<'a>],
    runs: &[Run<'a>],
    episodes: &[Episode],
    placed: &[Placed<'a>],
    objects: &ObjectIndex<'a>,
) -> Option<Finished> {
    let may_change = |it: &&Episode| it.is_alive() || it.last_change() + LINGER > objects.context.watermark;
    let time = episodes.iter().filter(may_change).map(|it| it.started_at - 2 * MARGIN).fold(time, i64::min);
    let owners = facts.iter().map(|fact| owner(fact, objects)).collect::<Option<Vec<_>>>()?;
    let mut ties = Ties::default();
    facts.iter().zip(&owners).for_each(|(fact, &owner)| ties.need(owner, fact.time));
    tie_objects(&mut ties, &owners, objects);
    tie_runs(&mut ties, runs, episodes, placed, objects);
    // Once the whole group is gone, any later fact about it is known by its names.
    if ties.needed_until.iter().any(|&until| until > time) {
        looked_back_to(time, runs, placed, objects).into_iter().for_each(|thing| ties.need(thing, i64::MAX));
        while let pods @ [_, ..] = &last_of_their_kind(time, &mut ties, objects)[..] {
            pods.iter().for_each(|&pod| ties.need(Thing::Pod(pod), i64::MAX));
        }
    }
    let may_recur =
        |run: &Run| run.attachment.is_none() && objects.pod(run.key.pod).is_none_or(|pod| pod.uid.is_empty());
    let spent =
        (0..runs.len()).filter(|&index| may_recur(&runs[index]) && !ties.is_needed_after(Thing::Run(index), time));
    let spent_ids = spent.map(|index| (episodes[index].id.to_string(), episodes[index].started_at)).collect();
    let facts = owners.into_iter().map(|owner| !ties.is_needed_after(owner, time)).collect();
    Some(Finished { by: time, facts, spent_ids })
}

fn tie_objects<'a>(ties: &mut Ties<'a>, owners: &[Thing<'a>], objects: &ObjectIndex<'a>) {
    for (index, pod) in objects.pods.all.iter().enumerate().filter(|(_, pod)| pod.spec.is_some()) {
        ties.need(Thing::Pod(index), until(pod.removed));
        for entry in pod.volumes() {
            let (volume, claim) = (objects.volume_behind(pod, entry).unwrap_or(""), [pod.namespace, entry.claim]);
            ties.tie(Thing::Pod(index), gone_storage(volume, claim, pod.needs_claims_at(), objects));
        }
    }
    for (index, life) in objects.attachments.iter().enumerate() {
        ties.need(attachment(index, objects), until(life.gone));
    }
    for life in objects.claims.values().flatten() {
        ties.need(Thing::Uid(life.meta.uid), until(life.gone));
        ties.tie(Thing::Uid(life.meta.uid), objects.volume(life.state.volume).map(|it| Thing::Volume(it.meta.name)));
    }
    for &owner in owners {
        if let Thing::Volume(name) = owner {
            ties.need(owner, until(objects.volume(name).and_then(|life| life.gone)));
        }
    }
}

fn tie_runs<'a>(
    ties: &mut Ties<'a>,
    runs: &[Run<'a>],
    episodes: &[Episode],
    placed: &[Placed<'a>],
    objects: &ObjectIndex<'a>,
) {
    for item in placed {
        ties.tie(message(item), item.pod.map(Thing::Pod));
        ties.tie(message(item), gone_storage(item.volume, [item.claim[0], item.claim[1]], item.time(), objects));
    }
    let by_id: HashMap<_, _> = episodes.iter().enumerate().map(|(index, it)| (&it.id, Thing::Run(index))).collect();
    for (index, (run, episode)) in runs.iter().zip(episodes).enumerate() {
        let own = Thing::Run(index);
        ties.need(own, if episode.is_alive() { i64::MAX } else { run.lingers_until(placed) - LINGER });
        ties.tie(own, run.members.iter().chain(&run.excused).map(|&index| message(&placed[index])));
        ties.tie(own, run.pods.iter().copied().chain(run.key.pod).map(Thing::Pod));
        let attachments = run.attachment.into_iter().chain(run.wait.and_then(|wait| wait.holder));
        ties.tie(own, attachments.map(|index| attachment(index, objects)));
        ties.tie(own, by_id.get(&episode.blocked_by).copied());
        ties.tie(own, gone_storage(run.key.volume, [""; 2], run.start, objects));
    }
}

/// What a later fact about storage that still exists may go on with, or be explained by.
fn looked_back_to<'a>(time: i64, runs: &[Run<'a>], placed: &[Placed<'a>], objects: &ObjectIndex<'a>) -> Vec<Thing<'a>> {
    let exists =
        |volume, [namespace, claim, _]: [&str; 3], at| gone_storage(volume, [namespace, claim], at, objects).is_empty();
    let (mut things, mut latest) = (Vec::new(), HashMap::default());
    for (index, life) in objects.attachments.iter().enumerate().filter(|(_, life)| life.created <= time) {
        let volume = objects.place_of(index).0;
        latest.extend(exists(volume, [""; 3], life.created).then_some((volume, attachment(index, objects))));
    }
    things.extend(latest.drain().map(|(_, thing)| thing));

    let mut by_start: Vec<_> = runs.iter().enumerate().filter(|(_, run)| run.start <= time).collect();
    by_start.sort_by_key(|(_, run)| run.start);
    for (index, run) in by_start.into_iter().filter(|(_, run)| exists(run.key.volume, run.key.claim, run.start)) {
        let has_exact_end = run.end.is_some_and(|end| {
            run.is_end_reported || run.attachment.is_some() || run.wait.is_some() || matches!(end.when(), When::At(_))
        });
        things.extend((run.key.pod.is_none() && !has_exact_end).then_some(Thing::Run(index)));
        let has_attached =
            run.key.operation == Attach && run.wait.is_none() && matches!(run.end, Some(End::Success(_)));
        latest.extend(has_attached.then_some((run.key.volume, Thing::Run(index))));
    }
    things.extend(latest.drain().map(|(_, thing)| thing));

    for item in placed.iter().filter(|it| it.time() <= time && exists(it.volume, it.claim, it.time())) {
        // An event's next version counts on from this one.
        things.extend((item.pod.is_none() && item.provenance.source == Source::Event).then(|| message(item)));
        // A message that names no node takes that of the nearest one which does.
        latest.extend(matches!(item.operation, Attach | Detach).then(|| (item.volume, message(item))));
    }
    things.extend(latest.into_values());
    things
}

/// The pods that would go, though they are the last to have had a name or an attachment that stays.
fn last_of_their_kind<'a>(time: i64, ties: &mut Ties<'a>, objects: &ObjectIndex<'a>) -> Vec<usize> {
    let pods = &objects.pods.all;
    let mut candidates = Vec::new();
    for namesakes in objects.pods.by_name.values() {
        if namesakes.iter().any(|&pod| ties.is_needed_after(Thing::Pod(pod), time)) {
            let earlier = namesakes.iter().filter(|&&pod| pods[pod].start <= time);
            candidates.extend(earlier.map(|&pod| (pods[pod].namespace, pod)).collect::<HashMap<_, _>>().into_values());
        }
    }
    for index in (0..objects.attachments.len()).filter(|&index| until(objects.attachments[index].gone) > time) {
        let users = objects.users.get(&objects.place_of(index)).into_iter().flatten().copied();
        let left = users.filter(|&pod| (objects.attachments[index].created..=time).contains(&until(pods[pod].removed)));
        candidates.extend(left.max_by_key(|&pod| (until(pods[pod].removed), until(pods[pod].gone), pods[pod].name)));
    }
    candidates.retain(|&pod| !ties.is_needed_after(Thing::Pod(pod), time));
    candidates
}
