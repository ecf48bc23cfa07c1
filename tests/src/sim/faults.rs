//! What goes wrong in a simulated fleet.

use rand::RngExt;

use super::{Course, Fleet, HOUR, Node, Random, Start, cluster_name};

const CONFLICT: &str = "rpc error: code = Internal desc = operation error EC2: AttachVolume, StatusCode: 400, RequestID: {id}, api error VolumeInUse: the volume is already attached to an instance";
pub(super) const THROTTLED: &str = "rpc error: code = Internal desc = operation error EC2: AttachVolume, StatusCode: 503, RequestID: {id}, api error RequestLimitExceeded: Request limit exceeded.";
const TIMEOUT: &str = "rpc error: code = DeadlineExceeded desc = context deadline exceeded";
const BACKOFF_CAP: f64 = 122.0;

#[derive(Clone)]
pub struct Rollout {
    /// The `episodes` columns whose versions change.
    pub components: Vec<&'static str>,
    pub from_hour: f64,
    pub hours: f64,
    pub replaces_nodes: bool,
}

impl Rollout {
    pub fn new_version(component: &str) -> &'static str {
        match component {
            "kubelet_version" => "v1.34.1",
            "kernel_version" => "6.12.40",
            "os_image" => "Amazon Linux 2023.9",
            "runtime_version" => "containerd://2.1.4",
            _ => "v1.48.0",
        }
    }
}

impl Node {
    pub(super) fn version(&self, component: &str, is_upgraded: bool, rollout: Option<&Rollout>) -> &'static str {
        match component {
            _ if is_upgraded && rollout.is_some_and(|it| it.components.contains(&component)) => {
                Rollout::new_version(component)
            }
            "kubelet_version" => "v1.33.5",
            "kernel_version" if self.old_kernel => "5.10.230",
            "kernel_version" => "6.1.141",
            "os_image" => "Amazon Linux 2023.8",
            "runtime_version" => "containerd://1.7.27",
            _ => "v1.47.2",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Fails with this error until someone deletes the pod, within the hour.
    Breaks(&'static str),
    /// Fails for good.
    Sticks(&'static str),
    /// Fails every two seconds for good.
    Spins(&'static str),
    /// Fails a few times, then succeeds.
    Stumbles(&'static str),
    /// Says nothing until someone deletes the pod.
    Hangs,
    /// Takes ten times as long.
    Slows,
}

#[derive(Clone)]
pub struct Fault {
    pub operation: &'static str,
    /// The `episodes` columns and values that it strikes.
    pub slice: Vec<(&'static str, String)>,
    pub effect: Effect,
    pub share: f64,
    pub hours: std::ops::Range<f64>,
    pub most_volumes: usize,
}

impl Fault {
    pub fn new(operation: &'static str, slice: &[(&'static str, &str)], effect: Effect, share: f64) -> Self {
        let slice = slice.iter().map(|(column, value)| (*column, (*value).to_owned())).collect();
        Self { operation, slice, effect, share, hours: 0.0..f64::INFINITY, most_volumes: usize::MAX }
    }

    pub fn from_hour(self, hour: f64) -> Self {
        Self { hours: hour..f64::INFINITY, ..self }
    }
}

impl Fleet {
    fn holds(&self, (column, value): &(&str, String), start: &Start) -> bool {
        value
            == match *column {
                "cluster" => return *value == cluster_name(start.node.cluster),
                "size_band" => return value == ">=1Ti" && start.gibibytes >= 1024,
                "zone" => start.node.zone,
                "instance_type" => start.node.instance_type,
                "node" => &start.node_name,
                "workload" => &start.workload,
                "driver" => start.driver,
                "storage_class" => start.storage_class,
                component => start.node.version(component, start.is_upgraded, self.rollout.as_ref()),
            }
    }

    /// `hits` counts the volumes that each fault has struck.
    pub(super) fn course(
        &self,
        operation: &str,
        start: &Start,
        is_throttled: bool,
        hits: &mut [usize],
        random: &mut Random,
    ) -> Course {
        let usual = if operation == "attach" { 3.0 } else { 1.0 } * random.random_range(0.0..1.3f64).exp();
        let effect = self.faults.iter().zip(hits).find_map(|(fault, hits)| {
            let applies = fault.operation == operation
                && fault.hours.contains(&(start.time / HOUR))
                && *hits < fault.most_volumes;
            let strikes =
                applies && fault.slice.iter().all(|term| self.holds(term, start)) && random.random_bool(fault.share);
            *hits += usize::from(strikes);
            strikes.then_some(fault.effect)
        });
        let effect = effect.or_else(|| self.noise.then(|| noise(operation, start, is_throttled, random))?);
        let until_deleted = random.random_range(900.0..3600.0);
        let course = |error, seconds, succeeds| Course { error, seconds, succeeds, backoff_cap: BACKOFF_CAP };
        match effect {
            None => course(None, usual, true),
            Some(Effect::Slows) => course(None, 10.0 * usual, true),
            Some(Effect::Hangs) => course(None, until_deleted, false),
            Some(Effect::Stumbles(error)) => course(Some(error), random.random_range(3.0..70.0), true),
            Some(Effect::Breaks(error)) => course(Some(error), until_deleted, false),
            Some(Effect::Sticks(error)) => course(Some(error), f64::INFINITY, false),
            Some(Effect::Spins(error)) => Course { backoff_cap: 2.0, ..course(Some(error), f64::INFINITY, false) },
        }
    }
}

fn noise(operation: &str, start: &Start, is_throttled: bool, random: &mut Random) -> Option<Effect> {
    // Some workloads and machine types are several times as troublesome as others.
    let proneness =
        [0.4, 1.0, 2.5][start.workload.len() % 3] * if start.node.instance_type == "c7g.xlarge" { 1.8 } else { 1.0 };
    let is_attach = operation == "attach";
    if (start.node.sick.0..start.node.sick.1).contains(&start.time) || random.random_bool(0.002 * proneness) {
        Some(Effect::Breaks(TIMEOUT))
    } else if is_attach && is_throttled && random.random_bool(0.6) {
        Some(Effect::Stumbles(THROTTLED))
    } else if is_attach && start.was_drained && random.random_bool(0.15) {
        Some(Effect::Stumbles(CONFLICT))
    } else {
        random.random_bool(0.015 * proneness).then_some(Effect::Stumbles(if is_attach { CONFLICT } else { TIMEOUT }))
    }
}
