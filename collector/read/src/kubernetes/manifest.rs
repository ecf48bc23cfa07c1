//! The fields that mountwatch reads, for all kinds at once: items of a raw API list name no kind.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mountwatch_proto::Kind;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::redact;

impl Header {
    pub(crate) fn is_of_other_kind(&self) -> bool {
        self.kind.as_ref().is_some_and(|name| Kind::of(self.api_version.as_deref(), name).is_none())
    }
}

/// Some support bundles write an absent time as the text "null".
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.filter(|text| text != "null" && !text.is_empty())
        .map(|text| text.parse().map_err(D::Error::custom))
        .transpose()
}

/// kubectl reads YAML 1.1, in which `yes` and `on` are true too.
fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(word) if ["y", "yes", "on"].contains(&&*word.to_lowercase()) => Ok(Some(true)),
        Value::String(word) if ["n", "no", "off"].contains(&&*word.to_lowercase()) => Ok(Some(false)),
        other => Option::deserialize(other).map_err(D::Error::custom),
    }
}

/// Declares structs whose every field may be absent or null.
macro_rules! optional_fields {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub(crate) $field: Option<$type>,)* }
    )*};
}

optional_fields! {
    Header { api_version: String, kind: String, }
    Manifest {
        api_version: String,
        kind: String,
        metadata: Metadata,
        // Boxed, since most objects are events, which have neither and are moved many times.
        spec: Box<Spec>,
        status: Box<Status>,
        r#type: String,
        // A watch stream wraps each object.
        object: Box<Manifest>,
        #[serde(alias = "regarding")] involved_object: ObjectReference,
        reason: String,
        #[serde(alias = "note")] message: String,
        #[serde(alias = "deprecatedSource")] source: EventSource,
        #[serde(alias = "reportingController")] reporting_component: String,
        reporting_instance: String,
        #[serde(alias = "deprecatedCount")] count: u32,
        #[serde(alias = "deprecatedFirstTimestamp")] #[serde(default, deserialize_with = "time")] first_timestamp: Timestamp,
        #[serde(alias = "deprecatedLastTimestamp")] #[serde(default, deserialize_with = "time")] last_timestamp: Timestamp,
        #[serde(default, deserialize_with = "time")] event_time: Timestamp,
        series: Series,
        provisioner: String,
        volume_binding_mode: String,
        #[serde(default, deserialize_with = "flag")] allow_volume_expansion: bool,
    }
    Metadata {
        name: String,
        namespace: String,
        uid: String,
        resource_version: String,
        #[serde(default, deserialize_with = "time")] creation_timestamp: Timestamp,
        #[serde(default, deserialize_with = "time")] deletion_timestamp: Timestamp,
        deletion_grace_period_seconds: i32,
        finalizers: Vec<String>,
        labels: BTreeMap<String, String>,
        annotations: Annotations,
        owner_references: Vec<ObjectReference>,
        managed_fields: Vec<Write>,
    }
    Write { #[serde(default, deserialize_with = "time")] time: Timestamp, }
    Annotations {
        #[serde(rename = "volume.kubernetes.io/storage-provisioner")] provisioner: String,
        #[serde(rename = "volume.beta.kubernetes.io/storage-provisioner")] beta_provisioner: String,
        #[serde(rename = "pv.kubernetes.io/migrated-to")] migrated_to: String,
        #[serde(rename = "volume.kubernetes.io/selected-node")] selected_node: String,
        #[serde(rename = "storageclass.kubernetes.io/is-default-class")] is_default_class: String,
        #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")] beta_is_default_class: String,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")] beta_storage_class: String,
    }
    ObjectReference { kind: String, namespace: String, name: String, uid: String, }
    EventSource { component: String, host: String, }
    Series { count: u32, #[serde(default, deserialize_with = "time")] last_observed_time: Timestamp, }
    Status {
        phase: String,
        node_info: NodeInfo,
        conditions: Vec<Condition>,
        #[serde(default, deserialize_with = "time")] start_time: Timestamp,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        #[serde(default, deserialize_with = "time")] last_phase_transition_time: Timestamp,
        capacity: Storage,
        current_volume_attributes_class_name: String,
        used: BTreeMap<String, Value>,
        ready_to_use: bool,
        restore_size: Value,
        error: VolumeError,
        attached: bool,
        attach_error: VolumeError,
        detach_error: VolumeError,
    }
    NodeInfo { kubelet_version: String, os_image: String, kernel_version: String, container_runtime_version: String, }
    Condition { r#type: String, status: String, reason: String, message: String, #[serde(default, deserialize_with = "time")] last_transition_time: Timestamp, #[serde(default, deserialize_with = "time")] last_heartbeat_time: Timestamp, }
    ContainerStatus { name: String, restart_count: u32, state: ContainerState, last_state: ContainerState, }
    ContainerState { waiting: Waiting, running: Started, terminated: Started, }
    Taint { key: String, value: String, effect: String, operator: String, }
    Waiting { reason: String, message: String, }
    Started { #[serde(default, deserialize_with = "time")] started_at: Timestamp, reason: String, exit_code: i32, }
    VolumeError { #[serde(default, deserialize_with = "time")] time: Timestamp, message: String, }
    Container { name: String, image: String, args: Vec<String>, env: Vec<EnvVar>, }
    EnvVar { value: String, }
    Resources { requests: Storage, }
    Storage { storage: Value, }
    AttachmentSource { persistent_volume_name: String, inline_volume_spec: Value, }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity, }
    PodAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Vec<PodTerm>, }
    PodTerm { topology_key: String, label_selector: SelectorTerm, namespaces: Vec<String>, namespace_selector: IgnoredAny, }
    Spread { when_unsatisfiable: String, }
    NodeAffinity { #[serde(alias = "requiredDuringSchedulingIgnoredDuringExecution")] required: NodeSelector, }
    NodeSelector { node_selector_terms: Vec<SelectorTerm>, }
    SelectorTerm { match_labels: BTreeMap<String, String>, match_expressions: Vec<Requirement>, match_fields: Vec<Requirement>, }
    Requirement { key: String, operator: String, values: Vec<String>, }
    CsiNodeDriver { name: String, allocatable: Allocatable, }
    SecurityContext { fs_group: i64, fs_group_change_policy: String, }
    Strategy { r#type: String, rolling_update: RollingUpdate, }
    RollingUpdate { max_unavailable: Value, max_surge: Value, }
    Template { spec: Box<Spec>, }
    Allocatable { count: u32, }
    VolumeSource {
        driver: String,
        #[serde(alias = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")] volume_handle: String,
    }
    Spec {
        node_name: String,
        taints: Vec<Taint>,
        #[serde(default, deserialize_with = "flag")] unschedulable: bool,
        node_selector: BTreeMap<String, String>,
        affinity: Affinity,
        tolerations: Vec<Taint>,
        topology_spread_constraints: Vec<Spread>,
        security_context: SecurityContext,
        access_modes: Vec<String>,
        volume_mode: String,
        persistent_volume_reclaim_policy: String,
        selector: SelectorTerm,
        data_source: ObjectReference,
        #[serde(default, deserialize_with = "flag")] attach_required: bool,
        fs_group_policy: String,
        hard: BTreeMap<String, Value>,
        replicas: u32,
        strategy: Strategy,
        update_strategy: IgnoredAny,
        template: Template,
        volume_claim_templates: Vec<Manifest>,
        containers: Vec<Container>,
        volumes: Vec<Map<String, Value>>,
        storage_class_name: String,
        volume_name: String,
        volume_attributes_class_name: String,
        resources: Resources,
        capacity: Storage,
        claim_ref: ObjectReference,
        node_affinity: NodeAffinity,
        attacher: String,
        source: AttachmentSource,
        drivers: Vec<CsiNodeDriver>,
        csi: VolumeSource,
        aws_elastic_block_store: VolumeSource,
        gce_persistent_disk: VolumeSource,
        azure_disk: VolumeSource,
        cinder: VolumeSource,
        vsphere_volume: VolumeSource,
        portworx_volume: VolumeSource,
        azure_file: IgnoredAny,
        nfs: IgnoredAny,
        iscsi: IgnoredAny,
        fc: IgnoredAny,
        rbd: IgnoredAny,
        cephfs: IgnoredAny,
        glusterfs: IgnoredAny,
        local: IgnoredAny,
        host_path: IgnoredAny,
    }
}

pub(super) fn micros(time: Option<Timestamp>) -> Option<i64> {
    time.map(|time| time.as_microsecond())
}

impl Metadata {
    /// When the object was last written. kubectl hides this unless asked for the managed fields.
    pub(super) fn written_at(&self) -> Option<Timestamp> {
        self.managed_fields.iter().flatten().filter_map(|write| write.time).max()
    }

    /// `deletionTimestamp` is the end of the grace period, and so may lie in the future.
    pub(super) fn deletion_requested(&self) -> Option<i64> {
        let grace = i64::from(self.deletion_grace_period_seconds.unwrap_or(0));
        micros(self.deletion_timestamp).map(|deadline| deadline - grace * 1_000_000)
    }
}

impl Condition {
    pub(super) fn is(&self, status: &str) -> bool {
        self.status.as_deref() == Some(status)
    }

    /// Without its name.
    pub(super) fn reduced(&self) -> mountwatch_proto::Condition {
        mountwatch_proto::Condition {
            name: String::new(),
            since_micros: micros(self.last_transition_time),
            reason: self.reason.clone().unwrap_or_default(),
            message: redact::scrub(self.message.clone().unwrap_or_default()),
        }
    }
}

impl Status {
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().flatten().find(|it| it.r#type.as_deref() == Some(name))
    }
}

impl Manifest {
    pub(super) fn kind(&self) -> Option<Kind> {
        if let Some(name) = &self.kind {
            return Kind::of(self.api_version.as_deref(), name);
        }
        let in_spec = |has: fn(&Spec) -> bool| self.spec.as_deref().is_some_and(has);
        [
            (self.involved_object.is_some(), Kind::Event),
            (self.status.as_ref().is_some_and(|status| status.node_info.is_some()), Kind::Node),
            (in_spec(|spec| spec.containers.is_some()), Kind::Pod),
            (in_spec(|spec| spec.attacher.is_some()), Kind::Attachment),
            (in_spec(|spec| spec.capacity.is_some()), Kind::Volume),
            (in_spec(|spec| spec.resources.is_some()), Kind::Claim),
            (in_spec(|spec| spec.drivers.is_some()), Kind::CsiNode),
            (self.provisioner.is_some(), Kind::StorageClass),
            (in_spec(|spec| spec.attach_required.is_some()), Kind::CsiDriver),
            (in_spec(|spec| spec.hard.is_some()), Kind::Quota),
            (in_spec(|spec| spec.strategy.is_some()), Kind::Deployment),
            (in_spec(|spec| spec.update_strategy.is_some() && spec.replicas.is_none()), Kind::DaemonSet),
        ]
        .into_iter()
        .find_map(|(fits, kind)| fits.then_some(kind))
    }

    /// A file does not say when it was saved; the state held at least at the newest time in it.
    pub(super) fn newest_time(&self) -> Option<i64> {
        let meta = self.metadata.as_ref()?;
        let in_status = self.status.iter().flat_map(|status| {
            let conditions = status.conditions.iter().flatten();
            let errors = [&status.attach_error, &status.detach_error].into_iter().flatten();
            conditions
                .flat_map(|condition| [condition.last_transition_time, condition.last_heartbeat_time])
                .chain(errors.map(|error| error.time))
                .chain([status.start_time, status.last_phase_transition_time])
        });
        in_status
            .chain([meta.creation_timestamp, meta.written_at()])
            .map(micros)
            .chain([meta.deletion_requested()])
            .max()
            .flatten()
    }
}
