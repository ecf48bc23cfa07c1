//! Takes from the derived tables what has outlived its records.

use std::hash::BuildHasher;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use foldhash::HashMap;

use super::error::Result;
use super::file_name::FileName;
use super::table_writer::TableWriter;
use mountwatch_episodes::Table;

const VOLUME_COLUMNS: [&str; 4] = ["time", "cluster", "volume", "phase"];

pub struct Expiry {
    /// The records that arrived before this day are gone.
    pub before_day: i64,
    /// Of their episodes, those that began before this time go too.
    pub episodes_before: i64,
    /// Those that have no records left.
    pub clusters: Vec<String>,
}

/// Each row's time, cluster, volume and phase.
fn volume_changes(batch: &RecordBatch) -> impl Iterator<Item = (i64, &str, &str, &str)> {
    let times = batch["time"].as_primitive::<TimestampMicrosecondType>().values();
    let [clusters, volumes, phases] = ["cluster", "volume", "phase"].map(|name| batch[name].as_string::<i32>());
    times.iter().enumerate().map(|(row, &time)| (time, clusters.value(row), volumes.value(row), phases.value(row)))
}

impl Expiry {
    /// It can be tried again.
    pub(super) async fn apply(&self, writer: &mut TableWriter) -> Result<()> {
        let is_old = |name: &FileName| !name.place.is_working && name.place.day < self.before_day;
        match writer.table {
            Table::Observations => writer.files.retain(|file| !is_old(&FileName::of(file))),
            Table::Episodes => {
                let is_over = |name: FileName| is_old(&name) && *name.times.end() < self.episodes_before;
                writer.files.retain(|file| !is_over(FileName::of(file)));
                let files = writer.settled_files(|name| is_old(name) && *name.times.start() < self.episodes_before);
                let stays = |batch: &RecordBatch| {
                    let starts = batch["started_at"].as_primitive::<TimestampMicrosecondType>();
                    BooleanArray::from_unary(starts, |start| start >= self.episodes_before)
                };
                writer.retain(files, &["started_at"], stays).await?;
            }
            Table::Volumes => self.drop_deleted_volumes(writer).await?,
            Table::Nodes | Table::Plugins | Table::Waits | Table::Diagnoses | Table::Inventory | Table::Risks => {}
        }
        Ok(())
    }

    /// A volume that exists keeps its rows, however old.
    async fn drop_deleted_volumes(&self, writer: &mut TableWriter) -> Result<()> {
        let (mut deleted_at, hasher) = (HashMap::<u64, i64>::default(), foldhash::quality::FixedState::default());
        for file in writer.settled_files(|name| name.place.day < self.before_day) {
            for batch in writer.delta.read(&file, &VOLUME_COLUMNS).await? {
                for (time, cluster, volume, _) in volume_changes(&batch?).filter(|change| change.3 == "Deleted") {
                    let latest = deleted_at.entry(hasher.hash_one((cluster, volume))).or_insert(time);
                    *latest = time.max(*latest);
                }
            }
        }
        let last = if self.clusters.is_empty() { deleted_at.values().copied().max() } else { Some(i64::MAX) };
        let files = writer.settled_files(|name| Some(*name.times.start()) <= last);
        let stays = |batch: &RecordBatch| {
            let is_gone = |(time, cluster, volume, _)| {
                deleted_at.get(&hasher.hash_one((cluster, volume))).is_some_and(|&deleted| time <= deleted)
                    || self.clusters.iter().any(|gone| gone == cluster)
            };
            volume_changes(batch).map(|change| Some(!is_gone(change))).collect()
        };
        // All or nothing, since a volume whose deletion had gone first would seem to exist for ever.
        let before = writer.files.clone();
        writer.retain(files, &VOLUME_COLUMNS, stays).await.inspect_err(|_| writer.files = before)
    }
}
