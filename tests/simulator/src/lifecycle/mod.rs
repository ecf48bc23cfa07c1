//! Takes each replica from pod to pod, and its volume from node to node.

mod claims;
mod reboots;

use std::collections::BTreeMap;

use mountwatch_proto::{self as proto, Object, object::State};
use rand::{RngExt, SeedableRng};

use self::claims::Ephemeral;
use crate::api::{Api, Change, Reporter};
use crate::faults::{Attempt, Course, Failure, Troubles};
use crate::kubelet::Kubelet;
use crate::nodes::{Node, exponential, is_odd_one};
use crate::tenants::{Controller, Replica, tenant};
use crate::{DAY, DISKS, Fleet, HOUR, Random, Sent, Trial};

const REPLICAS_PER_NODE: usize = 3;
/// How long the attach-detach controller waits for a lost node to unmount.
const FORCED_DETACH_AFTER: f64 = 360.0;
const NEVER: f64 = f64::INFINITY;

/// A node, and which of its machines.
type Place = (usize, usize);
type Attachment = (Object, proto::Attachment);

struct Pod {
    place: Place,
    object: Object,
    state: proto::Pod,
    is_mounted: bool,
}

/// A replica, and what it has at the moment.
struct Life {
    replica: Replica,
    pod: Option<Pod>,
    attachment: Option<Attachment>,
    holder: Option<Holder>,
    ephemeral: Option<Ephemeral>,
}

/// Where a volume was last.
struct Holder {
    place: Place,
    pod: String,
    /// When its detach first failed.
    doubted: f64,
    released: f64,
}

enum Action {
    /// On this node, and whether after a drain.
    Start(Option<Place>, bool),
    Stop(bool),
}

pub(crate) struct World<'f> {
    fleet: &'f Fleet,
    random: Random,
    nodes: Vec<Node>,
    /// Each cluster's nodes in each zone.
    zones: Vec<[Vec<usize>; 3]>,
    lives: Vec<Option<Life>>,
    /// By microsecond and replica.
    agenda: BTreeMap<(i64, usize), (f64, Action)>,
    troubles: Troubles<'f>,
    pub(crate) api: Api,
    pub(crate) trials: Vec<Trial>,
}

impl<'f> World<'f> {
    /// Sends what exists at the start.
    pub(crate) fn new(fleet: &'f Fleet, send: &mut impl FnMut(Sent)) -> Self {
        let mut random = Random::seed_from_u64(fleet.seed);
        let mut world = Self {
            fleet,
            nodes: (0..fleet.nodes).map(|index| Node::new(fleet, index, &mut random)).collect(),
            zones: vec![Default::default(); fleet.clusters],
            lives: Vec::new(),
            agenda: BTreeMap::new(),
            troubles: Troubles::new(fleet, &mut random),
            api: Api::new(fleet.epoch, fleet.end()),
            trials: Vec::new(),
            random,
        };
        for (index, node) in world.nodes.iter().enumerate() {
            world.zones[node.cluster][node.zone].push(index);
            world.api.cluster = node.cluster;
            node.write(fleet.rollout.as_ref(), &mut world.api);
            world.api.timeline.take_before(0.0).for_each(&mut *send);
        }
        for cluster in 0..fleet.clusters {
            world.api.cluster = cluster;
            let nodes: usize = world.zones[cluster].iter().map(Vec::len).sum();
            let (full, mut tenants) = (world.lives.len() + REPLICAS_PER_NODE * nodes, 0);
            while world.lives.len() < full {
                tenants += 1;
                tenant(tenants, nodes.min(3), &mut world.api, &mut world.random)
                    .into_iter()
                    .for_each(|it| world.settle(it));
                world.api.timeline.take_before(0.0).for_each(&mut *send);
            }
        }
        world
    }

    /// Does the next thing, and returns its time.
    pub(crate) fn step(&mut self) -> Option<f64> {
        let ((_, index), (time, action)) = self.agenda.pop_first()?;
        let mut life = self.lives[index].take()?;
        self.api.cluster = life.replica.cluster;
        let next = match action {
            Action::Start(..) if self.needs_claim(&life) => self.provision(&mut life, time),
            Action::Start(place, was_drained) => self.start(&mut life, time, place, was_drained),
            Action::Stop(is_drain) => self.stop(&mut life, time, is_drain),
        };
        self.lives[index] = Some(life);
        self.plan(index, next);
        Some(time)
    }

    fn plan(&mut self, index: usize, (time, action): (f64, Action)) {
        if time < self.api.end {
            self.agenda.insert(((time * 1e6) as i64, index), (time, action));
        }
    }

    fn usual_stay(&self) -> f64 {
        DAY * REPLICAS_PER_NODE as f64 / self.fleet.starts_per_day
    }

    /// Adds a replica that has been running for a while, or is between runs.
    fn settle(&mut self, replica: Replica) {
        let mut life = Life { replica, pod: None, attachment: None, holder: None, ephemeral: None };
        let next = if life.replica.controller == Controller::CronJob {
            (self.random.random_range(0.0..self.usual_stay()), Action::Start(None, false))
        } else {
            let since = -self.random.random_range(60.0..self.usual_stay() + 61.0);
            let place = self.schedule(&life.replica, since);
            let mut pod = self.new_pod(&life.replica, place, since);
            if life.replica.volume.driver == DISKS {
                let (object, state) = life.attachment.insert(self.new_attachment(&life.replica, place, since));
                state.attached = true;
                self.api.change(since, Change::Added, object, State::Attachment(state.clone()));
            }
            pod.is_mounted = true;
            self.run(&mut pod, since + 12.0, Change::Added);
            let (evicted, restarted) = (self.eviction(place, 0.0), exponential(self.usual_stay(), &mut self.random));
            self.reboot(&life.replica, &mut pod, 0.0..evicted.min(restarted));
            life.pod = Some(pod);
            (self.stop_time(place, evicted, restarted), Action::Stop(evicted < restarted))
        };
        self.plan(self.lives.len(), next);
        self.lives.push(Some(life));
    }

    /// The emptier of two nodes in the volume's zone.
    fn schedule(&mut self, replica: &Replica, time: f64) -> Place {
        let zone = &self.zones[replica.cluster][replica.zone];
        let [one, other] = [(); 2].map(|()| zone[self.random.random_range(0..zone.len())]);
        let node = if self.nodes[one].pods <= self.nodes[other].pods { one } else { other };
        (node, self.nodes[node].machine_at(time))
    }

    /// When a drain reaches a pod that is there at `time`, or the machine is lost.
    fn eviction(&mut self, (node, machine): Place, time: f64) -> f64 {
        let (node, delay) = (&self.nodes[node], self.random.random_range(5.0..120.0));
        let machine = &node.machines[machine];
        let in_place = Some(node.upgraded_at + delay).filter(|_| time < node.upgraded_at).unwrap_or(NEVER);
        in_place.min(machine.until + if machine.loss.is_some() { 0.0 } else { delay }).max(time)
    }

    /// A pod on a lost machine stays until the control plane sees to it.
    fn stop_time(&self, (node, machine): Place, evicted: f64, otherwise: f64) -> f64 {
        let (machine, time) = (&self.nodes[node].machines[machine], evicted.min(otherwise));
        machine.loss.filter(|_| time >= machine.until).map_or(time, |loss| time.max(machine.until + loss.delays().0))
    }

    fn new_pod(&mut self, replica: &Replica, place: Place, time: f64) -> Pod {
        let node = &mut self.nodes[place.0];
        node.pods += 1;
        let (name, state) = replica.pod(&node.machines[place.1].name, self.api.second(time), &mut self.random);
        Pod { place, object: self.api.object(&replica.namespace, &name, time), state, is_mounted: false }
    }

    fn run(&mut self, pod: &mut Pod, time: f64, change: Change) {
        (pod.state.phase, pod.state.started) = ("Running".into(), true);
        (pod.state.started_micros, pod.state.no_sandbox) = (Some(self.api.second(time)), None);
        self.api.change(time, change, &pod.object, State::Pod(pod.state.clone()));
    }

    /// Its name is the same whenever the volume is on that node.
    fn new_attachment(&mut self, replica: &Replica, place: Place, time: f64) -> Attachment {
        let (volume, node) = (&replica.volume, self.nodes[place.0].machines[place.1].name.clone());
        let object = self.api.object("", &format!("csi-{}-{node}", volume.handle), time);
        (
            object,
            proto::Attachment { driver: volume.driver.into(), node, volume: volume.name.clone(), ..Default::default() },
        )
    }

    fn reveal(&mut self, operation: &'static str, replica: &Replica, node: &str, span: (f64, f64), failures: usize) {
        let (started, seconds) = (span.0, span.1.min(self.api.end) - span.0);
        let (volume, node, failures) = (replica.volume.name.clone(), node.to_owned(), failures as u32);
        let trial = Trial { cluster: replica.cluster, operation, volume, node, started, seconds, failures };
        self.trials.extend((started < self.api.end).then_some(trial));
    }

    /// Its failures, when it is over, and whether it then succeeded.
    fn attempt(&mut self, attempt: Attempt, cut_off: f64) -> (Vec<Failure>, f64, bool) {
        let course = self.troubles.course(&attempt, &self.nodes[attempt.place.0], &mut self.random);
        let end = (attempt.time + course.seconds).min(cut_off);
        (course.failures(attempt.time, end, &mut self.api), end, course.succeeds && end < cut_off)
    }

    fn start(&mut self, life: &mut Life, time: f64, place: Option<Place>, was_drained: bool) -> (f64, Action) {
        let replica = &life.replica;
        let place = place.unwrap_or_else(|| self.schedule(replica, time));
        let (mut pod, evicted) = (self.new_pod(replica, place, time), self.eviction(place, time));
        let change = life.ephemeral.as_ref().map_or(Change::Added, |ephemeral| ephemeral.take_over(&mut pod));
        self.api.change(time, change, &pod.object, State::Pod(pod.state.clone()));
        let (object, node) = (pod.object.clone(), pod.state.node.clone());
        let attempt = |operation, time| Attempt { operation, time, replica, place, was_drained };

        let (mut reached, mut is_well) = (time, true);
        if replica.volume.driver == DISKS && life.attachment.is_none() {
            let mut events = Reporter::new("attachdetach-controller", "Pod", &object);
            let released = life.holder.as_ref().map_or(time, |holder| holder.released.max(time));
            let mut created = released + 0.1;
            if let Some(holder) = life.holder.as_ref().filter(|it| it.place != place && released > time) {
                events.report(time, "FailedAttachVolume", &held(replica, &holder.pod), &mut self.api);
                // Unsure of a holder whose detach has failed, the controller tries the new node anyway.
                created = created.min(holder.doubted.max(time) + 0.1);
                let given_up = self.stop_time(place, evicted, NEVER);
                self.reveal("wait", replica, &node, (time, if released < evicted { released } else { given_up }), 0);
            }
            (reached, is_well) = (evicted, false);
            if released + 0.1 < evicted.min(self.api.end) {
                let attachment = life.attachment.insert(self.new_attachment(replica, place, created));
                self.api.change(created, Change::Added, &attachment.0, State::Attachment(attachment.1.clone()));
                let refusals = Course::REFUSED.failures(created, released - 1.0, &mut self.api);
                self.report(&refusals, attachment, &mut events);
                (reached, is_well) = self.attach(attempt("attach", released + 0.1), evicted, attachment, &mut events);
            }
        }

        let (is_verbose, born) = (!is_odd_one(replica.cluster), self.nodes[place.0].machines[place.1].born);
        let mut kubelet = Kubelet::new(&object, &replica.volume, &node, is_verbose, evicted);
        kubelet.admit(time, reached, &mut self.api);
        if is_well && reached < self.api.end {
            let (from, (failures, end, is_mounted)) = (reached, self.attempt(attempt("mount", reached), evicted));
            kubelet.mount(from, &failures, is_mounted.then_some(end), &mut self.api);
            self.reveal("mount", replica, &node, (from, end), failures.len());
            (reached, pod.is_mounted) = (end, is_mounted);
        }
        // An upgraded kubelet stands for 1.28 and later.
        kubelet.time_out(time, reached, time < self.nodes[place.0].upgraded_at, &mut self.api);

        let mut stop = reached;
        if pod.is_mounted {
            let is_cold = self.random.random_bool(if time - born < 3.0 * HOUR { 0.9 } else { 0.25 });
            let pull = self.random.random_range(4.0..60.0) * if self.random.random_bool(0.08) { 12.0 } else { 1.0 };
            if is_cold {
                kubelet.pull(reached + 0.2, &replica.workload, &mut self.api);
            }
            // As before 1.36, the pod's status shows its sandbox only after the pull.
            let running = reached + 0.3 + if is_cold { pull } else { 0.0 };
            if running < evicted {
                self.run(&mut pod, running, Change::Modified);
            }
            stop = running
                + match replica.controller {
                    Controller::CronJob => self.random.random_range(60.0..600.0),
                    _ => 5.0 + exponential(self.usual_stay(), &mut self.random),
                };
            self.reboot(replica, &mut pod, running..evicted.min(stop));
        }
        life.pod = Some(pod);
        (self.stop_time(place, evicted, stop), Action::Stop(evicted <= stop))
    }

    fn report(&mut self, failures: &[Failure], (object, state): &mut Attachment, events: &mut Reporter) {
        for failure in failures {
            state.attach_error = Some(failure.in_status(&self.api));
            self.api.change(failure.time, Change::Modified, object, State::Attachment(state.clone()));
            let message = format!("AttachVolume.Attach failed for volume \"{}\" : {}", state.volume, failure.error);
            events.report(failure.time, "FailedAttachVolume", &message, &mut self.api);
        }
    }

    /// When it is over, and whether it then succeeded.
    fn attach(
        &mut self,
        attempt: Attempt,
        cut_off: f64,
        attachment: &mut Attachment,
        events: &mut Reporter,
    ) -> (f64, bool) {
        let (failures, end, is_attached) = self.attempt(attempt, cut_off);
        self.report(&failures, attachment, events);
        let (object, state) = attachment;
        if is_attached {
            (state.attached, state.attach_error) = (true, None);
            self.api.change(end, Change::Modified, object, State::Attachment(state.clone()));
            let message = format!("AttachVolume.Attach succeeded for volume \"{}\"", state.volume);
            events.report(end, "SuccessfulAttachVolume", &message, &mut self.api);
        }
        self.reveal("attach", attempt.replica, &state.node, (attempt.time, end), failures.len());
        (end, is_attached)
    }

    fn stop(&mut self, life: &mut Life, time: f64, is_drain: bool) -> (f64, Action) {
        let Some(Pod { place, mut object, mut state, is_mounted }) = life.pod.take() else {
            return (NEVER, Action::Stop(false));
        };
        let (replica, node) = (&life.replica, &mut self.nodes[place.0]);
        node.pods -= 1;
        let machine = &node.machines[place.1];
        let (lost, lost_at) = (machine.loss.filter(|_| time >= machine.until), machine.until);
        let removed = match lost {
            Some(loss) => (lost_at + loss.delays().1 + 40.0).max(time + 1.0),
            None => time + if is_mounted { self.random.random_range(1.0..25.0) } else { 1.0 },
        };
        let is_finished = replica.controller == Controller::CronJob && state.started && !is_drain;
        if is_finished {
            state.phase = "Succeeded".into();
        } else {
            object.deleting_micros = Some(self.api.second(time));
        }
        self.api.change(time, Change::Modified, &object, State::Pod(state.clone()));
        self.api.change(removed, Change::Deleted, &object, State::Pod(state.clone()));

        let next_start = match replica.controller {
            Controller::StatefulSet => removed + 0.2,
            Controller::Deployment => time + 0.2,
            Controller::CronJob => removed + self.usual_stay(),
        };
        let next = (replica.controller != Controller::CronJob).then(|| self.schedule(replica, next_start));
        let stays = next == Some(place) && life.attachment.as_ref().is_some_and(|(_, state)| state.attached);
        if is_mounted && lost.is_none() {
            let kubelet = Kubelet::new(&object, &replica.volume, &state.node, true, NEVER);
            kubelet.unmount(removed - 0.5, !stays && replica.volume.driver == DISKS, &mut self.api);
        }
        if let Some(attachment) = life.attachment.take_if(|_| !stays) {
            let time = removed + lost.map_or(0.1, |_| FORCED_DETACH_AFTER);
            let (doubted, released) =
                self.detach(Attempt { operation: "detach", time, replica, place, was_drained: false }, attachment);
            life.holder = Some(Holder { place, pod: object.name, doubted, released });
        }
        self.delete_claim(life, removed);
        (next_start, Action::Start(next, is_drain))
    }

    /// When it first failed, and when the node has let go.
    fn detach(&mut self, attempt: Attempt, (mut object, mut state): Attachment) -> (f64, f64) {
        object.deleting_micros = Some(self.api.second(attempt.time));
        self.api.change(attempt.time, Change::Modified, &object, State::Attachment(state.clone()));
        let (mut failures, end, _) = self.attempt(attempt, NEVER);
        // No event tells of them, and a status does not tell two in one second apart.
        failures.dedup_by_key(|failure| self.api.second(failure.time));
        for failure in &failures {
            state.detach_error = Some(failure.in_status(&self.api));
            self.api.change(failure.time, Change::Modified, &object, State::Attachment(state.clone()));
        }
        self.reveal("detach", attempt.replica, &state.node, (attempt.time, end), failures.len());
        (state.attached, state.detach_error) = (false, None);
        self.api.change(end, Change::Deleted, &object, State::Attachment(state));
        (failures.first().map_or(NEVER, |it| it.time), end)
    }
}

fn held(replica: &Replica, last_pod: &str) -> String {
    let opening = if replica.cluster % 2 == 1 { "Waiting for detach" } else { "Multi-Attach error" };
    let reason = match replica.controller {
        Controller::Deployment => format!("Volume is already used by pod(s) {last_pod}"),
        _ => "Volume is already exclusively attached to one node and can't be attached to another".to_owned(),
    };
    format!("{opening} for volume \"{}\" {reason}", replica.volume.name)
}
