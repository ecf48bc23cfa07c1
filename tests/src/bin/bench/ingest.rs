//! An ingester beside a consumer that discards what it reads, on one backlog.

use std::path::Path;
use std::time::{Duration, Instant};

use mountwatch_tests::services::Kafka;
use mountwatch_tests::sim::as_text;
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::json;

use crate::feed::{Feed, Server, TOPIC, fleet};

const NODES: usize = 100_000;
/// Somewhat fewer than the fleet writes.
const RECORDS_PER_HOUR: f64 = 280_000.0;
/// Only one record in this many is written as text, which takes longer than all that is measured.
const TEXT_SAMPLE: u64 = 101;

/// Leaves `store` with the records, and their messages in `envelopes.binpb`.
pub(crate) fn backlog(records: u64, linger: f64, folder: &Path) {
    let (kafka, fleet) = (Kafka::start(None), fleet(NODES, records as f64 / RECORDS_PER_HOUR));
    let (mut feed, mut text_bytes) =
        (Feed::new(&kafka, fleet.clusters, linger, Some(&folder.join("envelopes.binpb"))), 0);
    let send = |sent: mountwatch_tests::sim::Sent| {
        if feed.records < records {
            text_bytes += if feed.records % TEXT_SAMPLE == 0 { as_text(&sent.record).len() as u64 + 1 } else { 0 };
            feed.push(sent);
        }
    };
    fleet.stream(send, drop);
    feed.flush();
    assert_eq!(feed.records, records);

    // The first run warms the broker up.
    let bare = (0..2).map(|run| discard(&kafka, feed.messages, run)).fold(f64::MAX, f64::min);
    let began = Instant::now();
    let ingester = Server::ingester(&kafka, &folder.join("store"));
    ingester.await_ingested(records);
    let figures = json!({
        "messages": feed.messages,
        "text_bytes": text_bytes * TEXT_SAMPLE,
        "bare_seconds": bare,
        "ingest_seconds": began.elapsed().as_secs_f64(),
        "ingest_mib": ingester.process.peak_memory(),
    });
    println!("{figures}");
}

fn discard(kafka: &Kafka, messages: u64, run: u32) -> f64 {
    let began = Instant::now();
    let mut config = rdkafka::ClientConfig::new();
    config.set("bootstrap.servers", kafka.address()).set("group.id", format!("bare-{run}"));
    // With the default, it would rest for a second whenever its queue is full.
    config.set("auto.offset.reset", "earliest").set("fetch.queue.backoff.ms", "10");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().expect("the settings are valid");
    consumer.subscribe(&[TOPIC]).expect("the topic's name is valid");
    // A poll also returns empty after a rebalance.
    let polls = std::iter::repeat_with(|| consumer.poll(Duration::from_secs(1))).flatten();
    polls.take(messages as usize).for_each(|message| drop(message.expect("it is no error")));
    began.elapsed().as_secs_f64()
}
