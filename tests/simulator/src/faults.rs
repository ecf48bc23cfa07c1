//! What goes wrong in a simulated fleet.

use mountwatch_proto::AttachmentError;
use rand::RngExt;

use crate::api::Api;
use crate::nodes::{Node, ZONES};
use crate::recorder::{BACKOFF_CAP, tries};
use crate::tenants::Replica;
use crate::{Fleet, HOUR, Random, cluster_name};

const CONFLICT: &str = "rpc error: code = Internal desc = operation error EC2: AttachVolume, StatusCode: 400, RequestID: {id}, api error VolumeInUse: the volume is already attached to an instance";
pub(super) const THROTTLED: &str = "rpc error: code = Internal desc = operation error EC2: AttachVolume, StatusCode: 503, RequestID: {id}, api error RequestLimitExceeded: Request limit exceeded.";
const TIMEOUT: &str = "rpc error: code = DeadlineExceeded desc = context deadline exceeded";

#[derive(Clone, Copy)]
pub enum Effect {
    /// Fails with this error until someone deletes the pod or mends the detach, within the hour.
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

/// A provisioning, attach, mount or detach that is about to begin.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) operation: &'static str,
    pub(crate) time: f64,
    pub(crate) replica: &'a Replica,
    pub(crate) place: (usize, usize),
    /// The cloud may not yet have noticed that the drained node let go.
    pub(crate) was_drained: bool,
}

/// How one attempt goes.
#[derive(Clone, Copy)]
pub(crate) struct Course {
    /// With `{id}` where a request id goes.
    error: Option<&'static str>,
    pub(crate) seconds: f64,
    pub(crate) succeeds: bool,
    /// The longest wait between tries.
    backoff_cap: f64,
}

pub(crate) struct Failure {
    pub(crate) time: f64,
    /// Until the next try.
    pub(crate) wait: f64,
    pub(crate) error: String,
}

impl Course {
    /// An attach while another node has the disk.
    pub(crate) const REFUSED: Self =
        Self { error: Some(CONFLICT), seconds: f64::INFINITY, succeeds: false, backoff_cap: BACKOFF_CAP };

    pub(crate) fn failures(self, from: f64, until: f64, api: &mut Api) -> Vec<Failure> {
        let Some(error) = self.error else { return Vec::new() };
        let tried = tries(from + 1.0, (until - 1.0).min(api.end), self.backoff_cap);
        tried.map(|(time, wait)| Failure { time, wait, error: error.replace("{id}", &api.uid()) }).collect()
    }
}

impl Failure {
    pub(crate) fn in_status(&self, api: &Api) -> AttachmentError {
        AttachmentError { time_micros: Some(api.second(self.time)), message: self.error.clone() }
    }
}

/// Decides how each attempt goes.
pub(crate) struct Troubles<'f> {
    fleet: &'f Fleet,
    /// How many volumes each fault has struck.
    hits: Vec<usize>,
    /// When each cluster's bursts of throttling begin.
    bursts: Vec<Vec<f64>>,
}

impl<'f> Troubles<'f> {
    pub(crate) fn new(fleet: &'f Fleet, random: &mut Random) -> Self {
        let mut bursts = vec![Vec::new(); fleet.clusters];
        for _ in 0..fleet.clusters * fleet.hours as usize / 24 {
            bursts[random.random_range(0..fleet.clusters)].push(random.random_range(0.0..fleet.end()));
        }
        Self { fleet, hits: vec![0; fleet.faults.len()], bursts }
    }

    pub(crate) fn course(&mut self, attempt: &Attempt, node: &Node, random: &mut Random) -> Course {
        let (fleet, Attempt { operation, time, replica, place, .. }) = (self.fleet, *attempt);
        let holds = |(column, value): &(&str, String)| {
            value
                == match *column {
                    "cluster" => return *value == cluster_name(node.cluster),
                    "size_band" => return value == ">=1Ti" && replica.volume.gibibytes >= 1024,
                    "zone" => ZONES[node.zone],
                    "instance_type" => node.instance_type,
                    "node" => &node.machines[place.1].name,
                    "workload" => &replica.workload,
                    "driver" => replica.volume.driver,
                    "storage_class" => replica.volume.storage_class,
                    component => node.version(component, time, fleet.rollout.as_ref()),
                }
        };
        let usual = if operation == "mount" { 1.0 } else { 3.0 } * random.random_range(0.0..1.3f64).exp();
        let effect = fleet.faults.iter().zip(&mut self.hits).find_map(|(fault, hits)| {
            let applies =
                fault.operation == operation && fault.hours.contains(&(time / HOUR)) && *hits < fault.most_volumes;
            let strikes = applies && fault.slice.iter().all(holds) && random.random_bool(fault.share);
            *hits += usize::from(strikes);
            strikes.then_some(fault.effect)
        });
        let is_throttled = self.bursts[node.cluster].iter().any(|&from| (from..from + 600.0).contains(&time));
        let effect = effect.or_else(|| fleet.noise.then(|| noise(attempt, node, is_throttled, random))?);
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

fn noise(attempt: &Attempt, node: &Node, is_throttled: bool, random: &mut Random) -> Option<Effect> {
    // Some workloads and machine types are several times as troublesome as others.
    let proneness = [0.4, 1.0, 2.5][attempt.replica.workload.len() % 3]
        * if node.instance_type == "c7g.xlarge" { 1.8 } else { 1.0 };
    let is_attach = attempt.operation == "attach";
    if attempt.operation == "detach" {
        random.random_bool(0.005).then_some(Effect::Stumbles(TIMEOUT))
    } else if (node.sick.0..node.sick.1).contains(&attempt.time) || random.random_bool(0.002 * proneness) {
        Some(Effect::Breaks(TIMEOUT))
    } else if is_attach && is_throttled && random.random_bool(0.6) {
        Some(Effect::Stumbles(THROTTLED))
    } else if is_attach && attempt.was_drained && random.random_bool(0.15) {
        Some(Effect::Stumbles(CONFLICT))
    } else {
        random.random_bool(0.015 * proneness).then_some(Effect::Stumbles(if is_attach { CONFLICT } else { TIMEOUT }))
    }
}
