//! Requests shaped as the OpenTelemetry Collector's receivers shape them, built with the official definitions.

use std::process::Command;

use mountwatch_tests::product::collector;
use mountwatch_tests::services::{Kafka, Process, certificates, eventually, eventually_equal, free_ports};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsServiceRequest, logs_service_client::LogsServiceClient,
};
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{client, failed_mount, heavy, ingester, retry_line, stored, write};

pub const TOKEN: &str = "let-me-send";

/// With TLS and a token: gRPC on `port`, and HTTP on the next.
pub fn guarded_receiver(kafka: &Kafka, cluster: &str, certificates: &TempDir, port: u16) -> Command {
    let mut command = collector(["otlp", "--cluster", cluster, "--kafka", &kafka.address()]);
    command.args([format!("--grpc=127.0.0.1:{port}"), format!("--http=127.0.0.1:{}", port + 1)]);
    command.arg("--token-file").arg(write(certificates, "token", format!("\u{feff}{TOKEN}\r\n")));
    command.arg("--tls-cert").arg(certificates.path().join("server.crt"));
    command.arg("--tls-key").arg(certificates.path().join("server.key"));
    command
}

fn any(value: &Value) -> AnyValue {
    let value = match value {
        Value::Object(_) => any_value::Value::KvlistValue(KeyValueList { values: pairs(value) }),
        Value::Array(items) => any_value::Value::ArrayValue(ArrayValue { values: items.iter().map(any).collect() }),
        Value::Number(number) => any_value::Value::IntValue(number.as_i64().unwrap()),
        Value::Null => return AnyValue::default(),
        text => any_value::Value::StringValue(text.as_str().unwrap().to_owned()),
    };
    AnyValue { value: Some(value) }
}

fn pairs(object: &Value) -> Vec<KeyValue> {
    object
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| KeyValue { key: key.clone(), value: Some(any(value)), ..Default::default() })
        .collect()
}

fn request(time: jiff::Timestamp, resource: Value, attributes: Value, body: Value) -> ExportLogsServiceRequest {
    let record = LogRecord {
        time_unix_nano: time.as_nanosecond() as u64,
        attributes: pairs(&attributes),
        body: Some(any(&body)),
        ..Default::default()
    };
    let (resource, scope) = (
        Resource { attributes: pairs(&resource), ..Default::default() },
        ScopeLogs { log_records: vec![record], ..Default::default() },
    );
    ExportLogsServiceRequest {
        resource_logs: vec![ResourceLogs { resource: Some(resource), scope_logs: vec![scope], ..Default::default() }],
    }
}

#[test]
fn all_four_receivers_are_understood_and_acknowledged_only_after_kafka() {
    let _turn = heavy();
    let (mut kafka, port, now) =
        (Kafka::start(None), free_ports(), jiff::Timestamp::now() - jiff::SignedDuration::from_mins(1));
    let (_server, store) = ingester(&kafka.address());
    let addresses = [format!("--grpc=127.0.0.1:{port}"), format!("--http=127.0.0.1:{}", port + 1)];
    let _receiver = Process::start(
        collector(["otlp", "--cluster=a", "--kafka", &kafka.address(), "-Xmessage.timeout.ms=8000"]).args(addresses),
    );
    let post = |kind: &str, body: Vec<u8>| {
        let request = reqwest::blocking::Client::new()
            .post(format!("http://127.0.0.1:{}/v1/logs", port + 1))
            .header("content-type", kind)
            .body(body);
        request.send().map(|response| response.status().as_u16()).unwrap_or(0)
    };

    let k8sevents = request(
        now,
        json!({"k8s.node.name": "node-2", "k8s.object.kind": "Pod", "k8s.object.name": "web-1", "k8s.object.uid": "uid-web-1"}),
        json!({"k8s.event.reason": "FailedMount", "k8s.event.name": "web-1.1", "k8s.event.count": 7, "k8s.namespace.name": "shop", "k8s.event.start_time": now.strftime("%F %T +0000 UTC").to_string()}),
        json!("MountVolume.SetUp failed for volume \"tls\" : secret \"web\" not found"),
    );
    let k8sobjects = request(
        now,
        json!({}),
        json!({}),
        json!({"type": "MODIFIED", "object": failed_mount("web-2", 3, 1, now, "no space left on device")}),
    );
    let line = |second| retry_line(now + jiff::SignedDuration::from_secs(second), "permission denied");
    let journald = request(now, json!({}), json!({}), json!({"MESSAGE": line(0), "_HOSTNAME": "node-1"}));
    let filelog =
        request(now, json!({"k8s.node.name": "node-1"}), json!({"log.file.name": "kubelet.log"}), json!(line(1)));

    eventually_equal("protobuf is accepted", 200, || post("application/x-protobuf", k8sevents.encode_to_vec()));
    assert_eq!(post("application/json", serde_json::to_vec(&k8sobjects).unwrap()), 200);
    assert_eq!(post("application/x-protobuf", b"\xff\xff".to_vec()), 400);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut client = runtime.block_on(LogsServiceClient::connect(format!("http://127.0.0.1:{port}"))).unwrap();
    runtime.block_on(client.export(journald)).unwrap();

    let too_long = request(now, json!({}), json!({}), json!({"MESSAGE": null, "_HOSTNAME": "node-1"}));
    let answer = runtime.block_on(client.export(too_long)).unwrap().into_inner();
    assert!(answer.partial_success.unwrap().error_message.contains("all: true"));
    eventually_equal("the loss shows", vec![json!({"node": "node-1", "lost": 1})], || {
        stored("SELECT node, lost FROM gaps", store.path())
    });
    only_the_token_is_admitted(&kafka, &filelog);

    kafka.kill();
    assert_eq!(runtime.block_on(client.export(filelog.clone())).unwrap_err().code(), tonic::Code::Unavailable);
    kafka.resume();
    eventually("the retry is accepted", || runtime.block_on(client.export(filelog.clone())));
    let wanted = [("web-0", Some("node-1"), 2), ("web-1", Some("node-2"), 7), ("web-2", None, 3)]
        .map(|(pod, node, failures)| json!({"pod": pod, "node": node, "failures": failures}));
    eventually_equal("all four are stored", wanted.to_vec(), || {
        stored("SELECT pod, node, failures FROM episodes ORDER BY pod", store.path())
    });
}

fn only_the_token_is_admitted(kafka: &Kafka, request: &ExportLogsServiceRequest) {
    let (folder, port) = (certificates(), free_ports());
    let _receiver = Process::start(&mut guarded_receiver(kafka, "a", &folder, port));
    let authority = reqwest::Certificate::from_pem(&std::fs::read(folder.path().join("ca.crt")).unwrap()).unwrap();
    let client = reqwest::blocking::Client::builder().tls_certs_only([authority]).build().unwrap();
    let status = |port: u16, path: &str, token: &str| {
        let post =
            client.post(format!("https://127.0.0.1:{port}/{path}")).bearer_auth(token).body(request.encode_to_vec());
        post.send().map_or(0, |response| response.status().as_u16())
    };
    eventually_equal("the token is admitted", 200, || status(port + 1, "v1/logs", TOKEN));
    assert_eq!(status(port + 1, "v1/logs", "wrong"), 401);
    assert_eq!(status(port, "opentelemetry.proto.collector.logs.v1.LogsService/Export", "wrong"), 401);
}

#[test]
fn a_pod_that_a_whole_pull_lacks_is_gone_and_one_that_a_selective_pull_lacks_is_not() {
    let _turn = heavy();
    let (kafka, port, ago) =
        (Kafka::start(None), free_ports(), |minutes: i64| crate::clocks::in_seconds(-60 * minutes));
    let (_server, store) = ingester(&kafka.address());
    let addresses = [format!("--grpc=127.0.0.1:{port}"), format!("--http=127.0.0.1:{}", port + 1)];
    let _receiver = Process::start(
        collector(["otlp", "--cluster=a", "--heartbeat=1s", "--kafka", &kafka.address()]).args(addresses),
    );
    let send = |minutes, resource: Value, body: Value| {
        let mut request = request(ago(minutes), resource, json!({"k8s.resource.name": "pods"}), body);
        let log = &mut request.resource_logs[0].scope_logs[0].log_records[0];
        log.observed_time_unix_nano = std::mem::take(&mut log.time_unix_nano);
        let post = || client().post(format!("http://127.0.0.1:{}/v1/logs", port + 1)).body(request.encode_to_vec());
        eventually("it is accepted", || post().send()?.error_for_status());
    };
    let pod = |name: &str| {
        let metadata =
            json!({"name": name, "namespace": "shop", "uid": format!("uid-{name}"), "creationTimestamp": ago(50)});
        json!({"kind": "Pod", "metadata": metadata, "status": {"phase": "Pending"}})
    };
    for (name, last_seen) in [("deleted", 40), ("kept", 40), ("unselected", 10)] {
        send(last_seen, json!({}), json!({"type": "ADDED", "object": pod(name)}));
        send(41, json!({}), json!({"type": "ADDED", "object": failed_mount(name, 5, 5, ago(41), "permission denied")}));
    }
    send(5, json!({}), pod("kept"));
    send(20, json!({"mountwatch.listing": "whole"}), pod("kept"));
    let wanted = [("deleted", "abandoned"), ("kept", "failing"), ("unselected", "failing")];
    eventually_equal(
        "the deletion shows",
        wanted.map(|(pod, state)| json!({"pod": pod, "state": state})).to_vec(),
        || stored("SELECT pod, state FROM episodes ORDER BY pod", store.path()),
    );
}
