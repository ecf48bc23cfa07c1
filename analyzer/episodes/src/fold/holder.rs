//! The verdict on a node that holds a volume: how it is, what keeps it from letting go, and what is safe to do.

use foldhash::HashMap;
use mountwatch_diagnose::pasteable;
use mountwatch_proto::view::Attachment;

use super::placing::Placed;
use super::timeline::{End, Run};
use super::{Folded, handover};
use crate::classify::{MULTI_ATTACH, Operation};
use crate::identity::health::Health::{self, *};
use crate::identity::health::UNDATED;
use crate::identity::index::ObjectIndex;
use crate::identity::objects::{Life, When};
use crate::identity::pod_life::PodLife;
use crate::identity::topology::node_key;
use crate::rows::Episode;
use crate::time::{self, LINGER, MINUTE};

/// How long the attach-detach controller waits for an unhealthy node to unmount.
const FORCED_AFTER: i64 = 6 * MINUTE;
const FOREIGN_POD: &str = "a pod of another namespace";

struct Holder<'c, 'a> {
    node: &'a str,
    health: Option<(i64, Health)>,
    attachment: Option<&'c Life<'a, Attachment<'a>>>,
    /// The last pod that had the volume there.
    pod: Option<&'c PodLife<'a>>,
    /// Its unmount or detach, if that is failing.
    failure: Option<&'c Episode>,
}

/// How the episodes of a group bear on each other, by their indexes.
#[derive(Default)]
struct Links<'r, 'a> {
    blockers: HashMap<usize, usize>,
    first_open_waiters: HashMap<usize, usize>,
    runs_by_volume: HashMap<&'a str, Vec<&'r Run<'a>>>,
}

impl<'r, 'a> Links<'r, 'a> {
    fn of(runs: &'r [Run<'a>], episodes: &[Episode]) -> Self {
        let mut links = Self::default();
        // Nearly all groups have had no trouble.
        if runs.iter().zip(episodes).all(|(run, it)| run.end.is_some() && run.wait.is_none() && it.cause().is_none()) {
            return links;
        }
        let by_id: HashMap<_, _> = episodes.iter().enumerate().map(|(index, it)| (&it.id, index)).collect();
        for (index, (run, episode)) in runs.iter().zip(episodes).enumerate() {
            links.runs_by_volume.entry(run.key.volume).or_default().push(run);
            let Some(&blocker) = by_id.get(&episode.blocked_by) else { continue };
            links.blockers.insert(index, blocker);
            if episode.ended_at.is_none() {
                links.first_open_waiters.entry(blocker).or_insert(index);
            }
        }
        links
    }
}

/// Completes the episodes, which are those of `runs`, with what is known of the nodes that they depend on.
pub(super) fn judge<'a>(runs: &[Run<'a>], placed: &[Placed<'a>], objects: &ObjectIndex<'a>, folded: &mut Folded) {
    let (episodes, nodes) = (&mut folded.rows.episodes, &mut folded.nodes);
    nodes.extend(episodes.iter().filter(|it| !it.node.is_empty()).map(|it| node_key(&it.node)));
    let links = Links::of(runs, episodes);
    for (index, run) in runs.iter().enumerate() {
        let episode = &episodes[index];
        let is_held = episode.cause() == Some(MULTI_ATTACH) || run.wait.is_some_and(|it| it.is_held && !it.was_brief);
        let is_detaching = run.key.operation == Operation::Detach && run.end.is_none();
        let holder = match run.attachment {
            Some(attachment) if is_detaching => Some(Holder::through(attachment, i64::MAX, objects)),
            _ if is_held => find(run, episode, &links.runs_by_volume, placed, objects),
            _ => None,
        };
        let Some(mut holder) = holder else {
            if run.end.is_none() && !episode.node.is_empty() {
                let time = run.time_in_question(episode).end;
                let health = objects.context.topology.health_at(&episode.node, run.start, time);
                if let Some(health) = health.filter(|it| ![Alive, Absent].contains(&it.1)) {
                    let note = format!("{} {}", episode.node, describe(health));
                    let is_stranded =
                        run.key.operation == Operation::Unmount && matches!(health.1, NotReady | Unreachable);
                    let step = is_stranded.then(|| step_for_silent(pasteable(&episode.node, "<node>")));
                    episodes[index].add_note(&note);
                    episodes[index].next_step = step.unwrap_or_default();
                }
            }
            continue;
        };
        let (mut notes, mut next_step) = (Vec::new(), String::new());
        nodes.push(node_key(holder.node));
        if episode.is_alive() {
            let chain = std::iter::successors(Some(index), |at| links.blockers.get(at).copied());
            holder.failure = chain.skip(1).map(|at| &episodes[at]).filter(|it| it.cause().is_some()).last();
            let waiter = links.first_open_waiters.get(&index).map(|&at| &episodes[at]);
            notes.extend(waiter.map(|it| match is_foreign(&it.namespace, episode) {
                true => format!("{FOREIGN_POD} waits for it on {}", it.node),
                false => format!("{}/{} waits for it on {}", it.namespace, it.pod, it.node),
            }));
            // A detach that fails has its cause, and the advice on that.
            if is_held || episode.cause().is_none() {
                notes.extend(holder.facts(episode));
                next_step = holder.next_step(episode).unwrap_or_default();
            } else {
                notes.extend(
                    holder.health.filter(|it| it.1 != Alive).map(|it| format!("{} {}", holder.node, describe(it))),
                );
            }
        }
        let (node, state) = (holder.node.into(), holder.health.map_or("", |(_, health)| health.word()));
        let episode = &mut episodes[index];
        notes.iter().for_each(|note| episode.add_note(note));
        (episode.holder_state, episode.next_step) = (state, next_step);
        if !is_detaching {
            episode.held_by = node;
        }
    }
}

/// The other node that has the volume or, for a run that is over, last had it.
fn find<'c, 'a>(
    run: &Run<'a>,
    episode: &Episode,
    runs_by_volume: &HashMap<&str, Vec<&Run<'a>>>,
    placed: &[Placed<'a>],
    objects: &'c ObjectIndex<'a>,
) -> Option<Holder<'c, 'a>> {
    let is_elsewhere = |node: &&str| !node.is_empty() && *node != episode.node;
    // A run that has no volume shares nothing with the others that have none.
    let of_volume = || runs_by_volume.get(run.key.volume).filter(|_| !run.key.volume.is_empty()).into_iter().flatten();
    let span = run.time_in_question(episode);
    let attachment =
        run.wait.map_or_else(|| handover::holder(run.key, span.clone(), true, objects), |wait| wait.holder);
    if let Some(index) = attachment.filter(|&index| is_elsewhere(&objects.place_of(index).1)) {
        return Some(Holder::through(index, span.end, objects));
    }
    let subjects = || run.failures(placed).map(|it| &it.classification.subject);
    // Only a pod that is tied to this volume can be meant: every namespace may have one of the name.
    let had_volume = |pod: usize| {
        objects.entry_of(pod, run.key.volume).is_some_and(|entry| !entry.claim.is_empty())
            || of_volume().any(|other| other.pods.contains(&pod))
    };
    let name = subjects().map(|it| it.holder_pod).find(|it| !it.is_empty());
    let is_named = |&(index, pod): &(usize, &PodLife)| {
        Some(pod.name) == name
            && objects.pods.may_be(pod, &episode.namespace)
            && is_elsewhere(&pod.node)
            && pod.start <= span.end
            && pod.removed.is_none_or(|removed| removed.latest() + LINGER >= run.start)
            && had_volume(index)
    };
    let pod = objects.pods.all.iter().enumerate().rfind(is_named).map(|(_, pod)| pod);
    let last_attached = || {
        let is_earlier = |other: &&&Run| {
            other.key.operation == Operation::Attach
                && other.wait.is_none()
                && other.start <= run.start
                && matches!(other.end, Some(End::Success(_)))
        };
        // An attachment would have been found above, were it still there.
        let last =
            of_volume().filter(is_earlier).max_by_key(|other| other.start).filter(|it| it.attachment.is_none())?;
        Some(placed[*last.members.first()?].node).filter(is_elsewhere)
    };
    let said = subjects().map(|it| objects.hosts.node_of(it.holder_node, run.start)).find(is_elsewhere);
    let node = said.or(pod.map(|pod| pod.node)).or_else(last_attached)?;
    // A name from a message may be the cloud's, so that its absence from a listing shows nothing.
    let topology = objects.context.topology;
    let health = topology.health_at(node, run.start, span.end).filter(|_| topology.knows(node));
    Some(Holder { node, health, attachment: None, pod, failure: None })
}

/// An episode is shown to its namespace's team, so it must name nothing of another's. Kubernetes does likewise.
fn is_foreign(namespace: &str, episode: &Episode) -> bool {
    !namespace.is_empty() && !episode.namespace.is_empty() && namespace != episode.namespace
}

fn clock(time: i64) -> String {
    time::timestamp(time).strftime("%F %T UTC").to_string()
}

fn describe((since, health): (i64, Health)) -> String {
    match health {
        Alive => "is alive".to_owned(),
        NotReady if since == UNDATED => "is not ready".to_owned(),
        Unreachable if since == UNDATED => "is unreachable".to_owned(),
        NotReady => format!("has not been ready since {}", clock(since)),
        Unreachable => format!("has been unreachable since {}", clock(since)),
        Replaced => format!("is a new node of that name since {}", clock(since)),
        Tainted => "is ready, and yet has the out-of-service taint".to_owned(),
        OutOfService => "is tainted as out of service".to_owned(),
        Absent => "is not among the input's nodes, and may have been deleted".to_owned(),
        Deleted => "has been deleted".to_owned(),
    }
}

fn step_for_silent(node: &str) -> String {
    format!(
        "{node} may still be writing. Bring it back, or switch it off and only then run \
         kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute, which frees its volumes at once."
    )
}

impl<'c, 'a> Holder<'c, 'a> {
    fn through(attachment: usize, time: i64, objects: &'c ObjectIndex<'a>) -> Self {
        let life = &objects.attachments[attachment];
        let health = objects.context.topology.health_at(life.state.node, life.created, time);
        let left = |when: Option<When>| when.map_or(i64::MAX, When::latest);
        let pod = objects.users_of(attachment).max_by_key(|pod| (left(pod.removed), left(pod.gone), pod.name));
        // A kubelet that registers anew goes on running its pods, and another machine cannot.
        let is_running =
            pod.is_some_and(|pod| pod.ready.is_some() && pod.gone.is_none() && pod.open_restart().is_none());
        let replaced = objects.context.topology.replaced_at(life.state.node, life.created, time);
        let health = match (health, replaced.filter(|_| !is_running && !life.meta.uid.is_empty())) {
            (Some((_, Alive)), Some(since)) => Some((since, Replaced)),
            _ => health,
        };
        Self { node: life.state.node, health, attachment: Some(life), pod, failure: None }
    }

    fn remaining_pod(&self) -> Option<&PodLife<'a>> {
        self.pod.filter(|pod| pod.spec.is_some() && pod.removed.is_none())
    }

    fn detaching_since(&self) -> Option<i64> {
        self.attachment?.deleting
    }

    fn facts(&self, episode: &Episode) -> impl Iterator<Item = String> {
        let health = self.health.map(|health| format!(", which {}", describe(health))).unwrap_or_default();
        let pod = self.pod.filter(|pod| pod.spec.is_some()).map(|pod| {
            let state = match (pod.removed, pod.gone) {
                (Some(_), _) => "has left it".to_owned(),
                (None, Some(gone)) => format!("has been terminating there since {}", clock(gone.latest())),
                (None, None) => "still runs there".to_owned(),
            };
            match is_foreign(pod.namespace, episode) {
                true => format!("{FOREIGN_POD} {state}"),
                false => format!("pod {}/{} {state}", pod.namespace, pod.name),
            }
        });
        let failure =
            self.failure.and_then(|it| it.cause().map(|_| (it.operation, it, is_foreign(&it.namespace, episode))));
        let progress = match failure {
            Some((operation, it, true)) => Some(format!("its {operation} is failing ({})", it.cause)),
            Some((operation, it, false)) => {
                Some(format!("its {operation} is failing ({}): {}", it.cause, it.evidence.trim_end_matches('.')))
            }
            None => self
                .detaching_since()
                .map(|since| format!("its detach was asked for at {}, and has given no error", clock(since))),
        };
        [Some(format!("the volume is attached to {}{health}", self.node)), pod, progress, self.forcing()]
            .into_iter()
            .flatten()
    }

    /// When Kubernetes stops waiting for the node to unmount.
    fn forcing(&self) -> Option<String> {
        let (since, health) = self.health.filter(|it| it.1 != Absent && self.detaching_since().is_none())?;
        let when = match (health, self.pod.and_then(|pod| pod.removed)) {
            (Tainted, _) => {
                return Some(
                    "once its pod is gone, Kubernetes detaches the volume without waiting for an unmount".to_owned(),
                );
            }
            (Alive | Replaced, _) => return Some("Kubernetes forces no detach from a node that is ready".to_owned()),
            (OutOfService, _) => return Some("Kubernetes forces the detach at once".to_owned()),
            (_, Some(When::At(removed))) => format!("at {}", clock(since.max(removed + FORCED_AFTER))),
            (_, Some(When::By(removed))) => format!("by {}", clock(since.max(removed + FORCED_AFTER))),
            (_, None) => "six minutes after the last pod that used it there is gone".to_owned(),
        };
        Some(format!("Kubernetes forces the detach {when}, unless forced detaches are switched off"))
    }

    fn next_step(&self, episode: &Episode) -> Option<String> {
        let (driver, volume) = (&episode.driver, &episode.volume);
        let (node, driver, volume) =
            (pasteable(self.node, "<node>"), pasteable(driver, "the driver"), pasteable(volume, "<volume>"));
        let pod = self.remaining_pod().map(|it| {
            let [name, namespace] = if is_foreign(it.namespace, episode) { [""; 2] } else { [it.name, it.namespace] };
            (format!("pod {} -n {}", pasteable(name, "<pod>"), pasteable(namespace, "<namespace>")), it.gone)
        });
        let attachment = pasteable(self.attachment.map_or("", |life| life.meta.name), "<name>");
        let step = match (self.health.map(|it| it.1), pod) {
            _ if self.failure.is_some_and(|it| it.operation == "detach") => format!(
                "Mend what the detach fails with; the attach then follows by itself. Read the controller logs of {driver}. \
                 Removing the VolumeAttachment's finalizer does not free the disk."
            ),
            _ if self.detaching_since().is_some() => format!(
                "Check that the attacher of {driver} runs, and whether the back end still has the disk on {node}. \
                 Removing the VolumeAttachment's finalizer is safe only once it has not."
            ),
            (Some(Absent), _) => format!(
                "Run kubectl get node {node}. If there is none, and the cloud shows its machine gone or stopped, \
                 it is safe to run kubectl delete volumeattachment {attachment}."
            ),
            (Some(Deleted), _) => format!(
                "Check in the cloud that the machine behind {node} is gone or stopped. Then nothing can write to the volume, \
                 and it is safe to run kubectl delete volumeattachment {attachment}."
            ),
            (Some(OutOfService), _) => format!(
                "Wait: Kubernetes removes the pod and detaches. If it does not, read the controller manager's log. \
                 Keep {node} switched off until the volume has moved."
            ),
            (Some(NotReady | Unreachable), _) => step_for_silent(node),
            (Some(Tainted), _) => format!(
                "{node} is up and may be writing, so a forced detach can corrupt the volume. Switch it off, or run \
                 kubectl taint node {node} node.kubernetes.io/out-of-service- and let its pod stop in the ordinary way."
            ),
            (Some(Replaced), _) => format!(
                "The volume was attached to an earlier node named {node}. Check in the cloud that its machine is gone, and that the \
                 new one lacks the disk. Then it is safe to run kubectl delete volumeattachment {attachment}."
            ),
            (_, Some((pod, None))) => format!(
                "Two pods on two nodes want one ReadWriteOnce volume. Stop one in the ordinary way (kubectl delete {pod}), \
                 and give a Deployment the Recreate strategy. Forcing the detach is not safe."
            ),
            (_, Some((pod, Some(_)))) => {
                format!(
                    "Find why the old pod does not stop: kubectl describe {pod}. Forcing it is not safe while {node} is up."
                )
            }
            (Some(Alive), None) => format!(
                "On {node}, run findmnt | grep {volume} and read journalctl -u kubelet, to see what keeps it from unmounting. \
                 Forcing the detach is not safe while it is mounted."
            ),
            (None, None) => return None,
        };
        Some(step)
    }
}
