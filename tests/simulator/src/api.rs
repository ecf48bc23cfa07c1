//! The objects and events that a cluster's API server would show.

use mountwatch_proto::{self as proto, Object, Record, object::State, record::Body};

use crate::LONG_AGO;
use crate::recorder::Recorder;
use crate::timeline::Timeline;

pub(crate) struct Api {
    pub(crate) timeline: Timeline,
    /// The cluster that is being written to.
    pub(crate) cluster: usize,
    pub(crate) epoch: i64,
    pub(crate) end: f64,
    uids: u128,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Added,
    Modified,
    Deleted,
}

/// One component's events about one object.
pub(crate) struct Reporter<'a> {
    pub(crate) subject: &'a Object,
    kind: &'static str,
    component: &'static str,
    /// The kubelet's node.
    host: &'a str,
    /// The spam filter keeps each type apart.
    warnings: Recorder,
    notices: Recorder,
}

impl Api {
    pub(crate) fn new(epoch: i64, end: f64) -> Self {
        Self { timeline: Timeline::default(), cluster: 0, epoch, end, uids: 0 }
    }

    pub(crate) fn uid(&mut self) -> String {
        self.uids += 1;
        let hex = format!("{:032x}", self.uids.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    /// The API server keeps whole seconds.
    pub(crate) fn second(&self, time: f64) -> i64 {
        (self.epoch + time.min(self.end).floor() as i64) * 1_000_000
    }

    pub(crate) fn object(&mut self, namespace: &str, name: &str, created: f64) -> Object {
        let (uid, created_micros) = (self.uid(), Some(self.second(created)));
        Object { namespace: namespace.into(), name: name.into(), uid, created_micros, ..Object::default() }
    }

    /// What happened before the start is sent just before it, as a listing is.
    pub(crate) fn send(&mut self, time: f64, micros: i64, body: Body) {
        if time < self.end {
            self.timeline.push(time.max(-1.0), self.cluster, Record::new(micros, body));
        }
    }

    pub(crate) fn change(&mut self, time: f64, change: Change, object: &Object, state: State) {
        let object = Object {
            resource_version: ((time - LONG_AGO) * 1000.0) as u64,
            deleted: change == Change::Deleted,
            watched: change != Change::Added,
            state: Some(state),
            ..object.clone()
        };
        self.send(time, self.second(time), Body::Object(object));
    }
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(component: &'static str, kind: &'static str, subject: &'a Object) -> Self {
        Self { subject, kind, component, host: "", warnings: Recorder::default(), notices: Recorder::default() }
    }

    pub(crate) fn of_kubelet(pod: &'a Object, host: &'a str) -> Self {
        Self { host, ..Self::new("kubelet", "Pod", pod) }
    }

    pub(crate) fn report(&mut self, time: f64, reason: &str, message: &str, api: &mut Api) {
        let warning = reason.contains("Failed");
        let recorder = if warning { &mut self.warnings } else { &mut self.notices };
        let Some(write) = recorder.record(time, message) else { return };
        let Object { namespace, name, uid, .. } = self.subject.clone();
        let event = proto::Event {
            name: format!("{name}.{}{}{}", &uid[..8], reason.to_lowercase(), write.series),
            namespace: namespace.clone(),
            object: Some(proto::Reference { kind: self.kind.into(), namespace, name, uid }),
            warning,
            reason: reason.into(),
            message: write.message,
            component: self.component.into(),
            host: self.host.into(),
            count: write.count,
            first_time_micros: api.second(write.first),
            time_error_seconds: 0,
        };
        api.send(time, api.second(time), Body::Event(event));
    }
}
