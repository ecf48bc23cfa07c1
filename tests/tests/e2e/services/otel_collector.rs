//! A real OpenTelemetry Collector: as a source, with the configuration that is shipped, and as a destination.

use std::path::Path;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use mountwatch_tests::product::{Run, collector, project, text_of};
use mountwatch_tests::services::{
    Kafka, Kubernetes, Process, certificates, eventually, eventually_equal, free_ports, scratch, tool,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::kubernetes::{THROTTLED, apply, attachment_of, collectors_kubeconfig, patch_status, wait_for_event};
use super::node_collector::{add_to_journal, lines};
use super::otlp_receiver::{TOKEN, guarded_receiver};
use crate::fixtures::{
    Server, heavy, import_into, ingester, march, retry_line, serve_command, stored, storm_of, write,
};

fn shipped(parts: &[&str], certificates: &TempDir, port: u16) -> Command {
    let mut command = tool("otelcol");
    for part in [&["exporter"], parts].concat() {
        command.arg("--config").arg(project().join(format!("deploy/otel/{part}.yaml")));
    }
    command.arg("--set=service.telemetry.metrics.level=none");
    command.env("MOUNTWATCH_OTLP_ENDPOINT", format!("127.0.0.1:{port}")).env("MOUNTWATCH_OTLP_TOKEN", TOKEN);
    command.env("MOUNTWATCH_OTLP_CA", certificates.path().join("ca.crt"));
    command.env("MOUNTWATCH_STATE_DIR", certificates.path().join(port.to_string()));
    command.envs([("MOUNTWATCH_NODE", "lab-node"), ("MOUNTWATCH_K8S_AUTH", "kubeConfig")]);
    command
}

fn episodes(store: &Path, cluster: &str) -> Vec<Value> {
    let columns =
        "namespace, pod, volume, operation, state, cause, failures, node, zone, kubelet_version, driver, claim";
    stored(&format!("SELECT {columns} FROM episodes WHERE cluster = '{cluster}' ORDER BY {columns}"), store)
}

#[test]
#[ignore = "run by tests/integrations"]
fn the_shipped_configuration_gives_the_episodes_of_our_own_collectors() {
    let _turn = heavy();
    let lab = Kubernetes::start(&[]);
    let (kafka, kubeconfig) = (Kafka::start(Some(&lab)), collectors_kubeconfig(&lab));
    let (store, folder, log, brokers) =
        (scratch(), certificates(), lab.path().join("logs/kubelet.log"), kafka.address());
    let start = |command: &mut Command| Process::start(&mut lab.inside(command.env("KUBECONFIG", &kubeconfig)));
    // What is there before the watches begin must be known too.
    apply(&lab, &["namespace", "cloud-node"]);
    let events = json!({
        "receivers": {"k8s_events": {"auth_type": "kubeConfig"}},
        "service": {"pipelines": {"logs": {"receivers": ["k8s_events"], "exporters": ["otlp_grpc/mountwatch"]}}},
    });
    let _ours = [
        start(serve_command(store.path()).args(["--role=ingest", "--listen=127.0.0.1:0", "--kafka", &brokers])),
        start(&mut collector(["cluster", "--cluster=own", "--kafka", &brokers])),
        start(collector(["node", "--node=lab-node", "--cluster=own", "--kafka", &brokers, "--file"]).arg(&log)),
        start(&mut guarded_receiver(&kafka, "otel", &folder, 4317)),
        start(&mut guarded_receiver(&kafka, "events", &folder, 5317)),
    ];
    let mut theirs = [
        start(shipped(&["cluster", "file"], &folder, 4317).env("MOUNTWATCH_FILE", &log)),
        start(shipped(&[], &folder, 5317).args(["--config", &write(&folder, "events.json", events.to_string())])),
    ];
    theirs.iter_mut().for_each(|it| drop(it.says("Everything is ready")));

    apply(&lab, &["db-0", "missing-secret", "late-secret", "bad-hostpath"]);
    let attachment = attachment_of(&lab, "pv-db-0");
    let error = json!({"message": THROTTLED, "time": Timestamp::now().strftime("%FT%TZ").to_string()});
    patch_status(&lab, "volumeattachment", &attachment, json!({"attachError": error}));
    for (pod, reason) in
        [("db-0", "FailedAttachVolume"), ("late-secret", "FailedMount"), ("bad-hostpath", "FailedMount")]
    {
        wait_for_event(&lab, pod, reason);
    }
    patch_status(&lab, "volumeattachment", &attachment, json!({"attached": true, "attachError": null}));
    for arguments in
        [&["create", "secret", "generic", "created-late"][..], &["delete", "pod", "bad-hostpath", "--force"]]
    {
        lab.kubectl(arguments).args(["-n", "lab"]).text();
    }

    let states = "SELECT string_agg(state, ' ' ORDER BY pod) AS states FROM episodes \
                  WHERE cluster = 'otel' AND failures > 0 AND operation IN ('attach', 'mount') AND volume NOT LIKE 'kube-api-access%'";
    eventually_equal("the faults are seen", json!("abandoned recovered recovered failing"), || {
        stored(states, store.path())[0]["states"].take()
    });
    eventually("the episodes agree", || {
        let both = ["own", "otel"].map(|cluster| episodes(store.path(), cluster));
        (both[0] == both[1]).then_some(()).ok_or(both)
    });
    let nodes =
        "SELECT DISTINCT node FROM episodes WHERE cluster = 'events' AND pod = 'missing-secret' AND failures > 0";
    assert_eq!(stored(nodes, store.path()), [json!({"node": "lab-node"})]);

    drop(theirs);
    lab.kubectl(&["delete", "pod", "missing-secret", "--force", "-n", "lab"]).text();
    // A listing is dated a minute before its pull.
    std::thread::sleep(std::time::Duration::from_secs(61));
    let _restarted = start(&mut shipped(&["cluster"], &folder, 4317));
    eventually_equal("what was deleted meanwhile is gone", json!("abandoned recovered recovered abandoned"), || {
        stored(states, store.path())[0]["states"].take()
    });
}

#[test]
#[ignore = "run by tests/integrations"]
fn the_journald_receiver_gives_whole_messages_or_a_gap() {
    let _turn = heavy();
    let (kafka, folder, journal, start) =
        (Kafka::start(None), certificates(), scratch(), Timestamp::now() - SignedDuration::from_mins(5));
    let (_server, store) = ingester(&kafka.address());
    let late = start + SignedDuration::from_secs(9);
    let long = (late, retry_line(late, &format!("{}mount.nfs: access denied by server", "it goes on ".repeat(500))));
    add_to_journal(&journal.path().join("a.journal"), 1, lines(0..3, start), "");
    add_to_journal(&journal.path().join("b.journal"), 2, lines(3..5, start).chain([long]), "");
    let _running = [("all", true), ("short", false)].map(|(cluster, all)| {
        let port = free_ports();
        let mut theirs = shipped(&["journal"], &folder, port);
        theirs
            .env("MOUNTWATCH_JOURNAL_DIR", journal.path())
            .arg(format!("--set=receivers.journald/mountwatch.all={all}"));
        [Process::start(&mut guarded_receiver(&kafka, cluster, &folder, port)), Process::start(&mut theirs)]
    });
    let wanted = [("all", 6), ("short", 5)]
        .map(|(cluster, failures)| json!({"cluster": cluster, "node": "lab-node", "cause": "permission_denied", "failures": failures}));
    eventually_equal("both boots are read", wanted.to_vec(), || {
        stored("SELECT cluster, node, cause, failures FROM episodes ORDER BY cluster", store.path())
    });
    eventually_equal("the loss shows", vec![json!({"cluster": "short", "node": "lab-node", "lost": 1})], || {
        stored("SELECT cluster, node, lost FROM gaps", store.path())
    });
}

#[test]
#[ignore = "run by tests/integrations"]
fn metrics_logs_and_traces_arrive_over_both_protocols_with_tls() {
    let folder = certificates();
    let file = |name: &str| text_of(&folder.path().join(name)).to_owned();
    for (receiver, protocol) in [("grpc", "grpc"), ("http", "http/protobuf")] {
        // The system's authorities are also those that SSL_CERT_FILE names.
        for (authority, is_mutual) in [("OTEL_EXPORTER_OTLP_CERTIFICATE", true), ("SSL_CERT_FILE", false)] {
            let (store, address) = (scratch(), format!("127.0.0.1:{}", free_ports()));
            let clients = if is_mutual { file("ca.crt") } else { String::new() };
            let tls =
                json!({"cert_file": file("server.crt"), "key_file": file("server.key"), "client_ca_file": clients});
            let pipeline = json!({"receivers": ["otlp"], "exporters": ["debug"]});
            let config = json!({
                "receivers": {"otlp": {"protocols": {receiver: {"endpoint": address, "tls": tls}}}},
                "exporters": {"debug": {"verbosity": "detailed"}},
                "service": {
                    "telemetry": {"metrics": {"level": "none"}},
                    "pipelines": {"metrics": pipeline, "logs": pipeline, "traces": pipeline},
                },
            });
            let mut theirs =
                Process::start(tool("otelcol").args(["--config", &write(&folder, "config.json", config.to_string())]));
            theirs.says("Everything is ready");

            import_into("prod", store.path(), storm_of("web-0", march()));
            let mut serve = serve_command(store.path());
            serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{address}")).env(authority, file("ca.crt"));
            serve.envs([("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), ("OTEL_METRIC_EXPORT_INTERVAL", "500")]);
            if is_mutual {
                serve
                    .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", file("client.crt"))
                    .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", file("client.key"));
            }
            let server = Server::start(&mut serve).ready();
            for text in ["Name: mountwatch.stuck_volumes", "mountwatch.incident.pod_minutes", ": catch_up"] {
                theirs.says(text);
            }
            assert!(server.process.terminate());
        }
    }
}
