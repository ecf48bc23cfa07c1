//! Masks the credentials that an earlier release let into the store.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Context;
use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use mountwatch_proto::view;

use super::error::Result;

/// The columns of `episodes` that can quote a message.
const QUOTING: [&str; 4] = ["message", "evidence", "signature", "note"];

pub(super) fn records(batch: RecordBatch) -> Result<RecordBatch> {
    let encoded = batch["record"].as_binary_opt::<i32>().context("records.record is not binary")?;
    let masked =
        |bytes| Ok(mountwatch_mask::record(&view::Record::decode(bytes)?, bytes).map_or(Cow::from(bytes), Cow::from));
    let column: BinaryArray = encoded.iter().map(|bytes| bytes.map(masked).transpose()).collect::<Result<_>>()?;
    with_column(&batch, "record", Arc::new(column))
}

pub(super) fn episodes(mut batch: RecordBatch) -> Result<RecordBatch> {
    for name in QUOTING {
        let texts = batch[name].as_string::<i32>().iter();
        let column: StringArray = texts.map(|text| text.map(mountwatch_mask::text)).collect();
        batch = with_column(&batch, name, Arc::new(column))?;
    }
    Ok(batch)
}

pub(super) fn with_column(batch: &RecordBatch, name: &str, column: ArrayRef) -> Result<RecordBatch> {
    let mut columns = batch.columns().to_vec();
    columns[batch.schema().index_of(name)?] = column;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}
