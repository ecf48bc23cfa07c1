//! A job's generic ephemeral volume, in a class that waits for a first consumer: from its claim to its deletion.

use std::rc::Rc;

use mountwatch_proto::{self as proto, Object, object::State};
use rand::RngExt;

use super::{Action, Life, NEVER, Pod, World};
use crate::api::{Change, Reporter};
use crate::faults::Attempt;
use crate::recorder::tries;
use crate::tenants::{Controller, Volume, condition_since};
use crate::{DISKS, Trial};

/// The share of the pods that first find no node with room for them.
const CROWDED_SHARE: f64 = 0.15;
/// The scheduler says nothing for this long while it waits for a claim.
const BIND_TIMEOUT: f64 = 600.0;

/// What one run has before its pod has a node.
pub(super) struct Ephemeral {
    pod: Object,
    entries: Vec<proto::PodVolume>,
    claim: Object,
    volume: Object,
}

impl Ephemeral {
    /// Makes a pod that was just given a node the one that has been waiting.
    pub(super) fn take_over(&self, pod: &mut Pod) -> Change {
        (pod.object, pod.state.volumes) = (self.pod.clone(), self.entries.clone());
        Change::Modified
    }
}

impl World<'_> {
    pub(super) fn needs_claim(&self, life: &Life) -> bool {
        let is_job = life.replica.controller == Controller::CronJob && life.replica.volume.driver == DISKS;
        self.fleet.has_ephemeral_claims && is_job && life.ephemeral.is_none()
    }

    pub(super) fn provision(&mut self, life: &mut Life, created: f64) -> (f64, Action) {
        let (name, template) = life.replica.pod("", self.api.second(created), &mut self.random);
        let mut state = proto::Pod { scheduled_micros: None, reports_sandbox: false, no_sandbox: None, ..template };
        (state.volumes[0].source, state.volumes[0].claim) = ("ephemeral".into(), format!("{name}-data"));
        let mut pod = self.api.object(&life.replica.namespace, &name, created);
        let mut claim = self.api.object(&life.replica.namespace, &state.volumes[0].claim, created + 0.3);
        let (name, handle) = (format!("pvc-{}", claim.uid), format!("vol-{}", &claim.uid[24..]));
        life.replica.volume =
            Rc::new(Volume { name, handle, claim: claim.name.clone(), ..(*life.replica.volume).clone() });
        let (replica, volume) = (&life.replica, life.replica.volume.clone());
        let mut pending = proto::Claim { volume: String::new(), phase: "Pending".into(), ..volume.bound_claim() };
        self.api.change(created, Change::Added, &pod, State::Pod(state.clone()));
        self.api.change(created + 0.3, Change::Added, &claim, State::Claim(pending.clone()));

        let is_crowded = self.random.random_bool(CROWDED_SHARE);
        let time = created + if is_crowded { self.random.random_range(60.0..1500.0) } else { 1.0 };
        let subject = pod.clone();
        let mut scheduler = Reporter::new("default-scheduler", "Pod", &subject);
        let mut refuse = |world: &mut Self, time: f64, message: String| {
            scheduler.report(time, "FailedScheduling", &message, &mut world.api);
            state.unscheduled = Some(proto::Condition { message, ..condition_since(world.api.second(created)) });
            world.api.change(time, Change::Modified, &subject, State::Pod(state.clone()));
        };
        let missing =
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{}\"", claim.name);
        refuse(self, created + 0.1, format!("0/9 nodes are available: {missing}."));
        if is_crowded {
            refuse(self, created + 0.9, "0/9 nodes are available: 9 Insufficient cpu.".to_owned());
        }

        pending.provisioner = volume.driver.into();
        self.api.change(time, Change::Modified, &claim, State::Claim(pending.clone()));
        let place = self.schedule(replica, time);
        let (failures, end, is_provisioned) =
            self.attempt(Attempt { operation: "provision", time, replica, place, was_drained: false }, NEVER);
        let seconds = end.min(self.api.end) - time;
        let (cluster, node, count) = (replica.cluster, String::new(), failures.len() as u32);
        let trial = Trial {
            cluster,
            operation: "provision",
            volume: claim.name.clone(),
            node,
            started: time,
            seconds,
            failures: count,
        };
        self.trials.extend((time < self.api.end).then_some(trial));
        let mut provisioner = Reporter::new("ebs.csi.aws.com_controller", "PersistentVolumeClaim", &claim);
        let begun =
            format!("External provisioner is provisioning volume for claim \"{}/{}\"", claim.namespace, claim.name);
        provisioner.report(time, "Provisioning", &begun, &mut self.api);
        for failure in &failures {
            let message =
                format!("failed to provision volume with StorageClass \"{}\": {}", volume.storage_class, failure.error);
            provisioner.report(failure.time, "ProvisioningFailed", &message, &mut self.api);
        }
        for round in 1..=(seconds / BIND_TIMEOUT) as u32 {
            let message = "running PreBind plugin \"VolumeBinding\": binding volumes: context deadline exceeded";
            refuse(self, time + BIND_TIMEOUT * f64::from(round), message.to_owned());
        }

        if !is_provisioned {
            [pod.deleting_micros, claim.deleting_micros] = [Some(self.api.second(end)); 2];
            self.api.change(end, Change::Deleted, &pod, State::Pod(state));
            self.api.change(end + 0.1, Change::Deleted, &claim, State::Claim(pending));
            return (end + self.usual_stay(), Action::Start(None, false));
        }
        let object = self.api.object("", &volume.name, end);
        provisioner.report(
            end,
            "ProvisioningSucceeded",
            &format!("Successfully provisioned volume {}", volume.name),
            &mut self.api,
        );
        self.api.change(end, Change::Added, &object, State::Volume(volume.bound_to(&claim, replica.zone)));
        self.api.change(end, Change::Modified, &claim, State::Claim(volume.bound_claim()));
        (life.holder, life.ephemeral) = (None, Some(Ephemeral { pod, entries: state.volumes, claim, volume: object }));
        (end + 0.01, Action::Start(None, false))
    }

    /// Its pod has gone at this time. The volume cannot be deleted until it is detached, and then goes with no event.
    pub(super) fn delete_claim(&mut self, life: &mut Life, time: f64) {
        let Some(Ephemeral { mut claim, volume, .. }) = life.ephemeral.take() else { return };
        let replica = &life.replica;
        claim.deleting_micros = Some(self.api.second(time));
        self.api.change(time + 0.1, Change::Deleted, &claim, State::Claim(replica.volume.bound_claim()));
        let released = proto::Volume { phase: "Released".into(), ..replica.volume.bound_to(&claim, replica.zone) };
        self.api.change(time + 0.2, Change::Modified, &volume, State::Volume(released.clone()));
        let mut provisioner = Reporter::new("ebs.csi.aws.com_controller", "PersistentVolume", &volume);
        let mut deleted = time + 1.0;
        if let Some(holder) = &life.holder {
            let node = &self.nodes[holder.place.0].machines[holder.place.1].name;
            let message = format!("persistentvolume {} is still attached to node {node}", volume.name);
            for (time, _) in tries(time + 0.3, holder.released.min(self.api.end), 300.0) {
                provisioner.report(time, "VolumeFailedDelete", &message, &mut self.api);
            }
            deleted = deleted.max(holder.released + 1.0);
        }
        self.api.change(deleted, Change::Deleted, &volume, State::Volume(released));
    }
}
