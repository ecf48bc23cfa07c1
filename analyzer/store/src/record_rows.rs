//! Records on their way into the store. A thread compresses them while more arrive.

use std::collections::{BTreeMap, btree_map::Entry};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use arrow::array::{ArrayRef, BinaryBuilder, RecordBatch, StringBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use mountwatch_proto::Record;
use mountwatch_proto::view::{self, Body};
use prost::Message;

use super::new_file::{Encoded, NewFile};
use mountwatch_episodes::{Arrival, time};

/// Small enough to be compressed while it is still in the processor's cache.
const PART_BYTES: usize = 512 * 1024;
const PARTS_AHEAD: usize = 8;
/// Compressed, this is about a full file.
const FULL_BYTES: usize = 96 * 1024 * 1024;

enum Kind {
    Event,
    Log,
    Object,
    Rejected,
    Status,
    Carried,
}

/// Their partitions' names.
const KINDS: [&str; 6] = ["event", "log", "object", "rejected", "status", CARRIED];
pub(super) const CARRIED: &str = "carried";

type Columns = (StringBuilder, TimestampMicrosecondBuilder, BinaryBuilder);
/// By [`Kind`].
type Part = [Option<Columns>; KINDS.len()];

/// A file for each kind of record.
pub struct RecordFiles(pub(super) Vec<(&'static str, Encoded)>);

pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("cluster", DataType::Utf8, true),
        Field::new("time", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true),
        Field::new("record", DataType::Binary, true),
    ]))
}

#[derive(Default)]
pub struct RecordRows {
    part: Part,
    /// Started by the first full part. A quiet fleet never fills one between commits.
    compressor: Option<(mpsc::SyncSender<Part>, JoinHandle<Result<RecordFiles>>)>,
    count: usize,
    bytes: usize,
    bytes_handed_on: usize,
    clock: i64,
    /// How many were set aside.
    pub from_the_future: usize,
}

impl RecordRows {
    /// Takes a record as it arrived, unless it does not decode. An older collector may have left credentials in it.
    pub fn push_encoded(&mut self, cluster: &str, encoded: &[u8]) -> Result<()> {
        let record = view::Record::decode(encoded)?;
        match mountwatch_mask::record(&record, encoded) {
            Some(masked) => self.push_decoded(cluster, &view::Record::decode(&masked)?, &masked),
            None => self.push_decoded(cluster, &record, encoded),
        }
    }

    fn push_decoded(&mut self, cluster: &str, record: &view::Record, encoded: &[u8]) -> Result<()> {
        // The clock is read only for a record that is later than its last reading.
        if record.time_micros > self.clock {
            self.clock = time::now();
            let arrival = Arrival::at(self.clock);
            if !arrival.is_credible(record.time_micros) {
                self.push(cluster, &arrival.set_aside(&Record::decode(encoded)?));
                self.from_the_future += 1;
                return Ok(());
            }
        }
        let kind = match record.body {
            Some(Body::Event(_)) => Kind::Event,
            Some(Body::Log(_)) => Kind::Log,
            Some(Body::Object(_)) => Kind::Object,
            Some(Body::Rejected(_)) => Kind::Rejected,
            Some(Body::Carried(_)) => Kind::Carried,
            _ => Kind::Status,
        };
        let (clusters, times, records) = self.part[kind as usize].get_or_insert_with(|| {
            (StringBuilder::new(), TimestampMicrosecondBuilder::new(), BinaryBuilder::with_capacity(0, PART_BYTES))
        });
        clusters.append_value(cluster);
        times.append_option(time::is_plausible(record.time_micros).then_some(record.time_micros));
        records.append_value(encoded);
        self.count += 1;
        self.bytes += encoded.len() + cluster.len();
        if self.bytes - self.bytes_handed_on >= PART_BYTES {
            self.hand_on();
        }
        Ok(())
    }

    pub fn push(&mut self, cluster: &str, record: &Record) {
        self.push_encoded(cluster, &record.encode_to_vec()).expect("what was just encoded decodes");
    }

    fn hand_on(&mut self) {
        let (parts, _) = self.compressor.get_or_insert_with(|| {
            let (sender, receiver) = mpsc::sync_channel(PARTS_AHEAD);
            (sender, thread::spawn(|| compress(receiver)))
        });
        // If the thread has failed, `finish` says why.
        parts.send(std::mem::take(&mut self.part)).ok();
        self.bytes_handed_on = self.bytes;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether they are worth a commit without waiting for more.
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// Whether they are many enough not to make a small file.
    pub fn is_sizeable(&self) -> bool {
        self.bytes >= FULL_BYTES / 16
    }

    pub fn finish(self) -> Result<RecordFiles> {
        let Some((parts, thread)) = self.compressor else { return compress([self.part]) };
        parts.send(self.part).ok();
        drop(parts);
        thread.join().map_err(|_| anyhow!("compressing the records crashed"))?
    }
}

fn compress(parts: impl IntoIterator<Item = Part>) -> Result<RecordFiles> {
    let mut files = BTreeMap::new();
    for (kind, columns) in parts.into_iter().flat_map(|part| KINDS.into_iter().zip(part)) {
        let Some((mut clusters, mut times, mut records)) = columns else { continue };
        let columns: [ArrayRef; 3] =
            [Arc::new(clusters.finish()), Arc::new(times.finish().with_timezone("UTC")), Arc::new(records.finish())];
        let file = match files.entry(kind) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(NewFile::new(schema())?),
        };
        file.write(&RecordBatch::try_new(schema(), columns.into())?)?;
    }
    let finished = files.into_iter().filter_map(|(kind, file)| Some(file.finish().transpose()?.map(|it| (kind, it))));
    finished.collect::<Result<_>>().map(RecordFiles)
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use mountwatch_proto::{LogLine, record::Body};
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;

    #[test]
    fn records_of_many_parts_come_out_whole_and_in_order() {
        let line = |index| LogLine { message: format!("{index:01000}"), ..LogLine::default() };
        let sent: Vec<_> = (0..3 * PART_BYTES / 1000).map(|index| Record::new(1, Body::Log(line(index)))).collect();
        let mut rows = RecordRows::default();
        sent.iter().for_each(|record| rows.push("eu", record));
        assert!(rows.compressor.is_some());
        let [("log", file)] = &rows.finish().unwrap().0[..] else { panic!("one kind makes one file") };
        let batch = ParquetRecordBatchReader::try_new(file.bytes.clone(), sent.len()).unwrap().next().unwrap().unwrap();
        let stored = batch["record"].as_binary::<i32>().iter().map(|bytes| Record::decode(bytes.unwrap()).unwrap());
        assert_eq!(stored.collect::<Vec<_>>(), sent);
    }
}
