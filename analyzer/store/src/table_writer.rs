//! One derived table as it will be after its next commit.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, max, min};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use deltalake_core::kernel::Add;
use foldhash::HashSet;
use rayon::prelude::*;

use super::delta::{Commit, Delta};
use super::error::{Result, Unusable};
use super::file_name::{FileName, Place};
use super::new_file::{Encoded, NewFile};
use super::shelves;
use mountwatch_episodes::{RowId, Table};

/// How much of a table one scrub reads.
const SCRUB_BYTES: i64 = 128 * 1024 * 1024;

/// A file being filled, with the range of its times.
struct Filling {
    file: NewFile,
    range: (i64, i64),
}

impl Filling {
    fn new(delta: &Delta) -> Result<Self> {
        Ok(Self { file: delta.new_file()?, range: (i64::MAX, i64::MIN) })
    }

    fn write(&mut self, table: Table, batch: &RecordBatch) -> Result<()> {
        let times = batch[table.time_column()].as_primitive::<TimestampMicrosecondType>();
        let (Some(first), Some(last)) = (min(times), max(times)) else { return Ok(()) };
        self.range = (self.range.0.min(first), self.range.1.max(last));
        Ok(self.file.write(batch)?)
    }

    /// `None` if it is empty.
    fn finish(self, place: Place) -> Result<Option<(Encoded, FileName)>> {
        let name = FileName { place, times: self.range.0..=self.range.1 };
        Ok(self.file.finish()?.map(|file| (file, name)))
    }
}

pub(super) struct TableWriter {
    pub(super) table: Table,
    pub(super) delta: Delta,
    pub(super) files: Vec<Add>,
    filling: BTreeMap<Place, Filling>,
    /// Finished files, until they are known to be in the store.
    unsent: Vec<(Encoded, FileName)>,
    /// The files that the present round of scrubbing has read.
    scrubbed: HashSet<String>,
}

impl TableWriter {
    pub(super) fn new(table: Table, delta: Delta, files: Vec<Add>) -> Self {
        Self { table, delta, files, filling: BTreeMap::new(), unsent: Vec::new(), scrubbed: HashSet::default() }
    }

    pub(super) fn write(&mut self, place: &Place, batches: &[RecordBatch]) -> Result<()> {
        if batches.iter().all(|batch| batch.num_rows() == 0) {
            return Ok(());
        }
        let (table, is_shelved) = (self.table, !shelves::of(self.table).is_empty() && !place.is_working);
        let shelves = if is_shelved { shelves::of(table) } else { &[&*place.shelf] };
        let mut fillings = Vec::new();
        for place in shelves.iter().map(|&shelf| Place { shelf: shelf.to_owned(), ..*place }) {
            fillings.push((self.filling.remove(&place).map_or_else(|| Filling::new(&self.delta), Ok)?, place));
        }
        fillings.par_iter_mut().try_for_each(|(filling, place)| {
            batches.iter().try_for_each(|batch| {
                let rows = if is_shelved { shelves::rows_on(&place.shelf, table, batch)? } else { batch.clone() };
                filling.write(table, &rows)
            })
        })?;
        self.filling.extend(fillings.into_iter().map(|(filling, place)| (place, filling)));
        Ok(())
    }

    pub(super) fn working_places(&self) -> BTreeSet<Place> {
        let unsent = self.unsent.iter().map(|(_, name)| name.place.clone());
        let stored = self.files.iter().map(|file| FileName::of(file).place);
        self.filling.keys().cloned().chain(unsent).chain(stored).filter(|place| place.is_working).collect()
    }

    pub(super) fn clear(&mut self, place: &Place) {
        self.filling.remove(place);
        self.unsent.retain(|(_, name)| name.place != *place);
        self.files.retain(|file| FileName::of(file).place != *place);
    }

    /// Makes these the place's only rows. Its file is finished at once, since an open one holds megabytes.
    pub(super) fn replace(&mut self, place: &Place, batch: &RecordBatch) -> Result<()> {
        self.clear(place);
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut filling = Filling::new(&self.delta)?;
        filling.write(self.table, batch)?;
        self.unsent.extend(filling.finish(place.clone())?);
        Ok(())
    }

    /// Uploads the files that are full, or all.
    pub(super) async fn upload(&mut self, all: bool) -> Result<()> {
        let done: Vec<_> = self.filling.extract_if(.., |_, filling| all || filling.file.is_full()).collect();
        let encoded = done.into_par_iter().map(|(place, filling)| filling.finish(place)).collect::<Result<Vec<_>>>()?;
        self.unsent.extend(encoded.into_iter().flatten());
        let uploads: Vec<_> =
            self.unsent.iter().map(|(file, name)| self.delta.put(file.clone(), name.to_string())).collect();
        self.files.extend(futures::future::try_join_all(uploads).await?);
        self.unsent.clear();
        Ok(())
    }

    pub(super) fn settled_files(&self, is_wanted: impl Fn(&FileName) -> bool) -> Vec<Add> {
        let is_settled = |name: FileName| !name.place.is_working && is_wanted(&name);
        self.files.iter().filter(|file| is_settled(FileName::of(file))).cloned().collect()
    }

    /// Replaces these files of one place with one that has the rows which `kept` returns.
    async fn rewrite(&mut self, files: &[Add], kept: impl Fn(RecordBatch) -> Result<RecordBatch>) -> Result<()> {
        let mut filling = Filling::new(&self.delta)?;
        for file in files {
            self.delta.read(file, &[]).await?.try_for_each(|batch| filling.write(self.table, &kept(batch?)?))?;
        }
        if let Some((file, name)) = filling.finish(FileName::of(&files[0]).place)? {
            self.files.push(self.delta.put(file, name.to_string()).await?);
        }
        self.files.retain(|file| files.iter().all(|old| old.path != file.path));
        Ok(())
    }

    /// Leaves in these files only the rows for which `stays` holds. It looks at the named columns alone.
    pub(super) async fn retain(
        &mut self,
        files: Vec<Add>,
        columns: &[&str],
        stays: impl Fn(&RecordBatch) -> BooleanArray,
    ) -> Result<()> {
        for file in files {
            let mut is_changed = false;
            for batch in self.delta.read(&file, columns).await? {
                is_changed |= stays(&batch?).false_count() > 0;
            }
            if is_changed {
                self.rewrite(&[file], |batch| Ok(filter_record_batch(&batch, &stays(&batch))?)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn retract(&mut self, retracted: &[RowId]) -> Result<()> {
        let own = retracted.iter().filter(|row| row.table == self.table);
        let (hashes, times): (HashSet<_>, BTreeSet<_>) = own.map(|row| (row.hash, row.time)).unzip();
        let files = self.settled_files(|name| times.range(name.times.clone()).next().is_some());
        let stays = |batch: &RecordBatch| {
            BooleanArray::from_unary(batch["row_hash"].as_primitive::<Int64Type>(), |hash| !hashes.contains(&hash))
        };
        self.retain(files, &["row_hash"], stays).await
    }

    /// A day before `today` gets no more rows, so all its small files become one.
    pub(super) async fn compact(&mut self, today: i64) -> Result<()> {
        let family = |file: &Add| {
            let place = FileName::of(file).place;
            (!place.is_working).then_some((place.day < today, place))
        };
        for files in Delta::mergeable(&self.files, family) {
            self.rewrite(&files, Ok).await?;
        }
        Ok(())
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        let committed = self.delta.files()?;
        self.delta.commit(without(&self.files, &committed), without(&committed, &self.files), Commit::Exclusive).await
    }

    pub(super) async fn check_files(&self) -> Result<()> {
        match self.delta.damaged(&self.files).await?.first() {
            Some(file) => {
                Err(Unusable::Damaged(format!("{}/{} is damaged or missing", self.table.name(), file.path)).into())
            }
            None => Ok(()),
        }
    }

    /// Verifies the files whose names this text holds.
    pub(super) async fn examine(&self, error: &str) -> Result<()> {
        for file in self.files.iter().filter(|file| error.contains(&file.path)) {
            self.delta.verified_bytes(file).await?;
        }
        Ok(())
    }

    /// Verifies some more files, so that in time each is, though no query reads it.
    pub(super) async fn scrub(&mut self) -> Result<()> {
        let mut room = SCRUB_BYTES;
        for file in &self.files {
            if room <= 0 {
                return Ok(());
            }
            if !self.scrubbed.contains(&file.path) {
                self.delta.verified_bytes(file).await?;
                self.scrubbed.insert(file.path.clone());
                room -= file.size;
            }
        }
        self.scrubbed.clear();
        Ok(())
    }
}

fn without(files: &[Add], others: &[Add]) -> Vec<Add> {
    let others: HashSet<_> = others.iter().map(|file| &file.path).collect();
    files.iter().filter(|file| !others.contains(&file.path)).cloned().collect()
}
