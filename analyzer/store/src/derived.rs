//! The tables derived from the records. Each always holds exactly the current rows, so that any
//! Delta reader can use it as it is.

use std::collections::BTreeMap;

use anyhow::Result;
use arrow::array::RecordBatch;
use futures::future::try_join_all;
use rayon::prelude::*;

use super::Store;
use super::delta::{Delta, StoredFile};
use super::frozen::{self, Frozen};
use super::table_writer::{FROZEN, SETTLED, TableWriter, WORKING, tier, time_range};
use mountwatch_episodes::{RowId, Table};

pub type Files = BTreeMap<Table, Vec<StoredFile>>;

pub struct Derived {
    tables: Vec<TableWriter>,
    retracted: Vec<RowId>,
    frozen: Frozen,
}

impl Derived {
    /// The files of each table, for queries.
    pub async fn stored_files(store: &Store) -> Result<Files> {
        let of_table = async |table: Table| match Delta::open(store, table.name(), table.schema()).await? {
            Some(delta) => anyhow::Ok((table, delta.for_queries(&delta.files()?)?)),
            None => Ok((table, Vec::new())),
        };
        Ok(try_join_all(Table::ALL.map(of_table)).await?.into_iter().collect())
    }

    pub fn files(&self) -> Result<Files> {
        self.tables.iter().map(|writer| Ok((writer.table, writer.delta.for_queries(&writer.files)?))).collect()
    }

    /// Begins to replace all rows, but for episodes that began before `expired_before`: their records
    /// are gone. Of those, the ones that began before `forget_before` are dropped.
    pub async fn begin_rebuild(store: &Store, expired_before: Option<i64>, forget_before: i64) -> Result<Self> {
        let mut derived = Self { tables: Vec::new(), retracted: Vec::new(), frozen: Frozen::default() };
        for table in Table::ALL {
            let delta = Delta::open_or_create(store, table.name(), table.schema(), &[]).await?;
            let mut writer = TableWriter::empty(table, delta);
            if let Some(before) = expired_before.filter(|_| table == Table::Episodes) {
                derived.freeze(&mut writer, forget_before, before).await?;
            }
            derived.tables.push(writer);
        }
        Ok(derived)
    }

    async fn freeze(&mut self, episodes: &mut TableWriter, from: i64, before: i64) -> Result<()> {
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
    pub fn succeed(&mut self, earlier: Self) {
        self.tables.iter_mut().zip(earlier.tables).for_each(|(own, earlier)| own.delta = earlier.delta);
    }

    fn write(&mut self, tier: &'static str, batches: Vec<(Table, RecordBatch)>) -> Result<()> {
        let mut by_table: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (table, batch) in batches {
            let batch = if table == Table::Episodes { self.frozen.without_copies(&batch)? } else { batch };
            by_table.entry(table).or_default().push(batch);
        }
        let own = |writer: &TableWriter| by_table.get(&writer.table).map_or(&[][..], Vec::as_slice);
        self.tables.par_iter_mut().try_for_each(|writer| writer.write(tier, own(writer)))
    }

    /// Frees the memory of the files that are full. Like [`Self::upload`], it can be tried again.
    pub async fn upload_full(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(|writer| writer.upload(false))).await.map(drop)
    }

    pub fn change_settled(&mut self, added: Vec<(Table, RecordBatch)>, retracted: Vec<RowId>) -> Result<()> {
        self.retracted.extend(retracted);
        self.write(SETTLED, added)
    }

    /// Replaces the working rows of the tables that `batches` name.
    pub fn replace_working(&mut self, batches: Vec<(Table, RecordBatch)>) -> Result<()> {
        for writer in self.tables.iter_mut().filter(|writer| batches.iter().any(|(table, _)| *table == writer.table)) {
            writer.files.retain(|file| tier(file) != WORKING);
        }
        self.write(WORKING, batches)
    }

    /// Uploads all changes so far. No reader sees them before [`Self::commit`].
    pub async fn upload(&mut self) -> Result<()> {
        let unrebuilt = self.frozen.take_unrebuilt()?;
        let mut episodes = self.tables.iter_mut().filter(|writer| writer.table == Table::Episodes);
        episodes.try_for_each(|writer| writer.write(FROZEN, &unrebuilt))?;
        let retracted = &self.retracted;
        let upload = async |writer: &mut TableWriter| {
            writer.rewrite_without(retracted).await?;
            writer.upload(true).await?;
            writer.compact().await
        };
        try_join_all(self.tables.iter_mut().map(upload)).await?;
        self.retracted.clear();
        Ok(())
    }

    pub async fn refresh(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(|writer| writer.delta.refresh())).await.map(drop)
    }

    /// Commits each table once. After a failure, [`Self::refresh`] and try again.
    pub async fn commit(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(TableWriter::commit)).await.map(drop)
    }

    pub async fn clean(&mut self) -> Result<()> {
        for writer in &mut self.tables {
            writer.delta.clean().await?;
        }
        Ok(())
    }
}
