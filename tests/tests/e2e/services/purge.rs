//! A purge takes a cluster or a namespace out of every file, and nothing else.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mountwatch_tests::product::{Run, import_simulation, mountwatch, project, text_of};
use mountwatch_tests::services::{Process, eventually_equal, python, scratch};
use mountwatch_tests::sim::Fleet;
use serde_json::{Value, json};

use crate::fixtures::{
    ALL_EPISODES, Minio, Server, failed_mount, files_under, heavy, import, import_into, march, pod_started,
    serve_command, shared_failure, stored, storm_of,
};
use crate::retention::import_long_ago;
use crate::store::troubled_fleet;

/// The files and folders at the top of the store in which the text occurs.
fn places_with(text: &str, store: &Path) -> Vec<String> {
    let search = project().join("tests/store_search.py");
    serde_json::from_value(python().arg("-I").arg(search).arg(store).arg(text).json()).unwrap()
}

#[track_caller]
fn assert_is_in(places: &[&str], text: &str, store: &Path) {
    let found = places_with(text, store);
    assert!(places.iter().all(|place| found.iter().any(|it| it == place)), "{text} is only in {found:?}");
}

#[track_caller]
fn assert_is_nowhere(text: &str, store: &Path) {
    assert_eq!(places_with(text, store), [""; 0], "{text}");
}

fn on_store(store: &Path, arguments: &[&str]) -> Command {
    let mut command = mountwatch(arguments);
    command.args(["--store", text_of(store)]);
    command
}

fn of_team(team: &str, event: Value) -> String {
    event.to_string().replace("shop", team)
}

/// The events of a pod `TEAM-old` that failed, and then started.
fn recovered(team: &str, end: jiff::Timestamp) -> String {
    let pod = format!("{team}-old");
    [failed_mount(&pod, 5, 1, end, "permission denied"), pod_started(&pod, end)].map(|it| of_team(team, it)).concat()
}

fn await_expiry(store: &Path) {
    eventually_equal("the old records have expired", true, || {
        let log = files_under(&store.join("records/_delta_log"));
        log.iter().any(|entry| std::fs::read_to_string(entry).is_ok_and(|it| it.contains("{\"remove\"")))
    });
}

#[test]
fn a_cluster_goes_though_the_purge_is_killed_and_the_others_stay_as_they_were() {
    let store = scratch();
    import_simulation(&Fleet { clusters: 2, ..troubled_fleet() }.simulate(), store.path());
    on_store(store.path(), &["rebuild"]).text();
    let others = stored("SELECT * FROM episodes WHERE cluster <> 'prod-1' ORDER BY id", store.path());
    assert_is_in(
        &["records", "episodes", "observations", "nodes", "checkpoints", "evaluation.json"],
        "prod-1",
        store.path(),
    );

    for answer in ["", "yes\n", "prod-0\n"] {
        assert_eq!(on_store(store.path(), &["purge", "prod-1"]).fed(answer).status.code(), Some(2));
    }
    assert!(!store.path().join("purges.json").exists());
    for milliseconds in [200, 1000] {
        let _killed = Process::start(&mut on_store(store.path(), &["purge", "prod-1", "--yes"]));
        std::thread::sleep(Duration::from_millis(milliseconds));
    }
    on_store(store.path(), &["purge", "prod-1"]).text_for("prod-1\r\n");
    assert_is_nowhere("prod-1", store.path());
    assert!(!others.is_empty() && stored(ALL_EPISODES, store.path()) == others);

    let repeated = on_store(store.path(), &["purge", "prod-1", "--yes"]).fed("");
    assert!(
        repeated.status.success()
            && String::from_utf8_lossy(&repeated.stderr).contains("nothing of cluster \"prod-1\"")
    );
    on_store(store.path(), &["rebuild"]).text();
    assert!(stored(ALL_EPISODES, store.path()) == others);
}

#[test]
fn a_namespace_goes_with_its_volumes_and_the_lines_that_name_only_a_uid() {
    let store = scratch();
    import_simulation(&troubled_fleet().simulate(), store.path());
    on_store(store.path(), &["rebuild"]).text();
    let query = "SELECT namespace, volume FROM episodes WHERE operation = 'detach' AND namespace LIKE 'team-%' \
        ORDER BY length(namespace) DESC, namespace DESC, volume LIMIT 1";
    let chosen = stored(query, store.path()).remove(0);
    let [namespace, volume] = ["namespace", "volume"].map(|column| chosen[column].as_str().unwrap());
    let outline = "SELECT id, namespace, state, cause, started_at, ended_at, failures FROM episodes";
    let others = stored(&format!("{outline} WHERE namespace IS DISTINCT FROM '{namespace}' ORDER BY id"), store.path());
    assert_is_in(&["records", "episodes", "volumes"], volume, store.path());

    on_store(store.path(), &["purge", "prod-0", "-n", namespace, "--yes"]).text();
    [namespace, volume].iter().for_each(|text| assert_is_nowhere(text, store.path()));
    assert_eq!(stored(&format!("{outline} ORDER BY id"), store.path()), others);
}

#[test]
fn a_server_purges_frozen_episodes_history_and_acknowledgements_and_pages_nobody_again() {
    let (store, folder, now) = (scratch(), scratch(), jiff::Timestamp::now());
    let then = now - jiff::SignedDuration::from_hours(24 * 20);
    import_long_ago(store.path(), 20, &["leaving", "staying"].map(|team| recovered(team, then)).concat());
    let recent = |team: &str| {
        let failure = failed_mount(&format!("{team}-db"), 20, 30, now, "mount: unknown filesystem type 'nfs4'");
        of_team(team, failure)
    };
    let acknowledged = of_team("leaving", failed_mount("leaving-web", 20, 30, now, "secret \"web\" not found"));
    import(store.path()).arg("--records-only").text_for([recent("leaving"), recent("staying"), acknowledged].concat());
    let server = Server::for_teams(&mut serve_command(store.path()), &folder, &["staying"]);
    let rows = |query: &str| server.asked("admin", &["sql", query, "--format=json"]).json();
    await_expiry(store.path());
    server.asked("admin", &["ack", "leaving/leaving-web", "--for=1d", "--reason=known"]).text();
    let incidents = || rows("SELECT state, pods FROM incidents WHERE kind <> 'blind_spot' ORDER BY state");
    eventually_equal(
        "one has ended",
        json!([{"state": "acknowledged", "pods": 1}, {"state": "open", "pods": 2}]),
        incidents,
    );
    let open = || rows("SELECT id, severity FROM incidents WHERE state = 'open' AND kind <> 'blind_spot'");
    let shared = open();

    let purge = ["purge", "prod-0", "-n", "leaving", "--yes"];
    assert_eq!(server.asked("staying", &purge).fed("").status.code(), Some(2));
    server.asked("admin", &purge).text();
    eventually_equal("the other team's part goes on", json!([{"state": "open", "pods": 1}]), incidents);
    assert_eq!(open(), shared);
    assert_eq!(rows("SELECT pod FROM episodes ORDER BY pod"), json!([{"pod": "staying-db"}, {"pod": "staying-old"}]));
    assert!(!server.process.log().contains("evaluation failed") && server.process.terminate());
    assert_is_nowhere("leaving", store.path());
    assert_is_in(&["records", "episodes", "evaluation.json"], "staying", store.path());
}

#[test]
fn imports_and_other_purges_beside_one_cost_no_frozen_episode() {
    let (store, now) = (scratch(), jiff::Timestamp::now());
    let then = now - jiff::SignedDuration::from_hours(24 * 20);
    import_long_ago(store.path(), 20, &["aaa", "bbb", "ccc", "staying"].map(|team| recovered(team, then)).concat());
    import(store.path()).arg("--records-only").text_for(storm_of("recent", now));
    let server = Server::start(&mut serve_command(store.path()));
    await_expiry(store.path());
    assert!(server.process.terminate());

    for (delay, namespaces) in [(0, &["aaa", "bbb"][..]), (300, &["ccc"])] {
        std::thread::scope(|scope| {
            for namespace in namespaces {
                scope.spawn(|| on_store(store.path(), &["purge", "prod-0", "-n", namespace, "--yes"]).text());
            }
            std::thread::sleep(Duration::from_millis(delay));
            import(store.path()).text_for(storm_of(&format!("new-{delay}"), now));
        });
    }
    on_store(store.path(), &["rebuild"]).text();
    let pods = stored("SELECT string_agg(pod, ' ' ORDER BY pod) AS pods FROM episodes", store.path());
    assert_eq!(pods, [json!({"pods": "new-0 new-300 recent staying-old"})]);
}

#[test]
fn a_damaged_file_goes_but_not_for_a_mistyped_name_and_its_loss_stays_a_gap() {
    let store = scratch();
    import_into("staying", store.path(), storm_of("web", march()));
    let is_of_events = |file: &PathBuf| text_of(file).contains("kind=event");
    let damaged = files_under(&store.path().join("records")).into_iter().find(is_of_events).unwrap();
    import_into("leaving", store.path(), storm_of("db", march()));
    std::fs::write(&damaged, "leaving").unwrap();
    for (name, is_kept) in [("laeving", true), ("leaving", false)] {
        on_store(store.path(), &["purge", name, "--yes"]).text();
        assert_eq!(damaged.exists(), is_kept);
        assert_eq!(stored("SELECT lost FROM gaps", store.path()), [json!({"lost": 1})]);
    }
}

#[test]
fn only_the_full_token_retires_or_purges_and_a_held_store_is_left_to_its_evaluator() {
    let (store, folder) = (scratch(), scratch());
    ["eu", "us"].iter().for_each(|cluster| import_into(cluster, store.path(), shared_failure("ours")));
    let server = Server::for_teams(&mut serve_command(store.path()), &folder, &["ours"]);
    let clusters =
        || server.asked("admin", &["sql", "SELECT cluster, retired FROM clusters ORDER BY 1", "-o=json"]).json();
    assert_eq!(server.asked("ours", &["retire", "eu"]).fed("").status.code(), Some(2));
    assert_eq!(server.asked("admin", &["retire", "asia"]).fed("").status.code(), Some(2));
    server.asked("admin", &["retire", "eu"]).text();
    let both = json!([{"cluster": "eu", "retired": true}, {"cluster": "us", "retired": false}]);
    eventually_equal("it is retired", both, clusters);
    on_store(store.path(), &["purge", "eu", "--yes"]).text();
    assert_eq!(clusters(), json!([{"cluster": "us", "retired": false}]));
    assert!(server.process.log().contains("a purge has been asked for") && server.process.terminate());

    let open_to_all = Server::start(serve_command(store.path()).arg("--no-auth")).ready();
    assert_eq!(open_to_all.asked("", &["purge", "us", "--yes"]).fed("").status.code(), Some(2));
}

#[test]
fn a_server_does_not_wait_for_its_interval_to_purge() {
    let (store, folder) = (scratch(), scratch());
    ["eu", "us"].iter().for_each(|cluster| import_into(cluster, store.path(), shared_failure("ours")));
    let server = Server::for_teams(serve_command(store.path()).arg("--interval=1h"), &folder, &["ours"]);
    let _purging = Process::start(&mut server.asked("admin", &["purge", "eu", "--yes"]));
    eventually_equal("it is done", true, || server.process.log().contains("the purge is done"));
    assert_eq!(stored("SELECT cluster FROM clusters", store.path()), [json!({"cluster": "us"})]);
}

#[test]
fn a_bucket_is_purged_too() {
    let _turn = heavy();
    let minio = Minio::start();
    let run = |arguments: &[&str], input: &str| {
        minio.admit(on_store(Path::new("s3://bucket/fleet"), arguments)).text_for(input)
    };
    for cluster in ["leaving", "staying"] {
        run(&["import", "-", "--cluster", cluster], &storm_of(cluster, march()));
    }
    let counts = || ["fleet/records", "fleet/episodes"].map(|table| minio.parquet_files_in(table));
    assert_eq!(counts(), [2, 2]);
    run(&["purge", "leaving", "--yes"], "");
    assert_eq!(counts(), [1, 1]);
    assert_eq!(run(&["sql", "SELECT cluster FROM episodes", "-o=csv"], ""), "cluster\nstaying\n");
}
