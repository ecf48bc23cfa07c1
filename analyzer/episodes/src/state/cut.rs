//! Splits a group into what stays in the fold's state and what goes to an archive.
//!
//! A cut is made only if what stays gives, by itself, rows that the whole group gave. It leaves a digest of the group's
//! past. Whatever changes that past changes the digest, and the archive is then recalled before a row is handed out.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use mountwatch_proto::Record;
use mountwatch_proto::view::{Object, State};
use serde::{Deserialize, Serialize};

use super::packing::{Cut, Packer, at_once};
use super::unpacking::Unpacked;
use crate::fold::{Carry, Finished, Fold, Folded, MARGIN};
use crate::hash::hash_of;
use crate::identity::Context;
use crate::identity::fact::Fact;
use crate::identity::names::{self, Mention, Name};
use crate::rows::{RowId, Rows};

/// How often to try an earlier time, if some row turns out to need facts that were to go.
const TRIES: usize = 3;

/// A part of a group, in the form in which a fact is added.
#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    /// Left out of an archive: they follow from the facts, and hashes do not compress.
    #[serde(skip)]
    pub(super) mentions: Vec<Mention>,
    /// That of the cut which made it.
    pub(super) anchor: Name,
    /// Those of the cuts that it follows.
    pub(super) earlier_anchors: Vec<Name>,
    pub(super) newest: i64,
    #[serde(serialize_with = "at_once")]
    pub(super) packed: Vec<u8>,
}

impl Piece {
    pub(super) fn anchors(&self) -> impl Iterator<Item = Name> {
        self.earlier_anchors.iter().copied().chain([self.anchor])
    }
}

pub(super) struct Split {
    /// Empty if the whole group goes.
    pub(super) kept: Vec<u8>,
    pub(super) names: Names,
    /// Those that bear on its rows.
    pub(super) nodes: Vec<u64>,
    pub(super) archived: Option<Piece>,
}

/// What a group that stays is found by.
pub(super) struct Names {
    pub(super) mentions: Vec<Mention>,
    pub(super) anchors: Vec<Name>,
}

impl Names {
    pub(super) fn of(facts: &[Fact], cuts: &[Cut]) -> Self {
        Self { mentions: mentions(facts), anchors: cuts.iter().map(|cut| cut.anchor).collect() }
    }
}

impl Cut {
    pub(super) fn holds_for(&self, facts: &[Fact], rows: &Rows, context: Context) -> bool {
        self.digest == digest(self.until, facts, rows, context)
    }
}

/// A version of an object, whenever and however it was seen.
fn version(object: &Object) -> u64 {
    // Only diagnoses read the finalizers, and they never settle.
    let Object {
        namespace,
        name,
        uid,
        resource_version,
        created_micros,
        deleting_micros,
        deleted,
        state,
        watched: _,
        finalizers: _,
    } = object;
    hash_of((namespace, name, uid, resource_version, created_micros, deleting_micros, deleted, state))
}

fn digest(until: i64, facts: &[Fact], rows: &Rows, context: Context) -> u64 {
    let mut past: HashSet<_> = rows.identities().filter(|row| row.time < until).map(|row| row.hash as u64).collect();
    let (mut last_seen, mut versions) = (HashMap::default(), HashSet::default());
    for fact in facts {
        if let Some((_, it)) = fact.message().filter(|(_, it)| fact.first_time() - it.time_error < until) {
            past.insert(hash_of((
                it.origin,
                fact.first_time(),
                (fact.time - it.time_error < until).then_some(fact.id),
            )));
        } else if let Some(object) = fact.object() {
            past.extend(object.created_micros.is_none_or(|created| created < until).then(|| hash_of(object.uid)));
            let is_new = fact.time < until && versions.insert((object.uid, object.resource_version, object.deleted));
            past.extend(is_new.then(|| hash_of((object.uid, object.resource_version, object.deleted, fact.time))));
            last_seen.insert(object.uid, (object, fact.time));
        }
    }
    for (object, seen) in last_seen.into_values() {
        let kind = match object.state {
            Some(State::Pod(_)) => "Pod",
            Some(State::Attachment(_)) => "VolumeAttachment",
            Some(State::Claim(_)) => "PersistentVolumeClaim",
            _ => "PersistentVolume",
        };
        let missed = context.topology.listing_after(kind, seen).filter(|&time| time < until);
        past.extend(missed.map(|time| hash_of((object.uid, kind, time))));
    }
    past.into_iter().fold(0, u64::wrapping_add)
}

/// An object that exists is sent again every day. Only the first and the last copy of a version say anything.
fn without_resends<'a>(facts: &[Fact<'a>]) -> Vec<Fact<'a>> {
    let versions: Vec<_> =
        facts.iter().map(|fact| fact.object().filter(|it| !it.uid.is_empty()).map(version)).collect();
    let mut spans = HashMap::default();
    for (fact, version) in facts.iter().zip(&versions) {
        spans.entry(version).or_insert([fact.time; 2])[1] = fact.time;
    }
    let needed = facts.iter().zip(&versions).filter(|(fact, it)| it.is_none() || spans[it].contains(&fact.time));
    needed.map(|(fact, _)| fact.clone()).collect()
}

pub(super) fn mentions(facts: &[Fact]) -> Vec<Mention> {
    let mut mentions = Vec::new();
    facts.iter().for_each(|fact| names::of_fact(fact, &mut mentions));
    mentions.sort_unstable();
    mentions.dedup();
    mentions
}

fn pack(group: &Unpacked, facts: &[Fact], settled: &HashSet<RowId>, cuts: &[Cut]) -> Result<Packer> {
    let mut packer = Packer::default();
    group.packed.copy(facts, &mut packer.bytes)?;
    packer.settled(settled)?;
    cuts.iter().try_for_each(|cut| packer.cut(cut.clone()))?;
    Ok(packer)
}

/// With rows that are only fit to be compared.
fn fold<'a>(
    group: &'a Unpacked,
    facts: &'a [Fact],
    spent_ids: &[&str],
    context: Context<'a>,
) -> Result<(Fold<'a>, Folded)> {
    let (fold, mut folded) = Fold::new(facts, group.packed, spent_ids, context)?;
    folded.rows.observations = fold.bare_observations(&folded.rows.episodes);
    Ok((fold, folded))
}

/// The group without what its open episodes had heard by `time`, and the records that stand for that.
pub(super) fn carry_old_retries(group: &Unpacked, time: i64, context: Context) -> Result<(Vec<u8>, Vec<Record>)> {
    let (fold, folded) = Fold::new(&group.facts, group.packed, &group.spent_ids(), context)?;
    let Carry { replaced, records } = fold.carry_until(time, &folded.rows.episodes)?;
    if records.is_empty() {
        return Ok(Default::default());
    }
    let replaced: HashSet<_> = replaced.into_iter().collect();
    let rest: Vec<_> = group.facts.iter().filter(|fact| !replaced.contains(&(fact.time, fact.id))).cloned().collect();
    Ok((pack(group, &rest, &group.settled, &group.cuts)?.bytes, records))
}

/// Where and when to cut.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) time: i64,
    pub(super) archive: u32,
    pub(super) anchor: Name,
    /// The episodes that began before this have only their ids left, which may now be used again.
    pub(super) forgotten_before: i64,
}

/// Archives what was finished by the order's time. The group's rows must be current.
pub(super) fn split(group: &Unpacked, order: Order, context: Context) -> Result<Split> {
    let (facts, spent_ids) = (without_resends(&group.facts), group.spent_ids());
    let ((whole_fold, whole), mut time) = (fold(group, &facts, &spent_ids, context)?, order.time);
    for _ in 0..TRIES {
        let moves_on =
            |it: &Finished| it.facts.contains(&true) && group.cuts.iter().all(|cut| cut.until <= it.by + MARGIN);
        let Some(finished) = whole_fold.finished_by(time, &whole.rows.episodes).filter(moves_on) else { break };
        let side = |goes: bool| -> Vec<_> {
            facts.iter().zip(&finished.facts).filter(|(_, it)| **it == goes).map(|(fact, _)| fact.clone()).collect()
        };
        let (stay, go, until) = (side(false), side(true), finished.by + MARGIN);
        let earlier =
            group.cuts.iter().flat_map(|cut| &cut.spent_ids).filter(|(_, start)| *start >= order.forgotten_before);
        let spent_ids: Vec<_> = earlier.cloned().chain(finished.spent_ids).collect();
        let (_, rest) = fold(group, &stay, &spent_ids.iter().map(|(id, _)| &**id).collect::<Vec<_>>(), context)?;

        let (all, left): (HashSet<_>, HashSet<_>) =
            (whole.rows.identities().collect(), rest.rows.identities().collect());
        let is_lost = |row: &&RowId| row.time >= until || !group.settled.contains(row);
        if let Some(first) =
            left.difference(&all).chain(all.difference(&left).filter(is_lost)).map(|row| row.time).min()
        {
            time = finished.by.min(first) - MARGIN;
            continue;
        }
        let (settled, closed) = group.settled.iter().partition(|row| left.contains(row));
        let Order { archive, anchor, .. } = order;
        let cut = [Cut { archive, anchor, until, digest: digest(until, &stay, &rest.rows, context), spent_ids }];
        let mut archived = pack(group, &go, &closed, &group.cuts)?;
        archived.recalled(anchor)?;
        let mentions = mentions(&go);
        let earlier_anchors = group.cuts.iter().map(|cut| cut.anchor).collect();
        return Ok(Split {
            kept: if stay.is_empty() { Vec::new() } else { pack(group, &stay, &settled, &cut)?.bytes },
            names: Names::of(&stay, &cut),
            nodes: rest.nodes,
            archived: Some(Piece { mentions, anchor, earlier_anchors, newest: finished.by, packed: archived.bytes }),
        });
    }
    let (kept, names) = (pack(group, &facts, &group.settled, &group.cuts)?.bytes, Names::of(&facts, &group.cuts));
    Ok(Split { kept, names, nodes: whole.nodes, archived: None })
}
