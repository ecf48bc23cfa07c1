//! The tables derived from the records. Each always holds exactly the current rows, so that any
//! Delta reader can use it as it is.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use deltalake_core::kernel::Add;
use futures::future::{join_all, try_join_all};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::delta::{Commit, Delta, StoredFile};
use super::error::{Result, StoreError};
use super::file_name::{FileName, Place};
use super::frozen::Frozen;
use super::slices::Slices;
use super::table_writer::TableWriter;
use super::{Checkpoint, Expiry, Stamps, Store};
use mountwatch_episodes::time::DAY;
use mountwatch_episodes::{Purge, RowId, Rows, Table, stable_id};

pub type Files = BTreeMap<Table, Vec<StoredFile>>;
type Batches = Vec<(Table, RecordBatch)>;
type Writes = BTreeMap<Table, Vec<(Place, Vec<RecordBatch>)>>;

/// What a checkpoint keeps of the tables.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedTables {
    files: BTreeMap<Table, Vec<Add>>,
    day: i64,
    frozen: Frozen,
}

pub struct Derived {
    /// In the order of [`Table::ALL`].
    tables: Vec<TableWriter>,
    /// The latest day of arrival of the records folded so far.
    day: i64,
    frozen: Frozen,
    retracted: Vec<RowId>,
    expiry: Option<Expiry>,
}

fn by_table(batches: Batches) -> BTreeMap<Table, Vec<RecordBatch>> {
    let mut by_table = BTreeMap::<_, Vec<_>>::new();
    for (table, batch) in batches {
        by_table.entry(table).or_default().push(batch);
    }
    by_table
}

async fn open_whole(store: &Store, table: Table, stamps: &Stamps) -> Result<Option<Delta>> {
    let delta = Delta::open(store, table.name(), table.schema()).await?;
    stamps.check(table, delta.as_ref()).map(|()| delta)
}

impl Derived {
    /// The files of each table, for queries.
    pub async fn stored_files(store: &Store, stamps: &Stamps) -> Result<Files> {
        let of_table = async |table: Table| match open_whole(store, table, stamps).await? {
            Some(delta) => Ok::<_, StoreError>((table, delta.for_queries(&delta.files()?)?)),
            None => Ok((table, Vec::new())),
        };
        Ok(try_join_all(Table::ALL.map(of_table)).await?.into_iter().collect())
    }

    /// Makes each damaged log anew, with the files that the checkpoint names. Returns what was wrong.
    pub async fn mend_logs(store: &Store, stamps: &Stamps, checkpoint: Option<&str>) -> Result<Vec<String>> {
        let mend = async |table: Table| {
            let damage = match open_whole(store, table, stamps).await {
                Ok(_) => return Ok(None),
                Err(StoreError::Unusable(damage)) => damage,
                Err(error) => return Err(error),
            };
            let saved = match checkpoint {
                Some(name) => Checkpoint::tables(store, name).await?,
                None => None,
            };
            let (name, files) = (table.name(), saved.and_then(|mut it| it.files.remove(&table)));
            let loss = if files.is_none() && table == Table::Episodes { "; any frozen episodes are lost" } else { "" };
            store.delete_in(&format!("{name}/_delta_log"), |_, _| true).await?;
            let mut delta = Delta::open_or_create(store, name, table.schema(), &[]).await?;
            delta.commit(files.unwrap_or_default(), Vec::new(), Commit::Exclusive).await?;
            Ok(Some(format!("{damage}{loss}")))
        };
        // None is dropped halfway because another has failed.
        join_all(Table::ALL.map(mend)).await.into_iter().filter_map(Result::transpose).collect()
    }

    /// Call it right after a commit.
    pub fn stamps(&self) -> Result<Stamps> {
        Stamps::of(self.tables.iter().map(|writer| (writer.table, &writer.delta)))
    }

    pub async fn check_files(&self) -> Result<()> {
        try_join_all(self.tables.iter().map(TableWriter::check_files)).await.map(drop)
    }

    /// Verifies the files that an error names.
    pub async fn examine(&self, error: &str) -> Result<()> {
        try_join_all(self.tables.iter().map(|writer| writer.examine(error))).await.map(drop)
    }

    pub async fn scrub(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(TableWriter::scrub)).await.map(drop)
    }

    /// When the last of the stored episodes began.
    pub async fn last_start(store: &Store) -> Result<Option<i64>> {
        let Some(episodes) = Delta::open(store, Table::Episodes.name(), Table::Episodes.schema()).await? else {
            return Ok(None);
        };
        Ok(episodes.files()?.iter().map(|file| *FileName::of(file).times.end()).max())
    }

    pub fn files(&self) -> Result<Files> {
        self.tables.iter().map(|writer| Ok((writer.table, writer.delta.for_queries(&writer.files)?))).collect()
    }

    /// Goes on from the tables as they were saved, whatever has been committed since.
    pub async fn resume(store: &Store, saved: SavedTables, expired_before: Option<i64>) -> Result<Self> {
        store.raise_format().await?;
        let SavedTables { files, day, mut frozen } = saved;
        let open = async |table: Table| {
            let delta = Delta::open_or_create(store, table.name(), table.schema(), &[]).await?;
            let writer = TableWriter::new(table, delta, files.get(&table).cloned().unwrap_or_default());
            writer.check_files().await.map(|()| writer)
        };
        let tables = try_join_all(Table::ALL.map(open)).await?;
        frozen.advance_to(expired_before);
        Ok(Self { tables, day, frozen, retracted: Vec::new(), expiry: None })
    }

    /// Begins to replace all rows, but for episodes that began before `expired_before`: their records are gone.
    /// Leaves out what `purges` take, and says which are lost.
    pub async fn begin_rebuild(
        store: &Store,
        expired_before: Option<i64>,
        purges: &[Purge],
    ) -> Result<(Self, Vec<String>)> {
        let mut derived = Self::resume(store, SavedTables::default(), expired_before).await?;
        let lost = derived.frozen.carry_over(&mut derived.tables[Table::Episodes as usize], purges).await?;
        let told = |file| format!("episodes/{file} is damaged or missing; its frozen episodes are lost");
        Ok((derived, lost.into_iter().map(told).collect()))
    }

    /// Call it right after a commit.
    pub fn saved(&self) -> SavedTables {
        SavedTables {
            files: self.tables.iter().map(|writer| (writer.table, writer.files.clone())).collect(),
            day: self.day,
            frozen: self.frozen.clone(),
        }
    }

    /// Carries on from the commits of `earlier`, which went on working while these rows were made.
    pub fn succeed(&mut self, earlier: Self) {
        self.tables.iter_mut().zip(earlier.tables).for_each(|(own, earlier)| own.delta = earlier.delta);
    }

    /// The rows that settle from now on expire with that day's records, or with a later day's that came before.
    pub fn begin_day(&mut self, day: i64) {
        self.day = self.day.max(day);
    }

    pub fn day(&self) -> i64 {
        self.day
    }

    fn write(&mut self, mut all: Writes) -> Result<()> {
        for (place, batches) in all.get_mut(&Table::Episodes).into_iter().flatten() {
            *batches = batches.drain(..).map(|batch| self.frozen.screen(place, batch)).collect::<Result<_>>()?;
        }
        self.tables.par_iter_mut().try_for_each(|writer| {
            all.get(&writer.table).into_iter().flatten().try_for_each(|(place, batches)| writer.write(place, batches))
        })
    }

    fn write_settled(&mut self, day: i64, batches: Batches) -> Result<()> {
        let in_one_place = |(table, batches)| (table, vec![(Place::settled(day), batches)]);
        self.write(by_table(batches).into_iter().map(in_one_place).collect())
    }

    pub fn change_settled(&mut self, added: Batches, retracted: Vec<RowId>) -> Result<()> {
        self.retracted.extend(retracted);
        self.write_settled(self.day, added)
    }

    /// Replaces the working rows of the tables that groups yield, where they differ.
    pub fn replace_working(&mut self, batches: Batches) -> Result<()> {
        let mut by_table = by_table(batches);
        let mut changed = Writes::new();
        for table in Rows::TABLES {
            let slices = Slices::of(table, by_table.remove(&table).unwrap_or_default());
            let writer = &mut self.tables[table as usize];
            let mut outdated = writer.working_places();
            for (slice, place) in slices.places() {
                if !outdated.remove(&place) {
                    changed.entry(table).or_default().push((place, slices.rows_of(slice)?));
                }
            }
            outdated.iter().for_each(|place| writer.clear(place));
        }
        self.write(changed)
    }

    /// Replaces one cluster's rows of these tables, which no group yields.
    pub fn replace_shared(&mut self, cluster: &str, batches: &Batches) -> Result<()> {
        let place = Place::working(&stable_id(&[cluster]));
        self.tables.par_iter_mut().try_for_each(|writer| match batches.iter().find(|it| it.0 == writer.table) {
            Some((_, batch)) => writer.replace(&place, batch),
            None => Ok(()),
        })
    }

    /// `last_rows` are those that its clusters had not settled. The next upload does the rest.
    pub fn expire(&mut self, expiry: Expiry, last_rows: Batches) -> Result<()> {
        self.frozen.advance_to(Some(expiry.before_day * DAY));
        for cluster in &expiry.clusters {
            self.tables.iter_mut().for_each(|writer| writer.clear(&Place::working(&stable_id(&[cluster]))));
        }
        self.write_settled(expiry.before_day - 1, last_rows)?;
        self.expiry = Some(expiry);
        Ok(())
    }

    /// Frees the memory of the files that are full. Like [`Self::upload`], it can be tried again.
    pub async fn upload_full(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(|writer| writer.upload(false))).await.map(drop)
    }

    /// Uploads all changes so far. No reader sees them before [`Self::commit`]. A row can be retracted only once it has
    /// been uploaded. With `is_complete`, the tables have all their rows.
    pub async fn upload(&mut self, is_complete: bool) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(|writer| writer.retract(&self.retracted))).await?;
        self.retracted.clear();
        let episodes = &mut self.tables[Table::Episodes as usize];
        self.frozen.release(episodes).await?;
        if is_complete {
            self.frozen.write_unrebuilt(episodes)?;
        }
        let upload = async |writer: &mut TableWriter| {
            writer.upload(true).await?;
            if let Some(expiry) = &self.expiry {
                expiry.apply(writer).await?;
            }
            writer.compact(self.day).await
        };
        // None is dropped halfway because another has failed.
        join_all(self.tables.iter_mut().map(upload)).await.into_iter().collect::<Result<()>>()?;
        self.expiry = None;
        Ok(())
    }

    pub async fn refresh(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(|writer| writer.delta.refresh())).await.map(drop)
    }

    /// Commits each table once. After a failure, [`Self::refresh`] and try again.
    pub async fn commit(&mut self) -> Result<()> {
        try_join_all(self.tables.iter_mut().map(TableWriter::commit)).await.map(drop)
    }

    /// Deletes every file that the last commit does not name, with no regard for readers. `fence` must fail if the store
    /// has passed to another writer. It runs after the files are listed, so that none of a successor's can be among them.
    pub async fn delete_replaced(&self, fence: impl Future<Output = Result<()>>) -> Result<()> {
        let unnamed = try_join_all(self.tables.iter().map(|writer| writer.delta.unnamed_files())).await?;
        fence.await?;
        for (writer, paths) in self.tables.iter().zip(unnamed) {
            for path in paths {
                writer.delta.delete(path).await?;
            }
        }
        Ok(())
    }

    pub async fn clean(&self, now: i64) -> Result<()> {
        for writer in &self.tables {
            writer.delta.clean(now).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, TimestampMicrosecondArray, new_null_array};
    use mountwatch_episodes::time::MINUTE;

    use super::*;
    use crate::Bounds;

    fn observations(minute: i64, count: i64) -> (Table, RecordBatch) {
        let schema = Table::Observations.schema();
        let columns = schema.fields().iter().map(|field| match field.name().as_str() {
            "time" => {
                Arc::new(TimestampMicrosecondArray::from_value(minute * MINUTE, count as usize).with_timezone("UTC"))
                    as ArrayRef
            }
            "row_hash" => Arc::new(Int64Array::from_iter_values((0..count).map(|row| minute << 32 | row))),
            _ => new_null_array(field.data_type(), count as usize),
        });
        (Table::Observations, RecordBatch::try_new(schema.clone(), columns.collect()).unwrap())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_busy_minutes_working_file_stays_until_its_rows_change() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open_or_create(folder.path().to_str().unwrap()).await.unwrap();
        let (mut derived, _) = Derived::begin_rebuild(&store, None, &[]).await.unwrap();
        let mut paths_by_rows_after = async |minutes: &[(i64, i64)]| {
            derived
                .replace_working(minutes.iter().map(|&(minute, count)| observations(minute, count)).collect())
                .unwrap();
            derived.upload(true).await.unwrap();
            derived.commit().await.unwrap();
            let files = derived.tables[Table::Observations as usize].delta.files().unwrap().into_iter();
            BTreeMap::from_iter(files.map(|file| (Bounds::of(&file).unwrap().num_records.unwrap(), file.path)))
        };
        let before = paths_by_rows_after(&[(1, 1100), (2, 1200), (3, 5)]).await;
        let after = paths_by_rows_after(&[(2, 1200), (3, 1300), (4, 6)]).await;
        assert_eq!(Vec::from_iter(after.keys().copied()), [6, 1200, 1300]);
        assert_eq!(before[&1200], after[&1200]);
        assert!(paths_by_rows_after(&[]).await.is_empty());
    }
}
