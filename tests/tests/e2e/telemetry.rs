//! What leaves the server: OTLP, Prometheus metrics and alerts.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::Path;
use mountwatch_tests::product::{Run, mountwatch};
use mountwatch_tests::services::{Process, eventually, eventually_equal, free_ports, scratch, tool};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::{Server, failed_mount, get, march, serve_command, write};

fn import(store: &TempDir, event: &Value) {
    mountwatch(["import", "-", "--cluster=prod \"eu\"", "--store"]).arg(store.path()).text_for(event.to_string());
}

fn storm() -> Value {
    failed_mount("web-0", 20, 30, march(), "secret \"web\" not found")
}

/// What a receiver got, decoded with the official definitions and written as JSON.
#[derive(Clone, Default)]
struct Received(Arc<Mutex<String>>);

impl Received {
    fn add(&self, request: impl serde::Serialize) {
        self.0.lock().unwrap().push_str(&serde_json::to_string(&request).unwrap());
    }

    fn gets(&self, text: &str) {
        eventually(text, || self.0.lock().unwrap().contains(text).then_some(()).ok_or(()));
    }

    fn serve(&self, runtime: &tokio::runtime::Runtime) -> String {
        let received = self.clone();
        let over_http = move |Path(signal): Path<String>, body: Bytes| async move {
            match signal.as_str() {
                "metrics" => received.add(ExportMetricsServiceRequest::decode(body).unwrap()),
                "logs" => received.add(ExportLogsServiceRequest::decode(body).unwrap()),
                _ => received.add(ExportTraceServiceRequest::decode(body).unwrap()),
            }
        };
        let routes = tonic::service::Routes::new(MetricsServiceServer::new(self.clone()))
            .into_axum_router()
            .route("/v1/{signal}", axum::routing::post(over_http));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes).into_future());
        url
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: tonic::Request<ExportMetricsServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportMetricsServiceResponse>> {
        self.add(("over gRPC", request.into_inner()));
        Ok(tonic::Response::new(Default::default()))
    }
}

#[test]
fn metrics_findings_and_spans_are_exported_as_the_otel_variables_say() {
    let (runtime, store) = (tokio::runtime::Runtime::new().unwrap(), scratch());
    import(&store, &storm());
    let exporting = |variables: &[(&str, &str)]| {
        let received = Received::default();
        let mut command = serve_command(store.path());
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", received.serve(&runtime))
            .env("OTEL_METRIC_EXPORT_INTERVAL", "500")
            .envs(variables.iter().copied());
        (Server::start(&mut command).ready(), received)
    };
    let (server, received) = exporting(&[]);
    for text in [
        "mountwatch.stuck_volumes",
        "k8s.cluster.name",
        "mountwatch.finding.kind",
        "secret, config map or key is missing",
        "\"name\":\"catch_up\"",
    ] {
        received.gets(text);
    }
    assert!(server.process.terminate());

    let (server, received) = exporting(&[
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_LOGS_EXPORTER", "none"),
    ]);
    received.gets("over gRPC");
    received.gets("mountwatch.stuck_volumes");
    assert!(server.process.terminate() && !received.0.lock().unwrap().contains("web-0"));

    let (server, received) = exporting(&[("OTEL_SDK_DISABLED", "true")]);
    assert!(server.process.terminate());
    assert_eq!(*received.0.lock().unwrap(), "");
}

#[test]
fn prometheus_scrapes_the_same_metrics() {
    let (store, folder, port) = (scratch(), scratch(), free_ports());
    import(&store, &storm());
    let server = Server::start(&mut serve_command(store.path()));
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "mountwatch", "static_configs": [{"targets": [server.url.trim_start_matches("http://")]}]}]});
    let flags = [
        format!("--config.file={}", write(&folder, "prometheus.yml", config.to_string())),
        format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _prometheus =
        Process::start(tool("prometheus").args(flags).arg("--storage.tsdb.path").arg(folder.path().join("data")));
    eventually_equal("Prometheus has the stuck volume", json!(["prod \"eu\"", "1"]), || {
        let answer =
            get(&format!("http://127.0.0.1:{port}/api/v1/query?query=mountwatch_stuck_volumes")).unwrap_or_default();
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        json!([answer["data"]["result"][0]["metric"]["k8s_cluster_name"], answer["data"]["result"][0]["value"][1]])
    });
}

#[test]
fn an_alert_fires_once_survives_a_restart_and_resolves() {
    let (runtime, store, folder, port) = (tokio::runtime::Runtime::new().unwrap(), scratch(), scratch(), free_ports());
    let pages = Arc::new(Mutex::new(Vec::<Value>::new()));
    let pager = pages.clone();
    let routes = axum::Router::new()
        .route("/", axum::routing::post(move |axum::Json(page)| async move { pager.lock().unwrap().push(page) }));
    runtime.spawn(
        axum::serve(runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port + 1))).unwrap(), routes)
            .into_future(),
    );
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": format!("http://127.0.0.1:{}/", port + 1)}]}],
    });
    let flags = [
        format!("--config.file={}", write(&folder, "alertmanager.yml", config.to_string())),
        format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _alertmanager = Process::start(
        tool("alertmanager").args(flags).args(["--cluster.listen-address=", "--storage.path"]).arg(folder.path()),
    );
    let pages_for = |name: &str| {
        pages
            .lock()
            .unwrap()
            .iter()
            .map(|page| page["alerts"][0].clone())
            .filter(|it| it["labels"]["alertname"] == name)
            .collect::<Vec<_>>()
    };
    let statuses = || pages_for("MountwatchRetryStorm").iter().map(|alert| alert["status"].clone()).collect::<Vec<_>>();

    import(&store, &storm());
    let mut command = serve_command(store.path());
    command.args([format!("--alertmanager=http://127.0.0.1:{port}"), format!("--listen=127.0.0.1:{}", port + 2)]);
    let server = Server::start(&mut command);
    eventually_equal("it pages", vec![json!("firing")], statuses);
    eventually_equal("the watchdog fires", 1, || pages_for("MountwatchWatchdog").len());
    let alert = pages_for("MountwatchRetryStorm").remove(0);
    assert_eq!(
        alert["generatorURL"],
        format!("{}/?finding={}", server.url, server.findings()[0]["id"].as_str().unwrap())
    );
    for (annotation, text) in [
        ("summary", "shop/web-0"),
        ("where", "prod"),
        ("since", "2026-03-01 09:00"),
        ("next_step", "kubectl get secret"),
    ] {
        assert!(alert["annotations"][annotation].as_str().unwrap().contains(text), "{alert}");
    }

    drop(server);
    let _server = Server::start(&mut command).ready();
    let mut later = storm();
    (later["count"], later["lastTimestamp"]) = (json!(21), json!("2026-03-01T09:32:00Z"));
    import(&store, &later);
    eventually_equal("the alert is kept up to date", true, || {
        get(&format!("http://127.0.0.1:{port}/api/v2/alerts")).unwrap().contains("21 tries")
    });
    let mut started = failed_mount("web-0", 1, 0, "2026-03-01T09:33:00Z".parse().unwrap(), "");
    (started["reason"], started["message"], started["metadata"]["name"]) =
        (json!("Started"), json!("Started container"), json!("web-0.2"));
    import(&store, &started);
    eventually_equal("it resolves, having paged once", vec![json!("firing"), json!("resolved")], statuses);
}
