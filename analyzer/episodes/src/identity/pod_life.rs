//! How far one pod had come, and when.

use mountwatch_proto::view::{Object, Pod, PodVolume};

use super::fact::Fact;
use super::message::status_id;
use super::objects::{Life, When};
use crate::classify::Milestone;
use crate::time::{self, MINUTE, ROUNDING};

/// The kubelet repeats that the network is not ready, and the spam filter lets that through every five minutes.
const NETWORK_REPEATS_WITHIN: i64 = 7 * MINUTE;

/// A time in which a pod that had been past its volumes needed them mounted anew, as after a reboot of its node.
#[derive(Clone, Copy)]
pub(crate) struct Restart {
    pub(crate) since: i64,
    pub(crate) ready: Option<When>,
}

#[derive(Default)]
pub(crate) struct PodLife<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) uid: &'a str,
    pub(crate) node: &'a str,
    /// The pod's own record, if there is one.
    pub(crate) spec: Option<&'a Pod<'a>>,
    pub(crate) meta: Option<&'a Object<'a>>,
    pub(crate) start: i64,
    pub(crate) scheduled: Option<When>,
    /// When all its volumes were first mounted.
    pub(crate) ready: Option<When>,
    /// `ready` may come long after that: a status counts the image pull in, and an event may be of a restart.
    pub(crate) is_ready_rough: bool,
    /// When it stopped wanting its volumes.
    pub(crate) gone: Option<When>,
    /// When it was out of the API or finished, which is what Kubernetes waits for before it detaches.
    pub(crate) removed: Option<When>,
    /// It is out of the API, which is what a claim's deletion waits for.
    pub(crate) is_deleted: bool,
    /// It is taken to be gone because a listing lacks it, though it was never seen.
    pub(crate) was_missed: bool,
    /// Oldest first.
    pub(crate) restarts: Vec<Restart>,
    /// What messages show of its progress after scheduling or instead of it, oldest first.
    pub(crate) signs: Vec<(Milestone, &'a Fact<'a>)>,
    /// Its recorded states, oldest first.
    versions: Vec<Version<'a>>,
    /// The kubelet would have said when it became ready.
    pub(crate) reports_sandbox: bool,
    /// The last time that one of its volumes was being attached or mounted, which shows that it had a node.
    pub(crate) last_on_node: Option<i64>,
    pub(super) last_named: i64,
    pub(super) last_heard: i64,
}

struct Version<'a> {
    seen: When,
    state: &'a Pod<'a>,
    is_terminating: bool,
}

/// A container cannot be made for a subPath, or for a volume's folder. Descriptions and tables give the reason alone.
fn lacks_container_mount(state: &Pod) -> bool {
    let wait = state.container_wait.as_ref().filter(|it| it.reason.starts_with("CreateContainer"));
    wait.is_some_and(|it| {
        it.message.is_empty() || ["subPath", "/volumes/"].iter().any(|word| it.message.contains(word))
    })
}

impl<'a> PodLife<'a> {
    pub(super) fn new(uid: &'a str, name: &'a str, start: i64) -> Self {
        Self { uid, name, start, last_named: start, ..Self::default() }
    }

    pub(crate) fn volumes(&self) -> &'a [PodVolume<'a>] {
        self.spec.map_or(&[], |spec| &spec.volumes)
    }

    pub(crate) fn needs_claims_at(&self) -> i64 {
        self.scheduled.map_or(self.start, When::latest)
    }

    /// Whether its status shows that it is not past its volumes.
    pub(crate) fn is_known_to_wait(&self) -> bool {
        let is_starting = self.spec.is_some_and(|spec| spec.phase == "Pending") && self.ready.is_none();
        (is_starting || self.open_restart().is_some()) && self.gone.is_none()
    }

    pub(crate) fn lacks_container_mount(&self) -> bool {
        self.spec.is_some_and(lacks_container_mount) && self.gone.is_none()
    }

    /// The id of the refusal that its status has now. Its time may be that of an earlier one, and an event that is repeated
    /// keeps its first message, so only this says why the pod has no node.
    pub(crate) fn current_refusal(&self) -> Option<u64> {
        let refusal = self.spec?.unscheduled.as_ref().filter(|it| !it.message.is_empty() && self.gone.is_none())?;
        Some(status_id(self.meta?, refusal))
    }

    /// A refusal that has nothing to do with storage: the current one or, if that is unknown, the first after this time.
    pub(crate) fn refused_otherwise(&self, after: i64) -> Option<&'a Fact<'a>> {
        let mut refusals = self.signs_of(Milestone::Refused);
        match self.current_refusal() {
            Some(id) => refusals.rfind(|fact| fact.id == id),
            None => refusals.find(|fact| fact.earliest() > after + ROUNDING),
        }
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.spec.is_some() && self.gone.is_some() && self.removed.is_none()
    }

    pub(crate) fn open_restart(&self) -> Option<Restart> {
        self.restarts.last().copied().filter(|it| it.ready.is_none())
    }

    /// The last one that had begun by this time.
    pub(crate) fn restart_by(&self, time: i64) -> Option<Restart> {
        self.restarts.iter().rfind(|it| it.since <= time.saturating_add(ROUNDING)).copied()
    }

    /// When it was past volumes that it began to wait for at `start`, and still lacked at `last_failure`. One that fails
    /// under a running pod is not mended by the pod having started earlier.
    pub(crate) fn ready_after(&self, start: i64, last_failure: i64) -> Option<When> {
        let is_later = |when: &When| !matches!(when, When::At(time) if *time < start - ROUNDING);
        let first = self.restart_by(start.max(last_failure)).map_or(self.ready, |restart| restart.ready);
        let later_sandbox = || self.sandboxes().filter(|&time| time >= start.max(last_failure) - ROUNDING).min();
        first.filter(is_later).or_else(|| first.and(later_sandbox()).map(When::At))
    }

    /// When it was past a mount into a container that last failed at this time.
    pub(crate) fn container_made_after(&self, last_failure: i64) -> Option<When> {
        if self.spec.is_some_and(lacks_container_mount) {
            return None;
        }
        let reported = self.signs_of(Milestone::ContainerMade).find(|fact| fact.time > last_failure);
        let is_past =
            |state: &Pod| !lacks_container_mount(state) && (state.phase != "Pending" || state.container_wait.is_some());
        let shown = self.versions.iter().find(|it| it.seen.latest() >= last_failure && is_past(it.state));
        // A file's object is dated at its last change of a condition, which may be long before it was saved.
        let undated = self.spec.filter(|spec| is_past(spec)).map(|_| When::By(last_failure));
        reported.map(|fact| When::By(fact.time)).or(shown.map(|it| it.seen)).or(undated)
    }

    pub(crate) fn signs_of(&self, milestone: Milestone) -> impl DoubleEndedIterator<Item = &'a Fact<'a>> {
        self.signs.iter().filter(move |(it, _)| *it == milestone).map(|(_, fact)| *fact)
    }

    /// When it was last said to lack a network, and until when that is taken to hold.
    pub(crate) fn lacked_network(&self) -> Option<(i64, i64)> {
        self.signs_of(Milestone::NoNetwork).next_back().map(|fact| (fact.time, fact.time + NETWORK_REPEATS_WITHIN))
    }

    /// When each of its sandboxes was made.
    fn sandboxes(&self) -> impl Iterator<Item = i64> {
        let with_one =
            self.versions.iter().map(|it| it.state).filter(|it| it.reports_sandbox && it.no_sandbox.is_none());
        with_one.filter_map(|it| it.sandbox_micros.or(it.started_micros)).filter(|&it| time::is_plausible(it))
    }

    /// The controller's name. Without one, the pod's name less what a controller would have added.
    pub(crate) fn workload(&self) -> &'a str {
        let is_generated = |part: &str| {
            let is_random = matches!(part.len(), 5 | 8..=10)
                && part.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte));
            is_random || part.bytes().all(|byte| byte.is_ascii_digit())
        };
        let strip =
            |name: &'a str| name.rsplit_once('-').filter(|(_, last)| is_generated(last)).map_or(name, |(rest, _)| rest);
        match self.spec.map(|spec| (spec.owner_kind, spec.owner_name)) {
            Some(("ReplicaSet" | "Job", owner)) => strip(owner),
            Some(("" | "Node", _)) | None => strip(strip(self.name)),
            Some((_, owner)) => owner,
        }
    }

    pub(super) fn learn(&mut self, namespace: &'a str, name: &'a str, node: &'a str) {
        for (field, value) in [(&mut self.namespace, namespace), (&mut self.name, name), (&mut self.node, node)] {
            *field = if field.is_empty() { value } else { field };
        }
    }

    pub(super) fn learn_from(&mut self, life: &Life<'a, Pod<'a>>) {
        self.learn(life.meta.namespace, life.meta.name, life.state.node);
        if self.spec.is_none_or(|spec| spec.volumes.is_empty()) {
            (self.spec, self.meta) = (Some(life.state), Some(life.meta));
        }
        self.start = self.start.min(life.created);
        let states = || life.versions.iter().map(|(_, _, state)| state);
        let exact = |time: fn(&Pod) -> Option<i64>| {
            states().filter_map(|it| time(it)).filter(|&it| time::is_plausible(it)).min().map(When::At)
        };
        self.scheduled = self.scheduled.or(exact(|it| it.scheduled_micros)).or(life.first(|it| !it.node.is_empty()));
        if self.ready.is_none() {
            // One that has lost its sandbox shows that it had one, and not when.
            let long_ago = life.first(|it| it.started).map(|_| When::By(self.needs_claims_at()));
            let seen = life.first(|it| it.started && (it.no_sandbox.is_none() || it.phase != "Running")).or(long_ago);
            self.ready = exact(|it| it.started_micros).or(seen);
            // Whoever watched the pod start would have seen its pull. For an older pod, that event has expired.
            self.is_ready_rough = matches!(seen, Some(When::By(_)));
        }
        let finished = life.first(|it| ["Succeeded", "Failed"].contains(&it.phase));
        self.removed = self.removed.or(finished).or(life.gone);
        self.gone = self.gone.or(life.given_up()).or(finished);
        self.is_deleted |= life.gone.is_some();
        self.reports_sandbox |= states().any(|state| state.reports_sandbox);
        self.versions.extend(life.versions.iter().map(|&(time, object, state)| Version {
            seen: if object.watched { When::At(time) } else { When::By(time) },
            state,
            is_terminating: object.deleting_micros.is_some(),
        }));
    }

    /// Call it once it has all its states and signs.
    pub(super) fn learn_from_signs(&mut self) {
        let past_volumes = || self.signs.iter().filter(|(it, _)| it.is_past_volumes()).map(|(_, fact)| *fact);
        let first = past_volumes().map(When::of_first).min_by_key(|&when| (when.latest(), when));
        let last = past_volumes().next_back().map(|fact| fact.time);
        first.into_iter().for_each(|sign| self.learn_past_volumes(sign));
        let lost_at = |version: &Version| {
            let Pod { no_sandbox, phase, .. } = version.state;
            let since = no_sandbox.as_ref().filter(|_| !version.is_terminating)?.since_micros;
            match (*phase, since.filter(|&it| time::is_plausible(it))) {
                // A description does not say since when.
                ("Running", since) => since.or(last).or(Some(self.start)),
                ("Pending", since) => {
                    since.filter(|&since| self.ready.is_some_and(|it| it.latest() + ROUNDING < since))
                }
                _ => None,
            }
        };
        let mut losses: Vec<_> = self.versions.iter().filter_map(lost_at).collect();
        losses.sort_unstable();
        losses.dedup();
        self.restarts = losses.into_iter().map(|since| Restart { since, ready: self.regained_after(since) }).collect();
    }

    fn regained_after(&self, loss: i64) -> Option<When> {
        let signs = self.signs.iter().filter(|(it, fact)| it.is_past_volumes() && fact.earliest() > loss + ROUNDING);
        // A series that began before the loss says only that it had gone on by its last time.
        let reported =
            signs.map(|(_, fact)| if fact.first_time() > loss { When::of_first(fact) } else { When::By(fact.time) });
        reported.chain(self.sandboxes().filter(|&time| time >= loss).map(When::At)).min_by_key(|&it| (it.latest(), it))
    }

    /// Takes the earliest message that shows the kubelet past the pod's volumes.
    fn learn_past_volumes(&mut self, sign: When) {
        match self.ready {
            // A description is dated at the pod's start, so it does not say by when.
            Some(When::By(time)) if time <= self.start => self.ready = Some(sign),
            Some(status) if status.latest() < sign.latest() => {}
            status => {
                self.is_ready_rough &= matches!(status, Some(When::By(_)));
                self.ready = Some(sign);
            }
        }
    }
}
