//! What a kubelet logs and reports about one pod's volumes, the routine included.

use mountwatch_proto::{Attribute, LogLine, Object, record::Body};

use crate::api::{Api, Reporter};
use crate::faults::Failure;
use crate::recorder::{BACKOFF_CAP, tries};
use crate::tenants::Volume;

/// The kubelet waits 2m3s for a pod's volumes, and then backs off from the pod.
const FIRST_TIMEOUT: f64 = 123.0;
const TIMEOUT_EVERY: f64 = 135.0;

pub(crate) struct Kubelet<'a> {
    events: Reporter<'a>,
    node: &'a str,
    /// At `-v=2`, as opposed to 0.
    is_verbose: bool,
    /// The claim's volume and the config map, each by its name and unique name.
    data: [String; 2],
    config: [String; 2],
    /// It says nothing from here on.
    until: f64,
}

impl<'a> Kubelet<'a> {
    pub(crate) fn new(pod: &'a Object, volume: &Volume, node: &'a str, is_verbose: bool, until: f64) -> Self {
        let data = [volume.name.clone(), format!("kubernetes.io/csi/{}^{}", volume.driver, volume.handle)];
        let config = ["config".to_owned(), format!("kubernetes.io/configmap/{}-config", pod.uid)];
        Self { events: Reporter::of_kubelet(pod, node), node, is_verbose, data, config, until }
    }

    fn log(&self, time: f64, caller: &str, message: String, pairs: &[(&str, &str)], api: &mut Api) {
        let line = LogLine {
            message,
            attributes: pairs.iter().map(|&(key, value)| Attribute { key: key.into(), value: value.into() }).collect(),
            caller: caller.into(),
            host: self.node.into(),
            component: "kubelet".into(),
            error: caller.starts_with("nested") || caller.starts_with("pod_workers"),
            quoted: false,
        };
        if time < self.until.min(api.end) {
            api.send(time, api.epoch * 1_000_000 + (time * 1e6) as i64, Body::Log(line));
        }
    }

    fn pod_name(&self) -> String {
        format!("{}/{}", self.events.subject.namespace, self.events.subject.name)
    }

    fn about(&self, step: &str, [name, unique]: &[String; 2]) -> String {
        let Object { name: pod, uid, .. } = self.events.subject;
        format!("{step} for volume \"{name}\" (UniqueName: \"{unique}\") pod \"{pod}\" (UID: \"{uid}\")")
    }

    fn note(&self, time: f64, step: &str, volume: &[String; 2], api: &mut Api) {
        self.log(time, "reconciler_common.go:251", self.about(step, volume), &[("pod", &self.pod_name())], api);
    }

    fn back_off(&self, time: f64, wait: f64, error: &str, api: &mut Api) {
        let backoff = match wait as u32 {
            0 => "500ms".to_owned(),
            seconds @ ..60 => format!("{seconds}s"),
            seconds => format!("{}m{}s", seconds / 60, seconds % 60),
        };
        let until = jiff::Timestamp::from_microsecond(api.epoch * 1_000_000 + ((time + wait) * 1e6) as i64);
        let message = format!(
            "Operation for \"{{volumeName:{} podName: nodeName:}}\" failed. \
             No retries permitted until {} +0000 UTC (durationBeforeRetry {backoff}). Error: {error}",
            self.data[1],
            until.expect("it is near the present").strftime("%F %T%.6f"),
        );
        self.log(time, "nestedpendingoperations.go:348", message, &[], api);
    }

    /// Mounts the config map, and asks for the disk until it is there. It complains meanwhile even if all is well.
    pub(crate) fn admit(&self, time: f64, attached: f64, api: &mut Api) {
        for volume in [&self.data, &self.config] {
            self.note(time + 0.02, "operationExecutor.VerifyControllerAttachedVolume started", volume, api);
        }
        if self.is_verbose {
            self.note(time + 0.04, "MountVolume.SetUp succeeded", &self.config, api);
        }
        for (time, wait) in tries(time + 0.3, attached.min(api.end), BACKOFF_CAP) {
            self.back_off(time, wait, &self.about("Volume not attached according to node status", &self.data), api);
        }
    }

    pub(crate) fn mount(&mut self, from: f64, failures: &[Failure], mounted: Option<f64>, api: &mut Api) {
        if self.is_verbose {
            self.note(from, "operationExecutor.MountVolume started", &self.data, api);
        }
        for Failure { time, wait, error } in failures {
            let message = format!("MountVolume.SetUp failed for volume \"{}\" : {error}", self.data[0]);
            self.events.report(*time, "FailedMount", &message, api);
            self.back_off(
                *time,
                *wait,
                &format!("{} : {error}", self.about("MountVolume.SetUp failed", &self.data)),
                api,
            );
        }
        if let Some(time) = mounted.filter(|_| self.is_verbose) {
            self.note(time, "MountVolume.SetUp succeeded", &self.data, api);
        }
    }

    /// Up to 1.27 a timeout is an event as well as a line.
    pub(crate) fn time_out(&mut self, from: f64, until: f64, is_event: bool, api: &mut Api) {
        let (error, until) =
            ("unmounted volumes=[data], unattached volumes=[data]", until.min(self.until).min(api.end));
        let times = (0..).map(|round| from + FIRST_TIMEOUT + TIMEOUT_EVERY * f64::from(round));
        for time in times.take_while(|&time| time < until) {
            let (logged, pod) = (format!("{error}: context deadline exceeded"), self.pod_name());
            let pairs = [("err", &*logged), ("pod", &pod), ("podUID", &self.events.subject.uid)];
            self.log(time, "pod_workers.go:1301", "Error syncing pod, skipping".into(), &pairs, api);
            if is_event {
                let message =
                    format!("Unable to attach or mount volumes: {error}: timed out waiting for the condition");
                self.events.report(time, "FailedMount", &message, api);
            }
        }
    }

    pub(crate) fn pull(&mut self, time: f64, workload: &str, api: &mut Api) {
        self.events.report(time, "Pulling", &format!("Pulling image \"registry.example/{workload}:3\""), api);
    }

    pub(crate) fn unmount(&self, time: f64, is_last_user: bool, api: &mut Api) {
        let uid = &self.events.subject.uid;
        for (outer, [name, unique]) in [("config", &self.config), ("data", &self.data)] {
            let torn_down = format!(
                "UnmountVolume.TearDown succeeded for volume \"{unique}\" (OuterVolumeSpecName: \"{outer}\") \
                 pod \"{uid}\" (UID: \"{uid}\"). InnerVolumeSpecName \"{name}\"."
            );
            self.log(time, "operation_generator.go:781", torn_down, &[], api);
            if is_last_user || outer == "config" {
                let node = self.node;
                let detached = format!(
                    "Volume detached for volume \"{name}\" (UniqueName: \"{unique}\") on node \"{node}\" DevicePath \"\""
                );
                self.log(time + 0.1, "reconciler_common.go:299", detached, &[], api);
            }
        }
    }
}
