//! Reduces Kubernetes API objects to records, whether they come from a file, a watch or OTLP.

mod declared;
mod event;
mod manifest;
mod node;
mod placement;
mod pod;
mod settings;
mod storage;

use mountwatch_proto::{CsiDriver, Kind, Object, Record, object::State, record::Body};

pub use self::event::shipped_event;
pub(crate) use self::manifest::Header;
pub use self::manifest::Manifest;
use self::manifest::micros;
pub(crate) use self::node::{is_trait, node_labels, node_taints};
pub(crate) use self::pod::most_telling;
pub(crate) use self::settings::limits_storage;
pub(crate) use self::storage::{access_modes, drivers_zone_label, is_multi_node, terms_beyond_zones, zones_in};

impl Manifest {
    /// `None` for other kinds, filtered events and manifests that no API server has seen.
    pub fn into_record(mut self) -> Option<Record> {
        if let Some(inner) = self.object.take() {
            let deleted = self.r#type.as_deref() == Some("DELETED");
            let is_timed_change = matches!(self.r#type.as_deref(), Some("MODIFIED" | "DELETED"))
                && inner.metadata.as_ref().is_some_and(|meta| meta.written_at().is_some());
            let mut record = inner.into_record()?;
            if let Some(Body::Object(object)) = &mut record.body {
                (object.deleted, object.watched) = (deleted, is_timed_change);
            }
            return Some(record);
        }
        let kind = self.kind()?;
        self.into_record_of(kind)
    }

    pub(crate) fn into_record_of(self, kind: Kind) -> Option<Record> {
        if kind == Kind::Event {
            return event::record(self);
        }
        let time = self.newest_time()?;
        Some(Record::new(time, Body::Object(self.into_object(kind)?)))
    }

    fn into_object(self, kind: Kind) -> Option<Object> {
        let Manifest { metadata, spec, status, provisioner, volume_binding_mode, allow_volume_expansion, .. } = self;
        let (mut meta, spec, status) = (metadata?, *spec.unwrap_or_default(), *status.unwrap_or_default());
        let state = match kind {
            Kind::Node => State::Node(node::state(meta.labels.take().unwrap_or_default(), spec, status)),
            Kind::Pod => State::Pod(pod::state(&meta, spec, status)),
            Kind::Volume => State::Volume(storage::volume(&meta, spec, status)),
            Kind::Claim => State::Claim(storage::claim(&meta, spec, status)),
            Kind::Attachment => State::Attachment(storage::attachment(spec, status)),
            Kind::CsiNode => State::CsiNode(storage::csi_node(spec)),
            Kind::StorageClass => State::StorageClass(settings::storage_class(
                &meta,
                provisioner,
                volume_binding_mode,
                allow_volume_expansion,
            )),
            Kind::CsiDriver => State::CsiDriver(CsiDriver {
                fs_group_policy: spec.fs_group_policy.unwrap_or_default(),
                skips_attach: spec.attach_required == Some(false),
            }),
            Kind::Quota => State::Quota(settings::quota(spec, status)?),
            Kind::Snapshot => State::Snapshot(settings::snapshot(status)),
            Kind::Deployment => State::Deployment(settings::deployment(spec)),
            Kind::DaemonSet => State::DaemonSet(settings::daemon_set(spec)?),
            Kind::Event => return None,
        };
        let deleting_micros = meta.deletion_requested();
        Some(Object {
            deleting_micros,
            finalizers: meta.finalizers.filter(|_| deleting_micros.is_some()).unwrap_or_default(),
            namespace: meta.namespace.unwrap_or_default(),
            name: meta.name?,
            uid: meta.uid.unwrap_or_default(),
            resource_version: meta.resource_version.and_then(|version| version.parse().ok()).unwrap_or(0),
            created_micros: micros(meta.creation_timestamp),
            state: Some(state),
            ..Object::default()
        })
    }
}
