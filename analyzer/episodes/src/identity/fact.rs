//! What a group is folded from: messages and versions of objects.
//!
//! A fact is small, because one pod may have a million. Retries share their content, and the words of a message stay
//! packed until a row quotes them.

use std::rc::Rc;

use anyhow::Result;
use mountwatch_proto::view::Object;
use serde::{Deserialize, Serialize};

use crate::classify::{Classification, Role};

#[derive(Clone)]
pub(crate) struct Fact<'a> {
    pub(crate) time: i64,
    /// Equal for every copy of the same fact.
    pub(crate) id: u64,
    /// How many occurrences an event's series, or a carried message, has had so far. One for anything else.
    pub(crate) count: u32,
    pub(crate) content: Rc<Content<'a>>,
    pub(crate) packed_at: Position,
}

/// Where a fact lies among its group's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    /// It is slow to go back and forth between these.
    pub(crate) segment: u32,
    pub(crate) offset: u32,
}

pub(crate) trait Wordings {
    fn message(&self, fact: &Fact) -> Result<String>;

    fn evidence(&self, fact: &Fact) -> Result<String>;
}

#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each object")]
pub(crate) enum Content<'a> {
    Message(Classification<'a>, Provenance<'a>),
    /// With its encoded record.
    Object(Object<'a>, &'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Source {
    Event,
    Log,
    Attachment,
    /// That of a pod or claim.
    Status,
}

impl Source {
    pub(crate) fn named(word: &str) -> Option<Self> {
        [Self::Event, Self::Log, Self::Attachment, Self::Status].into_iter().find(|source| source.word() == word)
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Log => "log",
            Self::Attachment => "attachment",
            Self::Status => "status",
        }
    }
}

/// Where a message and its retries came from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Provenance<'a> {
    pub(crate) source: Source,
    /// An event's name, or the place in the code that wrote a log line.
    pub(crate) origin: &'a str,
    /// The machine that it came from, if that was a kubelet's.
    pub(crate) host: &'a str,
    /// The namespace whose tenants can have written it, if it is an event.
    pub(crate) author: &'a str,
    /// Stands for the text of a message that has nothing else to be known by, and is zero for any other.
    pub(crate) text_hash: u64,
    /// When an event's series began, or the retries that a carried message stands for.
    pub(crate) first_time: Option<i64>,
    pub(crate) time_error: i64,
}

impl<'a> Fact<'a> {
    pub(crate) fn object(&self) -> Option<&Object<'a>> {
        match &*self.content {
            Content::Message(..) => None,
            Content::Object(object, _) => Some(object),
        }
    }

    pub(crate) fn message(&self) -> Option<(&Classification<'a>, &Provenance<'a>)> {
        match &*self.content {
            Content::Message(classification, provenance) => Some((classification, provenance)),
            Content::Object(..) => None,
        }
    }

    /// The earliest occurrence that it counts.
    pub(crate) fn first_time(&self) -> i64 {
        self.message().and_then(|(_, it)| it.first_time).map_or(self.time, |first| first.min(self.time))
    }

    /// A printed age is cut short, so the message may be older than its time.
    pub(crate) fn earliest(&self) -> i64 {
        self.time - self.message().map_or(0, |(_, it)| it.time_error)
    }

    /// Among facts of one time, a total order in which the best-informed copy of each comes first.
    fn precedence(&self) -> impl Ord + use<'a> {
        let (classification, provenance) = self.message().unzip();
        (
            classification.map(|it| it.outcome),
            self.id,
            std::cmp::Reverse(self.count),
            classification.map(|it| (!it.is_anonymous, it.role != Role::Whole)),
            std::cmp::Reverse(provenance.map(|it| (it.host, it.origin, self.first_time()))),
        )
    }
}

/// Leaves them oldest first, and each once.
pub(crate) fn put_in_order(facts: &mut Vec<Fact>) {
    facts.sort_unstable_by(|one, other| {
        one.time.cmp(&other.time).then_with(|| one.precedence().cmp(&other.precedence()))
    });
    facts.dedup_by_key(|fact| (fact.time, fact.id));
}
