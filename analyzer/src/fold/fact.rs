//! A classified record, and the names that tie it to others.

use mountwatch_proto::{AttachmentError, Event, LogLine, Object, object::State};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::classify::{Operation, Outcome, Reading, Rules, Subject};
use crate::hash::hash_of;
use crate::time::SECOND;

#[derive(Serialize, Deserialize)]
pub(super) struct Fact {
    pub(super) time: i64,
    /// Equal for every copy of the same fact.
    pub(super) id: u64,
    pub(super) content: Content,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    Message(Box<Sighting>),
    Object(#[serde(with = "as_protobuf")] Box<Object>),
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

    /// The object, and a message for each error in its status.
    pub(super) fn from_object(time: i64, object: Object, rules: &Rules) -> Vec<Self> {
        let mut facts = Vec::new();
        if let Some(State::Attachment(attachment)) = &object.state {
            let errors = [(Operation::Attach, &attachment.attach_error), (Operation::Detach, &attachment.detach_error)];
            for (operation, error) in errors {
                let Some(AttachmentError { time_micros, message }) = error else { continue };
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
                facts.extend(Self::message(time, hash_of((&object.uid, operation, time_micros, message)), sighting));
            }
        }
        facts.push(Self { time, id: hash_of(object.encode_to_vec()), content: Content::Object(Box::new(object)) });
        facts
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

    /// Hashes of the names by which other facts may refer to the same pod, claim or volume.
    /// Namespaces are left out, since many sources omit them; sharing a group is always safe.
    pub(super) fn names(&self) -> Vec<u64> {
        let mut names = Vec::with_capacity(4);
        let mut add = |kind: u64, name: &str| {
            names.extend((!name.is_empty()).then(|| xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), kind)));
        };
        const POD: u64 = 1;
        const CLAIM: u64 = 2;
        const STORAGE: u64 = 3;
        const UNNAMED: u64 = 4;
        match &self.content {
            Content::Message(sighting) => {
                let Reading { subject, operation, diagnosis, .. } = &sighting.reading;
                // In a mount, "data" or "config" is one pod's own word for a volume.
                let is_global =
                    !subject.names_pod() || !subject.handle.is_empty() || !operation.is_some_and(Operation::is_on_node);
                let volume = if is_global || subject.volume.starts_with("pvc-") { subject.volume.as_str() } else { "" };
                [&subject.pod, &subject.pod_uid].into_iter().for_each(|name| add(POD, name));
                [&subject.claim, &subject.claim_uid].into_iter().for_each(|name| add(CLAIM, name));
                [volume, short_handle(&subject.handle), &subject.attachment]
                    .into_iter()
                    .for_each(|name| add(STORAGE, name));
                if subject.is_empty() {
                    add(UNNAMED, diagnosis.as_ref().map_or(&sighting.reading.message, |it| &it.signature));
                }
            }
            Content::Object(object) => match &object.state {
                Some(State::Pod(pod)) => {
                    [&object.name, &object.uid].into_iter().for_each(|name| add(POD, name));
                    pod.volumes.iter().for_each(|volume| add(CLAIM, &volume.claim));
                }
                Some(State::Claim(claim)) => {
                    [&object.name, &object.uid].into_iter().for_each(|name| add(CLAIM, name));
                    add(STORAGE, &claim.volume);
                }
                Some(State::Volume(volume)) => {
                    [&object.name, short_handle(&volume.handle)].into_iter().for_each(|name| add(STORAGE, name));
                    add(CLAIM, &volume.claim_name);
                }
                Some(State::Attachment(attachment)) => {
                    [&object.name, short_handle(&attachment.volume)].into_iter().for_each(|name| add(STORAGE, name));
                }
                _ => {}
            },
        }
        names
    }
}

/// In-tree EBS volumes are `aws://zone/vol-1` in some places and `vol-1` in others.
pub(super) fn short_handle(handle: &str) -> &str {
    if handle.starts_with("aws://") { handle.rsplit('/').next().unwrap_or(handle) } else { handle }
}

mod as_protobuf {
    use mountwatch_proto::Object;
    use prost::Message;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(object: &Object, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&object.encode_to_vec())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<Object>, D::Error> {
        Object::decode(<&[u8]>::deserialize(deserializer)?).map(Box::new).map_err(D::Error::custom)
    }
}
