//! A node that reboots keeps its pods and attachments, and its kubelet mounts every volume anew.

use std::ops::Range;

use mountwatch_proto::object::State;

use super::{Pod, World};
use crate::api::Change;
use crate::faults::Attempt;
use crate::kubelet::Kubelet;
use crate::tenants::{Replica, condition_since};

impl World<'_> {
    /// Does nothing unless the pod's node comes back while it is `running`.
    pub(super) fn reboot(&mut self, replica: &Replica, pod: &mut Pod, running: Range<f64>) {
        let is_meanwhile = |time: &f64| (running.start + 5.0..running.end.min(self.api.end)).contains(time);
        let Some(time) = self.nodes[pod.place.0].reboots_at.filter(is_meanwhile) else { return };
        // Its containers' restarts overwrite the time of its first start.
        (pod.state.no_sandbox, pod.state.started_micros) = (Some(condition_since(self.api.second(time))), None);
        self.api.change(time, Change::Modified, &pod.object, State::Pod(pod.state.clone()));

        let attempt = Attempt { operation: "mount", time, replica, place: pod.place, was_drained: false };
        let (failures, end, is_mounted) = self.attempt(attempt, running.end);
        let mut kubelet = Kubelet::new(&pod.object, &replica.volume, &pod.state.node, false, running.end);
        kubelet.mount(time, &failures, is_mounted.then_some(end), &mut self.api);
        // One that fails for good waits until its pod is stopped.
        self.reveal(
            "remount",
            replica,
            &pod.state.node,
            (time, if is_mounted { end } else { running.end }),
            failures.len(),
        );
        pod.is_mounted = is_mounted;
        if is_mounted {
            (pod.state.no_sandbox, pod.state.sandbox_micros) = (None, Some(self.api.second(end)));
            self.api.change(end, Change::Modified, &pod.object, State::Pod(pod.state.clone()));
        }
    }
}
