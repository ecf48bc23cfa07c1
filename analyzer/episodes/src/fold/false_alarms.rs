//! The failures that Kubernetes reports while all goes as it should.

use super::placing::Placed;
use super::timeline::STUCK_AFTER;
use crate::classify::Operation::{Delete, Mount, Schedule};
use crate::identity::index::ObjectIndex;
use crate::identity::pod_life::PodLife;
use crate::time::MINUTE;

pub(super) fn is_false_alarm(item: &Placed, objects: &ObjectIndex) -> bool {
    let Some(diagnosis) = item.classification.diagnosis else { return false };
    let pod = objects.pod(item.pod);
    match item.operation {
        Mount if diagnosis.is_unregistered => pod.is_some_and(|pod| needs_no_mount(pod, item)),
        Schedule if diagnosis.signature.contains("waiting for ephemeral volume controller") => {
            pod.is_some_and(|pod| soon_had_claims(pod, item, objects))
        }
        Delete if awaits_detach(item) => was_soon_deleted(item, objects),
        _ => false,
    }
}

/// The kubelet forgets a pod's secrets and config maps as the pod ends, or as it restarts itself, and may then
/// try to refresh their volumes once more.
fn needs_no_mount(pod: &PodLife, item: &Placed) -> bool {
    pod.gone.is_some_and(|gone| gone.latest() <= item.time() + MINUTE)
        || pod.ready.is_some_and(|ready| ready.latest() < item.since())
}

/// The scheduler sees a pod before the controller that makes its ephemeral claims does.
fn soon_had_claims(pod: &PodLife, item: &Placed, objects: &ObjectIndex) -> bool {
    let soon = item.fact.first_time() + MINUTE;
    let ephemeral = pod.volumes().iter().filter(|entry| entry.source.starts_with("ephemeral"));
    let created: Vec<_> =
        ephemeral.map(|it| objects.claim_at(pod.namespace, it.claim, item.time()).map(|it| it.created)).collect();
    match created.iter().copied().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()) {
        Some(last) => last <= soon,
        // The claims go with the pod, so a snapshot may have neither.
        None => item.time() <= soon && (pod.scheduled.is_some() || (pod.spec.is_none() && pod.gone.is_some())),
    }
}

/// A claim that goes with its pod frees its volume before the detach is done.
pub(super) fn awaits_detach(item: &Placed) -> bool {
    item.operation == Delete
        && item.classification.diagnosis.is_some_and(|it| it.signature.contains("is still attached to node"))
}

fn was_soon_deleted(item: &Placed, objects: &ObjectIndex) -> bool {
    let soon = item.fact.first_time() + STUCK_AFTER;
    match objects.volume(item.volume) {
        Some(life) => life.gone.is_some_and(|gone| gone.latest() <= soon),
        None => item.time() <= soon && objects.was_volume_missed(item.volume, item.time()),
    }
}
