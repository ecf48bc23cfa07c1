//! The objects of a group, and the aliases between a pod's volume name, claim, PV and handle.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use mountwatch_proto::view::{Attachment, Claim, PodVolume, State, Volume};

use super::Context;
use super::fact::Fact;
use super::names::{Kind, comparable, short_handle};
use super::objects::{Life, lives, prefer_identified};
use super::pods::{PodLife, Pods};
use super::topology::short_name;
use crate::classify::{Operation, Subject};
use crate::rows::VolumeRow;
use crate::time::LINGER;

pub(crate) struct ObjectIndex<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) pods: Pods<'a>,
    pub(crate) attachments: Vec<Life<'a, Attachment<'a>>>,
    /// By name, oldest first.
    pub(crate) claims: HashMap<&'a str, Vec<Life<'a, Claim<'a>>>>,
    /// Claims' names and namespaces by UID, from objects and messages alike.
    claim_names: HashMap<&'a str, (&'a str, &'a str)>,
    volumes: BTreeMap<&'a str, Life<'a, Volume<'a>>>,
    volumes_by_claim: HashMap<&'a str, Vec<&'a str>>,
    volumes_by_handle: HashMap<&'a str, &'a str>,
    /// Oldest first.
    attachments_by_volume: HashMap<&'a str, Vec<usize>>,
    /// The pods that use each volume on each node.
    pub(crate) users: BTreeMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> ObjectIndex<'a> {
    pub(crate) fn new(facts: &'a [Fact<'a>], context: Context<'a>) -> Self {
        macro_rules! lives_of {
            ($kind:literal, $variant:ident) => {
                prefer_identified(
                    lives(facts, $kind, context.topology, |state| {
                        if let State::$variant(it) = state { Some(it) } else { None }
                    }),
                    context.namesakes,
                )
            };
        }
        let attachments = lives_of!("VolumeAttachment", Attachment);
        let volumes: BTreeMap<_, _> =
            lives_of!("PersistentVolume", Volume).into_iter().map(|life| (life.meta.name, life)).collect();
        let mut objects = Self {
            context,
            pods: Pods::new(facts, context, volumes.iter().map(|(&name, life)| (name, life.state)).collect()),
            attachments,
            claims: HashMap::default(),
            claim_names: HashMap::default(),
            volumes,
            attachments_by_volume: HashMap::default(),
            users: BTreeMap::new(),
            volumes_by_claim: HashMap::default(),
            volumes_by_handle: HashMap::default(),
        };
        for life in lives_of!("PersistentVolumeClaim", Claim) {
            objects.claim_names.insert(life.meta.uid, (life.meta.namespace, life.meta.name));
            objects.claims.entry(life.meta.name).or_default().push(life);
        }
        for (&name, life) in &objects.volumes {
            objects.volumes_by_claim.entry(life.state.claim_name).or_default().push(name);
            objects.volumes_by_handle.insert(short_handle(life.state.handle), name);
        }
        for (classification, _) in facts.iter().filter_map(|fact| fact.message()) {
            let Subject { namespace, claim, claim_uid, volume, handle, .. } = &classification.subject;
            // An unmount uses the pod's name for the volume, where other operations use the PV's.
            if !handle.is_empty() && !volume.is_empty() && classification.operation != Some(Operation::Unmount) {
                objects.volumes_by_handle.entry(short_handle(handle)).or_insert(volume);
            }
            if !claim.is_empty() && !claim_uid.is_empty() {
                objects.claim_names.entry(claim_uid).or_insert((namespace, claim));
            }
        }
        objects.volumes_by_handle.remove("");
        objects.claim_names.remove("");
        for index in 0..objects.attachments.len() {
            let (volume, _) = objects.place_of(index);
            objects.attachments_by_volume.entry(volume).or_default().push(index);
        }
        for (index, pod) in objects.pods.all.iter().enumerate().filter(|(_, pod)| !pod.node.is_empty()) {
            for entry in pod.volumes() {
                if let Some(volume) = objects.volume_behind(pod, entry) {
                    objects.users.entry((volume, short_name(pod.node))).or_default().push(index);
                }
            }
        }
        objects
    }

    /// An attachment's volume and node, as keys name them.
    pub(crate) fn place_of(&self, attachment: usize) -> (&'a str, &'a str) {
        let Attachment { volume, node, .. } = self.attachments[attachment].state;
        (self.resolve_volume(volume, "", None), short_name(node))
    }

    /// Oldest first.
    pub(crate) fn attachments_of(
        &self,
        volume: &str,
    ) -> impl DoubleEndedIterator<Item = (usize, &Life<'a, Attachment<'a>>)> {
        self.attachments_by_volume.get(volume).into_iter().flatten().map(|&index| (index, &self.attachments[index]))
    }

    /// The pods that had a volume on a node through this attachment.
    pub(crate) fn users_of(&self, attachment: usize) -> impl Iterator<Item = &PodLife<'a>> {
        let life = &self.attachments[attachment];
        let users = self.users.get(&self.place_of(attachment)).into_iter().flatten().map(|&pod| &self.pods.all[pod]);
        users.filter(|pod| {
            life.given_up().is_none_or(|end| pod.start < end.latest())
                && pod.removed.is_none_or(|removed| removed.latest() >= life.created)
        })
    }

    fn is_same_claim(&self, name: &str, one_namespace: &str, other: &str) -> bool {
        self.context.namesakes.agree(Kind::Claim, name, one_namespace, other)
    }

    pub(crate) fn pod(&self, index: Option<usize>) -> Option<&PodLife<'a>> {
        index.map(|index| &self.pods.all[index])
    }

    pub(crate) fn volume(&self, name: &str) -> Option<&Life<'a, Volume<'a>>> {
        self.volumes.get(name)
    }

    /// The name comes back whenever the volume returns to the node.
    pub(crate) fn attachment_named(&self, name: &str, time: i64) -> Option<&'a Attachment<'a>> {
        let is_meant = |life: &&Life<Attachment>| {
            let has_ended = life.gone.is_some_and(|gone| gone.latest() + LINGER < time);
            life.meta.name == name && life.had_begun(time + LINGER) && !has_ended
        };
        comparable(name).and_then(|_| self.attachments.iter().rfind(is_meant)).map(|life| life.state)
    }

    pub(crate) fn claims_named(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &Life<'a, Claim<'a>>> {
        let namesakes = self.claims.get(name).into_iter().flatten();
        namesakes.filter(move |life| self.is_same_claim(name, life.meta.namespace, namespace))
    }

    /// The claim that had this name at the time or, failing that, the first to have it later.
    pub(crate) fn claim_at(&self, namespace: &str, name: &str, time: i64) -> Option<&Life<'a, Claim<'a>>> {
        let existed = |life: &&Life<Claim>| life.created <= time && life.gone.is_none_or(|gone| gone.latest() >= time);
        let claims = || self.claims_named(namespace, name);
        claims().rfind(existed).or_else(|| claims().find(|life| life.created > time)).or_else(|| claims().next_back())
    }

    /// The namespace, name and UID of the claim that a message is about.
    pub(crate) fn claim_of(&self, subject: &'a Subject<'a>, time: i64) -> [&'a str; 3] {
        if !subject.claim_uid.is_empty() {
            let (namespace, name) = self.claim_names.get(subject.claim_uid).copied().unwrap_or_default();
            return [namespace, name, subject.claim_uid];
        }
        if subject.claim.is_empty() {
            return [""; 3];
        }
        if let Some(life) = self.claim_at(subject.namespace, subject.claim, time) {
            return [
                if life.meta.namespace.is_empty() { subject.namespace } else { life.meta.namespace },
                life.meta.name,
                life.meta.uid,
            ];
        }
        let named = self.claim_names.iter().filter(|(_, (namespace, name))| {
            *name == subject.claim && self.is_same_claim(name, namespace, subject.namespace)
        });
        named.max().map_or([subject.namespace, subject.claim, ""], |(&uid, &(namespace, name))| [namespace, name, uid])
    }

    pub(crate) fn volume_of_claim(&self, namespace: &str, claim: &str, time: i64) -> Option<&'a str> {
        let bound = self.claim_at(namespace, claim, time).map(|life| life.state.volume);
        bound.filter(|volume| !volume.is_empty()).or_else(|| {
            let claiming =
                self.volumes_by_claim.get(claim).filter(|_| !claim.is_empty())?.iter().map(|name| &self.volumes[name]);
            let is_current = |life: &&Life<Volume>| {
                self.is_same_claim(claim, life.state.claim_namespace, namespace) && life.state.phase == "Bound"
            };
            claiming.filter(is_current).max_by_key(|life| life.created).map(|life| life.meta.name)
        })
    }

    /// The PV behind an entry of a pod's spec, if it has one and it is known.
    pub(crate) fn volume_behind(&self, pod: &PodLife, entry: &PodVolume) -> Option<&'a str> {
        let time = pod.needs_claims_at();
        let came_too_late = |claim: &Life<Claim>| pod.removed.is_some_and(|it| !claim.had_begun(it.latest() + LINGER));
        if self.claim_at(pod.namespace, entry.claim, time).is_some_and(came_too_late) {
            return None;
        }
        self.volume_of_claim(pod.namespace, entry.claim, time)
    }

    /// The PV's name for whatever name a message uses, else that name.
    pub(crate) fn resolve_volume(&self, name: &'a str, handle: &'a str, pod: Option<usize>) -> &'a str {
        let by_handle = |handle: &str| self.volumes_by_handle.get(short_handle(handle)).copied();
        let by_spec = || {
            let pod = self.pod(pod)?;
            self.volume_behind(pod, pod.volumes().iter().find(|entry| entry.name == name)?)
        };
        by_handle(handle).or_else(by_spec).or_else(|| by_handle(name)).unwrap_or(if name.is_empty() {
            handle
        } else {
            name
        })
    }

    pub(crate) fn volume_rows(&self, cluster: &str) -> Vec<VolumeRow> {
        let mut rows = Vec::new();
        for life in self.volumes.values() {
            let mut versions = life.versions.clone();
            versions.sort_by_key(|(time, object, _)| (object.resource_version, *time));
            versions.dedup_by(|next, kept| next.2 == kept.2);
            let changes = versions
                .iter()
                .enumerate()
                .map(|(index, it)| (if index == 0 { life.created } else { it.0 }, it.2, false));
            for (time, state, deleted) in changes.chain(life.gone.map(|gone| (gone.latest(), life.state, true))) {
                rows.push(VolumeRow {
                    time,
                    cluster: cluster.into(),
                    volume: life.meta.name.into(),
                    phase: if deleted { "Deleted".into() } else { state.phase.into() },
                    driver: driver_of(state.source, state.driver).into(),
                    handle: state.handle.into(),
                    storage_class: state.storage_class.into(),
                    size_bytes: state.size_bytes,
                    zone: state.zones.join(",").into(),
                    namespace: state.claim_namespace.into(),
                    claim: state.claim_name.into(),
                });
            }
        }
        rows
    }
}

/// A CSI driver's name or, for a built-in volume source, the plugin's name as the kubelet logs it.
pub(crate) fn driver_of<'a>(source: &str, csi_driver: &'a str) -> Cow<'a, str> {
    let plugin = match source {
        _ if !csi_driver.is_empty() => return csi_driver.into(),
        "" | "csi" | "persistentVolumeClaim" | "ephemeral" | "ephemeralVolume" => return "".into(),
        "awsElasticBlockStore" => "aws-ebs",
        "gcePersistentDisk" => "gce-pd",
        "azureDisk" | "azureDataDisk" => "azure-disk",
        "azureFile" => "azure-file",
        "vsphereVolume" | "vSphereVolume" => "vsphere-volume",
        "portworxVolume" => "portworx-volume",
        "local" | "localVolume" => "local-volume",
        "hostPath" => "host-path",
        "emptyDir" => "empty-dir",
        "downwardAPI" => "downward-api",
        other => other,
    };
    format!("kubernetes.io/{}", plugin.to_ascii_lowercase()).into()
}
