use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::error::Result;
use object_store::ObjectStore;
use url::Url;

use super::Finding;
use crate::fold::{Coverage, Table};

/// The derived tables at one moment.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub(crate) tables: BTreeMap<Table, Data>,
    pub(crate) coverage: Coverage,
    /// Where the tables' files are.
    pub(crate) objects: Option<(Url, Arc<dyn ObjectStore>)>,
    /// The evaluator's findings, which spare a query from running the detectors.
    pub(crate) findings: Option<Vec<Finding>>,
}

#[derive(Clone)]
pub(crate) enum Data {
    Memory(Vec<RecordBatch>),
    /// Exactly these files, never a folder's listing.
    Files(Vec<Url>),
}

impl Snapshot {
    pub(super) fn is_small(&self) -> bool {
        let is_small = |data: &Data| matches!(data, Data::Memory(batches) if batches.iter().map(RecordBatch::num_rows).sum::<usize>() < 50_000);
        self.tables.values().all(is_small)
    }

    pub(super) fn provider(&self, table: Table) -> Result<Arc<dyn TableProvider>> {
        Ok(match self.tables.get(&table) {
            Some(Data::Files(urls)) if !urls.is_empty() => {
                let paths =
                    urls.iter().map(|url| ListingTableUrl::try_new(url.clone(), None)).collect::<Result<_>>()?;
                let options = ListingOptions::new(Arc::new(ParquetFormat::default().with_force_view_types(false)));
                Arc::new(ListingTable::try_new(
                    ListingTableConfig::new_with_multi_paths(paths)
                        .with_listing_options(options)
                        .with_schema(table.schema()),
                )?)
            }
            Some(Data::Memory(batches)) => Arc::new(MemTable::try_new(table.schema(), vec![batches.clone()])?),
            _ => Arc::new(MemTable::try_new(table.schema(), vec![Vec::new()])?),
        })
    }
}
