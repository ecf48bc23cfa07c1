//! The tables derived from the records. Each always holds exactly the current rows, so that any
//! Delta reader can use it as it is.
//!
//! A file's name begins with its tier and time range. One *working* file holds the rows that may
//! still change, and is replaced whole. *Settled* files are only added, and are rewritten in the rare
//! case that a row in them is retracted. *Frozen* files hold episodes whose records have expired.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, max, min};
use datafusion::arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use deltalake_core::kernel::Add;
use url::Url;

use super::Store;
use super::delta::{Commit, Delta, NewFile};
use super::frozen::Frozen;
use crate::fold::{Retraction, Table};
use crate::time::SECOND;

const WORKING: &str = "working";
const SETTLED: &str = "settled";
const FROZEN: &str = "frozen";

/// A file being filled, with the range of its times.
struct Filling {
    file: NewFile,
    range: (i64, i64),
}

/// One table, and the changes to it that are not yet committed.
struct Staged {
    table: Table,
    delta: Delta,
    filling: BTreeMap<&'static str, Filling>,
    added: Vec<Add>,
    removed: Vec<Add>,
}

pub(crate) struct Derived {
    tables: BTreeMap<Table, Staged>,
    retracted: Vec<Retraction>,
    frozen: Frozen,
}

fn tier(file: &Add) -> &str {
    file.path.split('_').next().unwrap_or("")
}

fn time_range(file: &Add) -> RangeInclusive<i64> {
    let mut seconds = file.path.split('_').skip(1).map(|part| part.parse::<i64>().ok());
    let (first, last) = (seconds.next().flatten(), seconds.next().flatten());
    first.map_or(i64::MIN, |it| (it - 1) * SECOND)..=last.map_or(i64::MAX, |it| (it + 1) * SECOND)
}

fn prefix(tier: &str, first: i64, last: i64) -> String {
    format!("{tier}_{}_{}_", first / SECOND, last / SECOND)
}

impl Derived {
    /// The files of each table, for queries.
    pub(crate) async fn stored_files(store: &Store) -> Result<BTreeMap<Table, Vec<Url>>> {
        let of_table = async |table: Table| {
            let Some(delta) = Delta::open(store, table.name(), table.schema()).await? else {
                return Ok((table, Vec::new()));
            };
            anyhow::Ok((table, urls(&delta)?))
        };
        Ok(futures::future::try_join_all(Table::ALL.map(of_table)).await?.into_iter().collect())
    }

    pub(crate) fn files(&self) -> Result<BTreeMap<Table, Vec<Url>>> {
        self.tables.iter().map(|(table, staged)| Ok((*table, urls(&staged.delta)?))).collect()
    }

    /// Begins to replace all rows, but for episodes that began before `expired_before`: their records
    /// are gone. Of those, the ones that began before `forget_before` are dropped.
    pub(crate) async fn begin_rebuild(store: &Store, expired_before: Option<i64>, forget_before: i64) -> Result<Self> {
        let mut derived = Self { tables: BTreeMap::new(), retracted: Vec::new(), frozen: Frozen::default() };
        for table in Table::ALL {
            let delta = Delta::open_or_create(store, table.name(), table.schema(), &[]).await?;
            let mut staged = Staged { table, delta, filling: BTreeMap::new(), added: Vec::new(), removed: Vec::new() };
            for file in staged.delta.files()? {
                let range = time_range(&file);
                let before = expired_before
                    .filter(|&it| table == Table::Episodes && *range.start() < it && *range.end() >= forget_before);
                let stays = before.is_some() && tier(&file) == FROZEN && *range.start() >= forget_before;
                if let Some(before) = before {
                    for batch in staged.delta.read(&file).await? {
                        let kept = derived.frozen.admit(&batch?, forget_before..before)?;
                        if !stays {
                            staged.write(FROZEN, &kept).await?;
                        }
                    }
                }
                staged.removed.extend((!stays).then_some(file));
            }
            derived.tables.insert(table, staged);
        }
        Ok(derived)
    }

    fn staged(&mut self, table: Table) -> Result<&mut Staged> {
        self.tables.get_mut(&table).context("unknown table")
    }

    async fn write(&mut self, table: Table, tier: &'static str, batch: &RecordBatch) -> Result<()> {
        let batch = if table == Table::Episodes { self.frozen.without_copies(batch)? } else { batch.clone() };
        self.staged(table)?.write(tier, &batch).await
    }

    pub(crate) async fn add_settled(&mut self, table: Table, batch: &RecordBatch) -> Result<()> {
        self.write(table, SETTLED, batch).await
    }

    pub(crate) fn retract(&mut self, rows: Vec<Retraction>) {
        self.retracted.extend(rows);
    }

    pub(crate) async fn replace_working(&mut self, table: Table, batch: &RecordBatch) -> Result<()> {
        let staged = self.staged(table)?;
        let old: Vec<_> = staged.committed()?.into_iter().filter(|file| tier(file) == WORKING).collect();
        staged.removed.extend(old);
        self.write(table, WORKING, batch).await
    }

    /// Commits each table once. After a failure the rows in memory no longer match the store's: rebuild.
    pub(crate) async fn commit(&mut self) -> Result<()> {
        for batch in self.frozen.take_unrebuilt()? {
            self.staged(Table::Episodes)?.write(FROZEN, &batch).await?;
        }
        let retracted = std::mem::take(&mut self.retracted);
        for staged in self.tables.values_mut() {
            staged.rewrite_without(&retracted).await?;
            for (tier, filling) in std::mem::take(&mut staged.filling) {
                staged.close(tier, filling).await?;
            }
            staged.compact().await?;
            staged
                .delta
                .commit(std::mem::take(&mut staged.added), std::mem::take(&mut staged.removed), Commit::Exclusive)
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn clean(&mut self) -> Result<()> {
        for staged in self.tables.values_mut() {
            staged.delta.clean().await?;
        }
        Ok(())
    }
}

fn urls(delta: &Delta) -> Result<Vec<Url>> {
    delta.files()?.iter().map(|file| delta.url_of(file)).collect()
}

impl Staged {
    /// The committed files that are not about to be removed.
    fn committed(&self) -> Result<Vec<Add>> {
        let removed: HashSet<_> = self.removed.iter().map(|file| &file.path).collect();
        Ok(self.delta.files()?.into_iter().filter(|file| !removed.contains(&file.path)).collect())
    }

    async fn write(&mut self, tier: &'static str, batch: &RecordBatch) -> Result<()> {
        let times = batch[self.table.time_column()].as_primitive::<TimestampMicrosecondType>();
        let (Some(first), Some(last)) = (min(times), max(times)) else { return Ok(()) };
        let mut filling = match self.filling.remove(tier) {
            Some(filling) => filling,
            None => Filling { file: self.delta.new_file()?, range: (first, last) },
        };
        filling.file.write(batch)?;
        filling.range = (filling.range.0.min(first), filling.range.1.max(last));
        if filling.file.is_full() {
            return self.close(tier, filling).await;
        }
        self.filling.insert(tier, filling);
        Ok(())
    }

    async fn close(&mut self, tier: &str, Filling { file, range }: Filling) -> Result<()> {
        let file = self.delta.put(file, &prefix(tier, range.0, range.1)).await?;
        self.added.extend(file);
        Ok(())
    }

    async fn rewrite_without(&mut self, retracted: &[Retraction]) -> Result<()> {
        let own = || retracted.iter().filter(|row| row.table == self.table);
        let (hashes, times): (HashSet<_>, std::collections::BTreeSet<_>) =
            own().map(|row| (row.hash, row.time)).unzip();
        if hashes.is_empty() {
            return Ok(());
        }
        for file in self.committed()? {
            if tier(&file) != SETTLED || times.range(time_range(&file)).next().is_none() {
                continue;
            }
            let (mut kept, mut is_changed) = (self.delta.new_file()?, false);
            for batch in self.delta.read(&file).await? {
                let batch = batch?;
                let stays = BooleanArray::from_unary(batch["row_hash"].as_primitive::<Int64Type>(), |hash| {
                    !hashes.contains(&hash)
                });
                is_changed |= stays.false_count() > 0;
                kept.write(&filter_record_batch(&batch, &stays)?)?;
            }
            if is_changed {
                let kept = self.delta.put(kept, file.path.rsplit_once('-').context("unexpected file name")?.0).await?;
                self.added.extend(kept);
                self.removed.push(file);
            }
        }
        Ok(())
    }

    async fn compact(&mut self) -> Result<()> {
        if self.added.is_empty() {
            return Ok(());
        }
        for files in Delta::mergeable(&self.committed()?, |file| Some(tier(file)).filter(|&tier| tier == SETTLED)) {
            let (first, last) = files
                .iter()
                .map(time_range)
                .fold((i64::MAX, i64::MIN), |all, it| (all.0.min(*it.start()), all.1.max(*it.end())));
            let merged = self.delta.merge(&files, &prefix(SETTLED, first, last)).await?;
            self.added.extend(merged);
            self.removed.extend(files);
        }
        Ok(())
    }
}
