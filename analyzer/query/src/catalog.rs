//! The tables and views that SQL can name. A view is planned only when a query first names it.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{ScalarValue, TableReference, exec_datafusion_err};
use datafusion::datasource::{MemTable, ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlanBuilder, col, lit};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::OnceCell;
use tracing::{Instrument, debug_span};

use super::computed::Computed;
use super::library::Query;
use super::sight::Sight;
use super::tokens::substitute;
use super::{Assessment, Knowledge, Scope, Snapshot, findings, functions, incidents, plainly, quoted, rows_of};
use mountwatch_episodes::classify::Cause;
use mountwatch_episodes::time::{self, HOUR, SECOND};
use mountwatch_episodes::{Table, Tabular, Watermark};

/// The tables that are made by running the detectors, which may read anything.
pub(super) const DETECTED: [&str; 4] = ["findings", "stored_incidents", "incident_episodes", "finding_episodes"];
const PLAIN_TABLES: [&str; 9] = [
    "acknowledgements",
    "findings",
    "finding_episodes",
    "incident_episodes",
    "clusters",
    "causes",
    "settings",
    "gaps",
    "stored_sources",
];

pub(super) struct Catalog {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) scope: Scope,
    pub(super) knowledge: Knowledge,
    pub(super) sight: Sight,
    /// The session that this one was narrowed from. Its findings are those of the whole fleet.
    pub(super) whole: Option<super::Session>,
    /// Weak, because the session owns the catalog.
    state: Box<dyn Fn() -> Option<SessionState> + Send + Sync>,
    /// For the tables that it holds, which would otherwise keep it for ever, and for the tasks that it spawns.
    own: Weak<Self>,
    providers: Mutex<HashMap<String, Arc<dyn TableProvider>>>,
    assessment: OnceCell<Assessment>,
}

impl Catalog {
    pub(super) fn new(
        snapshot: Arc<Snapshot>,
        scope: Scope,
        knowledge: Knowledge,
        sight: Sight,
        whole: Option<super::Session>,
        state: impl Fn() -> Option<SessionState> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|own| Self {
            snapshot,
            scope,
            knowledge,
            sight,
            whole,
            state: Box::new(state),
            own: own.clone(),
            providers: Mutex::default(),
            assessment: OnceCell::new(),
        })
    }

    /// Fills in the scope, the shared expressions and the settings.
    pub(super) fn fill(&self, sql: &str) -> String {
        let literal = |micros: i64| format!("arrow_cast({micros}, 'Timestamp(µs, \"UTC\")')");
        let from = |time: Option<i64>| literal(time.unwrap_or(-100 * 365 * time::DAY));
        let library = &self.knowledge.library;
        let upgrade_window =
            library.setting("upgrade_window").map_or(0, |seconds| (seconds as i64).min(1 << 32) * SECOND);
        let upgrade_days = || {
            let hours: BTreeSet<_> =
                self.snapshot.coverage.clusters.values().map(|it| it.time.div_euclid(HOUR) * HOUR).collect();
            let range = |hour: &i64| {
                format!(" OR started_at BETWEEN {} AND {}", literal(hour - upgrade_window), literal(hour + HOUR))
            };
            format!("(false{})", hours.iter().map(range).collect::<String>())
        };
        let (gated_component, gated_version) = self.snapshot.gated.clone().unwrap_or_default();
        substitute(sql, |name| match name {
            "as_of" => Some(literal(self.scope.as_of)),
            "views_from" => Some(from(self.scope.views_from)),
            // Lets the planner drop a filter that keeps every row, and with it the columns that it reads.
            "views_show_all" => Some(self.scope.views_from.is_none().to_string()),
            "views_until" => {
                Some(literal(self.scope.views_until.map_or(self.scope.as_of, |it| it.min(self.scope.as_of))))
            }
            "findings_from" => Some(from(self.scope.findings_from)),
            "served_since" => Some(from(self.snapshot.served_since)),
            "upgrades_from" => Some(literal(self.scope.as_of - upgrade_window)),
            "upgrade_days" => Some(upgrade_days()),
            "gated_component" => Some(quoted(&gated_component)),
            "gated_version" => Some(quoted(&gated_version)),
            "is_retired" => Some(match self.snapshot.retired().map(|it| quoted(it)).collect::<Vec<_>>().join(", ") {
                none if none.is_empty() => "false".to_owned(),
                names => format!("(cluster IN ({names}))"),
            }),
            // Without the function, a whole query can run on Ballista.
            "team" => Some(
                if self.sight.fleet.has_teams() { "team_of(cluster, namespace)" } else { "CAST(NULL AS TEXT)" }
                    .to_owned(),
            ),
            "acknowledgement" => Some(
                match self.snapshot.acknowledgements.is_empty() {
                    true => "CAST(NULL AS TEXT)",
                    false => "acknowledgement_of(cluster, namespace, workload, pod, claim, volume)",
                }
                .to_owned(),
            ),
            "limits_namespaces" => Some(self.sight.limits_namespaces().to_string()),
            "is_confined" => Some(self.sight.is_confined().to_string()),
            "expects_data" => Some(self.scope.expects_data.to_string()),
            _ => match library.expressions.get(name) {
                Some(expression) => Some(self.fill(&expression.sql)),
                None => library.setting(name).map(|value| value.to_string()),
            },
        })
    }

    pub(super) async fn plan(&self, sql: &str) -> Result<DataFrame> {
        let state = (self.state)().ok_or_else(|| exec_datafusion_err!("the session has ended"))?;
        super::plan(&SessionContext::new_with_state(state), &self.fill(sql)).await
    }

    pub(super) async fn rows<T: DeserializeOwned>(&self, sql: &str) -> anyhow::Result<Vec<T>> {
        rows_of(&async { self.plan(sql).await?.collect().await }.await.map_err(plainly)?)
    }

    /// The clusters in sight that the fleet file names, and that have never reported.
    pub(super) fn unheard(&self) -> Vec<&str> {
        let Snapshot { coverage, unjudged, .. } = &*self.snapshot;
        let is_heard = |name: &str| coverage.clusters.contains_key(name) || unjudged.iter().any(|it| it == name);
        let named = self.sight.fleet.named_clusters().into_iter();
        named.filter(|name| self.snapshot.store.is_some() && self.sight.sees_cluster(name) && !is_heard(name)).collect()
    }

    /// A query has no rows, and is not run, if its `needs` directive names a view that is empty.
    pub(super) async fn has_needs_of(&self, query: &Query) -> Result<bool> {
        for needed in query.directive("needs").unwrap_or("").split_whitespace() {
            let first = self.plan(&format!("SELECT 1 FROM {needed} LIMIT 1")).await?.collect().await?;
            if first.iter().all(|it| it.num_rows() == 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn holds_data(&self, table: &TableReference) -> bool {
        let name = table.table();
        let exists =
            is_internal(name) || PLAIN_TABLES.contains(&name) || self.knowledge.library.views.contains_key(name);
        exists && table.schema().is_none_or(|schema| schema == "public") && !["causes", "settings"].contains(&name)
    }

    /// Another session like this one, on other data.
    pub(super) fn session_on(&self, snapshot: Snapshot, scope: Scope) -> anyhow::Result<super::Session> {
        let engine = (self.state)().ok_or_else(|| anyhow::anyhow!("the session has ended"))?.runtime_env().clone();
        super::Session::with_sight(
            Arc::new(snapshot),
            scope,
            self.knowledge.clone(),
            engine,
            self.sight.clone(),
            self.whole.clone(),
        )
    }

    /// A session without the retired and dormant clusters, if there are any.
    pub(super) fn judged(&self) -> anyhow::Result<Option<super::Session>> {
        // Data has arrived, even if none is left.
        let scope = Scope { expects_data: false, ..self.scope };
        self.snapshot.judged().map(|snapshot| self.session_on(snapshot, scope)).transpose()
    }

    pub(super) fn assessment(&self) -> BoxFuture<'_, anyhow::Result<&Assessment>> {
        let assess = async move {
            if let Some(whole) = &self.whole {
                return self.sight.assessment(whole.assessment().await?, self).await;
            }
            let session = self.judged()?;
            let judged = session.as_ref().map_or(self, |it| &it.catalog);
            let detected = judged.detected(judged.all_findings().await?).await?;
            let mut assessment = Assessment::of(detected, &self.snapshot.earlier, "", &self.knowledge.rules);
            judged.add_changes(&mut assessment.incidents, &assessment.findings).await?;
            Ok(assessment)
        };
        match &self.snapshot.assessment {
            Some(assessment) => std::future::ready(Ok(&**assessment)).boxed(),
            None => self.assessment.get_or_try_init(|| assess).boxed(),
        }
    }

    /// That of a server which holds the store, if it judges any such cluster. It spares running the detectors.
    pub(super) async fn served_assessment(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Option<Arc<Assessment>>> {
        let snapshot = self.whole.as_ref().map_or(&self.snapshot, |whole| &whole.catalog.snapshot);
        if !snapshot.served_clusters.iter().any(|cluster| is_wanted(cluster)) {
            return Ok(None);
        }
        Ok(Some(match self.whole {
            Some(_) => Arc::new(self.sight.assessment(&snapshot.earlier, self).await?),
            None => snapshot.earlier.clone(),
        }))
    }

    fn visible(&self, table: Table, mut rows: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
        if let Some(until) = self.scope.views_until.filter(|_| matches!(table, Table::Episodes | Table::Observations)) {
            let until = lit(ScalarValue::TimestampMicrosecond(Some(until), Some("UTC".into())));
            let scan = LogicalPlanBuilder::scan("all_times", provider_as_source(rows), None)?;
            rows = Arc::new(ViewTable::new(scan.filter(col(table.time_column()).lt(until))?.build()?, None));
        }
        self.sight.table(rows)
    }

    pub(super) fn weakly(&self) -> impl Fn() -> Result<Arc<Self>> + use<> {
        let catalog = self.own.clone();
        move || catalog.upgrade().ok_or_else(|| exec_datafusion_err!("the session has ended"))
    }

    /// A table whose rows need the detectors to have run.
    fn worked_out<Rows: Future<Output = anyhow::Result<RecordBatch>> + Send + 'static>(
        &self,
        schema: SchemaRef,
        rows: fn(Arc<Self>, SchemaRef) -> Rows,
    ) -> Arc<dyn TableProvider> {
        let owner = self.weakly();
        Computed::provider(schema.clone(), move || {
            let rows = owner().map(|owner| rows(owner, schema.clone()));
            async move { Ok(vec![rows?.await.map_err(|error| exec_datafusion_err!("{error:#}"))?]) }.boxed()
        })
    }

    async fn provider(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let in_memory =
            |batch: RecordBatch| Ok(Some(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?) as _));
        let library = &self.knowledge.library;
        let stored =
            |name: &str| Table::ALL.into_iter().find(|table| name.strip_prefix("stored_") == Some(table.name()));
        if let Some(table) = stored(name) {
            return self.visible(table, self.snapshot.provider(table)?).map(Some);
        }
        if let Some(table) = name.strip_suffix("_for_grouping").and_then(stored) {
            return self.visible(table, self.snapshot.provider_for_grouping(table)?).map(Some);
        }
        if let Some(rows) = self.snapshot.surveyed.get(name) {
            return in_memory(rows.0.clone());
        }
        match (name, library.views.get(name)) {
            ("stored_sources", _) => in_memory(Tabular::batch_of(&self.snapshot.coverage.sources)),
            ("stored_unheard", _) => {
                // With no data at all, that is the one blind spot.
                let is_expected = self.snapshot.served_since.is_some() && !self.snapshot.coverage.clusters.is_empty();
                let names = self.unheard().into_iter().filter(|_| is_expected);
                in_memory(batch_of(
                    text_columns(&["cluster"]),
                    &Vec::from_iter(names.map(|it| json!({"cluster": it}))),
                )?)
            }
            ("acknowledgements", _) => {
                let texts = text_columns(&["cluster", "namespace", "kind", "name", "reason"]);
                let times =
                    ["created_at", "ends_at"].map(|name| Arc::new(Field::new(name, functions::time_type(), true)));
                let fields: Vec<_> = texts.fields().iter().cloned().chain(times).collect();
                let schema = datafusion::arrow::datatypes::Schema::new(fields);
                in_memory(batch_of(schema.into(), &self.snapshot.acknowledgements)?)
            }
            ("gaps", _) => in_memory(Tabular::batch_of(&self.snapshot.coverage.gaps)),
            ("clusters", _) => {
                let row = |(name, it): (&String, &Watermark)| json!({"cluster": name, "labels": self.sight.fleet.labels_of(name), "retired": it.is_retired});
                let columns =
                    [("cluster", DataType::Utf8), ("labels", functions::slice_type()), ("retired", DataType::Boolean)];
                in_memory(batch_of(
                    schema_of(columns),
                    &self.snapshot.coverage.clusters.iter().map(row).collect::<Vec<_>>(),
                )?)
            }
            ("causes", _) => {
                let row = |cause: &Cause| {
                    let Cause { id, depth, scope, title, retry, caution, .. } = cause;
                    json!({"id": id, "depth": depth, "scope": scope, "title": title, "retry": retry, "check": cause.general_steps(), "caution": caution})
                };
                let causes: Vec<_> = self.knowledge.rules.causes().map(row).collect();
                in_memory(batch_of(
                    text_columns(&["id", "depth", "scope", "title", "retry", "check", "caution"]),
                    &causes,
                )?)
            }
            ("settings", _) => {
                let rows: Vec<_> = library
                    .settings
                    .iter()
                    .map(|(name, it)| json!({"name": name, "value": it.value, "meaning": it.meaning}))
                    .collect();
                in_memory(batch_of(text_columns(&["name", "value", "meaning"]), &rows)?)
            }
            ("findings", _) => Ok(Some(self.worked_out(findings::schema(), |owner, schema| async move {
                Ok(batch_of(schema, &owner.assessment().await?.findings)?)
            }))),
            ("stored_incidents", _) => Ok(Some(self.worked_out(incidents::schema(), |owner, schema| async move {
                Ok(batch_of(schema, &owner.all_incidents().await?)?)
            }))),
            ("incident_episodes", _) => {
                Ok(Some(self.worked_out(text_columns(&["incident", "episode"]), |owner, schema| async move {
                    let pairs = owner.assessment().await?.episodes().into_iter();
                    let rows = pairs.map(|(incident, episode)| json!({"incident": incident, "episode": episode}));
                    Ok(batch_of(schema, &rows.collect::<Vec<_>>())?)
                })))
            }
            ("finding_episodes", _) => {
                let columns =
                    [("finding", DataType::Utf8), ("episode", DataType::Utf8), ("is_waiter", DataType::Boolean)];
                Ok(Some(self.worked_out(schema_of(columns), |owner, schema| async move {
                    let triples = owner.assessment().await?.episodes_of_findings();
                    let row = |(finding, episode, is_waiter)| json!({"finding": finding, "episode": episode, "is_waiter": is_waiter});
                    Ok(batch_of(schema, &triples.map(row).collect::<Vec<_>>())?)
                })))
            }
            (_, Some(query)) if query.directive("materialized").is_some() => {
                let (query, plan) = (query.clone(), self.plan(&query.sql).await?.into_unoptimized_plan());
                let (name, owner) = (name.to_owned(), self.weakly());
                Ok(Some(Computed::provider(plan.schema().inner().clone(), move || {
                    let (owner, name, query, plan) = (owner(), name.clone(), query.clone(), plan.clone());
                    async move {
                        let owner = owner?;
                        let state = (owner.state)().ok_or_else(|| exec_datafusion_err!("the session has ended"))?;
                        if owner.has_needs_of(&query).await? {
                            DataFrame::new(state, plan).collect().instrument(debug_span!("step", name)).await
                        } else {
                            Ok(Vec::new())
                        }
                    }
                    .boxed()
                })))
            }
            (_, Some(query)) => Ok(Some(self.plan(&query.sql).await?.into_view())),
            (_, None) => Ok(None),
        }
    }
}

pub(super) fn is_internal(table: &str) -> bool {
    table.starts_with("step_") || table.starts_with("stored_")
}

fn schema_of<'n>(columns: impl IntoIterator<Item = (&'n str, DataType)>) -> SchemaRef {
    let fields: Vec<_> = columns.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect();
    Arc::new(datafusion::arrow::datatypes::Schema::new(fields))
}

fn text_columns(names: &[&str]) -> SchemaRef {
    schema_of(names.iter().map(|name| (*name, DataType::Utf8)))
}

fn batch_of(schema: SchemaRef, rows: &[impl Serialize]) -> Result<RecordBatch> {
    let mut decoder = ReaderBuilder::new(schema.clone()).with_batch_size(rows.len().max(1)).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

pub(super) struct Schema(pub(super) Arc<Catalog>);

impl fmt::Debug for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("views")
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    /// The steps that views are built from can be named, but are not listed: they may change.
    fn table_names(&self) -> Vec<String> {
        let views = self.0.knowledge.library.views.keys().map(String::as_str);
        views.chain(PLAIN_TABLES).filter(|name| !is_internal(name)).map(str::to_owned).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let providers = || self.0.providers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = providers().get(name) {
            return Ok(Some(known.clone()));
        }
        let provider = self.0.provider(name).await?;
        Ok(provider.map(|provider| providers().entry(name.to_owned()).or_insert(provider).clone()))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| known == name)
    }
}
