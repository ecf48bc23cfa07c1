//! A table that has no store: in memory up to a limit, and in a temporary file beyond it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, NullArray, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{exec_datafusion_err, project_schema};
use datafusion::datasource::{MemTable, TableType};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::prelude::Expr;

use mountwatch_episodes::spill::{Chunk, Spill};

const BYTES_IN_MEMORY: usize = 16 * 1024 * 1024;

/// Where the batches of several tables are put, from any thread.
#[derive(Debug, Default)]
pub struct Room {
    bytes: AtomicUsize,
    spill: RwLock<Spill>,
}

#[derive(Clone, Debug)]
pub struct Kept {
    rows: usize,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    InMemory(RecordBatch),
    Spilled(Arc<Room>, Chunk),
}

impl Room {
    pub fn keep(self: &Arc<Self>, batch: RecordBatch) -> anyhow::Result<Kept> {
        let (rows, size) = (batch.num_rows(), batch.get_array_memory_size());
        if self.bytes.fetch_add(size, Ordering::Relaxed) + size <= BYTES_IN_MEMORY {
            return Ok(Kept { rows, place: Place::InMemory(batch) });
        }
        // A log leaves half of the columns empty, and those would still take four or eight bytes a row.
        let thinned = |column: &ArrayRef| match column.null_count() == rows {
            true => ("", Arc::new(NullArray::new(rows)) as ArrayRef),
            false => ("", column.clone()),
        };
        let (batch, mut bytes) =
            (RecordBatch::try_from_iter(batch.columns().iter().map(thinned))?, Vec::with_capacity(size));
        StreamWriter::try_new(&mut bytes, batch.schema_ref())?.write(&batch)?;
        let chunk = self.spill.write().unwrap_or_else(PoisonError::into_inner).write_now(&bytes)?;
        Ok(Kept { rows, place: Place::Spilled(self.clone(), chunk) })
    }
}

impl Kept {
    /// `schema` is that of these columns.
    fn read(&self, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let (room, chunk) = match &self.place {
            Place::InMemory(batch) => return Ok(batch.project(columns)?),
            Place::Spilled(room, chunk) => (room, *chunk),
        };
        let bytes = room.spill.read().unwrap_or_else(PoisonError::into_inner).read(chunk);
        let bytes = bytes.map_err(|error| exec_datafusion_err!("{error:#}"))?;
        let batch = StreamReader::try_new(&bytes[..], Some(columns.to_vec()))?.next();
        let batch = batch.ok_or_else(|| exec_datafusion_err!("a temporary file was cut short"))??;
        let restored = |(column, field): (&ArrayRef, &FieldRef)| match column.data_type() {
            DataType::Null => new_null_array(field.data_type(), self.rows),
            _ => column.clone(),
        };
        let columns = batch.columns().iter().zip(schema.fields()).map(restored).collect();
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(self.rows)),
        )?)
    }
}

#[derive(Debug, Default)]
pub struct Batches(pub Vec<Kept>);

impl Batches {
    pub(super) fn rows(&self) -> usize {
        self.0.iter().map(|it| it.rows).sum()
    }

    pub(super) fn provider(self: &Arc<Self>, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        let in_memory = |kept: &Kept| if let Place::InMemory(batch) = &kept.place { Some(batch.clone()) } else { None };
        Ok(match self.0.iter().map(in_memory).collect() {
            Some(all) => Arc::new(MemTable::try_new(schema, vec![all])?),
            None => Arc::new(SpilledTable(self.clone(), schema)),
        })
    }
}

#[derive(Debug)]
struct SpilledTable(Arc<Batches>, SchemaRef);

#[async_trait]
impl TableProvider for SpilledTable {
    fn schema(&self) -> SchemaRef {
        self.1.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (all, schema) = (&self.0.0, project_schema(&self.1, projection)?);
        let columns = projection.cloned().unwrap_or_else(|| (0..self.1.fields().len()).collect());
        let replay = |part: &[Kept]| {
            Arc::new(Replay { batches: part.to_vec(), columns: columns.clone(), schema: schema.clone() }) as _
        };
        let partitions = all.chunks(all.len().div_ceil(state.config().target_partitions())).map(replay).collect();
        Ok(Arc::new(StreamingTableExec::try_new(schema.clone(), partitions, None, [], false, limit)?))
    }
}

#[derive(Clone, Debug)]
struct Replay {
    batches: Vec<Kept>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl PartitionStream for Replay {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { batches, columns, schema } = self.clone();
        let all = batches.into_iter().map(move |kept| kept.read(&columns, &schema));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(all)))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringArray;
    use datafusion::prelude::{SessionConfig, SessionContext};

    use super::*;

    #[tokio::test]
    async fn rows_beyond_the_limit_come_back_in_whichever_columns_are_asked_for() {
        let column = |text: Option<&str>| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let batch = |[one, other]: [_; 2]| {
            RecordBatch::try_from_iter_with_nullable([("one", column(one), true), ("other", column(other), true)])
                .unwrap()
        };
        let all = [[Some("a"), Some("b")], [None, Some("c")], [Some("d"), None]].map(batch);
        let room =
            Arc::new(Room { bytes: (BYTES_IN_MEMORY - all[0].get_array_memory_size()).into(), ..Room::default() });
        let batches = Batches(all.iter().map(|batch| room.keep(batch.clone()).unwrap()).collect());
        assert_eq!(batches.0.iter().filter(|it| matches!(it.place, Place::Spilled(..))).count(), 2);
        let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        let table = context.read_table(Arc::new(batches).provider(all[0].schema()).unwrap()).unwrap();
        assert_eq!(table.clone().collect().await.unwrap(), all);
        let other = table.clone().select_columns(&["other"]).unwrap().collect().await.unwrap();
        assert_eq!(other, all.map(|batch| batch.project(&[1]).unwrap()));
        assert_eq!(table.count().await.unwrap(), 3);
    }
}
