//! Turns the versions of each PersistentVolume into rows.

use mountwatch_proto::view::Volume;

use crate::identity::index::{ObjectIndex, driver_of};
use crate::rows::VolumeRow;

pub(super) fn rows(objects: &ObjectIndex) -> Vec<VolumeRow> {
    let mut rows = Vec::new();
    for life in objects.volumes.values() {
        let row = |time: i64, phase: &str, state: &Volume| VolumeRow {
            time,
            cluster: objects.context.cluster.into(),
            volume: life.meta.name.into(),
            phase: phase.into(),
            driver: driver_of(state.source, state.driver).into(),
            handle: state.handle.into(),
            storage_class: state.storage_class.into(),
            size_bytes: state.size_bytes,
            zone: state.zones.join(",").into(),
            namespace: state.claim_namespace.into(),
            claim: state.claim_name.into(),
        };
        let mut previous: Option<&Volume> = None;
        for (time, _, state) in life.in_order() {
            match previous {
                None => rows.push(row(life.created, state.phase, state)),
                Some(previous) if previous == state => {}
                Some(previous) => {
                    // The old namespace sees none of the later rows, so its own last one must say that it is over.
                    if previous.phase == "Bound" && previous.claim_namespace != state.claim_namespace {
                        rows.push(row(time - 1, "Released", previous));
                    }
                    rows.push(row(time, state.phase, state));
                }
            }
            previous = Some(state);
        }
        rows.extend(life.gone.map(|gone| row(gone.latest(), "Deleted", life.state)));
    }
    rows
}
