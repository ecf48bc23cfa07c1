//! The time between a pod's need of a volume and the first try to attach it, which is mostly spent waiting for
//! the old node to let go.
//!
//! Kubernetes reports that as a failure on most routine moves, and only once however long it lasts. So a wait is
//! cut off from its attach, and read from objects as well as messages. A long one is an episode of its own.

use std::ops::Range;

use foldhash::HashMap;

use super::placing::Placed;
use super::runs::{Material, ending};
use super::timeline::{End, Key, Run, STUCK_AFTER};
use crate::classify::{Depth, MULTI_ATTACH, Outcome, Role};
use crate::identity::health::Health;
use crate::identity::index::ObjectIndex;
use crate::identity::objects::When;
use crate::identity::pod_life::PodLife;
use crate::time::{LINGER, MINUTE, ROUNDING};

#[derive(Clone, Copy, Default)]
pub(super) struct Wait {
    /// The VolumeAttachment that is in the way. It may be on the pod's own node, and being detached.
    pub(super) holder: Option<usize>,
    /// Another node has the volume, as a message or that attachment shows.
    pub(super) is_held: bool,
    /// It is over, and not known to have lasted long.
    pub(super) was_brief: bool,
}

/// A sign that somebody waits: a message, or a pod that came to a node which lacks its volume.
#[derive(Clone, Copy)]
struct Need {
    since: i64,
    /// The wait was not over before this.
    until: i64,
    pod: Option<usize>,
    message: Option<usize>,
}

/// The waits for one volume on one node, oldest first. Their messages are taken out of `material`.
pub(super) fn take_waits<'a>(
    material: &mut Material<'a>,
    placed: &[Placed<'a>],
    objects: &ObjectIndex<'a>,
) -> Vec<Run<'a>> {
    let premature = take_premature(material, placed, objects);
    let needs = take_needs(material, &premature, placed, objects);
    if needs.is_empty() {
        return Vec::new();
    }
    let is_premature = |time: i64| premature.iter().any(|span| (span.start - ROUNDING..span.end).contains(&time));
    let (mut waits, tries) = (Vec::<Run>::new(), tries(material, is_premature, placed, objects));
    for need in needs {
        if waits.last().is_none_or(|wait| wait.ends_by().saturating_add(ROUNDING) < need.until) {
            let since =
                if waits.last().is_some_and(|wait| wait.ends_by() > need.since) { need.until } else { need.since };
            waits.push(Run::new(material.key, since));
        }
        let Some(wait) = waits.last_mut() else { continue };
        wait.members.extend(need.message);
        wait.add_pod(need.pod);
        let first_try = tries.get(tries.partition_point(|(latest, _)| *latest < need.until - ROUNDING));
        let begun = first_try.map(|(_, earliest)| End::Success(When::At(*earliest)));
        wait.end = begun.into_iter().chain(ending(wait, objects)).min_by_key(|end| end.when().latest());
    }
    let mut waits: Vec<_> = waits.into_iter().flat_map(|wait| until_release(wait, objects)).flatten().collect();
    // The kubelet asks for the volume all the while, and may do so before the controller has said anything.
    material.members.retain(|&index| {
        let (item, next) = (&placed[index], waits.partition_point(|wait| wait.ends_by() < placed[index].time()));
        let wait = waits
            .get_mut(next)
            .filter(|wait| (!is_try(item) || is_premature(item.time())) && item.time() >= wait.start - MINUTE);
        wait.map(|wait| (wait.members.push(index), wait.add_pod(item.pod))).is_none()
    });
    waits
}

/// Once a detach has failed, Kubernetes is unsure of the holder and tries the new node anyway. Those tries are part
/// of the wait, unless they succeed or fail for a reason of their own. Returns the time that each attachment spent
/// so, and leaves in `material` only what came after it.
fn take_premature(material: &mut Material, placed: &[Placed], objects: &ObjectIndex) -> Vec<Range<i64>> {
    let Material { key, members, attachments, .. } = material;
    let mut spans = Vec::new();
    attachments.retain_mut(|(index, start)| {
        let held_by = holder(*key, *start + ROUNDING..*start + ROUNDING + 1, false, objects);
        let Some(holder) = held_by.filter(|&it| objects.place_of(it).1 != key.node).map(|it| &objects.attachments[it])
        else {
            return true;
        };
        let (life, released) = (&objects.attachments[*index], holder.gone.map_or(i64::MAX, When::latest));
        let span = *start..life.given_up().map_or(released, |it| released.min(it.latest() + ROUNDING));
        let has_own_cause = |item: &Placed| {
            let is_specific = item.classification.depth() == Some(Depth::Specific)
                && item.classification.cause() != Some(MULTI_ATTACH);
            span.contains(&item.time()) && (is_specific || item.outcome() == Outcome::Success)
        };
        if holder.deleting.is_none_or(|time| time > *start)
            || life.first(|it| it.attached).is_some_and(|it| it.latest() < released)
            || members.iter().any(|&index| has_own_cause(&placed[index]))
        {
            return true;
        }
        *start = released;
        spans.push(span.clone());
        span.end == released && released < i64::MAX
    });
    spans
}

fn take_needs(
    material: &mut Material,
    premature: &[Range<i64>],
    placed: &[Placed],
    objects: &ObjectIndex,
) -> Vec<Need> {
    let reports = material.members.extract_if(.., |&mut index| placed[index].classification.role == Role::Waits);
    let reported = |index: usize| {
        let item = &placed[index];
        Need { since: item.since(), until: item.earliest(), pod: item.pod, message: Some(index) }
    };
    let mut needs: Vec<_> = reports.map(reported).collect();
    needs.extend(premature.iter().map(|span| Need { since: span.start, until: span.start, pod: None, message: None }));
    // Nothing says that a volume needs attaching at all, but that it has been attached.
    let first_attachment = objects.attachments_of(material.key.volume).next().map(|(_, life)| life.created);
    needs.extend(material.users.iter().filter_map(|&index| {
        let pod = &objects.pods.all[index];
        first_attachment.filter(|&created| pod.gone.is_none_or(|gone| created <= gone.latest() + LINGER))?;
        let time = pod.scheduled?.latest();
        let serves = |&(attachment, created): &(usize, i64)| {
            let given_up = objects.attachments[attachment].given_up();
            created <= time + ROUNDING && given_up.is_none_or(|it| it.latest() > time + ROUNDING)
        };
        (!material.attachments.iter().any(serves)).then_some(Need {
            since: time,
            until: time,
            pod: Some(index),
            message: None,
        })
    }));
    needs.sort_by_key(|need| need.until);
    needs
}

/// Whether the message shows that the attach itself has begun.
fn is_try(item: &Placed) -> bool {
    item.has_cause() || item.outcome() == Outcome::Success || item.classification.role == Role::Begins
}

/// The latest and earliest time of each sign that an attach was under way, in order.
fn tries(
    material: &Material,
    is_premature: impl Fn(i64) -> bool,
    placed: &[Placed],
    objects: &ObjectIndex,
) -> Vec<(i64, i64)> {
    let messages = material.members.iter().map(|&index| &placed[index]).filter(|item| is_try(item));
    let messages = messages.chain(material.mounts.iter().map(|&index| &placed[index]));
    let reported =
        messages.flat_map(|item| [item.since(), item.time()].map(|time| (time, time - item.provenance.time_error)));
    let attached = |index: usize| objects.attachments[index].first(|it| it.attached).map(When::latest);
    let recorded = material.attachments.iter().flat_map(|&(index, created)| [Some(created), attached(index)]).flatten();
    let mut tries: Vec<_> = reported.chain(recorded.map(|time| (time, time))).collect();
    tries.retain(|&(latest, _)| !is_premature(latest));
    tries.sort_unstable();
    tries
}

/// The wait for the holder, and what is left of it once that has let go.
fn until_release<'a>(mut run: Run<'a>, objects: &ObjectIndex) -> [Option<Run<'a>>; 2] {
    let (is_reported, mut rest) = (!run.members.is_empty(), None);
    let holder = holder(run.key, run.start..run.ends_by(), is_reported, objects);
    let released = holder.and_then(|index| objects.attachments[index].gone).filter(|it| it.latest() < run.ends_by());
    if let Some(released) = released {
        let after = Run::new(run.key, released.latest().max(run.start));
        let wait = Wait { was_brief: run.end.is_some(), ..Wait::default() };
        rest = Some(Run { pods: run.pods.clone(), end: run.end, wait: Some(wait), ..after });
        run.end = Some(End::Success(released));
    }
    let is_held = is_reported || holder.is_some_and(|index| objects.place_of(index).1 != run.key.node);
    // Without a message, only exact times show a long wait: an old pod may have left long before it was seen to.
    let is_known = is_reported || (holder.is_some() && matches!(run.end.map(End::when), Some(When::At(_))));
    let was_brief = run.end.is_some() && !(is_known && run.ends_by() - run.start >= STUCK_AFTER);
    run.wait = Some(Wait { holder, is_held, was_brief });
    [Some(run), rest]
}

/// The last attachment that kept the volume from the node at some time in `span`.
pub(super) fn holder(key: Key, span: Range<i64>, is_reported: bool, objects: &ObjectIndex) -> Option<usize> {
    let is_exclusive = is_reported || objects.volume(key.volume).is_none_or(|life| !life.state.multi_node);
    let found = objects.attachments_of(key.volume).rfind(|(_, life)| {
        let is_in_the_way = || match life.state.node == key.node {
            true => life.deleting.is_some_and(|time| time <= span.start + ROUNDING),
            // An attach that timed out may have taken effect, and a detach that fails leaves that in doubt.
            false => is_exclusive && life.first(|it| it.attached || it.detach_error.is_some()).is_some(),
        };
        life.created < span.end && life.gone.is_none_or(|gone| gone.latest() >= span.start) && is_in_the_way()
    });
    found.map(|(index, _)| index)
}

/// Adds the waits that are episodes to `attaches`, and gives the messages of the others to the attach that followed.
pub(super) fn hand_on<'a>(waits: Vec<Run<'a>>, attaches: &mut Vec<Run<'a>>) {
    let mut episodes = Vec::new();
    for run in waits {
        let was_brief = run.wait.is_some_and(|wait| wait.was_brief);
        let is_next =
            |attach: &&mut Run| attach.ends_by() >= run.ends_by() - ROUNDING && attach.start - LINGER <= run.ends_by();
        let is_released = matches!(run.end, Some(End::Success(_)));
        match attaches.iter_mut().filter(|_| is_released).filter(is_next).min_by_key(|attach| attach.start) {
            Some(attach) if was_brief => {
                attach.waited_since.get_or_insert(run.start);
                attach.excused.extend(run.members);
                run.pods.into_iter().for_each(|pod| attach.add_pod(Some(pod)));
            }
            None if was_brief && is_released && run.members.is_empty() => {}
            next => {
                next.into_iter().for_each(|attach| attach.waited_since = Some(run.ends_by()));
                episodes.push(run);
            }
        }
    }
    attaches.append(&mut episodes);
}

/// Each attachment that has a detach, with its start. Kubernetes may hold back for minutes or for ever before it
/// asks for one, so a detach also begins once no pod on the node wants the volume, and either another pod waits
/// for it or the node is lost.
pub(super) fn detach_starts<'r>(waits: impl Iterator<Item = &'r Run<'r>>, objects: &ObjectIndex) -> Vec<(usize, i64)> {
    let mut wanted_since: HashMap<usize, i64> = HashMap::default();
    let did_without = |run: &Run, holder: usize| {
        let given_up = objects.attachments[holder].given_up().map_or(i64::MAX, When::latest);
        matches!(run.end, Some(End::Success(when)) if when.latest() + ROUNDING < given_up)
    };
    for (holder, start) in
        waits.filter_map(|run| Some((run.wait?.holder.filter(|&it| !did_without(run, it))?, run.start)))
    {
        wanted_since.entry(holder).and_modify(|since| *since = start.min(*since)).or_insert(start);
    }
    let start_of = |index: usize| {
        let life = &objects.attachments[index];
        let until = life.given_up().map_or(i64::MAX, When::latest);
        let after_users = |time: i64, left: fn(&PodLife) -> Option<When>| {
            objects.users_of(index).try_fold(time.max(life.created), |time, pod| Some(time.max(left(pod)?.latest())))
        };
        let wanted = wanted_since.get(&index).filter(|_| objects.users_of(index).next().is_some());
        let wanted = wanted.and_then(|&since| after_users(since, |pod| pod.gone.or(pod.removed)));
        let health = objects.context.topology.health_at(life.state.node, life.created, until);
        let stranded = health.filter(|it| it.1 >= Health::Absent).and_then(|it| after_users(it.0, |pod| pod.removed));
        // A pod on a node that does not answer terminates until someone vouches that the node is off.
        let given_up = objects.users_of(index).next().and_then(|_| after_users(life.created, |pod| pod.gone));
        let lost_at =
            |time| objects.context.topology.health_at(life.state.node, life.created, time).filter(|it| it.1.is_lost());
        let terminating = given_up.and_then(|time| Some(lost_at(time).or_else(|| lost_at(until))?.0.max(time)));
        let is_held_by_pod =
            |time: &i64| objects.users_of(index).any(|pod| pod.removed.is_none_or(|it| it.latest() > *time));
        let overdue =
            wanted.into_iter().chain(stranded).chain(terminating.filter(is_held_by_pod)).filter(|&time| time < until);
        overdue.chain(life.deleting).min()
    };
    (0..objects.attachments.len()).filter_map(|index| Some((index, start_of(index)?))).collect()
}
