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
        Body::Log(LogLine { message, caller, host, component, .. }) => {
            let (syslog, klog) = (at.strftime("%b %d %T"), at.strftime("%m%d %T%.6f"));
            format!("{syslog} {host} {component}[812]: E{klog}     812 {caller}] {message}")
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
    let (kind, spec, status) = match object.state.as_ref().expect("a simulated object has a state") {
        State::Node(node) => {
            metadata["labels"] = json!(node.labels);
            let info = json!({
                "kubeletVersion": node.kubelet_version,
                "kernelVersion": node.kernel_version,
                "osImage": node.os_image,
                "containerRuntimeVersion": node.runtime_version,
            });
            ("Node", json!({}), json!({"nodeInfo": info}))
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
            metadata["namespace"] = json!(object.namespace);
            metadata["ownerReferences"] = json!([{"kind": pod.owner_kind, "name": pod.owner_name}]);
            let volumes = pod.volumes.iter().map(|it| json!({"name": it.name, &it.source: {"claimName": it.claim}}));
            let sandbox = json!({
                "type": "PodReadyToStartContainers",
                "status": if pod.started { "True" } else { "False" },
                "lastTransitionTime": pod.started_micros.or(pod.scheduled_micros).map(time),
            });
            let status =
                json!({"phase": pod.phase, "startTime": pod.scheduled_micros.map(time), "conditions": [sandbox]});
            ("Pod", json!({"nodeName": pod.node, "volumes": volumes.collect::<Vec<_>>()}), status)
        }
        State::Volume(volume) => {
            let spec = json!({
                "capacity": {"storage": format!("{}Gi", volume.size_bytes.unwrap_or(0) >> 30)},
                "claimRef": {"namespace": volume.claim_namespace, "name": volume.claim_name},
                "csi": {"driver": volume.driver, "volumeHandle": volume.handle},
                "storageClassName": volume.storage_class,
            });
            ("PersistentVolume", spec, json!({"phase": volume.phase}))
        }
        State::Attachment(it) => {
            let mut status = json!({"attached": it.attached});
            if let Some(error) = &it.attach_error {
                status["attachError"] = json!({"time": error.time_micros.map(time), "message": error.message});
            }
            let spec =
                json!({"attacher": it.driver, "nodeName": it.node, "source": {"persistentVolumeName": it.volume}});
            ("VolumeAttachment", spec, status)
        }
        other => unreachable!("the simulator writes no {other:?}"),
    };
    json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::{Fleet, healthy};

    /// The benchmarks send the records and skip the text, which is fair only if the two agree.
    #[test]
    fn the_collector_reads_the_text_back_as_the_same_records() {
        let fleet = healthy(Fleet { nodes: 30, hours: 12.0, starts_per_day: 60.0, ..Fleet::new(3) });
        let (folder, mut read, mut sent) = (crate::services::scratch(), Vec::new(), Vec::new());
        fleet.simulate().write(folder.path()).unwrap();
        let mut keep = |record| {
            read.push(record);
            Ok(())
        };
        mountwatch_collector::read(&[folder.path().to_owned()], &Default::default(), &mut keep).unwrap();
        fleet.stream(|it| sent.push(it.record), drop);
        [&mut read, &mut sent].into_iter().for_each(|records| records.sort_by_cached_key(Record::id));
        assert_eq!(read.len(), sent.len());
        assert_eq!(sent.iter().find(|record| read.binary_search_by_key(&record.id(), Record::id).is_err()), None);
    }
}
