//! Runs each built-in detector on the `cases.toml` in its folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::FieldRef;
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::{Coverage, Table};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Batches, Data, Knowledge, Library, Room, STACK_BYTES, Scope, Session, Snapshot};

/// The time judged, in microseconds: 2026-03-02 12:00 UTC.
const AS_OF: i64 = 1_772_452_800_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// By table, a query that gives its rows. The columns that it leaves out are null.
    #[serde(default)]
    tables: BTreeMap<String, String>,
    #[serde(default)]
    sources: Vec<Map<String, Value>>,
    /// Some columns of each of the detector's findings, worst first.
    findings: Vec<Map<String, Value>>,
}

fn session(snapshot: Snapshot, knowledge: &Knowledge) -> Session {
    let scope = Scope { as_of: AS_OF, views_from: None, views_until: None, findings_from: None, expects_data: false };
    Session::new(Arc::new(snapshot), scope, knowledge.clone(), Arc::default()).unwrap()
}

async fn rows_of(table: Table, sql: &str, knowledge: &Knowledge) -> Data {
    let (empty, mut batches) = (session(Snapshot::default(), knowledge), Batches::default());
    for given in empty.plan(&empty.catalog.fill(sql)).await.unwrap().collect().await.unwrap() {
        assert!(given.schema().fields().iter().all(|it| table.schema().index_of(it.name()).is_ok()), "{sql}");
        let column = |field: &FieldRef| match given.column_by_name(field.name()) {
            Some(column) => cast(column, field.data_type()).unwrap(),
            None => new_null_array(field.data_type(), given.num_rows()),
        };
        let batch = RecordBatch::try_new(table.schema(), table.schema().fields().iter().map(column).collect()).unwrap();
        batches.0.push(Arc::<Room>::default().keep(batch).unwrap());
    }
    Data::Local(Arc::new(batches))
}

/// Two clusters, `eu` and `us`, that are heard up to the time judged. The sources are those of the first.
/// A source's `due` is in seconds after that time.
fn coverage(sources: &[Map<String, Value>]) -> Coverage {
    let source = |given: &Map<String, Value>| {
        let due = AS_OF + given["due"].as_i64().unwrap() * 1_000_000;
        json!({"cluster": "eu", "source": given["source"], "node": given.get("node").unwrap_or(&json!("")),
            "first_seen": 0, "last_seen": due.min(AS_OF), "due": due, "problem": "", "nodes": 0})
    };
    let heard = json!({"time": AS_OF, "is_live": true});
    let sources: Vec<_> = sources.iter().map(source).collect();
    serde_json::from_value(json!({"clusters": {"eu": heard, "us": heard}, "sources": sources, "gaps": []})).unwrap()
}

async fn check(detector: &str, name: &str, case: Case, knowledge: &Knowledge) {
    let mut snapshot = Snapshot { coverage: coverage(&case.sources), ..Snapshot::default() };
    for (name, sql) in &case.tables {
        let table = Table::ALL.into_iter().find(|it| it.name() == name).unwrap();
        snapshot.tables.insert(table, rows_of(table, sql, knowledge).await);
    }
    let session = session(snapshot, knowledge);
    let found: Vec<_> = session.assessment().await.unwrap().findings.iter().map(|it| json!(it)).collect();
    let agrees = |(found, wanted): (&Value, &Map<_, _>)| {
        wanted.iter().all(|(column, value): (&String, _)| found[column] == *value)
    };
    assert!(
        found.len() == case.findings.len() && found.iter().zip(&case.findings).all(agrees),
        "{detector}, {name}: {found:#?}"
    );
}

#[test]
fn each_detector_finds_what_its_cases_say() {
    let (rules, library) = (Arc::new(Rules::load(&[]).unwrap()), || Library::load(None, &[]).unwrap());
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).build().unwrap();
    let all = runtime.spawn(async move {
        for (detector, query) in library().detectors {
            let alone = Library { detectors: [(detector.clone(), query)].into(), ..library() };
            let knowledge = Knowledge { rules: rules.clone(), library: Arc::new(alone), fleet: Arc::default() };
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../queries/detectors").join(&detector);
            let cases: BTreeMap<String, Case> =
                toml::from_str(&std::fs::read_to_string(folder.join("cases.toml")).unwrap()).unwrap();
            assert!(
                cases.values().any(|it| it.findings.is_empty()) && cases.values().any(|it| !it.findings.is_empty())
            );
            for (name, case) in cases {
                check(&detector, &name, case, &knowledge).await;
            }
        }
    });
    runtime.block_on(all).unwrap();
}
