//! A simulated record as `kubectl get --watch -o json` or a kubelet's syslog would show it, with only
//! the fields that mountwatch reads.

use jiff::Timestamp;
use mountwatch_proto::{Event, LogLine, Object, Pod, Record, object::State, record::Body};
use serde_json::{Value, json};

fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).expect("simulated times are near the present")
}

/// One line, without its end.
pub fn as_text(record: &Record) -> String {
    let at = time(record.time_micros);
    match record.body.as_ref().expect("a simulated record has a body") {
        Body::Log(LogLine { message, attributes, caller, host, component, error, .. }) => {
            let (syslog, klog, level) =
                (at.strftime("%b %d %T"), at.strftime("%m%d %T%.6f"), if *error { 'E' } else { 'I' });
            let pairs: String = attributes.iter().map(|it| format!(" {}={:?}", it.key, it.value)).collect();
            let text = if pairs.is_empty() { message.clone() } else { format!("{message:?}{pairs}") };
            format!("{syslog} {host} {component}[812]: {level}{klog}     812 {caller}] {text}")
        }
        Body::Event(it) => {
            json!({"type": if it.count == 1 { "ADDED" } else { "MODIFIED" }, "object": event(it, at)}).to_string()
        }
        Body::Object(it) => {
            let change = match (it.deleted, it.watched) {
                (true, _) => "DELETED",
                (_, true) => "MODIFIED",
                _ => "ADDED",
            };
            json!({"type": change, "object": object(it, at)}).to_string()
        }
        other => unreachable!("the simulator writes no {other:?}"),
    }
}

fn event(event: &Event, at: Timestamp) -> Value {
    let about = event.object.clone().unwrap_or_default();
    json!({
        "kind": "Event",
        "metadata": {"name": event.name, "namespace": about.namespace},
        "involvedObject": {"kind": about.kind, "namespace": about.namespace, "name": about.name, "uid": about.uid},
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": event.component, "host": event.host},
        "count": event.count,
        "firstTimestamp": time(event.first_time_micros),
        "lastTimestamp": at,
    })
}

fn object(object: &Object, at: Timestamp) -> Value {
    let mut metadata = json!({
        "name": object.name,
        "uid": object.uid,
        "creationTimestamp": object.created_micros.map(time),
        "resourceVersion": object.resource_version.to_string(),
        "managedFields": [{"time": at}],
    });
    if !object.namespace.is_empty() {
        metadata["namespace"] = json!(object.namespace);
    }
    if let Some(deleting) = object.deleting_micros {
        metadata["deletionTimestamp"] = json!(time(deleting));
    }
    let size = |bytes: Option<u64>| json!({"storage": format!("{}Gi", bytes.unwrap_or(0) >> 30)});
    let (kind, spec, status) = match object.state.as_ref().expect("a simulated object has a state") {
        State::Node(node) => {
            metadata["labels"] = json!(node.labels);
            let info = json!({
                "kubeletVersion": node.kubelet_version,
                "kernelVersion": node.kernel_version,
                "osImage": node.os_image,
                "containerRuntimeVersion": node.runtime_version,
            });
            let ready =
                json!({"type": "Ready", "status": node.ready, "lastTransitionTime": node.ready_since_micros.map(time)});
            let taints: Vec<_> = node.taints.iter().map(|key| json!({"key": key})).collect();
            ("Node", json!({"taints": taints}), json!({"nodeInfo": info, "conditions": [ready]}))
        }
        State::Pod(Pod { csi_plugin: Some(plugin), node, phase, .. }) => {
            let socket = format!("--kubelet-registration-path=/var/lib/kubelet/plugins/{}/csi.sock", plugin.driver);
            let registrar = json!({"image": "registry.example/csi-node-driver-registrar:v2", "args": [socket]});
            (
                "Pod",
                json!({"nodeName": node, "containers": [{"image": plugin.image}, registrar]}),
                json!({"phase": phase}),
            )
        }
        State::Pod(pod) => {
            metadata["ownerReferences"] = json!([{"kind": pod.owner_kind, "name": pod.owner_name}]);
            let source = |claim: &str| if claim.is_empty() { json!({}) } else { json!({"claimName": claim}) };
            let volumes = pod.volumes.iter().map(|it| json!({"name": it.name, &it.source: source(&it.claim)}));
            let lost = pod.no_sandbox.as_ref().and_then(|it| it.since_micros);
            let sandbox = pod.reports_sandbox.then(|| {
                json!({
                    "type": "PodReadyToStartContainers",
                    "status": if lost.is_none() { "True" } else { "False" },
                    "lastTransitionTime": lost.or(pod.sandbox_micros).or(pod.started_micros).map(time),
                })
            });
            let refusal = pod.unscheduled.as_ref().map(|it| {
                json!({"type": "PodScheduled", "status": "False", "lastTransitionTime": it.since_micros.map(time), "message": it.message})
            });
            let conditions: Vec<_> = sandbox.into_iter().chain(refusal).collect();
            let mut status =
                json!({"phase": pod.phase, "startTime": pod.scheduled_micros.map(time), "conditions": conditions});
            if pod.sandbox_micros.is_some() {
                status["containerStatuses"] = json!([{"restartCount": 1}]);
            }
            ("Pod", json!({"nodeName": pod.node, "volumes": volumes.collect::<Vec<_>>()}), status)
        }
        State::Volume(volume) => {
            let zone = json!({"key": "topology.kubernetes.io/zone", "values": volume.zones});
            let spec = json!({
                "accessModes": [if volume.multi_node { "ReadWriteMany" } else { "ReadWriteOnce" }],
                "capacity": size(volume.size_bytes),
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
                "claimRef": {"namespace": volume.claim_namespace, "name": volume.claim_name, "uid": volume.claim_uid},
                "csi": {"driver": volume.driver, "volumeHandle": volume.handle},
                "storageClassName": volume.storage_class,
            });
            ("PersistentVolume", spec, json!({"phase": volume.phase}))
        }
        State::Claim(claim) => {
            if !claim.provisioner.is_empty() {
                metadata["annotations"] = json!({"volume.kubernetes.io/storage-provisioner": claim.provisioner});
            }
            let resources = json!({"requests": size(claim.size_bytes)});
            let spec =
                json!({"volumeName": claim.volume, "storageClassName": claim.storage_class, "resources": resources});
            ("PersistentVolumeClaim", spec, json!({"phase": claim.phase}))
        }
        State::Attachment(it) => {
            let mut status = json!({"attached": it.attached});
            for (key, error) in [("attachError", &it.attach_error), ("detachError", &it.detach_error)] {
                if let Some(error) = error {
                    status[key] = json!({"time": error.time_micros.map(time), "message": error.message});
                }
            }
            let spec =
                json!({"attacher": it.driver, "nodeName": it.node, "source": {"persistentVolumeName": it.volume}});
            ("VolumeAttachment", spec, status)
        }
        other => unreachable!("the simulator writes no {other:?}"),
    };
    json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status})
}
