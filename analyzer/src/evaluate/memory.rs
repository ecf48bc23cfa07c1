//! Folds records with no store, for one-off reports and queries.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use mountwatch_proto::Record;
use prost::Message;

use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::{Arrival, FoldState, Rows, Table, time};
use mountwatch_query::{Batches, Data, Room, Snapshot};

const BATCH_BYTES: usize = 112 * 1024;

/// Records on their way to another thread. As one run of bytes, they are cheaper to pass than as many small strings.
pub(crate) struct EncodedRecords {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl Default for EncodedRecords {
    fn default() -> Self {
        // With room for the record that fills it.
        Self { bytes: Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 8), ranges: Vec::new() }
    }
}

impl EncodedRecords {
    pub(crate) fn push(&mut self, record: &Record) {
        let start = self.bytes.len();
        record.encode(&mut self.bytes).expect("a vector grows as needed");
        self.ranges.push(start..self.bytes.len());
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() >= BATCH_BYTES
    }
}

pub(crate) struct Fold(pub(crate) FoldState, Arrival);

impl Fold {
    pub(crate) fn new(rules: Arc<Rules>, at: Option<i64>) -> Self {
        Self(FoldState::new(rules, at), Arrival::within_a_day_of(time::now().max(at.unwrap_or(0))))
    }

    pub(crate) fn add(&self, cluster: &str, records: &EncodedRecords) -> Result<()> {
        Ok(self.0.add(records.ranges.iter().map(|range| (cluster, &records.bytes[range.clone()])), self.1)?)
    }

    /// Only with `keeps_objects` can risks and drains be judged, which takes a further pass over all objects.
    pub(crate) fn finish(mut self, keeps_objects: bool) -> Result<Snapshot> {
        let objects = if keeps_objects { self.0.objects()? } else { Vec::new() };
        let (room, mut tables) = (Arc::<Room>::default(), BTreeMap::<_, Batches>::new());
        let keep = |batches: &[(Table, RecordBatch)]| {
            let filled = batches.iter().filter(|(_, batch)| batch.num_rows() > 0);
            filled.map(|(table, batch)| Ok((*table, room.keep(batch.clone())?))).collect::<Result<Vec<_>>>()
        };
        let mut kept = self.0.finish(|rows| keep(&Rows::batches(&[rows])))?;
        for (_, batches) in self.0.take_shared_batches() {
            kept.push(keep(&batches)?);
        }
        for (cluster, objects) in &objects {
            kept.push(keep(&[(Table::Risks, objects.risks(cluster))])?);
        }
        kept.into_iter().flatten().for_each(|(table, batch)| tables.entry(table).or_default().0.push(batch));
        let tables = tables.into_iter().map(|(table, batches)| (table, Data::Local(Arc::new(batches)))).collect();
        let objects = Arc::new(objects.into_iter().collect());
        Ok(Snapshot { tables, objects, coverage: self.0.coverage(), ..Snapshot::default() })
    }
}
