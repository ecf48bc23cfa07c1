//! Events, from either API.

use mountwatch_proto::{Event, Record, Reference, record::Body};

use super::manifest::{Manifest, micros};
use crate::{filter, redact};

pub(super) fn record(manifest: Manifest) -> Option<Record> {
    let meta = manifest.metadata.unwrap_or_default();
    let (series, source) = (manifest.series.unwrap_or_default(), manifest.source.unwrap_or_default());
    let object = manifest.involved_object.unwrap_or_default();
    let first = manifest.first_timestamp.or(manifest.event_time);
    let last = micros(series.last_observed_time.or(manifest.last_timestamp).or(first).or(meta.creation_timestamp))?;
    let filled = |text: Option<String>| text.filter(|text| !text.is_empty() && text != "null");
    let event = Event {
        name: meta.name.unwrap_or_default(),
        namespace: meta.namespace.unwrap_or_default(),
        reason: manifest.reason.unwrap_or_default(),
        message: manifest.message.unwrap_or_default(),
        warning: manifest.r#type.as_deref() == Some("Warning"),
        object: Some(Reference {
            kind: object.kind.unwrap_or_default(),
            namespace: object.namespace.unwrap_or_default(),
            name: object.name.unwrap_or_default(),
            uid: object.uid.unwrap_or_default(),
        }),
        component: filled(source.component).or(manifest.reporting_component).unwrap_or_default(),
        host: filled(source.host).or(manifest.reporting_instance).unwrap_or_default(),
        count: series.count.or(manifest.count).unwrap_or(1).max(1),
        first_time_micros: micros(first).unwrap_or(last),
        time_error_seconds: 0,
    };
    shipped_event(last, event)
}

/// Filters and redacts an event from any source.
pub fn shipped_event(time_micros: i64, mut event: Event) -> Option<Record> {
    filter::keeps_event(&event).then(|| {
        event.message = redact::scrub(event.message.trim().to_owned());
        Record::new(time_micros, Body::Event(event))
    })
}
