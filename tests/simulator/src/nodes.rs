//! The fleet's machines: where they are, what they run, and when they are drained or lost.

use mountwatch_proto::{self as proto, object::State};
use rand::RngExt;

use crate::api::{Api, Change};
use crate::{DAY, DISKS, Fleet, HOUR, LONG_AGO, Random, node_name};

pub(crate) const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];
const TYPES: [&str; 4] = ["m6i.xlarge", "m6i.4xlarge", "r6i.2xlarge", "c7g.xlarge"];
/// The node controller notices a silent node after this long.
const NOTICED_AFTER: f64 = 50.0;

#[derive(Clone)]
pub struct Rollout {
    /// The `episodes` columns whose versions change, each with the version that it gets.
    pub versions: Vec<(&'static str, &'static str)>,
    pub from_hour: f64,
    pub hours: f64,
    pub replaces_nodes: bool,
}

impl Rollout {
    /// A component with a version that is newer than any in the fleet.
    pub const fn upgrade(component: &'static str) -> (&'static str, &'static str) {
        let version = match component.as_bytes() {
            b"kubelet_version" => "v1.34.1",
            b"kernel_version" => "6.12.40",
            b"os_image" => "Amazon Linux 2023.9",
            b"runtime_version" => "containerd://2.1.4",
            _ => "v1.48.0",
        };
        (component, version)
    }
}

/// Every third cluster runs other software than the rest.
pub(crate) fn is_odd_one(cluster: usize) -> bool {
    cluster % 3 == 2
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// As a spot machine: its Node is soon deleted, and its pods with it.
    Reclaimed,
    /// It stops answering. Its pods are evicted after five minutes, and terminate until its Node is deleted.
    Silenced,
}

impl Loss {
    /// How long after the loss its pods are asked to stop, and its Node is deleted.
    pub(crate) fn delays(self) -> (f64, f64) {
        match self {
            Self::Reclaimed => (100.0, 60.0),
            Self::Silenced => (NOTICED_AFTER + 300.0, 480.0),
        }
    }
}

pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) born: f64,
    /// When it is replaced or lost.
    pub(crate) until: f64,
    pub(crate) loss: Option<Loss>,
}

/// A place in a cluster, and the machines that have it in turn.
pub(crate) struct Node {
    pub(crate) cluster: usize,
    pub(crate) zone: usize,
    pub(crate) instance_type: &'static str,
    /// A third of the nodes run an older kernel throughout.
    old_kernel: bool,
    pub(crate) upgraded_at: f64,
    /// Everything on it fails during this time.
    pub(crate) sick: (f64, f64),
    pub(crate) reboots_at: Option<f64>,
    pub(crate) machines: Vec<Machine>,
    pub(crate) pods: u32,
}

impl Node {
    pub(crate) fn new(fleet: &Fleet, index: usize, random: &mut Random) -> Self {
        let (cluster, place) = (index % fleet.clusters, index / fleet.clusters);
        // Clusters are upgraded in overlapping waves, and their nodes in random order.
        let progress = (cluster as f64 + 3.0 * random.random::<f64>()) / (fleet.clusters as f64 + 2.0);
        let rollout = fleet.rollout.as_ref();
        let upgraded_at = rollout.map_or(f64::INFINITY, |it| (it.from_hour + it.hours * progress) * HOUR);
        let loss = if random.random_bool(0.7) { Loss::Reclaimed } else { Loss::Silenced };
        let lost = (exponential(DAY / fleet.lost_per_day, random), Some(loss));
        let replaced = rollout.filter(|it| it.replaces_nodes).map(|_| (upgraded_at, None));
        let mut ends: Vec<_> = replaced.into_iter().chain([lost]).filter(|end| end.0 < fleet.end()).collect();
        ends.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (mut machines, mut born) = (Vec::new(), LONG_AGO);
        for (generation, (until, loss)) in ends.into_iter().chain([(f64::INFINITY, None)]).enumerate() {
            machines.push(Machine {
                name: node_name(cluster, place) + ["", "-b", "-c"][generation],
                born,
                until,
                loss,
            });
            born = until;
        }
        let sick_from = random.random_range(0.0..1000.0 * DAY);
        Self {
            cluster,
            zone: place % 3,
            instance_type: TYPES[place / 3 % 4],
            old_kernel: random.random_bool(1.0 / 3.0),
            upgraded_at,
            sick: (sick_from, sick_from + random.random_range(1.0..12.0) * HOUR),
            reboots_at: (fleet.reboots_per_day > 0.0).then(|| exponential(DAY / fleet.reboots_per_day, random)),
            machines,
            pods: 0,
        }
    }

    pub(crate) fn machine_at(&self, time: f64) -> usize {
        self.machines.iter().rposition(|machine| machine.born <= time).unwrap_or(0)
    }

    pub(crate) fn version(&self, component: &str, time: f64, rollout: Option<&Rollout>) -> &'static str {
        let mut rolled_out = rollout.into_iter().flat_map(|it| &it.versions).filter(|_| time >= self.upgraded_at);
        if let Some((_, version)) = rolled_out.find(|it| it.0 == component) {
            return version;
        }
        let [usual, odd] = match component {
            "kernel_version" if self.old_kernel => ["5.10.230"; 2],
            "kernel_version" => ["6.1.141", "6.1.128"],
            "kubelet_version" => ["v1.33.5", "v1.32.9"],
            "os_image" => ["Amazon Linux 2023.8", "Amazon Linux 2"],
            "runtime_version" => ["containerd://1.7.27", "containerd://1.7.24"],
            _ => ["v1.47.2", "v1.44.0"],
        };
        if is_odd_one(self.cluster) { odd } else { usual }
    }

    /// Writes all that will happen to its Nodes and their CSI plugins.
    pub(crate) fn write(&self, rollout: Option<&Rollout>, api: &mut Api) {
        for machine in &self.machines {
            let object = api.object("", &machine.name, machine.born);
            let upgrade = Some(self.upgraded_at).filter(|&time| machine.born < time && time < machine.until);
            let mut state = proto::Node::default();
            for (time, change) in
                [(machine.born, Change::Added)].into_iter().chain(upgrade.map(|it| (it, Change::Modified)))
            {
                let version = |component| self.version(component, time, rollout).to_owned();
                let labels = [
                    ("topology.kubernetes.io/region", "eu-west-1"),
                    ("topology.kubernetes.io/zone", ZONES[self.zone]),
                    ("node.kubernetes.io/instance-type", self.instance_type),
                ];
                state = proto::Node {
                    labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
                    kubelet_version: version("kubelet_version"),
                    kernel_version: version("kernel_version"),
                    os_image: version("os_image"),
                    runtime_version: version("runtime_version"),
                    ready: "True".into(),
                    ready_since_micros: Some(api.second(time)),
                    taints: Vec::new(),
                    admission: Some(proto::Admission::default()),
                };
                api.change(time, change, &object, State::Node(state.clone()));
                let image = format!("registry.example/ebs-plugin:{}", version("driver_version"));
                let csi_plugin = Some(proto::CsiPlugin { driver: DISKS.into(), image, ..Default::default() });
                let (node, phase) = (machine.name.clone(), "Running".into());
                let plugin = api.object("", &format!("ebs-node-{}-{}", machine.name, change as u8), time);
                let pod = proto::Pod { node, phase, started: true, csi_plugin, ..Default::default() };
                api.change(time, Change::Added, &plugin, State::Pod(pod));
            }
            if machine.loss.is_some() {
                let noticed = machine.until + NOTICED_AFTER;
                (state.ready, state.ready_since_micros) = ("Unknown".into(), Some(api.second(noticed)));
                let taint = proto::Taint { key: "node.kubernetes.io/unreachable".into(), ..Default::default() };
                state.taints.push(taint.key.clone());
                state.admission.get_or_insert_default().taints.push(taint);
                api.change(noticed, Change::Modified, &object, State::Node(state.clone()));
            }
            let deleted = machine.until + machine.loss.map_or(300.0, |loss| loss.delays().1);
            api.change(deleted, Change::Deleted, &object, State::Node(state));
        }
    }
}

pub(crate) fn exponential(mean: f64, random: &mut Random) -> f64 {
    -mean * random.random_range(f64::EPSILON..1.0).ln()
}
