use std::io::Write;
use std::path::Path;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use mountwatch_tests::product::{Run, collector, text_of};
use mountwatch_tests::services::{Kafka, Process, eventually, eventually_equal, free_ports, scratch, tool};
use serde_json::{Value, json};

use crate::fixtures::{get, heavy, ingester, retry_line, stored};

pub fn lines(seconds: std::ops::Range<i64>, start: Timestamp) -> impl Iterator<Item = (Timestamp, String)> {
    let times = seconds.map(move |second| start + SignedDuration::from_secs(second));
    times.map(|time| {
        (time, retry_line(time, "mount failed: exit status 32\nOutput: mount.nfs: access denied by server"))
    })
}

/// Writes an entry of the kubelet's unit for each line. The first also gets the fields in `more`.
pub fn add_to_journal(file: &Path, boot: u32, records: impl Iterator<Item = (Timestamp, String)>, more: &str) {
    let entries =
        records.flat_map(|(time, record)| record.lines().map(|line| (time, line.to_owned())).collect::<Vec<_>>());
    let export = entries.enumerate().map(|(index, (time, line))| {
        let (micros, more) = (time.as_microsecond() + index as i64, if index == 0 { more } else { "" });
        format!(
            "__REALTIME_TIMESTAMP={micros}\n__MONOTONIC_TIMESTAMP={micros}\n_BOOT_ID={boot:032}\nPRIORITY=6\n\
             _SYSTEMD_UNIT=kubelet.service\n_HOSTNAME=other-name\n{more}MESSAGE={line}\n\n"
        )
    });
    tool("systemd-journal-remote")
        .arg(format!("--output={}", file.display()))
        .arg("-")
        .text_for(export.collect::<String>());
}

fn node(kafka: &Kafka, cluster: &str, state: &Path) -> Command {
    collector([
        "node",
        "--node=node-1",
        "--heartbeat=1s",
        "--cluster",
        cluster,
        "--kafka",
        &kafka.address(),
        "--state-dir",
        text_of(state),
    ])
}

fn episode(store: &Path, cluster: &str) -> Vec<Value> {
    stored(&format!("SELECT node, cause, failures FROM episodes WHERE cluster = '{cluster}'"), store)
}

fn failed(times: u32) -> Vec<Value> {
    vec![json!({"node": "node-1", "cause": "permission_denied", "failures": times})]
}

#[test]
fn files_are_followed_through_rotation_truncation_crashes_and_a_kafka_outage() {
    let _turn = heavy();
    let (mut kafka, folder, start) = (Kafka::start(None), scratch(), Timestamp::now() - SignedDuration::from_mins(5));
    let (_server, store) = ingester(&kafka.address());
    let (log, health) = (folder.path().join("kubelet.log"), format!("127.0.0.1:{}", free_ports()));
    let append = |seconds| {
        let text: String = lines(seconds, start).map(|(_, line)| line + "\n").collect();
        std::fs::File::options().create(true).append(true).open(&log).unwrap().write_all(text.as_bytes()).unwrap();
    };
    let mut command = node(&kafka, "files", &folder.path().join("state"));
    command.args(["--file", text_of(&log), "--listen", &health]);
    let shows = |times| eventually_equal("the failures are stored", failed(times), || episode(store.path(), "files"));

    append(0..5);
    let following = Process::start(&mut command);
    shows(5);
    append(5..10);
    std::fs::rename(&log, log.with_extension("log.1")).unwrap();
    append(10..15);
    shows(15);

    drop(following);
    append(15..20);
    std::fs::copy(&log, log.with_extension("log.2")).unwrap();
    std::fs::write(&log, "").unwrap();
    append(20..25);
    kafka.kill();
    let following = Process::start(&mut command);
    eventually("it says that Kafka is away", || {
        get(&format!("http://{health}/metrics")).ok().filter(|it| it.contains("up{source=\"kafka\"} 0")).ok_or(())
    });
    assert!(get(&format!("http://{health}/readyz")).is_err() && get(&format!("http://{health}/healthz")).is_ok());
    kafka.resume();
    shows(25);
    assert!(following.terminate());
    assert_eq!(stored("SELECT * FROM gaps", store.path()), [] as [Value; 0]);

    // Lines that rotate away unread are a blind spot, and so is a collector that has stopped.
    std::fs::remove_file(&log).unwrap();
    append(30..31);
    let following = Process::start(&mut command);
    shows(26);
    eventually_equal("the loss shows", vec![json!({"node": "node-1"})], || {
        stored("SELECT node FROM gaps", store.path())
    });
    drop(following);
    let silent = "SELECT summary FROM findings WHERE kind = 'blind_spot' AND summary LIKE '%the logs of node-1%'";
    eventually_equal("the silence shows", 1, || stored(silent, store.path()).len());
}

#[test]
fn a_real_journal_is_read_from_its_cursor() {
    let _turn = heavy();
    let (kafka, journal, state, start) =
        (Kafka::start(None), scratch(), scratch(), Timestamp::now() - SignedDuration::from_mins(5));
    let (_server, store) = ingester(&kafka.address());
    let add = |name: &str, boot, seconds, more: &str| {
        add_to_journal(&journal.path().join(name), boot, lines(seconds, start), more)
    };
    let mut command = node(&kafka, "journal", state.path());
    let health = format!("127.0.0.1:{}", free_ports());
    command.args(["--journal-dir", text_of(journal.path()), "--listen", &health]);
    let gaps = || stored("SELECT lost, reason LIKE '%cleared%' AS cleared FROM gaps ORDER BY ended_at", store.path());

    add("a.journal", 1, 0..20, "");
    let following = Process::start(&mut command);
    eventually_equal("the journal is read", failed(20), || episode(store.path(), "journal"));
    assert!(following.terminate());

    add("a.journal", 1, 20..22, "N_DROPPED=7\n");
    let following = Process::start(command.args(["--unit=kubelet"]));
    eventually_equal("the new entries are read", failed(22), || episode(store.path(), "journal"));
    let metrics = get(&format!("http://{health}/metrics")).unwrap();
    assert!(metrics.contains("up{source=\"journal\"} 1"), "{metrics}");
    assert!(following.terminate());
    assert_eq!(gaps(), [json!({"lost": 7, "cleared": false})]);

    // The node reboots before its last lines are read.
    add("a.journal", 1, 22..25, "");
    add("b.journal", 2, 25..27, "");
    let following = Process::start(&mut command);
    eventually_equal("both boots are read", failed(27), || episode(store.path(), "journal"));
    assert!(following.terminate());
    assert_eq!(gaps().len(), 1);

    ["a.journal", "b.journal"].iter().for_each(|name| std::fs::remove_file(journal.path().join(name)).unwrap());
    add("c.journal", 2, 40..41, "");
    let _following = Process::start(&mut command);
    eventually_equal("the cleared journal shows", Some(json!({"lost": null, "cleared": true})), || {
        gaps().get(1).cloned()
    });

    a_log_that_is_not_the_kubelets_is_not_healthy(&kafka, store.path());
}

fn a_log_that_is_not_the_kubelets_is_not_healthy(kafka: &Kafka, store: &Path) {
    let (journal, state) = (scratch(), scratch());
    let log = state.path().join("kubelet.log");
    let supervisor =
        r#"time="2026-03-01T09:00:00Z" level=info msg="Running kubelet --volume-plugin-dir=/var/lib/kubelet""#;
    add_to_journal(&journal.path().join("a.journal"), 1, [(Timestamp::now(), supervisor.to_owned())].into_iter(), "");
    let start = |more: &[&str]| {
        Process::start(node(kafka, "rke2", state.path()).args(["--journal-dir", text_of(journal.path())]).args(more))
    };
    let becomes = |wanted: &[Value]| {
        let query = "SELECT DISTINCT state, problem LIKE 'no line of a kubelet%' AS named FROM coverage WHERE cluster = 'rke2' AND node IS NOT NULL";
        eventually_equal("its health shows", wanted.to_vec(), || stored(query, store));
    };
    let following = start(&[]);
    becomes(&[json!({"state": "failing", "named": true})]);
    drop(following);

    std::fs::write(&log, "I0301 09:30:00.000000     812 kubelet.go:2421] \"SyncLoop ADD\" source=\"api\"\n").unwrap();
    let health = format!("127.0.0.1:{}", free_ports());
    let is_ready = || {
        let following = start(&["--file", text_of(&log), "--listen", &health]);
        eventually("both sources work", || {
            let works = |text: &String| {
                ["journal", "files"].iter().all(|it| text.contains(&format!("up{{source=\"{it}\"}} 1")))
            };
            get(&format!("http://{health}/metrics")).ok().filter(works).ok_or(())
        });
        assert!(following.terminate());
    };
    is_ready();
    // As after an upgrade from a release that kept only cursors.
    std::fs::remove_file(state.path().join("kubelet.json")).unwrap();
    is_ready();
    std::fs::write(&log, "").unwrap();
    is_ready();
}
