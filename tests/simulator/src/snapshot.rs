//! What `kubectl get` would show at one moment.

use std::collections::BTreeMap;

use mountwatch_proto::{FileListing, Object, Record, record::Body};

/// The API server keeps an event for an hour after its last write.
const EVENT_LIFE_MICROS: i64 = 3_600_000_000;

/// The objects that exist at this time and the events that have not expired, from one cluster's records in order.
pub fn snapshot(records: &[Record], at_micros: i64) -> Vec<Record> {
    let mut latest = BTreeMap::new();
    for record in records.iter().filter(|it| it.time_micros <= at_micros) {
        match &record.body {
            Some(Body::Object(object)) if object.deleted => latest.remove(&object.uid),
            Some(Body::Object(object)) => {
                let listed = Body::Object(Object { watched: false, ..object.clone() });
                latest.insert(&object.uid, Record::new(record.time_micros, listed))
            }
            Some(Body::Event(event)) if record.time_micros > at_micros - EVENT_LIFE_MICROS => {
                latest.insert(&event.name, record.clone())
            }
            _ => None,
        };
    }
    let listing = |kind: &str| Body::FileListing(FileListing { kind: kind.into(), namespace: String::new() });
    let listings =
        ["Pod", "PersistentVolumeClaim", "PersistentVolume"].map(|kind| Record::new(at_micros, listing(kind)));
    latest.into_values().chain(listings).collect()
}
