//! Who waits now, and for which episode or for what else.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::placing::Placed;
use super::pod_status::{stranded, waits_for_network};
use super::runs::claim_of;
use super::timeline::{QUIET_AFTER, REFUSAL_QUIET_AFTER, Run, STUCK_AFTER};
use super::{Folded, claims};
use crate::classify::Milestone::{self, HeldAfterVolumes, NoNetwork, Refused};
use crate::identity::fact::{Fact, Wordings};
use crate::identity::index::ObjectIndex;
use crate::identity::pod_life::PodLife;
use crate::identity::topology::node_key;
use crate::rows::Wait;

enum Reason<'a> {
    Said(&'a Fact<'a>),
    Shown(String),
    /// It has not started, and the input does not show why.
    Unknown,
}

/// The episodes are those of `runs`.
pub(super) fn write<'a>(
    runs: &[Run<'a>],
    placed: &[Placed<'a>],
    objects: &ObjectIndex<'a>,
    wordings: &dyn Wordings,
    folded: &mut Folded,
) -> Result<()> {
    let Folded { rows, nodes, wake_at, .. } = folded;
    let alive = || runs.iter().zip(&rows.episodes).filter(|(_, episode)| episode.is_alive());
    let mut oldest = HashMap::default();
    for (pod, episode) in alive().flat_map(|(run, episode)| run.pods.iter().map(move |&pod| (pod, episode))) {
        let known = oldest.entry(pod).or_insert(episode);
        *known = std::cmp::min_by_key(*known, episode, |it| it.started_at);
    }
    let cluster = objects.context.cluster;
    for (index, pod) in
        objects.pods.all.iter().enumerate().filter(|(_, pod)| !pod.name.is_empty() && pod.removed.is_none())
    {
        nodes.extend(pod.is_terminating().then(|| node_key(pod.node)));
        let changes =
            pod.lacked_network().map(|(_, until)| until).into_iter().chain(believed_until(pod)).chain(overdue_at(pod));
        *wake_at = changes.filter(|&time| time > objects.context.watermark).chain(*wake_at).min();
        let (since, episode, reason) = match (oldest.get(&index), other_wait(pod, objects)) {
            (Some(episode), _) => (episode.started_at, episode.id.clone(), String::new()),
            (None, Some((since, Reason::Said(fact)))) => (since, Default::default(), wordings.message(fact)?),
            (None, Some((since, Reason::Shown(reason)))) => (since, Default::default(), reason),
            (None, Some((since, Reason::Unknown))) => (since, Default::default(), String::new()),
            (None, None) => continue,
        };
        let [cluster, namespace, workload, pod, node] =
            [cluster, pod.namespace, pod.workload(), pod.name, pod.node].map(Into::into);
        rows.waits.push(Wait { cluster, namespace, workload, pod, node, since, episode, reason, ..Wait::default() });
    }
    let explained: HashSet<_> = alive().filter_map(|(run, _)| claim_of(run, objects)).map(claims::key_of).collect();
    for claim in claims::in_order(objects, |it| it.state.phase == "Pending" && it.given_up().is_none()) {
        let reason =
            match objects.users_of_claim(claim).filter(|(_, pod)| pod.gone.is_none()).map(|(_, pod)| pod.name).min() {
                _ if explained.contains(&claims::key_of(claim)) => continue,
                Some(pod) => format!("it gets a volume once pod {pod} has a node"),
                None if claims::is_said_to_wait(claim, placed) => "it gets a volume once a pod uses it".to_owned(),
                None => String::new(),
            };
        let [cluster, namespace, name] = [cluster, claim.meta.namespace, claim.meta.name].map(Into::into);
        rows.waits.push(Wait { cluster, namespace, claim: name, since: claim.created, reason, ..Wait::default() });
    }
    Ok(())
}

/// Without the pod's own record, a message that is not repeated may no longer hold.
fn believed_until(pod: &PodLife) -> Option<i64> {
    let (milestone, fact) = pod.signs.last().filter(|(it, _)| pod.spec.is_none() && it.is_other_wait())?;
    Some(fact.time + if *milestone == Refused { REFUSAL_QUIET_AFTER } else { QUIET_AFTER })
}

/// When a pod with claims has been terminating for long. Without the kubelet's log, an unmount that hangs looks so.
fn overdue_at(pod: &PodLife) -> Option<i64> {
    let has_claims = || pod.volumes().iter().any(|entry| !entry.claim.is_empty());
    Some(pod.gone.filter(|_| pod.is_terminating() && has_claims())?.latest() + STUCK_AFTER)
}

/// Since when, and for what, a pod waits that has no open episode.
fn other_wait<'a>(pod: &PodLife<'a>, objects: &ObjectIndex) -> Option<(i64, Reason<'a>)> {
    if let Some((since, health)) = stranded(pod, objects) {
        let reason = format!("it is terminating on {}, which is {}", pod.node, health.word().replace('_', " "));
        return Some((since, Reason::Shown(reason)));
    }
    if let Some(overdue) = overdue_at(pod).filter(|&time| time <= objects.context.watermark) {
        return Some((overdue - STUCK_AFTER, Reason::Unknown));
    }
    let since = pod.restarts.last().map_or(pod.start, |restart| restart.since);
    let last_said = |milestone: Milestone| pod.signs_of(milestone).next_back().map(Reason::Said);
    let is_placed = pod.scheduled.is_some() || !pod.node.is_empty();
    let Some(spec) = pod.spec.filter(|_| pod.gone.is_none()) else {
        let &(milestone, fact) = pod.signs.last().filter(|_| pod.gone.is_none())?;
        let holds = believed_until(pod)? > objects.context.watermark && !(milestone == Refused && is_placed);
        return holds.then_some((since, Reason::Said(fact)));
    };
    let reason = if let Some(wait) = &spec.container_wait {
        Reason::Shown([wait.reason, wait.message].join(": ").trim_end_matches([':', ' ']).to_owned())
    } else if spec.phase != "Pending" && spec.no_sandbox.is_none() {
        return None;
    } else if !is_placed {
        let current = pod.signs_of(Refused).find(|fact| Some(fact.id) == pod.current_refusal()).map(Reason::Said);
        current.or_else(|| last_said(Refused)).unwrap_or_else(|| unscheduled(pod, objects))
    } else if waits_for_network(pod, since, objects) {
        last_said(NoNetwork)?
    } else if pod.is_known_to_wait() {
        Reason::Unknown
    } else {
        // Once there is a sandbox, an earlier message may long have ceased to hold.
        let lacks_sandbox = spec.no_sandbox.is_some() || !spec.started;
        let held = pod
            .signs
            .last()
            .filter(|(it, _)| *it == HeldAfterVolumes && lacks_sandbox)
            .map(|(_, fact)| Reason::Said(fact));
        held.unwrap_or_else(|| {
            Reason::Shown("its volumes are mounted, and its containers have not all started".to_owned())
        })
    };
    Some((since, reason))
}

/// The scheduler is silent while it waits for a claim, so its silence tells of itself only if the claims are known.
fn unscheduled<'a>(pod: &PodLife, objects: &ObjectIndex) -> Reason<'a> {
    let mut claims = pod.volumes().iter().filter(|entry| !entry.claim.is_empty());
    let is_untouched = !pod.uid.is_empty() && pod.spec.is_some_and(|spec| spec.unscheduled.is_none());
    match is_untouched && claims.all(|entry| objects.claim_at(pod.namespace, entry.claim, pod.start).is_some()) {
        true => Reason::Shown("it has no node, and no scheduler is known to have refused it".to_owned()),
        false => Reason::Unknown,
    }
}
