//! The message that an event, a log line or an object's status holds.

use std::borrow::Cow;

use mountwatch_proto::{AttachmentError, Event, LogLine, Object, object::State};

use super::fact::{Sighting, Source};
use crate::classify::{Classified, Operation, Outcome, Reading, Rules, Subject};
use crate::hash::hash_of;
use crate::time::{self, SECOND};

pub(super) struct Message<'a> {
    pub(super) time: i64,
    /// Equal for every copy of the same message.
    pub(super) id: u64,
    pub(super) reading: Reading,
    pub(super) sighting: Sighting<'a>,
}

fn once(time: i64, source: Source, message: Cow<'_, str>, backoff_micros: Option<i64>) -> Sighting<'_> {
    Sighting { message, backoff_micros, source, origin: "", host: "", count: 1, first_time: time, time_error: 0 }
}

impl<'a> Message<'a> {
    pub(super) fn of_event(time: i64, event: &'a Event, rules: &Rules) -> Self {
        let Classified { message, backoff_micros, reading } = rules.read_event(event);
        // Zero is protobuf's absent value.
        let first_time = Some(event.first_time_micros).filter(|&it| it != 0 && time::is_plausible(it));
        let sighting = Sighting {
            origin: &event.name,
            host: if event.component == "kubelet" { &event.host } else { "" },
            count: event.count.max(1),
            first_time: first_time.map_or(time, |it| it.min(time)),
            time_error: i64::from(event.time_error_seconds) * SECOND,
            ..once(time, Source::Event, message, backoff_micros)
        };
        let id = hash_of((time, &event.name, event.count, &event.reason, &event.message, &event.object));
        Self { time, id, reading, sighting }
    }

    pub(super) fn of_log(time: i64, log: &'a LogLine, rules: &Rules) -> Self {
        let Classified { message, backoff_micros, reading } = rules.read_log(log);
        let is_kubelet =
            reading.operation.is_some_and(Operation::is_on_node) || reading.cause() == Some("not_attached");
        let host = if is_kubelet { &log.host } else { "" };
        let sighting = Sighting { origin: &log.caller, host, ..once(time, Source::Log, message, backoff_micros) };
        // Not the host or the caller: one copy of a line may show them where another does not.
        Self { time, id: hash_of((time, &log.message, &log.attributes)), reading, sighting }
    }

    /// One for each error in the object's status.
    pub(super) fn of_status(time: i64, object: &'a Object, rules: &Rules) -> impl Iterator<Item = Self> {
        let errors = match &object.state {
            Some(State::Attachment(it)) => {
                Some([(it, Operation::Attach, &it.attach_error), (it, Operation::Detach, &it.detach_error)])
            }
            _ => None,
        };
        errors.into_iter().flatten().filter_map(move |(attachment, operation, error)| {
            let AttachmentError { time_micros, message } = error.as_ref()?;
            let subject =
                Subject { volume: attachment.volume.clone(), node: attachment.node.clone(), ..Subject::default() };
            let time = time_micros.filter(|&it| time::is_plausible(it)).unwrap_or(time);
            Some(Self {
                time,
                id: hash_of((&object.uid, operation, time_micros, message)),
                reading: rules.read_error(operation, message, subject),
                sighting: once(time, Source::Attachment, message.into(), None),
            })
        })
    }

    pub(super) fn matters(&self) -> bool {
        let Reading { outcome, milestone, subject, .. } = &self.reading;
        *outcome != Outcome::Unrelated || (milestone.is_some() && subject.names_pod())
    }
}
