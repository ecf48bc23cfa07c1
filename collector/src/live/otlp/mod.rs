//! The OTLP receiver. A request is answered only after Kafka has acknowledged its records, so the
//! sender's own retries make delivery at least once.

mod access;
mod convert;
mod pulls;

use std::io::Read;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use prost::Message;

use self::pulls::{Parts, Pulls};
use super::{Live, heartbeat, parse_interval};
use mountwatch_read::clock::{self, SECOND};

const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;
/// Agents send nothing while there is nothing to send, but no cluster is quiet for this long.
const SILENCE_MINUTES: i64 = 10;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Where to accept OTLP over gRPC
    #[arg(long, env = "MOUNTWATCH_OTLP_GRPC", value_name = "ADDR", default_value = "127.0.0.1:4317")]
    grpc: SocketAddr,
    /// Where to accept OTLP over HTTP
    #[arg(long, env = "MOUNTWATCH_OTLP_HTTP", value_name = "ADDR", default_value = "127.0.0.1:4318")]
    http: SocketAddr,
    /// How often the receiver reports that it works
    #[arg(long, env = "MOUNTWATCH_HEARTBEAT", value_name = "DURATION", default_value = "30s", value_parser = parse_interval)]
    heartbeat: Duration,
    #[command(flatten)]
    access: access::Options,
}

#[derive(Clone)]
struct Receiver {
    live: Live,
    last_request: Arc<AtomicI64>,
    pulls: Pulls,
}

impl Options {
    pub(crate) async fn run(self, live: Live) -> Result<()> {
        let receiver =
            Receiver { live: live.clone(), last_request: Arc::new(clock::now().into()), pulls: Pulls::default() };
        let service = LogsServiceServer::new(receiver.clone())
            .accept_compressed(tonic::codec::CompressionEncoding::Gzip)
            .max_decoding_message_size(MAX_REQUEST_BYTES);
        let http = axum::Router::new()
            .route("/v1/logs", axum::routing::post(export_over_http))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(receiver.clone());
        let access = self.access.load([self.grpc, self.http])?;
        let heartbeats = async { Ok(live.stop.run_until_cancelled(receiver.send_heartbeats(self.heartbeat)).await) };
        tokio::try_join!(
            access.serve(self.grpc, tonic::service::Routes::new(service).into_axum_router(), &live),
            access.serve(self.http, http, &live),
            heartbeats
        )?;
        Ok(())
    }
}

impl Receiver {
    async fn send_heartbeats(&self, interval: Duration) {
        loop {
            let is_silent = clock::now() - self.last_request.load(Ordering::Relaxed) > SILENCE_MINUTES * 60 * SECOND;
            let problem =
                if is_silent { format!("no OTLP request for {SILENCE_MINUTES} minutes") } else { String::new() };
            let mut records = self.pulls.take_whole(2 * interval);
            records.push(heartbeat("otlp", "", interval, problem));
            self.live.send("", &records).await;
            tokio::time::sleep(interval).await;
        }
    }

    async fn accept(&self, request: ExportLogsServiceRequest) -> Result<ExportLogsServiceResponse> {
        self.last_request.store(clock::now(), Ordering::Relaxed);
        let parts = Parts::in_request(&request);
        let (records, rejected) = convert::records(request);
        let delivery = self.live.try_send("", &records).await;
        self.pulls.note(&parts, delivery.is_ok());
        delivery?;
        rejected.iter().for_each(|error| self.live.status.reject("otlp", error));
        let partial_success = rejected.first().map(|error| ExportLogsPartialSuccess {
            rejected_log_records: rejected.len() as i64,
            error_message: error.clone(),
        });
        Ok(ExportLogsServiceResponse { partial_success })
    }
}

#[tonic::async_trait]
impl LogsService for Receiver {
    async fn export(
        &self,
        request: tonic::Request<ExportLogsServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportLogsServiceResponse>> {
        self.accept(request.into_inner())
            .await
            .map(tonic::Response::new)
            .map_err(|error| tonic::Status::unavailable(error.to_string()))
    }
}

async fn export_over_http(State(receiver): State<Receiver>, headers: HeaderMap, body: Bytes) -> Response {
    let is_json = headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/json"));
    let request = match decode(&headers, &body, is_json) {
        Ok(request) => request,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("{error:#}\n")).into_response(),
    };
    match receiver.accept(request).await {
        Ok(response) if is_json => axum::Json(response).into_response(),
        Ok(response) => ([(CONTENT_TYPE, "application/x-protobuf")], response.encode_to_vec()).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")).into_response(),
    }
}

fn decode(headers: &HeaderMap, body: &[u8], is_json: bool) -> Result<ExportLogsServiceRequest> {
    let reader: Box<dyn Read> = match headers.get(CONTENT_ENCODING).map(|value| value.as_bytes()) {
        Some(b"gzip") => Box::new(flate2::read::GzDecoder::new(body)),
        Some(b"zstd") => Box::new(zstd::Decoder::new(body)?),
        _ => Box::new(body),
    };
    let mut plain = Vec::new();
    reader.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut plain)?;
    ensure!(plain.len() <= MAX_REQUEST_BYTES, "the request is larger than {} MiB", MAX_REQUEST_BYTES >> 20);
    Ok(if is_json { serde_json::from_slice(&plain)? } else { ExportLogsServiceRequest::decode(&plain[..])? })
}
