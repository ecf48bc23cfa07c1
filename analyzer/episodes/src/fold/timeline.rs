//! Cuts the messages of one key into runs, each from a first try to its outcome.

use std::ops::Range;

use super::handover::Wait;
use super::placing::Placed;
use crate::classify::{Operation, Outcome};
use crate::identity::index::ObjectIndex;
use crate::identity::names::comparable;
use crate::identity::objects::When;
use crate::rows::Episode;
use crate::time::{LINGER, MINUTE, ROUNDING};

/// Sources report one success within this long of each other.
const ECHO: i64 = 2 * MINUTE;

/// A run that is unresolved after this long is stuck.
pub(super) const STUCK_AFTER: i64 = 5 * MINUTE;

/// The event spam filter lets a failure through every five minutes, so one that goes on is heard of within this long.
pub(super) const QUIET_AFTER: i64 = 15 * MINUTE;

/// The scheduler updates its events every thirty minutes.
pub(super) const REFUSAL_QUIET_AFTER: i64 = 35 * MINUTE;

/// What the tries of an episode have in common. Fields that do not apply to the operation are empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key<'a> {
    pub(super) operation: Operation,
    pub(super) pod: Option<usize>,
    pub(super) volume: &'a str,
    pub(super) node: &'a str,
    pub(super) claim: [&'a str; 3],
    /// Stands in where a message names nothing.
    pub(super) signature: &'a str,
}

impl<'a> Key<'a> {
    pub(super) fn of(operation: Operation) -> Self {
        Self { operation, pod: None, volume: "", node: "", claim: [""; 3], signature: "" }
    }

    pub(super) fn order(self) -> impl Ord + use<'a> {
        let [namespace, claim, uid] = self.claim;
        (self.operation, self.pod, [self.volume, self.node, namespace, claim, uid, self.signature].map(comparable))
    }
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Success(When),
    Abandoned(When),
}

impl End {
    pub(super) fn when(self) -> When {
        match self {
            Self::Success(when) | Self::Abandoned(when) => when,
        }
    }
}

pub(super) struct Run<'a> {
    pub(super) key: Key<'a>,
    /// Indexes of its messages.
    pub(super) members: Vec<usize>,
    /// The pods that wait for it, the first to wait first.
    pub(super) pods: Vec<usize>,
    pub(super) start: i64,
    /// The start is that of the first try, not merely of the first message.
    pub(super) start_is_known: bool,
    /// The earliest that its last failure can have been, or its start if that is later.
    pub(super) last_failure: i64,
    /// That failure came as a container was being made.
    pub(super) is_of_container: bool,
    pub(super) end: Option<End>,
    /// A message gave the end, so even a rough one is not too early.
    pub(super) is_end_reported: bool,
    /// Its failures have stopped, though its pod still waits.
    pub(super) is_past_failures: bool,
    /// Set if this is the time before an attach could begin.
    pub(super) wait: Option<Wait>,
    /// Its pods had to wait before it could begin, so a timeout from then on may not be its doing.
    pub(super) waited_since: Option<i64>,
    /// Indexes of the messages of that wait, which count for nothing here.
    pub(super) excused: Vec<usize>,
    /// Index of its VolumeAttachment.
    pub(super) attachment: Option<usize>,
    /// An object's state shows that it is still wanted.
    pub(super) is_awaited: bool,
    /// Had it succeeded, that would show.
    pub(super) success_shows: bool,
    /// Its key has had an earlier run, though perhaps one that no message shows.
    pub(super) is_repeat: bool,
    /// The cause that objects show, for when no message names one.
    pub(super) shown_cause: Option<&'static str>,
    /// What else objects show.
    pub(super) note: String,
}

impl<'a> Run<'a> {
    pub(super) fn new(key: Key<'a>, start: i64) -> Self {
        Self {
            key,
            members: Vec::new(),
            pods: Vec::new(),
            start,
            start_is_known: false,
            last_failure: start,
            is_of_container: false,
            end: None,
            is_end_reported: false,
            is_past_failures: false,
            wait: None,
            waited_since: None,
            excused: Vec::new(),
            attachment: None,
            is_awaited: false,
            success_shows: false,
            is_repeat: false,
            shown_cause: None,
            note: String::new(),
        }
    }

    /// One that an object alone shows to be wanted.
    pub(super) fn awaited(key: Key<'a>, start: i64) -> Self {
        Self { pods: key.pod.into_iter().collect(), is_awaited: true, ..Self::new(key, start) }
    }

    /// Whether it is still open, or lasted this long. The routine needs no episode once it is over.
    pub(super) fn is_open_or_lasted(&self, span: i64) -> bool {
        self.ends_by().saturating_sub(self.start) >= span
    }

    pub(super) fn add(&mut self, index: usize, item: &Placed) {
        self.members.push(index);
        // A symptom's series may have begun while the pod waited for something else.
        if !item.is_timeout() {
            self.start = self.start.min(item.since());
        }
        if item.has_cause() {
            self.last_failure = self.last_failure.max(item.earliest());
            self.is_of_container = item.classification.is_of_container();
        }
        self.start_is_known |= item.outcome() == Outcome::Progress && item.starts_episode();
        if item.ends_episode() && !matches!(self.end, Some(End::Success(When::At(_)))) {
            let when = if item.provenance.time_error > 0 { When::By(item.since()) } else { When::At(item.since()) };
            (self.end, self.is_end_reported) = (Some(End::Success(when)), true);
        }
        self.add_pod(item.pod);
    }

    pub(super) fn add_pod(&mut self, pod: Option<usize>) {
        if let Some(pod) = pod.filter(|pod| self.pods.last() != Some(pod) && !self.pods.contains(pod)) {
            self.pods.push(pod);
        }
    }

    pub(super) fn is_open_at(&self, time: i64) -> bool {
        let may_be_later = |end: End| matches!(end.when(), When::By(_)) && !self.is_end_reported;
        self.end.is_none_or(may_be_later) || self.ends_by() >= time
    }

    pub(super) fn ends_by(&self) -> i64 {
        self.end.map_or(i64::MAX, |end| end.when().latest())
    }

    /// When its surroundings explain it: the present, unless it has ended or gone quiet.
    pub(super) fn time_in_question(&self, episode: &Episode) -> Range<i64> {
        match self.end {
            Some(end) => self.start..end.when().latest(),
            None if episode.is_alive() => i64::MAX - 1..i64::MAX,
            None => episode.last_seen_at..episode.last_seen_at + 1,
        }
    }

    /// The last time whose facts can bear on it.
    pub(super) fn lingers_until(&self, placed: &[Placed]) -> i64 {
        let last_seen = self.members.iter().map(|&index| placed[index].time()).fold(self.start, i64::max);
        match self.end {
            None if self.is_awaited => i64::MAX,
            end => end.map_or(last_seen, |end| end.when().latest().max(last_seen)) + LINGER,
        }
    }

    pub(super) fn failures<'p>(&self, placed: &'p [Placed<'a>]) -> impl Iterator<Item = &'p Placed<'a>> {
        self.members.iter().map(|&index| &placed[index]).filter(|it| it.outcome() == Outcome::Failure)
    }

    /// The one of its failures that its pod's status has now.
    pub(super) fn current_refusal<'p>(
        &self,
        placed: &'p [Placed<'a>],
        objects: &ObjectIndex,
    ) -> Option<&'p Placed<'a>> {
        let id = objects.pod(self.key.pod).filter(|_| self.key.operation == Operation::Schedule)?.current_refusal()?;
        self.failures(placed).filter(|it| it.fact.id == id).last()
    }

    pub(super) fn has_failed(&self, placed: &[Placed<'a>]) -> bool {
        self.failures(placed).next().is_some()
    }
}

/// `ending` says how the objects show a run to have ended, if no message does.
pub(super) fn cut<'a>(
    key: Key<'a>,
    members: &[usize],
    placed: &[Placed],
    ending: impl Fn(&Run) -> Option<End>,
    restarts_between: impl Fn(i64, i64) -> bool,
) -> Vec<Run<'a>> {
    let mut runs: Vec<Run> = Vec::new();
    let mut early = Vec::new();
    for &index in members {
        let item = &placed[index];
        let slack = ROUNDING + item.provenance.time_error;
        // An object shows only that the run is over by some time; it cannot tell a later one apart.
        let is_timed = |end: &End| {
            let has_restarted = matches!(end, End::Success(_)) && restarts_between(end.when().latest(), item.time());
            has_restarted
                || matches!(end, End::Success(When::At(_)))
                || key.pod.is_none() && matches!(end, End::Abandoned(When::At(_)))
        };
        let end = runs.last().and_then(|run| run.end.or_else(|| ending(run).filter(is_timed)));
        let is_long_over = key.pod.is_none() && end.is_some_and(|end| end.when().latest() + LINGER < item.earliest());
        let is_over = |run: &mut Run| {
            let Some(end) = end else { return false };
            let is_new_try = match item.outcome() {
                Outcome::Failure => {
                    item.time() > end.when().latest() + slack && item.classification.cause() != Some("not_attached")
                }
                // A mounted volume is set up again now and then, and that is no new episode.
                _ => key.pod.is_none() && item.time() > end.when().latest() + slack + ECHO,
            };
            if (is_new_try || is_long_over) && item.starts_episode() {
                run.end = Some(end);
                return true;
            }
            false
        };
        if runs.last_mut().map_or(item.starts_episode(), is_over) {
            let mut run = Run::new(key, item.since());
            // A component may log a failure just before the line that starts its episode.
            for earlier in early.drain(..).filter(|&earlier: &usize| placed[earlier].time() >= item.since() - ROUNDING)
            {
                run.add(earlier, &placed[earlier]);
            }
            run.add(index, item);
            runs.push(run);
        } else if let Some(run) = runs.last_mut().filter(|_| !is_long_over) {
            run.add(index, item);
        } else if !item.ends_episode() {
            early.push(index);
        }
    }
    if let Some(run) = runs.last_mut() {
        run.end = run.end.or_else(|| ending(run));
    }
    // An event's series may be older than the run that it now reports on.
    for later in 1..runs.len() {
        if runs[later - 1].end.is_some_and(|end| runs[later].start < end.when().latest()) {
            runs[later].start = placed[runs[later].members[0]].time();
        }
    }
    runs
}
