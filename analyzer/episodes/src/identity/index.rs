//! The objects of a group, and the aliases between a pod's volume name, claim, PV and handle.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
use mountwatch_proto::view::{Attachment, Claim, PodVolume, State, Volume};

use super::Context;
use super::fact::Fact;
use super::hosts::Hosts;
use super::names::{Kind, comparable, short_handle};
use super::objects::{Life, lives, prefer_identified};
use super::pod_life::PodLife;
use super::pods::Pods;
use super::tenancy::{Tenancy, has_been_bound};
use crate::classify::{Operation, Subject};
use crate::time::LINGER;

pub(crate) struct ObjectIndex<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) pods: Pods<'a>,
    pub(crate) tenancy: Tenancy<'a>,
    pub(crate) hosts: Hosts<'a>,
    pub(crate) attachments: Vec<Life<'a, Attachment<'a>>>,
    /// By name, oldest first.
    pub(crate) claims: HashMap<&'a str, Vec<Life<'a, Claim<'a>>>>,
    /// Claims' names and namespaces by UID, from objects and messages alike.
    claim_names: HashMap<&'a str, (&'a str, &'a str)>,
    pub(crate) volumes: BTreeMap<&'a str, Life<'a, Volume<'a>>>,
    volumes_by_claim: HashMap<&'a str, Vec<&'a str>>,
    volumes_by_handle: HashMap<&'a str, &'a str>,
    /// Oldest first.
    attachments_by_volume: HashMap<&'a str, Vec<usize>>,
    attachments_by_name: HashMap<&'a str, Vec<usize>>,
    /// By pod, and by both the entry's name and its PersistentVolume's.
    entries: HashMap<(usize, &'a str), &'a PodVolume<'a>>,
    /// By the claim's name, and worked out only when a claim is in trouble.
    claim_users: OnceCell<HashMap<&'a str, Vec<usize>>>,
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
        let (volumes, claims) = (lives_of!("PersistentVolume", Volume), lives_of!("PersistentVolumeClaim", Claim));
        let tenancy = Tenancy::new(facts, &volumes, &claims);
        let hosts = Hosts::new(facts, context.topology);
        let volumes: BTreeMap<_, _> = volumes.into_iter().map(|life| (life.meta.name, life)).collect();
        let states = volumes.iter().map(|(&name, life)| (name, life.state)).collect();
        let mut objects = Self {
            context,
            pods: Pods::new(facts, context, states, &tenancy, &hosts),
            tenancy,
            hosts,
            attachments,
            claims: HashMap::default(),
            claim_names: HashMap::default(),
            volumes,
            attachments_by_volume: HashMap::default(),
            attachments_by_name: HashMap::default(),
            entries: HashMap::default(),
            claim_users: OnceCell::new(),
            users: BTreeMap::new(),
            volumes_by_claim: HashMap::default(),
            volumes_by_handle: HashMap::default(),
        };
        for life in claims {
            objects.claim_names.insert(life.meta.uid, (life.meta.namespace, life.meta.name));
            objects.claims.entry(life.meta.name).or_default().push(life);
        }
        for (&name, life) in &objects.volumes {
            objects.volumes_by_claim.entry(life.state.claim_name).or_default().push(name);
            objects.volumes_by_handle.insert(short_handle(life.state.handle), name);
        }
        objects.learn_aliases(facts);
        for index in 0..objects.attachments.len() {
            let (volume, _) = objects.place_of(index);
            objects.attachments_by_volume.entry(volume).or_default().push(index);
            objects.attachments_by_name.entry(objects.attachments[index].meta.name).or_default().push(index);
        }
        for (index, pod) in objects.pods.all.iter().enumerate() {
            for entry in pod.volumes() {
                objects.entries.entry((index, entry.name)).or_insert(entry);
                let Some(volume) = objects.volume_behind(pod, entry) else { continue };
                objects.entries.entry((index, volume)).or_insert(entry);
                if !pod.node.is_empty() {
                    objects.users.entry((volume, pod.node)).or_default().push(index);
                }
            }
        }
        objects
    }

    /// From messages that give two names of one volume or claim.
    fn learn_aliases(&mut self, facts: &'a [Fact<'a>]) {
        for fact in facts {
            let Some((classification, provenance)) = fact.message() else { continue };
            let Subject { namespace, claim, claim_uid, volume, handle, .. } = classification.subject;
            // An unmount uses the pod's name for the volume, where other operations use the PV's.
            let names_both =
                !handle.is_empty() && !volume.is_empty() && classification.operation != Some(Operation::Unmount);
            if names_both && !self.tenancy.is_foreign(short_handle(handle), provenance.author, fact.time) {
                self.volumes_by_handle.entry(short_handle(handle)).or_insert(volume);
            }
            if !claim.is_empty() && !claim_uid.is_empty() {
                self.claim_names.entry(claim_uid).or_insert((namespace, claim));
            }
        }
        self.volumes_by_handle.remove("");
        self.claim_names.remove("");
    }

    /// An attachment's volume and node, as keys name them.
    pub(crate) fn place_of(&self, attachment: usize) -> (&'a str, &'a str) {
        let Attachment { volume, node, .. } = self.attachments[attachment].state;
        (self.resolve_volume(short_handle(volume), "", None), node)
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

    /// The pods whose specs name a claim of its name, with their indexes.
    pub(crate) fn users_of_claim(&self, claim: &Life<'a, Claim<'a>>) -> impl Iterator<Item = (usize, &PodLife<'a>)> {
        let by_name = self.claim_users.get_or_init(|| {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
            for (index, pod) in self.pods.all.iter().enumerate() {
                pod.volumes().iter().for_each(|entry| by_name.entry(entry.claim).or_default().push(index));
            }
            by_name
        });
        let (namespace, name) = (claim.meta.namespace, claim.meta.name);
        let pods = by_name.get(name).into_iter().flatten().map(|&index| (index, &self.pods.all[index]));
        pods.filter(move |(_, pod)| self.is_same_claim(name, pod.namespace, namespace))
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

    /// Whether a volume that was spoken of at this time has never been seen, and has since been missing from a listing.
    pub(crate) fn was_volume_missed(&self, name: &str, time: i64) -> bool {
        !name.is_empty()
            && self.volume(name).is_none()
            && self.context.topology.listings.missed("PersistentVolume", "", time)
    }

    /// The name comes back whenever the volume returns to the node.
    pub(crate) fn attachment_named(&self, name: &str, time: i64) -> Option<&'a Attachment<'a>> {
        let is_meant = |life: &&Life<Attachment>| {
            let has_ended = life.gone.is_some_and(|gone| gone.latest() + LINGER < time);
            life.had_begun(time + LINGER) && !has_ended
        };
        let namesakes = self.attachments_by_name.get(comparable(name)?)?;
        namesakes.iter().map(|&index| &self.attachments[index]).rfind(is_meant).map(|life| life.state)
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
            // A StatefulSet that grows again asks for a claim of the same name.
            if life.gone.is_some_and(|gone| gone.latest() + LINGER < time) {
                return [life.meta.namespace, life.meta.name, ""];
            }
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
        // A claim that waits may ask for any volume by name.
        let may_have_it = |life: &&Life<Claim>| {
            has_been_bound(life) || !self.tenancy.is_foreign(life.state.volume, life.meta.namespace, i64::MAX)
        };
        let bound = self.claim_at(namespace, claim, time).filter(may_have_it).map(|life| life.state.volume);
        bound.filter(|volume| !volume.is_empty()).or_else(|| {
            let claiming =
                self.volumes_by_claim.get(claim).filter(|_| !claim.is_empty())?.iter().map(|name| &self.volumes[name]);
            let is_current = |life: &&Life<Volume>| {
                self.is_same_claim(claim, life.state.claim_namespace, namespace) && life.state.phase == "Bound"
            };
            claiming.filter(is_current).max_by_key(|life| life.created).map(|life| life.meta.name)
        })
    }

    /// The PV or the cloud disk behind an entry of a pod's spec, if it has one and it is known.
    pub(crate) fn volume_behind(&self, pod: &PodLife, entry: &PodVolume<'a>) -> Option<&'a str> {
        let time = pod.needs_claims_at();
        if let Some(handle) = comparable(short_handle(entry.handle)) {
            return Some(handle).filter(|handle| !self.tenancy.is_foreign(handle, pod.namespace, time));
        }
        let came_too_late = |claim: &Life<Claim>| pod.removed.is_some_and(|it| !claim.had_begun(it.latest() + LINGER));
        if self.claim_at(pod.namespace, entry.claim, time).is_some_and(came_too_late) {
            return None;
        }
        self.volume_of_claim(pod.namespace, entry.claim, time)
    }

    /// The entry of a pod's spec that has this name, or whose PV has.
    pub(crate) fn entry_of(&self, pod: usize, volume: &'a str) -> Option<&'a PodVolume<'a>> {
        self.entries.get(&(pod, volume)).copied()
    }

    /// The PV's name for whatever name a message uses, else that name.
    pub(crate) fn resolve_volume(&self, name: &'a str, handle: &'a str, pod: Option<usize>) -> &'a str {
        let by_handle = |handle: &str| self.volumes_by_handle.get(short_handle(handle)).copied();
        let by_spec = || self.volume_behind(self.pod(pod)?, self.entry_of(pod?, name)?);
        // Several namespaces may each have a PV for one share.
        let has_handle = |volume: &&str| {
            self.volume(volume).is_some_and(|life| short_handle(life.state.handle) == short_handle(handle))
        };
        if let Some(one_of_them) = comparable(handle).and_then(by_handle) {
            return by_spec().into_iter().chain([name]).find(has_handle).unwrap_or(one_of_them);
        }
        by_spec().or_else(|| by_handle(name)).unwrap_or(if name.is_empty() { handle } else { name })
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
