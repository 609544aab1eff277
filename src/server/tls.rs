//! The server's TLS: its settings, its certificate, and the CA bundle that the API server needs.

mod ca_bundle;
mod managed;
mod profile;
mod supplied;

use std::path::Path;
use std::sync::Arc;

use admitd_certs::Resolver;
use anyhow::{Context, Result};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio_rustls::TlsAcceptor;

pub use self::ca_bundle::CaBundle;
pub use self::managed::{ManagedCertificate, SECRET_NAME};
pub use self::profile::{API_SERVERS, Profile};
pub use self::supplied::SuppliedCertificate;

pub const HTTP1: &[&str] = &["http/1.1"];
pub const HTTP1_AND_2: &[&str] = &["h2", "http/1.1"];

/// With `client_ca`, only clients that have a certificate from it are accepted.
pub fn acceptor(
    resolver: Arc<Resolver>,
    profile: &Profile,
    client_ca: Option<&Path>,
    protocols: &[&str],
) -> Result<TlsAcceptor> {
    let verifier = match client_ca {
        Some(path) => client_verifier(path).with_context(|| format!("--client-ca {}", path.display()))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = profile
        .builder()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(resolver);
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn client_verifier(ca_file: &Path) -> Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(ca_file)? {
        roots.add(certificate?)?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), admitd_certs::provider().into());
    Ok(builder.build()?)
}
