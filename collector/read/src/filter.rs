//! Decides what is shipped. It errs towards keeping: a dropped line is lost to every future rule.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use mountwatch_proto::Event;

/// Fragments rather than words, so that a case-sensitive (and thus vectorised) search finds
/// "Volume" and "volume" alike.
const KEYWORDS: [&str; 20] = [
    "olume",
    "mount",
    "Mount",
    "ttach",
    "etach",
    "rovision",
    "pvc",
    "PVC",
    "csi",
    "CSI",
    "disk",
    "Disk",
    "laim",
    "esize",
    "GRPC err",
    "rbd",
    "torageclass",
    "register node",
    "free storage",
    "Couldn't get ",
];

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(KEYWORDS).expect("the keywords are few and short")
});

/// Events that say where a pod runs, that it got past its volumes, or that it waits for something else.
const POD_MILESTONES: [&str; 9] = [
    "FailedScheduling",
    "Scheduled",
    "NetworkNotReady",
    "FailedPrepareDynamicResources",
    "FailedCreatePodSandBox",
    "Pulling",
    "Pulled",
    "Created",
    "Started",
];

pub(crate) fn find_keyword(text: &[u8]) -> Option<usize> {
    SEARCHER.find(text).map(|found| found.start())
}

pub(crate) fn mentions_storage(text: &str) -> bool {
    SEARCHER.is_match(text)
}

pub(crate) fn keeps_event(event: &Event) -> bool {
    POD_MILESTONES.contains(&event.reason.as_str())
        || mentions_storage(&event.reason)
        || mentions_storage(&event.message)
        || event.object.as_ref().is_some_and(|object| object.kind.starts_with("PersistentVolume"))
}
