//! The raw records, partitioned by the day of ingest and by kind.
//!
//! Each is kept as the protobuf that arrived, so that fields which only a newer collector knows survive.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::arrow::array::{
    ArrayBuilder, AsArray, BinaryBuilder, RecordBatch, StringBuilder, TimestampMicrosecondBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use deltalake_core::kernel::Add;
use mountwatch_proto::{Record, record::Body};
use prost::Message;
use rayon::prelude::*;

use super::Store;
use super::delta::{Commit, Delta};
use super::parquet::NewFile;
use crate::fold::Ledger;
use crate::time::{self, DAY};

const TABLE: &str = "records";

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("cluster", DataType::Utf8, true),
        Field::new("time", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true),
        Field::new("record", DataType::Binary, true),
    ]))
}

/// Records on their way into the store.
#[derive(Default)]
pub(crate) struct RecordRows {
    by_kind: BTreeMap<&'static str, (StringBuilder, TimestampMicrosecondBuilder, BinaryBuilder)>,
    bytes: usize,
}

impl RecordRows {
    /// `encoded` is `record` as it arrived.
    pub(crate) fn push_encoded(&mut self, cluster: &str, record: &Record, encoded: &[u8]) {
        let kind = match record.body {
            Some(Body::Event(_)) => "event",
            Some(Body::Log(_)) => "log",
            Some(Body::Object(_)) => "object",
            Some(Body::Rejected(_)) => "rejected",
            _ => "status",
        };
        let (clusters, times, records) = self.by_kind.entry(kind).or_default();
        clusters.append_value(cluster);
        times.append_option(time::is_plausible(record.time_micros).then_some(record.time_micros));
        records.append_value(encoded);
        self.bytes += encoded.len() + cluster.len();
    }

    pub(crate) fn push(&mut self, cluster: &str, record: &Record) {
        self.push_encoded(cluster, record, &record.encode_to_vec());
    }

    pub(crate) fn len(&self) -> usize {
        self.by_kind.values().map(|(clusters, ..)| clusters.len()).sum()
    }

    /// Whether they are worth a commit without waiting for more.
    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= 48 * 1024 * 1024
    }

    pub(crate) fn finish(self) -> Result<Vec<(&'static str, RecordBatch)>> {
        let batches = self.by_kind.into_iter().map(|(kind, (mut clusters, mut times, mut records))| {
            let columns = vec![
                Arc::new(clusters.finish()) as _,
                Arc::new(times.finish().with_timezone("UTC")) as _,
                Arc::new(records.finish()) as _,
            ];
            Ok((kind, RecordBatch::try_new(schema(), columns)?))
        });
        batches.collect()
    }
}

pub(crate) struct RecordFile(Add);

pub(crate) struct Records(Delta);

impl Records {
    pub(crate) async fn open(store: &Store) -> Result<Option<Self>> {
        Ok(Delta::open(store, TABLE, schema()).await?.map(Self))
    }

    pub(crate) async fn open_or_create(store: &Store) -> Result<Self> {
        Delta::open_or_create(store, TABLE, schema(), &["day", "kind"]).await.map(Self)
    }

    /// Differs for every store, even one made anew in the same place.
    pub(crate) fn id(&self) -> Result<String> {
        self.0.id()
    }

    pub(crate) fn version(&self) -> u64 {
        self.0.version()
    }

    /// If this fails it may still have landed. Appending the same again is harmless.
    pub(crate) async fn append(&mut self, batches: &[(&'static str, RecordBatch)], ingested_at: i64) -> Result<()> {
        let encode = |(kind, batch): &(&'static str, RecordBatch)| {
            let mut file = NewFile::new(schema())?;
            file.write(batch)?;
            // Names begin with the time so that a replay reads in the order of arrival.
            Ok((file.finish()?, format!("day={}/kind={kind}/{ingested_at}", day_name(ingested_at))))
        };
        let mut added = Vec::new();
        for (file, prefix) in batches.par_iter().map(encode).collect::<Result<Vec<_>>>()? {
            added.extend(self.0.put(file, &prefix).await?);
        }
        self.0.refresh().await?;
        self.0.commit(added, Vec::new(), Commit::Shared).await
    }

    /// Moves on to the newest version, and returns the files with records that `version` lacked.
    pub(crate) async fn files_since(&mut self, version: Option<u64>) -> Result<Vec<RecordFile>> {
        self.0.refresh().await?;
        let files = match version {
            Some(version) => self.0.added_since(version).await?,
            None => self.0.files()?,
        };
        Ok(files.into_iter().map(RecordFile).collect())
    }

    pub(crate) fn bytes(&self) -> Result<i64> {
        Ok(self.0.files()?.iter().map(|file| file.size).sum())
    }

    /// Adds the file's records to the ledger, on all cores.
    pub(crate) async fn read_into(&self, file: &RecordFile, ledger: &Ledger) -> Result<()> {
        self.0.read(&file.0, &["cluster", "record"]).await?.par_bridge().try_for_each(|batch| {
            let batch = batch?;
            let clusters = batch.column(0).as_string_opt::<i32>().context("records.cluster is not text")?;
            let encoded = batch.column(1).as_binary_opt::<i32>().context("records.record is not binary")?;
            let rows = clusters.iter().zip(encoded);
            ledger.add(
                rows.map(|(cluster, bytes)| Ok((cluster.unwrap_or(""), Record::decode(bytes.unwrap_or_default())?))),
            )
        })
    }

    /// Merges small files. Only files in the version last read are touched, so the caller misses none.
    pub(crate) async fn compact(&mut self) -> Result<()> {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for files in Delta::mergeable(&self.0.files()?, |file| Some(file.path.rsplit_once('/')?.0)) {
            let prefix = files[0].path.rsplit_once('-').context("unexpected file name")?.0;
            added.extend(self.0.merge(&files, prefix).await?);
            removed.extend(files);
        }
        self.0.commit(added, removed, Commit::Compaction).await
    }

    fn ingested_before(&self, time: i64) -> Result<Vec<Add>> {
        let first_kept = day_name(time);
        let is_old = |file: &Add| {
            file.partition_values.get("day").is_some_and(|day| day.as_ref().is_some_and(|day| *day < first_kept))
        };
        Ok(self.0.files()?.into_iter().filter(is_old).collect())
    }

    /// The start of the day that holds `time`, if any record was ingested before it.
    pub(crate) fn expiry_for(&self, time: i64) -> Result<Option<i64>> {
        Ok((!self.ingested_before(time)?.is_empty()).then_some(time / DAY * DAY))
    }

    pub(crate) async fn expire(&mut self, before: i64) -> Result<()> {
        self.0.commit(Vec::new(), self.ingested_before(before)?, Commit::Shared).await
    }

    pub(crate) async fn clean(&mut self) -> Result<()> {
        self.0.clean().await
    }
}

fn day_name(time: i64) -> String {
    time::timestamp(time).strftime("%F").to_string()
}
