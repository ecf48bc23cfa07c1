//! What users have stored or written against must keep working. The files in `tests/released` only ever grow.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use mountwatch_tests::product::{Run, collector, mountwatch, project, sql};
use mountwatch_tests::services::{Kafka, eventually, eventually_equal, scratch};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::fixtures::{Server, get, heavy, ingester, serve_command, write};
use crate::store::python;

const QUERY: &str = "SELECT id, operation, pod, volume, node, zone, kernel_version, started_at, state, failures, cause FROM episodes ORDER BY id";

fn released(name: &str) -> PathBuf {
    project().join("tests/released").join(name)
}

fn episodes_of(store: &std::path::Path) -> String {
    mountwatch(["sql", QUERY, "--format=csv", "--store"]).arg(store).text()
}

#[test]
fn a_store_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    let (store, wanted) = (scratch(), std::fs::read_to_string(released("format-1/episodes.csv")).unwrap());
    Command::new("cp").arg("-R").arg(released("format-1/store/.")).arg(store.path()).text();
    assert_eq!(episodes_of(store.path()), wanted);
    mountwatch(["rebuild", "--store"]).arg(store.path()).text();
    assert_eq!(episodes_of(store.path()), wanted);
    let script = "import deltalake, os, sys\n\
        rows = deltalake.DeltaTable(sys.argv[1] + '/episodes').to_pyarrow_table().to_pylist()\n\
        print(any(row['root_cause'] for row in rows), flush=True)\nos._exit(0)";
    assert_eq!(python(script, store.path()), "True\n", "other readers see the columns that were added");

    write(&store, "mountwatch.json", "{\"format\": 999}");
    let refusal = mountwatch(["report", "--store"]).arg(store.path()).fed("");
    assert!(
        refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains("upgrade mountwatch")
    );
}

#[test]
fn a_released_kafka_payload_is_understood() {
    let _turn = heavy();
    let kafka = Kafka::start(None);
    let producer: BaseProducer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", kafka.address()).create().unwrap();
    producer
        .send(
            BaseRecord::<(), _>::to("mountwatch").payload(&std::fs::read(released("format-1/envelope.binpb")).unwrap()),
        )
        .unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();
    let (_server, store) = ingester(&kafka.address());
    eventually_equal("it is ingested", std::fs::read_to_string(released("format-1/episodes.csv")).unwrap(), || {
        episodes_of(store.path())
    });
}

/// `MOUNTWATCH_RECORD_SURFACE=1` adds what is new to the list.
#[test]
fn no_column_flag_or_metric_has_gone() {
    let query = "SELECT concat('column ', table_name, '.', column_name, ' ', data_type) AS line FROM information_schema.columns WHERE table_schema = 'public'";
    let mut surface: BTreeSet<_> = sql(query, &[]).iter().map(|row| row["line"].as_str().unwrap().to_owned()).collect();
    let commands = ["report", "sql", "ask", "explain", "import", "rebuild", "serve"]
        .map(|name| ("mountwatch", name, mountwatch([name, "--help"])));
    let collectors =
        ["cluster", "node", "otlp", "files"].map(|name| ("mountwatch-collector", name, collector([name, "--help"])));
    for (program, name, mut command) in commands.into_iter().chain(collectors) {
        let help = command.text();
        assert!(help.contains("Example"), "{name} has no example");
        let options =
            help.lines().filter(|line| line.trim_start().starts_with('-') && line.len() - line.trim_start().len() <= 6);
        surface.extend(options.filter_map(|line| {
            Some(format!("flag {program} {name} {}", line.split_whitespace().find(|word| word.starts_with("--"))?))
        }));
    }
    let store = scratch();
    let server = Server::start(&mut serve_command(store.path()));
    let metrics = eventually("it has evaluated", || {
        get(&format!("{}/metrics", server.url)).ok().filter(|it| it.contains("evaluation_duration")).ok_or(())
    });
    surface.extend(metrics.lines().filter_map(|line| Some(format!("metric {}", line.strip_prefix("# TYPE ")?))));

    let mut recorded: BTreeSet<_> =
        std::fs::read_to_string(released("surface.txt")).unwrap().lines().map(str::to_owned).collect();
    if std::env::var_os("MOUNTWATCH_RECORD_SURFACE").is_some() {
        recorded.extend(surface.iter().cloned());
        std::fs::write(released("surface.txt"), recorded.iter().map(|line| format!("{line}\n")).collect::<String>())
            .unwrap();
    }
    assert_eq!(
        recorded.difference(&surface).collect::<Vec<_>>(),
        [] as [&String; 0],
        "these were released and are gone"
    );
    assert_eq!(
        surface.difference(&recorded).collect::<Vec<_>>(),
        [] as [&String; 0],
        "record these with MOUNTWATCH_RECORD_SURFACE=1"
    );
}
