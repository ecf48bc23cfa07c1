//! Writes one cluster as a watch of the API server and the kubelets' syslog would show it.

use std::path::Path;

use serde_json::{Value, json};

use super::recorder::{Recorder, tries};
use super::{Course, DISKS, HOUR, Node, Rollout, Start, Trial, timestamp};

const LONG_AGO: f64 = -30.0 * 24.0 * HOUR;

pub(super) struct ClusterFiles {
    end: f64,
    watch: Vec<(f64, String)>,
    log: Vec<(f64, String)>,
}

fn second(time: f64) -> String {
    timestamp(time.floor()).to_string()
}

fn uid(kind: usize, serial: usize) -> String {
    let mixed =
        (serial as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).rotate_left(17 * kind as u32);
    let hex = format!("{mixed:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn object(kind: &str, name: &str, uid: &str, created: f64, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "uid": uid, "creationTimestamp": second(created)}, "spec": spec})
}

/// The names of one pod and its volume.
struct Names {
    namespace: String,
    pod: String,
    pod_uid: String,
    volume: String,
    handle: String,
}

impl ClusterFiles {
    pub(super) fn new(end: f64) -> Self {
        Self { end, watch: Vec::new(), log: Vec::new() }
    }

    pub(super) fn write(&self, folder: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(folder)?;
        [("watch.json", &self.watch), ("kubelet.log", &self.log)].into_iter().try_for_each(|(name, lines)| {
            let mut lines: Vec<_> = lines.iter().collect();
            lines.sort_by(|one, other| one.0.total_cmp(&other.0));
            std::fs::write(folder.join(name), lines.iter().flat_map(|(_, line)| [line, "\n"]).collect::<String>())
        })
    }

    fn change(&mut self, time: f64, change: &str, object: &mut Value) {
        if time < self.end {
            object["metadata"]["resourceVersion"] = (((time - LONG_AGO) * 1000.0) as u64).to_string().into();
            object["metadata"]["managedFields"] = json!([{"time": second(time)}]);
            self.watch.push((time, format!(r#"{{"type":"{change}","object":{object}}}"#)));
        }
    }

    pub(super) fn node(&mut self, node: &Node, rollout: Option<&Rollout>) {
        let replaced = rollout.is_some_and(|it| it.replaces_nodes);
        for (is_upgraded, time) in
            [(false, LONG_AGO), (true, node.upgraded_at)].into_iter().filter(|it| it.1.is_finite())
        {
            let (name, version) =
                (node.name_when(is_upgraded, rollout), |component| node.version(component, is_upgraded, rollout));
            let mut state = object("Node", &name, &name, if replaced { time } else { LONG_AGO }, json!({}));
            state["metadata"]["labels"] = json!({
                "topology.kubernetes.io/region": "eu-west-1",
                "topology.kubernetes.io/zone": node.zone,
                "node.kubernetes.io/instance-type": node.instance_type,
            });
            state["status"] = json!({"nodeInfo": {
                "kubeletVersion": version("kubelet_version"),
                "kernelVersion": version("kernel_version"),
                "osImage": version("os_image"),
                "containerRuntimeVersion": version("runtime_version"),
            }});
            self.change(time, if is_upgraded && !replaced { "MODIFIED" } else { "ADDED" }, &mut state);
            if replaced && !is_upgraded {
                self.change(node.upgraded_at, "DELETED", &mut state);
            }
            let containers = json!([
                {"image": format!("registry.example/ebs-plugin:{}", version("driver_version"))},
                {"image": "registry.example/csi-node-driver-registrar:v2", "args": [format!("--kubelet-registration-path=/var/lib/kubelet/plugins/{DISKS}/csi.sock")]},
            ]);
            let plugin = format!("ebs-node-{name}-{}", u8::from(is_upgraded));
            let mut plugin = object("Pod", &plugin, &plugin, time, json!({"nodeName": name, "containers": containers}));
            plugin["status"] = json!({"phase": "Running"});
            self.change(time, "ADDED", &mut plugin);
        }
    }

    pub(super) fn pod(&mut self, start: &Start, attach: Option<Course>, mount: Course) -> Vec<Trial> {
        let (pod, namespace) =
            (format!("{}-{}", start.workload, start.serial), start.workload.split('-').next().unwrap_or("").to_owned());
        let volume = format!("pvc-{}", uid(1, start.serial));
        let names =
            Names { namespace, pod_uid: uid(0, start.serial), handle: format!("vol-{}", &volume[28..]), volume, pod };
        let claim = format!("data-{}", names.pod);
        let mut volume = object(
            "PersistentVolume",
            &names.volume,
            &uid(2, start.serial),
            start.time - 1.0,
            json!({
                "capacity": {"storage": format!("{}Gi", start.gibibytes)},
                "claimRef": {"namespace": names.namespace, "name": claim},
                "csi": {"driver": start.driver, "volumeHandle": names.handle},
                "storageClassName": start.storage_class,
            }),
        );
        volume["status"] = json!({"phase": "Bound"});
        self.change(start.time - 1.0, "ADDED", &mut volume);

        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        let mut pod = object(
            "Pod",
            &names.pod,
            &names.pod_uid,
            start.time,
            json!({"nodeName": start.node_name, "volumes": volumes}),
        );
        pod["metadata"]["namespace"] = names.namespace.clone().into();
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": start.workload}]);
        let status = |phase: &str, ready: &str, time: f64| json!({"phase": phase, "startTime": second(start.time), "conditions": [{"type": "PodReadyToStartContainers", "status": ready, "lastTransitionTime": second(time)}]});
        pod["status"] = status("Pending", "False", start.time);
        self.change(start.time, "ADDED", &mut pod);

        let (mut time, mut trials, mut is_well) = (start.time, Vec::new(), true);
        for (operation, course) in [("attach", attach), ("mount", Some(mount))] {
            let Some(course) = course.filter(|_| is_well && time < self.end) else { continue };
            let failures = if operation == "attach" {
                self.attach(start, &names, time, course)
            } else {
                self.mount(start, &names, time, course)
            };
            trials.push(Trial {
                cluster: start.node.cluster,
                operation,
                pod: names.pod.clone(),
                started: time,
                failures,
            });
            (time, is_well) = (time + course.seconds, course.succeeds);
        }
        if time < self.end {
            if is_well {
                pod["status"] = status("Running", "True", time);
            }
            self.change(time, if is_well { "MODIFIED" } else { "DELETED" }, &mut pod);
        }
        trials
    }

    fn event(&mut self, time: f64, names: &Names, reason: &str, write: super::recorder::Write) {
        if time < self.end {
            let event = json!({
                "kind": "Event",
                "metadata": {"name": format!("{}.{}{}", names.pod, reason.to_lowercase(), write.series), "namespace": names.namespace},
                "involvedObject": {"kind": "Pod", "namespace": names.namespace, "name": names.pod, "uid": names.pod_uid},
                "type": if reason.starts_with("Failed") { "Warning" } else { "Normal" },
                "reason": reason,
                "message": write.message,
                "count": write.count,
                "firstTimestamp": second(write.first),
                "lastTimestamp": second(time),
            });
            self.watch.push((
                time,
                format!(r#"{{"type":"{}","object":{event}}}"#, if write.count == 1 { "ADDED" } else { "MODIFIED" }),
            ));
        }
    }

    /// The time, backoff and error of each failed try.
    fn failures(&self, serial: usize, from: f64, course: Course) -> Vec<(f64, f64, String)> {
        let tried = tries(from + 1.0, (from + course.seconds - 1.0).min(self.end), course.backoff_cap).enumerate();
        tried
            .filter_map(|(index, (time, wait))| {
                Some((time, wait, course.error?.replace("{id}", &uid(3, serial * 100_003 + index))))
            })
            .collect()
    }

    fn attach(&mut self, start: &Start, names: &Names, from: f64, course: Course) -> u32 {
        let spec = json!({"attacher": start.driver, "nodeName": start.node_name, "source": {"persistentVolumeName": names.volume}});
        let mut attachment =
            object("VolumeAttachment", &format!("csi-{}", names.handle), &uid(4, start.serial), from, spec);
        attachment["status"] = json!({"attached": false});
        self.change(from, "ADDED", &mut attachment);
        let (failures, mut recorder) = (self.failures(start.serial, from, course), Recorder::default());
        for (time, _, error) in &failures {
            attachment["status"]["attachError"] = json!({"time": second(*time), "message": error});
            self.change(*time, "MODIFIED", &mut attachment);
            let write = recorder
                .record(*time, &format!("AttachVolume.Attach failed for volume \"{}\" : {error}", names.volume));
            write.into_iter().for_each(|write| self.event(*time, names, "FailedAttachVolume", write));
        }
        let end = from + course.seconds;
        if course.succeeds {
            attachment["status"] = json!({"attached": true});
            let write = Recorder::default()
                .record(end, &format!("AttachVolume.Attach succeeded for volume \"{}\" ", names.volume));
            write.into_iter().for_each(|write| self.event(end, names, "SuccessfulAttachVolume", write));
        }
        self.change(end, if course.succeeds { "MODIFIED" } else { "DELETED" }, &mut attachment);
        failures.len() as u32
    }

    fn mount(&mut self, start: &Start, names: &Names, from: f64, course: Course) -> u32 {
        let Names { pod, pod_uid, volume, handle, .. } = names;
        let (failures, mut recorder) = (self.failures(start.serial, from, course), Recorder::default());
        let unique = format!("kubernetes.io/csi/{}^{handle}", start.driver);
        for (time, wait, error) in &failures {
            let write = recorder.record(*time, &format!("MountVolume.SetUp failed for volume \"{volume}\" : {error}"));
            write.into_iter().for_each(|write| self.event(*time, names, "FailedMount", write));
            let backoff = if *wait < 1.0 {
                "500ms".to_owned()
            } else if *wait < 60.0 {
                format!("{wait}s")
            } else {
                format!("{}m{}s", (wait / 60.0).floor(), wait % 60.0)
            };
            let line = format!(
                "{} {} kubelet[812]: E{}     812 nestedpendingoperations.go:348] Operation for \"{{volumeName:{unique} podName: nodeName:}}\" failed. \
                 No retries permitted until {} +0000 UTC (durationBeforeRetry {backoff}). Error: MountVolume.SetUp failed for volume \"{volume}\" \
                 (UniqueName: \"{unique}\") pod \"{pod}\" (UID: \"{pod_uid}\") : {error}",
                timestamp(*time).strftime("%b %d %T"),
                start.node_name,
                timestamp(*time).strftime("%m%d %T%.6f"),
                timestamp(time + wait).strftime("%F %T%.6f"),
            );
            self.log.push((*time, line));
        }
        // Up to 1.27 the kubelet's own timeout is an event too; an upgraded kubelet stands for 1.28 and later.
        let timeouts = (1..)
            .map(|round| start.time + 135.0 * f64::from(round))
            .take_while(|time| *time < (from + course.seconds).min(self.end));
        for time in timeouts.filter(|_| !start.is_upgraded).collect::<Vec<_>>() {
            let message = "Unable to attach or mount volumes: unmounted volumes=[data], unattached volumes=[data]: timed out waiting for the condition";
            recorder.record(time, message).into_iter().for_each(|write| self.event(time, names, "FailedMount", write));
        }
        failures.len() as u32
    }
}
