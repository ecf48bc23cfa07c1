//! What makes an episode of each operation: its key, and what objects say of its start and end.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::cast::Cast;
use super::fact::Source;
use super::objects::When;
use super::placing::Placed;
use super::pods::PodLife;
use super::timeline::{self, End, Key, Run};
use super::topology::short_name;
use crate::classify::Operation::{self, *};
use crate::time::{MINUTE, SECOND};

/// All runs but those that a wait alone makes.
pub(super) fn cut<'a>(placed: &[Placed<'a>], cast: &Cast<'a>) -> Vec<Run<'a>> {
    // Per key, its messages and its VolumeAttachments.
    let mut keys = BTreeMap::new();
    let without_any = |key| (key, Vec::new(), Vec::new());
    for (index, item) in placed.iter().enumerate().filter(|(_, item)| !item.is_wait()) {
        let key = key_of(item);
        keys.entry(key.order()).or_insert_with(|| without_any(key)).1.push(index);
    }
    for (index, life) in cast.attachments.iter().enumerate() {
        let (volume, node) = (cast.resolve_volume(&life.state.volume, "", None), short_name(&life.state.node));
        for operation in [Some(Attach), life.deleting.map(|_| Detach)].into_iter().flatten() {
            let key = Key { volume, node, ..Key::of(operation) };
            keys.entry(key.order()).or_insert_with(|| without_any(key)).2.push(index);
        }
    }
    let users = users_of_volumes(cast);
    let mut runs = Vec::new();
    for (key, members, attachments) in keys.into_values() {
        let ending = |run: &Run| ending(run, cast);
        if attachments.is_empty() {
            runs.extend(timeline::cut(key, &members, placed, ending));
        } else {
            runs.extend(with_attachments(key, &members, &attachments, placed, cast));
        }
    }
    for run in &mut runs {
        if run.key.operation == Attach {
            let waited = |&pod: &usize| {
                let pod = &cast.pods.all[pod];
                pod.gone.is_none_or(|gone| gone.latest() >= run.start)
                    && pod.start <= run.end.map_or(i64::MAX, |end| end.when().latest() + SECOND)
            };
            let users = users.get(&(run.key.volume, run.key.node)).into_iter().flatten().copied().filter(waited);
            let mut pods: Vec<_> = run.pods.iter().copied().chain(users).collect();
            pods.sort_by_key(|&pod| (cast.pods.all[pod].start, pod));
            pods.dedup();
            run.pods = pods;
            run.success_shows |= run.members.iter().any(|&index| placed[index].sighting.source == Source::Event);
        }
        run.is_awaited |= run.end.is_none() && is_awaited(run, cast);
    }
    add_mounts_of_pods(&mut runs, placed, cast);
    runs
}

fn key_of<'a>(item: &Placed<'a>) -> Key<'a> {
    let (key, node) = (Key::of(item.operation), short_name(item.node));
    let key = match item.operation {
        Schedule => Key { pod: item.pod, ..key },
        Provision | Bind if item.claim != [""; 3] => Key { claim: item.claim, ..key },
        Attach | Detach => Key {
            volume: item.volume,
            node,
            pod: item.pod.filter(|_| node.is_empty() || item.volume.is_empty()),
            ..key
        },
        Mount | Unmount => {
            Key { pod: item.pod, volume: item.volume, node: if item.pod.is_none() { node } else { "" }, ..key }
        }
        _ if item.volume.is_empty() => Key { claim: item.claim, ..key },
        _ => Key { volume: item.volume, ..key },
    };
    let is_unnamed = key.pod.is_none() && key.volume.is_empty() && key.claim == [""; 3];
    let signature = item.reading.diagnosis.as_ref().filter(|_| is_unnamed).map_or("", |it| &it.signature);
    Key { signature, ..key }
}

/// The pods that use each volume on each node.
fn users_of_volumes<'a>(cast: &Cast<'a>) -> HashMap<(&'a str, &'a str), Vec<usize>> {
    let mut users: HashMap<_, Vec<_>> = HashMap::default();
    for (index, pod) in cast.pods.all.iter().enumerate().filter(|(_, pod)| !pod.node.is_empty()) {
        for volume in pod.volumes().iter().filter_map(|entry| cast.volume_behind(pod, entry)) {
            users.entry((volume, short_name(pod.node))).or_default().push(index);
        }
    }
    users
}

fn claim_of<'c, 'a>(run: &Run, cast: &'c Cast<'a>) -> Option<&'c super::objects::Life<'a, mountwatch_proto::Claim>> {
    let [namespace, name, uid] = run.key.claim;
    cast.claims_named(namespace, name).rfind(|life| life.meta.uid == uid || life.meta.uid.is_empty())
}

/// How objects show a run to have ended.
pub(super) fn ending(run: &Run, cast: &Cast) -> Option<End> {
    let pods = || run.pods.iter().map(|&pod| &cast.pods.all[pod]);
    let all_gone = || {
        pods()
            .map(|pod| pod.gone)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max_by_key(|it| it.latest())
            .map(End::Abandoned)
    };
    // A volume that fails under a running pod is not mended by the pod having started earlier.
    let after_start = |when: &When| !matches!(when, When::At(time) if *time < run.start - 2 * SECOND);
    let ready = || pods().filter_map(|pod| pod.ready).filter(after_start).min();
    match run.key.operation {
        Schedule => pods()
            .find_map(|pod| pod.scheduled.or((!pod.node.is_empty()).then_some(When::By(run.start))))
            .map(End::Success)
            .or_else(all_gone),
        Attach => ready().map(|when| End::Success(When::By(when.latest()))).or_else(all_gone),
        Mount => ready().map(End::Success).or_else(all_gone),
        Provision | Bind => {
            let claim = claim_of(run, cast)?;
            claim
                .first(|it| it.phase == "Bound")
                .filter(|_| claim.state.phase != "Lost")
                .map(End::Success)
                .or(claim.given_up().map(End::Abandoned))
        }
        Delete => cast.volume(run.key.volume)?.gone.map(End::Success),
        Resize => cast.volume(run.key.volume)?.gone.map(End::Abandoned),
        Unmount | Detach => None,
    }
}

pub(super) fn is_awaited(run: &Run, cast: &Cast) -> bool {
    match run.key.operation {
        Schedule | Attach | Mount => run.pods.iter().any(|&pod| cast.pods.all[pod].is_known_to_wait()),
        Provision | Bind => claim_of(run, cast).is_some_and(|claim| claim.state.phase == "Pending"),
        Delete => cast
            .volume(run.key.volume)
            .is_some_and(|volume| ["Failed", "Released"].contains(&volume.state.phase.as_str())),
        Unmount | Detach | Resize => false,
    }
}

/// Each VolumeAttachment is one attach and, once it is being deleted, one detach.
fn with_attachments<'a>(
    key: Key<'a>,
    members: &[usize],
    attachments: &[usize],
    placed: &[Placed],
    cast: &Cast,
) -> Vec<Run<'a>> {
    let mut runs: Vec<_> = attachments.iter().map(|&index| from_attachment(key, index, cast)).collect();
    let starts: Vec<_> = runs.iter().map(|run| run.start).collect();
    let mut outside = Vec::new();
    for &index in members {
        let item = &placed[index];
        let latest =
            starts.partition_point(|&start| start <= item.time + item.sighting.time_error + SECOND).checked_sub(1);
        let existed =
            |&at: &usize| cast.attachments[attachments[at]].gone.is_none_or(|gone| item.time <= gone.latest() + MINUTE);
        // Once an attachment is being deleted, a new failure belongs to the next one.
        let is_wanted = |&at: &usize| {
            key.operation == Detach
                || item.reading.cause() != Some("multi_attach")
                || cast.attachments[attachments[at]].given_up().is_none_or(|it| item.time <= it.latest())
        };
        match latest.filter(existed).filter(is_wanted) {
            Some(at) => {
                runs[at].add(index, item);
                runs[at].start = starts[at];
            }
            None => outside.push(index),
        }
    }
    // Multi-Attach is reported before the attachment may be created; the wait goes on in it.
    for earlier in timeline::cut(key, &outside, placed, |run| ending(run, cast)) {
        let next = starts.partition_point(|&start| start < earlier.start);
        match runs
            .get_mut(next)
            .filter(|_| next < starts.len() && earlier.end.is_none_or(|end| end.when().latest() >= starts[next]))
        {
            Some(run) => earlier.members.iter().for_each(|&index| run.add(index, &placed[index])),
            None => runs.push(earlier),
        }
    }
    runs
}

fn from_attachment<'a>(key: Key<'a>, index: usize, cast: &Cast) -> Run<'a> {
    let life = &cast.attachments[index];
    let (start, end) = if key.operation == Operation::Attach {
        (life.created, life.first(|it| it.attached).map(End::Success).or(life.given_up().map(End::Abandoned)))
    } else {
        (life.deleting.unwrap_or(life.created), life.gone.map(End::Success))
    };
    Run {
        end,
        attachment: Some(index),
        start_is_known: true,
        is_awaited: true,
        success_shows: true,
        ..Run::new(key, start)
    }
}

/// A mount that works leaves no event. The pod's status shows it, and shows one that hangs in silence.
fn add_mounts_of_pods<'a>(runs: &mut Vec<Run<'a>>, placed: &[Placed], cast: &Cast<'a>) {
    let mut by_pod: HashMap<usize, Vec<usize>> = HashMap::default();
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| matches!(run.key.operation, Attach | Mount)) {
        run.pods.iter().for_each(|&pod| by_pod.entry(pod).or_default().push(index));
    }
    for (index, pod) in cast.pods.all.iter().enumerate().filter(|(_, pod)| pod.reports_sandbox) {
        let own = by_pod.remove(&index).unwrap_or_default();
        let attaches: Option<Vec<_>> =
            own.iter().map(|&at| &runs[at]).filter(|run| run.key.operation == Attach).map(attached_by).collect();
        let another_failed = own.iter().any(|&at| runs[at].key.operation == Mount && runs[at].has_failed(placed));
        let scheduled = pod.scheduled.map_or(pod.start, When::latest);
        let start = attaches.as_ref().map(|ends| ends.iter().map(|end| end.latest()).fold(scheduled, i64::max));
        // If it is unknown when a failing attach ended, the mount must not be charged with that wait.
        let is_vague = |&at: &usize| runs[at].has_failed(placed) && matches!(attached_by(&runs[at]), Some(When::By(_)));
        let start =
            start.map(|start| if own.iter().any(is_vague) { pod.ready.map_or(start, When::latest) } else { start });
        for volume in storage_volumes(pod, cast) {
            let first =
                own.iter().copied().find(|&at| runs[at].key.operation == Mount && runs[at].key.volume == volume);
            if let Some(at) = first {
                runs[at].success_shows = true;
            } else if let Some(start) = start.filter(|_| !another_failed) {
                let start = pod.ready.map_or(start, |ready| start.min(ready.latest()));
                let key = Key { pod: Some(index), volume, ..Key::of(Mount) };
                let mut run =
                    Run { pods: vec![index], start_is_known: true, success_shows: true, ..Run::new(key, start) };
                run.end = ending(&run, cast);
                run.is_awaited = is_awaited(&run, cast);
                runs.push(run);
            }
        }
    }
}

fn attached_by(run: &Run) -> Option<When> {
    match run.end? {
        End::Success(when) => Some(when),
        End::Abandoned(_) => None,
    }
}

/// A pod's volumes, less those that the kubelet fills from the API or from its own disk.
fn storage_volumes<'a>(pod: &PodLife<'a>, cast: &Cast<'a>) -> Vec<&'a str> {
    let local = ["secret", "configMap", "projected", "downwardAPI", "emptyDir", "hostPath", "gitRepo", "image", ""];
    let entries = pod.volumes().iter().filter(|entry| !local.contains(&entry.source.as_str()));
    let mut volumes: Vec<_> = entries
        .filter_map(
            |entry| if entry.claim.is_empty() { Some(entry.name.as_str()) } else { cast.volume_behind(pod, entry) },
        )
        .collect();
    volumes.sort_unstable();
    volumes.dedup();
    volumes
}
