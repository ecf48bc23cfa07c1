//! The bounds that the Delta log keeps for each file, by which queries skip it unread.

use anyhow::Result;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::file::metadata::ParquetMetaData;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::time;

/// Besides times, the columns by which files differ.
const TELLING: [&str; 5] = ["operation", "state", "failures", "cause", "source"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Logged {
    num_records: i64,
    min_values: Map<String, Value>,
    max_values: Map<String, Value>,
    null_count: Map<String, Value>,
}

pub(super) fn to_json(metadata: &ParquetMetaData, schema: &SchemaRef) -> Result<String> {
    let mut logged = Logged { num_records: metadata.file_metadata().num_rows(), ..Logged::default() };
    let columns = DFParquetMetadata::statistics_from_parquet_metadata(metadata, schema)?.column_statistics;
    for (field, column) in schema.fields().iter().zip(columns) {
        if matches!(field.data_type(), DataType::Timestamp(..)) || TELLING.contains(&field.name().as_str()) {
            let named = |value| (field.name().clone(), value);
            logged.min_values.extend(column.min_value.get_value().and_then(|it| bound(it, 0)).map(named));
            logged.max_values.extend(column.max_value.get_value().and_then(|it| bound(it, 999)).map(named));
            logged.null_count.extend(column.null_count.get_value().map(|&count| named(count.into())));
        }
    }
    Ok(serde_json::to_string(&logged)?)
}

/// Delta keeps times to the millisecond, so an upper bound is rounded up.
fn bound(value: &ScalarValue, round_up: i64) -> Option<Value> {
    match value {
        ScalarValue::TimestampMicrosecond(micros, _) => {
            Some(format!("{:.3}", time::timestamp(((*micros)? + round_up).div_euclid(1000) * 1000)).into())
        }
        ScalarValue::Int64(number) => number.map(Value::from),
        ScalarValue::Utf8(text) => text.as_deref().map(Value::from),
        _ => None,
    }
}

/// A bound that the log lacks is null, which rules nothing out.
pub(super) fn from_json(json: Option<&str>, schema: &Schema) -> Result<Statistics> {
    let mut statistics = Statistics::new_unknown(schema);
    let logged: Logged = json.map(serde_json::from_str).transpose()?.unwrap_or_default();
    statistics.num_rows = json.map_or(Precision::Absent, |_| Precision::Exact(logged.num_records as usize));
    for (field, column) in schema.fields().iter().zip(&mut statistics.column_statistics) {
        let read = |bounds: &Map<String, Value>| match bounds.get(field.name()) {
            Some(Value::String(text)) => ScalarValue::try_from_string(text.clone(), field.data_type()),
            Some(Value::Number(number)) => ScalarValue::try_from_string(number.to_string(), field.data_type()),
            _ => ScalarValue::try_from(field.data_type()),
        };
        column.min_value = Precision::Exact(read(&logged.min_values)?);
        column.max_value = Precision::Exact(read(&logged.max_values)?);
        let nulls = logged.null_count.get(field.name()).and_then(Value::as_u64);
        column.null_count = nulls.map_or(Precision::Absent, |count| Precision::Exact(count as usize));
    }
    Ok(statistics)
}
