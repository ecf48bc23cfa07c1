//! Who may send to the OTLP receiver, and over what.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::Request;
use axum::http::{StatusCode, header::AUTHORIZATION};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use subtle::ConstantTimeEq;

use crate::credentials::{check_exposure, server_tls, token_in};
use crate::live::{FLUSH_GRACE, Live};
use crate::ports::{Connection, Port, listen};

/// Each node may have a Collector of its own.
const MAX_CONNECTIONS: usize = 16 * 1024;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Options {
    /// A file that holds the bearer token that senders must give; required to listen beyond loopback
    #[arg(long, env = "MOUNTWATCH_OTLP_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Listen beyond loopback with no token, as behind a proxy that authenticates
    #[arg(long, env = "MOUNTWATCH_OTLP_NO_AUTH", conflicts_with = "token_file")]
    no_auth: bool,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, env = "MOUNTWATCH_OTLP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, env = "MOUNTWATCH_OTLP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(super) struct Access {
    token: Option<Arc<str>>,
    tls: Option<Arc<rustls::ServerConfig>>,
}

impl Options {
    pub(super) fn load(&self, addresses: [SocketAddr; 2]) -> Result<Access> {
        check_exposure(addresses, self.token_file.is_some() || self.no_auth)?;
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref()).map(|(chain, key)| {
            let mut config = server_tls(chain, key)?;
            // gRPC clients refuse a server that does not offer HTTP/2 in the handshake.
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            anyhow::Ok(Arc::new(config))
        });
        Ok(Access {
            token: self.token_file.as_deref().map(token_in).transpose()?.map(Arc::from),
            tls: tls.transpose()?,
        })
    }
}

impl Access {
    /// Serves until the collector stops, and then finishes the requests that it has begun.
    pub(super) async fn serve(&self, address: SocketAddr, routes: axum::Router, live: &Live) -> Result<()> {
        let (token, status) = (self.token.clone(), live.status.clone());
        let guard = move |request: Request, next: Next| {
            let is_admitted = token.as_deref().is_none_or(|token| bears(&request, token));
            if !is_admitted {
                status.reject("otlp", "a request without the token");
            }
            async move {
                if !is_admitted {
                    // gRPC clients read this status as UNAUTHENTICATED.
                    return (StatusCode::UNAUTHORIZED, "give the token, as a bearer token\n").into_response();
                }
                let _in_use = request.extensions().get().map(Connection::admit);
                next.run(request).await
            }
        };
        let port = Port::new(listen(address).await?, MAX_CONNECTIONS);
        let grace = async {
            live.stop.cancelled().await;
            tokio::time::sleep(FLUSH_GRACE).await;
        };
        tokio::select! {
            () = port.serve_http(routes.layer(middleware::from_fn(guard)), self.tls.clone(), &live.stop) => {}
            () = grace => {}
        }
        Ok(())
    }
}

fn bears(request: &Request, token: &str) -> bool {
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(token.as_bytes()).into()
    })
}
