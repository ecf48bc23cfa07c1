//! An evaluator goes on from where the last one stopped, and ends with the answers of one that read everything.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::process::Command;

use mountwatch_tests::product::{Run, mountwatch, sql, text_of};
use mountwatch_tests::services::{eventually_equal, scratch};
use serde_json::json;
use tempfile::TempDir;

use crate::fixtures::{
    ALL_EPISODES, Server, examples, failed_mount, files_of, files_under, get, import, march, serve_command, stored,
    storm_of, write,
};
use crate::store::{python, troubled_fleet};

const ALL_OBSERVATIONS: &str = "SELECT * FROM observations ORDER BY time, source, message, episode";

/// A store with archives, the lines of its fleet that it lacks, and that fleet's files.
type Lacking = (TempDir, String, (TempDir, PathBuf));

fn store_lacking_early_events() -> Lacking {
    store_lacking(|line| line.contains("SuccessfulAttachVolume") && line.contains("2026-03-02T00:"))
}

fn store_lacking(is_late: fn(&&str) -> bool) -> Lacking {
    let ((folder, files), store) = (files_of(&troubled_fleet()), scratch());
    let text = ["watch.json", "kubelet.log"].map(|name| std::fs::read_to_string(files.join(name)).unwrap()).concat();
    let (late, punctual): (String, String) = text.split_inclusive('\n').partition(is_late);
    import(store.path()).text_for(punctual);
    assert!(!late.is_empty() && !files_under(&store.path().join("archives")).is_empty());
    (store, late, (folder, files))
}

fn empty_all(files: impl IntoIterator<Item = PathBuf>) {
    files.into_iter().for_each(|file| std::fs::write(file, "").unwrap());
}

fn record_files(store: &Path) -> impl Iterator<Item = PathBuf> {
    files_under(&store.join("records")).into_iter().filter(|file| text_of(file).contains("/day="))
}

#[test]
fn a_restart_reads_no_old_record_even_for_a_late_one() {
    let (store, late, (_folder, files)) = store_lacking_early_events();
    empty_all(record_files(store.path()));
    import(store.path()).arg("--records-only").text_for(late);
    let server = Server::start(&mut serve_command(store.path()));
    has_all_rows_of(&files, &server);
}

/// Returns it once it has written a checkpoint, before which it recalls nothing in the background.
fn settled_server(store: &Path) -> Server {
    let (folder, is_manifest) = (store.join("checkpoints"), |file: &PathBuf| text_of(file).ends_with(".json.zst"));
    let earlier = files_under(&folder).into_iter().find(is_manifest).unwrap();
    let server = Server::start(&mut serve_command(store));
    eventually_equal("it has replaced the last manifest", false, || earlier.exists());
    server
}

fn has_all_rows_of(files: &Path, server: &Server) {
    for query in [ALL_OBSERVATIONS, ALL_EPISODES].map(|it| it.replace("ORDER BY", "WHERE cluster = 'prod-0' ORDER BY"))
    {
        let wanted = json!(sql(&query, &["--input", text_of(files), "--cluster=prod-0"]));
        eventually_equal(&query, true, || server.post_sql(&query).1 == wanted);
    }
    assert!(!server.process.log().contains("WARN"), "{}", server.process.log());
}

#[test]
fn late_nodes_change_history_in_the_background() {
    let (store, late, (_folder, files)) = store_lacking(|line| line.contains(r#""kind":"Node""#));
    let mut server = settled_server(store.path());
    import(store.path()).arg("--records-only").text_for(late);
    server.process.says("recalling it in the background");
    has_all_rows_of(&files, &server);
    assert!(server.process.terminate());
    has_all_rows_of(&files, &settled_server(store.path()));
}

#[test]
fn a_recall_that_hangs_and_then_fails_delays_no_other_cluster_and_loses_nothing() {
    let (store, late, (_folder, files)) = store_lacking(|line| line.contains(r#""kind":"Node""#));
    let (mut server, aside) = (settled_server(store.path()), scratch());
    let (archive, pipe) = (files_under(&store.path().join("archives")).remove(0), aside.path().join("pipe"));
    std::fs::rename(&archive, aside.path().join("archive")).unwrap();
    // Opening a pipe hangs until someone opens its other end.
    Command::new("mkfifo").arg(&pipe).text();
    std::fs::hard_link(&pipe, &archive).unwrap();
    let before = server.post_sql("SELECT count(*) FROM episodes WHERE cluster = 'prod-0' AND zone IS NULL");
    import(store.path()).arg("--records-only").text_for(late);
    server.process.says("recalling it in the background");

    let elsewhere = ["import", "-", "--cluster=prod-1", "--records-only", "--store", text_of(store.path())];
    mountwatch(elsewhere).text_for(storm_of("web-0", march()));
    let pods = "SELECT pod FROM episodes WHERE cluster = 'prod-1'";
    eventually_equal("the other cluster is evaluated", json!([{"pod": "web-0"}]), || server.post_sql(pods).1);
    assert_eq!(server.post_sql("SELECT count(*) FROM episodes WHERE cluster = 'prod-0' AND zone IS NULL"), before);

    std::fs::rename(aside.path().join("archive"), &archive).unwrap();
    OpenOptions::new().write(true).open(pipe).unwrap();
    has_all_rows_of(&files, &server);
}

#[test]
fn a_servers_checkpoint_extends_the_last_and_a_restart_reads_both() {
    let (store, late, (_folder, files)) = store_lacking_early_events();
    import(store.path()).text_for(late);
    let names = || -> Vec<_> {
        let files = files_under(&store.path().join("checkpoints"));
        files.iter().map(|file| file.file_name().unwrap().to_string_lossy().into_owned()).collect()
    };
    let base = names().into_iter().find(|name| name.ends_with("-0.zst")).unwrap();
    let newest =
        stored("SELECT watermark('prod-0') AS time", store.path())[0]["time"].as_str().unwrap().parse().unwrap();
    let mut inputs = vec!["--input".to_owned(), text_of(&files).to_owned(), "--cluster=prod-0".to_owned()];
    let events = scratch();
    for pod in ["web-0", "web-1"] {
        let (event, before) = (failed_mount(pod, 3, 1, newest, "permission denied").to_string(), names());
        inputs.extend(["--input".to_owned(), write(&events, pod, &event)]);
        import(store.path()).arg("--records-only").text_for(event);
        let server = Server::start(&mut serve_command(store.path()));
        eventually_equal("it has replaced the last manifest", false, || {
            names().iter().any(|name| name.ends_with(".json.zst") && before.contains(name))
        });
        assert!(names().contains(&base) && !server.process.log().contains("WARN"), "{}", server.process.log());
        assert!(server.process.terminate());
    }
    empty_all(record_files(store.path()));
    let server = Server::start(&mut serve_command(store.path()));
    let wanted = json!(sql(ALL_EPISODES, &inputs.iter().map(String::as_str).collect::<Vec<_>>()));
    eventually_equal("it has all episodes", true, || server.post_sql(ALL_EPISODES).1 == wanted);
    eventually_equal("it has evaluated", true, || {
        get(&format!("{}/metrics", server.url)).unwrap().contains("\nmountwatch_evaluation_duration_seconds")
    });
    assert!(!server.process.log().contains("WARN"), "{}", server.process.log());
}

#[test]
fn a_damaged_checkpoint_or_archive_costs_only_a_rebuild() {
    for (folder, is_deleted) in [("checkpoints", false), ("checkpoints", true), ("archives", false), ("archives", true)]
    {
        let (store, late, (_folder, files)) = store_lacking_early_events();
        match store.path().join(folder) {
            folder if is_deleted => std::fs::remove_dir_all(folder).unwrap(),
            folder => empty_all(files_under(&folder)),
        }
        import(store.path()).arg("--records-only").text_for(late);
        let mut server = Server::start(&mut serve_command(store.path()));
        assert!(server.process.says("start over from the records").contains(folder));
        let wanted = json!(sql(ALL_OBSERVATIONS, &["--input", text_of(&files), "--cluster=prod-0"]));
        eventually_equal(folder, true, || server.post_sql(ALL_OBSERVATIONS).1 == wanted);
    }
}

#[test]
fn new_rules_reach_history_however_often_the_evaluator_is_killed() {
    let store = scratch();
    let send = |pod: &str, flags: &[&str]| {
        import(store.path())
            .args(flags)
            .text_for(failed_mount(pod, 3, 1, march(), "the frobnicator is asleep").to_string())
    };
    let rules = write(&store, "ours.toml", "[[rule]]\ncause = \"driver_unavailable\"\nany = [\"frobnicator\"]\n");
    send("web-0", &[]);
    for (pods, is_killed_at_once, flags, cause) in [
        (2, true, &["--rules", &rules][..], ""),
        (3, false, &[], "unknown"),
        (4, true, &["--rules", &rules], ""),
        (5, false, &["--rules", &rules], "driver_unavailable"),
    ] {
        send(&format!("web-{pods}"), &["--records-only"]);
        let mut server = Server::start(serve_command(store.path()).args(flags));
        if is_killed_at_once {
            server.process.says("in the background");
        } else {
            eventually_equal("all have one cause", json!([{"cause": cause, "pods": pods}]), || {
                server.post_sql("SELECT cause, count(*) AS pods FROM episodes GROUP BY cause").1
            });
            assert!(!server.process.log().contains("start over") && server.process.terminate());
        }
    }
}

mod services {
    use super::*;

    #[test]
    fn a_node_that_joins_rewrites_no_other_clusters_rows() {
        let store = scratch();
        for cluster in ["prod-0", "prod-1"] {
            mountwatch(["import", &examples(), "--cluster", cluster, "--store", text_of(store.path())]).text();
        }
        let script = "import deltalake, os, pyarrow.parquet, sys\n\
        for table in 'episodes observations volumes nodes plugins'.split():\n \
        for file in sorted(deltalake.DeltaTable(f'{sys.argv[1]}/{table}').file_uris()):\n  \
        if 'prod-1' in pyarrow.parquet.read_table(file)['cluster'].to_pylist(): print(file, flush=True)\n\
        os._exit(0)";
        let (before, now) = (python(script, store.path()), stored("SELECT watermark('prod-0') AS now", store.path()));
        let node = json!({"kind": "Node", "metadata": {"name": "new", "uid": "n", "creationTimestamp": now[0]["now"]}});
        import(store.path()).args(["--at", now[0]["now"].as_str().unwrap()]).text_for(node.to_string());
        assert_eq!(
            stored("SELECT cluster FROM nodes WHERE node = 'new'", store.path()),
            [json!({"cluster": "prod-0"})]
        );
        assert!(before.lines().count() >= 5);
        assert_eq!(python(script, store.path()), before);
    }
}
