//! The certificate that a server presents, replaceable while it runs.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::{Certificate, Error, KeyPair, certificates};

/// The one crypto provider of admitd.
// rustls prefers aws-lc for its post-quantum key exchange, which takes minutes longer to build.
#[allow(deprecated)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Gives each handshake the pair that was installed last. Until there is one, handshakes fail.
#[derive(Debug, Default)]
pub struct Resolver {
    installed: ArcSwapOption<Installed>,
}

#[derive(Debug)]
struct Installed {
    key: Arc<CertifiedKey>,
    not_after: Timestamp,
}

impl Resolver {
    /// Serves `pair` from now on. A bad pair changes nothing.
    pub fn install(&self, pair: &KeyPair) -> Result<(), Error> {
        let key = Arc::new(pair.certified()?);
        let not_after = Certificate::first_in(&pair.certificate)?.not_after;
        self.installed.store(Some(Arc::new(Installed { key, not_after })));
        Ok(())
    }

    /// When the certificate that it serves expires.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.installed.load().as_ref().map(|installed| installed.not_after)
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.installed.load().as_ref().map(|installed| installed.key.clone())
    }
}

impl KeyPair {
    /// The pair as rustls uses it, if the key is the certificate's.
    pub fn certified(&self) -> Result<CertifiedKey, Error> {
        let chain = certificates(&self.certificate)?
            .into_iter()
            .map(|certificate| certificate.der)
            .collect();
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| Error::Key)?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(|_| Error::Mismatch)
    }
}
