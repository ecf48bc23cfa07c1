//! Secrets and certificates from the files that flags name.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Two providers are linked in, so rustls cannot choose.
pub fn choose_crypto_provider() {
    // Failure means that one is set already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
}

/// A file's text, without the byte order mark that some editors add.
pub fn text_of(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The token that a server asks of its clients.
pub fn token_in(path: &Path) -> Result<String> {
    let token = text_of(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "the --token-file is empty");
    Ok(token)
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(text_of(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    certificates
        .ok()
        .filter(|it| !it.is_empty())
        .with_context(|| format!("{} holds no PEM certificate", path.display()))
}

/// Certificate authorities for an HTTP client to trust.
pub fn authorities_in(path: &Path) -> Result<Vec<reqwest::Certificate>> {
    certificates_in(path)?.iter().map(|it| Ok(reqwest::Certificate::from_der(it)?)).collect()
}

pub fn server_tls(chain: &Path, key: &Path) -> Result<ServerConfig> {
    let chain = certificates_in(chain)?;
    let key = PrivateKeyDer::from_pem_slice(text_of(key)?.as_bytes())
        .with_context(|| format!("{} holds no PEM private key", key.display()))?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("cannot set up TLS")
}

/// Refuses to listen beyond loopback, unless there is a token or the user has waived it.
pub fn check_exposure(addresses: impl IntoIterator<Item = SocketAddr>, is_guarded_or_waived: bool) -> Result<()> {
    match addresses.into_iter().find(|address| !is_guarded_or_waived && !address.ip().is_loopback()) {
        Some(address) => anyhow::bail!("{address} is not loopback: give --token-file, or waive it with --no-auth"),
        None => Ok(()),
    }
}
