//! A mount that works leaves no event. The pod's status shows it, and shows one that hangs in silence.

use foldhash::HashMap;
use mountwatch_proto::view::PodVolume;

use super::placing::Placed;
use super::pod_status::waits_for_network;
use super::runs::is_awaited;
use super::timeline::{End, Key, QUIET_AFTER, Run};
use crate::classify::Operation::{Attach, Mount};
use crate::identity::fact::Source;
use crate::identity::index::ObjectIndex;
use crate::identity::objects::When;
use crate::identity::pod_life::PodLife;
use crate::time::MINUTE;

/// The spam filter lets this many of a pod's events through before it throttles them.
const EVENT_BURST: u32 = 25;

/// Returns the watermark at which it would decide otherwise.
pub(super) fn add_from_pods<'a>(
    runs: &mut Vec<Run<'a>>,
    placed: &[Placed<'a>],
    objects: &ObjectIndex<'a>,
) -> Option<i64> {
    let mut wake_at = None;
    let mut by_pod: HashMap<usize, Vec<usize>> = HashMap::default();
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| matches!(run.key.operation, Attach | Mount)) {
        run.pods.iter().for_each(|&pod| by_pod.entry(pod).or_default().push(index));
    }
    for (index, pod) in objects.pods.all.iter().enumerate().filter(|(_, pod)| pod.reports_sandbox) {
        let mut own = by_pod.remove(&index).unwrap_or_default();
        // Its first start is all that is judged here. A mount may fail just before the status shows a lost sandbox.
        let restarted = pod.restarts.first().map_or(i64::MAX, |restart| restart.since - MINUTE);
        let is_later = |run: &Run| run.start >= restarted && pod.ready.is_some_and(|it| it.latest() < run.start);
        for at in own.extract_if(.., |&mut at| is_later(&runs[at])).collect::<Vec<_>>() {
            runs[at].is_repeat = runs[at].key.operation == Mount;
        }
        let (volumes, stumbled) = (storage_volumes(pod, objects), stumbled_until(&own, runs, placed));
        let over_at = stumbled
            .map(|time| time + QUIET_AFTER)
            .filter(|&time| pod.ready.or(pod.gone).is_none_or(|it| it.latest() >= time));
        wake_at = wake_at.into_iter().chain(over_at.filter(|&time| time > objects.context.watermark)).min();
        let stumbled = stumbled.filter(|_| over_at.is_some_and(|time| time <= objects.context.watermark));
        for (time, &at) in stumbled.into_iter().flat_map(|time| own.iter().map(move |at| (time, at))) {
            let run = &mut runs[at];
            run.is_past_failures = run.key.operation == Mount;
            if run.is_past_failures && volumes.binary_search(&run.key.volume).is_err() && !run.is_end_reported {
                (run.end, run.is_end_reported) = (Some(End::Success(When::By(time))), true);
            }
        }
        let attaches = || own.iter().map(|&at| &runs[at]).filter(|run| run.key.operation == Attach);
        let mut last_starts: HashMap<&str, i64> = HashMap::default();
        for run in attaches() {
            let start = last_starts.entry(run.key.volume).or_insert(run.start);
            *start = run.start.max(*start);
        }
        let was_tried_again =
            |run: &Run| matches!(run.end, Some(End::Abandoned(_))) && last_starts[run.key.volume] > run.start;
        let attaches: Option<Vec<_>> = attaches().filter(|run| !was_tried_again(run)).map(attached_by).collect();
        let had_attach = own.iter().any(|&at| runs[at].key.operation == Attach);
        let another_failed =
            stumbled.is_none() && own.iter().any(|&at| runs[at].key.operation == Mount && runs[at].has_failed(placed));
        let scheduled = pod.needs_claims_at();
        let start = attaches.as_ref().map(|ends| ends.iter().map(|end| end.latest()).fold(scheduled, i64::max));
        // If it is unknown when a failing attach ended, the mount must not be charged with that wait.
        let is_vague = |&at: &usize| runs[at].has_failed(placed) && matches!(attached_by(&runs[at]), Some(When::By(_)));
        let start =
            start.map(|start| if own.iter().any(is_vague) { pod.ready.map_or(start, When::latest) } else { start });
        // A status that lacks a sandbox since long after scheduling is that of another kubelet, or of a late one.
        let admitted = pod.spec.and_then(|spec| spec.no_sandbox.as_ref()?.since_micros).filter(|_| pod.ready.is_none());
        let admitted = admitted.filter(|&time| time > scheduled + MINUTE && pod.gone.is_none());
        let start = start.map(|start| admitted.map_or(start, |time| start.max(time)));
        // Until it has a network, the kubelet does not look at the volumes, and how long they took does not show.
        let networked = pod.lacked_network().map(|(said, _)| said).filter(|&said| said < restarted);
        let start = start.map(|start| networked.map_or(start, |said| start.max(said)));
        let start = start.filter(|_| pod.ready.is_some() || !waits_for_network(pod, pod.start, objects));
        let mounts = own.iter().rev().filter(|&&at| runs[at].key.operation == Mount);
        let first_mounts: HashMap<_, _> = mounts.map(|&at| (runs[at].key.volume, at)).collect();
        for volume in volumes {
            if let Some(&at) = first_mounts.get(volume) {
                runs[at].success_shows = networked.is_none();
                runs[at].waited_since = Some(runs[at].start).filter(|_| had_attach);
            } else if let Some(start) = start.filter(|&start| !another_failed && was_still_there(pod, start)) {
                let start = pod.ready.map_or(start, |ready| start.min(ready.latest()));
                let key = Key { pod: Some(index), volume, ..Key::of(Mount) };
                let is_timed = networked.is_none();
                let mut run = Run {
                    pods: vec![index],
                    start_is_known: is_timed,
                    success_shows: is_timed,
                    ..Run::new(key, start)
                };
                run.end = pod.ready.map(End::Success).or(pod.gone.map(End::Abandoned)).map(|end| match end {
                    End::Success(when) if pod.is_ready_rough => End::Success(When::By(when.latest())),
                    end => end,
                });
                run.waited_since = Some(start).filter(|_| had_attach);
                run.is_awaited = is_awaited(&run, objects);
                runs.push(run);
            }
        }
    }
    wake_at
}

/// The last of a pod's mount failures, if they were all events about a precondition, within a minute and
/// unthrottled. Such a check fails at once and is soon repeated, so silence afterwards shows that it has passed.
fn stumbled_until<'a>(own: &[usize], runs: &[Run<'a>], placed: &[Placed<'a>]) -> Option<i64> {
    let mounts = || own.iter().map(|&at| &runs[at]).filter(|run| run.key.operation == Mount);
    let failures = || mounts().flat_map(|run| run.failures(placed));
    let is_quick = |it: &Placed| {
        it.provenance.source == Source::Event
            && it.classification.diagnosis.as_ref().is_some_and(|it| it.is_precondition)
    };
    let (first, last) = (failures().map(|it| it.since()).min()?, failures().map(|it| it.time()).max()?);
    let tries: u32 = failures().map(|it| it.occurrences).fold(0, u32::saturating_add);
    (failures().all(is_quick) && last - first < MINUTE && tries < EVENT_BURST).then_some(last)
}

fn was_still_there(pod: &PodLife, time: i64) -> bool {
    pod.ready.is_some() || pod.gone.is_none_or(|gone| gone.latest() >= time)
}

fn attached_by(run: &Run) -> Option<When> {
    match run.end? {
        End::Success(when) => Some(when),
        End::Abandoned(_) => None,
    }
}

/// A pod's volumes, less those that the kubelet fills from the API or from its own disk.
pub(super) fn storage_volumes<'a>(pod: &PodLife<'a>, objects: &ObjectIndex<'a>) -> Vec<&'a str> {
    let local = ["secret", "configMap", "projected", "downwardAPI", "emptyDir", "hostPath", "gitRepo", "image", ""];
    let entries = pod.volumes().iter().filter(|entry| !local.contains(&entry.source));
    let name_of = |entry: &PodVolume<'a>| match entry.claim {
        // A tenant can give an inline volume the name of another's PV.
        "" if entry.handle.is_empty() => {
            Some(entry.name).filter(|name| !objects.tenancy.is_foreign(name, pod.namespace, pod.start))
        }
        _ => objects.volume_behind(pod, entry),
    };
    let mut volumes: Vec<_> = entries.filter_map(name_of).collect();
    volumes.sort_unstable();
    volumes.dedup();
    volumes
}
