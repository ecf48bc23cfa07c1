//! What an evaluator costs on a live fleet with some history.

use std::path::Path;
use std::time::Duration;

use mountwatch_proto::{Heartbeat, Record, record::Body};
use mountwatch_tests::services::Kafka;
use mountwatch_tests::sim::{Fleet, HOUR, Sent, node_name};
use serde_json::json;

use crate::feed::{Feed, Server, fleet};

const MINUTES_MEASURED: usize = 15;
const WATCHES: [&str; 7] =
    ["events", "pods", "nodes", "csinodes", "persistentvolumes", "persistentvolumeclaims", "volumeattachments"];

/// A minute's heartbeats, at the collectors' default intervals.
fn heartbeats(fleet: &Fleet, minute: usize) -> impl Iterator<Item = Sent> {
    let beat = move |time: f64, cluster, source: &str, node, interval_seconds| {
        let heartbeat = Heartbeat { source: source.into(), node, interval_seconds, problem: String::new() };
        Sent { time, cluster, record: Record::new((fleet.epoch + time as i64) * 1_000_000, Body::Heartbeat(heartbeat)) }
    };
    let end = 60.0 * (minute + 1) as f64;
    let nodes = (0..fleet.nodes).filter(move |index| index / fleet.clusters % 5 == minute % 5).map(move |index| {
        let cluster = index % fleet.clusters;
        beat(end, cluster, "logs", node_name(cluster, index / fleet.clusters), 300)
    });
    let watches = (0..fleet.clusters).flat_map(|cluster| WATCHES.map(|source| (cluster, source)));
    watches
        .flat_map(move |(cluster, source)| [end - 30.0, end].map(|time| beat(time, cluster, source, String::new(), 30)))
        .chain(nodes)
}

/// Leaves `store`, and the messages that made it in `envelopes.binpb`.
pub(crate) fn evaluations(nodes: usize, hours: usize, folder: &Path) {
    let (kafka, store, now) = (Kafka::start(None), folder.join("store"), || jiff::Timestamp::now().as_second());
    // The history ends now. The fleet runs on for an hour, to have records to send while the evaluator works.
    let fleet = Fleet { epoch: now() - hours as i64 * 3600, ..fleet(nodes, hours as f64 + 1.0) };
    let (mut feed, mut ahead) = (Feed::new(&kafka, fleet.clusters, 60.0, &folder.join("envelopes.binpb")), Vec::new());
    let ingester = Server::ingester(&kafka, &store);
    fleet.stream(|sent| if sent.time < hours as f64 * HOUR { feed.push(sent) } else { ahead.push(sent) }, drop);
    let mut ahead = ahead.into_iter().peekable();
    let mut send_minute = |minute: usize| {
        let records = std::iter::from_fn(|| ahead.next_if(|sent| sent.time < 60.0 * (minute + 1) as f64));
        records.chain(heartbeats(&fleet, minute)).for_each(|sent| feed.push(sent));
        feed.flush();
        ingester.await_ingested(feed.records);
        feed.records
    };
    let mut minutes = hours * 60 - 5..(hours + 1) * 60;
    let history = minutes.by_ref().take(5).map(&mut send_minute).max();

    let evaluator = Server::start(&store, &["--role=evaluate", "--interval=6s"]);
    let mut latest = None;
    let mut next_evaluation = || loop {
        std::thread::sleep(Duration::from_millis(100));
        assert!(!evaluator.process.log().contains("WARN"), "{}", evaluator.process.log());
        if let Some(seconds) = evaluator.metric("evaluation_duration_seconds").filter(|&it| Some(it) != latest) {
            return *latest.insert(seconds);
        }
    };
    let (first, survey) = (next_evaluation(), evaluator.metric("survey_duration_seconds").expect("it came first"));
    let behind = ((now() - fleet.epoch) as usize / 60 + 1).saturating_sub(minutes.start);
    let mut sent = minutes.by_ref().take(behind).map(&mut send_minute).max().or(history).expect("some were sent");
    next_evaluation();
    next_evaluation();
    // Each minute is sent just after an evaluation, and so is all in the next.
    let (mut durations, before) = (Vec::new(), sent);
    for minute in minutes.take(MINUTES_MEASURED) {
        sent = send_minute(minute);
        durations.push(next_evaluation());
    }
    assert_eq!(durations.len(), MINUTES_MEASURED, "the start-up took most of an hour");
    durations.sort_by(f64::total_cmp);
    let figures = json!({
        "records": history,
        "records_per_minute": (sent - before) / MINUTES_MEASURED as u64,
        "rebuild_seconds": first - survey,
        "survey_seconds": survey,
        "median_seconds": durations[MINUTES_MEASURED / 2],
        "longest_seconds": durations.last(),
        "mib": evaluator.process.peak_memory(),
    });
    if std::env::var_os("RUST_LOG").is_some() {
        eprint!("{}", evaluator.process.log());
    }
    assert!(evaluator.process.terminate());
    println!("{figures}");
}
