//! The tables derived from the records. Each always holds exactly the current rows, so that any
//! Delta reader can use it as it is.

use std::collections::BTreeMap;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use futures::future::try_join_all;
use rayon::prelude::*;

use super::Store;
use super::delta::Delta;
use super::frozen::{self, Frozen};
use super::staged::{FROZEN, SETTLED, Staged, WORKING, tier, time_range};
use crate::fold::{RowId, Table};
use crate::query::StoredFile;

pub(crate) type Files = BTreeMap<Table, Vec<StoredFile>>;

pub(crate) struct Derived {
    tables: Vec<Staged>,
    retracted: Vec<RowId>,
    frozen: Frozen,
}

impl Derived {
    /// The files of each table, for queries.
    pub(crate) async fn stored_files(store: &Store) -> Result<Files> {
        let of_table = async |table: Table| match Delta::open(store, table.name(), table.schema()).await? {
            Some(delta) => anyhow::Ok((table, delta.for_queries(&delta.files()?)?)),
            None => Ok((table, Vec::new())),
        };
        Ok(try_join_all(Table::ALL.map(of_table)).await?.into_iter().collect())
    }

    pub(crate) fn files(&self) -> Result<Files> {
        self.tables.iter().map(|staged| Ok((staged.table, staged.delta.for_queries(&staged.files)?))).collect()
    }

    /// Begins to replace all rows, but for episodes that began before `expired_before`: their records
    /// are gone. Of those, the ones that began before `forget_before` are dropped.
    pub(crate) async fn begin_rebuild(store: &Store, expired_before: Option<i64>, forget_before: i64) -> Result<Self> {
        let mut derived = Self { tables: Vec::new(), retracted: Vec::new(), frozen: Frozen::default() };
        for table in Table::ALL {
            let delta = Delta::open_or_create(store, table.name(), table.schema(), &[]).await?;
            let mut staged = Staged::empty(table, delta);
            if let Some(before) = expired_before.filter(|_| table == Table::Episodes) {
                derived.freeze(&mut staged, forget_before, before).await?;
            }
            derived.tables.push(staged);
        }
        Ok(derived)
    }

    async fn freeze(&mut self, episodes: &mut Staged, from: i64, before: i64) -> Result<()> {
        for file in episodes.delta.files()? {
            let range = time_range(&file);
            if *range.start() >= before || *range.end() < from {
                continue;
            }
            if tier(&file) == FROZEN && *range.start() >= from {
                for batch in episodes.delta.read(&file, &frozen::KNOWN_BY).await? {
                    self.frozen.know(&batch?);
                }
                episodes.files.push(file);
                continue;
            }
            for batch in episodes.delta.read(&file, &[]).await? {
                episodes.write(FROZEN, &[self.frozen.admit(&batch?, from..before)?])?;
                episodes.upload(false).await?;
            }
        }
        Ok(())
    }

    /// Carries on from the commits of `earlier`, which went on working while these rows were made.
    pub(crate) fn succeed(&mut self, earlier: Self) {
        self.tables.iter_mut().zip(earlier.tables).for_each(|(own, earlier)| own.delta = earlier.delta);
    }

    async fn write(&mut self, tier: &'static str, batches: Vec<(Table, RecordBatch)>) -> Result<()> {
        let mut by_table: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (table, batch) in batches {
            let batch = if table == Table::Episodes { self.frozen.without_copies(&batch)? } else { batch };
            by_table.entry(table).or_default().push(batch);
        }
        let own = |staged: &Staged| by_table.get(&staged.table).map_or(&[][..], Vec::as_slice);
        self.tables.par_iter_mut().try_for_each(|staged| staged.write(tier, own(staged)))?;
        try_join_all(self.tables.iter_mut().map(|staged| staged.upload(false))).await.map(drop)
    }

    pub(crate) async fn change_settled(
        &mut self,
        added: Vec<(Table, RecordBatch)>,
        retracted: Vec<RowId>,
    ) -> Result<()> {
        self.retracted.extend(retracted);
        self.write(SETTLED, added).await
    }

    /// Replaces the working rows of the tables that `batches` name.
    pub(crate) async fn replace_working(&mut self, batches: Vec<(Table, RecordBatch)>) -> Result<()> {
        for staged in self.tables.iter_mut().filter(|staged| batches.iter().any(|(table, _)| *table == staged.table)) {
            staged.files.retain(|file| tier(file) != WORKING);
        }
        self.write(WORKING, batches).await
    }

    /// Uploads all changes so far. No reader sees them before [`Self::commit`].
    pub(crate) async fn upload(&mut self) -> Result<()> {
        let (retracted, unrebuilt) = (std::mem::take(&mut self.retracted), self.frozen.take_unrebuilt()?);
        let upload = async |staged: &mut Staged| {
            if staged.table == Table::Episodes {
                staged.write(FROZEN, &unrebuilt)?;
            }
            staged.rewrite_without(&retracted).await?;
            staged.upload(true).await?;
            staged.compact().await
        };
        try_join_all(self.tables.iter_mut().map(upload)).await.map(drop)
    }

    /// Commits each table once. After a failure the rows in memory no longer match the store's: rebuild.
    pub(crate) async fn commit(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(Staged::commit)).await.map(drop)
    }

    pub(crate) async fn clean(&mut self) -> Result<()> {
        for staged in &mut self.tables {
            staged.delta.clean().await?;
        }
        Ok(())
    }
}
