//! Divides a table's working rows among files, so that an evaluation rewrites only the few that it has changed.
//!
//! Rows that came to rest in the same minute also settle together, and nearly all stay as they are until then. So each busy
//! minute is a **slice**, and all other rows are one more. A slice is named by a digest of its rows.

use std::collections::BTreeMap;

use anyhow::Result;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};

use super::file_name::Place;
use mountwatch_episodes::Table;
use mountwatch_episodes::time::MINUTE;

/// Fewer are not worth a file, which every query would have to open.
const LEAST_ROWS: usize = 1024;

/// `None` is for the rows that are not in a busy minute.
type Minute = Option<i64>;

#[derive(Default)]
struct Tally {
    rows: usize,
    digest: i64,
}

impl Tally {
    fn add(&mut self, rows: usize, digest: i64) {
        self.rows += rows;
        self.digest = self.digest.wrapping_add(digest);
    }

    fn place(&self) -> Place {
        Place::working(&format!("{:016x}", self.digest))
    }
}

pub(super) struct Slices {
    table: Table,
    batches: Vec<RecordBatch>,
    tallies: BTreeMap<Minute, Tally>,
}

/// An episode that is still open has none.
fn minutes(table: Table, batch: &RecordBatch) -> impl Iterator<Item = Minute> {
    let column = if table == Table::Episodes { "ended_at" } else { table.time_column() };
    batch[column].as_primitive::<TimestampMicrosecondType>().iter().map(|time| Some(time?.div_euclid(MINUTE)))
}

impl Slices {
    pub(super) fn of(table: Table, batches: Vec<RecordBatch>) -> Self {
        let mut by_minute = BTreeMap::<Minute, Tally>::new();
        for batch in &batches {
            for (minute, &hash) in minutes(table, batch).zip(batch["row_hash"].as_primitive::<Int64Type>().values()) {
                by_minute.entry(minute).or_default().add(1, hash);
            }
        }
        let mut tallies = BTreeMap::<Minute, Tally>::new();
        for (minute, Tally { rows, digest }) in by_minute {
            tallies.entry(minute.filter(|_| rows >= LEAST_ROWS)).or_default().add(rows, digest);
        }
        Self { table, batches, tallies }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = (Minute, Place)> {
        self.tallies.iter().map(|(minute, tally)| (*minute, tally.place()))
    }

    pub(super) fn rows_of(&self, slice: Minute) -> Result<Vec<RecordBatch>> {
        let is_in_slice = |minute: Minute| Some(slice == minute.filter(|_| self.tallies.contains_key(&minute)));
        let rows = |batch: &RecordBatch| {
            let mask: BooleanArray = minutes(self.table, batch).map(is_in_slice).collect();
            Ok(filter_record_batch(batch, &mask)?)
        };
        self.batches.iter().map(rows).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, TimestampMicrosecondArray};

    use super::*;

    /// Each run of episodes has its minute, and its count.
    fn sliced(runs: &[(Minute, usize)]) -> Vec<(String, usize)> {
        let batch = |&(minute, count): &(Minute, usize)| {
            let ends = TimestampMicrosecondArray::from(vec![minute.map(|it| it * MINUTE); count]);
            let hashes = Int64Array::from(vec![7919 + minute.unwrap_or(0); count]);
            RecordBatch::try_from_iter([("ended_at", Arc::new(ends) as ArrayRef), ("row_hash", Arc::new(hashes))])
                .unwrap()
        };
        let slices = Slices::of(Table::Episodes, runs.iter().map(batch).collect());
        let count = |minute| slices.rows_of(minute).unwrap().iter().map(RecordBatch::num_rows).sum();
        slices.places().map(|(minute, place)| (place.shelf, count(minute))).collect()
    }

    #[test]
    fn each_row_is_in_one_slice_and_only_a_changed_slice_gets_a_new_name() {
        let before = sliced(&[(None, 5), (Some(1), 3), (Some(2), 1000), (Some(3), 2000), (Some(2), 500)]);
        assert_eq!(Vec::from_iter(before.iter().map(|(_, rows)| *rows)), [8, 1500, 2000]);
        let after = sliced(&[(None, 4), (Some(1), 3), (Some(2), 1500), (Some(3), 2001)]);
        assert_eq!(Vec::from_iter(before.iter().zip(&after).map(|(old, new)| old.0 == new.0)), [false, true, false]);
    }
}
