//! Gathers the objects that exist in a cluster from its groups, to judge drains and standing risks.

use anyhow::Result;
use arrow_array::RecordBatch;
use foldhash::HashMap;
use mountwatch_diagnose::{Drain, DrainOutcome, Inventory, Known, Present, Risk, StorageUse, standing_risks};
use mountwatch_proto::ObjectState;
use mountwatch_proto::view::Object;
use rayon::prelude::*;

use super::cluster::Cluster;
use super::fold_state::FoldState;
use super::parts::GroupId;
use crate::identity::fact::Content;
use crate::identity::index::ObjectIndex;
use crate::identity::listings::Listings;
use crate::rows::RiskRow;
use crate::tables::Tabular;
use crate::time::MINUTE;

const GROUPS_PER_TASK: usize = 256;

/// All that exists in one cluster, apart from the fold's state.
pub struct ClusterObjects {
    inventory: Inventory,
    listings: Listings,
    usage: StorageUse,
}

impl ClusterObjects {
    pub fn drain(&self, drain: &Drain) -> DrainOutcome {
        drain.judge(&Present::new(&self.inventory, &self.listings), &self.usage)
    }

    /// Its rows of `risks`.
    pub fn risks(&self, cluster: &str) -> RecordBatch {
        batch_of(cluster, standing_risks(&Present::new(&self.inventory, &self.listings), &self.usage), self.usage.now)
    }
}

fn batch_of(cluster: &str, risks: Vec<Risk>, judged_at: i64) -> RecordBatch {
    let row = |risk| RiskRow { cluster: cluster.into(), judged_at, risk };
    Tabular::batch_of(&risks.into_iter().map(row).collect::<Vec<_>>())
}

/// The encoded record of each version of an object in a group.
struct Records<'a>(HashMap<*const Object<'a>, &'a [u8]>);

impl<'a> Records<'a> {
    fn known<T: ObjectState>(&self, object: &Object<'a>) -> Option<Known<T>> {
        Known::decode(self.0.get(&std::ptr::from_ref(object))?)
    }
}

impl Cluster {
    /// Some risks come with age alone.
    fn are_risks_due(&self) -> bool {
        self.has_new_objects || self.risks_judged_at.is_none_or(|time| self.watermark >= time + 10 * MINUTE)
    }

    fn storage_use(&self, at: Option<i64>) -> Result<StorageUse> {
        let now = at.or(self.sources.watermark().map(|it| it.time)).unwrap_or(0);
        let of_groups = |ids: &[GroupId]| {
            let mut usage = StorageUse::default();
            ids.iter().try_for_each(|&id| self.add_group(id, &mut usage)).map(|()| usage)
        };
        let parts: Vec<_> =
            Vec::from_iter(self.groups.ids()).par_chunks(GROUPS_PER_TASK).map(of_groups).collect::<Result<_>>()?;
        let mut usage = parts.into_iter().fold(StorageUse { now, ..StorageUse::default() }, StorageUse::joined);
        for node in self.topology.node_rows(&self.name).into_iter().filter(|row| row.valid_to.is_none()) {
            for (known, value) in
                [(&mut usage.pools, &node.traits.node_pool), (&mut usage.sizes, &node.traits.instance_type)]
            {
                known.extend((!value.is_empty()).then(|| (node.node.clone(), value.clone())));
            }
        }
        Ok(usage)
    }

    fn add_group(&self, id: GroupId, usage: &mut StorageUse) -> Result<()> {
        let packed = self.groups.parts.packed(id)?;
        let group = packed.unpack()?;
        let records = group.facts.iter().filter_map(|fact| match &*fact.content {
            Content::Object(object, record) => Some((std::ptr::from_ref(object), *record)),
            Content::Message(..) => None,
        });
        let records = Records(records.collect());
        if records.0.is_empty() {
            return Ok(());
        }
        let objects = ObjectIndex::new(&group.facts, self.context());
        for pod in &objects.pods.all {
            let Some(meta) = pod.meta else { continue };
            usage.has_pods = true;
            usage.has_pod_rows |= meta.uid.is_empty() && pod.volumes().is_empty();
            let claims = || pod.volumes().iter().filter(|entry| !entry.claim.is_empty());
            if pod.is_deleted {
                let gone = pod.removed.or(pod.gone).map_or(pod.start, |when| when.latest());
                for entry in claims() {
                    usage.note_use((pod.namespace.to_owned(), entry.claim.to_owned()), gone);
                }
            } else if claims().next().is_some() || pod.volumes().iter().any(|entry| !entry.handle.is_empty()) {
                usage.pods.extend(records.known(meta));
            }
        }
        for life in objects.claims.values().flatten().filter(|life| life.gone.is_none()) {
            let key = (life.meta.namespace.to_owned(), life.meta.name.to_owned());
            usage.claims.extend(records.known(life.meta).map(|claim| (key, claim)));
        }
        for life in objects.volumes.values().filter(|life| life.gone.is_none()) {
            usage.volumes.extend(records.known(life.meta).map(|volume| (life.meta.name.to_owned(), volume)));
        }
        let attachments = objects.attachments.iter().filter(|life| life.gone.is_none());
        usage.attachments.extend(attachments.filter_map(|life| records.known(life.meta)));
        Ok(())
    }
}

impl FoldState {
    /// By cluster.
    pub fn objects(&mut self) -> Result<Vec<(String, ClusterObjects)>> {
        let of_cluster = |cluster: &mut Cluster| {
            let (inventory, listings) = (cluster.inventory.clone(), cluster.topology.listings.clone());
            let usage = cluster.storage_use(self.reading.at)?;
            Ok((cluster.name.clone(), ClusterObjects { inventory, listings, usage }))
        };
        self.shards.all().into_par_iter().map(of_cluster).collect()
    }

    /// By cluster, its rows of `risks`, where they may have changed. The longest-waiting go first, until about
    /// `most_groups` have been read.
    pub fn take_risks(&mut self, most_groups: usize) -> Result<Vec<(String, RecordBatch)>> {
        let mut due: Vec<_> = self.shards.all().into_iter().filter(|it| !it.is_lent() && it.are_risks_due()).collect();
        due.sort_by_key(|cluster| cluster.risks_judged_at);
        let mut groups = 0;
        due.retain(|cluster| {
            let has_room = groups < most_groups;
            groups = groups.saturating_add(cluster.groups.ids().count());
            has_room
        });
        let judge = |cluster: &mut Cluster| {
            let usage = cluster.storage_use(None)?;
            let risks = standing_risks(&cluster.present(), &usage);
            (cluster.risks_judged_at, cluster.has_new_objects) = (Some(usage.now), false);
            Ok((cluster.name.clone(), batch_of(&cluster.name, risks, usage.now)))
        };
        due.into_par_iter().map(judge).collect()
    }
}
