//! Collapses the recorded versions of each object into its life.

use std::collections::BTreeMap;

use mountwatch_proto::view::{Object, State};

use super::fact::Fact;
use super::names::{Kind, comparable};
use super::namesakes::Namesakes;
use super::topology::Topology;

/// When something happened, if it is known to have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum When {
    At(i64),
    /// Seen only afterwards, at this time.
    By(i64),
}

impl When {
    /// When a message was first given. An age is cut short, and so shows a time only roughly.
    pub(crate) fn of_first(fact: &Fact) -> Self {
        if fact.earliest() < fact.time { Self::By(fact.first_time()) } else { Self::At(fact.first_time()) }
    }

    pub(crate) fn latest(self) -> i64 {
        match self {
            Self::At(time) | Self::By(time) => time,
        }
    }
}

pub(crate) struct Life<'a, T> {
    /// Oldest first; never empty.
    pub(crate) versions: Vec<(i64, &'a Object<'a>, &'a T)>,
    pub(crate) meta: &'a Object<'a>,
    pub(crate) state: &'a T,
    pub(crate) created: i64,
    pub(crate) deleting: Option<i64>,
    pub(crate) gone: Option<When>,
}

impl<'a, T> Life<'a, T> {
    /// Without a UID it is from a table or a description, and its time says little.
    pub(crate) fn had_begun(&self, time: i64) -> bool {
        self.created <= time || self.meta.uid.is_empty() || self.meta.created_micros.is_none()
    }

    /// The first recorded state holds from its creation.
    pub(crate) fn state_at(&self, time: i64) -> &'a T {
        let known = self.versions.iter().take_while(|(seen, ..)| *seen <= time.max(self.versions[0].0));
        known.max_by_key(|(seen, object, _)| (object.resource_version, *seen)).map_or(self.state, |(.., state)| state)
    }

    /// Its versions in the order in which the API server had them.
    pub(crate) fn in_order(&self) -> Vec<(i64, &'a Object<'a>, &'a T)> {
        let mut versions = self.versions.clone();
        versions.sort_by_key(|(time, object, _)| (object.resource_version, *time));
        versions
    }

    /// When the state first satisfied `test`.
    pub(crate) fn first(&self, test: impl Fn(&T) -> bool) -> Option<When> {
        let seen = self.versions.iter().filter(|(_, _, state)| test(state));
        let (time, object, _) = seen.min_by_key(|(time, object, _)| (*time, !object.watched))?;
        Some(if object.watched { When::At(*time) } else { When::By(*time) })
    }

    /// When it stopped being wanted.
    pub(crate) fn given_up(&self) -> Option<When> {
        self.deleting.map(When::At).or(self.gone)
    }
}

/// The lives of one kind, oldest first. `facts` are in time order.
pub(crate) fn lives<'a, T>(
    facts: &'a [Fact<'a>],
    kind: &str,
    topology: &Topology,
    state_of: impl Fn(&'a State<'a>) -> Option<&'a T>,
) -> Vec<Life<'a, T>> {
    let mut by_identity: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for fact in facts {
        let Some(object) = fact.object() else { continue };
        let Some(state) = object.state.as_ref().and_then(&state_of) else { continue };
        // With no UID, a pod's start time tells it from an earlier one of the same name.
        let start = object.created_micros.filter(|&created| object.uid.is_empty() && created == fact.time);
        by_identity
            .entry(([object.namespace, object.name, object.uid].map(comparable), start))
            .or_default()
            .push((fact.time, object, state));
    }
    let mut lives: Vec<_> = by_identity.into_values().filter_map(|versions| life(versions, kind, topology)).collect();
    lives.sort_by_key(|life| life.created);
    lives
}

fn life<'a, T>(versions: Vec<(i64, &'a Object<'a>, &'a T)>, kind: &str, topology: &Topology) -> Option<Life<'a, T>> {
    let &(_, meta, state) = versions.iter().max_by_key(|(time, object, _)| (object.resource_version, *time))?;
    let (first_seen, last_seen) = (versions.first()?.0, versions.last()?.0);
    let deleted = versions.iter().find(|(_, object, _)| object.deleted).map(|(time, ..)| When::At(*time));
    let plausible = |time: Option<i64>| time.filter(|&it| crate::time::is_plausible(it));
    Some(Life {
        meta,
        state,
        created: plausible(meta.created_micros).unwrap_or(first_seen),
        deleting: plausible(meta.deleting_micros),
        gone: deleted.or_else(|| topology.listing_after(kind, last_seen).map(When::By)),
        versions,
    })
}

/// A table's row adds nothing to the same object in full.
pub(crate) fn prefer_identified<'a, T>(mut lives: Vec<Life<'a, T>>, namesakes: &Namesakes) -> Vec<Life<'a, T>> {
    let identified: Vec<_> = lives.iter().map(|life| life.meta).filter(|meta| !meta.uid.is_empty()).collect();
    // Of the kinds that come here, only claims have a namespace.
    let is_same = |row: &Object, full: &Object| {
        row.name == full.name && namesakes.agree(Kind::Claim, row.name, row.namespace, full.namespace)
    };
    lives.retain(|life| !life.meta.uid.is_empty() || !identified.iter().any(|full| is_same(life.meta, full)));
    lives
}
