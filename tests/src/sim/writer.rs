//! The records that a cluster's collectors would send for each node and pod.

use mountwatch_proto::{self as proto, Object, Record, object::State, record::Body};

use super::recorder::{Recorder, Write, tries};
use super::timeline::Timeline;
use super::{Course, DISKS, HOUR, Node, Rollout, Start, Trial};

const LONG_AGO: f64 = -30.0 * 24.0 * HOUR;

pub(super) struct Writer<'a> {
    pub(super) timeline: &'a mut Timeline,
    pub(super) cluster: usize,
    pub(super) epoch: i64,
    pub(super) end: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Added,
    Modified,
    Deleted,
}

fn uid(kind: usize, serial: usize) -> String {
    let mixed =
        (serial as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).rotate_left(17 * kind as u32);
    let hex = format!("{mixed:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// The names of one pod and its volume.
struct Names {
    namespace: String,
    pod: String,
    pod_uid: String,
    volume: String,
    handle: String,
}

impl Writer<'_> {
    /// The API server keeps whole seconds.
    fn second(&self, time: f64) -> i64 {
        (self.epoch + time.floor() as i64) * 1_000_000
    }

    fn instant(&self, time: f64) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.epoch * 1_000_000 + (time * 1e6) as i64).expect("it is near the present")
    }

    fn object(&self, name: &str, uid: &str, created: f64) -> Object {
        Object { name: name.into(), uid: uid.into(), created_micros: Some(self.second(created)), ..Object::default() }
    }

    fn change(&mut self, time: f64, change: Change, object: &Object, state: State) {
        if time < self.end {
            let object = Object {
                resource_version: ((time - LONG_AGO) * 1000.0) as u64,
                deleted: change == Change::Deleted,
                watched: change != Change::Added,
                state: Some(state),
                ..object.clone()
            };
            self.timeline.push(time, self.cluster, Record::new(self.second(time), Body::Object(object)));
        }
    }

    pub(super) fn node(&mut self, node: &Node, rollout: Option<&Rollout>) {
        let replaced = rollout.is_some_and(|it| it.replaces_nodes);
        for (is_upgraded, time) in
            [(false, LONG_AGO), (true, node.upgraded_at)].into_iter().filter(|it| it.1.is_finite())
        {
            let name = node.name_when(is_upgraded, rollout);
            let version = |component| node.version(component, is_upgraded, rollout).to_owned();
            let labels = [
                ("topology.kubernetes.io/region", "eu-west-1"),
                ("topology.kubernetes.io/zone", node.zone),
                ("node.kubernetes.io/instance-type", node.instance_type),
            ];
            let state = State::Node(proto::Node {
                labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
                kubelet_version: version("kubelet_version"),
                kernel_version: version("kernel_version"),
                os_image: version("os_image"),
                runtime_version: version("runtime_version"),
            });
            let object = self.object(&name, &name, if replaced { time } else { LONG_AGO });
            self.change(
                time,
                if is_upgraded && !replaced { Change::Modified } else { Change::Added },
                &object,
                state.clone(),
            );
            if replaced && !is_upgraded {
                self.change(node.upgraded_at, Change::Deleted, &object, state);
            }
            let plugin = format!("ebs-node-{name}-{}", u8::from(is_upgraded));
            let image = format!("registry.example/ebs-plugin:{}", version("driver_version"));
            let csi_plugin = Some(proto::CsiPlugin { driver: DISKS.into(), image, controller: false });
            let state =
                proto::Pod { node: name, phase: "Running".into(), started: true, csi_plugin, ..Default::default() };
            self.change(time, Change::Added, &self.object(&plugin, &plugin, time), State::Pod(state));
        }
    }

    pub(super) fn pod(&mut self, start: &Start, attach: Option<Course>, mount: Course) -> Vec<Trial> {
        let (pod, namespace) =
            (format!("{}-{}", start.workload, start.serial), start.workload.split('-').next().unwrap_or("").to_owned());
        let volume = format!("pvc-{}", uid(1, start.serial));
        let names =
            Names { namespace, pod_uid: uid(0, start.serial), handle: format!("vol-{}", &volume[28..]), volume, pod };
        let claim = format!("data-{}", names.pod);
        let volume = proto::Volume {
            source: "csi".into(),
            driver: start.driver.into(),
            handle: names.handle.clone(),
            storage_class: start.storage_class.into(),
            size_bytes: Some(u64::from(start.gibibytes) << 30),
            phase: "Bound".into(),
            claim_namespace: names.namespace.clone(),
            claim_name: claim.clone(),
            ..Default::default()
        };
        let object = self.object(&names.volume, &uid(2, start.serial), start.time - 1.0);
        self.change(start.time - 1.0, Change::Added, &object, State::Volume(volume));

        let object =
            Object { namespace: names.namespace.clone(), ..self.object(&names.pod, &names.pod_uid, start.time) };
        let source = "persistentVolumeClaim".into();
        let mut pod = proto::Pod {
            node: start.node_name.clone(),
            phase: "Pending".into(),
            owner_kind: "StatefulSet".into(),
            owner_name: start.workload.clone(),
            volumes: vec![proto::PodVolume { name: "data".into(), source, claim, driver: String::new() }],
            scheduled_micros: Some(self.second(start.time)),
            reports_sandbox: true,
            ..Default::default()
        };
        self.change(start.time, Change::Added, &object, State::Pod(pod.clone()));

        let (mut time, mut trials, mut is_well) = (start.time, Vec::new(), true);
        for (operation, course) in [("attach", attach), ("mount", Some(mount))] {
            let Some(course) = course.filter(|_| is_well && time < self.end) else { continue };
            let failures = if operation == "attach" {
                self.attach(start, &names, time, course)
            } else {
                self.mount(start, &names, time, course)
            };
            trials.push(Trial { cluster: self.cluster, operation, pod: names.pod.clone(), started: time, failures });
            (time, is_well) = (time + course.seconds, course.succeeds);
        }
        if is_well && time < self.end {
            (pod.phase, pod.started, pod.started_micros) = ("Running".into(), true, Some(self.second(time)));
        }
        self.change(time, if is_well { Change::Modified } else { Change::Deleted }, &object, State::Pod(pod));
        trials
    }

    fn event(&mut self, time: f64, names: &Names, reason: &str, write: Option<Write>) {
        let Some(write) = write.filter(|_| time < self.end) else { return };
        let Names { namespace, pod, pod_uid, .. } = names;
        let about = proto::Reference {
            kind: "Pod".into(),
            namespace: namespace.clone(),
            name: pod.clone(),
            uid: pod_uid.clone(),
        };
        let event = proto::Event {
            name: format!("{pod}.{}{}", reason.to_lowercase(), write.series),
            object: Some(about),
            warning: reason.starts_with("Failed"),
            reason: reason.into(),
            message: write.message,
            count: write.count,
            first_time_micros: self.second(write.first),
            ..Default::default()
        };
        self.timeline.push(time, self.cluster, Record::new(self.second(time), Body::Event(event)));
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
        let object = self.object(&format!("csi-{}", names.handle), &uid(4, start.serial), from);
        let (driver, node, volume) = (start.driver.into(), start.node_name.clone(), names.volume.clone());
        let mut attachment = proto::Attachment { driver, node, volume, ..Default::default() };
        self.change(from, Change::Added, &object, State::Attachment(attachment.clone()));
        let (failures, mut recorder) = (self.failures(start.serial, from, course), Recorder::default());
        for (time, _, error) in &failures {
            let time_micros = Some(self.second(*time));
            attachment.attach_error = Some(proto::AttachmentError { time_micros, message: error.clone() });
            self.change(*time, Change::Modified, &object, State::Attachment(attachment.clone()));
            let message = format!("AttachVolume.Attach failed for volume \"{}\" : {error}", names.volume);
            self.event(*time, names, "FailedAttachVolume", recorder.record(*time, &message));
        }
        let end = from + course.seconds;
        if course.succeeds {
            (attachment.attached, attachment.attach_error) = (true, None);
            let message = format!("AttachVolume.Attach succeeded for volume \"{}\"", names.volume);
            self.event(end, names, "SuccessfulAttachVolume", Recorder::default().record(end, &message));
        }
        let change = if course.succeeds { Change::Modified } else { Change::Deleted };
        self.change(end, change, &object, State::Attachment(attachment));
        failures.len() as u32
    }

    fn mount(&mut self, start: &Start, names: &Names, from: f64, course: Course) -> u32 {
        let Names { pod, pod_uid, volume, handle, .. } = names;
        let (failures, mut recorder) = (self.failures(start.serial, from, course), Recorder::default());
        for (time, wait, error) in &failures {
            let write = recorder.record(*time, &format!("MountVolume.SetUp failed for volume \"{volume}\" : {error}"));
            self.event(*time, names, "FailedMount", write);
            let backoff = if *wait < 1.0 {
                "500ms".to_owned()
            } else if *wait < 60.0 {
                format!("{wait}s")
            } else {
                format!("{}m{}s", (wait / 60.0).floor(), wait % 60.0)
            };
            let unique = format!("kubernetes.io/csi/{}^{handle}", start.driver);
            let line = proto::LogLine {
                message: format!(
                    "Operation for \"{{volumeName:{unique} podName: nodeName:}}\" failed. \
                     No retries permitted until {} +0000 UTC (durationBeforeRetry {backoff}). Error: MountVolume.SetUp failed for volume \"{volume}\" \
                     (UniqueName: \"{unique}\") pod \"{pod}\" (UID: \"{pod_uid}\") : {error}",
                    self.instant(time + wait).strftime("%F %T%.6f"),
                ),
                caller: "nestedpendingoperations.go:348".into(),
                host: start.node_name.clone(),
                component: "kubelet".into(),
                error: true,
                attributes: Vec::new(),
            };
            self.timeline.push(*time, self.cluster, Record::new(self.instant(*time).as_microsecond(), Body::Log(line)));
        }
        // Up to 1.27 the kubelet's own timeout is an event too; an upgraded kubelet stands for 1.28 and later.
        let timeouts = (1..)
            .map(|round| start.time + 135.0 * f64::from(round))
            .take_while(|time| *time < (from + course.seconds).min(self.end));
        for time in timeouts.filter(|_| !start.is_upgraded).collect::<Vec<_>>() {
            let message = "Unable to attach or mount volumes: unmounted volumes=[data], unattached volumes=[data]: timed out waiting for the condition";
            self.event(time, names, "FailedMount", recorder.record(time, message));
        }
        failures.len() as u32
    }
}
