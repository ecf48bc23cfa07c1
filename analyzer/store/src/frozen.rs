//! Keeps episodes whole after their records have expired.
//!
//! An object that still exists is sent again every day, so a rebuild meets an old attachment with
//! none of its failures. The stored episode is the true one, and the fold's copy is dropped.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use deltalake_core::kernel::Add;
use serde::{Deserialize, Serialize};

use super::delta::Delta;
use super::error::{Result, StoreError};
use super::file_name::{FileName, Place};
use super::masking;
use super::statistics::Bounds;
use super::table_writer::TableWriter;
use mountwatch_episodes::time::{DAY, MINUTE};
use mountwatch_episodes::{Purge, repeat_id};

/// By id, when a stored episode was last seen.
type LastSeen = HashMap<u64, i64>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Frozen {
    /// The episodes that began before this time are frozen.
    before: Option<i64>,
    /// Those that ended after it, whose copies begin after it too.
    straddling: LastSeen,
    /// Whether each working episode that began before it is a copy. They come again and again.
    is_copy: HashMap<u64, bool>,
    /// Rows that began before it, until they have been looked up.
    #[serde(skip)]
    waiting: Vec<(Place, RecordBatch)>,
    /// Episodes that were open when a rebuild began, and the ids of those that it has not carried on.
    #[serde(skip)]
    open: Vec<RecordBatch>,
    #[serde(skip)]
    unrebuilt: HashSet<u64>,
}

fn number(id: &str) -> u64 {
    u64::from_str_radix(id, 16).unwrap_or(0)
}

/// Each row's id, with one of its times.
fn ids<'b>(batch: &'b RecordBatch, time: &str) -> impl Iterator<Item = (u64, i64)> + use<'b> {
    let times = batch[time].as_primitive::<TimestampMicrosecondType>().values().iter().copied();
    batch["id"].as_string::<i32>().iter().map(|id| number(id.unwrap_or(""))).zip(times)
}

/// The id that an episode had while the records of an earlier one with its key were still there, and its own.
fn aliases((id, start): (u64, i64)) -> [u64; 2] {
    [number(&repeat_id(&format!("{id:016x}"), start)), id]
}

/// An id can recur: a later episode of the same volume and node begins after the stored one's end.
fn is_among(stored: &LastSeen, episode: (u64, i64)) -> bool {
    let overlaps = |id| stored.get(&id).is_some_and(|&last_seen| last_seen >= episode.1 - MINUTE);
    !stored.is_empty() && aliases(episode).into_iter().any(overlaps)
}

/// The episodes, by id and start, for which this holds.
fn keep(batch: &RecordBatch, mut holds: impl FnMut((u64, i64)) -> bool) -> Result<RecordBatch> {
    let mask: BooleanArray = ids(batch, "started_at").map(|episode| Some(holds(episode))).collect();
    Ok(filter_record_batch(batch, &mask)?)
}

fn without(purges: &[Purge], episodes: &RecordBatch) -> Result<RecordBatch> {
    let [clusters, namespaces] = ["cluster", "namespace"].map(|name| episodes[name].as_string::<i32>());
    let stays = |(cluster, namespace): (Option<&str>, _)| {
        Some(!purges.iter().any(|it| it.covers(cluster.unwrap_or(""), namespace)))
    };
    Ok(filter_record_batch(episodes, &clusters.iter().zip(namespaces).map(stays).collect())?)
}

impl Frozen {
    pub(super) fn advance_to(&mut self, before: Option<i64>) {
        self.before = self.before.max(before);
        self.straddling.retain(|_, last_seen| Some(*last_seen + MINUTE) >= self.before);
    }

    /// Begins a rebuild with the committed episodes that are frozen. Returns the names of their files that are lost.
    pub(super) async fn carry_over(&mut self, episodes: &mut TableWriter, purges: &[Purge]) -> Result<Vec<String>> {
        let Some(before) = self.before else { return Ok(Vec::new()) };
        let mut files = episodes.delta.files()?;
        files.retain(|file| *FileName::of(file).times.start() < before);
        let mut lost = Vec::new();
        for file in files {
            match self.carry_file_over(&file, before, episodes, purges).await {
                Err(StoreError::Unusable(_)) => lost.push(file.path),
                carried => carried?,
            }
            episodes.upload(false).await?;
        }
        episodes.upload(true).await.map(|()| lost)
    }

    async fn carry_file_over(
        &mut self,
        file: &Add,
        before: i64,
        episodes: &mut TableWriter,
        purges: &[Purge],
    ) -> Result<()> {
        let (place, bounds) = (FileName::of(file).place, Bounds::of(file)?);
        let is_all_frozen = !place.is_working && bounds.latest("last_seen_at") < before - MINUTE;
        if is_all_frozen && !bounds.are_of_earlier_release() && purges.is_empty() {
            episodes.delta.verified_bytes(file).await?;
            episodes.files.push(file.clone());
            return Ok(());
        }
        for batch in episodes.delta.read(file, &[]).await? {
            let old = masking::episodes(keep(&without(purges, &batch?)?, |(_, start)| start < before)?)?;
            let states = old["state"].as_string::<i32>();
            let is_open = BooleanArray::from_unary(states, |state| matches!(state, "failing" | "pending"));
            let closed = filter_record_batch(&old, &arrow::compute::not(&is_open)?)?;
            self.straddling.extend(ids(&closed, "last_seen_at").filter(|(_, seen)| *seen >= before - MINUTE));
            episodes.write(&Place::settled(place.day), &[closed])?;
            let open = filter_record_batch(&old, &is_open)?;
            self.unrebuilt.extend(ids(&open, "started_at").map(|(id, _)| id));
            self.open.push(open);
        }
        Ok(())
    }

    /// Returns the rows that are known to be no copies, and holds back those that may be.
    pub(super) fn screen(&mut self, place: &Place, rows: RecordBatch) -> Result<RecordBatch> {
        let Some(before) = self.before else { return Ok(rows) };
        if !self.unrebuilt.is_empty() {
            for episode in ids(&rows, "started_at") {
                aliases(episode).iter().find(|id| self.unrebuilt.remove(id));
            }
        }
        let old = keep(&rows, |(_, start)| start < before)?;
        self.waiting.extend((old.num_rows() > 0).then(|| (place.clone(), old)));
        keep(&rows, |episode| episode.1 >= before && !is_among(&self.straddling, episode))
    }

    /// Writes those of the rows held back that are no copies. It can be tried again.
    pub(super) async fn release(&mut self, episodes: &mut TableWriter) -> Result<()> {
        let waiting = self.waiting.iter().flat_map(|(_, rows)| ids(rows, "started_at"));
        let wanted: Vec<_> = waiting.filter(|(id, _)| !self.is_copy.contains_key(id)).collect();
        let files = episodes.settled_files(|_| !wanted.is_empty());
        let stored = look_up(wanted, files, &episodes.delta).await?;
        let (mut working, has_working) = (HashMap::new(), self.waiting.iter().any(|(place, _)| place.is_working));
        for (place, rows) in std::mem::take(&mut self.waiting) {
            let is_new = |episode: (u64, i64)| {
                let is_copy = self.is_copy.get(&episode.0).copied().unwrap_or_else(|| is_among(&stored, episode));
                working.extend(place.is_working.then_some((episode.0, is_copy)));
                !is_copy
            };
            episodes.write(&place, &[keep(&rows, is_new)?])?;
        }
        if has_working {
            self.is_copy = working;
        }
        Ok(())
    }

    /// Ends a rebuild: the fate of the open episodes of which nothing is left is unknown.
    pub(super) fn write_unrebuilt(&mut self, episodes: &mut TableWriter) -> Result<()> {
        let unrebuilt = std::mem::take(&mut self.unrebuilt);
        for open in std::mem::take(&mut self.open) {
            let rows = keep(&open, |(id, _)| unrebuilt.contains(&id))?;
            let unknown = Arc::new(StringArray::from(vec!["unknown"; rows.num_rows()]));
            episodes.write(&Place::settled(0), &[masking::with_column(&rows, "state", unknown)?])?;
        }
        Ok(())
    }
}

/// Finds the settled episodes of which these may be copies, in the files that span their starts.
async fn look_up(wanted: Vec<(u64, i64)>, files: Vec<Add>, episodes: &Delta) -> Result<LastSeen> {
    let starts: BTreeSet<_> = wanted.iter().map(|(_, start)| *start).collect();
    let (wanted, mut found) = (wanted.into_iter().flat_map(aliases).collect::<HashSet<_>>(), LastSeen::new());
    for file in files {
        // A copy of a mount begins earlier if it knows nothing of the attach.
        let first = FileName::of(&file).times.start().saturating_sub(DAY);
        if starts.range(first..=Bounds::of(&file)?.latest("last_seen_at").saturating_add(MINUTE)).next().is_some() {
            for batch in episodes.read(&file, &["id", "last_seen_at"]).await? {
                for (id, seen) in ids(&batch?, "last_seen_at").filter(|(id, _)| wanted.contains(id)) {
                    found.insert(id, found.get(&id).map_or(seen, |&other| seen.max(other)));
                }
            }
        }
    }
    Ok(found)
}
