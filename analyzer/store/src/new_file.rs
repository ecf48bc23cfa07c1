//! A Parquet file being written in memory.

use anyhow::Result;
use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::statistics;

pub(super) const FULL_FILE_BYTES: i64 = 16 * 1024 * 1024;
/// The least that a query reads or skips, and what a writer holds uncompressed.
const ROW_GROUP_ROWS: usize = 64 * 1024;
/// Nearly every value differs, so neither a dictionary nor bounds are of use.
const SCATTERED: [&str; 8] = ["id", "record", "row_hash", "pod", "claim", "volume", "handle", "episode"];
/// What people look up. Bloom filters let a query skip nearly all row groups that lack a name.
const LOOKED_UP: [&str; 4] = ["pod", "claim", "volume", "episode"];
const FALSE_HITS: f64 = 0.02;

pub(super) struct NewFile {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    rows: usize,
}

/// A file's content, and its Delta statistics.
#[derive(Clone)]
pub(super) struct Encoded {
    pub(super) bytes: Bytes,
    pub(super) statistics: String,
}

impl NewFile {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            // What is left after the encodings is mostly random ids, so higher levels save nothing.
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for field in schema.fields() {
            let column = || field.name().as_str().into();
            if let DataType::Timestamp(..) = field.data_type() {
                properties = properties
                    .set_column_dictionary_enabled(column(), false)
                    .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            } else if SCATTERED.contains(&field.name().as_str()) {
                properties = properties
                    .set_column_dictionary_enabled(column(), false)
                    .set_column_statistics_enabled(column(), EnabledStatistics::None);
            }
            if LOOKED_UP.contains(&field.name().as_str()) {
                properties = properties.set_column_bloom_filter_fpp(column(), FALSE_HITS);
            }
        }
        Ok(Self {
            writer: ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?,
            schema,
            rows: 0,
        })
    }

    /// Rows that an earlier release wrote get nulls in the columns that were added since.
    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let added = self.schema.fields().iter().skip(batch.num_columns());
        let nulls = added.map(|field| new_null_array(field.data_type(), batch.num_rows()));
        let columns = batch.columns().iter().cloned().chain(nulls).collect();
        Ok(self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns)?)?)
    }

    pub(super) fn is_full(&self) -> bool {
        self.writer.bytes_written() as i64 >= FULL_FILE_BYTES
    }

    /// `None` if it has no rows.
    pub(super) fn finish(mut self) -> Result<Option<Encoded>> {
        let metadata = self.writer.finish()?;
        let bytes = Bytes::from(std::mem::take(self.writer.inner_mut()));
        let statistics = statistics::to_json(&bytes, &metadata, &self.schema)?;
        Ok((self.rows > 0).then_some(Encoded { bytes, statistics }))
    }
}
