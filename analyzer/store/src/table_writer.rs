//! One derived table as it will be after its next commit.
//!
//! A file is named `TIER_FIRST_LAST_SHELF-ID.parquet`. *Working* files hold the rows that may still change,
//! and are replaced whole. *Settled* files are only added, and are rewritten in the rare case that a row
//! in them is retracted. *Frozen* files hold episodes whose records have expired.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::boolean::{and, and_not, not};
use arrow::compute::kernels::cmp;
use arrow::compute::{filter_record_batch, max, min};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use deltalake_core::kernel::Add;
use foldhash::HashSet;
use rayon::prelude::*;

use super::delta::{Commit, Delta};
use super::new_file::{Encoded, NewFile};
use mountwatch_episodes::time::SECOND;
use mountwatch_episodes::{RowId, Table};

pub(super) const WORKING: &str = "working";
pub(super) const SETTLED: &str = "settled";
pub(super) const FROZEN: &str = "frozen";

/// Nearly all episodes succeed at once, and most questions are about the others or about attaches.
const EPISODE_SHELVES: [&str; 3] = ["troubled", "attached", "other"];

pub(super) fn tier(file: &Add) -> &str {
    file.path.split('_').next().unwrap_or("")
}

pub(super) fn time_range(file: &Add) -> RangeInclusive<i64> {
    let mut seconds = file.path.split('_').skip(1).map(|part| part.parse::<i64>().ok());
    let (first, last) = (seconds.next().flatten(), seconds.next().flatten());
    first.map_or(i64::MIN, |it| (it - 1) * SECOND)..=last.map_or(i64::MAX, |it| (it + 1) * SECOND)
}

fn shelf(file: &Add) -> Option<&str> {
    Some(file.path.split('_').nth(3)?.split_once('-')?.0)
}

fn prefix(tier: &str, (first, last): (i64, i64), shelf: &str) -> String {
    format!("{tier}_{}_{}_{shelf}", first / SECOND, last / SECOND)
}

fn on_shelf(episodes: &RecordBatch, shelf: &str) -> Result<RecordBatch> {
    let is = |column: &str, value: &str| cmp::eq(&episodes[column], &StringArray::new_scalar(value));
    let succeeded = is("state", "succeeded")?;
    let mask = match shelf {
        "troubled" => not(&succeeded)?,
        "attached" => and(&succeeded, &is("operation", "attach")?)?,
        _ => and_not(&succeeded, &is("operation", "attach")?)?,
    };
    Ok(filter_record_batch(episodes, &mask)?)
}

/// A file being filled, with the range of its times.
struct Filling {
    file: NewFile,
    range: (i64, i64),
}

pub(super) struct TableWriter {
    pub(super) table: Table,
    pub(super) delta: Delta,
    pub(super) files: Vec<Add>,
    /// By tier and shelf.
    filling: BTreeMap<(&'static str, &'static str), Filling>,
    /// Finished files, with the prefixes of their names, until they are known to be in the store.
    unsent: Vec<(Encoded, String)>,
}

impl TableWriter {
    pub(super) fn empty(table: Table, delta: Delta) -> Self {
        Self { table, delta, files: Vec::new(), filling: BTreeMap::new(), unsent: Vec::new() }
    }

    pub(super) fn write(&mut self, tier: &'static str, batches: &[RecordBatch]) -> Result<()> {
        if batches.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(());
        }
        let shelves = if self.table == Table::Episodes && tier != WORKING { &EPISODE_SHELVES[..] } else { &[""] };
        for shelf in shelves {
            if !self.filling.contains_key(&(tier, shelf)) {
                self.filling
                    .insert((tier, shelf), Filling { file: self.delta.new_file()?, range: (i64::MAX, i64::MIN) });
            }
        }
        let time_column = self.table.time_column();
        self.filling.par_iter_mut().filter(|(key, _)| key.0 == tier).try_for_each(|((_, shelf), filling)| {
            for batch in batches {
                let batch = if shelf.is_empty() { batch.clone() } else { on_shelf(batch, shelf)? };
                let times = batch[time_column].as_primitive::<TimestampMicrosecondType>();
                if let (Some(first), Some(last)) = (min(times), max(times)) {
                    filling.range = (filling.range.0.min(first), filling.range.1.max(last));
                    filling.file.write(&batch)?;
                }
            }
            Ok(())
        })
    }

    /// Uploads the files that are full, or all.
    pub(super) async fn upload(&mut self, all: bool) -> Result<()> {
        let done: Vec<_> = self.filling.extract_if(.., |_, filling| all || filling.file.is_full()).collect();
        let finish = |((tier, shelf), it): ((&str, &str), Filling)| {
            Ok(it.file.finish()?.map(|file| (file, prefix(tier, it.range, shelf))))
        };
        let encoded = done.into_par_iter().map(finish).collect::<Result<Vec<_>>>()?;
        self.unsent.extend(encoded.into_iter().flatten());
        let uploads: Vec<_> =
            self.unsent.iter().map(|(file, name)| self.delta.put(file.clone(), name.clone())).collect();
        self.files.extend(futures::future::try_join_all(uploads).await?);
        self.unsent.clear();
        Ok(())
    }

    pub(super) async fn rewrite_without(&mut self, retracted: &[RowId]) -> Result<()> {
        let own = retracted.iter().filter(|row| row.table == self.table);
        let (hashes, times): (HashSet<_>, BTreeSet<_>) = own.map(|row| (row.hash, row.time)).unzip();
        if hashes.is_empty() {
            return Ok(());
        }
        let stays = |batch: &RecordBatch| {
            BooleanArray::from_unary(batch["row_hash"].as_primitive::<Int64Type>(), |hash| !hashes.contains(&hash))
        };
        for file in self.files.clone() {
            let mut is_changed = false;
            if tier(&file) == SETTLED && times.range(time_range(&file)).next().is_some() {
                for batch in self.delta.read(&file, &["row_hash"]).await? {
                    is_changed |= stays(&batch?).false_count() > 0;
                }
            }
            if !is_changed {
                continue;
            }
            let mut kept = self.delta.new_file()?;
            for batch in self.delta.read(&file, &[]).await? {
                let batch = batch?;
                kept.write(&filter_record_batch(&batch, &stays(&batch))?)?;
            }
            let prefix = file.path.rsplit_once('-').context("unexpected file name")?.0;
            let rewritten = self.delta.put_unless_empty(kept, prefix).await?;
            self.files.retain(|other| other.path != file.path);
            self.files.extend(rewritten);
        }
        Ok(())
    }

    pub(super) async fn compact(&mut self) -> Result<()> {
        for files in Delta::mergeable(&self.files, |file| shelf(file).filter(|_| tier(file) == SETTLED)) {
            let ranges = files.iter().map(time_range);
            let range = ranges.fold((i64::MAX, i64::MIN), |all, it| (all.0.min(*it.start()), all.1.max(*it.end())));
            let merged = self.delta.merge(&files, &prefix(SETTLED, range, shelf(&files[0]).unwrap_or(""))).await?;
            self.files.retain(|file| files.iter().all(|old| old.path != file.path));
            self.files.extend(merged);
        }
        Ok(())
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        let without = |files: &[Add], others: &[Add]| {
            let others: HashSet<_> = others.iter().map(|file| &file.path).collect();
            files.iter().filter(|file| !others.contains(&file.path)).cloned().collect()
        };
        let committed = self.delta.files()?;
        self.delta.commit(without(&self.files, &committed), without(&committed, &self.files), Commit::Exclusive).await
    }
}
