//! Runs SQL over a snapshot: the views, the detectors and users' own questions.

mod acknowledgements;
mod advice;
#[cfg(feature = "ballista")]
mod ballista;
mod batches;
mod bounds;
#[cfg(test)]
mod cases;
mod catalog;
mod check;
mod computed;
mod detectors;
mod examination;
mod files;
mod findings;
mod fleet;
mod functions;
mod gate;
mod incidents;
mod library;
mod sight;
mod snapshot;
mod tasks;
mod tokens;
mod why;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::JsonArray;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::acknowledgements::{AckRequest, Acknowledgement};
pub use self::advice::Advice;
#[cfg(feature = "ballista")]
pub use self::ballista::parse_scheduler;
pub use self::batches::{Batches, Room};
use self::catalog::Catalog;
pub use self::check::{CheckAnswer, CheckRequest, CheckVerdict, ClusterRisk};
pub use self::detectors::{Outcomes, Pace};
pub use self::examination::{Diagnosis, DiagnosisRow, Examination};
pub use self::findings::{Finding, Severity};
pub use self::fleet::{Fleet, GroupGrant};
pub use self::gate::{Gate, GateOutcome, Verdict};
pub use self::incidents::{
    Assessment, Change, Course, Detected, History, Impact, Incident, IncidentState, Member, Recap, Tally, Tracker,
};
pub use self::library::{Library, Query};
use self::sight::Sight;
pub use self::sight::{Examples, Filter, Viewer};
pub use self::snapshot::{Data, Snapshot, ViewRows};
pub use self::tasks::side_by_side;
pub use self::tokens::{is_brief, statements, substitute};
pub use self::why::{Answer as WhyAnswer, Link, Member as WhyMember, Question, Standing, Subject};
use mountwatch_episodes::Coverage;
use mountwatch_episodes::classify::Rules;

/// The planner recurses through views of views, which takes more stack than a thread has by default.
pub const STACK_BYTES: usize = 32 * 1024 * 1024;

/// What queries look at.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub as_of: i64,
    /// The views hold only what overlaps the time from here on.
    pub views_from: Option<i64>,
    /// They leave out the episodes and messages that began after this.
    pub views_until: Option<i64>,
    /// The detectors judge only what overlaps the time from here on.
    pub findings_from: Option<i64>,
    /// Having no data at all is a blind spot.
    pub expects_data: bool,
}

/// The rules, queries and fleet file in force.
#[derive(Clone)]
pub struct Knowledge {
    pub rules: Arc<Rules>,
    pub library: Arc<Library>,
    pub fleet: Arc<Fleet>,
}

#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    catalog: Arc<Catalog>,
    /// The Ballista scheduler that [`Self::plan`] sends its work to.
    #[cfg(feature = "ballista")]
    scheduler: Option<url::Url>,
}

impl Session {
    pub fn new(snapshot: Arc<Snapshot>, scope: Scope, knowledge: Knowledge, runtime: Arc<RuntimeEnv>) -> Result<Self> {
        let sight = Sight::new(Viewer::default(), knowledge.fleet.clone());
        Self::with_sight(snapshot, scope, knowledge, runtime, sight, None)
    }

    /// What a viewer sees of this session.
    pub fn seen_by(self, viewer: Viewer) -> Result<Self> {
        if viewer.sees_all() {
            return Ok(self);
        }
        let sight = Sight::new(viewer, self.knowledge().fleet.clone());
        sight.check()?;
        let Snapshot { tables, coverage, store, served_since, dormant, mut acknowledgements, .. } =
            Snapshot::clone(&self.catalog.snapshot);
        acknowledgements.retain(|it| it.is_seen_by(&sight));
        let snapshot = Snapshot {
            tables,
            coverage: sight.coverage(coverage),
            store,
            served_since,
            dormant,
            acknowledgements,
            ..Snapshot::default()
        };
        let (scope, knowledge, runtime) = (self.scope(), self.knowledge().clone(), self.context.runtime_env());
        Self::with_sight(Arc::new(snapshot), scope, knowledge, runtime, sight, Some(self))
    }

    /// Without the filters that were asked for, if that shows nothing which a token hides.
    pub fn unfiltered(&self) -> &Self {
        self.catalog.whole.as_ref().filter(|_| !self.catalog.sight.is_confined()).unwrap_or(self)
    }

    /// Without the clusters that detectors leave out.
    pub fn judged(&self) -> Result<Self> {
        Ok(self.catalog.judged()?.unwrap_or_else(|| self.clone()))
    }

    fn with_sight(
        snapshot: Arc<Snapshot>,
        scope: Scope,
        knowledge: Knowledge,
        runtime: Arc<RuntimeEnv>,
        sight: Sight,
        whole: Option<Self>,
    ) -> Result<Self> {
        if let Some((url, objects)) = snapshot.store.as_ref().map(mountwatch_store::Store::objects) {
            runtime.register_object_store(&url, objects);
        }
        let mut config = SessionConfig::new().with_information_schema(true).with_collect_statistics(false);
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;
        // The other columns are then decoded only for the rows that a filter keeps.
        config.options_mut().execution.parquet.pushdown_filters = true;
        // DataFusion 55 fails a query whose ORDER BY has a CASE, once its LIMIT becomes such a filter.
        config.options_mut().optimizer.enable_topk_dynamic_filter_pushdown = false;
        config.options_mut().execution.time_zone = Some("UTC".to_owned());
        // Splitting a paste's few rows among cores costs more than it saves.
        let config = if snapshot.is_small() { config.with_target_partitions(1) } else { config };
        let context = SessionContext::new_with_config_rt(config, runtime);
        functions::register(&context, &snapshot, &sight);
        let state = context.state_weak_ref();
        let catalog =
            Catalog::new(snapshot, scope, knowledge, sight, whole, move || Some(state.upgrade()?.read().clone()));
        let default = context.catalog("datafusion").ok_or_else(|| anyhow!("no default catalog"))?;
        default.register_schema("public", Arc::new(catalog::Schema(catalog.clone())))?;
        Ok(Self {
            context,
            catalog,
            #[cfg(feature = "ballista")]
            scheduler: None,
        })
    }

    #[cfg(feature = "ballista")]
    pub fn on_cluster(self, scheduler: Option<url::Url>) -> Self {
        Self { scheduler, ..self }
    }

    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    pub fn scope(&self) -> Scope {
        self.catalog.scope
    }

    pub fn coverage(&self) -> &Coverage {
        &self.catalog.snapshot.coverage
    }

    pub fn knowledge(&self) -> &Knowledge {
        &self.catalog.knowledge
    }

    pub fn fingerprint(&self) -> u64 {
        self.catalog.snapshot.fingerprint(&self.knowledge().fleet)
    }

    /// Whether the statement reads anything that comes from records, as opposed to rules, settings and the schema.
    pub fn reads_data(&self, sql: &str) -> Result<bool> {
        let (statement, tables) = self.parse(sql)?;
        let is_query = matches!(&statement, Statement::Statement(it) if matches!(**it, ast::Statement::Query(_)));
        Ok(is_query && tables.iter().any(|table| self.catalog.holds_data(table)))
    }

    /// With the tables that it names.
    fn parse(&self, sql: &str) -> Result<(Statement, Vec<TableReference>)> {
        let state = self.context.state();
        let dialect = &state.config().options().sql_parser.dialect;
        let statement = state.sql_to_statement(&tokens::quote_cluster(sql), dialect).map_err(plainly)?;
        let tables = state.resolve_table_references(&statement).map_err(plainly)?;
        Ok((statement, tables))
    }

    /// Plans one statement, which can neither change anything nor read anything but the views.
    pub async fn plan(&self, sql: &str) -> Result<DataFrame> {
        if self.catalog.sight.is_confined()
            && let Some(table) = self.parse(sql)?.1.iter().find(|it| catalog::is_internal(it.table()))
        {
            anyhow::bail!("{} is closed to this token; SHOW TABLES lists the views", table.table());
        }
        self.plan_own(sql).await
    }

    async fn plan_own(&self, sql: &str) -> Result<DataFrame> {
        let (mut state, plan) = plan(&self.context, sql).await.map_err(plainly)?.into_parts();
        // Only a join with one hash table tells the other side's scan its keys in a form that Bloom filters can use.
        // That table holds at most 2 GiB of a column, so a query has to ask for it.
        state.config_mut().options_mut().optimizer.repartition_joins = library::directive(sql, "look-up").is_none();
        state.config_mut().options_mut().optimizer.enable_topk_dynamic_filter_pushdown =
            library::directive(sql, "top-k").is_some();
        let frame = DataFrame::new(state, plan);
        #[cfg(feature = "ballista")]
        if let Some(scheduler) = &self.scheduler {
            return ballista::distribute(frame, scheduler).map_err(plainly);
        }
        Ok(frame)
    }

    /// Runs one of the project's own statements, with its `$settings` filled in.
    pub async fn rows<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        rows_of(&self.plan_own(&self.catalog.fill(sql)).await?.collect().await.map_err(plainly)?)
    }

    pub async fn assessment(&self) -> Result<&Assessment> {
        self.catalog.assessment().await
    }

    /// One episode of each team in each finding, for [`Assessment::told_to`].
    pub async fn teams_examples(&self) -> Result<Examples> {
        Examples::of_teams(self.assessment().await?, &self.catalog).await
    }

    /// Adds what is needed to join these findings into incidents.
    pub async fn detected(&self, findings: Vec<Finding>) -> Result<Detected> {
        self.catalog.detected(findings).await
    }
}

async fn plan(context: &SessionContext, sql: &str) -> datafusion::error::Result<DataFrame> {
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    context.sql_with_options(&tokens::quote_cluster(sql), read_only).await
}

/// An engine error without its layers of context and its list of every column.
pub fn plainly(error: DataFusionError) -> anyhow::Error {
    let text = match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string(),
        root => root.strip_backtrace(),
    };
    let text = text
        .trim_start_matches("Error during planning: ")
        .trim_start_matches("Schema error: ")
        .replace("datafusion.public.", "");
    let text = text.split("Valid fields are").next().unwrap_or("").trim();
    match ["DDL not", "DML not", "Statement not"].iter().any(|start| text.starts_with(start)) {
        true => anyhow!("SQL is read-only here: {text}"),
        false => anyhow!("{text}"),
    }
}

/// An object can have each key only once, so a second column `id` becomes `id_2`.
pub fn with_unique_names(batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut taken) = (batch.schema().fields().to_vec(), HashSet::new());
    for field in &mut fields {
        let numbered =
            (2..).map(|number| format!("{}_{number}", field.name())).filter(|it| batch.column_by_name(it).is_none());
        let name =
            [field.name().clone()].into_iter().chain(numbered).find(|it| taken.insert(it.clone())).unwrap_or_default();
        *field = Arc::new(Field::clone(field).with_name(name));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), batch.columns().to_vec(), &options)?)
}

/// One array of row objects, nulls included.
pub fn to_json(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
    batches.iter().try_for_each(|batch| anyhow::Ok(writer.write(&with_unique_names(batch)?)?))?;
    writer.finish()?;
    Ok(writer.into_inner())
}

fn rows_of<T: DeserializeOwned>(batches: &[RecordBatch]) -> Result<Vec<T>> {
    Ok(serde_json::from_slice(&to_json(batches)?)?)
}

/// Text as an SQL literal.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::displayable;
    use mountwatch_store::StoredFile;

    use super::*;
    use mountwatch_episodes::Table;

    #[tokio::test]
    async fn only_a_look_up_joins_through_one_hash_table() {
        let large = |table: Table| {
            let url = "file:///never-opened.parquet".parse().unwrap();
            (table, Data::Files(vec![StoredFile { url, bytes: 1 << 30, bounds: Arc::default() }]))
        };
        let snapshot = Snapshot { tables: Table::ALL.map(large).into(), ..Snapshot::default() };
        let scope = Scope { as_of: 0, views_from: None, views_until: None, findings_from: None, expects_data: true };
        let (rules, library) = (Arc::new(Rules::load(&[]).unwrap()), Arc::new(Library::load(None, &[]).unwrap()));
        let timeline = library.question("timeline", &["web-0".to_owned()]).unwrap();
        let session = Session::new(
            Arc::new(snapshot),
            scope,
            Knowledge { rules, library, fleet: Arc::default() },
            Arc::default(),
        )
        .unwrap();
        session.context.state_ref().write().config_mut().options_mut().execution.target_partitions = 4;
        let join = "SELECT o.message FROM observations o JOIN episodes e ON o.episode = e.id";
        for (sql, mode) in [(&*timeline, "HashJoinExec: mode=CollectLeft"), (join, "HashJoinExec: mode=Partitioned")] {
            let plan = session.plan(sql).await.unwrap().create_physical_plan().await.unwrap();
            let plan = displayable(&*plan).indent(false).to_string();
            assert!(plan.contains(mode), "{plan}");
        }
    }
}
