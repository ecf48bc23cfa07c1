//! Collector, Kafka, ingest, store and SQL, end to end.

use std::time::Duration;

use mountwatch_tests::product::{Run, collector, findings, sql, text_of};
use mountwatch_tests::services::{Kafka, eventually, eventually_equal, scratch};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::fixtures::{ALL_EPISODES, Server, examples, heavy, serve_command, stored};

#[test]
fn kafka_and_the_store_give_the_answers_of_the_files_however_often_they_are_sent() {
    let _turn = heavy();
    let (kafka, store) = (Kafka::start(None), scratch());
    let producer: BaseProducer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", kafka.address()).create().unwrap();
    // With the cluster's own key, so that it lies ahead of the records in their partition.
    producer.send(BaseRecord::to("mountwatch").key("prod/").payload(&b"\xff\xffnot protobuf"[..])).unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();

    let send = |flags: &[String]| collector(["files", &examples(), "--cluster", "prod"]).args(flags).fed("");
    let sent = send(&[format!("--kafka={}", kafka.address())]);
    let count: u64 = String::from_utf8_lossy(&sent.stderr).split_whitespace().nth(1).unwrap().parse().unwrap();
    let server = Server::start(serve_command(store.path()).args(kafka.secure_flags()));
    let from_files = sql(ALL_EPISODES, &["--input", &examples(), "--cluster=prod"]);
    eventually("the store has all episodes", || {
        (stored(ALL_EPISODES, store.path()) == from_files).then_some(()).ok_or(())
    });

    assert!(send(&kafka.secure_flags()).status.success());
    let ingested = format!("mountwatch_ingest_records_total{{}} {}\n", 2 * count + 1);
    eventually("the second copy is in", || {
        crate::fixtures::get(&format!("{}/metrics", server.url)).ok().filter(|it| it.contains(&ingested)).ok_or(())
    });
    eventually_equal("the evaluator serves them", true, || server.post_sql(ALL_EPISODES).1 == json!(from_files));
    assert!(server.process.terminate());

    assert!(stored(ALL_EPISODES, store.path()) == from_files);
    let (blind, others): (Vec<_>, Vec<_>) =
        findings(&["--store", text_of(store.path())]).into_iter().partition(|it| it["kind"] == "blind_spot");
    // A server gives incidents ids of its own, and a store is judged for one day.
    let comparable = |mut findings: Vec<Value>| {
        findings.iter_mut().for_each(|it| (it["incident"], it["evidence_sql"]) = Default::default());
        findings
    };
    assert_eq!(comparable(others), comparable(findings(&[&examples(), "--cluster=prod"])));
    assert!(blind[0]["evidence"].as_str().unwrap().contains("@0 was kept aside"), "{blind:?}");
}
