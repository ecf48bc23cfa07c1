//! A seeded fleet that writes what Kubernetes would, and knows the truth.

mod as_text;
mod faults;
mod recorder;
mod scenarios;
mod timeline;
mod writer;

use std::path::Path;

use mountwatch_proto::record::Body;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

pub use self::as_text::as_text;
pub use self::faults::{Effect, Fault, Rollout};
pub use self::scenarios::{SCENARIOS, Scenario, example, healthy};
pub use self::timeline::Sent;
use self::timeline::Timeline;
use self::writer::Writer;
use crate::product::{Run, mountwatch};

/// 2026-03-02 00:00 UTC.
pub const EPOCH: i64 = 1_772_409_600;
pub const HOUR: f64 = 3600.0;

const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];
const TYPES: [&str; 4] = ["m6i.xlarge", "m6i.4xlarge", "r6i.2xlarge", "c7g.xlarge"];
const APPS: [&str; 12] =
    ["orders", "search", "billing", "ledger", "queue", "metrics", "cache", "media", "chat", "maps", "index", "audit"];
const ROLES: [&str; 5] = ["db", "store", "worker", "log", "api"];
pub const DISKS: &str = "ebs.csi.aws.com";
pub const FILES: &str = "efs.csi.aws.com";

#[derive(Clone)]
pub struct Fleet {
    pub seed: u64,
    /// Times in the simulator are seconds after this Unix time.
    pub epoch: i64,
    pub clusters: usize,
    pub nodes: usize,
    pub hours: f64,
    /// Pods with a volume that start on each node in a day, drains aside.
    pub starts_per_day: f64,
    /// Brief failures, rare stuck volumes, sick nodes and bursts of throttling, as any fleet has.
    pub noise: bool,
    pub rollout: Option<Rollout>,
    pub faults: Vec<Fault>,
}

#[derive(Clone)]
struct Node {
    name: String,
    cluster: usize,
    zone: &'static str,
    instance_type: &'static str,
    /// A third of the nodes run an older kernel throughout.
    old_kernel: bool,
    upgraded_at: f64,
    /// Everything on it fails during this time.
    sick: (f64, f64),
}

/// One pod's start.
struct Start<'a> {
    serial: usize,
    time: f64,
    node: &'a Node,
    node_name: String,
    workload: String,
    driver: &'static str,
    storage_class: &'static str,
    gibibytes: u32,
    is_upgraded: bool,
    /// Its volume may still be attached to the node that it was drained from.
    was_drained: bool,
}

/// How one attach or mount goes.
#[derive(Clone, Copy)]
struct Course {
    /// With `{id}` where a request id goes.
    error: Option<&'static str>,
    seconds: f64,
    succeeds: bool,
    /// The longest wait between tries.
    backoff_cap: f64,
}

/// What truly happened in one attach or mount.
pub struct Trial {
    pub cluster: usize,
    pub operation: &'static str,
    pub pod: String,
    pub started: f64,
    pub failures: u32,
}

pub struct Simulation {
    /// Each cluster's watch and log.
    files: Vec<[String; 2]>,
    pub trials: Vec<Trial>,
}

pub fn cluster_name(index: usize) -> String {
    format!("prod-{index}")
}

pub fn node_name(cluster: usize, place: usize) -> String {
    format!("node-{cluster}-{place}")
}

pub fn timestamp(seconds: f64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(EPOCH * 1_000_000 + (seconds * 1e6) as i64)
        .expect("simulated times are near the present")
}

impl Fleet {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            epoch: EPOCH,
            clusters: 1,
            nodes: 60,
            hours: 6.0,
            starts_per_day: 12.0,
            noise: true,
            rollout: None,
            faults: Vec::new(),
        }
    }

    pub fn simulate(&self) -> Simulation {
        let (mut files, mut trials) = (vec![<[String; 2]>::default(); self.clusters], Vec::new());
        let write = |Sent { cluster, record, .. }| {
            files[cluster][usize::from(matches!(record.body, Some(Body::Log(_))))].extend([&as_text(&record), "\n"]);
        };
        self.stream(write, |trial| trials.push(trial));
        Simulation { files, trials }
    }

    /// Hands on the records in the order of time, and keeps none.
    pub fn stream(&self, mut send: impl FnMut(Sent), mut reveal: impl FnMut(Trial)) {
        let mut random = Random::seed_from_u64(self.seed);
        let end = self.hours * HOUR;
        let nodes: Vec<_> = (0..self.nodes).map(|index| self.node(index, &mut random)).collect();
        let (mut timeline, epoch) = (Timeline::default(), self.epoch);
        for node in &nodes {
            Writer { timeline: &mut timeline, cluster: node.cluster, epoch, end }.node(node, self.rollout.as_ref());
        }

        let routine = (self.nodes as f64 * self.starts_per_day * self.hours / 24.0) as usize;
        let mut starts: Vec<_> =
            (0..routine).map(|_| (random.random_range(0.0..end), random.random_range(0..self.nodes), false)).collect();
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.upgraded_at < end) {
            // Half of a drained node's pods come back to it or its replacement, and half go elsewhere in its cluster.
            let elsewhere =
                |random: &mut Random| random.random_range(0..self.nodes / self.clusters) * self.clusters + node.cluster;
            let targets = [index, index, elsewhere(&mut random), elsewhere(&mut random)];
            starts.extend(targets.map(|target| (node.upgraded_at + random.random_range(5.0..120.0), target, true)));
        }
        starts.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut bursts = vec![Vec::new(); self.clusters];
        for _ in 0..self.clusters * self.hours as usize / 24 {
            let cluster = random.random_range(0..self.clusters);
            bursts[cluster].push(random.random_range(0.0..end));
        }

        let mut hits = vec![0; self.faults.len()];
        for (serial, (time, index, was_drained)) in starts.into_iter().enumerate().filter(|(_, start)| start.0 < end) {
            let start = self.start(serial, time, &nodes[index], was_drained, &mut random);
            let is_throttled = bursts[start.node.cluster].iter().any(|&from| (from..from + 600.0).contains(&time));
            let mut course = |operation| self.course(operation, &start, is_throttled, &mut hits, &mut random);
            let (attach, mount) = ((start.driver == DISKS).then(|| course("attach")), course("mount"));
            let mut writer = Writer { timeline: &mut timeline, cluster: start.node.cluster, epoch, end };
            writer.pod(&start, attach, mount).into_iter().for_each(&mut reveal);
            // A pod's volume is made a second before it.
            timeline.take_before(time - 1.0).for_each(&mut send);
        }
        timeline.take_before(f64::INFINITY).for_each(send);
    }

    fn node(&self, index: usize, random: &mut Random) -> Node {
        let (cluster, place) = (index % self.clusters, index / self.clusters);
        // Clusters are upgraded in overlapping waves, and their nodes in random order.
        let progress = (cluster as f64 + 3.0 * random.random::<f64>()) / (self.clusters as f64 + 2.0);
        let sick_from = random.random_range(0.0..1000.0 * 24.0 * HOUR);
        Node {
            name: node_name(cluster, place),
            cluster,
            zone: ZONES[place % 3],
            instance_type: TYPES[place / 3 % 4],
            old_kernel: random.random_bool(1.0 / 3.0),
            upgraded_at: self.rollout.as_ref().map_or(f64::INFINITY, |it| (it.from_hour + it.hours * progress) * HOUR),
            sick: (sick_from, sick_from + random.random_range(1.0..12.0) * HOUR),
        }
    }

    fn start<'a>(&self, serial: usize, time: f64, node: &'a Node, was_drained: bool, random: &mut Random) -> Start<'a> {
        // A few workloads start most of the pods.
        let workload = (random.random::<f64>().powi(2) * 60.0) as usize;
        let is_upgraded = time >= node.upgraded_at;
        let (driver, storage_class) =
            [(DISKS, "gp3"), (DISKS, "gp3"), (DISKS, "io2"), (FILES, "shared")][workload % 7 % 4];
        Start {
            serial,
            time,
            node,
            node_name: node.name_when(is_upgraded, self.rollout.as_ref()),
            workload: format!("{}-{}", APPS[workload % 12], ROLES[workload % 5]),
            driver,
            storage_class,
            gibibytes: [5, 20, 50, 200, 500, 2048][random.random_range(0..6)],
            is_upgraded,
            was_drained,
        }
    }
}

impl Node {
    fn name_when(&self, is_upgraded: bool, rollout: Option<&Rollout>) -> String {
        if is_upgraded && rollout.is_some_and(|it| it.replaces_nodes) {
            format!("{}-new", self.name)
        } else {
            self.name.clone()
        }
    }
}

impl Simulation {
    /// Writes `CLUSTER/watch.json` and `CLUSTER/kubelet.log` for each cluster.
    pub fn write(&self, folder: &Path) -> std::io::Result<()> {
        for (index, [watch, log]) in self.files.iter().enumerate() {
            let folder = folder.join(cluster_name(index));
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join("watch.json"), watch)?;
            std::fs::write(folder.join("kubelet.log"), log)?;
        }
        Ok(())
    }

    /// Makes a store of the records, with no episodes derived yet.
    pub fn import(&self, store: &Path) {
        let folder = crate::services::scratch();
        self.write(folder.path()).expect("the files can be written");
        for cluster in (0..self.files.len()).map(cluster_name) {
            mountwatch(["import", "--records-only", "--cluster", &cluster, "--store"])
                .arg(store)
                .arg(folder.path().join(&cluster))
                .text();
        }
    }
}
