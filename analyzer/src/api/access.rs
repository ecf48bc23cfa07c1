//! Who may reach the server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderName, Request, StatusCode};
use base64::Engine;
use mountwatch_collector::internal::{check_exposure, server_tls, token_in};
use subtle::ConstantTimeEq;

use mountwatch_query::{Filter, Fleet};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub(crate) struct Options {
    /// A file that holds the token clients must give; required to listen beyond loopback
    #[arg(long, env = "MOUNTWATCH_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Listen beyond loopback with no token, as behind a proxy that authenticates
    #[arg(long, env = "MOUNTWATCH_NO_AUTH", conflicts_with = "token_file")]
    no_auth: bool,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, env = "MOUNTWATCH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, env = "MOUNTWATCH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

/// Everything, or all that passes a filter.
#[derive(Clone)]
pub(crate) struct Grant(pub(crate) Option<Filter>);

pub(crate) struct Access {
    token: Option<String>,
    /// Being on this machine is all that is asked of a client.
    is_local_only: bool,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
}

impl Options {
    pub(crate) fn check(&self, addresses: impl Iterator<Item = SocketAddr>) -> Result<Access> {
        let token = self.token_file.as_deref().map(token_in).transpose()?;
        let is_local_only = token.is_none() && !self.no_auth;
        check_exposure(addresses, !is_local_only)?;
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref()).map(|(chain, key)| server_tls(chain, key));
        Ok(Access { token, is_local_only, tls: tls.transpose()?.map(Arc::new) })
    }
}

impl Access {
    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// What whoever gives this token, or none, may see.
    pub(crate) fn grant(&self, given: Option<&[u8]>, fleet: &Fleet) -> Option<Grant> {
        let is_given = |token: &String| given.is_some_and(|given| given.ct_eq(token.as_bytes()).into());
        if self.token.as_ref().is_none_or(is_given) {
            Some(Grant(None))
        } else {
            Some(Grant(Some(fleet.granted_to(given?)?)))
        }
    }

    pub(crate) fn admit<B>(&self, request: &Request<B>, fleet: &Fleet) -> Result<Grant, (StatusCode, &'static str)> {
        let header = |name: HeaderName| request.headers().get(name).and_then(|value| value.to_str().ok());
        let host = header(HOST).or(request.uri().authority().map(|it| it.as_str())).unwrap_or("");
        // A hostile page can point its own name at 127.0.0.1, but cannot change the name that the browser sends.
        if self.is_local_only && !is_loopback_name(host) {
            return Err((StatusCode::FORBIDDEN, "use localhost or 127.0.0.1, or start the server with --token-file"));
        }
        let is_foreign = match header(HeaderName::from_static("sec-fetch-site")) {
            Some(site) => !["same-origin", "none"].contains(&site),
            None => header(ORIGIN).is_some_and(|origin| origin.split_once("://").is_none_or(|(_, name)| name != host)),
        };
        // An alert's link to the page comes from another site, and the page itself holds no data.
        if is_foreign && request.uri().path() != "/" {
            return Err((StatusCode::FORBIDDEN, "requests from other sites are refused"));
        }
        let grant = self.grant(header(AUTHORIZATION).and_then(presented_token).as_deref(), fleet);
        grant.ok_or((StatusCode::UNAUTHORIZED, "give the token, as a bearer token or as the password"))
    }
}

fn is_loopback_name(host: &str) -> bool {
    let Ok(authority) = host.parse::<axum::http::uri::Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn presented_token(authorization: &str) -> Option<Vec<u8>> {
    match authorization.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => Some(token.into()),
        (_, pair) => {
            let pair = base64::engine::general_purpose::STANDARD.decode(pair).ok()?;
            Some(pair[pair.iter().position(|&byte| byte == b':')? + 1..].to_vec())
        }
    }
}
