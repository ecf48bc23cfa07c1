//! A table that has no store: in memory up to a limit, and in a temporary file beyond it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;

use mountwatch_episodes::spill::{Chunk, Spill};

const BYTES_IN_MEMORY: usize = 64 * 1024 * 1024;

#[derive(Debug, Default)]
pub struct Batches {
    in_memory: Vec<RecordBatch>,
    spilled: Vec<Chunk>,
    spill: Spill,
    bytes: usize,
    pub(super) rows: usize,
}

impl Batches {
    pub fn push(&mut self, batch: RecordBatch) -> anyhow::Result<()> {
        (self.rows, self.bytes) = (self.rows + batch.num_rows(), self.bytes + batch.get_array_memory_size());
        if self.bytes <= BYTES_IN_MEMORY {
            self.in_memory.push(batch);
            return Ok(());
        }
        self.spilled
            .push(self.spill.write(|bytes| Ok(StreamWriter::try_new(bytes, batch.schema_ref())?.write(&batch)?))?);
        self.spill.flush()
    }

    fn read(&self, chunk: Chunk) -> Result<RecordBatch> {
        let bytes = self.spill.read(chunk).map_err(|error| exec_datafusion_err!("{error:#}"))?;
        let batch = StreamReader::try_new(&bytes[..], None)?.next();
        Ok(batch.ok_or_else(|| exec_datafusion_err!("a temporary file was cut short"))??)
    }

    pub(super) fn provider(self: &Arc<Self>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        Ok(match self.spilled.is_empty() {
            true => Arc::new(MemTable::try_new(schema, vec![self.in_memory.clone()])?),
            false => Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(Replay(self.clone(), schema))])?),
        })
    }
}

#[derive(Debug)]
struct Replay(Arc<Batches>, SchemaRef);

impl PartitionStream for Replay {
    fn schema(&self) -> &SchemaRef {
        &self.1
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let owner = self.0.clone();
        let spilled = self.0.spilled.clone().into_iter().map(move |chunk| owner.read(chunk));
        let all = self.0.in_memory.clone().into_iter().map(Ok).chain(spilled);
        Box::pin(RecordBatchStreamAdapter::new(self.1.clone(), futures::stream::iter(all)))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringArray;
    use datafusion::prelude::SessionContext;

    use super::*;

    #[tokio::test]
    async fn rows_beyond_the_limit_come_back_whole() {
        let batch = |text: &str| RecordBatch::try_from_iter([("text", Arc::new(StringArray::from(vec![text])) as _)]);
        let (mut batches, all) = (Batches::default(), ["a", "b", "c"].map(|text| batch(text).unwrap()));
        batches.bytes = BYTES_IN_MEMORY - all[0].get_array_memory_size();
        all.iter().for_each(|batch| batches.push(batch.clone()).unwrap());
        assert_eq!(batches.spilled.len(), 2);
        let table = Arc::new(batches).provider(all[0].schema()).unwrap();
        assert_eq!(SessionContext::new().read_table(table).unwrap().collect().await.unwrap(), all);
    }
}
