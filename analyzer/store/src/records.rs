//! The raw records, partitioned by the day of ingest and by kind.
//!
//! Each is kept as the protobuf that arrived, so that fields which only a newer collector knows survive.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use anyhow::Context;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use deltalake_core::kernel::Add;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use rayon::prelude::*;

use super::delta::{Commit, Delta};
use super::error::{Result, StoreError, Unusable};
use super::new_file::Encoded;
use super::record_rows::{CARRIED, RecordFiles, RecordRows, schema};
use super::{Bounds, REQUESTS_AT_ONCE, Store, masking};
use mountwatch_episodes::time::{self, DAY};
use mountwatch_episodes::{Arrival, FoldState};

const TABLE: &str = "records";
/// A compaction begins no further file beyond this, since the next evaluation waits for it.
const COMPACTED_BYTES: i64 = 32 * 1024 * 1024;
/// Only a few commits in a row add no records.
const COMMITS_LOOKED_BACK: u64 = 8;

/// Files of records that are yet to be folded, by the day on which they arrived, since the Unix epoch.
#[derive(Default)]
pub struct Unread(BTreeMap<i64, VecDeque<Add>>);

impl Unread {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> i64 {
        self.0.values().flatten().map(|file| file.size).sum()
    }

    pub fn days(&self) -> impl Iterator<Item = i64> {
        self.0.keys().copied()
    }
}

pub struct Records {
    pub(super) table: Delta,
    /// The files that could not be read. They stay in the table, in case someone puts them back.
    lost: HashSet<String>,
    /// When the last commit of records was made, by its ingester's clock.
    last_arrival: Option<i64>,
    /// What was wrong with the log when it was opened.
    pub mended: Vec<String>,
}

impl Records {
    fn new(table: Delta) -> Self {
        Self { table, lost: HashSet::new(), last_arrival: None, mended: Vec::new() }
    }

    pub async fn open(store: &Store) -> Result<Option<Self>> {
        Ok(Delta::open(store, TABLE, schema()).await?.map(Self::new))
    }

    /// A damaged entry of the log is made to say nothing, and every file that the table then lacks is added again:
    /// repeats are harmless. The first entry cannot be spared.
    pub async fn open_or_create(store: &Store) -> Result<Self> {
        let mut blanked = HashSet::new();
        let mut table = loop {
            match Delta::open_or_create(store, TABLE, schema(), &["day", "kind"]).await {
                Err(StoreError::Unusable(Unusable::DamagedLog { file, version: Some(1..) }))
                    if blanked.insert(file.clone()) =>
                {
                    store.write_json(&file, &serde_json::json!({"commitInfo": {}})).await?;
                }
                opened => break opened?,
            }
        };
        if !blanked.is_empty() {
            let known: HashSet<_> = table.files()?.into_iter().map(|file| file.path).collect();
            let unknown = table.files_in_folder().await?.into_iter().filter(|file| !known.contains(&file.path));
            table.commit(unknown.collect(), Vec::new(), Commit::Shared).await?;
        }
        Ok(Self {
            mended: blanked.into_iter().map(|file| format!("{file} is damaged or missing")).collect(),
            ..Self::new(table)
        })
    }

    /// Differs for every store, even one made anew in the same place.
    pub fn id(&self) -> Result<String> {
        self.table.id()
    }

    pub fn version(&self) -> u64 {
        self.table.version()
    }

    /// If this fails it may still have landed. Appending the same again is harmless.
    pub async fn append(&mut self, files: &RecordFiles, ingested_at: i64) -> Result<()> {
        let added = self.put(files, ingested_at).await?;
        self.table.refresh().await?;
        self.table.commit(added, Vec::new(), Commit::Shared).await
    }

    async fn put(&self, files: &RecordFiles, ingested_at: i64) -> Result<Vec<Add>> {
        let put = |(kind, file): &(&str, Encoded)| {
            // Names begin with the time so that a replay reads in the order of arrival.
            self.table.put(file.clone(), format!("day={}/kind={kind}/{ingested_at}", day_name(ingested_at)))
        };
        try_join_all(files.0.iter().map(put).collect::<Vec<_>>()).await
    }

    /// The time by this clock or the ingester's, whichever is ahead, so that one which is behind hides nothing.
    pub fn present(&self) -> i64 {
        self.last_arrival.unwrap_or(0).max(time::now())
    }

    async fn find_last_arrival(&self) -> Result<Option<i64>> {
        for version in (self.version().saturating_sub(COMMITS_LOOKED_BACK)..=self.version()).rev() {
            match self.table.added_in(version).await {
                Err(StoreError::Unusable(_)) => break,
                added => match added?.iter().rfind(|file| !is_carried(file)) {
                    Some(file) => return Ok(arrival_of(file)),
                    None => continue,
                },
            }
        }
        Ok(None)
    }

    /// Carried records are no news: the evaluator made them from its state.
    async fn news_since(&self, version: u64) -> Result<Vec<Add>> {
        Ok(self.table.added_since(version).await?.into_iter().filter(|file| !is_carried(file)).collect())
    }

    /// Moves on to the newest version, and returns the files with records that `version` lacked.
    pub async fn files_since(&mut self, version: Option<u64>) -> Result<Unread> {
        self.table.refresh().await?;
        let files = match version {
            Some(version) => self.news_since(version).await?,
            None => self.table.files()?,
        };
        self.last_arrival = match files.last().filter(|_| version.is_some()) {
            Some(newest) => arrival_of(newest),
            None if self.last_arrival.is_none() => self.find_last_arrival().await?,
            None => self.last_arrival,
        };
        let mut unread = Unread::default();
        files.into_iter().for_each(|file| unread.0.entry(day_of(&file)).or_default().push_back(file));
        Ok(unread)
    }

    /// Whether `version` has every record. An evaluation may be followed by one compaction, which adds none.
    pub async fn are_all_in(&self, version: Option<u64>) -> bool {
        let Some(version) = version.filter(|it| (*it..=it + 1).contains(&self.version())) else { return false };
        self.news_since(version).await.is_ok_and(|added| added.is_empty())
    }

    pub fn bytes(&self) -> Result<i64> {
        Ok(self.table.files()?.iter().map(|file| file.size).sum())
    }

    /// Adds the earliest day's records to the fold's state, on all cores. Returns the day and how many it read. After
    /// a failure it goes on where it stopped.
    pub async fn read_day(&mut self, unread: &mut Unread, fold_state: &FoldState) -> Result<Option<(i64, usize)>> {
        let Some(mut day) = unread.0.first_entry() else { return Ok(None) };
        let (table, arrival) = (&self.table, Arrival::on_day(*day.key(), self.present()));
        let read = async |file: Add| (table.read(&file, &["cluster", "record"]).await, file);
        let (mut readers, mut count) = (stream::iter(day.get().clone()).map(read).buffered(REQUESTS_AT_ONCE), 0);
        while let Some((reader, file)) = readers.next().await {
            let mask = mask_for(&file)?;
            let add = |batch: Result<RecordBatch>| add_to(fold_state, &mask(batch?)?, arrival);
            match reader.and_then(|reader| reader.par_bridge().map(add).sum::<Result<usize>>()) {
                Ok(added) => count += added,
                // One that the table no longer names has been merged into another, which a rebuild finds.
                Err(StoreError::Unusable(_)) if table.files()?.iter().any(|it| it.path == file.path) => {
                    self.lost.insert(report_loss(&file, fold_state)?);
                }
                Err(error) => return Err(error),
            }
            day.get_mut().pop_front();
        }
        Ok(Some((day.remove_entry().0, count)))
    }

    /// Adds the records that were set aside, and whose time has now come. It can be tried again.
    pub async fn admit_due(&self, fold_state: &FoldState) -> Result<()> {
        let arrival = Arrival::at(self.present());
        let times = fold_state.admissible(arrival);
        if times.is_empty() {
            return Ok(());
        }
        for file in self.table.files()? {
            let bounds = Bounds::of(&file)?;
            if times.range(bounds.earliest("time")..=bounds.latest("time")).next().is_none() {
                continue;
            }
            match self.add_rows_at(&times, &file, arrival, fold_state).await {
                Err(StoreError::Unusable(_)) => drop(report_loss(&file, fold_state)?),
                added => added?,
            }
        }
        fold_state.admitted(arrival);
        Ok(())
    }

    async fn add_rows_at(
        &self,
        times: &BTreeSet<i64>,
        file: &Add,
        arrival: Arrival,
        fold_state: &FoldState,
    ) -> Result<()> {
        let mask = mask_for(file)?;
        for batch in self.table.read(file, &[]).await? {
            let batch = batch?;
            let dates = batch["time"].as_primitive::<TimestampMicrosecondType>();
            let wanted = BooleanArray::from_unary(dates, |time| times.contains(&time));
            add_to(fold_state, &mask(filter_record_batch(&batch, &wanted)?)?, arrival)?;
        }
        Ok(())
    }

    /// Writes some of an earlier release's files anew, and merges some small ones. Returns whether more of the first are left.
    /// Only files in the version last read are touched, so the caller misses none.
    pub async fn compact(&mut self, fold_state: &FoldState) -> Result<bool> {
        let (mut current, mut outdated) = (Vec::new(), Vec::new());
        for file in self.table.files()?.into_iter().filter(|file| !self.lost.contains(&file.path)) {
            if Bounds::of(&file)?.are_of_earlier_release() { outdated.push(file) } else { current.push(file) }
        }
        let mut sets = Delta::mergeable(&current, |file| Some((false, file.path.rsplit_once('/')?.0)));
        let bytes = |files: &Vec<Add>| files.iter().map(|file| file.size).sum::<i64>();
        sets.sort_by_key(bytes);
        let (outdated_count, mut room) = (outdated.len(), COMPACTED_BYTES);
        // Outdated ones may hold credentials, so they go first.
        let all = outdated.into_iter().map(|file| vec![file]).chain(sets);
        let mut sets = Vec::new();
        for files in all {
            if room <= 0 {
                break;
            }
            room -= bytes(&files);
            sets.push(files);
        }
        let has_outdated_left = sets.len() < outdated_count;
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        'sets: for files in sets {
            let mut merged = self.table.new_file()?;
            for file in &files {
                let (mask, batches) = (mask_for(file)?, self.table.read(file, &[]).await);
                match batches.and_then(|mut batches| batches.try_for_each(|batch| Ok(merged.write(&mask(batch?)?)?))) {
                    Err(StoreError::Unusable(_)) => {
                        self.lost.insert(report_loss(file, fold_state)?);
                        continue 'sets;
                    }
                    written => written?,
                }
            }
            if let Some(merged) = merged.finish()? {
                added.push(self.table.put(merged, prefix_of(&files[0])?).await?);
            }
            removed.extend(files);
        }
        self.table.commit(added, removed, Commit::Compaction).await?;
        Ok(has_outdated_left)
    }

    fn arrived_before(&self, day: i64) -> Result<Vec<Add>> {
        Ok(self.table.files()?.into_iter().filter(|file| day_of(file) < day).collect())
    }

    pub fn has_any_before(&self, day: i64) -> Result<bool> {
        Ok(!self.arrived_before(day)?.is_empty())
    }

    /// The start of the first day that has records, if retention can have taken earlier ones.
    pub fn may_have_expired_before(&self) -> Result<Option<i64>> {
        let (first, today) = (self.table.files()?.iter().map(day_of).min(), time::now() / DAY);
        Ok(first.or((self.version() > 0).then_some(today - 2)).filter(|day| *day <= today - 2).map(|day| day * DAY))
    }

    /// `carried` takes the place of what open episodes need of those records. It is filed under the first day that
    /// stays, so that the next expiry replaces it.
    pub async fn expire(&mut self, before_day: i64, carried: &[(String, Vec<u8>)]) -> Result<()> {
        let expired = self.arrived_before(before_day)?;
        if expired.is_empty() {
            return Ok(());
        }
        let mut rows = RecordRows::default();
        carried.iter().try_for_each(|(cluster, encoded)| rows.push_encoded(cluster, encoded))?;
        let added = self.put(&rows.finish()?, before_day * DAY).await?;
        self.table.commit(added, expired, Commit::Shared).await
    }

    pub async fn clean(&self, now: i64) -> Result<()> {
        self.table.clean(now).await
    }
}

/// What a file's batches pass through on their way out of it.
pub(super) fn mask_for(file: &Add) -> Result<fn(RecordBatch) -> Result<RecordBatch>> {
    Ok(if Bounds::of(file)?.are_of_earlier_release() { masking::records } else { Ok })
}

/// What the name of a file that takes its place begins with.
pub(super) fn prefix_of(file: &Add) -> Result<String> {
    Ok(file.path.rsplit_once('-').context("unexpected file name")?.0.to_owned())
}

fn is_carried(file: &Add) -> bool {
    file.partition_values.get("kind").is_some_and(|kind| kind.as_deref() == Some(CARRIED))
}

fn arrival_of(file: &Add) -> Option<i64> {
    file.path.rsplit('/').next()?.split('-').next()?.parse().ok()
}

/// Returns the file's path.
fn report_loss(file: &Add, fold_state: &FoldState) -> Result<String> {
    let (reason, rows) = (format!("{TABLE}/{} is damaged or missing", file.path), Bounds::of(file)?.num_records);
    fold_state.add_loss(arrival_of(file).unwrap_or(0), rows.map(i64::unsigned_abs), reason);
    Ok(file.path.clone())
}

/// Each row's cluster and encoded record.
pub(super) fn rows_of(batch: &RecordBatch) -> Result<impl Iterator<Item = (&str, &[u8])>> {
    let clusters = batch["cluster"].as_string_opt::<i32>().context("records.cluster is not text")?;
    let encoded = batch["record"].as_binary_opt::<i32>().context("records.record is not binary")?;
    Ok(clusters.iter().zip(encoded).map(|(cluster, bytes)| (cluster.unwrap_or(""), bytes.unwrap_or(&[]))))
}

fn add_to(fold_state: &FoldState, batch: &RecordBatch, arrival: Arrival) -> Result<usize> {
    fold_state.add(rows_of(batch)?, arrival)?;
    Ok(batch.num_rows())
}

fn day_of(file: &Add) -> i64 {
    let day = file.partition_values.get("day").and_then(|day| day.as_ref()?.parse::<chrono::NaiveDate>().ok());
    day.map_or(0, |day| day.to_epoch_days().into())
}

fn day_name(time: i64) -> String {
    time::timestamp(time).strftime("%F").to_string()
}

#[cfg(test)]
mod tests {
    use mountwatch_proto::{LogLine, Record, record::Body};

    use super::*;
    use mountwatch_episodes::classify::Rules;

    /// Each commit appends the same files, which hold one record.
    async fn with_commits(commits: usize, folder: &tempfile::TempDir) -> (Store, Records, RecordFiles) {
        let store = Store::open_or_create(folder.path().to_str().unwrap()).await.unwrap();
        let mut records = Records::open_or_create(&store).await.unwrap();
        let mut rows = RecordRows::default();
        rows.push("eu", &Record::new(1, Body::Log(LogLine::default())));
        let files = rows.finish().unwrap();
        for _ in 0..commits {
            records.append(&files, DAY).await.unwrap();
        }
        (store, records, files)
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn checksums_outlast_the_logs_summaries() {
        let folder = tempfile::tempdir().unwrap();
        let (store, records, files) = with_commits(45, &folder).await;
        for table in [Records::open(&store).await.unwrap().unwrap().table, records.table] {
            let statistics: Vec<_> = table.files().unwrap().into_iter().map(|file| file.stats.unwrap()).collect();
            assert_eq!(statistics, vec![files.0[0].1.statistics.clone(); 45]);
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_backlog_of_small_files_is_compacted_a_part_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let (_, mut records, _) = with_commits(0, &folder).await;
        let digits = |nth: u64| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&nth.to_le_bytes()));
        let message = (0..140_000).map(digits).collect();
        let mut rows = RecordRows::default();
        rows.push("eu", &Record::new(1, Body::Log(LogLine { message, ..LogLine::default() })));
        let files = rows.finish().unwrap();
        for _ in 0..64 {
            records.append(&files, DAY).await.unwrap();
        }
        let (fold_state, mut left) = (FoldState::new(Rules::load(&[]).unwrap().into(), None), Vec::new());
        for _ in 0..2 {
            records.compact(&fold_state).await.unwrap();
            left.push(records.table.files().unwrap().len());
        }
        assert_eq!(left, [33, 2]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_compaction_is_not_taken_for_new_records() {
        let folder = tempfile::tempdir().unwrap();
        let (_, mut records, files) = with_commits(8, &folder).await;
        let evaluated = records.version();
        assert!(records.are_all_in(Some(evaluated)).await);
        assert!(!records.are_all_in(Some(evaluated - 1)).await && !records.are_all_in(None).await);

        records.compact(&FoldState::new(Rules::load(&[]).unwrap().into(), None)).await.unwrap();
        assert!(records.version() > evaluated && records.are_all_in(Some(evaluated)).await);
        records.append(&files, DAY).await.unwrap();
        assert!(!records.are_all_in(Some(evaluated)).await);
    }
}
