//! What leaves the server: OTLP and Prometheus metrics.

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
        "mountwatch.incident.pod_minutes",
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

mod services {
    use super::*;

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
            let answer = get(&format!("http://127.0.0.1:{port}/api/v1/query?query=mountwatch_stuck_volumes"))
                .unwrap_or_default();
            let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
            json!([answer["data"]["result"][0]["metric"]["k8s_cluster_name"], answer["data"]["result"][0]["value"][1]])
        });
    }
}
