//! Runs a query on a Ballista cluster that knows nothing of mountwatch.
//!
//! Each largest part of the plan that needs only Parquet files and the executors' functions becomes a job
//! on the cluster. What is left runs here, on those jobs' results.

use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::BallistaLogicalExtensionCodec;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{DataFrame, Expr, SessionConfig, ident};
use datafusion_proto::protobuf::LogicalPlanNode;
use url::Url;

use super::files::FileTable;

/// The same query, with its work on the cluster of `scheduler`.
pub(super) fn distribute(frame: DataFrame, scheduler: &Url) -> Result<DataFrame> {
    let (mut state, plan) = frame.into_parts();
    // Ballista runs a scalar subquery only as a join.
    state.config_mut().options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    // An executor lacks DataFusion's array functions, as well as mountwatch's own.
    let on_executors = BallistaFunctionRegistry::default();
    let plan = state.optimize(&plan)?.transform_down_with_subqueries(|part| {
        if !can_travel(&part, &on_executors)? || !part.exists(|node| Ok(matches!(node, LogicalPlan::TableScan(_))))? {
            return Ok(Transformed::no(part));
        }
        Ok(Transformed::new(as_job(part, &state, scheduler)?, true, TreeNodeRecursion::Jump))
    })?;
    let mut config = SessionConfig::new_with_ballista().with_ballista_job_name("mountwatch sql");
    // A new default catalog would replace the session's, whose views `findings` and `upgrades` look up as they run.
    config.options_mut().catalog.create_default_catalog_and_schema = false;
    config.options_mut().execution.time_zone = state.config_options().execution.time_zone.clone();
    // A job's rows may be sorted, and spreading them over cores would undo that.
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    let client = SessionStateBuilder::new_from_existing(state).with_config(config).with_optimizer_rules(Vec::new());
    Ok(DataFrame::new(client.build(), plan.data))
}

fn files_of<T>(scan: &TableScan, read: impl FnOnce(&FileTable) -> T) -> Option<T> {
    source_as_provider(&scan.source).ok()?.downcast_ref().map(read)
}

fn can_travel(plan: &LogicalPlan, on_executors: &BallistaFunctionRegistry) -> Result<bool> {
    let is_local = |expression: &Expr| {
        Ok(match expression {
            Expr::ScalarFunction(call) => !on_executors.scalar_functions.contains_key(call.name()),
            Expr::AggregateFunction(call) => !on_executors.aggregate_functions.contains_key(call.func.name()),
            Expr::WindowFunction(call) => {
                let name = call.fun.name();
                !on_executors.window_functions.contains_key(name)
                    && !on_executors.aggregate_functions.contains_key(name)
            }
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..) => true,
            _ => false,
        })
    };
    let stays = plan.exists(|node| match node {
        LogicalPlan::TableScan(scan) if files_of(scan, |table| table.files.is_empty()) != Some(false) => Ok(true),
        // It would arrive without its columns.
        LogicalPlan::EmptyRelation(_) => Ok(true),
        LogicalPlan::Explain(_)
        | LogicalPlan::Analyze(_)
        | LogicalPlan::RecursiveQuery(_)
        | LogicalPlan::Subquery(_) => Ok(true),
        _ => node.expressions().iter().try_fold(false, |found, it| Ok(found || it.exists(is_local)?)),
    })?;
    // Rows with no columns, as under `count(*)`, cannot be sent.
    Ok(!stays && !plan.schema().fields().is_empty())
}

/// A plan with the same columns, which reads the result of running `part` on the cluster.
fn as_job(part: LogicalPlan, state: &SessionState, scheduler: &Url) -> Result<LogicalPlan> {
    let (columns, numbered) = (part.schema().columns(), |index: usize| format!("column{index}"));
    let part = part.transform_up(|node| match node {
        LogicalPlan::TableScan(scan) => as_listing(scan, state).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    })?;
    // A table's columns must differ in name, where a plan's may differ by their tables alone.
    let sent = columns.iter().enumerate().map(|(index, column)| Expr::from(column.clone()).alias(numbered(index)));
    let plan = LogicalPlanBuilder::from(part.data).project(sent)?.build()?;
    let received =
        columns.into_iter().enumerate().map(|(index, it)| ident(numbered(index)).alias_qualified(it.relation, it.name));
    let job = Job { plan, scheduler: scheduler.clone() };
    LogicalPlanBuilder::scan("ballista", provider_as_source(Arc::new(job)), None)?.project(received)?.build()
}

/// The scan, of the only kind of table that any cluster can decode.
fn as_listing(scan: TableScan, state: &SessionState) -> Result<LogicalPlan> {
    let filters = datafusion::logical_expr::expr_rewriter::unnormalize_cols(scan.filters.clone());
    let urls = files_of(&scan, |table| {
        let mut files = table.that_may_match(state, &filters)?;
        // A listing needs a file. The filter above it keeps none of that one's rows.
        files.extend(table.files.first().filter(|_| files.is_empty()));
        files.into_iter().map(|file| ListingTableUrl::try_new(file.url.clone(), None)).collect::<Result<Vec<_>>>()
    });
    let urls = urls.transpose()?.unwrap_or_default();
    let options = ListingOptions::new(Arc::new(ParquetFormat::default().with_force_view_types(false)));
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
    let table = ListingTable::try_new(config.with_schema(scan.source.schema()))?;
    Ok(LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(table)), ..scan }))
}

#[derive(Debug)]
struct Job {
    plan: LogicalPlan,
    scheduler: Url,
}

#[async_trait]
impl TableProvider for Job {
    fn schema(&self) -> SchemaRef {
        self.plan.schema().inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// The local plan is not optimised again, so nothing is ever pushed down to here.
    async fn scan(
        &self,
        state: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(DistributedQueryExec::<LogicalPlanNode>::with_extension(
            self.scheduler.origin().ascii_serialization(),
            state.config().ballista_config(),
            self.plan.clone(),
            Arc::new(BallistaLogicalExtensionCodec::default()),
            state.session_id().to_owned(),
        )))
    }
}

/// Ballista's own `df://` stands for plain HTTP/2.
pub fn parse_scheduler(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(&text.strip_prefix("df://").map_or(text.to_owned(), |rest| format!("http://{rest}")))?;
    anyhow::ensure!(url.scheme() == "http", "it takes df://HOST:PORT or http://HOST:PORT");
    Ok(url)
}
