//! The bounds that the Delta log keeps for a file, as the engine wants them.

use datafusion::arrow::datatypes::Schema;
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::error::Result;
use mountwatch_store::Bounds;
use serde_json::{Map, Value};

/// A bound that the log lacks is null, which rules nothing out.
pub(super) fn statistics(logged: &Bounds, schema: &Schema) -> Result<Statistics> {
    let mut statistics = Statistics::new_unknown(schema);
    statistics.num_rows = logged.num_records.map_or(Precision::Absent, |rows| Precision::Exact(rows as usize));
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
