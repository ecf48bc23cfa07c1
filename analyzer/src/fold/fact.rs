//! What a group is folded from: messages and versions of objects.

use std::borrow::Cow;
use std::sync::Arc;

use mountwatch_proto::Object;
use serde::{Deserialize, Serialize};

use crate::classify::Reading;

pub(super) struct Fact<'a> {
    pub(super) time: i64,
    /// Equal for every copy of the same fact.
    pub(super) id: u64,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    Message(Arc<Reading>, Sighting<'a>),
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

/// What one message does not share with its retries, and where it came from.
#[derive(Serialize, Deserialize)]
pub(super) struct Sighting<'a> {
    #[serde(borrow)]
    pub(super) message: Cow<'a, str>,
    pub(super) backoff_micros: Option<i64>,
    pub(super) source: Source,
    /// An event's name, or the place in the code that wrote a log line.
    pub(super) origin: &'a str,
    /// The machine that it came from, if that was a kubelet's.
    pub(super) host: &'a str,
    pub(super) count: u32,
    pub(super) first_time: i64,
    pub(super) time_error: i64,
}

impl<'a> Fact<'a> {
    pub(super) fn message(&self) -> Option<(&Arc<Reading>, &Sighting<'a>)> {
        match &self.content {
            Content::Message(reading, sighting) => Some((reading, sighting)),
            Content::Object(_) => None,
        }
    }

    /// Among facts of one time, a total order in which the best-informed copy of each comes first.
    pub(super) fn precedence(&self) -> impl Ord + use<'a> {
        let (reading, sighting) = self.message().unzip();
        (
            reading.map(|it| it.outcome),
            self.id,
            std::cmp::Reverse(sighting.map(|it| (it.host, it.origin, it.first_time))),
        )
    }
}
