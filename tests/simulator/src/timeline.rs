//! Puts records in the order of time, holding only those that lie ahead.

use std::collections::BTreeMap;

use mountwatch_proto::Record;

/// A record, with the simulator's time and the cluster's index.
pub struct Sent {
    pub time: f64,
    pub cluster: usize,
    pub record: Record,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// By nanosecond, and then in the order of writing.
    ahead: BTreeMap<(i64, u64), Box<Sent>>,
    written: u64,
}

impl Timeline {
    pub(super) fn push(&mut self, time: f64, cluster: usize, record: Record) {
        self.written += 1;
        self.ahead.insert(((time * 1e9) as i64, self.written), Box::new(Sent { time, cluster, record }));
    }

    pub(super) fn take_before(&mut self, time: f64) -> impl Iterator<Item = Sent> {
        std::iter::from_fn(move || Some(*self.ahead.first_entry().filter(|first| first.get().time < time)?.remove()))
    }
}
