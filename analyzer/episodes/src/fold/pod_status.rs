//! What a pod alone shows to be wanted: a node, its volumes once more, or its own end.

use foldhash::{HashMap, HashSet};

use super::claims::{binding_runs, key_of};
use super::mounts::storage_volumes;
use super::runs::ending;
use super::timeline::{End, Key, Run, STUCK_AFTER};
use crate::classify::Milestone;
use crate::classify::Operation::{Detach, Mount, Schedule, Unmount};
use crate::identity::health::Health;
use crate::identity::index::ObjectIndex;
use crate::identity::objects::When;
use crate::identity::pod_life::PodLife;
use crate::time::{MINUTE, ROUNDING};

/// Ties each pod to its claims by its spec. The scheduler says nothing for ten minutes while it waits for them.
pub(super) fn add_scheduling<'a>(runs: &mut Vec<Run<'a>>, objects: &ObjectIndex<'a>) {
    let mut first_refusals = HashMap::default();
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.key.operation == Schedule) {
        first_refusals.entry(run.key.pod).or_insert(index);
    }
    let by_claim = binding_runs(runs, objects);
    if first_refusals.is_empty() && by_claim.is_empty() {
        return;
    }
    for (index, pod) in objects.pods.all.iter().enumerate().filter(|(_, pod)| pod.spec.is_some()) {
        let refusal = first_refusals.get(&Some(index)).copied();
        if let Some(run) = refusal.map(|at| &mut runs[at]) {
            run.start = run.start.min(wants_volumes_since(pod, run.start));
        }
        let until = pod.scheduled.or(pod.gone).map_or(i64::MAX, When::latest);
        let claims = pod.volumes().iter().filter_map(|it| objects.claim_at(pod.namespace, it.claim, until));
        let of_claims = claims.filter_map(|claim| by_claim.get(&key_of(claim))).flatten().map(|&at| &runs[at]);
        let awaited: Vec<_> = of_claims.filter(|run| run.start < until && run.ends_by() > pod.start).collect();
        let (Some(first), Some(last)) =
            (awaited.iter().map(|it| it.start).min(), awaited.iter().map(|it| it.ends_by()).max())
        else {
            continue;
        };
        let is_told = refusal.is_some_and(|at| runs[at].ends_by() >= last.min(until) - MINUTE);
        let mut run = Run::awaited(Key { pod: Some(index), ..Key::of(Schedule) }, wants_volumes_since(pod, first));
        let bound = (last < i64::MAX).then_some(End::Success(When::By(last)));
        run.end = pod.scheduled.map(End::Success).or(bound).or(pod.gone.map(End::Abandoned));
        if !is_told && (pod.node.is_empty() || pod.scheduled.is_some()) && run.is_open_or_lasted(MINUTE) {
            runs.push(run);
        }
    }
}

/// Before that, it did not exist or was refused for something else.
fn wants_volumes_since(pod: &PodLife, known_by: i64) -> i64 {
    let refusal = pod.signs_of(Milestone::Refused).rfind(|fact| fact.time <= known_by);
    refusal.map_or(pod.start, |_| known_by)
}

/// A pod that has lost its sandbox waits for its volumes again, and a mount that works leaves no event.
pub(super) fn add_restarts<'a>(runs: &mut Vec<Run<'a>>, objects: &ObjectIndex<'a>) {
    for (index, pod) in objects.pods.all.iter().enumerate().filter(|(_, pod)| !pod.restarts.is_empty()) {
        let mounts: Vec<_> =
            (0..runs.len()).filter(|&at| runs[at].key.operation == Mount && runs[at].key.pod == Some(index)).collect();
        for restart in &pod.restarts {
            let until = restart.ready.or(pod.gone).map_or(i64::MAX, When::latest);
            let is_of_it = |run: &Run| run.start <= until && run.last_failure + ROUNDING >= restart.since;
            let reported: Vec<_> = mounts.iter().copied().filter(|&at| is_of_it(&runs[at])).collect();
            if reported.iter().any(|&at| runs[at].ends_by() >= until) || waits_for_network(pod, restart.since, objects)
            {
                continue;
            }
            for volume in storage_volumes(pod, objects) {
                let mut run = Run::awaited(Key { pod: Some(index), volume, ..Key::of(Mount) }, restart.since);
                (run.end, run.is_repeat) = (ending(&run, objects), true);
                run.note = "the pod has lost its sandbox, as after a reboot of its node".to_owned();
                runs.extend(run.is_open_or_lasted(STUCK_AFTER).then_some(run));
            }
        }
    }
}

pub(super) fn waits_for_network(pod: &PodLife, since: i64, objects: &ObjectIndex) -> bool {
    let is_current = |(said, holds_until)| said >= since - ROUNDING && objects.context.watermark < holds_until;
    pod.is_known_to_wait() && pod.lacked_network().is_some_and(is_current)
}

/// For the pods that no run explains yet.
pub(super) fn add_unexplained<'a>(runs: &mut Vec<Run<'a>>, objects: &ObjectIndex<'a>) {
    name_stranded_pods(runs, objects);
    let explained: HashSet<_> = runs.iter().filter(|run| run.end.is_none()).flat_map(|run| run.pods.clone()).collect();
    for (index, pod) in objects.pods.all.iter().enumerate().filter(|(index, _)| !explained.contains(index)) {
        let Some(entry) = pod.volumes().iter().find(|entry| !entry.claim.is_empty()) else { continue };
        let on_volume = |operation, start| {
            let volume = objects.volume_behind(pod, entry).unwrap_or(entry.name);
            Run::awaited(Key { pod: Some(index), volume, ..Key::of(operation) }, start)
        };
        let since = pod.open_restart().map_or(pod.needs_claims_at(), |restart| restart.since);
        let lacks_sandbox = pod.is_known_to_wait() && pod.spec.is_some_and(|spec| spec.no_sandbox.is_some());
        if let Some((since, _)) = stranded(pod, objects) {
            runs.push(on_volume(Unmount, since));
        } else if lacks_sandbox && !waits_for_network(pod, since, objects) {
            let is_repeat = pod.open_restart().is_some();
            runs.push(Run { is_repeat, ..on_volume(Mount, since) });
        }
    }
}

/// Since when a pod has been terminating on a node that is lost, and how that node is. Nothing confirms its end, so a
/// StatefulSet makes no successor.
pub(super) fn stranded(pod: &PodLife, objects: &ObjectIndex) -> Option<(i64, Health)> {
    let gone = pod.gone.filter(|_| pod.is_terminating() && !pod.node.is_empty())?.latest();
    let (since, health) = objects.context.topology.health_at(pod.node, pod.needs_claims_at(), i64::MAX)?;
    health.is_lost().then_some((gone.max(since), health))
}

/// Gives the detaches from lost nodes the pods that wait for them.
fn name_stranded_pods(runs: &mut [Run], objects: &ObjectIndex) {
    for run in runs.iter_mut().filter(|run| run.key.operation == Detach && run.end.is_none()) {
        for &pod in objects.users.get(&(run.key.volume, run.key.node)).into_iter().flatten() {
            run.add_pod(stranded(&objects.pods.all[pod], objects).map(|_| pod));
        }
    }
}
