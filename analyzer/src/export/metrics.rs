//! The metrics, which OTLP and `/metrics` share. Those on episodes are gauges over the store's last
//! hour rather than counters in memory, so that a restart changes none.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::shared::Shared;
use mountwatch_episodes::time::{self, SECOND};
use mountwatch_query::{Library, Query, Session, side_by_side};

/// Past this, a metric's smallest values are left out.
pub(crate) const MAX_SERIES: usize = 10_000;

const EVALUATION_DURATION: [&str; 3] = ["mountwatch.evaluation.duration", "s", "How long the latest evaluation took."];
const SURVEY_DURATION: [&str; 3] =
    ["mountwatch.survey.duration", "s", "How long the latest search for hotspots and regressions took."];
const EVALUATION_AGE: [&str; 3] = ["mountwatch.evaluation.age", "s", "The time since the latest evaluation."];
const KAFKA_LAG: [&str; 3] =
    ["mountwatch.kafka.lag", "", "Messages in this ingester's partitions that are not yet in the store."];
const INGEST_UP: [&str; 3] =
    ["mountwatch.ingest.up", "", "Whether this process can read Kafka and write to the store: 1 if so, else 0."];
const POD_STARTS: [&str; 3] =
    ["mountwatch.pod_starts", "", "Pod starts whose volumes were ready within `le` seconds of the pod having a node."];
pub(crate) const INGESTED: [&str; 3] =
    ["mountwatch.ingest.records", "", "Records that this process has committed to the store."];

#[derive(Clone)]
pub(crate) struct Metric {
    pub(crate) name: String,
    pub(crate) unit: String,
    pub(crate) description: String,
    /// Shared, since a large fleet has tens of thousands and every scrape takes them all.
    pub(crate) points: Arc<[Point]>,
}

/// Its attributes and its value.
type Point = (Vec<(String, String)>, f64);

impl Metric {
    fn new([name, unit, description]: [&str; 3], value: Option<f64>) -> Self {
        let points = value.map(|value| (Vec::new(), value)).into_iter().collect();
        Self { name: name.to_owned(), unit: unit.to_owned(), description: description.to_owned(), points }
    }

    pub(crate) fn is_counter(&self) -> bool {
        [INGESTED[0], POD_STARTS[0]].contains(&self.name.as_str())
    }
}

/// Every metric, with no values.
pub(crate) fn declared(library: &Library) -> Vec<Metric> {
    let queried =
        library.metrics.iter().map(|(name, query)| [name, query.directive("unit").unwrap_or(""), query.title()]);
    queried
        .chain([EVALUATION_DURATION, SURVEY_DURATION, EVALUATION_AGE, KAFKA_LAG, INGEST_UP, INGESTED, POD_STARTS])
        .map(|it| Metric::new(it, None))
        .collect()
}

/// Runs `queries/metrics`: each row's `value` is a point, and its other columns are the attributes.
pub(crate) async fn measure(session: &Session, began: Instant, survey: Option<Duration>) -> Result<Vec<Metric>> {
    let library = &session.knowledge().library;
    let run = |query: &Query| {
        let (session, sql) = (session.clone(), query.sql.clone());
        async move { session.rows::<Map<String, Value>>(&sql).await }
    };
    let outcomes = side_by_side(library.metrics.values().map(run).collect()).await;
    let mut metrics = Vec::new();
    for (metric, rows) in declared(library).into_iter().zip(outcomes) {
        let rows = rows.with_context(|| format!("the metric {} failed", metric.name))?;
        let point = |row: &Map<String, Value>| {
            let attributes = row.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
            Some((attributes.collect(), row.get("value")?.as_f64()?))
        };
        let mut points: Vec<_> = rows.iter().filter_map(point).collect();
        points.sort_by(|one: &Point, other| other.1.total_cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
        points.truncate(MAX_SERIES);
        metrics.push(Metric { points: points.into(), ..metric });
    }
    metrics.push(Metric::new(EVALUATION_DURATION, Some(began.elapsed().as_secs_f64())));
    metrics.push(Metric::new(SURVEY_DURATION, survey.map(|duration| duration.as_secs_f64())));
    Ok(metrics)
}

pub(crate) fn current(shared: &Shared) -> Vec<Metric> {
    let view = shared.view();
    // Stale values would look like a healthy fleet; their absence and the age can be alerted on.
    let mut metrics =
        view.as_ref().filter(|view| !shared.is_stale(&view.state)).map(|view| view.metrics.clone()).unwrap_or_default();
    let buckets = view.iter().flat_map(|view| view.state.pod_starts.buckets()).map(|(cluster, bound, count)| {
        (vec![("k8s.cluster.name".to_owned(), cluster.to_owned()), ("le".to_owned(), bound)], count as f64)
    });
    metrics.extend([
        Metric { points: buckets.collect(), ..Metric::new(POD_STARTS, None) },
        Metric::new(EVALUATION_AGE, view.map(|view| (time::now() - view.state.evaluated_at) as f64 / SECOND as f64)),
        Metric::new(KAFKA_LAG, Some(shared.kafka_lag.load(Ordering::Relaxed) as f64).filter(|lag| *lag >= 0.0)),
        Metric::new(INGEST_UP, shared.ingests.then(|| f64::from(shared.ingest_problem.borrow().is_none()))),
        Metric::new(INGESTED, Some(shared.ingested.load(Ordering::Relaxed) as f64)),
    ]);
    metrics
}

/// Names are translated as Prometheus and the OpenTelemetry Collector translate OTLP's.
pub(crate) fn prometheus_text(metrics: &[Metric]) -> String {
    let mut text = String::new();
    for metric in metrics {
        let (suffix, kind) = if metric.is_counter() {
            ("_total", "counter")
        } else {
            (if metric.unit == "s" { "_seconds" } else { "" }, "gauge")
        };
        let name = metric.name.replace('.', "_") + suffix;
        writeln!(text, "# HELP {name} {}\n# TYPE {name} {kind}", metric.description).ok();
        for (attributes, value) in metric.points.iter() {
            text.extend([&name, "{"]);
            for (index, (key, value)) in attributes.iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                push_label(&mut text, key, value);
            }
            writeln!(text, "}} {value}").ok();
        }
    }
    text
}

fn push_label(text: &mut String, key: &str, value: &str) {
    text.extend(key.chars().map(|character| if character == '.' { '_' } else { character }));
    text.push_str("=\"");
    for character in value.chars() {
        match character {
            '\\' | '"' => text.extend(['\\', character]),
            '\n' => text.push_str("\\n"),
            _ => text.push(character),
        }
    }
    text.push('"');
}
