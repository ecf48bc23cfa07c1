//! A damaged file of the store costs only what it held, and is named.

use std::path::{Path, PathBuf};

use mountwatch_tests::product::{Run, mountwatch, text_of};
use mountwatch_tests::services::{eventually_equal, free_ports, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{Server, failed_mount, files_under, import, march, pod_started, serve_command, stored, storm_of};
use crate::retention::import_long_ago;

const PODS: &str = "SELECT pod FROM episodes ORDER BY pod";

fn pods(names: &[&str]) -> Vec<Value> {
    names.iter().map(|pod| json!({"pod": pod})).collect()
}

fn files_in(store: &Path, folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut files = files_under(&store.join(folder));
    files.retain(|file| text_of(file).ends_with(extension));
    files.sort();
    files
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Halved,
    Emptied,
    Deleted,
    /// One bit, with the length unchanged.
    Flipped,
}

impl Damage {
    fn befall(self, file: &Path) {
        let mut content = std::fs::read(file).unwrap();
        match self {
            Self::Halved => std::fs::write(file, &content[..content.len() / 2]).unwrap(),
            Self::Emptied => std::fs::write(file, "").unwrap(),
            Self::Flipped => {
                let digit = content.iter().rposition(u8::is_ascii_digit).unwrap();
                content[digit] ^= 1;
                std::fs::write(file, content).unwrap();
            }
            Self::Deleted => std::fs::remove_file(file).unwrap(),
        }
    }
}

fn store_of(pods: &[&str], flags: &[&str]) -> TempDir {
    let store = scratch();
    for pod in pods {
        import(store.path()).args(flags).text_for(storm_of(pod, march()));
    }
    store
}

#[test]
fn a_lost_file_of_records_is_a_gap_and_the_rest_goes_on() {
    for damage in [Damage::Halved, Damage::Deleted, Damage::Flipped] {
        let store = store_of(&["p1", "p2"], &["--records-only"]);
        let lost = files_in(store.path(), "records", ".parquet").remove(0);
        damage.befall(&lost);
        let (name, server) =
            (lost.file_name().unwrap().to_str().unwrap(), Server::start(&mut serve_command(store.path())));
        assert_eq!(server.finds(name)["kind"], "blind_spot");
        import(store.path()).text_for(storm_of("p3", march()));
        eventually_equal("it goes on", json!(pods(&["p2", "p3"])), || server.post_sql(PODS).1);
        assert_eq!(server.post_sql("SELECT source, lost FROM gaps").1, json!([{"source": "store", "lost": 1}]));
    }
}

#[test]
fn damage_to_a_log_or_the_evaluation_is_mended_and_no_answer_is_short() {
    for (folder, damage) in [
        ("episodes/_delta_log", Damage::Emptied),
        ("episodes/_delta_log", Damage::Halved),
        ("episodes/_delta_log", Damage::Deleted),
        ("records/_delta_log", Damage::Emptied),
        ("evaluation.json", Damage::Halved),
        ("evaluation.json", Damage::Flipped),
    ] {
        for mends_by_serving in [false, true] {
            let store = store_of(&["p1", "p2"], &[]);
            let path = store.path().join(folder);
            damage.befall(&if path.is_file() { path } else { files_in(store.path(), folder, ".json").pop().unwrap() });
            let answer = mountwatch(["sql", PODS, "--format=csv", "--store", text_of(store.path())]).fed("");
            let said = String::from_utf8_lossy(&answer.stderr);
            let is_whole_or_refused =
                answer.stdout == b"pod\np1\np2\n" || (folder.starts_with("records") && !answer.status.success());
            assert!(is_whole_or_refused && said.contains(folder), "{folder} {damage:?}: {answer:?}");
            if mends_by_serving {
                let server = Server::start(&mut serve_command(store.path()));
                assert_eq!(server.finds(folder)["severity"], "warning");
                assert_eq!(server.post_sql(PODS).1, json!(pods(&["p1", "p2"])), "{folder} {damage:?}");
            } else {
                mountwatch(["rebuild", "--store", text_of(store.path())]).text();
            }
            assert_eq!(stored(PODS, store.path()), pods(&["p1", "p2"]), "{folder} {damage:?}");
        }
    }
}

#[test]
fn changed_bytes_in_a_derived_file_give_no_answer_and_are_mended() {
    // Detection reads the first, and only a client's query the second.
    for (table, query) in [("episodes", PODS), ("observations", "SELECT pod FROM observations ORDER BY pod")] {
        for is_running in [false, true] {
            let store = store_of(&["p1", "p2"], &[]);
            let serve = || Server::start(&mut serve_command(store.path()));
            let early = is_running.then(|| serve().ready());
            files_in(store.path(), table, ".parquet").iter().for_each(|file| Damage::Flipped.befall(file));
            if !is_running {
                let refusal = mountwatch(["sql", query, "--store", text_of(store.path())]).fed("");
                assert!(String::from_utf8_lossy(&refusal.stderr).contains(".parquet is damaged"), "{refusal:?}");
            }
            let server = early.unwrap_or_else(serve);
            eventually_equal("it is mended", json!(pods(&["p1", "p2"])), || server.post_sql(query).1);
            assert!(server.finds(".parquet is damaged")["summary"].as_str().unwrap().contains(table));
        }
    }
}

#[test]
fn a_running_server_mends_what_is_damaged_under_it_and_keeps_its_incidents() {
    let store = store_of(&["p1"], &[]);
    let server = Server::start(&mut serve_command(store.path()));
    let incident = server.finds("p1/p1")["incident"].take();
    eventually_equal("the first checkpoint has left a spare state", true, || {
        std::fs::read_to_string(store.path().join("evaluation.spare.json"))
            .is_ok_and(|it| it.contains(incident.as_str().unwrap()))
    });
    for (part, extension) in [("", "evaluation.json"), ("episodes", ".parquet")] {
        server.process.signal("STOP");
        files_in(store.path(), part, extension).iter().for_each(|file| Damage::Emptied.befall(file));
        server.process.signal("CONT");
        server.finds(&format!("{extension} is damaged"));
        assert_eq!(server.finds("p1/p1")["incident"], incident);
        assert_eq!(server.post_sql(PODS).1, json!(pods(&["p1"])));
    }
}

#[test]
fn episodes_whose_records_have_expired_survive_damage_to_their_log_and_the_evaluation() {
    let (store, now) = (scratch(), jiff::Timestamp::now());
    let then = now - jiff::SignedDuration::from_hours(21 * 24);
    import_long_ago(
        store.path(),
        20,
        &format!(
            "{}{}{}",
            failed_mount("old", 3, 1, then, "x"),
            pod_started("old", then + std::time::Duration::from_secs(60)),
            pod_started("later", then + std::time::Duration::from_hours(3))
        ),
    );
    import(store.path()).arg("--records-only").text_for(storm_of("new", now));
    let listen = format!("--listen=127.0.0.1:{}", free_ports());
    let start = || Server::start(serve_command(store.path()).arg(&listen));
    let server = start();
    eventually_equal("the old records have expired", json!([{"kept": 1}]), || {
        server.post_sql("SELECT count(*) AS kept FROM observations").1
    });
    assert!(server.process.terminate());
    Damage::Emptied.befall(&files_in(store.path(), "episodes/_delta_log", ".json").pop().unwrap());
    Damage::Halved.befall(&store.path().join("evaluation.json"));

    let refusal = mountwatch(["sql", PODS, "--store", text_of(store.path())]).fed("");
    assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("mountwatch rebuild"));
    let server = start();
    server.finds("episodes/_delta_log");
    assert_eq!(server.post_sql(PODS).1, json!(pods(&["new", "old"])));
}
