//! When each kind was listed in full, and by which of the clusters that go by one name.
//!
//! A listing says that whatever it lacks is gone. That is false of another cluster's objects, so it counts only if no
//! other was being heard. One that has taken the place of an earlier cluster does end what that left open.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listings {
    /// By kind, each with its time and its cluster's UID.
    by_kind: BTreeMap<String, BTreeSet<(i64, String)>>,
    by_uid: BTreeMap<String, Heard>,
    /// Those from this time on are dated in the future. Believed, they would end whatever begins before then.
    doubted_from: Option<i64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Heard {
    first: i64,
    last: i64,
    /// Until then it is not missed.
    due: i64,
}

/// Clusters that report under one name.
pub(crate) struct Clash<'a> {
    pub(crate) uids: Vec<&'a str>,
    pub(crate) since: i64,
}

impl Listings {
    pub(crate) fn add(&mut self, kind: String, time: i64, uid: String) {
        self.by_kind.entry(kind).or_default().insert((time, uid));
    }

    /// Returns the time of the first listing that no longer counts.
    pub(crate) fn hear(&mut self, uid: &str, time: i64, due: i64) -> Option<i64> {
        if uid.is_empty() {
            return None;
        }
        let before = self.by_uid.get(uid).copied();
        let old = before.unwrap_or(Heard { first: time, last: time, due });
        let heard = Heard { first: old.first.min(time), last: old.last.max(time), due: old.due.max(due) };
        self.by_uid.insert(uid.to_owned(), heard);
        let others = self.by_kind.values().flatten().filter(|(_, other)| !other.is_empty() && other != uid);
        let is_news = |time: &i64| heard.spans(*time) && !before.is_some_and(|it| it.spans(*time));
        (self.by_uid.len() > 1).then(|| others.map(|(time, _)| *time).filter(is_news).min())?
    }

    /// Doubts those after `limit`, and no others. Returns the time from which that changes anything.
    pub(crate) fn doubt_after(&mut self, limit: i64) -> Option<i64> {
        let later = self.by_kind.values().filter_map(|listings| listings.range((limit + 1, String::new())..).next());
        let from = later.map(|(time, _)| *time).min();
        let before = std::mem::replace(&mut self.doubted_from, from);
        before.into_iter().chain(from).min().filter(|_| before != from)
    }

    pub(crate) fn first_after(&self, kind: &str, time: i64) -> Option<i64> {
        let counts = |(time, uid): &&(i64, String)| {
            uid.is_empty() || self.by_uid.iter().all(|(other, heard)| other == uid || !heard.spans(*time))
        };
        let (listed, _) = self.by_kind.get(kind)?.range((time + 1, String::new())..).find(counts)?;
        self.doubted_from.is_none_or(|from| *listed < from).then_some(*listed)
    }

    /// Each must have been heard since the other began, or one may merely have replaced the other.
    pub(crate) fn clash(&self, now: i64) -> Option<Clash<'_>> {
        let alive = || self.by_uid.iter().filter(|(_, heard)| heard.due >= now);
        let since = alive().map(|(_, heard)| heard.first).max()?;
        let uids: Vec<_> = alive().filter(|(_, heard)| heard.last >= since).map(|(uid, _)| uid.as_str()).collect();
        (uids.len() > 1).then_some(Clash { uids, since })
    }
}

impl Heard {
    fn spans(self, time: i64) -> bool {
        (self.first..=self.due).contains(&time)
    }
}
