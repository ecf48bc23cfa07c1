//! Keeps episodes whole after their records have expired.
//!
//! An object that still exists is sent again every day, so a rebuild meets an old attachment with
//! none of its failures. The stored episode is the true one, and the rebuilt copy is dropped.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use arrow::array::{AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::filter_record_batch;

use mountwatch_episodes::repeat_id;
use mountwatch_episodes::time::MINUTE;

pub(super) const KNOWN_BY: [&str; 2] = ["id", "last_seen_at"];

#[derive(Default)]
pub(super) struct Frozen {
    /// Each episode's id and when it was last seen.
    known: Vec<(u64, i64)>,
    is_sorted: bool,
    /// Episodes that were open. They are frozen only if the rebuild does not carry them on.
    open: Vec<RecordBatch>,
    unrebuilt: HashSet<u64>,
}

fn ids(batch: &RecordBatch) -> impl Iterator<Item = u64> {
    batch["id"].as_string::<i32>().iter().map(|id| number(id.unwrap_or("")))
}

fn number(id: &str) -> u64 {
    u64::from_str_radix(id, 16).unwrap_or(0)
}

/// The id that an episode had while the records of an earlier one with its key were still there.
fn as_repeat(id: u64, start: i64) -> u64 {
    number(&repeat_id(&format!("{id:016x}"), start))
}

fn times<'b>(batch: &'b RecordBatch, column: &str) -> &'b TimestampMicrosecondArray {
    batch[column].as_primitive()
}

fn keep(batch: &RecordBatch, mask: impl Iterator<Item = bool>) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &mask.map(Some).collect::<BooleanArray>())?)
}

impl Frozen {
    /// Takes note of the stored episodes that began in `range`, and returns those to be frozen now.
    pub(super) fn admit(&mut self, stored: &RecordBatch, range: Range<i64>) -> Result<RecordBatch> {
        let old = keep(stored, times(stored, "started_at").values().iter().map(|time| range.contains(time)))?;
        let is_open =
            || old["state"].as_string::<i32>().iter().map(|state| matches!(state, Some("failing" | "pending")));
        let (open, closed) = (keep(&old, is_open())?, keep(&old, is_open().map(|open| !open))?);
        self.unrebuilt.extend(ids(&open));
        self.open.push(open);
        self.know(&closed);
        Ok(closed)
    }

    /// Takes note of frozen episodes, of which only the columns [`KNOWN_BY`] are needed.
    pub(super) fn know(&mut self, frozen: &RecordBatch) {
        self.known.extend(ids(frozen).zip(times(frozen, "last_seen_at").values().iter().copied()));
    }

    pub(super) fn without_copies(&mut self, rebuilt: &RecordBatch) -> Result<RecordBatch> {
        if self.known.is_empty() && self.unrebuilt.is_empty() {
            return Ok(rebuilt.clone());
        }
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.known.sort_unstable();
        }
        for (id, &start) in ids(rebuilt).zip(times(rebuilt, "started_at").values()) {
            if !self.unrebuilt.remove(&as_repeat(id, start)) {
                self.unrebuilt.remove(&id);
            }
        }
        // An id can recur: a later episode of the same volume and node begins after the frozen one's end.
        let is_known = |id: u64, start: i64| {
            let next = self.known.partition_point(|&known| known < (id, start - MINUTE));
            self.known.get(next).is_some_and(|known| known.0 == id)
        };
        let is_copy = |(id, &start): (u64, &i64)| is_known(id, start) || is_known(as_repeat(id, start), start);
        keep(rebuilt, ids(rebuilt).zip(times(rebuilt, "started_at").values()).map(|row| !is_copy(row)))
    }

    /// The open episodes of which nothing is left, with their fate marked as unknown.
    pub(super) fn take_unrebuilt(&mut self) -> Result<Vec<RecordBatch>> {
        let unrebuilt = std::mem::take(&mut self.unrebuilt);
        let unknown = |open: RecordBatch| {
            let rows = keep(&open, ids(&open).map(|id| unrebuilt.contains(&id)))?;
            let mut columns = rows.columns().to_vec();
            let states = arrow::array::StringArray::from(vec!["unknown"; rows.num_rows()]);
            columns[rows.schema().index_of("state")?] = std::sync::Arc::new(states);
            Ok(RecordBatch::try_new(rows.schema(), columns)?)
        };
        self.open.drain(..).map(unknown).collect()
    }
}
