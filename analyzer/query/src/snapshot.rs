use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::error::Result;
use object_store::ObjectStore;
use url::Url;

use super::files::FileTable;
use super::{Batches, Finding};
use mountwatch_episodes::{Coverage, Table};
use mountwatch_store::StoredFile;

/// The derived tables at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub tables: BTreeMap<Table, Data>,
    pub coverage: Coverage,
    /// Where the tables' files are.
    pub objects: Option<(Url, Arc<dyn ObjectStore>)>,
    /// The evaluator's findings, which spare a query from running the detectors.
    pub findings: Option<Vec<Finding>>,
    /// Likewise, the rows of the `upgrades` view.
    pub upgrades: Option<RecordBatch>,
}

#[derive(Clone)]
pub enum Data {
    Local(Arc<Batches>),
    Files(Vec<StoredFile>),
}

impl Snapshot {
    pub(super) fn is_small(&self) -> bool {
        self.tables.values().all(|data| match data {
            Data::Local(batches) => batches.rows < 200_000,
            Data::Files(files) => files.iter().map(|file| file.bytes).sum::<u64>() < 1024 * 1024,
        })
    }

    /// The table with its text as string views if it is in files. They group a third faster, but hold on to whole
    /// pages of the file, so a query should cast those that it keeps.
    pub(super) fn provider_for_grouping(&self, table: Table) -> Result<Arc<dyn TableProvider>> {
        let Some(Data::Files(files)) = self.tables.get(&table) else { return self.provider(table) };
        Ok(Arc::new(FileTable { schema: Arc::new(transform_schema_to_view(&table.schema())), files: files.clone() }))
    }

    pub(super) fn provider(&self, table: Table) -> Result<Arc<dyn TableProvider>> {
        match self.tables.get(&table) {
            Some(Data::Files(files)) => Ok(Arc::new(FileTable { schema: table.schema(), files: files.clone() })),
            Some(Data::Local(batches)) => batches.provider(table.schema()),
            None => Arc::<Batches>::default().provider(table.schema()),
        }
    }
}
