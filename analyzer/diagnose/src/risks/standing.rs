//! What is wrong in a cluster and hurts nobody yet.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use mountwatch_proto::{Deployment, Node, Volume};

use super::RiskSeverity::{Info, Warning};
use super::slots::SlotTable;
use super::{Risk, StorageUse};
use crate::wording::{listed, quantity, recreate_patch};
use crate::{Case, Kind, Known, Present, diagnose};

const MINUTE: i64 = 60_000_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// A new node's plugins have registered by then, and a lost node's attachments have been removed.
const SETTLED_AFTER: i64 = 10 * MINUTE;
/// Longer than a weekly job leaves its claim alone.
const UNUSED_AFTER: i64 = 8 * DAY;

/// Worst first.
pub fn standing_risks(present: &Present, usage: &StorageUse) -> Vec<Risk> {
    let slots = SlotTable::new(present, usage, &[]);
    let mut risks = [
        out_of_reach(present, usage),
        missing_drivers(present, usage, &slots),
        rolling_updates(present, usage),
        several_defaults(present),
        near_limits(&slots),
        lost_attachments(present, usage),
        idle_volumes(usage),
    ]
    .concat();
    Risk::rank(&mut risks);
    risks
}

fn out_of_reach(present: &Present, usage: &StorageUse) -> Vec<Risk> {
    // Most volumes share one of a few places, and a cluster may have thousands of nodes.
    let mut is_reached = HashMap::default();
    let mut risks = Vec::new();
    let confined = usage.volumes.values().filter(|it| !it.zones.is_empty() || !it.terms.is_empty());
    let attached: HashSet<_> =
        usage.running().flat_map(|pod| usage.mounted_by(pod)).filter_map(|it| Some(it.volume?.name())).collect();
    for volume in confined.filter(|it| it.phase == "Bound" && !attached.contains(it.name())) {
        let reached = || present.nodes_near(volume).is_none_or(|nodes| !nodes.is_empty());
        if *is_reached.entry(format!("{:?}{:?}", volume.zones, volume.terms)).or_insert_with(reached) {
            continue;
        }
        let (place, claim) = (volume.place(), format!("{}/{}", volume.claim_namespace, volume.claim_name));
        let summary = format!("Volume {} of claim {claim} is {place}, where the cluster has no node.", volume.name());
        let fix = format!("Add a node {place} before a pod needs the claim, or restore a snapshot elsewhere.");
        risks.push(
            Risk::new(Warning, "out_of_reach", volume.reference(), summary, fix).in_namespace(&volume.claim_namespace),
        );
    }
    risks
}

fn is_only_for_control_plane(node: &Node) -> bool {
    let mut taints = node.admission.iter().flat_map(|it| &it.taints);
    taints.any(|taint| {
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"].contains(&taint.key.as_str())
    })
}

fn missing_drivers(present: &Present, usage: &StorageUse, slots: &SlotTable) -> Vec<Risk> {
    let is_settled = |node: &&Known<Node>| node.meta().created_micros.is_none_or(|it| it + SETTLED_AFTER <= usage.now);
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in present.nodes().iter().filter(|node| node.is_ready()).filter(is_settled) {
        let system = crate::System::of(&node.os_image) as u8;
        pools
            .entry((usage.pool_of(node.name()), system, is_only_for_control_plane(node)))
            .or_default()
            .push(node.name());
    }
    let mut risks = Vec::new();
    for driver in present.drivers() {
        for (&(pool, ..), nodes) in &pools {
            let lacking: Vec<_> = nodes.iter().filter(|node| slots.of(node, driver).is_none()).collect();
            let others = nodes.len() - lacking.len();
            if others < lacking.len() {
                continue;
            }
            let peers = if pool.is_empty() { "the cluster".to_owned() } else { format!("pool {pool}") };
            for node in lacking {
                let summary =
                    format!("Node {node} lacks {driver}, which {others} of the {} nodes of {peers} have.", nodes.len());
                let case = Case {
                    operation: "mount",
                    cause: "driver_unavailable".into(),
                    node: (*node).into(),
                    driver: driver.clone(),
                    ..Case::default()
                };
                let (summary, fix) = match diagnose(&case, present).diagnosis.filter(|it| it.check == "node_plugin") {
                    Some(it) => (format!("{summary} {}", it.summary), it.fix),
                    None => (summary, "Get the driver's plugin running on the node, or cordon it.".to_owned()),
                };
                risks.push(Risk::new(Warning, "node_plugin", format!("Node/{node}"), summary, fix));
            }
        }
    }
    risks
}

fn rolling_updates(present: &Present, usage: &StorageUse) -> Vec<Risk> {
    let mut risks = Vec::new();
    for pod in usage.running() {
        let ("Deployment", name) = pod.workload() else { continue };
        let is_exclusive = |volume: &Known<Volume>| {
            volume.access_modes == ["ReadWriteOncePod"]
                || (!volume.multi_node && !volume.is_for_certain_nodes() && present.attaches(volume))
        };
        let mut mounted = usage.mounted_by(pod);
        let Some(mounted) = mounted.find(|it| !it.is_ephemeral && it.volume.is_some_and(is_exclusive)) else {
            continue;
        };
        let namespace = &pod.meta().namespace;
        let deployment = present.get::<Deployment>(namespace, name);
        let Some(deployment) = deployment.filter(|it| it.strategy == "RollingUpdate" && !it.stops_old_first) else {
            continue;
        };
        let summary = format!(
            "Deployment {namespace}/{name} has the strategy RollingUpdate on ReadWriteOnce claim {}. Its next update hangs if the new pod goes to another node.",
            mounted.claim_name
        );
        let fix = format!("Use Recreate: {}", recreate_patch(&deployment.argument()));
        risks.push(Risk::new(Warning, "shared_claim", deployment.reference(), summary, fix).in_namespace(namespace));
    }
    risks
}

fn several_defaults(present: &Present) -> Vec<Risk> {
    let mut defaults: Vec<_> = present.classes().iter().filter(|class| class.is_default).collect();
    defaults.sort_by_key(|class| class.meta().created_micros);
    let [_, .., newest] = defaults[..] else { return Vec::new() };
    let summary = format!(
        "Several classes are the default ({}). A claim that names none gets the newest, {}.",
        listed(defaults.iter().map(|it| it.name())),
        newest.name()
    );
    let fix = format!(
        "Leave one the default, as with kubectl annotate storageclass {} storageclass.kubernetes.io/is-default-class=false --overwrite",
        newest.argument()
    );
    vec![Risk::new(Warning, "several_defaults", newest.reference(), summary, fix)]
}

fn near_limits(slots: &SlotTable) -> Vec<Risk> {
    let risk = |(node, driver, slots): (&str, &str, super::slots::Slots)| {
        let limit = slots.advertised.filter(|limit| 10 * slots.used >= 9 * limit)?;
        let summary = format!("Node {node} uses {} of its {limit} attach slots for {driver}.", slots.used);
        let fix = "Add a node in its zone, or use a size that takes more volumes.".to_owned();
        Some(Risk::new(Warning, "attach_limit", format!("Node/{node}"), summary, fix))
    };
    slots.all().filter_map(risk).collect()
}

fn lost_attachments(present: &Present, usage: &StorageUse) -> Vec<Risk> {
    let nodes: HashSet<_> = present.nodes().iter().map(Known::name).collect();
    let mut risks = Vec::new();
    for it in usage.attachments.iter().filter(|it| present.is_listed(Kind::Node) && !nodes.contains(it.node.as_str())) {
        if it.meta().deleting_micros.is_some_and(|since| since + SETTLED_AFTER > usage.now) {
            continue;
        }
        let summary =
            format!("Volume {} is still attached to {}, which is gone. Its next pod will wait.", it.volume, it.node);
        let fix = match it.is_terminating() {
            true => format!("See why its detach does not end: kubectl describe volumeattachment {}", it.argument()),
            false => format!("See that the machine is off, then run kubectl delete volumeattachment {}", it.argument()),
        };
        let risk = Risk::new(Warning, "lost_holder", it.reference(), summary, fix);
        risks.push(risk.with_caution("Detaching a volume from a machine that still writes can corrupt it."));
    }
    risks
}

fn idle_volumes(usage: &StorageUse) -> Vec<Risk> {
    let used: HashSet<_> =
        usage.pods.iter().flat_map(|pod| usage.mounted_by(pod)).filter_map(|it| Some(it.volume?.name())).collect();
    let attached: HashSet<_> = usage.attachments.iter().map(|it| it.volume.as_str()).collect();
    let mut risks = Vec::new();
    for volume in usage.volumes.values().filter(|it| !it.is_terminating()) {
        let (namespace, claim) = (&volume.claim_namespace, &volume.claim_name);
        let age = volume.meta().created_micros.map(|created| usage.now - created);
        let facts = volume.size_bytes.map(quantity).into_iter().chain(age.map(|age| format!("{}d old", age / DAY)));
        let subject = format!("Volume {} ({})", volume.name(), facts.collect::<Vec<_>>().join(", "));
        let last_used = usage.last_used.get(&(namespace.clone(), claim.clone())).map(|time| usage.now - time);
        // A claim that the input lacks is of a namespace whose pods it lacks too.
        let is_idle = usage.shows_pods_volumes()
            && usage.claim_of(volume).is_some()
            && !used.contains(volume.name())
            && !attached.contains(volume.name());
        let risk = if volume.phase == "Released" && volume.reclaim_policy == "Retain" {
            let summary = format!("{subject} is Released: its claim {namespace}/{claim} is gone.");
            let fix = format!(
                "If nobody needs the data, run kubectl delete pv {} and delete the disk behind it.",
                volume.argument()
            );
            Risk::new(Info, "released_volume", volume.reference(), summary, fix)
        } else if volume.phase == "Bound" && is_idle && last_used.or(age).is_some_and(|idle| idle >= UNUSED_AFTER) {
            let since =
                last_used.map_or("has no pod now".to_owned(), |idle| format!("has had no pod for {}d", idle / DAY));
            let summary = format!("{subject} of claim {namespace}/{claim} {since}.");
            let fix = format!(
                "If nobody needs the data, run kubectl delete pvc {}",
                crate::known::argument(namespace, claim)
            );
            Risk::new(Info, "unused_volume", volume.reference(), summary, fix)
        } else {
            continue;
        };
        risks.push(risk.in_namespace(namespace).with_caution("That destroys the data, so take a snapshot first."));
    }
    risks
}
