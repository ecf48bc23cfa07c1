//! Nothing is lost or counted twice, or else the loss shows.

use std::path::Path;
use std::time::Duration;

use mountwatch_tests::product::{Run, collector, sql, text_of};
use mountwatch_tests::services::{Kafka, eventually, eventually_equal, free_ports, scratch};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::fixtures::{ALL_EPISODES, Server, failed_mount, files_of, heavy, ingester, march, serve_command, stored};

/// Makes every write under a folder fail for a while, as a full or lost disk does, and for root too.
fn obstruct(folder: &Path, duration: Duration) {
    let aside = folder.with_extension("aside");
    if std::fs::rename(folder, &aside).is_ok() {
        // A writer may make the folder anew in the instant before the obstacle is in place.
        while std::fs::File::create_new(folder).is_err() {
            std::fs::remove_dir_all(folder).ok();
        }
        std::thread::sleep(duration);
        std::fs::remove_file(folder).unwrap();
        while std::fs::rename(&aside, folder).is_err() {
            std::fs::remove_dir_all(folder).ok();
        }
    }
}

/// `MOUNTWATCH_FAULTS=200 tests/run random_faults` is the long form.
#[test]
fn random_faults_change_no_answer() {
    let _turn = heavy();
    let faults: usize = std::env::var("MOUNTWATCH_FAULTS").map_or(12, |count| count.parse().unwrap());
    let (mut kafka, store, port, (_folder, files)) =
        (Kafka::start(None), scratch(), free_ports(), files_of(&crate::store::troubled_fleet()));
    let (mut random, brokers) = (Random::seed_from_u64(faults as u64), kafka.address());
    let text = ["watch.json", "kubelet.log"].map(|name| std::fs::read_to_string(files.join(name)).unwrap()).concat();
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.shuffle(&mut random);
    let start = |index: u16| {
        let role = if index == 0 { "--role=evaluate" } else { "--role=ingest" };
        let flags = [
            role,
            "--kafka",
            &brokers,
            "-Xsession.timeout.ms=2000",
            "-Xheartbeat.interval.ms=500",
            &format!("--listen=127.0.0.1:{}", port + index),
        ];
        Some(Server::start(serve_command(store.path()).args(flags)))
    };
    let mut servers = [0, 1, 2].map(start);

    for (round, piece) in lines.chunks(lines.len().div_ceil(faults)).enumerate() {
        collector(["files", "-", "--cluster=prod-0", "--kafka", &brokers]).text_for(piece.concat());
        std::thread::sleep(Duration::from_millis(random.random_range(0..900)));
        let victim = random.random_range(0..3);
        match round % 12 {
            3 | 9 => {
                let stalled = &servers[usize::from(victim)].as_ref().unwrap().process;
                stalled.signal("STOP");
                std::thread::sleep(Duration::from_secs(3));
                stalled.signal("CONT");
            }
            5 => obstruct(&store.path().join(["episodes", "records"][round / 12 % 2]), Duration::from_secs(2)),
            7 if round % 48 == 7 => {
                kafka.kill();
                kafka.resume();
            }
            _ => {
                servers[usize::from(victim)] = None;
                servers[usize::from(victim)] = start(victim);
            }
        }
    }
    let wanted = json!(sql(ALL_EPISODES, &["--input", text_of(&files), "--cluster=prod-0"]));
    let evaluator = servers[0].as_ref().unwrap();
    eventually_equal("the answers are an undisturbed run's", true, || evaluator.post_sql(ALL_EPISODES).1 == wanted);
    assert_eq!(evaluator.post_sql("SELECT * FROM gaps").1, json!([]));
}

#[test]
fn messages_that_kafka_loses_are_a_blind_spot() {
    let _turn = heavy();
    let (kafka, runtime) = (Kafka::start(None), tokio::runtime::Runtime::new().unwrap());
    let admin: AdminClient<_> =
        rdkafka::ClientConfig::new().set("bootstrap.servers", kafka.address()).create().unwrap();
    let send = |pod: &str| {
        drop(
            collector(["files", "-", "--cluster=a", "--kafka", &kafka.address()])
                .text_for(failed_mount(pod, 1, 1, march(), "x").to_string()),
        )
    };
    let (server, store) = ingester(&kafka.address());
    let pods = |wanted: &[&str]| {
        eventually_equal("the pods are stored", json!(wanted), || {
            stored("SELECT pod FROM episodes ORDER BY pod", store.path())
                .iter()
                .map(|row| row["pod"].clone())
                .collect::<Value>()
        })
    };
    let gaps = || stored("SELECT lost FROM gaps ORDER BY ended_at", store.path());
    send("p1");
    pods(&["p1"]);
    assert!(server.process.terminate());

    // Two messages age out while no ingester runs.
    ["p2", "p3"].into_iter().for_each(send);
    let mut everything = TopicPartitionList::new();
    (0..3).for_each(|partition| everything.add_partition_offset("mountwatch", partition, Offset::End).unwrap());
    runtime.block_on(admin.delete_records(&everything, &AdminOptions::new())).unwrap();
    send("p4");
    let server = Server::start(serve_command(store.path()).args(["--role=ingest", "--kafka", &kafka.address()]));
    pods(&["p1", "p4"]);
    assert_eq!(gaps(), [json!({"lost": 2})]);

    // The topic is made anew, and has grown past the consumer's position before it looks again.
    server.process.signal("STOP");
    eventually("the topic is deleted", || runtime.block_on(admin.delete_topics(&["mountwatch"], &AdminOptions::new())));
    ["q1", "q2", "q3", "q4", "q5"].into_iter().for_each(send);
    server.process.signal("CONT");
    pods(&["p1", "p4", "q1", "q2", "q3", "q4", "q5"]);
    eventually("the second loss shows", || Some(gaps()).filter(|gaps| gaps.len() >= 2).ok_or(()));
    assert_eq!(stored("SELECT kind FROM findings", store.path()), [json!({"kind": "blind_spot"})]);
}
