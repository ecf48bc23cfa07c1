//! HTTP/1 and HTTP/2 on a port. Each request has its [`Connection`] as an extension, for whatever admits it.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::Port;

/// Enough for a handshake and a probe over a slow link.
const ADMITTED_WITHIN: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 * 1024;
const MAX_STREAMS: u32 = 32;

impl Port {
    /// Serves until `stop`, and then finishes the requests that it has begun. Dropping the future ends those too.
    pub async fn serve_http(
        mut self,
        routes: Router,
        tls: Option<Arc<rustls::ServerConfig>>,
        stop: &CancellationToken,
    ) {
        let mut conversations = JoinSet::new();
        while let Some((socket, connection)) = stop.run_until_cancelled(self.accept()).await {
            while conversations.try_join_next().is_some() {}
            let (routes, tls, stop) = (routes.clone().layer(Extension(connection.clone())), tls.clone(), stop.clone());
            let conversation = async move {
                match tls {
                    Some(tls) => converse(TlsAcceptor::from(tls).accept(socket).await?, routes, stop).await,
                    None => converse(socket, routes, stop).await,
                }
                std::io::Result::Ok(())
            };
            conversations.spawn(async move { connection.hold(ADMITTED_WITHIN, conversation).await });
        }
        while conversations.join_next().await.is_some() {}
    }
}

/// A connection that breaks is its client's concern.
async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    stop: CancellationToken,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEADER_BYTES);
    builder.http2().max_concurrent_streams(MAX_STREAMS);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        serving.await.ok();
    }
}
