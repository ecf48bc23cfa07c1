//! What an evaluator costs as its store grows.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use mountwatch_tests::product::{Run, mountwatch, sql, text_of};
use mountwatch_tests::services::{Process, eventually, free_ports, metric, scratch};
use mountwatch_tests::sim::{Fleet, cluster_name, healthy};

const CLUSTERS: usize = 4;

fn mebibytes(path: &Path) -> f64 {
    Command::new("du")
        .arg("-sb")
        .arg(path)
        .text()
        .split('\t')
        .next()
        .and_then(|it| it.parse::<f64>().ok())
        .expect("du counts")
        / 1_048_576.0
}

pub(crate) fn growth(nodes: usize) {
    println!(
        "| Days | Episodes | JSON, MiB | Store, MiB | Start-up, s | One evaluation, s | Peak memory, MiB |\n|---|---|---|---|---|---|---|"
    );
    for days in [1.0, 10.0] {
        let (files, store, port) = (scratch(), scratch(), free_ports());
        let fleet = healthy(Fleet { clusters: CLUSTERS, nodes, hours: 24.0 * days, ..Fleet::new(2) });
        fleet.simulate().write(files.path()).expect("the files can be written");
        let import = |cluster: &str, path: &Path| {
            mountwatch([
                "import",
                "--records-only",
                "--cluster",
                cluster,
                "--store",
                text_of(store.path()),
                text_of(path),
            ])
            .text()
        };
        // About a minute of each cluster is held back, to arrive once the evaluator has caught up.
        for cluster in (0..CLUSTERS).map(cluster_name) {
            let path = files.path().join(&cluster).join("watch.json");
            let text = std::fs::read_to_string(&path).expect("it was written");
            let cut = text[..text.len() - text.len() / (days as usize * 1440)].rfind('\n').expect("it has lines");
            std::fs::write(&path, &text[..cut])
                .and_then(|()| std::fs::write(files.path().join(format!("{cluster}.late")), &text[cut..]))
                .expect("it can be split");
            import(&cluster, &files.path().join(&cluster));
        }
        let began = Instant::now();
        let server = Process::start(&mut mountwatch([
            "serve",
            "--interval=10s",
            "--store",
            text_of(store.path()),
            &format!("--listen=127.0.0.1:{port}"),
        ]));
        let duration = || metric(port, "mountwatch_evaluation_duration_seconds");
        let first = eventually("it has evaluated", || duration().ok_or(()));
        let (start_up, size) = (began.elapsed(), mebibytes(store.path()));
        server.signal("STOP");
        (0..CLUSTERS)
            .map(cluster_name)
            .for_each(|cluster| drop(import(&cluster, &files.path().join(format!("{cluster}.late")))));
        server.signal("CONT");
        std::thread::sleep(Duration::from_secs(1));
        let next = eventually("it has evaluated again", || duration().filter(|&it| it != first).ok_or(()));
        let (memory, episodes) =
            (server.peak_memory(), sql("SELECT count(*) AS n FROM episodes", &["--store", text_of(store.path())]));
        let json = mebibytes(files.path());
        println!(
            "| {days} | {} | {json:.0} | {size:.1} | {:.1} | {next:.2} | {memory:.0} |",
            episodes[0]["n"],
            start_up.as_secs_f64()
        );
    }
}
