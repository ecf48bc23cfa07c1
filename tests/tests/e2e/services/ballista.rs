//! `sql --ballista` on Ballista's own programs, which know nothing of mountwatch.

use std::process::Command;

use mountwatch_tests::product::{Run, binary, mountwatch, text_of};
use mountwatch_tests::services::{Process, eventually, free_ports, scratch};

use crate::fixtures::{Minio, examples, get, heavy};

const QUERIES: [&str; 11] = [
    "SELECT count(*) FROM episodes",
    "SELECT * FROM episodes ORDER BY id",
    "SELECT cause, count(*) AS episodes, sum(failures) FROM episodes GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3",
    "SELECT e.cause, o.source, count(*) FROM episodes e JOIN observations o ON o.episode = e.id GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT pod FROM episodes WHERE failures = (SELECT max(failures) FROM episodes) ORDER BY 1",
    "SELECT count(*) FROM episodes WHERE started_at > '2100-01-01T00:00:00Z'",
    "SELECT rank() OVER (ORDER BY id) AS place, sum(failures) OVER (PARTITION BY zone) AS near FROM episodes ORDER BY 1",
    // These two need array functions, which an executor lacks.
    "SELECT * FROM durations ORDER BY 1, 2, 3, 4, 5",
    "SELECT id, array_length(string_to_array(pod, '-')) FROM episodes WHERE stuck ORDER BY id",
    // These two need mountwatch's own functions, and a table that only the client has.
    "SELECT * FROM attach_failure_rates ORDER BY zone, instance_type",
    "SELECT spoken(to_unixtime(watermark(cluster)) - to_unixtime(started_at)) FROM episodes WHERE stuck ORDER BY started_at, id",
];

#[test]
fn a_cluster_gives_the_local_answers_from_a_folder_and_from_s3() {
    let _turn = heavy();
    let (minio, folder, work, port) = (Minio::start(), scratch(), scratch(), free_ports());
    let program = |name: &str, port: u16| {
        let mut command = minio.admit(Command::new(binary(name)));
        command.args(["--bind-host=127.0.0.1", "--external-host=127.0.0.1", &format!("--bind-port={port}")]);
        command.current_dir(work.path());
        command
    };
    let scheduler = Process::start(&mut program("ballista-scheduler", port));
    let executors = [free_ports(), free_ports()].map(|own| {
        let mut command = program("ballista-executor", own);
        command.args(["--scheduler-host=127.0.0.1", "--vcores=1", "--scheduler-connect-timeout-seconds=120"]);
        let ports = [("scheduler", port), ("bind-grpc", own + 1), ("bind-health", own + 2)];
        command.args(ports.map(|(name, port)| format!("--{name}-port={port}")));
        let shuffles = scratch();
        (Process::start(command.arg("--work-dir").arg(shuffles.path())), shuffles, own + 2)
    });
    for (.., health) in &executors {
        eventually("the executor has joined", || get(&format!("http://127.0.0.1:{health}/readyz")));
    }

    let ballista = format!("--ballista=df://127.0.0.1:{port}");
    for store in [text_of(folder.path()), "s3://bucket/fleet"] {
        let on_store = |arguments: &[&str]| minio.admit(mountwatch([arguments, &["--store", store]].concat()));
        on_store(&["import", &examples(), "--cluster=prod-0"]).text();
        for query in QUERIES {
            assert_eq!(on_store(&["sql", query, &ballista]).text(), on_store(&["sql", query]).text(), "{query}");
            let plan = on_store(&["sql", &format!("EXPLAIN {query}"), &ballista]).text();
            assert!(plan.contains("DistributedQueryExec") && !plan.contains("file_type=parquet"), "{plan}");
        }
        for view in ["findings", "upgrades"] {
            let query = format!("SELECT * FROM {view} ORDER BY 1, 2, 3");
            assert_eq!(on_store(&["sql", &query, &ballista]).text(), on_store(&["sql", &query]).text(), "{view}");
        }
    }
    for (executor, ..) in &executors {
        assert!(executor.log().to_lowercase().contains("task"), "an executor got no work: {}", executor.log());
    }

    drop(scheduler);
    let refusal = mountwatch(["sql", QUERIES[0], &ballista, "--store", text_of(folder.path())]).fed("");
    assert_eq!(refusal.status.code(), Some(2), "{refusal:?}");
}
