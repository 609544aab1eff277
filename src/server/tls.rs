//! The server's TLS: its settings, its certificate, and the CA bundle that the API server needs.

mod managed;
mod profile;
mod supplied;

use std::path::Path;
use std::sync::Arc;

use admitd_certs::Resolver;
use admitd_webhooks::admission::hook::Phase;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::sync::watch;

pub use managed::{SECRET_NAME, keep_secret};
pub use profile::{API_SERVERS, Profile};
pub use supplied::Supplied;

/// What the keeper of the certificate and the registration tell each other.
#[derive(Default)]
pub struct CaBundle {
    /// The CAs that the API server should have, as PEM. Empty until there is a certificate.
    pub bundle: watch::Sender<String>,
    /// What each webhook configuration has, if it has entries that we keep.
    published: Mutex<[Option<String>; 2]>,
}

impl CaBundle {
    pub fn note_published(&self, phase: Phase, bundle: Option<String>) {
        self.published.lock()[phase as usize] = bundle;
    }

    fn is_published(&self, pem: &str) -> bool {
        self.published
            .lock()
            .iter()
            .flatten()
            .all(|bundle| bundle.contains(pem))
    }

    fn want(&self, bundle: &str) {
        self.bundle
            .send_if_modified(|wanted| std::mem::replace(wanted, bundle.into()) != bundle);
    }
}

pub fn server_config(resolver: Arc<Resolver>, profile: &Profile, client_ca: Option<&Path>) -> Result<ServerConfig> {
    let builder = profile.builder()?;
    let builder = match client_ca {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let verifier = || {
                let mut roots = RootCertStore::empty();
                for certificate in CertificateDer::pem_file_iter(path)? {
                    roots.add(certificate?)?;
                }
                anyhow::Ok(
                    WebPkiClientVerifier::builder_with_provider(roots.into(), admitd_certs::provider().into())
                        .build()?,
                )
            };
            builder.with_client_cert_verifier(verifier().with_context(|| format!("--client-ca {}", path.display()))?)
        }
    };
    let mut config = builder.with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
