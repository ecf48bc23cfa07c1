//! What a store forgets, and what it must not.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mountwatch_tests::product::{Run, mountwatch};
use mountwatch_tests::services::{eventually, eventually_equal, scratch};
use serde_json::{Value, json};

use crate::fixtures::{
    ALL_EPISODES, POD_UID, Server, failed_mount, get, import, march, retry_line, serve_command, stored,
};

/// Begins a store with records that seem to have arrived `days` ago.
pub fn import_long_ago(store: &Path, days: i64, input: &str) {
    import(store).arg("--records-only").text_for(input);
    let day = |time: jiff::Timestamp| time.strftime("%F").to_string();
    let records = store.join("records");
    let today = std::fs::read_dir(&records)
        .unwrap()
        .flatten()
        .find_map(|entry| Some(entry.file_name().to_str()?.strip_prefix("day=")?.to_owned()))
        .unwrap();
    let then = day(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days));
    std::fs::rename(records.join(format!("day={today}")), records.join(format!("day={then}"))).unwrap();
    for entry in std::fs::read_dir(records.join("_delta_log")).unwrap().flatten() {
        std::fs::write(entry.path(), std::fs::read_to_string(entry.path()).unwrap().replace(&today, &then)).unwrap();
    }
    rebuild(store);
}

fn rebuild(store: &Path) {
    mountwatch(["rebuild", "--store"]).arg(store).text();
}

#[test]
fn episodes_outlive_their_records_and_open_ones_carry_on() {
    let (store, ago) = (scratch(), |days: i64| jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days));
    let attachment = json!({"kind": "VolumeAttachment", "metadata": {"name": "csi-1", "uid": "a", "creationTimestamp": ago(21)},
        "spec": {"attacher": "x", "nodeName": "node-1", "source": {"persistentVolumeName": "pv-1"}}, "status": {"attached": true}});
    let mut failing = attachment.clone();
    failing["status"] =
        json!({"attached": false, "attachError": {"time": ago(21), "message": "AttachmentLimitExceeded"}});
    let mut open = failed_mount("web-0", 50, 60, ago(20), "permission denied");
    let ancient = failed_mount("web-1", 5, 1, ago(100), "permission denied");
    import_long_ago(store.path(), 20, &format!("{failing}\n{attachment}\n{open}\n{ancient}\n"));
    // The collector sends the attachment again, with no trace of its failure, and the event goes on counting.
    (open["count"], open["lastTimestamp"]) = (json!(900), json!(ago(0)));
    import(store.path()).arg("--records-only").text_for(format!("{attachment}\n{open}\n"));

    let wanted = json!([{"volume": "pv-1", "state": "recovered", "failures": 1}, {"volume": "tls", "state": "failing", "failures": 900}]);
    for start in 0..3 {
        if start == 2 {
            rebuild(store.path());
        }
        let server = Server::start(&mut serve_command(store.path()));
        // The open one keeps its first message.
        eventually_equal("the old records have expired", json!([{"kept": 2}]), || {
            server.post_sql("SELECT count(*) AS kept FROM observations WHERE volume <> 'new'").1
        });
        eventually("it has evaluated", || {
            get(&format!("{}/metrics", server.url))
                .ok()
                .filter(|it| it.contains("evaluation_duration_seconds{}"))
                .ok_or(())
        });
        let query = "SELECT volume, state, failures FROM episodes WHERE volume <> 'new' ORDER BY volume";
        assert_eq!(server.post_sql(query).1, wanted);
        let pod = format!("new-{start}");
        import(store.path()).text_for(failed_mount(&pod, 1, 1, ago(0), "x").to_string().replace("tls", "new"));
        eventually_equal("the new pod is there", json!([{"pod": pod}]), || {
            server.post_sql(&format!("SELECT pod FROM episodes WHERE pod = '{pod}'")).1
        });
        assert!(!server.process.log().contains("start over") && server.process.terminate());
    }
}

#[test]
fn the_later_episodes_of_a_key_stay_one_row_each_when_the_first_expires() {
    let (store, now) = (scratch(), jiff::Timestamp::now());
    let attach = |volume: &str, hours: i64| {
        let time = now - jiff::SignedDuration::from_hours(hours);
        let line = |seconds, text: &str| {
            let time = time + jiff::SignedDuration::from_secs(seconds);
            format!(
                "{}\n",
                json!({"ts": time.as_millisecond() as f64, "caller": "operation_generator.go:1", "msg": text})
            )
        };
        let place = format!(r#"for volume "{volume}" from node "node-1""#);
        line(0, &format!("AttachVolume.Attach failed {place} : AttachmentLimitExceeded"))
            + &line(30, &format!("AttachVolume.Attach succeeded {place}"))
    };
    // Another volume moves the time on, so that the first episode leaves the state with that day's records.
    import_long_ago(store.path(), 20, &(attach("pv-1", 530) + &attach("pv-2", 520)));
    // These came late, and so outlive the day on which they happened.
    import(store.path()).text_for(attach("pv-1", 500) + &attach("pv-1", 480) + &attach("pv-3", 1));
    let query = "SELECT id, started_at, state FROM episodes WHERE volume = 'pv-1' ORDER BY started_at";
    let wanted = json!(stored(query, store.path()));
    assert_eq!(wanted.as_array().unwrap().len(), 3);

    let server = Server::start(&mut serve_command(store.path()));
    eventually_equal("the first one's records have expired", json!([{"kept": 4}]), || {
        server.post_sql("SELECT count(*) AS kept FROM observations WHERE volume = 'pv-1'").1
    });
    assert_eq!(server.post_sql(query).1, wanted);
    assert!(server.process.terminate());
    rebuild(store.path());
    assert_eq!(json!(stored(query, store.path())), wanted);
}

#[test]
fn a_fault_that_nobody_mends_keeps_its_start_and_count_and_loses_its_old_retries() {
    let (store, now) = (scratch(), jiff::Timestamp::now());
    let start = now - jiff::SignedDuration::from_hours(24 * 20);
    let version = |count: u32, minutes: i64| {
        let end = start + jiff::SignedDuration::from_mins(minutes);
        let (event, line) =
            (failed_mount("web-1", count, minutes, end, "permission denied"), retry_line(end, "access denied"));
        // Each line is one try, where an event counts all before it.
        format!("{event}\n{}\n", json!({"MESSAGE": line, "__REALTIME_TIMESTAMP": end.as_microsecond().to_string()}))
    };
    let pod = json!({"kind": "Pod", "metadata": {"name": "web-0", "namespace": "shop", "uid": POD_UID, "creationTimestamp": start}, "status": {"phase": "Pending"}});
    let retries: String = (1..30).map(|count| version(count, 2 * i64::from(count))).collect();
    import_long_ago(store.path(), 20, &format!("{pod}\n{retries}"));
    import(store.path()).text_for(format!("{pod}\n{}", version(900, 20 * 24 * 60)));
    let query = "SELECT id, started_at, state, failures, cause FROM episodes ORDER BY pod";
    let wanted = json!(stored(query, store.path()));
    assert_eq!([&wanted[0]["failures"], &wanted[1]["failures"]], [30, 900]);

    let server = Server::start(&mut serve_command(store.path()));
    eventually("the old retries have gone", || {
        let kept = server.post_sql("SELECT count(*) AS kept FROM observations").1;
        kept[0]["kept"].as_u64().filter(|kept| (2..=6).contains(kept)).ok_or(kept.clone())
    });
    assert_eq!(server.post_sql(query).1, wanted);
    assert!(server.process.terminate());
    rebuild(store.path());
    assert_eq!(json!(stored(query, store.path())), wanted);
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn backdate(path: &Path, hours: u64) {
    std::fs::File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600 * hours)).unwrap();
}

#[test]
fn cleaning_deletes_what_no_reader_or_writer_can_need_and_nothing_else() {
    let store = scratch();
    let episodes = store.path().join("episodes");
    let event = |pod: usize| failed_mount(&format!("web-{pod}"), 3, 1, march(), "x").to_string();
    import(store.path()).text_for(event(0));
    let replaced = files_in(&episodes, "parquet").remove(0);
    import(store.path()).text_for(event(1));
    assert!(replaced.exists(), "a query may still be reading it");

    // The first file was replaced an hour ago, and two writers never committed theirs.
    for entry in files_in(&episodes.join("_delta_log"), "json") {
        let backdated = std::fs::read_to_string(&entry).unwrap().lines().fold(String::new(), |text, line| {
            let mut action: Value = serde_json::from_str(line).unwrap();
            action
                .pointer_mut("/remove/deletionTimestamp")
                .into_iter()
                .for_each(|it| *it = json!(it.as_i64().unwrap() - 3_600_000));
            format!("{text}{action}\n")
        });
        std::fs::write(entry, backdated).unwrap();
    }
    let orphans = [("dead.parquet", 25), ("stalled.parquet", 1)].map(|(name, hours)| {
        std::fs::copy(&replaced, episodes.join(name)).unwrap();
        backdate(&episodes.join(name), hours);
        episodes.join(name)
    });
    // Enough commits for a checkpoint, all of them three hours old.
    (2..22).for_each(|pod| drop(import(store.path()).arg("--records-only").text_for(event(pod))));
    let (log, wanted) = (store.path().join("records/_delta_log"), stored(ALL_EPISODES, store.path()));
    files_in(&log, "json").iter().for_each(|entry| backdate(entry, 3));

    rebuild(store.path());
    assert_eq!([&replaced, &orphans[0], &orphans[1]].map(|file| file.exists()), [false, false, true]);
    assert!(files_in(&log, "json").len() < 10);
    rebuild(store.path());
    assert!(wanted.len() == 22 && stored(ALL_EPISODES, store.path()) == wanted);
}
