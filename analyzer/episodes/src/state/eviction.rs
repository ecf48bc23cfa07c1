//! Keeps a cluster's state down to what is open, and brings back what a late record needs. All of this needs its rows to
//! be current.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use mountwatch_proto::Record;
use prost::Message;
use rayon::prelude::*;

use super::archives::{ArchiveKey, EvictedNames};
use super::cluster::Cluster;
use super::cut::{self, Names, Order, Piece};
use super::fold_state::FoldState;
use super::groups::Groups;
use super::intake::Intake;
use super::parts::GroupId;
use super::progress::Progress;
use crate::arrival::{Arrival, CLOCK_SKEW};
use crate::hash::hash_of;
use crate::identity::names::{self, Mention};
use crate::identity::topology::node_key;
use crate::rows::Rows;
use crate::time::{self, HOUR};

/// Events are listed again for an hour, and a new node may explain episodes of the hour before it.
const CUT_BEHIND: i64 = 2 * HOUR;
/// A long stretch is cut at these ages too, so that a record which is a little late recalls only a little.
const EARLIER_CUTS: [i64; 3] = [96 * HOUR, 24 * HOUR, 6 * HOUR];

/// What an expiry leaves to the store.
#[derive(Default)]
pub struct Forgotten {
    /// Those that have no records left.
    pub clusters: Vec<String>,
    /// Their episodes that had not settled.
    pub last_rows: Rows,
    /// Encoded records, each with its cluster. They stand for the old messages of episodes that are still open.
    pub carried: Vec<(String, Vec<u8>)>,
}

impl Cluster {
    /// Cuts once in each hour, at a minute of its own so that clusters take turns. Returns the new archives.
    fn cut_if_due(&mut self) -> Result<Vec<(ArchiveKey, Vec<u8>)>> {
        let (time, offset) = (self.watermark - CUT_BEHIND, hash_of(&self.name) as i64 % HOUR);
        let is_of_this_hour = |last: i64| (last + offset).div_euclid(HOUR) == (time + offset).div_euclid(HOUR);
        if self.is_lent() || self.cut_at.is_some_and(is_of_this_hour) {
            return Ok(Vec::new());
        }
        self.cut_at = Some(time);
        self.inventory.forget(time, &self.topology.listings);
        let first_heard = self.sources.began_at().unwrap_or(i64::MAX);
        let after = self.archives.last_cut().unwrap_or(first_heard);
        let earlier = EARLIER_CUTS.map(|age| time - age).into_iter().filter(|&it| it > after);
        earlier.chain([time]).filter_map(|time| self.cut(time).transpose()).collect()
    }

    /// Moves what was finished by `time` to an archive, and the rest to a new file that has nothing else.
    fn cut(&mut self, time: i64) -> Result<Option<(ArchiveKey, Vec<u8>)>> {
        if self.archives.last_cut().is_some_and(|last| last >= time) {
            return Ok(None);
        }
        self.journal.abandon();
        let (archive, forgotten_before) = (self.archives.next_number(), self.forgotten_before.unwrap_or(i64::MIN));
        let (mut groups, mut successors) = (Groups::default(), HashMap::<GroupId, GroupId>::default());
        let (mut pieces, mut in_use, mut nodes) = (Vec::<Piece>::new(), HashSet::default(), HashMap::default());
        let mut anchors = Vec::new();
        for id in self.groups.ids() {
            let (packed, newest) = (self.groups.parts.packed(id)?, self.groups.newest(id));
            let (group, is_quiet) = (packed.unpack()?, newest <= time && !self.working.contains_key(&id));
            let (facts, is_uncut) = (&group.facts, self.groups.is_uncut(id));
            let (successor, names) = if is_uncut && facts.first().is_some_and(|oldest| oldest.time <= time) {
                let order = Order { time, archive, anchor: hash_of((archive, id, "anchor")), forgotten_before };
                let split = cut::split(&group, order, self.context())?;
                if let Some(piece) = split.archived {
                    for name in names::unplaced(&piece.mentions, &split.names.mentions) {
                        self.namesakes.note_unplaced_in_archive(name, archive);
                    }
                    pieces.push(piece);
                }
                nodes.insert(id, split.nodes);
                if split.kept.is_empty() {
                    continue;
                }
                let successor = groups.push(newest, !is_quiet);
                groups.parts.append(successor, &split.kept);
                groups.parts.spill_if_large()?;
                (successor, split.names)
            } else {
                let successor = groups.push(newest, is_uncut);
                groups.parts.copy(successor, &self.groups.parts, id)?;
                (successor, Names::of(facts, &group.cuts))
            };
            successors.insert(id, successor);
            in_use.extend(names.mentions.into_iter().flat_map(Mention::names));
            anchors.extend(names.anchors.into_iter().map(|anchor| (anchor, successor)));
        }
        groups.parts.flush()?;
        let successor = |id: &GroupId| successors.get(id).copied();
        groups.inherit_names(std::mem::take(&mut self.groups), |name, id| {
            successor(&id).filter(|_| in_use.contains(&name))
        });
        anchors.into_iter().for_each(|(anchor, id)| groups.name(anchor, id));
        self.groups = groups;
        let working = std::mem::take(&mut self.working).into_iter();
        self.working = working.filter_map(|(id, rows)| Some((successor(&id)?, rows))).collect();
        for groups in self.dependents.values_mut() {
            *groups = groups.iter().filter(|id| !nodes.contains_key(id)).filter_map(successor).collect();
        }
        for (id, nodes) in &nodes {
            nodes.iter().for_each(|&node| self.dependents.entry(node).or_default().extend(successor(id)));
        }
        self.dependents.retain(|_, groups| !groups.is_empty());

        if pieces.is_empty() {
            return Ok(None);
        }
        let archived = pieces.iter().flat_map(|piece| &piece.mentions).filter_map(|mention| mention.qualified_name());
        let followed = pieces.iter().flat_map(|piece| &piece.earlier_anchors).copied();
        let qualified = archived.filter(|name| !in_use.contains(name)).chain(followed).collect();
        let evicted = EvictedNames::new(qualified, self.namesakes.evict(&in_use));
        let days = self.days.iter().find(|(_, watermark)| **watermark >= time).or(self.days.last_key_value());
        let day = days.map_or(0, |(day, _)| *day);
        self.archives.push(time, day, &pieces, evicted).map(Some)
    }

    /// Takes the content of the archive that it needs.
    fn recall(&mut self, archive: &[u8]) -> Result<()> {
        self.journal.abandon();
        if let Progress::Folded { recalls, .. } = &mut self.progress {
            *recalls += 1;
        }
        for piece in self.archives.recall(archive, &mut self.namesakes)? {
            if !self.groups.knows(piece.anchor) {
                // What that cut left of the group may be in a later archive by now.
                self.archives.need_name(piece.anchor);
            }
            self.link(&piece.mentions);
            self.names.extend(piece.anchors());
            self.add_linked(piece.newest, &piece.packed);
        }
        Ok(())
    }

    /// Lets go of what arrived before that day. Returns the records that are to take the place of its open episodes'
    /// old messages, or `None` if nothing has arrived since.
    fn forget(&mut self, before_day: i64) -> Result<Option<Vec<Record>>> {
        ensure!(!self.is_lent(), "a cluster that is lent cannot forget");
        self.journal.abandon();
        let kept = self.days.split_off(&before_day);
        if let Some((_, time)) = std::mem::replace(&mut self.days, kept).pop_last() {
            self.forgotten_before = Some(time);
            self.archives.forget(before_day);
            self.topology.forget(time, |node| self.dependents.contains_key(&node_key(node)));
            self.sources.forget(time, &self.topology);
        }
        if self.days.is_empty() {
            return Ok(None);
        }
        let mut records = Vec::new();
        // A message may be dated a little after the heartbeat that followed it.
        let Some(time) = self.forgotten_before.map(|time| time + CLOCK_SKEW).max(self.carried_until) else {
            return Ok(Some(records));
        };
        for &id in self.working.keys() {
            let (rest, carried) =
                cut::carry_old_retries(&self.groups.parts.packed(id)?.unpack()?, time, self.context())?;
            if !carried.is_empty() {
                self.groups.parts.replace(id, &rest);
                records.extend(carried);
            }
        }
        Ok(Some(records))
    }
}

impl FoldState {
    /// The clusters whose rows cannot be brought up to date yet, each with the archive that it must be given next.
    pub fn needed_archives(&self) -> Vec<(usize, ArchiveKey)> {
        let by_cluster = self.shards.map(|cluster| cluster.archives.needed());
        by_cluster.into_iter().enumerate().filter_map(|(index, key)| Some((index, key?))).collect()
    }

    pub fn recall(&mut self, cluster: usize, archive: &[u8]) -> Result<()> {
        let memory_share = self.shards.memory_share();
        let cluster = self.shards.all().into_iter().nth(cluster).context("there is no such cluster")?;
        cluster.recall(archive)?;
        cluster.groups.parts.spill_beyond(memory_share)
    }

    /// The archives that may yet be needed.
    pub fn archives(&self) -> Result<Vec<ArchiveKey>> {
        ensure!(!self.shards.map(|cluster| cluster.is_lent()).contains(&true), "some archives are with a loan");
        Ok(self.shards.map(|cluster| Vec::from_iter(cluster.archives.keys())).concat())
    }

    /// Takes what is long over out of these clusters, if they are due, and passes each new archive through `convert`.
    pub fn cut<T: Send>(
        &mut self,
        clusters: Range<usize>,
        convert: impl Fn(&[u8]) -> Result<T> + Sync,
    ) -> Result<Vec<(ArchiveKey, T)>> {
        let cut = |cluster: &mut &mut Cluster| -> Result<Vec<_>> {
            cluster.cut_if_due()?.into_iter().map(|(key, archive)| Ok((key, convert(&archive)?))).collect()
        };
        let archives: Vec<_> = self.shards.all()[clusters].par_iter_mut().map(cut).collect::<Result<_>>()?;
        Ok(archives.into_iter().flatten().collect())
    }

    /// Lets go of what arrived before that day, and of the clusters that have sent nothing since.
    pub fn forget(&mut self, before_day: i64) -> Result<Forgotten> {
        let mut forgotten = Forgotten::default();
        for mut cluster in self.shards.take_all() {
            if let Some(carried) = cluster.forget(before_day)? {
                forgotten.carried.extend(carried.iter().map(|it| (cluster.name.clone(), it.encode_to_vec())));
                self.shards.insert(cluster);
            } else {
                let episodes = cluster.working.into_values().flat_map(|working| working.rows.episodes);
                forgotten.last_rows.episodes.extend(episodes);
                forgotten.clusters.push(cluster.name);
            }
        }
        forgotten.last_rows.episodes.iter_mut().filter(|it| it.is_alive()).for_each(|it| it.state = "unknown");
        let carried = forgotten.carried.iter().map(|(cluster, encoded)| (cluster.as_str(), &encoded[..]));
        self.take_in(Intake::of(carried, Arrival::at(time::LAST), &self.reading)?)?;
        Ok(forgotten)
    }

    /// Cuts at any time, and spills however little there is.
    #[cfg(test)]
    pub(crate) fn cut_and_spill(&mut self, behind: i64) -> Vec<(ArchiveKey, Vec<u8>)> {
        let cut = |cluster: &mut Cluster| {
            (cluster.cut(cluster.watermark - behind).unwrap(), cluster.groups.parts.spill().unwrap()).0
        };
        self.shards.all().into_iter().filter(|it| !it.is_lent()).filter_map(cut).collect()
    }
}
