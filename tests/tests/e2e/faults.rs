//! Nothing is lost or counted twice, or else the loss shows.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mountwatch_tests::product::{Run, collector, sql, text_of};
use mountwatch_tests::services::{Kafka, eventually, eventually_equal, free_ports, scratch};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::fixtures::{
    ALL_EPISODES, Server, failed_mount, files_of, heavy, import, ingester, march, serve_command, stored,
};

/// Makes every write under a folder fail for a while, as a lost disk does, and for root too.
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

#[test]
fn an_evaluator_goes_on_after_an_error_without_folding_anything_again() {
    let store = scratch();
    let server = Server::start(&mut serve_command(store.path())).ready();
    let mut pods = Vec::new();
    for (part, pod) in [("evaluation.json", "p1"), ("episodes", "p2"), ("observations/_delta_log", "p3")] {
        let (path, aside, failures) = (store.path().join(part), store.path().join("aside"), || {
            server.process.log().matches("evaluation failed").count()
        });
        // Stopped, so that it meets the obstacle and never the moment without it.
        server.process.signal("STOP");
        import(store.path()).arg("--records-only").text_for(failed_mount(pod, 1, 1, march(), "x").to_string());
        let before = failures();
        std::fs::rename(&path, &aside).unwrap();
        std::os::unix::fs::symlink(&path, &path).unwrap();
        server.process.signal("CONT");
        eventually("it has failed", || (failures() > before).then_some(()).ok_or(part));
        server.process.signal("STOP");
        std::fs::remove_file(&path).unwrap();
        std::fs::rename(&aside, &path).unwrap();
        server.process.signal("CONT");
        pods.push(pod);
        await_pods(&pods, |query| server.post_sql(query).1);
    }
    assert_eq!(stored("SELECT pod FROM observations", store.path()).len(), 3);
    assert!(!server.process.log().contains("start over"), "{}", server.process.log());
}

fn send_pod(kafka: &Kafka, pod: &str) {
    let event = failed_mount(pod, 1, 1, march(), "x").to_string();
    collector(["files", "-", "--cluster=a", "--kafka", &kafka.address()]).text_for(event);
}

fn await_pods(wanted: &[&str], mut query: impl FnMut(&str) -> Value) {
    let wanted: Value = wanted.iter().map(|pod| json!({"pod": pod, "failures": 1})).collect();
    eventually_equal("the pods are stored", wanted, || query("SELECT pod, failures FROM episodes ORDER BY pod"));
}

mod services {
    use super::*;

    /// `MOUNTWATCH_FAULTS=1000 tests/run random_faults` is the long form.
    #[test]
    fn random_faults_change_no_answer() {
        let _turn = heavy();
        let faults: usize = std::env::var("MOUNTWATCH_FAULTS").map_or(12, |count| count.parse().unwrap());
        let (mut kafka, store, port, (_folder, files)) =
            (Kafka::start(None), scratch(), free_ports(), files_of(&crate::store::troubled_fleet()));
        let (mut random, brokers) = (Random::seed_from_u64(faults as u64), kafka.address());
        let text =
            ["watch.json", "kubelet.log"].map(|name| std::fs::read_to_string(files.join(name)).unwrap()).concat();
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

        for round in 0..faults {
            let piece = &lines[lines.len() * round / faults..lines.len() * (round + 1) / faults];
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
        let send = |pod: &str| send_pod(&kafka, pod);
        let (server, store) = ingester(&kafka.address());
        let pods = |wanted: &[&str]| await_pods(wanted, |query| json!(stored(query, store.path())));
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
        eventually("the topic is deleted", || {
            runtime.block_on(admin.delete_topics(&["mountwatch"], &AdminOptions::new()))
        });
        ["q1", "q2", "q3", "q4", "q5"].into_iter().for_each(send);
        server.process.signal("CONT");
        pods(&["p1", "p4", "q1", "q2", "q3", "q4", "q5"]);
        eventually("the second loss shows", || Some(gaps()).filter(|gaps| gaps.len() >= 2).ok_or(()));
        assert_eq!(stored("SELECT kind FROM findings", store.path()), [json!({"kind": "blind_spot"})]);
    }

    #[test]
    fn a_full_disk_loses_nothing() {
        let _turn = heavy();
        let (kafka, disk) = (Kafka::start(None), scratch());
        let (serve, mut on_small_disk) = (serve_command(disk.path()), Command::new("unshare"));
        on_small_disk.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            r#"mount -t tmpfs -o size=8m none "$0" && exec "$@""#,
        ]);
        on_small_disk.arg(disk.path()).arg(serve.get_program()).args(serve.get_args()).args([
            "--kafka",
            &kafka.address(),
            "--interval=2s",
        ]);
        let server = Server::start(&mut on_small_disk);
        send_pod(&kafka, "p1");
        await_pods(&["p1"], |query| server.post_sql(query).1);

        let ballast = server.process.view_of(&disk.path().join("ballast"));
        assert_eq!(std::fs::write(&ballast, vec![1; 8 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
        for pod in ["p2", "p3", "p4", "p5"] {
            send_pod(&kafka, pod);
            // The server frees a block now and then, by replacing a file.
            std::fs::write(ballast.with_file_name(pod), vec![1; 1 << 20]).unwrap_err();
        }
        eventually("both roles complain", || {
            let log = server.process.log();
            let has_failed = |role| log.lines().any(|line| line.contains(role) && line.contains("No space left"));
            (has_failed("not ingesting") && has_failed("evaluation failed")).then_some(()).ok_or(log.clone())
        });
        std::fs::remove_file(ballast).unwrap();
        await_pods(&["p1", "p2", "p3", "p4", "p5"], |query| server.post_sql(query).1);
        assert_eq!(server.post_sql("SELECT * FROM gaps").1, json!([]));
    }

    #[test]
    fn a_restored_back_up_catches_up_from_the_topic() {
        let _turn = heavy();
        let (kafka, store, back_up) = (Kafka::start(None), scratch(), scratch());
        let ingest = |store: &Path, pod: &str, wanted: &[&str]| {
            send_pod(&kafka, pod);
            let server =
                Server::start(serve_command(store).args(["--role=ingest", "--kafka", &kafka.address()])).ready();
            await_pods(wanted, |query| json!(stored(query, store)));
            assert!(server.process.terminate());
            stored("SELECT source FROM gaps", store)
        };
        ingest(store.path(), "p1", &["p1"]);
        Command::new("cp").arg("-R").arg(store.path().join(".")).arg(back_up.path()).text();
        assert!(ingest(store.path(), "p2", &["p1", "p2"]).is_empty());
        assert_eq!(ingest(back_up.path(), "p3", &["p1", "p2", "p3"]), [json!({"source": "kafka"})]);
        assert_eq!(ingest(back_up.path(), "p4", &["p1", "p2", "p3", "p4"]).len(), 1);
    }
}
