//! The message that an event, a log line or an object's status holds.

use mountwatch_proto::view::{AttachmentError, Carried, Condition, Event, LogLine, Object, Reference, State};

use super::fact::{Provenance, Source};
use crate::classify::{Arena, Classification, Classified, Milestone, Operation, Outcome, Rules, Subject, author_of};
use crate::hash::hash_of;
use crate::time::{self, SECOND};

const AGGREGATE_PREFIX: &str = "(combined from similar events)";

pub(crate) struct Message<'a> {
    pub(crate) time: i64,
    /// Equal for every copy of the same message.
    pub(crate) id: u64,
    pub(crate) count: u32,
    pub(crate) classified: Classified<'a>,
    pub(crate) provenance: Provenance<'a>,
}

impl<'a> Message<'a> {
    fn once(time: i64, id: u64, source: Source, classified: Classified<'a>) -> Self {
        let Classification { subject, diagnosis, .. } = &classified.classification;
        let hash = if diagnosis.is_none() && subject.is_empty() { text_hash(classified.message) } else { 0 };
        let provenance =
            Provenance { source, origin: "", host: "", author: "", text_hash: hash, first_time: None, time_error: 0 };
        Self { time, id, count: 1, classified, provenance }
    }

    pub(crate) fn of_event(time: i64, event: &Event<'a>, rules: &Rules, arena: &'a Arena) -> Self {
        let id = hash_of((time, event.name, event.count, event.reason, event.message, &event.object));
        let once = Self::once(time, id, Source::Event, rules.read_event(event, arena));
        let provenance = Provenance {
            origin: event.name,
            author: author_of(event).unwrap_or(""),
            // An older k8s_events receiver gives no component, and a host only for the kubelet.
            host: if ["kubelet", ""].contains(&event.component) { event.host } else { "" },
            text_hash: if event.name.is_empty() { text_hash(event.message) } else { once.provenance.text_hash },
            // Zero is protobuf's absent value.
            first_time: Some(event.first_time_micros).filter(|&it| it != 0 && time::is_plausible(it)),
            time_error: i64::from(event.time_error_seconds) * SECOND,
            ..once.provenance
        };
        Self { count: event.count.max(1), provenance, ..once }
    }

    pub(crate) fn of_log(time: i64, log: &LogLine<'a>, rules: &Rules, arena: &'a Arena) -> Self {
        // Not the host or the caller: one copy of a line may show them where another does not.
        let id = hash_of((time, log.message, &log.attributes));
        let mut message = Self::once(time, id, Source::Log, rules.read_log(log, arena));
        let classification = &message.classified.classification;
        let is_kubelet = classification.operation.is_some_and(Operation::is_on_node)
            || classification.cause() == Some("not_attached");
        (message.provenance.origin, message.provenance.host) = (log.caller, if is_kubelet { log.host } else { "" });
        message
    }

    pub(crate) fn of_carried(time: i64, carried: &Carried<'a>, rules: &Rules, arena: &'a Arena) -> Option<Self> {
        let source = Source::named(carried.source)?;
        let once = Self::once(time, carried.id, source, rules.read_carried(carried, source, arena));
        let is_unnamed_event = source == Source::Event && carried.origin.is_empty();
        let provenance = Provenance {
            origin: carried.origin,
            host: carried.host,
            author: carried.author,
            text_hash: if is_unnamed_event { text_hash(carried.message) } else { once.provenance.text_hash },
            first_time: carried.first_time_micros.filter(|&it| time::is_plausible(it)),
            time_error: i64::from(carried.time_error_seconds) * SECOND,
            source,
        };
        Some(Self { count: carried.count.max(1), provenance, ..once })
    }

    /// One for each error in the object's status.
    pub(crate) fn of_status(time: i64, object: &'a Object, rules: &Rules, arena: &'a Arena) -> Vec<Self> {
        let of_condition = |kind, reason, time, condition: &Condition<'a>| {
            let Object { namespace, name, uid, .. } = *object;
            let subject = Subject::of(Reference { kind, namespace, name, uid });
            let classified = rules.read_status(condition.message, reason, subject, arena);
            let mut message = Self::once(time, status_id(object, condition), Source::Status, classified);
            message.provenance.author = namespace;
            (!condition.message.is_empty()).then_some(message)
        };
        let plausible = |time: Option<i64>| time.filter(|&it| time::is_plausible(it));
        match &object.state {
            Some(State::Attachment(it)) => {
                let of_error = |(operation, error): (Operation, &Option<AttachmentError<'a>>)| {
                    let &AttachmentError { time_micros, message } = error.as_ref()?;
                    let subject = Subject { volume: it.volume, node: it.node, ..Subject::default() };
                    let (time, id) = (
                        plausible(time_micros).unwrap_or(time),
                        hash_of((object.uid, operation, time_micros, message)),
                    );
                    Some(Self::once(time, id, Source::Attachment, rules.read_error(operation, message, subject, arena)))
                };
                let errors = [(Operation::Attach, &it.attach_error), (Operation::Detach, &it.detach_error)];
                errors.into_iter().filter_map(of_error).collect()
            }
            Some(State::Pod(pod)) if !object.deleted && object.deleting_micros.is_none() => {
                // A message changes while its condition keeps its time. Each listing's copy must be the same fact.
                let dated = |since| plausible(since).filter(|_| !object.watched).unwrap_or(time);
                let refusal = pod.unscheduled.as_ref().and_then(|it| {
                    of_condition("Pod", "FailedScheduling", dated(it.since_micros.or(object.created_micros)), it)
                });
                let sandbox_made = pod.sandbox_micros.or(pod.started_micros).or(object.created_micros);
                let subpath =
                    pod.container_wait.as_ref().and_then(|it| of_condition("Pod", "Failed", dated(sandbox_made), it));
                refusal.into_iter().chain(subpath.filter(|it| it.classified.classification.is_of_container())).collect()
            }
            Some(State::Claim(claim)) => {
                let of_error = |condition: &Condition<'a>| {
                    let reason = match condition.name {
                        "ControllerResizeError" => "VolumeResizeFailed",
                        "NodeResizeError" => "FileSystemResizeFailed",
                        "ModifyVolumeError" => "VolumeModifyFailed",
                        _ => return None,
                    };
                    of_condition(
                        "PersistentVolumeClaim",
                        reason,
                        plausible(condition.since_micros).unwrap_or(time),
                        condition,
                    )
                };
                claim.conditions.iter().filter_map(of_error).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn matters(&self) -> bool {
        let Classification { outcome, milestone, subject, .. } = &self.classified.classification;
        *outcome != Outcome::Unrelated || (milestone.is_some() && subject.names_pod())
    }

    /// Whether its words can become an episode's `message`, or a wait's `reason`.
    pub(crate) fn may_be_quoted(&self) -> bool {
        let Classification { outcome, operation, milestone, .. } = self.classified.classification;
        outcome == Outcome::Failure
            || operation == Some(Operation::Provision)
            || milestone.is_some_and(Milestone::is_other_wait)
    }
}

pub(super) fn status_id(object: &Object, condition: &Condition) -> u64 {
    hash_of((object.uid, object.name, condition.name, condition.message))
}

/// One layout of a table breaks its lines where another does not.
fn text_hash(message: &str) -> u64 {
    let text = if message.starts_with(AGGREGATE_PREFIX) { AGGREGATE_PREFIX } else { message };
    hash_of(text.split_whitespace().collect::<String>())
}
