//! A table in a store. A scan opens only the files whose bounds let it match, and asks the store nothing else.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::pruning::PrunableStatistics;
use datafusion::datasource::TableType;
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::logical_expr::TableProviderFilterPushDown;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::prelude::Expr;
use mountwatch_store::{StoredFile, VerifiedFiles};

/// Exactly these files, never a folder's listing.
#[derive(Debug)]
pub(super) struct FileTable {
    pub(super) schema: SchemaRef,
    pub(super) files: Vec<StoredFile>,
}

impl FileTable {
    pub(super) fn that_may_match(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<&StoredFile>> {
        let Some(filter) = conjunction(filters.iter().cloned()).filter(|_| !self.files.is_empty()) else {
            return Ok(self.files.iter().collect());
        };
        let filter = state.create_physical_expr(filter, &DFSchema::try_from(self.schema.clone())?)?;
        let bounds = self.files.iter().map(|it| super::bounds::statistics(&it.bounds, &self.schema).map(Arc::new));
        let bounds = PrunableStatistics::new(bounds.collect::<Result<_>>()?, self.schema.clone());
        let verdicts = match PruningPredicateBuilder::new().with_file_schema(self.schema.clone()).build(filter) {
            Some(predicate) => predicate.prune(&bounds)?,
            None => vec![true; self.files.len()],
        };
        Ok(self.files.iter().zip(verdicts).filter_map(|(file, may_match)| may_match.then_some(file)).collect())
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        // A subquery cannot be run from here, and a volatile filter must run only once.
        let verdict = |filter: &&Expr| {
            let has_subquery = datafusion::common::tree_node::TreeNode::exists(*filter, |it| {
                Ok(matches!(it, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
            })?;
            Ok(match has_subquery || filter.is_volatile() {
                true => TableProviderFilterPushDown::Unsupported,
                false => TableProviderFilterPushDown::Inexact,
            })
        };
        filters.iter().map(verdict).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut listed, mut files, mut store) = (Vec::new(), HashMap::new(), None);
        for file in self.that_may_match(state, filters)? {
            let url = ListingTableUrl::try_new(file.url.clone(), None)?;
            listed.push_mut(PartitionedFile::new("", file.bytes)).object_meta.location = url.prefix().clone();
            files.insert(url.prefix().clone(), file.clone());
            store = Some(url.object_store());
        }
        let Some(store) = store else {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(&self.schema, projection)?)));
        };
        let verified = Arc::new(VerifiedFiles::new(state.runtime_env().object_store(&store)?, files));
        let footers = state.runtime_env().cache_manager.get_file_metadata_cache();
        let options = state.default_table_options().parquet;
        let mut source = ParquetSource::new(self.schema.clone())
            .with_table_parquet_options(options.clone())
            .with_parquet_file_reader_factory(Arc::new(CachedParquetFileReaderFactory::new(verified, footers)));
        if let Some(bytes) = options.global.metadata_size_hint {
            source = source.with_metadata_size_hint(bytes);
        }
        let scan = FileScanConfigBuilder::new(store, Arc::new(source))
            .with_file_groups(FileGroup::new(listed).split_files(state.config().target_partitions()))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
