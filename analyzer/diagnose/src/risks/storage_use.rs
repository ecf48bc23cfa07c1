//! Which pods use which volumes, where. The inventory leaves that out, since a diagnosis needs only its own part.

use foldhash::HashMap;
use mountwatch_proto::{Attachment, Claim, CsiDriver, Pod, Volume};

use crate::{Known, Present};

/// The objects that exist. Claims are by namespace and name, and volumes by name.
#[derive(Default)]
pub struct StorageUse {
    pub pods: Vec<Known<Pod>>,
    pub claims: HashMap<(String, String), Known<Claim>>,
    pub volumes: HashMap<String, Known<Volume>>,
    pub attachments: Vec<Known<Attachment>>,
    /// By claim, when the last pod that is known to have used it went.
    pub last_used: HashMap<(String, String), i64>,
    /// By node, where its labels show them.
    pub pools: HashMap<String, String>,
    pub sizes: HashMap<String, String>,
    /// Whether any pod is known, even one with no claim.
    pub has_pods: bool,
    /// Whether one is known only from a table, which shows none of its volumes.
    pub has_pod_rows: bool,
    pub now: i64,
}

/// One of a pod's claims.
pub(super) struct Mounted<'a> {
    pub(super) claim_name: &'a str,
    /// It goes with its pod, whose successor gets a new one.
    pub(super) is_ephemeral: bool,
    pub(super) claim: Option<&'a Known<Claim>>,
    pub(super) volume: Option<&'a Known<Volume>>,
}

impl StorageUse {
    /// With the pods, claims, volumes and attachments of other groups of the same cluster.
    pub fn joined(mut self, other: Self) -> Self {
        self.pods.extend(other.pods);
        self.claims.extend(other.claims);
        self.volumes.extend(other.volumes);
        self.attachments.extend(other.attachments);
        other.last_used.into_iter().for_each(|(claim, time)| self.note_use(claim, time));
        self.has_pods |= other.has_pods;
        self.has_pod_rows |= other.has_pod_rows;
        self
    }

    pub fn note_use(&mut self, claim: (String, String), until: i64) {
        let last = self.last_used.entry(claim).or_insert(until);
        *last = until.max(*last);
    }

    pub(super) fn mounted_by<'a>(&'a self, pod: &'a Known<Pod>) -> impl Iterator<Item = Mounted<'a>> {
        pod.volumes.iter().filter(|entry| !entry.claim.is_empty()).map(|entry| {
            let claim = self.claims.get(&(pod.meta().namespace.clone(), entry.claim.clone()));
            Mounted {
                claim_name: &entry.claim,
                is_ephemeral: entry.source.starts_with("ephemeral"),
                claim,
                volume: claim.and_then(|claim| self.volumes.get(&claim.volume)),
            }
        })
    }

    pub(super) fn shows_pods_volumes(&self) -> bool {
        self.has_pods && !self.has_pod_rows
    }

    pub(super) fn claim_of(&self, volume: &Volume) -> Option<&Known<Claim>> {
        self.claims.get(&(volume.claim_namespace.clone(), volume.claim_name.clone()))
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Known<Pod>> {
        self.pods.iter().filter(|pod| pod.holds_volumes())
    }

    pub(super) fn pool_of(&self, node: &str) -> &str {
        self.pools.get(node).map_or("", String::as_str)
    }
}

impl Present<'_> {
    /// Whether the volume has a VolumeAttachment while it is used. A driver does attach unless its CSIDriver says not.
    pub(super) fn attaches(&self, volume: &Volume) -> bool {
        !volume.driver.is_empty() && !self.get::<CsiDriver>("", &volume.driver).is_some_and(|it| it.skips_attach)
    }
}
