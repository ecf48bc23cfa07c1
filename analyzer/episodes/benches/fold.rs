//! Times the fold, with no store or engine to build: `cargo bench --package mountwatch-episodes`.

use std::sync::Arc;
use std::time::Instant;

use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::{FoldState, Rows};
use mountwatch_proto::{Event, Object, Pod, PodVolume, Record, Reference, object::State, record::Body};
use mountwatch_simulator::{Fleet, Sent, cluster_name};
use prost::Message;
use rayon::prelude::*;

type Encoded = Vec<(String, Vec<u8>)>;

fn records_of(fleet: &Fleet) -> Encoded {
    let mut records = Vec::new();
    fleet.stream(|Sent { cluster, record, .. }| records.push((cluster_name(cluster), record.encode_to_vec())), drop);
    records
}

/// The seconds that it takes to classify the records, and then to bring all rows up to date.
fn evaluate(state: &mut FoldState, records: &[(String, Vec<u8>)]) -> anyhow::Result<[f64; 2]> {
    let began = Instant::now();
    records.par_chunks(512).try_for_each(|part| {
        state.add(
            part.iter().map(|(cluster, bytes)| (&**cluster, &**bytes)),
            mountwatch_episodes::Arrival::at(mountwatch_episodes::time::now()),
        )
    })?;
    let classified = began.elapsed().as_secs_f64();
    while state.fold_some(|rows| Rows::batches(&[&rows]))?.is_some() {}
    Ok([classified, began.elapsed().as_secs_f64() - classified])
}

/// The least time to take in one more version of the fleet's latest pod, in milliseconds.
fn one_more_record(rules: &Arc<Rules>, fleet: &Fleet) -> anyhow::Result<f64> {
    let (mut state, records) = (FoldState::new(rules.clone(), None), records_of(fleet));
    evaluate(&mut state, &records)?;
    state.cut(0..state.cluster_count(), |_| Ok(()))?;
    let pods = records.iter().rev().filter_map(|(cluster, bytes)| Some((cluster, Record::decode(&**bytes).ok()?)));
    let is_tenants = |record: &Record| matches!(&record.body, Some(Body::Object(it)) if !it.namespace.is_empty());
    let mut least = f64::MAX;
    for (cluster, mut record) in pods.filter(|(_, record)| is_tenants(record)).take(20) {
        record.time_micros -= 1;
        least = least.min(evaluate(&mut state, &[(cluster.clone(), record.encode_to_vec())])?.iter().sum());
    }
    anyhow::ensure!(state.needed_archives().is_empty(), "a punctual record needs an archive");
    Ok(least * 1000.0)
}

/// The least time to fold one pod all of whose volumes fail, in seconds.
fn one_pod_with(volumes: usize, rules: &Arc<Rules>) -> anyhow::Result<f64> {
    let names: Vec<_> = (0..volumes).map(|nth| format!("volume-{nth}")).collect();
    let entry = |name: &String| PodVolume { name: name.clone(), source: "nfs".into(), ..Default::default() };
    let pod = Pod { volumes: names.iter().map(entry).collect(), reports_sandbox: true, ..Default::default() };
    let pod = Object { name: "db".into(), uid: "1".into(), state: Some(State::Pod(pod)), ..Default::default() };
    let timeout = format!(
        "Unable to attach or mount volumes: unmounted volumes=[{}]: timed out waiting for the condition",
        names.join(" ")
    );
    let failures = names.iter().map(|name| format!("MountVolume.SetUp failed for volume {name:?} : permission denied"));
    let events = failures.chain([timeout]).map(|message| {
        let object = Reference { kind: "Pod".into(), name: "db".into(), uid: "1".into(), ..Default::default() };
        Body::Event(Event { message, object: Some(object), ..Default::default() })
    });
    let bodies = events.chain([Body::Object(pod)]);
    let records: Vec<_> = bodies.map(|body| (cluster_name(0), Record::new(1, body).encode_to_vec())).collect();
    let seconds = (0..5).map(|_| Ok(evaluate(&mut FoldState::new(rules.clone(), None), &records)?.iter().sum()));
    Ok(seconds.collect::<anyhow::Result<Vec<f64>>>()?.into_iter().fold(f64::MAX, f64::min))
}

fn main() -> anyhow::Result<()> {
    let rules = Arc::new(Rules::load(&[])?);
    let records = records_of(&Fleet { clusters: 4, nodes: 2000, hours: 12.0, ..Fleet::new(1) });
    let [classifying, folding] = evaluate(&mut FoldState::new(rules.clone(), None), &records)?;
    let rate = records.len() as f64 / (classifying + folding);
    println!(
        "{} records: classified in {classifying:.2} s and folded in {folding:.2} s, {rate:.0} a second",
        records.len()
    );

    let small = Fleet { nodes: 30, hours: 1.0, ..Fleet::new(1) };
    let usual = one_more_record(&rules, &small)?;
    println!("One more record, on 30 nodes after an hour: {usual:.2} ms");
    for (what, fleet) in [
        ("on 10,000 nodes, whose tenants use the same names", Fleet { nodes: 10_000, ..small.clone() }),
        ("after 14 days", Fleet { hours: 14.0 * 24.0, ..small }),
    ] {
        println!("  {what}: {:.1} times as long", one_more_record(&rules, &fleet)? / usual);
    }
    let growth = one_pod_with(6000, &rules)? / one_pod_with(1000, &rules)?;
    println!("One pod with 6,000 failing volumes: {growth:.1} times as long as with 1,000");
    Ok(())
}
