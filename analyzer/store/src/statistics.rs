//! The bounds that the Delta log keeps for each file, by which queries skip it unread.

use anyhow::Result;
use arrow::datatypes::{DataType, SchemaRef};
use deltalake_core::kernel::Add;
use mountwatch_episodes::time;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::checksums::Checksums;

/// Besides times, the columns by which files differ.
const TELLING: [&str; 6] = ["operation", "state", "failures", "cause", "source", "outcome"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bounds {
    pub num_records: Option<i64>,
    pub min_values: Map<String, Value>,
    pub max_values: Map<String, Value>,
    pub null_count: Map<String, Value>,
    /// Our own addition, which other readers ignore.
    pub(super) block_checksums: Checksums,
}

impl Bounds {
    pub(super) fn of(file: &Add) -> Result<Self> {
        Ok(file.stats.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// Such a file has no checksums, and may hold credentials which that release did not mask.
    pub(super) fn are_of_earlier_release(&self) -> bool {
        self.block_checksums.is_empty()
    }

    /// No time in the column is earlier.
    pub(super) fn earliest(&self, column: &str) -> i64 {
        time_in(&self.min_values, column).unwrap_or(i64::MIN)
    }

    /// No time in the column is later.
    pub(super) fn latest(&self, column: &str) -> i64 {
        time_in(&self.max_values, column).unwrap_or(i64::MAX)
    }
}

fn time_in(values: &Map<String, Value>, column: &str) -> Option<i64> {
    Some(chrono::DateTime::parse_from_rfc3339(values.get(column)?.as_str()?).ok()?.timestamp_micros())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Bound<'a> {
    Number(i64),
    Text(&'a [u8]),
}

/// `None` if the column has only nulls.
fn range(statistics: &Statistics) -> Option<(Bound<'_>, Bound<'_>)> {
    match statistics {
        Statistics::Int64(it) => Some((Bound::Number(*it.min_opt()?), Bound::Number(*it.max_opt()?))),
        other => Some((Bound::Text(other.min_bytes_opt()?), Bound::Text(other.max_bytes_opt()?))),
    }
}

pub(super) fn to_json(file: &[u8], metadata: &ParquetMetaData, schema: &SchemaRef) -> Result<String> {
    let mut bounds = Bounds {
        num_records: Some(metadata.file_metadata().num_rows()),
        block_checksums: Checksums::of(file),
        ..Bounds::default()
    };
    for (index, field) in schema.fields().iter().enumerate() {
        let is_time = matches!(field.data_type(), DataType::Timestamp(..));
        if !is_time && !TELLING.contains(&field.name().as_str()) {
            continue;
        }
        let groups = || metadata.row_groups().iter().filter_map(|group| group.column(index).statistics());
        // Delta keeps times to the millisecond, so an upper bound is rounded up.
        let logged = |bound, round_up: i64| {
            let value = match bound {
                Bound::Number(micros) if is_time => {
                    format!("{:.3}", time::timestamp((micros + round_up).div_euclid(1000) * 1000)).into()
                }
                Bound::Number(number) => number.into(),
                Bound::Text(text) => String::from_utf8_lossy(text).into(),
            };
            (field.name().clone(), value)
        };
        bounds.min_values.extend(groups().filter_map(range).map(|it| it.0).min().map(|least| logged(least, 0)));
        bounds.max_values.extend(groups().filter_map(range).map(|it| it.1).max().map(|most| logged(most, 999)));
        let nulls: Option<u64> = groups().map(Statistics::null_count_opt).sum();
        bounds.null_count.extend(nulls.map(|count| (field.name().clone(), count.into())));
    }
    Ok(serde_json::to_string(&bounds)?)
}
