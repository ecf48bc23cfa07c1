//! A classified record.

use mountwatch_proto::{AttachmentError, Event, LogLine, Object, object::State};
use serde::{Deserialize, Serialize};

use crate::classify::{Operation, Outcome, Reading, Rules, Subject};
use crate::hash::hash_of;
use crate::time::SECOND;

pub(super) struct Fact {
    pub(super) time: i64,
    /// Equal for every copy of the same fact.
    pub(super) id: u64,
    pub(super) content: Content,
}

pub(super) enum Content {
    Message(Box<Sighting>),
    Object(Box<Object>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Source {
    Event,
    Log,
    Attachment,
}

impl Source {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Log => "log",
            Self::Attachment => "attachment",
        }
    }
}

/// One message about a volume.
#[derive(Serialize, Deserialize)]
pub(super) struct Sighting {
    pub(super) reading: Reading,
    pub(super) source: Source,
    /// An event's name, or the place in the code that wrote a log line.
    pub(super) origin: String,
    /// The machine that it came from, if that was a kubelet's.
    pub(super) host: String,
    pub(super) count: u32,
    pub(super) first_time: i64,
    pub(super) time_error: i64,
}

impl Fact {
    pub(super) fn from_event(time: i64, event: Event, rules: &Rules) -> Option<Self> {
        let id = hash_of((time, &event.name, event.count, &event.reason, &event.message, &event.object));
        let host = if event.component == "kubelet" { event.host.clone() } else { String::new() };
        let (origin, count, first_time) = (event.name.clone(), event.count.max(1), event.first_time_micros);
        // Zero is protobuf's absent value.
        let first_time =
            if first_time != 0 && crate::time::is_plausible(first_time) { first_time.min(time) } else { time };
        let time_error = i64::from(event.time_error_seconds) * SECOND;
        Self::message(
            time,
            id,
            Sighting {
                reading: rules.read_event(event),
                source: Source::Event,
                origin,
                host,
                count,
                first_time,
                time_error,
            },
        )
    }

    pub(super) fn from_log(time: i64, mut log: LogLine, rules: &Rules) -> Option<Self> {
        // Not the host or the caller: one copy of a line may show them where another does not.
        let id = hash_of((time, &log.message, &log.attributes));
        let (host, origin) = (std::mem::take(&mut log.host), log.caller.clone());
        let reading = rules.read_log(log);
        let is_kubelet =
            reading.operation.is_some_and(Operation::is_on_node) || reading.cause() == Some("not_attached");
        let host = if is_kubelet { host } else { String::new() };
        Self::message(
            time,
            id,
            Sighting { reading, source: Source::Log, origin, host, count: 1, first_time: time, time_error: 0 },
        )
    }

    fn message(time: i64, id: u64, sighting: Sighting) -> Option<Self> {
        let matters = sighting.reading.outcome != Outcome::Unrelated
            || (sighting.reading.milestone.is_some() && sighting.reading.subject.names_pod());
        matters.then(|| Self { time, id, content: Content::Message(Box::new(sighting)) })
    }

    /// A message for each error in the object's status.
    pub(super) fn from_status(time: i64, object: &Object, rules: &Rules) -> impl Iterator<Item = Self> {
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
            let time = time_micros.filter(|&it| crate::time::is_plausible(it)).unwrap_or(time);
            let sighting = Sighting {
                reading: rules.read_error(operation, message.clone(), subject),
                source: Source::Attachment,
                origin: String::new(),
                host: String::new(),
                count: 1,
                first_time: time,
                time_error: 0,
            };
            Self::message(time, hash_of((&object.uid, operation, time_micros, message)), sighting)
        })
    }

    pub(super) fn sighting(&self) -> Option<&Sighting> {
        match &self.content {
            Content::Message(sighting) => Some(sighting),
            Content::Object(_) => None,
        }
    }

    /// A total order in which the best-informed copy of a fact comes first.
    pub(super) fn order(&self) -> impl Ord + use<'_> {
        let details =
            self.sighting().map(|it| (it.reading.outcome, std::cmp::Reverse((&it.host, &it.origin, it.first_time))));
        (self.time, details.map(|(outcome, _)| outcome), self.id, details)
    }
}
